import { expect, test } from 'vitest';
import { connectForTest, describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { message, numbered, openShop, typesOf } from './shop.js';

const INNOCENT = numbered('a', 100).toSpliced(49, 1);
const WAYS = {
  SQLite: ['handle', 'decode'],
  Postgres: ['consume', 'handle, all at once'],
  MySQL: ['handleBatch', 'inBulk'],
};

/** Starts the consumer until it ends by itself. */
async function crashesOf(how, db, options = { attempts: 1 }) {
  for (let crashes = 0; crashes < 12; crashes++) {
    const { code, stderr } = await launchScript('test/messaging/crasher.ts', [
      how,
      db.url,
      JSON.stringify(options),
    ]).exited;
    expect(stderr).toBe('');
    if (code === 0) return crashes;
  }
  throw new Error('It never got through.');
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test.for(WAYS[kind.name])(
    'a message that kills its process is parked, and the rest are handled: %s',
    async (how) => {
      const { db, inbox, credits } = await openShop(kind);
      // One attempt makes for fewer restarts than the default.
      const limit = how === 'consume' ? 4 : 2;
      const crashes = await crashesOf(how, db, limit === 4 ? {} : undefined);
      const written = await credits();
      if (how.includes('at once')) expect(written.sort()).toEqual(INNOCENT.toSorted());
      else expect([crashes, written]).toEqual([limit, INNOCENT]);
      expect(await all(inbox().parked.list())).toMatchObject([
        {
          messageId: 'a50!',
          attempts: limit,
          error: expect.stringContaining(`process ended ${limit} times`),
        },
      ]);
      expect(await db.count('retrysafe_inbox')).toBe(1);
    },
  );

  test('copies that overlap are not taken for crashes', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    const [own, begun, proceed] = [inbox({ attempts: 1 }), gate(), gate()];
    const slow = (tx, each) => begun.open() ?? proceed.opened.then(() => credit(tx, each));
    const first = numbered('a', 4).map(() => own.handle(message('a1'), slow));
    await begun.opened;
    const later = numbered('a', 4).map(() => own.handle(message('a1'), slow));
    proceed.open();
    const outcomes = typesOf(await Promise.all([...first, ...later]));
    expect(outcomes.sort()).toEqual([...Array(7).fill('duplicate'), 'handled']);
    expect([await credits(), await db.count('retrysafe_inbox')]).toEqual([['a1'], 0]);
  });

  test('messages that a broker is about to drop are stored untried, and replayed in order', async () => {
    const { inbox, credit, credits } = await openShop(kind);
    const own = inbox();
    const messages = numbered('a', 60).map((id) => ({ ...message(id), nearLimit: true }));
    expect(new Set(typesOf(await own.handleBatch(messages, credit)))).toEqual(new Set(['parked']));
    expect(await credits()).toEqual([]);
    await own.runReplays(credit);
    expect([await credits(), await own.parked.count()]).toEqual([numbered('a', 60), 0]);
  });
});

describeOn(['SQLite'], (kind) => {
  test('a replay that kills its process is parked again, and one after the fix goes through', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    await crashesOf('handleBatch', db);
    const own = inbox();
    const [{ id, message: kept }] = await all(own.parked.list());
    await own.parked.replay(id);
    expect(await crashesOf('runReplays', db)).toBe(2);
    expect(await own.parked.get(id)).toMatchObject({ replaying: false });

    await own.parked.replay(id);
    // Another copy does not undo the request.
    expect(await own.handle(kept, credit)).toMatchObject({ type: 'parked', parkedId: id });
    expect(typesOf(await own.runReplays(credit))).toEqual(['handled']);
    expect([(await credits()).at(-1), await db.count('retrysafe_inbox')]).toEqual(['a50!', 0]);
  });

  test('a busy inbox marks few of its tries, but each redelivery', async () => {
    const { db, inbox } = await openShop(kind);
    const own = inbox();
    await own.handleBatch(numbered('a', 200).map(message), () => {});
    async function marksIn(messages) {
      let marks = 0;
      const count = async (tx) =>
        (marks += (await db.adapt(tx).rows('SELECT 1 FROM retrysafe_inbox')).length);
      for (const each of messages) await own.handle(each, count);
      return marks;
    }
    const start = performance.now();
    expect(await marksIn(numbered('b', 50).map(message))).toBeLessThanOrEqual(
      1 + (performance.now() - start) / 1000,
    );
    expect(await marksIn(numbered('c', 50).map((id) => ({ ...message(id), redelivered: true })))).toBe(50);
  });
});

describeOn(['Postgres'], (kind) => {
  test('tries that end in an outage are not taken for crashes', async () => {
    const { db, inbox, credit, credits } = await openShop(kind);
    const proxy = await startTcpProxy(db.url);
    const own = inbox({ ledger: await connectForTest(proxy.url).open(), attempts: 1 });
    for (const _ of [1, 2, 3]) {
      const [outcome] = await own.handleBatch([message('a1')], async (tx) => {
        // The next such statement is the one that would take the mark back.
        proxy.cutAt(/(?:DELETE FROM|INSERT INTO) \S*retrysafe_inbox/);
        await tx.query('SELECT pg_terminate_backend(pg_backend_pid())');
      });
      expect(outcome.type).toBe('failed');
    }
    await own.handle(message('a1'), credit);
    expect([await credits(), await db.count('retrysafe_inbox')]).toEqual([['a1'], 0]);
  });
});
