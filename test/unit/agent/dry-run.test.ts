import { expect, it } from 'vitest';
import { evalCaseOf } from '../../../shared/agent/eval-case.ts';
import { resultsIn, startWorld } from './harness.ts';

const pay = (paid) => ({ name: 'pay', description: 'Pays.', inputSchema: { type: 'object' }, run: () => paid.push(1) });

it.each([
  ['wait for approval', [], true],
  ['are allowed unasked', [{ tools: '*/*', effect: 'allow' }], false],
])('a dry run sends reads, and no writes that %s', async (_, rules, needsApproval) => {
  const [paid, audit] = [[], []];
  const world = await startWorld({
    config: { rules },
    tools: [{ name: 'wipe', run: () => paid.push(2) }],
    extensions: { tools: [pay(paid)] },
  });
  const agent = await world.startInstance({}, { auditSink: (record) => audit.push(record) });
  const results = [
    { name: 'wipe', args: { item: 9 }, response: { output: 'other' } },
    { name: 'wipe', args: { item: 0 }, response: { output: 'same' } },
    { name: 'look_up', response: { output: 'unused' } },
  ];
  const { body } = await agent.ask({ question: 'Call wipe wipe pay look_up', dryRun: { results } });
  expect(resultsIn(body.events)).toEqual([
    { output: 'same' },
    { output: 'other' },
    { error: 'Not run: this is a dry run, which sends no write.' },
    { output: 'found 3' },
  ]);
  expect([paid, body.pending]).toEqual([[], undefined]);
  expect(body.dryRun.mounted.toSorted()).toEqual(['look_up', 'pay', 'save', 'wipe']);
  expect(body.dryRun.writes).toEqual(
    [true, true, false].map((hadResult) => ({ name: hadResult ? 'wipe' : 'pay', needsApproval, hadResult })),
  );
  expect(audit.filter(({ reason }) => reason === 'dry-run').map(({ outcome }) => outcome)).toEqual(
    Array(3).fill('not-run'),
  );
  expect(JSON.stringify(await agent.session(body.sessionId))).not.toContain('"save"');
});

it('a dry run cannot spend an approval', async () => {
  const { agent } = await startWorld();
  const { sessionId, pending } = (await agent.ask('Call save')).body;
  const approvals = { [pending[0].id]: true };
  expect((await agent.ask({ sessionId, approvals, dryRun: {} })).status).toBe(400);
  expect((await agent.ask({ sessionId, approvals })).body.answer).toContain('saved 0');
});

it("only an operator chooses a dry run's model", async () => {
  const { docent } = (await startWorld()).agent;
  const ask = (model, caller?) => docent.ask({ question: 'Hi', dryRun: { model }, caller });
  expect((await ask('gemini-next')).events.at(-1).modelVersion).toBe('gemini-next');
  await expect(ask('a b')).rejects.toMatchObject({ code: 'invalid' });
  await expect(ask('gemini-next', { id: 'sam', isOperator: false })).rejects.toMatchObject({ code: 'forbidden' });
});

it('a saved case has no result of a call that the question before it left waiting', async () => {
  const { agent } = await startWorld();
  const { sessionId } = (await agent.ask('Call save')).body;
  await agent.ask({ sessionId, question: 'Call look_up' });
  const { conversation } = evalCaseOf(await agent.session(sessionId));
  expect(conversation).toMatchObject([{ intermediate_data: { tool_responses: [{ name: 'look_up' }] } }]);
});
