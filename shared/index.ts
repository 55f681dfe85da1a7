// The library. The agent and the command line's local system are built on `createDocent` too.

import { Readable } from 'node:stream';
import type { AgentEvent, AskRequest, AskResponse } from './agent/protocol.ts';
import {
  askRequest,
  credentialsSchema,
  parseInput,
  principalOf,
  type TurnRequest,
  turnOfAsk,
} from './agent/requests.ts';
import type { Pages } from './api/app.ts';
import { type Caller, type ConsentRequest, LOCAL_CALLER, type Principal } from './auth/principal.ts';
import type { ConfigInput } from './config/config.ts';
import { loadSettings, type Settings, SettingsError } from './config/index.ts';
import { fixedDirectory } from './discovery/directory.ts';
import type { RefreshReport } from './discovery/views.ts';
import { type Extensions, withExtensionModule } from './extensions.ts';
import type { Model } from './models/model.ts';
import { copyJson, type JsonObject, lazy } from './platform/index.ts';
import { createRuntime, createServices, namesDirectory, type Runtime } from './runtime.ts';
import type { Store } from './store/store.ts';
import { configureLogs, log, setTracer } from './telemetry/index.ts';
import type { AuditSink } from './tools/audit.ts';

import type { Approval, Outcome, ToolInfo } from './tools/tool.ts';

export type { AgentEvent, AskRequest, AskResponse, CallStatus, Pending } from './agent/protocol.ts';
export type { Caller, Principal } from './auth/principal.ts';
export type { ConfigInput } from './config/config.ts';
export type { FunctionTool, StandardSchema, ToolContext } from './connectors/function.ts';
export type { CatalogView, RefreshReport } from './discovery/views.ts';
export type { Extensions, Hooks } from './extensions.ts';
export type { Message, MessagePart, Model, ModelReply, ModelRequest } from './models/model.ts';
export { ModelError } from './models/model.ts';
export { DocentError } from './platform/errors.ts';
export { ExactNumber, stringifyJson } from './platform/json.ts';
export type { Store } from './store/store.ts';
export { StoreConflictError } from './store/store.ts';
export type { AuditRecord } from './tools/audit.ts';
export type { Outcome, ToolInfo, ToolResult } from './tools/tool.ts';

export interface DocentOptions<Schemas extends readonly unknown[] = readonly unknown[]> extends Extensions<Schemas> {
  /** What docent.yaml holds, or the path of such a file. Its `settings` win over the environment, where a file's do not. */
  readonly config?: ConfigInput | string;
  /** Takes each audit record, in place of standard error. If it throws before a write, that write is not sent. */
  readonly audit?: AuditSink;
  /** A Gemini model's name, or an adapter of your own. */
  readonly model?: string | Model;
  /** By default Firestore, or memory where no Google Cloud project is set. */
  readonly store?: 'firestore' | 'memory' | Store;
  /** @internal For Docent's own functions, which have read their settings and set up telemetry already. */
  readonly runtime?: Runtime;
  /** @internal Adds the playground's pages to the HTTP API. */
  readonly pages?: Pages;
}

export interface RequestOptions {
  /** The program vouches for it. By default there is one caller, who is an operator. */
  readonly caller?: Caller;
  readonly userId?: string;
  readonly agent?: string;
  readonly signal?: AbortSignal;
}

export interface AskOptions extends AskRequest, RequestOptions {
  readonly idempotencyKey?: string;
}

export interface CallOptions extends RequestOptions {
  /** The interrupt that an earlier try of this call gave, once a person has approved its arguments. */
  readonly approval?: Approval;
  readonly credentials?: AskRequest['credentials'];
  /** The request from such an interrupt, and the address at which the user's browser landed. */
  readonly consent?: { readonly request: ConsentRequest; readonly returnUrl: string };
}

/** A refused request rejects with a `DocentError`. A turn or a call that fails resolves, and says so in its value. */
export interface Docent {
  /** Runs a turn, as `POST /ask` does. */
  ask(request: string | AskOptions): Promise<AskResponse>;
  /** The same turn as events, with text in `partial` fragments too. Leaving the loop early stops the turn. */
  run(request: string | AskOptions): AsyncIterable<AgentEvent> & { readonly sessionId: string };
  /** Stops the session's turn, in whichever process it runs, and waits for its end. Says whether there was one. */
  cancel(sessionId: string, options?: RequestOptions): Promise<boolean>;
  readonly tools: {
    list(options?: RequestOptions): Promise<ToolInfo[]>;
    /** The catalog's tools that this question would mount, best first. */
    search(
      query: string,
      options?: RequestOptions & { readonly limit?: number },
    ): Promise<Array<ToolInfo & { readonly score: number }>>;
    /** Calls a tool outside any conversation, under the same rules, checks and hooks. */
    call(name: string, args?: JsonObject, options?: CallOptions): Promise<Outcome>;
  };
  /** Lists the directory and its servers again, as the refresher does. */
  refresh(signal?: AbortSignal): Promise<RefreshReport>;
  /** The HTTP API, with its own check of the caller. */
  fetch(request: Request): Promise<Response>;
  /** Starts loading what the first turn over HTTP will need. It rejects if a setting for that is missing. */
  warmUp(options?: {
    /** With false, a model that is not set up only gets a warning, since `/mcp` needs none. */
    readonly needsModel?: boolean;
  }): Promise<void>;
  close(): Promise<void>;
}

/** A program that only calls tools starts sooner without this. */
const loadLoop = lazy(() => import('./agent/loop.ts'));

export async function createDocent<const Schemas extends readonly unknown[]>(
  options: DocentOptions<Schemas> = {},
): Promise<Docent> {
  const { model, pages } = options;
  const runtime = options.runtime ?? (await hostRuntime(options));
  const extensions = await withExtensionModule(options as Extensions, runtime.settings.config.extensions);
  const services = createServices(runtime, extensions, typeof model === 'string' ? undefined : model);
  const { catalog, rules, callPath, directCalls, usage } = services;
  const api = lazy(async () => (await import('./api/app.ts')).createApi(services, pages));

  function read({ caller = LOCAL_CALLER, userId, agent, signal }: RequestOptions = {}): {
    principal: Principal;
    signal: AbortSignal;
  } {
    return {
      principal: principalOf({ services, caller, via: 'library' }, userId, agent),
      signal: signal ?? new AbortController().signal,
    };
  }

  function turnOf(request: string | AskOptions): TurnRequest {
    const {
      caller = LOCAL_CALLER,
      signal = new AbortController().signal,
      idempotencyKey,
      ...body
    }: AskOptions = typeof request === 'string' ? { question: request } : request;
    return turnOfAsk(parseInput(askRequest, body, 'request'), {
      services,
      caller,
      via: 'library',
      idempotencyKey,
      signal,
    });
  }

  async function* eventsOf(request: TurnRequest): AsyncGenerator<AgentEvent> {
    const { runTurn } = await loadLoop();
    const left = new AbortController();
    const queue = new Readable({ objectMode: true, read() {} });
    const turn = { ...request, streaming: true, signal: AbortSignal.any([request.signal, left.signal]) };
    const stored = runTurn(services, turn, (event) => queue.push(copyJson(event))).finally(() => queue.push(null));
    stored.catch(() => {});
    try {
      yield* queue;
    } finally {
      left.abort();
      await stored;
    }
  }

  return {
    // The events are also this instance's cached history, which the program must not be able to change.
    ask: async (request) => copyJson(await (await loadLoop()).ask(services, turnOf(request))),
    run(request) {
      const turn = turnOf(request);
      return Object.assign(eventsOf(turn), { sessionId: turn.session.id });
    },
    cancel: async (id, request) => services.sessions.cancel({ principal: read(request).principal, id }),
    tools: {
      async list(request) {
        const { principal, signal } = read(request);
        return (await catalog.tools(principal, { signal })).flatMap(
          (tool) => rules.for(principal).describe(tool) ?? [],
        );
      },
      async search(query, request) {
        const { principal, signal } = read(request);
        const hits = await catalog.search(principal, query, { limit: request?.limit, signal });
        return hits.flatMap(({ tool, score }) => {
          const info = rules.for(principal).describe(tool);
          return info ? { ...info, score } : [];
        });
      },
      async call(name, args = {}, { approval, consent, credentials, ...request } = {}) {
        const { principal, signal } = read(request);
        if (credentials)
          await catalog.lendTokens(principal, parseInput(credentialsSchema, credentials, 'credentials'), signal);
        if (consent) await directCalls.consent({ ...consent, principal, name }, signal);
        const tool = await directCalls.find(principal, name, signal);
        if (!tool) return callPath.refuse({ principal, name, args });
        return directCalls.call({ principal, tool, args: copyJson(args), approval, signal });
      },
    },
    refresh: catalog.refresh,
    fetch: async (request) => (await api())(request),
    async warmUp({ needsModel = true } = {}) {
      const loading = api();
      loading.catch(() => {});
      try {
        for (const { model } of services.agents.values()) model.warmUp?.();
      } catch (error) {
        if (needsModel || !(error instanceof SettingsError)) throw error;
        log.warning('No model is set up, so questions will fail. The MCP gateway works without one.', { error });
      }
      catalog.warmUp();

      await loading;
    },
    async close() {
      await services.sessions.close();
      await Promise.all([directCalls.close(), usage.close()]);
      await catalog.close();
    },
  };
}

/** The runtime inside somebody else's program, whose logs and traces are its own to set up. */
async function hostRuntime({ config, model, store, audit }: Omit<DocentOptions, 'tools'>): Promise<Runtime> {
  const read = await loadSettings(process.env, config);
  const isStandalone = !read.project && !read.cloudRunService;
  const settings: Settings = {
    ...read,
    model: typeof model === 'string' ? model : read.model,
    store: typeof store === 'string' ? store : (read.store ?? (isStandalone ? 'memory' : undefined)),
  };
  configureLogs({ level: settings.logLevel, project: settings.project });
  setTracer((await import('./telemetry/host-tracer.ts')).hostTracer(settings));
  const hasServers = namesDirectory(settings) || settings.config.servers.size > 0;
  return createRuntime(settings, {
    auditSink: audit,
    store: typeof store === 'object' ? store : undefined,
    directory: hasServers ? undefined : fixedDirectory([]),
  });
}
