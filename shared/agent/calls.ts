// A turn's tool calls: handing them to the call path, recording what became of them, and pausing for the user.

import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import { CONSENT_LIFETIME, type ConsentRequest, ConsentRequiredError } from '../auth/index.ts';
import { GENERATED_ID_PREFIX } from '../models/model.ts';
import { MAX_OUTPUT_BYTES, shapeResult, textForTheUser } from '../models/results.ts';
import {
  clip,
  DocentError,
  type JsonObject,
  jsonBytes,
  KB,
  newUuid,
  now,
  packInOrder,
  runTasks,
} from '../platform/index.ts';
import type { Toolbox } from '../selection/toolbox.ts';
import { log } from '../telemetry/index.ts';
import { approvalSubjectOf } from '../tools/approvals.ts';
import { nameOf, type RefusalReason } from '../tools/audit.ts';
import { type ClearedCall, notRun } from '../tools/call-path.ts';
import { CONFIRMATION_CALL, CREDENTIAL_CALL } from '../tools/reserved-names.ts';
import {
  type Approval,
  type Interrupt,
  type NotRun,
  type Outcome,
  type Progress,
  resultOf,
  type Tool,
} from '../tools/tool.ts';
import { OUTCOME_UNKNOWN, openCalls } from './history.ts';
import { LIMITS } from './limits.ts';
import type { CallStatus, ConfirmationArgs, CredentialArgs, FunctionCall, FunctionResponse } from './protocol.ts';
import type { Pause, PausedCall } from './records.ts';
import { isYes } from './requests.ts';
import type { EventFields, Turn } from './turn.ts';

/** How long a finished call waits for its siblings, so that quick ones share an event and a slow one hides nothing. */
const GROUPING_MS = 250;
const SMALL_RESULT_BYTES = 4 * KB;

interface PlannedCall {
  readonly call: FunctionCall;
  readonly approval?: Approval;
}

interface CallResult {
  readonly response: FunctionResponse;
  readonly status: CallStatus;
  readonly forUser?: string;
  readonly isStopped?: boolean;
  readonly bytes: number;
}

/** Checks the calls in order and runs them together. Each ends with a result, or as one of the turn's pauses. */
export async function runCalls(turn: Turn, toolbox: Toolbox, planned: readonly PlannedCall[]): Promise<void> {
  const { services, principal, serverSessions: sessions, signal } = turn;
  const limit = services.settings.maxToolCalls;
  const cleared: Array<PlannedCall & { tool: Tool; checked: ClearedCall }> = [];
  const refused: CallResult[] = [];
  for (const { call, approval } of planned) {
    const tool = toolbox.find(call.name);
    if (!tool) {
      refused.push(resultFor(turn, call, refuse(turn, call)));
      continue;
    }
    toolbox.keep(call.name);
    const onProgress = (progress: Progress): void => turn.showProgress(call.id, progress);
    // A check can block the instance for a moment, so other requests get their turn after a refusal.
    if (refused.length > 0) await setImmediate();
    const checked =
      ++turn.toolCalls > limit
        ? refuse(turn, call, {
            reason: 'limit',
            words: `this turn has used its ${limit} tool calls. Answer with what you have`,
          })
        : await services.callPath.check({
            session: turn.request.session.id,
            principal,
            tool,
            args: call.args,
            id: call.id,
            approval,
            sessions,
            signal,
            onProgress,
          });
    const needsApproval = checked.status === 'interrupted' && checked.interrupt.type === 'approval';
    const isWrite = needsApproval || (checked.status === 'cleared' && !checked.readOnly);
    if (turn.request.dryRun && isWrite) {
      const recorded = turn.request.dryRun.resultOf(call, { needsApproval });
      refused.push(withheldWrite(turn, call, recorded));
    } else if (checked.status === 'cleared') cleared.push({ call, approval, tool, checked });
    else if (checked.status === 'interrupted') pause(turn, { call, approval, tool }, checked.interrupt);
    else refused.push(resultFor(turn, call, checked));
  }
  addResults(turn, refused);
  const hasWrites = cleared.some(({ checked }) => !checked.readOnly);
  try {
    await turn.makeRoom(Math.min(cleared.length, LIMITS.parallelCalls) * MAX_OUTPUT_BYTES);
    if (hasWrites) await turn.checkpoint();
  } catch (error) {
    refuseCalls(
      turn,
      cleared.map(({ call }) => call),
      'the turn was cut off before this call was sent',
    );
    throw error;
  }

  // Indexed like the calls, so that results are reported in the order that the model asked.
  let finished: CallResult[] = [];
  let timer: NodeJS.Timeout | undefined;
  const report = (): void => {
    clearTimeout(timer);
    timer = undefined;
    addResults(turn, Object.values(finished));
    finished = [];
  };
  const inParallel = cleared.length > LIMITS.parallelCalls && pLimit(LIMITS.parallelCalls);
  async function sendInTurn({ readOnly, send }: ClearedCall, index: number): Promise<Outcome> {
    // The checkpoint saw no cancellation, but this write has waited since.
    if (!readOnly && index >= LIMITS.parallelCalls) await turn.checkLease();
    return send();
  }
  await runTasks(
    cleared.map(({ checked, ...ready }, index) => async () => {
      const { call, tool } = ready;
      const outcome = await turn.timed(
        { kind: tool.server ? 'tool' : 'discovery', label: call.name, callId: call.id },
        inParallel ? () => inParallel(sendInTurn, checked, index) : checked.send,
      );
      if (outcome.status === 'interrupted') return pause(turn, ready, outcome.interrupt);
      const result = withinRoom(turn, resultFor(turn, call, outcome, checked.readOnly));
      finished[index] = { isStopped: turn.isCancelled && outcome.status !== 'done', ...result };
      timer ??= setTimeout(report, GROUPING_MS);
    }),
  );
  report();
  // The next model call may take long, and a write's result cannot be had again.
  if (hasWrites) await turn.checkpoint();
}

/** A write in a dry run. The audit trail says that it did not run, even if the model gets a recorded result. */
function withheldWrite(turn: Turn, call: FunctionCall, response: JsonObject | undefined): CallResult {
  const outcome = refuse(turn, call, { reason: 'dry-run', words: 'this is a dry run, which sends no write' });
  if (!response) return resultFor(turn, call, outcome);
  return withinRoom(
    turn,
    callResult({ id: call.id, name: call.name, response }, 'error' in response ? 'failed' : 'done'),
  );
}

/** For calls that the turn will not hand to the call path, or will not send after all. */
export function refuseCalls(turn: Turn, calls: readonly FunctionCall[], words: string): void {
  addResults(
    turn,
    calls.map((call) => resultFor(turn, call, refuse(turn, call, { reason: 'turn-ended', words }))),
  );
}

function refuse(
  { services, principal, request }: Turn,
  call: FunctionCall,
  refusal?: { reason: RefusalReason; words: string },
): NotRun {
  return services.callPath.refuse({ ...call, principal, session: request.session.id }, refusal);
}

/** A decision that was made under `/approvals` is on record already. */
function recordAnswer(turn: Turn, paused: Pause, { call, approval }: PlannedCall, isYes: boolean): void {
  const { principal, request, decisions } = turn;
  const { audit } = turn.services;
  if (decisions.get(paused.id) || (isYes && paused.approvers)) return;
  const { serverId, tool = call.name } = paused.calls.find(({ id }) => id === call.id) ?? {};
  audit.write(principal, {
    event: paused.consent ? 'consent' : 'approval',
    session: request.session.id,
    callId: call.id,
    approvalId: paused.id,
    server: paused.server,
    serverId,
    tool,
    ...audit.describe(approval?.args ?? call.args),
    decision: isYes ? 'approved' : 'declined',
    approvedBy: isYes && !paused.consent ? nameOf(principal) : undefined,
    outcome: isYes ? undefined : 'not-run',
  });
}

/** A call that has neither a result nor a pause was cut off by a crash. It is never sent again. Says whether there was one. */
export function closeInterruptedCalls(turn: Turn): boolean {
  const waiting = new Set(turn.pauses.flatMap(({ calls }) => calls.map(({ id }) => id)));
  const interrupted = openCalls(turn.events).filter(({ id }) => !waiting.has(id));
  addResults(
    turn,
    interrupted.map(({ id, name }) => callResult({ id, name, response: { error: OUTCOME_UNKNOWN } }, 'unknown')),
  );
  return interrupted.length > 0;
}

/** Closes the pauses that the user or an approver has said no to, or that a new question has left behind. */
export function closeDeclined(turn: Turn): void {
  if (turn.pauses.length === 0) return;
  const { parts, answers } = turn.request.message;
  const open = openCalls(turn.events);
  turn.pauses = turn.pauses.filter((paused) => {
    const answer = answers.find(({ id }) => id === paused.id);
    const { approved = true, by } = turn.decisions.get(paused.id) ?? {};
    if (answer ? isYes(answer) && approved : parts.length === 0) return true;
    const reason = answer ? `${by ?? 'the user'} declined this call` : 'the user went on without allowing this call';
    const calls = waitingCalls(open, paused);
    for (const planned of calls) recordAnswer(turn, paused, planned, false);
    addResults(
      turn,
      calls.map(({ call }) => ({ ...resultFor(turn, call, notRun(reason)), status: 'declined' })),
    );
    return false;
  });
}

/** Takes up the calls that the user has said yes to. Each goes through the whole call path again. */
export async function resumeCalls(turn: Turn, toolbox: Toolbox): Promise<void> {
  const yeses = turn.request.message.answers.filter(isYes);
  if (yeses.length === 0) return;
  const open = openCalls(turn.events);
  const planned: PlannedCall[] = [];
  for (const answer of yeses) {
    const paused = turn.pauses.find(({ id }) => id === answer.id);
    if (!paused) continue;
    // The pause stays, so that nobody has to approve the call a second time.
    const refusal = turn.services.usage.refusal(turn.principal, { toolCalls: planned.length + 1 });
    if (refusal) {
      turn.warnings.push(`${refusal.message} Answer the remaining calls again in ${refusal.retryAfter} s.`);
      continue;
    }
    const calls = waitingCalls(open, paused, turn.decisions.get(paused.id)?.by);
    if (answer.type === 'consent' && !(await completeConsent(turn, { paused, calls }, answer.returnUrl ?? '')))
      continue;
    for (const call of calls) recordAnswer(turn, paused, call, true);
    planned.push(...calls);
    turn.pauses = turn.pauses.filter((other) => other !== paused);
  }
  await runCalls(turn, toolbox, planned);
}

/** A turn that fails shows nobody its new pauses, so none may be left for an approver. */
export function withdrawNewPauses(turn: Turn): void {
  const opened = turn.pauses.filter(({ id }) => !turn.earlierPauses.some((earlier) => earlier.id === id));
  if (opened.length === 0) return;
  const open = openCalls(turn.events);
  const calls = opened.flatMap((paused) => waitingCalls(open, paused)).map(({ call }) => call);
  refuseCalls(turn, calls, 'the turn ended before anyone was asked');
  turn.pauses = turn.pauses.filter((paused) => !opened.includes(paused));
  turn.newApprovals.length = 0;
}

/** The event that ends a paused turn. It asks for everything that is still open. */
export function pauseEvent({ pauses, events, services }: Turn): EventFields {
  const open = new Map(openCalls(events).map((call) => [call.id, call]));
  const requestedToolConfirmations: JsonObject = {};
  const requestedAuthConfigs: JsonObject = {};
  const calls = pauses.flatMap(({ id, server, consent, approvers, calls: [first] }): FunctionCall | [] => {
    const call = open.get(first?.id ?? '');
    if (!call) return [];
    if (consent) {
      const authConfig: CredentialArgs['authConfig'] = {
        authScheme: { type: 'oauth2', description: server },
        credentialKey: consent.provider,
        exchangedAuthCredential: { authType: 'oauth2', oauth2: { authUri: consent.authorizationUri } },
      };
      requestedAuthConfigs[call.id] = authConfig;
      return { id, name: CREDENTIAL_CALL, args: { functionCallId: call.id, authConfig } satisfies CredentialArgs };
    }
    const description = services.settings.config.servers.get(first?.serverId ?? '')?.description;
    const action = `${call.name} may change something on ${server}${description ? ` (${clip(description, 120)})` : ''}.`;
    const toolConfirmation = {
      hint: `${action} ${approvers ? `It needs the approval of ${approvers.join(' or ')}. Have they decided?` : 'Run it?'}`,
      confirmed: false,
    } as const;
    const originalFunctionCall = { ...call, args: first?.args ?? call.args };
    requestedToolConfirmations[call.id] = toolConfirmation;
    return {
      id,
      name: CONFIRMATION_CALL,
      args: { originalFunctionCall, toolConfirmation, approvers } satisfies ConfirmationArgs,
    };
  });
  return {
    content: { role: 'model', parts: calls.map((functionCall) => ({ functionCall })) },
    longRunningToolIds: calls.map(({ id }) => id),
    actions: { requestedToolConfirmations, requestedAuthConfigs },
  };
}

function pause(turn: Turn, { call, tool, approval }: PlannedCall & { tool: Tool }, interrupt: Interrupt): void {
  const { args = call.args } = (interrupt.type === 'approval' ? interrupt : approval) ?? {};
  const paused: PausedCall = {
    id: call.id,
    fingerprint: tool.fingerprint,
    serverId: tool.server?.id,
    tool: tool.definition.name,
    args: args === call.args ? undefined : args,
    approved: approval ? true : undefined,
    approvedBy: approval?.approvedBy,
  };
  const server = tool.server?.name ?? '';
  if (interrupt.type === 'approval') {
    const { approvers } = interrupt;
    const opened = { ...newPause(server, [{ ...paused, approved: undefined, approvedBy: undefined }]), approvers };
    const subject = approvalSubjectOf(tool, turn.services.settings.config);
    turn.pauses.push(opened);
    turn.newApprovals.push({ id: opened.id, sessionId: turn.request.session.id, ...subject, args, approvers });
    return;
  }
  const consent = interrupt.request;
  // Calls that need the same provider share one pause, so that the user consents once.
  const earlier = turn.pauses.find((other) => other.consent?.provider === consent.provider);
  if (earlier) turn.pauses[turn.pauses.indexOf(earlier)] = { ...earlier, calls: [...earlier.calls, paused] };
  else turn.pauses.push(newPause(server, [paused], consent));
}

function newPause(server: string, calls: readonly PausedCall[], request?: ConsentRequest): Pause {
  const consent = request && { ...request, expiresAt: now() + CONSENT_LIFETIME };
  return { id: GENERATED_ID_PREFIX + newUuid(), server, calls, consent };
}

/**
 * Whether the calls may go on. They never do on an answer that could not be read, although the user may hold a token from
 * elsewhere: the answer may have been no. A wrong address leaves the request open, and an expired one is replaced.
 */
async function completeConsent(
  turn: Turn,
  { paused, calls }: { paused: Pause; calls: readonly PlannedCall[] },
  returnUrl: string,
): Promise<boolean> {
  const {
    services: { userCredentials },
    principal,
    signal,
  } = turn;
  const { expiresAt, ...consent } = paused.consent as NonNullable<Pause['consent']>;
  const isExpired = expiresAt <= now();
  try {
    if (isExpired) throw new DocentError('invalid', 'The request for consent has expired.');
    await userCredentials.finalize({ ...consent, principal, returnUrl }, signal);
    return true;
  } catch (error) {
    log.warning('A consent could not be completed.', { error });
    const errorMessage = error instanceof DocentError ? error.message : 'The consent could not be completed.';
    turn.add({ errorCode: 'CONSENT_FAILED', errorMessage });
  }
  if (!isExpired) return false;

  // A request that release 0.1.0 stored has no scopes to ask for again.
  const answer =
    consent.scopes &&
    (await userCredentials
      .providerFor(
        consent,
        principal,
      )({ signal })
      .catch((error: unknown) => error));
  turn.pauses = turn.pauses.filter((other) => other !== paused);
  if (answer instanceof ConsentRequiredError)
    turn.pauses.push(newPause(paused.server, paused.calls, answer.revealRequest()));
  else
    refuseCalls(
      turn,
      calls.map(({ call }) => call),
      'the request for consent expired. Ask the user whether to try again',
    );
  return false;
}

function waitingCalls(
  open: readonly FunctionCall[],
  { id: pauseId, calls, consent }: Pause,
  approver?: string,
): PlannedCall[] {
  return calls.flatMap(({ id, fingerprint, args, approved, approvedBy = approver }) =>
    open
      .filter((call) => call.id === id)
      .map((call) => ({
        call,
        approval:
          !consent || approved
            ? { fingerprint, args: args ?? call.args, approvedBy, id: consent ? undefined : pauseId }
            : undefined,
      })),
  );
}

function resultFor(
  { agent: { model } }: Turn,
  { id, name }: FunctionCall,
  outcome: Exclude<Outcome, { status: 'interrupted' }>,
  readOnly = false,
): CallResult {
  const result = resultOf(outcome, readOnly);
  const { response, attachments } = model.shapeResult?.(result) ?? shapeResult(result);
  const hasFailed = outcome.status === 'done' ? result.isError : outcome.status === 'unknown' && readOnly;
  const files = attachments?.length ? { parts: attachments.map((inlineData) => ({ inlineData })) } : {};
  return callResult(
    { id, name, response, ...files },
    hasFailed ? 'failed' : outcome.status,
    textForTheUser(result) || undefined,
  );
}

function callResult(response: FunctionResponse, status: CallStatus, forUser?: string): CallResult {
  return { response, status, forUser, bytes: jsonBytes([response, forUser]) };
}

/** A small result, such as a receipt, always fits. */
function withinRoom(turn: Turn, result: CallResult): CallResult {
  const room = Math.max(Math.min(LIMITS.eventBytes, LIMITS.turnResultBytes - turn.resultBytes), SMALL_RESULT_BYTES);
  if (result.bytes <= room) {
    turn.resultBytes += result.bytes;
    return result;
  }
  const { id, name } = result.response;
  const error = 'The call ran, but its result was dropped: this turn has no room for so much data.';
  // The few words of a call that did not end well always fit.
  return result.status === 'not-run' || result.status === 'unknown'
    ? result
    : callResult({ id, name, response: { error } }, result.status);
}

/** Adds results as one event, or as several if one document cannot hold them. */
function addResults(turn: Turn, results: readonly CallResult[]): void {
  for (const group of packInOrder(results, { sizeOf: ({ bytes }) => bytes, maxSize: LIMITS.eventBytes })) {
    const forUser = group.flatMap(({ response, forUser }) => (forUser ? [[response.id, forUser]] : []));
    const stopped = group.flatMap(({ response, isStopped }) => (isStopped ? response.id : []));
    turn.add({
      content: { role: 'user', parts: group.map(({ response }) => ({ functionResponse: response })) },
      customMetadata: {
        outcomes: Object.fromEntries(group.map(({ response, status }) => [response.id, status])),
        forUser: forUser.length > 0 ? Object.fromEntries(forUser) : undefined,
        stopped: stopped.length > 0 ? stopped : undefined,
      },
    });
  }
}
