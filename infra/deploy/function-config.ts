import { GENERAL_INSTRUCTION } from '../../shared/agent/agents.ts';
import { AGENT_VARIABLES, TELEMETRY_VARIABLES } from '../../shared/config/index.ts';
import { SECOND } from '../../shared/platform/index.ts';
import { type Configuration, settingsOf, usesVertex } from './configuration.ts';
import { type Deployment, databaseOf, emailOf, FILE_LABEL, type FunctionName, urlOf } from './deployment.ts';
import type { FunctionConfig } from './resources/functions.ts';
import { REFRESH_TIMEOUT_SECONDS } from './resources/schedule.ts';
import { secretIdOf } from './resources/secrets.ts';
import { INVOKED_SERVICES, REQUEST_MARGIN_MS, SHIPPED_FILE } from './settings.ts';
import { itemsOf, joined, only, type Variables } from './variables.ts';
import { otherZoos, ZOO_LABEL } from './zoo.ts';

const ZOO_TIMEOUT_SECONDS = 60;
const AGENT_CALLER_SETTINGS = ['DOCENT_ALLOWED_CALLERS', 'DOCENT_AUDIENCES', 'DOCENT_IAP_AUDIENCE'];

/** A function gets only what it reads, so that a new instruction does not restart the others. */
export function reads(name: FunctionName, variable: string): boolean {
  if (name === 'zoo') return TELEMETRY_VARIABLES.includes(variable) || variable.startsWith('OTEL_');
  if (name === 'agent') return true;
  return !(AGENT_VARIABLES.includes(variable) || AGENT_CALLER_SETTINGS.includes(variable));
}

export function functionConfig(
  deployment: Deployment,
  name: FunctionName,
  configuration: Configuration,
): FunctionConfig {
  const { zoo, settings, secrets, fileDigest, invoked } = configuration;
  const isAgent = name === 'agent';
  const readsFile = name !== 'zoo' && fileDigest !== undefined;
  const sources = secrets.map(({ variable, version }) => [variable, `${secretIdOf(deployment, variable)}:${version}`]);
  return {
    env: {
      ...(isAgent && !zoo && { DOCENT_INSTRUCTION: GENERAL_INSTRUCTION }),
      ...only(settings, (variable) => reads(name, variable)),
      DOCENT_SERVICE_URL: urlOf(deployment, name),
      GOOGLE_CLOUD_PROJECT: deployment.project,
      GOOGLE_CLOUD_PROJECT_NUMBER: deployment.projectNumber,
      ...(name !== 'zoo' && discoveryVariables(deployment, name, configuration)),
      ...(readsFile && { DOCENT_CONFIG: SHIPPED_FILE }),
      ...(isAgent && invoked.length > 0 && { [INVOKED_SERVICES]: joined(...invoked) }),
    },
    secrets: only(Object.fromEntries(sources), (variable) => reads(name, variable)),
    hosting: configuration.hostings[name],
    labels: { ...(isAgent && { [ZOO_LABEL]: zoo ? 'on' : 'off' }), ...(readsFile && { [FILE_LABEL]: fileDigest }) },
    timeoutSeconds: {
      agent: Math.ceil((settingsOf(deployment, configuration).turnTimeout + REQUEST_MARGIN_MS) / SECOND),
      refresher: REFRESH_TIMEOUT_SECONDS,
      zoo: ZOO_TIMEOUT_SECONDS,
    }[name],
  };
}

function discoveryVariables(deployment: Deployment, name: FunctionName, configuration: Configuration): Variables {
  const { settings, operator } = configuration;
  const scheduler = name === 'refresher' ? [emailOf(deployment, 'scheduler')] : [];
  return {
    DOCENT_FIRESTORE_DATABASE: databaseOf(deployment),
    GOOGLE_GENAI_USE_ENTERPRISE: String(usesVertex(configuration)),
    DOCENT_DENY_SERVERS: joined(...otherZoos(deployment), ...itemsOf(settings.DOCENT_DENY_SERVERS)),
    DOCENT_OPERATORS: joined(...scheduler, ...itemsOf(settings.DOCENT_OPERATORS), ...itemsOf(operator)),
  };
}
