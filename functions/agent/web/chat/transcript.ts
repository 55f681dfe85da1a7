// Turns a conversation's events into what the page shows: each question, and the steps that answered it.

import {
  type AgentEvent,
  type CallStatus,
  callStatusOf,
  callsOf,
  type EventMetadata,
  type FunctionCall,
  type FunctionResponse,
  type Pending,
  pendingOf,
  progressText,
  responsesOf,
  type Timing,
  textOf,
  type Usage,
} from '../../../../shared/agent/protocol.ts';
import { stringifyJson } from '../../../../shared/platform/json.ts';
import { isPauseCall } from '../../../../shared/tools/reserved-names.ts';

const PREVIEW_LENGTH = 120;

export type Mounted = NonNullable<EventMetadata['mounted']>;
export type Entry = Pick<
  AgentEvent,
  'author' | 'content' | 'customMetadata' | 'usageMetadata' | 'errorCode' | 'errorMessage' | 'turnComplete'
>;

export interface Attachment {
  readonly mimeType: string;
  /** In base64. Empty for a file in Cloud Storage. */
  readonly data: string;
  /** It is not stored. */
  readonly name?: string;
}

export interface Question {
  readonly text: string;
  readonly attachments: readonly Attachment[];
}

export interface CallStep {
  readonly kind: 'call';
  readonly call: FunctionCall;
  readonly origin?: { readonly server: string; readonly tool: string };
  result?: FunctionResponse;
  status?: CallStatus;
  duration?: number;
  /** The latest report of a call that is still running. */
  progress?: string;
  /** What the server wrote for the user, and the model was not sent. */
  forUser?: string;
  /** Held back until the user answers. */
  isWaiting?: boolean;
  isApproved?: boolean;
  /** The turn was stopped while it ran. */
  isStopped?: boolean;
}

export type Fate = 'waiting' | 'open' | 'stopped' | CallStatus;

export type Step =
  | CallStep
  | { readonly kind: 'mounted'; readonly mounted: Mounted }
  | { readonly kind: 'text'; readonly text: string }
  | { readonly kind: 'error' | 'warning' | 'stopped'; readonly message: string };

export interface Bar extends Timing {
  /** On a model's bar. */
  readonly usage?: Usage;
  /** A call's arguments, or why an attempt failed. */
  readonly detail?: string;
  /** A request to the model that failed, and was made again. */
  readonly isRetried?: boolean;
}

export interface Turn {
  readonly question: Question;
  readonly steps: Step[];
  /** As far as its events go. One that is still running reads as `cut-off`. */
  readonly ending: 'answered' | 'paused' | 'failed' | 'cut-off';
  /** On one time line, from which waits for the user are left out. */
  readonly bars: Bar[];
}

export function endOf(bars: readonly Bar[]): number {
  return bars.reduce((end, bar) => Math.max(end, bar.start + bar.duration), 0);
}

export function callIdOf(pending: Pending): string {
  return pending.type === 'approval' ? pending.call.id : pending.callId;
}

export function fateOf({ status, isWaiting, isStopped }: CallStep): Fate {
  // A write that was stopped may still have run, which matters more.
  if (isStopped && status !== 'unknown') return 'stopped';
  return status ?? (isWaiting ? 'waiting' : 'open');
}

export function previewOf({ args }: FunctionCall): string {
  const fields = Object.entries(args).map(([name, value]) => `${name}: ${stringifyJson(value)}`);
  return fields.join(', ').slice(0, PREVIEW_LENGTH);
}

export function turnsOf(entries: readonly Entry[]): Turn[] {
  const turns: Array<{ question: Question; entries: Entry[]; steps: Step[] }> = [];
  const follow = callFollower();
  for (const [index, entry] of entries.entries()) {
    const question = questionOf(entry.author === 'user' ? entry : {});
    if (question.text || question.attachments.length > 0 || turns.length === 0)
      turns.push({ question, entries: [], steps: [] });
    // A request that was sent again has gone on from its results, so this failure is over.
    const isOvercome = entry.turnComplete && (entries[index + 1]?.author ?? 'user') !== 'user';
    const steps = entry.author === 'user' ? [] : stepsOf(entry).filter(({ kind }) => !isOvercome || kind !== 'error');
    turns.at(-1)?.entries.push(entry);
    turns.at(-1)?.steps.push(...steps);
    follow(entry, turns.at(-1)?.steps ?? []);
  }
  return turns.map((turn) => ({
    question: turn.question,
    steps: withoutRepeatedMounts(turn.steps),
    ending: endingOf(turn.entries),
    bars: barsOf(turn.entries),
  }));
}

function questionOf(entry: Pick<Entry, 'content'>): Question {
  const attachments = (entry.content?.parts ?? []).flatMap(
    ({ inlineData, fileData }): Attachment | [] =>
      inlineData ?? (fileData ? { mimeType: fileData.mimeType, data: '', name: fileData.fileUri } : []),
  );
  return { text: textOf(entry), attachments };
}

function endingOf(entries: readonly Entry[]): Turn['ending'] {
  const last = entries.at(-1) ?? { author: 'user' };
  if (pendingOf(last).length > 0) return 'paused';
  // An imported answer has no mark of its end.
  if (last.author !== 'user' && textOf(last) && callsOf(last).length === 0) return 'answered';
  if (!last.turnComplete) return 'cut-off';
  return last.errorCode ? 'failed' : 'answered';
}

/** Fills in each call as later events tell its fate, which may be in a later turn. */
function callFollower(): (entry: Entry, turnSteps: readonly Step[]) => void {
  const calls = new Map<string, CallStep>();
  const asked = new Map<string, Pending>();
  const note = (id: string | undefined, news: Partial<CallStep>): unknown =>
    Object.assign(calls.get(id ?? '') ?? {}, news);

  return (entry, turnSteps) => {
    for (const step of turnSteps) if (step.kind === 'call') calls.set(step.call.id, step);
    for (const { callId, duration } of entry.customMetadata?.timings ?? []) note(callId, { duration });
    const { progress, forUser, stopped = [] } = entry.customMetadata ?? {};
    if (progress) note(progress.callId, { progress: progressText(progress) });
    for (const result of responsesOf(entry)) {
      const answered = asked.get(result.id);
      if (answered) note(callIdOf(answered), { isWaiting: false });
      if (answered && result.response.confirmed === true) note(callIdOf(answered), { isApproved: true });
      note(result.id, {
        result,
        status: callStatusOf(entry, result),
        progress: undefined,
        forUser: forUser?.[result.id],
        isStopped: stopped.includes(result.id),
      });
    }
    const pending = pendingOf(entry);
    for (const each of pending) asked.set(each.id, each);
    if (pending.length === 0 && !entry.turnComplete) return;
    // A turn that has ended leaves open only the calls that wait, though a consent that several share names only the first.
    for (const { call, result } of turnSteps.filter((step) => step.kind === 'call')) {
      if (!result) note(call.id, { isWaiting: true, duration: undefined });
    }
  };
}

function stepsOf(entry: Entry): Step[] {
  const { mounted, calls, warnings = [], unfinished } = entry.customMetadata ?? {};
  const text = unfinished ?? textOf(entry);
  const steps: Step[] = [];
  if (mounted) steps.push({ kind: 'mounted', mounted });
  if (text.trim()) steps.push({ kind: 'text', text });
  for (const call of callsOf(entry)) {
    if (!isPauseCall(call.name)) steps.push({ kind: 'call', call, origin: calls?.[call.id] });
  }
  if (entry.errorCode) steps.push({ kind: severityOf(entry), message: entry.errorMessage ?? entry.errorCode });
  return [...steps, ...warnings.map((message): Step => ({ kind: 'warning', message }))];
}

function severityOf(entry: Entry): 'error' | 'warning' | 'stopped' {
  if (entry.errorCode === 'CANCELLED') return 'stopped';
  return entry.turnComplete && !textOf(entry) ? 'error' : 'warning';
}

/** A resumed turn reports its tools again, which is news only if they changed. */
function withoutRepeatedMounts(steps: readonly Step[]): Step[] {
  let shown: string | undefined;
  return steps.filter((step) => {
    if (step.kind !== 'mounted') return true;
    const previous = shown;
    shown = JSON.stringify(step.mounted);
    return shown !== previous;
  });
}

function barsOf(entries: readonly Entry[]): Bar[] {
  const calls = new Map(entries.flatMap(callsOf).map((call) => [call.id, call]));
  const origins = new Map(entries.flatMap(({ customMetadata }) => Object.entries(customMetadata?.calls ?? {})));
  const bars: Bar[] = [];
  let resumedAt = 0;
  for (const { author, customMetadata, usageMetadata, turnComplete } of entries) {
    if (author === 'user') resumedAt = endOf(bars);
    const timings = customMetadata?.timings ?? [];
    const modelCall = timings.findLast(({ kind }) => kind === 'model');
    for (const timing of timings) {
      const call = calls.get(timing.callId ?? '');
      const bar = {
        ...timing,
        label: origins.get(timing.callId ?? '')?.tool ?? timing.label,
        usage: timing === modelCall ? usageMetadata : undefined,
        detail: call && previewOf(call),
      };
      bars.push(...attemptsOf(bar).map((attempt) => ({ ...attempt, start: resumedAt + attempt.start })));
    }
    if (turnComplete) resumedAt = endOf(bars);
  }
  return numbered(bars.sort((a, b) => a.start - b.start));
}

/** One bar for each attempt at a model call. The gaps between them are the waits before a retry. */
function attemptsOf({ retries = [], ...bar }: Bar): Bar[] {
  const { kind, label } = bar;
  let start = bar.start;
  const failed = retries.map(({ failedAt, retriedAt, reason }): Bar => {
    const attempt = { kind, label, start, duration: failedAt - start, detail: reason, isRetried: true };
    start = retriedAt;
    return attempt;
  });
  return [...failed, { ...bar, start, duration: bar.start + bar.duration - start }];
}

/** Calls of one tool are numbered, since their arguments may be cut off or be the same. */
function numbered(bars: readonly Bar[]): Bar[] {
  return bars.map((bar) => {
    const alike = new Set(bars.flatMap(({ label, callId }) => (callId && label === bar.label ? callId : [])));
    return bar.callId && alike.size > 1
      ? { ...bar, label: `#${[...alike].indexOf(bar.callId) + 1} ${bar.label}` }
      : bar;
  });
}
