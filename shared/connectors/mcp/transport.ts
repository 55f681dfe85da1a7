import { randomInt } from 'node:crypto';
import {
  isJSONRPCResultResponse,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type Transport,
  type TransportSendOptions,
} from '@modelcontextprotocol/client';
import { clip, isJsonObject, type JsonObject, merged, SECOND, VERSION, withTimeout } from '../../platform/index.ts';
import { type Attributes, currentTraceparent, type Span, withSpan } from '../../telemetry/index.ts';
import type { Channel, Outgoing } from './channels.ts';
import { headerValue, routingHeaders, SERVER_INFO_KEY, spanOf } from './conventions.ts';
import { HEADER_MARK, HEADER_NAME } from './header-marks.ts';

/** For a message that nobody waits for, such as a cancellation or a farewell. */
const GRACE_MS = 2 * SECOND;
/** Each answer to a server's request is an HTTP request of ours, so a flood of them must not become one. */
const MAX_ANSWERS_AT_ONCE = 8;

const MAX_PROGRESS_MESSAGE = 200;

const INTERNAL_ERROR = -32603;

const LIST_IN_RESULT: Readonly<Record<string, string>> = {
  'tools/list': 'tools',
  'tools/call': 'content',
  'resources/read': 'contents',
};

/**
 * The SDK numbers each client's requests from 0. On the wire, no id may repeat within a session that goes on over many
 * clients and instances, and a careless server without sessions sends a reply to whoever else used its id.
 */
let lastWireId = randomInt(2 ** 30);

/**
 * Joins the SDK's client to a channel, with a span for each request. The SDK's own transport opens a standing GET,
 * waits out the time limit when a stream breaks, and cannot say whether a failed request was sent.
 */
export class ChannelTransport implements Transport {
  readonly hasPerRequestStream = true;
  onmessage: Transport['onmessage'];
  onclose: Transport['onclose'];
  /** Makes the SDK skip its handshake. The channel has the server's own id for the session. */
  sessionId: string | undefined;
  readonly channel: Channel;
  readonly #server: Attributes;
  readonly #inFlight = new Map<unknown, { readonly wireId: number; readonly controller: AbortController }>();
  #version: string | undefined;
  #answering = 0;
  #closed: Promise<void> | undefined;

  constructor(channel: Channel, { hostname, port }: URL) {
    this.channel = channel;
    this.#server = { 'server.address': hostname, 'server.port': Number(port) || undefined };
    channel.onServerMessage = (message) => this.#receive(message);
  }

  async start(): Promise<void> {}

  resume(version: string): void {
    this.sessionId = 'resumed';
    this.#version = version;
  }

  setProtocolVersion(version: string): void {
    this.#version = version;
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (this.#closed) throw new Error('the connection is closed');
    if (!('method' in message)) return this.#answer(message);
    if ('id' in message) return this.#request(message, options);
    if (message.method === 'notifications/cancelled') {
      const request = this.#inFlight.get(message.params?.requestId);
      if (!request) return;
      request.controller.abort();
      const cancellation = { ...message, params: { ...message.params, requestId: request.wireId } };
      return this.#briefly((outgoing) => this.channel.post(cancellation, outgoing));
    }
    // This ends the handshake, and may have to wait for a cold instance as the rest of it does.
    return this.#abortable(message, (signal) => this.channel.post(message, { headers: this.#headers(), signal }));
  }

  close(): Promise<void> {
    if (this.#closed) return this.#closed;
    // A server that misses the farewell ends the session by its own time-out.
    this.#closed = this.#briefly((outgoing) => this.channel.close(outgoing)).catch(() => {});
    for (const { controller } of this.#inFlight.values()) controller.abort();
    this.onclose?.();
    return this.#closed;
  }

  /** Of notifications, Docent follows only progress. */
  #receive(message: JsonObject): void {
    const { method, params } = message;
    if ('id' in message) this.onmessage?.(message as JSONRPCMessage);
    if (method !== 'notifications/progress' || !isJsonObject(params)) return;
    const [progressToken] = [...this.#inFlight].find(([, { wireId }]) => wireId === Number(params.progressToken)) ?? [];
    if (typeof progressToken !== 'number') return;
    const progress = {
      progress: Number(params.progress) || 0,
      total: Number(params.total) || undefined,
      message: typeof params.message === 'string' ? clip(params.message, MAX_PROGRESS_MESSAGE) : undefined,
    };
    this.onmessage?.({ jsonrpc: '2.0', method, params: { progressToken, ...progress } });
  }

  async #answer(message: JSONRPCMessage): Promise<void> {
    if (this.#answering >= MAX_ANSWERS_AT_ONCE) return;
    this.#answering++;
    await this.#briefly((outgoing) => this.channel.post(message, outgoing)).finally(() => this.#answering--);
  }

  async #request(request: JSONRPCRequest, { headers = {}, requestSignal }: TransportSendOptions = {}): Promise<void> {
    requestSignal?.addEventListener('abort', () => this.#inFlight.get(request.id)?.controller.abort(), { once: true });
    const response = await this.#abortable(request.id, (signal, id) => {
      const onWire = { ...request, id };
      const { name, attributes } = spanOf(onWire, this.#version);
      return withSpan(name, { kind: 'client', attributes }, (span) => {
        span.setAttributes(this.#server);
        return this.#exchange(onWire, { headers, signal }, span);
      });
    });
    this.onmessage?.({ ...response, id: request.id });
  }

  #abortable<T>(key: unknown, work: (signal: AbortSignal, wireId: number) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    lastWireId = (lastWireId + 1) % 2 ** 31;
    this.#inFlight.set(key, { controller, wireId: lastWireId });
    return work(controller.signal, lastWireId).finally(() => this.#inFlight.delete(key));
  }

  async #exchange(request: JSONRPCRequest, { headers, signal }: Outgoing, span: Span): Promise<JSONRPCMessage> {
    const traceparent = currentTraceparent();
    const meta = request.params?._meta;
    // Like an id, a token must not repeat within a session.
    const progressToken = meta?.progressToken === undefined ? undefined : request.id;
    const params = { ...request.params, _meta: merged(meta, { traceparent, progressToken }) };
    const { result, error } = await this.channel.exchange(traceparent || meta ? { ...request, params } : request, {
      headers: merged(headers, merged(this.#headers(), routingHeaders(request))),
      signal,
    });
    if (error) {
      const failure = errorOf(error);
      span.fail(String(failure.code));
      return { jsonrpc: '2.0', id: request.id, error: failure };
    }
    if (!isJsonObject(result)) throw new Error('the reply of the server holds no result');
    if (result.isError) span.fail('tool_error');
    const response = { jsonrpc: '2.0', id: request.id, result: forTheSdk(request.method, result) };
    // The SDK would drop such a response and wait for another.
    if (!isJSONRPCResultResponse(response)) throw new Error('the reply of the server is malformed');
    return response;
  }

  #headers(): Record<string, string> {
    const traceparent = currentTraceparent();
    // Common firewall rules refuse a request without a User-Agent.
    return {
      'user-agent': `docent/${VERSION}`,
      ...(this.#version && { 'mcp-protocol-version': this.#version }),
      ...(traceparent && { traceparent }),
    };
  }

  #briefly(work: (outgoing: Outgoing) => Promise<void>): Promise<void> {
    const limit = { what: 'a notification', milliseconds: GRACE_MS };
    return withTimeout(limit, (signal) => work({ headers: this.#headers(), signal }));
  }
}

function errorOf(error: unknown): { code: number; message: string; data?: unknown } {
  const { code, message, data } = isJsonObject(error) ? error : { code: undefined, message: error, data: undefined };
  return {
    code: Number.isSafeInteger(code) ? Number(code) : INTERNAL_ERROR,
    message: typeof message === 'string' ? message : 'no message',
    data,
  };
}

/**
 * The SDK refuses a whole result for one odd tool, content block or detail of a server's account of itself. So it gets
 * only what Docent reads of a handshake, and any other result passes it unread, as `original`.
 */
function forTheSdk(method: string, result: JsonObject): JsonObject {
  if (method === 'initialize' || method === 'server/discover') {
    const { capabilities, instructions, _meta, serverInfo: given, ...rest } = result;
    const info = (isJsonObject(_meta) && _meta[SERVER_INFO_KEY]) || given;
    const serverInfo = { name: isJsonObject(info) && typeof info.name === 'string' ? info.name : '', version: '' };
    return {
      ...rest,
      ...(method === 'initialize' ? { serverInfo } : { _meta: { [SERVER_INFO_KEY]: serverInfo } }),
      capabilities: isJsonObject(capabilities) && capabilities.tools ? { tools: {} } : {},
      instructions: typeof instructions === 'string' ? instructions : undefined,
    };
  }
  const { _meta, ...rest } = result;
  const list = LIST_IN_RESULT[method];
  return list ? Object.assign(rest, { [list]: [], original: result }) : result;
}

/** The arguments that the tool's schema marks with `x-mcp-header`. */
export function argumentHeaders(schema: JsonObject, args: JsonObject): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const [name, value] of Object.entries(args)) {
    const field = isJsonObject(schema.properties) ? schema.properties[name] : undefined;
    if (!isJsonObject(field)) continue;
    const header = field[HEADER_MARK];
    if (isJsonObject(value)) Object.assign(headers, argumentHeaders(field, value));
    else if (typeof header === 'string' && HEADER_NAME.test(header) && value !== null && !Array.isArray(value)) {
      headers[`mcp-param-${header.toLowerCase()}`] = headerValue(String(value));
    }
  }
  return headers;
}
