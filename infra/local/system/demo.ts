// What `--demo` adds beside its servers: a second agent, a second approver, rules, limits and sample usage.

import { readConfigObject } from '../../../shared/config/config-reader.ts';
import { type Config, DEFAULT_AGENT, DEFAULT_USER_ID } from '../../../shared/config/index.ts';
import { dayOf } from '../../../shared/platform/days.ts';
import { DAY, hashId, now } from '../../../shared/platform/index.ts';
import { commitAll, deleteAll, recordContent, type Store } from '../../../shared/store/index.ts';
import { dayPath } from '../../../shared/tools/usage.ts';
import type { AgentService } from './agent-service.ts';
import { BOX_OFFICE } from './demo-servers.ts';
import type { Own } from './stand-ins.ts';

export interface Demo {
  /** The playground, as the person who approves large refunds. */
  readonly approverUrl: string;
  /** The user's own configuration comes first, wherever both have something to say. */
  addTo(config: Config): Config;
}

const APPROVER = 'manager@docent.localhost';

const SAMPLE_DAYS = 20;

export async function startDemo({
  agent,
  store,
  own,
  hasZoo,
}: {
  agent: AgentService;
  store: Store;
  own: Own;
  hasZoo: boolean;
}): Promise<Demo> {
  const approverUrl = own(await agent.openAs(APPROVER)).url;
  own(await addSampleUsage(store));
  const refunds = `${BOX_OFFICE}/refund_ticket`;
  const demo = await readConfigObject({
    agents: {
      [DEFAULT_AGENT]: {
        examples: [
          ...(hasZoo ? ['Which is the oldest lion?', 'Where are the penguins?'] : []),
          'Sign the guestbook with "Lovely lions"',
          'Show my membership card',
        ],
      },
      'box-office': {
        description: `Refunds tickets. Above 50, a manager must approve. To be the manager, open ${approverUrl}`,
        instruction: "You work at a zoo's box office. Refund a ticket when you are asked to.",
        tools: `${BOX_OFFICE}/*`,
        examples: ['Refund ticket "T-7" with 20', 'Refund ticket "T-8" with 120'],
      },
    },
    rules: [
      { tools: refunds, when: 'args.amount > 50', effect: 'ask', approvers: APPROVER },
      { tools: refunds, effect: 'allow' },
    ],
    limits: { user: { tokensPerDay: 1_000_000, turnsPerMinute: 60 }, total: { tokensPerDay: 2_000_000 } },
  });
  return {
    approverUrl,
    addTo: (config) => ({
      ...config,
      agents: new Map([
        ...demo.agents,
        ...[...config.agents].filter(([name, own]) => !demo.agents.has(name) || Object.values(own).some(Boolean)),
      ]),
      rules: [...config.rules, ...demo.rules],
      limits: { ...demo.limits, ...config.limits },
    }),
  };
}

/** Made-up figures for earlier days, under names that say so. They leave the store with the demo. */
async function addSampleUsage(store: Store): Promise<{ close(): Promise<void> }> {
  const subjects = [DEFAULT_AGENT, DEFAULT_AGENT, 'box-office'].map((agent, index) => ({
    agent,
    caller: `sample-${index + 1}@docent.localhost`,
    user: DEFAULT_USER_ID,
  }));
  const rows = Array.from({ length: SAMPLE_DAYS }, (_, index) => dayOf(now() - (index + 1) * DAY)).flatMap((day) =>
    subjects.map((subject) => {
      const id = hashId(day, subject.caller);
      const turns = 20 + (Number.parseInt(id.slice(0, 4), 16) % 100);
      const calls = { turns, modelCalls: 2 * turns, toolCalls: turns };
      const increment = { ...calls, inputTokens: 2400 * turns, cachedTokens: 1300 * turns, outputTokens: 210 * turns };
      return {
        set: `${dayPath(day)}/${id.slice(0, 16)}-${id}-0`,
        content: recordContent(subject, now() + DAY),
        increment,
      };
    }),
  );
  const remove = (): Promise<void> =>
    deleteAll(
      store,
      rows.map(({ set }) => set),
    );
  // A demo that was killed has left its own.
  await remove();
  await commitAll(store, rows);
  return { close: remove };
}
