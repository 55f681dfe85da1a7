// What a deploy asks of the running functions. Each request waits out the delay before new roles take effect.

import { DEFAULT_AGENT } from '../../shared/config/config.ts';
import { bindingText, definitionText } from '../../shared/discovery/pins.ts';
import type { HeldChange, RefreshReport, ServerView } from '../../shared/discovery/views.ts';
import { type Fetch, NetworkError } from '../../shared/http/index.ts';
import { isJsonObject } from '../../shared/platform/index.ts';
import { type AgentClient, AgentRefusal, createAgentClient } from '../cli/agent-client.ts';
import { CliError } from '../cli/errors.ts';
import { acceptHeld, type Review } from '../cli/held-change.ts';
import { type Deployment, targetFlags, urlOf, urnOf } from './deployment.ts';
import { type Patience, waitOut } from './patience.ts';
import type { Publication } from './resources/registry.ts';

export interface Live {
  readonly deployment: Deployment;
  /** Carries the operator's login. */
  readonly fetch: Fetch;
  readonly patience: Patience;
}

/** A fault that a new role or a new registry entry may be the cause of. */
class NotYet extends CliError {
  constructor({ deployment }: Live, message: string) {
    super(message, { remedy: `Run the same command again, or \`docent doctor ${targetFlags(deployment)}\`.` });
  }
}

const BINDING_SUBJECT = 'per-user credential';
const PASSING_MODEL_FAULT = /\b403\b|PERMISSION_DENIED|SERVICE_DISABLED|being provisioned/i;

function delayOf(error: Error): string | undefined {
  if (error instanceof NotYet || error.cause instanceof NetworkError || error instanceof NetworkError) {
    return error.message;
  }
  if (!(error instanceof AgentRefusal)) return undefined;
  // Cloud Run's own refusals are pages. Those of the function, which waiting seldom cures, are JSON.
  if (!isJsonObject(error.body)) return `Cloud Run to let your account in (it answers ${error.status})`;
  const isPassing = error.status === 503 || (error.status >= 500 && PASSING_MODEL_FAULT.test(error.message));
  return isPassing ? error.message : undefined;
}

const agentOf = ({ deployment, fetch }: Live): AgentClient => createAgentClient(urlOf(deployment, 'agent'), fetch);

function requireReached(live: Live, report: RefreshReport, publication: Publication | undefined): void {
  if (report.error) throw new NotYet(live, `The refresh failed: ${report.error}`);
  const failure = report.unreachable.find(({ server }) => server === publication?.name);
  if (failure) throw new NotYet(live, `${failure.server} cannot be reached: ${failure.reason}`);
}

/** Runs the refresher as Cloud Scheduler will, which shows that its roles work. */
export function runRefresher(live: Live, publication: Publication | undefined): Promise<RefreshReport> {
  const url = urlOf(live.deployment, 'refresher');
  async function attempt(): Promise<RefreshReport> {
    const response = await live.fetch(`${url}/`, { method: 'POST' });
    const body: unknown = await response.json().catch(() => undefined);
    if (!isJsonObject(body) || !('added' in body)) throw new AgentRefusal(url, response.status, body);
    const report = body as unknown as RefreshReport;
    requireReached(live, report, publication);
    return report;
  }
  return waitOut(attempt, delayOf, live.patience);
}

/**
 * Has the agent list a published server with its own roles, and approves what is held for it if that is exactly what
 * was published and `review` agrees. Gives the server as the agent then sees it, or nothing if its settings have it look elsewhere.
 */
export async function putIntoService(
  live: Live,
  publication: Publication,
  isExpected: boolean,
  review: Review = async () => true,
): Promise<ServerView | undefined> {
  const agent = agentOf(live);
  const id = urnOf(live.deployment, publication);
  const find = async (): Promise<ServerView | undefined> =>
    (await agent.catalog()).servers.find((server) => server.id === id);

  async function attempt(): Promise<ServerView | undefined> {
    requireReached(live, await agent.refresh(), undefined);
    const server = await find();
    if (!server && isExpected) throw new NotYet(live, `The registry does not list ${publication.name} yet.`);
    if (server?.health === 'unreachable') throw new NotYet(live, `${server.name} cannot be reached: ${server.reason}`);
    if (server && !showsBinding(server, publication)) {
      throw new NotYet(live, `The registry does not show the binding of ${server.name} to the agent yet.`);
    }
    return server;
  }

  const server = await waitOut(attempt, delayOf, live.patience);
  return acceptHeld(agent, server, async (held) => isExactlyPublished(held.held, publication) && review(held));
}

function showsBinding({ held, credential, health }: ServerView, { binding }: Publication): boolean {
  if (!binding || health === 'excluded') return true;
  const change = held?.differences.find(({ subject }) => subject === BINDING_SUBJECT);
  return change ? change.after === bindingText(binding) : credential === 'per-user';
}

/**
 * Has the refresher and the agent list the file's servers, and gives those that cannot be reached. A refusal by one of
 * `newlyGranted` is waited out. Anything else may be the server's own trouble, which must not fail a deploy.
 */
export async function reachServers(live: Live, newlyGranted: readonly string[]): Promise<RefreshReport['unreachable']> {
  const unreachable = new Map<string, RefreshReport['unreachable'][number]>();
  for (const refresh of [() => runRefresher(live, undefined), () => agentOf(live).refresh()]) {
    let found: RefreshReport['unreachable'] = [];
    async function attempt(): Promise<void> {
      found = (await refresh()).unreachable;
      const refusal = found.find(({ server, reason }) => newlyGranted.includes(server) && /\b403\b/.test(reason));
      if (refusal) throw new NotYet(live, `${refusal.server} cannot be reached: ${refusal.reason}`);
    }
    await waitOut(attempt, delayOf, live.patience).catch((error: unknown) => {
      if (!(error instanceof NotYet) || found.length === 0) throw error;
    });
    for (const each of found) unreachable.set(each.server, each);
  }
  return [...unreachable.values()];
}

/** The agents that whoever deploys may use. */
export function openAgents(live: Live): Promise<string[]> {
  const url = urlOf(live.deployment, 'agent');
  async function attempt(): Promise<string[]> {
    const response = await live.fetch(`${url}/list-apps`);
    const body: unknown = await response.json().catch(() => undefined);
    if (!Array.isArray(body)) throw new AgentRefusal(url, response.status, body);
    return body.map(String);
  }
  return waitOut(attempt, delayOf, live.patience);
}

/** Asks one question, and leaves no conversation behind. */
export function smokeTest(live: Live, question: string, agent = DEFAULT_AGENT): Promise<string> {
  const forget = async (sessionId: unknown): Promise<void> => {
    // One that is left behind expires by itself, and is no failed deploy.
    if (typeof sessionId === 'string')
      await agentOf(live)
        .deleteSession(sessionId, { agent })
        .catch(() => {});
  };
  async function attempt(): Promise<string> {
    const { answer, sessionId } = await agentOf(live)
      .ask({ question, agent })
      .catch(async (error: unknown) => {
        if (error instanceof AgentRefusal && isJsonObject(error.body)) await forget(error.body.sessionId);
        throw error;
      });
    await forget(sessionId);
    return answer;
  }
  return waitOut(attempt, delayOf, live.patience);
}

/** False if the server, or anyone who can write to the registry, has changed anything since it was published. */
export function isExactlyPublished(
  { differences }: HeldChange,
  { name, description, url, tools, binding }: Publication,
): boolean {
  const { origin, pathname } = new URL(url);
  const published = [
    ['endpoint', origin],
    ['endpoint', origin + pathname.replace(/\/+$/, '')],
    [BINDING_SUBJECT, bindingText(binding)],
    ['display name', name],
    ['server description', description],
    ...tools.map((tool) => [tool.name, definitionText(tool)]),
  ];
  return differences.every(({ subject, after }) =>
    published.some(([what, text]) => what === subject && text === after),
  );
}
