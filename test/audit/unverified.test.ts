import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { freePort } from '../support/api.js';
import { ID, KEY, openApi, ordersDocument, probe, probeOne, serveRoutes, USERS, write } from './harness.js';
import { checkThenInsert, recorded, shop } from './shops.js';

const keyed = ordersDocument();
const none = (place) => place;
const unverified = (reason) => ({
  verdict: 'unverified',
  faults: [],
  reason: expect.stringContaining(reason),
});

describe('the verdict is unverified', () => {
  test.for([400, 401, 500])('when no write succeeds (%i)', async (status) => {
    const api = await shop(() => () => [status, { error: 'no such item' }]);
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified(`${status} ({"error":"no such item"})`));
  });

  test('when the API is down, or silent', async () => {
    expect(await probeOne(keyed, `http://127.0.0.1:${await freePort()}`)).toMatchObject(
      unverified('ECONNREFUSED'),
    );
    const api = await shop(() => () => new Promise(() => {}));
    expect(await probeOne(keyed, api.url, { timeoutMs: 200 })).toMatchObject(unverified('no answer within'));
  });

  test('and nothing is sent, when nothing can count the effects', async () => {
    const api = await shop(none);
    const document = openApi({ '/orders': { post: write({}, KEY) } });
    expect(await probeOne(document, api.url)).toMatchObject(unverified('--count-url'));
    expect(api.calls).toEqual([]);
  });

  test('and no id is guessed, when a DELETE has no path value', async () => {
    const api = await shop(none);
    const document = openApi({ '/orders/{id}': { get: {}, delete: {} } });
    expect(await probeOne(document, api.url)).toMatchObject(unverified('Nothing gives a value for {id}'));
    expect(api.calls).toEqual([]);
  });

  test('when a nested collection is full after one item', async () => {
    const items = [];
    const api = await serveRoutes({
      'GET /carts/1/items': () => [200, items.slice(0, 1)],
      'POST /carts/1/items': ({ body }) => [201, items.push(body)],
    });
    const document = openApi({ '/carts/{id}/items': { get: {}, post: write({ item: 'a' }, ID) } });
    expect(await probeOne(document, api.url)).toMatchObject(unverified('showed no effect'));
  });

  test.for([0, 1])('when the first page is full after %i orders, and hides the duplicates', async (size) => {
    const api = await shop(none, (orders) => orders.slice(0, size));
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified('showed no effect'));
  });

  test('when a page with no ids shows only the newest order', async () => {
    const api = await shop(none, (orders) => orders.slice(-1).map(({ id }) => `order ${id}`));
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified('cannot be counted'));
  });

  test("when the second user's effects are out of sight, and their answer looks the same", async () => {
    const firsts = (orders) => orders.filter(({ owner }) => owner === 'a');
    const api = await shop((place) => recorded()((call) => place(call) && [201, { ok: true }]), firsts);
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified('showed no effect'));
  });

  test('when a page fills up during the last probe', async () => {
    const sound = await shop(recorded());
    const users = { first: USERS.first };
    await probeOne(keyed, sound.url, { users });
    // It holds every order but the changed body's duplicate and the last control.
    const leaky = recorded({ nameOf: ({ key, raw }) => key + raw });
    const api = await shop(leaky, (orders) => orders.slice(0, sound.orders.length - 1));
    expect(await probeOne(keyed, api.url, { users })).toMatchObject({
      verdict: 'unverified',
      results: { 'changed body': 'warning', 'last control': 'inconclusive' },
    });
  });

  test('when a rate limit is all that stops the repeat', async () => {
    const api = await shop(
      (place, orders) => (call) => (orders.length ? [429, {}, { 'retry-after': '60' }] : place(call)),
    );
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified('rate limit'));
  });

  test('when the state changes in a way that is no quantity', async () => {
    const api = await shop(none, (orders) => ({ revenue: `$${orders.length}.00` }));
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified('may have been applied'));
  });

  test("when the second user's credentials do not work", async () => {
    const api = await shop((place) => {
      const handle = recorded()(place);
      return (call) => (call.user.includes('bob') ? [401, {}] : handle(call));
    });
    expect(await probeOne(keyed, api.url)).toMatchObject(unverified("second user's credentials"));
  });
});

test.for([
  ['unsafe', none],
  ['unsafe', checkThenInsert()],
  ['unverified', recorded()],
])('a GET by id alone can show a duplicate, but cannot rule one out: %s', async ([verdict, defence]) => {
  let count = 0;
  const api = await serveRoutes({
    'POST /orders': defence(() => [201, { id: ++count }]),
    'GET /orders/:id': ({ id }) => [id <= count ? 200 : 404, {}],
  });
  const document = openApi({ '/orders': { post: write({ amount: 1 }, KEY) }, '/orders/{id}': { get: {} } });
  expect((await probeOne(document, api.url)).verdict).toBe(verdict);
});

test('a 5xx that leaves an effect answers the fifth question, and is not sent again', async () => {
  const api = await shop((place) => (call) => place(call) && [500, {}]);
  const { verdict, questions } = await probeOne(keyed, api.url);
  expect([verdict, questions[4].answer, api.orders.length]).toEqual(['unverified', 'no', 1]);
});

test.for([
  ['safe', recorded()],
  ['unsafe', none],
])('an effect that shows late is waited for: %s', async ([verdict, defence]) => {
  const queued = (place) => (call) => {
    setTimeout(() => place(call), 20);
    return [202, {}];
  };
  const api = await shop((place) => defence(queued(place)));
  expect((await probeOne(keyed, api.url, { settleMs: 200, users: { first: USERS.first } })).verdict).toBe(
    verdict,
  );
});

test('an effect that shows while a slow reading is on its way back is still seen', async () => {
  const queue = [];
  const api = await serveRoutes({
    'POST /orders': () => [202, { place: queue.push('waiting') }],
    'GET /orders': async () => {
      const placed = queue.filter((state) => state === 'placed').length;
      if (placed < queue.length && queue.length === 1) await sleep(150);
      queue.fill('placed');
      return [200, { placed }];
    },
  });
  const { probes } = await probeOne(ordersDocument({ body: {} }), api.url);
  expect(probes[0].exchanges[0].effect).toContain('placed rose by 1');
});

test('a count of reads is not taken for an effect', async () => {
  let reads = 0;
  const api = await shop(recorded(), (orders) => ({ orders, reads: ++reads }));
  expect((await probeOne(keyed, api.url)).verdict).toBe('safe');
});

test('a base path that --url lacks is pointed out', async () => {
  const api = await serveRoutes({});
  const { incomplete } = await probe({ ...keyed, servers: [{ url: 'https://example.com/v1' }] }, api.url);
  expect(incomplete).toContain('under /v1');
});

describe('refunds behind an order that shows only its status are unverified', () => {
  const order = { '/orders/{id}': { parameters: [ID], get: {} } };
  const post = write({ amount: 100 }, ID, KEY);
  async function refunding(answerFor) {
    let refunds = 0;
    const api = await serveRoutes({
      'GET /orders/1': () => [200, { status: refunds > 0 ? 'refunded' : 'paid' }],
      'GET /orders/1/refunds': () => [403, {}],
      'POST /orders/1/refunds': () => [201, answerFor(++refunds)],
    });
    return api.url;
  }

  test('when a repeat is answered with a new id', async () => {
    const document = openApi({ ...order, '/orders/{id}/refunds': { post } });
    expect(await probeOne(document, await refunding((id) => ({ id })))).toMatchObject(
      unverified('another id'),
    );
  });

  test('when their own list cannot be read', async () => {
    const document = openApi({ ...order, '/orders/{id}/refunds': { get: {}, post } });
    expect(await probeOne(document, await refunding(() => ({})))).toMatchObject(unverified('answered 403'));
  });
});
