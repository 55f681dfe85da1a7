// A stateful stand-in for one Google Cloud project: enough for the real gcloud to deploy, and for what it deployed to run.

import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { startCredentialService } from '../../../infra/local/credential-service.ts';
import { startIssuer } from '../../../infra/local/issuer.ts';
import { listenOnLoopback, toListener } from '../../../infra/local/loopback.ts';
import { offlineModelHandler } from '../../../infra/local/model/index.ts';
import { createRegistry } from '../../../infra/local/registry.ts';
import { startCloudTraceCollector } from '../collector-cloud-trace.ts';
import { startFirestoreStandIn } from '../firestore-stand-in.ts';
import { ApiError, type ApiRoutes, demand, matchRoute, PROJECT, PROJECT_NUMBER } from './api.ts';
import { createBuilds } from './builds.ts';
import { createCloudRun, forward, GCLOUD_CLIENT_ID } from './cloud-run.ts';
import { gcloudEnvironment } from './gcloud-environment.ts';
import { Iam, PROJECT_POLICY } from './iam.ts';
import { createLogging } from './logging.ts';
import { createResources } from './resources.ts';

export const USER = 'operator@example.com';
const PRELOAD = pathToFileURL(join(import.meta.dirname, 'lead-to-stand-in.mjs')).href;
const REGISTRY_PATH =
  /^\/v1\/projects\/[^/]+\/locations\/[^/]+\/(services|bindings|operations\/operation-[\da-f]+-[\da-f-]+)(\/[^/:]+)?$/;
const MODEL_HOSTS: Record<string, string> = {
  global: 'aiplatform.googleapis.com',
  us: 'aiplatform.us.rep.googleapis.com',
  eu: 'aiplatform.eu.rep.googleapis.com',
};
const READS = /^GET |:getIamPolicy$|:testIamPermissions$|:getAncestry$/;

/** Vertex AI is the offline model, unless `modelUrl` has another. The functions export spans only `withTrace`. */
export async function startGoogleCloud({ modelUrl, withTrace }: { modelUrl?: string; withTrace?: boolean } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'docent-cloud-'));
  const issuer = await startIssuer({ algorithm: 'RS256' });
  const firestore = await startFirestoreStandIn();
  const iam = new Iam();
  const { principalOf } = issuer;
  const mayUse = (principal: string | undefined, provider: string) =>
    iam.allows(principal, 'roles/agentidentity.user', provider);
  const registry = createRegistry({ project: PROJECT, projectNumber: PROJECT_NUMBER, principalOf, mayUse });
  const credentials = await startCredentialService({ principalOf });
  const [serveRegistry, serveModel] = [toListener(registry.handler), toListener(offlineModelHandler())];
  const resources = createResources(iam, (job) => run.callAsScheduler(inside.url, job));
  const builds = createBuilds(iam, resources, folder);
  /** Whatever comes in at `insidePort` is on the project's VPC network. */
  const leading = (isInside = false) => ({
    env: { STAND_IN_PORT: String(isInside ? insidePort : port) },
    nodeArgs: ['--import', PRELOAD],
  });
  const tracerOf = (authorization: string) => {
    const principal = principalOf(authorization);
    return iam.allows(principal, 'roles/cloudtrace.agent', PROJECT_POLICY) ? principal : undefined;
  };
  const trace = withTrace ? await startCloudTraceCollector(tracerOf) : undefined;
  // Choosing the exporter is left to the deployment.
  const { OTEL_TRACES_EXPORTER: _, ...toCollector } = trace?.env ?? {};
  const traceEnv = trace ? toCollector : { OTEL_TRACES_EXPORTER: 'none' };
  const run = createCloudRun({ iam, issuer, resources, builds, leading, traceEnv });
  const logging = createLogging(run.logSources);
  const apis: Record<string, ApiRoutes> = { ...builds.routes, ...resources.routes, iam: iam.routes, run: run.routes };

  /** What gcloud has changed or tried to change. */
  const writes: string[] = [];
  /** Requests that nothing here serves, and faults of the stand-in's own. */
  const surprises: string[] = [];
  /** The location of each request to the model. */
  const modelLocations: string[] = [];
  let sabotage: (request: string, body: string) => ApiError | undefined = () => undefined;

  function requireApi(api: string) {
    const message = `${api}.googleapis.com has not been used in project ${PROJECT} before or it is disabled.`;
    demand(api === 'project' || resources.apis.has(`${api}.googleapis.com`), 403, message);
  }

  async function serveGcloud(incoming: IncomingMessage, response: ServerResponse) {
    const { method = '', headers } = incoming;
    const { pathname, searchParams: query, hostname } = new URL(incoming.url ?? '', 'http://127.0.0.1');
    demand(!pathname.startsWith('/computeMetadata'), 404, 'This is not Compute Engine.');
    const request = `${method} ${pathname}`;
    if (hostname !== '127.0.0.1' && !hostname.endsWith('run.localhost')) throw new Error(`No stand-in for ${hostname}`);
    demand(issuer.principalOf(headers.authorization) === USER, 401, 'Request had invalid authentication credentials.');
    if (!READS.test(request)) writes.push(request);
    if (hostname === '127.0.0.1' && REGISTRY_PATH.test(pathname)) {
      requireApi('agentregistry');
      return serveRegistry(incoming, response);
    }
    const bytes = await buffer(incoming);
    const body = bytes.length > 0 && headers['content-type'] === 'application/json' ? JSON.parse(`${bytes}`) : {};
    const fault = sabotage(request, JSON.stringify(body));
    if (fault) throw fault;
    for (const [api, routes] of Object.entries(apis)) {
      for (const [key, serve] of Object.entries(routes)) {
        const params = matchRoute(key, method, pathname);
        if (!params) continue;
        requireApi(api);
        return send(response, 200, await serve({ params, query, headers, bytes, body }));
      }
    }
    throw new Error('No such route');
  }

  /** What the functions call, each with the role that the real API asks for, and what `docent audit` does. */
  async function serveFunction(incoming: IncomingMessage, response: ServerResponse) {
    const { headers, url = '' } = incoming;
    const [, api = ''] = /^(?:[a-z\d-]+-)?(\w+)\./.exec(headers.host ?? '') ?? [];
    const requireRole = (role: string, target?: string, holder = PROJECT_POLICY) => {
      requireApi(api);
      const isAllowed = iam.allows(issuer.principalOf(headers.authorization), role, holder, target);
      demand(isAllowed, 403, `Permission denied: the caller lacks ${role}.`);
    };
    if (api === 'www') return send(response, 200, url.includes('iap') ? issuer.iapKeys : issuer.idTokenKeys);
    if (api === 'agentregistry') {
      requireRole('roles/agentregistry.viewer');
      return serveRegistry(incoming, response);
    }
    if (api === 'aiplatform') {
      requireRole('roles/aiplatform.user');
      const [, location = ''] = /locations\/([^/]+)/.exec(url) ?? [];
      demand(MODEL_HOSTS[location] === headers.host, 404, `The publisher model was not found in ${location}.`);
      modelLocations.push(location);
      if (!modelUrl) return serveModel(incoming, response);
      headers.host = new URL(modelUrl).host;
      return forward(incoming, response, modelUrl);
    }
    if (api === 'logging' && `${incoming.method} ${url}` === 'POST /v2/entries:list') {
      requireApi(api);
      demand(
        issuer.principalOf(headers.authorization) === USER,
        401,
        'Request had invalid authentication credentials.',
      );
      return send(response, 200, logging.list(JSON.parse(`${await buffer(incoming)}`)));
    }
    if (api === 'run') {
      const [, name = '', verb] = /services\/([^/:]+)(:getIamPolicy)?$/.exec(url) ?? [];
      requireRole('roles/run.viewer', undefined, `services/${name}`);
      return send(response, 200, verb ? iam.policy(`services/${name}`) : run.describe(name));
    }
    if (api === 'agentidentitycredentials') {
      requireApi('agentidentity');
      requireRole('roles/serviceusage.serviceUsageConsumer');
      requireRole('roles/agentidentity.user', undefined, /projects.*(?=\/credentials:)/.exec(url)?.[0]);
      headers.host = new URL(credentials.url).host;
      return forward(incoming, response, credentials.url);
    }
    if (api !== 'firestore') throw new Error(`No stand-in for ${headers.host}`);
    const [database = ''] = /projects\/[^/]+\/databases\/[^/]+/.exec(url) ?? [];
    requireRole('roles/datastore.user', database);
    resources.databases.need(database);
    headers.authorization = 'Bearer owner';
    forward(incoming, response, firestore.url);
  }

  function serve(incoming: IncomingMessage, response: ServerResponse, isInside = false) {
    const { host = '' } = incoming.headers;
    if (host.endsWith('.run.app')) return run.front(incoming, response, isInside);
    (host.endsWith('.com') ? serveFunction : serveGcloud)(incoming, response).catch((error) => {
      if (!(error instanceof ApiError)) surprises.push(`${incoming.method} ${incoming.url}: ${error.message}`);
      const {
        code = 400,
        status = 'INVALID_ARGUMENT',
        message,
      } = error instanceof ApiError ? error : { message: `${error}` };
      send(response, code, { error: { code, status, message } });
    });
  }

  const inside = await listenOnLoopback(createServer((incoming, response) => serve(incoming, response, true)));
  const insidePort = Number(new URL(inside.url).port);
  const httpServer = createServer(serve);
  httpServer.on('connect', (incoming, socket) => {
    surprises.push(`CONNECT ${incoming.url}`);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  const server = await listenOnLoopback(httpServer);
  const port = Number(new URL(server.url).port);
  const idToken = issuer.idToken({ email: USER, audience: GCLOUD_CLIENT_ID });
  const gcloud = gcloudEnvironment(folder, port, { account: USER, accessToken: issuer.accessToken(USER), idToken });

  return {
    ...resources,
    ...builds,
    ...{ url: server.url, folder, iam, run, registry, issuer, firestore, gcloud, writes, surprises, leading },
    ...{ credentials, modelLocations, logging, trace },
    /** Refuses each of gcloud's requests for which `faultFor` gives an error. Without an argument, ends that. */
    sabotage(faultFor: typeof sabotage = () => undefined) {
      sabotage = faultFor;
    },
    async close() {
      await Promise.all([...run.instances.values()].map((instance) => instance.stop()));
      await Promise.all([server, inside, credentials, issuer, firestore, trace].map((each) => each?.close()));
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type GoogleCloud = Awaited<ReturnType<typeof startGoogleCloud>>;

function send(response: ServerResponse, status: number, body: unknown) {
  if (Buffer.isBuffer(body)) return void response.writeHead(status, { 'content-length': body.length }).end(body);
  // gcloud repeats a request that gets 429 four times by itself, which without this takes 30 seconds.
  const pause = status === 429 && { 'retry-after': '1' };
  response.writeHead(status, { 'content-type': 'application/json', ...pause }).end(JSON.stringify(body));
}
