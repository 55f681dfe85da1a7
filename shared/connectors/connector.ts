// How discovery reaches a server over the network, whatever protocol it speaks.

import type { Principal } from '../auth/index.ts';
import type { Fetch } from '../http/index.ts';
import { KB, MB, MemoryBudget } from '../platform/index.ts';
import type { Connector, RemoteAgent, ServerSession, ServerSessions } from '../tools/tool.ts';
import type { Contact } from './outages.ts';

export const MAX_REPLY_BYTES = 8 * MB;

/** For servers' replies on their way in, and through the gateway on their way out. Memory belongs to the process, and so does this. */
export const replyMemory = new MemoryBudget({ capacity: 24 * MB, allowance: 64 * KB });

/** The way to one server, with the credential that goes there. */
interface Endpoint {
  /** Adds the credential, guards the address, and stops reading a reply at `MAX_REPLY_BYTES`. */
  readonly fetch: Fetch;
  /** Differs for each user's own credential. */
  readonly credentialKey: string;
  /** It carries a user's own credential, which is good only for the request that the principal came with. */
  readonly isPersonal?: boolean;
}

export interface RemoteServer {
  readonly id: string;
  readonly url: string;
  /** The revision last seen there, which saves asking. */
  readonly protocolVersion?: string;
  readonly agent?: RemoteAgent;
  /** Without a principal, a per-user server gets only the service's own credential. */
  endpoint(principal?: Principal): Endpoint;
}

/** Makes the connectors of one kind of server, and keeps what they share. */
export interface ConnectorPool {
  connect(server: RemoteServer): Connector;
  /** Why the server is being skipped for everyone, if it is. */
  outage(url: string): string | undefined;
  /** What this instance last heard of the server. */
  lastContact(url: string): Contact | undefined;
  /** Starts loading the protocol's client, so that a cold instance overlaps that with other work. */
  warmUp(): void;
  close(): Promise<void>;
}

export interface SessionSlot {
  read(): ServerSession;
  write(changes: Partial<ServerSession>): void;
}

/** A conversation's session with one server. One that was made at another address, or with another credential, is not read. */
export function sessionSlot(byServer: ServerSessions['byServer'], serverId: string, endpoint: string): SessionSlot {
  const read = (): ServerSession => {
    const stored = byServer.get(serverId);
    return stored?.endpoint === endpoint ? stored : { endpoint };
  };
  return {
    read,
    write(changes) {
      const session = { ...read(), ...changes };
      // This moves it to the end. If not all can be stored, the first are dropped.
      byServer.delete(serverId);
      byServer.set(serverId, session);
    },
  };
}

/** Whether a server that is up turned the request down, as one that wants a user's own credential does. */
export function isRefusal(error: unknown): boolean {
  return error instanceof Error && 'isRefusal' in error && error.isRefusal === true;
}
