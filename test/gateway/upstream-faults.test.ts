import { once } from 'node:events';
import { Agent } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway as startInProcess } from '../../src/gateway/gateway.js';
import { created, freePort, listen, startApi } from '../support/api.js';
import { certificate } from '../support/certificate.js';
import { cli, listOps, routes, startGateway } from '../support/cli.js';
import { BRIEF, BRIEF_MS, expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';
import { testLedger } from '../support/ledger.js';

test('an upstream that was never reached frees the key', async () => {
  const port = await freePort();
  const { url, logs } = await startGateway(`http://127.0.0.1:${port}`);
  const refused = await send(url, { key: 'k' });
  expectProblem(refused, 502, 'unavailable', 'not-applied');
  expect(refused.headers['retry-after']).toBe('1');
  expectProblem(await send(url), 502, 'unavailable', 'not-applied');
  await startApi(created, port);
  expect(await send(url, { key: 'k' })).toMatchObject({ status: 201, replayed: false });
  const line = {
    problem: 'unavailable',
    status: 502,
    path: '/orders',
    cause: expect.stringContaining('ECONNREFUSED'),
  };
  await expect.poll(logs).toMatchObject([line, line]);
});

test('a connection that opens after the client was told "not applied" carries nothing', async () => {
  const tls = certificate();
  const requests = [];
  const api = createHttpsServer(tls, (request) => requests.push(request.url));
  const { port } = new URL(await listen(api));
  const [handshake, closed] = [gate(), gate()];
  api.on('secureConnection', (socket) => socket.on('close', closed.open)).on('request', closed.open);
  const stall = createTcpServer((socket) => {
    void handshake.opened.then(() =>
      socket
        .on('close', closed.open)
        .pipe(connect(port, '127.0.0.1').on('error', () => {}))
        .pipe(socket),
    );
    socket.on('error', () => {});
  });
  const upstream = (await listen(stall)).replace('http:', 'https:');
  const { url } = await startGateway(upstream, ['--upstream-timeout', '200ms'], {
    env: { NODE_EXTRA_CA_CERTS: tls.path },
  });
  expectProblem(await send(url, { key: 'k' }), 502, 'unavailable', 'not-applied');
  handshake.open();
  await closed.opened;
  expect(requests).toEqual([]);
});

test.for([
  ['a reset', (response) => response.socket.resetAndDestroy()],
  ['a close', (response) => response.socket.end()],
  [
    'an answer cut short',
    (response) => response.writeHead(201, { 'content-length': 9 }).write('{', () => response.destroy()),
  ],
  ['an answer that is not HTTP', (response) => response.socket.end('nonsense\r\n\r\n')],
])('%s after sending is unknown, and nothing is sent again', async ([, fault]) => {
  const api = await startApi();
  const { url } = await startGateway(api.url);
  for (const method of ['POST', 'PUT']) {
    // The fault strikes a reused connection, which is when proxies are tempted to resend.
    api.answer = created;
    await send(url, { method: 'GET' });
    api.answer = fault;
    expectProblem(await send(url, { method, key: method }), 502, 'outcome-unknown', 'unknown');
    expectProblem(await send(url, { method, key: method }), 500, 'outcome-unknown', 'unknown');
  }
  expect(api.effects.map(({ method }) => method)).toEqual(['GET', 'POST', 'GET', 'PUT']);
});

test('a timeout is unknown, and the answer that comes late is recorded', async () => {
  const api = await startApi();
  const held = api.hold();
  const { url, store } = await startGateway(api.url, ['--upstream-timeout', BRIEF]);
  expectProblem(await send(url, { key: 'k' }), 504, 'outcome-unknown', 'unknown');
  expect(await listOps(store)).toMatchObject([{ state: 'unknown', request: 'POST /orders' }]);
  held.release();
  await expect.poll(() => send(url, { key: 'k' })).toMatchObject({ text: '{"order":1}', replayed: true });
  expect(api.effects).toHaveLength(1);
});

test('a late answer that can no longer come stops standing in the way of "not applied"', async () => {
  for (const end of [({ api }) => api.server.closeAllConnections(), ({ gateway }) => gateway.kill()]) {
    const api = await startApi(() => {});
    const gateway = await startGateway(api.url, ['--upstream-timeout', BRIEF, '--lease', BRIEF]);
    await send(gateway.url, { key: 'k' });
    const [{ id }] = await listOps(gateway.store);
    const resolve = async () =>
      (await cli('ops', 'resolve', id, '--not-applied', '--store', gateway.store)).code;
    // Longer than the lease, which the gateway renews while it waits.
    await sleep(BRIEF_MS + 200);
    expect(await resolve()).toBe(1);
    await end({ api, gateway });
    await expect.poll(resolve).toBe(0);
  }
});

test('a write with no key that times out is unknown too', async () => {
  const api = await startApi(() => {});
  const { url } = await startGateway(api.url, ['--upstream-timeout', '200ms']);
  expectProblem(await send(url), 504, 'outcome-unknown', 'unknown');
});

test('on a repeatable route, a refused or unsent second attempt does not clear the first', async () => {
  const api = await startApi((response) => response.writeHead(500).end());
  const { url, store } = await startGateway(api.url, routes({ path: '/orders', repeatable: true }));
  await send(url, { key: 'k' });
  api.answer = (response) => response.writeHead(401, { connection: 'close' }).end();
  expectProblem(await send(url, { key: 'k' }), 500, 'outcome-unknown', 'unknown');
  await once(api.server.close(), 'close');
  expectProblem(await send(url, { key: 'k' }), 502, 'unavailable', 'unknown');
  expect(await listOps(store)).toMatchObject([{ state: 'unknown' }]);
  const [first, second] = api.effects.map(({ headers }) => headers);
  expect(second['retrysafe-operation-id']).toBe(first['retrysafe-operation-id']);
  expect(second['retrysafe-attempt-id']).not.toBe(first['retrysafe-attempt-id']);
});

test('with --wait, a duplicate gets the result instead of 409', async () => {
  const api = await startApi((response, order) => setTimeout(created, 200, response, order));
  const { url } = await startGateway(api.url, ['--wait', '30s']);
  const responses = await Promise.all([1, 2, 3].map(() => send(url, { key: 'k' })));
  expect(responses.map(({ text }) => text)).toEqual(responses.map(() => '{"order":1}'));
});

test('SIGTERM lets running requests finish and be recorded, those without a client too', async () => {
  const api = await startApi();
  const held = api.hold();
  const gateway = await startGateway(api.url);
  const hangUp = new AbortController();
  const abandoned = send(gateway.url, { key: 'abandoned', signal: hangUp.signal }).catch(() => {});
  const agent = new Agent({ keepAlive: true });
  const waiting = [send(gateway.url, { key: 'waiting', agent }), send(gateway.url, { agent })];
  await expect.poll(() => api.effects).toHaveLength(3);
  hangUp.abort();
  await abandoned;

  const exited = gateway.kill('SIGTERM');
  await expect.poll(gateway.logs).toMatchObject([{ message: expect.stringContaining('SIGTERM') }]);
  // The line is logged just before the port closes, and a connection made in between is reset.
  await expect.poll(() => send(gateway.url, { key: 'new' }).catch(({ code }) => code)).toBe('ECONNREFUSED');
  held.release();
  expect(await Promise.all(waiting)).toMatchObject([{ status: 201 }, { status: 201 }]);
  expect(await exited).toMatchObject({ code: 0 });
  expect(await listOps(gateway.store)).toMatchObject([{ state: 'done' }, { state: 'done' }]);
});

test('a connection that the upstream closed while the gateway was busy is not written to', async () => {
  const api = await startApi();
  const { ledger, store, link } = await testLedger();
  // In this process, so that the close falls inside the claim, as it might during a slow commit or fingerprint.
  link.write = (writes) => {
    if (writes[0].type === 'insert') api.server.closeIdleConnections();
    return store.write(writes);
  };
  const gateway = await startInProcess({
    ledger,
    upstream: { url: new URL(api.url), timeoutMs: 30_000 },
    capacity: { maxRequests: 10, maxBytes: 1000 },
    host: '127.0.0.1',
    port: 0,
    routes: [],
    credentials: {},
    log: () => {},
  });
  onTestFinished(() => gateway.close());
  for (let key = 0; key < 10; key++) expect((await send(gateway.url, { key })).status).toBe(201);
  expect(api.effects).toHaveLength(10);
});

test('a keyed request waits for an upstream that is restarting, and is delivered once', async () => {
  const port = await freePort();
  const { url, store } = await startGateway(`http://127.0.0.1:${port}`, ['--upstream-wait', '30s']);
  const answer = send(url, { key: 'k' });
  await expect.poll(() => listOps(store)).toMatchObject([{ state: 'running' }]);
  const api = await startApi(created, port);
  expect([(await answer).status, api.effects.length]).toEqual([201, 1]);
});

test('it is sent again while a proxy says that it forwarded nothing, and after no other answer', async () => {
  const proxy = await startApi();
  const patient = await startGateway(proxy.url, ['--upstream-wait', '30s']);
  const hasty = await startGateway(proxy.url, ['--upstream-wait', '1s']);
  const through = async (key, failures, headers, { url } = patient) => {
    const before = proxy.effects.length;
    proxy.answer = (response, count) =>
      count - before > failures ? created(response, count) : response.writeHead(502, headers).end();
    const { status, outcome } = await send(url, { key });
    return [status, outcome, proxy.effects.length - before];
  };
  const refused = { 'proxy-status': 'edge; error=connection_refused' };
  expect(await through('back', 2, refused)).toEqual([201, undefined, 3]);
  expect(await through('down', 1000, refused, hasty)).toEqual([502, 'not-applied', expect.any(Number)]);
  expect(await through('lost', 1, { 'proxy-status': 'edge; error=connection_terminated' })).toEqual([
    502,
    'unknown',
    1,
  ]);
  expect(await through("the app's own", 1, { 'idempotency-outcome': 'not-applied' })).toEqual([
    502,
    'not-applied',
    1,
  ]);
});
