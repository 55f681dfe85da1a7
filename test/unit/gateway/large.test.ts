import { expect, onTestFinished, test, vi } from 'vitest';
import { replyMemory } from '../../../shared/connectors/connector.ts';
import { createDocent } from '../../../shared/index.ts';
import { startMcpServer } from '../../support/mcp-server.ts';
import { gate, owned } from '../agent/harness.ts';
import { request } from './support.ts';

const annotations = { readOnlyHint: true };
const textOf = (megabytes: number) => `It’s ${'long '.repeat(megabytes * 200_000)}`;
const calling = (name: string, id: number, args?: object) => request('tools/call', { name, arguments: args }, id);

/** With no socket before the gateway, so that a test decides how much of a request comes and how much of a response goes. */
async function startGateway(options) {
  const server = await owned(startMcpServer(options));
  const docent = await createDocent({
    config: { settings: { MCP_SERVER_URL: server.url, DOCENT_INBOUND_AUTH: 'off', DOCENT_LOG_LEVEL: 'off' } },
    store: 'memory',
    audit() {},
  });
  onTestFinished(docent.close);
  const post = (body: object, accept = 'application/json') =>
    docent.fetch(
      new Request('http://localhost/mcp', {
        method: 'POST',
        headers: { 'content-type': 'application/json', accept },
        body: body instanceof ReadableStream ? body : JSON.stringify(body),
        duplex: 'half',
      }),
    );
  await post(request('tools/list'));
  return { server, post };
}

function useFakeTimers(...toFake) {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => void vi.useRealTimers());
}

test.each(['application/json', 'application/json, text/event-stream'])(
  'large responses reach a client that accepts %s whole, and those of a batch leave as they come',
  async (accept) => {
    const [text, slow] = [textOf(1), gate()];
    const { post } = await startGateway({
      tools: [
        { name: 'large', annotations, run: () => text },
        { name: 'slow', annotations, run: () => slow.pass().then(() => 'At last') },
      ],
    });
    expect((await (await post(calling('large', 1), accept)).json()).result.content[0].text).toBe(text);

    const response = await post([calling('slow', 0), calling('large', 1), calling('large', 2)], accept);
    slow.open();
    const body = await response.text();
    const messages = accept.includes('stream')
      ? [...body.matchAll(/^data: (.*)/gm)].map(([, data]) => JSON.parse(data))
      : JSON.parse(body);
    const texts = Object.fromEntries(messages.map(({ id, result }) => [id, result.content[0].text]));
    expect(texts).toEqual({ 0: 'At last', 1: text, 2: text });
  },
);

test('a batch runs eight calls at once, and answers in the order of its requests', async () => {
  const slow = gate();
  const { server, post } = await startGateway({ tools: [{ name: 'slow', annotations, run: slow.pass }] });
  const ids = Array.from({ length: 20 }, (_, id) => id);
  const responding = post(ids.map((id) => calling('slow', id)));
  await vi.waitUntil(() => server.calls().length >= 8, 20_000);
  await post(request('ping'));
  expect(server.calls()).toHaveLength(8);
  slow.open();
  expect((await (await responding).json()).map(({ id }) => id)).toEqual(ids);
});

test('a response that is not read holds replies back and is broken off, but not while its client goes on reading', async () => {
  const { post } = await startGateway({ tools: [{ name: 'large', annotations, run: () => textOf(4) }] });
  const [idle, steady] = await Promise.all(
    [1, 2].map(async (id) => (await post(calling('large', id))).body.getReader()),
  );
  useFakeTimers('setInterval', 'clearInterval', 'performance');
  vi.advanceTimersByTime(process.uptime() * 1000);

  // New work may fill 18 MiB, of which each response holds about two.
  const room = replyMemory.reserve();
  onTestFinished(room.release);
  let hasRoom = false;
  const waiting = room.resize(15.5 * 2 ** 20).then(() => (hasRoom = true));
  for (let seconds = 0; seconds < 24; seconds += 12) {
    expect(hasRoom).toBe(false);
    await steady.read();
    await vi.advanceTimersByTimeAsync(12_000);
  }
  await waiting;
  await expect(idle.read()).rejects.toThrow('too slow');
  expect((await steady.read()).done).toBe(false);
  await steady.cancel();
});

test('large requests take turns for memory, and each gives it back', async () => {
  const { post } = await startGateway({
    tools: [{ name: 'measure', annotations, run: ({ text }) => `${text.length}` }],
  });
  const text = textOf(3.5);
  const responses = await Promise.all([1, 2, 3, 4, 5, 6].map((id) => post(calling('measure', id, { text }))));
  for (const response of responses) expect((await response.json()).result.content[0].text).toBe(`${text.length}`);
});

test('uploads that stall hold up no small request, and lose their memory after 30 s', async () => {
  const { post } = await startGateway({ tools: [{ name: 'take', annotations, run: () => 'Taken' }] });
  const take = async (megabytes: number) => (await post(calling('take', 1, { text: textOf(megabytes) }))).status;
  useFakeTimers('setTimeout', 'clearTimeout');
  const stalled = [1, 2, 3].map(() => post(new ReadableStream({ start: (body) => body.enqueue(Buffer.alloc(3.4e6)) })));
  expect(await take(0.4)).toBe(200);
  await vi.advanceTimersByTimeAsync(30_000);
  for (const { status, headers } of await Promise.all(stalled))
    expect([status, headers.get('retry-after')]).toEqual([503, '5']);
  expect(await take(3.5)).toBe(200);
});

test('a reply that is nested too deeply to be written again fails its own call alone', async () => {
  const deep = `${'['.repeat(200_000)}${']'.repeat(200_000)}`;
  const { post } = await startGateway({
    tools: ['deep', 'flat'].map((name) => ({ name, annotations, run: () => 'Flat' })),
    intercept: ({ id, params, response }) =>
      params?.name === 'deep' &&
      Boolean(
        response
          .writeHead(200, { 'content-type': 'application/json' })
          .end(`{"jsonrpc":"2.0","id":${id},"result":{"content":[],"structuredContent":{"a":${deep}}}}`),
      ),
  });
  expect(await (await post([calling('deep', 1), calling('flat', 2)])).json()).toMatchObject([
    { id: 1, error: { message: expect.stringContaining('nested too deeply') } },
    { id: 2, result: { content: [{ text: 'Flat' }] } },
  ]);
});
