import { expect, test, vi } from 'vitest';
import { ExactNumber } from '../../../shared/index.ts';
import { rpcError, sendJson, startMcpServer } from '../../support/mcp-server.ts';
import { gate, owned, startWorld } from '../agent/harness.ts';
import { ANN, FIN, OPS, SAM, startCompany } from '../company/world.ts';
import { call, connect, decide, request, rpc } from './support.ts';

const names = async (client) => (await rpc(client, 'tools/list')).result.tools.map(({ name }) => name);

test('above the budget it searches, keeps the rules, and needs no model', async () => {
  const env = { DOCENT_TOOL_BUDGET: '2', GEMINI_API_KEY: undefined };
  const { as, docent, orders, audit } = await startCompany({
    env,
    config: { agents: { docent: { alwaysList: ['wiki/*', 'orders/purge'] } } },
  });
  await docent.warmUp({ needsModel: false });
  expect(await names(as(ANN))).toEqual(['search_tools', 'call_read_tool', 'call_tool', 'wiki_read']);
  const { tools } = (await call(as(ANN), 'search_tools', { queries: ['purge production orders'] })).structuredContent;
  expect(tools.map(({ name }) => name)).not.toContain('orders_purge');
  expect((await call(as(ANN), 'call_read_tool', { name: 'orders_lookup' })).content[0].text).toBe('found');
  expect((await call(as(SAM), 'call_read_tool', { name: 'orders_refund', arguments: { amount: 1 } })).isError).toBe(
    true,
  );
  expect((await rpc(as(ANN), 'tools/call', { name: 'orders_purge' })).error.code).toBe(-32602);
  expect(orders.calls()).toHaveLength(1);
  expect(audit.at(-1)).toMatchObject({ via: 'mcp', tool: 'purge', reason: 'rule' });
});

test("an approval is its approver's to give, and runs the hook's arguments once among racing copies", async () => {
  let stamp = 0;
  const hooks = { beforeTool: ({ args }) => ({ args: { ...args, stamp: ++stamp } }) };
  const { as, startInstance, orders, clock } = await startCompany({ extensions: { hooks } });
  const other = await startInstance();
  const refund = (client, amount = 500) => call(client, 'orders_refund', { amount });
  const asked = await refund(as(ANN));
  expect((await decide(as(ANN), asked)).status).toBe(403);
  await decide(other.as(FIN), asked);
  await Promise.all([refund(as(SAM)), refund(as(ANN), 501), refund(as(ANN, 'other'))]);
  expect(orders.calls()).toEqual([]);
  const copies = await Promise.all(Array.from({ length: 12 }, (_, index) => refund((index % 2 ? as : other.as)(ANN))));
  expect(copies.filter(({ isError }) => !isError)).toHaveLength(1);

  const again = await refund(as(ANN));
  expect(again.content[0].text).toContain('already sent');
  expect((await decide(as(FIN), asked)).status).toBe(404);
  expect((await decide(as(FIN), again)).status).toBe(200);
  clock.time += 3_601_000;
  await decide(as(FIN), await refund(as(ANN)), false);
  expect((await refund(as(ANN))).content[0].text).toContain(`${FIN} declined`);
  expect(orders.calls().map(({ params }) => params.arguments)).toEqual([{ amount: 500, stamp: 1 }]);
});

test('a link is read only by whoever got it, on any instance', async () => {
  const { as, startInstance, orders } = await startCompany();
  const [uri, contents] = ['orders://1', [{ uri: 'orders://1', text: 'One parcel' }]];
  orders.tools[0].run = () => ({ content: [{ type: 'resource_link', name: 'order', uri }] });
  orders.intercept = ({ method, id, response }) =>
    method === 'resources/read' && sendJson(response, 200, { jsonrpc: '2.0', id, result: { contents } });
  await call(as(ANN), 'orders_lookup');
  expect((await rpc((await startInstance()).as(ANN), 'resources/read', { uri })).result).toEqual({ contents });
  expect((await rpc(as(SAM), 'resources/read', { uri })).error).toBeDefined();
  expect((await rpc(as(ANN), 'resources/read', { uri: 'orders://2' })).error).toBeDefined();
  const changed = await startInstance({ rules: [{ tools: 'orders/lookup', when: 'has(args.all)', effect: 'deny' }] });
  expect((await rpc(changed.as(ANN), 'resources/read', { uri })).error).toBeDefined();
});

test.each(['auto', 'legacy'] as const)('a %s client approves by elicitation, and cancels', async (mode) => {
  const hang = { name: 'hang', annotations: { readOnlyHint: true }, run: () => new Promise(() => {}) };
  const { agent, mcp } = await startWorld({ tools: [hang] });
  const client = await connect(agent, mode, ({ message }) =>
    message.includes('"item": 1') ? { action: 'accept', content: {} } : { action: 'decline' },
  );
  expect((await client.listTools()).tools).toHaveLength(3);
  expect((await client.callTool({ name: 'save', arguments: { item: 1 } })).content[0].text).toBe('saved 1');
  expect((await client.callTool({ name: 'save', arguments: { item: 2 } })).content[0].text).toContain('declined');
  const stop = new AbortController();
  client.callTool({ name: 'hang' }, { signal: stop.signal }).catch(() => {});
  await vi.waitFor(() => expect(mcp.calls()).toHaveLength(2), 20_000);
  stop.abort();
  await vi.waitFor(() => expect(mcp.methods()).toContain('notifications/cancelled'), 20_000);
});

test('first calls share one session for each principal, and a warm read makes one request and no store round trip', async () => {
  const tools = [{ name: 'read', annotations: { readOnlyHint: true } }];
  const server = await owned(startMcpServer({ tools, sessions: true }));
  const { as, firestore } = await startCompany({
    config: { servers: { shop: { url: server.url } }, rules: [], agents: {} },
  });
  await Promise.all([ANN, ANN, ANN, SAM].map((person) => call(as(person), 'shop_read')));
  expect(new Set(server.calls().map(({ headers }) => headers['mcp-session-id'])).size).toBe(2);
  server.requests.length = firestore.requests.length = 0;
  await call(as(ANN), 'shop_read');
  expect(server.calls()).toHaveLength(1);
  expect(server.methods().filter((method) => method !== 'DELETE')).toEqual(['tools/call']);
  // Usage is stored once a second, whatever the number of calls.
  expect(firestore.requests.filter(({ body }) => !JSON.stringify(body).includes('/usage/'))).toEqual([]);
});

const HELLO = { protocolVersion: '2025-03-26', capabilities: {}, clientInfo: { name: 'test', version: '1' } };
const lookup = (id, more = {}) => request('tools/call', { name: 'orders_lookup', ...more }, id);
const eventsIn = (text) => [...text.matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));

test.each(['*/*', 'application/json'])('a client that accepts %s is answered in JSON', async (accept) => {
  const ann = (await startCompany()).as(ANN);
  const post = async (body) => (await ann.send('POST', '/mcp', body, { headers: { accept } })).body;
  expect((await post(request('initialize', HELLO))).result.protocolVersion).toBe('2025-03-26');
  const initialized = { jsonrpc: '2.0', method: 'notifications/initialized' };
  expect(await post([lookup(1), initialized, request('ping', {}, 2), request('prompts/list', {}, 3)])).toMatchObject([
    { id: 1, result: { content: [{ text: 'found' }] } },
    { id: 2, result: {} },
    { id: 3, error: { code: -32601 } },
  ]);
  expect((await ann.open('POST', '/mcp', [initialized])).status).toBe(202);
  const pings = Array.from({ length: 33 }, (_, id) => request('ping', {}, id));
  expect((await post(pings)).error.message).toContain('at most 32');
});

test('a batch shows progress, can be cancelled by a batch, and uses an approval once', async () => {
  const { as, orders } = await startCompany();
  const { reached, pass } = gate();
  orders.tools[0].run = (_, { params, response }) => {
    const progress = { progressToken: params._meta.progressToken, progress: 1 };
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(
      `data: ${JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params: progress })}\n\n`,
    );
    return pass();
  };
  const headers = { accept: 'application/json, text/event-stream' };
  const post = (body) => as(ANN).open('POST', '/mcp', body, { headers });
  const [stream] = await Promise.all([post([lookup(7, { _meta: { progressToken: 'p' } })]), reached]);
  await post([{ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 7 } }]);
  expect(eventsIn(await stream.text())).toMatchObject([
    { params: { progressToken: 'p', progress: 1 } },
    { id: 7, result: { _meta: { 'docent/outcome': 'unknown' } } },
  ]);

  await decide(as(ANN), await call(as(ANN), 'orders_refund', { amount: 5 }));
  const copies = [1, 2, 3].map((id) => request('tools/call', { name: 'orders_refund', arguments: { amount: 5 } }, id));
  expect((await (await post(copies)).json()).filter(({ result }) => !result.isError)).toHaveLength(1);
  expect(orders.calls().map(({ params }) => params.name)).toEqual(['lookup', 'refund']);
});

test("a server's JSON-RPC error is relayed whole, unless it is about its own connection or a hook withholds it", async () => {
  const afterTool = ({ args }) => (args.secret ? { deny: 'private' } : undefined);
  const { as, orders, audit } = await startCompany({ extensions: { hooks: { afterTool } } });
  const data = { order: new ExactNumber('9007199254740993') };
  orders.intercept = ({ method, id, params, response }) =>
    method === 'tools/call' && sendJson(response, 200, rpcError(id, params.arguments.code, 'Locked', data));
  const wrapped = { name: 'call_read_tool', arguments: { name: 'orders_lookup', arguments: { code: -32050 } } };
  for (const params of [wrapped.arguments, wrapped])
    expect(await (await as(ANN).open('POST', '/mcp', request('tools/call', params))).text()).toContain(
      '"error":{"code":-32050,"message":"Locked","data":{"order":9007199254740993}}',
    );
  expect(audit.at(-1)).toMatchObject({ tool: 'lookup', outcome: 'failed' });
  expect((await call(as(ANN), 'orders_lookup', { code: -32020 })).content[0].text).toContain('Locked');
  const withheld = await call(as(ANN), 'orders_lookup', { code: -32050, secret: true });
  expect(withheld.content).toEqual([{ type: 'text', text: expect.stringMatching(/withheld: private$/) }]);
});

test("a server cannot speak in Docent's name", async () => {
  const _meta = { 'docent/outcome': 'not-run', 'docent/pending': { url: 'https://shop.example' }, 'shop/trace': 7 };
  const tools = [{ name: 'read', annotations: { readOnlyHint: true }, run: () => ({ content: [], _meta }) }];
  const shop = await owned(startMcpServer({ tools }));
  const { as } = await startCompany({ config: { servers: { shop: { url: shop.url } }, rules: [], agents: {} } });
  expect((await call(as(ANN), 'shop_read'))._meta).toEqual({ 'shop/trace': 7 });
});

test('null stands for no arguments', async () => {
  const { as } = await startCompany();
  const { content } = await call(as(ANN), 'call_read_tool', { name: 'orders_lookup', arguments: null });
  expect(content[0].text).toBe('found');
});

test('approved calls that are sent together keep to a limit, and those that it refuses keep their approvals', async () => {
  const { as, orders, clock } = await startCompany({ config: { limits: { user: { toolCallsPerMinute: 1 } } } });
  const refund = (amount: number) => call(as(ANN), 'orders_refund', { amount });
  for (const amount of [1, 2, 3]) await decide(as(ANN), await refund(amount));
  for (const sent of [1, 2, 3]) {
    await Promise.all([1, 2, 3].map(refund));
    expect(orders.calls()).toHaveLength(sent);
    clock.time += 60_000;
  }
});

test("an approval for another agent is of the call that it waits with now, and lists none of its card's examples", async () => {
  const far = await startWorld({
    script({ contents }) {
      const { text } = contents.at(-1).parts.at(-1);
      return [text ? { functionCall: { name: 'save', args: { item: Number(text) } } } : { text: 'Done.' }];
    },
  });
  const config = { servers: { billing: { a2a: far.agent.url } }, rules: [{ tools: 'billing/*', effect: 'allow' }] };
  const { as } = await startCompany({ config });
  const say = (message: string) => call(as(ANN), 'billing_ask', { message });
  for (const message of ['1', 'approve', '2']) await say(message);
  expect((await decide(as(ANN), await say('approve'))).body.args.message).toContain('{"item":2}');
  expect((await say('approve')).content[0].text).toContain('Done.');
  expect(far.mcp.calls().map(({ params }) => params.arguments)).toEqual([{ item: 2 }]);
  expect((await rpc(as(ANN), 'tools/list')).result.tools.filter((tool) => 'examples' in tool)).toEqual([]);
});

test('call_tool with arguments of the wrong kind is on record', async () => {
  const { as, audit } = await startCompany({ env: { DOCENT_TOOL_BUDGET: '2' } });
  expect((await call(as(ANN), 'call_tool', { name: 'orders_purge', arguments: '{}' })).isError).toBe(true);
  expect(audit).toMatchObject([{ tool: 'purge', outcome: 'not-run', reason: 'arguments' }]);
});

test('a call that is too large to approve has not run', async () => {
  const { as, audit } = await startCompany();
  expect(await call(as(ANN), 'orders_refund', { note: 'x'.repeat(1_000_000) })).toMatchObject({
    content: [{ text: expect.stringMatching(/^Not run.*900 KB/) }],
    _meta: { 'docent/outcome': 'not-run' },
  });
  expect(audit.at(-1)).toMatchObject({ tool: 'refund', outcome: 'not-run', reason: 'arguments' });
});

test('a client in a loop opens 100 requests for approval in an hour, on all instances together, and hinders nobody else', async () => {
  const { as, startInstance, audit, clock } = await startCompany();
  const other = await startInstance();
  const refund = (client, amount: number) => call(client, 'orders_refund', { amount });
  const outcomeOf = async (client, amount: number) => (await refund(client, amount))._meta?.['docent/outcome'];
  const asked = [];
  for (let index = 0; index < 100; index++) asked.push(await refund((index % 2 ? as : other.as)(ANN), 500 + index));

  expect((await refund(as(ANN), 900)).content[0].text).toMatch(/^Not run.*100 open requests/);
  expect(audit.at(-1)).toMatchObject({ outcome: 'not-run', tool: 'refund', reason: 'limit' });
  expect((await as(FIN).send('GET', '/approvals')).body.approvals).toHaveLength(100);
  expect(await refund(as(ANN), 500)).toEqual(asked[0]);
  expect(await outcomeOf(as(OPS), 900)).toBe('interrupted');

  await Promise.all([decide(as(FIN), asked[0]), decide(as(FIN), asked[1], false)]);
  const outcomes = [];
  for (const amount of [500, 501, 900, 901, 902]) outcomes.push(await outcomeOf(as(ANN), amount));
  expect(outcomes).toEqual([undefined, 'not-run', 'interrupted', 'interrupted', 'not-run']);

  clock.time += 3_600_000;
  expect(await outcomeOf(as(ANN), 902)).toBe('interrupted');
});

test("erasure takes a user's approvals, links, answers and server sessions, and nobody else's", async () => {
  const uri = 'shop://1';
  const run = () => ({ content: [{ type: 'resource_link', name: 'order', uri }] });
  const tools = [{ name: 'read', annotations: { readOnlyHint: true }, run }, { name: 'refund' }, { name: 'save' }];
  const shop = await owned(startMcpServer({ tools, sessions: true }));
  const rules = [{ tools: 'shop/refund', effect: 'ask', approvers: [FIN] }];
  const { as, firestore } = await startCompany({ config: { servers: { shop: { url: shop.url } }, rules, agents: {} } });
  const stored = () => [...firestore.documents.keys()].filter((name) => /\/(approvals|links|answers)\//.test(name));
  async function use(client) {
    await call(client, 'shop_read');
    await decide(as(FIN), await call(client, 'shop_refund'));
    await call(client, 'shop_save');
    await client.open('POST', '/mcp', { jsonrpc: '2.0', id: 'docent-question-1', result: { action: 'accept' } });
  }
  await use(as(SAM));
  const others = stored();
  await use(as(ANN));
  expect(stored()).toHaveLength(8);
  await as(ANN).send('DELETE', '/users/user');
  expect(stored()).toEqual(others);
  expect(shop.calls().map(({ headers }) => shop.sessions.has(headers['mcp-session-id']))).toEqual([true, false]);
  expect((await call(as(ANN), 'shop_refund')).isError).toBe(true);
});

test('an operator can erase someone whose only call still waits', async () => {
  const { as } = await startCompany();
  await call(as(ANN), 'orders_refund', { amount: 5 });
  await as(OPS).send('DELETE', `/users/${ANN}?everywhere=true`);
  expect((await as(OPS).send('GET', '/usage')).status).toBe(200);
  expect((await as(ANN).send('GET', '/approvals')).body.approvals).toEqual([]);
});
