import { createAuthenticator } from '../../shared/auth/index.ts';
import type { Settings } from '../../shared/config/index.ts';
import { createApp, type Handler, jsonResponse } from '../../shared/http/index.ts';
import { loadAnimals } from './animals.ts';
import { createMcpEndpoint } from './mcp-endpoint.ts';
import { createZooTools, ZOO_NAME } from './tools.ts';
import { indexZoo } from './zoo.ts';

const INSTRUCTIONS = 'Facts about the animals of a zoo: their species, names, ages, enclosures and trails.';

/** Throws a `SettingsError` if the zoo file cannot be used. */
export function createZoo(settings: Settings): Handler {
  const authenticate = createAuthenticator(settings);
  const tools = createZooTools(indexZoo(loadAnimals(settings.zooFile)));
  const serveMcp = createMcpEndpoint({ name: ZOO_NAME, instructions: INSTRUCTIONS, tools });
  const app = createApp();
  app.get('/health', () => jsonResponse({ status: 'ok' }));
  app.use((c, next) => authenticate(c.req.raw).then(next));
  app.post('/mcp', (c) => serveMcp(c.req.raw));
  return app.fetch;
}
