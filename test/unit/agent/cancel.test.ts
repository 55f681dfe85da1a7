import { describe, expect, test, vi } from 'vitest';
import { MINUTE } from '../../../shared/platform/index.ts';
import { FIRESTORE_DOWN } from '../../support/firestore-stand-in.ts';
import { startFront } from '../../support/front.ts';
import { call, clientOf, gate, obedientModel, resultsIn, SESSIONS, startWorld } from './harness.ts';

/** Two instances, and a turn on the first whose model waits at the gate before it calls `save`. */
async function runningTurn({ signal = undefined as AbortSignal | undefined, throughFront = false } = {}) {
  const model = gate();
  const script = async (request) => {
    if (request.contents.at(-1).parts[0].text === 'Call save') await model.pass();
    return obedientModel(request);
  };
  const world = await startWorld({ script, env: { DOCENT_TOOL_POLICY: '*/save=allow' } });
  const sessionId = await world.agent.newSession();
  const other = await world.startInstance();
  const door = throughFront ? clientOf(await startFront(world.agent.url)) : world.agent;
  const turn = door.ask({ question: 'Call save', sessionId }, { signal });
  await model.reached;
  const cancel = (instance = other) => instance.send('POST', `${SESSIONS}/${sessionId}/cancel`);
  const isMarked = () => JSON.stringify([...world.firestore.documents]).includes('cancelled');
  return { ...world, other, gate: model, sessionId, turn, cancel, isMarked };
}

describe('cancelling', () => {
  test.each(['agent', 'other'])('on the instance "%s" ends the turn and frees the session', async (instance) => {
    const world = await runningTurn();
    expect(await world.cancel(world[instance])).toEqual({ status: 200, body: { cancelled: true } });
    expect(await world.turn).toMatchObject({ status: 499, body: { errorCode: 'CANCELLED' } });
    expect((await world.other.ask({ question: 'Next', sessionId: world.sessionId })).body.answer).toBe(
      'You said: Next',
    );
    expect((await world.cancel()).body).toEqual({ cancelled: false });
    expect(world.mcp.calls()).toEqual([]);
  });

  test('is needed behind Cloud Run, where a disconnect stops nothing', async () => {
    const caller = new AbortController();
    const { turn, other, sessionId, cancel } = await runningTurn({ signal: caller.signal, throughFront: true });
    caller.abort();
    await expect(turn).rejects.toThrow();
    expect((await other.ask({ question: 'Next', sessionId })).status).toBe(409);
    await cancel();
    await vi.waitUntil(async () => (await other.ask({ question: 'Next', sessionId })).status === 200, 10_000);
  });

  test('keeps back a write that the model asks for before the turn has looked', async () => {
    const { turn, cancel, gate, mcp, isMarked } = await runningTurn();
    const cancelling = cancel();
    await Promise.race([cancelling, vi.waitUntil(isMarked, { timeout: 20_000, interval: 1 }).catch(() => {})]);
    gate.open();
    const { body } = await turn;
    await cancelling;
    expect(body.errorCode).toBe('CANCELLED');
    expect(resultsIn(body.events).filter(({ error }) => !error.startsWith('Not run'))).toEqual([]);
    expect(mcp.calls()).toEqual([]);
  });

  test('keeps back the writes that wait for their place among the parallel ones', async () => {
    const server = gate();
    const { agent, startInstance, mcp, firestore } = await startWorld({
      tools: [{ name: 'pay', run: () => server.pass().then(() => 'paid') }],
      env: { DOCENT_TOOL_POLICY: '*/pay=allow' },
    });
    const turn = agent.ask({ question: `Call${' pay'.repeat(40)}`, sessionId: 'one', startSession: true });
    await vi.waitUntil(() => mcp.calls().length === 32, 20_000);
    let isStopped = false;
    const cancelling = (await startInstance()).send('POST', `${SESSIONS}/one/cancel`).finally(() => {
      isStopped = true;
    });
    await vi.waitUntil(() => isStopped || JSON.stringify([...firestore.documents]).includes('cancelled'), {
      timeout: 20_000,
      interval: 1,
    });
    server.open();
    await Promise.all([turn, cancelling]);
    expect(mcp.calls()).toHaveLength(32);
  });

  test('gets through although the first looks at the session fail', async () => {
    const { turn, cancel, firestore, isMarked } = await runningTurn();
    let failures = 0;
    firestore.injectFaults(({ method }) =>
      method === 'batchGet' && isMarked() && failures++ < 4 ? FIRESTORE_DOWN : undefined,
    );
    await cancel();
    expect((await turn).body.errorCode).toBe('CANCELLED');
  });

  test("reaches nobody else's turn, and no turn whose lease has lapsed", async () => {
    const { other, sessionId, turn, gate, cancel, advance } = await runningTurn();
    expect((await other.send('POST', `/apps/docent/users/bob/sessions/${sessionId}/cancel`)).status).toBe(404);
    advance(2 * MINUTE);
    expect((await cancel()).body).toEqual({ cancelled: false });
    gate.open();
    expect((await turn).status).toBe(200);
  });

  test.each(['agent', 'other'])('follows from deleting the conversation on the instance "%s"', async (instance) => {
    const world = await runningTurn();
    await world[instance].send('DELETE', `${SESSIONS}/${world.sessionId}`);
    expect(await world.turn).toMatchObject({ status: 409, body: { error: expect.stringContaining('deleted') } });
    expect([...world.firestore.documents.keys()].filter((name) => name.includes('/sessions/'))).toEqual([]);
  });

  test('works from the library, in another process', async () => {
    const model = gate();
    const { agent, startInstance } = await startWorld({ script: () => model.pass().then(() => []) });
    const events = agent.docent.run('Wait');
    const collected = (async () => {
      const all = [];
      for await (const event of events) all.push(event);
      return all;
    })();
    await model.reached;
    expect(await (await startInstance()).docent.cancel(events.sessionId)).toBe(true);
    expect((await collected).at(-1)).toMatchObject({ errorCode: 'CANCELLED', turnComplete: true });
  });
});

test('closing stops a running turn, and stores it first', async () => {
  const thinking = gate();
  const { agent, startInstance, model } = await startWorld({
    script: () => thinking.pass().then(() => [call('look_up')]),
  });
  const sessionId = await agent.newSession();
  const asking = agent.ask({ sessionId, question: 'Go' });
  await thinking.reached;
  await agent.docent.close();
  expect((await (await startInstance()).session(sessionId)).events.at(-1).errorCode).toBe('CANCELLED');
  expect([(await asking).body.errorCode, model.requests.length]).toEqual(['CANCELLED', 1]);
});
