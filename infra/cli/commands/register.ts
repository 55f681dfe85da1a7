// `docent register` and `docent unregister`, for a local system or a deployment.

import { holdsLoginOrKey, shownAddress } from '../../../shared/platform/index.ts';
import type { PlacementOptions } from '../../deploy/placement.ts';
import type { Labels, Registration } from '../../local/system/control-api.ts';
import { AgentRefusal } from '../agent-client.ts';
import { selectServer } from '../catalog-view.ts';
import { CliError, usageError } from '../errors.ts';
import { acceptHeld, reviewForRegister } from '../held-change.ts';
import { type AgentConnection, type TargetOptions, takesGcloudLogin, withTarget } from '../target.ts';
import { oneLine, print, printJson, warn } from '../terminal.ts';

interface RegisterOptions extends TargetOptions, Labels, PlacementOptions {
  readonly yes?: boolean;
  readonly json?: boolean;
}

export async function register(serverUrl: string, options: RegisterOptions): Promise<void> {
  const { project, url, location, authProvider, scope, continueUri } = options;
  if (url && takesGcloudLogin(url)) throw notLocal(url);
  if (project) {
    const { registerInCloud } = await import('../cloud/register.ts');
    return show('Registered', await registerInCloud(serverUrl, { ...options, project }), options);
  }
  if (location || authProvider || scope || continueUri) {
    throw usageError(
      'Locations and auth providers are for a deployment.',
      'Add --project. `docent dev --demo` shows a consent.',
    );
  }
  return withTarget(options, 'operate', (target) => registerLocally(serverUrl, target, options));
}

async function registerLocally(
  serverUrl: string,
  { client, url }: AgentConnection,
  options: RegisterOptions,
): Promise<void> {
  const { displayName, description, yes } = options;
  const registration = await client.register({ url: serverUrl, displayName, description }).catch(explainRefusal(url));
  const listed = (await client.catalog()).servers.find(({ id }) => id === registration.id);
  const server = await acceptHeld(client, listed, reviewForRegister(yes));
  if (server?.held) warn('The change stays held. `docent approve` shows it again.');
  show('Registered', registration, options);
}

export async function unregister(wanted: string, options: TargetOptions & { readonly json?: boolean }): Promise<void> {
  const { project } = options;
  if (options.url && takesGcloudLogin(options.url)) throw notLocal(options.url);
  if (project) {
    const { unregisterInCloud } = await import('../cloud/register.ts');
    return show('Unregistered', await unregisterInCloud(wanted, { ...options, project }), options);
  }
  await withTarget(options, 'operate', async ({ client, url }) => {
    const { id } = selectServer((await client.catalog()).servers, wanted);
    show('Unregistered', await client.unregister(id).catch(explainRefusal(url)), options);
  });
}

/** For the routes that only a local system has. */
function explainRefusal(url: string | undefined): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof AgentRefusal)) throw error;
    if (url && error.status === 404) throw notLocal(url);
    // The fault is the MCP server's, so the agent's address and status would only mislead.
    throw error.status === 422 && error.reason ? new CliError(error.reason) : error;
  };
}

function show(verb: string, registration: Registration, { json }: { readonly json?: boolean }): void {
  const url = holdsLoginOrKey(registration.url) ? shownAddress(registration.url) : registration.url;
  if (json) printJson({ ...registration, url });
  else print(oneLine(`${verb} ${registration.name} at ${url}`));
}

function notLocal(url: string): Error {
  return usageError(`${url} is not a docent dev.`, "To change a deployed agent's servers, use --project.");
}
