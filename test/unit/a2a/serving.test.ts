import { Message } from '@a2a-js/sdk';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { answersInWords } from '../../../shared/api/a2a/messages.ts';
import { pauseCode } from '../../../shared/connectors/a2a/conventions.ts';
import { gate, SESSIONS, startWorld } from '../agent/harness.ts';
import { ANN, BACKEND, calling, FIN, SAM, startCompany } from '../company/world.ts';
import { a2aOf, codeIn, said, wordsOf } from './support.ts';

const CARD = '/.well-known/agent-card.json';
const REFUND = calling(['orders_refund', { amount: 5 }]);
const refunds = ({ audit }) => audit.filter(({ tool, outcome }) => tool === 'refund' && outcome === 'done');

async function startSlowWorld() {
  const held = gate();
  const world = await startWorld({ tools: [{ name: 'slow', annotations: { readOnlyHint: true }, run: held.pass }] });
  return { ...world, held, here: a2aOf(world.agent), there: a2aOf(await world.startInstance()) };
}

test('each agent has a card for those who may use it, and it names no tool', async () => {
  const agents = { docent: {}, support: { description: 'Helps.', examples: ['Where is it?'], who: SAM } };
  const { as } = await startCompany({ config: { agents } });
  const { url } = as(SAM);
  const { body } = await as(SAM).send('GET', `/apps/support${CARD}`, undefined, { headers: { 'a2a-version': '1.0' } });
  expect(body.supportedInterfaces.map((each) => [each.url, each.protocolVersion])).toEqual([
    [`${url}/apps/support/a2a`, '1.0'],
    [`${url}/apps/support/a2a`, '0.3'],
  ]);
  expect(body.skills).toMatchObject([{ description: 'Helps.', examples: ['Where is it?'] }]);
  expect(JSON.stringify(body)).not.toMatch(/orders|refund|wiki/);
  expect((await as(ANN).send('GET', CARD)).body).toMatchObject({ url: `${url}/a2a`, protocolVersion: '0.3.0' });
  const behindTls = await as(ANN).send('GET', CARD, undefined, { headers: { 'x-forwarded-proto': 'https' } });
  expect(behindTls.body.url).toBe(`${url.replace('http', 'https')}/a2a`);
  expect((await as(ANN).send('GET', `/apps/support${CARD}`)).status).toBe(404);
  expect((await a2aOf(as(ANN), '/apps/support/a2a').open('SendMessage', said('Hi'))).status).toBe(404);
  for (const [method, path] of [
    ['GET', CARD],
    ['POST', '/a2a'],
  ])
    expect((await as(ANN).send(method, path, undefined, { headers: { authorization: '' } })).status).toBe(401);
});

test('a context is a session, and its tasks are read from any instance until it is deleted', async () => {
  const { agent, here, there, model } = await startSlowWorld();
  const first = await here.send('One');
  const second = await there.send('Two', { contextId: first.contextId });
  expect(JSON.stringify(model.requests[1].contents)).toContain('You said: One');
  expect(await there.get(first.id)).toMatchObject({
    ...first,
    history: [{ role: 'ROLE_USER' }, { role: 'ROLE_AGENT' }],
  });
  expect([first, await here.get(second.id)].map(wordsOf)).toEqual(['You said: One', 'You said: Two']);
  await expect(here.send('More', { taskId: first.id })).rejects.toThrow('waits for no input');
  expect((await here.rpc('CancelTask', { id: first.id })).error.code).toBe(-32002);
  expect((await here.rpc('GetTask', { id: first.id.replace(/^0/, '1') })).error.code).toBe(-32001);

  await agent.send('DELETE', `${SESSIONS}/${first.contextId}`);
  await here.send('Anew', { contextId: first.contextId });
  expect((await there.rpc('GetTask', { id: first.id })).error.code).toBe(-32001);
});

test("a task is its owner's alone, and a delegate names the user", async () => {
  const world = await startCompany();
  const task = await a2aOf(world.as(BACKEND, SAM)).send(REFUND);
  expect(refunds(world)).toMatchObject([{ via: 'a2a', person: SAM }]);
  for (const other of [world.as(SAM), world.as(BACKEND, ANN), world.as(ANN, SAM)])
    for (const method of ['GetTask', 'CancelTask'])
      expect((await a2aOf(other).rpc(method, { id: task.id })).error.code).toBe(-32001);
});

test('a stream shows the calls, and ends with the whole answer', async () => {
  const { here } = await startSlowWorld();
  const frames = await (await here.start('SendStreamingMessage', said('Call look_up'))).all();
  expect(frames[1].statusUpdate.status.message.parts).toEqual([{ text: 'Calling look_up' }]);
  expect(frames.slice(-2)).toMatchObject([
    { artifactUpdate: { lastChunk: true, artifact: { parts: [{ text: '[{"output":"found 0"}]' }] } } },
    { statusUpdate: { status: { state: 'TASK_STATE_COMPLETED' } } },
  ]);
});

test('another instance sees a task work, and cancels it', async () => {
  const { here, there, held } = await startSlowWorld();
  const { task, all } = await here.start('SendStreamingMessage', said('Call slow'));
  await held.reached;
  expect((await there.get(task.id)).status.state).toBe('TASK_STATE_WORKING');
  expect((await there.open('SendMessage', said('Hi', { contextId: task.contextId }))).status).toBe(409);
  await there.rpc('CancelTask', { id: task.id });
  expect((await all()).at(-1).statusUpdate.status.state).toBe('TASK_STATE_CANCELED');
  expect((await there.get(task.id)).status.state).toBe('TASK_STATE_CANCELED');
});

test('a task outlives its connection, and a subscriber gets its end', async () => {
  const { here, there, held } = await startSlowWorld();
  const { task, hangUp } = await here.start('SendStreamingMessage', said('Call slow'));
  await held.reached;
  await hangUp();
  const subscription = await there.start('SubscribeToTask', { id: task.id });
  held.open();
  expect((await subscription.all()).at(-1).statusUpdate.status.state).toBe('TASK_STATE_COMPLETED');
});

test('only the exact words answer a pause, and a resent message runs nothing again', async () => {
  const world = await startCompany();
  const ann = a2aOf(world.as(ANN));
  const paused = await ann.send(REFUND, { messageId: 'question' });
  expect(paused.status.state).toBe('TASK_STATE_INPUT_REQUIRED');
  expect(await ann.send(REFUND, { messageId: 'question' })).toEqual(paused);
  await expect(ann.send('Other', { messageId: 'question' })).rejects.toThrow('messageId has been used');
  const code = codeIn(paused);
  for (const words of ['yes', 'approve', `do not approve ${code}`, `approve ${code}?`, `approve ${code}\nor not`])
    expect((await ann.send(words, { taskId: paused.id })).status).toEqual(paused.status);
  const fromDocent = { taskId: paused.id, metadata: { docent_chain: ['a', 'b'] } };
  expect((await ann.send(`approve ${code}`, fromDocent)).status).toEqual(paused.status);
  expect(refunds(world)).toEqual([]);

  const approve = (messageId) => ann.send(` Approve ${code.toUpperCase()}\r\n`, { messageId, taskId: paused.id });
  const done = await approve('answer');
  expect(done).toMatchObject({ id: paused.id, status: { state: 'TASK_STATE_COMPLETED' } });
  expect(await approve('answer')).toEqual(done);
  await expect(approve('again')).rejects.toThrow('only once');
  expect(refunds(world)).toHaveLength(1);
});

test('no text without the code is an answer', () => {
  const asked = [{ type: 'approval', id: 'pause' }];
  const word = fc.oneof(fc.constantFrom('approve', 'decline', 'consent', 'yes', '\n', '0123abcd'), fc.string());
  const read = (text) => answersInWords(Message.fromJSON({ parts: [{ text }] }), asked);
  fc.assert(
    fc.property(fc.array(word, { maxLength: 4 }), (words) => read(words.join(' ')) === undefined),
    { seed: 1 },
  );
  expect(read(`decline ${pauseCode('pause')}`)).toMatchObject([
    { functionResponse: { response: { confirmed: false } } },
  ]);
  expect(read(`consent ${pauseCode('pause')} https://example.com`)).toBeUndefined();
});

test('the asker cannot answer for an approver', async () => {
  const world = await startCompany();
  const ann = a2aOf(world.as(ANN));
  const paused = await ann.send(calling(['orders_refund', { amount: 500 }]));
  const { id, name } = paused.status.message.parts[1].data;
  const yes = said('', { taskId: paused.id, parts: [{ data: { id, name, response: { confirmed: true } } }] });
  expect((await ann.open('SendMessage', yes)).status).toBe(403);
  await expect(ann.send(`approve ${codeIn(paused)}`, { taskId: paused.id })).rejects.toThrow('cannot approve your own');
  await world.as(FIN).send('POST', `/approvals/${id}`, { approve: true });
  expect(wordsOf((await ann.rpc('SendMessage', yes)).result.task)).toContain('refunded 500');
  expect(refunds(world)).toMatchObject([{ approvedBy: FIN }]);
});

test('a pause ends unrun when its task is cancelled, or the conversation goes on', async () => {
  const world = await startCompany();
  const ann = a2aOf(world.as(ANN));
  const [cancelled, left] = [await ann.send(REFUND), await ann.send(REFUND)];
  expect((await ann.rpc('CancelTask', { id: cancelled.id })).result.status.state).toBe('TASK_STATE_CANCELED');
  expect(world.model.requests).toHaveLength(2);
  await ann.send('Never mind', { contextId: left.contextId });
  expect((await ann.get(left.id)).status.state).toBe('TASK_STATE_CANCELED');
  for (const task of [cancelled, left])
    await expect(ann.send(`approve ${codeIn(task)}`, { taskId: task.id })).rejects.toThrow('not waiting');
  expect((await world.as(ANN).send('GET', '/approvals')).body.approvals).toEqual([]);
  expect(refunds(world)).toEqual([]);
});

test('a limit and a bad request each say what is wrong', async () => {
  const { as } = await startCompany({ config: { limits: { user: { turnsPerMinute: 1 } } } });
  const ann = a2aOf(as(ANN));
  await expect(ann.send(' ')).rejects.toThrow('empty');
  await expect(ann.send('Hi', { role: 'ROLE_AGENT' })).rejects.toThrow('role');
  await expect(ann.send('Hi', { messageId: '' })).rejects.toThrow('messageId');
  await expect(ann.send('', { parts: [{ url: 'https://example.com/a', mediaType: 'image/png' }] })).rejects.toThrow(
    'fetches no files',
  );
  await expect(ann.send('Hi', { metadata: { docent_chain: [...'abcdef'] } })).rejects.toThrow('at most 5 agents');
  expect((await as(ANN).send('POST', '/a2a', '{')).body.error.code).toBe(-32700);
  expect((await as(ANN).send('POST', '/a2a', {}, { headers: { 'a2a-version': '2.0' } })).body.error.code).toBe(-32009);
  await ann.send('Hi');
  for (const method of ['SendMessage', 'SendStreamingMessage']) {
    const response = await ann.open(method, said('Hi'));
    expect([response.status, response.headers.get('retry-after')]).toEqual([429, '60']);
  }
});

test('a mistyped code leaves the task waiting, and an approval that is sent again later gets its first result', async () => {
  const { agent, model, mcp } = await startWorld();
  const a2a = a2aOf(agent);
  const { id, contextId, status } = await a2a.send('Call save');
  expect(await a2a.send('approve 00000000', { contextId })).toMatchObject({ id, status });
  expect(model.requests).toHaveLength(1);

  const approval = said(`approve ${codeIn({ status })}`, { contextId });
  const { result } = await a2a.rpc('SendMessage', approval);
  await a2a.send('Hello', { contextId });
  expect((await a2a.rpc('SendMessage', approval)).result).toEqual(result);
  expect(mcp.calls()).toHaveLength(1);
});
