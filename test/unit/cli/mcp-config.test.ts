// biome-ignore-all lint/suspicious/noTemplateCurlyInString: that is how a file names a variable.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withMcpConfig } from '../../../infra/cli/mcp-config.ts';
import { expand, launchOf } from '../../../infra/local/stdio/launch.ts';
import { readConfigFile, readConfigObject } from '../../../shared/config/config-reader.ts';
import { loadSettings, NO_CONFIG } from '../../../shared/config/index.ts';
import { createDocent } from '../../../shared/index.ts';
import { folderWith } from '../../support/cli.ts';

const env = { API_KEY: 'k1' };

function read(
  content,
  { name = 'mcp.json', config = NO_CONFIG, folder = folderWith({ 'vars.env': 'A=1\nB=2' }) } = {},
) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  const warnings: string[] = [];
  return { ...withMcpConfig(config, { path, name, env, onLeftOut: (text) => warnings.push(text) }), warnings, folder };
}

test("VS Code's file, with a byte order mark, comments, inputs and an env file", () => {
  const { commands, folder } = read(
    `\ufeff{ // mine\r\n "inputs": [], "servers": { "My Files": { "type": "stdio", "command": "npx", /* pinned */
      "args": ["\${workspaceFolder}/docs", 3000,], "env": { "B": "\${input:api-key}", "C": null }, "envFile": "vars.env", }, }, }`,
    { name: '.vscode/mcp.json' },
  );
  expect(launchOf(commands.get('My-Files'), env)).toMatchObject({
    program: 'npx',
    args: [`${folder}/docs`, '3000'],
    env: { A: '1', B: 'k1' },
    cwd: folder,
  });
});

test('what another client has switched off stays off', () => {
  const server = { command: 'x' };
  const { commands, rules } = read({
    mcp: { excluded: ['c'] },
    mcpServers: {
      a: { ...server, disabled: true },
      b: { ...server, Enabled: 'False' },
      c: server,
      d: { ...server, trust: true, includeTools: ['get(id)', 'drop'], excludeTools: ['drop'] },
    },
  });
  expect([...commands.keys()]).toEqual(['d']);
  expect(rules.map(({ effect, tools }) => `${effect} ${tools.map(({ tool }) => tool)}`)).toEqual([
    'deny drop',
    'ask get,drop',
    'deny *',
  ]);
});

test('an entry that cannot be used is reported, and the others serve', async () => {
  const config = await readConfigObject({ servers: { orders: { url: 'https://orders.example.com' } } });
  const mcpServers = {
    Orders: { command: 'x' },
    socket: { url: 'ws://example.com' },
    empty: {},
    wrong: { command: 'x', env: ['A=1'] },
    keyed: { url: 'https://example.com', headers: { Authorization: 'Bearer ${UNSET}' } },
    line: { command: 'npx -y "a b"' },
  };
  const { commands, warnings } = read({ mcpServers }, { config });
  expect(launchOf(commands.get('line'), env)).toMatchObject({ program: 'npx', args: ['-y', 'a b'] });
  expect(warnings.join('\n')).toMatch(/taken.*\n.*https:.*\n.*neither.*\n.*its env.*\n.*UNSET is not set/);
});

test('a file that is not JSON, or has no server, is refused', () => {
  expect(() => read('{\n"mcpServers": {}\n"x": 1 }')).toThrow('mcp.json:3: This is not JSON: comma expected.');
  expect(() => read({ theme: 'dark' })).toThrow('no server');
});

test('any key gives a legal name, and the value of a variable is never read again', () => {
  const folder = folderWith();
  fc.assert(
    fc.property(
      fc.string({ unit: 'grapheme', maxLength: 60 }).filter((key) => key !== '__proto__'),
      fc.string(),
      (key, rest) => {
        expect([...read({ mcpServers: { [key]: { command: 'x' } } }, { folder }).commands.keys()]).toEqual([
          expect.stringMatching(/^[a-z][\w-]{0,39}$/i),
        ]);
        const value = `\${B}$&${rest}`;
        expect(expand('<${A}>', { env: { A: value }, folder })).toBe(`<${value}>`);
      },
    ),
    { seed: 1, numRuns: 50 },
  );
});

const yaml = (server: string) => join(folderWith({ 'docent.yaml': `servers:\n  s: ${server}` }), 'docent.yaml');

test('docent.yaml gives a command its words as they were typed', async () => {
  const { commands } = await readConfigFile(
    yaml('{ Command: x, args: [1.10, 007, 7310582946113572869], env: { A: True } }'),
  );
  expect(commands.get('s')).toMatchObject({ args: ['1.10', '007', '7310582946113572869'], env: { A: 'True' } });
});

test.each([
  ['{ command: x, url: "https://example.com" }', 'url cannot stand beside command'],
  ['{ url: "https://example.com", args: [a] }', 'args goes only with command'],
  ['{ description: x }', 'url is missing'],
  ['{ command: x, env: { GITHUB_TOKEN: abc } }', 'GITHUB_TOKEN holds a secret'],
  ['{ command: x, args: ["postgres://me:abc@db/x"] }', 'args[0] holds a secret'],
])('docent.yaml refuses %s', async (server, fault) => {
  await expect(readConfigFile(yaml(server))).rejects.toThrow(fault);
});

test('a function and the library refuse a command, and point to the recipe', async () => {
  const refusal = /servers\.s: .* local run.*docs\/stdio\.md/;
  await expect(loadSettings({ DOCENT_CONFIG: yaml('{ command: x }') })).rejects.toThrow(refusal);
  await expect(createDocent({ config: { servers: { s: { command: 'x' } } } })).rejects.toThrow(refusal);
});
