// Servers that a local run starts as processes: their keys, their variables, and their refusal anywhere else.

import * as z from 'zod';
import type { Config } from './config.ts';
import { listOf } from './fields.ts';
import { SettingsError } from './settings.ts';

/** What any program needs in order to run. A server's command gets these of the user's variables, and no others. */
export const INHERITED_VARIABLES: readonly string[] = [
  ...['HOME', 'LANG', 'LC_ALL', 'LOGNAME', 'PATH', 'SHELL', 'TERM', 'TMPDIR', 'TZ', 'USER'],
  // Windows
  ...['APPDATA', 'COMSPEC', 'HOMEDRIVE', 'HOMEPATH', 'LOCALAPPDATA', 'PATHEXT', 'PROCESSOR_ARCHITECTURE'],
  ...['PROGRAMFILES', 'SYSTEMDRIVE', 'SYSTEMROOT', 'TEMP', 'USERNAME', 'USERPROFILE'],
];

export const SECRET_VARIABLE = /(token|secret|password|passwd|(api|access|secret|private)_?key|_pat)$/i;
export const ADDRESS_WITH_PASSWORD = /:\/\/[^\s/:@]*:(?<password>[^\s/@]+)@/;
const VARIABLE = /\$\{[^}]*\}/g;
const NAME_IT = `holds a secret. Write "\${NAME}" in its place, and set NAME in the environment or in .env`;

const hasNoPassword = (value: string): boolean => !ADDRESS_WITH_PASSWORD.test(value.replace(VARIABLE, ''));

const text = z
  .union([z.string(), z.number(), z.boolean()], { error: 'must be text, in quotes if it holds braces' })
  .transform(String)
  .refine(hasNoPassword, NAME_IT);

export const commandKeys = {
  command: z
    .string()
    .trim()
    .min(1)
    .refine(hasNoPassword, NAME_IT)
    .optional()
    .describe('A program that speaks MCP on stdio. Local runs only.'),
  args: listOf(z.array(text)).optional().describe("The command's arguments. No shell reads them."),
  env: z
    .record(z.string(), text)
    .superRefine((variables, context) => {
      for (const [name, value] of Object.entries(variables)) {
        if (SECRET_VARIABLE.test(name) && value && !/\$\{|^\$[A-Z_][A-Z\d_]*$/.test(value))
          context.addIssue({ code: 'custom', path: [name], message: NAME_IT });
      }
    })
    .optional()
    .describe(`The command's variables. "\${NAME}" stands for one of your own.`),
  cwd: z.string().trim().min(1).optional().describe("The command's working folder, relative to this file."),
};

/** A key of the other kind of server would be ignored without a word. */
export function checkCommandKeys(server: Readonly<Record<string, unknown>>, context: z.RefinementCtx): void {
  const [keys, message] = server.command
    ? [['url', 'a2a', 'auth', 'forwardUser'], 'cannot stand beside command']
    : [['args', 'env', 'cwd'], 'goes only with command'];
  for (const key of keys) if (server[key]) context.addIssue({ code: 'custom', path: [key], message });
}

/** For the library, a deployed function and `docent deploy`, none of which starts a process. */
export function refuseCommands({ commands }: Config): void {
  if (commands.size === 0) return;
  throw new SettingsError(
    `${[...commands.keys()].map((name) => `servers.${name}`).join(', ')}: a server with a command works only in a local ` +
      'run, such as `docent dev`. Put it on Cloud Run and give its url instead. The recipe is in docs/stdio.md.',
  );
}
