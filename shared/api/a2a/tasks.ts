// A task is one exchange of a session, seen in A2A's terms. Nothing is stored for it.

import { Artifact, Message, Task, TaskState, type TaskStatus } from '@a2a-js/sdk';
import { type AgentEvent, askResponseOf, callsOf, type Pending, pendingOf, textOf } from '../../agent/protocol.ts';
import type { ExchangeKey } from '../../agent/records.ts';
import type { StoredExchange } from '../../agent/sessions.ts';
import { ADK_CALL, pauseCode } from '../../connectors/a2a/conventions.ts';
import { revealHidden } from '../../platform/hidden.ts';
import { type JsonObject, newUuid, now, stringifyJson } from '../../platform/index.ts';

export type TaskIds = Pick<Task, 'id' | 'contextId'>;

/** The id says where the task is stored, so any instance finds it. It opens nothing to another caller. */
export function taskIdsOf(contextId: string, { generation, question }: ExchangeKey): TaskIds {
  return { id: `${question}.${generation}.${contextId}`, contextId };
}

export function readTaskId(id: string): { contextId: string; key: ExchangeKey } | undefined {
  const [, question, generation = '', contextId] = /^(0|[1-9]\d{0,5})\.([\da-f]+)\.(.+)$/s.exec(id) ?? [];
  return contextId ? { contextId, key: { generation, question: Number(question) } } : undefined;
}

export function isPaused({ status }: Task): boolean {
  return status?.state === TaskState.TASK_STATE_INPUT_REQUIRED || status?.state === TaskState.TASK_STATE_AUTH_REQUIRED;
}

export function isWorking({ status }: Task): boolean {
  return status?.state === TaskState.TASK_STATE_WORKING;
}

export function workingTask(ids: TaskIds, statusText?: string): Task {
  return {
    ...Task.fromJSON(ids),
    status: statusOf(ids, TaskState.TASK_STATE_WORKING, statusText ? [{ text: statusText }] : []),
  };
}

export function answerArtifact(text: string): Artifact {
  return Artifact.fromJSON({ artifactId: 'answer', name: 'answer', parts: [{ text }] });
}

/** The task as a turn left it. `events` end with the turn's last. */
export function endedTask(ids: TaskIds, events: readonly AgentEvent[]): Task {
  const { answer, pending = [], warning, error = '', errorCode } = askResponseOf(ids.contextId, events);
  const last = events.at(-1) as AgentEvent;
  const metadata = errorCode || warning ? { errorCode, warning } : undefined;
  const task = (state: TaskState, parts: readonly JsonObject[]): Task => ({
    ...Task.fromJSON({ ...ids, metadata }),
    status: statusOf(ids, state, parts, last),
    artifacts: answer ? [answerArtifact(answer)] : [],
  });
  if (errorCode)
    return task(errorCode === 'CANCELLED' ? TaskState.TASK_STATE_CANCELED : TaskState.TASK_STATE_FAILED, [
      { text: error },
    ]);
  if (pending.length === 0) return task(TaskState.TASK_STATE_COMPLETED, []);
  const needsConsent = pending.some(({ type }) => type === 'consent');
  return task(needsConsent ? TaskState.TASK_STATE_AUTH_REQUIRED : TaskState.TASK_STATE_INPUT_REQUIRED, [
    { text: [warning ?? [], pending.map(askInWords)].flat().join('\n\n') },
    ...callsOf(last).map((data) => ({ data, metadata: ADK_CALL })),
  ]);
}

export function storedTask(contextId: string, exchange: StoredExchange, historyLength?: number): Task {
  const ids = taskIdsOf(contextId, exchange);
  const messages = exchange.events.filter(textOf).map((event) => {
    const role = event.author === 'user' ? 'ROLE_USER' : 'ROLE_AGENT';
    return Message.fromJSON({ messageId: event.id, taskId: ids.id, contextId, role, parts: [{ text: textOf(event) }] });
  });
  const history = historyLength === 0 ? [] : messages.slice(-Math.max(historyLength ?? 0, 0));
  return { ...stateOf(ids, exchange), history };
}

function stateOf(ids: TaskIds, { events, isRunning, pauses }: StoredExchange): Task {
  if (isRunning) return workingTask(ids);
  const last = events.at(-1) as AgentEvent;
  const endedWith = (errorCode: string, errorMessage: string): Task =>
    endedTask(ids, [{ ...last, content: undefined, errorCode, errorMessage }]);
  if (!last.turnComplete) return endedWith('INTERRUPTED', 'The turn was cut off. A call that it made may have run.');
  if (pauses.length === 0 && pendingOf(last).length > 0)
    return endedWith('CANCELLED', 'The conversation went on without an answer, so the paused calls were not run.');
  return endedTask(ids, events);
}

function statusOf(
  { id: taskId, contextId }: TaskIds,
  state: TaskState,
  parts: readonly JsonObject[],
  { id, timestamp }: Pick<AgentEvent, 'id' | 'timestamp'> = { id: newUuid(), timestamp: now() },
): TaskStatus {
  const message = { messageId: id, taskId, contextId, role: 'ROLE_AGENT', parts };
  return {
    state,
    timestamp: new Date(timestamp).toISOString(),
    message: parts.length > 0 ? Message.fromJSON(message) : undefined,
  };
}

function askInWords(pending: Pending): string {
  const code = pauseCode(pending.id);
  const orDecline = `or else "decline ${code}".`;
  if (pending.type === 'approval')
    return `${revealHidden(pending.hint)}\nArguments: ${revealHidden(stringifyJson(pending.call.args))}\nReply with only "approve ${code}", ${orDecline}`;
  return `${revealHidden(pending.server)} needs your consent. Open ${pending.url}\nThen reply with only "consent ${code} ADDRESS", with the address at which your browser landed, ${orDecline}`;
}
