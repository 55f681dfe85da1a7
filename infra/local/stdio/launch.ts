// From a command as it is written to what the system is asked to run.

import { existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, resolve, sep } from 'node:path';
import { split } from 'shlex';
import { ADDRESS_WITH_PASSWORD, INHERITED_VARIABLES, SECRET_VARIABLE } from '../../../shared/config/commands.ts';
import type { CommandConfig, Environment } from '../../../shared/config/index.ts';

export interface Launch {
  readonly program: string;
  readonly args: readonly string[];
  readonly env: Environment;
  readonly cwd: string;
  /** For what the process writes, which goes on to the terminal, the catalog and the model. */
  withoutSecrets(text: string): string;
}

interface Scope {
  readonly env: Environment;
  readonly folder: string;
  /** Is told each value that came from the environment. */
  readonly onValue?: (name: string, value: string) => void;
}

const REFERENCE = /\$(\$)(?=\{)|\$\{(?:(env|input):)?([\w./-]+)(?::-([^}]*))?\}|^\$([A-Z_][A-Z\d_]*)$/g;
/** Hiding a shorter value would only garble the text around it. */
const SHORTEST_SECRET = 6;

/** Fills in variables, in each of the spellings that MCP clients have. Throws if one is not set. */
export function expand(text: string, { env, folder, onValue }: Scope): string {
  const builtIn = new Map([
    ['workspaceFolder', folder],
    ['workspaceFolderBasename', basename(folder)],
    ['userHome', homedir()],
    ['pathSeparator', sep],
    ['/', sep],
  ]);
  return text.replace(REFERENCE, (_, dollar?: string, kind?: string, id?: string, fallback?: string, bare = '') => {
    const typed: string = id ?? bare;
    const known = dollar ?? (kind ? undefined : builtIn.get(typed));
    if (known) return known;
    // VS Code asks for an input in a dialog. Here it is a variable.
    const name = kind === 'input' ? typed.toUpperCase().replace(/\W/g, '_') : typed;
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (value) onValue?.(name, value);
    const filled = value || (fallback ?? value);
    if (filled === undefined) throw new Error(`${name} is not set in the environment or in .env`);
    return filled;
  });
}

/** An editor's file may well have `docent mcp` among its servers. One that names another agent starts nothing. */
function isLocalDocent(words: readonly string[]): boolean {
  const isDocent = (word: string): boolean => word === process.argv[1] || /(^|[\\/])docent(@.*|\.cmd)?$/.test(word);
  return (
    words.some((word, index) => isDocent(word) && words[index + 1] === 'mcp') &&
    !words.some((word) => /^--(url|project|deployed)(=|$)/.test(word))
  );
}

/** Another client's file may have these: a password in an address, or the value of a flag such as `--api-key`. */
function secretsWrittenOut(args: readonly string[], values: readonly string[]): string[] {
  const passwords = [...args, ...values].flatMap((text) => ADDRESS_WITH_PASSWORD.exec(text)?.groups?.password ?? []);
  const ofFlags = args.flatMap((word, index) => {
    const [, flag = '', value = args[index + 1] ?? ''] = /^--?([\w-]+)(?:=(.*))?$/s.exec(word) ?? [];
    return SECRET_VARIABLE.test(flag.replaceAll('-', '_')) ? value : [];
  });
  return [...passwords, ...ofFlags];
}

export function launchOf(
  { command, args, env: given, cwd: place = '.', folder }: CommandConfig,
  env: Environment,
): Launch {
  const secrets = new Set<string>();
  const onValue = (name: string, value: string): void => {
    if (!INHERITED_VARIABLES.includes(name)) secrets.add(value);
  };
  const fill = (text: string): string =>
    expand(text.replace(/^~(?=$|[\\/])/, `\${userHome}`), { env, folder, onValue });

  const cwd = resolve(folder, fill(place));
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`there is no folder ${cwd}`);
  // Some clients take a whole command line as the command.
  const isLine = args.length === 0 && /\s/.test(command) && !existsSync(resolve(cwd, fill(command)));
  const [program = '', ...words] = (isLine ? split(command) : [command, ...args]).map(fill);
  if (isLocalDocent([program, ...words])) throw new Error('it is a local Docent itself, which would start without end');
  const own = Object.entries(given).map(([name, value]) => [name, fill(value)] as const);
  for (const [name, value] of own) if (SECRET_VARIABLE.test(name)) onValue(name, value);
  // A process's output is read a line at a time.
  const longestFirst = [
    ...secrets,
    ...secretsWrittenOut(
      words,
      own.map(([, value]) => value),
    ),
  ]
    .flatMap((secret) => secret.split('\n').map((line) => line.trim()))
    .filter(({ length }) => length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length);
  return {
    program,
    args: words,
    cwd,
    env: Object.fromEntries([...INHERITED_VARIABLES.map((name) => [name, env[name]]), ...own]),
    withoutSecrets: (text) => longestFirst.reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text),
  };
}
