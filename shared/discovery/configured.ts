// The servers that the configuration file names, beside those of another directory.

import type { Config } from '../config/index.ts';
import { endpointsOf } from '../connectors/mcp/conventions.ts';
import { hashId } from '../platform/index.ts';
import type { Directory, Found } from './directory.ts';
import type { ServerEntry } from './records.ts';
import { addressOf } from './twins.ts';

/** Without `other`, they are the only ones. */
export function withConfiguredServers(other: Directory | undefined, { servers }: Config): Directory {
  const entries = [...servers].map(([name, { url: given, description, isAgent }]): ServerEntry => {
    const [url, fallbackUrl] = isAgent ? cardPlacesOf(given) : endpointsOf(given);
    return { id: name, name, description, url, fallbackUrl, isConfigured: true, agent: isAgent ? {} : undefined };
  });
  const addresses = new Set(entries.flatMap(({ url, fallbackUrl = url }) => [url, fallbackUrl].map(addressOf)));

  /** Under a second name, a server's tools would escape the rules that the file has for them. */
  function joined(own: readonly ServerEntry[], found: Found = { entries: [] }): Found {
    const isInFile = ({ id, url, agent }: ServerEntry): boolean =>
      servers.has(id) || [url, ...(agent && url ? [folderOf(url)] : [])].some((each) => addresses.has(addressOf(each)));
    const rest = found.entries.filter((entry) => !isInFile(entry));
    return { ...found, entries: [...own, ...rest] };
  }

  const mentioning = (words: readonly string[]): ServerEntry[] =>
    entries.filter(({ name, description }) =>
      words.some((word) => word.length > 2 && `${name} ${description}`.toLowerCase().includes(word)),
    );

  return {
    ...other,
    mode: other?.mode ?? 'catalog',
    // A catalog of its own for each list of servers, so that two revisions never undo each other's.
    key: hashId(other?.key ?? '', JSON.stringify(entries)),
    // In `url` mode the id is the address, and the file's server there takes its place.
    named: other?.named.filter((id) => !addresses.has(addressOf(id))) ?? [],
    list: async (signal) => joined(entries, await other?.list(signal)),
    search: async (words, signal) => joined(mentioning(words), await other?.search(words, signal)),
  };
}

/** People give an agent's own address, its card's or its endpoint's. Its card and its endpoint both lie under the first. */
function cardPlacesOf(given: string): [string, ...string[]] {
  const url = given.replace(/\/\.well-known\/agent-card\.json$/, '');
  return /[^/]\/(a2a|jsonrpc)\/*$/.test(url) ? [url, folderOf(url)] : [url];
}

function folderOf(url: string): string {
  return new URL('.', url.replace(/\/+$/, '')).href;
}
