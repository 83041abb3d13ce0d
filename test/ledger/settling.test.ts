import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { applied, notApplied, unknown } from '../../src/index.js';
import { gate } from '../support/gate.js';
import { heldClock } from '../support/held-clock.js';
import { all, charge, startRun, testLedger, timeOut } from '../support/ledger.js';

const PAST_THE_LEASE_MS = 31_000;

describe('a check', () => {
  test('sees the attempt and what it saved, and its value is replayed', async () => {
    const { ledger, clock } = await testLedger();
    const { op } = await startRun(ledger);
    await op.save({ hash: '0xabc' });
    clock.aheadMs = PAST_THE_LEASE_MS;
    ledger.check('charge', ({ id, attemptId, key, saved }) => applied({ id, attemptId, key, saved }));
    expect(await ledger.run(charge, timeOut)).toEqual({
      value: { id: op.id, attemptId: op.attemptId, key: 'order-1', saved: { hash: '0xabc' } },
      replayed: true,
    });
  });

  test.for([
    ['says unknown', unknown, 0],
    ['says nothing', () => {}, 0],
    ['throws', timeOut, 1],
    ['answers false', () => false, 1],
    ['hangs', () => gate().opened, 1],
  ])('that %s frees nothing', async ([, check, alarmCount]) => {
    const { ledger, alarms } = await testLedger({ checkTimeout: 20 });
    await ledger.run(charge, timeOut).catch(() => {});
    ledger.check('charge', check);
    await expect(ledger.run(charge, () => 1)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(alarms.filter(({ code }) => code === 'CHECK_FAILED')).toHaveLength(alarmCount);
  });

  test('must clear every attempt in doubt', async () => {
    const { ledger } = await testLedger();
    for (let tries = 0; tries < 2; tries++)
      await ledger.run({ ...charge, repeatable: true }, timeOut).catch(() => {});
    const [, latest] = (await ledger.get(charge)).attempts;
    ledger.check('charge', ({ attemptId }) => (attemptId === latest.attemptId ? notApplied() : unknown()));
    expect(await ledger.reconcile()).toEqual({ applied: 0, notApplied: 0, unknown: 1 });
    ledger.check('charge', notApplied);
    expect(await ledger.reconcile()).toEqual({ applied: 0, notApplied: 1, unknown: 0 });
  });

  test('cannot clear attempts that the record no longer lists', async () => {
    const { ledger } = await testLedger();
    for (let tries = 0; tries < 40; tries++)
      await ledger.run({ ...charge, repeatable: true }, timeOut).catch(() => {});
    ledger.check('charge', notApplied);
    expect(await ledger.reconcile()).toMatchObject({ unknown: 1 });
  });

  test('does not count if the attempt saved something after the check looked', async () => {
    const { ledger, clock } = await testLedger();
    const { op } = await startRun(ledger);
    clock.aheadMs = PAST_THE_LEASE_MS;
    ledger.check('charge', async ({ saved }) => {
      await op.save('signed, and about to be sent');
      return saved ? unknown() : notApplied();
    });
    expect(await ledger.reconcile()).toMatchObject({ notApplied: 0 });
    expect(await ledger.get(charge)).toMatchObject({ state: 'running' });
  });
});

test('reconcile goes through every page of unknown records, and leaves running ones alone', async () => {
  const { ledger } = await testLedger();
  const keys = Array.from({ length: 450 }, (_, at) => String(at));
  await Promise.allSettled(keys.map((key) => ledger.run({ kind: 'charge', key }, timeOut)));
  await startRun(ledger);
  ledger.check('charge', ({ key }) => [applied(key), notApplied(), unknown()][Number(key) % 3]);
  expect(await ledger.reconcile()).toEqual({ applied: 150, notApplied: 150, unknown: 150 });
  expect(await all(ledger.list({ state: 'running' }))).toHaveLength(1);
});

test('reconcileEvery settles records with no caller present', async () => {
  const { ledger } = await testLedger({ reconcileEvery: 10 });
  ledger.check('charge', () => applied('found'));
  await ledger.run(charge, timeOut).catch(() => {});
  await expect.poll(() => ledger.get(charge)).toMatchObject({ state: 'done', settled: { by: 'check' } });
});

describe('a lease', () => {
  test('is renewed for as long as the effect runs', async () => {
    const own = heldClock();
    const { ledger, clock, batches } = await testLedger({
      clock: own,
      kinds: { charge: { repeatable: true } },
    });
    onTestFinished(own.start);
    const { op } = await startRun(ledger);
    for (; clock.aheadMs < 2 * PAST_THE_LEASE_MS; await nextTurn()) {
      clock.aheadMs += 500;
      own.pass(500);
    }
    expect(batches.length).toBeGreaterThan(6);
    await expect(ledger.run(charge, () => 2)).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    expect(op.signal.aborted).toBe(false);
  });

  test('that cannot be renewed aborts the signal', async () => {
    const { ledger, link } = await testLedger({ lease: 100 });
    const { op } = await startRun(ledger);
    link.write = timeOut;
    await expect.poll(() => op.signal.reason).toMatchObject({ code: 'LEASE_LOST' });
  });

  test('that was taken over stops the attempt from saving, and from overwriting the result', async () => {
    const { ledger, clock, alarms } = await testLedger({ kinds: { charge: { repeatable: true } } });
    const first = await startRun(ledger);
    clock.aheadMs = PAST_THE_LEASE_MS;
    await ledger.run(charge, () => 'second');
    await expect(first.op.save('late')).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect(first.op.signal.aborted).toBe(true);
    first.finish('first');
    expect(await first.result).toEqual({ value: 'second', replayed: true });
    expect(await ledger.run(charge, timeOut)).toEqual({ value: 'second', replayed: true });
    expect(alarms).toEqual([]);
  });
});

describe('a late result', () => {
  async function lapsed(options = {}) {
    const world = await testLedger(options);
    const first = await startRun(world.ledger);
    world.clock.aheadMs = PAST_THE_LEASE_MS;
    const arrive = () => {
      first.finish('late');
      return first.result;
    };
    return { ...world, id: first.op.id, arrive };
  }

  test('settles its unknown record', async () => {
    const { ledger, arrive, alarms } = await lapsed();
    await expect(ledger.run(charge, timeOut)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await arrive();
    expect(await ledger.run(charge, timeOut)).toEqual({ value: 'late', replayed: true });
    expect(alarms).toEqual([]);
  });

  test('settles the record once a later attempt has ended in doubt', async () => {
    const { ledger, arrive } = await lapsed({ kinds: { charge: { repeatable: true } } });
    const second = await startRun(ledger);
    await arrive();
    second.finish(Promise.reject(new Error('timed out')));
    await second.result.catch(() => {});
    await expect.poll(() => ledger.get(charge)).toMatchObject({ state: 'done', result: { value: 'late' } });
  });

  test('fills in a record that was resolved without one', async () => {
    const { ledger, id, arrive } = await lapsed();
    await ledger.resolve(id, { outcome: 'applied' });
    await arrive();
    expect(await ledger.run(charge, timeOut)).toEqual({ value: 'late', replayed: true });
  });

  test('for a freed key is recorded, with an alarm', async () => {
    const { ledger, id, arrive, alarms } = await lapsed();
    await ledger.resolve(id, notApplied());
    await arrive();
    expect(await ledger.run(charge, timeOut)).toEqual({ value: 'late', replayed: true });
    expect(alarms).toMatchObject([{ code: 'LATE_RESULT', operationId: id }]);
  });

  test('for a key that has run again is kept beside it, with an alarm', async () => {
    const { ledger, id, arrive, alarms } = await lapsed();
    await ledger.resolve(id, notApplied());
    await ledger.run(charge, () => 'second');
    expect(await arrive()).toEqual({ value: 'late', replayed: false });
    expect((await ledger.run(charge, timeOut)).value).toBe('second');
    const kept = await all(ledger.list({ kind: 'late-result' }));
    expect(kept).toHaveLength(1);
    expect(await ledger.get(kept[0].id)).toMatchObject({ parent: id, result: { value: 'late' } });
    expect(alarms).toMatchObject([{ code: 'LATE_RESULT', message: expect.stringContaining('twice') }]);
  });
});

describe('resolve', () => {
  test('is refused for a live attempt, a done record and a missing one', async () => {
    const { ledger } = await testLedger();
    const { op, finish, result } = await startRun(ledger);
    await expect(ledger.resolve(op.id, notApplied())).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    finish(1);
    await result;
    for (const verdict of [notApplied(), applied(2)]) {
      await expect(ledger.resolve(op.id, verdict)).rejects.toMatchObject({ code: 'ALREADY_DONE' });
    }
    await expect(ledger.resolve('nonsense', notApplied())).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  test('is refused if there has been another attempt since the one that was looked into', async () => {
    const { ledger } = await testLedger({ kinds: { charge: { repeatable: true } } });
    await ledger.run(charge, timeOut).catch(() => {});
    const { id, attempts } = await ledger.get(charge);
    await ledger.run(charge, timeOut).catch(() => {});
    await expect(ledger.resolve(id, notApplied(), { attemptId: attempts[0].attemptId })).rejects.toThrow(
      'changed',
    );
  });

  test('gives a done record a result only if it is not a late decision about its attempt', async () => {
    const { ledger } = await testLedger();
    await ledger.run(charge, timeOut).catch(() => {});
    const { id, attempts } = await ledger.get(charge);
    const { attemptId } = attempts[0];
    await ledger.resolve(id, { outcome: 'applied' }, { attemptId });
    await expect(ledger.resolve(id, applied(1), { attemptId })).rejects.toMatchObject({
      code: 'ALREADY_DONE',
    });
    await ledger.resolve(id, applied(2));
    expect((await ledger.run(charge, timeOut)).value).toBe(2);
  });

  test("keeps the window of the record's kind, which the resolver need not know", async () => {
    const { ledger, another } = await testLedger();
    await ledger.run({ ...charge, window: 'forever' }, timeOut).catch(() => {});
    await (await another()).resolve((await ledger.get(charge)).id, applied(1), { note: 'on the statement' });
    expect(await ledger.get(charge)).toMatchObject({
      expiresAt: undefined,
      settled: { by: 'operator' },
    });
  });
});
