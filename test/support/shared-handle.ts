import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { gate } from './gate.js';
import { charge, timeOut } from './ledger.js';
import { scratch } from './scratch.js';

/** The tests of a SQLite handle that the app shares with the store, for one driver's `Database`. */
export function testSharedHandle(Database) {
  async function start(path = scratch('app.db')) {
    const database = new Database(path);
    database.exec('CREATE TABLE orders (no TEXT); CREATE TABLE visits (page TEXT)');
    const ledger = await openLedger({ store: sqliteStore(database) });
    onTestFinished(() => ledger.close());
    const count = (table) => database.prepare(`SELECT * FROM ${table}`).all().length;
    return { database, ledger, count };
  }

  const VISIT = `INSERT INTO visits VALUES ('home')`;

  test.for([
    ['exec', (database) => () => database.exec(VISIT)],
    ['a new statement', (database) => () => database.prepare(VISIT).run()],
    [
      'a statement from before',
      (database, early = database.prepare(VISIT)) =>
        () =>
          early.run(),
    ],
    ['a statement that returns rows', (database) => () => database.prepare(`${VISIT} RETURNING *`).all()],
  ])(
    "another request's write by %s is refused during a transaction, and works after it",
    async ([, prepare]) => {
      for (const path of [scratch('app.db'), ':memory:']) {
        const { database, ledger, count } = await start(path);
        const [visit, written, finished] = [prepare(database), gate(), gate()];
        const call = ledger.transaction(charge, async (tx) => {
          tx.prepare(`INSERT INTO orders VALUES ('a')`).run();
          written.open();
          await finished.opened.then(timeOut);
        });
        await written.opened;
        expect(visit).toThrow('readonly');
        expect(count('visits')).toBe(0);
        finished.open();
        await expect(call).rejects.toThrow('timed out');
        visit();
        expect([count('orders'), count('visits')]).toEqual([0, 1]);
      }
    },
  );

  test('no write that was acknowledged vanishes, at whichever microtask it comes', async () => {
    const { database, ledger, count } = await start();
    let [acknowledged, isOver] = [0, false];
    const call = ledger.transaction(charge, async (tx) => void tx.exec(`INSERT INTO orders VALUES ('a')`));
    const failing = ledger.transaction({ ...charge, key: 'other' }, timeOut);
    void Promise.allSettled([call, failing]).then(() => (isOver = true));
    for (let tick = 1; !isOver && tick < 100_000; tick++) {
      try {
        database.exec(VISIT);
        acknowledged++;
      } catch {}
      await (tick % 200 ? undefined : new Promise(setImmediate));
    }
    expect([isOver, count('visits')]).toEqual([true, acknowledged]);
  });

  test("a handler writes in each of the driver's ways, and its statement cannot join a later transaction", async () => {
    const { ledger, count } = await start();
    const insert = `INSERT INTO orders VALUES (?) RETURNING no`;
    let kept;
    const { value } = await ledger.transaction(charge, async (tx) => {
      kept = tx.prepare(`INSERT INTO orders VALUES ('a')`);
      await kept.run();
      tx.exec(`INSERT INTO orders VALUES ('b')`);
      const rows = [
        tx.prepare(insert).get('c'),
        ...tx.prepare(insert).all('d'),
        ...tx.prepare(insert).iterate('e'),
      ];
      for (const _ of tx.prepare('SELECT * FROM orders').iterate()) tx.prepare('SELECT 1').get();
      return rows.map(({ no }) => no);
    });
    await expect(ledger.transaction({ ...charge, key: 'later' }, () => kept.run())).rejects.toThrow(
      'readonly',
    );
    expect([value, count('orders')]).toEqual([['c', 'd', 'e'], 5]);
  });
}
