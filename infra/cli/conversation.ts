// A conversation at the terminal: its turns, and the approvals and consents that they stop for.

import { join } from 'shlex';
import {
  type AgentEvent,
  type AskResponse,
  approvalAnswer,
  cancelTurn,
  consentAnswer,
  type Part,
  type Pending,
  pendingOf,
  textOf,
} from '../../shared/agent/protocol.ts';
import { messageOf, untilAborted } from '../../shared/platform/index.ts';
import { type AgentClient, AgentRefusal } from './agent-client.ts';
import { CliError, EXIT, whenToRetry } from './errors.ts';
import { askYesOrNo, isInteractive, type Prompt, YES_NO_OR_NOTHING } from './prompt.ts';
import type { AgentConnection } from './target.ts';
import { errColors, note, oneLine, safeJson, tell, visible, warn } from './terminal.ts';
import type { TurnView } from './turn-view.ts';

export interface Conversation {
  readonly client: AgentClient;
  readonly sessionId: string;
  /** What its last turn was left waiting for. */
  readonly pending: readonly Pending[];
}

export interface TurnOptions {
  readonly view: TurnView;
  /** The user's reply to a paused call, or `undefined` to leave it open. */
  readonly decide: (pending: Pending) => Promise<Part | undefined>;
  /** Cancels the turn. */
  readonly signal: AbortSignal;
}

export async function openConversation(client: AgentClient, sessionId?: string): Promise<Conversation> {
  const existing = sessionId ? await client.findSession(sessionId) : undefined;
  if (sessionId && !existing) note(`There is no conversation "${sessionId}" yet, so this starts it.`);
  const { id, events } = existing ?? (await client.createSession(sessionId));
  return { client, sessionId: id, pending: pendingAfter(events) };
}

/** Sends `message`, and then the replies to each pause, until the turn ends or a pause gets no reply. */
export async function runTurn(
  conversation: Conversation,
  message: readonly Part[],
  { view, decide, signal }: TurnOptions,
): Promise<AskResponse> {
  const events: AgentEvent[] = [];
  let { pending } = conversation;
  for (let parts = message; parts.length > 0; parts = await untilAborted(repliesTo(pending, decide), signal)) {
    try {
      events.push(...(await send(conversation, parts, { view, signal })));
      pending = pendingAfter(events);
    } catch (error) {
      const answersApprovers = pending.some(
        (open) => approversOf(open) && parts.some(({ functionResponse }) => functionResponse?.id === open.id),
      );
      if (!(answersApprovers && error instanceof AgentRefusal && error.status === 403 && error.reason)) throw error;
      warn(error.reason);
    }
  }
  const { sessionId } = conversation;
  return { answer: textOf(events.at(-1) ?? {}), sessionId, events, ...(pending.length > 0 && { pending }) };
}

/** Cloud Run hides a disconnect from the agent. So a stop is a request of its own, and the reply is read to its end. */
async function send(
  { client, sessionId }: Conversation,
  parts: readonly Part[],
  { view, signal }: Omit<TurnOptions, 'decide'>,
): Promise<AgentEvent[]> {
  const events: AgentEvent[] = [];
  const connection = new AbortController();
  let isOver = false;
  let cancelling: Promise<void> | undefined;
  function cancel(): void {
    cancelling = cancelTurn(
      () => client.cancel(sessionId),
      () => isOver,
    ).catch((error: unknown) => {
      warn(`The turn could not be stopped, and may go on: ${messageOf(error)}`);
      connection.abort();
    });
  }
  signal.throwIfAborted();
  signal.addEventListener('abort', cancel);
  try {
    for await (const event of client.run({ sessionId, parts, streaming: view.streaming, signal: connection.signal })) {
      view.show(event);
      if (!event.partial) events.push(event);
    }
  } finally {
    isOver = true;
    signal.removeEventListener('abort', cancel);
    view.finish();
    await cancelling;
  }
  if (events.at(-1)?.errorCode === 'CANCELLED') signal.throwIfAborted();
  if (!events.at(-1)?.turnComplete) throw new CliError('The reply broke off before the turn was complete.');
  return events;
}

export async function repliesTo(pending: readonly Pending[], decide: TurnOptions['decide']): Promise<Part[]> {
  const replies: Part[] = [];
  for (const question of pending) {
    const reply = await decide(question);
    if (reply) replies.push(reply);
  }
  return replies;
}

/** A failure of the model arrives as the turn's last event, in a reply that succeeded. */
export function throwIfFailed({ events, answer }: AskResponse): void {
  const { errorCode, errorMessage, customMetadata } = events.at(-1) ?? {};
  const remedy = errorCode === 'LIMIT_REACHED' ? whenToRetry(customMetadata?.retryAfter) : undefined;
  if (errorCode && !answer) throw new CliError(`${errorMessage ?? 'The turn failed.'} (${errorCode})`, { remedy });
}

function pendingAfter(events: readonly AgentEvent[]): Pending[] {
  return pendingOf(events.at(-1) ?? {});
}

/** Who must decide, where that is not the asker. */
export function approversOf(pending: Pending): string | undefined {
  return pending.type === 'approval' ? pending.approvers?.join(' or ') : undefined;
}

const ADDRESS_OR_NOTHING = /^(https?:\/\/\S+)?$/i;

/** Arguments are shown whole, since they are what is being approved. */
export function describePause(pending: Pending): void {
  if (pending.type === 'approval') {
    const { name, args } = pending.call;
    const approvers = approversOf(pending);
    const label = approvers ? `Approval needed from ${oneLine(approvers)}:` : 'Approval needed:';
    tell(`${errColors.yellow(label)} ${errColors.bold(oneLine(name))} ${safeJson(args, 2)}`);
    // It says which server this is. On a terminal, it is the question that the asker gets next.
    if (approvers || !isInteractive()) tell(oneLine(pending.hint));
  } else {
    tell(`${errColors.yellow('Consent needed:')} ${oneLine(pending.server)} acts in your name. To allow that, open`);
    tell(`  ${oneLine(visible(pending.url))}`);
  }
}

/** The person's reply to a paused call, or `undefined` if none came. */
export async function askAboutPause(prompt: Prompt, pending: Pending): Promise<Part | undefined> {
  describePause(pending);
  if (approversOf(pending)) {
    const question = 'Once they have decided, y goes on. n withdraws the call, and Enter leaves it waiting: ';
    const answer = await prompt.readAnswer(question, YES_NO_OR_NOTHING);
    return answer ? approvalAnswer(pending.id, /^y/i.test(answer)) : undefined;
  }
  if (pending.type === 'approval') {
    const confirmed = await askYesOrNo(prompt, oneLine(pending.hint));
    return confirmed === undefined ? undefined : approvalAnswer(pending.id, confirmed);
  }
  const question = 'Paste the address at which your browser landed, or press Enter to decline: ';
  const landed = await prompt.readAnswer(question, ADDRESS_OR_NOTHING);
  return landed === undefined ? undefined : consentAnswer(pending.id, landed || undefined);
}

/** Says how to carry on with a turn that was left paused. */
export function stillWaiting(
  pending: readonly Pending[],
  sessionId: string,
  { where, who }: AgentConnection,
): CliError {
  const onlyApprovals = pending.every(({ type }) => type === 'approval');
  const others = pending.filter(approversOf);
  const awaited = others[0]
    ? `the approval of ${approversOf(others[0])}`
    : `your ${onlyApprovals ? 'approval' : 'consent'}`;
  const resume = onlyApprovals ? ['ask', ...pending.flatMap(({ id }) => ['--approve', id])] : ['chat'];
  const steps = where
    ? [
        ...others.map(({ id }) => `One of them decides with: docent ${join(['approvals', '--approve', id, ...where])}`),
        ...(others.length > 0 && who.includes('--as') ? ['In a local run, they add --as with their own email.'] : []),
        `To go on: docent ${join([...resume, '--session', sessionId, ...where, ...who])}`,
      ]
    : ['This run keeps nothing, so ask again in a terminal, or with a docent dev running.'];
  const unseen = onlyApprovals && others.length === 0 ? ['`docent ask --yes` approves such calls unseen.'] : [];
  const remedy = [...steps, ...unseen].join('\n');
  return new CliError(`The turn is waiting for ${awaited}. The paused call has not run.`, {
    remedy,
    exitCode: EXIT.waiting,
  });
}
