import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { sleep } from './clock.js';
import { Loop, type LoopOptions } from './loop.js';

/** On the global timers, which can be faked. */
const clock = {
  now: () => performance.now(),
  after(ms, task: () => void) {
    const timeout = setTimeout(task, ms);
    return { cancel: () => clearTimeout(timeout) };
  },
  soon: (task: () => void) => setImmediate(task),
  random: Math.random,
};

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** A loop that pauses 100 ms, and the times at which its passes started. */
function start({ pass, ...options }: Partial<LoopOptions> = {}) {
  const origin = performance.now();
  const starts: number[] = [];
  const errors: unknown[] = [];
  const loop = new Loop({
    clock,
    pass: () => starts.push(performance.now() - origin) && pass?.(),
    pauseMs: () => 100,
    onError: (error) => errors.push(error),
    ...options,
  });
  return { loop, starts, errors };
}

test('pauses between the end of one pass and the start of the next', async () => {
  const { starts } = start({ firstPauseMs: 10, pass: () => sleep(clock, 50) });
  await vi.advanceTimersByTimeAsync(400);
  expect(starts).toEqual([10, 160, 310]);
});

test('a wake brings a pass forward, never puts one off, and keeps the least pause', async () => {
  const { loop, starts } = start({ minPauseMs: 10 });
  await vi.advanceTimersByTimeAsync(2);
  loop.wake();
  loop.wake(500);
  await vi.advanceTimersByTimeAsync(28);
  loop.wake(5);
  await vi.advanceTimersByTimeAsync(110);
  expect(starts).toEqual([0, 10, 35, 135]);
});

test('a wake during a pass is kept for its end', async () => {
  const { loop, starts } = start({ pass: () => sleep(clock, 50), pauseMs: () => Infinity });
  await vi.advanceTimersByTimeAsync(20);
  loop.wake();
  await vi.advanceTimersByTimeAsync(1000);
  expect(starts).toHaveLength(2);
  expect(starts[1]).toBeGreaterThanOrEqual(50);
});

test('goes on after a failure, and counts those in a row', async () => {
  const fails = [true, true, false, true];
  const { starts, errors } = start({
    pass: () => fails.shift() && Promise.reject(new Error('down')),
    pauseMs: (failures) => (failures ? failures * 10 : 100),
  });
  await vi.advanceTimersByTimeAsync(150);
  expect(starts).toEqual([0, 10, 30, 130, 140]);
  expect(errors).toHaveLength(3);
});

test('runNow waits for the pass under way, makes another, and throws its error', async () => {
  const pass = () => sleep(clock, 50).then(() => Promise.reject(new Error('down')));
  const { loop, starts, errors } = start({ pass });
  await vi.advanceTimersByTimeAsync(20);
  const outcome = loop.runNow().catch((error) => error.message);
  await vi.advanceTimersByTimeAsync(100);
  expect([await outcome, starts, errors.length]).toEqual(['down', [0, 50], 1]);
});

test('stop waits for the pass under way, and no other follows', async () => {
  const { loop, starts } = start({ pass: () => sleep(clock, 50) });
  await vi.advanceTimersByTimeAsync(20);
  const ended = vi.fn();
  void loop.stop().then(ended);
  await vi.advanceTimersByTimeAsync(20);
  expect(ended).not.toHaveBeenCalled();
  loop.wake();
  await vi.advanceTimersByTimeAsync(500);
  await loop.runNow();
  expect([ended.mock.calls.length, starts]).toEqual([1, [0]]);
});
