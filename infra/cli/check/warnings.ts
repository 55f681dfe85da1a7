// What is allowed in a configuration, and is most likely a mistake all the same.

import type { Config, People, RuleConfig, Settings, ToolPattern } from '../../../shared/config/index.ts';
import { type ConfigWarning, warningAt } from '../../../shared/discovery/idle-rules.ts';
import { isJsonObject, matchesAny, oncePer, wildcardTest } from '../../../shared/platform/index.ts';
import { createRoster } from '../../../shared/tools/people.ts';
import { covers } from '../../../shared/tools/rules.ts';
import type { Tool } from '../../../shared/tools/tool.ts';
import { secretsOf } from '../../deploy/settings.ts';

/** A condition on a misspelt argument can never be evaluated, so its rule counts whenever it is the stricter choice. */
export function unknownArguments({ rules }: Config, tools: readonly Tool[]): ConfigWarning[] {
  const byServer = new Map<string, Tool[]>();
  for (const tool of tools)
    if (tool.server) byServer.get(tool.server.id)?.push(tool) ?? byServer.set(tool.server.id, [tool]);
  const takers = oncePer((rule: RuleConfig) =>
    rule.tools.flatMap((pattern) => {
      const fitsTool = wildcardTest(pattern.tool);
      return [...byServer.values()]
        .filter(([first]) => matchesAny([pattern.server], ...(first?.server?.aliases.flat() ?? [])))
        .flatMap((own) => own.filter(({ definition }) => fitsTool(definition.name.toLowerCase())));
    }),
  );
  return rules.flatMap((rule, index) => {
    const read = new Set(
      [...(rule.when?.source.matchAll(/(?<![\w.])args\.\??(\w+)\b(?!\()/g) ?? [])].map(([, name = '']) => name),
    );
    const mayTake = (name: string, { definition: { inputSchema } }: Tool): boolean =>
      !isJsonObject(inputSchema.properties) || JSON.stringify(inputSchema).includes(`"${name}"`);
    return [...read]
      .filter((name) => takers(rule).length > 0 && !takers(rule).some((tool) => mayTake(name, tool)))
      .map((name) => warningAt(['rules', index, 'when'], `reads args.${name}, which none of the rule's tools takes.`));
  });
}

export function unsetSecrets({ config, secret }: Settings): ConfigWarning[] {
  return [...config.servers].flatMap(([name, { auth }]) =>
    secretsOf(auth)
      .filter((variable) => !secret(variable))
      .map((variable) =>
        warningAt(['servers', name, 'auth'], `names ${variable}, which is not set in the environment or in .env.`),
      ),
  );
}

export function unusedGroups({ groups, delegates, agents, rules }: Config): ConfigWarning[] {
  const lists = [
    delegates,
    ...[...agents.values(), ...rules].map(({ who }) => who),
    ...rules.map(({ approvers }) => approvers),
  ];
  const used = new Set(lists.flat().map((entry) => entry?.replace(/^!/, '')));
  return [...groups.keys()]
    .filter((name) => !used.has(`group:${name}`))
    .map((name) => warningAt(['groups', name], 'is not used.'));
}

/** It reports only what is certain, so a rule that several narrower ones cover between them may go unnoticed. */
export function shadowedRules(config: Config): ConfigWarning[] {
  const coversPeople = peopleCoverage(config);
  const coversCalls = (wide: RuleConfig, narrow: RuleConfig): boolean =>
    (!wide.when || wide.when.source === narrow.when?.source) &&
    (narrow.agents ?? [...config.agents.keys()]).every((agent) => wide.agents?.includes(agent) ?? true) &&
    coversPeople(wide.who, narrow.who);
  const textOf = ({ server, tool }: ToolPattern): string => `${server}/${tool}`;
  /** Earlier patterns by their text, and those with a wildcard together under `*`, so that few pairs are compared. */
  const earlier = new Map<string, Array<{ index: number; rule: RuleConfig; pattern: ToolPattern }>>();

  return config.rules.flatMap((rule, index) => {
    const warnings = rule.tools.flatMap((narrow, position) => {
      const first = ['*', textOf(narrow).toLowerCase()]
        .flatMap((key) => earlier.get(key) ?? [])
        .find((wide) => covers(wide.pattern, narrow) && coversCalls(wide.rule, rule));
      const words = `(${textOf(narrow)}) never decides, since rules[${first?.index}] comes first and fits the same calls.`;
      return first ? warningAt(['rules', index, 'tools', position], words) : [];
    });
    for (const pattern of rule.tools) {
      const key = textOf(pattern).includes('*') ? '*' : textOf(pattern).toLowerCase();
      if (!earlier.has(key)) earlier.set(key, []);
      earlier.get(key)?.push({ index, rule, pattern });
    }
    return warnings;
  });
}

/** Whether everyone in the narrow list is in the wide one. No list means everyone. */
function peopleCoverage(config: Config): (wide: People | undefined, narrow: People | undefined) => boolean {
  const { includes } = createRoster(config);
  const membersOf = (entry: string): People =>
    entry.startsWith('group:') ? (config.groups.get(entry.slice(6)) ?? []) : [entry];
  const isException = (entry: string): boolean => entry.startsWith('!');
  const hasExceptions = oncePer((people: People) => people.some((entry) => membersOf(entry).some(isException)));
  return (wide, narrow = ['*']) => {
    if (!wide || String(wide) === String(narrow)) return true;
    // A pattern is tried as if it were an email, which says nothing of the exceptions within it.
    const isCovered = (member: string): boolean =>
      isException(member) || (includes(wide, member) && !(hasExceptions(wide) && member.includes('*')));
    return narrow.every(
      (entry) => (wide.includes(entry) && !wide.some(isException)) || membersOf(entry).every(isCovered),
    );
  };
}
