import { expect, test } from 'vitest';
import { systemClock } from '../../base/system-clock.js';
import { Batcher } from '../../ledger/store/batcher.js';
import { SigningQueue } from './signing-queue.js';

test('each group of a burst is committed by itself, in order, and none waits for the last', async () => {
  const commits = [];
  const send = async (items) => {
    commits.push(items);
    return items;
  };
  const [queue, store] = [new SigningQueue(), new Batcher({ clock: systemClock, timeoutMs: 5000, send })];
  const burst = Array.from({ length: 40 }, (_, number) => number);
  await Promise.all(burst.map((number) => queue.waitForTurn().then(() => store.add(number))));
  expect(commits).toEqual([burst.slice(0, 16), burst.slice(16, 32), burst.slice(32)]);
});
