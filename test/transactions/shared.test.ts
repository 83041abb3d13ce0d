import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, onTestFinished, test } from 'vitest';
import { applied, openLedger } from '../../src/index.js';
import { KEEP_ORDER_MS, SHARING_MS } from '../../src/ledger/transaction/shared-transaction.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { timeOut } from '../support/ledger.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { appliedBut, KEYS, openSharedShop, STORE_TIMEOUT_MS, statusOf, without } from './shared-shop.js';
import { order } from './shop.js';

describeOn(['SQLite', 'Postgres', 'PgBouncer', 'postgres.js', 'MySQL'], (kind) => {
  const shop = async (options) => openSharedShop(await kind.fresh(), options);

  test('concurrent calls share commits, and their replays only read', async () => {
    const { placeAll, placed, begun } = await shop();
    const keys = Array.from({ length: 200 }, (_, at) => `k${1000 + at}`);
    expect(new Set(await placeAll(undefined, keys))).toEqual(new Set(['applied']));
    expect(begun()).toBeLessThan(10);
    expect(begun()).toBeGreaterThanOrEqual(keys.length / 64);
    await placeAll(undefined, keys.slice(0, 1));
    const before = begun();
    expect(new Set(await placeAll(undefined, keys))).toEqual(new Set(['replayed']));
    expect([begun(), await placed()]).toEqual([before, keys]);
  });

  test.for([
    ['throws', timeOut, expect.stringContaining('timed out')],
    [
      'breaks a constraint',
      (run) => run('INSERT INTO stock VALUES (1, 0)'),
      expect.not.stringMatching(/applied/),
    ],
  ])('a handler that %s fails alone, and its key is free', async ([, fail, status]) => {
    const { placeAll, placed, adapt, runs } = await shop();
    const statuses = await placeAll((key, tx) => key === 'k05' && fail((sql) => adapt(tx).run(sql)));
    expect([statuses, await placed()]).toEqual([appliedBut('k05', status), without('k05')]);
    if (kind.dialect === 'sqlite') expect(runs).toEqual(KEYS);
    expect(await placeAll(undefined, ['k05'])).toEqual(['applied']);
  });

  test('an error that one handler swallows fails no other', async () => {
    const { placeAll, adapt, placed } = await shop();
    const swallow = (tx) => adapt(tx).run('INSERT INTO stock VALUES (1, 0)').catch(String);
    const statuses = await placeAll((key, tx) => key === 'k05' && swallow(tx));
    expect([statuses, await placed()]).toEqual(
      kind.dialect === 'postgres' ? [appliedBut('k05', 'NOT_APPLIED'), without('k05')] : [appliedBut(), KEYS],
    );
  });

  test.runIf(kind.dialect !== 'mysql')(
    'a constraint that is checked at the commit fails only its own call',
    async () => {
      const { placeAll, placed, adapt, sql } = await shop();
      await sql.run('CREATE TABLE lines (item INTEGER REFERENCES stock (id) DEFERRABLE INITIALLY DEFERRED)');
      const statuses = await placeAll((key, tx) =>
        adapt(tx).run(`INSERT INTO lines VALUES (${key === 'k05' ? 9 : 1})`),
      );
      expect([statuses, await placed()]).toEqual([appliedBut('k05', 'NOT_APPLIED'), without('k05')]);
    },
  );

  test('duplicates and a reused key among them get their own answers', async () => {
    const { ledger, placeAll, placed, insert } = await shop({ wait: '30s' });
    await ledger.transaction({ ...order('k05'), input: 'other' }, insert);
    const statuses = await placeAll(undefined, [...KEYS, ...KEYS]);
    const pairs = KEYS.map((_, at) => [statuses[at], statuses[at + KEYS.length]].sort().join());
    expect(pairs).toEqual(KEYS.map((key) => (key === 'k05' ? 'KEY_REUSED,KEY_REUSED' : 'applied,replayed')));
    expect(await placed()).toEqual(KEYS);
  });

  test("each handler sees its own caller's async context", async () => {
    const { ledger } = await shop();
    const tenant = new AsyncLocalStorage();
    const calls = KEYS.map((key) =>
      tenant.run(key, () => ledger.transaction({ ...order(key), shared: true }, () => tenant.getStore())),
    );
    expect((await Promise.all(calls)).map(({ value }) => value)).toEqual(KEYS);
  });

  test("a check sees its own caller's async context", async () => {
    const { ledger, place } = await shop();
    const tenant = new AsyncLocalStorage();
    await ledger.run(order('b'), timeOut).catch(String);
    ledger.check('order', () => applied(tenant.getStore()));
    const [, second] = await Promise.all(['a', 'b'].map((key) => tenant.run(key, () => place(key))));
    expect(second.value).toBe('b');
  });

  test("a handle that is kept runs nothing in its neighbour's turn", async () => {
    const { placeAll, placed, insert } = await shop();
    let kept;
    const statuses = await placeAll(async (_key, tx) => {
      if (kept) await expect(insert(kept, order('stray'))).rejects.toThrow('has ended');
      kept = tx;
    });
    expect([statuses, await placed()]).toEqual([appliedBut(), KEYS]);
  });

  test('slow handlers do not make one long transaction, and none of them runs twice', async () => {
    const { placeAll, placed, begun, clock, runs } = await shop();
    expect(await placeAll(() => clock.pass(25))).toEqual(appliedBut());
    expect([await placed(), runs.sort(), begun()]).toEqual([KEYS, KEYS, KEYS.length]);
  });

  test('a later call does not wait for a batch that is slow', async () => {
    const { ledger, place, clock, begun } = await shop({ wait: '30s' });
    const [started, finished] = [gate(), gate()];
    const running = ledger.run(order('a'), () => (started.open(), finished.opened));
    await started.opened;
    const waiting = place('a');
    await expect.poll(begun).toBeGreaterThan(0);
    const later = place('b');
    clock.fire(kind.dialect === 'sqlite' ? KEEP_ORDER_MS : SHARING_MS);
    await later;
    finished.open();
    await Promise.all([running, waiting]);
  });

  test('a handler that never ends does not keep the others waiting for ever, and none is told a falsehood', async () => {
    const { place, placed, clock } = await shop();
    const stuck = gate();
    const [first, second, third] = ['a', 'b', 'c'].map((key) =>
      place(key, () => key === 'b' && (clock.fire(STORE_TIMEOUT_MS), stuck.opened)),
    );
    const statuses = (await Promise.allSettled([first, third])).map(statusOf);
    stuck.open();
    await second;
    expect([statuses, await placed()]).toEqual([
      ['OUTCOME_UNKNOWN', 'STORE_UNAVAILABLE'],
      ['a', 'b'],
    ]);
  });

  test('a call that was refused during a stall does not run later, when that transaction rolls back', async () => {
    const { ledger, placeAll, runs, clock, adapt } = await shop();
    const stall = async (tx) => {
      clock.fire(STORE_TIMEOUT_MS);
      await adapt(tx).run('ROLLBACK').then(timeOut);
    };
    const [, second] = await placeAll((key, tx) => key === 'a' && stall(tx), ['a', 'b']);
    await ledger.transaction(order('c'), () => {});
    expect([second, runs]).toEqual(['STORE_UNAVAILABLE', expect.not.arrayContaining(['b'])]);
  });

  test('a transaction that has ended leaves no timer, which would refuse the calls that go on', async () => {
    const { placeAll, clock } = await shop();
    await placeAll();
    await expect.poll(() => clock.timersOf(STORE_TIMEOUT_MS), { timeout: 10_000 }).toEqual([]);
  });

  test('if no transaction can begin, they are all refused after one try', async () => {
    const { placeAll, onBegin, begun, runs } = await shop();
    onBegin(() => Promise.reject(new Error('It is down.')));
    expect([new Set(await placeAll()), begun(), runs]).toEqual([new Set(['STORE_UNAVAILABLE']), 1, []]);
  });

  test('while replays are answered with a read, a reused key and an expired record are not', async () => {
    const { ledger, insert, place } = await shop();
    const brief = { ...order('brief'), window: 1 };
    await Promise.all([place('a'), ledger.transaction(brief, insert)]);
    await place('a');
    await expect(ledger.transaction({ ...order('a'), input: 'other' }, insert)).rejects.toMatchObject({
      code: 'KEY_REUSED',
    });
    await expect.poll(async () => (await ledger.transaction(brief, insert)).replayed).toBe(false);
  });

  test('close waits for calls that are still queued', async () => {
    const { ledger, placeAll, placed } = await shop();
    const placing = placeAll();
    await ledger.close();
    expect([await placed(), await placing]).toEqual([KEYS, appliedBut()]);
  });

  test('"shared" is refused with "within", and if it is no flag', async () => {
    const { ledger, insert, sql } = await shop();
    await expect(ledger.transaction({ ...order(), shared: true, within: sql }, insert)).rejects.toThrow(
      'cannot go with',
    );
    await expect(ledger.transaction({ ...order(), shared: 'yes' }, insert)).rejects.toThrow('shared');
  });
});

describeOn(['Postgres', 'postgres.js', 'MySQL'], (kind) => {
  test("a handler's tenant does not reach the next", async () => {
    const { placeAll, adapt } = await openSharedShop(await kind.fresh());
    const [set, get] =
      kind.dialect === 'mysql'
        ? ["SET @tenant = 'a'", 'SELECT CAST(@tenant AS CHAR) AS tenant']
        : [
            "SELECT set_config('app.tenant', 'a', true)",
            "SELECT current_setting('app.tenant', true) AS tenant",
          ];
    const leaks: string[] = [];
    const statuses = await placeAll(async (key, tx) => {
      if ((await adapt(tx).rows(get))[0].tenant) leaks.push(key);
      if (key === 'k01') await adapt(tx).rows(set);
    });
    expect([statuses, leaks]).toEqual([appliedBut(), []]);
  });

  test.for([0, undefined])(
    'a shared COMMIT that gets no reply applies each call once (it lands after %s ms)',
    async (delayMs) => {
      const proxy = await startTcpProxy(await kind.server.createDatabase());
      const { placeAll, placed } = await openSharedShop(connectForTest(proxy.url));
      proxy.cutAt(/COMMIT/, delayMs);
      expect([await placeAll(), await placed()]).toEqual([appliedBut(), KEYS]);
    },
  );

  test.for([
    ['answers', 'applied', 'applied'],
    ['then goes down', 'OUTCOME_UNKNOWN', 'STORE_UNAVAILABLE'],
  ])(
    'a COMMIT of only the first two lands with no reply, and the database %s',
    async ([, ofFirstTwo, ofRest]) => {
      const proxy = await startTcpProxy(await kind.server.createDatabase());
      const { placeAll, placed, clock, onBegin } = await openSharedShop(connectForTest(proxy.url));
      let isDown = false;
      onBegin(async (begin) => {
        if (isDown) throw new Error('It is down.');
        const transaction = await begin();
        const write = transaction.write.bind(transaction);
        transaction.write = async (writes) => {
          const results = await write(writes);
          // These are the claims that show how the lost commit ended.
          const areShowing = results[0] !== true && results.slice(2).every((result) => result === true);
          isDown ||= areShowing && ofRest !== 'applied';
          return results;
        };
        return transaction;
      });
      proxy.cutAt(/COMMIT/, 0);
      const statuses = await placeAll((key) => key === 'k01' && clock.pass(25));
      expect(statuses).toEqual(KEYS.map((_, at) => (at < 2 ? ofFirstTwo : ofRest)));
      expect(await placed()).toEqual(isDown ? KEYS.slice(0, 2) : KEYS);
    },
  );

  test("an unknown outcome shows neither a neighbour's key nor its error", async () => {
    const { place, adapt } = await openSharedShop(await kind.fresh());
    const escape = (key, tx) => key === 'third' && adapt(tx).run('COMMIT').then(timeOut);
    const settled = await Promise.allSettled(['first', 'second', 'third'].map((key) => place(key, escape)));
    expect(settled.map(statusOf)).toEqual(Array(3).fill('OUTCOME_UNKNOWN'));
    const told = ({ message, cause }) => `${message} ${cause ? told(cause) : ''}`;
    expect(settled.map(({ reason }) => told(reason).match(/first|second|third|timed out/g))).toEqual([
      ['first'],
      ['second'],
      ['third', 'timed out'],
    ]);
  });

  test.runIf(kind.dialect === 'postgres')(
    'the limit on lock waits does not stay on the connection',
    async () => {
      const { placeAll, adapt, sql } = await openSharedShop(await kind.fresh({ size: 1 }));
      await sql.run("SET lock_timeout = '7s'");
      await placeAll(
        (key, tx) => key === 'k00' && adapt(tx).run("SET lock_timeout = '2s'"),
        KEYS.slice(0, 2),
      );
      expect(await sql.rows("SELECT current_setting('lock_timeout') AS wait")).toEqual([{ wait: '7s' }]);
    },
  );

  test('after a deadlock, shared transactions take turns for five seconds', async () => {
    const { placeAll, clock, onBegin } = await openSharedShop(await kind.fresh());
    let [open, mostOpen] = [0, 0];
    onBegin(async (begin) => {
      mostOpen = Math.max(mostOpen, ++open);
      const transaction = await begin();
      for (const end of ['commit', 'rollBack']) {
        const ending = transaction[end].bind(transaction);
        transaction[end] = (...args) => ending(...args).finally(() => open--);
      }
      return transaction;
    });
    /** The first handler fails once, so the calls go on in several transactions. */
    const mostOpenAfter = async (error, round) => {
      const errors = [error];
      mostOpen = 0;
      const keys = KEYS.map((key) => key + round);
      expect(await placeAll(() => errors.length > 0 && Promise.reject(errors.pop()), keys)).toEqual(
        appliedBut(),
      );
      return mostOpen;
    };
    const deadlock = kind.dialect === 'mysql' ? { errno: 1213 } : { code: '40P01' };
    expect(await mostOpenAfter(Object.assign(new Error('Deadlock'), deadlock), 'a')).toBe(1);
    clock.pass(5000);
    expect(await mostOpenAfter(new Error('No.'), 'b')).toBe(2);
  });

  test('when a handler ends the transaction, the calls that it had no time for are not in doubt', async () => {
    const { placeAll, adapt, clock } = await openSharedShop(await kind.fresh());
    const statuses = await placeAll(
      (key, tx) => key === 'k00' && (clock.pass(25), adapt(tx).run('ROLLBACK')),
    );
    expect(statuses).toEqual(appliedBut('k00', 'OUTCOME_UNKNOWN'));
  });

  test('after a handler has sent ROLLBACK and gone on, no call that may have written runs again', async () => {
    const { placeAll, placed, adapt, insert } = await openSharedShop(await kind.fresh());
    const escape = async (tx) => {
      await adapt(tx).run('ROLLBACK');
      await insert(tx, order('escaped'));
      await adapt(tx).run('COMMIT');
    };
    const statuses = await placeAll((key, tx) => key === 'k05' && escape(tx));
    await placeAll((key, tx) => key === 'k05' && escape(tx));
    const rows = await placed();
    expect([statuses[5], rows]).toEqual(['OUTCOME_UNKNOWN', [...new Set(rows)]]);
    expect(rows).toEqual(expect.arrayContaining(KEYS.filter((_, at) => statuses[at] === 'applied')));
  });

  test.runIf(kind.dialect === 'postgres')(
    'a handler that waits for a lock does not hold up the others',
    async () => {
      const { ledger, placeAll, placed, sell } = await openSharedShop(await kind.fresh());
      const [locked, release] = [gate(), gate()];
      const holder = ledger.transaction(order('holder'), (tx) =>
        sell(tx, 1).then(() => (locked.open(), release.opened)),
      );
      onTestFinished(() => release.open());
      await locked.opened;
      const placing = placeAll((key, tx) => key === 'k05' && sell(tx, 1));
      await expect.poll(placed).toEqual(without('k05'));
      release.open();
      await holder;
      expect(await placing).toEqual(appliedBut());
    },
  );
});

describeOn(['MySQL'], (kind) => {
  test('a call that a transaction had no time for does not meet its own lock, however late that is released', async () => {
    const db = await kind.fresh();
    db.pool.pool.on('connection', (connection) => {
      const query = connection.query.bind(connection);
      connection.query = (sql, ...rest) =>
        /^SET.*RELEASE_LOCK/.test(sql) ? setTimeout(() => query(sql, ...rest), 100) : query(sql, ...rest);
    });
    const { placeAll, clock } = await openSharedShop(db);
    expect(await placeAll(() => clock.pass(25))).toEqual(appliedBut());
  });
});

test('"shared" on a store with no transactions is refused like any other', async () => {
  const ledger = await openLedger({ store: memoryStore() });
  onTestFinished(() => ledger.close());
  await expect(ledger.transaction({ ...order(), shared: true }, () => 1)).rejects.toThrow('use ledger.run');
});
