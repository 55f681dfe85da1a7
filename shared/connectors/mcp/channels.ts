// MCP's two ways of carrying messages over HTTP.

import { setTimeout as sleep } from 'node:timers/promises';
import type { JSONRPCMessage, JSONRPCRequest } from '@modelcontextprotocol/client';
import { createParser, type ParserCallbacks } from 'eventsource-parser';
import { withoutCredentials } from '../../auth/index.ts';
import { type Fetch, headerOf, IncomingResponse, NetworkError, ResponseTooLargeError } from '../../http/index.ts';
import {
  isJsonObject,
  type JsonObject,
  merged,
  SECOND,
  stringifyJson,
  tryParseJson,
  untilAborted,
} from '../../platform/index.ts';
import { MAX_REPLY_BYTES, replyMemory } from '../connector.ts';
import { StaleConnectionError, StatusError } from './errors.ts';

export interface Outgoing {
  readonly headers: Record<string, string>;
  readonly signal: AbortSignal;
}

export interface Channel {
  /** Carries the credential and the cookies of the request that is using the channel. */
  fetch: Fetch;
  /** Whether the session is an open stream, which no other instance can take over. */
  readonly isStream: boolean;
  readonly sessionId?: string;
  /** Gives the server's response, or throws as soon as none can come. */
  exchange(request: JSONRPCRequest, outgoing: Outgoing): Promise<JsonObject>;
  /** Sends a message that has no response. */
  post(message: JSONRPCMessage, outgoing: Outgoing): Promise<void>;
  close(outgoing: Outgoing): Promise<void>;
  /** Receives what the server sends of its own accord, such as a ping. */
  onServerMessage?: (request: JsonObject) => void;
}

/** The JSON-RPC messages in a response's body or in one of its events. Anything else there is ignored. */
function parseMessages(text: string, response: Response): JsonObject[] {
  const messages = objectsIn(text);
  // A refusal may quote the credential, and goes on to the model, the log and the catalog.
  const isRefusal = ({ error, result }: JsonObject): unknown => error || (isJsonObject(result) && result.isError);
  return messages.some(isRefusal) ? objectsIn(withoutCredentials(text, response)) : messages;
}

function objectsIn(text: string): JsonObject[] {
  if (text === '') return [];
  return [tryParseJson(text)].flat().filter(isJsonObject);
}

function isResponseTo(request: JSONRPCRequest, message: JsonObject): boolean {
  return !('method' in message) && (message.id === request.id || message.id === String(request.id));
}

function isEventStream(response: Response): boolean {
  return /^\s*text\/event-stream/i.test(headerOf(response, 'content-type') ?? '');
}

interface EventStream {
  readonly ended: Promise<void>;
  stop(): void;
}

/** The limit on a reply applies to each event, since one stream may carry any number of replies. */
function readEvents(response: Response, handlers: ParserCallbacks): EventStream {
  let eviction: Error | undefined;
  const room = replyMemory.reserve((reason) => {
    eviction = reason;
    reader.cancel().catch(() => {});
  });
  let eventBytes = 0;
  const onEvent: ParserCallbacks['onEvent'] = (event) => {
    eventBytes = 0;
    room.release();
    handlers.onEvent?.(event);
  };
  const parser = createParser({ ...handlers, onEvent });
  const decoder = new TextDecoder();
  const reader = (response.body as ReadableStream<Uint8Array>).getReader();
  async function read(): Promise<void> {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      eventBytes += next.value.length;
      if (eventBytes > MAX_REPLY_BYTES) {
        await reader.cancel();
        throw new ResponseTooLargeError(new URL(response.url).host, MAX_REPLY_BYTES);
      }
      const waiting = room.resize(eventBytes);
      if (waiting && response instanceof IncomingResponse) response.noteWait();
      await waiting;
      parser.feed(decoder.decode(next.value, { stream: true }));
    }
    if (eviction) throw new NetworkError(new URL(response.url).host, { sent: true, cause: eviction });
    // Some servers close the stream without the blank line that ends their last event.
    parser.feed('\n\n');
  }
  // A stream that is broken off while it waits for room must give up its place.
  reader.closed.catch(room.release);
  return { ended: read().finally(room.release), stop: () => void reader.cancel().catch(() => {}) };
}

const SESSION_HEADER = 'mcp-session-id';
const SHORTEST_RESUME_DELAY = 50;
const LONGEST_RESUME_DELAY = 30 * SECOND;
/** How long a server may keep a stream open after its response. */
const LINGER_MS = 250;

/** Statuses under which servers send an ordinary JSON-RPC error. With any other, the status is the news. */
const ERROR_CARRIERS = [400, 404, 422, 500];

interface StreamPosition {
  lastEventId?: string;
  retryMs: number;
}

/** Streamable HTTP, from revision 2025-03-26 on. Its only GET resumes a reply that the server broke off. */
export class StreamableHttp implements Channel {
  onServerMessage: Channel['onServerMessage'];
  readonly isStream = false;
  fetch: Fetch;
  sessionId: string | undefined;
  readonly #url: URL;

  constructor(url: URL, fetch: Fetch, sessionId?: string) {
    this.#url = url;
    this.fetch = fetch;
    this.sessionId = sessionId;
  }

  get #session(): Record<string, string> | undefined {
    return this.sessionId ? { [SESSION_HEADER]: this.sessionId } : undefined;
  }

  async exchange(request: JSONRPCRequest, outgoing: Outgoing): Promise<JsonObject> {
    const response = await this.#post(request, outgoing);
    const session = request.method === 'initialize' && response.ok && response.headers.get(SESSION_HEADER);
    if (session) this.sessionId = session;
    if (response.ok && isEventStream(response)) return this.#followStream(request, response, outgoing);

    const body = await response.text();
    const messages = parseMessages(body, response);
    const answer = messages.find((message) => isResponseTo(request, message));
    if (response.ok) {
      // A server that could not read the request's id answers with none.
      const reply = answer ?? messages.find(({ id, error }) => (id ?? null) === null && isJsonObject(error));
      if (reply) return reply;
      throw new Error(`the server answered HTTP ${response.status} without an MCP reply`);
    }
    if (response.status === 404 && this.#session) throw new StaleConnectionError(new StatusError(response, body));
    if (answer?.error && ERROR_CARRIERS.includes(response.status)) return answer;
    throw new StatusError(response, body);
  }

  async post(message: JSONRPCMessage, outgoing: Outgoing): Promise<void> {
    const response = await this.#post(message, outgoing);
    await (isEventStream(response) ? response.body?.cancel() : response.text());
  }

  async close({ headers, signal }: Outgoing): Promise<void> {
    if (!this.#session) return;
    const init = { method: 'DELETE', headers: { ...headers, ...this.#session }, signal };
    await (await this.fetch(this.#url, init)).text();
  }

  async #post(message: JSONRPCMessage, { headers, signal }: Outgoing): Promise<Response> {
    const accept = 'application/json, text/event-stream';
    const init = {
      method: 'POST',
      headers: merged(headers, { accept, 'content-type': 'application/json', ...this.#session }),
      body: stringifyJson(message),
      signal,
    };
    const response = await this.fetch(this.#url, init);
    const path = trailingSlashFix(this.#url, response);
    if (!path) return response;
    await response.text();
    this.#url.pathname = path;
    return this.fetch(this.#url, init);
  }

  /** A server may end the stream early and have the client come back for the rest. */
  async #followStream(request: JSONRPCRequest, first: Response, { headers, signal }: Outgoing): Promise<JsonObject> {
    const position: StreamPosition = { retryMs: SECOND };
    const lost = (cause: unknown): Error => new NetworkError(this.#url.host, { sent: true, cause });
    for (let response = first; ; ) {
      const answer = await this.#readStream(request, response, position);
      if (answer) return answer;
      if (!position.lastEventId) throw lost('its stream ended before the reply');
      await sleep(Math.max(position.retryMs, SHORTEST_RESUME_DELAY), undefined, { signal });
      const resume = {
        ...headers,
        ...this.#session,
        accept: 'text/event-stream',
        'last-event-id': position.lastEventId,
      };
      // The request itself has arrived, whatever becomes of this one.
      response = await this.fetch(this.#url, { headers: resume, signal }).catch((cause: unknown) => {
        throw lost(cause);
      });
      if (response.ok && isEventStream(response)) continue;
      await response.body?.cancel();
      throw lost(`its stream could not be resumed (HTTP ${response.status})`);
    }
  }

  /** Resolves with the response as soon as it arrives. Reading goes on, so that the socket can be used again. */
  #readStream(request: JSONRPCRequest, response: Response, position: StreamPosition): Promise<JsonObject | undefined> {
    return new Promise((resolve, reject) => {
      let lingering: NodeJS.Timeout | undefined;
      const stream = readEvents(response, {
        onRetry: (milliseconds) => (position.retryMs = Math.min(milliseconds, LONGEST_RESUME_DELAY)),
        onEvent: ({ id, data }) => {
          position.lastEventId = id ?? position.lastEventId;
          for (const message of parseMessages(data, response)) {
            if ('method' in message) this.onServerMessage?.(message);
            if (!isResponseTo(request, message)) continue;
            resolve(message);
            lingering ??= setTimeout(stream.stop, LINGER_MS).unref();
          }
        },
      });
      stream.ended
        .catch((error: unknown) => {
          if (!(error instanceof NetworkError && position.lastEventId)) reject(error);
        })
        .then(() => {
          clearTimeout(lingering);
          resolve(undefined);
        });
    });
  }
}

/**
 * Python servers redirect between `/mcp` and `/mcp/`. Only that slash is taken from the redirect, so the credential
 * still goes nowhere but to the endpoint that it was chosen for.
 */
function trailingSlashFix(url: URL, response: Response): string | undefined {
  const location = (response.status === 307 || response.status === 308) && response.headers.get('location');
  if (!location || !URL.canParse(location, url.href)) return undefined;
  const { pathname } = new URL(location, url);
  return pathname.replace(/\/$/, '') === url.pathname.replace(/\/$/, '') ? pathname : undefined;
}

/** For a body that has no limit on its size. */
async function startOf({ body }: Response): Promise<string> {
  for await (const chunk of body ?? []) return Buffer.from(chunk).toString();
  return '';
}

interface Waiter {
  resolve(response: JsonObject): void;
  reject(error: unknown): void;
}

/** HTTP with SSE, of revision 2024-11-05: every response comes down one stream, which has to stay open. */
export class HttpSse implements Channel {
  onServerMessage: Channel['onServerMessage'];
  readonly isStream = true;
  fetch: Fetch;
  readonly #url: URL;
  readonly #stream = new AbortController();
  readonly #waiting = new Map<string, Waiter>();
  #endpoint: Promise<URL> | undefined;
  #ended = false;

  constructor(url: URL, fetch: Fetch) {
    this.#url = url;
    this.fetch = fetch;
  }

  async exchange(request: JSONRPCRequest, outgoing: Outgoing): Promise<JsonObject> {
    if (this.#ended) throw new StaleConnectionError(undefined);
    const id = String(request.id);
    const response = new Promise<JsonObject>((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
    try {
      const [answer] = await untilAborted(Promise.all([response, this.post(request, outgoing)]), outgoing.signal);
      return answer;
    } finally {
      this.#waiting.delete(id);
    }
  }

  async post(message: JSONRPCMessage, { headers, signal }: Outgoing): Promise<void> {
    this.#endpoint ??= this.#listen(headers);
    const response = await this.fetch(await this.#endpoint, {
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json' },
      body: stringifyJson(message),
      signal,
    });
    const body = await response.text();
    if (!response.ok) throw new StatusError(response, body);
  }

  async close(): Promise<void> {
    this.#stream.abort();
  }

  /** Opens the stream, whose first event says where to post. */
  async #listen(headers: Outgoing['headers']): Promise<URL> {
    const init = { headers: { ...headers, accept: 'text/event-stream' }, signal: this.#stream.signal };
    const response = await this.fetch(this.#url, { ...init, maxResponseBytes: Number.POSITIVE_INFINITY });
    if (!response.ok) throw new StatusError(response, await startOf(response));
    if (!isEventStream(response)) {
      await response.body?.cancel();
      throw new Error('the server offers no event stream');
    }
    const endpoint = await new Promise<string>((resolve, reject) => {
      const end = (error: unknown): void => {
        this.#ended = true;
        for (const waiter of [{ reject }, ...this.#waiting.values()]) waiter.reject(error);
      };
      readEvents(response, {
        onEvent: ({ event, data }) => (event === 'endpoint' ? resolve(data) : this.#receive(data, response)),
      }).ended.then(() => end(new NetworkError(this.#url.host, { sent: true, cause: 'its stream ended' })), end);
    });
    const url = new URL(endpoint, this.#url);
    if (url.origin !== this.#url.origin) throw new Error('the server asks for messages at another origin');
    return url;
  }

  #receive(data: string, stream: Response): void {
    for (const message of parseMessages(data, stream)) {
      if (!('method' in message)) this.#waiting.get(String(message.id))?.resolve(message);
      else this.onServerMessage?.(message);
    }
  }
}
