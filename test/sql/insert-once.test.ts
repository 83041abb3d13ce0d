import { expect, test } from 'vitest';
import { insertOnce } from '../../src/sql/index.js';
import { describeOn } from '../support/databases.js';

describeOn(['SQLite', 'Postgres', 'postgres.js', 'postgres.js 3', 'MySQL'], (kind) => {
  async function payments() {
    const db = await kind.fresh();
    await db.sql.run('CREATE TABLE payers (id INTEGER PRIMARY KEY)');
    await db.sql.run('INSERT INTO payers VALUES (1)');
    await db.sql.run(`CREATE TABLE payments (ref VARCHAR(12) NOT NULL UNIQUE, receipt VARCHAR(12) UNIQUE, payer INTEGER,
      amount DECIMAL(12, 2), memo VARCHAR(40), details JSON, FOREIGN KEY (payer) REFERENCES payers (id))`);
    const pay = (ref, values, more = {}, on = db.sql) =>
      insertOnce(on, { table: 'payments', key: { ref }, values, ...more });
    return { ...db, pay, rows: () => db.count('payments') };
  }

  test('it tells inserted, duplicate and conflict apart, and gives the row', async () => {
    const { pay, rows } = await payments();
    const values = { amount: '12.50', memo: 'rent', payer: null, details: { lines: [1, 2] } };
    expect(await pay('a', values)).toMatchObject({ type: 'inserted', row: { ref: 'a', memo: 'rent' } });
    expect(await pay('a', { ...values, amount: 12.5 })).toMatchObject({
      type: 'duplicate',
      row: { memo: 'rent' },
    });
    for (const change of [
      { amount: '12.51' },
      { memo: 'Rent' },
      { memo: 'rent ' },
      { memo: null },
      { payer: 1 },
      { details: {} },
    ]) {
      expect(await pay('a', { ...values, ...change })).toMatchObject({
        type: 'conflict',
        row: { memo: 'rent' },
      });
    }
    expect((await pay('a', { ...values, memo: 'later' }, { ignore: ['memo'] })).type).toBe('duplicate');
    expect(await rows()).toBe(1);
  });

  test('a value that its column rounds or pads is still the same on a retry', async () => {
    const { sql } = await kind.fresh();
    const moment = kind.dialect === 'mysql' ? 'DATETIME' : 'TIMESTAMP(0)';
    await sql.run(
      `CREATE TABLE fees (ref CHAR(9) PRIMARY KEY, code CHAR(5), fee DECIMAL(10, 2), rate FLOAT, paid ${moment})`,
    );
    const values = { code: 'EUR', fee: 0.1 + 0.2, rate: 0.1, paid: new Date(1_700_000_000_678) };
    const insert = async (change) =>
      (await insertOnce(sql, { table: 'fees', key: { ref: 'a' }, values: { ...values, ...change } })).type;
    expect([await insert(), await insert(), await insert({ fee: 0.31 })]).toEqual([
      'inserted',
      'duplicate',
      'conflict',
    ]);
  });

  test('of racing callers, one inserts each key', async () => {
    const { pay, rows } = await payments();
    const results = await Promise.all(
      Array.from({ length: 200 }, (_, at) => pay(`r${at >> 3}`, { amount: 1, receipt: `r${at >> 3}` })),
    );
    expect([results.filter(({ type }) => type === 'duplicate').length, await rows()]).toEqual([175, 25]);
  });

  test('a violation of another index or of a foreign key is not hidden', async () => {
    const { pay, rows } = await payments();
    await pay('a', { receipt: '1' });
    await expect(pay('b', { receipt: '1' })).rejects.toThrow(/unique|duplicate/i);
    await expect(pay('c', { payer: 2 })).rejects.toThrow(/foreign key/i);
    expect(await rows()).toBe(1);
  });

  test('a key that the index takes for another is never called its duplicate', async () => {
    const { pay } = await payments();
    await pay('a', {});
    expect((await pay('A', {})).type).toBe(kind.dialect === 'mysql' ? 'conflict' : 'inserted');
  });

  test('a table that lacks the index, and a null key, are refused', async () => {
    const { pay, rows } = await payments();
    for (const key of [{ memo: 'a' }, { ref: 'a', memo: 'a' }]) {
      await expect(pay('a', { ref: 'a' }, { key })).rejects.toThrow('has no unique index on exactly');
    }
    await expect(pay(undefined, {})).rejects.toThrow('"ref" is undefined');
    expect(await rows()).toBe(0);
  });

  test('an index that stops being unique between two calls is missed at once', async () => {
    const { sql, pay, count } = await payments();
    await sql.run('CREATE TABLE refunds (ref VARCHAR(12))');
    await sql.run('CREATE UNIQUE INDEX one_each ON refunds (ref)');
    const refund = () => pay('a', {}, { table: 'refunds' });
    await refund();
    await sql.run(`DROP INDEX one_each ${kind.dialect === 'mysql' ? 'ON refunds' : ''}`);
    await sql.run('CREATE INDEX one_each ON refunds (ref)');
    await expect(refund()).rejects.toThrow('has no unique index on exactly');
    expect(await count('refunds')).toBe(1);
  });

  test.runIf(kind.dialect === 'mysql')('a key that a lax SQL mode cuts short is reported', async () => {
    const { pay, open, adapt, rows } = await payments();
    const call = (await open()).transaction({ kind: 'k', key: 'k' }, async (tx) => {
      await adapt(tx).run("SET sql_mode = ''");
      await pay('longer than its column', {}, {}, adapt(tx));
    });
    await expect(call).rejects.toThrow('did not keep the key as given');
    expect(await rows()).toBe(0);
  });

  test('a duplicate leaves its transaction usable', async () => {
    const { pay, rows, open, adapt } = await payments();
    await pay('a', {});
    const both = async (tx) => [
      (await pay('a', {}, {}, adapt(tx))).type,
      (await pay('b', {}, {}, adapt(tx))).type,
    ];
    expect((await (await open()).transaction({ kind: 'k', key: 'k' }, both)).value).toEqual([
      'duplicate',
      'inserted',
    ]);
    expect(await rows()).toBe(2);
  });

  test('names and values stay text', async () => {
    const { sql, pay, rows } = await payments();
    const [name, spelled] = kind.dialect === 'postgres' ? ['a"; --', '"a""; --"'] : ['a`; --', '`a``; --`'];
    await sql.run(`ALTER TABLE payments ADD ${spelled} VARCHAR(40)`);
    const value = "'); DROP TABLE payments; -- ? $1";
    expect((await pay('a', { [name]: value })).row[name]).toBe(value);
    expect(await rows()).toBe(1);
  });
});
