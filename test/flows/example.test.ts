import { expect, test } from 'vitest';
import { launchScript } from '../support/processes.js';
import { scratch } from '../support/scratch.js';

test('the checkout example is killed at each thing that it does, and ends right', {
  timeout: 180_000,
}, async () => {
  const [folder, seen] = [scratch('shop'), new Set()];
  let [ending, kills] = [{ code: null, stdout: '' }, -1];
  for (; ending.code === null; kills++) {
    const { child, output, kill, exited } = launchScript('examples/checkout-flow.ts', [folder]);
    child.stdout.on('data', () => {
      const lines = output.stdout.match(/^order-\d: .*(?=\n)/gm) ?? [];
      if (lines.some((line) => !seen.has(line))) void kill();
      for (const line of lines) seen.add(line);
    });
    ending = await exited;
  }
  expect(ending).toMatchObject({ code: 0, stderr: '' });
  expect(ending.stdout.trim().split('\n').slice(-2)).toEqual([
    'order-1 is shipped, after charge and ship.',
    'order-2 is cancelled, after charge and refund.',
  ]);
  expect(kills).toBeGreaterThanOrEqual(4);
});
