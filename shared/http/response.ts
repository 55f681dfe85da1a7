// Reading the reply to an outbound request: unpacked, within its limit, and with a true account of how it failed.

import type { IncomingMessage } from 'node:http';
import { pipeline, type Readable, type Transform } from 'node:stream';
import type { UnderlyingSource } from 'node:stream/web';
import * as zlib from 'node:zlib';
import { type MemoryBudget, messageOf } from '../platform/index.ts';

export class NetworkError extends Error {
  override readonly name = 'NetworkError';
  /** False only if no connection was made, so that the server surely did nothing. */
  readonly sent: boolean;

  constructor(host: string, { sent, cause }: { sent: boolean; cause: unknown }) {
    const detail = messageOf(cause) || (cause as NodeJS.ErrnoException).code;
    super(`${sent ? 'lost the connection' : 'could not connect'} to ${host}: ${detail}`, { cause });
    this.sent = sent;
  }
}

export class ResponseTooLargeError extends Error {
  override readonly name = 'ResponseTooLargeError';

  constructor(host: string, maxBytes: number) {
    super(`the reply from ${host} is larger than ${maxBytes} bytes`);
  }
}

interface Exchange {
  readonly url: URL;
  readonly signal: AbortSignal | null | undefined;
  readonly maxBytes: number;
  readonly memory: MemoryBudget | undefined;
}

// As in a browser, a body that is empty or lacks its last block is no error. A connection that breaks off still is.
const unzip = (): zlib.Unzip => zlib.createUnzip({ finishFlush: zlib.constants.Z_SYNC_FLUSH });
const DECODERS = new Map<string, () => Transform>([
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', () => zlib.createBrotliDecompress({ finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH })],
]);

/** Docent asks for no compression, but some servers and gateways compress all the same. */
function decoded(message: IncomingMessage): Readable {
  const encodings = message.headers['content-encoding'];
  if (!encodings) return message;
  const decoders = encodings
    .toLowerCase()
    .split(',', 3)
    .reverse()
    .flatMap((name) => DECODERS.get(name.trim())?.() ?? []);
  // A failure reaches the last stream, and so its reader.
  if (decoders.length > 0) pipeline([message, ...decoders], () => {});
  return decoders.at(-1) ?? message;
}

const utf8 = new TextDecoder();

/** A `Response` over a Node message. Web streams and `Headers` are slow to build, so each is built on first use. */
export class IncomingResponse implements Response {
  readonly type = 'default';
  readonly redirected = false;
  readonly status: number;
  readonly statusText: string;
  readonly ok: boolean;
  readonly url: string;
  bodyUsed = false;
  readonly #message: IncomingMessage;
  readonly #exchange: Exchange;
  #headers: Headers | undefined;
  #body: ReadableStream<Uint8Array> | undefined;
  #hasWaited = false;

  constructor(message: IncomingMessage, exchange: Exchange) {
    this.#message = message;
    this.#exchange = exchange;
    this.status = message.statusCode ?? 0;
    this.statusText = message.statusMessage ?? '';
    this.ok = this.status >= 200 && this.status < 300;
    this.url = exchange.url.href;
    // A failure is reported when the body is read. Until then it must not count as an unhandled error.
    message.on('error', () => {});
  }

  get headers(): Headers {
    if (!this.#headers) {
      const { 'set-cookie': cookies = [], ...others } = this.#message.headers;
      this.#headers = new Headers(others as Record<string, string>);
      for (const cookie of cookies) this.#headers.append('set-cookie', cookie);
    }
    return this.#headers;
  }

  header(name: string): string | undefined {
    return this.#message.headers[name]?.toString();
  }

  /** The server may close the connection while its reply waits for memory, unseen, and so fail the next request on it. */
  readonly noteWait = (): void => {
    const { socket } = this.#message;
    if (!this.#hasWaited) this.#message.once('end', () => socket.destroy());
    this.#hasWaited = true;
  };

  get body(): ReadableStream<Uint8Array> {
    this.#body ??= this.#webStream();
    return this.#body;
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    if (this.bodyUsed) throw new TypeError('The body has already been read.');
    this.bodyUsed = true;
    const bytes = await readStream(decoded(this.#message), this.#exchange, this.noteWait).catch((cause: unknown) => {
      throw this.#failure(cause);
    });
    if (!bytes) throw this.#tooLarge();
    return bytes;
  }

  async text(): Promise<string> {
    return utf8.decode(await this.bytes());
  }

  async json(): Promise<unknown> {
    return JSON.parse(await this.text());
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    return new Uint8Array(await this.bytes()).buffer;
  }

  async blob(): ReturnType<Response['blob']> {
    return new Response(await this.bytes(), { headers: this.headers }).blob();
  }

  async formData(): ReturnType<Response['formData']> {
    return new Response(await this.bytes(), { headers: this.headers }).formData();
  }

  clone(): Response {
    throw new TypeError('This response can be read only once.');
  }

  #webStream(): ReadableStream<Uint8Array> {
    const message = this.#message;
    let chunks: AsyncIterator<Buffer> | undefined;
    let size = 0;
    const source: UnderlyingSource<Uint8Array> = {
      pull: async (controller) => {
        this.bodyUsed = true;
        chunks ??= decoded(message)[Symbol.asyncIterator]();
        const next = await chunks.next().catch((cause: unknown) => {
          throw this.#failure(cause);
        });
        if (next.done) return controller.close();
        size += next.value.length;
        if (size > this.#exchange.maxBytes) throw this.#tooLarge();
        controller.enqueue(next.value);
      },
      // Draining a message that has fully arrived keeps its connection for the next request.
      cancel: () => void (message.complete && !chunks ? message.resume() : message.destroy()),
    };
    return new ReadableStream(source, { highWaterMark: 0 });
  }

  #tooLarge(): Error {
    this.#message.destroy();
    return new ResponseTooLargeError(this.#exchange.url.host, this.#exchange.maxBytes);
  }

  #failure(cause: unknown): unknown {
    const { signal, url } = this.#exchange;
    return signal?.aborted ? signal.reason : new NetworkError(url.host, { sent: true, cause });
  }
}

/** One header, by its name in lower case. For what every request reads, since it builds no `Headers`. */
export function headerOf(response: Response, name: string): string | undefined {
  return response instanceof IncomingResponse ? response.header(name) : (response.headers.get(name) ?? undefined);
}

/** The whole stream, or `undefined` as soon as it passes `maxBytes`. */
function readStream(
  stream: Readable,
  { maxBytes, memory, signal }: Exchange,
  onWait: () => void,
): Promise<Buffer<ArrayBuffer> | undefined> {
  const room = memory?.reserve((reason) => stream.destroy(reason));
  return new Promise<Buffer<ArrayBuffer> | undefined>((resolve, reject) => {
    const interrupted = (): void => {
      if (!stream.readableEnded) reject(stream.errored ?? new Error('the connection closed early'));
    };
    if (stream.destroyed) return interrupted();
    const chunks: Buffer[] = [];
    let size = 0;
    stream.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > maxBytes) return void resolve(void stream.destroy());
      chunks.push(chunk);
      const waiting = room?.resize(size, signal);
      if (!waiting) return;
      stream.pause();
      onWait();
      waiting.then(() => stream.resume(), reject);
    });
    stream.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    stream.on('error', reject);
    stream.on('close', interrupted);
  }).finally(room?.release);
}
