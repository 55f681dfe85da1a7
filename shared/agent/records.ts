// How sessions and state are stored:
//   owners/{caller and user}/sessions/{id}                   a SessionRecord
//   owners/{caller and user}/sessions/{id}/events/{number}   an AgentEvent
//   owners/{caller and user}/sessions/{id}/events/{summary}  a part of the Summary
//   owners/{caller and user}/sessions/{id}/requests/{key}     a RequestRecord
//   owners/{caller and user}/state/user  and  state/app      the wider scopes of state
// For any agent but the default one, the ids of sessions and of state start with a tag of that agent.

import { type ConsentRequest, ownerIdOf, type Principal } from '../auth/index.ts';
import { DEFAULT_AGENT } from '../config/index.ts';
import { DocentError, hashId, type JsonObject, jsonBytes, packInOrder } from '../platform/index.ts';
import { readRecord, recordContent, type StoredDocument, type Write } from '../store/index.ts';
import type { ServerSession, ServerSessions } from '../tools/tool.ts';
import { LIMITS } from './limits.ts';
import type { AgentEvent, Part } from './protocol.ts';

export interface SessionKey {
  readonly principal: Principal;
  readonly id: string;
}

/** Names a question, with all that follows it up to the next one, for as long as its session lasts. */
export interface ExchangeKey {
  readonly generation: string;
  /** The number of the question's event. */
  readonly question: number;
}

export interface SessionRecord {
  readonly id: string;
  /** Tells this session's events from those of an earlier one with the same id. */
  readonly generation: string;
  readonly title?: string;
  readonly state: JsonObject;
  readonly updatedAt: number;
  readonly eventCount: number;
  readonly eventBytes: number;
  /** All events expire together, and never before the session does. */
  readonly eventsExpireAt: number;
  /** The first event that the model is sent as it is. A turn reads the summary in place of those before it. */
  readonly historyStart: number;
  readonly summary?: StoredSummary;
  /** Lets a writer whose reply was lost recognise its own write. */
  readonly writeId: string;
  /** Anyone may set `cancelled`. They keep `writeId`, so the holder's next write notices it and still goes through. */
  readonly lease?: { readonly holder: string; readonly until: number; readonly cancelled?: true };
  /** What the toolbox remembers from turn to turn. */
  readonly toolbox?: JsonObject;
  /** The open pauses. Only the agent writes these, so no imported event can pass for one. */
  readonly questions: readonly Pause[];
  /** By server id. They are never shown to a caller. */
  readonly serverSessions?: ReadonlyArray<readonly [string, ServerSession]>;
  /** Set while its events are being deleted or imported. */
  readonly deleted?: true;
}

/** An exchange without its tool results. */
export interface CondensedExchange {
  readonly question: readonly Part[];
  /** Which tools were called, and how each call ended. */
  readonly note?: string;
  readonly reply: string;
}

/** What the model is still sent of a conversation's start. */
export interface Summary {
  readonly exchanges: readonly CondensedExchange[];
  /** Still earlier messages have been left out. */
  readonly isCut?: boolean;
}

/** A conversation as far as a turn needs it. */
export interface History {
  readonly summary: Summary;
  readonly events: readonly AgentEvent[];
}

interface StoredSummary {
  /** How many documents hold its text. */
  readonly parts: number;
  readonly bytes: number;
  /** The size of the events that it stands for. It grows with every new summary. */
  readonly replacedBytes: number;
}

/** An approval or a consent that a turn has stopped for. */
export interface Pause {
  readonly id: string;
  readonly server: string;
  readonly calls: readonly PausedCall[];
  /** Where the rules name them. The asker's own yes then only goes on from their decision. */
  readonly approvers?: readonly string[];
  /** Without it, the pause is for approval. */
  readonly consent?: ConsentRequest & { readonly expiresAt: number };
}

export interface PausedCall {
  readonly id: string;
  /** Of its tool at the time. */
  readonly fingerprint: string;
  /** For the audit trail. Release 0.1.0 did not note them. */
  readonly serverId?: string;
  readonly tool?: string;
  /** Where a hook has replaced the model's arguments. */
  readonly args?: JsonObject;
  /** It was approved before it stopped for consent. */
  readonly approved?: true;
  readonly approvedBy?: string;
}

/** What became of the request with one `Idempotency-Key`. */
export interface RequestRecord {
  readonly generation: string;
  readonly bodyDigest: string;
  readonly outcome: RequestOutcome;
}

export type RequestOutcome =
  /** Nothing has happened that must not happen again. */
  | { readonly state: 'repeatable' }
  /** A call with side effects has been recorded, and the turn has not ended. Release 0.1.0 did not note its events. */
  | { readonly state: 'acting'; readonly from?: number; readonly to?: number }
  /** With `mayGoOn`, it ended only for want of the model, and all its calls have their results. */
  | { readonly state: 'ended'; readonly from: number; readonly to: number; readonly mayGoOn?: true };

/** A scope of state that reaches beyond one session, and so has a document of its own. */
interface SharedScope {
  readonly prefix: 'app:' | 'user:';
  readonly path: string;
}

export const sessionsPath = (principal: Principal): string => `owners/${ownerIdOf(principal)}/sessions`;
export const sessionPath = ({ principal, id }: SessionKey): string =>
  `${sessionsPath(principal)}/${agentTag(principal)}${hashId(id)}`;
export const userStatePath = (principal: Principal): string => `owners/${ownerIdOf(principal)}/state`;
export const requestPath = (session: string, key: string): string => `${session}/requests/${hashId(key)}`;
export const eventsPath = (session: string): string => `${session}/events`;
export const eventId = (generation: string, number: number): string =>
  `${generation}-${String(number).padStart(6, '0')}`;

export function agentTag({ agent }: Principal): string {
  return agent === DEFAULT_AGENT ? '' : `${hashId(agent.toLowerCase()).slice(0, 16)}-`;
}

/** They sort after the session's events. */
export function summaryPaths(session: string, generation: string, parts = 0): string[] {
  return Array.from({ length: parts }, (_, part) => `${eventsPath(session)}/${generation}-summary-${part}`);
}

/** The documents that expire, and are deleted, together: the events and the summary. */
export function eventPaths(session: string, { generation, eventCount, summary }: SessionRecord): string[] {
  const events = Array.from(
    { length: eventCount },
    (_, number) => `${eventsPath(session)}/${eventId(generation, number)}`,
  );
  return [...events, ...summaryPaths(session, generation, summary?.parts)];
}

/** What reading its history will bring in. */
export function historySize({ eventBytes, historyStart, summary }: SessionRecord): number {
  if (summary) return eventBytes - summary.replacedBytes + summary.bytes;
  // Release 0.1.0 dropped a conversation's start, and did not note how much.
  return historyStart > 0 ? Math.min(eventBytes, 2 * LIMITS.turnResultBytes) : eventBytes;
}

const sizes = new WeakMap<object, number>();

/** The length of its JSON, worked out once. */
export function sizeOf(event: AgentEvent | CondensedExchange): number {
  const size = sizes.get(event) ?? jsonBytes(event);
  sizes.set(event, size);
  return size;
}

export function summarySize({ exchanges }: Summary): number {
  return totalSize(exchanges);
}

export function totalSize(events: ReadonlyArray<AgentEvent | CondensedExchange>): number {
  return events.reduce((sum, event) => sum + sizeOf(event), 0);
}

export function serverSessionsOf(path: string, { generation, serverSessions }: SessionRecord): ServerSessions {
  return { owner: `${path} ${generation}`, byServer: new Map(serverSessions) };
}

/** Past the limit, those that changed longest ago are dropped. */
export function storedServerSessions({ byServer }: ServerSessions): SessionRecord['serverSessions'] {
  const [latest] = packInOrder<[string, ServerSession]>([...byServer].reverse(), {
    sizeOf: jsonBytes,
    maxSize: LIMITS.serverSessionBytes,
  });
  return latest?.reverse();
}

export function sharedScopes(principal: Principal): SharedScope[] {
  return [
    { prefix: 'app:', path: `state/${agentTag(principal)}app` },
    { prefix: 'user:', path: `${userStatePath(principal)}/${agentTag(principal)}user` },
  ];
}

export function scopesChangedBy(delta: JsonObject, principal: Principal): SharedScope[] {
  const keys = Object.keys(delta);
  return keys.length === 0
    ? []
    : sharedScopes(principal).filter(({ prefix }) => keys.some((key) => key.startsWith(prefix)));
}

export function withoutTemporary(delta: JsonObject): JsonObject {
  return pick(delta, (key) => !key.startsWith('temp:'));
}

export function applyToSession(state: JsonObject, delta: JsonObject): JsonObject {
  return merged(
    state,
    pick(delta, (key) => !/^(app|user|temp):/.test(key)),
  );
}

export function applyToScope(scope: SharedScope, document: StoredDocument | undefined, delta: JsonObject): Write {
  const state = merged(
    readRecord<JsonObject>(document) ?? {},
    pick(delta, (key) => key.startsWith(scope.prefix)),
  );
  return { set: scope.path, content: recordContent(state), ifVersion: document?.version ?? null };
}

export function sharedState(documents: ReadonlyArray<StoredDocument | undefined>): JsonObject {
  return Object.assign({}, ...documents.map((document) => readRecord<JsonObject>(document)));
}

function pick(state: JsonObject, wanted: (key: string) => boolean): JsonObject {
  return Object.fromEntries(Object.entries(state).filter(([key]) => wanted(key)));
}

/** A `null` in the delta removes its key. */
function merged(state: JsonObject, delta: JsonObject): JsonObject {
  const result = pick({ ...state, ...delta }, (key) => delta[key] !== null);
  if (jsonBytes(result) > LIMITS.stateBytes) {
    throw new DocentError(
      'too-large',
      `State is limited to ${LIMITS.stateBytes} bytes for each of session, user and app.`,
    );
  }
  return result;
}
