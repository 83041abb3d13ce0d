import { expect, test } from 'vitest';
import { MIB } from '../../http/messages.js';
import { Slots } from './slots.js';

function slotsOf(limit) {
  const timers = [];
  const clock = { random: () => 0, after: (_ms, task) => (timers.push(task), { cancel() {} }) };
  const slots = new Slots(clock, limit);
  const granted = [];
  const ask = (name, bytes = 1) =>
    void slots.take(bytes).then((isGranted) => granted.push(isGranted && name));
  return { slots, timers, ask, settled: () => new Promise(setImmediate).then(() => granted) };
}

test('large bodies wait for memory, and a new webhook does not overtake them', async () => {
  const { slots, ask, settled } = slotsOf(100);
  for (let count = 0; count < 7; count++) ask(count, 10 * MIB);
  expect([await settled(), slots.takeIfFree(1)]).toEqual([[0, 1, 2, 3, 4, 5], false]);
  slots.free(10 * MIB);
  expect([(await settled()).at(-1), slots.takeIfFree(1)]).toEqual([6, true]);
});

test('an outage lets one delivery start after each pause, and its end lets all', async () => {
  const { slots, timers, ask, settled } = slotsOf(2);
  const end = (isOutage) => (slots.report(isOutage), slots.free(1));
  for (const name of 'abcdef') ask(name);
  end(true);
  end(true);
  expect([await settled(), timers.length]).toEqual([['a', 'b'], 1]);
  timers[0]();
  expect(await settled()).toEqual(['a', 'b', 'c']);
  end(false);
  slots.close();
  expect(await settled()).toEqual(['a', 'b', 'c', 'd', 'e', false]);
});
