import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { expect, onTestFinished, test, vi } from 'vitest';
import { elsewhere } from '../../src/messaging/inbox/index.js';
import { createWebhooks } from '../../src/messaging/webhooks/index.js';
import { listen, serve } from '../support/api.js';
import { expectProblem, send } from '../support/client.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { scratch } from '../support/scratch.js';
import { OTHER_SECRET, SECRET, signed } from './providers.js';

const until = (condition) => vi.waitUntil(condition, { timeout: 20_000, interval: 25 });

async function startShop(db = connectForTest(scratch('app.db')), options = {}) {
  await db.sql.run('CREATE TABLE payments (ref varchar(40))');
  const ledger = await db.open();
  const errors = [];
  const make = (more) =>
    createWebhooks({
      ledger,
      consumer: 'payments',
      verify: { scheme: 'stripe', secret: SECRET },
      attempts: 2,
      backoff: { first: 5 },
      onEvent() {},
      onError: (error) => errors.push(error),
      ...options,
      ...more,
    });
  const record = (tx, { id }) => db.adapt(tx).run('INSERT INTO payments VALUES (?)', [id]);
  const webhooks = make();
  return {
    ledger,
    webhooks,
    errors,
    make,
    record,
    serve: () => serve((request, response) => void webhooks.handler(request, response)),
    async consume(handler = record, from = webhooks) {
      const consumer = await from.consume(handler);
      onTestFinished(() => consumer.stop());
      return consumer;
    },
    /** The effects, once the queue is empty. */
    async payments() {
      await until(async () => (await ledger.list({ state: 'running' }).next()).done);
      return (await db.sql.rows('SELECT ref FROM payments ORDER BY ref')).map(({ ref }) => ref);
    },
  };
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test('events wait for a consumer, commit once with their writes, and are parked and replayed by the inbox', async () => {
    const shop = await startShop(await kind.fresh());
    const url = await shop.serve();
    const post = async (id, more) => expect((await send(url, signed('stripe', id, more))).status).toBe(200);
    await Promise.all(['a', 'a', 'b', 'bad', 'a'].map((id, tries) => post(id, { tries })));

    let isMended = false;
    const handler = async (tx, event) => {
      await shop.record(tx, event);
      if (event.payload.id === 'bad' && !isMended) throw new Error('a bug');
    };
    await shop.consume(handler, shop.make());
    expect(await shop.payments()).toEqual(['a', 'b']);
    // Stripe's body differs when it sends an event again, and that is no reused id.
    await post('a', { tries: 9 });
    expect([await shop.payments(), await shop.webhooks.parked.count()]).toEqual([['a', 'b'], 1]);

    isMended = true;
    await shop.webhooks.parked.replay((await shop.webhooks.parked.list().next()).value.id);
    await until(async () => (await shop.webhooks.parked.count()) === 0);
    expect(await shop.payments()).toEqual(['a', 'b', 'bad']);
  });
});

const MOUNTS = {
  'Express, behind its JSON parser': async ({ handler }) => {
    const url = await serve(express().use(express.json()).post('/hook', handler));
    return (request) => send(url, request);
  },
  Fastify: async ({ handler }) => {
    const app = Fastify().post('/hook', (request, reply) => handler(request.raw, reply.hijack().raw));
    await app.ready();
    const url = await listen(app.server);
    return (request) => send(url, request);
  },
  Hono: async ({ fetch }) => {
    const app = new Hono().post('/hook', (context) => fetch(context.req.raw));
    return ({ path, body, headers }) =>
      app.request(path, {
        method: 'POST',
        body,
        headers: { 'content-type': 'application/json', ...headers },
      });
  },
};

test.for(Object.keys(MOUNTS))('in %s, the bytes that were sent are verified', async (name) => {
  const shop = await startShop(undefined, { maxBodyMib: 1 });
  const post = await MOUNTS[name](shop.webhooks);
  await shop.consume();
  const statuses = [];
  for (const request of [
    signed('stripe', 'forged', { secret: OTHER_SECRET }),
    signed('stripe', 'stale', { at: Date.now() - 600_000 }),
    { ...signed('stripe', 'unsigned'), headers: {} },
    signed('stripe', 'large', { pad: 'x'.repeat(1_100_000) }),
    signed('stripe', 'a'),
  ])
    statuses.push((await post(request)).status);
  expect([statuses, await shop.payments()]).toEqual([[401, 401, 401, 413, 200], ['a']]);
});

test("the handler gets the provider's headers, but no credentials, and no header can change the event's id", async () => {
  const shop = await startShop(undefined, { verify: { scheme: 'github', secret: SECRET } });
  const events = [];
  await shop.consume(elsewhere((_op, event) => void events.push(event)));
  const url = await shop.serve();
  for (const id of ['x', 'y']) {
    const headers = {
      'x-github-event': 'push',
      'retrysafe-id': id,
      authorization: 'Basic dXNlcg==',
      cookie: 'a=b',
    };
    await send(url, signed('github', 'a', { headers }));
    await shop.payments();
  }
  expect(events).toMatchObject([
    { id: 'a', payload: { note: 'é😀' }, headers: { 'x-github-event': 'push' } },
  ]);
  expect(Object.keys(events[0].headers).join()).not.toMatch(/retrysafe|authorization|cookie/);
});

test("GitHub's payload is the same whether its hook sends a form or JSON", async () => {
  const shop = await startShop(undefined, { verify: { scheme: 'github', secret: SECRET } });
  const payloads = [];
  await shop.consume((_tx, { payload }) => void payloads.push(payload));
  const url = await shop.serve();
  const payload = '{"title":"a + é & b"}';
  const form = new URLSearchParams({ payload }).toString();
  for (const [type, body] of [
    ['json', payload],
    ['x-www-form-urlencoded', form],
  ])
    await send(url, signed('github', type, { body, headers: { 'content-type': `application/${type}` } }));
  await shop.payments();
  expect(payloads).toEqual([JSON.parse(payload), JSON.parse(payload)]);
});

test('a genuine body that cannot be decoded is acknowledged and parked', async () => {
  const shop = await startShop(undefined, { verify: { scheme: 'standard', secret: SECRET } });
  await shop.consume();
  const url = await shop.serve();
  expect((await send(url, signed('standard', 'a', { body: '{"cut' }))).status).toBe(200);
  expect([await shop.payments(), await shop.webhooks.parked.count()]).toEqual([[], 1]);
});

test('a function of your own lets in only what it says true of, and its failure is a 503', async () => {
  const verdicts = { yes: true, truthy: 'SUCCESS', no: false };
  const verify = async ({ body }) =>
    verdicts[JSON.parse(body).id] ?? Promise.reject(new Error('no certificate'));
  const shop = await startShop(undefined, { verify, eventId: { field: 'id' } });
  await shop.consume();
  const url = await serve(express().use(express.json()).use(shop.webhooks.handler));
  const statuses = [];
  for (const id of ['truthy', 'no', 'throws', 'yes'])
    statuses.push((await send(url, { body: `{ "id": "${id}" }` })).status);
  expect([statuses, await shop.payments()]).toEqual([[401, 401, 503, 200], ['yes']]);
  expect(shop.errors).toMatchObject([{ message: 'no certificate' }]);
});

test('a consumer that stops gives its events back at once, and a closed ledger acknowledges nothing', async () => {
  const shop = await startShop(undefined, { backoff: { first: '1m', max: '1m' } });
  let failures = 0;
  const consumer = await shop.consume(() => Promise.reject(new Error(`failure ${++failures}`)));
  const url = await shop.serve();
  await send(url, signed('stripe', 'a'));
  await until(() => failures > 0);
  await consumer.stop();
  // The lease is longer than this test may take.
  await shop.consume(shop.record, shop.make());
  expect(await shop.payments()).toEqual(['a']);

  await shop.ledger.close();
  expectProblem(await send(url, signed('stripe', 'b')), 503, 'unavailable', 'unknown');
});

test.for([
  [{ verify: undefined }, 'verify must be'],
  [{ verify: { scheme: 'hmac', header: 'Sig', secret: SECRET } }, '"eventId"'],
  [{ eventId: { param: 'id' } }, '"eventId"'],
  [{ id: () => 'a' }, '"eventId"'],
  [{ atempts: 3 }, 'no option "atempts"'],
])('createWebhooks refuses %j', async ([options, cause]) => {
  const shop = await startShop();
  expect(() => shop.make(options)).toThrow(cause);
});
