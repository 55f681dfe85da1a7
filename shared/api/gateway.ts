// The routes of the MCP gateway. Its code loads with the first request for one of them.

import * as z from 'zod';
import { lazy, oncePer } from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { principalIn, userIn } from './operating.ts';
import { type Route, type RouteInput, route } from './route.ts';

const endpointOf = oncePer((services: Services) =>
  lazy(async () => (await import('../gateway/endpoint.ts')).createEndpoint(services)),
);
const loadConsents = lazy(() => import('../gateway/consents.ts'));

async function serveMcp({ services, caller, request, params }: RouteInput): Promise<Response> {
  const principal = services.roster.admit({ caller, user: userIn(request), agent: params.app, via: 'mcp' });
  return (await endpointOf(services)())(request, principal);
}

export const GATEWAY_ROUTES: readonly Route[] = [
  route({
    operationId: 'sendMcp',
    method: 'post',
    path: '/mcp',
    summary: "Use the default agent's tools over MCP. The body is a JSON-RPC message",
    response: 'JsonRpc',
    handle: serveMcp,
  }),
  route({
    operationId: 'sendMcpToAgent',
    method: 'post',
    path: '/apps/{app}/mcp',
    summary: "Use an agent's tools over MCP. The body is a JSON-RPC message",
    response: 'JsonRpc',
    handle: serveMcp,
  }),
  route({
    operationId: 'listConsents',
    method: 'get',
    path: '/consents',
    summary: "List the servers that wait for this user's consent after a call over MCP",
    response: 'Consents',
    handle: async (input) => ({
      consents: await (await loadConsents()).listConsents(input.services, principalIn(input)),
    }),
  }),
  route({
    operationId: 'answerConsent',
    method: 'post',
    path: '/consents/{consent}',
    summary: 'Complete a consent with the address at which the browser landed, or decline it without one',
    body: z.strictObject({ returnUrl: z.string().max(8192).optional() }),
    response: 'Empty',
    async handle(input) {
      const answer = { id: input.params.consent ?? '', ...input.body, signal: input.request.signal };
      await (await loadConsents()).answerConsent(input.services, principalIn(input), answer);
      return {};
    },
  }),
];
