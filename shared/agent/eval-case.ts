// A conversation as a case of an ADK evalset. The playground imports this, so it needs nothing from Node.

import type { JsonObject } from '../platform/json.ts';
import { RESERVED_NAMES } from '../tools/reserved-names.ts';
import {
  type AgentEvent,
  attachedType,
  callsOf,
  type FunctionCall,
  type FunctionResponse,
  type Part,
  responsesOf,
  type SessionView,
  textOf,
} from './protocol.ts';

interface SavedInvocation {
  readonly user_content: { readonly role: 'user'; readonly parts: readonly JsonObject[] };
  readonly final_response: { readonly role: 'model'; readonly parts: readonly [{ readonly text: string }] };
  readonly intermediate_data: {
    readonly tool_uses: readonly FunctionCall[];
    readonly tool_responses: readonly FunctionResponse[];
  };
}

export interface SavedCase {
  readonly eval_id: string;
  readonly session_input: { readonly app_name: string; readonly user_id: string };
  /** Empty if no question has been answered. */
  readonly conversation: readonly SavedInvocation[];
}

/** A case says what should be done, and not how Docent found the tools or asked for approval. */
export function isScoredCall({ name }: { readonly name: string }): boolean {
  return !RESERVED_NAMES.includes(name);
}

/** A question that failed or still waits is left out, since it has no answer to expect. */
export function evalCaseOf(session: Pick<SessionView, 'id' | 'appName' | 'userId' | 'events'>): SavedCase {
  const events = session.events.filter((event) => !event.partial);
  const starts = events.flatMap((event, index) => (questionOf(event).length > 0 ? index : []));
  return {
    eval_id: session.id,
    session_input: { app_name: session.appName, user_id: session.userId },
    conversation: starts.flatMap((start, index) => invocationOf(events.slice(start, starts[index + 1]))),
  };
}

/** What an `*.evalset.json` file holds. Write it with `stringifyJson`, which keeps long numbers. */
export function evalsetOf(id: string, cases: readonly SavedCase[]): JsonObject {
  return { eval_set_id: id, eval_cases: cases };
}

function invocationOf([first, ...rest]: readonly AgentEvent[]): SavedInvocation | [] {
  const last = rest.at(-1);
  if (!first || last?.content?.role !== 'model' || last.errorCode || callsOf(last).length > 0) return [];
  const calls = rest.flatMap(callsOf).filter(isScoredCall);
  // A question's first events may close a call that the one before it left waiting.
  const responses = rest.flatMap(responsesOf).filter(({ id }) => calls.some((call) => call.id === id));
  return {
    user_content: { role: 'user', parts: questionOf(first).map(savedPart) },
    final_response: { role: 'model', parts: [{ text: textOf(last) }] },
    intermediate_data: {
      tool_uses: calls,
      tool_responses: responses.map(({ id, name, response }) => ({ id, name, response })),
    },
  };
}

function questionOf({ content }: AgentEvent): Part[] {
  return content?.role === 'user' ? content.parts.filter((part) => part.text || attachedType(part)) : [];
}

function savedPart({ text, inlineData, fileData }: Part): JsonObject {
  if (inlineData) return { inline_data: { mime_type: inlineData.mimeType, data: inlineData.data } };
  return fileData ? { file_data: { mime_type: fileData.mimeType, file_uri: fileData.fileUri } } : { text };
}
