// Reads the environment into `Settings`, which is all that the rest of shared/ and the functions know of it.

import { closest } from 'fastest-levenshtein';
import * as z from 'zod';
import { toDotPath } from 'zod/v4/core';
import { agentSettings } from './agent.ts';
import { authSettings } from './auth.ts';
import { type Config, NO_CONFIG } from './config.ts';
import { discoverySettings } from './discovery.ts';
import { googleSettings } from './google.ts';
import { governanceSettings } from './governance.ts';
import { openAiSettings } from './openai.ts';
import { telemetrySettings } from './telemetry.ts';

const settingsSchema = z.object({
  ...googleSettings,
  ...openAiSettings,
  ...agentSettings,
  ...discoverySettings,
  ...authSettings,
  ...governanceSettings,
  ...telemetrySettings,
});

export type Environment = Readonly<Record<string, string | undefined>>;
type SettingName = keyof typeof settingsSchema.shape;

export interface Settings extends Readonly<z.output<typeof settingsSchema>> {
  /** What the configuration file adds. Its `settings` have been read into the fields above. */
  readonly config: Config;
  /** The value of a variable that another setting names, such as a server's token. */
  secret(name: string): string | undefined;
}

export class SettingsError extends Error {
  override readonly name = 'SettingsError';
}

const SETTING_NAMES = Object.keys(settingsSchema.shape) as SettingName[];

/** The environment variable behind a setting, for messages that tell the operator what to change. */
export function variableOf(name: SettingName): string {
  return String(settingsSchema.shape[name].meta()?.variable);
}

const variablesOf = (group: object): readonly string[] => (Object.keys(group) as SettingName[]).map(variableOf);

export const VARIABLES = variablesOf(settingsSchema.shape);
// The refresher asks the model too, for examples.
const { model: _model, modelTimeout: _modelTimeout, ...agentOnly } = agentSettings;
export const AGENT_VARIABLES = variablesOf(agentOnly);
export const TELEMETRY_VARIABLES = variablesOf(telemetrySettings);

/** Variables under this prefix are the operator's own, to be named by other settings. */
const SECRET_PREFIX = 'DOCENT_SECRET_';

/** Whether its value must stay out of a file that is kept in git. */
export function isSecretVariable(name: string): boolean {
  return name.startsWith(SECRET_PREFIX) || /_API_KEY$|^OTEL_\w*HEADERS$/.test(name);
}

/** What is wrong with one variable, in words that follow its name. */
export function settingFaults(variable: string, value: string): string[] {
  const name = SETTING_NAMES.find((each) => variableOf(each) === variable);
  if (!name) return variable.startsWith(SECRET_PREFIX) ? [] : [notASetting(variable).slice(variable.length + 1)];
  const { error } = settingsSchema.shape[name].safeParse(value.trim() || undefined);
  return error?.issues.map(({ message }) => message) ?? [];
}

/**
 * Reads and checks every setting, and reports all faults at once. No message repeats a value: it may be a secret. The
 * environment wins over the configuration's own settings.
 */
export function readSettings(env: Environment, config: Config = NO_CONFIG): Settings {
  const read = (variable: string): string | undefined =>
    env[variable]?.trim() || config.settings[variable]?.trim() || undefined;
  const values = Object.fromEntries(SETTING_NAMES.map((name) => [name, read(variableOf(name))]));
  // Compiling a parser costs more than it saves for one use.
  const parsed = settingsSchema.safeParse(values, { jitless: true });
  const faults = [
    ...Object.keys(env)
      .filter((name) => name.startsWith('DOCENT_') && !name.startsWith(SECRET_PREFIX) && !VARIABLES.includes(name))
      .map(notASetting),
    ...(parsed.error?.issues ?? []).map(
      ({ path: [name, ...rest], message }) => `${toDotPath([variableOf(name as SettingName), ...rest])}: ${message}`,
    ),
  ];
  if (!parsed.success || faults.length > 0) throw new SettingsError(faults.join('\n'));
  return { ...parsed.data, config, secret: read };
}

export function notASetting(name: string): string {
  return `${name} is not a setting. Did you mean ${closest(name, VARIABLES)}?`;
}

/** A setting that is optional in general but needed here. `purpose` ends the sentence "Set NAME to …". */
export function requireSetting<Name extends SettingName>(
  settings: Settings,
  name: Name,
  purpose: string,
): NonNullable<Settings[Name]> {
  const value = settings[name];
  if (value === undefined || value === null) throw new SettingsError(`Set ${variableOf(name)} to ${purpose}.`);
  return value;
}

/** The environment with settings that a program gives by the names of their variables. */
export function withSettings(env: Environment, given: Readonly<Record<string, unknown>>): Environment {
  const stray = Object.keys(given).find((name) => !VARIABLES.includes(name) && !name.startsWith(SECRET_PREFIX));
  if (stray) throw new SettingsError(notASetting(stray));
  return { ...env, ...Object.fromEntries(Object.entries(given).map(([name, value]) => [name, value?.toString()])) };
}
