// The schema of docent.yaml. Only a deployment that has the file loads this.

import { closest } from 'fastest-levenshtein';
import * as z from 'zod';
import { holdsLoginOrKey, isJsonObject, type JsonObject } from '../platform/index.ts';
import { agentSettings } from './agent.ts';
import { emailPattern, serverAuth } from './auth.ts';
import { checkCommandKeys, commandKeys } from './commands.ts';
import { DEFAULT_AGENT, INGRESSES, VPC_EGRESSES } from './config.ts';
import { address, flag, listOf, plainKey } from './fields.ts';

function spellKeys(value: unknown, known: readonly string[], context: z.RefinementCtx): unknown {
  if (!isJsonObject(value)) return value;
  const spelled: JsonObject = {};
  for (const [typed, child] of Object.entries(value)) {
    const key = known.find((each) => plainKey(each) === plainKey(typed));
    if (key && !(key in spelled)) {
      spelled[key] = child;
      continue;
    }
    const message = key ? 'is given twice' : `is not a key here. Did you mean ${closest(typed, known)}?`;
    // This code lets the check go on, so that one run names every fault.
    context.addIssue({ code: 'unrecognized_keys', keys: [typed], path: [typed], message, continue: true });
  }
  return spelled;
}

function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess((value, context) => spellKeys(value, Object.keys(shape), context), z.strictObject(shape));
}

/** A section with nothing under it but comments is empty. Anywhere else, a missing value is a fault. */
function section<T>(schema: z.ZodType<T>, empty: unknown, description: string): z.ZodType<T> {
  return z
    .preprocess((value) => value ?? empty, schema)
    .prefault(empty)
    .describe(description);
}

function named<T>(entry: z.ZodType<T>): z.ZodType<Map<string, T>> {
  return z.record(z.string(), entry).transform((entries, context) => {
    const seen = new Set<string>();
    for (const key of Object.keys(entries)) {
      const fault = (message: string): void => context.addIssue({ code: 'custom', path: [key], message });
      if (!NAME.test(key)) fault('must be a name of up to 40 letters, digits, - and _, that starts with a letter');
      if (seen.has(key.toLowerCase())) fault('is given twice');
      seen.add(key.toLowerCase());
    }
    return new Map(Object.entries(entries));
  });
}

function oneOrMore<T>(item: z.ZodType<T, string>): z.ZodType<T[]> {
  const split = (value: unknown): unknown =>
    typeof value === 'string' ? value.split(',').map((each) => each.trim()) : value;
  return z.preprocess(split, z.array(item)).meta({ oneOrMore: true });
}

function oneOf<const T extends readonly [string, ...string[]]>(values: T): z.ZodType<T[number]> {
  const tidy = (value: unknown): unknown => (typeof value === 'string' ? value.trim().toLowerCase() : value);
  return z.preprocess(tidy, z.enum(values, { error: `must be one of ${values.join(', ')}` }));
}

function numeric(schema: z.ZodNumber): z.ZodType<number> {
  const read = (value: unknown): unknown =>
    typeof value === 'string' && /^\s*(\d+(\.\d+)?|\d{1,3}([_, ]\d{3})+)\s*$/.test(value)
      ? Number(value.replace(/[_, ]/g, ''))
      : value;
  return z.preprocess(read, schema);
}

const NAME = /^[a-z][\w-]{0,39}$/i;
const MAX_RULES = 5000;

const words = z.string().trim().min(1, 'must not be empty');
const yesOrNo = z.preprocess(
  (value) => (typeof value === 'string' ? (flag().safeParse(value.trim()).data ?? value) : value),
  z.boolean(),
);

const NOT_AN_EMAIL = /[,<>]|^!?@|@$/;
const email = emailPattern.refine(
  (value) => !NOT_AN_EMAIL.test(value),
  'must be an email, or a pattern such as *@example.com',
);
const person = words.pipe(email);
const personOrGroup = words.transform((value, context) => {
  const [, not, group] = /^(!?)\s*group\s*:\s*(.*)$/i.exec(value) ?? [];
  if (group !== undefined) return `${not}group:${group.toLowerCase()}`;
  const { data } = email.safeParse(value);
  if (!data) context.addIssue('must be an email, a pattern such as *@example.com, or group:NAME');
  return data ?? '';
});

function people(item: z.ZodType<string, string>): z.ZodType<string[]> {
  return oneOrMore(item).refine(
    (list) => list.length === 0 || list.some((each) => !each.startsWith('!')),
    'holds only exceptions, and so fits nobody. Put "*" first to mean everyone else',
  );
}

const toolPattern = words.transform((value, context) => {
  // A tool's name may hold a slash. A server's does only where it is an address.
  const halves = value.includes('://') ? /^(.*\S)\s*\/\s*([^/]+)$/ : /^([^/]*[^/\s])\s*\/\s*(.*[^/])$/;
  const [, server = '*', tool = '*'] = halves.exec(value) ?? [];
  if (/(^|\/)\s*!/.test(value)) context.addIssue('must not use "!". Write the exception as an earlier rule');
  else if (/[|{}]/.test(value)) context.addIssue('takes only * as a wildcard. Write several patterns as a list');
  else if (server === '*' && tool === '*' && !/^\*(\s*\/\s*\*)?$/.test(value))
    context.addIssue('must be server/tool, such as orders/refund or orders/*');
  return { server, tool };
});

const AUTH_KEYS = serverAuth.unwrap().options.flatMap((option) => Object.keys(option.shape));

const auth = z.preprocess((value, context) => {
  const spelled = spellKeys(value, AUTH_KEYS, context);
  return isJsonObject(spelled) ? { ...spelled, type: String(spelled.type).trim().toLowerCase() } : spelled;
}, serverAuth);

const serverUrl = words
  .pipe(address())
  .refine(
    (value) => !holdsLoginOrKey(value),
    'must not hold a login or a key. Give the server an auth that names a secret',
  );

const server = fields({
  url: serverUrl.optional().describe("The MCP server's address, with or without /mcp."),
  a2a: serverUrl.optional().describe('In place of url: the address of an A2A agent, or of its card.'),
  ...commandKeys,
  description: z.string().trim().max(2000).default('').describe('For the model, and for whoever approves a call.'),
  auth: auth.optional().describe('Its credential. `secret` is the name of a variable, never a value.'),
  forwardUser: yesOrNo.default(false).describe('Tells the server who asks, in the header Docent-User.'),
  examples: z
    .record(z.string(), listOf(z.array(words.max(500)).max(20)))
    .optional()
    .describe('For each tool, requests that should find it. They never reach a prompt.'),
}).transform(({ url, a2a, ...rest }, context) => {
  checkCommandKeys({ url, a2a, ...rest }, context);
  if (!rest.command && !url === !a2a)
    context.addIssue({ code: 'custom', path: ['url'], message: url ? 'cannot stand beside a2a' : 'is missing' });
  return { ...rest, url: url ?? a2a ?? '', ...(a2a && { isAgent: true }) };
});

const agent = fields({
  description: words.max(2000).optional(),
  instruction: words.optional().describe("The agent's role."),
  instructionFile: words.optional().describe('A file that holds the instruction, relative to this one.'),
  model: words.pipe(agentSettings.model.unwrap()).optional(),
  generation: fields({
    temperature: numeric(z.number().min(0).max(2)).optional(),
    topP: numeric(z.number().min(0).max(1)).optional(),
    topK: numeric(z.int().min(1)).optional(),
    maxOutputTokens: numeric(z.int().min(1)).optional(),
    seed: numeric(z.int32()).optional(),
    stopSequences: listOf(z.array(z.string().min(1)).max(5)).optional(),
    thinkingLevel: oneOf(['minimal', 'low', 'medium', 'high']).optional(),
  }).optional(),
  tools: oneOrMore(toolPattern).optional().describe('The only tools that it has, as server/tool.'),
  alwaysList: oneOrMore(toolPattern).optional().describe('Tools that the gateway lists however large the catalog is.'),
  who: people(personOrGroup).optional().describe('The only people who may use it.'),
  examples: listOf(z.array(words.max(300)).max(10))
    .optional()
    .describe('Questions that suit it, for its A2A card.'),
  register: yesOrNo.optional().describe('Has `docent deploy` put its A2A card in Agent Registry.'),
}).refine(({ instruction, instructionFile }) => !(instruction && instructionFile), {
  path: ['instructionFile'],
  error: 'cannot stand beside instruction',
});

const rule = fields({
  tools: oneOrMore(toolPattern)
    .refine((list) => list.length > 0, 'must name a tool')
    .describe('As server/tool, where * stands for anything.'),
  who: people(personOrGroup)
    .refine((list) => list.length > 0, 'must name someone. Leave it out to mean everyone')
    .optional()
    .describe('Whom the rule is for. By default, everyone.'),
  agents: oneOrMore(words).optional().describe('The agents that the rule is for. By default, all.'),
  when: words.max(4000).optional().describe('A CEL condition on args, user and agent.'),
  effect: oneOf(['allow', 'ask', 'deny']),
  approvers: people(personOrGroup)
    .refine((list) => list.length > 0, 'must name someone')
    .optional()
    .describe('Who must approve. The asker never can.'),
}).refine(({ effect, approvers }) => effect === 'ask' || !approvers, {
  path: ['approvers'],
  error: 'goes only with effect: ask',
});

const amount = numeric(z.int().min(0)).optional();
const limit = fields({
  tokensPerDay: amount,
  toolCallsPerDay: amount,
  toolCallsPerMinute: amount,
  turnsPerMinute: amount,
}).optional();

const settingValue = z
  .union([z.string(), z.number(), z.boolean(), z.array(z.string()), z.record(z.string(), z.unknown())], {
    error: 'must have a value',
  })
  .transform((value) => (isJsonObject(value) ? JSON.stringify(value) : String(value)));

const id = words.toLowerCase().optional();

export const configSchema = fields({
  $schema: z.string().optional(),
  servers: section(
    named(server),
    {},
    "MCP servers beside the registry's. The key is the name that people and models see.",
  ),
  agents: section(
    named(z.preprocess((value) => value ?? {}, agent)),
    {},
    `The key is ADK's app name. ${DEFAULT_AGENT} is the default, and always exists.`,
  ),
  groups: section(named(people(person)), {}, 'Lists of emails or patterns, which rules name as group:NAME.'),
  delegates: section(people(personOrGroup), [], 'Callers, such as a back end, whose word on who asks is believed.'),
  rules: section(z.array(rule).max(MAX_RULES), [], 'The first rule that fits a call decides.'),
  limits: section(
    fields({ user: limit, caller: limit, total: limit }),
    {},
    'For each person, for each caller, and in all.',
  ),
  extensions: words.optional().describe('A module whose default export is { tools, hooks }.'),
  settings: section(z.record(z.string(), settingValue), {}, 'Settings by the names of their variables. No secrets.'),
  deploy: section(
    fields({
      project: id,
      region: id,
      name: id,
      zoo: yesOrNo.optional(),
      maxInstances: numeric(z.int().min(1).max(1000)).optional(),
      network: id,
      subnet: id,
      vpcEgress: oneOf(VPC_EGRESSES).optional(),
      ingress: oneOf(INGRESSES).optional(),
      iap: yesOrNo.optional(),
      modelLocation: words
        .toLowerCase()
        .regex(/^[a-z][a-z\d-]*$/, 'must be a location, such as global or eu')
        .optional(),
      secrets: oneOrMore(words.toUpperCase().regex(/^[A-Z]\w*$/, 'must be the name of a variable, never its value'))
        .optional()
        .describe("Variables for Secret Manager, besides those that a server's auth names."),
    }),
    {},
    'What `docent deploy` takes in place of its flags.',
  ),
});

export type ParsedConfig = z.output<typeof configSchema>;

/** For editors. It takes each key and word in its usual spelling only. */
export function configJsonSchema(): JsonObject {
  const schema = z.toJSONSchema(configSchema, {
    io: 'input',
    target: 'draft-7',
    override({ jsonSchema }) {
      if (!jsonSchema.oneOrMore) return;
      delete jsonSchema.oneOrMore;
      Object.assign(jsonSchema, { type: ['array', 'string'] });
    },
  });
  return { ...schema, title: 'docent.yaml' };
}
