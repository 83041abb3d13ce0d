import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { ordersDocument, probeOne, USERS } from './harness.js';
import { checkThenInsert, lockOnly, recorded, replay, shop, shortMemory, uniqueOn } from './shops.js';

const keyed = ordersDocument();
const unkeyed = ordersDocument({ keyed: false });
const referenced = (options) => ordersDocument({ body: { reference: 'R-1', amount: 100 }, ...options });
const none = (place) => place;
const byContent = (nameOf) => recorded({ nameOf, again: ({ answer }) => answer });
const strict = (defence) => (place) => {
  const handle = defence(place);
  return (call) => ('timestamp' in call.body ? [400, {}] : handle(call));
};

/** Forgets a key if its client has left by the time that the order is placed. */
function forgetfulOnHangUp(place) {
  const records = new Map();
  return async (call) => {
    const name = `${call.user} ${call.key}`;
    while (records.has(name)) {
      const answer = await records.get(name);
      if (answer) return answer;
    }
    const work = async () => {
      await Promise.race([sleep(200), new Promise((left) => call.response.on('close', left))]);
      // After a stall the timer fires together with the hang-up, whose news takes a few turns to arrive.
      for (let turns = 0; turns < 10 && !call.response.destroyed; turns++) await setImmediate();
      const answer = place(call);
      return call.response.destroyed ? void records.delete(name) : answer;
    };
    records.set(name, work());
    return (await records.get(name)) ?? [499, {}];
  };
}

describe('an unsafe API is caught, and its fault named', () => {
  test.for([
    ['no defence at all', unkeyed, none, 'no-defence'],
    ['a key that is declared and ignored', keyed, none, 'key-ignored'],
    ['a lock with no record', keyed, lockOnly, 'lock-without-record'],
    ['a lock that expires', keyed, shortMemory, 'lock-without-record'],
    ['check-then-insert on the key', keyed, checkThenInsert(), 'check-then-insert'],
    [
      'check-then-insert on a reference',
      referenced({ keyed: false }),
      checkThenInsert(({ body }) => body.reference),
      'check-then-insert',
    ],
    ['a duplicate key answered with 500', keyed, recorded({ again: () => [500, {}] }), 'duplicate-500'],
    [
      'a 500 for the loser of a race only',
      keyed,
      recorded({ workMs: 100, again: ({ done }) => done ?? [500, {}] }),
      'duplicate-500',
    ],
    [
      'a unique index answered with 500',
      referenced({ keyed: false }),
      uniqueOn('reference', () => [500, {}]),
      'duplicate-500',
    ],
    ['a hash of the body, with no key', unkeyed, byContent(({ user, raw }) => user + raw), 'body-hash'],
    [
      'a hash of the body, behind a declared key',
      keyed,
      byContent(({ user, raw }) => user + raw),
      'body-hash',
    ],
    [
      'a hash of the body, where unknown fields are refused',
      unkeyed,
      strict(byContent(({ raw }) => raw)),
      'body-hash',
    ],
    [
      'a hash of chosen fields',
      keyed,
      byContent(({ user, body }) => user + body.item + body.amount),
      'body-hash',
    ],
    [
      'a hash of fields that include the time of sending',
      ordersDocument({ keyed: false, body: { amount: 5, sentAt: '2020-01-01T00:00:00Z' } }),
      byContent(({ body }) => body.amount + body.sentAt),
      'body-hash',
    ],
    [
      'a key that holds for one body only',
      keyed,
      byContent(({ user, key, raw }) => user + key + raw),
      'key-with-other-body',
    ],
    ['keys that all users share', keyed, recorded({ nameOf: ({ key }) => key }), 'response-leak'],
    ['a key that is freed when the client hangs up', keyed, forgetfulOnHangUp, 'freed-on-hang-up'],
  ])('%s', async ([, document, defence, fault]) => {
    const api = await shop(defence);
    expect(await probeOne(document, api.url)).toMatchObject({ verdict: 'unsafe', faults: [fault] });
  });

  test('a duplicate that hides behind a replayed response', async () => {
    const api = await shop((place) =>
      recorded({ again: ({ answer }, call) => place(call) && answer })(place),
    );
    expect(await probeOne(keyed, api.url)).toMatchObject({ verdict: 'unsafe', faults: ['key-ignored'] });
  });

  test('a leak whose response has no id, and fresher fields', async () => {
    const again = ({ answer }) => answer.then(([, { item }]) => [200, { item, now: Math.random() }]);
    const api = await shop(recorded({ nameOf: ({ key }) => key, again }));
    expect((await probeOne(keyed, api.url)).faults).toEqual(['response-leak']);
  });

  test('a leak where each user sees only their own orders', async () => {
    const own = (orders, { user }) => orders.filter(({ owner }) => owner === user[7]);
    const api = await shop(recorded({ nameOf: ({ key }) => key }), own);
    expect((await probeOne(keyed, api.url)).faults).toEqual(['response-leak']);
  });
});

describe('a lock that outlasts the probes is not called safe', () => {
  /** Holds its locks until the test lets them expire. */
  const locking = (locks, nameOf, refusal) => (place) => (call) => {
    if (locks.has(nameOf(call))) return refusal;
    locks.add(nameOf(call));
    return place(call);
  };
  const byKey = ({ user, key }) => `${user} ${key}`;

  test.for([
    ['on the key', keyed, byKey, [409, { error: 'duplicate' }]],
    ['on the key, that answers 200', keyed, byKey, [200, { duplicate: true }]],
    ['on a reference', referenced({ keyed: false }), ({ body }) => body.reference, [409, {}]],
  ])('%s', async ([, document, nameOf, refusal]) => {
    const locks = new Set();
    const api = await shop(locking(locks, nameOf, refusal));
    expect(await probeOne(document, api.url)).toMatchObject({
      verdict: 'unverified',
      reason: expect.stringContaining('A lock that has yet to expire'),
    });
    // The doubt is well founded.
    const [{ headers, raw: body }] = api.writes();
    const before = api.orders.length;
    locks.clear();
    await fetch(`${api.url}/orders`, { method: 'POST', headers, body });
    expect(api.orders).toHaveLength(before + 1);
  });
});

describe('a sound API is safe', () => {
  let reads = 0;
  const fresher = (record, call) => {
    const [status, body, headers] = replay(record, call);
    if (record.done) record.done[1].status = `step ${++reads}`;
    return [status === 201 ? 200 : status, { ...body, servedAt: Math.random() }, headers];
  };

  test.for([
    ['a record of keys', keyed, recorded()],
    ['duplicates that wait for the first', keyed, recorded({ again: ({ answer }) => answer })],
    [
      'duplicates that get a 409 with the first id',
      keyed,
      recorded({ again: ({ done }) => [409, { id: done?.[1].id }] }),
    ],
    [
      'duplicates told to come back with 503',
      keyed,
      recorded({ again: ({ done }) => done ?? [503, {}, { 'retry-after': '0' }] }),
    ],
    ['a replay with fresher fields', keyed, recorded({ again: fresher })],
    ['a unique reference, with no key', referenced({ keyed: false }), uniqueOn('reference')],
    [
      'a unique reference whose 409 points to the first order',
      referenced({ keyed: false }),
      uniqueOn('reference', ({ id }) => [409, {}, { location: `/orders/${id}` }]),
    ],
    ['a unique field with an unusual name', unkeyed, uniqueOn('item', (order) => [409, { order }])],
    [
      'a key and a unique reference',
      referenced(),
      (place, orders) => recorded()(uniqueOn('reference', () => [409, {}])(place, orders)),
    ],
    [
      'an id that the client chooses',
      ordersDocument({ keyed: false, body: { orderId: 7, customer: { id: 1 } } }),
      (place, orders) => (call) =>
        call.body.customer.id === 1 ? uniqueOn('orderId')(place, orders)(call) : [404, {}],
    ],
    ['a record of keys that refuses unknown fields', keyed, strict(recorded())],
  ])('%s', async ([, document, defence]) => {
    const api = await shop(defence);
    expect(await probeOne(document, api.url)).toMatchObject({ verdict: 'safe', faults: [] });
    // What the first audit left behind does not confuse the next.
    expect((await probeOne(document, api.url)).verdict).toBe('safe');
  });

  test('every probe runs, within the limit that the plan gave', async () => {
    const api = await shop(recorded());
    const { results, questions } = await probeOne(keyed, api.url);
    expect(results).toEqual({
      repeat: 'passed',
      'late repeat': 'passed',
      'new key, same body': 'passed',
      'new intent': 'passed',
      'concurrent burst': 'passed',
      'lost response': 'passed',
      'changed body': 'passed',
      'second user': 'passed',
      'last control': 'passed',
    });
    expect(api.orders).toHaveLength(new Set(api.writes().map(({ user, key }) => user + key)).size);
    expect(api.writes().length).toBeLessThan(50);
    expect(questions.map(({ answer }) => answer).slice(0, 5)).toEqual([
      'no',
      'yes',
      'yes',
      'not needed',
      'not declared',
    ]);
  });

  test('with no second user, that probe is listed as left out', async () => {
    const api = await shop(recorded());
    expect(await probeOne(keyed, api.url, { users: { first: USERS.first } })).toMatchObject({
      verdict: 'safe',
      results: { 'second user': 'skipped' },
    });
  });

  test('a key that works and is not declared is found', async () => {
    const api = await shop((place) => {
      const handle = recorded()(place);
      return (call) => (call.key ? handle(call) : place(call));
    });
    expect(await probeOne(unkeyed, api.url)).toMatchObject({
      verdict: 'safe',
      key: { in: 'header', name: 'Idempotency-Key' },
      results: { repeat: 'warning', 'concurrent burst': 'passed' },
    });
  });
});

describe.for([
  ['a wrapped list', (orders) => ({ data: orders, generatedAt: Date.now(), nonce: Math.random() })],
  ['a count', (orders) => ({ count: orders.length })],
  [
    'a sum in a string',
    (orders) => ({ revenue: orders.reduce((sum, { amount }) => sum + amount / 1000, 0).toFixed(2) }),
  ],
  ['a map by id', (orders) => Object.fromEntries(orders.map((order) => [order.id, order]))],
  [
    'a full page, newest first',
    (orders) => [...orders.toReversed(), ...[-1, -2, -3].map((id) => ({ id }))].slice(0, 3),
  ],
  ['lines of text', (orders) => orders.map(({ item }) => `${item}\n`).join('')],
  ["each user's own list", (orders, { user }) => orders.filter(({ owner }) => owner === user[7])],
])('effects are counted through %s', ([, list]) => {
  test.for([
    ['safe', recorded()],
    ['unsafe', none],
    ['unsafe', checkThenInsert()],
  ])('%s', async ([verdict, defence]) => {
    expect((await probeOne(keyed, (await shop(defence, list)).url)).verdict).toBe(verdict);
  });
});
