import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from 'vitest';
import { startOtlpCollector } from '../support/collector.ts';
import { launchFunction } from '../support/function-process.ts';

const folder = mkdtempSync(join(tmpdir(), 'docent-telemetry-'));
const bundle = join(folder, 'whole');

beforeAll(async () => {
  await build({
    entryPoints: { index: join(import.meta.dirname, 'fixtures/traced-function.ts') },
    outdir: bundle,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  });
  writeFileSync(join(bundle, 'package.json'), '{ "type": "module", "main": "index.js" }');
});
afterAll(() => rmSync(folder, { recursive: true }));

async function start({ protocol = 'http/protobuf', env = {}, source = bundle }) {
  const collector = await startOtlpCollector(protocol);
  onTestFinished(collector.close);
  const settings = { ...collector.env, DOCENT_FLUSH_TIMEOUT: '60s', ...env };
  const server = await launchFunction({ source, target: 'traced', env: settings });
  onTestFinished(() => server.stop());
  async function call() {
    const response = await fetch(`${server.url}/users/alice`, { method: 'POST' });
    expect(response.status).toBe(200);
    return response.json();
  }
  return { collector, server, call };
}

it.each(['http/protobuf', 'http/json', 'grpc'])(
  "has the very first request's spans and logs at the collector when its response ends, by %s",
  async (protocol) => {
    const { collector, call } = await start({ protocol, env: { OTEL_EXPORTER_OTLP_HEADERS: 'x-key=k' } });
    const [, traceId, spanId] = (await call()).traceparent.split('-');
    expect(collector.spans).toMatchObject([
      { service: 'fixture', name: 'work', traceId, spanId, attributes: { count: 3, reasons: ['stop'] } },
      { name: 'POST /users/{user}', traceId, spanId: collector.spans[0].parentSpanId },
    ]);
    expect(collector.logs).toEqual([
      { severity: 'INFO', message: 'Worked.', traceId, attributes: { nested: { count: 3 } } },
    ]);
    expect(collector.requests).toMatchObject([{ 'x-key': 'k' }, { 'x-key': 'k' }]);
  },
);

it('delivers at SIGTERM what no response waited for', async () => {
  const { collector, server, call } = await start({ env: { WAITS_FOR_START_UP: 'false' } });
  await call();
  await call();
  await server.stop('SIGTERM');
  expect(collector.spans).toHaveLength(4);
  expect(server.output()).not.toContain('WARNING');
});

it('delivers from a process that exits in the moment after its start', async () => {
  const collector = await startOtlpCollector();
  onTestFinished(collector.close);
  const env = { ...collector.env, EXITS_AT_ONCE: 'true' };
  await expect(launchFunction({ source: bundle, target: 'traced', env })).rejects.toThrow('did not start');
  expect(collector.logs).toMatchObject([{ message: 'Started.' }]);
});

it('answers, and warns once, while the collector hangs', async () => {
  const { collector, server, call } = await start({ env: { DOCENT_FLUSH_TIMEOUT: '100ms' } });
  collector.hangs = true;
  await call();
  await vi.waitUntil(() => collector.requests.length > 0, 30_000);
  await call();
  expect(server.output().match(/Telemetry is not getting through/g)).toHaveLength(1);
});

it('answers while nothing listens at the address of the collector', async () => {
  const { collector, server, call } = await start({ env: { OTEL_EXPORTER_OTLP_TIMEOUT: '100' } });
  await collector.close();
  await call();
  await vi.waitFor(() => expect(server.output()).toMatch(/not getting through.*ECONNREFUSED/));
});

it('keeps flushing spans to a collector that takes no logs', async () => {
  const noLogs = await startOtlpCollector();
  onTestFinished(noLogs.close);
  const { collector, call } = await start({ env: { OTEL_EXPORTER_OTLP_LOGS_ENDPOINT: `${noLogs.url}/not-found` } });
  await call();
  await call();
  expect(noLogs.requests).toHaveLength(2);
  expect(collector.spans).toHaveLength(4);
});

it('answers although the thread cannot start', async () => {
  const source = join(folder, 'broken');
  cpSync(bundle, source, { recursive: true });
  for (const name of readdirSync(source)) if (name.startsWith('serve-')) rmSync(join(source, name));
  const { server, call } = await start({ source });
  await call();
  await call();
  await vi.waitFor(() => expect(server.output()).toMatch(/not getting through.*ERR_MODULE_NOT_FOUND/));
});
