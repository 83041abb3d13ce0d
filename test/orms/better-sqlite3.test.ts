import Database from 'better-sqlite3';
import { drizzle } from 'drizzle-orm/better-sqlite3';
import { sqliteTable, text } from 'drizzle-orm/sqlite-core';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { fromSqlite } from '../../src/sql/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { storeContract } from '../../src/testing/index.js';
import { charge, timeOut } from '../support/ledger.js';
import { describeUnless } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { testSharedHandle } from '../support/shared-handle.js';
import { SQLITE_OBSTACLE } from './compiled.js';

async function start() {
  const database = new Database(scratch('app.db')).exec('CREATE TABLE orders (no TEXT)');
  const ledger = await openLedger({ store: sqliteStore(database) });
  onTestFinished(() => ledger.close());
  const insert = (tx) => tx.prepare(`INSERT INTO orders VALUES ('a')`).run().changes;
  return { database, ledger, insert, orders: () => database.prepare('SELECT * FROM orders').all().length };
}

describeUnless(SQLITE_OBSTACLE, 'better-sqlite3', () => {
  test.for(storeContract)('$name', (contract) => {
    const path = scratch('ops.db');
    return contract.run(() => sqliteStore(new Database(path).defaultSafeIntegers()));
  });

  testSharedHandle(Database);

  test("the record follows a transaction that the user began on the store's handle", async () => {
    const { database, ledger, insert, orders } = await start();
    for (const ending of ['ROLLBACK', 'COMMIT', 'COMMIT']) {
      database.exec('BEGIN IMMEDIATE');
      await ledger.transaction({ ...charge, within: fromSqlite(database) }, insert);
      database.exec(ending);
    }
    expect(orders()).toBe(1);
  });

  test('a synchronous transaction, which would commit ahead of the handler, is refused', async () => {
    const { database, ledger, insert, orders } = await start();
    let call;
    database.transaction(
      () => void (call = ledger.transaction({ ...charge, within: fromSqlite(database) }, insert)),
    )();
    await expect(call).rejects.toThrow('in no open transaction');
    expect(orders()).toBe(0);
  });

  test("Drizzle's writes on the handler's tx are part of the ledger's transaction", async () => {
    const { ledger, orders } = await start();
    const insert = async (tx) =>
      void (await drizzle(tx)
        .insert(sqliteTable('orders', { no: text() }))
        .values({ no: 'a' }));
    await expect(ledger.transaction(charge, (tx) => insert(tx).then(timeOut))).rejects.toThrow('timed out');
    for (const replayed of [false, true])
      expect((await ledger.transaction(charge, insert)).replayed).toBe(replayed);
    expect(orders()).toBe(1);
  });
});
