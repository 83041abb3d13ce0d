import { expect, test } from 'vitest';
import { transition } from '../../src/sql/index.js';
import { describeOn } from '../support/databases.js';

describeOn(['SQLite', 'Postgres', 'postgres.js', 'MySQL'], (kind) => {
  async function orders() {
    const db = await kind.fresh();
    await db.sql.run(
      'CREATE TABLE orders (no VARCHAR(9) PRIMARY KEY, status VARCHAR(9), version INTEGER, paid INTEGER)',
    );
    await db.sql.run(`INSERT INTO orders VALUES ('a', 'PENDING', 1, 0), ('b', 'CANCELLED', 1, 0)`);
    const pay = (no, more = {}, on = db.sql) =>
      transition(on, { table: 'orders', key: { no }, from: 'PENDING', to: 'PAID', ...more });
    return { ...db, pay };
  }

  test('it gives each of its five answers, and writes only when it advances', async () => {
    const { pay } = await orders();
    const at = (expected, paid) => ({ version: { expected }, set: { paid } });
    expect(await pay('a', at(7, 1))).toMatchObject({
      type: 'stale-version',
      row: { status: 'PENDING', paid: 0 },
    });
    expect(await pay('a', at(1, 2))).toEqual({ type: 'advanced' });
    expect(await pay('a', at(1, 3))).toEqual({
      type: 'already-done',
      row: { no: 'a', status: 'PAID', version: 2, paid: 2 },
    });
    expect(await pay('b')).toMatchObject({ type: 'illegal-state', row: { status: 'CANCELLED' } });
    for (const no of ['c', "' OR ''='", 0]) expect(await pay(no)).toEqual({ type: 'not-found' });
  });

  test('of racing callers, one advances the row', async () => {
    const { pay } = await orders();
    const types = (await Promise.all(Array.from({ length: 40 }, () => pay('a')))).map(({ type }) => type);
    expect(types.filter((type) => type !== 'already-done')).toEqual(['advanced']);
  });

  test('a move that every retry would repeat is refused', async () => {
    await expect((await orders()).pay('a', { from: ['PENDING', 'PAID'] })).rejects.toThrow(
      'must not hold "to"',
    );
  });

  if (kind.dialect === 'sqlite') return;
  test("it sees another's move that came after its transaction's first read", async () => {
    const { pay, take, adapt } = await orders();
    const client = await take();
    await adapt(client).run('BEGIN');
    await adapt(client).run('SELECT * FROM orders');
    await pay('a');
    const late = await pay('a', {}, adapt(client)).finally(() =>
      adapt(client)
        .run('COMMIT')
        .then(() => client.release()),
    );
    expect(late.type).toBe('already-done');
  });
});
