// A turn from start to end: model steps and tool calls alternate until the model answers or the user must.

import { pseudonymOf } from '../auth/index.ts';
import {
  assertSmallDetails,
  assertUsableReply,
  generateCounted,
  type Message,
  type MessagePart,
  readableText,
} from '../models/model.ts';
import { clip, DocentError, now, parseJson, SECOND, untilAborted } from '../platform/index.ts';
import type { Toolbox } from '../selection/toolbox.ts';
import { StoreUnavailableError } from '../store/index.ts';
import { withSpan } from '../telemetry/index.ts';
import { runHook } from '../tools/call-path.ts';
import { instructionOf } from './agents.ts';
import {
  closeDeclined,
  closeInterruptedCalls,
  pauseEvent,
  refuseCalls,
  resumeCalls,
  runCalls,
  withdrawNewPauses,
} from './calls.ts';
import { type FailureCode, failureEvent, TurnFailure } from './failure.ts';
import { eventParts, isQuestion, messagesOf } from './history.ts';
import { type AgentEvent, type AskResponse, askResponseOf, callsOf, type MountSummary, textOf } from './protocol.ts';
import type { TurnRequest } from './requests.ts';
import { correctionOf, readAnswer } from './structured-answer.ts';
import { type AgentServices, type EventFields, type EventSink, Turn } from './turn.ts';

const RECENT_QUESTIONS = 3;
const MAX_CORRECTIONS = 2;

const INCOMPLETE = {
  'output-limit': { errorCode: 'MAX_TOKENS', errorMessage: "The answer was cut short at the model's output limit." },
  'cut-off': { errorCode: 'CUT_OFF', errorMessage: "The model's reply ended early, so the answer may be incomplete." },
} as const;

/** Resolves once the turn is stored, however it ended. It throws only if the turn did not start or was not stored. */
export function runTurn(services: AgentServices, request: TurnRequest, emit: EventSink): Promise<void> {
  const { session, signal } = request;
  const { turnTimeout } = services.settings;
  const attributes = {
    'gen_ai.operation.name': 'invoke_agent',
    'gen_ai.agent.name': session.principal.agent,
    'gen_ai.conversation.id': session.id,
    'user.hash': pseudonymOf(session.principal),
  };
  return withSpan(`invoke_agent ${session.principal.agent}`, { attributes }, async (span) => {
    if (request.credentials) {
      await services.catalog.lendTokens(session.principal, request.credentials, signal).catch((error: unknown) => {
        if (!signal.aborted) throw error;
      });
    }
    if (signal.aborted) throw new DocentError('invalid', 'The turn was stopped before it began.');
    const turn = new Turn(services, request, emit);

    const timeOut = (): void =>
      turn.stop(new TurnFailure('TURN_TIMEOUT', `The turn took longer than ${turnTimeout / SECOND} s.`));
    const timer = setTimeout(timeOut, turnTimeout);
    signal.addEventListener('abort', turn.cancel);
    try {
      const replay = await turn.timed({ kind: 'store', label: 'open session' }, () => turn.open());
      if (replay) return replay.forEach(emit);
      const last = await converse(turn).catch((error: unknown) => {
        // On a busy instance, a step can run out of time before the timer has had its turn.
        if (now() >= turn.deadline) timeOut();
        withdrawNewPauses(turn);
        return failureEvent(turn.signal.aborted ? turn.signal.reason : error);
      });
      await turn.finish(last);
      if (last.errorCode) span.fail(last.errorCode);
    } finally {
      turn.close();
      clearTimeout(timer);
      signal.removeEventListener('abort', turn.cancel);
    }
  });
}

/** Runs a turn as `/ask` does. `watch` sees each event as it happens. */
export async function ask(services: AgentServices, request: TurnRequest, watch?: EventSink): Promise<AskResponse> {
  const events: AgentEvent[] = [];
  let failure: Pick<AskResponse, 'error' | 'errorCode'> | undefined;
  const collect: EventSink = (event) => {
    watch?.(event);
    if (!event.partial) events.push(event);
  };
  await runTurn(services, request, collect).catch((error: unknown) => {
    // What has happened may include a write, whose result the caller must get although it could not be stored.
    if (!(error instanceof StoreUnavailableError) || events.length === 0) throw error;
    failure = { error: error.message, errorCode: 'STORE_UNAVAILABLE' };
  });
  if (failure) return { ...failure, answer: '', sessionId: request.session.id, events };
  const response = { ...askResponseOf(request.session.id, events), dryRun: request.dryRun?.report() };
  return request.responseSchema && response.answer ? { ...response, output: parseJson(response.answer) } : response;
}

/** Gives the turn's last event. */
async function converse(turn: Turn): Promise<EventFields> {
  const hasUnknownOutcomes = closeInterruptedCalls(turn);
  if (turn.wasInterrupted && (hasUnknownOutcomes || !turn.canContinue)) {
    throw new TurnFailure(
      'INTERRUPTED',
      'The first attempt at this request was cut off after a call that may have changed something, so it is not run again.',
    );
  }
  turn.isAtModel = turn.wasInterrupted;
  // A request that goes on from its stored results has had its message read already.
  if (!turn.wasInterrupted) closeDeclined(turn);
  // A paused call must stay among the events.
  if (turn.pauses.length === 0) turn.trimHistory();
  const toolbox = await mountTools(turn);
  if (!turn.wasInterrupted) await resumeCalls(turn, toolbox);

  const { maxSteps } = turn.services.settings;
  const { responseSchema } = turn.request;
  let reported: MountSummary | undefined;
  let correction: Message[] = [];
  let corrections = 0;
  for (let step = 1; ; step++) {
    turn.signal.throwIfAborted();
    if (turn.pauses.length > 0) return pauseEvent(turn);

    const summary = toolbox.summary();
    const mounted = JSON.stringify(summary) === JSON.stringify(reported) ? undefined : summary;
    if (step === 1 && summary.mountedTools === 0 && summary.missing.length > 0)
      turn.warnings.push(
        'The model had no tools of any MCP server, and some servers are missing. The catalog says why.',
      );

    turn.isAtModel = true;
    const reply = await modelStep(turn, toolbox, correction);
    turn.isAtModel = false;
    const calls = callsOf(reply);
    if (calls.length === 0) {
      if (!responseSchema) return { ...reply, customMetadata: { mounted } };
      const { json, fault } = readAnswer(textOf(reply), responseSchema);
      if (reply.errorCode) throw new TurnFailure(reply.errorCode as FailureCode, reply.errorMessage ?? '');
      if (!fault) return { ...withText(reply, json), customMetadata: { mounted } };
      if (++corrections > MAX_CORRECTIONS || step === maxSteps)
        throw new TurnFailure('INVALID_ANSWER', `The model's answer does not fit responseSchema. ${fault}`);
      correction = correctionOf(textOf(reply), fault);
      continue;
    }
    [reported, correction] = [summary, []];
    const destinations = calls.flatMap(({ id, name }) => {
      const tool = toolbox.find(name);
      return tool?.server ? [[id, { server: tool.server.name, tool: tool.definition.name }] as const] : [];
    });
    turn.add({ ...reply, customMetadata: { mounted, calls: Object.fromEntries(destinations) } });

    if (step === maxSteps) {
      refuseCalls(turn, calls, 'the turn reached its limit of steps');
      throw new TurnFailure('STEP_LIMIT', `The model had no answer after ${maxSteps} steps. Try a narrower question.`);
    }
    const planned = calls.map((call) => ({ call }));
    if (turn.request.useTools) await runCalls(turn, toolbox, planned);
    else refuseCalls(turn, calls, 'this turn may use no tools');
  }
}

/** If the text is unchanged, the reply keeps its parts, and so their signatures. */
function withText(reply: EventFields, text: string): EventFields {
  return textOf(reply) === text ? reply : { ...reply, content: { role: 'model', parts: [{ text }] } };
}

async function mountTools(turn: Turn): Promise<Toolbox> {
  const { services, principal, request, signal, toolboxMemory: memory } = turn;
  const questions = turn.events
    .filter(isQuestion)
    .slice(-1 - RECENT_QUESTIONS)
    .map(textOf)
    .reverse();
  const isResuming = request.message.parts.length === 0;
  try {
    turn.toolbox = await turn.timed({ kind: 'discovery', label: 'mount tools' }, () =>
      services.catalog.openToolbox({ principal, questions, isResuming, memory, signal }),
    );
    return turn.toolbox;
  } catch (cause) {
    throw cause instanceof DocentError ? new TurnFailure('DISCOVERY_FAILED', cause.message, { cause }) : cause;
  }
}

async function modelStep(turn: Turn, toolbox: Toolbox, correction: readonly Message[]): Promise<EventFields> {
  const {
    services: { hooks, usage: meter },
    agent: { model, generation },
    request: { useTools, responseSchema, streaming },
    principal,
    signal,
  } = turn;
  await turn.makeRoom();
  const refusal = meter.refusal(principal, { inputTokens: 1 });
  if (refusal) throw refusal;
  const prompt = {
    instruction: instructionOf(turn.agent, useTools ? toolbox.guidance() : ''),
    messages: [...messagesOf(turn), ...correction],
    tools: useTools ? toolbox.tools() : [],
  };
  turn.request.dryRun?.offer(prompt.tools);
  const before = await runHook(hooks.beforeModel?.bind(hooks), () => ({ ...prompt, principal }), signal);
  if (before.deny) throw new TurnFailure('DENIED', `The request was refused: ${before.deny}`);
  const { instruction = prompt.instruction, messages = prompt.messages } = before;

  // Text that has been streamed could not be withheld any more.
  const onText =
    streaming && !hooks.afterModel && !responseSchema ? (text: string): void => turn.showFragment(text) : undefined;
  const reply = await turn.timed({ kind: 'model', label: model.name }, (onRetry) =>
    untilAborted(
      generateCounted(
        model,
        {
          instruction,
          messages,
          tools: prompt.tools,
          generation,
          responseSchema,
          isCorrection: correction.length > 0,
          signal,
          deadline: turn.deadline,
          onText,
          onRetry,
        },
        (counts) => meter.count(principal, counts),
      ),
      signal,
    ),
  );

  for (const { name, reason } of reply.refusedTools ?? [])
    turn.warnings.push(`The model refused the declaration of ${name}, so that tool was left out: ${clip(reason, 200)}`);

  const after = await runHook(
    hooks.afterModel?.bind(hooks),
    () => ({ principal, text: readableText(reply.parts), parts: reply.parts }),
    signal,
  );
  if (after.deny) throw new TurnFailure('DENIED', `The answer was withheld: ${after.deny}`);
  const parts: readonly MessagePart[] =
    after.text === undefined
      ? reply.parts
      : [{ type: 'text', text: after.text }, ...reply.parts.filter(({ type }) => type !== 'text')];
  assertUsableReply(parts);

  const { usage } = reply;
  assertSmallDetails([reply.finishReason, reply.modelVersion, usage]);
  return {
    content: { role: 'model', parts: eventParts(parts) },
    finishReason: reply.finishReason,
    modelVersion: reply.modelVersion,
    usageMetadata: usage && {
      promptTokenCount: usage.input,
      candidatesTokenCount: usage.output,
      thoughtsTokenCount: usage.reasoning,
      cachedContentTokenCount: usage.cachedInput,
      totalTokenCount: usage.total,
    },
    ...(reply.incomplete && INCOMPLETE[reply.incomplete]),
  };
}
