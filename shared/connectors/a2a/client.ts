// Sends one message to an agent, and follows its task until that ends or waits.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  AgentCard,
  type Artifact,
  type Message,
  type SendMessageRequest,
  type StreamResponse,
  Task,
  TaskState,
} from '@a2a-js/sdk';
import { type Client, ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';
import { type Fetch, isTransient, withRetries } from '../../http/index.ts';
import { markNumbers, now, type Reservation, SECOND } from '../../platform/index.ts';
import type { AgentAddress } from '../../tools/tool.ts';

/** How long a read that fails for a moment is tried again. */
export const RETRY_WINDOW = 10 * SECOND;
const FIRST_POLL = 250;
const LONGEST_POLL = 2 * SECOND;

/** `room` grows with what a stream brings, all of which is kept until its task ends. */
export function connect(
  { url, binding, version, tenant, streams }: AgentAddress,
  fetch: Fetch,
  room?: Reservation,
): Promise<Client> {
  const exact: Fetch = async (target, init) =>
    withNumbersMarked(await fetch(target, init), (bytes) => {
      init?.signal?.throwIfAborted();
      return room?.resize(bytes, init?.signal);
    });
  const options = { fetchImpl: exact as typeof globalThis.fetch, legacyCompat: { enabled: true } };
  const card = AgentCard.fromJSON({
    capabilities: { streaming: streams },
    supportedInterfaces: [{ url, tenant, protocolBinding: binding, protocolVersion: version }],
  });
  const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
  return new ClientFactory({ transports }).createFromAgentCard(card);
}

/** The SDK would round a long id, even in a call that a person is to approve. `unmarkNumbers` is the way back. */
async function withNumbersMarked(
  response: Response,
  makeRoom: (bytes: number) => Promise<void> | undefined,
): Promise<Response> {
  const { headers } = response;
  if (!headers.get('content-type')?.startsWith('text/event-stream'))
    return new Response(markNumbers(await response.text()), { headers });
  let unfinished = '';
  let size = 0;
  // It encodes too, since Node's `TextEncoderStream` takes dozens of bytes of heap for each character.
  const byLine = new TransformStream<string, Uint8Array>({
    async transform(chunk, lines) {
      size += chunk.length;
      await makeRoom(size);
      const end = chunk.lastIndexOf('\n') + 1;
      if (end > 0)
        lines.enqueue(Buffer.from((unfinished + chunk.slice(0, end)).replace(/^data:[^\n]*/gm, markNumbers)));
      unfinished = (end > 0 ? '' : unfinished) + chunk.slice(end);
    },
    flush: (lines) => lines.enqueue(Buffer.from(markNumbers(unfinished))),
  });
  return new Response(response.body?.pipeThrough(new TextDecoderStream()).pipeThrough(byLine), { headers });
}

export function isUnderway(reply: Task | Message): reply is Task {
  const underway = [TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];
  return 'status' in reply && underway.includes(reply.status?.state ?? TaskState.TASK_STATE_WORKING);
}

/** The message is sent once. If its stream breaks off, the task is polled. `onUpdate` sees each state of the reply. */
export async function follow(
  client: Client,
  request: SendMessageRequest,
  { streams, signal, onUpdate }: { streams: boolean; signal: AbortSignal; onUpdate(reply: Task | Message): void },
): Promise<Task | Message> {
  let reply: Task | Message | undefined;
  if (streams) {
    try {
      for await (const update of client.sendMessageStream(request, { signal })) {
        // A task that is taken up again may first be shown as it was.
        const mayBeOld = !reply && request.message?.taskId && update.payload?.$case === 'task';
        reply = updated(reply, update);
        if (reply) onUpdate(reply);
        if (reply && !isUnderway(reply) && !mayBeOld) break;
      }
    } catch (error) {
      if (!reply || signal.aborted || !isTransient(error)) throw error;
    }
  } else {
    reply = await client.sendMessage(request, { signal });
    onUpdate(reply);
  }
  if (!reply) throw new Error('the agent ended its reply without a word');
  for (let pause = FIRST_POLL; isUnderway(reply); pause = Math.min(2 * pause, LONGEST_POLL)) {
    await sleep(pause, undefined, { signal });
    const wanted: { id: string; tenant: string } = { id: reply.id, tenant: '' };
    const retries = {
      attempts: 4,
      firstDelay: FIRST_POLL,
      deadline: now() + RETRY_WINDOW,
      signal,
    };
    reply = await withRetries(() => client.getTask(wanted, { signal }), retries);
    onUpdate(reply);
  }
  return reply;
}

function updated(before: Task | Message | undefined, { payload }: StreamResponse): Task | Message | undefined {
  if (!payload) return before;
  if (payload.$case === 'task' || payload.$case === 'message') return payload.value;
  const { taskId: id, contextId } = payload.value;
  const task = before && 'status' in before ? before : Task.fromJSON({ id, contextId });
  if (payload.$case === 'statusUpdate')
    return { ...task, status: payload.value.status, metadata: payload.value.metadata };
  const { artifact, append } = payload.value;
  if (!artifact) return task;
  const earlier = task.artifacts.find(({ artifactId }) => artifactId === artifact.artifactId);
  const whole = earlier && append ? joined(earlier, artifact) : artifact;
  const artifacts = earlier
    ? task.artifacts.map((each) => (each === earlier ? whole : each))
    : [...task.artifacts, whole];
  // An agent that sends results is at work, whatever it said last.
  return { ...task, artifacts, status: isUnderway(task) ? task.status : undefined };
}

/** Fragments of one text become one part. */
function joined(earlier: Artifact, more: Artifact): Artifact {
  const [last, first] = [earlier.parts.at(-1), more.parts[0]];
  const isSameKind = last?.metadata?.adk_thought === first?.metadata?.adk_thought;
  if (last?.content?.$case !== 'text' || first?.content?.$case !== 'text' || !isSameKind)
    return { ...earlier, parts: [...earlier.parts, ...more.parts] };
  const content = { $case: 'text', value: last.content.value + first.content.value } as const;
  return { ...earlier, parts: [...earlier.parts.slice(0, -1), { ...last, content }, ...more.parts.slice(1)] };
}
