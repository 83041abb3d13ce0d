import Fastify from 'fastify';
import { Hono } from 'hono';
import { describe, expect, test } from 'vitest';
import { FakeBank } from '../../examples/testing/shop.js';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { idempotency as forFastify } from '../../src/frameworks/fastify/index.js';
import { idempotency as forHono } from '../../src/frameworks/hono/index.js';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';
import { fromSqlite } from '../../src/sql/index.js';
import { forEachFault } from '../../src/testing/index.js';
import { describeOn } from '../support/databases.js';
import { describeOnStores } from '../support/stores.js';

const name = { kind: 'pay', key: 'A-1' };

/** A table of payments with no unique index, and locks that expire. */
function fakeDatabase(now) {
  const rows = [];
  let lockedUntil = 0;
  return {
    rows,
    has: async (no) => rows.includes(no),
    insert: async (no) => void rows.push(no),
    insertIfAbsent: async (no) => void (rows.includes(no) || rows.push(no)),
    async lock() {
      if (lockedUntil > now()) throw new Error('locked');
      lockedUntil = now() + 10_000;
    },
    unlock: async () => void (lockedUntil = 0),
  };
}

/** `createHandler` is called once in each process. */
const payOnce = (createHandler, options?) =>
  forEachFault(async (trial) => {
    const db = fakeDatabase(trial.now);
    const service = await trial.start(({ remote, ledger }) => createHandler(remote('db', db), ledger));
    await service.call((pay) => pay('A-1'));
    expect(db.rows).toEqual(['A-1']);
  }, options);

const behindLock = (db, work) => async (no) => {
  await db.lock();
  try {
    await work(no);
  } finally {
    await db.unlock();
  }
};
const checkThenInsert = (db) => async (no) => (await db.has(no)) || db.insert(no);
const charging = (bank, find = bank.findOrVoid) => ({
  effect: (op) => bank.charge(100, op.attemptId),
  async check(op) {
    const charge = await find(op.attemptId);
    return charge ? applied(charge) : notApplied();
  },
});

describe('a handler that does not use retrysafe', () => {
  test('with only a lock pays twice after a lost answer', async () => {
    await expect(payOnce((db) => behindLock(db, db.insert))).rejects.toThrow(
      'failed with a lost answer from db.insert.',
    );
  });

  test('that checks and then inserts pays twice when it is overtaken, and the report tells how', async () => {
    const error = await payOnce(checkThenInsert).catch((thrown) => thrown);
    expect(error.cause).toMatchObject({ name: 'AssertionError', actual: ['A-1', 'A-1'] });
    expect(error.message).toBe(`The test failed with a retry that overtakes db.insert.

${error.cause.message}

  Try 1
    db.has
    db.insert   <-- a retry that overtakes db.insert
    => no answer: the caller timed out
  Try 2
    db.has
    db.insert
    app
    => returned undefined
  The overtaken request goes on.`);
  });

  test('that does both pays twice when its insert arrives late', async () => {
    await expect(payOnce((db) => behindLock(db, checkThenInsert(db)))).rejects.toThrow(
      'failed with a request that arrives after its timeout at db.insert.',
    );
  });

  test('that remembers keys in memory pays twice, since the retry reaches another process', async () => {
    const handler = (db) => {
      const seen = new Set();
      return async (no) => seen.has(no) || (seen.add(no) && db.insert(no));
    };
    await expect(payOnce(handler)).rejects.toThrow(/failed with a lost answer.*'A-1', 'A-1'/s);
  });

  test('that marks a key before its effect loses the payment', async () => {
    const proving = forEachFault(async (trial) => {
      const [marks, payments] = [new Set(), []];
      const service = await trial.start(({ remote }) => ({
        mark: remote('mark', async () => marks.size < marks.add('A-1').size),
        pay: remote('pay', async () => payments.push('A-1')),
      }));
      await service.call(async ({ mark, pay }) => (await mark()) && pay());
      expect(payments).toHaveLength(1);
    });
    await expect(proving).rejects.toThrow('failed with a lost answer from mark.');
  });

  test('with a unique insert passes every fault', async () => {
    expect(await payOnce((db) => db.insertIfAbsent)).toEqual([
      'no fault',
      'a lost answer from db.insertIfAbsent',
      'a lost answer from app',
      'a crash after db.insertIfAbsent',
      'a crash before db.insertIfAbsent',
      'a retry that overtakes db.insertIfAbsent',
      'a lost request to db.insertIfAbsent',
      'a request that arrives after its timeout at db.insertIfAbsent',
    ]);
  });

  test('passes when a crash leaves its lock held, since the retries outlast the lock', async () => {
    expect(await payOnce((db) => behindLock(db, db.insertIfAbsent))).toContain('a crash after db.lock');
  });

  test('is not left waiting when its retry blocks on the overtaken request', async () => {
    const skip = ({ type, point }) => type !== 'overlap' || point !== 'db.insert';
    const trials = await forEachFault(
      async (trial) => {
        const db = fakeDatabase(trial.now);
        let queue = Promise.resolve();
        const service = await trial.start(({ remote }) => checkThenInsert(remote('db', db)));
        await service.call((pay) => (queue = queue.then(() => pay('A-1'))));
        expect(db.rows).toHaveLength(1);
      },
      { skip },
    );
    expect(trials).toEqual(['no fault', 'a retry that overtakes db.insert']);
  });
});

test('a refusal that every try gets is what the call throws, whichever try has the fault', async () => {
  const trials = await forEachFault(
    async (trial) => {
      const decline = () => Promise.reject(new Error('declined'));
      const service = await trial.start(({ remote }) => remote('charge', decline));
      await expect(service.call((charge) => charge())).rejects.toThrow('declined');
    },
    { tries: 2 },
  );
  expect(trials).toContain('a crash after charge #2');
});

describe('an operation', () => {
  const chargeOnce = (findOf, options?) =>
    forEachFault(async (trial) => {
      const bank = new FakeBank();
      const service = await trial.start(({ ledger, remote }) => {
        const find = findOf && remote('find', findOf(bank));
        const { effect, check } = charging(remote('bank', bank), find);
        if (find) ledger.check('pay', check);
        return () => ledger.run(name, effect);
      });
      const { value } = await service.call((pay) => pay());
      expect(bank.charges).toEqual([value]);
    }, options);
  const voiding = (bank) => (reference) => bank.findOrVoid(reference);

  test('with a check that voids passes, also when its recovery has a fault', async () => {
    const skip = ({ point }) => point !== 'bank.charge' && point !== 'find';
    const trials = [...(await chargeOnce(voiding)), ...(await chargeOnce(voiding, { depth: 2, skip }))];
    expect(trials).toContain('a crash after bank.charge, and then a lost answer from find');
    expect(trials).toContain('a crash before ledger.complete(pay)');
    expect(trials).toContain('a lost answer from ledger.claim(pay)');
  });

  test('with a check that only looks is charged twice by a late request', async () => {
    const looking = (bank) => async (reference) => bank.charges.find((each) => each.reference === reference);
    await expect(chargeOnce(looking)).rejects.toThrow('arrives after its timeout at bank.charge.');
  });

  test('with no check stays unknown, and call throws that', async () => {
    await expect(chargeOnce(undefined)).rejects.toMatchObject({
      message: expect.stringMatching(/a lost answer from bank.charge.*Try 6/s),
      cause: { code: 'OUTCOME_UNKNOWN' },
    });
  });

  test('that takes a timeout for "not applied" pays twice', async () => {
    const handler = (db, ledger) => (no) =>
      ledger.run(name, () => db.insert(no).catch(() => Promise.reject(new NotAppliedError())));
    await expect(payOnce(handler)).rejects.toThrow('failed with a lost answer from db.insert.');
  });

  test('that calls out from a transaction pays twice', async () => {
    const handler = (db, ledger) => (no) => ledger.transaction(name, () => db.insert(no));
    await expect(payOnce(handler, { skip: ({ type }) => type !== 'crash-before' })).rejects.toThrow(
      'failed with a crash before ledger.commit(pay).',
    );
  });

  test("in the app's own SQLite transaction is rolled back whole by a crash", async () => {
    const trials = await forEachFault(async (trial) => {
      trial.database.exec('CREATE TABLE payments (no)');
      const service = await trial.start(({ ledger, database }) => async () => {
        database.exec('BEGIN IMMEDIATE');
        try {
          const within = fromSqlite(database);
          await ledger.transaction({ ...name, within }, (tx) => tx.exec('INSERT INTO payments VALUES (1)'));
          database.exec('COMMIT');
        } catch (error) {
          database.exec('ROLLBACK');
          throw error;
        }
      });
      await service.call((pay) => pay());
      expect(trial.database.prepare('SELECT * FROM payments').all()).toHaveLength(1);
    });
    expect(trials).toContain('a crash after ledger.commit(pay)');
  });
});

describe('a route', () => {
  const headers = { 'Idempotency-Key': 'A-1' };
  const apps = {
    Hono(ledger, charge) {
      const app = new Hono().use(forHono({ ledger, scope: 'shop', repeatable: true, onError() {} }));
      app.onError((_, c) => c.text('failed', 500));
      app.post('/pay', async (c) => c.json((await charge()) ?? {}, 201));
      return () => app.request('/pay', { method: 'POST', headers });
    },
    async Fastify(ledger, charge) {
      const app = Fastify();
      await app.register(forFastify({ ledger, scope: 'shop', repeatable: true, onError() {} }));
      app.post('/pay', async (_, reply) => reply.code(201).send(await charge()));
      return () => app.inject({ method: 'POST', url: '/pay', headers });
    },
  };

  test.for(Object.keys(apps))('of %s that repeats is safe only if its effect deduplicates', async (each) => {
    const handler = (method) => (db, ledger) => apps[each](ledger, () => db[method]('A-1'));
    expect(await payOnce(handler('insertIfAbsent'))).toContain('a crash after ledger.claim(http)');
    await expect(payOnce(handler('insert'))).rejects.toThrow(/a lost answer from db.insert.*HTTP 201/s);
  });
});

describe('a flow', () => {
  const runFlow = (code, assert, options?) =>
    forEachFault(async (trial) => {
      const bank = new FakeBank();
      const refunds = new Set();
      const service = await trial.start(async ({ ledger, remote }) => {
        const refund = remote('refund', async (key) => void refunds.add(key));
        const checkout = defineFlow('checkout', (flow) => code(flow, charging(remote('bank', bank)), refund));
        const flows = await openFlows({ ledger, flows: [checkout] });
        return () => flows.run(checkout, { key: 'A-1' });
      });
      assert(await service.call((run) => run()).catch((error) => error), bank.charges, refunds);
    }, options);

  test('is charged and refunded once around a wait of days, whatever happens', async () => {
    const trials = await runFlow(
      async (flow, { effect, check }, refund) => {
        const undo = () => flow.step('refund', (op) => refund(op.id), { repeatable: true });
        await flow.step('charge', effect, { check, undo });
        if (!(await flow.waitFor('packed', { timeout: '3d' }))) flow.fail('It was not packed.');
      },
      (error, charges, refunds) =>
        expect([error.code, charges.length, refunds.size]).toEqual(['FLOW_FAILED', 1, 1]),
    );
    expect(trials).toEqual(expect.arrayContaining(['a crash after refund', 'a crash before bank.charge']));
  });

  test('that writes outside a step is found out', async () => {
    const code = async (flow, { effect }) => {
      await effect({ attemptId: 'a' });
      await flow.step('note', () => {}, { repeatable: true });
    };
    await expect(runFlow(code, (_, charges) => expect(charges).toHaveLength(1))).rejects.toThrow(
      /failed with a lost answer.*length of 1 but got 2/s,
    );
  });

  test('that is stuck ends the call, and its alarm is in the report', async () => {
    const proving = runFlow(
      (flow, { effect }) => flow.step('charge', effect),
      (result) => expect(result).toHaveProperty('value'),
      { skip: ({ point }) => point !== 'bank.charge' },
    );
    await expect(proving).rejects.toThrow(/from bank.charge.*FLOW_STUCK.*a flow that does not end/s);
  });

  test('that waits for ever ends the call', async () => {
    const proving = runFlow(
      (flow) => flow.waitFor('never'),
      (result) => expect(result).toHaveProperty('value'),
    );
    await expect(proving).rejects.toThrow(/with no fault.*a flow that does not end/s);
  });
});

describeOnStores((kind) => {
  test('a flow with a sleep passes on this store, which is left empty', async () => {
    const { store } = await kind.fresh();
    const trials = await forEachFault(
      async (trial) => {
        const bank = new FakeBank();
        const service = await trial.start(async ({ ledger, remote }) => {
          const { effect, check } = charging(remote('bank', bank));
          const checkout = defineFlow('checkout', async (flow) => {
            await flow.sleep('cool-off', '1h');
            return flow.step('charge', effect, { check });
          });
          const flows = await openFlows({ ledger, flows: [checkout] });
          return () => flows.run(checkout, { key: 'A-1' });
        });
        const { value } = await service.call((run) => run());
        expect(bank.charges).toEqual([value]);
      },
      { ledger: { store: store() }, skip: ({ point }) => point !== 'bank.charge' },
    );
    expect(trials).toHaveLength(7);
  });
});

describeOn(['Postgres', 'MySQL'], (kind) => {
  test("a transaction's SQL runs on the real database, and each crash gives its connection back", async () => {
    const db = await kind.fresh();
    await db.sql.run('CREATE TABLE payments (cents int)');
    const trials = await forEachFault(
      async (trial) => {
        await db.sql.run('DELETE FROM payments');
        const service = await trial.start(({ ledger }) => ledger);
        await service.call((ledger) =>
          ledger.transaction(name, (tx) => tx.query('INSERT INTO payments VALUES (1)').then(() => 1)),
        );
        expect(await db.count('payments')).toBe(1);
      },
      { ledger: { store: db.store() }, depth: 2 },
    );
    expect(trials).toContain(
      'a crash before ledger.commit(pay), and then a crash before ledger.commit(pay) #2',
    );
  });

  test("a transaction of the app's own is refused", async () => {
    const db = await kind.fresh();
    const proving = forEachFault(
      async (trial) => {
        const service = await trial.start(({ ledger }) => ledger);
        await service.call((ledger) => ledger.transaction({ ...name, within: db.sql }, () => {}));
      },
      { ledger: { store: db.store() } },
    );
    await expect(proving).rejects.toThrow('cannot crash a transaction that you or your ORM opened');
  });
});
