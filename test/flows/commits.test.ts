/** A step's result shares a commit with what the code does next, and none of that may count without it. */
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { encodeValue } from '../../src/base/value-codec.js';
import { defineFlow } from '../../src/flows/index.js';
import { openLedger } from '../../src/index.js';
import { encodeNotes } from '../../src/ledger/front.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { describeOnStores } from '../support/stores.js';
import { effects, flowsOn, order, statesOf, testFlow } from './support.js';

/** What the code may do with a step's value. Each gives the flow's result, and names any further call after the value. */
const SEQUELS = {
  'a step': (flow, value, does) => flow.step(`ship ${value}`, does(`ship ${value}`, value)),
  'a sleep': (flow, value) => flow.sleep(`rest ${value}`, 1).then(() => value),
  'a failure': (flow, value) => (value === 'own' ? flow.fail('It is its own.') : value),
  'its end': (_flow, value) => value,
};

describeOnStores((kind) => {
  async function open(definition) {
    const store = (await kind.fresh()).store();
    const commits = [];
    const write = (writes, ...rest) => {
      if (writes.some((each) => (each.name ?? each).kind?.startsWith('pay'))) commits.push(writes);
      return store.write(writes, ...rest);
    };
    const ledger = await openLedger({ store: { ...store, write }, lease: '1h' });
    onTestFinished(() => ledger.close());
    return { store, ledger, commits, flows: await flowsOn(ledger, [definition]) };
  }

  test('a lone flow takes two commits and one for each step, or two if the store cannot chain writes', async () => {
    const pay = defineFlow('pay', async (flow) => {
      for (const step of ['reserve', 'charge', 'ship']) await flow.step(step, () => step);
    });
    const { flows, store, commits } = await open(pay);
    for (let key = 0; key < 20; key++) await flows.run(pay, { key: String(key) });
    expect(commits.length / 20).toBe(store.chainsWrites ? 5 : 8);
  });

  test.for(Object.keys(SEQUELS))('if a result is refused, %s goes by the recorded one', async (sequel) => {
    const { did, does } = effects();
    // Someone else settles the step just before its effect returns.
    const charge = async ({ id, attemptId }) => {
      const notes = encodeNotes({ window: null, doubts: [{ attemptId, startedAt: 0 }], vacant: true });
      const content = { state: 'done', notes, result: encodeValue('recorded'), dueInMs: null };
      await store.write([
        { type: 'update', id, ifToken: attemptId, token: randomUUID(), revision: 9, ...content },
      ]);
      return 'own';
    };
    const pay = defineFlow('pay', async (flow) =>
      SEQUELS[sequel](flow, await flow.step('charge', charge), does),
    );
    const { flows, store, ledger } = await open(pay);
    expect((await flows.run(pay, { ...order, wait: '20s' })).value).toBe('recorded');
    expect(did).toEqual(sequel === 'a step' ? ['ship recorded'] : []);
    const kinds = (await all(ledger.list())).map((record) => record.kind);
    expect(kinds.filter((each) => each.endsWith('own'))).toEqual([]);
  });
});

test.for(Object.keys(SEQUELS))('while the store fails a result, %s leaves no trace', async (sequel) => {
  const { did, does } = effects();
  const pay = defineFlow('pay', async (flow) =>
    SEQUELS[sequel](flow, await flow.step('charge', does('charge', 'ch_1')), does),
  );
  const { flows, link, store, start } = await testFlow(pay);
  const claimed = [];
  link.write = async (writes) => {
    if (writes.some(({ name, state }) => name?.kind === 'pay/charge' && state === 'done'))
      throw new Error('No.');
    const results = await store.write(writes);
    claimed.push(...writes.flatMap(({ kind }, at) => (kind && results[at] === true ? [kind] : [])));
    return results;
  };
  expect([statesOf(await start()), did]).toEqual([{ charge: 'running' }, ['charge']]);
  await expect(flows.run(pay, { ...order, wait: 0 })).rejects.toMatchObject({ code: 'IN_PROGRESS' });
  expect(claimed).toEqual(['pay', 'pay/charge']);

  link.write = store.write;
  expect((await flows.run(pay, order)).value).toBe('ch_1');
  expect(did).toEqual(sequel === 'a step' ? ['charge', 'ship ch_1'] : ['charge']);
});

test('a result is written at once, though the code then awaits something of its own', async () => {
  const [reached, goOn] = [gate(), gate()];
  const pay = defineFlow('pay', async (flow) => {
    await flow.step('charge', () => 'ch_1');
    reached.open();
    await goOn.opened;
  });
  const { flows, batches } = await testFlow(pay);
  const running = flows.run(pay, order);
  await reached.opened;
  await new Promise(setImmediate);
  expect(batches.at(-1)).toMatchObject([{ name: { kind: 'pay/charge' }, state: 'done' }]);
  goOn.open();
  await running;
});
