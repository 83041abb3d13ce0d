// A key that was freed stays free through a failover, and one that was used again does not become free.
import { describe, expect, onTestFinished, test } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { NotAppliedError, notApplied } from '../../src/index.js';
import { readName, SharedRecords } from '../../src/ledger/front.js';
import { keyedFetch, order } from '../fetch/scripted.js';
import { until } from '../servers/pairs.js';
import { startApi } from '../support/api.js';
import { gate } from '../support/gate.js';
import { charge, startRun, timeOut } from '../support/ledger.js';
import { tick, twoLedgers } from './two-ledgers.js';

const name = readName(charge);
const sendsOf = (ledger) => new SharedRecords(ledger, () => ({}));

describe.for(['first', 'second'])('when the %s process heals last', (last) => {
  /** Fails over, and has one process wait until the other has healed. */
  async function inOrder(pair, failOver) {
    const healed = gate();
    pair.pause(pair[last], healed.opened);
    failOver();
    await until('one has healed', async () => (await pair.roster())?.recovery?.awaited.length === 1);
    healed.open();
  }

  test('a send that one signed and the other freed does not come back', async () => {
    const pair = await twoLedgers();
    const { record } = await sendsOf(pair.first).claim(name, null, 'claimed');
    const failOver = await pair.fallBehind();
    await record.change('claimed', { saved: 'signed' });
    const joined = await sendsOf(pair.second).claim(name, null, 'claimed');
    expect(await joined.record.change('signed', { remove: true })).toBe(true);
    await inOrder(pair, failOver);
    expect(await pair.first.get(charge)).toBeUndefined();
  });

  test('a key that was forgotten, and one that was resolved as not applied, run again with their steps', async () => {
    const pair = await twoLedgers();
    const { first, second } = pair;
    const resolved = { ...charge, key: 'resolved' };
    await first.run(charge, (op) => op.step('pay', () => 'old'));
    const { operationId } = await first.run(resolved, timeOut).catch((error) => error);
    const failOver = await pair.fallBehind();
    await second.forget(charge, { reason: 'a test' });
    await second.resolve(operationId, notApplied());
    await inOrder(pair, failOver);
    for (const request of [charge, resolved])
      expect((await first.run(request, (op) => op.step('pay', () => 'new'))).value).toBe('new');
  });

  test.for([
    ['resolved', timeOut, (ledger) => ledger.resolve(name.id, notApplied())],
    ['forgotten', () => 'old', (ledger) => ledger.forget(charge, { reason: 'a test' })],
  ])(
    'a key that was %s, and whose next attempt is in doubt, does not run again',
    async ([, effect, free]) => {
      const pair = await twoLedgers();
      await pair.first.run(charge, effect).catch(() => {});
      const failOver = await pair.fallBehind();
      await free(pair.first);
      await pair.second.run(charge, timeOut).catch(() => {});
      await inOrder(pair, failOver);
      let runs = 0;
      await pair.first.run(charge, () => runs++).catch(() => {});
      expect(runs).toBe(0);
    },
  );

  test('a result that came after its key was freed is kept', async () => {
    const pair = await twoLedgers();
    const { finish, result } = await startRun(pair.first);
    const failOver = await pair.fallBehind();
    const { records } = pair.second.engine;
    await records.remove(await records.read(name.id));
    finish('paid');
    await result;
    await inOrder(pair, failOver);
    expect(await pair.second.run(charge, () => 'again')).toEqual({ value: 'paid', replayed: true });
  });
});

test('a freeing that has survived is not undone by a process that had yet to mark its own write', async () => {
  const { first, second, pause, loseNothing } = await twoLedgers();
  const failedOver = gate();
  pause(first, failedOver.opened);
  await sendsOf(first).claim(name, null, 'signed');
  const { record } = await sendsOf(second).claim(name, null, 'signed');
  await record.change('signed', { remove: true });
  const { tail } = second.engine.healer;
  await until('the freeing is marked', async () => !tail.isUnmarked);
  await tick();
  loseNothing();
  failedOver.open();
  expect(await second.get(charge)).toBeUndefined();
});

test('a request that the client reported as not applied is not resumed', async () => {
  const { first, fallBehind } = await twoLedgers();
  let failOver;
  const api = await startApi(async (response) => {
    failOver ??= await fallBehind();
    response.writeHead(425).end();
  });
  const fetch = keyedFetch({ ledger: first, attempts: 1 });
  await fetch(api.url, order).catch(() => {});
  failOver();
  await first.ping();
  expect((await first.list({ kind: 'fetch' }).next()).value).toBeUndefined();
  expect([await fetch.resume(), api.effects.length]).toEqual([[], 1]);
});

test("a flow's step that was not applied is tried again, and is not left in doubt", async () => {
  const { first, fallBehind } = await twoLedgers();
  let failOver;
  const pay = async () => {
    if (failOver) return 'paid';
    failOver = await fallBehind();
    throw new NotAppliedError();
  };
  const checkout = defineFlow('checkout', (flow) => flow.step('pay', pay, { backoff: '2s' }));
  const flows = await openFlows({ ledger: first, flows: [checkout], pollEvery: '100ms' });
  onTestFinished(() => flows.close());
  await flows.start(checkout, { key: 'k' });
  await until(
    'it waits to retry',
    async () => failOver && (await flows.status(checkout, { key: 'k' })).state !== 'running',
  );
  failOver();
  expect((await flows.run(checkout, { key: 'k' })).value).toBe('paid');
});
