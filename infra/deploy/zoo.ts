import { zooEntry } from '../../functions/zoo-mcp/tools.ts';
import { type Deployment, REGISTRY_LOCATION, urlOf, urnOf } from './deployment.ts';
import { markedDescription, type Publication } from './resources/registry.ts';

const ENTRY_SUFFIX = '-example-zoo';

/** On the agent's service: whether the deployment has a zoo. */
export const ZOO_LABEL = 'docent-zoo';

export const zooEntryId = ({ name }: Deployment): string => name + ENTRY_SUFFIX;
export const zooUrn = (deployment: Deployment): string =>
  urnOf(deployment, { location: REGISTRY_LOCATION, serviceId: zooEntryId(deployment) });

/** Patterns for DOCENT_DENY_SERVERS. Deployments share the project's registry, but each may call only its own zoo. */
export function otherZoos(deployment: Deployment): string[] {
  return [`urn:mcp:*:services:*${ENTRY_SUFFIX}`, `!${zooUrn(deployment)}`];
}

export function zooPublication(deployment: Deployment): Publication {
  const { name, description, tools } = zooEntry();
  return {
    location: REGISTRY_LOCATION,
    serviceId: zooEntryId(deployment),
    name,
    description: markedDescription(deployment, description),
    url: `${urlOf(deployment, 'zoo')}/mcp`,
    tools,
  };
}
