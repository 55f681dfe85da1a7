import { Validator } from '@cfworker/json-schema';
import { describe, expect, it } from 'vitest';
import { zooEntry } from '../../../functions/zoo-mcp/tools.ts';
import { clientOf } from '../mcp/harness.ts';
import { animal, startZoo, toolCall, zooFile } from './harness.ts';

const definitionOf = (name: string) => zooEntry().tools.find((tool) => tool.name === name);

describe('the bundled zoo', () => {
  it('has 30 or more animals of 8 species, and its counts agree with its lists', async () => {
    const { call } = await startZoo();
    const { species, totalAnimals, animalsPerSpecies } = await call('list_species');
    expect(species).toHaveLength(8);
    expect(species).toEqual(expect.arrayContaining(['lion', 'penguin']));
    const groups = await Promise.all(species.map((name) => call('get_animals_by_species', { species: name })));
    expect(groups.map(({ animals }) => animals.length)).toEqual(species.map((name) => animalsPerSpecies[name]));
    expect(groups.flatMap(({ animals }) => animals)).toHaveLength(totalAnimals);
    expect(totalAnimals).toBeGreaterThanOrEqual(30);
  });

  it('serves its definitions, read-only and within the 10 KB of a registry entry', async () => {
    const { body } = await (await startZoo()).post({ jsonrpc: '2.0', id: 1, method: 'tools/list' });
    expect(body.result).toEqual({ tools: zooEntry().tools });
    expect(JSON.stringify(body.result).length).toBeLessThan(10_000);
    for (const tool of body.result.tools)
      expect(tool.annotations).toMatchObject({ readOnlyHint: true, idempotentHint: true });
  });

  it.each([
    ['list_species', {}],
    ['get_animals_by_species', { species: 'lion' }],
    ['get_animals_by_species', { species: 'dodo' }],
    ['get_animal_details', { name: 'Pip', offset: 1 }],
    ['get_animal_details', { name: '' }],
  ])('answers %s %j by its output schema, and as text too', async (name, args) => {
    const { content, structuredContent } = (await (await startZoo()).post(toolCall(name, args))).body.result;
    expect(new Validator(definitionOf(name).outputSchema).validate(structuredContent).errors).toEqual([]);
    expect(JSON.parse(content[0].text)).toEqual(structuredContent);
  });
});

describe('finding animals', () => {
  it.each([
    ['lion', ' LIONS '],
    ['Red Panda', 'red-pandas'],
    ['red panda', 'redpanda'],
    ['Penguins', 'penguin'],
    ['wolf', 'wolves'],
    ['bird of paradise', 'birds-of-paradise'],
    ['snow goose', 'Snow  Geese'],
    ['walrus', 'walruses'],
    ['rhinoceros', 'rhinoceroses'],
    ['Rhinoceroses', 'rhinoceros'],
    ['ibis', 'ibises'],
    ['mongoose', 'mongooses'],
    ['octopus', 'octopi'],
    ['ostrich', 'ostriches'],
    ['flamingo', 'flamingoes'],
    ['buffalo', 'buffaloes'],
    ['Dingoes', 'dingo'],
    ['rhino', 'rhinos'],
    ['emu', 'emus'],
    ['kiwi', 'kiwis'],
    ['Ñandú', 'nandus'],
    ['熊猫', ' 熊猫'],
    ['__proto__', '__proto__'],
  ])('finds %j as %j', async (species, asked) => {
    const { call } = await startZoo(zooFile([animal({ species }), animal({ species: 'sea lion' })]));
    expect(await call('get_animals_by_species', { species: asked })).toMatchObject({ species, count: 1 });
  });

  it('counts the spellings of one species together', async () => {
    const { call } = await startZoo(zooFile(['Lion', 'lions', ' LION'].map((species) => animal({ species }))));
    expect(await call('list_species')).toMatchObject({ species: ['Lion'], animalsPerSpecies: { Lion: 3 } });
  });

  it('reports every animal of a name, and every one of a tied age', async () => {
    const zoo = [
      animal({ name: 'Bo', age: 1 }),
      animal({ age: 9 }),
      animal({ name: 'Cy', age: 9 }),
      animal({ species: 'yak' }),
    ];
    const { call } = await startZoo(zooFile(zoo));
    expect((await call('get_animal_details', { name: ' ADA' })).animals).toEqual([zoo[1], zoo[3]]);
    expect(await call('get_animals_by_species', { species: 'lion' })).toMatchObject({
      oldest: { age: 9, count: 2, names: ['Ada', 'Cy'] },
      youngest: { age: 1, count: 1, names: ['Bo'] },
    });
  });

  it.each([
    ['get_animals_by_species', { species: 'pengiuns' }, ['penguin']],
    ['get_animals_by_species', { species: 'pandas' }, ['red panda']],
    ['get_animals_by_species', { species: 'dragonfly' }, []],
    ['get_animal_details', { name: 'Barakka' }, ['Baraka']],
  ])('says that %s %j is unknown and suggests %j', async (name, args, suggestions) => {
    const message = expect.stringContaining('The zoo has no');
    expect(await (await startZoo()).call(name, args)).toMatchObject({ count: 0, animals: [], message, suggestions });
  });
});

describe('a large zoo', () => {
  const herd = (count: number, fields = (_: number) => ({})) =>
    Array.from({ length: count }, (_, index) => animal({ name: `A${index}`, age: 2 + (index % 50), ...fields(index) }));

  it('gives the model right totals and extremes for 100,000 animals, uncut', async () => {
    const animals = herd(100_000);
    animals[70_000].age = 99;
    animals[30_000].age = 0.5;
    const { call } = clientOf(`${(await startZoo(zooFile(animals))).url}/mcp`);
    const { output, note } = await call(definitionOf('get_animals_by_species'), { species: 'lions' });
    expect(note).toBeUndefined();
    expect(output).toMatchObject({
      count: 100_000,
      oldest: { names: ['A70000'] },
      youngest: { names: ['A30000'] },
      message: expect.stringContaining(`${output.animals.length} of 100000`),
    });
  });

  it.each([
    ['get_animals_by_species', { species: 'lion' }, 'animals', () => ({ trail: '狮'.repeat(200) })],
    ['list_species', {}, 'species', (index) => ({ species: `${'狮'.repeat(190)}${index}` })],
  ])('pages %s without a gap or a repeat', async (name, args, list, fields) => {
    const { call } = await startZoo(zooFile(herd(300, fields)));
    const pages = [await call(name, args)];
    while (pages.at(-1).nextOffset) pages.push(await call(name, { ...args, offset: pages.at(-1).nextOffset }));
    const items = pages.flatMap((page) => page[list].map((item) => JSON.stringify(item)));
    expect([items.length, new Set(items).size]).toEqual([300, 300]);
    for (const page of pages) expect(Buffer.byteLength(JSON.stringify(page))).toBeLessThan(64 * 1024);
  });
});

describe('a zoo file', () => {
  it('is read as people type it', async () => {
    const typed =
      '\uFEFF[\r\n{"Species":" lion ","NAME":"Ada\\u0000","age ":" 3","Enclosure":12,"trail":"T","note":null}\r\n]\r\n';
    const { call } = await startZoo(zooFile(typed));
    expect((await call('get_animal_details', { name: 'ada' })).animals).toEqual([animal({ enclosure: '12' })]);
  });

  it('may be empty', async () => {
    expect(await (await startZoo(zooFile([]))).call('list_species')).toMatchObject({ species: [], totalAnimals: 0 });
  });

  it.each([
    [[animal(), animal({ age: 'old' })], 'record 2, field "age" must be a number of years'],
    [[animal({ age: '' })], 'record 1, field "age" must be a number'],
    [[animal({ age: -1 })], 'field "age" must not be negative'],
    [[animal({ trail: undefined, name: ' ' })], 'field "name" is empty; record 1, field "trail" is missing'],
    [[null], 'record 1 must be an object'],
    [Array(12).fill(1), 'and 2 more'],
    [{ animals: [] }, 'must hold a JSON array'],
    ['[{"species": }]', 'is not valid JSON'],
    [Buffer.from('\uFEFF[]', 'utf16le'), 'save it as UTF-8'],
  ])('is refused with its fault named: %#', async (content, message) => {
    await expect(startZoo(zooFile(content))).rejects.toThrow(message);
  });

  it('is named when it is missing', async () => {
    await expect(startZoo({ DOCENT_ZOO_FILE: 'none.json' })).rejects.toThrow(/DOCENT_ZOO_FILE \(none.json\): ENOENT/);
  });
});
