// The connector of A2A agents. All that it knows of a conversation is in that conversation's server session.

import { type Message, SendMessageRequest, type Task } from '@a2a-js/sdk';
import { A2A_ERROR_CODE, A2AError, toJsonRpcError } from '@a2a-js/sdk/errors';
import pLimit, { type LimitFunction } from 'p-limit';
import { ConsentRequiredError, ownerIdOf, type Principal, withoutCredentials } from '../../auth/index.ts';
import type { Settings } from '../../config/index.ts';
import { type Fetch, headerRecord, retryAfterOf, withRetries } from '../../http/index.ts';
import {
  clip,
  deferred,
  hashId,
  isJsonObject,
  KB,
  MB,
  MemoryBudget,
  messageOf,
  newUuid,
  now,
  oncePer,
  SECOND,
  TimeoutError,
  tryParseJson,
  untilAborted,
  waitAtMost,
  withTimeout,
} from '../../platform/index.ts';
import { currentTraceparent } from '../../telemetry/index.ts';
import {
  type AgentAddress,
  type ConnectorCall,
  errorResult,
  type Outcome,
  type ServerSessions,
  type ToolListing,
} from '../../tools/tool.ts';
import { type RemoteServer, type SessionSlot, sessionSlot } from '../connector.ts';
import { withCookies } from '../cookies.ts';
import { StatusError, surelyNotRun } from '../mcp/errors.ts';
import { type Outages, SlowCallError } from '../outages.ts';
import { readCard } from './card.ts';
import { connect, follow, isUnderway, RETRY_WINDOW } from './client.ts';
import { agentEndpoint, CARD_PATH, CHAIN_KEY, chainIdOf, MAX_CHAIN } from './conventions.ts';
import { contentOf, readReply, wordsIn } from './parts.ts';

export type AgentOptions = Pick<Settings, 'serviceUrl' | 'listTimeout' | 'toolTimeout' | 'turnTimeout'>;

interface AgentConnector {
  list(server: RemoteServer, signal: AbortSignal, principal?: Principal): Promise<ToolListing>;
  call(server: RemoteServer, call: ConnectorCall): Promise<Outcome>;
  endSession(server: RemoteServer, principal: Principal, sessions: ServerSessions): Promise<void>;
}

/** One conversation's connection to one agent. */
interface Link extends SessionSlot {
  readonly address: AgentAddress;
  readonly fetch: Fetch;
  /** An agent's error may quote the credential. */
  hideSecrets(words: string): string;
}

/** For a stopped call to learn its task's id, and again to cancel that task. */
const STOP_TIMEOUT = 2 * SECOND;
const MAX_ID_LENGTH = 1024;
/** An agent answers these before it does anything. */
const REFUSALS: readonly number[] = [
  A2A_ERROR_CODE.INVALID_REQUEST,
  A2A_ERROR_CODE.METHOD_NOT_FOUND,
  A2A_ERROR_CODE.INVALID_PARAMS,
  A2A_ERROR_CODE.TASK_NOT_FOUND,
  A2A_ERROR_CODE.UNSUPPORTED_OPERATION,
];

/** Apart from `replyMemory`, whose holders must be brief: a task may stream for minutes. */
const streamMemory = new MemoryBudget({ capacity: 16 * MB, allowance: 256 * KB });

export function createAgentConnector(
  { serviceUrl, listTimeout, toolTimeout, turnTimeout }: AgentOptions,
  outages: Outages,
): AgentConnector {
  /** An agent takes one message at a time in a context, and the first one's reply names that context. */
  const queuesOf = oncePer((_: ServerSessions['byServer']) => new Map<string, LimitFunction>());

  async function list(server: RemoteServer, signal: AbortSignal, principal?: Principal): Promise<ToolListing> {
    const limit = { what: 'reading its card', milliseconds: listTimeout, signal };
    const { address, tool } = server.agent?.tool
      ? { ...server.agent, tool: server.agent.tool }
      : readCard(await withTimeout(limit, (bounded) => fetchCard(server, principal, bounded)));
    if (!address) throw new Error('its card offers A2A 1.0 or 0.3 over neither JSON-RPC nor HTTP+JSON');
    const { origin, username, password } = new URL(address.url);
    if (username || password) throw new Error('its card names an address with a login');
    if (origin !== new URL(server.url).origin)
      throw new Error(`its card points to ${origin}, another origin. If you trust that, give it as the address`);
    return { protocolVersion: address.version, tools: [tool], skipped: [], agent: { address } };
  }

  function chainTo({ url }: AgentAddress, { chain, agent }: Principal): string[] | string {
    const waiting = chain ?? [serviceUrl ? chainIdOf(agentEndpoint(serviceUrl, agent)) : 'first'];
    if (waiting.includes(chainIdOf(url)))
      return 'that agent is already working on this request, so asking it would go round in a circle';
    if (waiting.length >= MAX_CHAIN) return `this request has already passed through ${MAX_CHAIN} agents`;
    return [...waiting, chainIdOf(url)];
  }

  async function ask(server: RemoteServer, call: ConnectorCall): Promise<Outcome> {
    const { principal, args, sessions, signal, isApproved = false } = call;
    if (signal.aborted) return { status: 'not-run', reason: 'it was stopped' };
    const link = linkTo(server, principal, sessions);
    const chain = chainTo(link.address, principal);
    if (typeof chain === 'string') return { status: 'not-run', reason: chain };
    const attempt = { url: server.url, user: ownerIdOf(principal), call: sessions.owner };
    const skip = outages.skipOf(attempt);
    if (skip) {
      const retryAfter = Math.ceil((skip.until - now()) / SECOND);
      return { status: 'not-run', reason: `it is being skipped for a while (${skip.reason})`, retryAfter };
    }
    const { id: contextId, task } = link.read();
    const content = contentOf(String(args.message), task, isApproved);
    if (!content) return { status: 'not-run', reason: 'no person has approved the calls that the agent waits with' };
    const request = SendMessageRequest.fromJSON({
      message: { ...content, contextId, messageId: newUuid(), role: 'ROLE_USER', metadata: { [CHAIN_KEY]: chain } },
      configuration: { returnImmediately: true },
    });
    let hasBegun = false;
    let step = 0;
    function onUpdate(reply: Task | Message): void {
      if (!hasBegun) link.write({ id: clip(reply.contextId, MAX_ID_LENGTH) || contextId, task: undefined });
      hasBegun = true;
      if (isUnderway(reply))
        call.onProgress?.({ progress: ++step, message: clip(wordsIn(reply.status?.message), 200) || 'Working' });
    }
    try {
      const { result, waiting } = readReply(
        await outages.watch(attempt, () => converse(link, request, { signal, onUpdate }), signal),
      );
      link.write({ task: waiting && { ...waiting, id: clip(waiting.id, MAX_ID_LENGTH) } });
      return { status: 'done', result };
    } catch (error) {
      return hasBegun ? { status: 'unknown', reason: link.hideSecrets(messageOf(error)) } : failureOf(error, link);
    }
  }

  /** The agent has a tool's time to take the message, and a turn's to finish. A task that is given up is cancelled. */
  async function converse(
    link: Link,
    request: SendMessageRequest,
    { signal, onUpdate }: { signal: AbortSignal; onUpdate(reply: Task | Message): void },
  ): Promise<Task | Message> {
    const room = streamMemory.reserve();
    const client = await connect(link.address, link.fetch, room);
    const hangUp = new AbortController();
    let latest: Task | Message | undefined;
    const { promise: begun, resolve: announce } = deferred();
    const following = follow(client, request, {
      streams: link.address.streams,
      signal: hangUp.signal,
      onUpdate(reply) {
        latest = reply;
        announce();
        onUpdate(reply);
      },
    });
    following.then(announce, announce);
    const within = <T>(what: string, milliseconds: number, work: Promise<T>): Promise<T> =>
      withTimeout({ what, milliseconds, signal }, (bounded) => untilAborted(work, bounded));
    try {
      await within('its first reply', toolTimeout, begun);
      return await within('its task', turnTimeout, following);
    } catch (error) {
      if (signal.aborted) await waitAtMost(begun, STOP_TIMEOUT);
      if (latest && isUnderway(latest)) await cancel(link, latest.id);
      throw error instanceof TimeoutError ? new SlowCallError(error.message) : error;
    } finally {
      hangUp.abort();
      room.release();
    }
  }

  return {
    list,
    call(server, call) {
      const queues = queuesOf(call.sessions.byServer);
      const inTurn = queues.get(server.id) ?? pLimit(1);
      queues.set(server.id, inTurn);
      return inTurn(() => ask(server, call));
    },
    async endSession(server, principal, sessions) {
      if (!server.agent?.address) return;
      const link = linkTo(server, principal, sessions);
      const { task } = link.read();
      if (task) await cancel(link, task.id);
    },
  };
}

async function fetchCard(
  server: RemoteServer,
  principal: Principal | undefined,
  signal: AbortSignal,
): Promise<unknown> {
  const url = new URL(server.url);
  if (!url.pathname.endsWith('.json')) url.pathname = url.pathname.replace(/\/*$/, CARD_PATH);
  const fetch = checked(server.endpoint(principal).fetch);
  const read = async (): Promise<string> => (await fetch(url, { signal, headers: { 'a2a-version': '1.0' } })).text();
  const retries = { attempts: 3, firstDelay: 75, deadline: now() + RETRY_WINDOW, signal };
  const card = tryParseJson(await withRetries(read, retries));
  if (!isJsonObject(card)) throw new Error(`${url.pathname} is no agent card`);
  return card;
}

/** The SDK would put a status into words, from which nobody could tell whether the agent has done anything. */
function checked(fetch: Fetch, onResponse?: (response: Response) => void): Fetch {
  return async (url, init = {}) => {
    const traceparent = currentTraceparent();
    const headers = { ...headerRecord(init.headers), ...(traceparent && { traceparent }) };
    const response = await fetch(url, { ...init, headers });
    onResponse?.(response);
    if (!response.ok) throw new StatusError(response, await response.text().catch(() => ''), 'A2A');
    return response;
  };
}

/** For an agent that has been listed. */
function linkTo(server: RemoteServer, principal: Principal, { byServer }: ServerSessions): Link {
  const address = server.agent?.address as AgentAddress;
  const { fetch, credentialKey } = server.endpoint(principal);
  const { read, write } = sessionSlot(byServer, server.id, hashId(address.url, credentialKey));
  let response: Response | undefined;
  const jar = { read: () => read().cookies, write: (cookies: readonly string[]) => write({ cookies }) };
  return {
    address,
    read,
    write,
    fetch: checked(withCookies(fetch, jar), (latest) => {
      response = latest;
    }),
    hideSecrets: (words) => clip(response ? withoutCredentials(words, response) : words, 1000),
  };
}

/** An agent that misses this ends the task in its own time. */
async function cancel({ address, fetch }: Link, id: string): Promise<void> {
  await withTimeout({ what: 'cancelling', milliseconds: STOP_TIMEOUT }, async (signal) =>
    (await connect(address, fetch)).cancelTask({ id, tenant: '', metadata: undefined }, { signal }),
  ).catch(() => {});
}

/** The outcome of a message that failed before the agent's first reply. */
function failureOf(error: unknown, link: Link): Outcome {
  if (error instanceof ConsentRequiredError)
    return { status: 'interrupted', interrupt: { type: 'consent', request: error.revealRequest() } };
  const reason = link.hideSecrets(messageOf(error));
  const answer = [error, (error as Error | undefined)?.cause].find((each) => each instanceof A2AError);
  const isRefused = answer && REFUSALS.includes(toJsonRpcError(answer).code);
  // The agent may have forgotten the task, and would then refuse every later message too.
  if (isRefused || (error instanceof StatusError && [400, 404].includes(error.status))) link.write({ task: undefined });
  if (isRefused) return { status: 'not-run', reason: `the agent refused the message: ${reason}` };
  if (answer) return { status: 'done', result: errorResult(`The agent answered with an error: ${reason}`) };
  if (!surelyNotRun(error)) return { status: 'unknown', reason };
  return { status: 'not-run', reason, retryAfter: Math.ceil(retryAfterOf(error) ?? 0) || undefined };
}
