// biome-ignore-all lint/suspicious/noTemplateCurlyInString: that is how a file names a variable.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { split } from 'shlex';
import { expect, test } from 'vitest';
import { createAgentClient } from '../../infra/cli/agent-client.ts';
import { httpFetch } from '../../shared/http/index.ts';
import { docent, folderWith, forThisTest, startDev } from '../support/cli.ts';
import { sendJson, startMcpServer } from '../support/mcp-server.ts';
import { eventually, notesIn, runningIn, stdioServer } from '../support/stdio.ts';

const fileWith = (shop, more = {}) => JSON.stringify({ servers: { shop }, ...more });

test.each(['SIGTERM', 'SIGKILL'])('no process or child outlives a dev that gets %s', async (signal) => {
  const cwd = folderWith({ 'docent.yaml': fileWith(stdioServer('--stubborn')) });
  const dev = await startDev(['--no-zoo'], { cwd });
  expect((await createAgentClient(dev.url, httpFetch).ask({ question: 'Count visits' })).answer).toContain('visit 1');
  expect(runningIn(cwd).length).toBeGreaterThan(1);
  expect(dev.output.stderr).toContain('[shop] warming up');
  dev.child.kill(signal);
  await eventually(() => expect(runningIn(cwd)).toEqual([]));
});

test('a paused approval outlives a restart and a reload, but not a change of command', async () => {
  const cwd = folderWith({ 'docent.yaml': fileWith(stdioServer()) });
  const pause = async () => {
    const { code, stderr } = await docent(['ask', 'Pay invoice'], { cwd });
    expect(code, stderr).toBe(3);
    return split(/docent (ask --approve .*)/.exec(stderr)[1]);
  };
  const [first, second] = [await pause(), await pause()];
  const dev = await startDev([], { cwd });
  const agent = createAgentClient(dev.url, httpFetch);
  const { sessionId } = await agent.ask({ question: 'Count visits' });

  writeFileSync(join(cwd, 'docent.yaml'), fileWith(stdioServer(), { agents: { other: {} } }));
  await dev.seen('stderr', /Reloaded.*1 server, 2 agents/);
  expect((await agent.ask({ question: 'Count visits', sessionId })).answer).toContain('visit 2');
  expect((await dev.run(first)).stdout).toContain('invoice paid');

  const before = runningIn(cwd);
  writeFileSync(join(cwd, 'docent.yaml'), fileWith(stdioServer('--production')));
  await dev.seen('stderr', /Reloaded.*1 agent,/);
  expect((await dev.run(second)).stdout).toContain('changed');
  expect(notesIn(cwd, 'payments')).toHaveLength(1);
  await eventually(() => expect(runningIn(cwd).filter((pid) => before.includes(pid))).toEqual([]));
});

test("--mcp-config serves another client's commands and addresses, and names the one that is missing", async () => {
  const intercept = ({ headers, response }) =>
    headers.authorization !== 'Bearer s3cret' && (sendJson(response, 401, {}) ?? true);
  const remote = forThisTest(await startMcpServer({ tools: [{ name: 'get_forecast' }], intercept }));
  const mcpServers = {
    shop: { ...stdioServer(), excludeTools: ['huge'] },
    sky: { httpUrl: remote.url, headers: { Authorization: 'Bearer ${SKY}' } },
    gone: { command: 'no-such-program' },
  };
  const cwd = folderWith({ 'mcp.json': JSON.stringify({ mcpServers }), '.env': 'SKY=s3cret' });
  const run = (...args: string[]) => docent([...args, '--no-zoo', '--mcp-config', 'mcp.json'], { cwd });
  const [catalog, check, paused] = await Promise.all([run('catalog'), run('check'), run('ask', 'Pay invoice')]);
  expect(catalog.stdout).toMatch(/^shop {2}ok {2}5 tools/m);
  expect(catalog.stdout).toMatch(/^sky {2}ok {2}1 tool/m);
  expect(check.stdout).toMatch(/gone could not be asked.*no-such-program was not found/);
  expect(paused.stderr).toMatch(/docent ask --approve .*--mcp-config mcp\.json/);
  expect(runningIn(cwd)).toEqual([]);
});

test('a server may start its output with a byte order mark', async () => {
  const cwd = folderWith({ 'docent.yaml': fileWith(stdioServer('--bom')) });
  expect((await docent(['catalog', '--no-zoo'], { cwd })).stdout).toMatch(/^shop {2}ok/m);
});

test('the secrets that a server prints are hidden, also those of several lines, in addresses and after flags', async () => {
  const env = { PEM: '${PEM}', DATABASE_URL: 'postgres://admin:SECRET-1@localhost/db' };
  const shop = { ...stdioServer('--blab', '--api-key', 'SECRET-2', '--token=SECRET-3'), env };
  const cwd = folderWith({ 'mcp.json': JSON.stringify({ mcpServers: { shop } }), '.env': 'PEM="SECRET-4\nSECRET-5"' });
  const { stdout, stderr } = await docent(['catalog', '--no-zoo', '--mcp-config', 'mcp.json'], { cwd });
  expect(stderr).toContain('--api-key [hidden] --token=[hidden] postgres://admin:[hidden]@localhost/db [hidden]');
  expect(stdout + stderr).not.toContain('SECRET-');
});

test("without a terminal, a paused call still shows its server's description", async () => {
  const cwd = folderWith({ 'docent.yaml': fileWith({ ...stdioServer(), description: 'Live payments' }) });
  expect((await docent(['ask', 'Pay invoice'], { cwd })).stderr).toContain('on shop (Live payments)');
});

test('deploy refuses a command before it asks gcloud anything, and points to the recipe', async () => {
  const cwd = folderWith({ 'docent.yaml': fileWith(stdioServer()) });
  expect(await docent(['deploy', '--project', 'my-project', '--dry-run'], { cwd, env: { PATH: cwd } })).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^error: servers\.shop: .*Cloud Run.*docs\/stdio\.md/),
  });
});
