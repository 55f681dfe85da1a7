// A2A's operations for one request, on the sessions of one principal.

import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type AgentCard,
  type CancelTaskRequest,
  type GetTaskRequest,
  type Message,
  Role,
  type SendMessageRequest,
  type StreamResponse,
  type SubscribeToTaskRequest,
  type Task,
  TaskState,
} from '@a2a-js/sdk';
import {
  ExtendedAgentCardNotConfiguredError,
  PushNotificationNotSupportedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
} from '@a2a-js/sdk/errors';
import type { A2ARequestHandler } from '@a2a-js/sdk/server';
import { runTurn } from '../../agent/loop.ts';
import {
  type AgentEvent,
  approvalAnswer,
  callsOf,
  consentAnswer,
  pendingOf,
  progressText,
  textOf,
} from '../../agent/protocol.ts';
import { idSchema, parseInput, runRequest, type TurnRequest, turnOfRun } from '../../agent/requests.ts';
import type { StoredExchange } from '../../agent/sessions.ts';
import type { Principal } from '../../auth/index.ts';
import { DocentError, hashId, SECOND } from '../../platform/index.ts';
import type { Services } from '../../runtime.ts';
import { answersInWords, chainOf, looksLikeAnswers, partsOf } from './messages.ts';
import {
  answerArtifact,
  endedTask,
  isPaused,
  isWorking,
  readTaskId,
  storedTask,
  type TaskIds,
  taskIdsOf,
  workingTask,
} from './tasks.ts';

export interface HandlerParts {
  readonly services: Services;
  readonly principal: Principal;
  readonly card: AgentCard;
  /** Aborts when the caller hangs up. */
  readonly signal: AbortSignal;
  /** Turns a failure into what the SDK may tell the caller. */
  explain(error: unknown): Error;
}

interface FoundTask {
  readonly task: Task;
  readonly exchange: StoredExchange;
}

const POLL_INTERVAL = SECOND;

const noPush = (): Promise<never> => Promise.reject(new PushNotificationNotSupportedError());

export function createHandler({ services, principal, card, signal, explain }: HandlerParts): A2ARequestHandler {
  const { sessions } = services;

  async function find(id: string, historyLength?: number): Promise<FoundTask> {
    const place = readTaskId(id);
    const exchange = place && (await sessions.readExchange({ principal, id: place.contextId }, place.key));
    if (!exchange) throw new TaskNotFoundError('There is no such task. Its session may have expired or been deleted.');
    return { exchange, task: storedTask(place.contextId, exchange, historyLength) };
  }

  /** A task does not depend on its connection: only `CancelTask` stops it. */
  function turnOf(sessionId: string, parts: readonly unknown[], idempotencyKey?: string): TurnRequest {
    const { agent: appName, user: userId, caller } = principal;
    const body = parseInput(runRequest, { appName, userId, sessionId, newMessage: { parts } }, 'message');
    return turnOfRun(body, { services, caller, via: 'a2a', idempotencyKey, signal: new AbortController().signal });
  }

  /** Gives the turn to run, or else the paused task that the message does not answer. */
  async function read(message: Message | undefined): Promise<TurnRequest | Task> {
    if (message?.role !== Role.ROLE_USER) throw new DocentError('invalid', 'Send a message whose role is the user.');
    const messageId = parseInput(idSchema, message.messageId, 'messageId');
    const chain = chainOf(message);
    const named = message.taskId ? await find(message.taskId) : undefined;
    if (named && message.contextId && message.contextId !== named.task.contextId)
      throw new DocentError('invalid', 'That task belongs to another context.');
    const contextId = named?.task.contextId ?? message.contextId;
    // A resent message must find the session that the first one started.
    const id = contextId ? parseInput(idSchema, contextId, 'contextId') : hashId(messageId);

    // Another Docent's text is its model's. It sends a person's decision as data.
    const mayBeAnswers = !chain && looksLikeAnswers(message);
    const exchange = named?.exchange ?? (mayBeAnswers ? await sessions.readExchange({ principal, id }) : undefined);
    const asked = exchange?.events.flatMap(pendingOf) ?? [];
    const answered = mayBeAnswers ? answersInWords(message, asked) : undefined;
    // As a new question, a mistyped code would give the paused calls up.
    if (mayBeAnswers && !answered && exchange?.pauses.length) return storedTask(id, exchange, 0);
    const asSent = turnOf(id, partsOf(message), messageId);
    // A message is known again by its words, whatever they are taken to answer by then.
    const turn = answered ? { ...turnOf(id, answered), idempotency: asSent.idempotency } : asSent;
    const { parts, answers } = turn.message;
    if (named && parts.length > 0) {
      if (isPaused(named.task)) return named.task;
      throw new UnsupportedOperationError('That task waits for no input. Send a new question with only its contextId.');
    }
    if (named && !answers.every((answer) => asked.some((pending) => pending.id === answer.id)))
      throw new DocentError('invalid', 'That task has not asked for this answer.');
    const startsSession = answers.length > 0 ? 'never' : contextId ? 'if-missing' : 'always';
    return { ...turn, startsSession, session: { id, principal: { ...turn.session.principal, chain } } };
  }

  async function send(
    { message, configuration }: SendMessageRequest,
    show?: (update: StreamResponse) => void,
  ): Promise<Task> {
    if (configuration?.taskPushNotificationConfig) return noPush();
    const turn = await read(message);
    if (!('session' in turn)) {
      show?.({ payload: { $case: 'task', value: workingTask(turn) } });
      return turn;
    }
    const events: AgentEvent[] = [];
    let ids!: TaskIds;
    let isWriting = false;
    const onOpen: TurnRequest['onOpen'] = (exchange) => {
      ids = taskIdsOf(turn.session.id, exchange);
      show?.({ payload: { $case: 'task', value: workingTask(ids) } });
    };
    await runTurn(services, { ...turn, streaming: Boolean(show), onOpen }, (event) => {
      if (!event.partial) events.push(event);
      const [fragment, statusText] = [event.partial && textOf(event), statusTextOf(event)];
      if (fragment) show?.(answerUpdate(ids, fragment, { append: isWriting, lastChunk: false }));
      else if (statusText) show?.(statusUpdate(workingTask(ids, statusText)));
      isWriting = Boolean(fragment);
    });
    return endedTask(ids, events);
  }

  /** The turn runs at its own pace, however slowly the caller reads. */
  async function* sendStreaming(request: SendMessageRequest): AsyncGenerator<StreamResponse, void> {
    const updates = new PassThrough({ objectMode: true });
    const sending = send(request, (update) => updates.write(update));
    const end = (): void => void updates.end();
    sending.then(end, end);
    yield* updates;
    yield* lastUpdates(await sending);
  }

  async function* subscribe({ id }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void> {
    let { task } = await find(id);
    if (!isWorking(task) && !isPaused(task)) throw new UnsupportedOperationError('That task has ended. Use GetTask.');
    yield { payload: { $case: 'task', value: task } };
    while (isWorking(task)) {
      await sleep(POLL_INTERVAL);
      if (signal.aborted) return;
      ({ task } = await find(id));
    }
    yield* lastUpdates(task);
  }

  async function cancel({ id }: CancelTaskRequest): Promise<Task> {
    let { task, exchange } = await find(id);
    if (isWorking(task)) {
      await sessions.cancel({ principal, id: task.contextId });
      ({ task, exchange } = await find(id));
    }
    if (!isWorking(task) && exchange.pauses.length > 0) {
      // A turn that is stopped as soon as it has opened declines the calls, and asks the model nothing.
      const stop = new AbortController();
      const noes = exchange.pauses.map(({ id, consent }) =>
        consent ? consentAnswer(id, undefined) : approvalAnswer(id, false),
      );
      const turn = { ...turnOf(task.contextId, noes), signal: stop.signal, onOpen: () => stop.abort() };
      await runTurn(services, turn, () => {});
      ({ task } = await find(id));
    }
    if (isWorking(task) || task.status?.state === TaskState.TASK_STATE_CANCELED) return task;
    throw new TaskNotCancelableError('That task has ended.');
  }

  const explained = <T>(work: Promise<T>): Promise<T> => work.catch((error: unknown) => Promise.reject(explain(error)));
  async function* explainedStream(updates: AsyncGenerator<StreamResponse, void>): AsyncGenerator<StreamResponse, void> {
    try {
      yield* updates;
    } catch (error) {
      throw explain(error);
    }
  }

  return {
    getAgentCard: async () => card,
    sendMessage: (request) => explained(send(request)),
    sendMessageStream: (request) => explainedStream(sendStreaming(request)),
    resubscribe: (request) => explainedStream(subscribe(request)),
    getTask: ({ id, historyLength }: GetTaskRequest) => explained(find(id, historyLength).then(({ task }) => task)),
    cancelTask: (request) => explained(cancel(request)),
    listTasks: () => Promise.reject(new UnsupportedOperationError('Tasks are not listed. List the sessions instead.')),
    getAuthenticatedExtendedAgentCard: () => Promise.reject(new ExtendedAgentCardNotConfiguredError()),
    createTaskPushNotificationConfig: noPush,
    getTaskPushNotificationConfig: noPush,
    listTaskPushNotificationConfigs: noPush,
    deleteTaskPushNotificationConfig: noPush,
  };
}

function statusTextOf(event: AgentEvent): string | undefined {
  const { progress } = event.customMetadata ?? {};
  if (progress) return progressText(progress);
  const names = event.turnComplete ? [] : callsOf(event).map(({ name }) => name);
  return names.length > 0 ? `Calling ${[...new Set(names)].join(', ')}` : undefined;
}

function statusUpdate({ id: taskId, contextId, status, metadata }: Task): StreamResponse {
  return { payload: { $case: 'statusUpdate', value: { taskId, contextId, status, metadata } } };
}

function answerUpdate(
  { id: taskId, contextId }: TaskIds,
  text: string,
  place: { append: boolean; lastChunk: boolean },
): StreamResponse {
  const value = { taskId, contextId, artifact: answerArtifact(text), metadata: undefined, ...place };
  return { payload: { $case: 'artifactUpdate', value } };
}

/** The whole answer takes the place of its fragments. */
function lastUpdates(task: Task): StreamResponse[] {
  const texts = task.artifacts.flatMap(({ parts }) => parts.map(({ content }) => String(content?.value)));
  return [...texts.map((text) => answerUpdate(task, text, { append: false, lastChunk: true })), statusUpdate(task)];
}
