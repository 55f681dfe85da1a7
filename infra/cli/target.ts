import { resolve } from 'node:path';
import { join } from 'shlex';
import { variableOf } from '../../shared/config/index.ts';
import { type Fetch, headerRecord, httpFetch } from '../../shared/http/index.ts';
import { PERSON_HEADER } from '../local/system/control-api.ts';
import { type AgentClient, createAgentClient } from './agent-client.ts';
import { usageError } from './errors.ts';
import type { LocalOptions } from './local-run.ts';
import { devsElsewhere, findRunningDevs } from './running-dev.ts';
import { note, warn } from './terminal.ts';

export interface TargetOptions extends LocalOptions {
  readonly url?: string;
  readonly trust?: boolean;
  readonly project?: string;
  readonly region?: string;
  readonly name?: string;
  readonly agent?: string;
  readonly as?: string;
}

export interface AgentConnection {
  readonly client: AgentClient;
  /** The agent's address. */
  readonly url: string;
  /** Carries the login, if that address takes one. */
  readonly fetch: Fetch;
  /** The options by which a later command reaches the same state. A system that keeps nothing has none. */
  readonly where: readonly string[] | undefined;
  /** The options by which a later command acts as the same person, with the same agent. */
  readonly who: readonly string[];
}

/** Only `talk` uses the model. */
export type Purpose = 'talk' | 'operate';

/** Runs `work` against the agent that the options mean. */
export async function withTarget<T>(
  options: TargetOptions,
  purpose: Purpose,
  work: (target: AgentConnection) => Promise<T>,
): Promise<T> {
  const { project, region, name, server, zoo, demo, config, mcpConfig } = options;
  const agent = (await namedAgent(options)) ?? (await devAgent(options, purpose));
  if (agent)
    return work(await targetOf(agent, options, project ? flagsOf({ project, region, name }) : ['--url', agent.url]));

  const [{ startLocalRun, tellOfOfflineModel }, { LocalConfig }] = await Promise.all([
    import('./local-run.ts'),
    import('./local-config.ts'),
  ]);
  const system = await startLocalRun({ ...options, logLevel: 'error' }, await new LocalConfig(options).read());
  try {
    if (purpose === 'talk') tellOfOfflineModel(system);
    const where = flagsOf({ server, 'no-zoo': zoo === false, demo, config, 'mcp-config': mcpConfig });
    const own = { url: system.url, fetch: httpFetch };
    const result = await work(await targetOf(own, options, system.store === 'memory' ? undefined : where));
    if (purpose === 'talk') await tellOfHeldChanges(own, where);
    return result;
  } finally {
    await system.close();
  }
}

interface Agent {
  readonly url: string;
  readonly fetch: Fetch;
}

/** The options as they are typed. `true` is a switch, and a list repeats its flag. */
export function flagsOf(values: Readonly<Record<string, string | readonly string[] | boolean | undefined>>): string[] {
  return Object.entries(values).flatMap(([name, given]) =>
    [given].flat().flatMap((value) => (value === true ? `--${name}` : value ? [`--${name}`, value] : [])),
  );
}

async function targetOf(
  { url, fetch }: Agent,
  { agent, as }: TargetOptions,
  where: AgentConnection['where'],
): Promise<AgentConnection> {
  const asPerson: Fetch = (input, init = {}) =>
    fetch(input, { ...init, headers: { ...headerRecord(init.headers), [PERSON_HEADER]: String(as) } });
  // Any other agent ignores the header, and would act for whoever is logged in.
  if (as && (await createAgentClient(url, asPerson).info()).caller !== as)
    throw usageError(`--as works only with a local run, and ${url} is not one.`);
  return {
    client: createAgentClient(url, as ? asPerson : fetch, agent),
    url,
    fetch: as ? asPerson : fetch,
    where,
    who: flagsOf({ agent, as }),
  };
}

/** Pins outlive a command, so someone who is working on a server would otherwise wonder where a new tool is. */
async function tellOfHeldChanges({ url, fetch }: Agent, where: readonly string[]): Promise<void> {
  const { servers = [] } = await createAgentClient(url, fetch)
    .catalog()
    .catch(() => ({ servers: undefined }));
  for (const { name, held } of servers)
    if (held) warn(`${name} has a change that is held. To see it: docent ${join(['approve', ...where])}`);
}

async function namedAgent({ url, trust = false, project, region, name }: TargetOptions): Promise<Agent | undefined> {
  if (trust && !(url && takesGcloudLogin(url))) {
    throw usageError('--trust is for a --url of the form https://….run.app.', 'No other address gets your login.');
  }
  if (project) return (await import('./cloud/target.ts')).deployedAgent({ project, region, name });

  if (!url) return undefined;
  const fetch = takesGcloudLogin(url)
    ? await (await import('./cloud/target.ts')).gcloudLoginFetch(url, trust)
    : httpFetch;
  return { url: url.replace(/\/+$/, ''), fetch };
}

/** A person's gcloud token opens every service that they may call, so it goes to Cloud Run's own front end alone. */
export function takesGcloudLogin(url: string): boolean {
  const { protocol, host } = new URL(url);
  return protocol === 'https:' && host.endsWith('.run.app');
}

/** The `docent dev` that the options mean. It names any that it passes over, since each has its own servers. */
async function devAgent(
  { server, zoo, demo, fresh, config, mcpConfig }: LocalOptions,
  purpose: Purpose,
): Promise<Agent | undefined> {
  const describesOwnSystem = Boolean(server || zoo === false || demo || fresh || mcpConfig);
  const named = config ?? process.env[variableOf('configFile')]?.trim();
  const here = await findRunningDevs();
  const [dev, ...others] = describesOwnSystem ? [] : here.filter((each) => !named || resolve(named) === each.config);
  if (dev) {
    note(`Using the docent dev at ${dev.url}.`);
    for (const { url } of others) note(`An earlier one runs in this folder too. To use it, add --url ${url}`);
    return { url: dev.url, fetch: httpFetch };
  }
  const elsewhere = here.length > 0 || describesOwnSystem || named ? [] : devsElsewhere();
  const passedOver = [
    ...here.map(({ url }) => `The options describe another system than the docent dev at ${url}.`),
    ...elsewhere.map(({ url, folder }) => `A docent dev runs in ${folder}. To use it, add --url ${url}`),
  ];
  if (purpose === 'operate' || passedOver.length > 0) note('Starting a local system for this command.');
  passedOver.forEach(note);
  return undefined;
}
