// Who may do what with a tool. Rules are applied on reading the catalog, so a change of them needs no refresh.

import { LRUCache } from 'lru-cache';
import type { Principal } from '../auth/index.ts';
import {
  type Condition,
  type Effect,
  type People,
  type Settings,
  type ToolPattern,
  variableOf,
} from '../config/index.ts';
import { hashId, type JsonObject, matchesAny, merged, oncePer, wildcardTest } from '../platform/index.ts';
import type { Roster } from './people.ts';
import { descriptionOf, type Tool, type ToolInfo, type ToolServer } from './tool.ts';
import type { RuleView } from './views.ts';

type Named = Pick<ToolServer, 'aliases'>;
type Described = Omit<Tool, 'server' | 'fingerprint' | 'connector'> & { server?: Omit<ToolServer, 'description'> };
type Test = (name: string) => boolean;
type PolicyRule = Settings['toolPolicy'][number];

export interface Decision {
  /** Without it, the tool's own mark decides between asking and allowing. */
  readonly effect?: Effect;
  readonly approvers?: People;
  /** Where it is written, such as `rules[2]`. */
  readonly rule?: string;
  /** It decides only the calls for which this holds. */
  readonly when?: Condition;
}

/** The rules as they apply to one principal. What they deny is never listed, found or called. */
export interface Permissions {
  /** Nothing if every call of the tool is denied. */
  describe(tool: Described): ToolInfo | undefined;
  /** For one call, with the arguments that would be sent. */
  decide(
    tool: Described,
    call: { readonly principal: Principal; readonly args: JsonObject },
  ): Decision & { effect: Effect };
  /** What may decide a call, in the order in which it is tried. Only the last has no condition. */
  explain(server: Named, tool: string): readonly Decision[];
  /** For tools of which only the name is at hand. */
  denies(server: Named, tool: string): boolean;
  /** Whether every tool that the server could offer is denied. */
  deniesAll(server: Named): boolean;
}

export interface Rules {
  /** Principals under the same rules get the same object, so what is worked out from it can be cached. */
  for(principal: Principal): Permissions;
}

const BY_MARK: Decision = {};
const STRICTNESS = ['allow', undefined, 'ask', 'deny'] as const;

export function createRules({ toolPolicy, config }: Pick<Settings, 'toolPolicy' | 'config'>, roster: Roster): Rules {
  const { agents } = config;
  const rules = config.rules.map((rule, index) => ({ ...rule, rule: `rules[${index}]` }));
  type Rule = (typeof rules)[number];
  const isPersonal = rules.some(({ who }) => who) || [...agents.values()].some(({ who }) => who);

  /** What fits a tool under one set of its server's names, whoever asks. */
  interface Reading {
    /** The tool's name in lower case. */
    readonly tool: string;
    /** Of the agents' own patterns, those that fit the server. */
    readonly ofAgents: ReadonlyMap<string, readonly Test[]>;
    readonly rules: readonly Rule[];
    readonly fallback: Decision;
  }

  const patterns = rules.flatMap((rule) => rule.tools.map((pattern) => ({ rule, ...testsOf(pattern) })));
  const agentPatterns = [...agents].flatMap(([agent, { tools }]) => (tools ? { agent, own: tools.map(testsOf) } : []));

  const readerOf = oncePer((aliases: Named['aliases']): ((tool: string) => Reading[]) => {
    // A display name is often the service id again, which needs no second reading.
    const lowered = aliases.map((names) => [...new Set(names.map((name) => name.toLowerCase()))]);
    const perName = [...new Map(lowered.map((names) => [JSON.stringify(names), names])).values()].map((names) => ({
      ofAgents: new Map(
        agentPatterns.map(({ agent, own }) => [
          agent,
          own.filter(({ fitsServer }) => names.some(fitsServer)).map(({ fitsTool }) => fitsTool),
        ]),
      ),
      candidates: patterns.filter(({ fitsServer }) => names.some(fitsServer)),
      policy: toolPolicy.filter(({ server }) => matchesAny([server], ...names)),
    }));
    const known = new Map<string, Reading[]>();
    return (typed) => {
      if (known.has(typed)) return known.get(typed) as Reading[];
      const tool = typed.toLowerCase();
      const readings = perName.map(({ ofAgents, candidates, policy }) => ({
        tool,
        ofAgents,
        rules: [...new Set(candidates.filter(({ fitsTool }) => fitsTool(tool)).map(({ rule }) => rule))],
        fallback: byPolicy(policy.filter((rule) => matchesAny([rule.tool], tool))),
      }));
      known.set(typed, readings);
      return readings;
    };
  });

  function permissionsOf(agent: string, applying: ReadonlySet<Rule> | undefined): Permissions {
    const own = agents.get(agent)?.tools;
    const outside: Decision = { effect: 'deny', rule: `agents.${agent}.${applying ? 'tools' : 'who'}` };
    const isOpen = applying && !own && applying.size + toolPolicy.length === 0;
    const toolPatterns = new Set([...(own ?? []), ...toolPolicy].map(({ tool }) => tool));
    for (const { tools } of applying ?? []) for (const { tool } of tools) toolPatterns.add(tool);

    function chainOf({ tool, ofAgents, rules: fitting, fallback }: Reading): readonly Decision[] {
      if (!applying || ofAgents.get(agent)?.some((fits) => fits(tool)) === false) return [outside];
      const chain: Decision[] = [];
      for (const rule of fitting) {
        if (!applying.has(rule)) continue;
        chain.push(rule);
        if (!rule.when) return chain;
      }
      return [...chain, fallback];
    }

    /** For each reading, what may decide. Some names are of the server's own choosing, so the strictest reading counts. */
    function chainsOf({ aliases }: Named, tool: string): Array<readonly Decision[]> {
      return isOpen ? [[BY_MARK]] : readerOf(aliases)(tool).map(chainOf);
    }

    const chainsFor = ({ server, isBuiltIn, definition }: Described): Array<readonly Decision[]> =>
      server && !isBuiltIn ? chainsOf(server, definition.name) : [[BY_MARK]];
    const denies: Permissions['denies'] = (server, tool) => chainsOf(server, tool).some(deniesEveryCall);

    return {
      denies,
      deniesAll: (server) => denies(server, '*') && [...toolPatterns].every((tool) => denies(server, tool)),
      explain: (server, tool) =>
        chainsOf(server, tool).reduce((first, other) =>
          (mildest(other) - mildest(first) || other.length - first.length) > 0 ? other : first,
        ),
      decide(tool, { principal: { person = '' }, args }) {
        const decision = chainsFor(tool)
          .map((chain) => follow(chain, { args, user: person, agent }))
          .reduce(stricter);
        return merged(decision, { effect: effectOf(decision, tool) });
      },
      describe(tool) {
        const { name, definition, server, readOnly } = tool;
        const chains = chainsFor(tool);
        if (chains.some(deniesEveryCall)) return undefined;
        const mayAsk = chains.some((chain) => chain.some((decision) => effectOf(decision, tool) === 'ask'));
        return {
          name,
          description: descriptionOf(definition),
          inputSchema: definition.inputSchema,
          readOnly: readOnly && !mayAsk,
          permission: mayAsk ? 'ask' : 'allow',
          origin: server && { serverId: server.id, server: server.name, tool: definition.name },
        };
      },
    };
  }

  function applyingTo({ agent, person }: Principal): Rule[] | undefined {
    const { who: audience } = agents.get(agent) ?? { who: [] };
    if (audience && !roster.includes(audience, person)) return undefined;
    return rules.filter(
      ({ who, agents }) => (!agents || agents.includes(agent)) && (!who || roster.includes(who, person)),
    );
  }

  // Each `Permissions` keeps a filtered catalog alive, so far fewer of them are kept than of people.
  const kinds = new LRUCache<string, string>({ max: 10_000 });
  const byKind = new LRUCache<string, Permissions>({ max: 200 });

  function kindOf(principal: Principal): string {
    const { agent, person } = principal;
    if (!isPersonal) return agent;
    const key = `${agent} ${person ?? ''}`;
    const kind =
      kinds.get(key) ??
      hashId(
        agent,
        applyingTo(principal)
          ?.map(({ rule }) => rule)
          .join() ?? 'none',
      );
    kinds.set(key, kind);
    return kind;
  }

  return {
    for(principal) {
      const kind = kindOf(principal);
      const known = byKind.get(kind);
      if (known) return known;
      const applying = applyingTo(principal);
      const permissions = permissionsOf(principal.agent, applying && new Set(applying));
      byKind.set(kind, permissions);
      return permissions;
    },
  };
}

const testsOf = oncePer(({ server, tool }: ToolPattern) => ({
  fitsServer: wildcardTest(server),
  fitsTool: wildcardTest(tool),
}));

/** Whether everything that fits the narrow pattern fits the wide one. */
export function covers(wide: ToolPattern, narrow: ToolPattern): boolean {
  const { fitsServer, fitsTool } = testsOf(wide);
  return fitsServer(narrow.server.toLowerCase()) && fitsTool(narrow.tool.toLowerCase());
}

/** Where a condition cannot be evaluated, the stricter of its two outcomes counts. */
function follow(chain: readonly Decision[], call: Parameters<Condition['holds']>[0]): Decision {
  const possible: Decision[] = [];
  for (const decision of chain) {
    const holds = decision.when ? decision.when.holds(call) : true;
    if (holds !== false) possible.push(decision);
    if (holds) break;
  }
  return possible.reduce(stricter);
}

function stricter(first: Decision, second: Decision): Decision {
  // Neither set of approvers can stand in for the other.
  if (first.approvers && second.approvers && String(first.approvers) !== String(second.approvers))
    return { effect: 'deny', rule: first.rule };
  return strictnessOf(second) > strictnessOf(first) ? second : first;
}

function strictnessOf({ effect, approvers }: Decision): number {
  return STRICTNESS.indexOf(effect) + (approvers ? 0.5 : 0);
}

const mildest = (chain: readonly Decision[]): number => Math.min(...chain.map(strictnessOf));
const deniesEveryCall = (chain: readonly Decision[]): boolean => chain.every(({ effect }) => effect === 'deny');

function effectOf({ effect }: Decision, { readOnly }: Pick<Tool, 'readOnly'>): Effect {
  return effect ?? (readOnly ? 'allow' : 'ask');
}

export function ruleViewOf(decision: Decision, readOnly: boolean): RuleView {
  const { rule, when, approvers } = decision;
  return { effect: effectOf(decision, { readOnly }), rule, when: when?.source, approvers };
}

/** Order does not matter: a rule gives way to one that is an exception within it, and of the rest the strictest wins. */
function byPolicy(rules: readonly PolicyRule[]): Decision {
  const standing = rules
    .filter((rule) => !rules.some((other) => covers(rule, other) && !covers(other, rule)))
    .map(({ permission }): Decision => ({ effect: permission, rule: variableOf('toolPolicy') }));
  return standing.length > 0 ? standing.reduce(stricter) : BY_MARK;
}
