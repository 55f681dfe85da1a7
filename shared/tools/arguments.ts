// Checking a call's arguments against its tool's own schema.

import { encodePointer, type OutputUnit, type Schema, validate } from '@cfworker/json-schema';
import { LRUCache } from 'lru-cache';
import {
  clip,
  ExactNumber,
  isJsonObject,
  type JsonObject,
  MAX_JSON_DEPTH,
  MINUTE,
  mapExactNumbers,
  now,
  numberOf,
  oncePer,
  runWithin,
  SECOND,
} from '../platform/index.ts';
import { type IndexedSchema, indexSchema, typesOf } from './json-schema.ts';
import { NULL_WORD, restoreNulls } from './nulls.ts';
import { simplifySchema } from './simple-schema.ts';
import type { ToolDefinition } from './tool.ts';

/** The arguments to send, or what is wrong with them in words that the model can act on. */
type Checked = { readonly args: JsonObject; readonly fault?: undefined } | { readonly fault: string };
type Check = (call: Call) => Checked;

interface Traits {
  /** About the length of the arguments as JSON. */
  size: number;
  hasNullWord: boolean;
  readonly exactNumbers: ExactNumber[];
}

interface Call extends Readonly<Traits> {
  readonly args: JsonObject;
  readonly user: string;
  /** Nothing in the arguments is to be restored. */
  readonly isAsGiven?: boolean;
}

/** A check blocks the instance, so this is also the longest that it delays anyone else. */
const TIME_LIMIT_MS = 100;
/** For a user whose arguments have lately used up that time. */
const REPEAT_TIME_LIMIT_MS = 10;
/** After this many overruns, a user's calls of the tool are refused unchecked until they pause for a second. */
const MAX_OVERRUNS = 5;
const MAX_FAULTS = 5;
/** The product of the schema's and the arguments' sizes up to which a check without costly keywords is surely quick. */
const QUICK_WORK = 2_000_000;
const LONG_ENUM = 30;

/** The keywords whose cost can grow faster than that product. */
const COSTLY_KEYWORD = /"(?:pattern|patternProperties|uniqueItems|\$ref|\$dynamicRef|\$recursiveRef)":/;
/** How a model's own API writes a 64-bit integer after it has rounded it. */
const ROUNDED_INTEGER = /^-?\d\.\d{14,17}e\+?1[5-9]$/i;
const TOO_SLOW = { fault: "Checking these arguments against the tool's schema took too long." };

const checkFor = oncePer(compile);

/**
 * Checks by the tool's original schema, and undoes the ways in which a model says what it cannot write: digits given as
 * a string, where only a number will do, become that number, and nulls are restored.
 */
export function checkArguments(tool: ToolDefinition, args: JsonObject, user: string): Checked {
  const traits = { size: 0, hasNullWord: false, exactNumbers: [] };
  if (!survey(args, traits, MAX_JSON_DEPTH))
    return { fault: `The arguments are nested deeper than ${MAX_JSON_DEPTH} levels.` };
  const call: Call = { args, user, ...traits };
  const rounded = call.exactNumbers.find(({ digits }) => ROUNDED_INTEGER.test(digits));
  if (rounded) return { fault: `${rounded} is not an exact integer. Give all of its digits, as a string.` };
  return checkFor(tool.inputSchema)(call);
}

/** What is wrong with a value as it stands, such as a model's answer. */
export function faultOfValue(schema: JsonObject, value: unknown): string | undefined {
  const traits = { size: 0, hasNullWord: false, exactNumbers: [] };
  if (!survey(value, traits, MAX_JSON_DEPTH)) return `It is nested deeper than ${MAX_JSON_DEPTH} levels.`;
  const call = { ...traits, args: value as JsonObject, user: '', hasNullWord: false, isAsGiven: true };
  try {
    return (runWithin(5 * TIME_LIMIT_MS, () => checkAgainst(schema)(call)) ?? { fault: 'Checking it took too long.' })
      .fault;
  } catch {
    return 'The schema has a flaw, such as a reference to itself.';
  }
}

/** Notes all the traits in one walk. It gives false if the value has more levels than that. */
function survey(value: unknown, traits: Traits, levels: number): boolean {
  traits.size += typeof value === 'string' ? value.length + 3 : 2;
  if (value === NULL_WORD) traits.hasNullWord = true;
  if (value instanceof ExactNumber) traits.exactNumbers.push(value);
  if (typeof value !== 'object' || value === null) return true;
  if (levels === 0) return false;
  if (Array.isArray(value)) return value.every((item) => survey(item, traits, levels - 1));
  return Object.entries(value).every(([key, child]) => {
    traits.size += key.length + 3;
    return survey(child, traits, levels - 1);
  });
}

function compile(inputSchema: JsonObject): Check {
  const original = checkAgainst(inputSchema);
  const check: Check = (call) => {
    try {
      return original(call);
    } catch {
      // The schema has a flaw, such as a reference to itself. The sound part of it still holds.
      return checkAgainst(simplifySchema(inputSchema))(call);
    }
  };
  const json = JSON.stringify(inputSchema);
  const quickSize = COSTLY_KEYWORD.test(json) ? 0 : QUICK_WORK / json.length;
  const limited = timeLimited(check);
  const hasChoices = /"(?:anyOf|oneOf)":/.test(json);
  return (call) => {
    if (call.size > quickSize) return limited(call);
    if (!hasChoices) return check(call);
    // Restoring nulls tries each option of each choice, which can multiply.
    const checked = call.hasNullWord ? undefined : check({ ...call, isAsGiven: true });
    return checked && checked.fault === undefined ? checked : limited(call);
  };
}

function checkAgainst(inputSchema: JsonObject): Check {
  const inSchema = new Map<string, number>();
  const schema = repair(indexSchema(approximate(inputSchema, inSchema)));
  const hasNull = /"null"|[[,:]null\b/.test(JSON.stringify(schema.root));
  const narrowEnums = enumNarrower(schema);
  // Servers disagree on what each `format` admits, and the standard leaves it to them.
  const options = { formatAssertions: false, shortCircuit: false };
  function errorsIn(plain: unknown, node: Schema = schema.root): OutputUnit[] {
    narrowEnums(plain);
    return validate(plain, node, options, schema.lookup).errors;
  }
  const faultsIn = (value: unknown, node?: Schema): OutputUnit[] =>
    errorsIn(approximate(value, new Map(inSchema)), node);
  const walk = { schema, fits: (value: unknown, node: Schema): boolean => faultsIn(value, node).length === 0 };

  return ({ args: given, hasNullWord, exactNumbers, isAsGiven }) => {
    let args = given;
    let errors = exactNumbers.length > 0 ? faultsIn(args) : errorsIn(args);
    const change = (changed: JsonObject): void => {
      if (changed !== args) [args, errors] = [changed, faultsIn(changed)];
    };
    if (isAsGiven && errors.length > 0) return { fault: describe(errors) };
    // Under a choice, missing nulls and quoted numbers can each hide which option was meant.
    if (hasNullWord || (hasNull && errors.length > 0)) change(restoreNulls(args, walk));
    if (errors.length > 0) change(withNumbers(args, errors, faultsIn));
    if (errors.length > 0 && (hasNullWord || hasNull)) change(restoreNulls(args, walk));
    return errors.length > 0 ? { fault: describe(errors) } : { args };
  };
}

/** The validator knows only JavaScript's numbers. Each `ExactNumber` gets one near it, and different ones get different ones. */
function approximate<T>(value: T, chosen: Map<string, number>): T {
  const taken = new Set(chosen.values());
  const lastNear = new Map<number, number>();
  function standIn(digits: string): number {
    const near = Math.max(Math.min(Number(digits), 1e300), -1e300);
    let number = lastNear.get(near) ?? near;
    while (taken.has(number)) number += Math.max(Math.abs(number) * Number.EPSILON, Number.MIN_VALUE);
    taken.add(number);
    lastNear.set(near, number);
    chosen.set(digits, number);
    return number;
  }
  return mapExactNumbers(value, ({ digits }) => chosen.get(digits) ?? standIn(digits));
}

const DIGITS = /^-?(?:0|[1-9]\d*)(\.\d+)?$/;

/** Turns into numbers the strings of digits that were refused for their type or value. */
function withNumbers(
  args: JsonObject,
  errors: readonly OutputUnit[],
  faultsIn: (value: unknown) => OutputUnit[],
): JsonObject {
  const refused = placesOf(errors, 'type', 'enum', 'const');
  const all = withNumbersAt(args, refused);
  const left = all === args ? [] : faultsIn(all);
  if (left.length === 0) return all;
  // An option that was not meant may have refused a string that the one which was meant requires.
  for (const place of placesOf(left, 'type')) refused.delete(place);
  const fewer = withNumbersAt(args, refused);
  return faultsIn(fewer).length < left.length ? fewer : all;
}

function placesOf(errors: readonly OutputUnit[], ...keywords: readonly string[]): Set<string> {
  return new Set(
    errors.flatMap(({ keyword, instanceLocation }) => (keywords.includes(keyword) ? instanceLocation : [])),
  );
}

/** Where there is no string of digits at any of the places, it gives `args` back. */
function withNumbersAt(args: JsonObject, places: ReadonlySet<string>): JsonObject {
  let hasChanged = false;
  function read(value: unknown, place: string): unknown {
    if (Array.isArray(value)) return value.map((item, index) => read(item, `${place}/${index}`));
    if (isJsonObject(value))
      return Object.fromEntries(
        Object.entries(value).map(([key, child]) => [
          key,
          read(child, `${place}/${encodePointer(key.toWellFormed())}`),
        ]),
      );
    if (typeof value !== 'string' || !places.has(place) || !DIGITS.test(value)) return value;
    hasChanged = true;
    return numberOf(value);
  }
  const changed = read(args, '#') as JsonObject;
  return hasChanged ? changed : args;
}

function timeLimited(check: Check): Check {
  let overruns: LRUCache<string, { readonly count: number; readonly at: number }> | undefined;
  return (call) => {
    const { user } = call;
    const { count = 0, at = 0 } = overruns?.get(user) ?? {};
    if (count >= MAX_OVERRUNS && now() < at + SECOND) return TOO_SLOW;
    const checked = runWithin(count > 0 ? REPEAT_TIME_LIMIT_MS : TIME_LIMIT_MS, () => check(call));
    if (checked) return checked;
    overruns ??= new LRUCache({ max: 100, ttl: MINUTE });
    overruns.set(user, { count: count + 1, at: now() });
    return TOO_SLOW;
  };
}

/**
 * The validator compares each value with a whole `enum`, and quotes it whole for each wrong one. So before a check, a
 * long one is cut down to what the arguments could match.
 */
function enumNarrower({ lookup }: IndexedSchema): (args: unknown) => void {
  const long = [...new Set<unknown>(Object.values(lookup))]
    .filter(isJsonObject)
    .flatMap((node) => (Array.isArray(node.enum) && node.enum.length > LONG_ENUM ? { node, values: node.enum } : []));
  const leavesOf = (value: unknown): unknown[] =>
    typeof value === 'object' && value !== null ? Object.entries(value).flat().flatMap(leavesOf) : [value];
  return (args) => {
    const given = new Set(long.length > 0 ? leavesOf(args) : []);
    for (const { node, values } of long) {
      const toJSON = (): unknown[] => [...values.slice(0, 10), `and ${values.length - 10} more`];
      node.enum = Object.assign(
        values.filter((value) => typeof value === 'object' || given.has(value)),
        { toJSON },
      );
    }
  };
}

/** The validator reports each enclosing keyword before the fault itself. Only the innermost ones say anything. */
function describe(errors: readonly OutputUnit[]): string {
  const isInnermost = ({ keywordLocation }: OutputUnit, index: number): boolean =>
    !errors[index + 1]?.keywordLocation.startsWith(`${keywordLocation}/`);
  const faults = errors
    .filter(isInnermost)
    .slice(0, 100)
    .flatMap(({ keyword, instanceLocation, error }) => {
      if (keyword === 'false' || keyword === '$ref') return [];
      const place = instanceLocation.slice(2);
      return clip(place ? `${place}: ${error}` : error, 300);
    });
  return [...new Set(faults)].slice(0, MAX_FAULTS).join(' ') || 'The schema does not allow these arguments.';
}

/** Under these, a subschema that admits more can make the whole admit less. */
const INVERTING_KEYWORD = /"(?:not|oneOf|if|maxContains)":/;

const EXCLUSIVE_BOUNDS = { minimum: 'exclusiveMinimum', maximum: 'exclusiveMaximum' };

/** Rewrites, in place, the habits of OpenAPI and of other languages that would make the validator refuse good values. */
function repair(schema: IndexedSchema): IndexedSchema {
  const canLoosen = !INVERTING_KEYWORD.test(JSON.stringify(schema.root));
  const isDraft4 = String(schema.root.$schema).includes('draft-04');
  for (const node of new Set<unknown>(Object.values(schema.lookup))) {
    if (!isJsonObject(node)) continue;
    for (const [keyword, value] of Object.entries(node))
      if (value === null && keyword !== 'const') delete node[keyword];
    if (schema.hasUnknownParts) loosen(node);
    if (node.type) repairType(node);
    if (!isDraft4) repairBounds(node);
    if (canLoosen && typeof node.pattern === 'string' && !compiles(node.pattern)) delete node.pattern;
  }
  return schema;
}

/** A part that accepts anything would make every value match twice in `oneOf`, and none in `not`. */
function loosen(node: JsonObject): void {
  if (node.oneOf) node.allOf = [...[node.allOf ?? []].flat(), { anyOf: node.oneOf }];
  for (const keyword of ['oneOf', 'not', 'if']) delete node[keyword];
}

function repairType(node: JsonObject): void {
  const types = typesOf({ type: node.type });
  if (types.length === 0) delete node.type;
  else node.type = node.nullable === true ? [...types, 'null'] : types;
}

function repairBounds(node: JsonObject): void {
  for (const [bound, exclusive] of Object.entries(EXCLUSIVE_BOUNDS)) {
    if (typeof node[exclusive] === 'boolean') node[exclusive] = node[exclusive] ? node[bound] : undefined;
  }
}

function compiles(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, 'u'));
  } catch {
    return false;
  }
}
