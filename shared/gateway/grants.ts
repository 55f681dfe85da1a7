// The approval of one call through the gateway, which has no conversation to keep it in. Every copy of the call, on any
// instance, finds the same document, and whichever changes it first is the one that is sent.

import { ownerIdOf, type Principal } from '../auth/index.ts';
import { HOUR, hashId, type JsonObject, jsonBytes, KB, newUuid, now } from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { readRecord, recordContent, StoreConflictError } from '../store/index.ts';
import { log } from '../telemetry/index.ts';
import { approvalPath, approvalSubjectOf, GRANT_LIFETIME, gatewayIdStart } from '../tools/approvals.ts';
import { digestOf, nameOf } from '../tools/audit.ts';
import { type Grant, notRun, type Refusal } from '../tools/call-path.ts';
import type { Interrupt, NotRun, Tool } from '../tools/tool.ts';
import type { ApprovalView } from '../tools/views.ts';

interface GrantRecord extends ApprovalView {
  /** Stands for the copy that was last sent, so that one whose commit got no reply can tell whether it won. */
  readonly usedBy?: string;
  /** The decision has been used. The record stays for a while, to tell late copies that the call was sent. */
  readonly isSpent?: boolean;
}

interface Stored {
  readonly path: string;
  readonly version: string | null;
  readonly record: GrantRecord | undefined;
}

interface Call {
  readonly principal: Principal;
  readonly tool: Tool;
  /** As the client sent them. A hook may make others of them each time, and those are in the record. */
  readonly args: JsonObject;
}

const MAX_ARGS_BYTES = 900 * KB;
/** Of one user's requests in one hour. A client in a loop would otherwise bury other people's before their approvers. */
const MAX_OPEN_REQUESTS = 100;

export class CallApproval {
  readonly #services: Services;
  readonly #call: Call;
  #key = '';
  #stored: Stored | undefined;
  /** The record that this copy has used up. */
  #used: GrantRecord | undefined;

  constructor(services: Services, call: Call) {
    this.#services = services;
    this.#call = call;
  }

  /** After `find`: the request on which nobody has decided yet. */
  get waiting(): ApprovalView | undefined {
    const record = this.#stored?.record;
    return record?.decision ? undefined : record;
  }

  get isUsed(): boolean {
    return this.#used !== undefined;
  }

  /** The decision on this call, if there is one. A refusal is told once, after which the call may ask again. */
  async find(approvers: readonly string[] | undefined, args = this.#call.args): Promise<Grant | NotRun | undefined> {
    const { principal, tool } = this.#call;
    const asker = [ownerIdOf(principal), nameOf(principal), principal.agent];
    this.#key = gatewayIdStart(...asker, tool.fingerprint, digestOf(args), ...(approvers ?? []));
    const stored = await this.#read(approvalPath(principal, { id: this.#key, approvers }));
    const { record } = stored;
    if (!record?.decision || record.isSpent) return undefined;
    if (record.decision.approved) {
      const use = (): Promise<boolean> => this.#use(stored, record);
      return { fingerprint: tool.fingerprint, args: record.args, approvedBy: record.decision.by, use };
    }
    await this.#replace(stored, spent(record));
    return notRun(`${record.decision.by} declined this call. Do not make it again unless the user asks for that`);
  }

  /** After `find`: the request that waits for a decision, which is a new one unless a copy has made it already. */
  async open(interrupt: Extract<Interrupt, { type: 'approval' }>): Promise<ApprovalView | NotRun> {
    const { principal, tool } = this.#call;
    const { approvals, settings, callPath } = this.#services;
    const { args, approvers } = interrupt;
    const stored = this.#stored as Stored;
    if (this.waiting) return this.waiting;
    const refusal = await this.#refusalToOpen(args);
    if (refusal) return callPath.refuse({ principal, name: tool.name, args }, refusal);

    const { usedBy, lastSentAt } = stored.record ?? {};
    const view = approvals.viewOf(principal, {
      id: this.#key + newUuid().slice(0, 13),
      ...approvalSubjectOf(tool, settings.config),
      args,
      approvers,
      lastSentAt,
    });
    if (await this.#replace(stored, { ...view, usedBy })) return view;
    return (await this.#read(stored.path)).record ?? this.open(interrupt);
  }

  /** For a call that surely did not run after all, so that nobody has to approve it twice. */
  async giveBack(): Promise<void> {
    // A request that a late copy has made since is not this copy's to replace.
    if (!this.#used || this.#stored?.record?.id !== this.#used.id) return;
    await this.#replace(this.#stored as Stored, this.#used).catch((error: unknown) =>
      log.warning('An approval that was not used could not be given back.', { error }),
    );
  }

  async #refusalToOpen(args: JsonObject): Promise<Refusal | undefined> {
    if (jsonBytes(args) > MAX_ARGS_BYTES)
      return {
        reason: 'arguments',
        words: `a call that needs approval may have ${MAX_ARGS_BYTES / KB} KB of arguments`,
      };
    const [counter] = await this.#services.store.get([counterPath(this.#call.principal, now())]);
    if ((counter?.counts?.open ?? 0) < MAX_OPEN_REQUESTS) return undefined;
    return {
      reason: 'limit',
      words: `this user has ${MAX_OPEN_REQUESTS} open requests for approval from this hour. Make the calls that have been decided, or wait until the hour ends`,
    };
  }

  async #use(stored: Stored, record: GrantRecord): Promise<boolean> {
    const usedBy = newUuid();
    // After a conflict or a failure, this very write may have landed and its reply been lost.
    const hasLanded = async (): Promise<boolean> => (await this.#read(stored.path)).record?.usedBy === usedBy;
    const hasWon = await this.#replace(stored, { ...spent(record), usedBy, lastSentAt: now() }).then(
      (isWritten) => isWritten || hasLanded(),
      async (error: unknown) => (await hasLanded()) || Promise.reject(error),
    );
    if (hasWon) this.#used = record;
    return hasWon;
  }

  async #read(path: string): Promise<Stored> {
    const [document] = await this.#services.store.get([path]);
    this.#stored = { path, version: document?.version ?? null, record: readRecord<GrantRecord>(document) };
    return this.#stored;
  }

  /** Opens a request or spends it, and counts that. False if the document has changed since it was read. */
  async #replace({ path, version: ifVersion }: Stored, record: GrantRecord): Promise<boolean> {
    try {
      const [version = null] = await this.#services.store.commit([
        { set: path, content: recordContent(record, record.expiresAt), ifVersion },
        {
          set: counterPath(this.#call.principal, record.askedAt),
          content: recordContent({}, endOfHour(record.askedAt)),
          increment: { open: record.isSpent ? -1 : 1 },
        },
      ]);
      this.#stored = { path, version, record };
      return true;
    } catch (error) {
      if (error instanceof StoreConflictError) return false;
      throw error;
    }
  }
}

const endOfHour = (time: number): number => (Math.floor(time / HOUR) + 1) * HOUR;

function counterPath(principal: Principal, askedAt: number): string {
  return `limits/openApprovals/usage/${hashId(ownerIdOf(principal), String(endOfHour(askedAt)))}-0`;
}

function spent(record: GrantRecord): GrantRecord {
  return { ...record, args: {}, isSpent: true, expiresAt: now() + GRANT_LIFETIME };
}
