// What people see of the catalog. The playground and the command line read these over HTTP, so this file imports no code.

import type { RuleView } from '../tools/views.ts';

export type CredentialKind = 'none' | 'id-token' | 'access-token' | 'configured' | 'per-user';

export type ServerHealth =
  | 'ok'
  /** The last listing or call failed. Any tools shown are from the last good listing. */
  | 'unreachable'
  /** Past the discovery TTL, and served only because the registry cannot be reached. */
  | 'stale'
  /** Left out by the trust policy or a pattern. */
  | 'excluded'
  /** Its tools can be listed only with a user's own credential. */
  | 'needs-consent';

export interface ToolView {
  /** The name on the server. */
  readonly tool: string;
  /** The name that the model sees. */
  readonly name: string;
  readonly description: string;
  readonly permission: 'allow' | 'ask';
  /** For whoever asks, in the order in which they are tried. Without them, the tool's own mark decides. */
  readonly rules?: readonly RuleView[];
}

/** `GET /catalog/tools/{name}` */
export interface ToolDetail {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: Record<string, unknown>;
}

export interface HeldDifference {
  readonly kind: 'added' | 'reworded' | 'changed' | 'moved';
  /** The tool's name, or what of the server has changed. */
  readonly subject: string;
  /** Indented JSON, or an origin: text to be compared line by line. Empty for an added tool. */
  readonly before: string;
  readonly after: string;
}

export interface HeldChange {
  /** Approving names this, so that exactly what was shown is accepted. */
  readonly digest: string;
  /** Nothing of the server has been approved yet. */
  readonly isNew?: boolean;
  readonly differences: readonly HeldDifference[];
}

export interface ServerView {
  /** The URN, or the address in `url` mode. */
  readonly id: string;
  readonly name: string;
  readonly description: string;
  readonly url: string;
  readonly health: ServerHealth;
  /** Why it is not `ok`. */
  readonly reason?: string;
  readonly credential: CredentialKind;
  readonly protocolVersion?: string;
  /** Epoch milliseconds. */
  readonly listedAt?: number;
  /** Of the listing or call that `health` goes by. */
  readonly checkedAt?: number;
  readonly expiresAt?: number;
  readonly tools: readonly ToolView[];
  readonly leftOut: ReadonlyArray<{ readonly tool: string; readonly reason: string }>;
  readonly held?: HeldChange;
}

export interface CatalogView {
  readonly mode: 'catalog' | 'search' | 'identity' | 'url';
  /** Epoch milliseconds of the last complete refresh. */
  readonly refreshedAt?: number;
  readonly toolBudget: number;
  readonly servers: readonly ServerView[];
  /** Faults that belong to no listed server, such as a registry that cannot be reached. */
  readonly problems: readonly string[];
  /** For operators: settings that have no effect. */
  readonly warnings?: readonly string[];
}

export interface SearchHit {
  readonly server: string;
  readonly serverId: string;
  readonly tool: string;
  readonly description: string;
  /** 0 for a tool that does not match, and is mounted because there is room. */
  readonly score: number;
}

/** Servers are given by display name. */
export interface RefreshReport {
  readonly added: readonly string[];
  readonly changed: readonly string[];
  readonly removed: readonly string[];
  readonly unreachable: ReadonlyArray<{ readonly server: string; readonly reason: string }>;
  readonly excluded: ReadonlyArray<{ readonly server: string; readonly reason: string }>;
  readonly held: readonly string[];
  readonly unchanged: number;
  /** Servers that time ran out for. The next run takes them first. */
  readonly deferred: number;
  readonly tools: number;
  /** Set if the registry could not be listed in full. Nothing was removed then. */
  readonly error?: string;
}
