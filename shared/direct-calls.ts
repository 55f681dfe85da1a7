// Tool calls outside any conversation, as the library and the gateway make them.

import { LRUCache } from 'lru-cache';
import { type ConsentRequest, ownerIdOf, type Principal, type UserCredentials } from './auth/index.ts';
import { merged } from './platform/index.ts';
import type { ToolCatalog } from './selection/tool-catalog.ts';
import type { Audit } from './tools/audit.ts';
import type { CallPath, CallRequest } from './tools/call-path.ts';
import type { Outcome, ServerSessions, Tool } from './tools/tool.ts';
import type { Usage } from './tools/usage.ts';

type DirectCall = Omit<CallRequest, 'sessions'>;

interface Consent {
  readonly principal: Principal;
  /** The tool whose call asked for it. */
  readonly name: string;
  readonly request: ConsentRequest;
  /** The address at which the user's browser landed. */
  readonly returnUrl: string;
}

export interface DirectCalls {
  /** The tool of this name, if the principal may call it. */
  find(principal: Principal, name: string, signal: AbortSignal): Promise<Tool | undefined>;
  call(request: DirectCall): Promise<Outcome>;
  /** Reads a resource that the tool has linked to. */
  read(uri: string, request: Omit<DirectCall, 'args'>): Promise<Outcome>;
  /** Completes a consent, and puts it on record. */
  consent(consent: Consent, signal: AbortSignal): Promise<void>;
  /** Ends the servers' sessions that this instance has for a user, with every agent. */
  forget(user: Principal): Promise<void>;
  /** Ends the servers' sessions. */
  close(): Promise<void>;
}

interface Parts {
  readonly catalog: ToolCatalog;
  readonly callPath: CallPath;
  readonly usage: Usage;
  readonly audit: Audit;
  readonly userCredentials: UserCredentials;
}

const MAX_CALLING_PRINCIPALS = 1000;

export function createDirectCalls({ catalog, callPath, usage, audit, userCredentials }: Parts): DirectCalls {
  const ending: Array<Promise<void>> = [];
  /** A server's session belongs to the principal, for as long as this instance lives. */
  const serverSessions = new LRUCache<string, { principal: Principal; byServer: ServerSessions['byServer'] }>({
    max: MAX_CALLING_PRINCIPALS,
    dispose({ principal, byServer }, owner, reason) {
      const ended = catalog.endSessions(principal, { owner, byServer });
      if (reason === 'delete') ending.push(ended);
    },
  });

  function inOwnSessions<Call extends Pick<DirectCall, 'principal'>>(call: Call): Call & Pick<CallRequest, 'sessions'> {
    const { principal } = call;
    const owner = `${ownerIdOf(principal)} ${principal.agent}`;
    // A copy, since a request's tokens are kept for as long as its own principal is.
    const own = serverSessions.get(owner) ?? { principal: { ...principal }, byServer: new Map() };
    serverSessions.set(owner, own);
    return merged(call, { sessions: { owner, byServer: own.byServer } });
  }

  /** The call has been counted by the time that it is on its way, so its count is stored meanwhile. */
  const counted = async (sending: Promise<Outcome>): Promise<Outcome> =>
    (await Promise.all([sending, usage.flushSoon()]))[0];

  return {
    async find(principal, name, signal) {
      const [[tool]] = await Promise.all([
        catalog.tools(principal, { names: [name], signal }),
        usage.refresh(principal),
      ]);
      return tool;
    },
    async call(request) {
      const checked = await callPath.check(inOwnSessions(request));
      return checked.status === 'cleared' ? counted(checked.send()) : checked;
    },
    read: (uri, request) => counted(callPath.read(uri, inOwnSessions(request))),
    async consent({ principal, name, request, returnUrl }, signal) {
      await userCredentials.finalize({ ...request, principal, returnUrl }, signal);
      const { server, tool } = catalog.locate(name) ?? {};
      audit.write(principal, {
        event: 'consent',
        server: server?.name,
        serverId: server?.id,
        tool,
        decision: 'approved',
      });
    },
    async forget(user) {
      for (const [owner, { principal }] of [...serverSessions])
        if (ownerIdOf(principal) === ownerIdOf(user)) serverSessions.delete(owner);
      await Promise.all(ending.splice(0));
    },
    async close() {
      serverSessions.clear();
      await Promise.all(ending);
    },
  };
}
