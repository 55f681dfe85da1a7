import { describe, expect, test, vi } from 'vitest';
import { turnsOf } from '../../../functions/agent/web/chat/transcript.ts';
import { googleError } from '../../../infra/local/loopback.ts';
import { DAY, MINUTE } from '../../../shared/platform/index.ts';
import { FIRESTORE_DOWN } from '../../support/firestore-stand-in.ts';
import { overFreeLimit } from '../../support/scripted-model.ts';
import { framesOf, gate, obedientModel, resultsIn, runBody, SESSIONS, startWorld } from './harness.ts';

/** A world whose model waits at the gate when it is asked to. */
async function gatedWorld(env = {}) {
  const model = gate();
  const script = async (request) => {
    if (request.contents.at(-1).parts[0].text === 'Wait') await model.pass();
    return obedientModel(request);
  };
  const world = await startWorld({ script, env });
  return { ...world, gate: model, sessionId: await world.agent.newSession() };
}

const textsOf = ({ events }) => events.map((event) => event.content?.parts[0].text ?? event.errorCode);
const storedEvents = ({ documents }) => [...documents.keys()].filter((name) => name.includes('/events/'));

describe('the lease', () => {
  test('gives a second caller 409, on any instance', async () => {
    const { agent, startInstance, gate, sessionId } = await gatedWorld();
    const first = agent.ask({ question: 'Wait', sessionId });
    await gate.reached;
    const other = await startInstance();
    expect((await other.ask({ question: 'Me too', sessionId })).status).toBe(409);
    expect((await agent.send('POST', '/run_sse', runBody(sessionId, 'Me too'))).status).toBe(409);
    expect((await other.send('PATCH', `${SESSIONS}/${sessionId}`, { stateDelta: { a: 1 } })).status).toBe(409);
    gate.open();
    expect((await first).status).toBe(200);
    expect(textsOf(await other.session(sessionId))).toEqual(['Wait', 'You said: Wait']);
  });

  test('expires, and fences the instance that held it', async () => {
    const { agent, startInstance, gate, sessionId, advance } = await gatedWorld();
    const stalled = agent.ask({ question: 'Wait', sessionId });
    await gate.reached;
    advance(2 * MINUTE);
    expect((await (await startInstance()).ask({ question: 'Next', sessionId })).status).toBe(200);
    gate.open();
    expect((await stalled).status).toBe(409);
    expect(textsOf(await agent.session(sessionId))).toEqual(['Wait', 'Next', 'You said: Next']);
  });

  test('is renewed while a turn runs', async () => {
    const { agent, gate, sessionId, firestore } = await gatedWorld({ DOCENT_LEASE_TTL: '100ms' });
    const turn = agent.ask({ question: 'Wait', sessionId });
    await gate.reached;
    firestore.requests.length = 0;
    await vi.waitUntil(() => firestore.requests.filter(({ method }) => method === 'commit').length > 1, 10_000);
    gate.open();
    expect((await turn).status).toBe(200);
  });

  test.each([FIRESTORE_DOWN, 'lose-reply'])('outlasts a renewal that fails %#', async (fault) => {
    const { agent, gate, sessionId, firestore } = await gatedWorld({ DOCENT_LEASE_TTL: '100ms' });
    const turn = agent.ask({ question: 'Wait', sessionId });
    await gate.reached;
    let refused = 0;
    firestore.injectFaults(({ method }) =>
      method === 'commit' && refused++ === 0 ? fault : refused <= 4 ? FIRESTORE_DOWN : undefined,
    );
    await vi.waitUntil(() => refused > 4, 10_000);
    gate.open();
    expect((await turn).status).toBe(200);
  });

  test('is freed by a disconnect, which cancels the work', async () => {
    const { agent, gate, sessionId, model } = await gatedWorld();
    const caller = new AbortController();
    const turn = agent.ask({ question: 'Wait', sessionId }, { signal: caller.signal });
    await gate.reached;
    caller.abort();
    await expect(turn).rejects.toThrow();
    await vi.waitUntil(async () => (await agent.ask({ question: 'Next', sessionId })).status === 200, 10_000);
    expect(textsOf(await agent.session(sessionId))).toEqual(['Wait', 'CANCELLED', 'Next', 'You said: Next']);
    expect(model.requests).toHaveLength(2);
  });
});

describe('Idempotency-Key', () => {
  const keyed = { headers: { 'idempotency-key': 'once' } };

  test('returns the first result, on any instance and after later turns', async () => {
    const { agent, startInstance, model } = await startWorld();
    const first = await agent.ask('Call look_up', keyed);
    await agent.ask({ question: 'Later', sessionId: first.body.sessionId });
    expect(await (await startInstance()).ask('Call look_up', keyed)).toEqual(first);
    expect(model.requests).toHaveLength(3);
  });

  test('is refused for a different request, and means nothing to another user', async () => {
    const { agent } = await startWorld();
    await agent.ask('One', keyed);
    expect((await agent.ask('Two', keyed)).status).toBe(422);
    expect((await agent.ask({ question: 'Two', userId: 'other' }, keyed)).body.answer).toBe('You said: Two');
  });

  test('lets a turn run again that failed in passing and changed nothing', async () => {
    const { agent, startInstance, gate } = await gatedWorld();
    expect((await (await startInstance({ DOCENT_TURN_TIMEOUT: '200ms' })).ask('Wait', keyed)).status).toBe(504);
    expect((await agent.ask('Something else', keyed)).status).toBe(422);
    gate.open();
    expect((await agent.ask('Wait', keyed)).status).toBe(200);
  });
});

describe('Firestore', () => {
  test('a warm turn of read-only tools makes three round trips, and one MCP request for each call', async () => {
    const { agent, firestore, mcp } = await startWorld();
    const { sessionId } = (await agent.ask('Call look_up')).body;
    firestore.requests.length = 0;
    mcp.requests.length = 0;
    const body = runBody(sessionId, 'Call look_up look_up', { stateDelta: { 'user:a': 1 } });
    await agent.send('POST', '/run', body, { headers: { 'idempotency-key': 'k' } });
    expect(firestore.requests.map(({ method }) => method)).toEqual(['batchGet', 'commit', 'commit']);
    expect(mcp.methods()).toEqual(['tools/call', 'tools/call']);
  });

  test('instances that take turns each see the whole conversation', async () => {
    const { agent, startInstance, model } = await startWorld();
    const instances = [agent, await startInstance()];
    const sessionId = await agent.newSession();
    for (const turn of [0, 1, 2, 3]) await instances[turn % 2].ask({ question: `Q${turn}`, sessionId });
    const asked = model.requests.at(-1).contents.filter(({ role }) => role === 'user');
    expect(asked.map(({ parts }) => parts[0].text)).toEqual(['Q0', 'Q1', 'Q2', 'Q3']);
  });

  test('when it is down the caller gets 503, and no turn is acknowledged', async () => {
    const { agent, gate, sessionId, firestore } = await gatedWorld({ DOCENT_LEASE_TTL: '1s' });
    const stream = agent.open('POST', '/run_sse', runBody(sessionId, 'Wait'));
    await gate.reached;
    firestore.injectFaults(() => FIRESTORE_DOWN);
    gate.open();
    expect(await agent.ask('Hello')).toEqual({ status: 503, body: { error: expect.stringContaining('Firestore') } });
    const response = await stream;
    expect([response.status, await response.text()]).toEqual([503, expect.not.stringContaining('You said')]);

    firestore.injectFaults();
    expect((await agent.ask({ question: 'Back', sessionId })).status).toBe(200);
  });

  test('a failure after the stream has begun is its last frame', async () => {
    const { agent, firestore } = await startWorld({ env: { DOCENT_LEASE_TTL: '1s' } });
    const sessionId = await agent.newSession();
    firestore.injectFaults(({ body }) => (JSON.stringify(body).includes('turnComplete') ? FIRESTORE_DOWN : undefined));
    const frames = framesOf(await (await agent.open('POST', '/run_sse', runBody(sessionId, 'Call look_up'))).text());
    expect(frames.at(-1)).toEqual({ error: expect.stringContaining('Firestore') });
    expect(frames.filter((frame) => frame.turnComplete)).toEqual([]);
  });

  test('a call with side effects is not sent unless it has been recorded', async () => {
    const { agent, firestore, mcp } = await startWorld({
      env: { DOCENT_TOOL_POLICY: '*/save=allow', DOCENT_LEASE_TTL: '1s' },
    });
    firestore.injectFaults(({ body }) => (JSON.stringify(body).includes('functionCall') ? FIRESTORE_DOWN : undefined));
    expect((await agent.ask('Call save')).status).toBe(503);
    expect(mcp.calls()).toEqual([]);
  });

  test('a commit whose reply is lost counts once', async () => {
    const { agent, firestore } = await startWorld({ env: { DOCENT_TOOL_POLICY: '*/save=allow' } });
    await agent.ask('Warm up');
    let commits = 0;
    firestore.injectFaults(({ method }) => (method === 'commit' && commits++ % 2 === 0 ? 'lose-reply' : undefined));
    const { body } = await agent.ask('Call save');
    const { events } = await agent.session(body.sessionId);
    expect(events.slice(1)).toEqual(body.events);
    expect(resultsIn(events)).toEqual([{ output: 'saved 0' }]);
  });
});

describe("a write's result", () => {
  const KEY = { headers: { 'idempotency-key': 'once' } };

  /** Firestore goes down at the first commit that holds `marker`. */
  async function outageAt(marker: string, { lasts = Infinity, fault = FIRESTORE_DOWN, env = {} }) {
    const world = await startWorld({ env: { DOCENT_TOOL_POLICY: '*/save=allow', ...env } });
    let end: number | undefined;
    world.firestore.injectFaults(({ body }) => {
      if (JSON.stringify(body).includes(marker)) end ??= Date.now() + lasts;
      return Date.now() < end ? fault : undefined;
    });
    return world;
  }

  test.each(['functionCall', 'saved 0', 'turnComplete'])(
    'outlasts a 2 s outage at the commit of %s',
    async (marker) => {
      const { agent, mcp } = await outageAt(marker, { lasts: 2000 });
      const { status, body } = await agent.ask('Call save');
      expect([status, body.answer]).toEqual([200, '[{"output":"saved 0"}]']);
      expect((await agent.session(body.sessionId)).events.slice(1)).toEqual(body.events);
      expect(mcp.calls()).toHaveLength(1);
    },
  );

  test.each([
    ['saved 0', FIRESTORE_DOWN, 'saved 0', 1],
    ['turnComplete', FIRESTORE_DOWN, 'saved 0', 1],
    ['functionCall', FIRESTORE_DOWN, 'Not run: the turn was cut off before', 0],
    ['functionCall', 'lose-reply', 'Not run: the turn was cut off before', 0],
  ])('is told at once, and stored later, if an outage at %s outlasts the lease', async (marker, fault, told, calls) => {
    const { agent, mcp, firestore } = await outageAt(marker, { fault, env: { DOCENT_LEASE_TTL: '1s' } });
    const failed = await agent.ask('Call save', KEY);
    expect(failed).toMatchObject({ status: 503, body: { errorCode: 'STORE_UNAVAILABLE' } });
    expect(JSON.stringify(resultsIn(failed.body.events))).toContain(told);

    firestore.injectFaults();
    const { status, body } = await agent.ask('Call save', KEY);
    expect([status, body.answer]).toEqual([200, expect.stringContaining(told)]);
    expect((await agent.session(body.sessionId)).events.slice(1)).toEqual(body.events);
    expect(mcp.calls()).toHaveLength(calls);
  });

  test('is stored by itself once Firestore is back, for any instance to go on from', async () => {
    const { agent, startInstance, firestore } = await outageAt('saved 0', { env: { DOCENT_LEASE_TTL: '1s' } });
    const { sessionId } = (await agent.ask('Call save', KEY)).body;
    firestore.injectFaults();
    const other = await startInstance();
    await vi.waitFor(async () => expect(resultsIn((await other.session(sessionId)).events)).toHaveLength(1), 15_000);
    expect((await other.ask('Call save', KEY)).body.answer).toContain('saved 0');
  });

  test.each([
    ['a cancelled request', () => googleError(499, 'CANCELLED', 'Cancelled.')],
    ['a garbled reply', () => new Response('<html>')],
  ])('outlasts %s', async (_, fault) => {
    expect((await (await outageAt('saved 0', { lasts: 100, fault })).agent.ask('Call save')).status).toBe(200);
  });

  test('is stored before the model sees it, so that another instance can finish the turn', async () => {
    const dying = gate();
    const script = async (request, index) => {
      if (index === 1) await dying.pass();
      return obedientModel(request);
    };
    const { agent, startInstance, mcp, advance } = await startWorld({
      script,
      env: { DOCENT_TOOL_POLICY: '*/save=allow' },
    });
    const abandoned = agent.ask('Call save', KEY);
    await dying.reached;
    advance(2 * MINUTE);
    const { body } = await (await startInstance()).ask('Call save', KEY);
    expect([body.answer, resultsIn(body.events)]).toEqual(['[{"output":"saved 0"}]', [{ output: 'saved 0' }]]);
    expect(mcp.calls()).toHaveLength(1);
    dying.open();
    expect((await abandoned).status).toBe(409);
  });

  test('counts as stored if its last commit landed, although another turn came before the reply', async () => {
    const { agent, startInstance, firestore } = await startWorld();
    const [sessionId, other] = [await agent.newSession(), await startInstance()];
    let state = 'waiting';
    firestore.injectFaults(({ body }) => {
      if (state === 'done' || !JSON.stringify(body).includes('You said: First')) return undefined;
      if (state === 'overtaking') return FIRESTORE_DOWN;
      state = 'overtaking';
      void other.ask({ question: 'Second', sessionId }).then(() => (state = 'done'));
      return 'lose-reply';
    });
    expect((await agent.ask({ question: 'First', sessionId })).status).toBe(200);
    expect(textsOf(await agent.session(sessionId))).toEqual(['First', 'You said: First', 'Second', 'You said: Second']);
  });
});

describe('lifetime', () => {
  test('a session in use keeps its first events, and expires as a whole 30 days after its last use', async () => {
    const { agent, advance, startInstance } = await startWorld();
    const { sessionId } = (await agent.ask('First')).body;
    for (const question of ['Second', 'Third', 'Fourth']) {
      advance(29 * DAY);
      await agent.ask({ question, sessionId });
    }
    advance(29 * DAY);
    expect((await (await startInstance()).session(sessionId)).events).toHaveLength(8);

    advance(2 * DAY);
    expect((await agent.ask({ question: 'Late', sessionId })).status).toBe(404);
    expect((await agent.send('GET', SESSIONS)).body).toEqual([]);
    expect((await agent.send('POST', `${SESSIONS}/${sessionId}`)).body.events).toEqual([]);
  });

  test('deleting a session deletes its events, however many', async () => {
    const { agent, firestore } = await startWorld();
    const events = Array.from({ length: 4100 }, (_, index) => ({
      author: 'user',
      content: { parts: [{ text: `${index}` }] },
    }));
    expect((await agent.send('POST', `${SESSIONS}/long`, { events })).body.events).toHaveLength(4100);
    expect(await agent.send('DELETE', `${SESSIONS}/long`)).toEqual({ status: 200, body: {} });
    expect([...firestore.documents.keys()].filter((name) => name.includes('/sessions/'))).toEqual([]);
  });

  test('an import that fails halfway leaves no session, and can be tried again', async () => {
    const { agent, firestore } = await startWorld();
    const body = {
      state: { marker: 1 },
      events: Array(500).fill({ author: 'user', content: { parts: [{ text: 'Hi' }] } }),
    };
    firestore.injectFaults((request) => (JSON.stringify(request.body).includes('marker') ? FIRESTORE_DOWN : undefined));
    expect((await agent.send('POST', `${SESSIONS}/copy`, body)).status).toBe(503);
    firestore.injectFaults();
    expect((await agent.send('GET', `${SESSIONS}/copy`)).status).toBe(404);
    expect((await agent.send('POST', `${SESSIONS}/copy`, body)).body.events).toHaveLength(500);
  });

  test('a turn cannot bring back a session that was deleted while it ran', async () => {
    const { agent, gate, sessionId, firestore } = await gatedWorld();
    const turn = agent.ask({ question: 'Wait', sessionId });
    await gate.reached;
    await agent.send('DELETE', `${SESSIONS}/${sessionId}`);
    gate.open();
    expect((await turn).status).toBe(409);
    expect(storedEvents(firestore)).toEqual([]);
  });
});

describe('a request whose model is down after its write', () => {
  async function afterOutage() {
    let isDown = true;
    const world = await startWorld({
      env: { DOCENT_TOOL_POLICY: '*/save=allow' },
      script: (request, ...rest) =>
        isDown && request.contents.at(-1).parts[0].functionResponse
          ? overFreeLimit(3600)
          : obedientModel(request, ...rest),
    });
    const send = () => world.agent.ask('Call save', { headers: { 'idempotency-key': 'key' } });
    const failed = await send();
    expect([failed.status, failed.body.events.at(-1).customMetadata.retryAfter]).toEqual([503, 3600]);
    expect((await send()).status).toBe(503);
    isDown = false;
    return { ...world, send, sessionId: failed.body.sessionId };
  }

  test('goes on from the result when it is sent again, and that answer is then its result', async () => {
    const { send, mcp, model } = await afterOutage();
    const { status, body } = await send();
    expect([status, body.warning, body.answer]).toEqual([200, undefined, expect.stringContaining('output')]);
    expect(body.events.filter(({ turnComplete }) => turnComplete)).toHaveLength(1);
    const asked = model.requests.length;
    expect((await send()).body).toEqual(body);
    expect([mcp.calls().length, model.requests.length, model.refusals]).toEqual([1, asked, []]);
  });

  test('is shown by the playground as one answered turn', async () => {
    const { agent, send, sessionId } = await afterOutage();
    await send();
    const [{ steps, ending }, ...others] = turnsOf((await agent.session(sessionId)).events);
    expect([steps.map(({ kind }) => kind), ending, others]).toEqual([['mounted', 'call', 'text'], 'answered', []]);
  });

  test('goes on too if the model hung until the turn ran out of time', async () => {
    const hung = gate();
    const { agent, startInstance, mcp } = await startWorld({
      env: { DOCENT_TOOL_POLICY: '*/save=allow' },
      async script(request) {
        if (request.contents.at(-1).parts[0].functionResponse) await hung.pass();
        return obedientModel(request);
      },
    });
    const send = (instance) => instance.ask('Call save', { headers: { 'idempotency-key': 'key' } });
    // On a warm instance, so that the write is sure to be made in time.
    const hasty = await startInstance({ DOCENT_TURN_TIMEOUT: '3s' });
    await hasty.ask('Hello');
    expect((await send(hasty)).body.errorCode).toBe('TURN_TIMEOUT');
    hung.open();
    expect([(await send(agent)).status, mcp.calls().length]).toEqual([200, 1]);
  });

  test('keeps its failure once the conversation has gone on', async () => {
    const { agent, send, sessionId, mcp } = await afterOutage();
    await agent.ask({ sessionId, question: 'Hello' });
    const { events } = await agent.session(sessionId);
    expect((await send()).body.errorCode).toBe('MODEL_UNAVAILABLE');
    expect([(await agent.session(sessionId)).events, mcp.calls().length]).toEqual([events, 1]);
  });
});
