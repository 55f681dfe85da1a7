// What the gateway does for `tools/list`, `tools/call` and `resources/read`. Every call is handed to the call path.

import { ProtocolError, ProtocolErrorCode, ResourceNotFoundError } from '@modelcontextprotocol/server';
import { ownerIdOf } from '../auth/index.ts';
import { FUNCTIONS } from '../connectors/function.ts';
import { clip, isJsonObject, type JsonObject, MINUTE, runTasks, stringifyJson } from '../platform/index.ts';
import type { Services } from '../runtime.ts';
import { checkArguments } from '../tools/arguments.ts';
import { notRun } from '../tools/call-path.ts';
import { type Outcome, resultOf, type Tool, type ToolDefinition, type ToolResult, textBlock } from '../tools/tool.ts';
import { openConsent } from './consents.ts';
import type { CallContext, Reply } from './context.ts';
import { CallApproval } from './grants.ts';
import { Links } from './links.ts';
import { CALL_READ_TOOL, listed, OWN_TOOLS, SEARCH_TOOLS } from './listing.ts';
import { askForApproval, askForConsent, awaitConsent, takeDecision, takeDecline } from './waiting.ts';

export type Method = (params: JsonObject, context: CallContext) => Promise<Reply>;

type Ended = Exclude<Outcome, { status: 'interrupted' }>;

/** Errors about the server's connection to Docent, which a client would take to be about its own. */
const CONNECTION_ERRORS = [-32700, -32600, -32020, -32021, -32022];

export function createMethods(services: Services): ReadonlyMap<string, Method> {
  const { catalog, rules, callPath, directCalls, settings, audit, usage } = services;
  const links = new Links(services);

  async function listTools(_: JsonObject, { principal, signal, isModern }: CallContext): Promise<Reply> {
    const { tools, isWhole } = await catalog.listing(principal, signal);
    const own = isWhole ? [] : OWN_TOOLS;
    const others = tools.filter((tool) => !own.some(({ name }) => name === tool.name));
    // Connecting to a server adds its tools.
    const ttlMs = tools.some(({ isBuiltIn }) => isBuiltIn) ? 0 : MINUTE;
    return {
      result: {
        tools: [...own, ...others.map((tool) => listed(tool, isModern))],
        ...(isModern && { ttlMs, cacheScope: 'private' }),
      },
    };
  }

  async function callTool({ name, arguments: given }: JsonObject, context: CallContext): Promise<Reply> {
    const args = given ?? {};
    if (typeof name !== 'string' || !isJsonObject(args))
      throw new ProtocolError(
        ProtocolErrorCode.InvalidParams,
        'A call takes a name, and arguments that are an object.',
      );
    const { principal, signal } = context;
    const own = OWN_TOOLS.find((tool) => tool.name === name);
    if (own && !(await isTakenByServer(name, context))) return callOwn(own, args, context);
    const tool = await directCalls.find(principal, name, signal);
    if (tool) return run(tool, args, context);
    callPath.refuse({ principal, name, args });
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, `There is no tool named ${clip(name, 200)}.`);
  }

  /** In a list that is whole, the name may be that of a server's own tool. */
  async function isTakenByServer(name: string, { principal, signal }: CallContext): Promise<boolean> {
    const { tools, isWhole } = await catalog.listing(principal, signal);
    return isWhole && tools.some((tool) => tool.name === name);
  }

  async function callOwn(own: ToolDefinition, given: JsonObject, context: CallContext): Promise<Reply> {
    const { principal, signal } = context;
    const checked = checkArguments(own, { ...given, arguments: given.arguments ?? {} }, ownerIdOf(principal));
    if (own === SEARCH_TOOLS)
      return checked.fault === undefined ? search(given.queries as string[], context) : ended(notRun(checked.fault));
    if (checked.fault !== undefined) {
      const name = typeof given.name === 'string' ? given.name : own.name;
      return ended(callPath.refuse({ principal, name, args: given }, { reason: 'arguments', words: checked.fault }));
    }
    // As they were given: what a null in them means is for the tool's own schema to say.
    const attempt = { principal, name: given.name as string, args: (given.arguments ?? {}) as JsonObject };
    const tool = await directCalls.find(principal, attempt.name, signal);
    if (!tool) {
      callPath.refuse(attempt);
      return ended(notRun(`there is no tool named ${clip(attempt.name, 200)}. Find one with search_tools`));
    }
    if (own !== CALL_READ_TOOL || rules.for(principal).describe(tool)?.readOnly)
      return run(tool, attempt.args, context);
    const words = `${tool.name} is not read-only, or needs approval. Use call_tool`;
    return ended(callPath.refuse(attempt, { reason: 'not-read-only', words }));
  }

  async function search(queries: readonly string[], { principal, signal }: CallContext): Promise<Reply> {
    const hits = (await catalog.search(principal, queries, { signal })).map(({ tool }) => tool);
    // The index has only the tool that connects to a per-user server. The user's own tools there go beside it.
    const perUser = hits.filter(({ isBuiltIn }) => isBuiltIn).map(({ server }) => server?.id ?? '');
    const personal = await runTasks(perUser.map((id) => () => catalog.toolsOfUser(principal, id, signal)));
    const found = [...hits, ...personal.flatMap((tools) => tools.slice(0, settings.toolBudget))];
    const tools = found
      .flatMap((tool) => rules.for(principal).describe(tool) ?? [])
      .map(({ name, description, inputSchema, readOnly }) => ({ name, description, inputSchema, readOnly }));
    return { result: { content: [textBlock(stringifyJson({ tools }))], structuredContent: { tools } } };
  }

  async function run(tool: Tool, args: JsonObject, context: CallContext): Promise<Reply> {
    const { principal, signal, onProgress, answer } = context;
    const approval = new CallApproval(services, { principal, tool, args });
    if (answer && (await takeDecline(services, context))) {
      const words = 'the user declined to consent. Do not make this call again unless they ask for that';
      return ended(callPath.refuse({ principal, name: tool.name, args }, { reason: 'declined', words }));
    }
    if (answer) await awaitConsent(services, context);
    const outcome = await directCalls.call({
      principal,
      tool,
      args,
      signal,
      onProgress,
      async findGrant(approvers, restated) {
        const decision = await approval.find(approvers, restated);
        const isAnswered = approval.waiting && (await takeDecision(services, context, approval.waiting));
        return isAnswered ? approval.find(approvers, restated) : decision;
      },
    });
    if (outcome.status === 'done') {
      await links.remember(principal, tool, outcome.result);
      throwRpcError(outcome);
      return { result: { ...relayed(tool, withoutOwnMeta(outcome.result), context) } };
    }
    if (outcome.status === 'unknown') return ended(outcome, tool.readOnly && !approval.isUsed);
    await approval.giveBack();
    if (outcome.status === 'not-run') return ended(outcome);
    const { interrupt } = outcome;
    // An operator's erasure finds people by their rows of usage, and this may be someone's only call.
    usage.count(principal, { toolCalls: 0 });
    await usage.flushSoon();
    if (interrupt.type === 'approval') {
      const request = await approval.open(interrupt);
      return 'status' in request ? ended(request) : askForApproval(services, context, request);
    }
    const id = await openConsent(services, principal, { tool, request: interrupt.request });
    return askForConsent(services, context, { id, tool });
  }

  async function readResource({ uri }: JsonObject, context: CallContext): Promise<Reply> {
    if (typeof uri !== 'string') throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'A read takes a uri.');
    const { principal, signal, onProgress, isModern } = context;
    const tool = await links.sourceOf(principal, uri, signal);
    if (!tool) {
      audit.write(principal, {
        event: 'resource',
        ...audit.describe({ uri }),
        decision: 'deny',
        outcome: 'not-run',
        reason: 'no-such-link',
      });
      throw new ResourceNotFoundError(uri, 'Only a link that a tool has given you within the last hour can be read.');
    }
    const outcome = await directCalls.read(uri, { principal, tool, signal, onProgress });
    if (outcome.status === 'interrupted')
      throw new ProtocolError(
        ProtocolErrorCode.InternalError,
        `Its server needs your consent. Call ${tool.name} again.`,
      );
    throwRpcError(outcome);
    const { content, isError } = resultOf(outcome, true);
    const blocks = content.filter(isJsonObject);
    if (isError) throw new ProtocolError(ProtocolErrorCode.InternalError, blocks.map(({ text }) => text).join(' '));
    // A hook may have put plain text in their place.
    const contents = blocks.flatMap(
      ({ resource, text }) => resource ?? (typeof text === 'string' ? { uri, text } : []),
    );
    return { result: { contents, ...(isModern && { ttlMs: 0, cacheScope: 'private' }) } };
  }

  return new Map([
    ['tools/list', listTools],
    ['tools/call', callTool],
    ['resources/read', readResource],
  ]);
}

function ended(outcome: Ended, readOnly = false): Reply {
  return { result: { ...resultOf(outcome, readOnly), _meta: { 'docent/outcome': outcome.status } } };
}

function throwRpcError(outcome: Ended): void {
  const failure = outcome.status === 'done' && outcome.rpcError;
  if (failure && !CONNECTION_ERRORS.includes(failure.code))
    throw new ProtocolError(failure.code, failure.message, failure.data);
}

/** Otherwise a server could say, in Docent's name, that a call did not run or waits at a link of the server's choice. */
function withoutOwnMeta(result: ToolResult): ToolResult {
  if (!isJsonObject(result._meta)) return result;
  const entries = Object.entries(result._meta).filter(([key]) => !key.startsWith('docent/'));
  return { ...result, _meta: Object.fromEntries(entries) };
}

/** A server's result as it is, unless the client could not read it. */
function relayed({ server, isBuiltIn }: Tool, result: ToolResult, { isModern }: CallContext): ToolResult {
  const { content, structuredContent: data } = result;
  if (data === undefined) return result;
  const isReadable = isModern || isJsonObject(data);
  // Many clients show their model only the content, and a function gives none.
  const needsText = content.length === 0 && (!isReadable || isBuiltIn || server === FUNCTIONS);
  return {
    ...result,
    content: needsText ? [textBlock(stringifyJson(data))] : content,
    structuredContent: isReadable ? data : { result: data },
  };
}
