import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { expectProblem, send } from '../support/client.js';

const PAY = { path: '/pay', key: { field: 'ref' } };
const payment = (path) => ({ path, body: '{"ref":"r1"}' });
/** Not labelled as JSON, which the apps of some frameworks would refuse to have compressed. */
const compressed = (coding, body) => ({
  path: '/pay',
  headers: { 'content-type': 'application/octet-stream', 'content-encoding': coding },
  body,
});

export function keyTests(front) {
  async function start(...routes) {
    const api = await startApi();
    const first = await front.start(api, { routes });
    const another = async (...others) => (await front.start(api, { routes: others, store: first.store })).url;
    return { api, url: first.url, another };
  }

  test("no spelling of a route's path pays again", async () => {
    const { api, url } = await start(PAY, { path: '/*', repeatable: true });
    await send(url, payment('/pay'));
    const dots = [
      '/./pay',
      '/x/../pay',
      '/../pay',
      '/x/%2e%2E/pay',
      '/pay/.',
      '/pay/x/..',
      '/x//../pay',
      '/pay//..',
    ];
    const separators = [
      '/x%2F..%2Fpay',
      '/pay%2F',
      '/x\\..\\pay',
      '/pay;v=1',
      '/x/..;/pay',
      '/pay%00',
      '//host/pay',
    ];
    const decorated = [
      '/PAY/',
      '/p%61y',
      '/pay.json',
      '/pay%20',
      '/pay%0A',
      '/index.php/pay',
      '/pay#x',
      'http://a.test/./pay',
    ];
    for (const path of [...dots, ...separators, ...decorated]) {
      await send(url, payment(path));
      // A Fetch server resolves the dots before the app sees them, and takes two of these for other paths.
      const payments = api.effects.filter((effect) => effect.url !== '/' && effect.url !== '/x/pay');
      expect([path, payments.length]).toEqual([path, 1]);
    }
  });

  test("a decoration in the route's own path, or on its key, is no way around it", async () => {
    const decorated = ['/a.json', '/b.php', '/index.php/c'].map((path) => ({ ...PAY, path }));
    const { api, url } = await start(...decorated, { path: '/charges/:id', key: { param: 'id' } });
    for (const path of [
      '/a.json',
      '/a',
      '/a.xml',
      '/b.php',
      '/b.php/x',
      '/b',
      '/index.php/c',
      '/c',
      '/charges/42',
      '/charges/42.json',
      '/charges/42%20',
    ])
      await send(url, payment(path));
    expect(api.effects.map((effect) => effect.url)).toEqual([
      '/a.json',
      '/b.php',
      '/index.php/c',
      '/charges/42',
    ]);
  });

  test('a long path with many readings is refused unread, and only where a route could take it', async () => {
    const { url } = await start(PAY);
    const path = `/a;b/%2f/x.php/${'%/'.repeat(1000)}a`.replaceAll('%/', '%25/');
    expectProblem(await send(url, { path }), 400, 'path-ambiguous', 'not-applied');
    expect((await send(url, { path, method: 'GET' })).status).toBe(201);
  });

  test('a kind that an owner chose keeps its keys apart from the usual ones', async () => {
    const { api, url: before, another } = await start();
    await send(before, { key: 'o42', path: '/charge' });
    await send(before, { key: 'o41', path: '/refund' });
    const after = await another({ path: '/refund', kind: 'refund' });
    expect(await send(after, { key: 'o42', path: '/refund' })).toMatchObject({
      status: 201,
      replayed: false,
    });
    expect(await send(after, { key: 'o41', path: '/refund' })).toMatchObject({ status: 201, replayed: true });
    expect(api.effects).toHaveLength(3);
  });

  test("two apps that share a store never take each other's events for their own", async () => {
    const hook = (kind) => ({ path: '/pay', kind, eventId: { field: 'ref' }, onUnknown: 'repeat' });
    const { api, url, another } = await start(hook('billing'));
    await send(url, payment('/pay'));
    if (!front.scoped)
      return expect(another(hook('email'))).rejects.toThrow('under the kind billing, not email');
    expect((await send(await another(hook('email')), payment('/pay'))).replayed).toBe(false);
    expect(api.effects).toHaveLength(2);
  });

  test('a path that servers would read as different keys is refused, and other odd paths pass', async () => {
    const { api, url } = await start({ path: '/orders/:id/pay', key: { param: 'id' } });
    expectProblem(await send(url, { path: '/orders/7;a/pay' }), 400, 'path-ambiguous', 'not-applied');
    const paths = ['/orders/a%2Fb/pay', '/orders/1.5/pay', '/notes;a', '/.well-known/a'];
    for (const path of paths) await send(url, { path });
    expect(api.effects.map((effect) => effect.url)).toEqual(paths);
  });

  test('a key is found in a compressed body, which is the same request however it was compressed', async () => {
    const { api, url } = await start({ ...PAY, requireKey: false });
    const text = '{"ref":"r1"}';
    const later = gzipSync(text).fill(7, 4, 8);
    const bodies = [
      ['gzip', gzipSync(text)],
      ['gzip', later],
      ['deflate', deflateSync(text)],
      ['br', brotliCompressSync(text)],
      ['identity', text],
    ];
    for (const [at, [coding, body]] of bodies.entries()) {
      const response = await send(url, compressed(coding, body));
      // The parser of Express 4 has no Brotli, and may come first.
      if (response.status !== 500 || coding !== 'br')
        expect(response).toMatchObject({ status: 201, replayed: at > 0 });
    }
    expect(api.effects).toHaveLength(1);
  });

  test('a body that may hide its key is refused: too large once decompressed, or in an unknown coding', async () => {
    const { api, url } = await start({ ...PAY, requireKey: false, maxBodyMib: 1 });
    const bomb = gzipSync(`{"ref":"r1"${' '.repeat(2 ** 20)}}`);
    expectProblem(await send(url, compressed('gzip', bomb)), 413, 'body-too-large', 'not-applied');
    const stacked = compressed('gzip, gzip, gzip', gzipSync(gzipSync(gzipSync('{"ref":"r1"}'))));
    for (const request of [compressed('compress', 'x'), stacked])
      expect((await send(url, request)).status).toBeGreaterThanOrEqual(400);
    expect(api.effects).toHaveLength(0);
  });

  test.for([
    ['a parameter is renamed', { path: '/orders/:orderId/pay', key: { param: 'orderId' } }],
    [
      'a kind and a method are given',
      { path: '/orders/:id/pay', key: { param: 'id' }, kind: 'pay', method: 'POST' },
    ],
    ['the key moves', { path: '/orders/:id/pay', key: [{ field: 'amount' }, { param: 'id' }] }],
  ])('when %s, the instances before and after the change run each request once', async ([, changed]) => {
    const { api, url: before, another } = await start({ path: '/orders/:id/pay', key: { param: 'id' } });
    const pay = (url, id) => send(url, { path: `/orders/${id}/pay` });
    await pay(before, 1);
    const after = await another(changed);
    expect(await pay(after, 1)).toMatchObject({ text: '{"order":1}', replayed: true });
    await pay(after, 2);
    expect(await pay(before, 2)).toMatchObject({ text: '{"order":2}', replayed: true });

    for (let id = 3; id <= 10; id++) {
      await Promise.all([pay(before, id), pay(after, id)]);
      await expect.poll(async () => (await pay(after, id)).status).toBe(201);
    }
    expect(api.effects).toHaveLength(10);
  });

  test('a route that gains a business key still knows the header keys from before', async () => {
    const { api, url: before, another } = await start();
    await send(before, { key: 'k', ...payment('/pay') });
    await send(before, { key: 'elsewhere' });
    const after = await another(PAY);
    expect(await send(after, { key: 'k', ...payment('/pay') })).toMatchObject({
      text: '{"order":1}',
      replayed: true,
    });
    expect(await send(after, { key: 'elsewhere', path: '/pay', body: '{"ref":"r2"}' })).toMatchObject({
      status: 201,
    });
    expect(api.effects).toHaveLength(3);
  });
}
