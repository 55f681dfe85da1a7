import { endpointsOf } from '../../../shared/connectors/mcp/conventions.ts';
import { holdsLoginOrKey } from '../../../shared/platform/index.ts';
import { applyPlan } from '../../deploy/apply.ts';
import { type Configuration, deployedConfiguration, listsOwnEntries, settingsOf } from '../../deploy/configuration.ts';
import { checkTarget, type Target, urlOf, urnOf } from '../../deploy/deployment.ts';
import { gcloud } from '../../deploy/gcloud.ts';
import { putIntoService } from '../../deploy/live.ts';
import { gcloudLogin } from '../../deploy/login.ts';
import { type PlacementOptions, placementOf } from '../../deploy/placement.ts';
import { requireRoute, throughFront } from '../../deploy/reach.ts';
import {
  checkLocation,
  checkRegistration,
  findBinding,
  planRegister,
  readListing,
  requireOperator,
} from '../../deploy/register.ts';
import { KEY_AS_SECRET } from '../../deploy/settings.ts';
import { requireAgent, type Site, survey } from '../../deploy/survey.ts';
import { planUnregister } from '../../deploy/unregister.ts';
import type { Labels, Registration } from '../../local/system/control-api.ts';
import { createAgentClient } from '../agent-client.ts';
import { CliError, usageError } from '../errors.ts';
import { reviewForRegister } from '../held-change.ts';
import { note, warn } from '../terminal.ts';
import { patienceAfter, progressLines, refreshFromOutside, warnIfUnused } from './output.ts';

interface CloudRegisterOptions extends Target, Labels, PlacementOptions {
  readonly yes?: boolean;
}

async function readDeployment(
  options: Target,
): Promise<{ readonly site: Site; readonly configuration: Configuration }> {
  const target = checkTarget(options);
  note(`Reading ${target.project}…`);
  const site = await survey(target, gcloud);
  await requireAgent(target, site.inventory);
  return { site, configuration: await deployedConfiguration(site.deployment, site.inventory) };
}

export async function registerInCloud(url: string, options: CloudRegisterOptions): Promise<Registration> {
  if (holdsLoginOrKey(url))
    throw usageError(
      "The address holds a key, which everyone who reads the project's registry would see.",
      KEY_AS_SECRET,
    );
  const login = gcloudLogin(gcloud);
  const { site, configuration } = await readDeployment(options);
  const { deployment, inventory } = site;
  const settings = settingsOf(deployment, configuration);
  const placement = placementOf(deployment, options);
  requireRoute(url, configuration.hostings.agent);
  checkRegistration(url, await login.email(), settings);
  checkLocation(deployment, configuration, placement);

  const isPerUser = (placement.auth ?? (await findBinding(site, configuration, endpointsOf(url)))) !== undefined;
  const listing = await readListing(url, { inventory, settings, isPerUser, login: login.fetch });
  if (listing.isWithheld) note(`${listing.name} did not list its tools to this machine, so its entry will name none.`);
  for (const { tool, reason } of listing.skipped) warn(`The agent will leave out ${tool}: ${reason}`);
  const { displayName, description } = options;
  const { plan, publication, vouched } = await planRegister(site, configuration, listing, {
    ...placement,
    displayName,
    description,
  });
  await applyPlan(plan, { run: gcloud, progress: progressLines(plan) });

  note('Refreshing the catalog…');
  const live = {
    deployment,
    fetch: throughFront(configuration.hostings.agent, login.fetch),
    patience: patienceAfter(plan),
  };
  const isExpected = listsOwnEntries(deployment, configuration, publication);
  await putIntoService(live, vouched, isExpected, reviewForRegister(options.yes)).then((server) => {
    if (server) warnIfUnused(deployment, server);
    else note("The agent's discovery settings decide whether it finds this server.");
  }, refreshFromOutside(deployment));
  return { id: urnOf(deployment, publication), name: publication.name, url: publication.url };
}

export async function unregisterInCloud(wanted: string, options: Target): Promise<Registration> {
  const login = gcloudLogin(gcloud);
  const { site, configuration } = await readDeployment(options);
  const { deployment } = site;
  requireOperator(await login.email(), settingsOf(deployment, configuration));
  const { plan, registration } = await planUnregister(site, configuration, wanted);
  await applyPlan(plan, { run: gcloud, progress: progressLines(plan) });

  note('Refreshing the catalog…');
  const agent = createAgentClient(urlOf(deployment, 'agent'), throughFront(configuration.hostings.agent, login.fetch));
  const report = await agent.refresh().catch(refreshFromOutside(deployment));
  if (report?.error) warn(`The agent keeps the server until a refresh succeeds: ${report.error}`);
  if (plan.spared.length === 0) return registration;
  throw new CliError(`This deployment did not write the entry of ${registration.name}, so it stays in the registry.`, {
    remedy: `To keep the agent from it, add ${registration.id} to DOCENT_DENY_SERVERS.`,
  });
}
