// A route is defined once, for routing, validation and the OpenAPI document.

import type * as z from 'zod';
import { type Caller, requireOperator } from '../auth/index.ts';
import type { Services } from '../runtime.ts';
import type { Operation, ResponseName, Responses } from './openapi.ts';

export interface RouteInput<Body = unknown, Query = unknown> {
  readonly services: Services;
  readonly caller: Caller;
  readonly params: Readonly<Record<string, string>>;
  readonly body: Body;
  readonly query: Query;
  readonly request: Request;
}

export interface Route<Body = unknown, Query = unknown, Name extends ResponseName = ResponseName> extends Operation {
  readonly body?: z.ZodType<Body>;
  readonly query?: z.ZodType<Query>;
  /** The response schemas are named and not imported, so that a cold start does not build them. */
  readonly response: Name;
  handle(input: RouteInput<Body, Query>): Promise<Responses[Name] | Response>;
}

/** Throws for anyone else, and puts the attempt on record. */
export function admitOperator({ audit, roster }: Services, caller: Caller, action: string): void {
  if (!caller.isOperator) {
    const entry = { event: 'refusal', decision: 'deny', reason: 'not-an-operator', action } as const;
    audit.write(roster.identify({ caller, via: 'http' }), entry);
  }
  requireOperator(caller);
}

/** Gives `handle` the types of the route's own schemas. */
export function route<Body, Query, Name extends ResponseName>(definition: Route<Body, Query, Name>): Route {
  return definition;
}
