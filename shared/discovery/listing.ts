// Asking many servers for their tools, so that those that hang hold up neither the others nor a turn.

import { ConsentRequiredError } from '../auth/index.ts';
import { isRefusal } from '../connectors/connector.ts';
import { clip, compareText, limitedRunner, messageOf, now, runTasks, waitAtMost } from '../platform/index.ts';
import type { ToolListing } from '../tools/tool.ts';
import { expiryOf } from './catalog.ts';
import type { DiscoveryContext } from './context.ts';
import type { Found } from './directory.ts';
import { Packed } from './packed.ts';
import { fittingOnePin, MAX_DEFINITION_BYTES, reviewServer } from './pins.ts';
import { identifyServer, type Listing, type ServerEntry } from './records.ts';
import type { Draft } from './storage.ts';
import type { Allowed } from './trust.ts';

export interface RefreshPlan {
  readonly found: Found;
  /** If so, and `found` is complete, a server that is not in it has left. */
  readonly isWholeDirectory: boolean;
  /** From before the directory was asked. It decides between overlapping runs. */
  readonly startedAt: number;
  /** No listing starts after this. */
  readonly deadline: number;
  /** For examples and embeddings. Only a refresh does, since no turn could wait for them. */
  readonly asksModels?: boolean;
  /**
   * Someone is waiting. So once the deadline has passed and any server has answered, the run ends without the rest. What
   * they answer later is stored then, and this is called.
   */
  onLateAnswers?(): unknown;
  needsListing(entry: ServerEntry): boolean;
}

export type ListResult =
  | { readonly status: 'listed'; readonly listing: Packed<Listing> }
  | { readonly status: 'failed'; readonly reason: string; readonly at: number }
  | { readonly status: 'deferred' };

const CONCURRENT_LISTINGS = 16;
/** A listing that takes longer is waiting on its server, and makes way for the next. */
const LISTING_SLOT_MS = 500;
const MAX_SKIPPED = 100;

/** Asks the servers for their tools. One that is not trusted, or has moved from its pinned address, gets no request. */
export async function listServers(
  context: DiscoveryContext,
  { draft, plan }: { draft: Draft; plan: RefreshPlan },
  signal: AbortSignal,
): Promise<{ results: Map<string, ListResult>; late?: Map<string, Promise<ListResult>> }> {
  const { admission } = context;
  const triedAt = ({ id }: ServerEntry): number => draft.servers.get(id)?.status.triedAt ?? 0;
  const results = new Map<string, ListResult>();
  const running = new Map<string, Promise<ListResult>>();
  let hasAnswer = false;
  let onAnswer = (): void => {};
  const answered = new Promise<void>((resolve) => {
    onAnswer = () => {
      hasAnswer = true;
      resolve();
    };
  });
  if ([...draft.servers.values()].some(({ status }) => now() < expiryOf(status, context.settings.discoveryTtl)))
    onAnswer();
  const tasks = plan.found.entries
    .toSorted((a, b) => triedAt(a) - triedAt(b))
    .flatMap((entry) => {
      const review = reviewServer(entry, undefined, draft.pins.get(entry.id)?.value());
      const isAccepted = admission.acceptsChanges(identifyServer(entry, review));
      const access = admission.admit(identifyServer(entry, isAccepted ? { name: review.name } : review));
      if (!access.allowed || !plan.needsListing(entry) || (review.moved && !isAccepted)) return [];
      return async (): Promise<void> => {
        signal.throwIfAborted();
        // Every run gets somewhere, and one that is waited for goes on until there is a tool.
        const isLate = results.size > 0 && (hasAnswer || !plan.onLateAnswers) && now() >= plan.deadline;
        if (isLate) return void results.set(entry.id, { status: 'deferred' });
        const listing = listServer(context, { entry, access }, signal).then((result) => {
          running.delete(entry.id);
          results.set(entry.id, result);
          if (result.status === 'listed') onAnswer();
          return result;
        });
        running.set(entry.id, listing);
        await waitAtMost(listing, LISTING_SLOT_MS);
      };
    });
  await runTasks(tasks, limitedRunner(CONCURRENT_LISTINGS));
  const all = Promise.all(running.values());
  if (!plan.onLateAnswers) return all.then(() => ({ results }));

  await Promise.race([all, Promise.all([answered, waitAtMost(all, plan.deadline - now())])]);
  const unanswered: ListResult = { status: 'failed', reason: 'It has not answered yet.', at: now() };
  return {
    results: new Map([...results, ...[...running.keys()].map((id) => [id, unanswered] as const)]),
    late: new Map(running),
  };
}

/** People give an address with or without `/mcp`. If both fail, a refusal tells more than the lack of an endpoint. */
export function listAtEither(
  { connectors }: DiscoveryContext,
  { url, fallbackUrl }: Pick<ServerEntry, 'url' | 'fallbackUrl'>,
  list: (address: string) => Promise<ToolListing>,
): Promise<Listing> {
  const listAt = async (address: string): Promise<Listing> => listingOf(address, await list(address));
  return listAt(url).catch((first: unknown) => {
    if (!fallbackUrl || connectors.outage(url) || first instanceof ConsentRequiredError) throw first;
    return listAt(fallbackUrl).catch((second: unknown) =>
      Promise.reject(isRefusal(second) && !isRefusal(first) ? second : first),
    );
  });
}

async function listServer(
  context: DiscoveryContext,
  { entry: { id, url, fallbackUrl, agent }, access: { credential, endpoint } }: { entry: ServerEntry; access: Allowed },
  signal: AbortSignal,
): Promise<ListResult> {
  const isPersonal = credential === 'per-user';
  const needsUser: ListResult = {
    status: 'listed',
    listing: Packed.of<Listing>({ url, tools: [], skipped: [], needsUser: true, agent }),
  };
  try {
    const listing = await listAtEither(context, { url, fallbackUrl }, (address) =>
      context.connectors.connect({ id, url: address, agent, endpoint }).list(signal),
    );
    return isPersonal && listing.tools.length === 0 ? needsUser : { status: 'listed', listing: Packed.of(listing) };
  } catch (error) {
    signal.throwIfAborted();
    if (isPersonal && isRefusal(error)) return needsUser;
    return { status: 'failed', reason: clip(messageOf(error), 500), at: now() };
  }
}

/** The server's tools in a fixed order, as far as they fit a pin. */
function listingOf(url: string, { protocolVersion, tools, skipped, agent }: ToolListing): Listing {
  const fitting = new Set(fittingOnePin(tools.toSorted((a, b) => compareText(a.name, b.name))));
  const reason = `The server's definitions pass the limit of ${MAX_DEFINITION_BYTES} bytes.`;
  const excess = tools.flatMap((tool) => (fitting.has(tool) ? [] : { tool: tool.name, reason }));
  return { url, protocolVersion, agent, tools: [...fitting], skipped: [...skipped, ...excess].slice(0, MAX_SKIPPED) };
}
