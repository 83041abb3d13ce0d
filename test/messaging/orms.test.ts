import { expect, onTestFinished, test } from 'vitest';
import { clientsOn } from '../orms/clients.js';
import { SQLITE_OBSTACLE } from '../orms/compiled.js';
import { describeOn } from '../support/databases.js';
import { timeOut } from '../support/ledger.js';
import { describeUnless } from '../support/programs.js';
import { event, message, openShop, typesOf } from './shop.js';

describeOn(['SQLite', 'Postgres', 'postgres.js', 'MySQL'], (kind) => {
  for (const [name, connect] of clientsOn(kind)) {
    describeUnless(kind.dialect === 'sqlite' && SQLITE_OBSTACLE, name, () => {
      test("a handler's writes and events commit with its message, in the ORM's transaction", async () => {
        const shop = await openShop(kind);
        await shop.db.sql.run('CREATE TABLE orders (no VARCHAR(100))');
        const orm = await connect(kind.dialect, shop.db);
        onTestFinished(() => orm.end());
        const { outbox, relay, unsent } = await shop.outbox();
        const inbox = shop.inbox({
          attempts: 1,
          transaction: (work) => orm.transaction((tx) => work(orm.adapt(tx))),
        });
        const handler = async (tx, { id }) => {
          await orm.insert(tx, id);
          await outbox.enqueue(orm.adapt(tx), [
            { ...event(id), payload: "語'?" },
            { ...event(id), payload: Buffer.of(0, 63) },
          ]);
          if (id === 'a2') throw new Error('no stock');
        };
        expect(typesOf(await inbox.handleBatch(['a1', 'a2', 'a3'].map(message), handler))).toEqual([
          'handled',
          'parked',
          'handled',
        ]);
        expect(await inbox.handle(message('a3'), handler)).toEqual({ type: 'duplicate' });
        await expect(async () => outbox.enqueue(orm.adapt(orm.root), event('x1'))).rejects.toThrow(
          /no open transaction/,
        );

        const sent = [];
        relay(async ({ id, body }) => sent.push(`${id} ${body.toString()}`));
        await expect.poll(unsent).toBe(0);
        expect(sent).toEqual(['a1', 'a3'].flatMap((id) => [`${id} "語'?"`, `${id} \0?`]));
        expect(await shop.db.count('orders')).toBe(2);
      });

      test('an opener may roll back and call its work again', async () => {
        const shop = await openShop(kind);
        await shop.db.sql.run('CREATE TABLE orders (no VARCHAR(100))');
        const orm = await connect(kind.dialect, shop.db);
        onTestFinished(() => orm.end());
        const transaction = (work) =>
          orm
            .transaction((tx) => work(orm.adapt(tx)).then(timeOut))
            .catch(() => orm.transaction((tx) => work(orm.adapt(tx))));
        const outcome = await shop
          .inbox({ transaction })
          .handle(message('a1'), (tx, { id }) => orm.insert(tx, id));
        expect([outcome.type, await shop.db.count('orders')]).toEqual(['handled', 1]);
      });
    });
  }
});
