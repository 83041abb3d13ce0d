import { expect, test } from 'vitest';
import { defineFlow } from '../../src/flows/index.js';
import { applied, notApplied, unknown } from '../../src/index.js';
import { gate } from '../support/gate.js';
import { all, timeOut } from '../support/ledger.js';
import { decline, effects, HOUR_MS, order, statesOf, testBank, testFlow } from './support.js';

test('a step that was not applied is retried with backoff, and its final refusal is what a replay gets', async () => {
  let tries = 0;
  const pay = defineFlow('pay', async (flow) => {
    const charge = () => (++tries > 3 ? 'card' : decline());
    const paid = await flow.step('card', charge, { attempts: 3, backoff: '1m' }).catch((error) => error.code);
    await flow.sleep('pause', '1d');
    return paid;
  });
  const { start, later } = await testFlow(pay);
  await start();
  const seen = [tries];
  for (const ms of [25_000, 36_000, 55_000, 66_000]) seen.push((await later(ms), tries));
  expect(seen).toEqual([1, 1, 2, 2, 3]);
  expect(await later(25 * HOUR_MS)).toMatchObject({ result: { value: 'NOT_APPLIED' } });
  expect(tries).toBe(3);
});

test('an unknown step is asked about with backoff, and the flow goes on from the answer', async () => {
  const bank = testBank();
  let asked = 0;
  const check = (op) => (++asked < 3 ? unknown() : bank.check(op));
  const pay = defineFlow('pay', (flow) =>
    flow.step('charge', (op) => (bank.charge(op), timeOut()), { check, backoff: '1m' }),
  );
  const { start, later } = await testFlow(pay);
  await start();
  const seen = [asked];
  for (const ms of [61_000, 55_000, 66_000, 241_000]) seen.push((await later(ms), asked));
  expect(seen).toEqual([0, 1, 1, 2, 3]);
  expect([(await later()).result, bank.charges.length]).toEqual([{ value: 'ch_1' }, 1]);
});

test("a step that its kind's check finds not applied runs again", async () => {
  const bank = testBank();
  let tries = 0;
  const pay = defineFlow('pay', (flow) =>
    flow.step('charge', (op) => (++tries === 1 ? timeOut() : bank.charge(op)), { backoff: 1 }),
  );
  const { flows, ledger } = await testFlow(pay);
  ledger.check('pay/charge', bank.check);
  expect([(await flows.run(pay, order)).value, tries]).toEqual(['ch_1', 2]);
});

test('a repeatable step runs again under the same id, and a later refusal does not clear the doubt', async () => {
  const ids = [];
  const answers = [timeOut, decline, decline, decline, () => 'ch_1'];
  const pay = defineFlow('pay', (flow) =>
    flow.step('charge', (op) => answers[ids.push(op.id) - 1](), { repeatable: true, backoff: 1 }),
  );
  const { flows } = await testFlow(pay);
  expect([(await flows.run(pay, order)).value, ids.length, new Set(ids).size]).toEqual(['ch_1', 5, 1]);
});

test.for([
  ['applied', applied('by hand'), ['charge', 'finally']],
  ['not applied', notApplied(), ['charge', 'charge', 'finally']],
])(
  'with no check, the code cannot catch an unknown step, and waits for a person to say %s',
  async ([, verdict, expected]) => {
    const { did, does } = effects();
    const pay = defineFlow('pay', async (flow) => {
      try {
        await flow.step('charge', () => (did.push('charge') === 1 ? timeOut() : 'again'));
      } catch {
        await flow.step('other card', does('other card'));
      } finally {
        await flow.step('finally', does('finally'));
      }
    });
    const { start, later, ledger, codes } = await testFlow(pay);
    await start();
    let status;
    for (let looks = 0; looks < 12; looks++) status = await later(HOUR_MS);
    expect(status).toMatchObject({ state: 'stuck', steps: [{ state: 'unknown', error: 'timed out' }] });
    expect([did, codes()[0]]).toEqual([['charge'], 'FLOW_STUCK']);
    await expect(ledger.resolve(status.id, notApplied())).rejects.toMatchObject({ code: 'IN_PROGRESS' });
    await ledger.resolve(status.steps[0].id, verdict);
    expect([(await later()).state, did]).toEqual(['done', expected]);
  },
);

test('a flow whose step a person has resolved is no longer stuck while its next step runs', async () => {
  const [started, shipped] = [gate(), gate()];
  const pay = defineFlow('pay', async (flow) => {
    await flow.step('charge', timeOut);
    await flow.step('ship', () => (started.open(), shipped.opened));
  });
  const { start, later, ledger, status } = await testFlow(pay);
  await start();
  const stuck = await later(HOUR_MS);
  await ledger.resolve(stuck.steps[0].id, applied());
  const ended = later();
  await started.opened;
  expect([stuck.state, (await status()).state]).toEqual(['stuck', 'running']);
  shipped.open();
  await ended;
});

test('a result that cannot be stored stops the flow until a person gives one', async () => {
  let charges = 0;
  const pay = defineFlow('pay', (flow) => flow.step('charge', () => (charges++, Symbol('socket'))));
  const { start, later, ledger } = await testFlow(pay);
  const { state, steps } = await start();
  await ledger.resolve(steps[0].id, applied('ch_1'));
  expect([state, (await later()).result, charges]).toEqual(['stuck', { value: 'ch_1' }, 1]);
});

test('steps run in parallel, and one that backs off is retried while another is at work', async () => {
  const retried = gate();
  let tries = 0;
  const pay = defineFlow('pay', (flow) =>
    Promise.all([
      flow.step('slow', () => retried.opened),
      flow.step('flaky', () => (++tries < 3 ? decline() : (retried.open('slow'), 'flaky')), { backoff: 5 }),
    ]),
  );
  const { start } = await testFlow(pay);
  expect((await start()).result).toEqual({ value: ['slow', 'flaky'] });
});

test('a race has the same winner in every replay', async () => {
  const slow = gate();
  const { did, does } = effects();
  const pay = defineFlow('pay', async (flow) => {
    const winner = await Promise.race([
      flow.step('slow', () => slow.opened),
      flow.step('quick', () => 'quick'),
    ]);
    await flow.step(`after ${winner}`, () => (slow.open('slow'), does(winner)()));
    await flow.sleep('pause', '1h');
    return winner;
  });
  const { start, later } = await testFlow(pay);
  await start();
  expect([(await later(2 * HOUR_MS)).result, did]).toEqual([{ value: 'quick' }, ['quick']]);
});

test('a step that the code does not await is settled before the flow ends', async () => {
  const bank = testBank();
  const pay = defineFlow('pay', (flow) => {
    void flow.step('charge', (op) => (bank.charge(op), timeOut()), { check: bank.check, backoff: '1m' });
  });
  const { start, later } = await testFlow(pay);
  expect((await start()).state).toBe('waiting');
  expect(statesOf(await later(HOUR_MS))).toEqual({ charge: 'done' });
});

test.for([
  ['a name used twice', (flow) => flow.step('first', () => 2), 'used twice'],
  ['a misspelt option', (flow) => flow.step('next', () => 2, { chekc() {} }), 'chekc'],
  ['a typo in an effect', (flow) => flow.step('next', () => undefined.id), 'In the step "next": Cannot read'],
  ['a bad duration', (flow) => flow.sleep('next', 'soon'), 'duration'],
  [
    'a transaction on a store that has none',
    (flow) => flow.transaction('next', () => 2),
    'Transactions need',
  ],
])('%s pauses the flow, and its code cannot catch that', async ([, mistake, message]) => {
  const pay = defineFlow('pay', async (flow) => {
    await flow.step('first', () => 1);
    await mistake(flow).catch(() => {});
  });
  const { start } = await testFlow(pay);
  expect(await start()).toMatchObject({ state: 'paused', error: expect.stringContaining(message) });
});

test('the next step does not start until the result before it is durable', async () => {
  const { did, does } = effects();
  const pay = defineFlow('pay', async (flow) => {
    await flow.step('charge', does('charge'));
    await flow.step('ship', does('ship'));
  });
  const { start, flows, link, store } = await testFlow(pay);
  link.write = (writes) => (writes.some(({ result }) => result) ? timeOut() : store.write(writes));
  await start();
  expect(did).toEqual(['charge']);
  link.write = store.write;
  await flows.run(pay, order);
  expect(did).toEqual(['charge', 'ship']);
});

test('a claim that was left before its step was named needs no person', async () => {
  const { did, does } = effects();
  const pay = defineFlow('pay', (flow) => flow.step('charge', does('charge')));
  const { flows, later, link, store, deploy, ledger } = await testFlow(pay);
  const killed = gate();
  link.write = async (writes) => {
    const claim = writes.find(({ kind }) => kind === 'pay/charge');
    if (!claim) return store.write(writes);
    killed.open(store.write([claim]));
    return new Promise(() => {});
  };
  void flows.run(pay, order).catch(() => {});
  await killed.opened;
  expect([(await later(HOUR_MS, await deploy())).state, did]).toEqual(['done', ['charge']]);
  expect(await all(ledger.list({ state: 'unknown' }))).toEqual([]);
});

test('a step that ends in a process which has handed its flow over does not change who won a race', async () => {
  const [started, slow] = [gate(), gate()];
  const pay = defineFlow('pay', async (flow) => {
    const winner = await Promise.race([
      flow.step('slow', () => (started.open(), slow.opened)),
      flow.waitFor('hurry'),
    ]);
    await flow.sleep(`after ${winner}`, '1h');
    return winner;
  });
  const { flows, later, deploy } = await testFlow(pay);
  const next = await deploy();
  void flows.run(pay, order).catch(() => {});
  await started.opened;
  const closed = flows.close();
  await next.send(pay, order, 'hurry', 'event');
  const statusAfter = (ms) => later(ms, next);
  await expect.poll(async () => statesOf(await statusAfter(0))['after event']).toBe('waiting');
  slow.open('slow');
  await closed;
  expect(await statusAfter(2 * HOUR_MS)).toMatchObject({ result: { value: 'event' } });
});
