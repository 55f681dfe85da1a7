import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { approvalAnswer, pendingOf, textOf } from '../../../shared/agent/protocol.ts';
import { httpFetch } from '../../../shared/http/index.ts';
import { accountOf, CALLERS, conversationsIn, priceOf, receiptOf, type World } from './world.ts';

const MAX_TRIES = 200;

/** One client's conversation. It retries as a careful client would, and remembers all that it was told. */
export class Conversation {
  readonly tally = { answered: 0, 'reported a failure': 0, 'of which outcome unknown': 0, 'refused as busy': 0 };
  readonly #acknowledged = [];
  readonly #world: World;
  readonly #name: string;
  readonly #caller: string;
  readonly #ids: { appName: string; userId: string; sessionId: string };
  #wrong = 0;
  #isStuck = false;

  constructor(world: World, number: number) {
    this.#world = world;
    this.#name = `c${number}`;
    this.#caller = CALLERS[number % 2];
    // Neighbours differ only in their caller, or only in their user id.
    this.#ids = { appName: 'docent', userId: `user-${(number >> 1) % 2}`, sessionId: `session-${number >> 2}` };
  }

  /** With a new token each time, since a long run outlasts one. */
  get #headers() {
    return { authorization: `Bearer ${this.#world.tokenOf(this.#caller)}`, 'content-type': 'application/json' };
  }

  async start() {
    await this.#session('POST');
  }

  async takeTurn(number: number) {
    const ticket = `${this.#name}-t${number}`;
    const kind = this.#world.roll(ticket, 'kind');
    if (kind < 0.3) return this.#pay(ticket, kind < 0.25);
    // Now and then a second tab asks in the same session at the same moment.
    const rival = kind > 0.9 ? [`${ticket}00000`] : [];
    await Promise.all([ticket, ...rival].map((one) => this.#price(one)));
  }

  /** With the faults over: reads the session back, and sees that it still takes a question. */
  async audit() {
    const isUsable = !this.#isStuck && (await this.#price(`${this.#name}-t0`));
    const text = await this.#session('GET');
    const { events = [] } = JSON.parse(text);
    const receipts = [...this.#world.receipts].filter((ticket) => ticket.startsWith(`${this.#name}-`));
    const lostReceipts = receipts.filter((ticket) => !text.includes(receiptOf(ticket)));
    for (const ticket of lostReceipts) {
      const start = events.findIndex((event) => textOf(event) === `pay ${ticket}`);
      console.error(`The receipt of ${ticket} is lost: ${JSON.stringify(events.slice(start + 3, start + 7))}`);
    }
    const accounts = [...text.matchAll(/"ticket":"([^"]+)","account":"?([^",}]+)/g)];
    const stored = new Map(events.map((event) => [event.id, event]));
    return {
      lost: this.#acknowledged.filter((event) => !isDeepStrictEqual(event, stored.get(event.id))).length,
      unusable: isUsable ? 0 : 1,
      wrong: this.#wrong,
      lostReceipts: lostReceipts.length,
      changedNumbers: accounts.filter(([, ticket, digits]) => digits !== accountOf(ticket)).length,
      leaks: [...conversationsIn([events, this.#acknowledged])].filter((name) => name !== this.#name).length,
    };
  }

  /** Whether the model had its say. */
  async #price(ticket: string) {
    const last = await this.#run(ticket, 'ask', { text: `price ${ticket}` });
    this.#judge(last, textOf(last) === `${ticket} costs ${priceOf(ticket)}`);
    return textOf(last) !== '';
  }

  async #pay(ticket: string, confirmed: boolean) {
    const paused = await this.#run(ticket, 'ask', { text: `pay ${ticket}` });
    const [pending] = pendingOf(paused);
    if (this.#world.payments.has(ticket)) this.#wrong++;
    if (!pending) return this.#judge(paused, false);

    const last = await this.#run(ticket, 'answer', approvalAnswer(pending.id, confirmed));
    const isPaid = this.#world.payments.has(ticket);
    const saysUnpaid = textOf(last).startsWith('Failed') && !/outcome unknown/i.test(textOf(last));
    if (isPaid && (saysUnpaid || !confirmed)) this.#wrong++;
    this.#judge(last, confirmed ? isPaid && textOf(last) === `${ticket} is paid` : /declined/.test(textOf(last)));
  }

  /** A turn may fail under these faults, but it must say so. */
  #judge(last, isRight: boolean) {
    if (isRight) this.tally.answered++;
    else if (last.errorCode || textOf(last).startsWith('Failed')) this.tally['reported a failure']++;
    else this.#wrong++;
    if (last.errorCode === 'INTERRUPTED' || /outcome unknown/i.test(textOf(last)))
      this.tally['of which outcome unknown']++;
  }

  /** Sends one message until a turn is acknowledged, and gives its last event. */
  async #run(ticket: string, step: string, part) {
    const body = JSON.stringify({ ...this.#ids, newMessage: { parts: [part] }, streaming: true });
    const headers = { ...this.#headers, 'idempotency-key': `${ticket} ${step}` };
    for (let tries = 0; tries < MAX_TRIES && !this.#isStuck; tries++) {
      const path = this.#world.roll(ticket, 'route') < 0.5 ? '/run' : '/run_sse';
      const events = await this.#eventsFrom((await this.#world.instanceFor(ticket)) + path, {
        method: 'POST',
        headers,
        body,
      });
      if (events.at(-1)?.turnComplete) {
        this.#acknowledged.push(...events);
        return events.at(-1);
      }
      await sleep(150);
    }
    this.#isStuck = true;
    return { errorCode: 'STUCK' };
  }

  async #eventsFrom(url: string, init: RequestInit) {
    try {
      const response = await httpFetch(url, init);
      const text = await response.text();
      if (response.status === 409) this.tally['refused as busy']++;
      if (!response.ok) return [];
      if (url.endsWith('/run')) return JSON.parse(text);
      const frames = text.split('\n\n').filter((frame) => frame.startsWith('data: '));
      return frames.map((frame) => JSON.parse(frame.slice('data: '.length))).filter((event) => !event.partial);
    } catch {
      return []; // The instance died.
    }
  }

  async #session(method: string) {
    const { userId, sessionId } = this.#ids;
    const url = `${await this.#world.instanceFor(this.#name)}/apps/docent/users/${userId}/sessions/${sessionId}`;
    return (await httpFetch(url, { method, headers: this.#headers })).text();
  }
}
