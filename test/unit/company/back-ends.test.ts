import { describe, expect, test } from 'vitest';
import { DAY } from '../../../shared/platform/index.ts';
import { refusal } from '../../support/scripted-model.ts';
import { framesOf, SESSIONS } from '../agent/harness.ts';
import { ANN, BACKEND, calling, companyModel, FIN, OPS, SAM, startCompany } from './world.ts';

describe('responseSchema', () => {
  const responseSchema = { type: 'array', items: { $ref: '#/$defs/n' }, $defs: { n: { type: ['integer', 'null'] } } };
  const answering = (...texts) =>
    startCompany({ script: (_, index) => [{ text: texts[Math.min(index, texts.length - 1)] }] });

  test('reaches the model, and the answer comes parsed, with every digit', async () => {
    const { as, model } = await answering('```json\n[9007199254740993, null]\n```');
    const text = await (await as(ANN).open('POST', '/ask', { question: 'Hi', responseSchema })).text();
    expect(text).toContain('"output":[9007199254740993,null]');
    expect(model.requests[0].generationConfig).toEqual({
      responseMimeType: 'application/json',
      responseJsonSchema: responseSchema,
    });
  });

  test('has the model mend an answer that does not fit, which nobody else sees', async () => {
    const { as, model } = await answering('Sure!', '["1"]', '[1]');
    const frames = framesOf(
      await (await as(ANN).open('POST', '/ask', { question: 'Hi', responseSchema, stream: true })).text(),
    );
    expect(frames.at(-1).output).toEqual([1]);
    expect(JSON.stringify([frames, await as(ANN).session(frames.at(-1).sessionId)])).not.toContain('Sure');
    expect(model.requests[2].contents.at(-1).parts[0].text).toMatch(/does not fit.*integer/);
  });

  test('fails the turn after three answers that do not fit', async () => {
    const { as, model } = await answering('{}');
    const { status, body } = await as(ANN).ask({ question: 'Hi', responseSchema });
    expect([status, body.errorCode, body.answer, body.output, model.requests.length]).toEqual([
      502,
      'INVALID_ANSWER',
      '',
      undefined,
      3,
    ]);
  });

  test.each([{ $ref: 'https://example.com/schema' }, { type: 'strng' }, { description: 'x'.repeat(70_000) }])(
    'that cannot be used is refused %#',
    async (schema) => {
      const { status, body } = await (await answering('1')).as(ANN).ask({ question: 'Hi', responseSchema: schema });
      expect([400, 413]).toContain(status);
      expect(body.error).toContain('responseSchema');
    },
  );
});

describe('attachments', () => {
  const stored = { mimeType: 'application/pdf', uri: 'gs://uploads/in/a b.pdf' };
  const inline = { mimeType: 'Image/PNG', data: 'aGVs\r\nbG8=' };

  test('reach the model, in this turn and the next', async () => {
    const { as, model } = await startCompany();
    const { sessionId } = (await as(BACKEND).ask({ question: 'See', attachments: [inline, stored] })).body;
    await as(BACKEND).ask({ question: 'Again', sessionId });
    expect(model.requests[1].contents[0].parts).toEqual([
      { text: 'See' },
      { inlineData: { mimeType: 'image/png', data: 'aGVsbG8=' } },
      { fileData: { mimeType: 'application/pdf', fileUri: stored.uri } },
    ]);
  });

  test('from Cloud Storage are for delegates and operators, or else for the folders that are named', async () => {
    const { as, startInstance } = await startCompany();
    const narrow = await startInstance({}, { DOCENT_ATTACHMENT_FOLDERS: 'gs://uploads/in' });
    const statusOf = async (client, uri = stored.uri) =>
      (await client.ask({ attachments: [{ ...stored, uri }] })).status;
    expect([await statusOf(as(ANN)), await statusOf(narrow.as(ANN))]).toEqual([403, 200]);
    for (const uri of ['gs://uploads/internal/a', 'gs://uploads/in/../a'])
      expect(await statusOf(narrow.as(BACKEND), uri)).toBe(403);
    expect(await statusOf(as(BACKEND), 'https://example.com/a.pdf')).toBe(400);
  });

  test('that have gone do not fail the conversation for ever', async () => {
    let isGone = false;
    const script = (request) =>
      isGone && JSON.stringify(request).includes('gs://')
        ? { ...refusal(`No such object: ${stored.uri}`), status: 404 }
        : companyModel(request);
    const backend = (await startCompany({ script })).as(BACKEND);
    const { sessionId } = (await backend.ask({ question: 'See', attachments: [stored] })).body;
    isGone = true;
    const codes = [];
    for (let turn = 0; turn < 5; turn++) codes.push((await backend.ask({ question: 'Hi', sessionId })).body.errorCode);
    expect(codes).toEqual(['MODEL_REJECTED', undefined, undefined, undefined, undefined]);
  });
});

test('/ask streams its events, and then its reply', async () => {
  const { as } = await startCompany();
  const response = await as(ANN).open('POST', '/ask', { question: calling('orders_lookup'), stream: true });
  const frames = framesOf(await response.text());
  expect(response.headers.get('content-type')).toContain('text/event-stream');
  expect(frames.some(({ partial }) => partial)).toBe(true);
  expect(frames.slice(-2)).toEqual([
    expect.objectContaining({ turnComplete: true }),
    { answer: '[{"output":"found"}]', sessionId: expect.any(String) },
  ]);
});

test("/ask starts a session under the caller's own id only when told to", async () => {
  const ann = (await startCompany()).as(ANN);
  const request = { question: 'Hi', sessionId: 'ticket/42' };
  expect((await ann.ask(request)).status).toBe(404);
  for (const key of ['a', 'b', 'b'])
    await ann.ask({ ...request, startSession: true }, { headers: { 'idempotency-key': key } });
  expect((await ann.session('ticket%2F42')).events).toHaveLength(4);
});

test("erasing a user deletes their sessions and state with every agent, and nobody else's", async () => {
  const { as, firestore, clock } = await startCompany();
  async function talk(userId, agent, text) {
    await as(BACKEND).send('POST', `/apps/${agent}/users/${userId}/sessions/${text}`, { state: { 'user:note': text } });
    await as(BACKEND).ask({ question: text, userId, agent, sessionId: text });
  }
  await talk(SAM, 'docent', 'PRIVATE-expired');
  clock.time += 31 * DAY;
  await Promise.all([talk(SAM, 'docent', 'PRIVATE'), talk(SAM, 'support', 'PRIVATE'), talk(FIN, 'docent', 'kept')]);
  expect((await as(ANN).send('DELETE', `/users/${SAM}`)).body).toEqual({ sessions: 0 });
  expect((await as(BACKEND).send('DELETE', `/users/${SAM}`)).body).toEqual({ sessions: 3 });
  expect(JSON.stringify([...firestore.documents])).not.toContain('PRIVATE');
  expect((await as(BACKEND).send('GET', `${SESSIONS.replace('user/', `${FIN}/`)}/kept`)).body).toMatchObject({
    state: { 'user:note': 'kept' },
    events: [{}, {}],
  });
});

test('an operator erases a person under every caller', async () => {
  const { as, firestore, audit } = await startCompany();
  await as(SAM).ask('PRIVATE', { headers: { 'idempotency-key': 'k' } });
  await as(BACKEND).ask({ question: 'PRIVATE', userId: SAM.toUpperCase() });
  await as(FIN).ask('kept');
  expect((await as(BACKEND).send('DELETE', `/users/${SAM}?everywhere=true`)).status).toBe(403);
  expect(audit.at(-1)).toMatchObject({ event: 'refusal', reason: 'not-an-operator', action: 'erase-person' });
  expect((await as(OPS).send('DELETE', '/users/User?everywhere=true')).body.error).toContain('would erase them all');
  expect((await as(OPS).send('DELETE', `/users/${SAM}?everywhere=true`)).body).toEqual({ sessions: 2 });
  expect(JSON.stringify([...firestore.documents])).not.toMatch(/PRIVATE|\/requests\//);
  expect((await as(FIN).send('GET', SESSIONS)).body).toHaveLength(1);
  expect(audit.at(-1)).toMatchObject({ event: 'erasure', caller: OPS, user: SAM, sessions: 2 });
});
