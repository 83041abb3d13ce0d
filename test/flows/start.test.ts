import { expect, test } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { gate } from '../support/gate.js';
import { all, testLedger, timeOut } from '../support/ledger.js';
import { effects, flowsOn, HOUR_MS, order, testFlow } from './support.js';

test('duplicates in two processes get one result from one run, and other input is refused', async () => {
  const { did, does } = effects();
  const pay = defineFlow('pay', async (flow, { cents }) => [
    await flow.step('charge', does('charge')),
    cents,
  ]);
  const { flows, deploy } = await testFlow(pay);
  const request = { ...order, input: { cents: 5n } };
  const results = await Promise.all([flows, flows, await deploy()].map((each) => each.run(pay, request)));
  expect(results.sort((a, b) => a.replayed - b.replayed)).toEqual(
    [false, true, true].map((replayed) => ({ value: ['charge', 5n], replayed })),
  );
  for (const method of ['run', 'start'])
    await expect(flows[method](pay, { ...order, input: { cents: 6n } })).rejects.toMatchObject({
      code: 'KEY_REUSED',
    });
  expect(await flows.start(pay, request)).toMatchObject({ replayed: true });
  expect(did).toEqual(['charge']);
  await flows.run(pay, { ...request, scope: 'another account' });
  expect(did).toHaveLength(2);
});

test('a started flow is finished by a process that has only the stored input', async () => {
  const pay = defineFlow('pay', (flow, input) => flow.step('charge', () => input));
  const { ledger, another } = await testLedger();
  const starter = await flowsOn(ledger, []);
  const input = { at: new Date(5) };
  const { id } = await starter.start(pay, { ...order, input });
  input.at = null;
  expect((await ledger.get(id)).state).toBe('running');
  expect((await starter.status(pay, order)).state).toBe('due');
  await flowsOn(await another(), [pay], { pollEvery: 10 });
  await expect
    .poll(() => starter.status(pay, order))
    .toMatchObject({ result: { value: { at: new Date(5) } } });
});

test('a caller who stops waiting is told so, and the flow goes on', async () => {
  const slow = gate();
  const pay = defineFlow('pay', (flow) => flow.step('charge', () => slow.opened));
  const { flows } = await testFlow(pay);
  await expect(flows.run(pay, { ...order, wait: 5 })).rejects.toMatchObject({ code: 'IN_PROGRESS' });
  slow.open('ch_1');
  expect(await flows.run(pay, order)).toEqual({ value: 'ch_1', replayed: true });
});

test('no more flows are taken over at once than `concurrency`', async () => {
  const count = { now: 0, most: 0, done: 0 };
  const pay = defineFlow('pay', (flow) =>
    flow.step('charge', async () => {
      count.most = Math.max(count.most, ++count.now);
      await new Promise((resolve) => setTimeout(resolve, 20));
      count.now--;
      count.done++;
    }),
  );
  const flows = await flowsOn((await testLedger()).ledger, [pay], { concurrency: 3 });
  for (let key = 0; key < 10; key++) await flows.start(pay, { key: String(key) });
  await flows.runDue();
  expect(count).toEqual({ now: 0, most: 3, done: 10 });
});

test('close hands a flow over at once, and its running step is neither lost nor repeated', async () => {
  const { did, does } = effects();
  const [started, slow] = [gate(), gate()];
  const pay = defineFlow('pay', async (flow) => {
    await flow.step('charge', () => (does('charge')(), started.open(), slow.opened));
    return flow.step('ship', does('ship'));
  });
  const { flows, deploy } = await testFlow(pay, { lease: '1h' });
  const next = await deploy();
  const caller = flows.run(pay, order).catch((error) => error.code);
  await started.opened;
  const closed = flows.close();
  await expect.poll(async () => (await next.status(pay, order)).state).toBe('due');
  await next.runDue();
  slow.open();
  await closed;
  expect([await caller, did]).toEqual(['LEDGER_CLOSED', ['charge']]);
  expect((await next.run(pay, order)).value).toBe('ship');
  expect(did).toEqual(['charge', 'ship']);
});

test('a take-over whose reply is lost does not lose the flow', async () => {
  const pay = defineFlow('pay', (flow) => flow.step('charge', () => 1));
  const { flows, link, store, later } = await testFlow(pay);
  await flows.start(pay, order);
  link.write = (writes) => ((link.write = store.write), store.write(writes).then(timeOut));
  await later();
  await new Promise((resolve) => setTimeout(resolve, 100));
  await expect.poll(async () => (await later(HOUR_MS)).state).toBe('done');
});

test('a finished flow is swept whole, with its events and the pages of its steps, and no other is', async () => {
  const long = defineFlow('long', async (flow) => {
    for (let step = 0; step < 70; step++) await flow.step(`step-${step}`, () => step);
    await flow.waitFor('go');
  });
  const { flows, ledger, store, start, later } = await testFlow(long, { window: '1h' });
  const stored = async () => (await store.list({ limit: 1000 })).records.length;
  await start();
  await Promise.all(Array.from({ length: 40 }, (_, at) => flows.send(long, order, `unheard-${at}`)));
  await later(2 * HOUR_MS);
  const before = await stored();
  await ledger.sweep();
  expect([before > 110, await stored()]).toEqual([true, before]);
  await flows.send(long, order, 'go');
  expect((await later()).steps).toHaveLength(71);
  await later(2 * HOUR_MS);
  expect([await ledger.sweep(), await stored()]).toEqual([{ removed: 1 }, 0]);
});

test.for(['flow.step', 'op.step', 'parallel'])('what %s writes grows in line with the steps', async (how) => {
  const bytesFor = async (count) => {
    const steps = async (parent) => {
      const names = Array.from({ length: count }, (_, at) => `step-${at}`);
      if (how === 'parallel') await Promise.all(names.map((name) => parent.step(name, () => 1)));
      else for (const name of names) await parent.step(name, () => 1);
    };
    const long = defineFlow('long', steps);
    const { flows, ledger, batches } = await testFlow(long, { lease: '1h' });
    await (how === 'op.step' ? ledger.run({ kind: 'long', ...order }, steps) : flows.run(long, order));
    expect((await ledger.get({ kind: 'long', ...order })).steps).toHaveLength(count);
    return batches.flat().reduce((sum, { notes, result }) => sum + notes.length + (result?.length ?? 0), 0);
  };
  const [hundred, thousand] = [await bytesFor(100), await bytesFor(1000)];
  expect(thousand).toBeLessThan(Math.min(13 * hundred, 600_000));
});

test('bad arguments are refused by name, and nothing is stored', async () => {
  const pay = defineFlow('pay', () => 1);
  const { flows, ledger } = await testFlow(pay);
  const refusals = [
    [() => openFlows({ ledger, flows: [pay, pay] }), 'two flows are named'],
    [() => openFlows({ ledger, flows: [{}] }), 'defineFlow'],
    [() => flows.run('pay', order), 'defineFlow'],
    [() => flows.run(defineFlow('other', timeOut), order), 'not given to openFlows'],
    [() => flows.run(pay, { ...order, scpoe: 'a' }), 'scpoe'],
    [() => flows.run(pay, { ...order, scope: undefined }), 'scope'],
    [() => flows.start(pay, { ...order, within: undefined }), 'within'],
    [() => flows.start(pay, { ...order, input: 'x'.repeat(2 ** 20) }), 'the limit is'],
    [() => flows.send(pay, order, 'packed'), 'No flow'],
    [() => flows.cancel(pay, order), 'No flow'],
  ];
  for (const [call, message] of refusals) await expect(call()).rejects.toThrow(message);
  expect(await all(ledger.list())).toEqual([]);
});

test('an unfinished `ledger.run` of the same name is not taken for a flow', async () => {
  const { did, does } = effects();
  const pay = defineFlow('pay', (flow) => flow.step('charge', does('charge')));
  const { flows, ledger } = await testFlow(pay);
  await ledger.run({ kind: 'pay', ...order }, timeOut).catch(() => {});
  await flows.runDue();
  for (const method of ['run', 'start'])
    await expect(flows[method](pay, order)).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(did).toEqual([]);
});
