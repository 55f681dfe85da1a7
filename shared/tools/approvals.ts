// The calls that wait for a person, and that person's decision. Whoever asked makes sure that an approved call runs once.
//   approvals/{id}                           where the rules name approvers
//   owners/{caller and user}/approvals/{id}  where the asker decides

import { emailOrIdOf, ownerIdOf, type Principal } from '../auth/index.ts';
import type { Config } from '../config/index.ts';
import { DocentError, HOUR, hashId, MB, now } from '../platform/index.ts';
import {
  commitAll,
  deleteAll,
  listInPages,
  PAGE_BYTES,
  readRecord,
  recordContent,
  type Store,
  StoreConflictError,
  type StoredDocument,
  withRoomForPage,
} from '../store/index.ts';
import { type Audit, type AuditEntry, digestOf, nameOf, type RefusalReason } from './audit.ts';
import type { Roster } from './people.ts';
import type { Tool } from './tool.ts';
import type { ApprovalList, ApprovalView } from './views.ts';

/** As much as it takes to find an approval. */
export type ApprovalKey = Pick<ApprovalView, 'id' | 'approvers'>;

export type ApprovalRequest = Omit<
  ApprovalView,
  'askedBy' | 'caller' | 'user' | 'agent' | 'askedAt' | 'expiresAt' | 'decision'
>;

const SHARED = 'approvals';
const MAX_LISTED = 1000;
const MAX_LISTED_BYTES = 4 * MB;

const ownPath = (principal: Principal): string => `owners/${ownerIdOf(principal)}/approvals`;

/**
 * The gateway's ids are `mcp-{the call}-{this request for it}`. Copies of one call share a document, and a decision on an
 * earlier request does not pass for one on a later.
 */
const GATEWAY_ID = /^mcp-([\da-f]{32})-/;
export const gatewayIdStart = (...call: readonly string[]): string => `mcp-${hashId(...call)}-`;
export const isGatewayApproval = (id: string): boolean => GATEWAY_ID.test(id);

/** At the gateway, the next identical call uses the decision, whenever that comes. So a decision there expires soon. */
export const GRANT_LIFETIME = HOUR;

const documentOf = (id: string): string => GATEWAY_ID.exec(id)?.[1] ?? hashId(id);

export const approvalPath = (asker: Principal, { id, approvers }: ApprovalKey): string =>
  `${approvers ? SHARED : ownPath(asker)}/${documentOf(id)}`;

/** What a request for approval says of the tool, through whichever door the call came. */
export function approvalSubjectOf(
  { server, definition }: Tool,
  { servers }: Config,
): Pick<ApprovalRequest, 'server' | 'serverId' | 'serverDescription' | 'tool'> {
  const { id: serverId = '', name = '' } = server ?? {};
  return {
    server: name,
    serverId,
    serverDescription: servers.get(serverId)?.description || undefined,
    tool: definition.name,
  };
}

export class Approvals {
  readonly #store: Store;
  readonly #roster: Roster;
  readonly #audit: Audit;
  readonly #ttl: number;
  readonly #sessionTtl: number;

  constructor({
    store,
    roster,
    audit,
    ttl,
    sessionTtl,
  }: { store: Store; roster: Roster; audit: Audit; ttl: number; sessionTtl: number }) {
    this.#sessionTtl = sessionTtl;
    this.#store = store;
    this.#roster = roster;
    this.#audit = audit;
    this.#ttl = ttl;
  }

  /** Puts new requests before their approvers, and takes away those that have been used or given up. */
  update(
    asker: Principal,
    { opened = [], closed = [] }: { opened?: readonly ApprovalRequest[]; closed?: readonly ApprovalKey[] },
  ): Promise<void> {
    const views = opened.map((request) => this.viewOf(asker, request));
    return commitAll(this.#store, [
      ...views.map((view) => ({ set: approvalPath(asker, view), content: recordContent(view, view.expiresAt) })),
      ...closed.map((key) => ({ delete: approvalPath(asker, key) })),
    ]);
  }

  /** A request that is made now, as it is stored. */
  viewOf(asker: Principal, request: ApprovalRequest): ApprovalView {
    const { caller, user, agent } = asker;
    const [askedAt, expiresAt] = [now(), now() + this.#ttl];
    return { ...request, askedBy: nameOf(asker), caller: emailOrIdOf(caller), user, agent, askedAt, expiresAt };
  }

  /** Takes away every request of this user's, whether or not a conversation holds it. */
  async erase(asker: Principal): Promise<void> {
    const caller = emailOrIdOf(asker.caller);
    for (const collection of [SHARED, ownPath(asker)]) {
      for await (const page of listInPages(this.#store, collection, { averageBytes: 2000 })) {
        const theirs = page.filter((document) => {
          const approval = readRecord<ApprovalView>({ ...document, expiresAt: undefined });
          return collection !== SHARED || (approval?.caller === caller && approval.user === asker.user);
        });
        await deleteAll(this.#store, theirs);
      }
    }
  }

  /** Nothing for one that has expired. */
  async read(asker: Principal, keys: readonly ApprovalKey[]): Promise<Array<ApprovalView | undefined>> {
    return (await this.#store.get(keys.map((key) => approvalPath(asker, key)))).map(readRecord<ApprovalView>);
  }

  /** Oldest first. */
  waitingFor(principal: Principal): Promise<ApprovalList> {
    return withRoomForPage(PAGE_BYTES + MAX_LISTED_BYTES / 2, async () => {
      const approvals: ApprovalView[] = [];
      const sorted = (): ApprovalView[] => approvals.sort((a, b) => a.askedAt - b.askedAt);
      let bytes = 0;
      for (const collection of [SHARED, ownPath(principal)]) {
        for await (const page of listInPages(this.#store, collection, { averageBytes: 2000 })) {
          for (const document of page) {
            const approval = readRecord<ApprovalView>(document);
            if (!approval || approval.decision || !this.#mayDecide(principal, approval)) continue;
            if (approvals.length === MAX_LISTED || bytes > MAX_LISTED_BYTES)
              return { approvals: sorted(), hasMore: true };
            approvals.push(approval);
            bytes += document.data.length;
          }
        }
      }
      return { approvals: sorted() };
    });
  }

  /** For its asker, and for those who may decide it. */
  async show(principal: Principal, id: string): Promise<ApprovalView> {
    const { approval } = await this.#find(principal, id);
    if (approval.askedBy === nameOf(principal) || this.#mayDecide(principal, approval)) return approval;
    throw notFound();
  }

  async #find(principal: Principal, id: string): Promise<{ document: StoredDocument; approval: ApprovalView }> {
    const documents = await this.#store.get(
      [SHARED, ownPath(principal)].map((folder) => `${folder}/${documentOf(id)}`),
    );
    const document = documents.find(Boolean);
    const approval = readRecord<ApprovalView>(document);
    if (!document || approval?.id !== id) throw notFound();
    return { document, approval };
  }

  /** The first decision stands. Whoever made it may repeat it. */
  async decide(principal: Principal, id: string, approved: boolean): Promise<ApprovalView> {
    const { document, approval } = await this.#find(principal, id);
    const by = nameOf(principal);
    if (!this.#mayDecide(principal, approval)) throw this.refusal(principal, approval);
    if (approval.decision) {
      if (approval.decision.by === by && approval.decision.approved === approved) return approval;
      const verdict = approval.decision.approved ? 'approved' : 'declined';
      throw new DocentError('conflict', `${approval.decision.by} has already ${verdict} this call.`);
    }
    // A no must last as long as the pause that it answers.
    const inSession = approved ? this.#ttl : this.#sessionTtl;
    const lifetime = isGatewayApproval(id) ? Math.min(this.#ttl, GRANT_LIFETIME) : inSession;
    const decided = { ...approval, decision: { approved, by }, expiresAt: now() + lifetime };
    try {
      const content = recordContent(decided, decided.expiresAt);
      await this.#store.commit([{ set: document.path, content, ifVersion: document.version }]);
    } catch (error) {
      if (!(error instanceof StoreConflictError)) throw error;
      // Someone else came first, or this very write has landed and its reply was lost.
      await this.decide(principal, id, approved);
    }
    const decision = approved ? 'approved' : 'declined';
    this.#audit.write(
      { ...principal, agent: approval.agent },
      { ...entryOf(approval), decision, approvedBy: approved ? by : undefined },
    );
    return decided;
  }

  /** For someone who tries to approve what is not theirs to approve. The attempt goes into the audit trail. */
  refusal(principal: Principal, approval: ApprovalView, reason: RefusalReason = 'not-an-approver'): DocentError {
    this.#audit.write({ ...principal, agent: approval.agent }, { ...entryOf(approval), decision: 'deny', reason });
    const message =
      approval.askedBy === nameOf(principal)
        ? `This call waits for ${approval.approvers?.join(', ')}, and you cannot approve your own. Go on once one of them has.`
        : 'You are not among the approvers of this call.';
    return new DocentError('forbidden', message);
  }

  /** One without approvers is found only under its own asker. */
  #mayDecide({ person }: Principal, { approvers, askedBy }: ApprovalView): boolean {
    return !approvers || this.#roster.mayApprove(approvers, { asker: askedBy, approver: person });
  }
}

function notFound(): DocentError {
  return new DocentError('not-found', 'No call waits under this id. It may have expired, been withdrawn or run.');
}

function entryOf({ id, sessionId, server, serverId, tool, args, askedBy }: ApprovalView): AuditEntry {
  return {
    event: 'approval',
    approvalId: id,
    session: sessionId,
    server,
    serverId,
    tool,
    argsDigest: digestOf(args),
    askedBy,
  };
}
