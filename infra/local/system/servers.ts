// Putting MCP servers into the local registry.

import { createZoo } from '../../../functions/zoo-mcp/app.ts';
import { zooEntry } from '../../../functions/zoo-mcp/tools.ts';
import { type Environment, readSettings } from '../../../shared/config/index.ts';
import { endpointsOf } from '../../../shared/connectors/mcp/conventions.ts';
import { createTrustPolicy } from '../../../shared/discovery/trust.ts';
import { runTasks, SECOND, withTimeout } from '../../../shared/platform/index.ts';
import type { Runtime } from '../../../shared/runtime.ts';
import type { AgentClient } from '../../cli/agent-client.ts';
import { CliError } from '../../cli/errors.ts';
import { readServerListing } from '../../cli/server-listing.ts';
import type { ServerEntry } from './directory.ts';
import { functionEnv } from './environment.ts';
import type { FunctionHost } from './function-host.ts';

/** A server that is slow to give its name must not hold up the start. Discovery still gives it its full time. */
const NAME_TIMEOUT = 3 * SECOND;

export function deployZoo(host: FunctionHost, env: Environment): ServerEntry {
  const fetch = createZoo(readSettings(functionEnv('zoo', host.url, env)));
  host.deploy(async () => ({ fetch }));
  return { url: `${host.url}/mcp`, ...zooEntry() };
}

/** Asks a server about itself, with the credential that the agent would use. */
export async function describeServer(
  url: string,
  runtime: Runtime,
  milliseconds = runtime.settings.listTimeout,
): Promise<ServerEntry> {
  const policy = createTrustPolicy({ ...runtime, identity: runtime.serverIdentity });
  const decision = policy.decide({ id: url, url, named: true });
  if (!decision.allowed) throw new CliError(`${new URL(url).origin} cannot be used. ${decision.reason}`);
  return withTimeout({ what: 'The server', milliseconds }, (signal) =>
    readServerListing(url, decision.endpoint().fetch, signal),
  );
}

/** One that does not answer goes by its host, and the catalog says what is wrong with it. */
export function describeServersAtStart(urls: readonly string[], runtime: Runtime): Promise<ServerEntry[]> {
  const byHost = (url: string): ServerEntry => ({
    url: endpointsOf(url)[0],
    name: new URL(url).host,
    description: '',
    tools: [],
  });
  return runTasks(urls.map((url) => () => describeServer(url, runtime, NAME_TIMEOUT).catch(() => byHost(url))));
}

export async function refreshCatalog(agent: AgentClient): Promise<void> {
  const { error } = await agent.refresh();
  if (error) throw new CliError(error);
}

/** Gets a newly registered server into the catalog. A change that is held for it is left for the operator to see. */
export async function publish(agent: AgentClient, id: string): Promise<void> {
  await refreshCatalog(agent);
  const server = (await agent.catalog()).servers.find((candidate) => candidate.id === id);
  if (server?.held || server?.health === 'ok') return;
  const reason = server?.reason ?? 'It is not in DOCENT_SERVERS.';
  throw new CliError(`The server is registered, but the agent does not use it. ${reason}`);
}
