import { expect, test } from 'vitest';
import { simulateFailovers } from './failovers.js';

/** `SEEDS=2000 npm test -- simulation/failovers` searches further. */
const SEEDS = Number(process.env.SEEDS ?? 20);

test('through failovers that lose writes, nothing happens twice unless an alarm has named a loss', {
  timeout: SEEDS * 5000,
}, async () => {
  const reached = new Set();
  // In the first, a check is put off on the new server before anyone has healed.
  for (const seed of [51, ...Array.from({ length: SEEDS }, (_, at) => at + 1)]) {
    const { broken, marks } = await simulateFailovers(seed);
    expect({ seed, broken }).toEqual({ seed, broken: [] });
    for (const mark of marks) reached.add(mark);
  }
  expect([...reached]).toEqual(
    expect.arrayContaining(['writes lost', 'second failover', 'RECORDS_RESTORED', 'RECORDS_LOST']),
  );
});

test.for([
  ['cannot name its server', (store) => ({ ...store, identify: undefined })],
  [
    'takes a call that was meant for another server',
    (store) => ({ ...store, write: (writes) => store.write(writes), read: (ids) => store.read(ids) }),
  ],
])('with a store that %s, it finds a duplicate', async ([, tamper]) => {
  let duplicate;
  for (let seed = 1; seed <= 50 && !duplicate; seed++)
    duplicate = (await simulateFailovers(seed, tamper)).broken.find((rule) => rule.startsWith('duplicate'));
  expect(duplicate).toBeDefined();
});
