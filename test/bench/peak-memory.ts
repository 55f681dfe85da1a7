// The heaviest loads that the limits allow, each on a new instance with the deployed heap and concurrency.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startIssuer } from '../../infra/local/issuer.ts';
import { serveOnLoopback } from '../../infra/local/loopback.ts';
import { startRegistry } from '../../infra/local/registry.ts';
import { httpFetch } from '../../shared/http/index.ts';
import { answerWithExamples } from '../support/example-writer.ts';
import { startFirestoreStandIn } from '../support/firestore-stand-in.ts';
import { launchBundle } from '../support/function-process.ts';
import { sendJson as answer, startMcpServer } from '../support/mcp-server.ts';
import { startScriptedModel } from '../support/scripted-model.ts';
import { elapsed, residentMegabytes, send, sendJson } from './measure.ts';
import { printTable } from './report.ts';
import { writeConfig } from './workload.ts';

const CONCURRENCY = 40;
const LIMIT_MIB = 512;
/** Long enough for all turns to be waiting on the model at once. */
const MODEL_DELAY_MS = 200;
const SESSIONS = '/apps/docent/users/user/sessions';

/** One character beyond Latin-1 doubles the size of a whole string in the heap. */
const textOf = (kilobytes: number) => `It’s ${'page '.repeat(kilobytes * 200)}`;
const times = <T>(count: number, work: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => work(index));
const atOnce = (work: (index: number) => Promise<unknown>) => Promise.all(times(CONCURRENCY, work));

let wordsMade = 0;
/** As long as examples may be, with words of their own. */
const examples = (tool: string, server: string) =>
  times(5, (n) =>
    `It’s ${tool} ${server}x${n} ${times(16, () => `ask${(wordsMade++ * 7919) % 20_000}`).join(' ')}`.slice(0, 150),
  );

async function startWorld() {
  const firestore = await startFirestoreStandIn();
  const model = await startScriptedModel(async ({ contents, generationConfig }) => {
    for (const { requests } of [model, firestore, server]) requests.length = 0;
    if (generationConfig?.responseJsonSchema)
      return [{ text: answerWithExamples(contents[0].parts[0].text, examples) }];
    await sleep(MODEL_DELAY_MS);
    const { parts } = contents.at(-1);
    const [, count, name, kilobytes] = /^(\d+) (\w+) of (\d+) KB$/.exec(parts[0].text) ?? [];
    if (count) return times(Number(count), () => ({ functionCall: { name, args: { kilobytes: Number(kilobytes) } } }));
    if (parts[0].text === 'Ask the writer')
      return [{ functionCall: { name: 'writer_ask', args: { message: 'Write.' } } }];
    const failures = parts.flatMap(({ functionResponse }) => functionResponse?.response.error ?? []);
    return [{ text: failures.find((error) => !error.includes('no room for so much data')) ?? 'Done.' }];
  });
  const annotations = { readOnlyHint: true };
  const rows = ({ kilobytes }) => ({
    content: [],
    structuredContent: { rows: times(kilobytes * 45, (id) => ({ id, v: id % 7 })) },
  });
  const server = await startMcpServer({
    sse: true,
    tools: [
      { name: 'pages', annotations, run: ({ kilobytes }) => textOf(kilobytes) },
      { name: 'tables', annotations, run: rows },
    ],
  });
  const env = { ...firestore.env, ...model.env, GOOGLE_CLOUD_PROJECT: 'bench', DOCENT_INBOUND_AUTH: 'off' };
  const serverEnv = { MCP_SERVER_URL: server.url };
  const running = [];
  const closers = [firestore.close, model.close, server.close];
  return {
    closers,
    firestore,
    serverEnv,
    async launch(name: 'agent' | 'refresher' = 'agent', more: object = serverEnv) {
      const instance = await launchBundle(name, { ...env, ...more }, { nodeArgs: ['--max-old-space-size=256'] });
      running.push(instance);
      return instance;
    },
    async close() {
      await Promise.all(running.map((instance) => instance.stop()));
      await Promise.all(closers.map((close) => close()));
    },
  };
}

async function converse(url: string, messages: Array<string | object>) {
  const { id: sessionId } = await sendJson(url + SESSIONS, {});
  for (const message of messages) {
    const newMessage = { parts: [typeof message === 'string' ? { text: message } : message] };
    const events = await sendJson(`${url}/run`, { appName: 'docent', userId: 'user', sessionId, newMessage });
    assert.equal(events.at(-1).content?.parts[0].text ?? events.at(-1).errorMessage, 'Done.');
  }
  return sessionId;
}

const turns = (messages: Array<string | object>) => async (world) => {
  const agent = await world.launch();
  await atOnce(() => converse(agent.url, messages));
  return agent;
};

/** Each user's turn asks another agent, which streams its answer in these pieces. */
const fromAnotherAgent = (pieces: string[]) => async (world) => {
  const ids = { taskId: 'task', contextId: 'context' };
  const updates = [
    ...pieces.map((text) => ({
      artifactUpdate: { ...ids, append: true, artifact: { artifactId: 'a', parts: [{ text }] } },
    })),
    { statusUpdate: { ...ids, status: { state: 'TASK_STATE_COMPLETED' } } },
  ];
  const stream = Buffer.from(
    updates.map((result) => `data: ${JSON.stringify({ jsonrpc: '2.0', id: 1, result })}\n\n`).join(''),
  );
  const { url, close } = await serveOnLoopback(({ method }) => {
    if (method === 'POST') return new Response(stream, { headers: { 'content-type': 'text/event-stream' } });
    const supportedInterfaces = [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }];
    return Response.json({
      name: 'writer',
      description: 'Writes.',
      capabilities: { streaming: true },
      supportedInterfaces,
    });
  });
  world.closers.push(close);
  const config = { servers: { writer: { a2a: url } }, rules: [{ tools: 'writer/*', effect: 'allow' }] };
  const agent = await world.launch('agent', { ...world.serverEnv, DOCENT_CONFIG: writeConfig(config) });
  await atOnce(() => converse(agent.url, ['Ask the writer']));
  return agent;
};

const callOf = (args: object, id = 1) => ({
  jsonrpc: '2.0',
  id,
  method: 'tools/call',
  params: { name: 'pages', arguments: args },
});

/** Each client waits before it reads its response, which must hold at least `bytes`. */
const throughGateway =
  (message: object, { bytes, pause = 0 }: { bytes: number; pause?: number }) =>
  async (world) => {
    const agent = await world.launch();
    const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(message) };
    await atOnce(async () => {
      const response = await httpFetch(`${agent.url}/mcp`, { ...init, maxResponseBytes: 2 ** 29 });
      await sleep(pause);
      assert.ok((await sizeOf(response)) > bytes);
    });
    return agent;
  };

async function sizeOf({ body }: Response) {
  let bytes = 0;
  for await (const chunk of body) bytes += chunk.length;
  return bytes;
}

/** 1,000 servers of 10 tools of 2 KB each, behind one port. Every description changes with `edition.number`. */
async function largeCatalog(world) {
  const edition = { number: 1 };
  const toolsAt = (path: string) =>
    times(10, (tool) => ({
      name: `tool_${tool}`,
      description: `It’s edition ${edition.number} of ${path}. ${times(60, (word) => `word${(word * tool * 31 + path.length) % 900}`).join(' ')}`,
      inputSchema: {
        type: 'object',
        properties: Object.fromEntries(
          times(12, (field) => [
            `field_${field}`,
            { type: 'string', description: `Field ${field} of ${path}, ${'which matters '.repeat(5)}` },
          ]),
        ),
      },
    }));
  const host = await startMcpServer({
    intercept({ method, id, path, response }) {
      host.requests.length = 0;
      return method === 'tools/list' && answer(response, 200, { jsonrpc: '2.0', id, result: { tools: toolsAt(path) } });
    },
  });
  const [registry, issuer] = await Promise.all([startRegistry(), startIssuer()]);
  world.closers.push(host.close, registry.close, issuer.close);
  for (let server = 0; server < 1000; server++)
    registry.register({ serviceId: `s${server}`, url: `${host.origin}/s${server}` });
  return {
    edition,
    env: { ...registry.env, ...(await issuer.metadataEnv('docent@example.com')), DOCENT_TRUSTED_ORIGINS: host.origin },
  };
}

async function massChange(world, name: 'agent' | 'refresher') {
  const { edition, env } = await largeCatalog(world);
  const instance = await world.launch(name, { ...env, DOCENT_EXAMPLES_MODEL: 'gemini-bench' });
  const refresh = () => sendJson(instance.url + (name === 'agent' ? '/catalog/refresh' : ''), {});
  assert.equal((await refresh()).tools, 10_000);
  for (edition.number of [2, 3]) {
    world.firestore.requests.length = 0;
    // The refresher's deployed concurrency is 4.
    for (const { held } of await Promise.all(times(edition.number === 2 ? 1 : 4, refresh)))
      assert.equal(held.length, 1000);
  }
  return instance;
}

const LOADS = {
  '14 turns each, with two results of 105 KB a turn': turns(Array(14).fill('2 pages of 105 KB')),
  '16 results of 125 KB each': turns(Array(3).fill('16 pages of 125 KB')),
  'The same as small JSON rows': turns(Array(3).fill('16 tables of 125 KB')),
  '100 results of 200 KB each': turns(['100 pages of 200 KB']),
  'Four replies of 7.5 MB each': turns(['4 pages of 7500 KB']),
  'A full history each, and then 2 MB of results': turns([
    ...Array(18).fill(textOf(95)),
    '16 pages of 125 KB',
    'Thanks.',
  ]),
  'Four attachments of 750 KB each': turns(
    Array(4).fill({ inlineData: { mimeType: 'image/png', data: 'A'.repeat(750_000) } }),
  ),
  async 'Each reads one session of 22 MB'(world) {
    const sessionId = await converse((await world.launch()).url, Array(11).fill('16 pages of 125 KB'));
    const agent = await world.launch();
    await atOnce(async () => assert.ok((await sizeOf(await httpFetch(`${agent.url}${SESSIONS}/${sessionId}`))) > 22e6));
    return agent;
  },
  async 'Each lists 1,100 sessions with 63 KB of state'(world) {
    const agent = await world.launch();
    for (let count = 0; count < 1100; count++) await send(agent.url + SESSIONS, { state: { note: textOf(63) } });
    await atOnce(async () => assert.ok((await sendJson(agent.url + SESSIONS)).length > 50));
    return agent;
  },
  'Another agent streams 7 MB to each, in 70 pieces': fromAnotherAgent(Array(70).fill(textOf(100))),
  'Another agent streams 7 MB to each, in two pieces': fromAnotherAgent(Array(2).fill(textOf(3500))),
  'Gateway: a reply of 7.5 MB each, read after 5 s': throughGateway(callOf({ kilobytes: 7500 }), {
    bytes: 7.5e6,
    pause: 5000,
  }),
  'Gateway: a batch of 32 replies of 1 MB each': throughGateway(
    times(32, (id) => callOf({ kilobytes: 1000 }, id)),
    { bytes: 32e6 },
  ),
  'Gateway: 3.9 MB of arguments each': throughGateway(callOf({ kilobytes: 1, note: textOf(3900) }), { bytes: 1000 }),
  'The refresher: 10,000 tools of 2 KB with examples, all reworded': (world) => massChange(world, 'refresher'),
  async 'The agent: the same, and then each reads the catalog'(world) {
    const agent = await massChange(world, 'agent');
    await atOnce(async () =>
      assert.ok((await sizeOf(await httpFetch(`${agent.url}/catalog`, { maxResponseBytes: 2 ** 28 }))) > 5e6),
    );
    return agent;
  },
};

export async function benchPeakMemory(only = /./) {
  const rows = [];
  for (const [name, load] of Object.entries(LOADS).filter(([name]) => only.test(name))) {
    const world = await startWorld();
    try {
      let peak = 0;
      const time = await elapsed(async () => {
        peak = residentMegabytes((await load(world)).pid, 'VmHWM');
      });
      rows.push([name, peak, time / 1000, peak < LIMIT_MIB ? 'met' : 'MISSED']);
    } catch (error) {
      rows.push([name, '', '', `FAILED: ${error.message.replace(/\s+/g, ' ').slice(0, 300)}`]);
    } finally {
      await world.close();
    }
  }
  printTable(`Peak memory, ${CONCURRENCY} users at once`, ['Load', 'MiB', 'Seconds', `Under ${LIMIT_MIB} MiB`], rows);
  if (rows.some((row) => row[3] !== 'met')) process.exitCode = 1;
}
