import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { copyJson, ExactNumber, parseJson, stringifyJson } from '../../../shared/platform/index.ts';
import { checkArguments } from '../../../shared/tools/arguments.ts';
import { startMcpServer } from '../../support/mcp-server.ts';
import { faultIn, parametersOf } from '../../support/schemas.ts';
import { call, owned, runBody, SESSIONS, startWorld } from './harness.ts';

const ID = '7310582946113572869';
const AMOUNT = '12345678901234.123456789';

describe('JSON', () => {
  test('keeps the digits of every number, and is otherwise read as the platform reads it', () => {
    const digits = fc.stringMatching(/^-?[1-9]\d{16,30}(\.\d{0,20}[1-9])?$/);
    const number = fc.oneof(
      digits,
      fc.constantFrom('1e400', '-2.5E-999', '9007199254740993', '0.10000000000000000001'),
    );
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        number.map((each) => new ExactNumber(each)),
        fc.tuple(fc.constantFrom('', '"', '\\', '\\":', '['), number).map((pieces) => pieces.join('')),
        fc.oneof(fc.integer(), fc.double({ min: 1e-9, max: 1e9, noNaN: true }), fc.string(), fc.constant(null)),
        fc.array(tie('value')),
        fc.dictionary(fc.oneof(number, fc.constantFrom('a', '__proto__', 'digits')), tie('value'), {
          noNullPrototype: true,
        }),
      ),
    }));
    fc.assert(
      fc.property(value, fc.constantFrom(undefined, 2), (original, indent) => {
        const text = stringifyJson(original, undefined, indent);
        expect(stringifyJson(parseJson(text), undefined, indent)).toBe(text);
        const rounded = JSON.stringify(JSON.parse(text), (_, each) => (typeof each === 'number' ? 0 : each));
        expect(
          stringifyJson(original, (_, each) =>
            typeof each === 'number' || /^number-/.test(each?.slice?.(0, 7)) ? 0 : each,
          ),
        ).toBe(rounded);
      }),
    );
  });

  test.each([`{${ID}: 1, "a": ${ID}}`, `[0${ID}]`, `[${ID}.]`, `[${ID} ${ID}]`, `["${ID}, ${ID}]`])(
    '%s is refused',
    (text) => {
      expect(() => parseJson(text)).toThrow(SyntaxError);
    },
  );

  test("a program's bigint is a number", () => {
    expect(stringifyJson(copyJson({ large: BigInt(ID), small: 7n }))).toBe(`{"large":${ID},"small":7}`);
  });
});

describe('a number', () => {
  const inputSchema = {
    type: 'object',
    properties: {
      id: { $ref: '#/$defs/id' },
      amount: { type: 'number' },
      label: { type: 'string' },
      ids: { type: 'array', items: { anyOf: [{ type: 'integer' }, { type: 'null' }] } },
    },
    $defs: { id: { type: 'integer', minimum: 0 } },
  };

  /** The model's first reply has these arguments, to the letter. The server answers with what it was sent. */
  async function relay(argsText: string, { streaming = false, sse = false } = {}) {
    const bodies: string[] = [];
    const intercept = ({ method, id, text, response }) => {
      if (method !== 'tools/call') return false;
      const [, args] = /"arguments":(\{.*?\})/.exec(text);
      bodies.push(args);
      const reply = `{"jsonrpc":"2.0","id":${id},"result":{"content":[],"structuredContent":${args}}}`;
      response.writeHead(200, { 'content-type': sse ? 'text/event-stream' : 'application/json' });
      return Boolean(response.end(sse ? `data: ${reply}\n\n` : reply));
    };
    const server = await owned(startMcpServer({ tools: [{ name: 'refund', inputSchema }], intercept }));
    const part = `{"functionCall":{"name":"refund","args":${argsText}},"thoughtSignature":"skip_thought_signature_validator"}`;
    const raw = `{"candidates":[{"content":{"parts":[${part}]},"finishReason":"STOP"}]}`;
    const script = (_, index) => (index === 0 ? { raw: streaming ? `data: ${raw}\n\n` : raw } : [{ text: 'Done.' }]);
    const world = await startWorld({ script, env: { MCP_SERVER_URL: server.url } });
    const sessionId = await world.agent.newSession();
    const shown = await (
      await world.agent.open('POST', '/run_sse', runBody(sessionId, 'Refund', { streaming }))
    ).text();
    const [, id] = /"longRunningToolIds":\["(.+?)"/.exec(shown) ?? [];
    const other = await world.startInstance();
    if (id) await other.ask({ sessionId, approvals: { [id]: true } });
    const stored = await (await other.open('GET', `${SESSIONS}/${sessionId}`)).text();
    return {
      shown,
      bodies,
      stored,
      told: world.model.requests.at(-1).contents.at(-1).parts[0].functionResponse.response,
    };
  }

  test.each([{}, { streaming: true, sse: true }])(
    'keeps every digit from model to approval, store, server and back (%j)',
    async (how) => {
      const args = `{"id":${ID},"amount":${AMOUNT}}`;
      const { shown, bodies, stored, told } = await relay(args, how);
      expect(shown.split('originalFunctionCall')[1]).toContain(args);
      expect(bodies).toEqual([args]);
      expect(told).toEqual({ output: args, note: expect.stringContaining('as a string') });
      expect(stored).toContain(`"args":${args}`);
    },
  );

  test('that is given as a string, where only a number will do, is approved and sent as that number', async () => {
    const { shown, bodies } = await relay(`{"id":"${ID}","label":"${ID}","ids":["-${ID}","5",null]}`);
    const args = `{"id":${ID},"label":"${ID}","ids":[-${ID},5,null]}`;
    expect(shown.split('originalFunctionCall')[1]).toContain(args);
    expect(bodies).toEqual([args]);
  });

  test("that the model's API has rounded is not sent as an integer", async () => {
    const { bodies, told } = await relay('{"id":7.3105829461135729e+18}');
    expect([bodies, told.error]).toEqual([[], expect.stringContaining('Give all of its digits, as a string')]);
  });

  test('in state and in an imported conversation is kept', async () => {
    const { agent } = await startWorld();
    const part = stringifyJson(call('look_up', { item: new ExactNumber(ID) }));
    const body = `{"state":{"own":${ID},"user:a":${AMOUNT}},"events":[{"timestamp":1735689600.123456789,"content":{"parts":[${part}]}}]}`;
    await agent.send('POST', `${SESSIONS}/one`, body);
    const text = await (await agent.open('PATCH', `${SESSIONS}/one`, '{"stateDelta":{"app:b":1e400}}')).text();
    for (const piece of [`"own":${ID}`, `"user:a":${AMOUNT}`, '"app:b":1e400', `"item":${ID}`])
      expect(text).toContain(piece);
  });

  test.each([
    [
      '{"oneOf":[{"properties":{"op":{"const":"add"},"v":{"type":"number"}}},{"properties":{"op":{"const":"set"}}}]}',
      '{"op":"set","v":"1.10"}',
      '{"op":"set","v":"1.10"}',
    ],
    [
      '{"patternProperties":{"^s":{"type":"string"}},"additionalProperties":{"type":"integer"}}',
      '{"s":"123","a/é":"45"}',
      '{"s":"123","a/é":45}',
    ],
    ['{"anyOf":[{"type":"integer"},{"enum":["me"]}]}', `"${ID}"`, ID],
    ['{"uniqueItems":true,"items":{"type":"integer"}}', `["${ID}",7310582946113572870]`, `[${ID},7310582946113572870]`],
    ['{"uniqueItems":true}', `[${ID},${ID}]`, undefined],
    [`{"oneOf":[{"const":${ID}},{"const":7310582946113572870}]}`, ID, ID],
    [`{"const":${ID}}`, '7310582946113572870', undefined],
    ['{"oneOf":[{"$ref":"#/components/Cat"},{"$ref":"#/components/Dog"}]}', '"7"', '"7"'],
  ])('under %s, given as %s, is sent as %s', (schema, given, sent) => {
    const tool = { name: 'a', inputSchema: parseJson(`{"properties":{"x":${schema}}}`) };
    const { args } = checkArguments(tool, parseJson(`{"x":${given}}`), 'a');
    expect(stringifyJson(args?.x)).toBe(sent);
  });

  test('reaches a function as an exact id, or as a fraction to compute with', async () => {
    const tools = [
      { name: 'f', description: '', inputSchema: {}, readOnly: true, run: ({ id, x }) => `${id} ${x + 1}` },
    ];
    const { docent } = (await startWorld({ extensions: { tools } })).agent;
    const { result } = await docent.tools.call('f', parseJson(`{"id":${ID},"x":0.10000000000000001}`));
    expect(result.content[0].text).toBe(`${ID} 1.1`);
  });

  test("among a schema's allowed values reaches the model, and passes the check", () => {
    const tool = { name: 'a', inputSchema: parseJson(`{"properties":{"id":{"enum":[${ID},5]}}}`) };
    expect(parametersOf(tool).properties.id).toEqual({ type: 'number', description: `(one of: [${ID},5])` });
    expect([faultIn(tool, { id: ID }), faultIn(tool, { id: 6 })]).toEqual([undefined, expect.any(String)]);
  });
});

test('digits stay a string where the option that was meant needs one', () => {
  const check = (value: object, given: unknown) =>
    checkArguments({ name: 'tool', inputSchema: { type: 'object', properties: { value } } }, { value: given }, 'user');
  const option = (kind: string, type: string) => ({
    properties: { kind: { const: kind }, id: { type }, n: { type: 'integer' } },
  });
  const either = { anyOf: [option('a', 'string'), option('b', 'integer')] };
  expect(stringifyJson(check(either, { kind: 'a', id: '12', n: '9007199254740993' }).args)).toBe(
    '{"value":{"kind":"a","id":"12","n":9007199254740993}}',
  );
  expect(check({ type: 'string', enum: ['1', '2'] }, '3').fault).not.toContain('number');
});
