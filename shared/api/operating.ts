// The routes around conversations: the catalog, approvals, usage, and what the deployment says of itself.

import * as z from 'zod';
import type { Agent } from '../agent/agents.ts';
import { LIMITS } from '../agent/limits.ts';
import { idSchema, parseInput } from '../agent/requests.ts';
import { actsAsOperator, emailOrIdOf, type Principal, USER_HEADER } from '../auth/index.ts';
import { HttpError, jsonResponse, pagedJsonResponse } from '../http/index.ts';
import { VERSION } from '../platform/index.ts';
import { encodedPages } from '../store/index.ts';
import { type Route, type RouteInput, route } from './route.ts';

const ofAgent = z.object({ agent: idSchema.optional().describe('By default, docent.') });
const day = z
  .string()
  .regex(/^\d{4}-\d\d-\d\d$/, 'It must be a day such as 2027-01-31')
  .optional();

export const OPERATING_ROUTES: readonly Route[] = [
  route({
    operationId: 'getCatalog',
    method: 'get',
    path: '/catalog',
    summary: 'Read the catalog: each server, with its health, tools and held change',
    query: ofAgent,
    response: 'Catalog',
    async handle(input) {
      const principal = principalIn(input, input.query.agent);
      const { servers, ...view } = await input.services.catalog.view(principal, input.request.signal);
      return pagedJsonResponse(view, 'servers', encodedPages(servers));
    },
  }),
  route({
    operationId: 'searchCatalog',
    method: 'get',
    path: '/catalog/search',
    summary: 'See what a question would mount',
    query: ofAgent.extend({
      q: z.string().max(LIMITS.messageTextCharacters).trim().min(1).describe('Repeat it for several needs.'),
      limit: z.coerce.number().int().min(1).max(1000).optional(),
    }),
    response: 'SearchHits',
    async handle(input) {
      const { limit, agent } = input.query;
      const queries = new URL(input.request.url).searchParams.getAll('q');
      const hits = await input.services.catalog.search(principalIn(input, agent), queries, {
        limit,
        signal: input.request.signal,
      });
      return hits.map(({ tool, score }) => ({
        server: tool.server?.name ?? '',
        serverId: tool.server?.id ?? '',
        tool: tool.definition.name,
        description: tool.definition.description ?? '',
        score,
      }));
    },
  }),
  route({
    operationId: 'getTool',
    method: 'get',
    path: '/catalog/tools/{tool}',
    summary: "Read a tool's input schema, by the name that the model knows it by",
    query: ofAgent,
    response: 'Tool',
    async handle(input) {
      const { services, params, query, request } = input;
      const wanted = { names: [params.tool ?? ''], signal: request.signal };
      const [tool] = await services.catalog.tools(principalIn(input, query.agent), wanted);
      if (!tool) throw new HttpError(404, 'There is no such tool for you.');
      const { description = '', inputSchema } = tool.definition;
      return { name: tool.name, description, inputSchema };
    },
  }),
  route({
    operationId: 'refreshCatalog',
    method: 'post',
    path: '/catalog/refresh',
    summary: 'Refresh the catalog (operators)',
    access: 'operators',
    response: 'RefreshReport',
    async handle(input) {
      const { services, request } = input;
      services.audit.write(principalIn(input), { event: 'operator', action: 'refresh' });
      const report = await services.catalog.refresh(request.signal);
      return report.error ? jsonResponse(report, 502) : report;
    },
  }),
  route({
    operationId: 'approveChange',
    method: 'post',
    path: '/catalog/approve',
    summary: 'Accept a held change (operators)',
    access: 'operators',
    body: z.object({
      server: z.string().describe("The server's id in the catalog."),
      digest: z.string().describe('The digest of the held change that was shown.'),
    }),
    response: 'Empty',
    async handle(input) {
      const { catalog, audit } = input.services;
      const { server: serverId, digest } = input.body;
      await catalog.approve(serverId, digest);
      audit.write(principalIn(input), { event: 'operator', action: 'approve-change', serverId, digest });
      return {};
    },
  }),
  route({
    operationId: 'checkDeclarations',
    method: 'post',
    path: '/catalog/check',
    summary: 'Offer tools to the model, to see whether it takes their declarations. None is called (operators)',
    access: 'operators',
    body: ofAgent.extend({
      tools: z.array(z.string()).min(1).max(128).describe('The names that the model knows them by.'),
    }),
    response: 'DeclarationCheck',
    async handle(input) {
      const { services, body, request } = input;
      const principal = principalIn(input, body.agent);
      services.audit.write(principal, { event: 'operator', action: 'check-declarations' });
      const { checkDeclarations } = await import('../agent/declaration-check.ts');
      return checkDeclarations(services, { principal, names: body.tools, signal: request.signal });
    },
  }),
  route({
    operationId: 'listApprovals',
    method: 'get',
    path: '/approvals',
    summary: "List the calls that wait for this person's decision",
    response: 'Approvals',
    handle: (input) => input.services.approvals.waitingFor(principalIn(input)),
  }),
  route({
    operationId: 'getApproval',
    method: 'get',
    path: '/approvals/{approval}',
    summary: 'Read a call that waits, with any decision on it (its asker and its approvers)',
    response: 'Approval',
    handle: (input) => input.services.approvals.show(principalIn(input), input.params.approval ?? ''),
  }),
  route({
    operationId: 'decideApproval',
    method: 'post',
    path: '/approvals/{approval}',
    summary: 'Approve or decline a call. It runs when its asker goes on',
    body: z.strictObject({ approve: z.boolean() }),
    response: 'Approval',
    handle: (input) =>
      input.services.approvals.decide(principalIn(input), input.params.approval ?? '', input.body.approve),
  }),
  route({
    operationId: 'getUsage',
    method: 'get',
    path: '/usage',
    summary: "Read tokens and calls by day, agent, caller and user: an operator everyone's, and anyone else their own",
    query: z.object({
      from: day,
      to: day,
      agent: idSchema.optional(),
      caller: idSchema.optional(),
      user: idSchema.optional(),
      pageToken: z
        .string()
        .regex(/^[\d-]{10}_[\da-f-]{49}$/, 'It must be the nextPageToken of a reply')
        .optional(),
    }),
    response: 'Usage',
    async handle(input) {
      const { store, usage, settings } = input.services;
      const principal = principalIn(input);
      const query = { ...input.query, user: userIn(input.request) ?? input.query.user };
      const [{ readUsage }] = await Promise.all([import('../tools/usage-report.ts'), usage.flush()]);
      const report = await readUsage(store, query, actsAsOperator(principal) ? undefined : principal);
      return { ...report, limits: settings.config.limits };
    },
  }),
  route({
    operationId: 'listApps',
    method: 'get',
    path: '/list-apps',
    summary: 'List the agents that the caller may use',
    response: 'Apps',
    handle: async (input) => input.services.roster.agentsOf(principalIn(input)),
  }),
  route({
    operationId: 'getInfo',
    method: 'get',
    path: '/info',
    summary: 'Describe the agent and the caller',
    query: ofAgent,
    response: 'Info',
    async handle(input) {
      const principal = principalIn(input, input.query.agent);
      const { agents, roster, settings } = input.services;
      const { model, examples } = agents.get(principal.agent) as Agent;
      const theirs = roster.agentsOf(principal);
      return {
        version: VERSION,
        model: model.name,
        url: settings.serviceUrl,
        caller: emailOrIdOf(input.caller),
        isOperator: actsAsOperator(principal),
        examples: theirs.includes(principal.agent) || actsAsOperator(principal) ? examples : [],
        agents: theirs
          .map((name) => agents.get(name) as Agent)
          .map(({ name, description, model, examples }) => ({ name, description, model: model.name, examples })),
      };
    },
  }),
  route({
    operationId: 'getVersion',
    method: 'get',
    path: '/version',
    summary: 'Read the version',
    response: 'Version',
    handle: async () => ({ version: VERSION }),
  }),
  route({
    operationId: 'getHealth',
    method: 'get',
    path: '/health',
    summary: 'Check liveness, without a token',
    access: 'anyone',
    response: 'Health',
    handle: async () => ({ status: 'ok' }),
  }),
];

/** These routes have no user id, so a header may name the user. As anywhere, it grants nothing unless a delegate sends it. */
export function principalIn({ services: { roster, agents }, caller, request }: RouteInput, agent?: string): Principal {
  const claim = { caller, user: userIn(request), agent, via: 'http' } as const;
  const principal = roster.identify(claim);
  // Without a name, someone outside the default agent's audience sees an empty catalog. An operator may look at any agent's.
  return agent === undefined || (actsAsOperator(principal) && agents.has(principal.agent))
    ? principal
    : roster.admit(claim);
}

export function userIn({ headers }: Request): string | undefined {
  const header = headers.get(USER_HEADER);
  try {
    return header ? parseInput(idSchema, decodeURIComponent(header), 'Docent-User header') : undefined;
  } catch (error) {
    throw error instanceof URIError
      ? new HttpError(400, 'The Docent-User header is not valid percent-encoded UTF-8.')
      : error;
  }
}
