import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { planDeploy } from '../../../infra/deploy/blueprint.ts';
import { shellLine } from '../../../infra/deploy/command.ts';
import { checkTarget, type Target } from '../../../infra/deploy/deployment.ts';
import { GcloudError } from '../../../infra/deploy/gcloud.ts';
import { checkHosting, type HostingOptions } from '../../../infra/deploy/hosting.ts';
import { API } from '../../../infra/deploy/resources/apis.ts';
import { parseChanges, type SettingFlags } from '../../../infra/deploy/settings.ts';
import { survey } from '../../../infra/deploy/survey.ts';
import { readSettings } from '../../../shared/config/index.ts';
import { matchesAny } from '../../../shared/platform/index.ts';

const bundle = (exportName: string) => ({ folder: `/dist/${exportName}`, exportName, digest: 'new' });
const bundles = { agent: bundle('agent'), refresher: bundle('refresher'), zoo: bundle('zooMcp') };
const LOCAL = { GEMINI_API_KEY: 'marker-key', DOCENT_SECRET_CRM: 'marker-crm', DOCENT_MAX_STEPS: '7' };
const ALL_APIS = { 'services list': Object.values(API).map((api) => ({ name: `projects/42/services/${api}` })) };

/** `project` has gcloud's output by the start of the command. Any other listing is empty. */
async function plan(flags: SettingFlags & HostingOptions & Partial<Target> & { zoo?: boolean } = {}, project = {}) {
  const outputs = { 'projects describe': { projectNumber: '42' }, ...project };
  const reads: string[] = [];
  async function run({ args }: { args: readonly string[] }) {
    const line = args.join(' ');
    reads.push(line);
    const known = Object.entries(outputs).find(([start]) => line.startsWith(start));
    if (known?.[1] instanceof Error) throw known[1];
    return JSON.stringify(known?.[1] ?? (line.includes('get-iam-policy') ? {} : []));
  }
  const wishes = { zoo: flags.zoo, ...checkHosting(flags), ...parseChanges(flags, LOCAL) };
  const site = await survey(checkTarget({ project: 'demo', ...flags }), run);
  const { steps } = (await planDeploy(site, { wishes, bundles, operator: 'ada@example.com' })).plan;
  const commands = steps.flatMap((step) => step.commands);
  const argsOf = (service: string) =>
    commands.find(
      ({ args }) => args[0] === 'run' && /deploy|update/.test(args.slice(1, 3).join()) && args.includes(service),
    )?.args;
  function envOf(service: string) {
    const flag = argsOf(service)?.find((arg) => arg.startsWith('--update-env-vars=')) ?? '';
    const [, separator = ',', pairs = ''] = /=(?:\^(.+?)\^)?(.*)/s.exec(flag) ?? [];
    return Object.fromEntries(pairs.split(separator).map((pair) => pair.split(/=(.*)/s)));
  }
  return { reads, argsOf, envOf, text: commands.map(shellLine).join('\n') };
}

function deployedAgent(env: Record<string, string>, labels = {}, region = 'europe-west1') {
  const owned = { 'docent-deployment': 'docent', 'docent-bundle': 'new', 'cloud.googleapis.com/location': region };
  const containers = [{ env: Object.entries(env).map(([name, value]) => ({ name, value })) }];
  const agent = {
    metadata: { name: 'docent-agent', labels: { ...owned, ...labels } },
    spec: { template: { spec: { containers } } },
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  };
  return { ...ALL_APIS, 'run services list': [agent] };
}

describe('for an empty project', () => {
  test('three reads are enough, and every function is private with settings that it accepts', async () => {
    const { reads, argsOf, envOf } = await plan();
    expect(reads).toHaveLength(3);
    for (const name of ['docent-agent', 'docent-refresher', 'docent-zoo']) {
      expect(argsOf(name)).toEqual(expect.arrayContaining(['--no-allow-unauthenticated', '--invoker-iam-check']));
      expect(readSettings(envOf(name)).serviceUrl).toBe(`https://${name}-42.us-west1.run.app`);
    }
    expect(envOf('docent-refresher').DOCENT_OPERATORS).toBe(
      'docent-scheduler@demo.iam.gserviceaccount.com,ada@example.com',
    );
  });

  test('it looks in global and in its region, under a URN of its own, unless told otherwise', async () => {
    const { envOf } = await plan({ region: 'us-east1' });
    for (const name of ['docent-agent', 'docent-refresher']) {
      expect(envOf(name)).toMatchObject({
        DOCENT_REGISTRY_SCOPES: 'global,us-east1',
        DOCENT_AGENT_URN: 'urn:agent:projects-42:projects:42:locations:us-east1:agentregistry:services:docent-agent',
      });
    }
    const narrow = await plan({ set: ['DOCENT_REGISTRY_SCOPES=global'] });
    expect(narrow.envOf('docent-agent').DOCENT_REGISTRY_SCOPES).toBe('global');
  });

  test('a European region has the model run in eu, unless told otherwise', async () => {
    const locationFor = async (flags: object) => (await plan(flags)).envOf('docent-refresher').GOOGLE_CLOUD_LOCATION;
    expect(await locationFor({ region: 'europe-west4' })).toBe('eu');
    expect(await locationFor({ region: 'europe-west4', set: ['GOOGLE_CLOUD_LOCATION=global'] })).toBe('global');
    expect(await locationFor({ region: 'us-east1' })).toBeUndefined();
    expect(await locationFor({ set: ['DOCENT_MODEL=other', 'GOOGLE_CLOUD_LOCATION=us-east1'] })).toBe('us-east1');
  });

  test('a network, as people type it, gives a private address its route', async () => {
    const { argsOf } = await plan({
      set: ['DOCENT_TRUSTED_ORIGINS=http://10.0.0.2,https://crm.corp.internal'],
      subnet: ' https://www.googleapis.com/compute/v1/projects/host/regions/us-west1/subnetworks/Apps/ ',
    });
    for (const name of ['docent-agent', 'docent-refresher']) {
      expect(argsOf(name)).toContain('--subnet=projects/host/regions/us-west1/subnetworks/apps');
    }
  });

  test('only the local values that are named are used, each where it is read', async () => {
    expect((await plan()).text).not.toMatch(/marker|API_KEY|MAX_STEPS/);
    const { envOf } = await plan({ set: ['docent_max_steps', 'DOCENT_TOOL_BUDGET=9', 'DOCENT_LOG_LEVEL=debug'] });
    const given = (name: string) => Object.keys(envOf(name)).filter((key) => /STEPS|BUDGET|LEVEL/.test(key)).length;
    expect(['docent-agent', 'docent-refresher', 'docent-zoo'].map(given)).toEqual([3, 2, 1]);
  });

  test("a request may last longer than the turn's limit", async () => {
    expect((await plan({ set: ['DOCENT_TURN_TIMEOUT=20m'] })).argsOf('docent-agent')).toContain('--timeout=1260');
  });

  test('an API key takes the place of Vertex AI and its role', async () => {
    const { text, envOf } = await plan({ secret: ['GEMINI_API_KEY'] });
    expect(text).not.toMatch(/marker|aiplatform/);
    expect(text).toContain('--update-secrets=GEMINI_API_KEY=docent-GEMINI_API_KEY:1');
    expect(envOf('docent-agent').GOOGLE_GENAI_USE_ENTERPRISE).toBe('false');
  });

  test("a second deployment shares no name with the first, and does not use the first one's zoo", async () => {
    const { text, envOf } = await plan({ name: ' Support ' });
    expect(text.match(/\bdocent-(?!deployment|bundle|zoo=)\w+/g)).toBeNull();
    const denied = readSettings(envOf('support-agent')).denyServers;
    const isDenied = (id: string) =>
      matchesAny(denied, `urn:mcp:projects-42:projects:42:locations:global:agentregistry:services:${id}`);
    expect(['docent-example-zoo', 'support-example-zoo', 'billing'].map(isDenied)).toEqual([true, false, false]);
  });

  test('without the zoo, nothing of it is made and the agent is no zoo guide', async () => {
    const { text, envOf } = await plan({ zoo: false });
    expect(text).not.toMatch(/docent-zoo\b[^=]|agent-registry/);
    expect(envOf('docent-agent').DOCENT_INSTRUCTION).toContain('helpful assistant');
  });

  test('the manual names every API, role and collection', async () => {
    const otlp = {
      set: ['OTEL_EXPORTER_OTLP_ENDPOINT=https://telemetry.googleapis.com'],
      secret: ['DOCENT_SECRET_CRM'],
      ...{ iap: true, ingress: 'internal', network: 'corp' },
    };
    const names =
      (await plan(otlp)).text.match(/roles\/[\w.]+|\w+(?=\.googleapis\.com)|(?<=--collection-group=)\w+/g) ?? [];
    const manual = readFileSync(new URL('../../../docs/deploy.md', import.meta.url), 'utf8');
    expect(names).toContain('roles/telemetry.tracesWriter');
    expect(names.filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
  });
});

describe('for a deployment that exists', () => {
  test('its region, settings, operators and lack of a zoo are kept', async () => {
    const env = { DOCENT_TOOL_BUDGET: '9', DOCENT_OPERATORS: 'bo@example.com', DOCENT_DENY_SERVERS: 'crm' };
    const { text, envOf, argsOf } = await plan({}, deployedAgent(env, { 'docent-zoo': 'off' }));
    expect(text).not.toContain('us-west1');
    expect(argsOf('docent-zoo')).toBeUndefined();
    expect(envOf('docent-agent').DOCENT_OPERATORS).toBe('bo@example.com,ada@example.com');
    expect(envOf('docent-refresher')).toMatchObject({
      DOCENT_TOOL_BUDGET: '9',
      DOCENT_DENY_SERVERS: expect.stringMatching(/,crm$/),
    });
  });

  test('variables that were added by hand are neither shown, copied nor removed, unless they are unsafe', async () => {
    const env = { GEMINI_API_KEY: 'marker', MY_TOKEN: 'marker', DOCENT_STORE: 'memory', DOCENT_MODEL: 'old' };
    const { text, argsOf } = await plan({ set: ['DOCENT_MODEL='] }, deployedAgent(env));
    expect(text).not.toMatch(/marker|MY_TOKEN|API_KEY/);
    expect(argsOf('docent-agent')).toContain('--remove-env-vars=DOCENT_STORE,DOCENT_MODEL');
  });

  test('it is built again only for a new bundle or a broken revision', async () => {
    const verbFor = async (project: object) => (await plan({}, project)).argsOf('docent-agent')?.[1];
    const broken = deployedAgent({});
    broken['run services list'][0].status.conditions = [];
    expect(await verbFor(deployedAgent({}))).toBe('services');
    expect(await verbFor(deployedAgent({}, { 'docent-bundle': 'old' }))).toBe('deploy');
    expect(await verbFor(broken)).toBe('deploy');
  });

  test('a secret is deleted only when asked for, and a lost one is not made again empty', async () => {
    const secret = { name: 'projects/42/secrets/docent-CRM', labels: { 'docent-deployment': 'docent' } };
    const unused = { ...deployedAgent({}), 'secrets list': [secret] };
    expect((await plan({}, unused)).text).not.toContain('secrets delete');
    expect((await plan({ unset: ['CRM'] }, unused)).text).toContain('secrets delete docent-CRM');

    const lost = deployedAgent({});
    const reference = { name: 'CRM', value: '', valueFrom: { secretKeyRef: { name: 'docent-CRM', key: '1' } } };
    lost['run services list'][0].spec.template.spec.containers[0].env.push(reference);
    await expect(plan({}, lost)).rejects.toThrow('The secret of CRM has been deleted.');
    expect((await plan({ unset: ['CRM'] }, lost)).argsOf('docent-agent')).toContain('--remove-secrets=CRM');
  });

  test.each([
    ['holds the same value', 'ENABLED', 10],
    ['was disabled', 'DISABLED', 11],
    ['was destroyed', 'DESTROYED', 11],
  ])("a secret's newest version %s", async (_, state, wanted) => {
    const name = 'projects/42/secrets/docent-DOCENT_SECRET_CRM';
    const { argsOf, text } = await plan(
      { secret: ['DOCENT_SECRET_CRM'] },
      {
        ...deployedAgent({}),
        'secrets list': [{ name, labels: { 'docent-deployment': 'docent' } }],
        'secrets versions list': [
          { name: `${name}/versions/10`, state },
          { name: `${name}/versions/9`, state: 'ENABLED' },
        ],
        'secrets versions access':
          state === 'ENABLED'
            ? { name: `${name}/versions/10`, payload: { data: btoa(LOCAL.DOCENT_SECRET_CRM) } }
            : new GcloudError(`ERROR: FAILED_PRECONDITION: Secret Version [${name}/versions/10] is in ${state} state.`),
      },
    );
    expect(argsOf('docent-agent')).toContain(`--update-secrets=DOCENT_SECRET_CRM=docent-DOCENT_SECRET_CRM:${wanted}`);
    expect(text.includes('secrets versions add')).toBe(wanted === 11);
  });

  test('its model stays where it runs, until the setting is reset', async () => {
    expect((await plan({}, deployedAgent({}))).text).not.toContain('GOOGLE_CLOUD_LOCATION');
    expect((await plan({ unset: ['GOOGLE_CLOUD_LOCATION'] }, deployedAgent({}))).text).toContain(
      'GOOGLE_CLOUD_LOCATION=eu',
    );
  });

  test('ingress and a connector that were set by hand are kept, and count', async () => {
    const project = deployedAgent({ DOCENT_TRUSTED_ORIGINS: 'http://10.0.0.2' });
    const [agent] = project['run services list'];
    Object.assign(agent.metadata, { annotations: { 'run.googleapis.com/ingress': 'internal' } });
    Object.assign(agent.spec.template, {
      metadata: { annotations: { 'run.googleapis.com/vpc-access-connector': 'c' } },
    });
    const { argsOf, text } = await plan({}, project);
    expect(argsOf('docent-agent')?.join(' ')).not.toMatch(/--ingress|network|--max-instances/);
    expect(text).toMatch(/add-iam-policy-binding docent-agent .*roles\/run.viewer/);
  });

  test('another region is refused', async () => {
    await expect(plan({ region: 'us-east1' }, deployedAgent({}))).rejects.toThrow(
      'is in europe-west1, not in us-east1',
    );
  });
});

test.each([
  [{ set: ['DOCENT_MAX_STEPS=many'] }, 'DOCENT_MAX_STEPS: must be a whole number'],
  [{ set: ['DOCENT_MODLE=x'] }, 'Did you mean DOCENT_MODEL?'],
  [{ set: ['DOCENT_MODEL'] }, 'DOCENT_MODEL has no value'],
  [{ set: ['GEMINI_API_KEY=marker'] }, 'GEMINI_API_KEY is a secret'],
  [{ set: ['OTEL_EXPORTER_OTLP_HEADERS=marker'] }, 'is a secret'],
  [{ set: ['DOCENT_INBOUND_AUTH=off'] }, 'always checks its callers'],
  [{ set: ['DOCENT_DISCOVERY=identity'] }, 'Set DOCENT_SERVERS'],
  [{ set: ['DOCENT_TURN_TIMEOUT=60m'] }, 'at most 59m'],
  [{ set: ['DOCENT_INSTRUCTION=\x1b[2Jmarker'] }, 'control character'],
  [{ set: [`DOCENT_INSTRUCTION=${'é'.repeat(20_000)}`] }, 'longer than'],
  [{ set: ['DOCENT_SERVER_AUTH={"https://a.example":{"type":"bearer","secret":"CRM"}}'] }, 'no such secret'],
  [{ secret: ['DOCENT_SECRET_CRM=marker'] }, "only a variable's name"],
  [{ secret: ['DOCENT_SECRET_NONE'] }, 'has no value'],
  [{ unset: ['DOCENT_MODLE'] }, 'neither a setting'],
  [{ set: ['GOOGLE_CLOUD_LOCATION=us-central1'] }, 'does not serve gemini-3.8-flash in us-central1'],
  [{ set: ['MCP_SERVER_URL=https://192.168.0.9/mcp?tenant=marker'] }, 'no route'],
  [{ set: ['DOCENT_TRUSTED_ORIGINS=https://[fd00::1]'] }, 'no route'],
  [{ set: ['DOCENT_SERVER_AUTH={"https://crm.internal":{"type":"none"}}'] }, 'no route'],
  [{ set: ['DOCENT_TRUSTED_ORIGINS=http://localhost:3001'], network: 'corp' }, "a machine's own address"],
  [{ ingress: 'closed' }, '--ingress takes one of'],
  [{ network: '--verbosity=debug' }, '--network takes'],
  [{ network: false as const, subnet: 'apps' }, '--no-network cannot go with'],
  [{ vpcEgress: 'all-traffic' }, 'needs a network'],

  [{ name: 'a_b' }, '--name takes'],
  [{ project: '--verbosity=debug' }, '--project takes'],
  [{ region: 'us-west1-a' }, '--region takes'],
])('bad input %# is refused without its value', async (flags, message) => {
  const error = await plan(flags).catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(`${error.message}${error.remedy}`).not.toContain('marker');
});
