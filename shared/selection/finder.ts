// How a turn comes by its tools: from the catalog, or in `search` mode by asking the registry.

import { LRUCache } from 'lru-cache';
import type { Principal } from '../auth/index.ts';
import { type CatalogCache, loadRefresh, TURN_LISTING_BUDGET } from '../discovery/cache.ts';
import {
  type Catalog,
  type CatalogServer,
  isDue,
  isDueAgain,
  serverKey,
  type ToolEntry,
} from '../discovery/catalog.ts';
import type { Found } from '../discovery/directory.ts';
import { identifyServer, type ServerEntry } from '../discovery/records.ts';
import type { RefreshContext } from '../discovery/refresh.ts';
import type { UserTools } from '../discovery/user-tools.ts';
import {
  assertUsable,
  type MissingServer,
  missingAmong,
  missingFrom,
  type VisibleCatalog,
  visibleCatalog,
} from '../discovery/visibility.ts';
import { hashId, MINUTE, now, singleFlight } from '../platform/index.ts';
import { getRecord, recordContent } from '../store/index.ts';
import type { Rules } from '../tools/rules.ts';
import type { Tool } from '../tools/tool.ts';
import { budgetOf, fitsBudget, type Scored, withinBudget } from './budget.ts';
import type { Question, Ranker } from './ranker.ts';

export interface SelectionContext extends RefreshContext {
  readonly cache: CatalogCache;
  readonly ranker: Ranker;
  readonly rules: Rules;
  readonly userTools: UserTools;
  /** The program's own tools, which every turn gets. */
  readonly functions: readonly Tool[];
}

export interface Finding {
  readonly visible: VisibleCatalog;
  /** Best first, and within the budget. */
  readonly entries: ReadonlyArray<Scored<ToolEntry>>;
  readonly missing: readonly MissingServer[];
  /** The registry could not be searched. */
  readonly failed?: boolean;
}

interface Opening extends Finding {
  /** The servers that the session may go on using. */
  readonly reach: (key: string) => CatalogServer | undefined;
  readonly canDiscover: boolean;
}

export interface Query extends Question {
  readonly principal: Principal;
}

interface FirstQuery extends Query {
  /** When the session found each server, by key. Those that no longer serve are removed. */
  readonly found: Map<string, number>;
  /** The keys of the servers whose tools a paused turn has called. Missing unless the turn resumes. */
  readonly resumed?: readonly string[];
}

export interface Finder {
  /** The tools for the first model call. */
  open(query: FirstQuery): Promise<Opening>;
  /** The tools for needs that have been put into words. They share the budget. */
  find(query: Query): Promise<Finding>;
}

const TOP_SERVERS = 5;
const MAX_QUERY_LENGTH = 300;
const MAX_WORDS = 24;
const EMPTY_RESULT_TTL = MINUTE;
const REMEMBERED_SEARCHES = 1000;

export function createFinder(context: SelectionContext): Finder {
  return context.directory.mode === 'search' ? bySearch(context) : fromCatalog(context);
}

/** As much of `entries` as fits the budget. They were asked for, so the first ones serve if none fits the question. */
export async function chooseAmong(
  { settings, ranker }: SelectionContext,
  { visible, question }: { visible: VisibleCatalog; question: Question },
  entries: readonly ToolEntry[],
): Promise<Finding['entries']> {
  const shown = entries.filter(visible.showsTool);
  const ranked = fitsBudget(shown, budgetOf(settings)) ? [] : await ranker.rank(visible, question, shown);
  return ranked.length > 0 ? ranked : unranked(withinBudget(shown, budgetOf(settings)));
}

function fromCatalog(context: SelectionContext): Finder {
  const { cache, ranker, rules, settings } = context;
  const visibleTo = async ({ principal, signal }: Query): Promise<VisibleCatalog> =>
    visibleCatalog(await cache.current(signal), rules.for(principal));
  return {
    async open(query) {
      const visible = await visibleTo(query);
      assertUsable(context, visible);
      const fits = fitsBudget(visible.tools, budgetOf(settings));
      return {
        visible,
        entries: fits ? unranked(visible.tools) : await ranker.rank(visible, query),
        missing: missingFrom(context, visible),
        reach: (key) => visible.catalog.byKey.get(key),
        canDiscover: !fits,
      };
    },
    async find(query) {
      const visible = await visibleTo(query);
      return { visible, entries: await ranker.rank(visible, query), missing: [] };
    },
  };
}

function bySearch(context: SelectionContext): Finder {
  const { cache, ranker, rules, settings } = context;
  const searchServers = createServerSearch(context);

  /** A paused call must find its tool, although another instance found the server or its listing has run out. */
  async function catalogFor(keys: readonly string[], { resumed, signal }: FirstQuery): Promise<Catalog> {
    const cached = await cache.latest(signal);
    if (keys.every((key) => cached.byKey.get(key)?.isServing)) return cached;
    const catalog = await cache.reload();
    const due = keys.flatMap((key) => catalog.byKey.get(key)?.id ?? []).filter((id) => isDue(context, catalog, id));
    return resumed && due.length > 0 ? cache.repair(due, signal) : catalog;
  }

  return {
    async open(query) {
      const { found, resumed, principal } = query;
      for (const [key, at] of found) if (!resumed && now() >= at + settings.discoveryTtl) found.delete(key);
      const keys = [...new Set([...found.keys(), ...(resumed ?? [])])].sort();
      const catalog = await catalogFor(keys, query);
      const visible = visibleCatalog(catalog, rules.for(principal));
      const servers = keys.flatMap((key) => catalog.byKey.get(key) ?? []);
      for (const key of keys) if (!catalog.byKey.get(key)?.isServing) found.delete(key);
      const entries = servers.flatMap(({ offered }) => offered).filter(visible.showsTool);
      return {
        visible,
        entries: fitsBudget(entries, budgetOf(settings))
          ? unranked(entries)
          : await ranker.rank(visible, query, entries),
        missing: [],
        reach: (key) => servers.find((server) => server.key === key),
        canDiscover: true,
      };
    },
    async find(query) {
      // The registry is sent these words and nothing else, so equal words mean equal searches, whoever asked first.
      const searches = await Promise.all(
        query.queries.map(wordsOf).map(async (words) => ({ words, ...(await searchServers(words, query.signal)) })),
      );
      // Each search may have added to the catalog, and the instance keeps the newest.
      const catalog = await cache.latest(query.signal);
      const visible = visibleCatalog(catalog, rules.for(query.principal));
      const found = await Promise.all(
        searches.map(
          ({ words, ids }) => ids?.flatMap((id) => catalog.byKey.get(serverKey(id)) ?? []) ?? bestKnown(visible, words),
        ),
      );
      const servers = [...new Set(found.flat())];
      const offered = servers.flatMap((server) => server.offered);
      const entries = await chooseAmong(context, { visible, question: query }, offered);
      return {
        visible,
        entries,
        missing: missingAmong(context, visible, servers),
        failed: searches.some(({ ids }) => !ids),
      };
    },
  };

  async function bestKnown(visible: VisibleCatalog, words: readonly string[]): Promise<CatalogServer[]> {
    const ranked = await ranker.rank(visible, { queries: [words.join(' ')] });
    return [...new Set(ranked.flatMap(({ tool, score }) => (score > 0 ? tool.server : [])))].slice(0, TOP_SERVERS);
  }
}

interface FoundServers {
  /** Best first. Missing if the registry could not be searched. */
  readonly ids?: readonly string[];
}

interface SearchRecord {
  readonly ids: readonly string[];
  readonly expiresAt: number;
}

/** Searches the registry, lists what it finds, and remembers the answer for every instance. */
function createServerSearch(
  context: SelectionContext,
): (words: readonly string[], signal?: AbortSignal) => Promise<FoundServers> {
  const { settings, store, directory, admission, cache, closing } = context;
  const remembered = new LRUCache<string, SearchRecord>({ max: REMEMBERED_SEARCHES });
  const searches = singleFlight<FoundServers>();
  const updates = singleFlight<Catalog>();

  async function recall(path: string): Promise<FoundServers | undefined> {
    let record = remembered.get(path);
    if (!record || now() >= record.expiresAt) record = await getRecord<SearchRecord>(store, path);
    if (!record) return undefined;
    remembered.set(path, record);
    const { ids } = record;
    const answers = (catalog: Catalog): boolean => !ids.some((id) => isDue(context, catalog, id));
    return answers(await cache.latest()) || answers(await cache.reload()) ? { ids } : undefined;
  }

  async function merge(found: Found, catalog: Catalog, startedAt: number): Promise<void> {
    const needsListing = (entry: ServerEntry): boolean => isDueAgain(context, catalog, entry);
    const hasChanged =
      found.entries.some(needsListing) || Boolean(found.error) !== Boolean(catalog.stored.head.failure);
    if (!hasChanged) return;
    await updates(JSON.stringify(found), async () => {
      const plan = {
        found,
        isWholeDirectory: false,
        startedAt,
        deadline: now() + TURN_LISTING_BUDGET,
        needsListing,
        onLateAnswers: cache.reload,
      };
      await (await loadRefresh()).updateCatalog(context, plan, closing);
      return cache.reload();
    });
  }

  async function searchRegistry(words: readonly string[], path: string): Promise<FoundServers> {
    const startedAt = now();
    const { entries, error } = await directory.search(words, closing);
    const cached = await cache.latest();
    const allowed = entries.filter(
      (entry) => admission.admit(identifyServer(entry, { name: cached.byKey.get(serverKey(entry.id))?.name })).allowed,
    );
    // The file's servers match on any word, and must not crowd out the registry's.
    const top = [true, false].flatMap((isOfFile) =>
      allowed.filter(({ isConfigured = false }) => isConfigured === isOfFile).slice(0, TOP_SERVERS),
    );
    await merge({ entries: top, error }, cached, startedAt);
    const ids = top.map(({ id }) => id);
    if (error) return { ids: ids.length > 0 ? ids : undefined };
    const ttl = settings.discoveryTtl;
    const record = { ids, expiresAt: now() + (ids.length > 0 ? ttl : Math.min(ttl, EMPTY_RESULT_TTL)) };
    remembered.set(path, record);
    await store.commit([{ set: path, content: recordContent(record, record.expiresAt) }]);
    return { ids };
  }

  return async (words, signal) => {
    if (words.length === 0) return { ids: [] };
    const path = `searches/${hashId(directory.key, JSON.stringify([settings.allowServers, settings.denyServers]), ...words)}`;
    return searches(path, async () => (await recall(path)) ?? searchRegistry(words, path), signal);
  };
}

/** In lower case and without punctuation, no word can be one of the registry's operators. */
function wordsOf(query: string): string[] {
  const text = query.slice(0, MAX_QUERY_LENGTH).normalize('NFKC').toLowerCase();
  return [...new Set(text.match(/[\p{L}\p{M}\p{N}]+/gu))].slice(0, MAX_WORDS);
}

function unranked(entries: readonly ToolEntry[]): Finding['entries'] {
  return entries.map((tool) => ({ tool, score: 0 }));
}
