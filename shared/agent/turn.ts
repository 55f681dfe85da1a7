// The state of one turn, from taking its session to storing its last event.

import { setMaxListeners } from 'node:events';
import type { Principal, UserCredentials } from '../auth/index.ts';
import type { Settings } from '../config/index.ts';
import type { Model, ModelHooks, ModelRequest } from '../models/model.ts';
import {
  clip,
  compareText,
  DocentError,
  deferred,
  type JsonObject,
  KB,
  MB,
  MemoryBudget,
  newUuid,
  now,
} from '../platform/index.ts';
import type { ToolCatalog } from '../selection/tool-catalog.ts';
import type { Toolbox } from '../selection/toolbox.ts';
import { recordContent, StoreConflictError, type Write } from '../store/index.ts';
import { log } from '../telemetry/index.ts';
import type { ApprovalRequest, Approvals } from '../tools/approvals.ts';
import type { Audit } from '../tools/audit.ts';
import type { CallPath } from '../tools/call-path.ts';
import type { Roster } from '../tools/people.ts';
import type { Progress, ServerSessions } from '../tools/tool.ts';
import type { Usage } from '../tools/usage.ts';
import type { ApprovalView } from '../tools/views.ts';
import type { Agent } from './agents.ts';
import { isRetryable, TurnFailure } from './failure.ts';
import { isQuestion } from './history.ts';
import { LIMITS } from './limits.ts';
import { type AgentEvent, approvalAnswer, consentAnswer, type Timing, textOf } from './protocol.ts';
import {
  historySize,
  type Pause,
  type RequestOutcome,
  type RequestRecord,
  requestPath,
  type SessionRecord,
  type Summary,
  serverSessionsOf,
  storedServerSessions,
  summarySize,
  totalSize,
  withoutTemporary,
} from './records.ts';
import { type Answer, isYes, type TurnRequest } from './requests.ts';
import { Lease, type SessionChange, type SessionWriter } from './session-writer.ts';
import { type OpenSession, type Sessions, sessionNotFound } from './sessions.ts';
import { trimHistory, warningsOf } from './trimming.ts';

export interface AgentServices {
  readonly settings: Settings;
  readonly sessions: Sessions;
  readonly catalog: ToolCatalog;
  readonly callPath: CallPath;
  readonly agents: ReadonlyMap<string, Agent>;
  modelNamed(name: string): Model;
  readonly roster: Roster;
  readonly approvals: Approvals;
  readonly audit: Audit;
  readonly usage: Usage;
  readonly hooks: ModelHooks;
  readonly userCredentials: UserCredentials;
}

export type EventFields = Partial<Omit<AgentEvent, 'actions'>> & { readonly actions?: Partial<AgentEvent['actions']> };

export type EventSink = (event: AgentEvent) => void;

const TITLE_CHARACTERS = 80;

const PROGRESS_INTERVAL_MS = 200;

/** For all the turns of a process. A turn with a short history and a few calls never waits. */
const turnMemory = new MemoryBudget({ capacity: 96 * MB, allowance: 768 * KB });
/** A byte of text may take two in the heap, and is there once more while it is being sent. */
const HEAP_PER_BYTE = 4;

/** A request that lacked only the model goes on from its results, unless the session has gone on without it. */
function outcomeNow({ outcome }: RequestRecord, { eventCount }: SessionRecord): RequestOutcome {
  // Each try that fails stores an event.
  const goesOn =
    outcome.state === 'ended' && outcome.mayGoOn && outcome.to === eventCount && eventCount < LIMITS.sessionEvents;
  return goesOn ? { state: 'acting', from: outcome.from, to: outcome.to } : outcome;
}

export class Turn {
  readonly services: AgentServices;
  readonly request: TurnRequest;
  readonly principal: Principal;
  readonly agent: Agent;
  /** Aborts when the turn is cancelled, time runs out or the lease is lost. */
  readonly signal: AbortSignal;
  readonly deadline: number;
  /** The conversation as the model sees it: its start in short, and then its events, this turn's included. */
  summary: Summary = { exchanges: [] };
  events: AgentEvent[] = [];
  /** What the turn will stop for. It is stored with the session. */
  pauses: Pause[] = [];
  /** Those that it found when it began. */
  earlierPauses: readonly Pause[] = [];
  /** The approvals among the pauses that this turn has asked for. */
  readonly newApprovals: ApprovalRequest[] = [];
  /** What has been decided under `/approvals` on the pauses that this request answers, by id. */
  readonly decisions = new Map<string, ApprovalView['decision']>();
  /** This request has been tried before, and was cut off after a write had been recorded. */
  wasInterrupted = false;
  /** Nothing else has happened in the session since then. */
  canContinue = false;
  /** Every call has its result, and the model's reply is all that is missing. A resent request could go on from here. */
  isAtModel = false;
  /** For the turn's last event. */
  readonly warnings: string[];
  toolCalls = 0;
  resultBytes = 0;
  /** Set by `open`. */
  serverSessions!: ServerSessions;
  /** Set once the tools have been mounted. */
  toolbox: Toolbox | undefined;

  readonly #invocationId = `e-${newUuid()}`;
  readonly #startedAt = now();
  readonly #stop = new AbortController();
  readonly #emit: EventSink;
  #writer!: SessionWriter;
  #lease!: Lease;
  readonly #room = turnMemory.reserve();
  /** The numbers, within the session, of `events[0]` and of the first event that answers this request. */
  #historyStart = 0;
  #firstEvent = 0;

  #isAdmitted = false;
  #hasWritten = false;
  #newSummary: SessionChange['summary'];
  #progressAt = 0;
  /** The streamed text that no whole event holds yet. */
  #streamed = '';
  #timings: Timing[] = [];
  readonly #ended = deferred();

  constructor(services: AgentServices, request: TurnRequest, emit: EventSink) {
    this.services = services;
    this.request = request;
    this.principal = request.session.principal;
    const agent = services.agents.get(this.principal.agent) as Agent;
    this.agent = request.dryRun?.model ? { ...agent, model: services.modelNamed(request.dryRun.model) } : agent;
    this.signal = this.#stop.signal;
    this.#emit = emit;
    this.deadline = this.#startedAt + services.settings.turnTimeout;
    this.warnings = [...request.warnings];
    // Every parallel tool call listens to it.
    setMaxListeners(0, this.signal);

    services.sessions.running.set(this.#invocationId, { cancel: this.cancel, ended: this.#ended.promise });
  }

  get toolboxMemory(): JsonObject | undefined {
    return this.toolbox?.memory() ?? this.#writer.record.toolbox;
  }

  get isCancelled(): boolean {
    return this.signal.reason instanceof TurnFailure && this.signal.reason.code === 'CANCELLED';
  }

  readonly cancel = (): void => this.stop(new TurnFailure('CANCELLED', 'The turn was stopped.'));

  stop(reason: unknown): void {
    this.#stop.abort(reason);
  }

  /** Takes the lease and stores the user's message in one commit. If the request has been answered, gives that instead. */
  open(): Promise<readonly AgentEvent[] | undefined> {
    const { sessions, usage } = this.services;
    const { session, startsSession, stateDelta, idempotency, onOpen } = this.request;
    const also = usage.toRead(this.principal);
    return sessions.update(session, { stateDelta, idempotencyKey: idempotency?.key, also }, async (open) => {
      const { exists, writer, request: earlier } = open;
      if (!exists && startsSession === 'never') throw sessionNotFound();
      if (earlier ? earlier.bodyDigest !== idempotency?.bodyDigest : exists && startsSession === 'always') {
        throw new DocentError('key-reused', 'This Idempotency-Key has been used for a different request.');
      }
      const outcome = earlier && outcomeNow(earlier, writer.record);
      if (outcome?.state !== 'ended') sessions.assertIdle(writer.record);
      await this.#room.resize(historySize(writer.record) * HEAP_PER_BYTE, this.signal)?.catch((cause: unknown) => {
        throw new DocentError('unavailable', 'The instance had no memory free for this turn.', {
          cause,
          retryAfter: 5,
        });
      });
      const { path, record } = writer;
      const { generation } = record;
      if (outcome?.state === 'ended') {
        onOpen?.({ generation, question: await sessions.questionBefore(path, record, outcome.from) });
        const events = await sessions.readEvents(path, record, outcome);
        return events.filter((event, index) => !event.turnComplete || index === events.length - 1);
      }
      this.#writer = writer;
      writer.onCancelled = this.cancel;
      this.wasInterrupted = outcome?.state === 'acting';
      const change = this.wasInterrupted ? {} : this.#openingChange(open);
      if (this.request.message.answers.length > 0) await this.#readDecisions(writer.record.questions);
      this.#admit();
      await this.#acquire(change);
      onOpen?.({ generation, question: this.#historyStart + this.events.findLastIndex(isQuestion) });
      if (outcome?.state === 'acting' && outcome.from !== undefined && outcome.to === this.#firstEvent) {
        this.canContinue = true;
        this.#firstEvent = outcome.from;
        for (const event of this.events.slice(outcome.from - this.#historyStart))
          if (!event.turnComplete) this.#emit(event);
      }
      return undefined;
    });
  }

  /** Counts the turn at once, so that turns that start together cannot all take a limit's last place. */
  #admit(): void {
    if (this.#isAdmitted) return;
    const { principal, request } = this;
    const { usage, audit } = this.services;
    const { parts, answers } = request.message;
    // No limit stands in the way of saying no.
    const onlyDeclines = parts.length === 0 && !answers.some(isYes);
    const refusal =
      !onlyDeclines && usage.refusal(principal, { turns: 1, inputTokens: 1, toolCalls: Number(request.useTools) });
    if (refusal) {
      audit.write(principal, { event: 'refusal', decision: 'deny', reason: 'limit', session: request.session.id });
      throw refusal;
    }
    usage.count(principal, { turns: 1 });
    this.#isAdmitted = true;
  }

  /** Throws, before anything is stored, if the asker says yes to a call that still waits for its approver. */
  async #readDecisions(pauses: readonly Pause[]): Promise<void> {
    const { principal, request } = this;
    const { approvals } = this.services;
    const isConfirmed = ({ id }: Pause): boolean =>
      request.message.answers.some((answer) => answer.id === id && answer.type === 'approval' && answer.confirmed);
    for (const approval of await approvals.read(principal, pauses.filter(isConfirmed))) {
      if (approval?.approvers && !approval.decision) throw approvals.refusal(principal, approval, 'awaits-approver');
      if (approval) this.decisions.set(approval.id, approval.decision);
    }
  }

  /** Waits until the instance has memory for what the turn holds, and for results of this size to arrive. */
  makeRoom(expectedBytes = 0): Promise<void> | undefined {
    const held = summarySize(this.summary) + totalSize(this.events);
    return this.#room.resize((held + expectedBytes / 2) * HEAP_PER_BYTE, this.signal);
  }

  close(): void {
    this.#room.release();
    this.services.sessions.running.delete(this.#invocationId);
    this.#ended.resolve();
  }

  /** Takes the next step of trimming, if one is due. It is stored with the next checkpoint. */
  trimHistory(): void {
    const trimmed = trimHistory(this, this.services.settings.historyBytes);
    const { summary, events } = trimmed;
    const folded = this.events.length - events.length;
    if (folded > 0) {
      const stored = this.events.slice(folded, this.#writer.record.eventCount - this.#historyStart);
      this.#newSummary = { value: summary, replacedBytes: this.#writer.record.eventBytes - totalSize(stored) };
      this.#historyStart += folded;
      [this.summary, this.events] = [summary, [...events]];
    }
    this.warnings.push(...warningsOf(trimmed));
  }

  /** Adds an event and shows it at once. It is stored with the next checkpoint. */
  add(fields: EventFields): void {
    this.#streamed = '';
    this.#emit(this.#append(fields));
  }

  showFragment(text: string): void {
    this.#streamed += text;
    this.#emit(this.#create({ partial: true, content: { role: 'model', parts: [{ text }] } }));
  }

  showProgress(callId: string, progress: Progress): void {
    if (!this.request.streaming || now() < this.#progressAt) return;
    this.#progressAt = now() + PROGRESS_INTERVAL_MS;
    this.#emit(this.#create({ partial: true, customMetadata: { progress: { callId, ...progress } } }));
  }

  /** Times `work` for the waterfall. The next event carries the result. */
  async timed<T>(
    bar: Omit<Timing, 'start' | 'duration'>,
    work: (onRetry: ModelRequest['onRetry']) => Promise<T>,
  ): Promise<T> {
    const start = now();
    let retries: Timing['retries'];
    try {
      return await work(({ at, reason }) => {
        const retry = { failedAt: at - this.#startedAt, retriedAt: now() - this.#startedAt, reason: clip(reason, 120) };
        retries = [...(retries ?? []), retry];
      });
    } finally {
      const duration = now() - start;
      this.#timings.push({ start: start - this.#startedAt, duration, ...bar, ...(retries && { retries }) });
    }
  }

  /** Stops the turn if it has been cancelled on another instance. */
  checkLease(): Promise<void> {
    return this.#writer.checkLease(this.#invocationId).catch((error: unknown) => this.stop(error));
  }

  /** Stores all that has happened so far. Call it before sending a write, and again once its result has come. */
  async checkpoint(): Promise<void> {
    this.#hasWritten = true;
    await this.timed({ kind: 'store', label: 'record calls' }, () => this.#lease.save(this.#change('acting')));
    this.#newSummary = undefined;
  }

  /** Stores the turn and frees the session. The last event is the caller's receipt, so it is shown only after that. */
  async finish(last: EventFields): Promise<void> {
    const warnings = this.warnings.length > 0 ? [...new Set(this.warnings)] : undefined;
    const unfinished = (!last.content && clip(this.#streamed, LIMITS.messageTextCharacters)) || undefined;
    const customMetadata = { ...last.customMetadata, warnings, unfinished };
    const event = this.#append({ ...last, turnComplete: true, customMetadata });
    // A passing failure is not worth replaying, unless a second run could repeat a write or would find its answers spent.
    const isOpen = (answer: Answer): boolean => this.pauses.some(({ id }) => id === answer.id);
    const canRunAgain = !this.#hasWritten && !this.wasInterrupted && this.request.message.answers.every(isOpen);
    const state = isRetryable(last.errorCode ?? '') && canRunAgain ? 'repeatable' : 'ended';
    const counted = this.services.usage.take(this.principal);
    const change = this.#change(state, this.isAtModel && isRetryable(last.errorCode ?? '') && !this.isCancelled);
    const closed = this.earlierPauses.filter(
      ({ id, consent }) => !consent && !this.pauses.some((open) => open.id === id),
    );
    const published = this.#updateApprovals({ opened: this.newApprovals, closed });
    await this.#lease
      .release({ ...change, writes: [...(change.writes ?? []), ...counted.writes] })
      .catch(async (error: unknown) => {
        counted.putBack();
        if (error instanceof DocentError && error.code === 'conflict') {
          await Promise.all([
            this.#endUnstoredSessions(),
            published.then(() => this.#updateApprovals({ closed: this.newApprovals })),
          ]);
        } else if (this.#hasWritten) this.#storeLater(last.errorCode === 'STORE_UNAVAILABLE' ? 'acting' : 'ended');
        throw error;
      });
    await published;
    this.services.sessions.rememberHistory(this.#writer.path, this.#writer.record, {
      summary: this.summary,
      events: this.events,
    });
    this.#emit(event);
  }

  /** A failure is only logged: the session's pauses are the record, and a lost request is made again when the asker goes on. */
  #updateApprovals(change: Parameters<Approvals['update']>[1]): Promise<void> {
    return this.services.approvals
      .update(this.principal, change)
      .catch((error: unknown) => log.warning('The list of approvals could not be brought up to date.', { error }));
  }

  /** The store has been down for longer than the lease. Only this instance knows what became of the turn's writes. */
  #storeLater(state: 'acting' | 'ended'): void {
    // A repeat of the request goes on from the results, so the news of the outage is not kept.
    if (state === 'acting') this.events.pop();
    const { fields, ...change } = this.#change(state);
    const store = this.#writer.write.bind(this.#writer, { ...change, fields: { ...fields, lease: undefined } });
    this.services.sessions.abandonLease(this.#invocationId, { bytes: totalSize(change.events ?? []), store });
  }

  #openingChange({ writer: { record }, stateWrites }: OpenSession): SessionChange {
    const { message, stateDelta } = this.request;
    if (record.eventCount >= LIMITS.sessionEvents || record.eventBytes >= LIMITS.sessionBytes) {
      throw new DocentError(
        'too-large',
        `This session has reached its limit of ${LIMITS.sessionEvents} events or ${LIMITS.sessionBytes} bytes. Start a new one.`,
      );
    }
    if (this.request.dryRun && record.questions.length > 0)
      throw new DocentError('conflict', 'This session waits for an answer, which a dry run would give for good.');
    const open = new Map(record.questions.map(({ id, consent }) => [id, consent ? 'consent' : 'approval']));
    const answers = message.answers.map((answer) => {
      if (open.get(answer.id) !== answer.type) {
        throw new DocentError(
          'invalid',
          `This session is not waiting for that ${answer.type}. Each can be answered only once.`,
        );
      }
      open.delete(answer.id);
      // The browser's return address is good for one use and then a liability, so it is not stored.
      return answer.type === 'approval'
        ? approvalAnswer(answer.id, answer.confirmed)
        : consentAnswer(answer.id, undefined);
    });
    const event = this.#create({
      author: 'user',
      content: { role: 'user', parts: [...answers, ...message.parts] },
      actions: { stateDelta: withoutTemporary(stateDelta) },
    });
    const title = record.title || textOf(event).trim().slice(0, TITLE_CHARACTERS).toWellFormed();
    const writes = [...stateWrites, ...this.#requestWrites({ state: 'repeatable' })];
    return { fields: { title }, events: [event], stateDelta, writes };
  }

  async #acquire(change: SessionChange): Promise<void> {
    const { sessions, settings } = this.services;
    const writer = this.#writer;
    const holder = this.#invocationId;
    const onLost = (error: unknown): void => {
      sessions.abandonLease(holder);
      this.stop(error);
    };
    const [history, lease] = await Promise.allSettled([
      sessions.readHistory(writer.path, writer.record),
      Lease.acquire(writer, change, { holder, ttl: settings.leaseTtl, onLost }),
    ]);
    if (lease.status === 'rejected') {
      // Unless another writer came first, the commit may have landed although its reply was lost.
      if (!(lease.reason instanceof StoreConflictError)) sessions.abandonLease(holder);
      throw lease.reason;
    }
    if (history.status === 'rejected') {
      await lease.value.release({});
      throw history.reason;
    }
    this.summary = history.value.summary;
    this.events = [...history.value.events, ...(change.events ?? [])];
    this.earlierPauses = writer.record.questions;
    this.pauses = [...writer.record.questions];
    this.serverSessions = serverSessionsOf(writer.path, writer.record);
    this.#lease = lease.value;
    this.#historyStart = writer.record.eventCount - this.events.length;
    this.#firstEvent = writer.record.eventCount;
  }

  #change(state: RequestOutcome['state'], mayGoOn = false): SessionChange {
    const to = this.#historyStart + this.events.length;
    const outcome = { state, from: this.#firstEvent, to, mayGoOn: mayGoOn || undefined };
    const events = this.events.slice(this.#writer.record.eventCount - this.#historyStart);
    const fields = {
      toolbox: this.toolboxMemory,
      questions: [...this.pauses],
      serverSessions: storedServerSessions(this.serverSessions),
      historyStart: this.#historyStart,
    };
    return { events, fields, summary: this.#newSummary, writes: this.#requestWrites(outcome) };
  }

  /** What to commit with the session, so that a repeat of this request knows how far it got. */
  #requestWrites(outcome: RequestOutcome): Write[] {
    const { idempotency } = this.request;
    if (!idempotency) return [];
    const { path, record, expiresAt } = this.#writer;
    const request: RequestRecord = { generation: record.generation, bodyDigest: idempotency.bodyDigest, outcome };
    return [{ set: requestPath(path, idempotency.key), content: recordContent(request, expiresAt) }];
  }

  /** The conversation was deleted or taken over, and nobody else knows of the server sessions that this turn opened. */
  #endUnstoredSessions(): Promise<void> {
    const stored = new Map(this.#writer.record.serverSessions);
    const { owner, byServer } = this.serverSessions;
    const opened = [...byServer].filter(([server, { id }]) => !stored.has(server) || stored.get(server)?.id !== id);
    return this.services.catalog.endSessions(this.principal, { owner, byServer: new Map(opened) });
  }

  #create(fields: EventFields): AgentEvent {
    const actions = { stateDelta: {}, artifactDelta: {}, ...fields.actions };
    return {
      id: newUuid(),
      invocationId: this.#invocationId,
      author: this.principal.agent,
      timestamp: now(),
      ...fields,
      actions,
    };
  }

  #append(fields: EventFields): AgentEvent {
    // Parallel calls end in any order, which must not show in the event.
    const timings = this.#timings
      .splice(0)
      .sort((a, b) => a.start - b.start || compareText(a.callId ?? '', b.callId ?? ''));
    const event = this.#create({ ...fields, customMetadata: { ...fields.customMetadata, timings } });
    this.events.push(event);

    return event;
  }
}
