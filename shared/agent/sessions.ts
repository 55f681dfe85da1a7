// Creating, reading, listing and deleting sessions.

import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import pRetry from 'p-retry';
import type { Principal } from '../auth/index.ts';
import {
  compareText,
  DocentError,
  hashId,
  isJsonObject,
  type JsonObject,
  limitedRunner,
  newUuid,
  now,
  parseJson,
  runTasks,
  SECOND,
  singleFlight,
  waitAtMost,
} from '../platform/index.ts';
import {
  deleteAll,
  encodedPages,
  listInPages,
  listPage,
  PAGE_BYTES,
  readRecord,
  recordContent,
  recordText,
  type Store,
  StoreConflictError,
  type StoredDocument,
  type Write,
  withRoomForPage,
} from '../store/index.ts';
import type { ServerSessions } from '../tools/tool.ts';
import { isQuestion } from './history.ts';
import { LIMITS } from './limits.ts';
import type { AgentEvent, SessionView } from './protocol.ts';
import {
  agentTag,
  applyToScope,
  type ExchangeKey,
  eventId,
  eventPaths,
  eventsPath,
  type History,
  type Pause,
  type RequestRecord,
  requestPath,
  type SessionKey,
  type SessionRecord,
  type Summary,
  scopesChangedBy,
  serverSessionsOf,
  sessionPath,
  sessionsPath,
  sharedScopes,
  sharedState,
  summaryPaths,
  summarySize,
  totalSize,
  userStatePath,
} from './records.ts';
import { SessionWriter } from './session-writer.ts';

export interface OpenOptions {
  readonly stateDelta?: JsonObject;
  readonly idempotencyKey?: string;
  /** Further documents to read in the same round trip. */
  readonly also?: {
    readonly paths: readonly string[];
    take(documents: ReadonlyArray<StoredDocument | undefined>): void;
  };
}

export interface OpenSession {
  /** If false, the writer starts a new session. */
  readonly exists: boolean;
  readonly writer: SessionWriter;
  /** The delta's changes to user and app state, to be committed with the session. */
  readonly stateWrites: readonly Write[];
  readonly request: RequestRecord | undefined;
}

interface CachedHistory extends History {
  readonly generation: string;
  readonly from: number;
}

/** What a turn could not store. It goes through the fence like any write, so it can never overwrite a later turn. */
interface Unstored {
  readonly bytes: number;
  store(): Promise<void>;
}

/** Ends the server sessions and approvals of a session that is being deleted. */
type OnDelete = (
  principal: Principal,
  open: { readonly serverSessions: ServerSessions; readonly pauses: readonly Pause[] },
) => Promise<void>;

/** A turn of this instance's own. */
export interface RunningTurn {
  cancel(): void;
  readonly ended: Promise<void>;
}

export interface StoredExchange extends ExchangeKey {
  readonly events: readonly AgentEvent[];
  readonly isRunning: boolean;
  /** Those that are still open. */
  readonly pauses: readonly Pause[];
}

interface StoredSession {
  readonly view: Omit<SessionView, 'events' | 'pauses'>;
  readonly pauses: readonly Pause[];
  readonly events: AsyncIterator<Uint8Array, void>;
}

export interface SessionPage {
  readonly sessions: SessionView[];
  readonly nextPageToken?: string;
}

/** For about an hour. */
const LATE_STORING = { retries: 720, minTimeout: 500, maxTimeout: 5 * SECOND, unref: true };
const FIRST_LISTING = 2000;
/** Most exchanges have fewer events, and take one read. */
const EXCHANGE_WINDOW = 16;
const ERASED_AT_ONCE = 8;
const CONFLICT_RETRIES = {
  retries: 12,
  minTimeout: 5,
  maxTimeout: 500,
  randomize: true,
  shouldRetry: ({ error }: { error: Error }): boolean => error instanceof StoreConflictError,
};
/** A turn ends within 2 s of its cancellation, unless its instance has died. */
const CANCEL_TIMEOUT = 3 * SECOND;
const CANCEL_CHECK_INTERVAL = 200;

export class Sessions {
  readonly #store: Store;
  readonly #ttl: number;
  readonly #onDelete: OnDelete;
  /** A stored event never changes, so a cached one cannot be stale. */
  readonly #histories = new LRUCache<string, CachedHistory>({
    maxSize: LIMITS.historyCacheBytes,
    sizeCalculation: ({ summary, events }) => 1 + summarySize(summary) + totalSize(events),
  });
  /** Leases that this instance took and could not release. It knows that their turns are over, so need not wait. */
  readonly #abandoned = new LRUCache<string, Partial<Unstored>>({
    max: 1000,
    maxSize: LIMITS.historyCacheBytes,
    sizeCalculation: ({ bytes = 0 }) => 1 + bytes,
  });

  readonly #storing = singleFlight<void>();
  /** By the holder of their lease. */
  readonly running = new Map<string, RunningTurn>();

  constructor(store: Store, ttl: number, onDelete: OnDelete) {
    this.#store = store;
    this.#ttl = ttl;
    this.#onDelete = onDelete;
  }

  /** Reads the session in one round trip and hands it to `change`, afresh each time that another writer comes first. */
  update<T>(key: SessionKey, options: OpenOptions, change: (session: OpenSession) => Promise<T>): Promise<T> {
    return retryOnConflict(async () => change(await this.#open(key, options)));
  }

  assertIdle(record: SessionRecord): void {
    if (this.#leaseOf(record)) throw busy();
  }

  #leaseOf({ lease }: SessionRecord): SessionRecord['lease'] {
    return lease && lease.until > now() && !this.#abandoned.has(lease.holder) ? lease : undefined;
  }

  /** Stops the session's turn, on whichever instance it runs, and waits for its end. Says whether there was one. */
  async cancel(key: SessionKey): Promise<boolean> {
    const path = sessionPath(key);
    const holder = await retryOnConflict(async () => {
      const [document] = await this.#store.get([path]);
      const record = liveRecord(document);
      if (!document || !record) throw sessionNotFound();
      const lease = this.#leaseOf(record);
      if (!lease || lease.cancelled || this.running.has(lease.holder)) return lease?.holder;
      const content = recordContent({ ...record, lease: { ...lease, cancelled: true } }, document.expiresAt);
      await this.#store.commit([{ set: path, content, ifVersion: document.version }]);
      return lease.holder;
    });
    if (!holder) return false;
    const own = this.running.get(holder);
    own?.cancel();
    await (own ? waitAtMost(own.ended, CANCEL_TIMEOUT) : this.#untilReleased(path, holder));
    return true;
  }

  async #untilReleased(path: string, holder: string): Promise<void> {
    for (let waited = 0; waited < CANCEL_TIMEOUT; waited += CANCEL_CHECK_INTERVAL) {
      await sleep(CANCEL_CHECK_INTERVAL);
      const [document] = await this.#store.get([path]);
      if (liveRecord(document)?.lease?.holder !== holder) return;
    }
  }

  /** `unstored` is tried in the background, while Cloud Run grants CPU, and when this instance next opens the session. */
  abandonLease(holder: string, unstored?: Unstored): void {
    this.#abandoned.set(holder, unstored ?? {});
    if (unstored) pRetry(() => this.#storeUnstored(holder), LATE_STORING).catch(() => {});
  }

  /** Stops the turns that are running, and gives up what could not be stored. */
  async close(): Promise<void> {
    const turns = [...this.running.values()];
    for (const turn of turns) turn.cancel();
    await waitAtMost(Promise.all(turns.map(({ ended }) => ended)), CANCEL_TIMEOUT);
    this.#abandoned.clear();
  }

  #storeUnstored(holder: string): Promise<void> {
    return this.#storing(holder, async () => {
      await this.#abandoned
        .get(holder)
        ?.store?.()
        .catch((error: unknown) => {
          if (!(error instanceof StoreConflictError)) throw error;
        });
      this.abandonLease(holder);
    });
  }

  async create(key: SessionKey, state: JsonObject, events: readonly AgentEvent[]): Promise<void> {
    const stateDelta: JsonObject = Object.assign({}, ...events.map((event) => event.actions.stateDelta), state);
    await this.update(key, { stateDelta }, async ({ exists, writer, stateWrites }) => {
      if (exists) throw new DocentError('conflict', 'A session with this id already exists.');
      await writer.write({ events, stateDelta, writes: stateWrites });
    });
  }

  async patch(key: SessionKey, stateDelta: JsonObject): Promise<void> {
    await this.update(key, { stateDelta }, async ({ exists, writer, stateWrites }) => {
      if (!exists) throw sessionNotFound();
      this.assertIdle(writer.record);
      await writer.write({ stateDelta, writes: stateWrites });
    });
  }

  /** The events come as JSON, a page at a time, and are never parsed. */
  async get(key: SessionKey, fromEvent = 0): Promise<StoredSession> {
    const path = sessionPath(key);
    const [document, ...scopes] = await this.#store.get([
      path,
      ...sharedScopes(key.principal).map((scope) => scope.path),
    ]);
    const record = liveRecord(document);
    if (!record) throw sessionNotFound();
    const { events: _, ...view } = this.#viewOf(record, key.principal, sharedState(scopes));
    const pages = this.#eventTexts(path, record, {
      from: Math.min(fromEvent, record.eventCount),
      to: record.eventCount,
    });
    const pauses = view.isRunning ? [] : record.questions;
    return { view, pauses, events: encodedPages(pages, Math.min(record.eventBytes, PAGE_BYTES)) };
  }

  #viewOf(record: SessionRecord, principal: Principal, shared: JsonObject): SessionView {
    return { ...sessionViewOf(record, principal, shared), isRunning: this.#leaseOf(record) && true };
  }

  /** The newest sessions, without their events or the wider scopes of state. */
  list(
    principal: Principal,
    { pageSize = LIMITS.listedSessions, pageToken }: { pageSize?: number; pageToken?: string },
  ): Promise<SessionPage> {
    // Every write moves a session's expiry, so that gives their order without their data.
    const placeOf = ({ expiresAt, path }: StoredDocument): string => `${expiresAt}-${path.slice(-32)}`;
    return withRoomForPage(2 * PAGE_BYTES, async () => {
      const start = `${sessionsPath(principal)}/${agentTag(principal)}`;
      const waiting = (await this.#sessionDocuments(principal, pageToken === undefined))
        .filter(({ path }) => path.slice(0, -32) === start)
        .filter((document) => pageToken === undefined || placeOf(document) < pageToken)
        .sort((a, b) => compareText(placeOf(b), placeOf(a)));
      const sessions: SessionView[] = [];
      let [taken, bytes] = [0, 0];
      while (taken < waiting.length && sessions.length < pageSize && bytes < LIMITS.listedBytes) {
        const fitting = taken === 0 ? 16 : Math.min(Math.ceil((PAGE_BYTES * taken) / (bytes + 1)), 100);
        const some = waiting.slice(taken, taken + Math.min(fitting, pageSize - sessions.length));
        for (const document of some[0]?.data ? some : await this.#store.get(some.map(({ path }) => path))) {
          const record = liveRecord(document);
          if (record) sessions.push(this.#viewOf(record, principal, {}));
          bytes += Buffer.byteLength(document?.data ?? '');
        }
        taken += some.length;
      }
      const last = taken < waiting.length ? waiting[taken - 1] : undefined;
      return {
        sessions: sessions.sort((a, b) => b.lastUpdateTime - a.lastUpdateTime),
        nextPageToken: last && placeOf(last),
      };
    });
  }

  /** Most users' sessions fit one reply. Those of the others come without their data. */
  async #sessionDocuments(principal: Principal, mayFit: boolean): Promise<StoredDocument[]> {
    const all = mayFit && (await listPage(this.#store, sessionsPath(principal), { limit: FIRST_LISTING }));
    if (all && all.length < FIRST_LISTING) return all;
    const documents: StoredDocument[] = [];
    for await (const page of listInPages(this.#store, sessionsPath(principal), { withoutData: true }))
      documents.push(...page);
    return documents;
  }

  /** Says whether there was such a session. */
  delete(key: SessionKey): Promise<boolean> {
    return this.#delete(key.principal, sessionPath(key));
  }

  /** Deletes a user's sessions and `user:` state, with every agent, and counts the sessions. */
  async erase(principal: Principal): Promise<number> {
    const sessions = await this.#sessionDocuments(principal, false);
    const deletions = sessions.map((session) => () => this.#delete(principal, session.path));
    const deleted = await runTasks(deletions, limitedRunner(ERASED_AT_ONCE));
    const state = await this.#store.list(userStatePath(principal), { withoutData: true });
    await deleteAll(this.#store, state);
    return deleted.filter(Boolean).length;
  }

  /** Marks the session first. That cancels a running turn, and lets a second call finish if this one is cut off. */
  async #delete(principal: Principal, path: string): Promise<boolean> {
    this.#histories.delete(path);
    const marked = await retryOnConflict(async () => {
      const [document] = await this.#store.get([path]);
      // One that has expired still has its events, until Firestore gets round to them.
      const record = readRecord<SessionRecord>(document && { ...document, expiresAt: undefined });
      if (!document || !record) return undefined;
      if (record.deleted) return { record, version: document.version };
      const content = recordContent({ ...record, deleted: true, writeId: newUuid() }, document.expiresAt);
      const [version] = await this.#store.commit([{ set: path, content, ifVersion: document.version }]);
      return { record, version };
    });
    if (!marked) return false;
    const { record, version } = marked;
    this.running.get(record.lease?.holder ?? '')?.cancel();
    await this.#onDelete(principal, { serverSessions: serverSessionsOf(path, record), pauses: record.questions });
    const paths = eventPaths(path, record);
    for await (const page of listInPages(this.#store, `${path}/requests`, { withoutData: true }))
      paths.push(...page.map((request) => request.path));
    await deleteAll(this.#store, paths);
    await this.#store.commit([{ delete: path, ifVersion: version }]).catch((error: unknown) => {
      // Someone else has finished the job, or has already started a new session under this id.
      if (!(error instanceof StoreConflictError)) throw error;
    });
    return true;
  }

  /** Without `key`, the latest. Nothing if the session has no such question. */
  async readExchange(session: SessionKey, key?: ExchangeKey): Promise<StoredExchange | undefined> {
    const path = sessionPath(session);
    const record = liveRecord((await this.#store.get([path]))[0]);
    if (!record) return undefined;
    const { generation, eventCount } = record;
    const question = key?.question ?? (await this.questionBefore(path, record, eventCount));
    if ((key && key.generation !== generation) || question >= eventCount) return undefined;
    const events: AgentEvent[] = [];
    for (let from = question; from < eventCount; from += EXCHANGE_WINDOW) {
      const to = Math.min(from + EXCHANGE_WINDOW, eventCount);
      for (const event of await this.readEvents(path, record, { from, to })) {
        if (events.length === 0 && !isQuestion(event)) return undefined;
        if (events.length > 0 && isQuestion(event))
          return { generation, question, events, isRunning: false, pauses: [] };
        events.push(event);
      }
    }
    return { generation, question, events, isRunning: Boolean(this.#leaseOf(record)), pauses: record.questions };
  }

  /** The number of the last question before event number `end`. */
  async questionBefore(path: string, record: SessionRecord, end: number): Promise<number> {
    for (let to = end; to > 0; to -= EXCHANGE_WINDOW) {
      const from = Math.max(to - EXCHANGE_WINDOW, 0);
      const found = (await this.readEvents(path, record, { from, to })).findLastIndex(isQuestion);
      if (found >= 0) return from + found;
    }
    return 0;
  }

  /** The events from number `from` up to, but without, `to`. */
  async readEvents(path: string, record: SessionRecord, range: EventRange): Promise<AgentEvent[]> {
    const events: AgentEvent[] = [];
    for await (const page of this.#eventTexts(path, record, range))
      events.push(...page.map((text) => parseJson(text) as AgentEvent));
    return events;
  }

  async *#eventTexts(path: string, record: SessionRecord, { from, to }: EventRange): AsyncGenerator<string[]> {
    const { generation, eventBytes, eventCount } = record;
    const after = from === 0 ? generation : eventId(generation, from - 1);
    const options = { after, limit: to - from, averageBytes: eventBytes / (eventCount || 1) };
    const end = `${eventsPath(path)}/${eventId(generation, to)}`;
    for await (const page of listInPages(this.#store, eventsPath(path), options)) {
      // A session that is deleted meanwhile comes back short, or runs into documents that are not its events.
      yield page.splice(0).flatMap((document) => (document.path < end && recordText(document)) || []);
    }
  }

  /** Only what this instance has not seen is fetched. */
  async readHistory(path: string, record: SessionRecord): Promise<History> {
    const { generation, historyStart, eventCount } = record;
    const cached = this.#histories.get(path);
    const isKnown = cached?.generation === generation && cached.from <= historyStart;
    const known = isKnown ? cached.events.slice(historyStart - cached.from, eventCount - cached.from) : [];
    const [summary, events] = await Promise.all([
      // A new summary always moves the start.
      isKnown && cached.from === historyStart ? cached.summary : this.#readSummary(path, record),
      this.readEvents(path, record, { from: historyStart + known.length, to: eventCount }),
    ]);
    return { summary, events: [...known, ...events] };
  }

  async #readSummary(path: string, { generation, historyStart, summary }: SessionRecord): Promise<Summary> {
    // Release 0.1.0 dropped a conversation's start, and kept no summary.
    if (!summary) return { exchanges: [], isCut: historyStart > 0 };
    const documents = await this.#store.get(summaryPaths(path, generation, summary.parts));
    return parseJson(documents.map(recordText).join('')) as Summary;
  }

  rememberHistory(path: string, { generation, historyStart }: SessionRecord, history: History): void {
    this.#histories.set(path, { generation, from: historyStart, ...history });
  }

  async #open(key: SessionKey, { stateDelta = {}, idempotencyKey, also }: OpenOptions): Promise<OpenSession> {
    const path = sessionPath(key);
    const scopes = scopesChangedBy(stateDelta, key.principal);
    const requests = idempotencyKey === undefined ? [] : [requestPath(path, idempotencyKey)];
    const paths = [path, ...scopes.map((scope) => scope.path), ...requests];
    const documents = await this.#store.get([...paths, ...(also?.paths ?? [])]);
    also?.take(documents.slice(paths.length));
    const [document, ...others] = documents.slice(0, paths.length);
    const stored = liveRecord(document);
    const record = stored ?? newRecord(key.id);
    const holder = record.lease?.holder ?? '';
    if (this.#abandoned.get(holder)?.store) {
      await this.#storeUnstored(holder);
      return this.#open(key, { stateDelta, idempotencyKey, also });
    }
    const request = readRecord<RequestRecord>(others[scopes.length]);
    return {
      exists: stored !== undefined,
      writer: new SessionWriter(this.#store, { path, record, version: document?.version ?? null }, this.#ttl),
      stateWrites: scopes.map((scope, index) => applyToScope(scope, others[index], stateDelta)),
      request: request?.generation === record.generation ? request : undefined,
    };
  }
}

interface EventRange {
  readonly from: number;
  readonly to: number;
}

export function sessionNotFound(): DocentError {
  return new DocentError('not-found', 'There is no such session. It may have expired or been deleted.');
}

/** Runs `attempt` again each time that another writer comes first. */
function retryOnConflict<T>(attempt: () => Promise<T>): Promise<T> {
  return pRetry(attempt, CONFLICT_RETRIES).catch((error: unknown) => {
    throw error instanceof StoreConflictError ? busy() : error;
  });
}

function busy(): DocentError {
  return new DocentError('conflict', 'Another turn is running in this session.', { retryAfter: 1 });
}

function liveRecord(document: StoredDocument | undefined): SessionRecord | undefined {
  const record = readRecord<SessionRecord>(document);
  return record?.deleted ? undefined : record;
}

function newRecord(id: string): SessionRecord {
  const counters = { updatedAt: 0, eventCount: 0, eventBytes: 0, eventsExpireAt: 0, historyStart: 0 };
  return { id, generation: hashId(newUuid()).slice(0, 16), state: {}, writeId: '', questions: [], ...counters };
}

function sessionViewOf(
  { id, title, state, updatedAt }: SessionRecord,
  principal: Principal,
  shared: JsonObject,
): SessionView {
  const metadata = state.__session_metadata__;
  return {
    id,
    appName: principal.agent,
    userId: principal.user,
    title: isJsonObject(metadata) && typeof metadata.displayName === 'string' ? metadata.displayName : title,
    state: { ...shared, ...state },
    events: [],
    lastUpdateTime: updatedAt / 1000,
  };
}
