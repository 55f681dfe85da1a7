// The servers in another MCP client's file: Claude Desktop's, Claude Code's, Cursor's, VS Code's or Gemini CLI's.

import { homedir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import dotenv from 'dotenv';
import { type ParseError, parse, printParseErrorCode } from 'jsonc-parser/lib/esm/main.js';
import * as z from 'zod';
import { ConfigError, readText } from '../../shared/config/config-reader.ts';
import { address, flag, plainKey } from '../../shared/config/fields.ts';
import type { CommandConfig, Config, Environment, RuleConfig, ServerConfig } from '../../shared/config/index.ts';
import { clip, hashId, isJsonObject, type JsonObject, messageOf } from '../../shared/platform/index.ts';
import { expand } from '../local/stdio/launch.ts';

interface Source {
  readonly path: string;
  /** As people know the file. */
  readonly name: string;
  readonly env: Environment;
  readonly onLeftOut: (message: string) => void;
}

type Scope = Parameters<typeof expand>[1];

const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const texts = z.preprocess((value) => [value].flat(), z.array(text));
const yesOrNo = z.union([z.boolean(), flag()]);
const variables = z.record(z.string(), text.nullable());

/** By `plainKey`. What else a client keeps, such as the tools that it runs unasked, is its own affair. */
const entrySchema = z.object({
  command: z.string().trim().optional(),
  args: texts.default([]),
  env: variables.default({}),
  envfile: z.string().optional(),
  cwd: z.string().optional(),
  url: z.string().optional(),
  httpurl: z.string().optional(),
  serverurl: z.string().optional(),
  headers: variables.default({}),
  description: z.string().default(''),
  disabled: yesOrNo.default(false),
  enabled: yesOrNo.default(true),
  includetools: texts.optional(),
  excludetools: texts.default([]),
  disabledtools: texts.default([]),
});

type Entry = z.output<typeof entrySchema>;

/** The configuration with the file's servers. An entry that cannot be used is reported, and costs no other its place. */
export function withMcpConfig(config: Config, source: Source): Config {
  const root = fieldsOf(readJsonc(source));
  const section = fieldsOf(root.mcp);
  const entries = [root.mcpservers, root.servers, section.servers].filter(isJsonObject).flatMap(Object.entries);
  if (entries.length === 0)
    throw new ConfigError(source.name, [{ message: 'It has no server under "mcpServers" or "servers".' }]);
  const isListed = (list: unknown, key: string): boolean | undefined =>
    Array.isArray(list) ? list.includes(key) : undefined;

  const scope = { env: source.env, folder: workspaceOf(source.path) };
  const [servers, commands] = [new Map(config.servers), new Map(config.commands)];
  const [rules, settings] = [[...config.rules], { ...config.settings }];
  for (const [key, value] of entries) {
    if (isListed(section.excluded, key) || isListed(section.allowed, key) === false) continue;
    try {
      const entry = entryOf(value);
      if (entry.disabled || !entry.enabled) continue;
      const name = serverNameOf(key);
      if (
        ['functions', ...servers.keys(), ...commands.keys()].some((each) => each.toLowerCase() === name.toLowerCase())
      )
        throw new Error(`the name ${name} is taken`);
      if (entry.command) commands.set(name, commandOf(entry.command, entry, scope));
      else {
        const { server, secrets } = remoteOf(name, entry, scope);
        servers.set(name, server);
        Object.assign(settings, secrets);
      }
      rules.push(...rulesOf(name, entry));
    } catch (error) {
      source.onLeftOut(`${source.name}: "${clip(key, 60)}" is left out: ${messageOf(error).replace(/\.$/, '')}.`);
    }
  }
  return { ...config, servers, commands, rules, settings };
}

function readJsonc({ path, name }: Source): unknown {
  const content = readText(path, name);
  const errors: ParseError[] = [];
  const value: unknown = parse(content, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return value;
  const line = content.slice(0, first.offset).split(/\r\n?|\n/).length;
  const fault = printParseErrorCode(first.error).replace(/\B[A-Z]/g, ' $&');
  throw new ConfigError(name, [{ line, message: `This is not JSON: ${fault.toLowerCase()}.` }]);
}

function fieldsOf(value: unknown): JsonObject {
  const given = Object.entries(isJsonObject(value) ? value : {}).filter(([, child]) => child !== null);
  return Object.fromEntries(given.map(([key, child]) => [plainKey(key), child]));
}

function entryOf(value: unknown): Entry {
  const { data, error } = entrySchema.safeParse(fieldsOf(value));
  if (!data) throw new Error(`its ${error.issues[0]?.path.join('.')} has the wrong type`);
  return { ...data, description: clip(data.description.trim(), 2000) };
}

/** The project whose `.vscode`, `.cursor` or `.gemini` holds the file. A user's own file serves the current folder. */
function workspaceOf(path: string): string {
  const folder = dirname(path);
  if (basename(path) === '.mcp.json') return folder;
  return /^\.(vscode|cursor|gemini)$/.test(basename(folder)) && dirname(folder) !== homedir()
    ? dirname(folder)
    : process.cwd();
}

/** Other clients take any text as a name. */
function serverNameOf(key: string): string {
  const words = key
    .normalize('NFKD')
    .replace(/\p{M}/gu, '')
    .match(/[\w-]+/g) ?? [hashId(key).slice(0, 6)];
  return words
    .join('-')
    .replace(/^(?![a-z])/i, 'mcp-')
    .slice(0, 40);
}

function givenOf(values: Entry['env']): Array<[string, string]> {
  return Object.entries(values).flatMap(([name, value]) => (value === null ? [] : [[name, value]]));
}

function commandOf(command: string, { args, env, envfile, cwd, description }: Entry, scope: Scope): CommandConfig {
  const path = envfile && resolve(scope.folder, expand(envfile, scope));
  const fromFile = path ? dotenv.parse(readText(path, path)) : {};
  return {
    command,
    args,
    env: { ...fromFile, ...Object.fromEntries(givenOf(env)) },
    cwd,
    folder: scope.folder,
    description,
  };
}

/** A credential names its variables, so each header's value becomes one. */
function remoteOf(name: string, entry: Entry, scope: Scope): { server: ServerConfig; secrets: Record<string, string> } {
  const given = entry.httpurl ?? entry.url ?? entry.serverurl;
  if (!given) throw new Error('it has neither a command nor a url');
  const { data: url } = address().safeParse(expand(given.trim(), scope));
  if (!url) throw new Error('its url must start with http:// or https://');
  const headers: Record<string, string> = {};
  const secrets: Record<string, string> = {};
  for (const [header, value] of givenOf(entry.headers)) {
    const variable = `DOCENT_SECRET_${hashId(name, header).toUpperCase()}`;
    headers[header] = variable;
    secrets[variable] = value.replace(/\$\{[^}]*\}|\$[A-Z_][A-Z\d_]*$/g, (reference) => expand(reference, scope));
  }
  const auth = Object.keys(headers).length > 0 ? ({ type: 'headers', headers } as const) : undefined;
  return { server: { url, description: entry.description, auth, forwardUser: false }, secrets };
}

/**
 * A tool that the file switches off stays off. One that it picks out asks first, as it does in Gemini CLI, where a name may
 * be followed by its parameters in parentheses.
 */
function rulesOf(server: string, { includetools, excludetools, disabledtools }: Entry): RuleConfig[] {
  const rule = (effect: RuleConfig['effect'], names: readonly string[]): RuleConfig[] =>
    names.length > 0 ? [{ effect, tools: names.map((name) => ({ server, tool: name.replace(/\(.*/s, '') })) }] : [];
  return [
    ...rule('deny', [...excludetools, ...disabledtools]),
    ...(includetools ? [...rule('ask', includetools), ...rule('deny', ['*'])] : []),
  ];
}
