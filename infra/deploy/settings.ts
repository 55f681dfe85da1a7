import { adcIdentity } from '../../shared/auth/index.ts';
import { type Environment, notASetting, type ServerAuth, type Settings, VARIABLES } from '../../shared/config/index.ts';
import { isSecretVariable } from '../../shared/config/settings.ts';
import { createDirectory } from '../../shared/discovery/directory.ts';
import type { CatalogView } from '../../shared/discovery/views.ts';
import { openAiModelIn, requireOpenAiEndpoint } from '../../shared/models/openai/index.ts';
import { holdsLoginOrKey, MINUTE } from '../../shared/platform/index.ts';
import { usageError } from '../cli/errors.ts';
import { modelsOf } from './model-location.ts';
import type { Variables } from './variables.ts';

/** What the operator asks to change. Everything else stays as it is deployed. */
export interface SettingChanges {
  readonly set: Variables;
  /** Values for Secret Manager, by variable. */
  readonly secrets: Variables;
  readonly unset: readonly string[];
}

export interface SettingFlags {
  /** `NAME=VALUE`, or `NAME` for the value that it has in the environment. */
  readonly set?: readonly string[];
  readonly secret?: readonly string[];
  readonly unset?: readonly string[];
}

/** What a deployment reads in place of docent.yaml, beside its code. As JSON, it needs no parser to be loaded. */
export const SHIPPED_FILE = 'docent.json';
/** On the agent: the origins of the Cloud Run services that deploy has let it call because the file names them. */
export const INVOKED_SERVICES = 'INVOKED_SERVICES';

export const KEY_AS_SECRET =
  'Take it out of the address. Give the server a credential that names a secret, in DOCENT_SERVER_AUTH.';

const WORKED_OUT = 'docent deploy works it out';
const BY_API_KEY = 'Vertex AI is used, unless GEMINI_API_KEY is among the secrets';
const OWN_DATABASE = 'a deployment has a Firestore database of its own';

/** Settings that an operator cannot give, and why. */
const RESERVED: Variables = {
  DOCENT_CONFIG: 'docent deploy uploads the file that it reads, or that --config names',
  DOCENT_SERVICE_URL: WORKED_OUT,
  [INVOKED_SERVICES]: WORKED_OUT,
  GOOGLE_CLOUD_PROJECT: WORKED_OUT,
  GOOGLE_CLOUD_PROJECT_NUMBER: WORKED_OUT,
  GOOGLE_GENAI_USE_ENTERPRISE: BY_API_KEY,
  GOOGLE_GENAI_USE_VERTEXAI: BY_API_KEY,
  DOCENT_FIRESTORE_DATABASE: OWN_DATABASE,
  DOCENT_STORE: OWN_DATABASE,
  FIRESTORE_EMULATOR_HOST: OWN_DATABASE,
  DOCENT_INBOUND_AUTH: 'a deployed function always checks its callers',
  DOCENT_ZOO_FILE: 'the file would not be uploaded',
  K_SERVICE: 'Cloud Run sets it',
  PORT: 'Cloud Run sets it',
};

/** Cloud Run's limits. */
const MAX_VALUE_BYTES = 32 * 1024;
const MAX_REQUEST_MS = 60 * MINUTE;
/** A turn that runs out of time still has to store its events and say so. */
export const REQUEST_MARGIN_MS = MINUTE;

const isSetting = (name: string): boolean => VARIABLES.includes(name) || name.startsWith('OTEL_');

export function isKnownVariable(name: string): boolean {
  return isSetting(name) || isSecretVariable(name);
}

/** Whether an operator may give it in the clear. */
export function isPlainSetting(name: string): boolean {
  return isSetting(name) && !isSecretVariable(name) && !(name in RESERVED);
}

/** Whether a deploy decides its value, or that it has none. */
export function isOwnVariable(name: string): boolean {
  return name === INVOKED_SERVICES || (isSetting(name) && !isSecretVariable(name));
}

/** Only what the flags name is taken from `env`. No message repeats a value. */
export function parseChanges({ set = [], secret = [], unset = [] }: SettingFlags, env: Environment): SettingChanges {
  const assignments = set.map((flag) => parseAssignment(flag, env));
  return {
    set: Object.fromEntries(assignments.filter(([, value]) => value !== '')),
    secrets: Object.fromEntries(secret.map((flag) => parseSecret(flag, env))),
    unset: [...unset.map(variableName), ...assignments.filter(([, value]) => value === '').map(([name]) => name)],
  };
}

function parseAssignment(flag: string, env: Environment): [string, string] {
  const [, given = '', typed] = /^([^=]*)(?:=(.*))?$/s.exec(flag) ?? [];
  const name = variableName(given);
  if (isSecretVariable(name)) {
    throw usageError(`${name} is a secret.`, `Put it in your environment or .env file, and pass --secret ${name}.`);
  }
  if (!isSetting(name)) throw usageError(notASetting(name));
  const value = (typed ?? fromEnvironment(name, env)).replace(/\r\n?/g, '\n').trim();
  if (/(?![\n\t])\p{Cc}/u.test(value)) throw usageError(`${name} holds a control character.`);
  if (holdsLoginOrKey(value)) {
    const remedy = name.startsWith('MCP_')
      ? KEY_AS_SECRET
      : 'Take it out of the address, and give the key with --secret.';
    throw usageError(`${name} holds a login or a key.`, remedy);
  }
  if (Buffer.byteLength(value) > MAX_VALUE_BYTES) {
    throw usageError(`${name} is longer than Cloud Run's limit of ${MAX_VALUE_BYTES} bytes.`);
  }
  return [name, value];
}

function parseSecret(flag: string, env: Environment): [string, string] {
  if (flag.includes('=')) {
    throw usageError(
      "--secret takes only a variable's name, which keeps the value out of process lists and shell history.",
      'Put the value in your environment or .env file.',
    );
  }
  const name = secretNameOf(flag);
  return [name, fromEnvironment(name, env)];
}

export function secretNameOf(text: string): string {
  const name = variableName(text);
  if (isPlainSetting(name)) throw usageError(`${name} is no secret.`, `Pass --set ${name}.`);
  return name;
}

/** The variables that a credential takes its values from. */
export function secretsOf(auth: ServerAuth | undefined): string[] {
  if (auth?.type === 'headers') return Object.values(auth.headers);
  return auth && 'secret' in auth && auth.secret ? [auth.secret] : [];
}

function variableName(text: string): string {
  const name = text.trim().toUpperCase();
  if (!/^[A-Z][A-Z0-9_]*$/.test(name)) {
    throw usageError("A variable's name has only letters, digits and underscores, as in --set DOCENT_MODEL=VALUE.");
  }
  if (name in RESERVED) throw usageError(`${name} cannot be given: ${RESERVED[name]}.`);
  return name;
}

function fromEnvironment(name: string, env: Environment): string {
  const value = env[name]?.trim();
  if (!value) throw usageError(`${name} has no value in your environment or .env file.`);
  return value;
}

/** Throws if the mode lacks a setting that it needs. */
export function modeOf(settings: Settings): CatalogView['mode'] {
  return createDirectory(settings, adcIdentity(settings).accessToken).mode;
}

/** What each setting may be by itself is known by now. This refuses what would not work once deployed. */
export function checkSettings(settings: Settings): void {
  modeOf(settings);
  if (modelsOf(settings).some(openAiModelIn)) requireOpenAiEndpoint(settings);
  if (settings.turnTimeout + REQUEST_MARGIN_MS > MAX_REQUEST_MS) {
    throw usageError('DOCENT_TURN_TIMEOUT must be at most 59m, since Cloud Run ends a request after an hour.');
  }
  for (const [origin, auth] of Object.entries(settings.serverAuth)) {
    const missing = secretsOf(auth).find((name) => !settings.secret(name));
    if (!missing) continue;
    throw usageError(
      `DOCENT_SERVER_AUTH names ${missing} for ${origin}, and the deployment would have no such secret.`,
      `Put it in your environment or .env file, and pass --secret ${missing}.`,
    );
  }
}
