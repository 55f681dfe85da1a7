// One process of a server: its handshake, and the JSON-RPC lines on its stdin and stdout.

import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';
import { MAX_REPLY_BYTES } from '../../../shared/connectors/connector.ts';
import { FIRST_MODERN_REVISION, VERSION_KEY } from '../../../shared/connectors/mcp/conventions.ts';
import { HttpError } from '../../../shared/http/index.ts';
import {
  clip,
  isJsonObject,
  type JsonObject,
  KB,
  MB,
  SECOND,
  stringifyJson,
  tryParseJson,
  untilAborted,
  VERSION,
  waitAtMost,
} from '../../../shared/platform/index.ts';
import type { Launch } from './launch.ts';
import { type ProcessGroup, startGroup } from './process-groups.ts';

/** A message with the line that it came as, which is what gets passed on. */
export interface Reply {
  readonly message: JsonObject;
  readonly line: string;
}

interface Waiter {
  resolve(reply: Reply): void;
  reject(error: Error): void;
  onProgress?(line: string): void;
}

export const METHOD_NOT_FOUND = { code: -32601, message: 'Method not found' };
const UNSUPPORTED_VERSION = -32022;
const LAST_SESSION_REVISION = '2025-11-25';
const CLIENT = { name: 'docent', version: VERSION };
/** What takes the handshake's place in every request, from revision 2026-07-28 on. */
const MODERN_META = {
  [VERSION_KEY]: FIRST_MODERN_REVISION,
  'io.modelcontextprotocol/clientInfo': CLIENT,
  'io.modelcontextprotocol/clientCapabilities': {},
};
const KEPT_LINES = 30;
const MAX_SHOWN_LINE = 500;

export class ServerProcess {
  /** Settles once it answers no more, with the reason unless it was told to stop. */
  readonly exited: Promise<string | undefined>;
  /** Settles once its children have gone too. */
  readonly ended: Promise<void>;
  /** The last lines that were not MCP messages. */
  readonly output: string[] = [];
  readonly #launch: Launch;
  readonly #group: ProcessGroup;
  readonly #onOutput: (line: string) => void;
  readonly #waiting = new Map<string, Waiter>();
  #endReason: string | undefined;
  #isStopped = false;
  #meta: JsonObject | undefined;

  constructor(launch: Launch, onOutput: (line: string) => void) {
    this.#launch = launch;
    this.#onOutput = onOutput;
    this.#group = startGroup(launch);
    const { stdin, stdout, stderr } = this.#group.child;
    // A write to a process that has gone fails, and its exit says why.
    stdin.on('error', () => {});
    readLines(stdout, MAX_REPLY_BYTES, (line) => (line === undefined ? this.#dropReply() : this.#receive(line)));
    readLines(stderr, 64 * KB, (line) => this.#note(line ?? ''));
    this.exited = this.#watch();
    this.ended = this.exited.then(this.#group.stop);
  }

  /** Gives the result of `initialize`. For a server that has no such method any more, it is made from `server/discover`. */
  async shakeHands(signal: AbortSignal): Promise<JsonObject> {
    const ask = async (method: string, params?: JsonObject): Promise<JsonObject> =>
      (await this.request({ jsonrpc: '2.0', id: 0, method, params }, signal)).message;
    const hello = { protocolVersion: LAST_SESSION_REVISION, capabilities: {}, clientInfo: CLIENT };
    const { result, error } = await ask('initialize', hello);
    if (isJsonObject(result)) {
      this.send({ jsonrpc: '2.0', method: 'notifications/initialized' });
      return result;
    }
    const { code, message } = isJsonObject(error) ? error : { code: undefined, message: 'no result' };
    if (code === UNSUPPORTED_VERSION || code === METHOD_NOT_FOUND.code) {
      this.#meta = MODERN_META;
      const { result: found } = await ask('server/discover');
      if (isJsonObject(found)) {
        const { capabilities, instructions, _meta } = found;
        return { protocolVersion: LAST_SESSION_REVISION, capabilities, instructions, _meta };
      }
    }
    throw new Error(`it refused the handshake: ${this.#launch.withoutSecrets(String(message))}`);
  }

  /** Its failures have a status of 500 or more, since the request may have been acted on. */
  request(request: JsonObject, signal: AbortSignal, onProgress?: Waiter['onProgress']): Promise<Reply> {
    if (this.#endReason) return Promise.reject(new HttpError(502, this.#endReason));
    const id = String(request.id);
    const reply = new Promise<Reply>((resolve, reject) => this.#waiting.set(id, { resolve, reject, onProgress }));
    const params = isJsonObject(request.params) ? request.params : {};
    const _meta = { ...(isJsonObject(params._meta) && params._meta), ...this.#meta };
    this.send(this.#meta ? { ...request, params: { ...params, _meta } } : request);
    return untilAborted(reply, signal).finally(() => this.#waiting.delete(id));
  }

  send(message: JsonObject): void {
    this.#group.child.stdin.write(`${stringifyJson(message)}\n`);
  }

  stop(): void {
    this.#isStopped = true;
    void this.#group.stop();
  }

  async #watch(): Promise<string | undefined> {
    const { child } = this.#group;
    const closed = once(child, 'close').catch(() => {});
    const how = await once(child, 'exit').then(
      ([code, signal]) => (signal ? `its process was ended by ${signal}` : `its process exited with code ${code}`),
      ({ code }: NodeJS.ErrnoException) =>
        `the command ${this.#launch.program} ${code === 'ENOENT' ? 'was not found' : `cannot be run (${code})`}`,
    );
    void this.#group.stop();
    // Its last words may still be in the pipes, which a child of its own can hold open.
    await waitAtMost(closed, SECOND);
    const said = this.output.findLast((line) => /^(?!at )\S*.{0,40}(error|fatal|panic)/i.test(line.trim()));
    const words = (said ?? this.output.at(-1))?.trim();
    this.#endReason = this.#isStopped ? 'its process was stopped' : [how, words].filter(Boolean).join(': ');
    for (const { reject } of this.#waiting.values()) reject(new HttpError(502, this.#endReason));
    return this.#isStopped ? undefined : this.#endReason;
  }

  #receive(text: string): void {
    // A stray print without a line break ends up in front of the next message.
    const start = /^[ \t]*\{/.test(text) ? 0 : Math.max(text.indexOf('{"'), 0);
    const line = text.slice(start).replaceAll('\r', '');
    const message = tryParseJson(line);
    const isMessage = isJsonObject(message) && 'jsonrpc' in message;
    this.#note(isMessage ? text.slice(0, start) : text);
    if (!isMessage) return;
    const { id, method, params } = message;
    if (method === undefined) this.#waiting.get(String(id))?.resolve({ message, line });
    else if (id !== undefined)
      this.send({ jsonrpc: '2.0', id, ...(method === 'ping' ? { result: {} } : { error: METHOD_NOT_FOUND }) });
    // Docent's progress token is its request's id.
    else if (method === 'notifications/progress' && isJsonObject(params))
      this.#waiting.get(String(params.progressToken))?.onProgress?.(line);
  }

  /** There is no telling whose it was. The status is one that is not tried again. */
  #dropReply(): void {
    const error = new HttpError(507, `its reply is larger than ${MAX_REPLY_BYTES / MB} MB`);
    for (const { reject } of this.#waiting.values()) reject(error);
  }

  #note(text: string): void {
    const line = clip(this.#launch.withoutSecrets(stripVTControlCharacters(text)).trimEnd(), MAX_SHOWN_LINE);
    if (!line) return;
    if (this.output.push(line) > KEPT_LINES) this.output.shift();
    this.#onOutput(line);
  }
}

/** A line past the limit is not kept, and is reported once, as `undefined`. */
function readLines(stream: Readable, maxBytes: number, onLine: (line: string | undefined) => void): void {
  let pieces: Buffer[] = [];
  let bytes = 0;
  function add(piece: Buffer): void {
    if (bytes > maxBytes) return;
    bytes += piece.length;
    pieces.push(piece);
    if (bytes > maxBytes) onLine(undefined);
  }
  function flush(): void {
    if (bytes > 0 && bytes <= maxBytes) onLine(Buffer.concat(pieces).toString());
    [pieces, bytes] = [[], 0];
  }
  stream.on('end', flush).on('data', (chunk: Buffer) => {
    let start = 0;
    for (let end = chunk.indexOf('\n'); end >= 0; end = chunk.indexOf('\n', start)) {
      add(chunk.subarray(start, end));
      flush();
      start = end + 1;
    }
    add(chunk.subarray(start));
  });
}
