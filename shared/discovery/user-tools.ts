// The tools of servers that list them only to a user. Each list is its user's alone, and never enters the catalog.

import { LRUCache } from 'lru-cache';
import type { Principal } from '../auth/index.ts';
import { hashId, now } from '../platform/index.ts';
import { getRecord, readRecord, recordContent } from '../store/index.ts';
import {
  type Catalog,
  type CatalogServer,
  connectorOf,
  defineTools,
  entriesOf,
  namesFor,
  readRecords,
  type ToolEntry,
} from './catalog.ts';
import type { DiscoveryContext } from './context.ts';
import { listAtEither } from './listing.ts';
import { reviewServer, servedTools } from './pins.ts';
import type { Listing, Pin } from './records.ts';
import { pinPath } from './storage.ts';
import type { Allowed } from './trust.ts';

/** Counted in bytes of declarations. */
const CACHE_SIZE = 8_000_000;

interface UserServer {
  readonly catalog: Catalog;
  readonly server: CatalogServer;
  readonly principal: Principal;
}

export interface UserTools {
  /** Asks the server, and so may throw `ConsentRequiredError`. */
  connect(target: UserServer, signal: AbortSignal): Promise<readonly ToolEntry[]>;
  /** What `connect` found, on any instance. It is nothing if the user has to connect again. */
  recall(target: UserServer, signal: AbortSignal): Promise<readonly ToolEntry[]>;
}

interface UserRecord {
  readonly listing: Listing;
  readonly expiresAt: number;
}

export function createUserTools(context: DiscoveryContext): UserTools {
  const { settings, store, admission, declarations } = context;
  const cache = new LRUCache<string, { server: CatalogServer; entries: readonly ToolEntry[]; expiresAt: number }>({
    maxSize: CACHE_SIZE,
    sizeCalculation: ({ entries }) => entries.reduce((sum, { bytes }) => sum + bytes, 1000),
  });

  function recordPath({ server, principal }: UserServer): string {
    const { credentialKey } = (server.access as Allowed).endpoint(principal);
    return `userTools/${hashId(principal.caller.id, principal.user, server.id, server.url, credentialKey)}`;
  }

  /**
   * No operator sees these tools, so none can approve them. Where the server has pinned tools, a user's list is held
   * to those. Where it has none, every call waits for the user's approval.
   */
  async function offer(target: UserServer, { listing, expiresAt }: UserRecord): Promise<readonly ToolEntry[]> {
    const { catalog, server } = target;
    const [[shared], [pinDocument]] = await Promise.all([
      readRecords(context, catalog, [server]),
      store.get([pinPath(server.id)]),
    ]);
    if (!shared) return [];
    const pin = readRecord<Pin>(pinDocument);
    const isAccepted = admission.acceptsChanges(server);
    const standard = !isAccepted && pin?.tools.length ? pin : undefined;
    const { withheld, approvedWording } = reviewServer(shared.entry, listing, standard);
    const record = { ...shared, listing, review: { ...shared.review, withheld, approvedWording } };

    const tools = servedTools(record).map((tool) => [tool.name, declarations.bytesOf(tool)] as const);
    const others = catalog.servers.filter((other) => other !== server && other.access.allowed);
    // Another such server under the same prefix may list the same tools to this user.
    const [names] = namesFor(
      context,
      [server, ...others].map((each) => (each.needsUser ? { ...each, tools } : each)),
    );
    const entries = entriesOf(context, { ...server, tools, needsUser: false }, names);
    defineTools(context, record, entries, { arePinned: isAccepted || standard !== undefined });
    cache.set(recordPath(target), { server, entries, expiresAt });
    return entries;
  }

  async function connect(target: UserServer, signal: AbortSignal): Promise<readonly ToolEntry[]> {
    const { catalog, server, principal } = target;
    const [shared] = await readRecords(context, catalog, [server]);
    const addresses = { url: shared?.listing?.url ?? server.url, fallbackUrl: shared?.entry.fallbackUrl };
    const listing = await listAtEither(context, addresses, (url) =>
      connectorOf(context, server, { ...shared?.listing, url }).list(signal, principal),
    );
    const record = { listing, expiresAt: now() + settings.discoveryTtl };
    await store.commit([{ set: recordPath(target), content: recordContent(record, record.expiresAt) }], signal);
    return offer(target, record);
  }

  return {
    connect,
    async recall(target, signal) {
      const path = recordPath(target);
      const cached = cache.get(path);
      if (cached?.server === target.server && now() < cached.expiresAt) return cached.entries;
      const record = await getRecord<UserRecord>(store, path, signal);
      if (record) return offer(target, record);
      return connectorOf(context, target.server).outage?.(target.principal)
        ? []
        : connect(target, signal).catch(() => []);
    },
  };
}
