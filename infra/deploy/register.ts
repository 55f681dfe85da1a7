import { type AuthBinding, serverAuthFor } from '../../shared/auth/index.ts';
import type { Settings } from '../../shared/config/index.ts';
import { endpointsOf } from '../../shared/connectors/mcp/conventions.ts';
import { createTrustPolicy } from '../../shared/discovery/trust.ts';
import { type Fetch, httpFetch, NetworkError } from '../../shared/http/index.ts';
import { hashId, matchesAny } from '../../shared/platform/index.ts';
import { createRuntime } from '../../shared/runtime.ts';
import { CliError, usageError } from '../cli/errors.ts';
import { readServerListing, type ServerListing } from '../cli/server-listing.ts';
import { type Labels, MAX_NAME_LENGTH } from '../local/system/control-api.ts';
import {
  type Configuration,
  redeployCommand,
  registryLocations,
  searchedLocations,
  settingsOf,
} from './configuration.ts';
import { agentPlace, type Deployment, REGISTRY_LOCATION, urnOf } from './deployment.ts';
import { OPEN_INGRESS } from './hosting.ts';
import type { Inventory } from './inventory.ts';
import type { Placement } from './placement.ts';
import { makePlan, type Plan, type Resource } from './plan.ts';
import { requireRouteToService } from './reach.ts';
import { serviceAccount } from './resources/accounts.ts';
import { API, enabledApis } from './resources/apis.ts';
import { authBinding, type Binding, bindingsIn, isOwnBinding, providerGrants } from './resources/bindings.ts';
import { grant, projectPolicy, SERVICE_USER } from './resources/grants.ts';
import {
  agentEntry,
  entriesIn,
  entryAt,
  isOwnEntry,
  markedDescription,
  type Publication,
  type RegistryEntry,
  registryEntry,
  unmarkedDescription,
} from './resources/registry.ts';
import { invokerGrants, serviceAt } from './resources/run-services.ts';
import type { Site } from './survey.ts';
import { unusedProviderGrants } from './unregister.ts';

const MAX_SLUG_LENGTH = 50;

export function requireOperator(email: string, settings: Settings): void {
  if (matchesAny(settings.operators, email)) return;
  throw new CliError(`${email} is not one of this deployment's operators.`, {
    remedy: 'An operator can add you: docent deploy --set DOCENT_OPERATORS=EMAIL,EMAIL',
  });
}

/** Refuses, before anything is written, what the deployment would refuse afterwards. */
export function checkRegistration(url: string, email: string, settings: Settings): void {
  requireOperator(email, settings);
  // The policy would need the server's secret, which only the deployment has.
  if (serverAuthFor(settings, new URL(url))) return;
  const decision = createTrustPolicy(createRuntime(settings)).decide({ id: url, url });
  if (!decision.allowed) throw usageError(`The deployed agent would not use this server. ${decision.reason}`);
}

interface Reader {
  readonly inventory: Inventory;
  readonly settings: Settings;
  /** Carries the operator's gcloud login. */
  readonly login: Fetch;
  readonly anonymous?: Fetch;
  /** Whether it is to be called with each user's own credential. */
  readonly isPerUser?: boolean;
}

/**
 * The login opens every service that the operator may call, and anyone can have a `run.app` address, so it goes to the
 * project's own services alone. A server that only the deployment can open is registered without its tools.
 */
export async function readListing(
  url: string,
  { inventory, settings, login, anonymous = httpFetch, isPerUser = false }: Reader,
): Promise<ServerListing & { readonly isWithheld?: true }> {
  const { host } = new URL(url);
  const service = await serviceAt(inventory, url);
  const refusals = [
    ...(isPerUser || (!service && host.endsWith('.run.app')) ? [401, 403] : []),
    ...(service && service.ingress !== OPEN_INGRESS ? [404] : []),
  ];
  // Through the deployment's network, a server may be within its reach and beyond this machine's.
  const isNamed = settings.trustedOrigins.includes(new URL(url).origin);
  let isClosedToUs = false;
  const watched: Fetch = async (input, init) => {
    const response = await (service ? login : anonymous)(input, init).catch((error: unknown) => {
      isClosedToUs ||= isNamed && error instanceof NetworkError;
      throw error;
    });
    isClosedToUs ||= refusals.includes(response.status);
    return response;
  };
  try {
    return await readServerListing(url, watched);
  } catch (error) {
    if (!isClosedToUs && !endpointsOf(url).some((each) => serverAuthFor(settings, new URL(each)))) throw error;
    const name = host.slice(0, MAX_NAME_LENGTH);
    return { url: endpointsOf(url)[0], name, description: '', tools: [], skipped: [], isWithheld: true };
  }
}

/** The registry's entry for any of the addresses. */
async function findEntry(
  { deployment, inventory }: Site,
  configuration: Configuration,
  urls: readonly string[],
): Promise<RegistryEntry | undefined> {
  const entries = await entriesIn(inventory, registryLocations(deployment, configuration));
  const matching = entries.filter(({ isMcpServer, fields }) => isMcpServer && urls.includes(fields.url));
  // `global` comes first, so a move to a region that stopped halfway is taken up again.
  return matching.find((entry) => isOwnEntry(deployment, entry)) ?? matching[0];
}

/** The deployment's own binding for the server at any of the addresses. */
export async function findBinding(
  site: Site,
  configuration: Configuration,
  urls: readonly string[],
): Promise<Binding | undefined> {
  const { deployment, inventory } = site;
  const entry = await findEntry(site, configuration, urls);
  if (!entry) return undefined;
  const bindings = await bindingsIn(inventory, [entry.location]);
  return bindings.find((each) => each.target === urnOf(deployment, entry) && isOwnBinding(deployment, each));
}

/** Refuses a location that the deployment would never read. */
export function checkLocation(
  deployment: Deployment,
  configuration: Configuration,
  { location, auth }: Placement,
): void {
  const deploy = redeployCommand(deployment, configuration);
  if (auth && !settingsOf(deployment, configuration).agentUrn) {
    throw usageError('This deployment is from a release that cannot tell its own bindings.', `First run: ${deploy}`);
  }
  if (!location || registryLocations(deployment, configuration).includes(location)) return;
  const scopes = [configuration.settings.DOCENT_REGISTRY_SCOPES ?? REGISTRY_LOCATION, location].join(',');
  throw usageError(
    `The deployment looks for servers in ${searchedLocations(deployment, configuration).join(' and ')}, not in ${location}.`,
    `First run: ${deploy} --set DOCENT_REGISTRY_SCOPES=${scopes}`,
  );
}

interface RegisterPlan {
  readonly plan: Plan;
  readonly publication: Publication;
  /** What the operator and the server have said just now. A label that was kept may be any registry writer's. */
  readonly vouched: Publication;
}

/**
 * An address gets one entry, which keeps its place, its labels and its binding unless the request names others. One that
 * someone else wrote is used as it is.
 */
export async function planRegister(
  site: Site,
  configuration: Configuration,
  { url, tools, ...listing }: ServerListing,
  request: Labels & Placement,
): Promise<RegisterPlan> {
  const { deployment, inventory } = site;
  const existing = await findEntry(site, configuration, [url]);
  const location = request.location ?? existing?.location ?? REGISTRY_LOCATION;
  const isMove = existing !== undefined && existing.location !== location;
  const isForeign = existing !== undefined && !isOwnEntry(deployment, existing);
  if (isForeign && (isMove || request.displayName !== undefined || request.description !== undefined)) {
    throw new CliError(`Someone else registered ${url}, as ${existing.serviceId} in ${existing.location}.`, {
      remedy: 'Docent neither moves nor renames that entry. Ask its owner, or register it as it is.',
    });
  }
  const bound = await findBinding(site, configuration, [url]);
  if (bound && isMove) {
    throw new CliError(`${url} has a binding in ${bound.location}.`, {
      remedy: 'To move it, first run docent unregister.',
    });
  }

  const name = request.displayName ?? existing?.fields.name ?? listing.name;
  const description =
    request.description ?? (existing ? unmarkedDescription(deployment, existing) : listing.description);
  const publication = {
    ...{ location, url, tools, name },
    serviceId: existing?.serviceId ?? newServiceId(name, url),
    description: isForeign ? existing.fields.description : markedDescription(deployment, description),
    binding: request.auth,
  };

  const service = await serviceAt(inventory, url);
  if (service) requireRouteToService(service, configuration.hostings.agent);
  const access = publication.binding ? providerAccess(deployment, publication.binding) : [];
  const entries = isForeign ? [] : [registryEntry(deployment, publication, access)];
  const present = [
    ...(service ? invokerGrants(deployment, service) : []),
    ...access,
    ...entries,
    ...bindingOf(deployment, configuration, publication, [...access, ...entries]),
  ];
  const isRebound = bound && request.auth && bound.auth.provider !== request.auth.provider;
  const absent = [
    ...(isMove ? [entryAt(deployment, existing)] : []),
    ...(isRebound ? await unusedProviderGrants(site, bound) : []),
  ];
  const vouched = {
    ...publication,
    name: request.displayName ?? listing.name,
    description: markedDescription(deployment, request.description ?? listing.description),
  };
  return { publication, vouched, plan: await makePlan(deployment.project, { present, absent }, inventory) };
}

function providerAccess(deployment: Deployment, { provider }: AuthBinding): Resource[] {
  const apis = enabledApis([API.authProviders, API.userCredentials]);
  return [
    apis,
    ...providerGrants(deployment, provider, [apis]),
    grant({ on: projectPolicy(deployment.project), to: serviceAccount(deployment, 'agent'), role: SERVICE_USER }),
  ];
}

function bindingOf(
  deployment: Deployment,
  configuration: Configuration,
  server: Publication,
  needs: Resource[],
): Resource[] {
  const { agentUrn: source } = settingsOf(deployment, configuration);
  if (!server.binding || !source) return [];
  // An operator who names another URN has registered that agent.
  const agent = source === urnOf(deployment, agentPlace(deployment), 'agent') ? [agentEntry(deployment)] : [];
  return [...agent, authBinding(deployment, { source, server, auth: server.binding }, [...needs, ...agent])];
}

/** Many servers give the same name for themselves, so the address has a part in the id. */
function newServiceId(name: string, url: string): string {
  const slug = name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^[^a-z]+/, '')
    .slice(0, MAX_SLUG_LENGTH)
    .replace(/-$/, '');
  return `${slug || 'server'}-${hashId(url).slice(0, 8)}`;
}
