import { expect, test } from 'vitest';
import { defineFlow, FlowFailedError } from '../../src/flows/index.js';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';
import { gate } from '../support/gate.js';
import { timeOut } from '../support/ledger.js';
import { decline, effects, HOUR_MS, order, statesOf, testFlow } from './support.js';

/** A flow that reserves and charges, each with an undo, and then does `rest`. */
function checkout(rest, refund?) {
  const { did, does } = effects();
  const definition = defineFlow('checkout', async (flow) => {
    await flow.step('reserve', does('reserve'), { undo: () => flow.step('release', does('release')) });
    await flow.step('charge', does('charge', 'ch_1'), {
      undo: (charge) => flow.step('refund', refund ?? does(`refund ${charge}`), { backoff: 1 }),
    });
    return rest(flow, does);
  });
  return { did, definition };
}
const UNDONE = ['reserve', 'charge', 'refund ch_1', 'release'];

test.for([
  ['flow.fail', (flow) => flow.fail('Out of stock.'), 'Out of stock.'],
  [
    'a final refusal',
    (flow) => flow.step('ship', decline, { backoff: 1 }),
    'The step "ship" was not applied: declined',
  ],
  [
    'a refusal of a step that the code never awaits',
    (flow) => void flow.step('ship', decline, { backoff: 1 }),
    'The step "ship" was not applied: declined',
  ],
  [
    'a refusal of each step in Promise.any',
    (flow) => Promise.any(['post', 'courier'].map((name) => flow.step(name, decline, { backoff: 1 }))),
    'The step "courier" was not applied: declined',
  ],
  [
    'a flow.fail that the code catches',
    (flow, does) => {
      try {
        flow.fail('Out of stock.');
      } catch {}
      return flow.step('ship', does('ship'));
    },
    'Out of stock.',
  ],
])('%s undoes the applied steps, last first, and every caller gets the reason', async ([, rest, reason]) => {
  const { did, definition } = checkout(rest);
  const { flows, status } = await testFlow(definition);
  for (const _ of ['first', 'again']) {
    const error = await flows.run(definition, order).catch((thrown) => thrown);
    expect([error instanceof FlowFailedError, error.code, error.reason]).toEqual([
      true,
      'FLOW_FAILED',
      reason,
    ]);
  }
  expect([did, (await status()).state]).toEqual([UNDONE, 'failed']);
});

test.for([
  ['a typo', () => undefined.id],
  ["a NotAppliedError that is no step's", () => Promise.reject(new NotAppliedError())],
  ['a result that cannot be stored', () => Symbol('no')],
])('%s pauses the flow with an alarm and refunds nobody, and a fixed deploy finishes it', async ([, bug]) => {
  const code = { rest: bug };
  const { did, definition } = checkout((flow, does) => code.rest(flow, does));
  const { start, later, codes, clock } = await testFlow(definition);
  // The first pause may be as short as half a second.
  clock.stoppedAt = Date.now();
  expect((await start()).state).toBe('paused');
  await later();
  expect(codes()).toEqual(['FLOW_PAUSED']);
  await later(HOUR_MS);
  code.rest = (flow, does) => flow.step('ship', does('ship'));
  expect(await later(HOUR_MS)).toMatchObject({ state: 'done', error: undefined });
  expect([did, codes()]).toEqual([['reserve', 'charge', 'ship'], Array(2).fill('FLOW_PAUSED')]);
});

test('a refusal that the code catches late, or that loses a race, undoes nothing', async () => {
  const { did, definition } = checkout(async (flow) => {
    const email = flow.step('email', decline, { attempts: 1 });
    await Promise.race([flow.step('text', decline, { backoff: 20 }), flow.sleep('pause', 1)]).catch(() => {});
    return email.catch(() => 'no email');
  });
  const { flows } = await testFlow(definition);
  expect([(await flows.run(definition, order)).value, did]).toEqual(['no email', ['reserve', 'charge']]);
});

test("a typo in a step's effect refunds nobody, though its check finds nothing", async () => {
  const code = { ship: () => ({}).shpi() };
  const check = () => notApplied();
  const { did, definition } = checkout((flow) => flow.step('ship', () => code.ship(), { check }));
  const { start, later } = await testFlow(definition);
  const states = [(await start()).state];
  for (let hour = 0; hour < 8; hour++) states.push((await later(HOUR_MS)).state);
  expect(new Set(states)).toEqual(new Set(['paused']));
  code.ship = () => 'shipped';
  expect([(await later(HOUR_MS)).state, did]).toEqual(['done', ['reserve', 'charge']]);
});

test("a failed fetch is no typo, and uses up its step's attempts", async () => {
  const ship = () => Promise.reject(new TypeError('fetch failed', { cause: new Error('reset') }));
  const check = () => notApplied();
  const { did, definition } = checkout((flow) => flow.step('ship', ship, { check, backoff: 1 }));
  const { flows } = await testFlow(definition);
  await expect(flows.run(definition, order)).rejects.toThrow('fetch failed');
  expect(did).toEqual(UNDONE);
});

test('an undo that does not await its refused step leaves the flow stuck, until it can succeed', async () => {
  const bank = { refund: decline };
  const pay = defineFlow('pay', async (flow) => {
    const undo = () => void flow.step('refund', () => bank.refund(), { attempts: 1 });
    await flow.step('charge', () => 1, { undo });
    flow.fail('Out of stock.');
  });
  const { start, later } = await testFlow(pay);
  expect((await start()).state).toBe('stuck');
  bank.refund = async () => 'refunded';
  const status = await later(HOUR_MS);
  expect([status.state, statesOf(status)]).toEqual(['failed', { charge: 'done', refund: 'done' }]);
});

test.for([
  ['not-applied', [], (flow) => flow.sleep('pause', 0)],
  ['unknown', ['fee'], (flow) => flow.step('fee', () => 1)],
])('a failed flow is %s if the applied steps with no undo are %j', async ([outcome, stillApplied, last]) => {
  const { definition } = checkout(async (flow) => (await last(flow), flow.fail('Out of stock.')));
  const { flows } = await testFlow(definition);
  for (const _ of ['first', 'again'])
    await expect(flows.run(definition, order)).rejects.toMatchObject({ outcome, stillApplied });
});

test('the decision to undo is final, even if the next code would not make it', async () => {
  const state = { fails: true, refunds: 0 };
  const { did, definition } = checkout(
    (flow, does) => (state.fails ? flow.fail('No.') : flow.step('ship', does('ship'))),
    () => (state.fails ? decline() : state.refunds++),
  );
  const { start, later } = await testFlow(definition);
  await start();
  state.fails = false;
  expect(await later(HOUR_MS)).toMatchObject({ state: 'failed', failure: { reason: 'No.' } });
  expect([did, state.refunds]).toEqual([['reserve', 'charge', 'release'], 1]);
});

test('undoing waits for an unknown step, and then undoes it too', async () => {
  const { did, definition } = checkout((flow, does) =>
    Promise.all([
      flow.step('ship', timeOut, { undo: (parcel) => flow.step('recall', does(`recall ${parcel}`)) }),
      flow.step('insure', decline, { attempts: 1 }),
    ]),
  );
  const { start, later, ledger } = await testFlow(definition);
  await start();
  const { state, failure, steps } = await later(HOUR_MS);
  expect([state, failure.cancelled, did]).toEqual(['stuck', false, ['reserve', 'charge']]);
  await ledger.resolve(steps[2].id, applied('p_1'));
  expect([(await later()).state, did]).toEqual(['failed', UNDONE.toSpliced(2, 0, 'recall p_1')]);
});

test('an undo that cannot succeed leaves the flow stuck with an alarm, until it can', async () => {
  const bank = { isOpen: false, refunds: 0 };
  const { did, definition } = checkout(
    (flow) => flow.fail('No.'),
    () => (bank.isOpen ? bank.refunds++ : decline()),
  );
  const { start, later, codes, flows } = await testFlow(definition);
  let status = await start();
  while (status.state !== 'stuck') status = await later(10);
  expect([status.error, codes(), did]).toEqual([
    expect.stringContaining('"refund"'),
    ['FLOW_STUCK'],
    ['reserve', 'charge'],
  ]);
  bank.isOpen = true;
  await flows.wake(definition, order);
  expect([(await later()).state, bank.refunds, did.at(-1)]).toEqual(['failed', 1, 'release']);
});

test('a stuck undo stays stuck between its attempts, and is tried ever less often', async () => {
  let tries = 0;
  const { definition } = checkout(
    (flow) => flow.fail('No.'),
    () => (tries++, decline()),
  );
  const { start, later } = await testFlow(definition);
  for (let status = await start(); status.state !== 'stuck'; ) status = await later(10);
  const states = new Set();
  for (let second = 0; second < 600; second++) states.add((await later(1000)).state);
  expect([...states]).toEqual(['stuck']);
  // Ten minutes hold about ten rounds of three attempts.
  expect(tries).toBeLessThan(45);
});

test('an unknown undo is not repeated, and the undos after it wait', async () => {
  let refunds = 0;
  const { did, definition } = checkout(
    (flow) => flow.fail('No.'),
    () => (refunds++, timeOut()),
  );
  const { start, later } = await testFlow(definition);
  await start();
  expect([(await later(HOUR_MS)).state, refunds, did]).toEqual(['stuck', 1, ['reserve', 'charge']]);
});

test.for([
  ['waits', (flow) => flow.waitFor('packed')],
  ['is paused', timeOut],
  ['retries a step', (flow) => flow.step('ship', decline, { backoff: '1h' })],
])('a flow that %s can be cancelled', async ([, rest]) => {
  const { did, definition } = checkout(rest);
  const { start, later, flows } = await testFlow(definition);
  await start();
  expect(await flows.cancel(definition, order, 'The customer asked.')).toBe(true);
  expect(await flows.cancel(definition, order, 'Twice.')).toBe(true);
  expect(await later()).toMatchObject({
    state: 'failed',
    failure: { reason: 'The customer asked.', cancelled: true },
  });
  expect(did).toEqual(UNDONE);
});

test('a cancellation lets a running step end, undoes it, and starts no other', async () => {
  const [started, slow] = [gate(), gate()];
  const { did, definition } = checkout(async (flow, does) => {
    await flow.step('pack', () => (started.open(), slow.opened), {
      undo: () => flow.step('unpack', does('unpack')),
    });
    await flow.step('ship', does('ship'));
  });
  const { flows, deploy, later } = await testFlow(definition);
  const caller = flows.run(definition, order).catch((error) => error.cancelled);
  await started.opened;
  await flows.cancel(definition, order);
  expect(statesOf(await later(0, await deploy()))).toMatchObject({ pack: 'running' });
  expect(did).toEqual(['reserve', 'charge']);
  slow.open();
  expect([await caller, did]).toEqual([true, UNDONE.toSpliced(2, 0, 'unpack')]);
});

test('it is too late to cancel a done flow', async () => {
  const { did, definition } = checkout(() => 'shipped');
  const { start, later, flows } = await testFlow(definition);
  await start();
  expect([await flows.cancel(definition, order), (await later()).state, did.length]).toEqual([
    false,
    'done',
    2,
  ]);
});

test('a claim that lands after the flow was undone starts nothing', async () => {
  const { did, definition } = checkout((flow, does) => flow.step('ship', does('ship')));
  const { flows, link, store, deploy, later } = await testFlow(definition);
  const [stalled, goOn] = [gate(), gate()];
  // The step is named at once, and its claim is held up.
  link.write = async (writes) => {
    const at = writes.findIndex(({ kind }) => kind === 'checkout/ship');
    if (at < 0) return store.write(writes);
    const others = await store.write(writes.toSpliced(at, 1));
    stalled.open(others.length);
    await goOn.opened;
    return others.toSpliced(at, 0, ...(await store.write([{ ...writes[at], follows: undefined }])));
  };
  const caller = flows.run(definition, order).catch((error) => error.code);
  expect(await stalled.opened).toBe(2);
  const other = await deploy();
  await other.cancel(definition, order);
  await later(0, other);
  goOn.open();
  expect([await caller, did]).toEqual(['FLOW_FAILED', UNDONE]);
});

test('a branch of the code that wakes during the undoing starts no step', async () => {
  const undoing = gate();
  const { did, definition } = checkout(
    (flow, does) => {
      void undoing.opened.then(() => flow.step('ship', does('ship')));
      flow.fail('No.');
    },
    () => (undoing.open(), new Promise((resolve) => setTimeout(resolve, 10))),
  );
  const { start } = await testFlow(definition);
  expect([(await start()).state, did]).toEqual(['failed', ['reserve', 'charge', 'release']]);
});
