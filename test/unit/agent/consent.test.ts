import { describe, expect, test } from 'vitest';
import { startCredentialService } from '../../../infra/local/credential-service.ts';
import { startRegistry } from '../../../infra/local/registry.ts';
import { httpFetch } from '../../../shared/http/index.ts';
import { MINUTE } from '../../../shared/platform/index.ts';
import { startMcpServer } from '../../support/mcp-server.ts';
import { a2aOf, codeIn, wordsOf } from '../a2a/support.ts';
import * as gateway from '../gateway/support.ts';
import { owned, startWorld } from './harness.ts';

const PROVIDER = 'projects/test/locations/us-west1/authProviders/mail';

async function consentWorld() {
  const credentials = await owned(startCredentialService({ principalOf: () => 'agent' }));
  const whoAmI = (_, { headers }) => `inbox of ${credentials.userOf(headers.authorization)}`;
  const mail = await owned(
    startMcpServer({
      tools: [
        { name: 'read', annotations: { readOnlyHint: true }, run: whoAmI },
        { name: 'send', run: whoAmI },
      ],
    }),
  );
  const registry = await owned(startRegistry());
  const urn = registry.register({
    serviceId: 'mail',
    displayName: 'mail',
    description: 'Mail.',
    url: mail.url,
    location: 'us-west1',
  });
  registry.bind(urn, { provider: PROVIDER, scopes: ['read'], continueUri: 'http://localhost/consent' });
  const env = {
    ...registry.env,
    ...credentials.env,
    MCP_SERVER_URL: undefined,
    DOCENT_TRUSTED_ORIGINS: mail.origin,
    DOCENT_REGISTRY_SCOPES: 'us-west1',
  };
  return { ...(await startWorld({ env })), mail };
}

/** Does what the browser does on the consent page, and gives the address at which it lands. */
async function decide({ url }, decision = 'allow') {
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  return (await httpFetch(url, { method: 'POST', headers, body: `decision=${decision}` })).headers.get('location');
}

test('a turn pauses for consent once, resumes on another instance, and serves only that user', async () => {
  const { agent, startInstance, mail, model, logs } = await consentWorld();
  const { sessionId, pending } = (await agent.ask('Call mail_read mail_read')).body;
  expect(pending).toMatchObject([{ type: 'consent', server: 'mail' }]);
  expect(mail.calls()).toEqual([]);

  const consents = { [pending[0].id]: await decide(pending[0]) };
  const other = await startInstance();
  const { answer } = (await other.ask({ sessionId, consents })).body;
  expect(JSON.parse(answer)).toEqual(Array(2).fill({ output: expect.stringMatching(/^inbox of (?!undefined)/) }));

  expect((await other.ask({ sessionId, consents })).status).toBe(400);
  expect((await other.ask({ question: 'Call mail_read', userId: 'someone-else' })).body.pending).toHaveLength(1);
  expect((await agent.ask('Call mail_read')).body.answer).toContain('inbox of');

  const { token } = /Bearer (?<token>.+)/.exec(mail.calls()[0].headers.authorization).groups;
  const elsewhere = JSON.stringify([model.requests, logs]);
  for (const secret of [new URL(pending[0].url).pathname, token]) expect(elsewhere).not.toContain(secret);
});

test('over A2A, a consent is AUTH_REQUIRED, which an approval does not answer', async () => {
  const a2a = a2aOf((await consentWorld()).agent);
  const paused = await a2a.send('Call mail_read');
  expect(paused.status.state).toBe('TASK_STATE_AUTH_REQUIRED');
  const [code, taskId] = [codeIn(paused), paused.id];
  expect((await a2a.send(`approve ${code}`, { taskId })).status).toEqual(paused.status);
  const landed = await decide({ url: /Open (\S+)/.exec(wordsOf(paused))[1] });
  expect(wordsOf(await a2a.send(`consent ${code} ${landed}`, { taskId }))).toContain('inbox of');
  const body = JSON.stringify(await a2a.get(taskId));
  expect(body).toContain('inbox of');
  expect(body).not.toContain(landed);
});

describe('through the gateway', () => {
  const waiting = async (client) => (await client.send('GET', '/consents')).body.consents;
  async function consentOnPage(client) {
    const [consent] = await waiting(client);
    return client.send('POST', `/consents/${consent.id}`, { returnUrl: await decide(consent) });
  }

  test.each(['auto', 'legacy'] as const)(
    'a %s client approves, opens the page, and its write runs once',
    async (mode) => {
      const { agent, startInstance, mail } = await consentWorld();
      const other = await startInstance();
      const asked = [];
      let consenting: Promise<unknown>;
      const client = await gateway.connect(agent, mode, (question) => {
        asked.push(question);
        // A client says yes once it has opened the page, and does not wait for the user.
        if (question.url) consenting = consentOnPage(other);
        return question.url ? { action: 'accept' } : { action: 'accept', content: {} };
      });
      expect((await client.callTool({ name: 'mail_send' })).content[0].text).toMatch(/^inbox of (?!undefined)/);
      expect(await consenting).toMatchObject({ status: 200 });
      expect(asked).toMatchObject([{ mode: 'form' }, { mode: 'url', url: expect.stringContaining('/#approvals=') }]);
      expect(mail.calls()).toHaveLength(1);
    },
  );

  test.each(['auto', 'legacy'] as const)("a %s client's no is a refusal, and is on record", async (mode) => {
    const { startInstance, mail } = await consentWorld();
    const audit = [];
    const agent = await startInstance({}, { auditSink: (record) => audit.push(record) });
    const client = await gateway.connect(agent, mode, () => ({ action: 'decline' }));
    expect(await client.callTool({ name: 'mail_read' })).toMatchObject({
      content: [{ text: expect.stringContaining('the user declined') }],
      _meta: { 'docent/outcome': 'not-run' },
    });
    expect(audit).toContainEqual(expect.objectContaining({ event: 'consent', server: 'mail', decision: 'declined' }));
    expect([await waiting(agent), mail.calls()]).toEqual([[], []]);
  });

  test.each(['auto', 'legacy'] as const)(
    "a %s client's no holds although the user has a token by then",
    async (mode) => {
      const { agent, mail } = await consentWorld();
      const client = await gateway.connect(agent, mode, async ({ url }) => {
        if (!url) return { action: 'accept', content: {} };
        await consentOnPage(agent);
        return { action: 'decline' };
      });
      expect((await client.callTool({ name: 'mail_send' })).content[0].text).toContain('the user declined');
      expect(mail.calls()).toEqual([]);
    },
  );

  test('any other client gets a link to a request, which erasure takes away', async () => {
    const { agent } = await consentWorld();
    const { _meta } = await gateway.call(agent, 'mail_read');
    expect(await waiting(agent)).toMatchObject([{ id: _meta['docent/pending'].id, server: 'mail' }]);
    await agent.send('DELETE', '/users/user');
    expect(await waiting(agent)).toEqual([]);
    await gateway.call(agent, 'mail_read');
    await consentOnPage(agent);
    expect((await gateway.call(agent, 'mail_read')).content[0].text).toContain('inbox of');
  });
});

test("one user's return from the consent page is of no use to another", async () => {
  const { agent, mail } = await consentWorld();
  const [victim, other] = await Promise.all(
    ['victim', 'other'].map(async (userId) => (await agent.ask({ question: 'Call mail_read', userId })).body),
  );
  const consents = { [other.pending[0].id]: await decide(victim.pending[0]) };
  const { body } = await agent.ask({ sessionId: other.sessionId, userId: 'other', consents });
  expect(body).toMatchObject({ warning: expect.any(String), pending: [{ type: 'consent' }] });
  expect(mail.calls()).toEqual([]);
});

test('a request for consent expires, and is then put afresh', async () => {
  const { agent, advance, mail } = await consentWorld();
  const { sessionId, pending } = (await agent.ask('Call mail_read')).body;
  const consents = { [pending[0].id]: await decide(pending[0]) };
  advance(11 * MINUTE);
  const { body } = await agent.ask({ sessionId, consents });
  expect(body.warning).toContain('expired');
  expect(body.pending[0].url).not.toBe(pending[0].url);
  expect(mail.calls()).toEqual([]);
});

test.each([
  ['on the consent page', (request) => decide(request, 'deny'), 'refused'],
  ['in the client', () => null, 'declined'],
])('the model is told of a refusal %s', async (_, answer, word) => {
  const { agent } = await consentWorld();
  const { sessionId, pending } = (await agent.ask('Call mail_read')).body;
  expect(
    (await agent.ask({ sessionId, consents: { [pending[0].id]: await answer(pending[0]) } })).body.answer,
  ).toContain(word);
});

test('a call that needs both is approved once, then consented to, and runs once', async () => {
  const { agent, mail } = await consentWorld();
  const { sessionId, pending: approvals } = (await agent.ask('Call mail_send')).body;
  const { pending } = (await agent.ask({ sessionId, approvals: { [approvals[0].id]: true } })).body;
  const { body } = await agent.ask({ sessionId, consents: { [pending[0].id]: await decide(pending[0]) } });
  expect(body.answer).toContain('inbox of');
  expect(mail.calls()).toHaveLength(1);
});

test('a consent is no approval, if the rules have come to ask for one meanwhile', async () => {
  const { agent, startInstance, mail } = await consentWorld();
  const { sessionId, pending } = (await agent.ask('Call mail_read')).body;
  const stricter = await startInstance({ DOCENT_TOOL_POLICY: '*/read=ask' });
  const { body } = await stricter.ask({ sessionId, consents: { [pending[0].id]: await decide(pending[0]) } });
  expect(body.pending).toMatchObject([{ type: 'approval' }]);
  expect(mail.calls()).toEqual([]);
});

test('a wrong address leaves the request open for the right one', async () => {
  const { agent, mail } = await consentWorld();
  const { sessionId, pending } = (await agent.ask('Call mail_read')).body;
  const answer = async (address) => (await agent.ask({ sessionId, consents: { [pending[0].id]: address } })).body;
  expect(await answer('http://localhost/elsewhere')).toMatchObject({ warning: expect.any(String), pending });
  expect(mail.calls()).toEqual([]);
  expect((await answer(await decide(pending[0]))).answer).toContain('inbox of');
});

describe('a card left in an older conversation', () => {
  async function twoCards(decision) {
    const world = await consentWorld();
    const { agent } = world;
    const answer = async ({ sessionId, pending: [card] }, how) =>
      (await agent.ask({ sessionId, consents: { [card.id]: await decide(card, how) } })).body;
    const older = (await agent.ask('Call mail_read')).body;
    const other = await world.startInstance();
    await answer((await agent.ask('Call mail_read')).body, 'allow');
    await other.ask('Call mail_read');
    return { ...world, other, reply: await answer(older, decision) };
  }

  test('gives a new token, which every instance then uses', async () => {
    const { reply, agent, other } = await twoCards('allow');
    for (const { answer } of [
      reply,
      (await agent.ask('Call mail_read')).body,
      (await other.ask('Call mail_read')).body,
    ])
      expect(answer).toMatch(/inbox of (?!undefined)/);
  });

  test('does not run its call if the user denies it', async () => {
    const { reply, mail } = await twoCards('deny');
    expect(reply.answer).toContain('refused');
    expect(mail.calls()).toHaveLength(2);
  });
});
