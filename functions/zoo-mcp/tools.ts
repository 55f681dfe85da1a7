import * as z from 'zod';
import type { JsonObject } from '../../shared/platform/index.ts';
import type { ToolDefinition } from '../../shared/tools/tool.ts';
import { type Animal, MAX_TEXT_LENGTH } from './animals.ts';
import { defineTool, definitionOf, type Tool } from './tool.ts';
import { type Group, type GroupIndex, indexZoo, type Zoo } from './zoo.ts';

const string = { type: 'string' };
const integer = { type: 'integer' };
const number = { type: 'number' };
const listOf = (items: JsonObject): JsonObject => ({ type: 'array', items });
const objectOf = (required: JsonObject, optional?: JsonObject): JsonObject => ({
  type: 'object',
  properties: { ...required, ...optional },
  required: Object.keys(required),
});

const query = (description: string): z.ZodString => z.string().max(MAX_TEXT_LENGTH).describe(description);
const offset = z.int().min(0).optional().describe('Only to continue a long list: its nextOffset.');

const ageRecord = objectOf({ age: number, count: integer, names: listOf(string) });
const overview = { oldest: ageRecord, youngest: ageRecord, nextOffset: integer, message: string };
const animal = objectOf({ species: string, name: string, age: number, enclosure: string, trail: string });
const animalList = (subject: JsonObject): JsonObject =>
  objectOf({ ...subject, count: integer, animals: listOf(animal) }, { ...overview, suggestions: listOf(string) });

const annotations = { readOnlyHint: true, idempotentHint: true, destructiveHint: false, openWorldHint: false };

const LIST_SPECIES = {
  name: 'list_species',
  title: 'List species',
  description:
    'Lists every species in the zoo, with the number of animals of each, the total number of animals, ' +
    'and the oldest and youngest in the whole zoo.',
  input: z.object({ offset }),
  outputSchema: objectOf(
    {
      species: listOf(string),
      speciesCount: integer,
      totalAnimals: integer,
      animalsPerSpecies: { type: 'object', additionalProperties: integer },
    },
    overview,
  ),
  annotations,
};

const GET_ANIMALS_BY_SPECIES = {
  name: 'get_animals_by_species',
  title: 'Get animals by species',
  description:
    "Gives the zoo's animals of one species, oldest first, with the name, age in years, enclosure and trail of each, " +
    'their count, and the oldest and youngest.',
  input: z.object({ species: query('The species, such as "lion". Case and plurals do not matter.'), offset }),
  outputSchema: animalList({ species: string }),
  annotations,
};

const GET_ANIMAL_DETAILS = {
  name: 'get_animal_details',
  title: 'Get animal details',
  description:
    'Finds a zoo animal by its own name, and gives its species, age in years, enclosure and trail. ' +
    'If several animals share the name, it gives them all.',
  input: z.object({ name: query("The animal's own name. Case does not matter."), offset }),
  outputSchema: animalList({ name: string }),
  annotations,
};

export function createZooTools(zoo: Zoo): Tool[] {
  return [
    defineTool({ ...LIST_SPECIES, run: ({ offset = 0 }) => listSpecies(zoo, offset) }),
    defineTool({ ...GET_ANIMALS_BY_SPECIES, run: ({ species, offset = 0 }) => animalsOfSpecies(zoo, species, offset) }),
    defineTool({ ...GET_ANIMAL_DETAILS, run: ({ name, offset = 0 }) => animalsNamed(zoo, name, offset) }),
  ];
}

export const ZOO_NAME = 'zoo-mcp-server';

/** What a registry says of the zoo, which is the same whatever animals it has. */
export function zooEntry(): { name: string; description: string; tools: ToolDefinition[] } {
  return {
    name: ZOO_NAME,
    description: 'The animals of the zoo: species, names, ages, enclosures and trails.',
    tools: createZooTools(indexZoo([])).map(definitionOf),
  };
}

/** Well under what clients cut a result at. Totals never depend on the page, so a long list cannot mislead. */
const PAGE_BYTES = 40 * 1024;
const MAX_TIED_NAMES = 10;

/** The animals that share the highest or the lowest age. */
interface AgeRecord {
  readonly age: number;
  readonly count: number;
  readonly names: readonly string[];
}

interface Page<T> {
  readonly items: T[];
  readonly paging?: { readonly nextOffset?: number; readonly message: string };
}

function listSpecies({ animals, species }: Zoo, offset: number): JsonObject {
  // Each species appears twice in the result, with a count beside it.
  const { items, paging } = pageOf(species, offset, 'species', ({ label }) => 2 * jsonSize(label) + 8);
  return {
    speciesCount: species.length,
    totalAnimals: animals.length,
    ...ageRecords(animals),
    ...paging,
    species: items.map(({ label }) => label),
    animalsPerSpecies: Object.fromEntries(items.map((group) => [group.label, group.animals.length])),
  };
}

function animalsOfSpecies({ bySpecies }: Zoo, species: string, offset: number): JsonObject {
  const group = bySpecies.find(species);
  if (group) return { species: group.label, ...found(group, offset) };
  return { species, ...notFound(`The zoo has no species "${species}".`, bySpecies, species) };
}

function animalsNamed({ byName }: Zoo, name: string, offset: number): JsonObject {
  const group = byName.find(name);
  if (group) return { name: group.label, ...found(group, offset) };
  return { name, ...notFound(`The zoo has no animal named "${name}".`, byName, name) };
}

function found({ animals }: Group, offset: number): JsonObject {
  const { items, paging } = pageOf(animals, offset, 'animals', jsonSize);
  return { count: animals.length, ...ageRecords(animals), ...paging, animals: items };
}

function notFound(sentence: string, index: GroupIndex, text: string): JsonObject {
  const suggestions = index.suggest(text);
  const message = suggestions.length > 0 ? `${sentence} Did you mean ${suggestions.join(' or ')}?` : sentence;
  return { count: 0, animals: [], message, suggestions };
}

function jsonSize(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value)) + 1;
}

function pageOf<T>(all: readonly T[], offset: number, noun: string, sizeOf: (item: T) => number): Page<T> {
  let end = offset;
  for (let bytes = 0; end < all.length && bytes < PAGE_BYTES; end++) bytes += sizeOf(all[end] as T);
  const items = all.slice(offset, end);
  if (items.length === all.length) return { items };
  const message = `This page lists ${items.length} of ${all.length} ${noun}. The counts, oldest and youngest cover them all.`;
  if (end >= all.length) return { items, paging: { message } };
  return { items, paging: { nextOffset: end, message: `${message} For more, call again with offset ${end}.` } };
}

function ageRecords(oldestFirst: readonly Animal[]): { oldest?: AgeRecord; youngest?: AgeRecord } {
  const [first, last] = [oldestFirst[0], oldestFirst.at(-1)];
  if (!first || !last) return {};
  const record = (age: number, start: number, end: number): AgeRecord => ({
    age,
    count: end - start,
    names: oldestFirst.slice(start, Math.min(end, start + MAX_TIED_NAMES)).map(({ name }) => name),
  });
  const younger = oldestFirst.findIndex(({ age }) => age < first.age);
  return {
    oldest: record(first.age, 0, younger < 0 ? oldestFirst.length : younger),
    youngest: record(last.age, oldestFirst.findLastIndex(({ age }) => age > last.age) + 1, oldestFirst.length),
  };
}
