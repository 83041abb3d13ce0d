// A front inside another. The inner one is not applied, which says nothing about what the outer one did before.
import { cpSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createFetch } from '../../src/fetch/index.js';
import { NotAppliedError, RetrysafeError } from '../../src/index.js';
import { elsewhere, inBulk } from '../../src/messaging/inbox/index.js';
import { createExchangeSender } from '../../src/senders/exchanges/index.js';
import { APPS } from '../frameworks/apps/index.js';
import { message, openShop } from '../messaging/shop.js';
import { freePort } from '../support/api.js';
import { startApp } from '../support/apps.js';
import { send } from '../support/client.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { charge, testLedger } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';

class Declined extends NotAppliedError {}

function decline(): never {
  throw new Declined('out of stock');
}

function senderOf(ledger, name, rules, timeout = 20_000) {
  const venue = {
    name,
    account: () => 'a',
    clientOrderId: (id) => id,
    sign: () => 'bytes',
    find() {},
    ...rules,
  };
  const sender = createExchangeSender({ ledger, venue, pollEvery: 5, onEvent() {} });
  onTestFinished(() => sender.close());
  return () => sender.send({ key: 'k', order: {}, timeout });
}

/** Runs `work` with a transaction of the user's, and rolls that back. */
async function inOwnTransaction({ db }, work) {
  const client = await db.take();
  const session = db.adapt(client);
  await session.run('BEGIN');
  try {
    return await work(session);
  } finally {
    await session.run('ROLLBACK');
    client.release();
  }
}

const stock = { kind: 'stock', key: 'k' };

/** Each gives a call that rejects as not applied. */
const INNER = {
  run:
    ({ ledger }) =>
    () =>
      ledger.run(stock, decline),
  'a step':
    ({ ledger }) =>
    () =>
      ledger.run({ ...stock, repeatable: true }, (op) => op.step('s', decline)),
  transaction:
    ({ ledger }) =>
    () =>
      ledger.transaction(stock, decline),
  'a frozen error from a transaction':
    ({ ledger }) =>
    () =>
      ledger.transaction(stock, () => Promise.reject(Object.freeze(new NotAppliedError()))),
  'a joined transaction': (shop) => () =>
    inOwnTransaction(shop, (within) => shop.ledger.transaction({ ...stock, within }, decline)),
  'inbox.handle':
    ({ inbox }) =>
    () =>
      inbox().handle(message('a1'), decline),
  'inbox.handle in bulk':
    ({ inbox }) =>
    () =>
      inbox().handle(message('a1'), inBulk(decline)),
  'inbox.handle elsewhere':
    ({ inbox }) =>
    () =>
      inbox().handle(message('a1'), elsewhere(decline)),
  "inbox.handle in an ORM's transaction": (shop) => () =>
    shop.inbox({ transaction: (work) => inOwnTransaction(shop, work) }).handle(message('a1'), decline),
  'inbox.handleBatch':
    ({ inbox }) =>
    async () =>
      Promise.reject((await inbox().handleBatch(['a1', 'b1'].map(message), decline))[1].error),
  fetch: () => async () =>
    createFetch({ attempts: 1 })(`http://127.0.0.1:${await freePort()}`, { method: 'POST' }),
  'fetch with a ledger':
    ({ ledger }) =>
    async () =>
      createFetch({ ledger, attempts: 1 })(`http://127.0.0.1:${await freePort()}`, { method: 'POST' }),
  ...Object.fromEntries(
    [false, true].map((transaction) => [
      `a handler of Koa, whose error an outer layer gets (transaction: ${transaction})`,
      ({ ledger }) =>
        async () => {
          const app = await startApp('Koa', { ledger, transaction });
          const error = new Declined();
          app.handle = () => Promise.reject(error);
          await send(app.url, { key: 'inner' });
          throw error;
        },
    ]),
  ),
  'a sender that cannot sign': ({ ledger }) => senderOf(ledger, 'inner', { sign: decline, send() {} }),
  'a sender that is refused': ({ ledger }) =>
    senderOf(ledger, 'inner', { send: async () => ({ outcome: 'not-applied' }) }),
};

/** Each gives a call that runs `effect`, and resolves or rejects with something that has an `outcome`. */
const OUTER = {
  run:
    ({ ledger }, effect) =>
    () =>
      ledger.run(charge, effect),
  'a step':
    ({ ledger }, effect) =>
    () =>
      ledger.run({ ...charge, repeatable: true }, (op) => op.step('s', effect)),
  'an inbox handler':
    ({ inbox }, effect) =>
    () =>
      inbox({ consumer: 'outer' }).handle(message('z1'), elsewhere(effect)),
  "fetch's transport": async ({ ledger }, effect) => {
    const origin = `http://127.0.0.1:${await freePort()}`;
    return () =>
      createFetch({ ledger, fetch: effect })(origin, {
        method: 'POST',
        idempotencyKey: 'k',
      });
  },
  // This order never ends, so its callers must give up.
  "a sender's venue": ({ ledger }, effect) => senderOf(ledger, 'outer', { send: effect }, 150),
  ...Object.fromEntries(
    Object.keys(APPS).map((name) => [`a handler of ${name}`, (shop, effect) => appOf(name, shop, effect)]),
  ),
};

async function appOf(name, { ledger }, effect) {
  const app = await startApp(name, { ledger });
  app.handle = effect;
  return async () => ({ outcome: (await send(app.url, { key: 'k' })).headers['idempotency-outcome'] });
}

async function threeCalls(shop, outer, inner) {
  const seen = { charges: 0, inner: undefined, outer: undefined };
  const innerCall = INNER[inner](shop);
  let effect: Promise<unknown> | undefined;
  const call = await OUTER[outer](shop, () => {
    seen.charges++;
    effect = innerCall().catch((error) => {
      seen.inner = error.outcome;
      throw error;
    });
    return effect;
  });
  for (let calls = 0; calls < 3; calls++) {
    seen.outer = (await call().catch((error) => error)).outcome;
    // A caller may have given up before the effect has failed.
    await effect?.catch(() => {});
  }
  return seen;
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  // The outer front's rule is the same on every database, and the inner one's path differs.
  describe.for(kind.dialect === 'sqlite' ? Object.keys(OUTER) : ['run'])(
    '%s that charges a card',
    (outer) => {
      test.for(Object.keys(INNER))('and then fails in %s, charges once', async (inner) => {
        expect(await threeCalls(await openShop(kind), outer, inner)).toEqual({
          charges: 1,
          inner: 'not-applied',
          outer: 'unknown',
        });
      });
    },
  );

  test.for(Object.keys(INNER))(
    'a transaction that fails in %s rolls back, and frees no key around it',
    async (inner) => {
      const shop = await openShop(kind);
      // On SQLite the inner front needs a database of its own, since the transaction has this one's only writer.
      const innerCall = INNER[inner](await openShop(kind));
      const fail = (tx) => shop.credit(tx, { id: 'x' }).then(innerCall);
      let charges = 0;
      const calls = [
        () => shop.ledger.transaction(stock, fail),
        () => shop.inbox().handle(message('z1'), fail),
      ];
      for (const [at, call] of [...calls, ...calls].entries()) {
        const outer = shop.ledger.run({ kind: 'charge', key: String(at % 2) }, () => ++charges && call());
        await expect(outer).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      }
      expect([charges, await shop.credits()]).toEqual([2, []]);
    },
  );
});

test("a transaction's caller gets the handler's own error, which now names its operation", async () => {
  const ledger = await connectForTest(scratch('app.db')).open();
  let id;
  const error = await ledger
    .transaction(stock, (_, op) => (id = op.id) && decline())
    .catch((thrown) => thrown);
  expect([error instanceof Declined, error.operationId]).toEqual([true, id]);
});

describe('a second copy of the package, as after a hot reload', () => {
  async function importCopy() {
    const folder = scratch('copy');
    cpSync('dist', `${folder}/dist`, { recursive: true });
    cpSync('package.json', `${folder}/package.json`);
    return import(pathToFileURL(`${folder}/dist/index.js`).href);
  }

  test('frees a key with its NotAppliedError', async () => {
    const [copy, { ledger }] = [await importCopy(), await testLedger()];
    const error = new copy.NotAppliedError();
    expect(copy.NotAppliedError).not.toBe(NotAppliedError);
    await expect(ledger.run(charge, () => Promise.reject(error))).rejects.toMatchObject({
      code: 'NOT_APPLIED',
    });
    expect(await ledger.run(charge, () => 'charged')).toEqual({ value: 'charged', replayed: false });
    expect([RetrysafeError, NotAppliedError, Declined].map((type) => error instanceof type)).toEqual([
      true,
      true,
      false,
    ]);
  });

  test("frees none with an error that only looks like one, such as another service's", async () => {
    const { ledger } = await testLedger();
    const relayed = Object.assign(new Error(), JSON.parse(JSON.stringify(new NotAppliedError())));
    await expect(ledger.run(charge, () => Promise.reject(relayed))).rejects.toMatchObject({
      code: 'OUTCOME_UNKNOWN',
    });
  });
});
