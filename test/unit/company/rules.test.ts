import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../../shared/config/index.ts';
import { ExactNumber } from '../../../shared/index.ts';
import { createRoster } from '../../../shared/tools/people.ts';
import { createRules } from '../../../shared/tools/rules.ts';
import { sendJson, startMcpServer } from '../../support/mcp-server.ts';
import { a2aOf, said, wordsOf } from '../a2a/support.ts';
import { owned, runBody } from '../agent/harness.ts';
import { decide as decideCall, rpc } from '../gateway/support.ts';
import { ANN, BACKEND, calling, declaredIn, FIN, OPS, SAM, startCompany } from './world.ts';

test("a request for approval has the operator's description of its own server, and not of a namesake", async () => {
  const namesake = await owned(startMcpServer({ tools: [{ name: 'wipe' }] }));
  const { as, registry } = await startCompany({ env: { DOCENT_TRUSTED_ORIGINS: namesake.origin } });
  registry.register({ serviceId: 'other', displayName: 'staging', url: namesake.url });
  const hintOf = async (...call) => (await as(ANN).ask(calling(call))).body.pending[0].hint;
  expect(await hintOf('staging_wipe')).toBe('staging_wipe may change something on staging. Run it?');
  expect(await hintOf('orders_refund', { amount: 1 })).toContain('(Production orders');
});

test('over A2A, a request for approval spells out hidden characters', async () => {
  const { as } = await startCompany();
  const task = await a2aOf(as(ANN)).send(calling(['orders_refund', { amount: 1, to: 'a\u202eb' }]));
  expect(wordsOf(task)).toContain('"a\\u{202e}b"');
});

test("the default agent's examples are only for its audience", async () => {
  const { as } = await startCompany({ config: { agents: { docent: { who: [SAM], examples: ['Payroll?'] } } } });
  expect((await as(SAM).send('GET', '/info')).body.examples).toEqual(['Payroll?']);
  expect((await as(ANN).send('GET', '/info')).body).toMatchObject({ examples: [], agents: [] });
});

describe('rules', () => {
  test('the first that fits decides, then the tool policy, then the mark', async () => {
    const { as, orders } = await startCompany({ env: { DOCENT_TOOL_POLICY: '*/refund=deny,*/purge=allow' } });
    const ask = async (email, ...call) => (await as(email).ask(calling(call))).body;
    expect((await ask(SAM, 'orders_refund', { amount: 100 })).answer).toContain('refunded 100');
    expect((await ask(SAM, 'orders_refund', { amount: 101 })).pending).toMatchObject([
      { approvers: ['group:finance'] },
    ]);
    expect((await ask(ANN, 'orders_refund', { amount: 5 })).answer).toContain('a rule forbids');
    expect((await ask(SAM, 'orders_purge')).answer).toContain('no tool named');
    expect((await ask(ANN, 'staging_purge')).answer).toContain('purged');
    expect((await ask(ANN, 'orders_lookup')).answer).toContain('found');
    expect(orders.calls()).toHaveLength(2);
  });

  test('a condition sees the arguments that would be sent', async () => {
    const hooks = { beforeTool: ({ args }) => (args.amount === 1 ? { args: { amount: 1000 } } : undefined) };
    const { as, orders } = await startCompany({ extensions: { hooks } });
    for (const amount of ['500', 1])
      expect((await as(SAM).ask(calling(['orders_refund', { amount }]))).body.pending).toHaveLength(1);
    expect(orders.calls()).toEqual([]);
  });

  test('a user id grants nothing, unless a delegate sends it', async () => {
    const { as } = await startCompany();
    const question = calling(['orders_refund', { amount: 5 }]);
    expect((await as(ANN).ask({ question, userId: SAM })).body.pending).toHaveLength(1);
    expect((await as(ANN, SAM).send('GET', '/list-apps')).body).toEqual(['docent']);
    expect((await as(BACKEND).ask({ question })).body.pending).toHaveLength(1);
    expect((await as(BACKEND).ask({ question, userId: ` ${SAM.toUpperCase()}` })).body.answer).toContain('refunded');
    expect((await as(BACKEND, SAM).send('GET', '/list-apps')).body).toEqual(['docent', 'support']);
  });

  test("a registry entry at a file server's address is no way around them", async () => {
    const { as, registry, orders } = await startCompany();
    for (const [index, path] of ['/mcp/', '', '/mcp?v=1', '//MCP', '/%6dcp', '/sse'].entries())
      registry.register({ serviceId: `twin-${index}`, url: orders.origin + path });
    expect((await as(OPS).send('GET', '/catalog')).body.servers.map(({ name }) => name)).toEqual([
      'orders',
      'staging',
      'wiki',
    ]);
  });

  test("a tool's name may hold a slash", async () => {
    const rules = [{ tools: 'orders/admin/*', effect: 'deny' }];
    const { as, orders, model } = await startCompany({ config: { rules } });
    orders.tools.push({ name: 'admin/wipe' }, { name: 'other/list' });
    await as(ANN).ask('Hi');
    expect(declaredIn(model.requests[0]).filter((name) => /wipe|list/.test(name))).toEqual([
      expect.stringContaining('list'),
    ]);
  });

  test('an operator is told which rule leaves a tool out', async () => {
    const { as } = await startCompany();
    const leftOutFor = async (email) =>
      (await as(email).send('GET', '/catalog')).body.servers.flatMap(({ leftOut }) => leftOut);
    expect(await leftOutFor(OPS)).toEqual([{ tool: 'purge', reason: 'rules[0] denies it.' }]);
    expect(await leftOutFor(ANN)).toEqual([]);
  });
});

async function decide(rules, args) {
  const settings = await loadSettings({}, { rules: rules.map((rule) => ({ tools: 'a/b', ...rule })) });
  const roster = createRoster(settings.config);
  const principal = roster.identify({ caller: { id: '1', email: ANN }, via: 'library' });
  const tool = {
    name: 'b',
    definition: { name: 'b', inputSchema: {} },
    readOnly: false,
    server: { id: 'a', name: 'a', aliases: [['a']] },
  };
  const { effect, approvers = [] } = createRules(settings, roster).for(principal).decide(tool, { principal, args });
  return [effect, ...approvers].join(' ');
}

describe('a condition', () => {
  test.each(['args.s.matches("(?i)drop")', 'user == "Ann@example.com"'])(
    'that could never hold is a fault: %s',
    async (when) => {
      await expect(decide([{ when, effect: 'deny' }], {})).rejects.toThrow('rules[0].when');
    },
  );

  const unreadable = [{}, { n: '5' }, { n: null }, { n: [5] }, { n: new ExactNumber('1.00000000000000000001') }];

  test.each([
    ['deny', [{ when: 'args.n > 1', effect: 'deny' }, { effect: 'allow' }]],
    ['ask', [{ when: 'args.n < 9', effect: 'allow' }]],
    ['deny', [{ when: 'args.n < 9', effect: 'allow' }, { effect: 'deny' }]],
    ['deny', [{ when: 'args.n > 1', effect: 'ask', approvers: FIN }, { effect: 'deny' }]],
    [
      `ask ${FIN}`,
      [
        { when: 'args.n > 1', effect: 'ask' },
        { effect: 'ask', approvers: FIN },
      ],
    ],
    [
      'deny',
      [
        { when: 'args.n > 1', effect: 'ask', approvers: FIN },
        { effect: 'ask', approvers: SAM },
      ],
    ],
    ['deny', [{ when: 'args.n', effect: 'deny' }, { effect: 'allow' }]],
  ])('that cannot be evaluated gives the stricter of its outcomes: %s %#', async (expected, rules) => {
    for (const args of unreadable) expect(await decide(rules, args)).toBe(expected);
  });

  test.each([
    ['args.n == 9007199254740993', { n: new ExactNumber('9007199254740993') }, 'allow'],
    ['args.n == 9007199254740993', { n: 9007199254740992 }, 'ask'],
    ['args.n > 1', { n: 2, constructor: 'x' }, 'allow'],
    ['args.to.endsWith("@example.com") && args.from == user && agent == "docent"', { to: FIN, from: ANN }, 'allow'],
    ['!has(args.n) || args.n < 5', {}, 'allow'],
    ['!args.s.matches("^(a+)+$")', { s: `${'a'.repeat(60)}!` }, 'ask'],
  ])('%s', async (when, args, expected) => {
    expect(await decide([{ when, effect: 'allow' }], args)).toBe(expected);
  });
});

describe('agents', () => {
  test('each has its instruction, with the date, and its model, generation settings and tools', async () => {
    const support = {
      instruction: 'Be brief.',
      model: 'gemini-other',
      generation: { temperature: 0.2, thinkingLevel: 'low' },
      tools: 'orders/*',
    };
    const { as, model } = await startCompany({ config: { agents: { support } } });
    const replies = [await as(ANN).ask({ question: 'Hi', agent: 'Support' }), await as(ANN).ask('Hi')];
    expect(replies.map(({ body }) => body.events[0].modelVersion)).toEqual(['gemini-other', 'gemini-3.8-flash']);
    const [first, second] = model.requests;
    expect(first).toMatchObject({
      generationConfig: { temperature: 0.2, thinkingConfig: { thinkingLevel: 'LOW' } },
    });
    expect(JSON.stringify(first.systemInstruction)).toMatch(
      /Be brief.*Today is Tuesday, 2021-05-04.*Production orders/,
    );
    expect(JSON.stringify(first)).not.toMatch(/staging|wiki/i);
    expect(declaredIn(first)).toEqual(['orders_lookup', 'orders_refund']);

    expect(JSON.stringify(second.systemInstruction)).toMatch(/Production orders.*Staging orders/);
  });

  test('one that is not for a person looks like one that does not exist', async () => {
    const { as } = await startCompany();
    const [hidden, absent] = await Promise.all(
      ['support', 'nobody'].map((agent) => as(ANN).ask({ question: 'Hi', agent })),
    );
    expect(hidden).toEqual({ ...absent, status: 404 });
    for (const path of ['/apps/support/users/user/sessions', '/catalog?agent=support', '/info?agent=support'])
      expect((await as(ANN).send('GET', path)).status).toBe(404);
    expect((await as(OPS).send('GET', '/catalog?agent=support')).status).toBe(200);
    expect((await as(SAM).send('GET', '/info')).body.agents.map(({ name }) => name)).toEqual(['docent', 'support']);
  });

  test('sessions and state are per agent', async () => {
    const sam = (await startCompany()).as(SAM);
    const sessions = (agent) => `/apps/${agent}/users/user/sessions`;
    await sam.send('POST', `${sessions('support')}/one`, { state: { 'app:a': 1, 'user:b': 2 } });
    expect((await sam.send('GET', sessions('docent'))).body).toEqual([]);
    expect((await sam.send('POST', `${sessions('docent')}/one`)).body.state).toEqual({});
    expect((await sam.send('POST', `${sessions('support')}/two`)).body.state).toEqual({ 'app:a': 1, 'user:b': 2 });
    const events = (await sam.send('POST', '/run', runBody('one', 'Hi', { appName: 'support' }))).body;
    expect(events.at(-1).author).toBe('support');
    expect((await sam.session('one')).events).toEqual([]);
    expect((await sam.send('GET', sessions('support'))).body.map(({ id }) => id).sort()).toEqual(['one', 'two']);
  });
});

describe('whatever the rules are', () => {
  const TOOLS = [
    ...['orders', 'staging'].flatMap((server) => ['lookup', 'refund', 'purge'].map((tool) => [server, tool])),
    ['wiki', 'read'],
  ];
  const GROUPS = { support: [SAM], finance: [FIN, ANN] };
  const patterns = fc.array(
    fc
      .tuple(fc.constantFrom('*', 'orders', 'STAGING', 'wiki', '*ing'), fc.constantFrom('*', 'lookup', 'r*', 'purge'))
      .map((pair) => pair.join('/')),
    { minLength: 1, maxLength: 2 },
  );
  const people = fc.constantFrom(
    [SAM],
    ['group:finance'],
    ['*@example.com'],
    ['*', '!group:support'],
    ['group:finance', `!${ANN}`],
    undefined,
  );
  const rule = fc.record({
    tools: patterns,
    who: people,
    agents: fc.constantFrom(undefined, undefined, ['support']),
    when: fc.constantFrom(undefined, undefined, 'args.amount > 100', 'args.missing > 1'),
    effect: fc.constantFrom('allow', 'allow', 'deny', 'deny', 'ask'),
  });
  const agent = fc.record({ tools: fc.option(patterns, { nil: undefined }), who: people });
  const setups = fc.record({
    config: fc.record({
      rules: fc.array(rule, { maxLength: 5 }),
      agents: fc.record({ docent: agent, support: agent }),
    }),
    budget: fc.constantFrom('2', '32'),
    claim: fc.record({
      email: fc.constantFrom(ANN, SAM, FIN, BACKEND),
      user: fc.constantFrom(undefined, SAM, FIN),
      agent: fc.constantFrom('docent', 'support'),
    }),
  });

  const glob = (pattern, text) => new RegExp(`^${pattern.replaceAll('*', '.*')}$`, 'i').test(text);
  function isAmong(who, person) {
    const fits = (entry) =>
      entry.startsWith('group:') ? GROUPS[entry.slice(6)].includes(person) : glob(entry, person);
    return !who || (who.some(fits) && !who.some((entry) => entry.startsWith('!') && fits(entry.slice(1))));
  }
  /** A second reading of the manual: whether some call may be made, and whether the one with an amount of 500 may. */
  function reference({ rules, agents }, { email, user, agent }, name) {
    const person = email === BACKEND ? (user ?? email) : email;
    const fits = (tools) => !tools || tools.some((pattern) => glob(pattern, name));
    if (!isAmong(agents[agent].who, person) || !fits(agents[agent].tools)) return { isKnown: false, runs: false };
    const own = [
      ...rules.filter(
        (each) => fits(each.tools) && isAmong(each.who, person) && (each.agents?.includes(agent) ?? true),
      ),
      { effect: 'allow' },
    ];
    const upTo = (isLast) => own.slice(0, own.findIndex(isLast) + 1);
    return {
      isKnown: upTo(({ when }) => !when).some(({ effect }) => effect !== 'deny'),
      runs: upTo(({ when }) => when !== 'args.missing > 1').every(({ effect }) => effect !== 'deny'),
    };
  }

  const ARGS = { amount: 500 };
  const QUERY = 'lookup refund purge read orders staging wiki';
  const linkOf = (server, tool) => `link://${server}.${tool}`;

  // Each door gives what it shows, and has ways to call the tools with every approval that is the asker's to give.

  function httpDoor({ client, claim: { user: userId, agent } }) {
    const ask = async (body) => (await client.ask({ ...body, userId, agent })).body;
    return {
      show: async () => [
        (await client.send('GET', `/catalog?agent=${agent}`)).body,
        (await client.send('GET', `/catalog/search?agent=${agent}&q=${QUERY}`)).body.map?.(
          ({ server, tool }) => `${server}_${tool}`,
        ),
        await ask({ question: calling(['discover_mcp_servers', { query: QUERY }]) }),
      ],
      calls: {
        async ask(names) {
          const { sessionId, pending } = await ask({ question: calling(...names.map((name) => [name, ARGS])) });
          if (pending) await ask({ sessionId, approvals: Object.fromEntries(pending.map(({ id }) => [id, true])) });
        },
      },
    };
  }

  function libraryDoor({ docent, inTime, claim: { email, user: userId, agent } }) {
    const options = { caller: { id: email, email }, userId, agent };
    const orNothing = (work) => inTime(work).catch(() => []);
    const list = () => orNothing(() => docent.tools.list(options));
    const callOne = async (name) => {
      const { interrupt } = await orNothing(() => docent.tools.call(name, ARGS, options));
      if (interrupt) await inTime(() => docent.tools.call(name, ARGS, { ...options, approval: interrupt }));
    };
    return {
      list,
      show: async () => [await list(), await orNothing(() => docent.tools.search(QUERY, options))],
      calls: { library: (names) => Promise.all(names.map(callOne)) },
    };
  }

  function gatewayDoor({ client, claim: { agent } }) {
    const send = (method, params?) => rpc(client, method, params, `/apps/${agent}/mcp`);
    const callEach = (paramsOf) => (names) =>
      Promise.all(
        names.map(async (name) => {
          const { result } = await send('tools/call', paramsOf({ name, arguments: ARGS }));
          if (!result?._meta?.['docent/pending']) return;
          await decideCall(client, result);
          await send('tools/call', paramsOf({ name, arguments: ARGS }));
        }),
      );
    return {
      read: (uri) => send('resources/read', { uri }),
      show: () =>
        Promise.all([
          ...['tools/list', 'resources/list', 'resources/templates/list'].map((method) => send(method)),
          send('tools/call', { name: 'search_tools', arguments: { queries: [QUERY] } }),
        ]),
      calls: {
        byName: callEach((params) => params),
        callTool: callEach((params) => ({ name: 'call_tool', arguments: params })),
        callReadTool: callEach((params) => ({ name: 'call_read_tool', arguments: params })),
      },
    };
  }

  function a2aDoor({ client, claim: { agent } }) {
    const send = (text, more?) => a2aOf(client, `/apps/${agent}/a2a`).rpc('SendMessage', said(text, more));
    return {
      show: async () => [
        (await client.send('GET', `/apps/${agent}/.well-known/agent-card.json`)).body,
        await send(calling(['discover_mcp_servers', { query: QUERY }])),
      ],
      calls: {
        async a2a(names) {
          const { task } = (await send(calling(...names.map((name) => [name, ARGS])))).result ?? {};
          if (task?.status.state !== 'TASK_STATE_INPUT_REQUIRED') return;
          await send(
            wordsOf(task)
              .match(/(?<=")approve \w+/g)
              .join('\n'),
            { taskId: task.id },
          );
        },
      },
    };
  }

  test('nobody lists, finds or calls what they deny, by any route', async () => {
    const { startInstance, model, orders, staging, wiki } = await startCompany({ config: { groups: GROUPS } });
    const servers = { orders, staging, wiki };
    for (const [name, server] of Object.entries(servers)) {
      for (const tool of server.tools)
        tool.run = () => ({ content: [{ type: 'resource_link', name: 'link', uri: linkOf(name, tool.name) }] });
      server.intercept = ({ method, id, response }) =>
        method === 'resources/read' && sendJson(response, 200, { jsonrpc: '2.0', id, result: { contents: [] } });
    }
    const property = fc.asyncProperty(setups, async ({ config, budget, claim }) => {
      const instance = await startInstance(config, { DOCENT_TOOL_BUDGET: budget });
      const person = { ...instance, claim, client: instance.as(claim.email, claim.user) };
      const [library, gateway] = [libraryDoor(person), gatewayDoor(person)];
      const doors = [httpDoor(person), library, gateway, a2aDoor(person)];
      const verdicts = TOOLS.map(([server, tool]) => ({
        name: `${server}_${tool}`,
        server,
        tool,
        ...reference(config, claim, `${server}/${tool}`),
      }));
      const forgetRequests = () => {
        for (const each of [model, ...Object.values(servers)]) each.requests.length = 0;
      };
      const reached = (fits) =>
        verdicts.filter((each) => servers[each.server].requests.some((request) => fits(request, each)));

      forgetRequests();
      const shown = await Promise.all(doors.map(({ show }) => show()));
      const text = JSON.stringify([shown, model.requests]).replaceAll(QUERY, '');
      expect(verdicts.filter(({ name, isKnown }) => !isKnown && text.includes(name))).toEqual([]);
      for (const server of Object.keys(servers))
        if (!verdicts.some((each) => each.server === server && each.isKnown)) expect(text).not.toContain(`"${server}`);
      expect((await library.list()).map(({ name }) => name).sort()).toEqual(
        verdicts.flatMap(({ name, isKnown }) => (isKnown ? name : [])).sort(),
      );

      const permitted = verdicts.filter(({ runs }) => runs);
      for (const [route, callAll] of doors.flatMap(({ calls }) => Object.entries(calls))) {
        forgetRequests();
        await callAll(verdicts.map(({ name }) => name));
        const ran = reached(({ method, params }, { tool }) => method === 'tools/call' && params.name === tool);
        expect(permitted, route).toEqual(expect.arrayContaining(ran));
        // Above the budget, a turn has only the tools that its question mounted.
        const isPartial = budget === '2' && ['ask', 'a2a'].includes(route);
        if (route === 'callReadTool') expect(ran.filter(({ tool }) => !['lookup', 'read'].includes(tool))).toEqual([]);
        else if (!isPartial) expect(ran, route).toEqual(permitted);
      }

      // The store still has the links that earlier runs gave, to other people and under other rules.
      await Promise.all(verdicts.map(({ server, tool }) => gateway.read(linkOf(server, tool))));
      expect(reached(({ params }, { server, tool }) => params.uri === linkOf(server, tool))).toEqual(permitted);
    });
    await fc.assert(property, { seed: 14, numRuns: 40 });
  }, 240_000);
});

describe("a second registry entry for a server's address", () => {
  async function withTwin(rules: object[], { ending = '', displayName = 'handbook', env = {} } = {}) {
    const { registry, wiki, startInstance } = await startCompany();
    registry.register({ serviceId: 'handbook', displayName, url: wiki.url + ending });
    const { as } = await startInstance({ servers: {}, agents: {}, rules }, env);
    return (await rpc(as(ANN), 'tools/list')).result.tools
      .map(({ name }) => name)
      .filter((name) => /_read$/.test(name));
  }
  const denial = { tools: 'wiki/read', effect: 'deny' };

  test.each(['', '?x=1'])('keeps to the rules that restrict the first (%s)', async (ending) => {
    expect(await withTwin([], { ending })).toEqual(['handbook_read', 'wiki_read']);
    expect(await withTwin([denial], { ending })).toEqual([]);
  });

  test('neither gains what the first is allowed, nor takes that away', async () => {
    const rules = [
      { tools: 'wiki/*', effect: 'allow' },
      { tools: '*', effect: 'deny' },
    ];
    expect(await withTwin(rules)).toEqual(['wiki_read']);
  });

  test('does not escape by a display name that an earlier rule allows', async () => {
    expect(await withTwin([{ tools: 'public/*', effect: 'allow' }, denial], { displayName: 'public' })).toEqual([]);
  });

  test('restricts nothing once it is denied as a server', async () => {
    const env = { DOCENT_DENY_SERVERS: 'handbook' };
    expect(await withTwin([{ tools: 'handbook/*', effect: 'deny' }], { env })).toEqual(['wiki_read']);
  });
});

describe("the file's servers", () => {
  const alone = { agents: {}, rules: [] };

  test.each([401, 404])('a per-user one is found under /mcp, if its own address gives %i', async (status) => {
    const hr = await owned(
      startMcpServer({
        tools: [{ name: 'me' }],
        intercept({ path, headers, response }) {
          const refusal = path === '/hr/mcp' ? !headers.authorization && 401 : headers.authorization ? 404 : status;
          return Boolean(refusal) && (sendJson(response, refusal, {}) ?? true);
        },
      }),
    );
    const { as } = await startCompany({
      config: { ...alone, servers: { hr: { url: `${hr.origin}/hr`, auth: { type: 'user' } } } },
    });
    const { body } = await as(ANN).ask({ question: calling('hr_connect'), credentials: { hr: 'token-of-ann' } });
    expect(body.answer).toContain('hr_me');
  });

  test('one at the address of MCP_SERVER_URL is not reported as missing', async () => {
    const { startInstance, orders } = await startCompany();
    const { as } = await startInstance({}, { MCP_SERVER_URL: orders.url });
    expect((await as(OPS).send('GET', '/catalog')).body.problems).toEqual([]);
  });

  test("in search mode, they do not crowd out the registry's", async () => {
    const { startInstance, orders } = await startCompany();
    const servers = Object.fromEntries(
      [...'abcde'].map((name) => [name, { url: `${orders.url}?${name}`, description: 'Orders of the shop' }]),
    );
    const { as } = await startInstance({ ...alone, servers }, { DOCENT_DISCOVERY: 'search' });
    const { body } = await as(ANN).ask(calling(['discover_mcp_servers', { queries: ['read the wiki'] }]));
    expect(body.answer).toContain('wiki_read');
  });
});
