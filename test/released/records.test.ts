// The released code writes to each database, and the current code then opens it.
import { expect, onTestFinished, test } from 'vitest';
import { applied, notApplied, openLedger } from '../../src/index.js';
import { gate } from '../support/gate.js';
import { all, timeOut } from '../support/ledger.js';
import { importReleased } from '../support/released.js';
import { describeOnStores } from '../support/stores.js';

const VALUE = {
  text: 'a\0語',
  amount: 2n ** 64n,
  at: new Date(5),
  tags: new Set(['x']),
  lines: new Map([[1, Buffer.of(0, 255)]]),
  $odd: [Number.NaN, null, undefined, 1e-7],
};
const request = (key) => ({ kind: 'charge', scope: "Ünï'😀", key, input: { key, ...VALUE } });

describeOnStores((kind) => {
  const isSql = kind.dialect !== 'redis';

  /** Lets the released code `write`, and opens the same storage with the current code, which may run no DDL. */
  async function upgrade(write, options = {}) {
    const db = await kind.fresh();
    const released = await importReleased();
    const makeStore = (await importReleased(`stores/${kind.dialect}/index.js`))[`${kind.dialect}Store`];
    const store = makeStore(kind.dialect === 'sqlite' ? db.url : db.pool, db.options);
    const old = await released.openLedger({ store, lease: '1h', onAlarm() {}, ...options });
    const written = await write(old, { ...released, db });
    const listed = await all(old.list());
    const records = await Promise.all(listed.map(({ id }) => old.get(id)));
    await old.close({ timeout: 1 });

    const ledger = await openLedger({ store: db.store({ migrate: false }), onAlarm() {}, ...options });
    onTestFinished(() => ledger.close());
    const byId = (list) => list.toSorted((a, b) => (a.id < b.id ? -1 : 1));
    expect(byId(await all(ledger.list()))).toEqual(byId(listed));
    expect(await Promise.all(records.map(({ id }) => ledger.get(id)))).toEqual(records);
    return { db, ledger, written };
  }

  test('done records replay, and refuse other input', async () => {
    const values = [VALUE, undefined, 'x'.repeat(200_000), ...Array.from({ length: 100 }, (_, at) => at)];
    const runAll = (ledger, effectOf) =>
      Promise.all(values.map((value, at) => ledger.run(request(String(at)), effectOf(value))));
    const { ledger } = await upgrade((old) => runAll(old, (value) => () => value));
    expect(await runAll(ledger, () => timeOut)).toStrictEqual(
      values.map((value) => ({ value, replayed: true })),
    );
    await expect(ledger.run({ ...request('0'), input: 1 }, timeOut)).rejects.toMatchObject({
      code: 'KEY_REUSED',
    });
  });

  test('unknown and running records do not run again, and a check gets what they saved', async () => {
    const { ledger, written } = await upgrade(async (old) => {
      const started = gate<string>();
      await old.run(request('unknown'), (op) => op.save(VALUE).then(timeOut)).catch(() => {});
      void old.run(request('running'), (op) =>
        op.save('half').then(() => new Promise(() => started.open(op.id))),
      );
      await started.opened;
      return (await old.get(request('unknown'))).attempts[0].attemptId;
    });
    let effects = 0;
    const run = (key) => ledger.run(request(key), () => ++effects);
    await expect(run('unknown')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await expect(run('running')).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    expect(await ledger.get(request('running'))).toMatchObject({ state: 'running', saved: 'half' });
    ledger.check('charge', ({ saved, attemptId }) => applied([saved, attemptId]));
    expect([await run('unknown'), effects]).toEqual([{ value: [VALUE, written], replayed: true }, 0]);
  });

  test('a flow goes on after its finished step, and settles the one that was cut short', async () => {
    const effects = [];
    const checkout = (ledger, ship) =>
      ledger.run({ ...request('flow'), repeatable: true }, async (op) => [
        await op.step('pay', () => (effects.push('pay'), VALUE)),
        await op.step('ship', ship),
      ]);
    const { ledger } = await upgrade((old) => checkout(old, timeOut).catch(() => {}));
    const ship = () => (effects.push('ship'), 'shipped');
    await expect(checkout(ledger, ship)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    ledger.check('charge/ship', notApplied);
    expect([(await checkout(ledger, ship)).value, effects]).toEqual([
      [VALUE, 'shipped'],
      ['pay', 'ship'],
    ]);
  });

  test("an operator's decisions stay in the history", async () => {
    const { ledger, written } = await upgrade(async (old, released) => {
      let id;
      for (const verdict of [released.notApplied(), released.applied(VALUE)]) {
        id = await old.run(request('settled'), timeOut).catch((error) => error.operationId);
        await old.resolve(id, verdict, { by: 'operator', note: 'from the statement' });
      }
      return { id, history: await old.history(id) };
    });
    expect(written.history).toHaveLength(2);
    expect(await ledger.history(written.id)).toEqual(written.history);
    expect(await ledger.run(request('settled'), timeOut)).toEqual({ value: VALUE, replayed: true });
  });

  test('each record keeps its window', async () => {
    const { ledger } = await upgrade(async (old) => {
      for (const window of [1, '1h', 'forever'])
        await old.run({ ...request(String(window)), window }, () => 1);
    });
    await expect.poll(() => ledger.sweep()).toEqual({ removed: 1 });
    expect((await all(ledger.list())).map(({ key }) => key).sort()).toEqual(['1h', 'forever']);
  });

  test.runIf(isSql)('the archive is whole', async () => {
    const write = async (old) => {
      await old.run({ ...request('old'), window: 1 }, () => VALUE);
      await expect.poll(() => old.sweep()).toEqual({ removed: 1 });
      return all(old.list({ archived: true }));
    };
    const { ledger, written } = await upgrade(write, { archive: true });
    expect(await all(ledger.list({ archived: true }))).toEqual(written);
    expect((await ledger.get(written[0].id, { archived: true })).result).toEqual({ value: VALUE });
  });

  test.runIf(isSql)('a transaction replays, and writes nothing more', async () => {
    const place = (ledger, db) =>
      ledger.transaction(request('order'), (tx) =>
        db
          .adapt(tx)
          .run('INSERT INTO orders VALUES (1)')
          .then(() => VALUE),
      );
    const { ledger, db } = await upgrade(async (old, { db }) => {
      await db.sql.run('CREATE TABLE orders (no INTEGER)');
      await place(old, db);
    });
    expect([await place(ledger, db), await db.count('orders')]).toEqual([
      { value: VALUE, replayed: true },
      1,
    ]);
  });
});
