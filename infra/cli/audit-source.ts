// What `docent audit` asks of a place where audit records are kept.

import type { AuditRecord } from '../../shared/tools/audit.ts';

/** The fields of a record that each filter looks at. A record matches if one of them has the value, in any letter case. */
export const FILTERED_FIELDS = {
  user: ['user', 'person'],
  caller: ['caller'],
  agent: ['agent'],
  server: ['server', 'serverId'],
  tool: ['tool'],
  session: ['session'],
  event: ['event'],
  decision: ['decision'],
  outcome: ['outcome'],
} as const satisfies Record<string, ReadonlyArray<keyof AuditRecord>>;

type FilterName = keyof typeof FILTERED_FIELDS;

export interface AuditFilter extends Readonly<Partial<Record<FilterName, string>>> {
  /** Epoch milliseconds. `since` is included, and `until` is not. */
  readonly since?: number;
  readonly until?: number;
  /** Only the latest so many. */
  readonly limit?: number;
}

/** Gives the records that fit, oldest first, and holds no more of them in memory than `limit` needs. */
export type AuditSource = (filter: AuditFilter) => AsyncIterable<AuditRecord>;

export function matcherOf(filter: AuditFilter): (record: AuditRecord) => boolean {
  const { since = -Infinity, until = Infinity } = filter;
  const wanted = (Object.keys(FILTERED_FIELDS) as FilterName[]).flatMap((name) => {
    const value = filter[name]?.toLowerCase();
    return value === undefined ? [] : { fields: FILTERED_FIELDS[name], value };
  });
  return (record) => {
    if (!wanted.every(({ fields, value }) => fields.some((field) => record[field]?.toLowerCase() === value)))
      return false;
    const time = Date.parse(record.time);
    return time >= since && time < until;
  };
}
