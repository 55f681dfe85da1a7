import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { OWNER_LABEL } from '../../infra/deploy/deployment.ts';
import { startIssuer } from '../../infra/local/issuer.ts';
import { docent, folderWith, spawnDocent } from '../support/cli.ts';
import { startMcpServer } from '../support/mcp-server.ts';
import { gate, owned, startWorld } from '../unit/agent/harness.ts';
import { request } from '../unit/gateway/support.ts';

const [USER, AUDIENCE] = ['ann@example.com', 'https://docent.example.com'];
const lookUp = (id) => request('tools/call', { name: 'look_up', arguments: { item: id } }, id);

/** Each time that it is asked for a token, it prints the next file's. Where there is none, nobody is logged in. */
const GCLOUD = `#!/bin/sh
cd "$(dirname "$0")"
[ "$1" = run ] && exec cat services
printf x >> asked
cat "token-$(cat asked)"
`;

function bridge(args, launch?) {
  const { child, seen, ended } = spawnDocent(['mcp', ...args], launch);
  async function send(message) {
    child.stdin.write(`${JSON.stringify(message)}\n`);
    const [line] = await seen('stdout', new RegExp(`^.*"id":${[message].flat()[0].id}\\b.*\\n`, 'm'));
    return JSON.parse(line);
  }
  return { send, child, ended };
}

test('with --project it finds the deployment, renews the login, and outlives a lapse of it', async () => {
  const issuer = await owned(startIssuer());
  const { agent, mcp } = await startWorld({
    env: {
      ...issuer.verifierEnv,
      DOCENT_INBOUND_AUTH: undefined,
      DOCENT_SERVICE_URL: AUDIENCE,
      DOCENT_OPERATORS: USER,
    },
  });
  const service = {
    metadata: { name: 'docent-agent', labels: { [OWNER_LABEL]: 'docent' } },
    spec: { template: { spec: {} } },
    status: { url: agent.url },
  };
  const bin = folderWith({
    gcloud: GCLOUD,
    services: JSON.stringify([service]),
    'token-x': issuer.idToken({ email: USER, audience: AUDIENCE, exp: 1 }),
    'token-xxx': issuer.idToken({ email: USER, audience: AUDIENCE }),
  });
  chmodSync(join(bin, 'gcloud'), 0o755);
  const PATH = bin + delimiter + process.env.PATH;
  const { stdout } = await docent(['mcp', '--project', 'my-project', '--print-config'], { env: { PATH } });
  const { args, env } = JSON.parse(stdout).mcpServers.docent;
  // An editor's own PATH need not lead to gcloud.
  const { send, child, ended } = bridge(args.slice(2), { env: { PATH: folderWith(), ...env } });

  const { message } = (await send(lookUp(1))).error;
  expect(message).toContain('gcloud auth login');
  expect(message).not.toContain('may have run');
  expect((await send(lookUp(2))).result.content[0].text).toBe('found 2');
  expect(await send([lookUp(3), request('ping', {}, 4)])).toMatchObject([
    { id: 3, result: { content: [{ text: 'found 3' }] } },
    { id: 4, result: {} },
  ]);
  expect([mcp.calls().length, readFileSync(join(bin, 'asked'), 'utf8')]).toEqual([2, 'xxx']);
  child.stdin.end();
  expect((await ended).code).toBe(0);
});

test('every request of a batch that fails gets an error, which says that it may have run', async () => {
  const broken = await owned(startMcpServer({ intercept: ({ response }) => Boolean(response.destroy()) }));
  const { send } = bridge(['--url', broken.origin]);
  expect(await send([lookUp(1), lookUp(2)])).toMatchObject(
    [1, 2].map((id) => ({ id, error: { message: expect.stringContaining('may have run') } })),
  );
});

test("one editor's cancellation does not stop another's call that has the same id", async () => {
  const held = gate();
  const { agent } = await startWorld({
    tools: [{ name: 'slow', annotations: { readOnlyHint: true }, run: held.pass }],
  });
  const reply = bridge(['--url', agent.url]).send(request('tools/call', { name: 'slow' }));
  await held.reached;
  const cancellation = { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 1 } };
  await docent(['mcp', '--url', agent.url], { input: `${JSON.stringify(cancellation)}\n` });
  held.open();
  expect((await reply).result.content[0].text).toBe('slow ran');
});

test("the printed settings bring this folder's file, .env and state, since an editor starts in another", async () => {
  const cwd = folderWith({
    'docent.yaml': 'rules: [{ tools: "*/list_species", effect: deny }]',
    '.env': 'DOCENT_TOOL_POLICY=*/get_animal_details=deny',
  });
  const { args } = JSON.parse((await docent(['mcp', '--print-config'], { cwd })).stdout).mcpServers.docent;
  const { send, child, ended } = bridge(args.slice(2), { env: { XDG_STATE_HOME: join(cwd, '.state') } });
  const name = 'zoo_mcp_server_get_animals_by_species';
  expect((await send(request('tools/list'))).result.tools).toMatchObject([{ name }]);
  await send(request('tools/call', { name, arguments: { species: 'lion' } }, 2));
  child.stdin.end();
  await ended;
  expect((await docent(['audit'], { cwd })).stdout).toContain('tool=get_animals_by_species');
  expect(await docent(['mcp', '--folder', join(cwd, 'gone')])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no folder'),
  });
});

test('the settings that are printed for a deployment in a named file can be run', async () => {
  const cwd = folderWith({ 'live.yaml': 'deploy: { project: my-project }' });
  const { stdout } = await docent(['mcp', '--deployed', '--config', 'live.yaml', '--print-config'], { cwd });
  expect(JSON.parse(stdout).mcpServers.docent.args.slice(1)).toEqual(['mcp', '--project', 'my-project']);
});
