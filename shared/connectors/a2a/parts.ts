// What is said to another agent, and what its reply means: for the model, and for the conversation's next message.

import { type Message, type Part, Role, type Task, TaskState } from '@a2a-js/sdk';
import { clip, isJsonObject, type JsonObject, KB, stringifyJson, unmarkNumbers } from '../../platform/index.ts';
import { CONFIRMATION_CALL, CREDENTIAL_CALL } from '../../tools/reserved-names.ts';
import type { ToolResult, WaitingTask } from '../../tools/tool.ts';
import { errorResult, textBlock } from '../../tools/tool.ts';
import { isNo, isYes } from './approval.ts';
import { ADK_RESPONSE } from './conventions.ts';

const MAX_APPROVAL_LENGTH = 16 * KB;
const MAX_WAITING_CALLS = 64;

interface RemoteCall {
  readonly id: string;
  readonly name: string;
  readonly args: JsonObject;
}

/** Nothing for a yes that no person has given to these very calls. */
export function contentOf(
  message: string,
  task: WaitingTask | undefined,
  isApproved: boolean,
): { taskId?: string; parts: JsonObject[] } | undefined {
  const parts = [{ text: message }];
  if (!task) return { parts };
  const answer = (response: JsonObject): ReturnType<typeof contentOf> => ({
    taskId: task.id,
    parts: task.calls.map((call) => ({ data: { ...call, response }, metadata: ADK_RESPONSE })),
  });
  if (task.calls.length === 0) return { taskId: task.id, parts };
  if (!task.calls.some(({ name }) => name === CONFIRMATION_CALL)) return answer({ result: message });
  if (isYes(message)) return isApproved && message === task.approval ? answer({ confirmed: true }) : undefined;
  // Any other words are a new request, and leave the calls behind.
  return isNo(message) ? answer({ confirmed: false }) : { parts };
}

export function readReply(reply: Task | Message): { result: ToolResult; waiting?: WaitingTask } {
  if ('messageId' in reply) return { result: { content: blocksOf(reply.parts) } };
  const { id, status, artifacts, history, metadata } = reply;
  const said = status?.message?.parts ?? [];
  const content = blocksOf([...artifacts.flatMap(({ parts }) => parts), ...said]);
  const failure = (words: string): { result: ToolResult } => ({
    result: { content: [textBlock(words), ...content], isError: true },
  });
  switch (status?.state) {
    case TaskState.TASK_STATE_COMPLETED: {
      const last = history.findLast(({ role }) => role === Role.ROLE_AGENT)?.parts ?? [];
      // That is where another Docent says that its answer was cut short.
      const warning = typeof metadata?.warning === 'string' ? [textBlock(`The agent warns: ${metadata.warning}`)] : [];
      return { result: { content: [...(content.length > 0 ? content : blocksOf(last)), ...warning] } };
    }
    case TaskState.TASK_STATE_INPUT_REQUIRED:
    case TaskState.TASK_STATE_AUTH_REQUIRED:
      return readPause(id, { said, content, needsSignIn: status.state === TaskState.TASK_STATE_AUTH_REQUIRED });
    case TaskState.TASK_STATE_CANCELED:
      return failure("The agent's task was cancelled.");
    case TaskState.TASK_STATE_REJECTED:
      return failure('The agent refused the request.');
    default:
      return failure("The agent's task failed.");
  }
}

function readPause(
  id: string,
  { said, content, needsSignIn }: { said: readonly Part[]; content: JsonObject[]; needsSignIn: boolean },
): ReturnType<typeof readReply> {
  const calls = said.flatMap(callIn).slice(0, MAX_WAITING_CALLS);
  const waitingFor = (some: readonly RemoteCall[]): WaitingTask => ({
    id,
    calls: some.map((call) => ({ id: call.id, name: call.name })),
  });
  if (calls.some(({ name }) => name === CREDENTIAL_CALL)) {
    const words = "The agent needs the user's consent, which cannot be given from here. They must ask it directly.";
    return { result: errorResult(words) };
  }
  const confirmations = calls.filter(({ name }) => name === CONFIRMATION_CALL);
  if (confirmations.length > 0) return readApproval(waitingFor(confirmations), confirmations);
  const waiting = waitingFor(calls);
  if (needsSignIn) {
    // A link to sign in is for the user alone.
    const forUser = content.map((block) => ({ ...block, annotations: { audience: ['user'] } }));
    const words = 'The agent needs the user to sign in, and they have been shown how. Call it again once they have.';
    return { waiting, result: { content: [textBlock(words), ...forUser] } };
  }
  const words = 'The agent has a question. Call it again with the answer, and ask the user if you do not know it.';
  const asked = calls.map(({ name, args }) => textBlock(`${name} ${stringifyJson(args)}`));
  return { waiting, result: { content: [textBlock(words), ...content, ...asked] } };
}

function readApproval(waiting: WaitingTask, confirmations: readonly RemoteCall[]): ReturnType<typeof readReply> {
  const calls = confirmations.map(({ args: { originalFunctionCall: call } }) => {
    const { name, args = {} } = isJsonObject(call) ? call : ({} as JsonObject);
    return `${name} ${stringifyJson(args)}`;
  });
  const hints = confirmations.flatMap(({ args: { toolConfirmation } }) =>
    isJsonObject(toolConfirmation) && toolConfirmation.hint ? clip(String(toolConfirmation.hint), 500) : [],
  );
  const approval = `approve: ${calls.join('; ')}`;
  if (approval.length > MAX_APPROVAL_LENGTH) {
    const words = 'The agent waits for the approval of a call that is too long to show. Send it "decline".';
    return { waiting, result: errorResult(words) };
  }
  const words = `The agent has paused, and waits for a person to approve: ${calls.join('; ')}. Call it again with the message "approve" to put that to the user, or with "decline".`;
  return { waiting: { ...waiting, approval }, result: { content: [textBlock(words), ...hints.map(textBlock)] } };
}

/** Known by its form, since 0.3 over HTTP+JSON loses a part's metadata. */
function callIn({ content }: Part): RemoteCall | [] {
  const { id, name, args } =
    content?.$case === 'data' && isJsonObject(content.value) ? unmarkNumbers(content.value) : ({} as JsonObject);
  if (typeof id !== 'string' || typeof name !== 'string' || !isJsonObject(args)) return [];
  return { id: clip(id, 256), name: clip(name, 256), args };
}

export function wordsIn(message: Message | undefined): string {
  return blocksOf(message?.parts ?? [])
    .flatMap(({ text }) => text ?? [])
    .join(' ');
}

/** In MCP's form. An ADK agent also sends its thoughts and its own tool calls, which are no part of its answer. */
function blocksOf(parts: readonly Part[]): JsonObject[] {
  return parts.flatMap<JsonObject>(({ content, metadata, mediaType: mimeType, filename }) => {
    if (!content || metadata?.adk_thought || metadata?.adk_type) return [];
    if (content.$case === 'text') return content.value ? textBlock(content.value) : [];
    if (content.$case === 'data') return textBlock(stringifyJson(unmarkNumbers(content.value)));
    if (content.$case === 'url')
      return { type: 'resource_link', uri: content.value, name: filename || 'file', ...(mimeType && { mimeType }) };
    const data = content.value.toString('base64');
    const [type] = /^(image|audio)(?=\/)/.exec(mimeType) ?? [];
    const uri = `attachment:${encodeURIComponent(filename || 'file')}`;
    return type ? { type, data, mimeType } : { type: 'resource', resource: { uri, mimeType, blob: data } };
  });
}
