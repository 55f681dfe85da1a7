// The agent's HTTP API: it checks the caller, and hands each request to its route.

import type * as z from 'zod';
import { askRequest, inCamelCase, parseInput } from '../agent/requests.ts';
import { type Caller, createAuthenticator } from '../auth/index.ts';
import { createApp, type Handler, HttpError, jsonResponse, pathOf, readJson } from '../http/index.ts';
import type { Services } from '../runtime.ts';
import { A2A_ROUTES } from './a2a/routes.ts';
import { CONVERSATION_ROUTES } from './conversations.ts';
import { GATEWAY_ROUTES } from './gateway.ts';
import { OPERATING_ROUTES } from './operating.ts';
import { admitOperator } from './route.ts';

/** Gives a page of the playground, or nothing if there is no such file. */
export type Pages = (file: string) => Promise<Response | undefined>;

export const ROUTES = [...CONVERSATION_ROUTES, ...OPERATING_ROUTES, ...GATEWAY_ROUTES, ...A2A_ROUTES];

const PAGES = { '/': 'index.html', '/consent': 'consent.html' };
const BROWSER_ENGINE = /AppleWebKit\/|Gecko\/\d/;

export function createApi(services: Services, pages?: Pages): Handler {
  const authenticate = createAuthenticator(services.settings);
  const openPaths = ROUTES.flatMap(({ access, path }) => (access === 'anyone' ? path : []));
  const app = createApp<{ caller: Caller }>();
  app.use(async (c, next) => {
    if (!openPaths.includes(c.req.path)) {
      assertSameOrigin(c.req.raw);
      c.set('caller', await authenticate(c.req.raw));
    }
    await next();
  });

  for (const { method, path, access, body, query, handle } of ROUTES) {
    app.on(method, path.replace(/\{(\w+)\}/g, ':$1'), async (c) => {
      const [caller, request] = [c.get('caller'), c.req.raw];
      if (access === 'operators') admitOperator(services, caller, path);
      const result = await handle({
        services,
        caller,
        request,
        params: c.req.param(),
        query: query && parseInput(query, c.req.query(), 'query'),
        body: body && parseInput(body, await readBody(request, body), 'request body'),
      });
      return result instanceof Response ? result : jsonResponse(result);
    });
  }
  app.get('/openapi.json', async () => jsonResponse((await import('./openapi.ts')).openApiDocument(ROUTES)));
  if (pages) {
    for (const [path, file] of Object.entries(PAGES)) app.get(path, async (c) => (await pages(file)) ?? c.notFound());
    app.get('/web/:file', async (c) => (await pages(c.req.param('file'))) ?? c.notFound());
  }
  return app.fetch;
}

/** `/ask` is Docent's own, and has one spelling. */
async function readBody(request: Request, schema: z.ZodType): Promise<unknown> {
  const body = await readJson(request);
  return schema === askRequest ? body : inCamelCase(body);
}

/**
 * `gcloud run services proxy` signs whatever reaches it, so any site that the user visits could otherwise act as them.
 * Browsers say where a request comes from. Other clients send none of these headers, and pass.
 */
function assertSameOrigin(request: Request): void {
  const { method, headers } = request;
  // A link to the playground, or the return from a consent page. The site that sent the user cannot read either.
  const opensPage = method === 'GET' && headers.get('sec-fetch-dest') === 'document' && pathOf(request) in PAGES;
  if (isSameOrigin(request) || opensPage) return;
  throw new HttpError(403, 'The agent answers browsers only from its own pages, on localhost or over HTTPS.');
}

function isSameOrigin({ headers, url }: Request): boolean {
  const site = headers.get('sec-fetch-site');
  if (site !== null) return site === 'same-origin' || site === 'none';
  // A browser leaves that header out for a plain-HTTP host other than localhost, which is how DNS rebinding looks.
  if (BROWSER_ENGINE.test(headers.get('user-agent') ?? '')) return false;
  const origin = headers.get('origin');
  return origin === null || URL.parse(origin)?.host === new URL(url).host;
}
