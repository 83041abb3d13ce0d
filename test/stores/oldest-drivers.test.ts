// The lowest version of each SQL driver that package.json allows. redis.test.ts has those of the Redis clients.
import mysql from 'mysql2-lowest/promise';
import pg from 'pg-lowest';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { mysqlStore } from '../../src/stores/mysql/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { storeContract } from '../../src/testing/index.js';
import { describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

function oldestStore(url) {
  const isPostgres = url.startsWith('postgres:');
  const pool = isPostgres ? new pg.Pool({ connectionString: url }) : mysql.createPool({ uri: url });
  onTestFinished(() => pool.end());
  return isPostgres ? postgresStore(pool) : mysqlStore(pool);
}

describeOn(['Postgres', 'MySQL'], (kind) => {
  test.for(storeContract)('$name', async (contract) => {
    const url = await kind.server.createDatabase();
    await contract.run(() => oldestStore(url));
  });

  async function oldestShop() {
    const shop = await openShop(await kind.fresh());
    const ledger = await openLedger({ store: oldestStore(shop.url) });
    onTestFinished(() => ledger.close());
    return { ...shop, ledger };
  }

  test('a transaction rolls back with a throw, and then runs once', async () => {
    const { ledger, insert, orders } = await oldestShop();
    await expect(ledger.transaction(order(), (tx, op) => insert(tx, op).then(timeOut))).rejects.toThrow(
      /^timed out/,
    );
    for (const replayed of [false, true])
      expect(await ledger.transaction(order(), insert)).toEqual({ value: { placed: 'order-1' }, replayed });
    expect(await orders()).toBe(1);
  });

  test('a handler that rolls back, writes and throws is not run again', async () => {
    const { ledger, insert, orders } = await oldestShop();
    const handler = async (tx, op) => {
      await tx.query('ROLLBACK');
      await insert(tx, op);
      if (kind.dialect === 'mysql') await tx.query('COMMIT');
      timeOut();
    };
    for (let call = 0; call < 2; call++)
      await expect(ledger.transaction(order(), handler)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await orders()).toBe(1);
  });
});
