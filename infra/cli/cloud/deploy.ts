import { quote } from 'shlex';
import { refuseCommands } from '../../../shared/config/commands.ts';
import { DEFAULT_AGENT } from '../../../shared/config/index.ts';
import { applyPlan, refuseConflicts } from '../../deploy/apply.ts';
import { type DeployRequest, planDeploy } from '../../deploy/blueprint.ts';
import { compareWithDeployed } from '../../deploy/changes.ts';
import { shellVariable } from '../../deploy/command.ts';
import { type Configuration, describeConfiguration, listsOwnEntries } from '../../deploy/configuration.ts';
import {
  type CheckedTarget,
  checkTarget,
  type Deployment,
  FILE_LABEL,
  idOf,
  targetFlags,
  urlOf,
} from '../../deploy/deployment.ts';
import { checkDeploySection } from '../../deploy/file.ts';
import { gcloud, NoGcloudError } from '../../deploy/gcloud.ts';
import { type Hosting, OPEN_INGRESS } from '../../deploy/hosting.ts';
import { type Live, openAgents, putIntoService, reachServers, runRefresher, smokeTest } from '../../deploy/live.ts';
import { gcloudLogin } from '../../deploy/login.ts';
import { describeStep, type Plan } from '../../deploy/plan.ts';
import { throughFront } from '../../deploy/reach.ts';
import { RUN_SERVICES } from '../../deploy/resources/run-services.ts';
import { isPlainSetting } from '../../deploy/settings.ts';
import { imaginedSite, type Site, survey } from '../../deploy/survey.ts';
import { zooPublication } from '../../deploy/zoo.ts';
import { AgentRefusal } from '../agent-client.ts';
import { CliError, usageError } from '../errors.ts';
import { confirm } from '../prompt.ts';
import { counted, note, oneLine, print, printJson, tell, warn } from '../terminal.ts';
import { type DeployFlags, requestOf } from './deploy-request.ts';
import { deployTargetOf, type FileOptions, readDeployFile } from './file.ts';
import {
  patienceAfter,
  printCommands,
  progressLines,
  refreshFromOutside,
  stepsAsJson,
  warnIfUnused,
} from './output.ts';

interface DeployOptions extends DeployFlags, FileOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly json?: boolean;
}

type Request = Omit<DeployRequest, 'operator'>;

const ZOO_QUESTION = 'How many animals are in the zoo?';
const GENERAL_QUESTION = 'In one sentence, and without calling a tool: what can you help with?';

export async function deploy(options: DeployOptions): Promise<void> {
  const file = await readDeployFile(options);
  if (file) {
    refuseCommands(file);
    checkDeploySection(file, { project: options.project, name: options.name, region: options.region });
  }
  const given = deployTargetOf(options, file);
  const target = checkTarget(given);
  const { keepSources, ...request } = await requestOf(options, file);
  const login = gcloudLogin(gcloud);
  const operator = await login.email().catch((error: unknown) => {
    if (!options.dryRun || !(error instanceof NoGcloudError)) throw error;
    warn(`${error.message} This is the plan for an empty project.`);
  });
  if (operator === undefined) return printImaginedPlan(target, request, options).then(keepSources);

  note(`Reading ${target.project} as ${operator}…`);
  const site = await survey(target, gcloud);
  if (file && !given.name) await refuseSecondDeployment(site);
  const { plan, configuration } = await planDeploy(site, { ...request, operator });
  refuseConflicts(plan);
  tellOfLocalSettings(configuration);
  const { changes, undone } = await compareWithDeployed(site, configuration, gcloud);
  tell(
    `${counted(plan.steps.length, 'step')} to do in ${site.deployment.region}, ${plan.unchanged.length} done already.`,
  );
  const notes = [...describeConfiguration(site.deployment, configuration), ...changes];
  if (options.dryRun) {
    if (plan.steps.length > 0) keepSources();
    return printPlan(plan, target, options, { notes });
  }
  for (const line of notes) tell(line);
  if (undone.length > 0 && !options.yes) await confirmUndoing(undone);

  await applyPlan(plan, { run: gcloud, progress: progressLines(plan) });
  const live = { deployment: site.deployment, fetch: login.fetch, patience: patienceAfter(plan) };
  const tested = await tryOut(live, configuration, plan).catch(refreshFromOutside(site.deployment));
  if (options.json)
    printJson({ url: urlOf(site.deployment, 'agent'), notes, steps: plan.steps.map(describeStep), ...tested });
  else printWelcome(site.deployment, configuration, tested);
}

/** A file that has lost its `name` line would start an empty deployment beside the one that has the data. */
async function refuseSecondDeployment({ deployment, inventory }: Site): Promise<void> {
  const services = await inventory(RUN_SERVICES);
  const other = services.find(({ labels }) => labels[FILE_LABEL])?.owner;
  if (!other || services.some(({ owner }) => owner === deployment.name)) return;
  throw usageError(
    `The file names no deployment, and ${deployment.project} has one called ${other}.`,
    `To update that one, set deploy.name to ${other}. To make another, set it to ${deployment.name}.`,
  );
}

async function confirmUndoing(undone: readonly string[]): Promise<void> {
  warn('The deployment has had no file so far, and this one would undo:');
  for (const line of undone) tell(`  ${line}`);
  if (await confirm('Undo them?', 'Add what should stay to the file, or pass --yes.')) return;
  throw new CliError('Nothing was changed.');
}

function tellOfLocalSettings({ settings, shipment }: Configuration): void {
  const local = Object.keys(process.env).filter((name) => isPlainSetting(name) && !(name in settings));
  const how = shipment ? `a line in ${shipment.name}` : '--set';
  if (local.length > 0) note(`Set here, but not deployed without ${how}: ${local.join(', ')}.`);
}

/** The shell looks up the two things that cannot be known without gcloud. */
async function printImaginedPlan(target: CheckedTarget, request: Request, options: DeployOptions): Promise<void> {
  const site = imaginedSite(target);
  const { plan, configuration } = await planDeploy(site, { ...request, operator: shellVariable('ACCOUNT') });
  const setUp = [
    `PROJECT_NUMBER=$(gcloud projects describe ${target.project} --format='value(projectNumber)')`,
    'ACCOUNT=$(gcloud config get-value account)',
  ];
  printPlan(plan, target, options, { setUp, notes: describeConfiguration(site.deployment, configuration) });
}

function printPlan(
  plan: Plan,
  target: CheckedTarget,
  { json, config }: DeployOptions,
  { notes, setUp = [] }: { readonly notes: string[]; readonly setUp?: string[] },
): void {
  if (json) printJson({ notes, setUp, steps: stepsAsJson(plan) });
  else printCommands(plan, [...notes.map((line) => `# ${oneLine(line)}`), ...setUp]);
  if (plan.steps.length === 0) return;
  note('A new account or role can take minutes to work: repeat a command that is refused for that reason.');
  const file = config === false ? ' --no-config' : config ? ` --config ${quote(config)}` : '';
  note(`Afterwards, \`docent deploy ${targetFlags(target)}${file}\` runs the first refresh and the smoke test.`);
}

interface SmokeTest {
  readonly question: string;
  readonly answer: string;
}

/** Runs after an empty plan too: the last deploy may have stopped just here. */
async function tryOut(direct: Live, configuration: Configuration, plan: Plan): Promise<SmokeTest | undefined> {
  const { deployment, fetch } = direct;
  const { hostings, shipment, invoked } = configuration;
  const frontOf = (url: string | URL): Hosting =>
    new URL(url).origin === urlOf(deployment, 'agent') ? hostings.agent : hostings.refresher;
  const live: Live = { ...direct, fetch: (url, init) => throughFront(frontOf(url), fetch)(url, init) };
  const zoo = configuration.zoo ? zooPublication(deployment) : undefined;
  const servers = [...(shipment?.config.servers ?? [])];
  note('Refreshing the catalog…');
  if (zoo || servers.length === 0) await runRefresher(live, zoo);
  const server = zoo && (await putIntoService(live, zoo, listsOwnEntries(deployment, configuration, zoo)));
  if (server) warnIfUnused(deployment, server);
  if (servers.length > 0) {
    const hasNewRoles = plan.steps.some(({ verb, resource }) => verb === 'create' && resource.topic === 'Roles');
    const granted = servers.filter(([, { url }]) => hasNewRoles && invoked.includes(new URL(url).origin));
    const unreachable = await reachServers(
      live,
      granted.map(([name]) => name),
    );
    for (const { server, reason } of unreachable) warn(`${server} cannot be reached: ${reason}`);
  }

  const agents = shipment ? await openAgents(live) : [DEFAULT_AGENT];
  const agent = agents.includes(DEFAULT_AGENT) ? DEFAULT_AGENT : agents[0];
  if (!agent) return void note('The file lets you use no agent, so none was asked a question.');
  const question = zoo && agent === DEFAULT_AGENT ? ZOO_QUESTION : GENERAL_QUESTION;
  note('Asking one question…');
  try {
    return { question, answer: await smokeTest(live, question, agent) };
  } catch (error) {
    // A limit that is used up is no failed deploy: the file's limits are working.
    if (!shipment || !(error instanceof AgentRefusal) || error.status !== 429) throw error;
    warn(`The question was not answered. ${error.message}`);
  }
}

function printWelcome(deployment: Deployment, { hostings }: Configuration, tested: SmokeTest | undefined): void {
  const { project, region } = deployment;
  const flags = targetFlags(deployment);
  const url = urlOf(deployment, 'agent');
  const { iap, ingress } = hostings.agent;
  const where = ingress === OPEN_INGRESS ? '' : ' (from inside the network)';
  const proxy = `gcloud run services proxy ${idOf(deployment, 'agent')} --region=${region} --project=${project}`;
  const lines = [
    `The agent is ${tested ? 'running' : 'deployed'} at ${url}\n`,
    tested && `  > ${tested.question}\n  ${oneLine(tested.answer, 300)}\n`,
    !iap && `Talk to it:    docent chat ${flags}${where}`,
    `Add a server:  docent register URL ${flags}`,
    `Playground:    ${iap ? url : `${proxy}\n               then open http://localhost:8080`}${where}`,
  ];
  print(lines.filter(Boolean).join('\n'));
}
