// The only place that runs a tool. In order: the rules, `beforeTool`, the argument check, the rules' conditions,
// approval, limits, the connector within a span, and `afterTool`. Wherever a call ends, it leaves an audit record.

import { lentTokens, ownerIdOf, pseudonymOf } from '../auth/index.ts';
import type { Principal } from '../auth/principal.ts';
import {
  clip,
  copyJson,
  type JsonObject,
  merged,
  stringifyJson,
  tryParseJson,
  untilAborted,
} from '../platform/index.ts';
import { log, withSpan } from '../telemetry/index.ts';
import { checkArguments } from './arguments.ts';
import { type Audit, type AuditEntry, nameOf, type RefusalReason } from './audit.ts';
import type { Roster } from './people.ts';
import type { Rules } from './rules.ts';
import {
  type Approval,
  type ConnectorCall,
  errorResult,
  type NotRun,
  type Outcome,
  type Progress,
  type ServerSessions,
  type Tool,
  type ToolInfo,
  type ToolResult,
  type ToolServer,
} from './tool.ts';
import type { Usage } from './usage.ts';

interface ToolEvent {
  readonly tool: ToolInfo;
  readonly args: JsonObject;
  readonly principal: Principal;
}

interface AnsweredEvent extends ToolEvent {
  readonly result: ToolResult;
}

/** A hook may be asynchronous, and one that only watches returns nothing. */
export type HookResult<T> = T | Promise<T | undefined> | ReturnType<() => void> | Promise<void>;

/** A hook that throws refuses. */
export interface ToolHooks {
  /** Runs before any approval. It may refuse the call with a reason, or replace its arguments. */
  beforeTool?(event: ToolEvent): HookResult<{ readonly deny?: string; readonly args?: JsonObject }>;
  /** Runs once the tool has answered. It may withhold the result with a reason, or replace it. */
  afterTool?(event: AnsweredEvent): HookResult<{ readonly deny?: string; readonly result?: ToolResult }>;
}

interface Attempt {
  readonly principal: Principal;
  readonly args: JsonObject;
  /** The model's id for the call, and its conversation's, for the trace and the audit trail. */
  readonly id?: string;
  readonly session?: string;
}

/** An approval that several copies of a call may hold at once. */
export interface Grant extends Approval {
  /** Gives true to exactly one of the copies. */
  use(): Promise<boolean>;
}

export interface CallRequest extends Attempt {
  readonly tool: Tool;
  readonly approval?: Approval;
  /**
   * For a door that is not handed approvals. It is asked only once the call has proved to need one. `restated` is there
   * if the connector has put what the person must approve in place of the arguments.
   */
  findGrant?(approvers: readonly string[] | undefined, restated?: JsonObject): Promise<Grant | NotRun | undefined>;
  readonly sessions: ServerSessions;
  readonly signal: AbortSignal;
  onProgress?(progress: Progress): void;
}

/** A call that has passed every check. Whoever keeps a record of writes makes it before `send`. */
export interface ClearedCall {
  readonly status: 'cleared';
  readonly readOnly: boolean;
  send(): Promise<Outcome>;
}

/** Why a door turns a call down: for the audit trail, and for the caller. */
export interface Refusal {
  readonly reason: RefusalReason;
  readonly words: string;
}

export interface CallPath {
  check(request: CallRequest): Promise<Outcome | ClearedCall>;
  /** Reads a resource that a call of the tool has linked to, under the tool's rules, limits and `afterTool`. */
  read(uri: string, request: Omit<CallRequest, 'args'>): Promise<Outcome>;
  /** For a call that its door turns down. Without `refusal`, the door has no tool of that name for this principal. */
  refuse(attempt: Attempt & { readonly name: string }, refusal?: Refusal): NotRun;
}

/** @internal */
export interface CallPathParts {
  readonly rules: Rules;
  readonly roster: Roster;
  readonly hooks: ToolHooks;
  readonly audit: Audit;
  readonly usage: Usage;
  /** Whose tool has this name, whether or not the principal may know of it. */
  locate(name: string): { readonly server: Omit<ToolServer, 'description'>; readonly tool: string } | undefined;
}

/** @internal */
export function createCallPath({ rules, roster, hooks, audit, usage, locate }: CallPathParts): CallPath {
  const [beforeTool, afterTool] = [hooks.beforeTool?.bind(hooks), hooks.afterTool?.bind(hooks)];

  function entryOf({ args, id, session }: Attempt, tool: string, server?: Pick<ToolServer, 'id' | 'name'>): AuditEntry {
    return {
      event: 'call',
      session,
      callId: id,
      server: server?.name,
      serverId: server?.id,
      tool,
      ...audit.describe(args),
    };
  }

  /** Searching the catalog is Docent's own doing, and leaves no record. */
  const record = ({ principal, tool }: CallRequest, entry: AuditEntry): boolean =>
    !tool.server || audit.write(principal, entry);

  async function send(
    request: CallRequest,
    event: ToolEvent,
    { readOnly, entry, uri }: { readOnly: boolean; entry: AuditEntry; uri?: string },
  ): Promise<Outcome> {
    const { principal, tool, id, sessions, signal } = request;
    if (signal.aborted) {
      record(request, { ...entry, outcome: 'not-run', reason: 'turn-ended' });
      return notRun('it was stopped');
    }
    if (!readOnly && !record(request, { ...entry, outcome: 'sending' })) return notRun('it could not be put on record');
    const attributes = {
      'gen_ai.operation.name': 'execute_tool',
      'gen_ai.agent.name': principal.agent,
      'gen_ai.tool.name': tool.name,
      'gen_ai.tool.call.id': id,
      'gen_ai.tool.type': tool.server ? 'extension' : 'function',
      'gcp.mcp.server.destination.id': tool.server?.id,
      'gcp.mcp.server.destination.uri': tool.server?.runtimeUri,
      'user.hash': pseudonymOf(principal),
    };
    return withSpan(`execute_tool ${tool.name}`, { attributes }, async (span) => {
      const { args } = event;
      span.captureContent('gen_ai.tool.call.arguments', args);
      const call: ConnectorCall = {
        principal,
        definition: tool.definition,
        args,
        readOnly,
        isApproved: entry.approvedBy !== undefined,
        sessions,
        signal,
        // A hook that screens results has not seen these words.
        onProgress: (progress) => request.onProgress?.(afterTool ? { ...progress, message: undefined } : progress),
      };
      const outcome = withoutToken(
        (await (uri === undefined ? tool.connector.call(call) : tool.connector.read?.(uri, call))) ??
          notRun('its server has no resources'),
        lentTokens.get(principal)?.get(tool.server?.id ?? ''),
      );
      const hasFailed = outcome.status === 'done' && outcome.result.isError;
      record(request, merged(entry, { outcome: hasFailed ? 'failed' : outcome.status } as const));
      if (outcome.status !== 'done') {
        if (outcome.status !== 'interrupted') span.fail('tool_error');
        return outcome;
      }
      const answered = (): AnsweredEvent => ({ ...event, args: copyJson(args), result: outcome.result });
      const { deny, result = outcome.result } = await runHook(afterTool, answered, signal);
      const shown = deny ? errorResult(`The call ran, but its result is withheld: ${deny}`) : result;
      if (shown.isError) span.fail('tool_error');
      span.captureContent('gen_ai.tool.call.result', shown);
      return shown === outcome.result ? outcome : { status: 'done', result: shown };
    });
  }

  const entryFor = (request: CallRequest, args = request.args): AuditEntry =>
    entryOf({ ...request, args }, request.tool.definition.name, request.tool.server);

  function refuseCall(request: CallRequest, refusal: NotRun, reason: RefusalReason, entry = entryFor(request)): NotRun {
    record(request, { decision: 'deny', ...entry, outcome: 'not-run', reason });
    return refusal;
  }

  function overLimit(request: CallRequest, entry: AuditEntry): NotRun | undefined {
    const { message, retryAfter } = (request.tool.server && usage.refusal(request.principal, { toolCalls: 1 })) ?? {};
    if (!message) return undefined;
    return refuseCall(request, { ...notRun(message), retryAfter }, 'limit', { ...entry, decision: 'deny' });
  }

  async function check(request: CallRequest): Promise<Outcome | ClearedCall> {
    const { principal, tool, approval, signal } = request;
    const info = rules.for(principal).describe(tool);
    if (!info) return refuseCall(request, noSuchTool(tool.name), 'rule');
    if (approval && approval.fingerprint !== tool.fingerprint)
      return refuseCall(request, notRun('the tool has changed since the user was asked'), 'tool-changed');

    // A copy, since the arguments are also part of the stored conversation.
    const hooked = await runHook(beforeTool, () => ({ tool: info, args: copyJson(request.args), principal }), signal);
    if (hooked.deny) return refuseCall(request, notRun(hooked.deny), signal.aborted ? 'turn-ended' : 'hook');
    // What a person approved is what runs, even if the hook would now choose otherwise.
    return clear(request, { info, given: approval?.args ?? (hooked.args ? copyJson(hooked.args) : request.args) });
  }

  async function clear(
    request: CallRequest,
    { info, given, grant }: { info: ToolInfo; given: JsonObject; grant?: Grant },
  ): Promise<Outcome | ClearedCall> {
    const { principal, tool } = request;
    const approval = grant ?? request.approval;
    const checked = checkArguments(tool.definition, given, ownerIdOf(principal));
    if (checked.fault !== undefined) return refuseCall(request, notRun(checked.fault), 'arguments');
    const toConfirm = approval ? undefined : tool.connector.toConfirm?.(checked.args, request.sessions);
    const args = toConfirm ?? checked.args;

    const { effect: ruled, approvers, rule } = rules.for(principal).decide(tool, { principal, args });
    const effect = toConfirm && ruled === 'allow' ? 'ask' : ruled;
    const entry = merged(entryFor(request, args), { decision: effect, rule });
    if (effect === 'deny')
      return refuseCall(request, notRun('a rule forbids this call with these arguments'), 'rule', entry);
    const approvedBy = approval && (approval.approvedBy?.toLowerCase() ?? nameOf(principal));
    const isApproved = approvers
      ? roster.mayApprove(approvers, { asker: nameOf(principal), approver: approvedBy })
      : approval;
    if (effect === 'ask' && !isApproved) {
      const found = approval ? undefined : await request.findGrant?.(approvers, toConfirm);
      if (found && 'status' in found) return refuseCall(request, found, 'declined', entry);
      if (found) return clear(request, { info, given: found.args, grant: found });
      record(request, { ...entry, outcome: 'interrupted' });
      const interrupt = {
        type: 'approval',
        fingerprint: tool.fingerprint,
        args,
        ...(approvers && { approvers }),
      } as const;
      return { status: 'interrupted', interrupt };
    }

    // The limit comes first, so that a call which it refuses keeps its approval.
    const refusal = overLimit(request, entry);
    if (refusal) return refusal;
    if (grant && !(await grant.use()))
      return refuseCall(
        request,
        notRun('another copy of this call has used the approval, and was sent'),
        'approval-used',
        entry,
      );
    // Other calls may have taken the limit's last place while the grant was being used.
    const lateRefusal = grant && overLimit(request, entry);
    if (lateRefusal) return lateRefusal;
    if (tool.server) usage.count(principal, { toolCalls: 1 });
    // One approval is good for one sending, whatever the tool's mark or the rules say by now.
    const readOnly = tool.readOnly && !approval;
    const event = { tool: info, args, principal };
    return {
      status: 'cleared',
      readOnly,
      send: () => send(request, event, { readOnly, entry: merged(entry, { approvedBy, approvalId: approval?.id }) }),
    };
  }

  return {
    check,
    async read(uri, reading) {
      const request = { ...reading, args: { uri } };
      const { principal, tool, args } = request;
      const entry: AuditEntry = { ...entryFor(request), event: 'resource' };
      const info = rules.for(principal).describe(tool);
      if (!info) return refuseCall(request, noSuchTool(tool.name), 'rule', entry);
      const refusal = overLimit(request, entry);
      if (refusal) return refusal;
      usage.count(principal, { toolCalls: 1 });
      return send(
        request,
        { tool: info, args, principal },
        { readOnly: true, entry: { ...entry, decision: 'allow' }, uri },
      );
    },
    refuse(attempt, refusal) {
      const { principal, name } = attempt;
      const { server, tool = name } = locate(name) ?? {};
      const chain = server && !refusal ? rules.for(principal).explain(server, tool) : [];
      const rule = chain.every(({ effect }) => effect === 'deny') ? chain.at(-1)?.rule : undefined;
      const reason = refusal?.reason ?? (rule ? 'rule' : 'no-such-tool');
      const entry = entryOf(attempt, clip(tool, 200), server);
      audit.write(principal, { ...entry, decision: 'deny', rule, outcome: 'not-run', reason });
      return refusal ? notRun(refusal.words) : noSuchTool(name);
    },
  };
}

/** A token that a request has lent is never stored, even if its server quotes it. A very short one may be any word. */
function withoutToken(outcome: Outcome, token = ''): Outcome {
  if (token.length < 8 || outcome.status !== 'done') return outcome;
  const [text, quoted] = [stringifyJson(outcome.result), JSON.stringify(token).slice(1, -1)];
  if (!text.includes(quoted)) return outcome;
  const result = tryParseJson(text.replaceAll(quoted, '[hidden]')) as ToolResult | undefined;
  return { status: 'done', result: result ?? errorResult("The call ran, but its result holds the user's token.") };
}

/** A hook's own error may hold anything, so it goes to the log and the caller learns only of a refusal. */
export async function runHook<Event, T extends { readonly deny?: string }>(
  hook: ((event: Event) => HookResult<T>) | undefined,
  event: () => Event,
  signal: AbortSignal,
): Promise<Partial<T>> {
  if (!hook) return {};
  const refusal = { deny: 'a hook refused it' } as Partial<T>;
  try {
    const answer = ((await untilAborted(Promise.resolve(hook(event())), signal)) ?? {}) as Partial<T>;
    const deny: unknown = answer.deny ?? false;
    // An empty reason, or `true` from untyped code, still refuses.
    return deny === false || (typeof deny === 'string' && deny !== '') ? answer : refusal;
  } catch (error) {
    if (signal.aborted) return { deny: 'the turn was stopped before a hook had checked it' } as Partial<T>;
    log.error('A hook failed.', { error });
    return refusal;
  }
}

export function notRun(reason: string): NotRun {
  return { status: 'not-run', reason };
}

/** The same words for a tool that is denied as for one that does not exist. */
function noSuchTool(name: string): NotRun {
  return notRun(`there is no tool named ${name}. Call only the tools that are declared now`);
}
