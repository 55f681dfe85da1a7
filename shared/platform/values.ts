// Small helpers on text, lists and objects.
import { hash } from 'node:crypto';

import manifest from '../../package.json' with { type: 'json' };

export const VERSION: string = manifest.version;
export const KB = 1024;
export const MB = KB * KB;

/** 32 hex digits that stand for the parts and their boundaries: safe as a document id or a cache key. */
export function hashId(...parts: readonly string[]): string {
  return hash('sha256', JSON.stringify(parts)).slice(0, 32);
}

/** Text of at most `maxLength` characters, with no half of a surrogate pair, which many APIs refuse. */
export function clip(text: string, maxLength: number = Number.POSITIVE_INFINITY): string {
  // A mere slice would keep the whole text in memory.
  return text.length > maxLength ? `${Buffer.from(text.slice(0, maxLength - 1))}…` : text.toWellFormed();
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

/** `{ ...first, ...second }`, for what every call does: on Node 20, adding to a leading spread takes fifteen times as long. */
export function merged<First extends object | undefined, Second extends object | undefined>(
  first: First,
  second: Second,
): First & Second {
  return Object.assign({}, first, second);
}

/** Orders by code unit, which is the same on every machine. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}

/**
 * Whether something known by these names fits the patterns, in which `*` stands for anything and letter case does not
 * matter. A pattern that starts with `!` makes an exception to the others.
 */
export function matchesAny(patterns: readonly string[], ...names: readonly string[]): boolean {
  const lowered = names.map((name) => name.toLowerCase());
  const fits = (pattern: string): boolean => lowered.some(wildcardTest(pattern));
  return (
    patterns.some((pattern) => !pattern.startsWith('!') && fits(pattern)) &&
    !patterns.some((pattern) => pattern.startsWith('!') && fits(pattern.slice(1)))
  );
}

/** A test of names in lower case. Rules run millions of these over a large catalog, which is too many for a library's. */
export function wildcardTest(pattern: string): (name: string) => boolean {
  const [first = '', ...middle] = pattern.toLowerCase().split('*');
  const last = middle.pop();
  if (last === undefined) return (name) => name === first;
  return (name) => {
    if (!name.startsWith(first) || !name.endsWith(last)) return false;
    let end = first.length;
    for (const piece of middle) {
      const start = name.indexOf(piece, end);
      if (start < 0) return false;
      end = start + piece.length;
    }
    return end <= name.length - last.length;
  };
}

export interface PackLimits<T> {
  sizeOf(item: T): number;
  readonly maxSize: number;
  readonly maxCount?: number;
}

/** Splits items, in order, into groups within the limits. An item that is too large by itself gets its own group. */
export function packInOrder<T>(items: readonly T[], { sizeOf, maxSize, maxCount }: PackLimits<T>): T[][] {
  const groups: T[][] = [];
  let groupSize = 0;
  for (const item of items) {
    const size = sizeOf(item);
    const group = groups.at(-1);
    if (group && group.length !== maxCount && groupSize + size <= maxSize) {
      group.push(item);
      groupSize += size;
    } else {
      groups.push([item]);
      groupSize = size;
    }
  }
  return groups;
}

/** Does `work` once for each object, and remembers the result for as long as that object lives. */
export function oncePer<Key extends object, Value>(work: (key: Key) => Value): (key: Key) => Value {
  const known = new WeakMap<Key, Value>();
  return (key) => known.get(key) ?? (known.set(key, work(key)).get(key) as Value);
}
