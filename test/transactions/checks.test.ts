import { describe, expect, test } from 'vitest';
import { applied, notApplied, unknown } from '../../src/index.js';
import { describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { openShop, order } from './shop.js';

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  describe.for(['its own', "the user's"])('a transaction that meets an unknown record, in %s', (whose) => {
    async function afterTimeout(verdict) {
      const shop = await openShop(await kind.fresh());
      const { ledger, insert } = shop;
      await ledger.run(order(), timeOut).catch(() => {});
      const asked = [];
      ledger.check('order', ({ key }) => asked.push(key) && verdict);
      async function place() {
        if (whose === 'its own') return ledger.transaction(order(), insert);
        const client = await shop.take();
        const within = shop.adapt(client);
        await within.run('BEGIN');
        try {
          return await ledger.transaction({ ...order(), within }, insert);
        } finally {
          await within.run('COMMIT');
          client.release();
        }
      }
      return { ...shop, asked, place };
    }

    test('runs once when the check says that it was not applied', async () => {
      const { place, orders, asked } = await afterTimeout(notApplied());
      expect([(await place()).replayed, (await place()).replayed]).toEqual([false, true]);
      expect([await orders(), asked]).toEqual([1, ['order-1']]);
    });

    test('gives what the check has found, and keeps it', async () => {
      const { place, orders, asked } = await afterTimeout(applied('found'));
      expect([await place(), await place()]).toEqual(Array(2).fill({ value: 'found', replayed: true }));
      expect([await orders(), asked]).toEqual([0, ['order-1']]);
    });

    test('asks once, and runs nothing, when the check has no proof', async () => {
      const { place, orders, asked } = await afterTimeout(unknown());
      await expect(place()).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      expect([await orders(), asked]).toEqual([0, ['order-1']]);
    });
  });
});
