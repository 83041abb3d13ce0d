import { expect, test } from 'vitest';
import { simulateFlows } from './flows.js';

/** `SEEDS=2000 npm test -- simulation/flows` searches further. */
const SEEDS = Number(process.env.SEEDS ?? 30);

test('under crashes, deploys, pauses, lost replies and clock jumps, every flow ends shipped or undone', {
  timeout: SEEDS * 4000,
}, async () => {
  const reached = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const { broken, marks } = await simulateFlows(seed);
    expect({ seed, broken }).toEqual({ seed, broken: [] });
    for (const mark of marks) reached.add(mark);
  }
  const faults = ['crash', 'deploy', 'pause', 'bank reply lost', 'store reply lost'];
  const races = ['after shipping', 'after the event', 'after the timeout'];
  const endings = [
    'done: charge,ship',
    'failed: ',
    'failed: charge,refund',
    'failed: charge,ship,recall,refund',
  ];
  expect([...reached]).toEqual(expect.arrayContaining([...faults, ...races, ...endings]));
});

test('with a store that ignores tokens, it finds a flow that ends wrong', async () => {
  const ignoringTokens = (store) => ({
    ...store,
    async write(writes) {
      const records = await store.read(writes.map(({ id }) => id));
      const tokenOf = (write) => records.find(({ id }) => id === write.id)?.token ?? write.ifToken;
      return store.write(writes.map((write) => ({ ...write, ifToken: tokenOf(write) })));
    },
  });
  let broken = [];
  for (let seed = 1; seed <= 50 && broken.length === 0; seed++)
    ({ broken } = await simulateFlows(seed, ignoringTokens));
  expect(broken).not.toEqual([]);
});
