// What healing writes, and what it must leave alone.
import { describe, expect, test } from 'vitest';
import { applied, notApplied } from '../../src/index.js';
import { Tail } from '../../src/ledger/failover/tail.js';
import { readName, SharedRecords } from '../../src/ledger/front.js';
import { insert } from '../../src/testing/store-contract/samples.js';
import { charge, startRun, timeOut } from '../support/ledger.js';
import { tick, twoLedgers } from './two-ledgers.js';

const MIB = 1024 * 1024;

test.for(['loseNothing', 'loseAll'])(
  'a key that was forgotten, resolved as not applied or swept stays free (%s)',
  async (failOver) => {
    const pair = await twoLedgers();
    const { first, second } = pair;
    const [forgotten, resolved, swept] = ['forgotten', 'resolved', 'swept'].map((key) => ({
      kind: 'charge',
      key,
    }));
    const withStep = (op) => op.step('pay', () => 'old');
    await first.run(forgotten, withStep);
    await first.run({ ...swept, window: 1 }, withStep);
    const { operationId } = await first.run(resolved, timeOut).catch((error) => error);
    await tick();
    await second.forget(forgotten, { reason: 'a test' });
    await second.resolve(operationId, notApplied());
    await second.sweep();
    pair[failOver]();

    for (const request of [forgotten, resolved, swept])
      expect(await second.run(request, (op) => op.step('pay', () => 'new'))).toEqual({
        value: 'new',
        replayed: false,
      });
  },
);

test("a person's verdict in one process beats the doubt in another's tail", async () => {
  const { first, second, loseAll } = await twoLedgers();
  const { operationId } = await first.run(charge, timeOut).catch((error) => error);
  await second.resolve(operationId, applied('paid'), { by: 'support' });
  loseAll();
  expect(await first.run(charge, () => 'again')).toEqual({ value: 'paid', replayed: true });
  expect(await first.history(operationId)).toMatchObject([{ by: 'support' }]);
});

test('a send that another process has reopened is not made done again', async () => {
  const { first, second, loseAll } = await twoLedgers();
  const [one, other] = [first, second].map((ledger) => new SharedRecords(ledger, () => ({})));
  const name = readName(charge);
  const { record } = await one.claim(name, null, 'signed');
  await record.change('signed', { result: 'mined' });
  await other.reopen(await second.engine.records.read(name.id), 'signed again');
  loseAll();
  expect(await first.get(charge)).toMatchObject({ state: 'running', saved: 'signed again' });
});

test('a running attempt goes on, and a check still hears when it really began', async () => {
  const { first, second, loseAll } = await twoLedgers({ lease: '30s' });
  const { op, finish, result } = await startRun(first);
  const startedBy = Date.now();
  await tick();
  loseAll();
  await op.save('sent');
  await expect(second.run(charge, () => 'again')).rejects.toMatchObject({ code: 'IN_PROGRESS' });
  const { attempts, saved, createdAt } = await second.get(charge);
  expect([saved, attempts[0].startedAt <= startedBy, createdAt > startedBy]).toEqual(['sent', true, true]);
  finish('paid');
  expect([await result, await second.run(charge, () => 'again')]).toEqual([
    { value: 'paid', replayed: false },
    { value: 'paid', replayed: true },
  ]);
});

test('past its bound the tail gives up large results first, and an alarm names what it no longer has', async () => {
  const { first, second, alarms, loseAll } = await twoLedgers({ lease: '30s' });
  const run = (ledger, key, effect) => ledger.run({ kind: 'charge', key }, effect);
  await run(first, 'large', () => 'x'.repeat(MIB));
  for (let count = 0; count < 4; count++) await run(first, `larger-${count}`, () => 'x'.repeat(9 * MIB));
  for (let count = 0; count < 20; count++)
    await run(second, `saving-${count}`, (op) => op.save('x'.repeat(MIB - 100)));
  loseAll();
  await expect(run(second, 'large', () => 'again')).rejects.toMatchObject({ code: 'RESULT_NOT_KEPT' });
  expect((await run(first, 'saving-19', () => 'again')).replayed).toBe(true);
  expect(alarms.filter(({ code }) => code === 'RECORDS_LOST')).toMatchObject([
    {
      message: expect.stringMatching(
        /further than this process remembers. Records written between \S+Z and \S+Z/,
      ),
    },
  ]);
});

describe('the tail', () => {
  test('gives back what it was given', () => {
    const tail = new Tail();
    const writes = [
      insert({ kind: 'zahlung-ä', scope: '', key: '🔑 1', result: Buffer.alloc(0), dueInMs: 2 ** 42 }),
      insert({ state: 'done', result: Buffer.alloc(5000, 1), dueInMs: null }),
    ];
    for (const write of writes) tail.add(write, 1.5, 2.5);
    expect([...tail.since(0)].flat()).toMatchObject(
      writes.map(({ id, kind, scope, key, fingerprint, notes, ...content }) => ({
        ...content,
        name: { id, kind, scope, key, fingerprint },
        notes: Buffer.from(notes),
        sentAt: 1.5,
      })),
    );
  });

  test('holds no more than its bound, however much is written', () => {
    const tail = new Tail(MIB);
    for (let count = 0; count < 20_000; count++)
      tail.add(insert({ result: Buffer.alloc(count % 10 === 0 ? 10_000 : 200) }), count, count);
    const entries = [...tail.since(0)].flat();
    const buffers = new Set(
      entries.flatMap(({ notes, result }) => [notes.buffer, result?.buffer ?? notes.buffer]),
    );
    expect([...buffers].reduce((sum, { byteLength }) => sum + byteLength, 0)).toBeLessThanOrEqual(2 * MIB);
    expect([entries.at(-1).sentAt, tail.dropped.confirmedAt]).toEqual([19_999, entries[0].sentAt - 1]);
  });
});
