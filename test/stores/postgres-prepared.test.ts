import { expect, test } from 'vitest';
import { connectForTest, describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { openShop, order } from '../transactions/shop.js';

const DEALLOCATE_UNSEEN = "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$";

/** A shop with one connection, which has been busy, and `records` in its table from before. */
async function busyShop(kind, { records = 1500, ...poolOptions } = {}) {
  const shop = await openShop(await kind.fresh({ size: 1, ...poolOptions }));
  await Promise.all(Array.from({ length: records }, (_, at) => shop.ledger.run(order(`old-${at}`), () => 1)));
  for (let at = 0; at < 60; at++) await shop.ledger.transaction(order(`busy-${at}`), shop.insert);
  const executions = async () => {
    const [{ count }] = await shop.sql.rows(
      'SELECT sum(generic_plans + custom_plans) AS count FROM pg_prepared_statements WHERE from_sql',
    );
    return Number(count);
  };
  return { ...shop, executions };
}

describeOn(['Postgres'], (kind) => {
  test('prepared writes run an order once, keep odd keys apart, and roll back with a throw', async () => {
    const { ledger, insert, orders, executions } = await busyShop(kind);
    const before = await executions();
    await expect(ledger.transaction(order(), (tx, op) => insert(tx, op).then(timeOut))).rejects.toThrow(
      'timed out',
    );
    for (const replayed of [false, true]) {
      for (const key of ['order-1', "語'\\", '\\x41', 'A']) {
        expect(await ledger.transaction(order(key), insert)).toEqual({ value: { placed: key }, replayed });
        expect(await ledger.run(order(`run ${key}`), () => key)).toEqual({ value: key, replayed });
        expect(await ledger.get(order(key))).toMatchObject({ key, state: 'done' });
      }
    }
    expect([await orders(), (await executions()) - before]).toEqual([64, 17]);
  });

  test('a duplicate on another connection does not wait for a prepared claim', async () => {
    const { begin, insert, url } = await busyShop(kind);
    const other = await connectForTest(url).open();
    const first = await begin();
    await expect(other.transaction(order(), insert)).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    first.finish();
    await first.result;
  });

  test('a prepared claim commits synchronously where the pool would not', async () => {
    const { ledger } = await busyShop(kind, { options: '-c synchronous_commit=off' });
    const { value } = await ledger.transaction(
      order(),
      async (tx) => (await tx.query('SHOW synchronous_commit')).rows,
    );
    expect(value).toEqual([{ synchronous_commit: 'on' }]);
  });

  test.for([
    ['run', 'DISCARD ALL'],
    ['transaction', 'DISCARD ALL'],
    ['run', DEALLOCATE_UNSEEN],
    ['transaction', DEALLOCATE_UNSEEN],
  ])('%s carries on after %s', async ([method, dropping]) => {
    const { ledger, sql } = await busyShop(kind);
    await sql.run(dropping);
    await ledger[method](order(), () => 'paid');
    expect(await ledger.get(order())).toMatchObject({ state: 'done', result: { value: 'paid' } });
  });

  test('a handler may send DEALLOCATE ALL', async () => {
    const { ledger, insert, orders } = await busyShop(kind);
    await ledger.transaction(order(), (tx, op) => tx.query('DEALLOCATE ALL').then(() => insert(tx, op)));
    expect(await orders()).toBe(61);
  });

  test.for([
    ['ROLLBACK', 'SELECT 1'],
    ['ROLLBACK', 'DISCARD ALL'],
    ['ROLLBACK', DEALLOCATE_UNSEEN],
    ['COMMIT', DEALLOCATE_UNSEEN],
  ])('a handler that sends %s, writes, and sends %s is not run again', async ([ending, last]) => {
    const { ledger, insert, orders } = await busyShop(kind);
    const handler = async (tx, op) => {
      await tx.query(ending);
      await insert(tx, op);
      await tx.query(last);
    };
    const first = await ledger.transaction(order(), handler).catch((error) => error);
    await ledger.transaction(order(), insert).catch(() => {});
    expect([first.code, await orders()]).toEqual([ending === 'COMMIT' ? undefined : 'OUTCOME_UNKNOWN', 61]);
  });

  test('a connection that has lost one statement of the two recovers', async () => {
    const { ledger, insert, orders, sql } = await busyShop(kind);
    const [{ name }] = await sql.rows("SELECT name FROM pg_prepared_statements WHERE name LIKE '%update'");
    await sql.run(`DEALLOCATE ${name}`);
    for (let at = 0; at < 60; at++) await ledger.transaction(order(String(at)), insert);
    expect(await orders()).toBe(120);
  });

  test('an error that the handler swallowed is named, and undoes it all', async () => {
    const { ledger, insert, orders } = await busyShop(kind);
    const handler = (tx, op) => insert(tx, op).then(() => tx.query('SELECT 1 / 0').catch(() => {}));
    await expect(ledger.transaction(order(), handler)).rejects.toThrow('division by zero');
    await ledger.transaction(order(), insert);
    expect(await orders()).toBe(61);
  });

  test.for([
    ['is killed', {}, 'PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10)'],
    ['outlasts query_timeout', { query_timeout: 1500 }, 'PERFORM pg_sleep(2)'],
    ['meets a conflict', {}, 'RAISE serialization_failure'],
  ])('a prepared commit that %s leaves one order', async ([, options, fault]) => {
    const { ledger, insert, orders, sql } = await busyShop(kind, options);
    await sql.run(`CREATE SEQUENCE commits;
      CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN IF nextval('commits') = 1 THEN ${fault}; END IF; RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER fault AFTER INSERT ON orders INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fault()`);
    expect(await ledger.transaction(order(), insert)).toMatchObject({ replayed: false });
    expect(await orders()).toBe(61);
  });

  test('a connection whose prepared result got no answer is not used again', async () => {
    const { ledger, sql } = await busyShop(kind, { query_timeout: 1500 });
    await sql.run(`CREATE SEQUENCE updates;
      CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN IF nextval('updates') = 1 THEN PERFORM pg_sleep(2); END IF; RETURN NEW; END $$;
      CREATE TRIGGER stall BEFORE UPDATE ON retrysafe_operations FOR EACH ROW EXECUTE FUNCTION stall()`);
    const backend = () => sql.rows('SELECT pg_backend_pid()');
    const before = await backend();
    expect((await ledger.run(order(), () => 'paid')).value).toBe('paid');
    expect(await backend()).not.toEqual(before);
  });

  test('a pool in binary mode is refused', async () => {
    const { open } = await kind.fresh({ binary: true });
    await expect(open()).rejects.toThrow('"binary"');
  });

  test('a busy pool in pipeline mode runs an order once', async () => {
    const { ledger, insert } = await busyShop(kind, { pipeline: true });
    for (const replayed of [false, true])
      expect(await ledger.transaction(order(), insert)).toEqual({ value: { placed: 'order-1' }, replayed });
  });

  test('a tracer that adds a comment to each unnamed query leaves prepared writes whole', async () => {
    const { ledger, insert, orders, take } = await busyShop(kind);
    const client = await take();
    const query = client.query.bind(client);
    // A stand-in for OpenTelemetry's addSqlCommenterCommentToQueries, which copies the query in this way.
    client.query = (first, ...rest) =>
      query(first.text && !first.name ? { ...first, text: `${first.text} /* trace */` } : first, ...rest);
    client.release();
    await ledger.transaction(order(), insert);
    expect(await orders()).toBe(61);
  });

  test('a second store on the connection uses the same statements', async () => {
    const { open, insert, executions } = await busyShop(kind);
    const [second, before] = [await open(), await executions()];
    for (let at = 0; at < 60; at++) await second.transaction(order(String(at)), insert);
    expect(await executions()).toBeGreaterThan(before);
  });

  test('nothing is prepared while a plan might scan the table', async () => {
    expect(await (await busyShop(kind, { records: 0 })).executions()).toBe(0);
  });
});

describeOn(['PgBouncer'], (kind) => {
  test('nothing is prepared behind a pooler', async () => {
    const { orders, executions } = await busyShop(kind);
    expect([await orders(), await executions()]).toEqual([60, 0]);
  });
});
