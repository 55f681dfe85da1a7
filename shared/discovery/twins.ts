// Entries that lead to the same server. A credential goes by the address, so the rules must not go by the entry alone.

import querystring from 'node:querystring';
import type { Config } from '../config/index.ts';
import type { ToolServer } from '../tools/tool.ts';
import type { TrustDecision } from './trust.ts';

interface Server extends Pick<ToolServer, 'id' | 'aliases'> {
  readonly url: string;
  readonly access: TrustDecision;
}

/** Less all that a server is likely to ignore: the query, letter case, spare slashes, and the name of its endpoint. */
export function addressOf(address: string): string {
  const url = URL.parse(address);
  if (!url) return address;
  const steps = querystring.unescape(url.pathname).toLowerCase().split('/').filter(Boolean);
  return [url.host, ...steps].join('/').replace(/\/(mcp|sse)$/, '');
}

/**
 * Gives each registry server the readings of its twins too, each with its own surest names added. The strictest reading
 * counts, so a rule that restricts a twin by name holds for it as well, and one that allows a twin gives it nothing.
 */
export function withTwinsAliases<T extends Server>(servers: readonly T[], config: Config): T[] {
  const byAddress = new Map<string, T[]>();
  for (const server of servers) {
    if (!server.access.allowed || config.servers.has(server.id)) continue;
    const address = addressOf(server.url);
    byAddress.get(address)?.push(server) ?? byAddress.set(address, [server]);
  }
  const withTwins = new Map<T, T>();
  for (const group of byAddress.values()) {
    for (const server of group) {
      const twins = group.filter((other) => other !== server && hasQueryOf(server, other));
      const [own = []] = server.aliases;
      const readings = twins.flatMap(({ aliases }) => aliases.map((names) => [...own, ...names]));
      if (twins.length > 0) withTwins.set(server, { ...server, aliases: [...server.aliases, ...readings] });
    }
  }
  return servers.map((server) => withTwins.get(server) ?? server);
}

/** `?tenant=a` and `?tenant=b` are two servers, but adding to a query makes no new one. */
function hasQueryOf(server: Server, other: Server): boolean {
  const { searchParams } = new URL(server.url);
  return [...new URL(other.url).searchParams].every(([name, value]) => searchParams.has(name, value));
}
