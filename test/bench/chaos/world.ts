// Three agent processes on Google's Firestore emulator, with a model, an MCP server and a network that misbehave on cue.

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startIssuer } from '../../../infra/local/issuer.ts';
import { serveOnLoopback } from '../../../infra/local/loopback.ts';
import { startRegistry } from '../../../infra/local/registry.ts';
import { httpFetch, pathOf } from '../../../shared/http/index.ts';
import { ExactNumber, hashId } from '../../../shared/platform/index.ts';
import { startFirestoreEmulator } from '../../support/firestore-emulator.ts';
import { FIRESTORE_DOWN } from '../../support/firestore-stand-in.ts';
import { launchBundle } from '../../support/function-process.ts';
import { startMcpServer } from '../../support/mcp-server.ts';
import { startScriptedModel } from '../../support/scripted-model.ts';

const AUDIENCE = 'https://agent.example.com';
export const CALLERS = ['one@example.com', 'two@example.com'];

/** Every text of a conversation carries tickets such as `c3-t17`, which name the conversation and the turn. */
export const conversationsIn = (value: unknown) => new Set(JSON.stringify(value).match(/\bc\d+(?=-t\d)/g));
export const priceOf = (ticket: string) => hashId(ticket).slice(0, 8);

/** Nineteen digits, of which a JavaScript number would change the last. */
const longNumber = (...seed: string[]) => `7${String(BigInt(`0x${hashId(...seed)}`)).slice(-17)}1`;
export const accountOf = (ticket: string) => longNumber('account', ticket);
export const receiptOf = (ticket: string) => longNumber('receipt', ticket);

const LEASE_MS = 4000;
/** Longer than the store's own retries, and shorter than the least that a lease has left. */
const OUTAGE_MS = 1300;

export async function startWorld(seed: string) {
  const faults = {
    'instances killed': 0,
    'server restarts': 0,
    '429s': 0,
    'time-outs': 0,
    'Firestore outages': 0,
    'lost commit replies': 0,
  };
  const seen = { changedNumbers: 0, leaksOfServerState: 0 };
  /** The tickets whose receipts have reached an agent, and may therefore never be lost. */
  const receipts = new Set<string>();
  /** What the server remembers in each of its sessions: the last ticket that it was asked about. */
  const lastTickets = new Map<string, string>();
  /** How often each ticket has been paid: the side effect that must not repeat. */
  const payments = new Map<string, number>();
  /** Which instance is serving each ticket, so that a kill can hit it at the worst moment. */
  const serving = new Map<string, { index: number; payer: unknown }>();
  const rolls = new Map<string, number>();
  let mixedRequests = 0;
  let isCalm = false;

  /** The same seed gives each ticket the same run of numbers from 0 to 1, in whatever order the turns interleave. */
  function roll(ticket: string, purpose: string) {
    const key = `${ticket} ${purpose}`;
    rolls.set(key, (rolls.get(key) ?? 0) + 1);
    return Number.parseInt(hashId(seed, key, String(rolls.get(key))).slice(0, 8), 16) / 2 ** 32;
  }

  function strikes(fault: keyof typeof faults, ticket: string, chance: number) {
    const hit = !isCalm && roll(ticket, fault) < chance;
    if (hit) faults[fault]++;
    return hit;
  }

  async function maybeKill(ticket: string, chance: number) {
    if (!strikes('instances killed', ticket, chance)) return;
    const index = serving.get(ticket)?.index ?? 0;
    const stopped = agents[index].then((agent) => agent.stop());
    agents[index] = stopped.then(launchAgent);
    await stopped;
  }

  const model = await startScriptedModel(async (request, _, signal) => {
    if (conversationsIn(request).size > 1) mixedRequests++;
    const [{ text, functionResponse }] = request.contents.at(-1).parts;
    const ticket = JSON.stringify(request.contents)
      .match(/c\d+-t\d+/g)
      .at(-1);
    if (strikes('429s', ticket, 0.06)) return { status: 429 };
    if (strikes('time-outs', ticket, 0.015)) await once(signal, 'abort');
    await maybeKill(ticket, 0.012);
    model.requests.length = 0;
    // The stand-in writes it as a number in a whole reply, and as a string in a streamed one.
    const account = new ExactNumber(accountOf(ticket));
    if (text) return [{ functionCall: { name: `shop_${text.split(' ')[0]}`, args: { ticket, account } } }];
    const { output, error } = functionResponse.response;
    if (error) return [{ text: `Failed: ${error}` }];
    if (!JSON.stringify(output).includes(receiptOf(ticket))) seen.changedNumbers++;
    if (functionResponse.name === 'shop_pay') receipts.add(ticket);
    return [{ text: JSON.parse(output).words }];
  });

  async function misbehave(ticket: string, { response }) {
    if (strikes('server restarts', ticket, 0.02)) await restartServer();
    else if (strikes('429s', ticket, 0.02) && !payments.has(ticket)) response.writeHead(429).end();
    else if (strikes('time-outs', ticket, 0.015)) await once(response, 'close');
  }

  function serve(ticket: string, { text, headers }, words: string) {
    const session = headers['mcp-session-id'];
    if (!text.includes(`"account":${accountOf(ticket)}`)) seen.changedNumbers++;
    if (conversationsIn([ticket, lastTickets.get(session)]).size > 1) seen.leaksOfServerState++;
    const structuredContent = { before: lastTickets.get(session), words, number: new ExactNumber(receiptOf(ticket)) };
    lastTickets.set(session, ticket);
    return { content: [], structuredContent };
  }

  /** A receipt that is in flight when its sender or its receiver dies cannot be saved by anyone. */
  async function watchReceipt(ticket: string, response) {
    const { index, payer } = serving.get(ticket);
    const payee = response.socket?.server;
    await once(response, 'finish');
    await sleep(LEASE_MS);
    if (agents[index] === payer && payee?.listening) receipts.add(ticket);
  }

  const inputSchema = { type: 'object', properties: { ticket: { type: 'string' }, account: { type: 'integer' } } };
  const tools = [
    {
      name: 'price',
      inputSchema,
      annotations: { readOnlyHint: true },
      async run({ ticket }, request) {
        await misbehave(ticket, request);
        return serve(ticket, request, `${ticket} costs ${priceOf(ticket)}`);
      },
    },
    {
      name: 'pay',
      inputSchema,
      async run({ ticket }, request) {
        payments.set(ticket, (payments.get(ticket) ?? 0) + 1);
        watchReceipt(ticket, request.response).catch(() => {});
        await maybeKill(ticket, 0.1);
        await misbehave(ticket, request);
        return serve(ticket, request, `${ticket} is paid`);
      },
    },
  ];
  let server = startMcpServer({ tools, sessions: true });
  const { url, origin } = await server;
  function restartServer() {
    server = server
      .then((old) => old.close())
      .then(() => startMcpServer({ tools, sessions: true, port: Number(new URL(url).port) }));
    return server;
  }

  const [emulator, issuer, registry] = await Promise.all([startFirestoreEmulator(), startIssuer(), startRegistry()]);
  registry.register({ serviceId: 'shop', displayName: 'shop', description: 'Prices and payments.', url });
  let outageEnd = 0;
  const network = await serveOnLoopback(async (request) => {
    const body = await request.text();
    const ticket = pathOf(request).endsWith(':commit') && body.match(/c\d+-t\d+/g)?.at(-1);
    // Most outages begin at the worst moment: the commit of a receipt.
    const chance = body.includes('is paid') ? 0.03 : 0.002;
    if (ticket && Date.now() > outageEnd + LEASE_MS && strikes('Firestore outages', ticket, chance))
      outageEnd = Date.now() + OUTAGE_MS;
    if (Date.now() < outageEnd) return FIRESTORE_DOWN();
    const headers = { authorization: 'Bearer owner', 'content-type': 'application/json' };
    const reply = await httpFetch(emulator.url + pathOf(request), { method: 'POST', headers, body });
    const text = await reply.text();
    return ticket && strikes('lost commit replies', ticket, 0.02)
      ? FIRESTORE_DOWN()
      : new Response(text, { status: reply.status });
  });
  const env = {
    ...emulator.env,
    FIRESTORE_EMULATOR_HOST: new URL(network.url).host,
    ...registry.env,
    ...model.env,
    ...issuer.verifierEnv,
    ...(await issuer.metadataEnv('agent@example.com')),
    DOCENT_SERVICE_URL: AUDIENCE,
    DOCENT_ALLOWED_CALLERS: CALLERS.join(),
    DOCENT_TRUSTED_ORIGINS: origin,
    DOCENT_LEASE_TTL: `${LEASE_MS}ms`,
    DOCENT_MODEL_TIMEOUT: '2s',
    DOCENT_TURN_TIMEOUT: '8s',
  };
  const launchAgent = () => launchBundle('agent', env);
  const agents = [launchAgent(), launchAgent(), launchAgent()];

  return {
    faults,
    payments,
    receipts,
    seen,
    roll,
    refusedHistories: model.refusals,
    mixedRequests: () => mixedRequests,
    async calm() {
      isCalm = true;
      await sleep(LEASE_MS);
    },
    tokenOf: (email: string) => issuer.idToken({ email, audience: AUDIENCE }),
    async instanceFor(ticket: string) {
      const index = Math.floor(roll(ticket, 'instance') * agents.length);
      serving.set(ticket, { index, payer: agents[index] });
      return (await agents[index]).url;
    },
    async close() {
      await Promise.all(agents.map(async (agent) => (await agent).stop()));
      await Promise.all([network, emulator, issuer, registry, model, await server].map((part) => part.close()));
    },
  };
}

export type World = Awaited<ReturnType<typeof startWorld>>;
