// What `docent doctor` asks of a running agent and its model. No request here can call a tool.

import { type AgentEvent, cancelTurn, textOf } from '../../../shared/agent/protocol.ts';
import type { CatalogView } from '../../../shared/discovery/views.ts';
import { isFaultOfTheSet } from '../../../shared/models/refused-tools.ts';
import {
  deferred,
  messageOf,
  now,
  packInOrder,
  SECOND,
  untilAborted,
  waitAtMost,
} from '../../../shared/platform/index.ts';
import { type Finding, healthOf } from '../../deploy/doctor.ts';
import { OFFLINE_MODEL } from '../../local/model/index.ts';
import type { AgentClient } from '../agent-client.ts';
import { CliError } from '../errors.ts';
import { counted, note } from '../terminal.ts';

type Result = Omit<Finding, 'check'>;

interface Trial {
  readonly client: AgentClient;
  readonly signal: AbortSignal;
}

const BATCH_SIZE = 128;
const FREE_REQUESTS_A_MINUTE = 5;
/** A turn should end within 2 s of being cancelled. The rest is for the network. */
const SLOWEST_CANCEL_MS = 10 * SECOND;

const SHORT_QUESTION = 'Say hello in one sentence.';
const LONG_QUESTION = 'Count slowly to 900, one number on each line.';

const TURNS: ReadonlyArray<readonly [string, (trial: Trial, sessionId: string) => Promise<Result>]> = [
  ['Turn', tryTurn],
  ['Streaming', tryStreaming],
  ['Cancel', tryCancel],
];

/** Gives each finding as it is made. It ends early if the model cannot answer at all, or once `signal` aborts. */
export async function* tryAgent(
  client: AgentClient,
  { checksServers, signal }: { readonly checksServers: boolean; readonly signal: AbortSignal },
): AsyncGenerator<Finding> {
  const trial = { client, signal };
  const known = await untilAborted(Promise.all([client.info(), client.catalog()]), signal).catch(failureOf);
  if (signal.aborted) return;
  if (!Array.isArray(known)) return yield { check: 'Agent', ...known };
  const [{ model, isOperator }, catalog] = known;
  if (checksServers) yield* catalogFindings(catalog);

  const names = catalog.servers.flatMap(({ tools }) => tools.map(({ name }) => name));
  const batches = isOperator ? packInOrder(names, { sizeOf: () => 1, maxSize: BATCH_SIZE }) : [];
  announce(model, TURNS.length + batches.length);
  if (model === OFFLINE_MODEL) {
    const detail = 'only the offline model answers here, so the checks below say nothing of Gemini';
    yield { check: 'Model', status: 'warning', detail, fix: 'Set GEMINI_API_KEY, and run docent doctor again.' };
  }

  for (const [check, run] of TURNS) {
    const findings = await inNewSession(client, check, (sessionId) => run(trial, sessionId));
    if (signal.aborted) return yield* findings.slice(1);
    yield* findings;
    if (run === tryTurn && findings[0].status === 'failed') return;
  }
  if (isOperator) yield* offerTools(trial, batches);
  else yield { check: 'Tools', status: 'warning', detail: 'not checked', fix: 'Ask for a place in DOCENT_OPERATORS.' };
}

function announce(model: string, requests: number): void {
  const more = 'and more only if one is refused';
  note(`About to make ${counted(requests, 'model request')} to ${model}, ${more}. No tool will be called.`);
  if (model !== OFFLINE_MODEL)
    note(`Past a free key's ${FREE_REQUESTS_A_MINUTE} requests a minute, each waits its turn.`);
}

function failureOf(error: unknown): Result {
  return { status: 'failed', detail: messageOf(error), fix: error instanceof CliError ? error.remedy : undefined };
}

function catalogFindings({ problems, warnings = [], servers }: CatalogView): Finding[] {
  return [
    ...problems.map((detail): Finding => ({ check: 'Discovery', status: 'failed', detail })),
    ...warnings.map((detail): Finding => ({ check: 'Settings', status: 'warning', detail })),
    ...servers.flatMap((server): Finding[] => [
      { check: `Server ${server.name}`, ...healthOf(server) },
      ...server.leftOut.map(
        ({ tool, reason }): Finding => ({
          check: `Tool ${tool} of ${server.name}`,
          status: 'warning',
          detail: `left out: ${reason}`,
        }),
      ),
    ]),
  ];
}

/** The check's own finding, and another if its session could not be deleted. */
async function inNewSession(
  client: AgentClient,
  check: string,
  work: (sessionId: string) => Promise<Result>,
): Promise<[Finding, ...Finding[]]> {
  const session = await client.createSession().catch(failureOf);
  if (!('id' in session)) return [{ check, ...session }];
  const finding = { check, ...(await work(session.id).catch(failureOf)) };
  try {
    await client.deleteSession(session.id);
    return [finding];
  } catch (error) {
    const detail = `the session ${session.id} is left until it expires: ${messageOf(error)}`;
    return [finding, { check: 'Clean-up', status: 'warning', detail }];
  }
}

/** Runs a turn to its last event, whatever that says. */
async function runTurn(
  { client, signal }: Trial,
  request: { readonly sessionId: string; readonly text: string; readonly streaming: boolean; onPiece?(): void },
): Promise<AgentEvent> {
  const { sessionId, text, streaming } = request;
  for await (const event of client.run({ sessionId, parts: [{ text }], streaming, useTools: false, signal })) {
    if (event.partial && textOf(event)) request.onPiece?.();
    if (event.turnComplete) return event;
  }
  throw new Error('the reply broke off before the turn had ended');
}

function turnFailure({ errorCode, errorMessage }: AgentEvent): Result | undefined {
  return errorCode ? { status: 'failed', detail: `${errorMessage} (${errorCode})` } : undefined;
}

function secondsSince(start: number): string {
  return `${((now() - start) / SECOND).toFixed(1)} s`;
}

async function tryTurn(trial: Trial, sessionId: string): Promise<Result> {
  const start = now();
  const last = await runTurn(trial, { sessionId, text: SHORT_QUESTION, streaming: false });
  return (
    turnFailure(last) ?? {
      status: 'ok',
      detail: `${last.modelVersion ?? 'the model'} answered in ${secondsSince(start)}`,
    }
  );
}

async function tryStreaming(trial: Trial, sessionId: string): Promise<Result> {
  let pieces = 0;
  const last = await runTurn(trial, { sessionId, text: SHORT_QUESTION, streaming: true, onPiece: () => pieces++ });
  const result: Result =
    pieces > 0
      ? { status: 'ok', detail: `the answer came in ${counted(pieces, 'piece')}` }
      : { status: 'warning', detail: 'the answer came only as a whole, as it does with an afterModel hook' };
  return turnFailure(last) ?? result;
}

async function tryCancel(trial: Trial, sessionId: string): Promise<Result> {
  let isOver = false;
  const { promise: begun, resolve: onPiece } = deferred();
  const turn = runTurn(trial, { sessionId, text: LONG_QUESTION, streaming: true, onPiece }).finally(() => {
    isOver = true;
  });
  // A model that is still thinking, or waiting out a rate limit, is stopped as well.
  await waitAtMost(Promise.race([begun, turn]), SECOND);
  const start = now();
  const cancel = (): Promise<{ cancelled: boolean }> => trial.client.cancel(sessionId);
  const [last] = await Promise.all([turn, cancelTurn(cancel, () => isOver)]);
  const isLate = now() - start > SLOWEST_CANCEL_MS;
  const detail = `the turn ended ${secondsSince(start)} after it was cancelled`;
  if (last.errorCode === 'CANCELLED') return { status: isLate ? 'warning' : 'ok', detail };
  if (isLate) return { status: 'failed', detail: `cancelling had no effect: ${detail}` };
  return turnFailure(last) ?? { status: 'warning', detail: 'not shown, since the model had finished first' };
}

async function* offerTools({ client, signal }: Trial, batches: readonly string[][]): AsyncGenerator<Finding> {
  const total = batches.flat().length;
  const queue = [...batches];
  let taken = 0;
  for (const batch of queue) {
    const answer = await client.checkTools(batch, signal).catch(failureOf);
    if (signal.aborted) return;
    if (!('offered' in answer))
      return yield { check: 'Tools', ...answer, detail: `stopped after ${taken} of ${total}: ${answer.detail}` };
    const { offered, refused } = answer;
    taken += offered.length - refused.length;
    // A turn mounts far fewer tools than a batch holds, so a batch that is too much says nothing against them.
    const again = refused.filter(({ reason }) => isFaultOfTheSet(reason) && refused.length < batch.length);
    if (again.length > 0) queue.push(again.map(({ name }) => name));
    for (const { name, reason } of refused.filter((tool) => !again.includes(tool))) {
      const fix = "Turns go on without it. Simplify its input schema on the tool's server.";
      yield { check: `Tool ${name}`, status: 'failed', detail: `refused by the model: ${reason}`, fix };
    }
    for (const name of batch.filter((each) => !offered.includes(each)))
      yield { check: `Tool ${name}`, status: 'warning', detail: 'not offered, since it is no longer served' };
  }
  if (total === 0) return yield { check: 'Tools', status: 'warning', detail: 'the catalog has none to offer' };
  yield { check: 'Tools', status: taken === total ? 'ok' : 'warning', detail: `the model takes ${taken} of ${total}` };
}
