// The catalog as one principal may know it: its tools, what is missing from it and why, and the view that people get.

import { variableOf } from '../config/index.ts';
import type { Contact } from '../connectors/outages.ts';
import { DocentError, now, shownAddress, untilAborted } from '../platform/index.ts';
import { inPages } from '../store/index.ts';
import { type Permissions, ruleViewOf } from '../tools/rules.ts';
import { type Catalog, type CatalogServer, expiryOf, readRecords, type ToolEntry } from './catalog.ts';
import type { DiscoveryContext } from './context.ts';
import { idleSettings } from './idle-settings.ts';
import { servedTools } from './pins.ts';
import type { ServerRecord } from './records.ts';
import { wantedRecord } from './storage.ts';
import type { CatalogView, ServerView, ToolView } from './views.ts';

export interface VisibleCatalog {
  readonly catalog: Catalog;
  /** In the catalog's order. It is the catalog's own list if the rules deny nothing. */
  readonly tools: readonly ToolEntry[];
  showsTool(entry: ToolEntry): boolean;
  showsServer(server: CatalogServer): boolean;
  readonly permissions: Permissions;
}

export interface MissingServer {
  readonly server: string;
  /** For people. It may quote the server, so the model never gets it. */
  readonly reason: string;
  /** The reason in Docent's own words, for the model. */
  readonly summary: string;
}

const NOT_REGISTERED = 'It is not in Agent Registry.';
const AWAITS_APPROVAL = 'It has changed, and waits for an operator to approve that.';
export const UNREACHABLE = 'It cannot be reached.';

const filtered = new WeakMap<Catalog, WeakMap<Permissions, VisibleCatalog>>();

export function visibleCatalog(catalog: Catalog, permissions: Permissions): VisibleCatalog {
  const known = filtered.get(catalog) ?? new WeakMap<Permissions, VisibleCatalog>();
  filtered.set(catalog, known);
  const visible = known.get(permissions) ?? filter(catalog, permissions);
  known.set(permissions, visible);
  return visible;
}

function filter(catalog: Catalog, permissions: Permissions): VisibleCatalog {
  const { denies, deniesAll } = permissions;
  // A rule that denies all but a few of a per-user server's tools must leave the way to those open.
  const showsServer = (server: CatalogServer): boolean =>
    server.needsUser || server.tools.length === 0
      ? server.held !== 'new' && !deniesAll(server)
      : server.tools.some(([tool]) => !denies(server, tool));
  const showsTool = ({ server, ownName }: ToolEntry): boolean =>
    !(server.needsUser ? deniesAll(server) : denies(server, ownName));
  let tools: readonly ToolEntry[] | undefined;
  return {
    catalog,
    // A call by name never reads this, and so does not pay for the size of the catalog.
    get tools() {
      tools ??= catalog.tools.filter(showsTool);
      return tools.length === catalog.tools.length ? catalog.tools : tools;
    },
    showsTool,
    showsServer,
    permissions,
  };
}

/** The later of the stored listing, which any instance may have made, and this instance's own last request. */
function lastContactWith({ connectors }: DiscoveryContext, { url, status }: CatalogServer): Partial<Contact> {
  const { failure, listedAt } = status;
  const stored = failure ? { at: failure.at, fault: failure.reason } : { at: listedAt };
  const own = connectors.lastContact(url);
  return own && own.at > (stored.at ?? 0) ? own : stored;
}

function healthOf(context: DiscoveryContext, server: CatalogServer): Pick<ServerView, 'health' | 'reason'> {
  const { access, held, status, isServing } = server;
  if (held === 'move') return { health: 'excluded', reason: 'It has moved to another address, which awaits approval.' };
  if (!access.allowed) return { health: 'excluded', reason: access.reason };
  if (held === 'new') return { health: 'excluded', reason: 'It is new, and awaits approval.' };
  const { fault } = lastContactWith(context, server);
  if (fault) return { health: 'unreachable', reason: fault };
  if (!server.listed) return { health: 'unreachable', reason: 'It has not been listed yet.' };
  if (!isServing) return { health: 'stale', reason: 'Its listing has run out, and is renewed when next needed.' };
  if (now() >= expiryOf(status, context.settings.discoveryTtl)) {
    return { health: 'stale', reason: 'Its listing is past the TTL, and Agent Registry cannot be reached.' };
  }
  if (server.needsUser) return { health: 'needs-consent', reason: 'It lists its tools only to a user who connects.' };
  return { health: 'ok' };
}

/** Those of the servers that should be offering tools, and are not. What the operator left out is not missed. */
export function missingAmong(
  context: DiscoveryContext,
  visible: VisibleCatalog,
  servers: readonly CatalogServer[],
): MissingServer[] {
  return servers.flatMap((server): MissingServer | [] => {
    const { id, name, access, held, isServing, tools } = server;
    if ((isServing && (tools.length > 0 || !held)) || !visible.showsServer(server)) return [];
    const isNamed = context.directory.named.includes(id) || context.settings.config.servers.has(id);
    if (!access.allowed && held !== 'move' && !isNamed) return [];
    const summary =
      held === 'move' || isServing
        ? AWAITS_APPROVAL
        : access.allowed
          ? UNREACHABLE
          : 'It is not allowed, or not set up.';
    return { server: name, summary, reason: healthOf(context, server).reason ?? summary };
  });
}

export function missingFrom(context: DiscoveryContext, visible: VisibleCatalog): MissingServer[] {
  const { stored, absent, servers } = visible.catalog;
  const { failure } = stored.head;
  const summary = failure ? 'Agent Registry could not be asked for it.' : NOT_REGISTERED;
  const unknown = absent
    .filter((id) => mayKnowOf(context, visible, id))
    .map((server) => ({ server, summary, reason: failure?.reason ?? summary }));
  return [...unknown, ...missingAmong(context, visible, servers)];
}

function mayKnowOf({ admission }: DiscoveryContext, { permissions }: VisibleCatalog, id: string): boolean {
  return !permissions.deniesAll({ aliases: admission.aliasesOf({ id, name: id }) });
}

/** The servers that were asked for by name, and that the registry surely lacks. */
export function unregisteredIn({ stored, absent }: Catalog): Array<{ server: string; reason: string }> {
  return stored.head.failure ? [] : absent.map((server) => ({ server, reason: NOT_REGISTERED }));
}

/** A turn can do without some servers, but not without all those it was told to use, nor with the registry unknown. */
export function assertUsable(context: DiscoveryContext, visible: VisibleCatalog): void {
  const { named } = context.directory;
  const { tools, stored } = visible.catalog;
  if (tools.length > 0) return;
  const { failure } = stored.head;
  if (failure) throw new DocentError('unavailable', `No tools are known. ${failure.reason}`, { retryAfter: 10 });
  const missing = named.length > 0 ? missingFrom(context, visible) : [];
  if (missing.length === 0 || missing.length < named.length) return;
  const faults = missing.map(({ server, reason }) => `${server}: ${reason}`);
  throw new DocentError('upstream', `No MCP server can be used. ${faults.join(' ')}`);
}

export interface PagedCatalogView extends Omit<CatalogView, 'servers'> {
  /** The JSON of each `ServerView`, by name and a few at a time. A large catalog is too much to hold for each reader. */
  readonly servers: AsyncGenerator<string[], void>;
}

/** Only an operator is shown what the rules deny. */
export function viewOf(
  context: DiscoveryContext,
  catalog: Catalog,
  { permissions, isOperator, signal }: { permissions: Permissions; isOperator: boolean; signal?: AbortSignal },
): PagedCatalogView {
  const { settings, directory } = context;
  const { refreshedAt, failure } = catalog.stored.head;
  const visible = visibleCatalog(catalog, permissions);
  const isWanted = ({ access }: CatalogServer): boolean => access.allowed || !access.isUnwanted;
  const shown = catalog.servers.filter((server) => isOperator || (isWanted(server) && visible.showsServer(server)));

  function serverView(server: CatalogServer, record: ServerRecord | undefined): ServerView | [] {
    if (!record) return [];
    const { id, name, access, status, offered } = server;
    const { entry, listing, review } = record;
    const definitions = new Map(servedTools(record).map((definition) => [definition.name, definition]));
    const tools = offered.filter(visible.showsTool).flatMap(({ ownName, name }): ToolView | [] => {
      const definition = definitions.get(ownName);
      const readOnly = definition?.annotations?.readOnlyHint === true;
      const info =
        definition && permissions.describe({ name, definition, server, readOnly, isBuiltIn: server.needsUser });
      if (!info) return [];
      const decisions = server.needsUser ? [] : permissions.explain(server, ownName);
      const rules = decisions.some(({ rule }) => rule)
        ? decisions.map((each) => ruleViewOf(each, readOnly))
        : undefined;
      return { tool: ownName, name, description: definition.description ?? '', permission: info.permission, rules };
    });
    const names = new Set(tools.map(({ tool }) => tool));
    const ruledOut = (server.isServing ? server.tools : []).filter(([tool]) => !names.has(tool));
    const leftOut = [
      ...(listing?.skipped ?? []),
      ...review.withheld.map((tool) => ({ tool, reason: 'It is new or has changed, and awaits approval.' })),
      ...ruledOut.map(([tool, bytes]) => ({
        tool,
        reason:
          bytes > settings.toolBudgetBytes
            ? `It is larger than ${variableOf('toolBudgetBytes')}.`
            : `${permissions.explain(server, tool).at(-1)?.rule} denies it.`,
      })),
    ];
    const mayKnow = (tool: string): boolean => isOperator || !permissions.denies(server, tool);
    const differences = review.held?.differences.filter(({ subject }) => mayKnow(subject)) ?? [];
    return {
      id,
      name,
      description: review.description,
      url: shownAddress((listing ?? entry).url),
      ...healthOf(context, server),
      credential: access.allowed ? access.credential : 'none',
      protocolVersion: listing?.protocolVersion,
      listedAt: status.listedAt,
      checkedAt: lastContactWith(context, server).at,
      expiresAt: status.listedAt && status.listedAt + settings.discoveryTtl,
      tools,
      leftOut: leftOut.filter(({ tool }) => mayKnow(tool)),
      held: review.held && differences.length > 0 ? { ...review.held, isNew: review.isNew, differences } : undefined,
    };
  }

  async function readPage(servers: readonly CatalogServer[]): Promise<string[]> {
    const reading = servers.some(({ held }) => held)
      ? context.reader.uncached<ServerRecord>(catalog.stored.head, servers.map(wantedRecord))
      : readRecords(context, catalog, servers);
    const records = await untilAborted(reading, signal);
    return servers
      .flatMap((server, position) => serverView(server, records[position]))
      .map((view) => JSON.stringify(view));
  }

  async function* readPages(): AsyncGenerator<string[], void> {
    const byName = shown.sort((a, b) => a.name.localeCompare(b.name, 'en'));
    for (const page of inPages(byName.map((server) => ({ server, ...wantedRecord(server) }))))
      yield readPage(page.map(({ server }) => server));
  }

  return {
    mode: directory.mode,
    refreshedAt,
    toolBudget: settings.toolBudget,
    servers: readPages(),
    problems: failure
      ? [failure.reason]
      : unregisteredIn(catalog)
          .filter(({ server }) => isOperator || mayKnowOf(context, visible, server))
          .map(({ server, reason }) => `${server}: ${reason}`),
    warnings: isOperator ? idleSettings(context, catalog) : [],
  };
}
