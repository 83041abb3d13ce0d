import { expect, test } from 'vitest';
import { systemClock } from '../base/clock.js';
import { Batcher } from '../ledger/batcher.js';
import { Turnstile } from './turnstile.js';

test('each group of a burst is committed by itself, in order, and none waits for the last', async () => {
  const commits = [];
  const send = async (items) => {
    commits.push(items);
    return items;
  };
  const [turnstile, store] = [new Turnstile(), new Batcher({ clock: systemClock, timeoutMs: 5000, send })];
  const burst = Array.from({ length: 80 }, (_, number) => number);
  await Promise.all(burst.map((number) => turnstile.pass().then(() => store.add(number))));
  expect(commits).toEqual([burst.slice(0, 32), burst.slice(32, 64), burst.slice(64)]);
});
