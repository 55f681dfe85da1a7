// The tools as a client is shown them, and the three through which it reaches a catalog that is too large to list.

import { isJsonObject, type JsonObject } from '../platform/index.ts';
import { MAX_QUERIES } from '../selection/budget.ts';
import type { Tool, ToolDefinition } from '../tools/tool.ts';

const BY_NAME = {
  type: 'object',
  properties: {
    name: { type: 'string', description: 'The name that search_tools gave.' },
    arguments: { type: 'object', description: "As the tool's inputSchema describes them.", additionalProperties: true },
  },
  required: ['name'],
  additionalProperties: false,
};

export const SEARCH_TOOLS: ToolDefinition = {
  name: 'search_tools',
  title: 'Search tools',
  description:
    "Finds tools in the organisation's catalog, which holds many more than are listed. Search before you say that something cannot be done. Give one short query for each capability that you need. Then use call_read_tool for a tool whose readOnly is true, and call_tool for any other.",
  inputSchema: {
    type: 'object',
    properties: {
      queries: {
        type: 'array',
        description: 'What each tool should do, such as "look up an order".',
        items: { type: 'string', minLength: 1, maxLength: 1000 },
        minItems: 1,
        maxItems: MAX_QUERIES,
      },
    },
    required: ['queries'],
  },
  outputSchema: {
    type: 'object',
    properties: {
      tools: {
        type: 'array',
        items: {
          type: 'object',
          properties: {
            name: { type: 'string' },
            description: { type: 'string' },
            inputSchema: { type: 'object' },
            readOnly: { type: 'boolean' },
          },
          required: ['name', 'description', 'inputSchema', 'readOnly'],
        },
      },
    },
    required: ['tools'],
  },
  annotations: { readOnlyHint: true, openWorldHint: false },
};

export const CALL_READ_TOOL: ToolDefinition = {
  name: 'call_read_tool',
  title: 'Call a read-only tool',
  description: 'Calls a tool that search_tools found and whose readOnly is true. It refuses any other.',
  inputSchema: BY_NAME,
  annotations: { readOnlyHint: true },
};

const CALL_TOOL: ToolDefinition = {
  name: 'call_tool',
  title: 'Call a tool',
  description:
    'Calls a tool that search_tools found and that may change something. The call may have to wait for a person: its result then says so.',
  inputSchema: BY_NAME,
  annotations: { readOnlyHint: false, destructiveHint: true },
};

export const OWN_TOOLS = [SEARCH_TOOLS, CALL_READ_TOOL, CALL_TOOL];

/** Before revision 2026-07-28, structured content had to be an object. */
export function listed({ name, definition }: Tool, isModern: boolean): ToolDefinition {
  const { inputSchema, outputSchema, examples: _, ...rest } = definition;
  const output = outputSchema?.type === 'object' ? objectSchema(outputSchema) : isModern ? outputSchema : undefined;
  return { ...rest, name, inputSchema: objectSchema(inputSchema), outputSchema: output };
}

/** The same schema in the form that MCP asks for. The SDKs' clients refuse a whole list for one tool that lacks it. */
function objectSchema(schema: JsonObject): JsonObject {
  const { properties, required } = schema;
  const spelledOut = (field: unknown): unknown => (isJsonObject(field) ? field : field === false ? { not: {} } : {});
  return {
    ...schema,
    type: 'object',
    properties: isJsonObject(properties)
      ? Object.fromEntries(Object.entries(properties).map(([name, field]) => [name, spelledOut(field)]))
      : undefined,
    required: Array.isArray(required) ? required.filter((name) => typeof name === 'string') : undefined,
  };
}
