// The routes of conversations: `/ask`, and ADK's turns and sessions.

import * as z from 'zod';
import type { FailureCode } from '../agent/failure.ts';
import { LIMITS } from '../agent/limits.ts';
import { ask, runTurn } from '../agent/loop.ts';
import type { AgentEvent, PauseView } from '../agent/protocol.ts';
import type { SessionKey } from '../agent/records.ts';
import {
  askRequest,
  createSessionRequest,
  eventsOfImport,
  idSchema,
  parseInput,
  patchSessionRequest,
  principalOf,
  type RequestContext,
  runRequest,
  turnOfAsk,
  turnOfRun,
} from '../agent/requests.ts';
import type { Principal } from '../auth/index.ts';
import { DEFAULT_USER_ID } from '../config/config.ts';
import { jsonResponse, pagedJsonResponse, pathOf, streamResponse, toHttpError } from '../http/index.ts';
import { DocentError, newUuid, now, SECOND, stringifyJson } from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { admitOperator, type Route, type RouteInput, route } from './route.ts';

const SESSIONS = '/apps/{app}/users/{user}/sessions';
const SESSION = `${SESSIONS}/{session}`;
const STREAM_HEADERS = { 'content-type': 'text/event-stream; charset=utf-8', 'cache-control': 'no-store' };
/** Proxies and load balancers close a connection that has been silent for 30 s or so. */
const HEARTBEAT_INTERVAL = 10 * SECOND;

/** On `/ask`. Any other code is the model's own reason for blocking, which gets 422. */
const STATUS_BY_FAILURE: Readonly<Record<FailureCode, number>> = {
  CANCELLED: 499,
  CONSENT_FAILED: 400,
  CONTEXT_FULL: 502,
  CUT_OFF: 502,
  DENIED: 403,
  DISCOVERY_FAILED: 503,
  INTERNAL: 500,
  INTERRUPTED: 500,
  INVALID_ANSWER: 502,
  LIMIT_REACHED: 429,
  MAX_TOKENS: 502,
  MODEL_ERROR: 502,
  MODEL_REJECTED: 502,
  MODEL_UNAVAILABLE: 503,
  PROMPT_BLOCKED: 422,
  QUOTA_EXHAUSTED: 429,
  STEP_LIMIT: 502,
  STORE_UNAVAILABLE: 503,
  TURN_TIMEOUT: 504,
  UNUSABLE_REPLY: 502,
};

const createSession = {
  method: 'post',
  body: createSessionRequest,
  response: 'Session',
  async handle(input: RouteInput<z.output<typeof createSessionRequest>, unknown>) {
    const { services, body } = input;
    const key = sessionKeyOf({
      ...input,
      params: { ...(body?.sessionId && { session: body.sessionId }), ...input.params },
    });
    await services.sessions.create(key, body?.state ?? {}, eventsOfImport(body?.events ?? []));
    return sessionResponse(services, key);
  },
} as const;

export const CONVERSATION_ROUTES: readonly Route[] = [
  route({
    operationId: 'ask',
    method: 'post',
    path: '/ask',
    summary: 'Ask a question, or answer a paused call',
    runsTurn: true,
    body: askRequest,
    response: 'AskResponse',
    async handle(input) {
      const turn = turnOfAsk(input.body, contextOf(input, 'ask'));
      if (turn.streaming)
        return eventStream(async (send) => send({ ...(await ask(input.services, turn, send)), events: undefined }));
      const response = await ask(input.services, turn);
      if (!response.errorCode) return response;
      const status = STATUS_BY_FAILURE[response.errorCode as FailureCode] ?? 422;
      const retryAfter = response.events.at(-1)?.customMetadata?.retryAfter ?? (status === 503 ? 2 : undefined);
      return jsonResponse(response, status, retryAfter ? { 'retry-after': String(retryAfter) } : undefined);
    },
  }),
  route({
    operationId: 'run',
    method: 'post',
    path: '/run',
    summary: 'Run a turn',
    runsTurn: true,
    body: runRequest,
    response: 'Events',
    async handle(input) {
      const turn = { ...turnOfRun(input.body, contextOf(input)), streaming: false };
      const events: AgentEvent[] = [];
      try {
        await runTurn(input.services, turn, (event) => events.push(event));
        return events;
      } catch (error) {
        if (events.length === 0) throw error;
        const { status, message, headers } = toHttpError(error);
        return jsonResponse({ error: message, events }, status, headers);
      }
    },
  }),
  route({
    operationId: 'runStreaming',
    method: 'post',
    path: '/run_sse',
    summary: 'Run a turn and stream its events',
    runsTurn: true,
    body: runRequest,
    response: 'EventStream',
    handle: (input) => eventStream((send) => runTurn(input.services, turnOfRun(input.body, contextOf(input)), send)),
  }),
  route({
    operationId: 'listSessions',
    method: 'get',
    path: SESSIONS,
    summary: "List a user's sessions, newest first and without events. A Link header leads to the next page",
    query: z.object({
      pageSize: z.coerce.number().int().min(1).max(LIMITS.listedSessions).optional(),
      pageToken: z
        .string()
        .regex(/^\d+-[\da-f]{32}$/, 'It must come from the Link header of a listing')
        .optional(),
    }),
    response: 'Sessions',
    async handle(input) {
      const { sessions, nextPageToken } = await input.services.sessions.list(
        sessionKeyOf(input).principal,
        input.query,
      );
      const size = input.query.pageSize ? `&pageSize=${input.query.pageSize}` : '';
      const link = `<${pathOf(input.request).replace(/\/{2,}/g, '/')}?pageToken=${nextPageToken}${size}>; rel="next"`;
      return nextPageToken ? jsonResponse(sessions, 200, { link }) : sessions;
    },
  }),
  route({ ...createSession, operationId: 'createSession', path: SESSIONS, summary: 'Create a session' }),
  route({
    ...createSession,
    operationId: 'createSessionWithId',
    path: SESSION,
    summary: 'Create a session with a given id',
  }),
  route({
    operationId: 'getSession',
    method: 'get',
    path: SESSION,
    summary: 'Read a session, with its events',
    query: z.object({
      fromEvent: z.coerce.number().int().min(0).optional().describe('How many of the first events to leave out.'),
    }),
    response: 'Session',
    handle: (input) => sessionResponse(input.services, sessionKeyOf(input), input.query.fromEvent),
  }),
  route({
    operationId: 'patchSession',
    method: 'patch',
    path: SESSION,
    summary: 'Change state',
    body: patchSessionRequest,
    response: 'Session',
    async handle(input) {
      await input.services.sessions.patch(sessionKeyOf(input), input.body.stateDelta);
      return sessionResponse(input.services, sessionKeyOf(input));
    },
  }),
  route({
    operationId: 'deleteSession',
    method: 'delete',
    path: SESSION,
    summary: 'Delete a session with its events, and end its server sessions',
    response: 'Empty',
    async handle(input) {
      const { sessions, audit } = input.services;
      const key = sessionKeyOf(input);
      if (await sessions.delete(key))
        audit.write(key.principal, { event: 'erasure', action: 'delete-session', session: key.id });
      return {};
    },
  }),
  route({
    operationId: 'cancelTurn',
    method: 'post',
    path: `${SESSION}/cancel`,
    summary: "Stop the session's running turn, on any instance, and wait for its end",
    response: 'Cancellation',
    handle: async (input) => ({ cancelled: await input.services.sessions.cancel(sessionKeyOf(input)) }),
  }),
  route({
    operationId: 'eraseUser',
    method: 'delete',
    path: '/users/{user}',
    summary: "Delete all sessions and state of one of the caller's users, with every agent",
    query: z.object({
      everywhere: z
        .stringbool()
        .default(false)
        .describe("For operators: the person's own, and those under any caller."),
    }),
    response: 'Erasure',
    async handle({ services, caller, params, query }) {
      const { roster, sessions, approvals, directCalls, audit, store, usage } = services;
      const principal = roster.identify({ caller, user: parseInput(idSchema, params.user, 'user id'), via: 'http' });
      const owners = [principal];
      if (query.everywhere) {
        admitOperator(services, caller, 'erase-person');
        if (principal.user.trim().toLowerCase() === DEFAULT_USER_ID) {
          throw new DocentError(
            'invalid',
            `"${DEFAULT_USER_ID}" is the id of everyone who gives none, so this would erase them all. Name the person by their email.`,
          );
        }
        const [{ ownersNamed }] = await Promise.all([import('../tools/usage-report.ts'), usage.flush()]);
        owners.push(
          ...(await ownersNamed(store, principal.user)).map((owner) => roster.identify({ ...owner, via: 'http' })),
        );
      }
      const { eraseGatewayRecords } = await import('../gateway/records.ts');
      let count = 0;
      try {
        for (const owner of owners) {
          await Promise.all([approvals.erase(owner), eraseGatewayRecords(store, owner), directCalls.forget(owner)]);
          count += await sessions.erase(owner);
        }
        return { sessions: count };
      } finally {
        const action = query.everywhere ? 'erase-person' : 'erase-user';
        audit.write(principal, { event: 'erasure', action, sessions: count });
      }
    },
  }),
];

async function sessionResponse(
  { sessions, approvals }: Services,
  key: SessionKey,
  fromEvent?: number,
): Promise<Response> {
  const { view, pauses, events } = await sessions.get(key, fromEvent);
  if (pauses.length === 0) return pagedJsonResponse(view, 'events', events);
  const requests = await approvals.read(key.principal, pauses);
  const open = pauses.map(({ id, consent, approvers }, index): PauseView => {
    const isExpired = consent ? consent.expiresAt <= now() : approvers && !requests[index];
    return { id, isExpired: isExpired || undefined, decision: requests[index]?.decision };
  });
  return pagedJsonResponse({ ...view, pauses: open }, 'events', events);
}

/** A failure before the first frame gets a status of its own. A later one is the last frame. */
export function eventStream(produce: (send: (frame: unknown) => void) => Promise<void>): Promise<Response> {
  return streamResponse(STREAM_HEADERS, async (write) => {
    let hasBegun = false;
    const sendText = (text: string): void => {
      hasBegun = true;
      heartbeat.refresh();
      write(text);
    };
    const send = (frame: unknown): void => sendText(`data: ${stringifyJson(frame)}\n\n`);
    const heartbeat = setInterval(() => sendText(': ping\n\n'), HEARTBEAT_INTERVAL);
    try {
      await produce(send);
    } catch (error) {
      if (!hasBegun) throw error;
      send({ error: toHttpError(error).message });
    } finally {
      clearInterval(heartbeat);
    }
  });
}

function contextOf({ services, caller, request }: RouteInput, via: Principal['via'] = 'adk'): RequestContext {
  const idempotencyKey = request.headers.get('idempotency-key') ?? undefined;
  return { services, caller, via, idempotencyKey, signal: request.signal };
}

function sessionKeyOf({ services, caller, params }: RouteInput): SessionKey {
  const { app, user, session = newUuid() } = params;
  return {
    principal: principalOf({ services, caller, via: 'adk' }, user, app),
    id: parseInput(idSchema, session, 'session id'),
  };
}
