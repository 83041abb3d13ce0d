import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { startFaultProxy } from '../../src/chaos/index.js';
import { freePort, listen, serve, startApi } from '../support/api.js';
import { send } from '../support/client.js';
import { faultProxy } from '../support/fault-proxy.js';
import { gate } from '../support/gate.js';

async function setUp(options = {}) {
  const api = await startApi();
  return { api, proxy: await faultProxy(api.url, options) };
}

test.each([false, true])('passes an exchange through unchanged (chunked: %s)', async (chunked) => {
  const api = await startApi((response) => response.writeHead(202, ['X-A', '1', 'X-A', '2']).end('ok'));
  const proxy = await faultProxy(`${api.url}/v1/`);
  const body = Buffer.from([0, 255, 1]);
  const answer = await send(proxy.url, { key: 'k', path: '/orders?a=1', body, chunked });
  expect(answer).toMatchObject({ status: 202, text: 'ok', headers: { 'x-a': '1, 2' } });
  expect(api.effects).toMatchObject([
    { url: '/v1/orders?a=1', body, headers: { 'idempotency-key': 'k', host: new URL(api.url).host } },
  ]);
  expect(proxy.exchanges).toMatchObject([{ upstreamStatuses: [202], answer: { status: 202 } }]);
});

test.each([
  ['drop-request', 0],
  ['cut-request', 0],
  ['drop-response', 1],
  ['cut-response', 1],
])('%s fails the client once, after %i effects', async (fault, effects) => {
  const { api, proxy } = await setUp();
  proxy.next(fault);
  await expect(send(proxy.url)).rejects.toMatchObject({ code: 'ECONNRESET' });
  expect(api.effects).toHaveLength(effects);
  expect((await send(proxy.url)).status).toBe(201);
  expect(api.effects).toHaveLength(effects + 1);
});

test('a cut request reaches the upstream in part', async () => {
  const seen = gate<string>();
  const upstream = await serve((request) => request.on('data', (part) => seen.open(String(part))));
  const proxy = await faultProxy(upstream, { script: () => 'cut-request' });
  await expect(send(proxy.url, { body: 'abcdef' })).rejects.toThrow();
  expect(await seen.opened).toBe('abc');
});

test('a cut response gives the client the status, and one with no body gives nothing', async () => {
  const { api, proxy } = await setUp({ script: () => 'cut-response' });
  const response = await fetch(proxy.url, { method: 'POST' });
  expect(response.status).toBe(201);
  await expect(response.text()).rejects.toThrow();
  api.answer = (empty) => empty.writeHead(204).end();
  await expect(fetch(proxy.url, { method: 'POST' })).rejects.toThrow();
});

test('a duplicate is delivered twice, and the client hears the second answer', async () => {
  const { api, proxy } = await setUp({ script: () => 'duplicate' });
  expect((await send(proxy.url)).text).toBe('{"order":2}');
  expect(api.effects).toHaveLength(2);
});

test('a delayed request lands after its client has left', async () => {
  const [arrival, release] = [gate(), gate()];
  const script = () => {
    arrival.open();
    return { type: 'delay-request', until: release.opened };
  };
  const { api, proxy } = await setUp({ script });
  const leave = new AbortController();
  const sent = send(proxy.url, { signal: leave.signal });
  await arrival.opened;
  leave.abort();
  await expect(sent).rejects.toThrow();
  expect(api.effects).toHaveLength(0);
  release.open();
  await proxy.idle();
  expect(api.effects).toHaveLength(1);
});

test('a delayed response comes whole, after the delay', async () => {
  const { proxy } = await setUp({ delay: '50ms', script: () => 'delay-response' });
  expect((await send(proxy.url)).text).toBe('{"order":1}');
  const [{ arrivedAt, answer }] = proxy.exchanges;
  expect(answer.at - arrivedAt).toBeGreaterThan(45);
});

test('a drop that hangs leaves the client waiting until the proxy closes', async () => {
  const { api, proxy } = await setUp({ script: () => ({ type: 'drop-response', hang: true }) });
  let ended = false;
  const sent = send(proxy.url).catch(() => (ended = true));
  await expect.poll(() => proxy.exchanges[0]?.upstreamStatuses).toEqual([201]);
  await send(api.url);
  expect(ended).toBe(false);
  await proxy.close();
  expect(await sent).toBe(true);
});

test('a refusal never reaches the upstream', async () => {
  const { api, proxy } = await setUp();
  proxy.next({ type: 'refuse', status: 503, retryAfter: 7 });
  expect(await send(proxy.url)).toMatchObject({ status: 503, headers: { 'retry-after': '7' } });
  expect(api.effects).toEqual([]);
});

test('a seed replays its faults, at about the rates given, until the network is healed', async () => {
  const run = async (seed) => {
    const { proxy } = await setUp({ seed, rates: { 'drop-request': 0.3, refuse: 0.2 } });
    for (let n = 0; n < 100; n++) await send(proxy.url).catch(() => {});
    const faults = proxy.exchanges.map(({ fault }) => fault?.type);
    proxy.setRates();
    for (let n = 0; n < 10; n++) expect((await send(proxy.url)).status).toBe(201);
    return faults;
  };
  const faults = await run(7);
  expect(await run(7)).toEqual(faults);
  expect(await run(8)).not.toEqual(faults);
  expect(faults.filter((type) => type === 'drop-request').length / 100).toBeCloseTo(0.3, 0.6);
  expect(faults.filter((type) => type === 'refuse').length / 100).toBeCloseTo(0.2, 0.6);
});

test('the script sees the body, and can spare a request from the rates', async () => {
  const script = ({ body }) => (body.includes('spare') ? 'none' : undefined);
  const { proxy } = await setUp({ rates: { refuse: 1 }, script });
  expect((await send(proxy.url, { body: 'spare' })).status).toBe(201);
  expect((await send(proxy.url)).status).toBe(429);
});

test('a script that names no fault is reported on close', async () => {
  const api = await startApi();
  const proxy = await startFaultProxy({ upstream: api.url, script: () => 'drop' });
  await expect(send(proxy.url)).rejects.toThrow();
  await expect(proxy.close()).rejects.toThrow('"drop" is not a fault');
});

test('an upstream that is down breaks the connection, and is served once it is up', async () => {
  const port = await freePort();
  const proxy = await faultProxy(`http://127.0.0.1:${port}`);
  await expect(send(proxy.url)).rejects.toThrow();
  expect(proxy.exchanges[0].error).toMatchObject({ code: 'ECONNREFUSED' });
  await listen(
    createServer((_, response) => response.end()),
    port,
  );
  expect((await send(proxy.url)).status).toBe(200);
});

test.each([
  [{ rates: { duplicate: 2 } }, 'from 0 to 1'],
  [{ rates: { duplicate: 0.6, refuse: 0.6 } }, 'add up to more than 1'],
  [{ rates: { dropRequest: 0.1 } }, 'has no option "dropRequest"'],
  [{ rate: { refuse: 1 } }, 'has no option "rate"'],
  [{ script: 'refuse' }, 'must be a function'],
  [{ upstream: 'localhost:3000' }, 'starts with http'],
])('refuses %j', async (options, message) => {
  await expect(startFaultProxy({ upstream: 'http://127.0.0.1:1', ...options })).rejects.toThrow(message);
});
