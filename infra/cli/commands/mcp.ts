// A bridge from a client's stdio to the gateway. Messages pass as they are, and get the user's login on the way.

import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { type RpcRequest, routingHeaders } from '../../../shared/connectors/mcp/conventions.ts';
import { clientSettings } from '../../../shared/gateway/client-settings.ts';
import { type Fetch, NetworkError } from '../../../shared/http/index.ts';
import { isJsonObject, messageOf, newUuid, stringifyJson, tryParseJson } from '../../../shared/platform/index.ts';
import { AgentRefusal, framesOf } from '../agent-client.ts';
import { CliError } from '../errors.ts';
import { configPathOf } from '../local-config.ts';
import { flagsOf, type TargetOptions, takesGcloudLogin, withTarget } from '../target.ts';
import { note, print, warn } from '../terminal.ts';

interface McpOptions extends TargetOptions {
  readonly printConfig?: boolean;
}

export async function mcp(options: McpOptions): Promise<void> {
  if (options.printConfig) return printConfig(options);
  const path = options.agent ? `/apps/${encodeURIComponent(options.agent)}/mcp` : '/mcp';
  await withTarget(options, 'operate', ({ url, fetch }) => bridge(url + path, fetch));
}

/** An editor has a folder and a PATH of its own. A local run needs this folder, for its `.env` and its state, and gcloud this PATH. */
function printConfig(options: McpOptions): void {
  const { project, region, name, url, agent, as, config, mcpConfig, server, zoo, demo, trust } = options;
  const isLocal = !project && !url;
  const file = isLocal ? configPathOf({ config }) : undefined;
  const files = { config: file && resolve(file), 'mcp-config': mcpConfig && resolve(mcpConfig) };
  const flags = flagsOf({
    project,
    region,
    name,
    url,
    agent,
    as,
    folder: isLocal ? process.cwd() : undefined,
    ...files,
    server,
    'no-zoo': zoo === false,
    demo,
    trust,
  });
  const env = project || (url && takesGcloudLogin(url)) ? { PATH: process.env.PATH } : undefined;
  const docent = { command: process.execPath, args: [realpathSync(process.argv[1] ?? ''), 'mcp', ...flags], env };
  const { json, places, commands } = clientSettings(docent);
  print(json);
  for (const line of [...places, ...commands.map((command) => `Or run: ${command}`)]) note(line);
}

async function bridge(url: string, fetch: Fetch): Promise<void> {
  /** What a handshake has settled. Without an id, a cancellation could stop a call from the user's other editor. */
  const session: Record<string, string> = { 'mcp-session-id': newUuid() };
  const running = new Map<unknown, AbortController>();
  const relays = new Set<Promise<void>>();
  const write = (message: unknown): void => void process.stdout.write(`${stringifyJson(message)}\n`);

  /** Nothing is ever sent twice. Says whether the response came. */
  async function post(body: string, message: RpcRequest, signal: AbortSignal): Promise<boolean> {
    const isHandshake = message.method === 'initialize';
    const headers = {
      ...(!isHandshake && session),
      ...routingHeaders(message),
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
    };
    const response = await fetch(url, { method: 'POST', headers, body, signal });
    const sessionId = response.headers.get('mcp-session-id');
    if (sessionId) session['mcp-session-id'] = sessionId;
    let isAnswered = false;
    function receive(reply: unknown): void {
      if (Array.isArray(reply)) {
        isAnswered = true;
        write(reply);
      }
      if (!isJsonObject(reply) || !reply.jsonrpc) return;
      if (isHandshake && isJsonObject(reply.result))
        session['mcp-protocol-version'] = String(reply.result.protocolVersion);
      isAnswered ||= !('method' in reply);
      write(reply.id === null ? { ...reply, id: message.id ?? null } : reply);
    }
    if (response.headers.get('content-type')?.startsWith('text/event-stream')) {
      for await (const data of framesOf(response)) receive(tryParseJson(data));
      return isAnswered;
    }
    const reply = tryParseJson(await response.text());
    receive(reply);
    if (!response.ok && !isAnswered) throw new AgentRefusal(url, response.status, reply);
    return isAnswered;
  }

  async function relay(line: string): Promise<void> {
    const parsed = tryParseJson(line);
    if (typeof parsed !== 'object' || parsed === null)
      return write({
        jsonrpc: '2.0',
        id: null,
        error: { code: -32700, message: 'That line is not a JSON-RPC message.' },
      });
    const message = parsed as RpcRequest;
    const { id, method, params } = message;
    const requests = [parsed].flat().filter(isRequest);
    const controller = new AbortController();
    if (isRequest(message)) running.set(id, controller);
    if (method === 'notifications/cancelled') running.get(params?.requestId)?.abort();
    try {
      if (!(await post(line, message, controller.signal)) && requests.length > 0)
        throw new Error(`${url} gave no response.`);
    } catch (error) {
      if (controller.signal.aborted) return;
      const isCall = requests.some((each) => each.method === 'tools/call');
      const doubt = isCall && mayHaveArrived(error) && 'The call may have run.';
      const words = [messageOf(error), doubt, error instanceof CliError && error.remedy].filter(Boolean).join(' ');
      warn(words);
      const failures = requests.map(({ id }) => ({ jsonrpc: '2.0', id, error: { code: -32603, message: words } }));
      if (failures.length > 0) write(Array.isArray(parsed) ? failures : failures[0]);
    } finally {
      if (running.get(id) === controller) running.delete(id);
    }
  }

  for await (const line of createInterface({ input: process.stdin })) {
    if (line.trim() === '') continue;
    const relaying: Promise<void> = relay(line.trim()).finally(() => relays.delete(relaying));
    relays.add(relaying);
  }
  await Promise.all(relays);
}

function isRequest(message: unknown): message is RpcRequest {
  return isJsonObject(message) && message.id !== undefined && message.method !== undefined;
}

/** The command line's other errors are about the login, or a front that has turned the request away. */
function mayHaveArrived(error: unknown): boolean {
  if (error instanceof AgentRefusal) return error.status >= 500;
  return error instanceof NetworkError ? error.sent : !(error instanceof CliError);
}
