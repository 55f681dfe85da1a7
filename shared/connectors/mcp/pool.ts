// The connectors of MCP servers. No connection is shared between conversations: each request builds its own from what
// the conversation has stored. All that they share are sockets, and the handshake of a server that keeps no session.

import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { LRUCache } from 'lru-cache';
import { ConsentRequiredError, ownerIdOf, type Principal } from '../../auth/index.ts';
import { type Fetch, isTransient, retryAfterOf, withRetries } from '../../http/index.ts';
import {
  hashId,
  lazy,
  MINUTE,
  messageOf,
  now,
  SECOND,
  TimeoutError,
  untilAborted,
  withTimeout,
} from '../../platform/index.ts';
import {
  type ConnectorCall,
  errorResult,
  type Outcome,
  type SchemaSubset,
  type ServerSessions,
  type ToolListing,
  type ToolResult,
} from '../../tools/tool.ts';
import { type ConnectorPool, type RemoteServer, type SessionSlot, sessionSlot } from '../connector.ts';
import { withCookies } from '../cookies.ts';
import { Outages } from '../outages.ts';
import type { Connection, Handshake, RequestOptions } from './connection.ts';
import { RpcError, StaleConnectionError, surelyNotRun } from './errors.ts';

export interface McpPoolOptions {
  readonly subset: SchemaSubset;
  /** For connecting, and for connecting and listing together. It allows for a server's cold start. */
  readonly connectTimeoutMs?: number;
  readonly callTimeoutMs?: number;
  /** How long an unused handshake is remembered, and an unused HTTP+SSE stream is kept open. */
  readonly idleMs?: number;
  readonly maxStreams?: number;
}

/** One conversation's use of one server. */
interface Use {
  readonly server: RemoteServer;
  readonly principal: Principal | undefined;
  readonly sessions: ServerSessions;
}

const loadClient = lazy(() => import('./connection.ts'));

export function createMcpPool(options: McpPoolOptions): ConnectorPool {
  const {
    subset,
    connectTimeoutMs = 30 * SECOND,
    callTimeoutMs = MINUTE,
    idleMs = 5 * MINUTE,
    maxStreams = 256,
  } = options;
  const lifetime = new AbortController();
  setMaxListeners(0, lifetime.signal);
  const outages = new Outages();
  const ending = new Set<Promise<void>>();
  const urls = new LRUCache<string, URL>({ max: 2000, memoMethod: (url) => new URL(url) });
  const connections = new WeakMap<object, Map<string, Promise<Connection>>>();
  const whileUsed = { ttl: idleMs, updateAgeOnGet: true };
  /** By endpoint. */
  const statelessHandshakes = new LRUCache<string, Handshake>({ max: 2000, ...whileUsed });
  /** By conversation and server. An HTTP+SSE session is its stream, so it cannot be stored and stays on this instance. */
  const streams = new LRUCache<string, { readonly endpoint: string; readonly connection: Connection }>({
    max: maxStreams,
    ...whileUsed,
    ttlAutopurge: true,
    dispose: ({ connection }) => void end(connection),
  });

  /** Those that are under way, by conversation, server and endpoint. */
  const handshakes = new Map<string, Promise<Connection>>();

  const streamKey = ({ server, sessions }: Use): string => `${sessions.owner} ${server.id}`;

  /** A server that misses the end of a session ends it by its own time-out. */
  function end(connection: Connection): Promise<void> {
    const ended = connection
      .end()
      .catch(() => {})
      .finally(() => ending.delete(ended));
    ending.add(ended);
    return ended;
  }

  /** The conversation's session with the server, and a fetch that carries its cookies. */
  function sessionOf({ server, principal, sessions: { byServer } }: Use): SessionSlot & {
    readonly link: { url: URL; fetch: Fetch };
  } {
    const { fetch, credentialKey } = server.endpoint(principal);
    const endpoint = hashId(server.url, credentialKey);
    const { read, write } = sessionSlot(byServer, server.id, endpoint);
    const cookies = {
      read: () => read().cookies,
      write(cookies: readonly string[]): void {
        // With the revision, another instance can go on from the cookies without a handshake.
        const { protocolVersion = statelessHandshakes.get(endpoint)?.protocolVersion } = read();
        write({ cookies, protocolVersion });
      },
    };
    return { link: { url: urls.memo(server.url), fetch: withCookies(fetch, cookies) }, read, write };
  }

  /** Goes on with the conversation's session if it has one. `afresh` discards that, and asks for the revision too. */
  async function open(use: Use, afresh: boolean): Promise<Connection> {
    const { resume } = await loadClient();
    const { link, read, write } = sessionOf(use);
    const { endpoint, protocolVersion, id } = read();
    if (afresh) {
      streams.delete(streamKey(use));
      statelessHandshakes.delete(endpoint);
      if (protocolVersion) write({ protocolVersion: undefined, id: undefined });
    } else {
      const stream = streams.get(streamKey(use));
      if (stream?.endpoint === endpoint) {
        stream.connection.channel.fetch = link.fetch;
        return stream.connection;
      }
      const handshake = protocolVersion ? { protocolVersion, sessionId: id } : statelessHandshakes.get(endpoint);
      if (handshake) return resume(link, handshake);
    }
    // Requests that arrive side by side would each begin a session, and all but one of those would be left open.
    const key = `${streamKey(use)} ${endpoint}`;
    const earlier = handshakes.get(key);
    if (earlier) return earlier.then(() => open(use, false));
    const shaking = shakeHands(use, afresh ? undefined : use.server.protocolVersion);
    handshakes.set(key, shaking);
    return shaking.finally(() => handshakes.delete(key));
  }

  async function shakeHands(use: Use, known: string | undefined): Promise<Connection> {
    const { connect } = await loadClient();
    const { link, read, write } = sessionOf(use);
    const { endpoint } = read();
    const limit = { what: 'connecting', milliseconds: connectTimeoutMs, signal: lifetime.signal };
    const connection = await withTimeout(limit, (signal) => connect({ ...link, protocolVersion: known }, signal));
    const { handshake, channel } = connection;
    if (channel.isStream) {
      streams.set(streamKey(use), { endpoint, connection });
      write({});
    } else if (handshake.sessionId || read().cookies?.length) {
      write({ protocolVersion: handshake.protocolVersion, id: handshake.sessionId });
    } else {
      statelessHandshakes.set(endpoint, handshake);
    }
    return connection;
  }

  /**
   * Runs `work` on the conversation's connection, which its parallel calls share. A stale one is replaced once. A
   * time-out is never retried, so a hanging server costs one wait.
   */
  function perform<T>(
    use: Use,
    { signal, patience, canRepeat = () => true }: { signal: AbortSignal; patience: number; canRepeat?: () => boolean },
    work: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    // Outside a conversation the map of sessions outlives the request, and so may a connection, which is costly to build.
    const { isPersonal, credentialKey } = use.server.endpoint(use.principal);
    const holder = isPersonal ? use.sessions : use.sessions.byServer;
    const own = connections.get(holder) ?? new Map<string, Promise<Connection>>();
    connections.set(holder, own);
    const key = `${use.server.id} ${use.server.url} ${credentialKey}`;
    let opening: Promise<Connection> | undefined;
    let stale: typeof opening;
    let replacements = 0;

    async function attempt(): Promise<T> {
      opening = own.get(key);
      if (!opening || opening === stale) {
        opening = open(use, replacements > 0);
        own.set(key, opening);
        // A stream is kept in `streams`, which may close it.
        opening.then(
          ({ channel }) => channel.isStream && own.delete(key),
          () => own.delete(key),
        );
      }
      return work(await untilAborted(opening, signal));
    }

    function shouldRetry(error: Error): boolean {
      if (!(error instanceof StaleConnectionError))
        return isTransient(error) && !(error instanceof TimeoutError) && canRepeat();
      stale = opening;
      return replacements++ === 0;
    }

    return withRetries(attempt, { attempts: 3, firstDelay: 75, deadline: now() + patience, signal, shouldRetry });
  }

  async function call(
    server: RemoteServer,
    request: ConnectorCall,
    ask: (connection: Connection, options: RequestOptions) => Promise<ToolResult>,
  ): Promise<Outcome> {
    const { principal, definition, readOnly, sessions, signal, onProgress: onprogress } = request;
    const attempt = { url: server.url, user: ownerIdOf(principal), call: `${sessions.owner} ${definition.name}` };
    const skip = outages.skipOf(attempt);
    if (skip) {
      const retryAfter = Math.ceil((skip.until - now()) / SECOND);
      return { status: 'not-run', reason: `it is being skipped for a while (${skip.reason})`, retryAfter };
    }
    let mayHaveRun = false;
    let done: Outcome | undefined;
    const send = async (connection: Connection): Promise<void> => {
      try {
        done = { status: 'done', result: await ask(connection, { signal, timeout: callTimeoutMs, onprogress }) };
      } catch (error) {
        if (!(error instanceof RpcError)) {
          mayHaveRun ||= !surelyNotRun(error);
          throw error;
        }
        const result = errorResult(`The server answered error ${error.code}: ${error.detail}`);
        done = { status: 'done', result, rpcError: error.failure };
      }
    };
    const operation = { signal, patience: callTimeoutMs, canRepeat: () => readOnly || !mayHaveRun };
    const error = await outages
      .watch(attempt, () => perform({ server, principal, sessions }, operation, send), signal)
      .catch((failure: unknown) => failure);
    // A result that came just before an abort still counts.
    if (done) return done;
    if (error instanceof ConsentRequiredError) {
      return { status: 'interrupted', interrupt: { type: 'consent', request: error.revealRequest() } };
    }
    if (mayHaveRun) return { status: 'unknown', reason: messageOf(error) };
    return {
      status: 'not-run',
      reason: messageOf(error),
      retryAfter: Math.ceil(retryAfterOf(error) ?? 0) || undefined,
    };
  }

  async function endSession(use: Use): Promise<void> {
    streams.delete(streamKey(use));
    const { link, read } = sessionOf(use);
    const { protocolVersion, id } = read();
    if (protocolVersion && id) await end(await (await loadClient()).resume(link, { protocolVersion, sessionId: id }));
  }

  /** A listing belongs to no conversation, so it has a session of its own. It tries even during an outage. */
  function list(server: RemoteServer, signal: AbortSignal, principal: Principal | undefined): Promise<ToolListing> {
    const use = { server, principal, sessions: { owner: randomUUID(), byServer: new Map() } };
    const limit = { what: 'listing the tools', milliseconds: connectTimeoutMs, signal };
    const work = (bounded: AbortSignal): Promise<ToolListing> =>
      perform(use, { signal: bounded, patience: connectTimeoutMs }, (connection) =>
        connection.listTools({ signal: bounded, timeout: connectTimeoutMs }, subset),
      );
    const attempt = { url: server.url, user: principal && ownerIdOf(principal) };
    return outages.watch(attempt, () => withTimeout(limit, work), signal).finally(() => endSession(use));
  }

  return {
    connect: (server) => ({
      list: (signal, principal) => list(server, signal, principal),
      call: (request) =>
        call(server, request, (connection, options) => connection.callTool(request.definition, request.args, options)),
      read: (uri, request) => call(server, request, (connection, options) => connection.readResource(uri, options)),
      outage: (principal) => outages.skipOf({ url: server.url, user: ownerIdOf(principal) })?.reason,
      endSession: (principal, sessions) => endSession({ server, principal, sessions }),
    }),
    outage: (url) => outages.skipOf({ url })?.reason,
    lastContact: (url) => outages.lastContact(url),
    // A failure to load is reported by the first call that needs the client.
    warmUp: () => void loadClient().catch(() => {}),
    async close() {
      lifetime.abort(new Error('the connection was closed'));
      streams.clear();
      await Promise.all(ending);
    },
  };
}
