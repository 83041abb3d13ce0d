import { expect, test } from 'vitest';
import { checkCheckouts } from './checkouts.js';

test.for([
  [3, true, 'reserve charge ship', undefined],
  [12, true, 'reserve charge refund release', undefined],
  [3, true, 'reserve charge charge ship', 'duplicate'],
  [3, false, 'reserve charge ship', 'duplicate'],
  [3, true, 'reserve charge', 'lost'],
  [12, true, 'reserve charge release refund', 'wrong result'],
])('the checker judges order %i (placed: %s) after "%s" as %s', ([no, isPlaced, did, expected]) => {
  const effects = { rows: isPlaced ? [{ no }] : [], checkouts: did.split(' ').map((what) => ({ no, what })) };
  expect([...checkCheckouts([{ no, front: 'app' }], effects)][0]?.type).toBe(expected);
});
