// What callers send and get: ADK's events and sessions, and `/ask`. The playground imports this, so it needs nothing from Node.

import type { JsonObject } from '../platform/json.ts';
import { CONFIRMATION_CALL, CREDENTIAL_CALL } from '../tools/reserved-names.ts';

/** For the JSON of a question with its files. */
export const MESSAGE_BYTES = 768 * 1024;

export interface FunctionCall {
  readonly id: string;
  readonly name: string;
  readonly args: JsonObject;
}

export interface InlineData {
  readonly mimeType: string;
  readonly data: string;
}

export interface FunctionResponse {
  readonly id: string;
  readonly name: string;
  /** A tool's result has `output` or `error`. */
  readonly response: JsonObject;
  readonly parts?: ReadonlyArray<{ readonly inlineData: InlineData }>;
}

export interface Part {
  readonly text?: string;
  readonly thought?: boolean;
  readonly thoughtSignature?: string;
  readonly inlineData?: InlineData;
  /** A file in Cloud Storage, which the model reads itself. */
  readonly fileData?: { readonly mimeType: string; readonly fileUri: string };
  readonly functionCall?: FunctionCall;
  readonly functionResponse?: FunctionResponse;
}

interface Content {
  readonly role: 'user' | 'model';
  readonly parts: readonly Part[];
}

/** One bar of a turn's waterfall. */
export interface Timing {
  readonly kind: 'model' | 'discovery' | 'tool' | 'store';
  readonly label: string;
  /** Milliseconds since the turn began. */
  readonly start: number;
  readonly duration: number;
  /** On a tool's bar. */
  readonly callId?: string;
  /** On a model's bar: the attempts that failed and were made again, on the same clock as `start`. */
  readonly retries?: ReadonlyArray<{ readonly failedAt: number; readonly retriedAt: number; readonly reason: string }>;
}

export interface MountSummary {
  readonly mode: string;
  readonly servers: readonly string[];
  /** The first few. `moreMissing` counts the rest, which the catalog lists. */
  readonly missing: ReadonlyArray<{ readonly server: string; readonly reason: string }>;
  readonly moreMissing?: number;
  readonly mountedTools: number;
  readonly catalogTools: number;
}

/** `failed` is a tool's own error, or a read that got no answer. `unknown` is a write that may have run. */
export type CallStatus = 'done' | 'failed' | 'not-run' | 'declined' | 'unknown';

export interface EventMetadata {
  /** The work that has ended since the previous event. */
  readonly timings?: readonly Timing[];
  /** On the first model event of a turn, and on any after which the mounted tools changed. */
  readonly mounted?: MountSummary;
  /** On an event with calls: where each goes, by call id. */
  readonly calls?: Readonly<Record<string, { readonly server: string; readonly tool: string }>>;
  /** On an event with results: what became of each call, by call id. */
  readonly outcomes?: Readonly<Record<string, CallStatus>>;
  /** On an event with results: the calls that were under way when the turn was stopped. */
  readonly stopped?: readonly string[];
  /** On an event with results: text that a server marked for the user and not for the model, by call id. */
  readonly forUser?: Readonly<Record<string, string>>;
  /** On a `partial` event without content: how far a running call has come. */
  readonly progress?: {
    readonly callId: string;
    readonly progress: number;
    readonly total?: number;
    readonly message?: string;
  };
  /** On a turn's last event: what the caller should know, though it did not stop the turn. */
  readonly warnings?: readonly string[];
  /** With `LIMIT_REACHED`: the seconds until the limit starts afresh. */
  readonly retryAfter?: number;
  /** On the last event of a turn that ended while the model wrote: the text streamed so far. The model is not sent it. */
  readonly unfinished?: string;
}

export interface Usage {
  readonly promptTokenCount?: number;
  readonly candidatesTokenCount?: number;
  readonly thoughtsTokenCount?: number;
  readonly cachedContentTokenCount?: number;
  readonly totalTokenCount?: number;
}

export interface AgentEvent {
  readonly id: string;
  readonly invocationId: string;
  /** `user`, or the app's name. */
  readonly author: string;
  /** Epoch milliseconds. */
  readonly timestamp: number;
  readonly content?: Content;
  /** A streamed fragment. It is not stored, and the next whole event replaces it. */
  readonly partial?: boolean;
  /** On a turn's last event, which is sent only once the whole turn is stored. */
  readonly turnComplete?: boolean;
  readonly longRunningToolIds?: readonly string[];
  readonly actions: {
    readonly stateDelta: JsonObject;
    readonly artifactDelta: JsonObject;
    readonly requestedToolConfirmations?: JsonObject;
    readonly requestedAuthConfigs?: JsonObject;
  };
  readonly errorCode?: string;
  readonly errorMessage?: string;
  readonly finishReason?: string;
  readonly modelVersion?: string;
  readonly usageMetadata?: Usage;
  readonly customMetadata?: EventMetadata;
}

export interface SessionView {
  readonly id: string;
  readonly appName: string;
  readonly userId: string;
  /** `state.__session_metadata__.displayName`, or else the first question. */
  readonly title?: string;
  readonly state: JsonObject;
  /** Empty in a listing. */
  readonly events: readonly AgentEvent[];
  /** Epoch seconds. */
  readonly lastUpdateTime: number;
  /** A turn holds the session, on any instance. Most of its events are stored only when it ends. */
  readonly isRunning?: boolean;
  /** The approvals and consents that can still be answered. Not in a listing, nor while a turn runs. */
  readonly pauses?: readonly PauseView[];
}

export interface PauseView {
  /** That of its `Pending`. */
  readonly id: string;
  /** A yes would have it asked for afresh. */
  readonly isExpired?: boolean;
  /** What has been decided under `/approvals`. It takes effect when the asker goes on. */
  readonly decision?: { readonly approved: boolean; readonly by: string };
}

/** A paused call. `id` is that of the `adk_request_*` call that asks about it. */
export type Pending =
  | {
      readonly type: 'approval';
      readonly id: string;
      readonly call: FunctionCall;
      readonly hint: string;
      /** One of them must approve, under `/approvals`, before the asker can go on. */
      readonly approvers?: readonly string[];
    }
  | {
      readonly type: 'consent';
      readonly id: string;
      readonly callId: string;
      readonly server: string;
      readonly url: string;
    };

export interface AskRequest {
  readonly question?: string;
  /** Continues a conversation. Without it, a new one starts. */
  readonly sessionId?: string | null;
  /** Starts the conversation under `sessionId`, if there is none with that id. */
  readonly startSession?: boolean;
  readonly userId?: string;
  readonly agent?: string;
  /** Each has its `data` in base64, or a `gs://` address. */
  readonly attachments?: ReadonlyArray<
    { readonly mimeType: string } & ({ readonly data: string } | { readonly uri: string })
  >;
  /** A JSON Schema that the answer must fit. */
  readonly responseSchema?: JsonObject;
  /** The user's own tokens, by server id. They are never stored. */
  readonly credentials?: Readonly<Record<string, string>>;
  /** Answers to pending approvals, by id. */
  readonly approvals?: Readonly<Record<string, boolean>>;
  /** For each pending consent, the address at which the browser landed, or null to decline. */
  readonly consents?: Readonly<Record<string, string | null>>;
  /** With false, the model is offered no tool and can call none. */
  readonly useTools?: boolean;
  /** With this, no write is sent and none waits for approval. */
  readonly dryRun?: DryRunRequest;
}

export interface DryRunRequest {
  /** What writes are answered with. One that has no result here is reported to the model as not run. */
  readonly results?: ReadonlyArray<{
    readonly name: string;
    readonly args?: JsonObject;
    readonly response: JsonObject;
  }>;
  /** In place of the agent's own. For operators. */
  readonly model?: string;
}

export interface DryRunReport {
  /** The tools that the model was offered in its first step, and those that it got later. */
  readonly mounted: readonly string[];
  readonly mountedLater: readonly string[];
  readonly writes: ReadonlyArray<{
    readonly name: string;
    readonly needsApproval: boolean;
    readonly hadResult: boolean;
  }>;
}

export interface AskResponse {
  readonly answer: string;
  /** With a `responseSchema`: the answer, parsed. */
  readonly output?: unknown;
  readonly sessionId: string;
  readonly events: readonly AgentEvent[];
  /** Present while the turn waits for `approvals` or `consents`. */
  readonly pending?: readonly Pending[];
  /** Something went wrong that did not stop the turn, such as an answer that was cut short. */
  readonly warning?: string;
  /** Both are set if the turn ended without an answer. */
  readonly error?: string;
  readonly errorCode?: string;
  readonly dryRun?: DryRunReport;
}

/** `POST /catalog/check` */
export interface DeclarationCheck {
  readonly offered: readonly string[];
  readonly refused: ReadonlyArray<{ readonly name: string; readonly reason: string }>;
}

/** `GET /info` */
export interface AgentInfo {
  readonly version: string;
  readonly model: string;
  /** The service's own address, which a caller behind a proxy does not see. */
  readonly url?: string;
  readonly caller: string;
  readonly isOperator: boolean;
  /** Questions that suit the instruction. */
  readonly examples: readonly string[];
  /** Those that the caller may use. */
  readonly agents: ReadonlyArray<{
    readonly name: string;
    readonly description?: string;
    readonly model: string;
    readonly examples: readonly string[];
  }>;
}

export interface ConfirmationArgs {
  readonly originalFunctionCall: FunctionCall;
  readonly toolConfirmation: { readonly hint: string; readonly confirmed: false };
  readonly approvers?: readonly string[];
}

export interface CredentialArgs {
  readonly functionCallId: string;
  readonly authConfig: {
    readonly authScheme: { readonly type: 'oauth2'; readonly description: string };
    readonly credentialKey: string;
    readonly exchangedAuthCredential: { readonly authType: 'oauth2'; readonly oauth2: { readonly authUri: string } };
  };
}

/** What the event says to the reader, without the model's thoughts. */
export function textOf(event: Pick<AgentEvent, 'content'>): string {
  return (event.content?.parts ?? []).map((part) => (part.thought ? '' : (part.text ?? ''))).join('');
}

/** The type of the file that the part holds or names, if any. */
export function attachedType({ inlineData, fileData }: Part): string | undefined {
  return (inlineData ?? fileData)?.mimeType;
}

export function progressText({ progress, total, message }: NonNullable<EventMetadata['progress']>): string {
  return [total && `${Math.round((100 * progress) / total)}%`, message].filter(Boolean).join(' ') || `Step ${progress}`;
}

export function callsOf(event: Pick<AgentEvent, 'content'>): FunctionCall[] {
  return (event.content?.parts ?? []).map((part) => part.functionCall).filter((call) => call !== undefined);
}

export function responsesOf(event: Pick<AgentEvent, 'content'>): FunctionResponse[] {
  return (event.content?.parts ?? []).map((part) => part.functionResponse).filter((response) => response !== undefined);
}

/** The questions that an event puts to the user. A paused turn's last event holds all that are open. */
export function pendingOf(event: Pick<AgentEvent, 'content'>): Pending[] {
  return callsOf(event).flatMap(({ id, name, args }): Pending[] => {
    if (name === CONFIRMATION_CALL) {
      const { originalFunctionCall: call, toolConfirmation, approvers } = args as unknown as ConfirmationArgs;
      return [{ type: 'approval', id, call, hint: toolConfirmation.hint, ...(approvers && { approvers }) }];
    }
    if (name !== CREDENTIAL_CALL) return [];
    const { functionCallId, authConfig } = args as unknown as CredentialArgs;
    const url = authConfig.exchangedAuthCredential.oauth2.authUri;
    return [{ type: 'consent', id, callId: functionCallId, server: authConfig.authScheme.description, url }];
  });
}

export function approvalAnswer(id: string, confirmed: boolean): Part {
  return { functionResponse: { id, name: CONFIRMATION_CALL, response: { confirmed } } };
}

/** `returnUrl` is where the browser landed after consenting. Without it, the user has declined. */
export function consentAnswer(id: string, returnUrl: string | undefined): Part {
  const response = returnUrl ? { exchangedAuthCredential: { oauth2: { authResponseUri: returnUrl } } } : {};
  return { functionResponse: { id, name: CREDENTIAL_CALL, response } };
}

/** Asks until a turn has been cancelled or is over, since the first request may overtake the one that starts it. */
export async function cancelTurn(
  cancel: () => Promise<{ readonly cancelled: boolean }>,
  isOver: () => boolean,
): Promise<void> {
  while (!isOver() && !(await cancel()).cancelled) await new Promise((resolve) => setTimeout(resolve, 250));
}

export function askResponseOf(sessionId: string, events: readonly AgentEvent[]): AskResponse {
  const last: Partial<AgentEvent> = events.at(-1) ?? {};
  const response = { answer: textOf(last), sessionId, events };
  if (last.errorCode && !response.answer) return { error: last.errorMessage, errorCode: last.errorCode, ...response };
  const pending = pendingOf(last);
  const fault = events.findLast((event) => event.errorMessage && (event === last || !event.turnComplete))?.errorMessage;
  const warning = [fault, ...(last.customMetadata?.warnings ?? [])].filter(Boolean).join(' ') || undefined;
  return { ...response, pending: pending.length > 0 ? pending : undefined, warning };
}

/** What became of the call that one of the event's responses answers. */
export function callStatusOf(
  event: Pick<AgentEvent, 'customMetadata'>,
  { id, response }: FunctionResponse,
): CallStatus {
  const outcomes = event.customMetadata?.outcomes;
  if (outcomes) return outcomes[id] ?? 'done';
  // The migration of events that release 0.1.0 stored, which have the outcome only in the opening words of an error.
  if (!('error' in response)) return 'done';
  const error = String(response.error);
  if (/^(The call ended with )?outcome unknown: /i.test(error)) return 'unknown';
  const wasSent = event.customMetadata?.timings?.some(({ callId }) => callId === id);
  if (wasSent || !error.startsWith('Not run: ')) return 'failed';
  return error.startsWith('Not run: the user ') ? 'declined' : 'not-run';
}
