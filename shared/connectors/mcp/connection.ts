// One client's connection to an MCP server: the handshake, or its continuation, and the requests.

import {
  Client,
  type ConnectOptions,
  type jsonSchemaValidator,
  ProtocolError,
  SdkError,
  SdkErrorCode,
} from '@modelcontextprotocol/client';
import * as z from 'zod';
import { CredentialError } from '../../auth/index.ts';
import type { Fetch } from '../../http/index.ts';
import {
  clip,
  type JsonObject,
  KB,
  merged,
  SECOND,
  TimeoutError,
  untilAborted,
  VERSION,
} from '../../platform/index.ts';
import type { Progress, SchemaSubset, ToolDefinition, ToolListing, ToolResult } from '../../tools/tool.ts';
import { isOutage, SlowCallError } from '../outages.ts';
import { type Channel, HttpSse, StreamableHttp } from './channels.ts';
import { FIRST_MODERN_REVISION } from './conventions.ts';
import { RpcError, StaleConnectionError, StatusError } from './errors.ts';
import { readToolList } from './listing.ts';
import { argumentHeaders, ChannelTransport } from './transport.ts';

/** What a handshake has settled. Any instance can go on from it without another. */
export interface Handshake extends Pick<ToolListing, 'serverName' | 'instructions'> {
  readonly protocolVersion: string;
  readonly sessionId?: string;
  readonly hasNoTools?: boolean;
}

interface ConnectionOptions {
  /** A redirect that only adds or removes the trailing slash corrects it in place. */
  readonly url: URL;
  readonly fetch: Fetch;
}

export interface RequestOptions {
  readonly signal: AbortSignal;
  readonly timeout: number;
  readonly headers?: Record<string, string>;
  readonly onprogress?: (progress: Progress) => void;
}

const METHOD_NOT_FOUND = -32601;
const UNSUPPORTED_VERSION = -32022;
const MAX_INSTRUCTIONS = 4000;
const SIGN_OF_LIFE_MS = 5 * SECOND;

/** How servers report a lost session or a changed revision, besides the standard's ways. */
const STALE_STATUSES = [400, 404, 410];
const STALE_WORDS = /session|initiali[sz]|protocol.version/i;

const anyResult = z.custom<JsonObject>();

type Prior = ConnectOptions['prior'];

/** Go straight to the handshake of the revisions up to 2025. */
const INITIALIZE: Prior = { kind: 'legacy' };
/** Ask with `server/discover` first. */
const ASK: Prior = undefined;

/** How a server of the first revision turns down a POST to its stream's address. */
const NO_POST_STATUSES = [400, 404, 405];

/** Results go to a model, so they are not held to output schemas. Without this the SDK would set up a compiler. */
const noOutputValidation: jsonSchemaValidator = {
  getValidator() {
    throw new Error('Docent does not validate output schemas.');
  },
};

const MAX_SESSION_ID_LENGTH = 4 * KB;

/** Goes on from an earlier handshake. It sends nothing. */
export function resume({ url, fetch }: ConnectionOptions, handshake: Handshake): Promise<Connection> {
  const { protocolVersion, sessionId } = handshake;
  const transport = new ChannelTransport(new StreamableHttp(url, fetch, sessionId), url);
  if (protocolVersion === FIRST_MODERN_REVISION) {
    const discover = { supportedVersions: [protocolVersion], capabilities: { tools: {} } };
    return open(transport, { kind: 'modern', discover }, { handshake });
  }
  transport.resume(protocolVersion);
  return open(transport, INITIALIZE, { handshake });
}

/** Shakes hands, first in the way that suits the revision last seen there. The caller limits the time. */
export async function connect(
  options: ConnectionOptions & { readonly protocolVersion: string | undefined },
  signal: AbortSignal,
): Promise<Connection> {
  const { url, fetch, protocolVersion } = options;
  if (protocolVersion === FIRST_MODERN_REVISION) return resume(options, { protocolVersion });
  const over = (channel: Channel, prior: Prior): Promise<Connection> =>
    open(new ChannelTransport(channel, url), prior, { signal });
  const streamable = (prior: Prior): Promise<Connection> => over(new StreamableHttp(url, fetch), prior);
  const isFinal = (error: unknown): boolean => signal.aborted || isOutage(error) || isDenial(error);

  // Either way can fail where the other works: a server is upgraded, or chokes on a method that it does not know.
  const [first, second] = protocolVersion ? [INITIALIZE, ASK] : [ASK, INITIALIZE];
  try {
    return await streamable(first).catch((error: unknown) => {
      if (isFinal(error)) throw error;
      return streamable(second);
    });
  } catch (error) {
    if (!(error instanceof StatusError && NO_POST_STATUSES.includes(error.status))) throw error;
    return over(new HttpSse(url, fetch), INITIALIZE).catch((sseError: unknown) => {
      throw isFinal(sseError) ? sseError : error;
    });
  }
}

function isDenial(error: unknown): boolean {
  return error instanceof CredentialError || (error instanceof StatusError && [401, 403, 429].includes(error.status));
}

async function open(
  transport: ChannelTransport,
  prior: Prior,
  { handshake, signal }: { handshake?: Handshake; signal?: AbortSignal },
): Promise<Connection> {
  const client = new Client(
    { name: 'docent', version: VERSION },
    { versionNegotiation: { mode: 'auto' }, jsonSchemaValidator: noOutputValidation },
  );
  try {
    await untilAborted(client.connect(transport, { prior }), signal);
    return new Connection(client, transport.channel, handshake ?? handshakeOf(client, transport.channel));
  } catch (error) {
    void transport.close();
    throw fromSdkError(error);
  }
}

function handshakeOf(client: Client, { sessionId }: Channel): Handshake {
  if ((sessionId?.length ?? 0) > MAX_SESSION_ID_LENGTH)
    throw new Error('the server gave a session id of more than 4 KB');
  const serverName = client.getServerVersion()?.name;
  const instructions = client.getInstructions();
  return {
    protocolVersion: String(client.getNegotiatedProtocolVersion()),
    sessionId,
    hasNoTools: !client.getServerCapabilities()?.tools,
    serverName: serverName ? clip(serverName, 200) : undefined,
    instructions: instructions ? clip(instructions, MAX_INSTRUCTIONS) : undefined,
  };
}

export class Connection {
  readonly channel: Channel;
  readonly handshake: Handshake;
  readonly #client: Client;
  readonly #requests = new Set<Promise<unknown>>();

  constructor(client: Client, channel: Channel, handshake: Handshake) {
    this.#client = client;
    this.channel = channel;
    this.handshake = handshake;
  }

  async listTools(options: RequestOptions, subset: SchemaSubset): Promise<ToolListing> {
    const { protocolVersion, serverName, instructions, hasNoTools } = this.handshake;
    const fetchPage = (cursor: string | undefined): Promise<JsonObject> =>
      this.#request('tools/list', { cursor }, options).catch((error: unknown) => {
        if (hasNoTools && error instanceof RpcError && error.code === METHOD_NOT_FOUND) return { tools: [] };
        throw error;
      });
    const sendsHeaders = this.#client.getProtocolEra() === 'modern';
    const list = await readToolList(fetchPage, subset, options.signal, { sendsHeaders });
    return { protocolVersion, serverName, instructions, ...list };
  }

  async callTool(tool: ToolDefinition, args: JsonObject, options: RequestOptions): Promise<ToolResult> {
    const headers = this.#client.getProtocolEra() === 'modern' ? argumentHeaders(tool.inputSchema, args) : undefined;
    const reply = await this.#request('tools/call', { name: tool.name, arguments: args }, merged(options, { headers }));
    const { content, structuredContent, toolResult, isError, resultType: _, ...rest } = reply;
    // The first revision had `toolResult` in place of content.
    const data = structuredContent ?? toolResult ?? undefined;
    return { content: [content ?? []].flat(), structuredContent: data, isError: isError ? true : undefined, ...rest };
  }

  async readResource(uri: string, options: RequestOptions): Promise<ToolResult> {
    const { contents } = await this.#request('resources/read', { uri }, options);
    return { content: [contents ?? []].flat().map((resource) => ({ type: 'resource', resource })) };
  }

  /** Ends the server's session, once the requests that are under way have ended. */
  async end(): Promise<void> {
    await Promise.allSettled(this.#requests);
    await this.#client.close();
  }

  #request(method: string, params: JsonObject, options: RequestOptions): Promise<JsonObject> {
    const request = this.#send(method, params, options)
      .catch(async (error: unknown) => Promise.reject(await this.#diagnose(error, options)))
      .finally(() => this.#requests.delete(request));
    this.#requests.add(request);
    return request;
  }

  /** A failure may be the doing of one tool that ran, or of the whole server. A harmless request tells which. */
  async #diagnose(error: unknown, { signal, timeout }: RequestOptions): Promise<unknown> {
    const probe = (limit: number): Promise<Error | undefined> =>
      this.#send('tools/list', {}, { signal, timeout: limit }).then(
        () => undefined,
        (failure: Error) => failure,
      );
    if (error instanceof RpcError && error.code === UNSUPPORTED_VERSION) return new StaleConnectionError(error);
    if (error instanceof TimeoutError && !signal.aborted) {
      return isOutage(await probe(Math.min(timeout, SIGN_OF_LIFE_MS))) ? error : new SlowCallError(error.message);
    }
    // Another kind of refusal would mean that the session ended later, perhaps after the tool had run.
    const isStale = mayBeStale(error) && isSameRefusal(error as Error, await probe(timeout));
    return isStale ? new StaleConnectionError(error) : error;
  }

  async #send(method: string, params: JsonObject, options: RequestOptions): Promise<JsonObject> {
    try {
      const patient = merged(options, { resetTimeoutOnProgress: true });
      return (await this.#client.request({ method, params }, anyResult, patient)).original as JsonObject;
    } catch (error) {
      options.signal.throwIfAborted();
      if (!(error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout)) throw fromSdkError(error);
      throw new TimeoutError(`the server took longer than ${options.timeout / 1000} s`);
    }
  }
}

export function fromSdkError(error: unknown): unknown {
  if (error instanceof ProtocolError) return new RpcError(error.code, error.message, error.data);
  return error instanceof SdkError && error.cause ? error.cause : error;
}

/** A body may hold what differs for each request, such as a time. */
function isSameRefusal(first: Error, second: Error | undefined): boolean {
  if (first instanceof StatusError) return second instanceof StatusError && second.status === first.status;
  return first.message === second?.message;
}

function mayBeStale(error: unknown): boolean {
  if (error instanceof RpcError) return STALE_WORDS.test(error.detail);
  if (!(error instanceof StatusError) || error.status > 500) return false;
  return STALE_STATUSES.includes(error.status) || STALE_WORDS.test(error.bodyText());
}
