// The stored catalog as this deployment's settings make it at one time: its servers, their health and their tools. It
// is the same for everyone who asks.

import stableStringify from 'safe-stable-stringify';
import { HOUR, hashId, MINUTE, now, parseJson, SECOND, untilAborted } from '../platform/index.ts';
import { nameTools } from '../tools/names.ts';
import type { Connector, Tool, ToolServer } from '../tools/tool.ts';
import type { DiscoveryContext } from './context.ts';
import { servedTools } from './pins.ts';
import {
  type Failure,
  type Listing,
  originOf,
  type ServerEntry,
  type ServerRecord,
  type ServerStatus,
} from './records.ts';
import { type Head, type ServerSummary, STALE_LIMIT, type StoredCatalog, wantedRecord } from './storage.ts';
import type { Allowed, TrustDecision } from './trust.ts';
import { withTwinsAliases } from './twins.ts';

/** A tool of which only the name and the size have been read. */
export interface ToolEntry {
  readonly server: CatalogServer;
  /** The server's own name for it. */
  readonly ownName: string;
  readonly name: string;
  readonly bytes: number;
  /** Set once its definition has been fetched. */
  tool?: Tool;
}

export interface CatalogServer extends ServerSummary, Pick<ToolServer, 'aliases'> {
  /** Short, for a session's memory. */
  readonly key: string;
  readonly status: ServerStatus;
  readonly access: TrustDecision;
  /** Allowed, and with a listing that has not run out. */
  readonly isServing: boolean;
  offered: readonly ToolEntry[];
}

export interface Catalog {
  readonly stored: StoredCatalog;
  readonly servers: readonly CatalogServer[];
  readonly byKey: ReadonlyMap<string, CatalogServer>;
  /** In the order of the search index. */
  readonly tools: readonly ToolEntry[];
  /** The ids of servers that were asked for by name and are not here. */
  readonly absent: readonly string[];
  /** When a listing runs out, so that the catalog must be built again. */
  readonly validUntil: number;
  /** From when a turn brings it up to date, if the refresher has not. */
  readonly dueAt: number;
}

export function serverKey(id: string): string {
  return hashId(id).slice(0, 12);
}

export function buildCatalog(context: DiscoveryContext, stored: StoredCatalog): Catalog {
  const { settings, admission, directory } = context;
  const { head, summaries, statuses } = stored;
  const time = now();
  const until = (status: ServerStatus): number => servedUntil(status, head, settings.discoveryTtl);
  const admitted = summaries.map((summary, position): CatalogServer => {
    const status = statuses[position] ?? {};
    const access = admission.admit(summary);
    const held = !access.allowed && access.isUnwanted ? undefined : summary.held;
    const isServing = isListable({ access, held }) && time < until(status);
    const aliases = admission.aliasesOf(summary);
    return { ...summary, held, key: serverKey(summary.id), aliases, status, access, isServing, offered: [] };
  });
  const servers = withTwinsAliases(admitted, settings.config);
  const allowed = servers.filter(({ access }) => access.allowed);
  const names = namesFor(context, allowed);
  for (const [position, server] of allowed.entries()) {
    if (server.isServing) server.offered = entriesOf(context, server, names[position]);
  }
  const tools = allowed.flatMap(({ offered }) => offered);
  const byKey = new Map(servers.map((server) => [server.key, server]));
  const absent = directory.named.filter((id) => !byKey.has(serverKey(id)));
  const validUntil = earliest(servers.flatMap(({ isServing, status }) => (isServing ? until(status) : [])));
  return {
    stored,
    servers,
    byKey,
    tools,
    absent,
    validUntil,
    dueAt: dueTime(context, head, { servers, tools, absent }),
  };
}

/** Every known tool takes part in naming, so that an outage or a rule renames no other tool. */
export function namesFor(
  { directory, functionNames, settings }: DiscoveryContext,
  servers: readonly ServerSummary[],
): string[][] {
  const named = servers.map(({ id, name, tools }) => ({
    id,
    displayName: directory.mode === 'url' && !settings.config.servers.has(id) ? undefined : name,
    tools: tools.map(([tool]) => tool),
  }));
  return nameTools(named, functionNames);
}

export function entriesOf(
  { settings }: DiscoveryContext,
  server: CatalogServer,
  names: readonly string[] = [],
): ToolEntry[] {
  return server.tools
    .map(([ownName, bytes], index) => ({ server, ownName, bytes, name: names[index] as string }))
    .filter(({ bytes }) => bytes <= settings.toolBudgetBytes);
}

export function readRecords(
  { reader }: DiscoveryContext,
  { stored }: Catalog,
  servers: readonly CatalogServer[],
): Promise<Array<ServerRecord | undefined>> {
  // A held change is most of its record, and only a view of the catalog reads it.
  return reader.parts(stored.head, servers.map(wantedRecord), (text) => {
    const record = parseJson(text) as ServerRecord;
    return { ...record, review: { ...record.review, held: undefined } };
  });
}

/** Fetches the definitions of those entries that have none yet, in one read. One whose record is lost is left out. */
export async function loadTools(
  context: DiscoveryContext,
  { catalog, entries }: { catalog: Catalog; entries: readonly ToolEntry[] },
  signal?: AbortSignal,
): Promise<LoadedEntry[]> {
  const lacking = new Set(entries.filter(({ tool }) => !tool));
  if (lacking.size > 0) {
    const servers = [...new Set([...lacking].map(({ server }) => server))];
    const records = await untilAborted(readRecords(context, catalog, servers), signal);
    for (const [position, { offered }] of servers.entries()) {
      const record = records[position];
      if (record) defineTools(context, record, offered.filter(lacking.has, lacking));
    }
  }
  return entries.filter((entry): entry is LoadedEntry => entry.tool !== undefined);
}

export type LoadedEntry = Required<ToolEntry>;

/** Gives one server's entries their tools. The marks of tools that nobody has approved count for nothing. */
export function defineTools(
  context: DiscoveryContext,
  record: ServerRecord,
  entries: readonly ToolEntry[],
  { arePinned = true } = {},
): void {
  const [first] = entries;
  if (!first) return;
  const { id, name, aliases } = first.server;
  const server = { id, name, aliases, description: record.review.description, runtimeUri: record.entry.runtimeUri };
  const connector = connectorOf(context, first.server, record.listing);
  const origin = originOf(record.listing?.url ?? record.entry.url);
  const definitions = new Map(servedTools(record).map((definition) => [definition.name, definition]));
  for (const entry of entries) {
    const definition = definitions.get(entry.ownName);
    if (!definition) continue;
    entry.tool ??= {
      name: entry.name,
      definition,
      server,
      connector,
      isBuiltIn: record.listing?.needsUser,
      readOnly: arePinned && definition.annotations?.readOnlyHint === true,
      fingerprint: hashId(id, origin, stableStringify(definition) ?? ''),
    };
  }
}

/** For a server that is allowed. */
export function connectorOf(
  { connectors }: DiscoveryContext,
  { id, url, access }: CatalogServer,
  listing?: Pick<Listing, 'url' | 'protocolVersion' | 'agent'>,
): Connector {
  const { endpoint } = access as Allowed;
  const { protocolVersion, agent } = listing ?? {};
  return connectors.connect({ id, url: listing?.url ?? url, protocolVersion, agent, endpoint });
}

// When what is known runs out, and when what has failed is worth a turn's wait again.

/** Longer than the refresher's usual hour, so that it and not a turn retries a server that stays dead. */
const LONGEST_PAUSE = 2 * HOUR;
export const SHORT_PAUSE = 10 * SECOND;

interface Freshness {
  readonly ttl: number;
  /** Whether turns have any tool meanwhile. If not, they lose nothing by trying again soon. */
  readonly hasTools: boolean;
}

export function expiryOf({ listedAt }: ServerStatus, ttl: number): number {
  return listedAt === undefined ? 0 : listedAt + ttl;
}

function servedUntil(status: ServerStatus, head: Head, ttl: number): number {
  const expiry = expiryOf(status, ttl);
  return expiry && head.failure ? expiry + STALE_LIMIT : expiry;
}

/** The pause is as long as the failures have lasted, so it doubles. */
function retryTime(failure: Failure | undefined, { hasTools }: Freshness): number {
  if (!failure) return 0;
  const pause = Math.min(Math.max(failure.at - failure.since, MINUTE), LONGEST_PAUSE);
  return failure.at + (hasTools ? pause : SHORT_PAUSE);
}

function listingTime(status: ServerStatus, freshness: Freshness): number {
  return Math.max(expiryOf(status, freshness.ttl), retryTime(status.failure, freshness));
}

/** Whether a turn that needs this server should list it first. */
export function isDue({ settings }: DiscoveryContext, catalog: Catalog, id: string): boolean {
  const server = catalog.byKey.get(serverKey(id));
  const freshness = { ttl: settings.discoveryTtl, hasTools: catalog.tools.length > 0 };
  return !server || (isListable(server) && listingTime(server.status, freshness) <= now());
}

/** The same for an entry that the directory has just given, which may differ from the one that is known. */
export function isDueAgain(context: DiscoveryContext, catalog: Catalog, { id, url, binding }: ServerEntry): boolean {
  const known = catalog.byKey.get(serverKey(id));
  const registered = known?.registeredBinding === undefined ? known?.binding : known.registeredBinding;
  const isSame = known?.url === url && JSON.stringify(registered ?? null) === JSON.stringify(binding ?? null);
  return !context.connectors.outage(url) && (!isSame || isDue(context, catalog, id));
}

function dueTime(
  { settings, directory }: DiscoveryContext,
  { refreshedAt, failure, search }: Head,
  { servers, tools, absent }: Pick<Catalog, 'servers' | 'tools' | 'absent'>,
): number {
  if (directory.mode === 'search') return Number.POSITIVE_INFINITY;
  const freshness = { ttl: settings.discoveryTtl, hasTools: tools.length > 0 };
  const isLacking = servers.length === 0 || absent.length > 0;
  const registryLife = isLacking ? Math.min(freshness.ttl, MINUTE) : freshness.ttl;
  const time = earliest([
    refreshedAt === undefined ? 0 : refreshedAt + registryLife,
    // One instance then stores a new index, where otherwise each would build its own.
    search?.validUntil ?? Number.POSITIVE_INFINITY,
    ...servers.filter(isListable).map(({ status }) => listingTime(status, freshness)),
  ]);
  return Math.max(time, retryTime(failure, freshness));
}

function isListable({ access, held }: Pick<CatalogServer, 'access' | 'held'>): boolean {
  return access.allowed && held !== 'move';
}

function earliest(times: readonly number[]): number {
  return times.reduce((first, time) => Math.min(first, time), Number.POSITIVE_INFINITY);
}
