/** On SQLite, calls share commits unasked, so they must not be able to tell. */
import { expect, test } from 'vitest';
import { describeOn } from '../support/databases.js';
import { all, timeOut } from '../support/ledger.js';
import { appliedBut, KEYS, openSharedShop, without } from './shared-shop.js';
import { order } from './shop.js';

describeOn(['SQLite'], (kind) => {
  const shop = async () => openSharedShop(await kind.fresh());

  test.for(
    ['COMMIT', 'ROLLBACK', 'ROLLBACK; BEGIN', 'COMMIT; BEGIN'].flatMap((sql) => [
      [sql, 'throws'],
      [sql, 'returns'],
    ]),
  )('a handler that sends %s and %s fails no other', async ([sql, end]) => {
    const { ledger, placeAll, placed } = await shop();
    const statuses = await placeAll(
      (key, tx) => key === 'k01' && (tx.exec(sql), end === 'throws' && timeOut()),
    );
    expect(statuses).toEqual(appliedBut('k01', 'OUTCOME_UNKNOWN'));
    expect(await placed()).toEqual(sql.startsWith('COMMIT') ? KEYS : without('k01'));
    expect((await all(ledger.list({ state: 'done' }))).length).toBe(KEYS.length - 1);
  });

  test("a statement that is kept cannot write in a neighbour's turn, with which it could vanish", async () => {
    const { placeAll, placed } = await shop();
    let kept;
    const statuses = await placeAll((_key, tx) => {
      if (kept) expect(() => kept.run()).toThrow('readonly');
      kept = tx.prepare(`INSERT INTO orders VALUES ('stray')`);
    });
    expect([statuses, await placed()]).toEqual([appliedBut(), KEYS]);
  });

  test('a handler that meets a lock is tried again, as it would be alone', async () => {
    const { placeAll } = await shop();
    const errors = [Object.assign(new Error('It is locked.'), { code: 'SQLITE_BUSY' })];
    expect(await placeAll(() => errors.length > 0 && Promise.reject(errors.pop()))).toEqual(appliedBut());
  });

  test('the read for a likely replay may fail, and is not made from within a transaction', async () => {
    const { ledger, place, insert, read, sql } = await shop();
    for (const key of ['a', 'a']) await place(key);
    read.mockClear();
    await sql.run('BEGIN IMMEDIATE');
    await ledger.transaction({ ...order('b'), within: sql }, insert);
    await sql.run('COMMIT');
    expect(read).not.toHaveBeenCalled();
    read.mockRejectedValueOnce(new Error('No.'));
    expect([(await place('c')).replayed, read.mock.calls.length]).toEqual([false, 1]);
  });

  test('a handler shares after four quick calls, or a hundred after a slow one, unless "shared" is false', async () => {
    const { ledger, begun, clock } = await shop();
    let [next, takesMs] = [0, 0];
    const transactionsFor = async (calls, options?) => {
      const before = begun();
      const call = () =>
        ledger.transaction({ ...order(`o${next++}`), ...options }, () => clock.pass(takesMs));
      await Promise.all(Array.from({ length: calls }, call));
      return begun() - before;
    };
    expect([await transactionsFor(12), await transactionsFor(12)]).toEqual([4 + 1, 1]);
    expect(await transactionsFor(12, { shared: false })).toBe(12);
    expect(await transactionsFor(12, { kind: 'other' })).toBe(4 + 1);
    takesMs = 5;
    await transactionsFor(1);
    takesMs = 0;
    expect(await transactionsFor(112)).toBe(100 + 1);
  });

  test('calls keep their order when a transaction has no time for them all', async () => {
    const { placeAll, runs, clock } = await shop();
    await placeAll((key) => key < 'k02' && clock.pass(25));
    expect(runs).toEqual(KEYS);
  });

  test('a quick call does not wait for a slow one behind it, and calls keep their order', async () => {
    const { ledger, insert, sql } = await shop();
    for (const key of KEYS) await ledger.transaction(order(key), insert);
    const quick = ledger.transaction(order('x'), insert);
    const slow = ledger.transaction(order('y'), (tx, op) => quick.then(() => insert(tx, op)));
    await Promise.all([slow, ledger.transaction(order('z'), insert)]);
    const rows = await sql.rows('SELECT no FROM orders ORDER BY rowid');
    expect(rows.map(({ no }) => no)).toEqual([...KEYS, 'x', 'y', 'z']);
  });
});
