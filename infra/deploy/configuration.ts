import { GENERAL_INSTRUCTION } from '../../shared/agent/agents.ts';
import { readSettings, type Settings } from '../../shared/config/index.ts';
import { VERTEX_ORIGIN } from '../../shared/config/openai.ts';
import { runTasks } from '../../shared/platform/index.ts';
import { planExport } from '../../shared/telemetry/plan.ts';
import { usageError } from '../cli/errors.ts';
import {
  agentPlace,
  type Deployment,
  FILE_LABEL,
  FUNCTIONS,
  type FunctionName,
  idOf,
  type Place,
  REGISTRY_LOCATION,
  targetFlags,
  urnOf,
} from './deployment.ts';
import type { FileWishes, Shipment } from './file.ts';
import { describeHostings, type HostingOptions, type Hostings, nextHostings } from './hosting.ts';
import type { Inventory } from './inventory.ts';
import { checkModelLocation, defaultModelLocation, describeModels } from './model-location.ts';
import { requireRoutes, requireRouteToService } from './reach.ts';
import { findService, type RunService, serviceAt } from './resources/run-services.ts';
import { type SecretVersion, secretIdOf, storedSecrets, versionHolding } from './resources/secrets.ts';
import {
  checkSettings,
  INVOKED_SERVICES,
  isKnownVariable,
  isPlainSetting,
  modeOf,
  type SettingChanges,
  secretNameOf,
  secretsOf,
} from './settings.ts';
import type { Site } from './survey.ts';
import { itemsOf, joined, only, type Variables } from './variables.ts';
import { otherZoos, ZOO_LABEL } from './zoo.ts';

/** The operator's choices. The services are the only record of them. */
export interface Configuration {
  readonly zoo: boolean;
  readonly settings: Variables;
  readonly secrets: readonly SecretVersion[];
  readonly hostings: Hostings;
  /** Set if the functions read a file. */
  readonly fileDigest?: string;
  /** That file, while it is being deployed. It is not read back. */
  readonly shipment?: Shipment;
  /** The origins of the file's servers that are Cloud Run services of the project. */
  readonly invoked: readonly string[];
  /** Whoever deploys, who joins the operators. */
  readonly operator?: string;
}

export interface Wishes extends SettingChanges, HostingOptions {
  readonly zoo?: boolean;
  readonly file?: FileWishes;
  /** The operator means to take the file away from a deployment that has one. */
  readonly dropsFile?: boolean;
}

export const DEFAULT_CONFIGURATION: Configuration = {
  zoo: true,
  settings: {},
  secrets: [],
  invoked: [],
  hostings: nextHostings({}, {}),
};

async function ownServices(
  deployment: Deployment,
  inventory: Inventory,
): Promise<Partial<Record<FunctionName, RunService>>> {
  const services = await runTasks(
    FUNCTIONS.map((name) => async () => {
      const service = await findService(inventory, { name: idOf(deployment, name), region: deployment.region });
      return [name, service?.owner === deployment.name ? service : undefined] as const;
    }),
  );
  return Object.fromEntries(services);
}

/** Of a deployment for which the operator has chosen nothing. */
export function freshConfiguration(deployment: Deployment): Configuration {
  return { ...DEFAULT_CONFIGURATION, settings: defaultSettings(deployment) };
}

/** The inverse of `functionConfig` for the agent. */
export async function deployedConfiguration(deployment: Deployment, inventory: Inventory): Promise<Configuration> {
  const services = await ownServices(deployment, inventory);
  const { agent } = services;
  if (!agent) return freshConfiguration(deployment);
  const denied = itemsOf(agent.env.DOCENT_DENY_SERVERS).filter((item) => !otherZoos(deployment).includes(item));
  return {
    fileDigest: agent.labels[FILE_LABEL],
    invoked: itemsOf(agent.env[INVOKED_SERVICES]),
    hostings: nextHostings({}, services),
    zoo: agent.labels[ZOO_LABEL] !== 'off',
    settings: only(
      { ...agent.env, DOCENT_DENY_SERVERS: joined(...denied) },
      (name, value) => isPlainSetting(name) && value !== '' && value !== GENERAL_INSTRUCTION,
    ),
    secrets: Object.entries(agent.secrets).flatMap(([variable, source]) => {
      const [id, version = ''] = source.split(':');
      return id === secretIdOf(deployment, variable) ? [{ variable, version }] : [];
    }),
  };
}

/** What is deployed with the changes made, or else what the file says. It has been checked. */
export async function nextConfiguration(
  deployment: Deployment,
  wishes: Wishes & { readonly operator: string },
  inventory: Inventory,
): Promise<Configuration> {
  const { zoo, set, unset, operator, file } = wishes;
  const deployed = await deployedConfiguration(deployment, inventory);
  const services = await ownServices(deployment, inventory);
  // A deploy that stopped halfway may have given the file to only one of them.
  const hasFile = Object.values(services).some((service) => service?.env.DOCENT_CONFIG);
  if (hasFile && !file && !wishes.dropsFile) {
    throw usageError(
      `The deployment ${deployment.name} follows a docent.yaml, and this folder has none. Nothing was changed.`,
      "Run this in the file's folder, or pass --config FILE. To remove its servers, agents, rules and limits, pass --no-config.",
    );
  }
  // A deployment that has run without the setting has run in `global`, and moves only when asked to.
  const isLocationOpen = !services.agent || unset.includes('GOOGLE_CLOUD_LOCATION');
  const location = isLocationOpen && defaultModelLocation(deployment.region);
  // A line that is taken out of the file must not send people's words to another part of the world.
  const isKept = (name: string): boolean => (file ? name === 'GOOGLE_CLOUD_LOCATION' : !unset.includes(name));
  const hostings = nextHostings(wishes, services);
  const chosen: Configuration = {
    hostings,
    zoo: zoo ?? deployed.zoo,
    settings: {
      ...defaultSettings(deployment),
      ...(location && { GOOGLE_CLOUD_LOCATION: location }),
      ...only(deployed.settings, isKept),
      ...set,
    },
    secrets: [],
    shipment: file?.shipment,
    fileDigest: file?.shipment.digest,
    invoked: file ? await invokedBy(file.shipment, { deployment, inventory }, hostings) : [],
    operator,
  };
  const site = { deployment, inventory, deployed };
  const secrets = await (file
    ? secretsOfFile(site, file, settingsOf(deployment, chosen))
    : changedSecrets(site, wishes));
  const configuration = { ...chosen, secrets };
  const settings = settingsOf(deployment, configuration);
  checkSettings(settings);
  if (usesVertex(configuration)) checkModelLocation(settings);
  requireRoutes(settings, hostings.agent);
  return configuration;
}

interface DeployedSite extends Site {
  readonly deployed: Configuration;
}

async function changedSecrets(
  { deployment, inventory, deployed }: DeployedSite,
  { secrets, unset }: SettingChanges,
): Promise<SecretVersion[]> {
  const stored = await storedSecrets(deployment, inventory);
  const secretNames = [...stored, ...deployed.secrets.map(({ variable }) => variable)];
  const unknown = unset.find((name) => !isKnownVariable(name) && !secretNames.includes(name));
  if (unknown) throw usageError(`${unknown} is neither a setting nor one of this deployment's secrets.`);

  const kept = deployed.secrets.filter(({ variable }) => !unset.includes(variable) && !(variable in secrets));
  const lost = kept.find(({ variable }) => !stored.includes(variable))?.variable;
  if (lost) throw usageError(`The secret of ${lost} has been deleted.`, `Pass --secret ${lost}, or --unset ${lost}.`);
  const given = Object.entries(secrets).map(([variable, value]) => ({ variable, value }));
  return [...kept, ...(await runTasks(given.map((each) => () => versionHolding(deployment, each, inventory))))];
}

/** Each secret that the file names: with its local value if it has one, and otherwise as it is deployed. */
async function secretsOfFile(
  { deployment, inventory, deployed }: DeployedSite,
  { shipment, secrets, env }: FileWishes,
  { config, serverAuth }: Settings,
): Promise<SecretVersion[]> {
  const credentials = [...[...config.servers.values()].map(({ auth }) => auth), ...Object.values(serverAuth)];
  const named = [...new Set([...secrets, ...credentials.flatMap(secretsOf).map(secretNameOf)])];
  const stored = await storedSecrets(deployment, inventory);
  const versions = await runTasks(
    named.map((variable) => async () => {
      const value = env[variable]?.trim();
      if (value) return versionHolding(deployment, { variable, value }, inventory);
      return deployed.secrets.find((each) => each.variable === variable && stored.includes(variable));
    }),
  );
  const missing = named.filter((_, index) => !versions[index]);
  if (missing.length === 0) return versions.filter((version) => version !== undefined);
  throw usageError(
    `${shipment.name} names secrets that the deployment does not have: ${missing.join(', ')}.`,
    'Put their values in your environment or .env file.',
  );
}

/** A server that gets no ID token of the functions' own has no use for a grant. */
async function invokedBy({ config }: Shipment, { deployment, inventory }: Site, hostings: Hostings): Promise<string[]> {
  const origins = new Set<string>();
  for (const { url, auth } of config.servers.values()) {
    const service = await serviceAt(inventory, url);
    if (!service || service.owner === deployment.name) continue;
    requireRouteToService(service, hostings.agent);
    const isAnonymous = auth && (auth.type === 'none' || ('idToken' in auth && auth.idToken === false));
    if (!isAnonymous) origins.add(new URL(url).origin);
  }
  return [...origins].sort();
}

/** What a deployment has where the operator has said nothing. */
function defaultSettings(deployment: Deployment): Variables {
  return {
    DOCENT_REGISTRY_SCOPES: joined(REGISTRY_LOCATION, deployment.region),
    DOCENT_AGENT_URN: urnOf(deployment, agentPlace(deployment), 'agent'),
  };
}

/** The settings as the agent will read them. The secrets and the project number, which may be unknown, are made up. */
export function settingsOf({ project }: Deployment, { settings, secrets, shipment }: Configuration): Settings {
  const present = Object.fromEntries(secrets.map(({ variable }) => [variable, 'secret']));
  const env = { ...settings, ...present, GOOGLE_CLOUD_PROJECT: project, GOOGLE_CLOUD_PROJECT_NUMBER: '0' };
  return readSettings(env, shipment?.config);
}

/** Without its file, the command would deploy whichever one lies in the current folder. */
export function redeployCommand(deployment: Deployment, { fileDigest }: Configuration): string {
  return `docent deploy ${targetFlags(deployment)} ${fileDigest ? '--config ITS_FILE' : ''}`.trim();
}

export function usesVertex({ secrets }: Configuration): boolean {
  return !secrets.some(({ variable }) => variable === 'GEMINI_API_KEY' || variable === 'GOOGLE_API_KEY');
}

/** Vertex AI's open models take the function's access token, even where Gemini has an API key. */
export function callsVertex(configuration: Configuration): boolean {
  return (
    usesVertex(configuration) ||
    VERTEX_ORIGIN.test(URL.parse(configuration.settings.OPENAI_BASE_URL ?? '')?.origin ?? '')
  );
}

export function exportsOtlpToGoogle(deployment: Deployment, configuration: Configuration): boolean {
  const { traces, logs } = planExport('agent', settingsOf(deployment, configuration)) ?? {};
  return [traces, logs].some((target) => target && 'usesGoogleAuth' in target && target.usesGoogleAuth);
}

/** The locations of the deployment's own project in which it looks for servers. */
export function searchedLocations(deployment: Deployment, configuration: Configuration): string[] {
  const ownProject = [undefined, deployment.project, deployment.projectNumber];
  const { registryScopes } = settingsOf(deployment, configuration);
  return registryScopes.filter(({ project }) => ownProject.includes(project)).map(({ location }) => location);
}

/** Where the deployment may have written entries and bindings. */
export function registryLocations(deployment: Deployment, configuration: Configuration): string[] {
  return [...new Set([REGISTRY_LOCATION, ...searchedLocations(deployment, configuration)])];
}

/** Whether every entry that the deployment writes there shows up in its catalog, if only as excluded. */
export function listsOwnEntries(deployment: Deployment, configuration: Configuration, { location }: Place): boolean {
  return (
    modeOf(settingsOf(deployment, configuration)) === 'catalog' &&
    searchedLocations(deployment, configuration).includes(location)
  );
}

/** What an operator should know of a plan that its commands do not show at a glance. */
export function describeConfiguration(deployment: Deployment, configuration: Configuration): string[] {
  return [
    ...describeModels(settingsOf(deployment, configuration), deployment.region, usesVertex(configuration)),
    ...describeHostings(configuration.hostings, configuration.zoo),
  ];
}
