// MCP over HTTP, without sessions, for revision 2026-07-28 and those before it on one address.
//
// The SDK tells the revisions apart, shakes hands and refuses what is malformed. The gateway's own methods do not pass
// through a server of the SDK's: that is built anew for each request, which costs more than the whole call, and it would
// round long numbers and drop what it does not know of a result.

import { setMaxListeners } from 'node:events';
import {
  classifyInboundRequest,
  createMcpHandler,
  isJsonContentType,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  SUPPORTED_PROTOCOL_VERSIONS,
} from '@modelcontextprotocol/server';
import pLimit, { type LimitFunction } from 'p-limit';
import { ownerIdOf, type Principal } from '../auth/index.ts';
import {
  decodeHeaderValue,
  FIRST_MODERN_REVISION,
  type RpcRequest,
  routingHeaders,
  SERVER_INFO_KEY,
  spanOf,
} from '../connectors/mcp/conventions.ts';
import { HttpError, jsonResponse, readJson, SMALL_BODY_BYTES, toHttpError } from '../http/index.ts';
import {
  isJsonObject,
  type JsonObject,
  MB,
  MemoryBudget,
  type Reservation,
  roundNumbers,
  VERSION,
} from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { withSpan } from '../telemetry/index.ts';
import type { CallContext } from './context.ts';
import {
  answerIn,
  askOnStream,
  deliverAnswer,
  inputRequiredFor,
  kindsOfRequest,
  kindsOfSession,
  SESSION_HEADER,
  sessionIdFor,
} from './elicitation.ts';
import { createMethods, type Method } from './methods.ts';
import { asAccepted, failure, jsonOrStream, messageIn, type Send } from './responses.ts';

interface Incoming {
  readonly http: Request;
  readonly principal: Principal;
  readonly isModern: boolean;
  readonly hold: Hold;
  /** For a batch, whose calls take turns. */
  readonly inTurn?: LimitFunction;
}

/** A request's share of memory. It lasts until its calls have ended, which may be long after its stream has begun. */
interface Hold {
  readonly room: Reservation;
  readonly calls: Array<Promise<void>>;
}

const MAX_BODY_BYTES = 4 * MB;
const MAX_BATCH = 32;
/** Every reply that is under way takes some memory without waiting for it. */
const BATCH_CALLS_AT_ONCE = 8;
const REFUSED = -32000;
const HEADER_MISMATCH = -32020;
const SERVER_INFO = { name: 'docent', version: VERSION };
const INSTRUCTIONS =
  'The organisation\'s tools, under its rules. A result that starts with "Not run" means that nothing happened. If it has a link, show that to the user, and make the same call again once they have used it.';

/** By the size of their bodies, of which a call makes several copies. Memory belongs to the process, and so does this. */
const requestMemory = new MemoryBudget({ capacity: 12 * MB, allowance: SMALL_BODY_BYTES });

export function createEndpoint(services: Services): (http: Request, principal: Principal) => Promise<Response> {
  const methods = createMethods(services);
  const sdk = createMcpHandler(createServer, { maxSubscriptions: 0 });
  /** The requests under way on this instance, by who sent them and their id. */
  const running = new Map<string, Set<AbortController>>();

  const keyOf = ({ http, principal }: Incoming, id: unknown): string =>
    `${ownerIdOf(principal)} ${principal.agent} ${http.headers.get(SESSION_HEADER)} ${JSON.stringify(id)}`;

  /** Two clients of one person may use the same id, and then neither is stopped. */
  function cancel(incoming: Incoming, { requestId }: JsonObject): void {
    const [only, other] = running.get(keyOf(incoming, requestId)) ?? [];
    if (!other) only?.abort(new Error('the client cancelled it'));
  }

  async function cancellable<T>(
    incoming: Incoming,
    id: unknown,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const [key, controller, { signal }] = [keyOf(incoming, id), new AbortController(), incoming.http];
    const sharing = running.get(key) ?? new Set();
    const hangUp = (): void => controller.abort(new Error('the client hung up'));
    running.set(key, sharing.add(controller));
    if (signal.aborted) hangUp();
    signal.addEventListener('abort', hangUp);
    try {
      return await work(controller.signal);
    } finally {
      signal.removeEventListener('abort', hangUp);
      if (sharing.delete(controller) && sharing.size === 0) running.delete(key);
    }
  }

  async function resultOf(
    { method, params = {} }: RpcRequest,
    { http, principal, isModern }: Incoming,
    { send, signal }: { send?: Send; signal: AbortSignal },
  ): Promise<JsonObject> {
    const progressToken = isJsonObject(params._meta) ? params._meta.progressToken : undefined;
    const context: CallContext = {
      principal,
      signal,
      isModern,
      url: http.url,
      elicits: isModern ? kindsOfRequest(params) : kindsOfSession(send ? http.headers.get(SESSION_HEADER) : null),
      answer: isModern ? answerIn(params) : undefined,
      onProgress:
        progressToken === undefined
          ? undefined
          : (progress) => send?.({ method: 'notifications/progress', params: { progressToken, ...progress } }),
    };
    const serve = methods.get(method) as Method;
    let reply = await serve(params, context);
    // An approval, and then a consent.
    for (let round = 1; 'question' in reply && !isModern && send; round++) {
      const answer = await askOnStream(services.store, reply.question, { principal, signal, send });
      reply = await serve(params, {
        ...context,
        answer,
        elicits: round < 2 ? context.elicits : kindsOfSession(null),
      });
    }
    const result = 'result' in reply ? reply.result : inputRequiredFor(reply.question);
    if (!isModern) return result;
    const meta = isJsonObject(result._meta) && result._meta;
    return { resultType: 'complete', ...result, _meta: { ...meta, [SERVER_INFO_KEY]: SERVER_INFO } };
  }

  /** It never fails. Without `send`, nothing can reach the client before the response. */
  function respond(request: RpcRequest, incoming: Incoming, send?: Send): Promise<JsonObject> {
    const { id, params } = request;
    const { name, attributes } = spanOf(request, incoming.http.headers.get('mcp-protocol-version') ?? undefined);
    const parent = isJsonObject(params?._meta) ? params._meta.traceparent : undefined;
    const traceparent = typeof parent === 'string' ? parent : undefined;
    const response = withSpan(name, { kind: 'server', attributes, traceparent }, (span) =>
      cancellable(incoming, id, async (signal) => {
        try {
          const call = (): Promise<JsonObject> => resultOf(request, incoming, { send, signal });
          const result = await (incoming.inTurn?.(call) ?? call());
          if (result.isError) span.fail('tool_error');
          return { jsonrpc: '2.0', id, result };
        } catch (cause) {
          const error = signal.aborted ? { code: REFUSED, message: 'The request was cancelled.' } : errorOf(cause);
          span.fail(String(error.code));
          return failure(id, error);
        }
      }),
    );
    // Without its value, which must not stay in memory while the rest of a batch runs.
    incoming.hold.calls.push(response.then(() => {}));
    return response;
  }

  const isOwn = (message: unknown): message is RpcRequest =>
    isJsonObject(message) && 'id' in message && methods.has(message.method as string);

  async function bySdk(message: unknown, incoming: Incoming): Promise<Response> {
    const { http, principal } = incoming;
    // The SDK refuses a client that does not name both types, as curl and most HTTP libraries do not.
    const request = new Request(http.url, { method: 'POST', headers: http.headers, signal: http.signal });
    request.headers.set('accept', 'application/json, text/event-stream');
    const response = await sdk.fetch(request, { parsedBody: roundNumbers(message) });
    if (!response.ok || !isJsonObject(message)) return response;
    const { method, params } = message;
    if (method === undefined) await deliverAnswer(services.store, principal, message);
    if (method === 'notifications/cancelled' && isJsonObject(params)) cancel(incoming, params);
    const session = method === 'initialize' && isJsonObject(params) && sessionIdFor(params.capabilities);
    if (session) response.headers.set(SESSION_HEADER, session);
    return response;
  }

  /** Revision 2025-03-26 has these. Each message is served as it would be alone. */
  function batch(messages: readonly unknown[], incoming: Incoming): Promise<Response> {
    if (messages.length > MAX_BATCH) throw new HttpError(413, `A batch holds at most ${MAX_BATCH} messages.`);
    // Every call listens for the client to hang up.
    setMaxListeners(0, incoming.http.signal);
    const inTurn = pLimit(BATCH_CALLS_AT_ONCE);
    // One that fails must not lose the others' responses.
    const other = (message: unknown): Promise<unknown> =>
      bySdk(message, incoming)
        .then(messageIn)
        .catch((error: unknown) => failure(null, errorOf(error)));
    return jsonOrStream(incoming.http, (send) =>
      messages.map((message) => (isOwn(message) ? respond(message, { ...incoming, inTurn }, send) : other(message))),
    );
  }

  async function serve(http: Request, principal: Principal, hold: Hold): Promise<Response> {
    const { headers } = http;
    if (!isJsonContentType(headers.get('content-type'))) throw new HttpError(415, 'Send the body as application/json.');
    const body = await readJson(http, MAX_BODY_BYTES, hold.room);
    if (body === undefined) throw new HttpError(400, 'The request has no body.');
    const version = headers.get('mcp-protocol-version') ?? undefined;
    const route = classifyInboundRequest({
      httpMethod: 'POST',
      protocolVersionHeader: version,
      mcpMethodHeader: headers.get('mcp-method') ?? undefined,
      body,
    });
    const incoming = { http, principal, isModern: route.kind === 'modern', hold };
    const isSpoken =
      route.kind === 'modern'
        ? route.classification.revision === FIRST_MODERN_REVISION
        : route.kind === 'legacy' && (version === undefined || SUPPORTED_PROTOCOL_VERSIONS.includes(version));
    if (isSpoken && Array.isArray(body)) return batch(body, incoming);
    if (!isSpoken || !isOwn(body)) return asAccepted(await bySdk(body, incoming), http);
    const [wrong] =
      (incoming.isModern &&
        Object.entries(routingHeaders(body)).find(
          ([name, value]) => decodeHeaderValue(headers.get(name)) !== decodeHeaderValue(value),
        )) ||
      [];
    if (wrong)
      return jsonResponse(
        failure(body.id, { code: HEADER_MISMATCH, message: `The header ${wrong} does not match the body.` }),
        400,
      );
    return jsonOrStream(incoming.http, (send) => respond(body, incoming, send));
  }

  return async (http, principal) => {
    const hold = { room: requestMemory.reserve(), calls: [] };
    try {
      return await serve(http, principal, hold);
    } catch (error) {
      const { status, message, headers } = toHttpError(error);
      const code = status === 400 ? ProtocolErrorCode.ParseError : REFUSED;
      return jsonResponse(failure(null, { code, message }), status, headers);
    } finally {
      void Promise.allSettled(hold.calls).then(hold.room.release);
    }
  };
}

function createServer(): Server {
  const server = new Server(SERVER_INFO, { capabilities: { tools: {}, resources: {} }, instructions: INSTRUCTIONS });
  // Resources are read only by the links in results.
  server.setRequestHandler('resources/list', () => ({ resources: [] }));
  server.setRequestHandler('resources/templates/list', () => ({ resourceTemplates: [] }));
  return server;
}

function errorOf(error: unknown): { code: number; message: string; data?: unknown } {
  if (error instanceof ProtocolError) return { code: error.code, message: error.message, data: error.data };
  return { code: ProtocolErrorCode.InternalError, message: toHttpError(error).message };
}
