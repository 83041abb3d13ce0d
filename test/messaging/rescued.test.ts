import { expect, test } from 'vitest';
import { describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { message, openShop, typesOf } from './shop.js';

const nearLimit = (...ids) => ids.map((id) => ({ ...message(id), nearLimit: true }));

describeOn(['SQLite'], (kind) => {
  test('a message that was taken off its broker keeps its attempts, and holds back its key', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const own = inbox({ attempts: 3 });
    const tries = { a1: 0, a2: 0, b1: 0, c1: 0 };
    const handler = (tx, each) => {
      if (++tries[each.id] < { a1: 3, c1: Infinity }[each.id]) throw new Error('not now');
      return credit(tx, each);
    };
    await own.handleBatch(nearLimit('a1', 'a2', 'b1', 'c1'), handler);
    await expect
      .poll(() => own.runReplays(handler).then(() => all(own.parked.list({ replaying: true }))))
      .toEqual([]);
    expect([await credits(), tries]).toEqual([['b1', 'a1', 'a2'], { a1: 3, a2: 1, b1: 1, c1: 3 }]);

    const [parked] = await all(own.parked.list());
    await own.parked.replay(parked.id);
    expect([parked.message, typesOf(await own.runReplays(handler))]).toEqual([message('c1'), ['parked']]);
  });

  test('it pauses between its attempts', async () => {
    const own = (await openShop(kind)).inbox({ backoff: { first: '1h', max: '1h' } });
    const failing = () => Promise.reject(new Error('not now'));
    await own.handleBatch(nearLimit('a1', 'a2'), failing);
    expect([typesOf(await own.runReplays(failing)), await own.runReplays(failing)]).toEqual([['failed'], []]);
  });

  test('a second consumer does not overtake the one that the first has in hand', async () => {
    const { inbox } = await openShop(kind);
    const [first, second, begun, proceed, done] = [inbox(), inbox(), gate(), gate(), []];
    const effect = async (_, { id }) => {
      if (id === 'a1') await (begun.open() ?? proceed.opened);
      done.push(id);
    };
    await first.handleBatch(nearLimit('a1', 'a2'), { effect });
    const running = first.runReplays({ effect });
    await begun.opened;
    await second.runReplays({ effect });
    proceed.open();
    await running;
    expect(done).toEqual(['a1', 'a2']);
  });

  test.for(['key', 'topic', 'type'])(
    'a message that differs from a crashing one only in its %s is not taken for it',
    async (member) => {
      const { db, inbox, credit, credits } = await openShop(kind);
      const own = inbox({ id: (each) => each[member] });
      const [culprit, innocent] = ['a', 'b'].map((name) => ({ [member]: name, body: Buffer.from('{}') }));
      // Leaves the mark as four crashes would.
      let mark;
      await own.handle(culprit, async (tx) => {
        [mark] = await db.adapt(tx).rows('SELECT id FROM retrysafe_inbox');
      });
      await db.sql.run("INSERT INTO retrysafe_inbox VALUES (?, 'balance', 'failing', 4, 0, '', NULL, NULL)", [
        mark.id,
      ]);
      expect(typesOf(await own.handleBatch([culprit, innocent], credit))).toEqual(['parked', 'handled']);
      expect(await credits()).toEqual(['b']);
    },
  );
});
