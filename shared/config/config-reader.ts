// Reads a configuration from a file or an object, and names every fault in it.

import { readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import {
  clip,
  holdsLoginOrKey,
  isJsonObject,
  type JsonObject,
  MB,
  messageOf,
  tryParseJson,
} from '../platform/index.ts';
import {
  type AgentConfig,
  type CommandConfig,
  type Config,
  type ConfigFile,
  type ConfigPath,
  DEFAULT_AGENT,
  type People,
  type RuleConfig,
  type ServerConfig,
  type ToolPattern,
} from './config.ts';
import { configSchema, type ParsedConfig } from './config-schema.ts';
import { plainKey } from './fields.ts';
import { isSecretVariable, SettingsError, settingFaults, variableOf } from './settings.ts';
import { decodeText, shownPath } from './text-file.ts';
import type { ParsedYaml } from './yaml.ts';

export interface ConfigFault {
  readonly line?: number;
  readonly message: string;
}

export class ConfigError extends SettingsError {
  readonly source: string;
  readonly faults: readonly ConfigFault[];
  /** The other files that the configuration names, in which the fault may lie. */
  readonly inputs: readonly string[];

  /** `source` is the file's name as people know it. */
  constructor(source: string, faults: readonly ConfigFault[], inputs: readonly string[] = []) {
    const sorted = faults.toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0));
    super(sorted.map(({ line, message }) => `${source}${line ? `:${line}` : ''}: ${message}`).join('\n'));
    this.source = source;
    this.faults = sorted;
    this.inputs = inputs;
  }
}

type Report = (path: ConfigPath, message: string) => void;

interface Source {
  readonly name: string;
  readonly folder: string;
  /** Missing for a program's own object, which may hold secrets. */
  readonly lineOf?: ConfigFile['lineOf'];
}

const MAX_FILE_BYTES = 4 * MB;
const TYPE_WORDS: Readonly<Record<string, string>> = {
  array: 'a list',
  object: 'a set of keys and values',
  record: 'a set of keys and values',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

export async function readConfigFile(typed: string): Promise<Config> {
  const path = resolve(typed);
  const name = shownPath(path);
  const text = readText(path, name);
  const json = path.endsWith('.json') ? tryParseJson(text) : undefined;
  const { value, faults, lineOf }: ParsedYaml =
    json === undefined ? (await import('./yaml.ts')).parseYaml(text) : { value: json, faults: [], lineOf: () => 0 };
  if (faults.length > 0) throw new ConfigError(name, faults);
  const { config, inputs } = await readConfig(value ?? {}, { name, folder: dirname(path), lineOf });
  return { ...config, file: { path, inputs: [path, ...inputs], content: contentOf(value, config), lineOf } };
}

export async function readConfigObject(value: unknown): Promise<Config> {
  return (await readConfig(value, { name: 'config', folder: '.' })).config;
}

export function readText(path: string, name: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw new SettingsError(`There is no file ${name}.`);
  if (stats.size > MAX_FILE_BYTES) throw new SettingsError(`${name} is larger than ${MAX_FILE_BYTES / MB} MB.`);
  return decodeText(readFileSync(path), name);
}

async function readConfig(value: unknown, source: Source): Promise<{ config: Config; inputs: string[] }> {
  const faults: ConfigFault[] = [];
  const report: Report = (path, message) => {
    const place = clip(toDotPath(path), 200) || 'The configuration';
    faults.push({ line: source.lineOf?.(path), message: `${place} ${message.replace(/(?<![.?])$/, '.')}` });
  };
  const { data: whole, error } = configSchema.safeParse(value, { jitless: true, error: plainWords });
  for (const { path, message } of error?.issues ?? []) report(path, message);
  const data = whole ?? configSchema.safeParse(withoutFaults(value, error.issues), { jitless: true }).data;
  if (!data) throw new ConfigError(source.name, faults);

  const inputs: string[] = [];
  const groups = new Map([...data.groups].map(([name, members]) => [name.toLowerCase(), members]));
  const agents = agentsOf(data, { folder: source.folder, inputs, report });
  const config: Config = {
    ...data,
    ...serversOf(data, source.folder),
    agents,
    groups,
    rules: await rulesOf(data, [...agents.keys()], report),
    extensions: data.extensions && resolve(source.folder, data.extensions),
    settings: settingsOf(data, { mayHoldSecrets: !source.lineOf, report }),
  };
  checkServers(config, report);
  checkGroups(config, report);
  if (config.extensions && !statSync(config.extensions, { throwIfNoEntry: false })?.isFile())
    report(['extensions'], 'names no file');
  if (faults.length > 0) throw new ConfigError(source.name, faults, inputs.concat(config.extensions ?? []));
  return { config, inputs };
}

/** What takes a faulty entry's place, so that the others keep their positions and can still refer to it. */
const BLANKS: Readonly<Record<string, unknown>> = { rules: { tools: '*', effect: 'deny' }, agents: {}, groups: [] };

/** Only for finding the faults that show once the rest has been read, so that one run names both kinds. */
function withoutFaults(value: unknown, issues: ReadonlyArray<{ readonly path: ConfigPath }>): unknown {
  if (!isJsonObject(value)) return value;
  const sections = Object.entries(value).flatMap(([key, section]) => {
    const name = plainKey(key);
    const faulty = new Set(issues.flatMap(({ path }) => (plainKey(path[0]) === name ? [path[1]] : [])));
    if (faulty.size === 0) return [[key, section]];
    if (faulty.has(undefined) || !Object.hasOwn(BLANKS, name)) return [];
    const mended = (entry: unknown, id: PropertyKey): unknown => (faulty.has(id) ? BLANKS[name] : entry);
    if (Array.isArray(section)) return [[key, section.map(mended)]];
    return [[key, Object.fromEntries(Object.entries(section ?? {}).map(([id, entry]) => [id, mended(entry, id)]))]];
  });
  return Object.fromEntries(sections);
}

/** No message repeats a value, which may be a secret. */
function plainWords(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'too_big') return `must be at most ${issue.maximum}${issue.origin === 'number' ? '' : ' long'}`;
  if (issue.code === 'too_small')
    return issue.origin === 'number' ? `must be at least ${issue.minimum}` : 'must not be empty';
  if (issue.code === 'unrecognized_keys') return `does not take ${issue.keys.join(' or ')}`;
  if (issue.code === 'invalid_union' && Array.isArray(issue.options))
    return `must be one of ${issue.options.join(', ')}`;
  if (issue.code !== 'invalid_type')
    return issue.code === 'invalid_format' ? `must be a valid ${issue.format}` : undefined;
  if (issue.input === null) return 'has no value';
  return issue.input === undefined ? 'is missing' : `must be ${TYPE_WORDS[issue.expected] ?? issue.expected}`;
}

function serversOf(data: ParsedConfig, folder: string): Pick<Config, 'servers' | 'commands'> {
  const servers = new Map<string, ServerConfig>();
  const commands = new Map<string, CommandConfig>();
  for (const [name, { command, args = [], env = {}, cwd, ...server }] of data.servers) {
    const { description, examples } = server;
    if (command) commands.set(name, { command, args, env, cwd, folder: resolve(folder), description, examples });
    else servers.set(name, server);
  }
  return { servers, commands };
}

function agentsOf(
  { agents }: ParsedConfig,
  { folder, inputs, report }: { folder: string; inputs: string[]; report: Report },
): Map<string, AgentConfig> {
  const read = new Map<string, AgentConfig>([[DEFAULT_AGENT, {}]]);
  for (const [name, { instructionFile, ...agent }] of agents) {
    if (name.toLowerCase() === 'user')
      report(['agents', name], "cannot be used: it is the author of people's own events");
    try {
      if (instructionFile) {
        const path = resolve(folder, instructionFile);
        inputs.push(path);
        agent.instruction = readText(path, instructionFile).replace(/\r\n/g, '\n').trim();
        if (!agent.instruction) throw new Error(`${instructionFile} is empty.`);
      }
    } catch (error) {
      report(['agents', name, 'instructionFile'], `cannot be read. ${messageOf(error)}`);
    }
    read.set(name.toLowerCase() === DEFAULT_AGENT ? DEFAULT_AGENT : name, agent);
  }
  return read;
}

async function rulesOf({ rules }: ParsedConfig, agentNames: readonly string[], report: Report): Promise<RuleConfig[]> {
  const cel = rules.some(({ when }) => when) ? await import('./conditions.ts') : undefined;
  return rules.map(({ when, ...rule }, index): RuleConfig => {
    const agents = rule.agents?.map((typed, position) => {
      const name = agentNames.find((each) => each.toLowerCase() === typed.toLowerCase());
      if (!name) report(['rules', index, 'agents', position], 'names no agent');
      return name ?? typed;
    });
    try {
      return { ...rule, agents, when: when ? cel?.compileCondition(when) : undefined };
    } catch (error) {
      report(['rules', index, 'when'], messageOf(error));
      return rule;
    }
  });
}

function settingsOf(
  { settings }: ParsedConfig,
  { mayHoldSecrets, report }: { mayHoldSecrets: boolean; report: Report },
): Record<string, string> {
  const read: Record<string, string> = {};
  for (const [typed, value] of Object.entries(settings)) {
    const name = typed.trim().toUpperCase();
    const fault = (message: string): void => report(['settings', typed], message);
    if (name in read) fault('is given twice');
    else if (name === variableOf('configFile')) fault('cannot be set here');
    else if ((isSecretVariable(name) || holdsLoginOrKey(value)) && !mayHoldSecrets)
      fault('is a secret. Put it in the environment or in .env');
    else if (/^(HTTPS?|NO)_PROXY$/.test(name)) fault('is read from the environment alone');
    else settingFaults(name, value).forEach(fault);
    read[name] = value;
  }
  return read;
}

function checkServers({ servers, commands }: Config, report: Report): void {
  const taken = [...servers.keys(), ...commands.keys()].find((name) => name.toLowerCase() === 'functions');
  if (taken) report(['servers', taken], 'cannot be used: rules know function tools by that name');
}

/** A misspelt group would fit nobody, and so switch off a rule that denies. */
function checkGroups({ groups, agents, rules, delegates }: Config, report: Report): void {
  const check = (path: ConfigPath, people: People = []): void => {
    for (const [position, entry] of people.entries()) {
      const [, group] = /^!?group:(.*)$/.exec(entry) ?? [];
      if (group !== undefined && !groups.has(group))
        report([...path, position], `names the group "${clip(group, 60)}", which is not under groups`);
    }
  };
  check(['delegates'], delegates);
  for (const [name, { who }] of agents) check(['agents', name, 'who'], who);
  for (const [index, { who, approvers }] of rules.entries()) {
    check(['rules', index, 'who'], who);
    check(['rules', index, 'approvers'], approvers);
  }
}

function contentOf(value: unknown, { agents }: Config): JsonObject {
  const sections = Object.entries(isJsonObject(value) ? value : {}).map(([key, child]) => [plainKey(key), child]);
  const asText = (patterns?: readonly ToolPattern[]): string[] | undefined =>
    patterns?.map(({ server, tool }) => `${server}/${tool}`);
  const written = [...agents].map(([name, agent]) => [
    name,
    { ...agent, tools: asText(agent.tools), alwaysList: asText(agent.alwaysList) },
  ]);
  return { ...Object.fromEntries(sections), agents: Object.fromEntries(written) };
}
