// A call that waits for a person: what its user is asked, or what its client is told, and what becomes of the answer.

import { setTimeout as sleep } from 'node:timers/promises';
import { DEFAULT_USER_ID } from '../config/config.ts';
import { revealHidden } from '../platform/hidden.ts';
import { DocentError, type JsonObject, now, SECOND, stringifyJson } from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { isGatewayApproval } from '../tools/approvals.ts';
import { notRun } from '../tools/call-path.ts';
import { resultOf, type Tool } from '../tools/tool.ts';
import type { ApprovalView } from '../tools/views.ts';
import { answerConsent, findConsent } from './consents.ts';
import type { Answer, CallContext, Reply } from './context.ts';

/** Nobody reads more than this in a client's dialog, and it may cut the rest off. The page shows all. */
const MAX_QUESTION_LENGTH = 4000;
/** Under the minute for which most clients wait. */
const CONSENT_TIMEOUT = 50 * SECOND;
const SHORTEST_POLL = 50;

/** Reads until there is something, or the time is up. */
export async function poll<T>(
  read: () => Promise<T | undefined>,
  { timeout, signal }: { readonly timeout: number; readonly signal: AbortSignal },
): Promise<T | undefined> {
  const deadline = now() + timeout;
  for (let pause = SHORTEST_POLL; ; pause = Math.min(2 * pause, SECOND)) {
    const found = await read();
    if (found || now() >= deadline) return found;
    await sleep(pause, undefined, { signal });
  }
}

/** Takes the user's answer as their decision, if it is about this very request. Says whether the call should go on. */
export async function takeDecision(
  { approvals }: Services,
  { principal, answer }: CallContext,
  { id, approvers }: ApprovalView,
): Promise<boolean> {
  if (approvers || answer?.id !== id || answer.action === 'cancel') return false;
  await approvals.decide(principal, id, answer.action === 'accept').catch((error: unknown) => {
    // A copy of the call, or the page, came first. The call finds whatever has become of the request.
    if (!(error instanceof DocentError && ['conflict', 'not-found'].includes(error.code))) throw error;
  });
  return true;
}

const isAboutConsent = ({ id }: Answer): boolean => !isGatewayApproval(id);

/** Whether the user has said no to a consent. That holds even if they have a token by now, from the page or from elsewhere. */
export async function takeDecline(services: Services, { principal, answer, signal }: CallContext): Promise<boolean> {
  if (answer?.action !== 'decline' || !isAboutConsent(answer)) return false;
  await answerConsent(services, principal, { id: answer.id, signal }).catch((error: unknown) => {
    if (!(error instanceof DocentError && error.code === 'not-found')) throw error;
  });
  return true;
}

/** A client goes on as soon as it has opened the page, which is before the user has consented there. */
export async function awaitConsent(services: Services, { principal, answer, signal }: CallContext): Promise<void> {
  if (answer?.action !== 'accept' || !isAboutConsent(answer)) return;
  const isOver = async (): Promise<boolean> => !(await findConsent(services, principal, answer.id));
  await poll(isOver, { timeout: CONSENT_TIMEOUT, signal });
}

export function askForApproval(services: Services, context: CallContext, approval: ApprovalView): Reply {
  const { id, server, serverDescription, tool, args, approvers, lastSentAt, expiresAt } = approval;
  const url = pageOf(services, context, id);
  const repeat = lastSentAt ? ` The same call was already sent at ${new Date(lastSentAt).toISOString()}.` : '';
  if (context.elicits.form && !approvers && (!context.answer || isAboutConsent(context.answer))) {
    const where = revealHidden(`${tool} on ${server}${serverDescription ? ` (${serverDescription})` : ''}`).replace(
      /\s+/g,
      ' ',
    );
    const shown = revealHidden(stringifyJson(args, undefined, 2));
    const message = `Run ${where}?${repeat} It runs once, with exactly these arguments:\n${shown}`;
    if (message.length <= MAX_QUESTION_LENGTH) return { question: { id, message } };
  }
  const who = approvers ? approvers.join(' or ') : 'the user';
  return pending(
    `this call needs the approval of ${who}.${repeat} Show the user this link, where it can be approved: ${url} Once it is approved, make the same call again with exactly the same arguments`,
    { type: 'approval', id, url, approvers, expiresAt },
  );
}

export function askForConsent(
  services: Services,
  context: CallContext,
  { id, tool }: { id: string; tool: Tool },
): Reply {
  const url = pageOf(services, context, id);
  const need = `${revealHidden(tool.server?.name ?? '')} acts in the user's name, and needs their consent first`;
  if (context.elicits.url && context.answer?.id !== id) return { question: { id, message: `${need}.`, url } };
  return pending(`${need}. Show the user this link: ${url} Once they have consented, make the same call again`, {
    type: 'consent',
    id,
    url,
  });
}

/** The details are not structured content, which a client would hold to the tool's output schema. */
function pending(words: string, details: JsonObject): Reply {
  return {
    result: { ...resultOf(notRun(words)), _meta: { 'docent/outcome': 'interrupted', 'docent/pending': details } },
  };
}

/** The playground is wherever consents land: that may be a proxy on each user's machine, and not the service itself. */
function pageOf(
  { settings: { consentUrl, serviceUrl } }: Services,
  { principal, url }: CallContext,
  id: string,
): string {
  const base = /^(.+)\/consent\/?$/.exec(consentUrl ?? '')?.[1] ?? serviceUrl ?? new URL(url).origin;
  const user = principal.user !== DEFAULT_USER_ID && { user: principal.user };
  return `${base}/#${new URLSearchParams({ approvals: id, ...user })}`;
}
