import { join } from 'node:path';
import { expect, test } from 'vitest';
import { docent, folderWith, forThisTest, startDev } from '../support/cli.ts';
import { startMcpServer } from '../support/mcp-server.ts';

const forecast = { name: 'get_forecast', annotations: { readOnlyHint: true }, run: () => 'Hail' };

test('ask uses the dev that has the registration, and says so whenever it uses another system', async () => {
  const dev = await startDev();
  const server = forThisTest(await startMcpServer({ tools: [forecast] }));
  await dev.run(['register', server.url]);
  const [here, own, elsewhere] = await Promise.all([
    dev.run(['ask', 'Get the forecast']),
    dev.run(['ask', 'Hello', '--demo']),
    docent(['ask', 'Hello'], { env: { XDG_STATE_HOME: join(dev.cwd, '.state') } }),
  ]);
  expect(here).toMatchObject({ stdout: expect.stringContaining('Hail'), stderr: expect.stringContaining(dev.url) });
  expect(own.stderr).toMatch(
    new RegExp(`Starting a local system.*\n.*another system than the docent dev at ${dev.url}`),
  );
  expect(elsewhere.stderr).toMatch(new RegExp(`Starting a local system.*\n.*add --url ${dev.url}`));
});

test('a key in an address is not printed, and does not go into the shared registry of a project', async () => {
  const server = forThisTest(await startMcpServer({ tools: [forecast] }));
  const [cwd, url] = [folderWith(), `${server.url}?api_key=SECRET`];
  for (const command of ['register', 'unregister']) {
    const { code, stdout } = await docent([command, url], { cwd });
    expect([code, stdout.split(' at ')[1]]).toEqual([0, `${server.url}\n`]);
  }
  for (const args of [
    ['register', url],
    ['deploy', '--set', `MCP_SERVER_URL=${url}`],
  ]) {
    const { code, stderr } = await docent([...args, '--project', 'my-project'], { cwd, env: { PATH: cwd } });
    expect([code, stderr]).toEqual([2, expect.stringMatching(/^error: .*holds a.* key/)]);
    expect(stderr).not.toContain('=SECRET');
  }
});

test('of two devs in a folder the later is used, and the earlier is found once that has stopped', async () => {
  const first = await startDev();
  const second = await startDev([], { cwd: first.cwd });
  expect((await first.run(['refresh'])).stderr).toMatch(new RegExp(`dev at ${second.url}.*\n.*--url ${first.url}`));
  second.child.kill('SIGTERM');
  await second.ended;
  expect((await first.run(['refresh'])).stderr).toBe(`Using the docent dev at ${first.url}.\n`);
});

test('register shows a held change that it accepts, and leaves that of another server held', async () => {
  const start = async (name: string) => forThisTest(await startMcpServer({ name, tools: [forecast] }));
  const [one, other] = [await start('one'), await start('other')];
  const dev = await startDev(['--no-zoo', '--server', one.url, '--server', other.url]);
  await dev.run(['refresh']);
  for (const server of [one, other]) server.tools = [forecast, { name: 'delete_all' }];
  expect((await dev.run(['register', one.url])).stderr).toMatch(/Held change.*added: delete_all/s);
  const { servers } = JSON.parse((await dev.run(['catalog', '--json'])).stdout);
  expect(servers.filter(({ held }) => held).map(({ name }) => name)).toEqual(['other']);
});

test.each([
  [['register', 'npx -y @scope/server']],
  [['register', 'uvx', '--from', 'git+https://example.com/x', 'server']],
  [['register', '--json', '@scope/server']],
  [['dev', '--server', './server.py']],
])('%j says where a command goes', async (args) => {
  expect(await docent(args)).toMatchObject({ code: 2, stderr: expect.stringMatching(/not a command.*docent\.yaml/s) });
});

test('two servers of one name differ by their address, also on the approval, and each can be removed', async () => {
  const start = async (name: string) => forThisTest(await startMcpServer({ name: 'DBHub', tools: [{ name }] }));
  const [production, staging] = [await start('read_rows'), await start('drop_table')];
  const cwd = folderWith();
  const run = (...args: string[]) => docent(args, { cwd });
  const name = `DBHub (${new URL(staging.url).host})`;
  await run('register', production.url);
  expect((await run('register', staging.url)).stdout).toContain(`Registered ${name}`);
  const { pending } = JSON.parse((await run('ask', 'Drop table', '--json')).stdout);
  expect(JSON.stringify(pending)).toContain(name);
  expect((await run('register', staging.url, '--display-name', 'dbhub')).stderr).toContain('Another server is called');
  expect((await run('unregister', 'DBHub')).stdout).toContain(production.url);
  expect((await run('unregister', name)).stdout).toContain(staging.url);
});
