// Asking every server for its tools, whatever the rules and pins say of them.

import { LOCAL_CALLER } from '../../../shared/auth/principal.ts';
import { NO_CONFIG } from '../../../shared/config/index.ts';
import { FUNCTIONS } from '../../../shared/connectors/function.ts';
import type { KnownServer } from '../../../shared/discovery/idle-rules.ts';
import { withExtensionModule } from '../../../shared/extensions.ts';
import { createServices, type Runtime } from '../../../shared/runtime.ts';
import { createMemoryStore } from '../../../shared/store/index.ts';
import type { Tool } from '../../../shared/tools/tool.ts';

export interface Survey {
  readonly tools: readonly Tool[];
  readonly servers: readonly KnownServer[];
  /** The servers whose tools are not known. */
  readonly unlisted: ReadonlyArray<{ readonly server: string; readonly reason: string }>;
}

export async function surveyTools(runtime: Runtime): Promise<Survey> {
  const config = { ...runtime.settings.config, agents: NO_CONFIG.agents, rules: [] };
  // A catalog that fits its budget gets no index, and so no model is paid for examples or embeddings.
  const withoutIndex = { toolBudget: Infinity, toolBudgetBytes: Infinity };
  const settings = { ...runtime.settings, ...withoutIndex, config, toolPolicy: [], approveNewServers: false };
  const extensions = await withExtensionModule({}, config.extensions);
  const { catalog, roster } = createServices({ ...runtime, settings, store: createMemoryStore() }, extensions);
  try {
    const { unreachable, excluded } = await catalog.refresh();
    const principal = roster.identify({ caller: LOCAL_CALLER, via: 'library' });
    const found = await catalog.tools(principal, { signal: new AbortController().signal });
    const tools = found.filter(({ isBuiltIn }) => !isBuiltIn);
    const perUser = found.flatMap(({ isBuiltIn, server }) =>
      isBuiltIn && server ? { server: server.name, reason: 'It lists its tools only to a user who connects.' } : [],
    );
    const unlisted = [...unreachable, ...excluded, ...perUser];
    const listed = new Map<string, KnownServer & { tools: string[] }>();
    for (const { server = FUNCTIONS, definition } of tools) {
      const known = listed.get(server.id) ?? { aliases: server.aliases, tools: [], mayHaveMore: false };
      listed.set(server.id, known);
      known.tools.push(definition.name);
    }
    const unknown = unlisted.map(({ server }) => ({ aliases: [[server]], tools: [], mayHaveMore: true }));
    return { tools, unlisted, servers: [...listed.values(), ...unknown] };
  } finally {
    await catalog.close();
  }
}
