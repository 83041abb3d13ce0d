import { expect, test } from 'vitest';
import { defineFlow } from '../../src/flows/index.js';
import { timeOut } from '../support/ledger.js';
import { effects, HOUR_MS, order, testFlow } from './support.js';

/** A flow that has charged under its first code, and is asleep. `next` deploys code with another beginning. */
async function asleep(charge?) {
  const { did, does } = effects();
  const version = (beginning) =>
    defineFlow('checkout', async (flow) => {
      await beginning(flow, does);
      await flow.sleep('pause', '1h');
      return flow.step('ship', does('ship'));
    });
  const first = version((flow) => flow.step('charge', charge ?? does('charge')));
  const world = await testFlow(first);
  await world.start();
  const next = async (beginning) => world.later(2 * HOUR_MS, await world.deploy(version(beginning)));
  return { ...world, first, did, next };
}

test('a renamed step pauses the flow and charges nobody, until the code declares it', async () => {
  const { did, next, codes } = await asleep();
  expect(await next((flow, does) => flow.step('pay', does('pay')))).toMatchObject({
    state: 'paused',
    error: expect.stringMatching(/"charge".*"pay"/),
  });
  expect([did, codes()]).toEqual([['charge'], ['FLOW_PAUSED']]);
  expect((await next((flow, does) => flow.step('pay', does('pay'), { renamedFrom: 'charge' }))).state).toBe(
    'done',
  );
  expect(did).toEqual(['charge', 'ship']);
});

test('an unknown step that is renamed is not repeated either', async () => {
  const { did, next } = await asleep(timeOut);
  expect((await next((flow, does) => flow.step('pay', does('pay')))).state).toBe('paused');
  const removed = await next((flow) => flow.removed('charge'));
  expect(removed.state).not.toBe('done');
  expect(did).toEqual([]);
});

test('a step before recorded ones runs only if it is declared as added', async () => {
  const { did, next } = await asleep();
  const screening = (options) => async (flow, does) => {
    await flow.step('screen', does('screen'), options);
    await flow.step('charge', does('charge'));
  };
  expect((await next(screening({}))).state).toBe('paused');
  expect([(await next(screening({ added: true }))).state, did]).toEqual([
    'done',
    ['charge', 'screen', 'ship'],
  ]);
});

test('a new step beside recorded ones, and a slow start, need no declaration', async () => {
  const { did, next } = await asleep();
  const status = await next(async (flow, does) => {
    void flow.step('email', does('email'));
    await new Promise((resolve) => setTimeout(resolve, 5));
    await flow.step('charge', does('charge'));
  });
  expect([status.state, did]).toEqual(['done', ['charge', 'email', 'ship']]);
});

test('a removed step pauses the flow, until the code declares it', async () => {
  const { did, next } = await asleep();
  expect((await next(() => {})).state).toBe('paused');
  expect([(await next((flow) => flow.removed('charge'))).state, did]).toEqual(['done', ['charge', 'ship']]);
});

test('a removed step stays applied when its flow is cancelled, and the caller is told', async () => {
  const { next, flows, first } = await asleep();
  await flows.cancel(first, order);
  await next((flow) => flow.removed('charge'));
  await expect(flows.run(first, order)).rejects.toMatchObject({
    outcome: 'unknown',
    stillApplied: ['charge'],
  });
});

test('new code that fails before a recorded step pauses, since that step could not be undone', async () => {
  const { next } = await asleep();
  expect(await next((flow) => flow.fail('A new rule.'))).toMatchObject({
    state: 'paused',
    failure: undefined,
  });
});

test('a cancelled flow passes an added step, and undoes the recorded ones with the new code', async () => {
  const { did, next, flows, first } = await asleep();
  await flows.cancel(first, order);
  const status = await next(async (flow, does) => {
    await flow.step('screen', does('screen'), { added: true });
    await flow.step('charge', does('charge'), { undo: () => flow.step('refund', does('refund')) });
  });
  expect([status.state, did]).toEqual(['failed', ['charge', 'screen', 'refund']]);
});

test('a cancelled flow whose undoing an added wait holds up is stuck, until its event is sent', async () => {
  const { did, next, flows, first, codes } = await asleep();
  await flows.cancel(first, order);
  const approving = async (flow, does) => {
    await flow.waitFor('approved', { added: true });
    await flow.step('charge', does('charge'), { undo: () => flow.step('refund', does('refund')) });
  };
  expect([(await next(approving)).error, codes()]).toEqual([
    expect.stringContaining('"approved"'),
    ['FLOW_STUCK'],
  ]);
  await flows.send(first, order, 'approved');
  expect([(await next(approving)).state, did]).toEqual(['failed', ['charge', 'refund']]);
});

test('a step that has become a sleep pauses the flow', async () => {
  const { next } = await asleep();
  expect((await next((flow) => flow.sleep('charge', 1))).error).toContain('was recorded as a step');
});
