// One project's life with the real gcloud. Each test starts where the one before it ended.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test } from 'vitest';
import animals from '../../functions/zoo-mcp/animals.json' with { type: 'json' };
import { zooEntry } from '../../functions/zoo-mcp/tools.ts';
import { ApiError, PROJECT_NUMBER } from '../support/google-cloud/api.ts';
import { GCLOUD_CLIENT_ID, hostingOf } from '../support/google-cloud/cloud-run.ts';
import { emailOf, memberOf, operatorOf } from '../support/google-cloud/docent.ts';
import { PROJECT_POLICY } from '../support/google-cloud/iam.ts';
import { startGoogleCloud, USER } from '../support/google-cloud/index.ts';
import { type McpServer, startMcpServer } from '../support/mcp-server.ts';

const INSTRUCTION = `Be a "guide", it's fun, isn't it?\nA=b,C=d | $HOME \`id\` \\n ^;^ Grüße, 動物園 🦁`;
const SECRET = 'marker-secret-7f3a, with "quotes"';
const AUTH = '{"https://crm.example.com": {"type": "bearer", "secret": "DOCENT_SECRET_CRM"}}';
const FIRST_DEPLOY = [
  'deploy',
  '--instruction',
  INSTRUCTION,
  '--set',
  'DOCENT_SERVER_AUTH',
  '--secret',
  'DOCENT_SECRET_CRM',
];
/** Three functions, and two more tries of the agent. */
const FIRST_BUILDS = 5;
const REGISTRY = `projects/${PROJECT_NUMBER}/locations/global`;

const cloud = await startGoogleCloud();
const { urlOf, execute, docent, succeed, callService, asOperator, catalogEntry, variablesOf } = operatorOf(
  cloud,
  'us-west1',
);
let billing: McpServer;

const entryIds = () => cloud.registry.records.within(REGISTRY).map(({ service }) => service.name.split('/').at(-1));

beforeAll(async () => {
  billing = await startMcpServer({ name: 'Billing, Inc.', instructions: 'Invoices and "refunds", für alle 🧾' });
  const dotEnv = [`DOCENT_SECRET_CRM='${SECRET}'`, `DOCENT_SERVER_AUTH='${AUTH}'`, 'GEMINI_API_KEY=marker-laptop-key'];
  writeFileSync(join(cloud.folder, '.env'), [...dotEnv, 'DOCENT_MAX_STEPS=3'].join('\n'));
  cloud.iam.policies.set(PROJECT_POLICY, {
    etag: 'AAAB',
    bindings: [{ role: 'roles/owner', members: [`user:${USER}`] }],
  });
});
afterAll(() => Promise.all([cloud.close(), billing.close()]));
beforeEach(() => void cloud.writes.splice(0));
afterEach(() => {
  expect(cloud.surprises.splice(0)).toEqual([]);
  expect(cloud.iam.collisions).toBe(0);
});

test('without an identity token, a deploy stops and a dry run plans for an empty project', async () => {
  const env = { NO_ID_TOKEN: '1' };
  const [real, dry] = await Promise.all([docent(['deploy'], env), succeed(['deploy', '--dry-run'], env)]);
  expect(real).toMatchObject({ code: 1, stderr: expect.stringMatching(/No identity token.*\n.*gcloud auth login/) });
  expect(dry.stderr).toContain('This is the plan for an empty project.');
  expect(dry.stdout).toContain('--member=user:"$ACCOUNT"');
  expect(cloud.writes).toEqual([]);
});

test('a dry run prints the plan, without the secret, and changes nothing', async () => {
  const { stdout } = await succeed([...FIRST_DEPLOY, '--dry-run']);
  expect(stdout).toContain('gcloud run deploy docent-agent --region=us-west1');
  expect(stdout).toContain('printf %s "$DOCENT_SECRET_CRM" | gcloud secrets create');
  expect(stdout).toContain('# The model gemini-3.8-flash runs on Vertex AI in global');
  expect(stdout).not.toContain('marker');
  expect(cloud.writes).toEqual([]);
});

test("a new project's delays are waited out; a failure shows the step, gcloud's message and the remedy, and stops only what depends on it", async () => {
  const isFirstTry = (command: string) =>
    cloud.gcloud.commands().filter((line) => line.startsWith(command)).length === 1;
  cloud.sabotage((request, body) => {
    if (body.includes('"accountId":"docent-zoo"') && isFirstTry('iam service-accounts create docent-zoo')) {
      return new ApiError(
        429,
        'A quota has been reached for project number 424242424242: Service accounts created per minute per project.',
      );
    }
    if (!request.endsWith('builds:submit')) return undefined;
    if (body.includes('zooMcp')) return new ApiError(403, "Permission 'run.builds.submit' denied.");
    return body.includes('docent-refresher') && isFirstTry('run deploy docent-refresher')
      ? new ApiError(404, 'Build failed. The service has encountered an internal error. Please try again later.')
      : undefined;
  });
  cloud.run.faults.set('docent-agent', [
    `Google Cloud Run Service Agent does not have permission to get access tokens for the service account ${emailOf('agent')}.`,
    'Google Cloud Run Service Agent service-424242424242@serverless-robot-prod.iam.gserviceaccount.com must have permission to read the image.',
  ]);
  const { code, stderr } = await docent(FIRST_DEPLOY);
  cloud.sabotage();
  expect(code).toBe(1);
  expect(stderr.match(/Could not .*/g), stderr).toEqual(['Could not create service docent-zoo.']);
  expect(stderr).toContain("Permission 'run.builds.submit' denied.");
  expect(stderr).toContain('roles in docs/deploy.md');
  expect(stderr).toContain('Waiting for a new service account');
  expect(stderr).toContain("Waiting for the next minute's quota, to create service account docent-zoo");
  expect(stderr).toContain('Waiting for Cloud Build to be ready in this project, to create service docent-refresher');
  expect(stderr).toContain("Waiting for the role of Cloud Run's service agent to take effect");
  expect(cloud.run.faults.get('docent-agent')).toEqual([]);
  expect([...cloud.run.services.keys()].sort()).toEqual(['docent-agent', 'docent-refresher']);
  expect(entryIds()).toEqual([]);
});

test('a lack of quota is not waited for, and each kind has its remedy', async () => {
  cloud.sabotage((request) =>
    request.endsWith('builds:submit')
      ? new ApiError(
          400,
          'due to quota restrictions, Cloud Build cannot run builds in this region',
          'FAILED_PRECONDITION',
        )
      : undefined,
  );
  const { code, stderr } = await docent([...FIRST_DEPLOY, '--max-instances', '20']);
  cloud.sabotage();
  expect(code).toBe(1);
  expect(stderr).toContain('no Cloud Build quota in this region');
  expect(stderr).toContain('Pass a lower --max-instances');
  expect(stderr).not.toContain('Waiting');
});

test('running it again finishes, and the uploaded functions answer the zoo question', async () => {
  const { stdout, stderr } = await succeed(FIRST_DEPLOY);
  expect(stdout).toMatch(new RegExp(`How many animals are in the zoo\\?\\n.*\\b${animals.length}\\b`));
  expect(stdout).toContain('gcloud run services proxy docent-agent --region=us-west1 --project=demo');
  expect(stderr).toContain('Not ready yet');
  expect(cloud.builds.size).toBe(FIRST_BUILDS);
  expect(hostingOf(cloud.run.services.get('docent-agent'))).toEqual({ maxInstances: 3, ingress: 'all', iap: false });
  expect(cloud.databases.under()).toMatchObject([{ deleteProtectionState: 'DELETE_PROTECTION_ENABLED' }]);
  for (const image of cloud.images.values()) {
    expect(image.baseImage).toBe('nodejs24');
    expect(image.files).toEqual(expect.arrayContaining(['index.js', 'package.json', 'package-lock.json']));
  }
  expect(cloud.registry.records.service(REGISTRY, 'docent-example-zoo')).toMatchObject({
    interfaces: [{ url: `${urlOf('docent-zoo')}/mcp`, protocolBinding: 'JSONRPC' }],
    mcpServerSpec: { content: { tools: zooEntry().tools } },
  });
  expect([...cloud.firestore.documents.keys()].filter((name) => name.includes('/sessions/'))).toEqual([]);
});

test('each account has just its own roles', () => {
  const [database] = cloud.databases.keys();
  const ofDiscoverer = (name: string) =>
    [`datastore.user resource.name=="${database}"`, 'agentregistry.viewer', 'aiplatform.user', 'cloudtrace.agent'].map(
      (role) => `${memberOf(name)} roles/${role}`,
    );
  expect(cloud.iam.grants(PROJECT_POLICY)).toEqual(
    [
      ...ofDiscoverer('agent'),
      ...ofDiscoverer('refresher'),
      `${memberOf('zoo')} roles/cloudtrace.agent`,
      `${memberOf('build')} roles/run.builder`,
      `user:${USER} roles/owner`,
    ].sort(),
  );
  const membersOf = (resource: string) => cloud.iam.grants(resource).map((grant) => grant.split(' ')[0]);
  expect(membersOf('services/docent-agent')).toEqual([`user:${USER}`]);
  expect(membersOf('services/docent-refresher')).toEqual([memberOf('scheduler'), `user:${USER}`]);
  expect(membersOf('services/docent-zoo')).toEqual([memberOf('agent'), memberOf('refresher')]);
  expect(membersOf('secrets/docent-DOCENT_SECRET_CRM')).toEqual([memberOf('agent'), memberOf('refresher')]);
});

test('--url gets the gcloud login only in the current project, or once it is confirmed', async () => {
  const args = ['catalog', '--url', urlOf('docent-agent')];
  const elsewhere = { CLOUDSDK_CORE_PROJECT: '', XDG_STATE_HOME: join(cloud.folder, 'state') };
  const requestsSeen = () => cloud.run.frontRequests.length;
  const before = requestsSeen();
  expect(await docent(args, elsewhere)).toMatchObject({ code: 3, stderr: expect.stringContaining('add --trust once') });
  expect(requestsSeen()).toBe(before);

  await succeed([...args, '--trust'], elsewhere);
  expect((await succeed(args, elsewhere)).stdout).toContain('list_species');
  expect(requestsSeen()).toBeGreaterThan(before);
  expect((await docent(['catalog', '--url', urlOf('docent-refresher')], elsewhere)).code).toBe(3);
});

test('whatever the functions store is exempt from indexes, and has a TTL policy if it expires', async () => {
  const { stdout } = await succeed(['ask', 'Which is the oldest lion?', '--url', urlOf('docent-agent')]);
  expect((await succeed(['catalog'])).stdout).toContain('list_species');
  const lions = animals.filter(({ species }) => species === 'lion').sort((a, b) => b.age - a.age);
  expect(stdout).toContain(lions[0].name);

  const [database] = cloud.databases.keys();
  const stored = [...cloud.firestore.documents].map(([name, { fields }]) => [name.split('/').at(-2), fields] as const);
  expect(stored.map(([group]) => group)).toEqual(expect.arrayContaining(['sessions', 'events', 'pins']));
  for (const [group, fields] of stored) {
    const settingOf = (field: string) => cloud.fields.get(`${database}/collectionGroups/${group}/fields/${field}`);
    expect(settingOf('*')?.indexConfig, group).toEqual({});
    if (fields.expireAt) expect(settingOf('expireAt')?.ttlConfig, group).toBeDefined();
  }
});

test('the scheduled job gets in, and a stranger does not', async () => {
  const [{ schedule, httpTarget }] = cloud.jobs.under();
  expect([schedule, httpTarget.uri]).toEqual(['0 * * * *', `${urlOf('docent-refresher')}/`]);
  const { serviceAccountEmail: email, audience } = httpTarget.oidcToken;
  const runJob = async () =>
    (await callService('docent-refresher', '/', cloud.issuer.idToken({ email, audience }), httpTarget.httpMethod))
      .status;
  expect([await runJob(), await runJob()]).toEqual([403, 200]); // The grant takes a moment to work.

  const stranger = cloud.issuer.idToken({ email: 'stranger@example.com', audience: GCLOUD_CLIENT_ID });
  for (const name of ['docent-agent', 'docent-refresher', 'docent-zoo']) {
    expect((await callService(name, '/health', stranger)).status).toBe(403);
    expect((await callService(name, '/health')).status).toBe(403);
  }
});

test("a token for the service's other address gets in", async () => {
  const token = cloud.issuer.idToken({ email: USER, audience: cloud.run.services.get('docent-agent').status.url });
  expect((await callService('docent-agent', '/catalog', token)).status).toBe(200);
});

test('deploying again, without the flags, writes nothing and keeps the settings', async () => {
  const { stdout } = await succeed(['deploy', '--json']);
  expect(JSON.parse(stdout)).toMatchObject({ steps: [], answer: expect.stringContaining(`${animals.length}`) });
  expect(cloud.writes).toEqual([]);
  const shared = { DOCENT_SERVER_AUTH: AUTH, DOCENT_SECRET_CRM: SECRET };
  expect(variablesOf('agent')).toMatchObject({ ...shared, DOCENT_INSTRUCTION: INSTRUCTION, DOCENT_OPERATORS: USER });
  expect(variablesOf('refresher')).toMatchObject(shared);
  expect(Object.keys(variablesOf('agent')).filter((name) => /API_KEY|MAX_STEPS/.test(name))).toEqual([]);
  expect(JSON.stringify(variablesOf('zoo'))).not.toContain('marker');
});

test('register writes the entry, lets the functions in, and approves only what it published', async () => {
  const url = `${cloud.run.addForeign('billing', billing.origin)}/mcp`;
  const invoice = { name: 'find_invoice', description: 'Finds "one", schnell 🧾', annotations: { readOnlyHint: true } };
  billing.tools = [
    { ...invoice, inputSchema: { type: 'object', properties: { id: { default: null, enum: [null, 1.5] } } } },
  ];
  const theirs = [{ role: 'roles/run.invoker', members: [`user:${USER}`] }];
  cloud.iam.policies.set('services/billing', { etag: 'AAAB', bindings: theirs });
  const otherZoo = cloud.run.addForeign('other-zoo', billing.origin);
  cloud.registry.register({ serviceId: 'other-example-zoo', displayName: 'zoo-mcp-server', url: `${otherZoo}/mcp` });

  const { id } = JSON.parse((await succeed(['register', urlOf('billing'), '--json'])).stdout);
  expect(await catalogEntry(url)).toMatchObject({ id, health: 'ok', tools: [{ tool: 'find_invoice' }] });
  expect(await catalogEntry(`${otherZoo}/mcp`)).toMatchObject({ health: 'excluded' });
  const entry = () => cloud.registry.records.service(REGISTRY, id.split(':').at(-1));
  expect(entry()).toMatchObject({ displayName: 'Billing, Inc.', mcpServerSpec: { content: { tools: billing.tools } } });
  expect(cloud.iam.grants('services/billing')).toHaveLength(3);

  const zoo = cloud.registry.records.service(REGISTRY, 'docent-example-zoo');
  cloud.registry.records.put(REGISTRY, 'docent-example-zoo', { ...zoo, displayName: 'renamed' });
  billing.tools.push({ name: 'refund', description: 'Refunds an invoice.' });
  expect((await succeed(['register', url])).stderr).toMatch(/Held change.*added: refund/s);
  expect(entry()?.mcpServerSpec?.content?.tools).toHaveLength(2);
  expect((await catalogEntry(url)).tools).toHaveLength(2);
  expect((await catalogEntry(`${urlOf('docent-zoo')}/mcp`)).held).toBeDefined();
});

test('doctor names what has drifted, with the fix', async () => {
  const [database] = cloud.databases.keys();
  cloud.fields.delete(`${database}/collectionGroups/events/fields/expireAt`);
  cloud.iam.policy('services/docent-zoo').bindings[0].members.push('allUsers');
  cloud.run.services.get('docent-zoo').metadata.annotations['run.googleapis.com/invoker-iam-disabled'] = 'true';
  cloud.jobs.under()[0].schedule = '0 0 1 1 *';
  billing.intercept = ({ response }) => Boolean(response.writeHead(500).end());
  await asOperator('/catalog/refresh', 'POST');
  const { code, stdout } = await docent(['doctor']);
  billing.intercept = undefined;

  expect(code).toBe(1);
  expect(stdout).toMatch(/ok +gcloud: \d+/);
  expect(stdout).toMatch(/ok +Login: operator@example.com\nok +Billing: enabled\nok +APIs/);
  expect(stdout).toMatch(/failed +Roles: .*docent-zoo to shut out allUsers\n +Fix: docent deploy --project demo/);
  expect(stdout).toMatch(/failed +Firestore: .*TTL policy of events/);
  expect(stdout).toMatch(/failed +Server Billing, Inc.: unreachable/);
  expect(stdout).toMatch(/warning Server zoo-mcp-server: a change is held/);
  expect(cloud.writes).toEqual([]);
});

test('a pasted plan mends it and changes settings, with no new build', async () => {
  const rotated = { DOCENT_SECRET_CRM: `${SECRET} 2` };
  const flags = ['--instruction', `${INSTRUCTION} |~ again`, '--secret', 'DOCENT_SECRET_CRM', '--dry-run'];
  const pasted = await execute('sh', ['-ec', (await succeed(['deploy', ...flags], rotated)).stdout], rotated);
  expect(pasted.code, pasted.stderr).toBe(0);
  expect(variablesOf('agent')).toMatchObject({ ...rotated, DOCENT_INSTRUCTION: `${INSTRUCTION} |~ again` });
  expect(cloud.builds.size).toBe(FIRST_BUILDS);

  await asOperator('/catalog/refresh', 'POST');
  const findings = JSON.parse((await succeed(['doctor', '--json'])).stdout);
  expect(findings.filter(({ status }) => status !== 'ok')).toEqual([]);
  expect(findings.map(({ check }) => check)).toEqual(expect.arrayContaining(['Roles', 'Last refresh', 'Schedule']));
});

test('--no-zoo removes the zoo, --unset a secret, and only a changed bundle is built again', async () => {
  cloud.run.services.get('docent-refresher').metadata.labels['docent-bundle'] = 'of-an-earlier-release';
  await succeed(['deploy', '--no-zoo', '--unset', 'DOCENT_SECRET_CRM', '--unset', 'DOCENT_SERVER_AUTH']);
  expect(cloud.builds.size).toBe(FIRST_BUILDS + 1);
  expect(cloud.run.services.has('docent-zoo')).toBe(false);
  expect(cloud.iam.accounts.has(emailOf('zoo'))).toBe(false);
  expect(entryIds()).not.toContain('docent-example-zoo');
  expect(cloud.secrets.size).toBe(0);
  expect(Object.keys(variablesOf('agent')).filter((name) => /SECRET|SERVER_AUTH/.test(name))).toEqual([]);
});

test("no secret has been in an argument or in gcloud's logs", () => {
  const logs = readdirSync(join(cloud.gcloud.configFolder, 'logs'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'));
  expect(logs.some((log) => log.includes('gcloud.secrets.versions.access'))).toBe(true);
  const leak = new RegExp(`marker-|${btoa(SECRET).slice(0, 20)}`);
  expect([...cloud.gcloud.commands(), ...logs].filter((text) => leak.test(text))).toEqual([]);
});

test('deploy does not take over a foreign resource of the same name', async () => {
  cloud.run.addForeign('docent-zoo', billing.origin);
  cloud.iam.accounts.add(emailOf('zoo'), { email: emailOf('zoo'), description: 'Ours' });
  cloud.iam.policy(PROJECT_POLICY).bindings.push({ role: 'roles/cloudtrace.agent', members: [memberOf('zoo')] });
  const { code, stderr } = await docent(['deploy', '--zoo']);
  expect(code).toBe(1);
  expect(stderr).toContain('did not make them:\n  service account docent-zoo\n  service docent-zoo\n');
  expect(cloud.writes).toEqual([]);
});

test('destroy asks first', async () => {
  const { code, stderr } = await docent(['destroy']);
  expect(code).toBe(3);
  expect(stderr).toContain('  - service docent-agent\n');
  expect(cloud.writes).toEqual([]);
});

test('destroy removes its own, and leaves the conversations and everything foreign', async () => {
  const { stdout } = await succeed(['destroy', '--yes']);
  expect([...cloud.run.services.keys()].sort()).toEqual(['billing', 'docent-zoo', 'other-zoo']);
  expect([...cloud.iam.accounts.keys()]).toEqual([emailOf('zoo')]);
  expect(cloud.iam.grants(PROJECT_POLICY)).toEqual([
    `${memberOf('zoo')} roles/cloudtrace.agent`,
    `user:${USER} roles/owner`,
  ]);
  expect(cloud.iam.grants('services/billing')).toEqual([`user:${USER} roles/run.invoker`]);
  expect([cloud.repositories.size, cloud.objects.size, cloud.jobs.size, cloud.databases.size]).toEqual([0, 0, 0, 1]);
  expect(entryIds()).toEqual(['other-example-zoo', expect.stringMatching(/^billing-inc-/)]);
  expect(stdout).toMatch(/Firestore database .* docent destroy --project demo --delete-data/);
  expect(stdout).toContain('service docent-zoo, which this deployment did not make');
  expect(stdout).toContain('registry entry billing-inc-');
});

test('destroy --delete-data lifts the protection, and removes the database too', async () => {
  await succeed(['destroy', '--yes', '--delete-data']);
  expect(cloud.databases.size).toBe(0);
  expect(cloud.writes.map((write) => write.split(' ')[0])).toEqual(['PATCH', 'DELETE']);
});
