import { expect, test } from 'vitest';
import { startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { describeOn } from '../support/databases.js';
import { describeShop, startShop } from './shops.js';

const SHOPS = {
  Django: {
    file: 'examples/deploy/receipts.py',
    // An error handler turns `handled` into a redirect, so its status does not show the failure.
    failures: { handled: 302 },
  },
  PHP: { file: 'examples/deploy/receipts.php', failures: { exit: 500, fatal: 500, flush: 500 } },
};

describeOn(['Postgres', 'SQLite'], (kind) => {
  async function open(name, env?) {
    const db = await kind.fresh();
    const shop = await startShop(name, db, env);
    return {
      ...shop,
      db,
      /** Straight to the app. The attempt's id is also the order's reference. */
      attempt: (id: string, path: string) =>
        send(shop.url, { path, body: id, headers: { 'retrysafe-attempt-id': id } }),
      async receipts() {
        const rows = await db.sql.rows('SELECT * FROM retrysafe_receipts ORDER BY attempt_id');
        return rows.map((row) => ({ ...row, applied: Boolean(row.applied) }));
      },
    };
  }

  for (const [name, { file, failures }] of Object.entries(SHOPS))
    describeShop(name, () => {
      test(`${file} commits an order, its receipt and its response together, or none of them`, async () => {
        const shop = await open(name);
        const all = { throw: 500, 422: 422, 500: 500, 'give-up': 500, ...failures };
        if (kind.dialect === 'postgres') all.swallow = 500;
        for (const [then, status] of Object.entries(all)) {
          const path = `/in-commit?then=${then}`;
          const [keyed, unkeyed] = [await shop.attempt(then, path), await send(shop.url, { path })];
          expect([then, keyed.status, unkeyed.status]).toEqual([then, status, status]);
        }
        expect([await shop.orders(), await shop.receipts()]).toEqual([[], []]);

        const placed = await shop.attempt('a1', '/in-commit');
        const binary = await shop.attempt('a2', '/in-commit?then=binary');
        expect([placed.status, binary.status, [...binary.bytes]]).toEqual([201, 201, [255, 0]]);
        expect((await shop.attempt('a3', '/in-commit?then=stream')).text).toMatch(/. and more$/);
        expect(await shop.orders()).toEqual(['a1', 'a2', 'a3']);
        const receipts = await shop.receipts();
        expect(receipts).toMatchObject([
          { attempt_id: 'a1', applied: true, status: 201, body: placed.text },
          { attempt_id: 'a2', applied: true, status: null, body: null },
          { attempt_id: 'a3', applied: true, status: null, body: null },
        ]);
        expect(receipts[0].headers).not.toContain('secret');
      });

      test('a receipt on arrival outlasts a failure, a refused one stops the handler, and no id needs none', async () => {
        const shop = await open(name);
        expect((await shop.attempt('a1', '/on-arrival?then=throw')).status).toBe(500);
        expect(await shop.receipts()).toMatchObject([{ attempt_id: 'a1', applied: false, status: null }]);

        const paths = ['/on-arrival', '/in-commit'];
        for (const path of paths) {
          // `silent` turns PDO's exceptions off.
          for (const query of ['', '?then=silent'])
            expect((await shop.attempt('a1', path + query)).status).toBe(503);
          expect((await send(shop.url, { path, body: path })).status).toBe(201);
        }
        expect(await shop.receipts()).toMatchObject([{ attempt_id: 'a1', applied: false, status: null }]);

        await shop.db.sql.run('DROP TABLE retrysafe_receipts');
        for (const path of paths) expect((await shop.attempt('a2', path)).status).toBe(503);
        expect(await shop.orders()).toEqual(['/in-commit', '/on-arrival', 'a1']);
      });

      test('the gateway settles failures by these receipts', async () => {
        const shop = await open(name);
        const gateway = await startGateway(shop.url, ['--receipts', shop.db.url, '--check-every', '1h']);
        const order = (key, path) => send(gateway.url, { key, path, body: `${key} é` });
        const placed = await order('k1', '/in-commit');
        await order('k2', '/on-arrival');

        expect((await order('k3', '/in-commit?then=throw')).outcome).toBe('not-applied');
        expect((await order('k3', '/in-commit')).status).toBe(201);

        const rescued = await order('k4', '/in-commit?then=fail-after-commit');
        expect([rescued.status, rescued.text]).toEqual([201, placed.text.replace('k1', 'k4')]);
        expect(rescued.headers).toMatchObject({ 'content-type': 'application/json', location: '/orders/1' });

        for (const _ of [1, 2]) expect((await order('k5', '/on-arrival?then=throw')).outcome).toBe('unknown');
        expect(await shop.orders()).toEqual(['k1 é', 'k2 é', 'k3 é', 'k4 é', 'k5 é']);
      });

      if (name !== 'Django') return;
      test('both forms hold under ATOMIC_REQUESTS, and with a response that renders late', async () => {
        const shop = await open(name, { ATOMIC_REQUESTS: '1' });
        const statuses = [];
        for (const [id, path] of Object.entries({
          a1: '/on-arrival?then=throw',
          a2: '/in-commit?then=500',
          a3: '/in-commit?then=template',
          a4: '/half-decorated',
        }))
          statuses.push((await shop.attempt(id, path)).status);
        expect([statuses, await shop.orders()]).toEqual([[500, 500, 201, 500], ['a3']]);
        expect(await shop.receipts()).toMatchObject([
          { attempt_id: 'a1', applied: false },
          { attempt_id: 'a3', applied: true, body: '1 placed' },
          { attempt_id: 'a4', applied: false },
        ]);
      });
    });
});
