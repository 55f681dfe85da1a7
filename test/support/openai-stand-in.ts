// Chat Completions, as strict as OpenAI's API and the strictest chat templates together. It takes the scripts that
// Gemini's stand-in takes, so that one test runs on both adapters.
import * as z from 'zod';
import { serveOnLoopback } from '../../infra/local/loopback.ts';
import { demand } from '../../infra/local/model/wire/rules.ts';
import { HttpError, jsonResponse, streamResponse } from '../../shared/http/index.ts';
import { stringifyJson } from '../../shared/platform/index.ts';
import type { Script } from './scripted-model.ts';

const name = z.string().regex(/^[a-zA-Z0-9_-]{1,64}$/);
const callId = z.string().regex(/^[a-zA-Z0-9]{9}$/);
const dataUrl = z.string().regex(/^data:[\w/.+-]+;base64,[A-Za-z0-9+/]+=*$/);
const part = z.union([
  z.strictObject({ type: z.literal('text'), text: z.string().min(1) }),
  z.strictObject({ type: z.literal('image_url'), image_url: z.strictObject({ url: dataUrl }) }),
  z.strictObject({ type: z.literal('file'), file: z.strictObject({ filename: z.string(), file_data: dataUrl }) }),
]);
const toolCall = z.strictObject({
  id: callId,
  type: z.literal('function'),
  function: z.strictObject({ name, arguments: z.string().startsWith('{') }),
});
const message = z.discriminatedUnion('role', [
  z.strictObject({ role: z.literal('system'), content: z.string() }),
  z.strictObject({ role: z.literal('user'), content: z.union([z.string().min(1), z.array(part).min(1)]) }),
  z.strictObject({
    role: z.literal('assistant'),
    content: z.string(),
    tool_calls: z.array(toolCall).min(1).optional(),
  }),
  z.strictObject({ role: z.literal('tool'), tool_call_id: callId, content: z.string() }),
]);
const parameters = z.looseObject({ type: z.literal('object'), properties: z.looseObject({}) });
const tool = z.strictObject({
  type: z.literal('function'),
  function: z.strictObject({ name, description: z.string(), parameters }),
});
const chatRequest = z
  .strictObject({
    tools: z.array(tool).min(1).max(128),
    parallel_tool_calls: z.boolean(),
    stream: z.boolean(),
    stream_options: z.strictObject({ include_usage: z.boolean() }),
    response_format: z.strictObject({
      type: z.literal('json_schema'),
      json_schema: z.strictObject({ name, schema: z.looseObject({}) }),
    }),
    temperature: z.number().min(0).max(2),
    top_p: z.number(),
    seed: z.int(),
    stop: z.array(z.string()),
    max_tokens: z.int().min(1),
    reasoning_effort: z.enum(['minimal', 'low', 'medium', 'high']),
  })
  .partial()
  .extend({ model: z.string().min(1), messages: z.array(message).min(1) });

function checkRequest(body) {
  const [issue] = chatRequest.safeParse(body).error?.issues ?? [];
  demand(!issue, `Invalid '${issue?.path.join('.')}': ${issue?.message}`);
  const { messages, tools, stream, stream_options, parallel_tool_calls, response_format } = body;
  demand(stream || !stream_options, "'stream_options' is only allowed when 'stream' is enabled.");
  demand(tools || !parallel_tool_calls, "'parallel_tool_calls' is only allowed when 'tools' are specified.");
  demand(!(tools && response_format), 'Cannot use response_format together with tools.');
  const names = tools?.map((each) => each.function.name) ?? [];
  demand(new Set(names).size === names.length, 'Function names must be unique.');
  const ids = messages.flatMap((each) => each.tool_calls ?? []).map(({ id }) => id);
  demand(new Set(ids).size === ids.length, 'Duplicate tool call id.');
  let open = [];
  for (const [index, { role, content, tool_calls, tool_call_id }] of messages.entries()) {
    const previous = messages[index - 1]?.role ?? 'system';
    demand(role !== 'system' || index === 0, 'A system message must come first.');
    demand(previous !== 'system' || role === 'system' || role === 'user', 'The conversation must start with the user.');
    demand(index === 0 || role === 'tool' || role !== previous, 'Conversation roles must alternate.');
    demand(role !== 'user' || previous !== 'tool', "Unexpected role 'user' after role 'tool'");
    demand(open.shift() === tool_call_id, "Each of 'tool_calls' must be followed by its tool message, in order.");
    demand(role !== 'assistant' || content || tool_calls, 'An assistant message must have content or tool_calls.');
    if (tool_calls) open = tool_calls.map(({ id }) => id);
  }
  demand(open.length === 0 && messages.at(-1).role !== 'assistant', 'The last message must be from a user or a tool.');
}

function inGeminiForm({ messages: [system, ...messages], tools }) {
  const calls = messages.flatMap((each) => each.tool_calls ?? []);
  const contents = [];
  for (const [index, { role, content, tool_calls = [], tool_call_id }] of messages.entries()) {
    if (role === 'tool') {
      if (messages[index - 1].role !== 'tool') contents.push({ role: 'user', parts: [] });
      const { name } = calls.find(({ id }) => id === tool_call_id).function;
      contents.at(-1).parts.push({ functionResponse: { name, response: JSON.parse(content.split('\n')[0]) } });
      continue;
    }
    const said = (Array.isArray(content) ? content : [{ text: content }]).flatMap(({ text, image_url, file }) => {
      const [, mimeType, data] = /^data:(.*);base64,(.*)/.exec(image_url?.url ?? file?.file_data) ?? [];
      return data ? { inlineData: { mimeType, data } } : text ? { text } : [];
    });
    const called = tool_calls.map(({ function: { name, arguments: json } }) => ({
      functionCall: { name, args: JSON.parse(json) },
    }));
    contents.push({ role: role === 'user' ? role : 'model', parts: [...said, ...called] });
  }
  const functionDeclarations = tools?.map(({ function: { parameters, ...rest } }) => ({
    ...rest,
    parametersJsonSchema: parameters,
  }));
  return {
    contents,
    systemInstruction: { parts: [{ text: system.content }] },
    tools: tools && [{ functionDeclarations }],
  };
}

const FINISH_REASONS = { MAX_TOKENS: 'length', SAFETY: 'content_filter' };

async function respond(reply, { model, stream, stream_options }, requestBytes: number) {
  const { raw, status = 200, headers } = reply;
  const type = stream && status === 200 ? 'text/event-stream' : 'application/json';
  if (raw !== undefined) return new Response(raw, { status, headers: { 'content-type': type, ...headers } });
  if (status !== 200) return failure(status, 'The model could not serve the request.', headers);

  const calls = [];
  async function* texts() {
    for await (const fragment of reply.fragments ?? [reply.parts]) {
      for (const { text, functionCall: call } of [fragment].flat()) {
        if (text) yield text;
        // As on some servers, each reply counts its ids from the start.
        const called = call && { name: call.name, arguments: stringifyJson(call.args ?? {}) };
        if (called) calls.push({ id: `call_${calls.length}`, type: 'function', function: called });
      }
    }
  }
  const ending = () => FINISH_REASONS[reply.finishReason] ?? (calls.length > 0 ? 'tool_calls' : 'stop');
  const prompt_tokens = Math.ceil(requestBytes / 4);
  const usage = { prompt_tokens, completion_tokens: 5, total_tokens: prompt_tokens + 5 };
  if (!stream) {
    let content = '';
    for await (const text of texts()) content += text;
    const message = { role: 'assistant', content: content || null, tool_calls: calls.length > 0 ? calls : undefined };
    return jsonResponse({ model, choices: [{ index: 0, message, finish_reason: ending() }], usage });
  }
  return streamResponse({ 'content-type': type }, async (write) => {
    const send = (chunk) => write(`data: ${JSON.stringify({ model, usage: null, ...chunk })}\n\n`);
    const sendDelta = (delta, finish_reason = null) => send({ choices: [{ index: 0, delta, finish_reason }] });
    sendDelta({ role: 'assistant', content: '' });
    for await (const content of texts()) sendDelta({ content });
    for (const [index, call] of calls.entries()) {
      sendDelta({ tool_calls: [{ index, ...call, function: { ...call.function, arguments: '' } }] });
      for (const piece of call.function.arguments.match(/.{1,7}/gsu))
        sendDelta({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    if (reply.finishReason === null) return;
    sendDelta({}, ending());
    if (stream_options?.include_usage) send({ choices: [], usage });
    write('data: [DONE]\n\n');
  });
}

function failure(status: number, message: string, headers = {}) {
  return jsonResponse({ error: { message, type: 'invalid_request_error', param: null, code: null } }, status, headers);
}

/** Without `key` it refuses any credential, since none should be sent. */
export async function startOpenAiModel(script: Script, { key }: { key?: string } = {}) {
  /** The accepted requests, as the script sees them and as they came. */
  const [requests, bodies] = [[], []];
  const refusals: string[] = [];
  const server = await serveOnLoopback(async (request) => {
    if (request.method !== 'POST' || new URL(request.url).pathname !== '/v1/chat/completions')
      return new Response('404 page not found', { status: 404 });
    const authorization = request.headers.get('authorization') ?? undefined;
    if (authorization !== (key && `Bearer ${key}`)) return failure(401, `Incorrect API key provided: ${authorization}`);
    const text = await request.text();
    const body = JSON.parse(text);
    try {
      checkRequest(body);
    } catch (error) {
      if (!(error instanceof HttpError)) throw error;
      refusals.push(error.message);
      return failure(400, error.message);
    }
    bodies.push(body);
    const seen = inGeminiForm(body);
    const reply = await script(seen, requests.push(seen) - 1, request.signal);
    return respond(Array.isArray(reply) ? { parts: reply } : reply, body, text.length);
  });
  const env = { DOCENT_MODEL: 'openai/llama3.2:3b', OPENAI_BASE_URL: `${server.url}/v1`, OPENAI_API_KEY: key };
  return { ...server, env, requests, bodies, refusals };
}
