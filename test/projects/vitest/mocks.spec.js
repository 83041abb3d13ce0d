import { once } from 'node:events';
import { createServer } from 'node:http';
import { HttpResponse, http, passthrough } from 'msw';
import { setupServer } from 'msw/node';
import { openLedger } from 'retrysafe';
import { createFetch } from 'retrysafe/fetch';
import { memoryStore } from 'retrysafe/memory';
import { expect, onTestFinished, test, vi } from 'vitest';

// As in an app, the client is made when its module loads, before any mock.
const api = createFetch({ idempotencyKeys: true });

async function startRealServer() {
  const real = { posts: 0 };
  const server = createServer((_request, response) => response.end(`real ${++real.posts}`));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(real, { url: `http://127.0.0.1:${server.address().port}/charges` });
}

const post = async (url) => (await api(url, { method: 'POST', body: 'five' })).text();

test('a client that was made before msw started goes wherever fetch does', async () => {
  const real = await startRealServer();
  expect(await post(real.url)).toBe('real 1');

  const keys = [];
  const mocks = setupServer(
    http.post(real.url, ({ request }) =>
      keys.push(request.headers.get('Idempotency-Key')) === 1
        ? HttpResponse.error()
        : HttpResponse.text('mocked'),
    ),
  );
  mocks.listen({ onUnhandledRequest: 'error' });
  expect(await post(real.url)).toBe('mocked');
  expect([real.posts, keys.length, new Set(keys).size]).toEqual([1, 2, 1]);

  mocks.use(http.post(real.url, passthrough));
  expect(await post(real.url)).toBe('real 2');
  mocks.close();
  expect(await post(real.url)).toBe('real 3');
});

test('a ledger works under fake timers', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const ledger = await openLedger({ store: memoryStore() });
  const charge = vi.fn();
  for (let tries = 0; tries < 3; tries++) await ledger.run({ kind: 'charge', key: 'k' }, charge);
  expect(charge).toHaveBeenCalledOnce();
  await ledger.close();
});
