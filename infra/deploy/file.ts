// What docent.yaml asks of a deploy. Its settings become variables, and the rest travels in the functions' source.

import { cpSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import {
  type Config,
  type ConfigFile,
  type ConfigPath,
  type Environment,
  loadConfig,
} from '../../shared/config/index.ts';
import { shownPath } from '../../shared/config/text-file.ts';
import type { ConfigWarning } from '../../shared/discovery/idle-rules.ts';
import { hashId, type JsonObject } from '../../shared/platform/index.ts';
import { CliError, usageError } from '../cli/errors.ts';
import type { Bundles } from './bundles.ts';
import { checkTarget, type Target } from './deployment.ts';
import { checkHosting, type HostingOptions, hostingOfFile } from './hosting.ts';
import type { Bundle } from './resources/functions.ts';
import { parseChanges, type SettingChanges, SHIPPED_FILE, secretNameOf } from './settings.ts';
import type { Variables } from './variables.ts';

export type FileConfig = Config & { readonly file: ConfigFile };

/** The part of the file that the functions read for themselves. */
export interface Shipment {
  /** As people know the file. */
  readonly name: string;
  readonly content: JsonObject;
  /** Of the content, which names the extension module by its own digest. */
  readonly digest: string;
  readonly config: Config;
}

/** With a file, whatever it does not say is removed. */
export interface FileWishes {
  readonly shipment: Shipment;
  /** The secrets that `deploy.secrets` lists. Those that a credential names are wanted too. */
  readonly secrets: readonly string[];
  /** Has the values of those that are given. */
  readonly env: Environment;
}

const MODEL_LOCATION = 'GOOGLE_CLOUD_LOCATION';

/** What a deploy refuses of the `deploy` section, by the checks of the flags. `check` warns of it too. */
export function deployFaults({ deploy }: Config): ConfigWarning[] {
  const { project, name, region, network, subnet } = deploy;
  const checks = {
    project: () => project && checkTarget({ project }),
    name: () => checkTarget({ project: 'any', name }),
    region: () => checkTarget({ project: 'any', region }),
    network: () => checkHosting({ network }),
    subnet: () => checkHosting({ subnet }),
    vpcEgress: () => hostingOfFile(deploy),
  };
  return Object.entries(checks).flatMap(([key, check]) => {
    try {
      check();
      return [];
    } catch (error) {
      if (!(error instanceof CliError)) throw error;
      return { path: ['deploy', key], message: error.message.replace(/^--/, 'deploy.') };
    }
  });
}

/** A key does not count where a flag takes its place. */
export function checkDeploySection(config: FileConfig, flags: Partial<Target>): void {
  const { file } = config;
  const fault = deployFaults(config).find(({ path: [, key] }) => flags[key as keyof Target] === undefined);
  if (fault) throw usageError(`${shownPath(file.path)}:${file.lineOf(fault.path)}: ${fault.message}`);
}

/** `extensions` is the path of the bundled module. */
export function wishesOfFile(
  config: FileConfig,
  extensions: string | undefined,
  env: Environment,
): SettingChanges & HostingOptions & { readonly zoo: boolean; readonly file: FileWishes } {
  const { deploy, file } = config;
  const name = shownPath(file.path);

  /** The checks are those of the flags, with the line in front. */
  function at<T>(path: ConfigPath, check: () => T): T {
    try {
      return check();
    } catch (error) {
      if (!(error instanceof CliError)) throw error;
      const remedy = path[0] === 'settings' ? 'A setting that is only for local runs belongs in .env.' : undefined;
      throw usageError(`${name}:${file.lineOf(path)}: ${error.message}`, remedy);
    }
  }

  const assign = (path: ConfigPath, variable: string, value: string): Variables =>
    at(path, () => parseChanges({ set: [`${variable}=${value}`] }, {}).set);
  const set: Record<string, string> = {};
  for (const [variable, value] of Object.entries(config.settings))
    Object.assign(set, assign(['settings', variable], variable, value));
  if (deploy.modelLocation) {
    at(['deploy', 'modelLocation'], () => {
      if (MODEL_LOCATION in set) throw usageError(`deploy.modelLocation cannot stand beside ${MODEL_LOCATION}.`);
    });
    set[MODEL_LOCATION] = deploy.modelLocation;
  }

  const { settings, deploy: _, $schema, ...rest } = file.content;
  const content = { ...rest, ...(extensions && { extensions: `./${basename(extensions)}` }) };
  return {
    ...hostingOfFile(checkHosting(deploy)),
    zoo: deploy.zoo ?? true,
    set,
    secrets: {},
    unset: [],
    file: {
      shipment: { name, content, digest: hashId(JSON.stringify(content)), config },
      secrets: (deploy.secrets ?? []).map((each) => at(['deploy', 'secrets'], () => secretNameOf(each))),
      env,
    },
  };
}

/** Copies the agent's and the refresher's source into `folder`, each with the file and the module beside it. */
export async function stageBundles(
  bundles: Bundles,
  { content }: Shipment,
  { extensions, folder }: { readonly extensions: string | undefined; readonly folder: string },
): Promise<Bundles> {
  function stage(name: string, bundle: Bundle): Bundle {
    const copy = join(folder, name);
    cpSync(bundle.folder, copy, { recursive: true, filter: (path) => basename(path) !== 'node_modules' });
    writeFileSync(join(copy, SHIPPED_FILE), JSON.stringify(content));
    if (extensions) cpSync(extensions, join(copy, basename(extensions)));
    return { ...bundle, folder: copy };
  }
  const agent = stage('agent', bundles.agent);
  // With its instructions filled in, the file may have outgrown what a function reads.
  await loadConfig(join(agent.folder, SHIPPED_FILE));
  return { ...bundles, agent, refresher: stage('refresher', bundles.refresher) };
}
