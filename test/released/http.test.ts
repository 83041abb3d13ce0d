// Fingerprints have changed since format 1. What the released gateway and middleware recorded must replay all the same.
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import express from 'express';
import { createClient } from 'redis';
import { expect, onTestFinished, test } from 'vitest';
import { startRedis } from '../servers/redis.js';
import { created, listen, startApi } from '../support/api.js';
import { listOps, routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { describeWith } from '../support/programs.js';
import { importReleased, releasedCommand } from '../support/released.js';

const caller = { authorization: 'Bearer a', 'x-merchant-id': '1', cookie: 'sid=1; _ga=1; lang=en' };
const REQUESTS = [
  { key: 'plain', headers: caller },
  { key: 'anonymous' },
  { key: 'query', path: '/orders?b=2&a=1', headers: caller },
  { key: 'gzip', headers: { ...caller, 'content-encoding': 'gzip' }, body: gzipSync('{"amount":100}') },
  { path: '/orders/7/pay', headers: caller },
  { key: 'decorated', path: '/pay.json', body: '{"ref":"r1"}' },
  { key: 'hidden', path: '/pay', headers: { 'content-encoding': 'gzip' }, body: gzipSync('{"ref":"r2"}') },
  { path: '/files/a.json' },
  { path: '/hook/', body: '{"id":"evt_1"}' },
];
const routesWith = (param, hook = {}) => [
  { path: `/orders/:${param}/pay`, key: { param } },
  { path: '/pay', key: { field: 'ref' }, requireKey: false },
  { path: '/files/:name', key: { param: 'name' } },
  { path: '/hook', eventId: { field: 'id' }, onUnknown: 'hold', ...hook },
];

/** `start(isReleased, routes)` gives the URL of a front before `api`, always on the same store. */
async function expectUpgrade(api, start) {
  const released = await start(true, routesWith('id'));
  for (const request of REQUESTS) expect((await send(released, request)).status).toBe(201);
  api.answer = (response) => response.writeHead(500).end();
  await send(released, { key: 'unknown' });
  api.answer = created;

  // The upgrade comes together with a renamed parameter, which only the records can reveal.
  const url = await start(false, routesWith('orderId', { notApplied: 401 }));
  for (const [at, request] of REQUESTS.entries())
    expect(await send(url, request)).toMatchObject({ text: `{"order":${at + 1}}`, replayed: true });
  expect(await send(url, { key: 'unknown' })).toMatchObject({ status: 500, outcome: 'unknown' });
  expectProblem(await send(url, { ...REQUESTS[2], body: '{}' }), 422, 'key-reused', 'unknown');
  expect(api.effects).toHaveLength(REQUESTS.length + 1);
  return url;
}

function upgradeTests(name, fresh) {
  test("the released gateway's records are replayed, and only to their callers", async () => {
    const [api, { url: store }] = [await startApi(), await fresh()];
    const url = await expectUpgrade(api, async (isReleased, list) => {
      const command = isReleased ? releasedCommand() : undefined;
      return (await startGateway(api.url, routes(...list), { store, command })).url;
    });
    const stranger = { key: 'plain', headers: { ...caller, authorization: 'Bearer b' } };
    expectProblem(await send(url, stranger), 422, 'caller-changed', 'unknown');
    expect(await listOps(store, '--key', 'plain')).toMatchObject([{ request: 'POST /orders' }]);
  });

  test("the released middleware's records are replayed", async () => {
    const [api, { pool }] = [await startApi(), await fresh()];
    await expectUpgrade(api, async (isReleased, list) => {
      const load = isReleased ? importReleased : (path) => import(`../../src/${path.replace(/js$/, 'ts')}`);
      const store = (await load(`stores/${name}/index.js`))[`${name}Store`](pool);
      const ledger = await (await load('index.js')).openLedger({ store });
      onTestFinished(() => ledger.close());
      const { idempotency } = await load('frameworks/express/index.js');
      const app = express().use(
        idempotency({ ledger, scope: 'shop', routes: list }),
        async (_request, response) => {
          const { status, text } = await send(api.url);
          response.status(status).send(text);
        },
      );
      return listen(createServer(app));
    });
  });
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => upgradeTests(kind.dialect, kind.fresh));

describeWith(['redis-server'], 'Redis', () =>
  upgradeTests('redis', async () => {
    const server = await startRedis();
    const pool = await createClient({ url: server.url })
      .on('error', () => {})
      .connect();
    onTestFinished(() => (pool.destroy(), server.stop()));
    return { url: server.url, pool };
  }),
);

test('a scope that is turned on together with the upgrade is refused', async () => {
  const api = await startApi();
  const { url, store } = await startGateway(api.url, [], { command: releasedCommand() });
  await send(url, { key: 'k' });
  await expect(startGateway(api.url, ['--scope-header', 'x-account'], { store })).rejects.toThrow(
    'named with no scope',
  );
});

test('an event whose 301 the released gateway recorded is handled at the right path, once', async () => {
  const api = await startApi((response, order, { url }) =>
    url === '/hook' ? response.writeHead(301, { location: '/hook/' }).end() : created(response, order),
  );
  const flags = routes(...routesWith('id'));
  const released = await startGateway(api.url, flags, { command: releasedCommand() });
  await send(released.url, { path: '/hook', body: '{"id":1}' });
  const { url } = await startGateway(api.url, [...flags, '--not-applied', '401'], { store: released.store });
  for (const replayed of [false, true])
    expect(await send(url, { path: '/hook/', body: '{"id":1}' })).toMatchObject({ status: 201, replayed });
});
