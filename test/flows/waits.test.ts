import { expect, test } from 'vitest';
import { defineFlow } from '../../src/flows/index.js';
import { gate } from '../support/gate.js';
import { HOUR_MS, order, statesOf, testFlow } from './support.js';

const packing = defineFlow('packing', async (flow) => {
  await flow.sleep('before', '1h');
  const parcel = await flow.waitFor('packed', { timeout: '3h' });
  await flow.sleep('after', '1h');
  return parcel ?? 'timed out';
});

test('a sleep keeps its time through wakes and restarts, and the status shows what the flow waits for', async () => {
  const { start, later, deploy, flows } = await testFlow(packing);
  const { state, steps } = await start();
  expect([state, steps]).toMatchObject(['waiting', [{ name: 'before', type: 'sleep', state: 'waiting' }]]);
  expect(steps[0].until - steps[0].startedAt).toBeCloseTo(HOUR_MS, -4);
  await flows.wake(packing, order);
  expect(statesOf(await later(0.9 * HOUR_MS, await deploy()))).toEqual({ before: 'waiting' });
  expect(statesOf(await later(0.11 * HOUR_MS, await deploy()))).toEqual({
    before: 'done',
    packed: 'waiting',
  });
});

test('an event sent before its wait is kept, and only the first of its name counts', async () => {
  const { start, later, flows } = await testFlow(packing);
  await start();
  const sent = await Promise.all(
    ['first', 'second'].map((parcel) => flows.send(packing, order, 'packed', parcel)),
  );
  expect([sent, await flows.send(packing, order, 'packed', 'third')]).toEqual([[true, false], false]);
  await later(2 * HOUR_MS);
  expect((await later(2 * HOUR_MS)).result).toEqual({ value: 'first' });
  expect(await flows.send(packing, order, 'other')).toBe(false);
});

test('an event that came in time counts, however late a worker looks', async () => {
  const { start, later, flows } = await testFlow(packing);
  await start();
  await later(2 * HOUR_MS);
  await flows.send(packing, order, 'packed', 'parcel');
  await later(100 * HOUR_MS);
  expect((await later(2 * HOUR_MS)).result).toEqual({ value: 'parcel' });
});

test.for(['before', 'after'])(
  'a late event changes nothing, if it comes %s the timeout is recorded',
  async (when) => {
    const { start, later, flows, clock } = await testFlow(packing);
    await start();
    await later(2 * HOUR_MS);
    clock.aheadMs += 4 * HOUR_MS;
    if (when === 'after') await later();
    await flows.send(packing, order, 'packed', 'parcel');
    await later();
    const status = await later(2 * HOUR_MS);
    expect([status.result, statesOf(status).packed]).toEqual([{ value: 'timed out' }, 'timed-out']);
  },
);

test('an event that comes just as the flow goes to sleep wakes it', async () => {
  const waiting = defineFlow('waiting', (flow) => flow.waitFor('go'));
  const { start, later, link, store, deploy } = await testFlow(waiting);
  const sender = await deploy();
  link.write = async (writes) => {
    const isGoingToSleep = writes.some(
      (write) => write.type === 'update' && Buffer.from(write.notes).includes('vacant'),
    );
    if (isGoingToSleep) {
      link.write = store.write;
      await sender.send(waiting, order, 'go');
    }
    return store.write(writes);
  };
  await start();
  expect((await later()).result).toEqual({ value: true });
});

test('of two events in a race, the one that won stays the winner', async () => {
  const review = defineFlow('review', async (flow) => {
    const verdict = await Promise.race([flow.waitFor('approved'), flow.waitFor('rejected')]);
    await flow.sleep('pause', '1h');
    return verdict;
  });
  const { start, later, flows } = await testFlow(review);
  await start();
  for (const event of ['rejected', 'approved']) {
    await flows.send(review, order, event, event);
    await later();
  }
  expect((await later(2 * HOUR_MS)).result).toEqual({ value: 'rejected' });
});

test('a wait that lost a race does not hold the flow up', async () => {
  const racing = defineFlow('racing', (flow) =>
    Promise.race([flow.waitFor('never'), flow.sleep('limit', '1h')]),
  );
  const { start, later } = await testFlow(racing);
  await start();
  const status = await later(2 * HOUR_MS);
  expect([status.state, statesOf(status)]).toEqual(['done', { never: 'skipped', limit: 'done' }]);
});

test('an event reaches a flow that another of its steps keeps awake', async () => {
  const heard = gate();
  const busy = defineFlow('busy', (flow) =>
    Promise.all([flow.step('slow', () => heard.opened), flow.waitFor('go').then(heard.open)]),
  );
  const { flows, status } = await testFlow(busy);
  const running = flows.run(busy, order);
  await expect.poll(async () => statesOf(await status()).go).toBe('waiting');
  await flows.send(busy, order, 'go', 'now');
  expect((await running).value[0]).toBe('now');
});

test.for([
  [
    [
      [0.5, 'rejected'],
      [0.1, 'approved'],
    ],
    'rejected',
  ],
  [[[0.5, 'approved']], 'approved'],
  [[[1.5, 'approved']], 'too late'],
])('of waits that have all ended before a worker looks, the earliest wins: %j', async ([events, winner]) => {
  const review = defineFlow('review', (flow) =>
    Promise.race([
      flow.sleep('limit', '1h').then(() => 'too late'),
      flow.waitFor('approved'),
      flow.waitFor('rejected'),
    ]),
  );
  const { start, later, flows, clock } = await testFlow(review);
  await start();
  for (const [hours, event] of events) {
    clock.aheadMs += hours * HOUR_MS;
    await flows.send(review, order, event, event);
  }
  expect((await later(5 * HOUR_MS)).result).toEqual({ value: winner });
});
