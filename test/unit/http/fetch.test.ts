import { createServer, type RequestListener } from 'node:http';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import * as z from 'zod';
import { listenOnLoopback } from '../../../infra/local/loopback.ts';
import { createGoogleApi, createHttpFetch, httpFetch, ResponseTooLargeError } from '../../../shared/http/index.ts';
import { MemoryBudget } from '../../../shared/platform/index.ts';

async function serve(listener: RequestListener) {
  const server = await listenOnLoopback(createServer(listener));
  onTestFinished(server.close);
  return server;
}

test('sends a request and reads the reply as text, JSON or a stream, over one connection', async () => {
  const ports = new Set();
  const { url } = await serve((request, response) => {
    ports.add(request.socket.remotePort);
    request.pipe(response.writeHead(201, { 'x-echo': request.headers['x-name'] }));
  });
  const send = () => httpFetch(url, { method: 'POST', headers: new Headers({ 'X-Name': 'a' }), body: '{"é":1}' });

  const response = await send();
  expect([response.status, response.ok, response.headers.get('X-Echo')]).toEqual([201, true, 'a']);
  expect(await response.json()).toEqual({ é: 1 });
  expect(await new Response((await send()).body).text()).toBe('{"é":1}');
  await (await send()).text();
  expect(ports.size).toBe(1);
});

test('does not follow a redirect', async () => {
  const paths = [];
  const { url } = await serve((request, response) => {
    paths.push(request.url);
    response.writeHead(307, { location: '/elsewhere' }).end();
  });
  expect((await httpFetch(url)).status).toBe(307);
  expect(paths).toEqual(['/']);
});

test('stops reading an endless body at the limit', async () => {
  const { url } = await serve((_, response) => response.write('x'.repeat(2000)));
  const fetch = createHttpFetch({ maxResponseBytes: 1000 });
  await expect((await fetch(url)).text()).rejects.toThrow(ResponseTooLargeError);
  await expect(new Response((await fetch(url)).body).text()).rejects.toThrow(ResponseTooLargeError);
});

test('tells a request that was never sent from one that may have been', async () => {
  const server = await serve((request) => request.socket.destroy());
  await expect(httpFetch(server.url)).rejects.toMatchObject({ name: 'NetworkError', sent: true });
  await server.close();
  await expect(httpFetch(server.url)).rejects.toMatchObject({ name: 'NetworkError', sent: false });
});

test('a reply that switches protocols fails, and does not hang', async () => {
  const { url } = await serve((_, response) =>
    response.writeHead(101, { connection: 'upgrade', upgrade: 'other' }).end(),
  );
  await expect(httpFetch(url)).rejects.toMatchObject({ name: 'NetworkError', sent: true });
});

test('a body that breaks off is an error, never a short text', async () => {
  const { url } = await serve((request, response) => response.write('half', () => request.socket.destroy()));
  await expect(httpFetch(url).then((response) => response.text())).rejects.toMatchObject({ sent: true });
});

test("an abort fails with the signal's reason, also in the middle of the body", async () => {
  const { url } = await serve((_, response) => response.write('start'));
  const controller = new AbortController();
  const reading = (await httpFetch(url, { signal: controller.signal })).text();
  controller.abort(new Error('enough'));
  await expect(reading).rejects.toThrow('enough');
});

test('a Google API call is retried after a passing failure, but not after a refusal', async () => {
  const statuses = [503, 429, 200, 403];
  const { url } = await serve((_, response) =>
    response.writeHead(statuses.shift()).end('{"value":1,"error":{"message":"No.","status":"PERMISSION_DENIED"}}'),
  );
  const call = () =>
    createGoogleApi({ api: 'Example', fetch: httpFetch })({ url, reply: z.object({ value: z.number() }) });
  expect(await call()).toEqual({ value: 1 });
  await expect(call()).rejects.toMatchObject({ message: 'Example answered 403: No.', code: 'PERMISSION_DENIED' });
});

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['BR', brotliCompressSync],
  ['gzip, br', (text) => brotliCompressSync(gzipSync(text))],
])('reads a reply in %s, and counts what it unpacks to', async (encoding, compress) => {
  const bodies = { '/': compress('Grüße'), '/bomb': compress(' '.repeat(2_000_000)) };
  const { url } = await serve((request, response) => {
    response.writeHead(200, { 'content-encoding': encoding });
    if (request.url === '/cut') response.write(bodies['/'].subarray(0, -6), () => response.destroy());
    else response.end(bodies[request.url]);
  });
  const fetch = createHttpFetch({ maxResponseBytes: 100_000 });
  for (const read of [(response) => response.text(), (response) => new Response(response.body).text()]) {
    expect(await read(await fetch(url))).toBe('Grüße');
    expect(await read(await fetch(`${url}/empty`))).toBe('');
    await expect(read(await fetch(`${url}/bomb`))).rejects.toThrow(ResponseTooLargeError);
    await expect(read(await fetch(`${url}/cut`))).rejects.toMatchObject({ sent: true });
  }
});

test('large replies that find no room wait for it, and all arrive whole', async () => {
  const { url } = await serve((_, response) => response.end('x'.repeat(1_000_000)));
  const fetch = createHttpFetch({ memory: new MemoryBudget({ capacity: 500_000, allowance: 1000 }) });
  const texts = await Promise.all(Array.from({ length: 10 }, async () => (await fetch(url)).text()));
  expect(texts.map(({ length }) => length)).toEqual(Array(10).fill(1_000_000));
});

test('the connection of a reply that has waited is not used again, since its server may have closed it', async () => {
  const ports = [];
  const { url } = await serve((request, response) => {
    ports.push(request.socket.remotePort);
    response.end('x'.repeat(200_000));
  });
  const memory = new MemoryBudget({ capacity: 500_000, allowance: 1000 });
  const fetch = createHttpFetch({ memory });
  const other = memory.reserve();
  other.occupy(500_000);
  const waiting = (await fetch(url)).text();
  setImmediate(other.release);
  expect(await waiting).toHaveLength(200_000);
  for (const _ of [1, 2]) await (await fetch(url)).text();
  expect(ports.map((port) => ports.indexOf(port))).toEqual([0, 1, 1]);
});

test('a reply that stalls is broken off, once it keeps another from its room', async () => {
  const { url } = await serve((request, response) =>
    response[request.url === '/stall' ? 'write' : 'end']('x'.repeat(900_000)),
  );
  const memory = new MemoryBudget({ capacity: 500_000, allowance: 1000 });
  const fetch = createHttpFetch({ memory });
  const stalled = (await fetch(`${url}/stall`)).text().catch(({ message }) => message);
  await new Promise((resolve) => setTimeout(resolve, 200));
  expect(await (await fetch(url)).text()).toHaveLength(900_000);
  expect(await stalled).toContain('too slow');
});

test("a call to one of Google's APIs waits as it is asked to, and keeps the details of a refusal", async () => {
  const times = [];
  const details = [{ fieldViolations: [{ field: 'filter', description: 'Unknown key' }] }];
  const { url } = await serve((_, response) =>
    times.push(performance.now()) === 1
      ? response.writeHead(429, { 'retry-after': '1' }).end()
      : response.writeHead(400).end(JSON.stringify({ error: { message: 'Invalid.', details } })),
  );
  const api = createGoogleApi({ api: 'Registry', fetch: httpFetch });
  await expect(api({ url, reply: z.unknown() })).rejects.toThrow(
    'Registry answered 400: Invalid. (filter; Unknown key)',
  );
  expect(times[1] - times[0]).toBeGreaterThan(990);
});
