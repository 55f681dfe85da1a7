import { quote } from 'shlex';
import * as z from 'zod';
import type { CatalogView, ServerView } from '../../shared/discovery/views.ts';
import { HOUR, MINUTE, matchesAny, messageOf, now, runTasks } from '../../shared/platform/index.ts';
import { createAgentClient } from '../cli/agent-client.ts';
import { CliError } from '../cli/errors.ts';
import { counted } from '../cli/terminal.ts';
import { drawBlueprint } from './blueprint.ts';
import type { Bundles } from './bundles.ts';
import { deployedConfiguration, redeployCommand } from './configuration.ts';
import { type CheckedTarget, type Deployment, targetFlags, urlOf } from './deployment.ts';
import { type Gcloud, readGcloudJson } from './gcloud.ts';
import type { Login } from './login.ts';
import { describeStep, makePlan, type Topic } from './plan.ts';
import { ShutOut, throughFront } from './reach.ts';
import { servicesAt } from './resources/run-services.ts';
import { jobIdOf, refreshJob } from './resources/schedule.ts';
import { requireAgent, type Site, survey } from './survey.ts';
import { otherZoos, zooUrn } from './zoo.ts';

export interface Finding {
  readonly check: string;
  readonly status: 'ok' | 'warning' | 'failed';
  readonly detail: string;
  readonly fix?: string;
}

export interface Examination {
  readonly target: CheckedTarget;
  readonly run: Gcloud;
  readonly login: Login;
  readonly bundles: Bundles;
}

/** The release that Docent's commands are tested with. */
const GCLOUD_VERSION = 588;
const TOPICS: readonly Topic[] = ['APIs', 'Roles', 'Firestore', 'Resources'];
/** The job is hourly, and one run may be lost. */
const OLDEST_REFRESH_MS = 2 * HOUR + 10 * MINUTE;

const ok = (check: string, detail: string): Finding => ({ check, status: 'ok', detail });
const failed = (check: string, detail: string, fix?: string): Finding => ({ check, status: 'failed', detail, fix });
const warning = (check: string, detail: string, fix?: string): Finding => ({ check, status: 'warning', detail, fix });

/** A check that cannot be made is a failed check. */
async function attempt(check: string, work: () => Promise<Finding | Finding[]>): Promise<Finding[]> {
  try {
    return [await work()].flat();
  } catch (error) {
    if (error instanceof ShutOut) return [warning(check, `not checked: ${error.message}`, error.remedy)];
    return [failed(check, messageOf(error), error instanceof CliError ? error.remedy : undefined)];
  }
}

/** It changes nothing, and stops where the further checks would only repeat a failure. */
export async function examine({ target, run, login, bundles }: Examination): Promise<Finding[]> {
  const findings = await attempt('gcloud', () => checkVersion(run));
  const isBlocked = (): boolean => findings.some(({ status }) => status === 'failed');
  if (!isBlocked()) findings.push(...(await attempt('Login', async () => ok('Login', await login.email()))));
  if (isBlocked()) return findings;
  const rest = await runTasks([
    async () => [await checkBilling(target, run)],
    () => attempt('Project', async () => checkSite(await survey(target, run), login, bundles)),
  ]);
  return [...findings, ...rest.flat()];
}

async function checkVersion(run: Gcloud): Promise<Finding> {
  const versions = await readGcloudJson(run, ['version'], z.object({ 'Google Cloud SDK': z.string() }));
  const version = versions['Google Cloud SDK'];
  return Number.parseInt(version, 10) >= GCLOUD_VERSION
    ? ok('gcloud', version)
    : warning('gcloud', `${version}, and Docent is tested with ${GCLOUD_VERSION}`, 'gcloud components update');
}

async function checkBilling({ project }: CheckedTarget, run: Gcloud): Promise<Finding> {
  const schema = z.object({ billingEnabled: z.boolean().default(false) });
  try {
    return (await readGcloudJson(run, ['billing', 'projects', 'describe', project], schema)).billingEnabled
      ? ok('Billing', 'enabled')
      : failed('Billing', 'not enabled', `gcloud billing projects link ${project} --billing-account=ID`);
  } catch (error) {
    // Many who may deploy may not read the billing account.
    return warning('Billing', `unknown: ${messageOf(error)}`, 'gcloud services enable cloudbilling.googleapis.com');
  }
}

async function checkSite(site: Site, login: Login, bundles: Bundles): Promise<Finding[]> {
  const { deployment, inventory } = site;
  const service = await requireAgent(deployment, inventory);
  const agent = createAgentClient(urlOf(deployment, 'agent'), throughFront(service, login.fetch));
  const findings = await runTasks([
    () => attempt('Resources', () => checkResources(site, bundles)),
    () => attempt('Schedule', () => checkSchedule(site)),
    () => attempt('Agent', async () => checkCatalog(deployment, await agent.catalog())),
  ]);
  return findings.flat();
}

/** Whatever a deploy would change is amiss. */
async function checkResources({ deployment, inventory }: Site, bundles: Bundles): Promise<Finding[]> {
  const configuration = await deployedConfiguration(deployment, inventory);
  const blueprint = drawBlueprint({
    deployment,
    bundles,
    configuration,
    invoked: await servicesAt(inventory, configuration.invoked),
    retiredSecrets: [],
  });
  const { steps, unchanged, conflicts } = await makePlan(deployment.project, blueprint, inventory);
  const deploy = redeployCommand(deployment, configuration);
  return [
    ...TOPICS.map((topic) => {
      const needed = steps.filter(({ resource }) => resource.topic === topic);
      const inPlace = unchanged.filter((resource) => resource.topic === topic).length;
      if (needed.length === 0) return ok(topic, topic === 'APIs' ? 'enabled' : `${inPlace} in place`);
      // Another release of Docent has other bundles, which is no fault.
      const isUpgrade = topic === 'Resources' && needed.every(({ verb }) => verb === 'update');
      return (isUpgrade ? warning : failed)(topic, `a deploy would ${needed.map(describeStep).join('; ')}`, deploy);
    }),
    ...conflicts.map(({ title }) => failed('Ownership', `${title} is not marked as this deployment's`, 'Remove it.')),
  ];
}

async function checkSchedule({ deployment, inventory }: Site): Promise<Finding[]> {
  const job = await refreshJob(deployment).observe(inventory);
  if (!job) return [];
  const place = `--location=${deployment.region} --project=${deployment.project}`;
  if (job.state === 'PAUSED') {
    return [failed('Schedule', 'paused', `gcloud scheduler jobs resume ${jobIdOf(deployment)} ${place}`)];
  }
  if (!job.lastAttemptTime) return [ok('Schedule', 'hourly, not run yet')];
  if (!job.status?.code) return [ok('Schedule', `hourly, last run at ${job.lastAttemptTime}`)];
  const fix = `docent refresh ${targetFlags(deployment)} shows why`;
  return [failed('Schedule', `the run at ${job.lastAttemptTime} failed with code ${job.status.code}`, fix)];
}

export function checkCatalog(deployment: Deployment, { mode, refreshedAt, problems, servers }: CatalogView): Finding[] {
  const refresh = `docent refresh ${targetFlags(deployment)}`;
  const age = refreshedAt === undefined ? undefined : now() - refreshedAt;
  const when = age === undefined ? 'never' : `${Math.max(Math.round(age / MINUTE), 0)} min ago`;
  const isOverdue = age === undefined ? mode === 'catalog' : age > OLDEST_REFRESH_MS;
  return [
    isOverdue ? failed('Last refresh', when, refresh) : ok('Last refresh', when),
    ...problems.map((problem) => failed('Discovery', problem, refresh)),
    ...servers
      .filter(({ id }) => !matchesAny(otherZoos(deployment), id))
      .map((server) => checkServer(deployment, server)),
  ];
}

function checkServer(deployment: Deployment, server: ServerView): Finding {
  const { id, name, url, health, held } = server;
  const flags = targetFlags(deployment);
  const check = `Server ${name}`;
  const { status, detail } = healthOf(server);
  if (health === 'stale') return failed(check, detail, `docent refresh ${flags}`);
  if (health !== 'unreachable')
    return held ? warning(check, detail, `docent approve ${flags}`) : { check, status, detail };
  // Only the file's servers have an id that is their name.
  if (id === name) return failed(check, detail, `Check servers.${name} in docent.yaml, and its secret.`);
  const fix = id === zooUrn(deployment) ? 'docent deploy' : `If it is running: docent register ${quote(url)}`;
  return failed(check, detail, `${fix} ${flags}`);
}

export function healthOf({ health, reason, held, tools }: ServerView): Omit<Finding, 'check'> {
  if (health === 'unreachable' || health === 'stale') return { status: 'failed', detail: `${health}: ${reason}` };
  if (held) return { status: 'warning', detail: 'a change is held', fix: 'docent approve' };
  const detail = health === 'ok' ? `reachable, ${counted(tools.length, 'tool')}` : `${health}: ${reason}`;
  return { status: 'ok', detail };
}
