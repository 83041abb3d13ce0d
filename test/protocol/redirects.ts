import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { createFetch, outcomeOf } from '../../src/fetch/index.js';
import { created, startApi } from '../support/api.js';
import { expectProblem, send } from '../support/client.js';

export function redirectTests(front) {
  /** An API that redirects wherever `locationFor` gives a location. `paths` are those that it has seen. */
  async function start(locationFor, settings = {}) {
    const api = await startApi((response, order, request) => {
      const location = locationFor(request);
      return location ? response.writeHead(307, { location }).end() : created(response, order);
    });
    return { ...(await front.start(api, settings)), paths: () => api.effects.map(({ url }) => url) };
  }

  test('a handler that writes and then redirects runs once, and so does the request that follows', async () => {
    const { url, paths } = await start((request) => request.url === '/orders' && '/thanks?order=1');
    const fetch = createFetch({ idempotencyKeys: true });
    for (let tries = 0; tries < 3; tries++) {
      const response = await fetch(`${url}/orders`, { method: 'POST', body: 'book', idempotencyKey: 'k' });
      expect([outcomeOf(response), await response.text()]).toEqual(['applied', '{"order":2}']);
    }
    expect(paths()).toEqual(['/orders', '/thanks?order=1']);
  });

  test('only the same request at the location may follow', async () => {
    const { url, paths } = await start((request) => request.url === '/orders' && 'orders/');
    await send(url, { key: 'k' });
    for (const other of [
      { path: '/refunds' },
      { path: '/orders/', body: '{}' },
      { path: '/orders/', method: 'PUT' },
      { path: '/orders/', headers: { host: 'other.test' } },
    ])
      expectProblem(await send(url, { key: 'k', ...other }), 422, 'key-reused', 'unknown');
    if (!front.scoped) {
      const stranger = await send(url, { key: 'k', path: '/orders/', headers: { authorization: 'other' } });
      expectProblem(stranger, 422, 'caller-changed', 'unknown');
    }
    expect(paths()).toEqual(['/orders']);
  });

  test('a business key follows a chain that adds a slash, with one run at each path', async () => {
    const next = { '/pay': '/pay/', '/pay/': '/pay/?v=2' };
    const { url, paths } = await start((request) => next[request.url], {
      routes: [{ path: '/pay', key: { field: 'amount' } }],
    });
    const chain = ['/pay', '/pay/', '/pay/?v=2'];
    for (const replayed of [false, true])
      for (const path of chain)
        expect(await send(url, { path })).toMatchObject({ status: next[path] ? 307 : 201, replayed });
    expect(paths()).toEqual(chain);
  });

  test('a redirect that changes only the scheme does not loop', async () => {
    const { url, paths } = await start(
      ({ headers }) => headers['x-forwarded-proto'] === 'http' && 'https://shop.test/orders',
    );
    const over = (scheme) =>
      send(url, { key: 'k', headers: { host: 'shop.test', 'x-forwarded-proto': scheme } });
    for (const replayed of [false, true]) {
      expect(await over('http')).toMatchObject({ status: 307, replayed });
      expect(await over('https')).toMatchObject({ status: 201, replayed });
    }
    expect(paths()).toHaveLength(2);
  });

  test('a redirect outlives its window while the request that followed it is unknown', async () => {
    const api = await startApi((response, _order, { url }) =>
      response.writeHead(url === '/pay' ? 307 : 500, { location: '/pay/' }).end(),
    );
    const { url } = await front.start(api, { routes: [{ path: '/pay', window: '700ms' }] });
    for (const path of ['/pay', '/pay/']) await send(url, { key: 'k', path });
    await sleep(750);
    expect([(await send(url, { key: 'k', path: '/pay/' })).outcome, api.effects.length]).toEqual([
      'unknown',
      2,
    ]);
  });

  test('a session that rolls at each step is the same caller at the target', async () => {
    const api = await startApi((response, order) =>
      response.writeHead(order === 1 ? 307 : 201, { location: '/pay/', 'set-cookie': `sid=${order}` }).end(),
    );
    const { url } = await front.start(api);
    for (const [sid, path] of ['/pay', '/pay/', '/pay/'].entries())
      expect((await send(url, { key: 'k', path, headers: { cookie: `sid=${sid}` } })).replayed).toBe(
        sid === 2,
      );
  });

  test('a redirect to its own URL does not run again', async () => {
    const { url, paths } = await start(() => '/orders');
    for (const host of ['shop.test:1', 'shop.test:1', 'shop.test:2'])
      await send(url, { key: 'k', headers: { host } });
    expect(paths()).toHaveLength(1);
  });
}
