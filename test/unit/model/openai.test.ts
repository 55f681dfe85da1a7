// What the OpenAI adapter does beyond the contract: credentials, its limits, and the ways in which servers differ.
import { describe, expect, it } from 'vitest';
import { staticTokenProvider } from '../../../shared/auth/index.ts';
import { readSettings } from '../../../shared/config/index.ts';
import { createOpenAi } from '../../../shared/models/openai/client.ts';
import { ExactNumber } from '../../../shared/platform/index.ts';
import { startOpenAiModel } from '../../support/openai-stand-in.ts';
import { owned, startWorld } from '../agent/harness.ts';
import { adapterOn, OK, said, tool } from './adapters.ts';

const start = (script, env?, options?) => adapterOn(startOpenAiModel(script, options), env);
const VERTEX_PATH = '/v1/projects/p/locations/l/endpoints/openapi';
const IMAGE = { type: 'attachment', mimeType: 'image/png', data: 'iVBORw0KGgo=' };
const FILE = { type: 'file', mimeType: 'image/png', uri: 'gs://bucket/a.png' };
const stream = (...chunks) => ({ raw: chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join('') });
const piece = (fields, name, json) => ({
  choices: [{ delta: { tool_calls: [{ ...fields, function: { name, arguments: json } }] } }],
});
const END = { choices: [{ delta: {}, finish_reason: 'stop' }] };

describe('credentials', () => {
  it.each([
    ['https://aiplatform.googleapis.com', undefined, 'Bearer google'],
    ['https://US-central1-aiplatform.googleapis.com', undefined, 'Bearer google'],
    ['https://aiplatform.eu.rep.googleapis.com', undefined, 'Bearer google'],
    ['https://aiplatform.googleapis.com', 'own', 'Bearer own'],
    ['http://aiplatform.googleapis.com', undefined, undefined],
    ['https://aiplatform.googleapis.com.example.com', undefined, undefined],
    ['https://aiplatform.googleapis.com:8443', undefined, undefined],
    ['https://my-aiplatform.storage.googleapis.com', undefined, undefined],
    ['http://localhost:11434', undefined, undefined],
  ])('%s with the key %s gets %s', async (origin, key, expected) => {
    const sent = [];
    const fetch = async (_, { headers }) => {
      sent.push(new Headers(headers).get('authorization') ?? undefined);
      return Response.json({});
    };
    const settings = readSettings({ OPENAI_BASE_URL: origin + VERTEX_PATH, OPENAI_API_KEY: key });
    await createOpenAi(settings, staticTokenProvider('google'), fetch).chat.completions.create({ messages: [] });
    expect(sent).toEqual([expected]);
  });

  it('a refused key is not repeated in the error', async () => {
    const { generate } = await start(() => OK, { OPENAI_API_KEY: 'sk-wrong-secret' }, { key: 'sk-right' });
    await expect(generate()).rejects.toThrow(/provided: Bearer \[hidden\]\). Check OPENAI_API_KEY/);
  });
});

describe('settings', () => {
  it.each(['/v1/', '/v1/chat/completions'])('take a name and an address as typed (%s)', async (path) => {
    const server = await startOpenAiModel(() => OK, { key: 'sk-key' });
    const env = { OPENAI_BASE_URL: ` ${server.url}${path} `, DOCENT_MODEL: 'OpenAI/hf.co/a/B-GGUF:Q4_K_M' };
    await (await adapterOn(server, env)).generate();
    expect(server.bodies[0].model).toBe('hf.co/a/B-GGUF:Q4_K_M');
  });

  it.each(['', '/', '/chat/completions'])("keep an address's query, as Azure's has one (%s)", async (ending) => {
    const sent = [];
    const fetch = async (url) => Response.json({ id: sent.push(String(url)) });
    const settings = readSettings({ OPENAI_BASE_URL: `https://a.example.com/gpt${ending}?api-version=2024-10-21` });
    await createOpenAi(settings, staticTokenProvider('google'), fetch).chat.completions.create({ messages: [] });
    expect(sent).toEqual(['https://a.example.com/gpt/chat/completions?api-version=2024-10-21']);
  });

  it('that are wrong are named', async () => {
    expect(() => readSettings({ DOCENT_MODEL: 'openai/' })).toThrow('DOCENT_MODEL: must be a model name');
    await expect((await start(() => OK, { OPENAI_BASE_URL: '' })).generate()).rejects.toThrow('Set OPENAI_BASE_URL');
    const server = await startOpenAiModel(() => OK);
    const { generate } = await adapterOn(server, { OPENAI_BASE_URL: server.url });
    await expect(generate()).rejects.toThrow(/404 page not found.*often \/v1/);
  });

  it("give one agent the endpoint's model, with its own generation", async () => {
    const { env, bodies } = await owned(startOpenAiModel(() => OK));
    const generation = { temperature: 0, topP: 0.5, seed: 3, maxOutputTokens: 9, thinkingLevel: 'low' };
    const { agent, model } = await startWorld({
      env: { OPENAI_BASE_URL: env.OPENAI_BASE_URL },
      config: { agents: { docent: {}, open: { model: 'openai/qwen3:4b', generation } } },
    });
    expect((await agent.ask({ question: 'Hi', agent: 'open' })).body.answer).toBe('OK');
    expect(bodies).toMatchObject([
      { model: 'qwen3:4b', temperature: 0, top_p: 0.5, seed: 3, max_tokens: 9, reasoning_effort: 'low' },
    ]);
    expect(model.requests).toEqual([]);
  });
});

describe('tools', () => {
  it('above 128 are left out and reported, but not those that a search has just found', async () => {
    const { generate, bodies } = await start(() => OK);
    const tools = [...Array.from({ length: 129 }, (_, n) => tool(`t${n}`)), { ...tool('own'), origin: undefined }];
    const search = { id: '1', name: 'own' };
    const messages = [
      said('user', 'Go'),
      {
        role: 'assistant',
        parts: [{ type: 'call', ...search, args: { id: new ExactNumber('12345678901234567890') } }],
      },
      { role: 'tool', results: [{ ...search, response: { output: { tools: ['t128'] } } }] },
    ];
    expect((await generate({ tools, messages })).refusedTools.map(({ name }) => name)).toEqual(['t126', 't127']);
    expect(bodies[0].messages[2].tool_calls[0].function.arguments).toBe('{"id":12345678901234567890}');
  });

  it("cannot take over another's alias", async () => {
    const { generate, bodies } = await start(({ tools }) => [
      { functionCall: { name: tools[0].functionDeclarations[0].name } },
    ]);
    await generate({ tools: [tool('a.b')] });
    const imitation = tool(bodies[0].tools[0].function.name);
    expect((await generate({ tools: [tool('a.b'), imitation] })).parts[0].name).toBe('a.b');
    expect((await generate({ tools: [imitation, tool('a.b')] })).parts[0].name).toBe(imitation.name);
  });
});

describe('streamed calls', () => {
  it.each([
    [
      'interleaved',
      [
        piece({ index: 0, id: 'x' }, 'a', '{"n"'),
        piece({ index: 1, id: 'y' }, 'b', ''),
        piece({ index: 0 }, null, ':1}'),
      ],
    ],
    ['all at index 0', [piece({ index: 0, id: 'x' }, 'a', '{"n":1}'), piece({ index: 0, id: 'y' }, 'b', '{}')]],
    [
      'without an index',
      [piece({ id: 'x' }, 'a', '{"n"'), piece({ id: 'x' }, 'a', ':1}'), piece({ id: 'y' }, 'b', '{}')],
    ],
  ])('are put together when they come %s', async (_, pieces) => {
    const { generate } = await start(() => stream(...pieces, END));
    expect((await generate({ onText() {} })).parts).toEqual([
      { type: 'call', name: 'a', args: { n: 1 } },
      { type: 'call', name: 'b', args: {} },
    ]);
  });

  it.each([
    ['the stream ends before their arguments', stream(piece({ index: 0, id: 'x' }, 'a', ''))],
    ['their arguments are no JSON', stream(piece({ index: 0, id: 'x' }, 'a', '{"n":'), END)],
    ['an error follows', stream(piece({ index: 0, id: 'x' }, 'a', '{}'), { error: { message: 'Overloaded' } })],
  ])('are never run if %s', async (_, first) => {
    const { generate } = await start((_, index) => (index === 0 ? first : OK));
    expect((await generate({ onText() {} })).parts).toMatchObject(OK);
  });
});

describe('files', () => {
  it('that cannot be sent fail their own question, and no later one', async () => {
    const { generate, bodies } = await start(() => OK);
    const messages = [{ role: 'user', parts: [FILE] }];
    await expect(generate({ messages })).rejects.toThrow("cannot read a gs:// address. Send the file's data");
    const csv = { type: 'attachment', mimeType: 'text/csv', data: btoa('a,b') };
    await generate({ messages: [...messages, said('assistant', 'No.'), { role: 'user', parts: [csv] }] });
    expect(JSON.stringify(bodies)).toMatch(/image\/png is left out.*text\/csv:\)\\na,b/);
  });

  it('of earlier turns are left out for a model that reads only text', async () => {
    const refused = { status: 500, raw: '{"error":{"code":500,"message":"image input is not supported"}}' };
    const { generate } = await start((request) => (JSON.stringify(request).includes('inlineData') ? refused : OK));
    const messages = [{ role: 'user', parts: [IMAGE] }];
    await expect(generate({ messages })).rejects.toMatchObject({ kind: 'history' });
    const later = [...messages, said('assistant', 'A lion.'), said('user', 'Sure?')];
    expect((await generate({ messages: later })).parts).toMatchObject(OK);
  });
});

it.each([
  [400, { error: 'gemma2 does not support tools' }, 'other', /gemma2 does not.*can call tools/],
  [400, { object: 'error', message: 'temperature must be lower' }, 'other', /must be lower/],
  [403, [{ error: { code: 403, message: 'Permission denied' } }], 'credential', /Permission denied/],
  [429, { error: { code: 'insufficient_quota', message: 'Pay up' } }, 'quota', /Pay up/],
])('a refusal with %i and %j is read', async (status, body, kind, words) => {
  const { generate } = await start(() => ({ status, raw: JSON.stringify(body) }));
  await expect(generate()).rejects.toMatchObject({ kind, message: expect.stringMatching(words) });
});

it('a new question in place of an approval does not follow the result of the call directly', async () => {
  const { env, bodies } = await owned(
    startOpenAiModel(({ contents }) => (contents.length === 1 ? [{ functionCall: { name: 'save', args: {} } }] : OK)),
  );
  const { agent } = await startWorld({ env });
  const { sessionId } = (await agent.ask('Save it')).body;
  expect((await agent.ask({ sessionId, question: 'Never mind' })).status).toBe(200);
  expect(bodies[1].messages.map(({ role }) => role).slice(-3)).toEqual(['tool', 'assistant', 'user']);
});
