// The form in which responses travel: plain JSON, or an event stream for a client that takes one.

import type { UnderlyingSource } from 'node:stream/web';
import { ProtocolErrorCode } from '@modelcontextprotocol/server';
import { replyMemory } from '../connectors/connector.ts';
import { JSON_HEADERS, jsonResponse } from '../http/index.ts';
import { isJsonObject, type JsonObject, KB, SECOND, stringifyJson, tryParseJson } from '../platform/index.ts';

export type Send = (message: JsonObject) => void;

/** How a body holds its messages. */
interface Framing {
  readonly headers: Readonly<Record<string, string>>;
  frame(message: string, isFirst: boolean): string;
  readonly ending?: string;
  readonly heartbeat?: string;
}

const STREAM = 'text/event-stream';

const EVENTS: Framing = {
  headers: { 'content-type': STREAM, 'cache-control': 'no-store', 'x-accel-buffering': 'no' },
  frame: (message) => `event: message\ndata: ${message}\n\n`,
  heartbeat: ': waiting\n\n',
};
const OBJECT: Framing = { headers: JSON_HEADERS, frame: (message) => message };
const ARRAY: Framing = {
  headers: JSON_HEADERS,
  frame: (message, isFirst) => (isFirst ? '[' : ',') + message,
  ending: ']',
};

const HEARTBEAT_INTERVAL = 15 * SECOND;
/** A longer body is handed to the socket in pieces of this size, as fast as its client reads. */
const PIECE_BYTES = 256 * KB;
/** Less than a reply that is arriving, which grows to several times its size when it is parsed. */
const UNREAD_WEIGHT = 1 / 2;
/** How long a client may read nothing while replies wait for the memory that its response holds. */
const READING_PATIENCE = 20 * SECOND;

const takesStream = ({ headers }: Request): boolean => headers.get('accept')?.toLowerCase().includes(STREAM) === true;
const isStream = ({ headers }: Response): boolean => headers.get('content-type')?.startsWith(STREAM) === true;

/**
 * Plain JSON, unless something has to reach the client first. `work` gives one response, or those of a batch, and never
 * fails. It gets no `send` if the client takes no stream. A large batch is not held whole: its responses leave as they come.
 */
export function jsonOrStream(
  request: Request,
  work: (send?: Send) => Promise<JsonObject> | Array<Promise<unknown>>,
): Promise<Response> {
  return new Promise((resolve) => {
    /** The responses so far, in the order of their requests, until the body has begun. */
    const held: string[] = [];
    let heldLength = 0;
    let body: StreamedBody | undefined;

    function begin(framing: Framing): StreamedBody {
      const begun = new StreamedBody(framing);
      for (const message of held.splice(0).filter(Boolean)) begun.add(message);
      resolve(begun.response);
      return begun;
    }

    function send(message: JsonObject): void {
      body ??= begin(EVENTS);
      body.add(stringifyJson({ jsonrpc: '2.0', ...message }));
    }

    const mayStream = takesStream(request);
    const working = work(mayStream ? send : undefined);
    const isBatch = Array.isArray(working);

    async function take(responding: Promise<unknown>, index: number): Promise<void> {
      const response = await responding;
      if (!isJsonObject(response)) return;
      const message = textOf(response);
      if (body) return body.add(message);
      held[index] = message;
      heldLength += message.length;
      if (heldLength > PIECE_BYTES) body = begin(!isBatch ? OBJECT : mayStream ? EVENTS : ARRAY);
    }

    void Promise.all([working].flat().map(take)).then(() =>
      body ? body.end() : resolve(plainResponse(held.filter(Boolean), isBatch)),
    );
  });
}

export function failure(id: unknown, error: JsonObject): JsonObject {
  return { jsonrpc: '2.0', id, error };
}

/** A server's reply may be nested deeper than can be written again. */
function textOf(response: JsonObject): string {
  try {
    return stringifyJson(response);
  } catch {
    const message = "The call was made, but its server's reply is nested too deeply to be passed on.";
    return stringifyJson(failure(response.id, { code: ProtocolErrorCode.InternalError, message }));
  }
}

function plainResponse(messages: readonly string[], isBatch: boolean): Response {
  if (messages.length === 0) return new Response(null, { status: 202 });
  return new Response(isBatch ? `[${messages.join()}]` : messages[0], { headers: JSON_HEADERS });
}

/** What its client has not read yet counts against the memory for servers' replies, and so holds further ones back. */
class StreamedBody {
  readonly response: Response;
  readonly #framing: Framing;
  readonly #heartbeat: NodeJS.Timeout | undefined;
  readonly #unread: Buffer[] = [];
  #unreadBytes = 0;
  /** When the client last took a piece, or had none to take. */
  #readAt = 0;
  readonly #room = replyMemory.reserve((reason) => {
    if (performance.now() < this.#readAt + READING_PATIENCE) return;
    this.#stream?.error(reason);
    this.#leave();
  });
  /** Unset once the body has been closed, broken off or cancelled. */
  #stream: ReadableStreamDefaultController<Uint8Array> | undefined;
  #isClientWaiting = false;
  #isEmpty = true;
  #hasEnded = false;

  constructor(framing: Framing) {
    const { headers, heartbeat } = framing;
    this.#framing = framing;
    const source: UnderlyingSource<Uint8Array> = {
      start: (controller) => (this.#stream = controller),
      pull: () => this.#handOver(),
      cancel: () => this.#leave(),
    };
    this.response = new Response(new ReadableStream(source, { highWaterMark: 0 }), { headers });
    if (heartbeat) this.#heartbeat = setInterval(() => this.#write(heartbeat), HEARTBEAT_INTERVAL);
  }

  add(message: string): void {
    this.#write(this.#framing.frame(message, this.#isEmpty));
    this.#isEmpty = false;
  }

  end(): void {
    clearInterval(this.#heartbeat);
    this.#hasEnded = true;
    this.#write(this.#framing.ending ?? '');
  }

  #write(text: string): void {
    if (!this.#stream) return;
    const bytes = Buffer.from(text);
    if (this.#unreadBytes === 0) this.#readAt = performance.now();
    for (let start = 0; start < bytes.length; start += PIECE_BYTES)
      this.#unread.push(bytes.subarray(start, start + PIECE_BYTES));
    this.#unreadBytes += bytes.length;
    this.#room.occupy(this.#unreadBytes * UNREAD_WEIGHT);
    if (this.#isClientWaiting) this.#handOver();
  }

  #handOver(): void {
    const piece = this.#unread.shift();
    this.#isClientWaiting = !piece;
    this.#readAt = performance.now();
    this.#unreadBytes -= piece?.length ?? 0;
    void this.#room.resize(this.#unreadBytes * UNREAD_WEIGHT);
    if (piece) this.#stream?.enqueue(piece);
    else if (this.#hasEnded) {
      this.#stream?.close();
      this.#leave();
    }
  }

  #leave(): void {
    this.#stream = undefined;
    this.#unread.length = 0;
    clearInterval(this.#heartbeat);
    this.#room.release();
  }
}

/** The SDK's response to one message. It sends nothing before that, so a stream of its own has one event. */
export async function messageIn(response: Response): Promise<unknown> {
  const text = await response.text();
  return tryParseJson(isStream(response) ? (/^data: ([^\n]*)/m.exec(text)?.[1] ?? '') : text);
}

/** The SDK's response, in a form that the client takes. */
export async function asAccepted(response: Response, request: Request): Promise<Response> {
  if (!isStream(response) || takesStream(request)) return response;
  return jsonResponse(await messageIn(response), response.status);
}
