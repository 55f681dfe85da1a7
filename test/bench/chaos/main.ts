// npm run chaos -- [--turns 1000] [--seed 1]
import { parseArgs } from 'node:util';
import { limitedRunner, runTasks } from '../../../shared/platform/index.ts';
import { Conversation } from './conversation.ts';
import { useGateway } from './editor.ts';
import { startWorld } from './world.ts';

const TURNS_IN_A_CONVERSATION = 10;
const CONVERSATIONS_AT_ONCE = 16;
/** Clients of the gateway for each conversation. Each makes as many calls as a conversation takes turns. */
const GATEWAY_SHARE = 0.25;
/** Each round has a new emulator, since one grows by gigabytes in a long run. */
const TURNS_IN_A_ROUND = 10_000;

type Counts = Record<string, number>;

const sum = (records: Counts[]) =>
  Object.fromEntries(
    Object.keys(records[0]).map((key) => [key, records.reduce((total, record) => total + record[key], 0)]),
  );
const inline = (counts: Counts) =>
  Object.entries(counts)
    .map(([name, count]) => `${name} ${count}`)
    .join(', ');
const forEach = (items, work) =>
  runTasks(
    items.map((item, index) => () => work(item, index)),
    limitedRunner(CONVERSATIONS_AT_ONCE),
  );

async function runRound(turns: number, seed: number) {
  const world = await startWorld(String(seed));
  try {
    const conversations = Array.from(
      { length: Math.ceil(turns / TURNS_IN_A_CONVERSATION) },
      (_, number) => new Conversation(world, number),
    );
    await forEach(conversations, (conversation) => conversation.start());
    const editors = Array.from(
      { length: Math.ceil(conversations.length * GATEWAY_SHARE) },
      (_, index) => conversations.length + index,
    );
    const editing = forEach(editors, (number) => useGateway(world, number, TURNS_IN_A_CONVERSATION));
    await forEach(conversations, async (conversation, index) => {
      const share = Math.min(TURNS_IN_A_CONVERSATION, turns - index * TURNS_IN_A_CONVERSATION);
      for (let turn = 1; turn <= share; turn++) await conversation.takeTurn(turn);
    });
    const gateway = sum(await editing);
    const outcomes = sum(conversations.map(({ tally }) => tally));
    await world.calm();
    const audit = sum(await forEach(conversations, (conversation) => conversation.audit()));
    return {
      work: {
        turns,
        calls: editors.length * TURNS_IN_A_CONVERSATION,
        answered: gateway.answered,
        receipts: world.receipts.size,
      },
      faults: world.faults,
      outcomes,
      failures: {
        'acknowledged events lost': audit.lost,
        'side effects repeated': [...world.payments.values()].filter((count) => count > 1).length,
        'sessions left unusable': audit.unusable + world.refusedHistories.length,
        'wrong answers': audit.wrong + gateway.wrong,
        'cross-user leaks': audit.leaks + gateway.leaks + world.mixedRequests(),
        'receipts lost': audit.lostReceipts,
        'numbers changed': audit.changedNumbers + world.seen.changedNumbers,
        'leaks of server state': world.seen.leaksOfServerState,
      },
    };
  } finally {
    await world.close();
  }
}

/** Prints the totals so far, and says whether they pass. */
function report(rounds: Array<Awaited<ReturnType<typeof runRound>>>) {
  const [work, faults, outcomes, failures] = ['work', 'faults', 'outcomes', 'failures'].map((part) =>
    sum(rounds.map((round) => round[part])),
  );
  console.log(`\n${work.turns} turns, with ${work.receipts} receipts
Faults: ${inline(faults)}
Outcomes: ${inline(outcomes)}
Through the gateway: ${work.answered} of ${work.calls} answered\n`);
  for (const [name, count] of Object.entries(failures)) console.log(`${name}: ${count}`);

  // An agent that failed every turn would do no harm either.
  const mostlyFailed = outcomes.answered < work.turns * 0.7 || work.answered < work.calls * 0.4;
  if (mostlyFailed) console.error('Fewer than 70% of the turns, or 40% of the gateway calls, were answered.');
  return !mostlyFailed && !Object.values(failures).some(Boolean);
}

const { values } = parseArgs({
  options: { turns: { type: 'string', default: '1000' }, seed: { type: 'string', default: '1' } },
});
const [turns, seed] = [Number(values.turns), Number(values.seed)];
if (!Number.isInteger(turns) || turns < 1 || turns > 100_000)
  throw new Error('--turns takes a number from 1 to 100000.');
if (!Number.isInteger(seed)) throw new Error('--seed takes a whole number.');

const rounds = [];
for (let left = turns; left > 0 && !process.exitCode; left -= TURNS_IN_A_ROUND) {
  rounds.push(await runRound(Math.min(left, TURNS_IN_A_ROUND), seed + rounds.length));
  if (!report(rounds)) process.exitCode = 1;
}
