import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Validator } from '@cfworker/json-schema';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { serveOnLoopback } from '../../infra/local/loopback.ts';
import { jsonResponse } from '../../shared/http/index.ts';
import { docent, folderWith, forThisTest } from '../support/cli.ts';
import { ROOT } from '../support/function-process.ts';
import { startMcpServer } from '../support/mcp-server.ts';
import { startScriptedModel } from '../support/scripted-model.ts';

const inFolder = (...lines: string[]) => ({ cwd: folderWith({ 'docent.yaml': lines.join('\n') }) });

test('init writes a file that passes check, also with its examples in force, and never overwrites', async () => {
  const cwd = folderWith();
  expect((await docent(['init'], { cwd })).code).toBe(0);
  expect(await docent(['check'], { cwd })).toMatchObject({ code: 0, stdout: expect.stringContaining('no warnings') });
  const text = readFileSync(join(cwd, 'docent.yaml'), 'utf8');
  const schema = readFileSync(join(cwd, String(/^# yaml-language-server: \$schema=(.*)/.exec(text)?.[1])), 'utf8');
  expect(readFileSync(join(ROOT, 'dist/docent.schema.json'), 'utf8')).toBe(schema);

  const server = forThisTest(await startMcpServer({ tools: [{ name: 'purge' }, { name: 'refund' }] }));
  const inForce = text
    .slice(text.indexOf('##'))
    .replace(/^# /gm, '')
    .replace('https://orders.example.com/mcp', server.url);
  const validator = new Validator(JSON.parse(schema), '7');
  expect(
    [text, inForce, 'rules: [{ tools: a/b, effect: maybe }]'].map((each) => validator.validate(parse(each)).valid),
  ).toEqual([true, true, false]);
  writeFileSync(join(cwd, 'docent.yaml'), inForce);
  expect((await docent(['check'], { cwd, env: { DOCENT_SECRET_ORDERS: 'x' } })).stdout).toContain('no warnings');
  expect((await docent(['init'], { cwd })).code).toBe(2);
  expect(readFileSync(join(cwd, 'docent.yaml'), 'utf8')).toBe(inForce);
});

test('check names every fault with its line', async () => {
  const launch = inFolder(
    'rules:',
    '  - { tools: a/b, effect: maybe }',
    '  - { tools: a/b, effect: deny, who: "group:nobody" }',
    '  - { tools: a/b, effect: deny, when: "args.amount >" }',
    'limits: { user: { tokensPerDay: lots } }',
  );
  const [shown, json] = await Promise.all([docent(['check'], launch), docent(['check', '--json'], launch)]);
  expect([shown.code, shown.stdout]).toEqual([
    2,
    expect.stringMatching(/^docent\.yaml:2: error: rules\[0\]\.effect .*4 faults\.\n$/s),
  ]);
  expect([json.code, JSON.parse(json.stdout).faults.map(({ line }) => line)]).toEqual([2, [2, 3, 4, 5]]);
});

test('check warns of what does nothing, says which server it could not ask, and the catalog agrees', async () => {
  const down = await startMcpServer();
  await down.close();
  const desk = forThisTest(await startMcpServer({ name: 'Weather Desk', tools: [{ name: 'forecast' }] }));
  const launch = inFolder(
    'servers:',
    `  down: { url: "${down.url}" }`,
    `  keyed: { url: "${down.url}/keyed", auth: { type: bearer, secret: DOCENT_SECRET_KEYED } }`,
    'groups: { idle: [a@example.com] }',
    'agents: { docent: { tools: ["*", zoo/*] } }',
    'rules:',
    '  - { tools: zoo-mcp-server/list_speceis, effect: deny }',
    '  - { tools: Weather Desk/forecast, effect: allow }',
    '  - { tools: down/*, effect: ask }',
    '  - { tools: down/purge, effect: deny }',
  );
  const { code, stdout } = await docent(['check', '--server', desk.url, '--as', 'a@example.com'], launch);
  expect(code).toBe(0);
  expect(stdout.split('\n').slice(0, 8)).toEqual(
    [
      /:3: .*DOCENT_SECRET_KEYED, which is not set/,
      /:4: .*groups.idle is not used/,
      /:5: .*\(zoo\/\*\) fits no tool/,
      /:7: .*fits no tool/,
      /:8: .*only by a name that anyone could give/,
      /:10: .*never decides, since rules\[2\]/,
      /^down could not be asked/,
      /^keyed could not be asked/,
    ].map((line) => expect.stringMatching(line)),
  );
  expect(stdout).toMatch(/down\/purge +ask +rules\[2\], line 9/);
  expect((await docent(['catalog'], launch)).stderr).toContain(
    'rules[0].tools[0] (zoo-mcp-server/list_speceis) fits no tool',
  );
});

test('check warns of a condition on an argument that the tool does not take', async () => {
  const rule = (name) => `  - { tools: "*/get_animals_by_species", when: 'args.${name} == "lion"', effect: deny }`;
  const { stdout } = await docent(['check'], inFolder('rules:', rule('species'), rule('speceis')));
  expect(stdout.match(/.*warning:.*/g)).toEqual([expect.stringMatching(/:3: .*reads args.speceis/)]);
});

test('check and deploy name the line of a value under deploy that is not valid, unless a flag replaces it', async () => {
  const { cwd } = inFolder('deploy:', '  project: my-project', '  name: help_desk', '  region: us-central');
  const run = (...args: string[]) => docent(args, { cwd, env: { PATH: cwd } });
  expect((await run('check')).stdout).toMatch(/:3: warning: deploy.name takes.*\n.*:4: warning: deploy.region takes/);
  expect((await run('deploy', '--dry-run')).stderr).toMatch(/^error: docent.yaml:3: deploy.name takes/);
  expect((await run('deploy', '--dry-run', '--name', 'desk', '--region', 'us-central1')).code).toBe(0);
});

test("a plan says where each agent's model runs, needs its endpoint, and advises the same file again", async () => {
  const file = 'agents: { sales: { model: openai/gpt-5 } }\ndeploy: { project: my-project, region: europe-west1 }';
  const cwd = folderWith({
    'bare.yaml': file,
    'examples.yaml': 'settings: { DOCENT_EXAMPLES_MODEL: openai/gpt-5 }\ndeploy: { project: my-project }',
    'live one.yaml': `${file}\nsettings: { OPENAI_BASE_URL: "https://llm.example.com/v1" }`,
  });
  const plan = (name: string) => docent(['deploy', '--dry-run', '--config', name], { cwd, env: { PATH: cwd } });
  for (const name of ['bare.yaml', 'examples.yaml'])
    expect(await plan(name)).toMatchObject({ code: 2, stderr: expect.stringContaining('Set OPENAI_BASE_URL') });
  const { stdout, stderr } = await plan('live one.yaml');
  expect(stdout.match(/^# The model .*/gm)).toEqual([
    expect.stringMatching(/gemini.* on Vertex AI in eu/),
    '# The model openai/gpt-5 runs at https://llm.example.com/v1.',
  ]);
  expect(stderr).toContain("`docent deploy --project my-project --config 'live one.yaml'`");
});

test('--demo keeps an agent that has no keys', async () => {
  const { code } = await docent(['ask', 'Hello', '--demo', '--agent', 'support'], inFolder('agents:', '  support:'));
  expect(code).toBe(0);
});

test('check asks no model, however many tools there are', async () => {
  const model = forThisTest(await startScriptedModel(() => [{ text: '{}' }]));
  const launch = {
    ...inFolder('settings: { DOCENT_TOOL_BUDGET: 2 }'),
    env: { ...model.env, DOCENT_EXAMPLES_MODEL: '' },
  };
  expect((await docent(['check'], launch)).stdout).toContain('no faults');
  expect(model.requests).toEqual([]);
});

test("the environment wins over the file's settings, and those for a deployment break nothing", async () => {
  const launch = inFolder(
    'settings:',
    '  DOCENT_DISCOVERY: identity',
    '  DOCENT_SERVERS: crm',
    '  DOCENT_STORE: firestore',
    '  DOCENT_ALLOWED_CALLERS: ops@example.com',
    '  DOCENT_AGENT_URN: urn:agent:projects-1:projects:1:locations:global:x',
    '  GOOGLE_GENAI_USE_ENTERPRISE: true',
  );
  const modeWith = async (env) => JSON.parse((await docent(['catalog', '--json'], { ...launch, env })).stdout).mode;
  expect([await modeWith({}), await modeWith({ DOCENT_DISCOVERY: 'url' })]).toEqual(['identity', 'url']);
  expect((await docent(['ask', 'Which is the oldest lion?', '--as', 'a@example.com'], launch)).stdout).toContain(
    'Baraka',
  );
});

test('commands side by side share the state of their folder, and DOCENT_STORE=memory keeps none', async () => {
  const cwd = folderWith();
  const ask = (question, session, env = {}) => docent(['ask', question, '--session', session], { cwd, env });
  await ask('Which is the oldest lion?', 'z', { DOCENT_STORE: 'memory' });
  expect(existsSync(join(cwd, '.state'))).toBe(false);
  await Promise.all(['a', 'b', 'c'].map((session) => ask('Which is the oldest lion?', session)));
  for (const { stdout } of await Promise.all(['a', 'b', 'c'].map((session) => ask('Where does it live?', session))))
    expect(stdout).toContain('Kopje');
});

test('--server at a new address is a new server, although it has the name of an earlier one', async () => {
  const cwd = folderWith();
  for (const weather of ['Hail', 'Snow']) {
    const tools = [{ name: 'get_forecast', annotations: { readOnlyHint: true }, run: () => weather }];
    const { url } = forThisTest(await startMcpServer({ tools }));
    expect((await docent(['ask', 'What is the forecast?', '--server', url], { cwd })).stdout).toContain(weather);
  }
});

test("usage follows each page and prints other people's names harmlessly; --as is refused where it would be ignored", async () => {
  const counts = { turns: 2, modelCalls: 0, toolCalls: 0, inputTokens: 0, cachedTokens: 0, outputTokens: 0 };
  const { url } = forThisTest(
    await serveOnLoopback(async (request) => {
      if (request.url.endsWith('/info')) return jsonResponse({ model: 'm', caller: 'me@example.com' });
      const isLast = request.url.includes('pageToken=next');
      const usage = [
        { day: '2027-01-01', agent: 'docent', caller: 'c', user: isLast ? 'a\nb\x1b[2J' : 'first', ...counts },
      ];
      return jsonResponse({
        from: '2027-01-01',
        to: '2027-01-02',
        limits: {},
        usage,
        nextPageToken: isLast ? undefined : 'next',
      });
    }),
  );
  expect((await docent(['usage', '--url', url])).stdout).toMatch(/first.*\n.* a\\nb\\u001b\[2J .*\ntotal +4 /);
  expect(await docent(['usage', '--url', url, '--as', 'other@example.com'])).toMatchObject({ code: 2, stdout: '' });
});

test('check --as gives one line to a large server whose tools one rule decides, and JSON names each tool', async () => {
  const tools = Array.from({ length: 21 }, (_, n) => ({ name: `tool_${n}` }));
  const { url } = forThisTest(await startMcpServer({ tools }));
  const rules = [
    { tools: 'mixed/tool_3', effect: 'allow' },
    { tools: '*', effect: 'deny' },
  ];
  const servers = { alike: { url }, mixed: { url: `${url}?copy` } };
  const cwd = folderWith({ 'docent.yaml': JSON.stringify({ servers, rules }) });
  const check = async (...args) =>
    (await docent(['check', '--no-zoo', '--as', 'a@example.com', ...args], { cwd })).stdout;
  const [text, json] = await Promise.all([check(), check('--json')]);
  expect(text).toMatch(/alike \(all 21 tools\) +deny +rules\[1\]/);
  expect(text).not.toContain('alike/');
  expect(text.match(/mixed\/tool_\d+ +deny/g)).toHaveLength(20);
  expect(text).toMatch(/mixed\/tool_3 +allow/);
  expect(JSON.parse(json).access.agents[0].tools).toHaveLength(42);
});
