// The flow that some of the apps' orders start. Its bank and warehouse are rows that commit by themselves.
import { applied, NotAppliedError, notApplied } from 'retrysafe';
import { defineFlow } from 'retrysafe/flows';
import { isOutOfStock } from '../checkouts.js';
import { pool } from './database.js';

const TAKE = 'INSERT INTO checkout_effects (reference, no, what) VALUES ($1, $2, $3)';
const VOID = 'INSERT INTO checkout_effects (reference) VALUES ($1) ON CONFLICT DO NOTHING';

async function check({ attemptId }) {
  await pool.query(VOID, [attemptId]);
  const { rows } = await pool.query('SELECT what FROM checkout_effects WHERE reference = $1', [attemptId]);
  return rows[0].what ? applied() : notApplied();
}

export const checkout = defineFlow('checkout', async (flow, no: number) => {
  const inShop = (what, undo?) =>
    flow.transaction(what, async (tx, op) => void (await tx.query(TAKE, [op.attemptId, no, what])), { undo });
  const outside = (what, undo?) =>
    flow.step(what, async (op) => void (await pool.query(TAKE, [op.attemptId, no, what])), {
      check,
      undo,
      attempts: 1000,
    });

  await inShop('reserve', () => inShop('release'));
  await outside('charge', () => outside('refund'));
  await flow.sleep('pack', 100);
  await flow.step('pick', () => isOutOfStock(no) && Promise.reject(new NotAppliedError('Out of stock.')), {
    // It has no effect, so an attempt that was cut off was not applied.
    check: () => notApplied(),
    attempts: 1,
  });
  await outside('ship');
});
