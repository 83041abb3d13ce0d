import { expect, test } from 'vitest';
import { freePort } from '../servers/server.js';
import { startApi } from '../support/api.js';
import { send } from '../support/client.js';
import { describeWith } from '../support/programs.js';
import { PROXY_NAMES, startProxy } from './proxies.js';

/** What the app does once it has received a request, by path. */
const ENDINGS = {
  '/orders': (response) => response.writeHead(201).end('placed'),
  '/closes': (response) => response.socket.destroy(),
  '/resets': (response) => response.socket.resetAndDestroy(),
  '/dies'(response, server) {
    server.close();
    response.socket.resetAndDestroy();
  },
  '/garbles': (response) => response.socket.end('HTTP/1.1 200 OK\r\ndial tcp refused\r\n\r\n'),
  '/502': (response) => response.writeHead(502).end(),
  '/503': (response) => response.writeHead(503).end(),
  '/504': (response) => response.writeHead(504).end(),
  '/relays': (response) =>
    response.writeHead(502, { 'Proxy-Status': 'bank; error=connection_refused' }).end(),
};

async function startApp() {
  const received = [];
  const api = await startApi((response, _order, request) => {
    // The probe that waits for nginx is a GET of /orders.
    if (request.url !== '/orders' || request.method !== 'GET')
      received.push({ ...request, socket: response.socket });
    ENDINGS[request.url](response, api.server);
  });
  return { port: Number(new URL(api.url).port), received };
}

/** A request as the gateway forwards it. */
const forward = (url, options = {}) =>
  send(url, { key: 'k', headers: { 'retrysafe-attempt-id': 'a1' }, ...options });

for (const name of PROXY_NAMES)
  describeWith([name], `the snippet for ${name}`, () => {
    const MARK = `${name}; error=connection_refused`;

    test.for([1, 2])('marks each request that none of %i servers accepted', async (count) => {
      const url = await startProxy(name, await Promise.all(Array.from({ length: count }, freePort)));
      for (let request = 0; request < 4; request++) {
        const { status, headers } = await forward(url);
        expect([status >= 500, headers['proxy-status']]).toEqual([true, MARK]);
      }
    });

    test('never marks, and never resends, a request that the app received', async () => {
      const app = await startApp();
      const url = await startProxy(name, [app.port]);
      const failures = Object.keys(ENDINGS).filter((path) => path !== '/orders' && path !== '/dies');
      for (const path of [...failures, '/dies'])
        for (const body of path === '/dies' ? [''] : ['', '{}']) {
          // A success first, which leaves a connection for any proxy that would reuse one.
          expect((await forward(url)).status).toBe(201);
          const before = app.received.length;
          const { status, headers } = await forward(url, { path, body });
          expect({ path, failed: status >= 500, mark: headers['proxy-status'] }).toEqual({
            path,
            failed: true,
          });
          expect(app.received.length - before).toBe(1);
        }
      expect(new Set(app.received.map(({ socket }) => socket)).size).toBe(app.received.length);
    });

    test.for(['POST', 'PUT', 'DELETE', 'GET'])(
      'does not send a lost %s to another server',
      async (method) => {
        const apps = [await startApp(), await startApp()];
        // An operator's own defaults may ask HAProxy to retry everything.
        const eager = (snippet) =>
          snippet.replace('mode http', 'mode http\n retry-on all-retryable-errors\n option redispatch 1');
        const url = await startProxy(name, [apps[0].port, apps[1].port], eager);
        const { status, headers } = await forward(url, { method, path: '/dies', body: undefined });
        expect([status, headers['proxy-status']]).toEqual([502, undefined]);
        expect(apps.flatMap(({ received }) => received)).toHaveLength(1);
      },
    );

    test('passes on the method, body, host and scheme, with or without a key', async () => {
      const app = await startApp();
      const url = await startProxy(name, [app.port]);
      const headers = { host: 'shop.test:8443', 'x-forwarded-proto': 'https' };
      const body = 'x'.repeat(2 * 2 ** 20);
      for (const more of [{}, { 'retrysafe-attempt-id': 'a1' }]) {
        const answer = await send(url, { method: 'PATCH', body, headers: { ...headers, ...more } });
        expect([answer.status, answer.text]).toEqual([201, 'placed']);
        const last = app.received.at(-1);
        expect(last.headers).toMatchObject({ ...headers, ...more });
        expect([last.method, String(last.body) === body]).toEqual(['PATCH', true]);
      }
    });
  });
