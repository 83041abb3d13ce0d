import { expect } from 'vitest';
import { startApi } from './api.js';
import { cli, startGateway } from './cli.js';
import { send } from './client.js';

const fail = (response) => response.writeHead(500).end('failed');

/**
 * An app on a real database. Its handlers are made of the steps in `shop.steps`, and tests swap `shop.next` as they go. A
 * step that throws, as a refused receipt does, makes the answer a 500.
 */
export async function startShop(db, flags = [], options = {}) {
  await db.sql.run('CREATE TABLE orders (ref varchar(40))');
  expect(await cli('migrate', '--store', db.url, '--part', 'receipts')).toMatchObject({ code: 0 });
  const steps = {
    arrive: ({ attemptId }) =>
      shop.db.sql.run('INSERT INTO retrysafe_receipts (attempt_id) VALUES (?)', [attemptId]),
    order: ({ key }) => shop.db.sql.run('INSERT INTO orders VALUES (?)', [key]),
    /** The order and its receipt in one commit, with `columns` besides. `beforeCommit` may wait, or throw. */
    commit:
      (columns = {}, beforeCommit = async () => {}) =>
      async ({ attemptId, key }) => {
        const client = await shop.db.take();
        const sql = shop.db.adapt(client);
        const names = ['attempt_id', ...Object.keys(columns)];
        try {
          await sql.run('BEGIN');
          await sql.run(
            `INSERT INTO retrysafe_receipts (applied, ${names.join()}) VALUES (true, ${names.map(() => '?').join()})`,
            [attemptId, ...Object.values(columns)],
          );
          await sql.run('INSERT INTO orders VALUES (?)', [key]);
          await beforeCommit();
          await sql.run('COMMIT');
        } catch (error) {
          await sql.run('ROLLBACK');
          throw error;
        } finally {
          client.release();
        }
      },
    crash: () => Promise.reject(new Error('a bug')),
    hangUp: ({ response }) => response.destroy(),
  };
  const api = await startApi(async (response, _count, { headers }) => {
    const call = { response, attemptId: headers['retrysafe-attempt-id'], key: headers['idempotency-key'] };
    try {
      for (const step of shop.next) await step(call);
      response.writeHead(201).end('placed');
    } catch {
      fail(response);
    }
  });
  // A background check could settle a request just before its own check does, so a test that wants them asks for them.
  const start = (own = flags, more = {}) =>
    startGateway(api.url, ['--receipts', shop.db.url, '--check-every', '1h', ...own], {
      ...options,
      ...more,
    });
  const shop = {
    db,
    api,
    steps,
    start,
    next: [],
    gateway: undefined,
    /** Sends a request whose handler is made of `next`. */
    post(key, next, more = {}) {
      shop.next = next;
      return send(shop.gateway.url, { key, ...more });
    },
    ordersOf: async (key) => (await shop.db.sql.rows('SELECT ref FROM orders WHERE ref = ?', [key])).length,
    alarms: () => shop.gateway.logs().flatMap(({ alarm }) => alarm ?? []),
  };
  shop.gateway = await start();
  return shop;
}
