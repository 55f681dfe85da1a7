import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { shadowedRules } from '../../../infra/cli/check/warnings.ts';
import { ConfigError, readConfigFile, readConfigObject } from '../../../shared/config/config-reader.ts';
import { readSettings } from '../../../shared/config/index.ts';
import { createRoster } from '../../../shared/tools/people.ts';
import { createRules } from '../../../shared/tools/rules.ts';
import { folderWith } from '../../support/cli.ts';

function reader() {
  const folder = folderWith();
  return (text: string, name = 'docent.yaml') => {
    writeFileSync(join(folder, name), text);
    return readConfigFile(join(folder, name));
  };
}
const meaning = ({ file: _, ...config }) =>
  JSON.stringify(config, (_, value) => (value instanceof Map ? [...value] : value));
const faultsOf = (reading) =>
  reading.then(
    () => [],
    (error) => (error instanceof ConfigError ? error.faults : Promise.reject(error)),
  );

const some = (...values) => fc.uniqueArray(fc.constantFrom(...values), { minLength: 1, maxLength: 2 });
const exceptions = fc.subarray(['!a@x.com', '!group:staff']);
const people = fc
  .tuple(some('a@x.com', 'b@x.com', '*@x.com', '*', 'group:staff'), exceptions)
  .map((lists) => lists.flat());
const rule = fc.record(
  {
    tools: some('crm/get', 'crm/get_all', 'crm/get*', 'crm/*', '*/get', '*'),
    effect: fc.constantFrom('allow', 'ask', 'deny'),
    who: people,
    agents: some('docent', 'sales'),
    when: fc.constantFrom('args.n > 1', '!(user == "a: #b")'),
  },
  { requiredKeys: ['tools', 'effect'] },
);
const configuration = fc.record({
  servers: fc.constant({ crm: { url: 'https://crm.example.com/mcp', forwardUser: true } }),
  agents: fc.record({ sales: fc.record({ instruction: fc.stringMatching(/^\w[ -~\n]{0,40}$/) }) }),
  groups: fc.record({ staff: fc.constantFrom(['a@x.com'], ['*@x.com'], ['*@x.com', '!b@x.com']) }),
  rules: fc.array(rule, { minLength: 1, maxLength: 6 }),
  limits: fc.record({ user: fc.record({ tokensPerDay: fc.nat() }) }),
});
const style = fc.record({
  indent: fc.integer({ min: 2, max: 4 }),
  collectionStyle: fc.constantFrom('block', 'flow'),
  defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_DOUBLE', 'QUOTE_SINGLE'),
});
const plainly = { defaultKeyType: 'PLAIN', aliasDuplicateObjects: false } as const;

test('a file means the same however it is laid out, spelt and saved, and so does its content as JSON', async () => {
  const read = reader();
  const spelling = fc.constantFrom(
    String,
    (key) => key.toUpperCase(),
    (key) => key.replace(/[A-Z]/g, '_$&'),
  );
  const saving = fc.tuple(
    fc.constantFrom('', '\ufeff'),
    fc.constantFrom('\n', '\r\n', '\r'),
    fc.constantFrom(' ', '\u00a0'),
  );
  const property = fc.asyncProperty(
    configuration,
    style,
    spelling,
    saving,
    async (value, options, spell, [mark, end, space]) => {
      const text = `# Ours\n${stringify(value, { ...options, ...plainly })}`
        .replace(/\b(rules|effect|who|forwardUser|tokensPerDay)(?=:)/g, (key) => spell(key))
        .replace(/^ +/gm, (indent) => indent.replaceAll(' ', space));
      const config = await read(mark + text.replaceAll('\n', end));
      expect(meaning(config)).toBe(meaning(await readConfigObject(value)));
      expect(meaning(await read(JSON.stringify(config.file?.content), 'docent.json'))).toBe(meaning(config));
    },
  );
  await fc.assert(property, { numRuns: 150 });
});

test('every fault that is planted is named on its own line, and nothing else is', async () => {
  const read = reader();
  const plants = [
    { effect: 'BAD' },
    { who: 'group:BAD' },
    { when: 'BAD >' },
    { agents: 'BAD' },
    { BAD: 1 },
    { tools: 'BAD' },
  ];
  const property = fc.asyncProperty(
    configuration,
    fc.array(fc.constantFrom({}, ...plants), { minLength: 6 }),
    async (value, planted) => {
      const text = stringify(
        { ...value, rules: value.rules.map((each, index) => ({ ...each, ...planted[index] })) },
        plainly,
      );
      const expected = text
        .split('\n')
        .flatMap((line, index) => (/^ +(- )?(\w+: (group:)?)?BAD\b/.test(line) ? index + 1 : []));
      expect((await faultsOf(read(text))).map(({ line }) => line)).toEqual(expected);
    },
  );
  await fc.assert(property, { numRuns: 150 });
});

test('a damaged file is read or refused with a line, and never crashes the reader', async () => {
  const read = reader();
  const damage = fc.constantFrom(
    '',
    '\t',
    ': ',
    '"',
    '*',
    '&a ',
    '!',
    '- ',
    '\n',
    '{',
    ']',
    '? ',
    '<<: ',
    '__proto__: ',
    '---\n',
  );
  const property = fc.asyncProperty(configuration, fc.nat(), fc.nat(12), damage, async (value, place, cut, added) => {
    const text = stringify(value, plainly);
    const at = place % text.length;
    for (const { line } of await faultsOf(read(text.slice(0, at) + added + text.slice(at + cut))))
      expect(line).toBeGreaterThan(0);
  });
  await fc.assert(property, { numRuns: 400 });
});

test('a pattern that is called shadowed can be removed without changing any decision', async () => {
  let shadowed = 0;
  function decisionsUnder(config) {
    const rules = createRules(readSettings({}, config), createRoster(config));
    return ['a@x.com', 'b@x.com', 'c@x.com', 'd@y.com'].flatMap((person) =>
      ['docent', 'sales'].flatMap((agent) =>
        ['crm/get', 'crm/get_all', 'crm/put', 'erp/get', 'erp/put'].flatMap((path) => {
          const [server, tool] = path.split('/');
          const chain = rules.for({ person, agent }).explain({ aliases: [[server]] }, tool);
          return [0, 2].map(
            (n) => chain.find(({ when }) => when?.holds({ args: { n }, user: person, agent }) ?? true)?.rule,
          );
        }),
      ),
    );
  }
  const property = fc.asyncProperty(configuration, async (value) => {
    const config = await readConfigObject(value);
    const paths = shadowedRules(config).map(({ path }) => String(path));
    shadowed += paths.length;
    const rules = config.rules.map((each, index) => ({
      ...each,
      tools: each.tools.filter((_, position) => !paths.includes(`rules,${index},tools,${position}`)),
    }));
    expect(decisionsUnder({ ...config, rules })).toEqual(decisionsUnder(config));
  });
  await fc.assert(property, { numRuns: 200 });
  expect(shadowed).toBeGreaterThan(20);
});

test.each([
  ['```yaml\nrules: []\n```', 1, 'Markdown fence'],
  ['limits:\n  user:\n\ttokensPerDay: 1', 3, 'Indent with spaces'],
  ['limits:\n  user: { tokensPerDay: 100.000 }', 2, 'without a point'],
  ['agents:\n  docent:\n    who:', 3, 'has no value'],
])('%j is refused on line %i: %s', async (text, line, words) => {
  expect(await faultsOf(reader()(text))).toContainEqual({ line, message: expect.stringContaining(words) });
});

test('any list of one may be written without brackets, and keeps its commas and digits', async () => {
  const { agents, servers, commands } = await reader()(`
servers:
  a:
    url: https://a.example.com
    examples: { lookup: "Where, and when?" }
    auth: { type: oauth2, tokenUrl: "https://a.example.com/token", clientId: c, secret: DOCENT_SECRET_A, scopes: read }
  b: { command: tool, args: 1.10 }
agents:
  docent: { examples: "Hello, you", generation: { stopSequences: END } }`);
  expect(servers.get('a')).toMatchObject({ examples: { lookup: ['Where, and when?'] }, auth: { scopes: ['read'] } });
  expect(commands.get('b').args).toEqual(['1.10']);
  expect(agents.get('docent')).toMatchObject({ examples: ['Hello, you'], generation: { stopSequences: ['END'] } });
});

test('a missing list of arguments is a fault, and not the word ~', async () => {
  expect(await faultsOf(reader()('servers: { a: { command: tool, args: ~ } }'))).toHaveLength(1);
});

test.each([
  ['servers: { a: { url: "https://a.example.com/mcp?keyspace=prod" } }', 0],
  ['servers: { a: { url: "https://a.example.com/mcp?apiKey=1" } }', 1],
  ['servers: { a: { command: "tool postgres://admin:hunter2@localhost/db" } }', 1],
  ['servers: { a: { command: tool, env: { MY_TOKEN: $my_token } } }', 1],
  ['servers: { a: { command: tool, env: { MY_TOKEN: $MY_TOKEN } } }', 0],
  ['settings: { DOCENT_INSTRUCTION: "Role: help desk. Locked out? Never ask for a password." }', 0],
])('%s holds %i secrets', async (text, count) => {
  expect(await faultsOf(reader()(text))).toMatchObject(
    Array(count).fill({ message: expect.stringContaining('secret') }),
  );
});
