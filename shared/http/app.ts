// Inbound HTTP: what every app of Docent's has in common, on Hono and the standard `Request` and `Response`.

import type { UnderlyingSource } from 'node:stream/web';
import { routePath } from 'hono/route';
import { Hono } from 'hono/tiny';
import {
  DocentError,
  type ErrorCode,
  isNestedDeeperThan,
  KB,
  MAX_JSON_DEPTH,
  MB,
  type Reservation,
  SECOND,
  stringifyJson,
  TimeoutError,
  tryParseJson,
  untilAborted,
  withTimeout,
} from '../platform/index.ts';
import { log, nameRoute } from '../telemetry/index.ts';

export type Handler = (request: Request) => Response | Promise<Response>;
export type App<Variables extends object = object> = Hono<{ Variables: Variables }>;

/** A refusal that is about HTTP itself. The core throws `DocentError`, and any other error gets a bare 500. */
export class HttpError extends Error {
  override readonly name: string = 'HttpError';
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;

  constructor(status: number, message: string, options: ErrorOptions & { headers?: Record<string, string> } = {}) {
    super(message, options);
    this.status = status;
    this.headers = options.headers ?? {};
  }
}

const STATUS_BY_CODE: Readonly<Record<ErrorCode, number>> = {
  invalid: 400,
  forbidden: 403,
  'not-found': 404,
  conflict: 409,
  'too-large': 413,
  'key-reused': 422,
  'rate-limited': 429,
  upstream: 502,
  unavailable: 503,
};

export const JSON_HEADERS: Readonly<Record<string, string>> = {
  'content-type': 'application/json; charset=utf-8',
  'x-content-type-options': 'nosniff',
  'cache-control': 'no-store',
};

/** Such a body waits for no memory, and so is read in one piece, which is cheaper than a stream. */
export const SMALL_BODY_BYTES = 512 * KB;
/** It limits both a body's wait for memory, and how long one that stalls can keep others waiting. */
const READING_LIMIT = { what: 'Receiving the request', milliseconds: 30 * SECOND };

const METHODS = ['GET', 'POST', 'PATCH', 'DELETE'];

const utf8 = new TextDecoder();

/** A trailing or doubled slash makes no difference. An unknown path gets 404, and a wrong method 405. */
export function createApp<Variables extends object = object>(onError = errorResponse): App<Variables> {
  const app: App<Variables> = new Hono({ getPath: (request) => pathOf(request).replace(/\/{2,}/g, '/') });
  app.use((c, next) => {
    assertDecodable(c.req.path);
    const route = routePath(c, -1);
    if (!route.endsWith('*')) nameRoute(route);
    return next();
  });
  // Hono's middleware for 405 would cost every request a little. Here only a miss pays.
  app.notFound(({ req }) => {
    const serves = (method: string): boolean =>
      app.router.match(method, req.path)[0].some(([[, route]]) => route.method === method);
    const allowed = METHODS.filter(serves);
    if (allowed.length === 0 || allowed.includes(req.method))
      return onError(new HttpError(404, 'There is nothing at this path.'));
    return onError(
      new HttpError(405, `This path takes ${allowed.join(' or ')}.`, { headers: { allow: allowed.join(', ') } }),
    );
  });
  app.onError((error) => onError(error));
  return app;
}

/** Still percent-encoded, and without the query. */
export function pathOf({ url }: Request): string {
  return /^[^/]*\/\/[^/]*([^?#]*)/.exec(url)?.[1] || '/';
}

/** Hono would hand a route the undecoded text, as if it were the id. */
function assertDecodable(path: string): void {
  try {
    if (path.includes('%')) decodeURIComponent(path);
  } catch {
    throw new HttpError(400, 'The path is not valid percent-encoded UTF-8.');
  }
}

/**
 * Reads the body. One that is past the limit is refused unread, or as soon as that shows. With `room`, a large one waits in
 * its socket until there is memory for it, and the caller releases that.
 */
export async function readText(request: Request, limit: number = MB, room?: Reservation): Promise<string> {
  const { headers } = request;
  if ((headers.get('content-encoding')?.toLowerCase() ?? 'identity') !== 'identity') {
    throw new HttpError(415, 'Send the request body uncompressed.');
  }
  const length = headers.has('transfer-encoding') ? null : headers.get('content-length');
  const isInOnePiece = length !== null && (!room || Number(length) <= SMALL_BODY_BYTES);
  const reading = Number(length) <= limit && (isInOnePiece ? request.arrayBuffer() : readUpTo(request, limit, room));
  const body = await Promise.resolve(reading).catch((cause: unknown) => {
    if (!(cause instanceof TimeoutError)) throw new HttpError(400, 'The request body ended early.', { cause });
    throw new HttpError(503, `${cause.message}: it came too slowly, or other large ones held the memory for it.`, {
      headers: { 'retry-after': '5' },
    });
  });
  if (body && body.byteLength <= limit) return utf8.decode(body);
  throw new HttpError(413, `The request body is larger than the limit of ${limit} bytes.`);
}

function readUpTo({ body }: Request, limit: number, room?: Reservation): Promise<Uint8Array | false> {
  async function read(signal?: AbortSignal): Promise<Uint8Array | false> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of body?.values({ preventCancel: true }) ?? []) {
      signal?.throwIfAborted();
      size += chunk.length;
      if (size > limit) return false;
      chunks.push(chunk);
      await room?.resize(size, signal);
    }
    return Buffer.concat(chunks);
  }
  return room ? withTimeout(READING_LIMIT, (signal) => untilAborted(read(signal), signal)) : read();
}

/** The parsed body, whatever its content type, or `undefined` if there is none. No error repeats any of it. */
export async function readJson(request: Request, limit?: number, room?: Reservation): Promise<unknown> {
  const text = await readText(request, limit, room);
  if (text.trim() === '') return undefined;
  const value = tryParseJson(text);
  if (value === undefined) throw new HttpError(400, 'The request body is not valid JSON.');
  if (isNestedDeeperThan(value)) {
    throw new HttpError(400, `The request body is nested deeper than ${MAX_JSON_DEPTH} levels.`);
  }
  return value;
}

export function jsonResponse(value: unknown, status = 200, headers?: Readonly<Record<string, string>>): Response {
  return new Response(stringifyJson(value), {
    status,
    headers: headers ? { ...JSON_HEADERS, ...headers } : JSON_HEADERS,
  });
}

/**
 * An object with one long array, which is read only as fast as the caller takes it. Each page is the JSON of one or more
 * items, with commas between them. A failure after the second page breaks the response off.
 */
export async function pagedJsonResponse(
  fields: object,
  name: string,
  pages: AsyncIterator<Uint8Array, void>,
): Promise<Response> {
  const pieces: Uint8Array[] = [Buffer.from(`${stringifyJson(fields).slice(0, -1)},"${name}":[`)];
  const first = await pages.next();
  const second = await pages.next();
  if (!first.done) pieces.push(first.value);
  if (second.done) return new Response(Buffer.concat([...pieces, Buffer.from(']}')]), { headers: JSON_HEADERS });
  pieces.push(Buffer.from(','), second.value);
  return new Response(pagedBody(pieces, pages), { headers: JSON_HEADERS });
}

function pagedBody(start: Uint8Array[], pages: AsyncIterator<Uint8Array, void>): ReadableStream<Uint8Array> {
  const source: UnderlyingSource<Uint8Array> = {
    async pull(controller) {
      const piece = start.shift();
      if (piece) return controller.enqueue(piece);
      const page = await pages.next().catch((error: unknown) => Promise.reject(toHttpError(error)));
      controller.enqueue(Buffer.from(page.done ? ']}' : ','));
      if (page.done) controller.close();
      else controller.enqueue(page.value);
    },
  };
  return new ReadableStream(source, { highWaterMark: 0 });
}

/** What the caller may be told of a failure. The cause of a server-side one goes to the log alone. */
export function toHttpError(error: unknown): HttpError {
  let known = error instanceof HttpError ? error : undefined;
  if (error instanceof DocentError) {
    const headers = error.retryAfter ? { 'retry-after': String(error.retryAfter) } : undefined;
    known = new HttpError(STATUS_BY_CODE[error.code], error.message, { headers });
  }
  if (!known || known.status >= 500) log.error('The request failed.', { error });
  return known ?? new HttpError(500, 'Internal error. The service log has the cause.');
}

export function errorResponse(error: unknown): Response {
  const { status, message, headers } = toHttpError(error);
  return jsonResponse({ error: message }, status, headers);
}

/**
 * Streams what `produce` writes. The response is given with the first piece, so a failure before that rejects and can
 * still get a status of its own. A later failure breaks the stream off.
 */
export function streamResponse(
  headers: Readonly<Record<string, string>>,
  produce: (write: (piece: string) => void) => Promise<void>,
): Promise<Response> {
  return new Promise((resolve, reject) => {
    let stream: ReadableStreamDefaultController<Uint8Array> | undefined;
    let hasBegun = false;
    const body = new ReadableStream<Uint8Array>({
      start(controller) {
        stream = controller;
      },
      cancel() {
        stream = undefined;
        return produced;
      },
    });
    const response = new Response(body, { headers });
    const produced = produce((piece) => {
      stream?.enqueue(Buffer.from(piece));
      hasBegun = true;
      resolve(response);
    }).then(
      () => {
        stream?.close();
        resolve(response);
      },
      (error: unknown) => (hasBegun ? stream?.error(toHttpError(error)) : reject(error)),
    );
  });
}
