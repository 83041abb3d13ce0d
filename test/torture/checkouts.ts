// The flows' part of the plan and of the verdict.
import { type Effects, type Finding, groupBy } from './check.js';
import type { Order } from './plan.js';

/** A row with no `what` is a reference that a check has voided. */
export const CHECKOUT_SCHEMA =
  'CREATE TABLE checkout_effects (at serial, reference uuid PRIMARY KEY, no int, what text)';
export const CHECKOUT_EFFECTS = 'SELECT no, what FROM checkout_effects WHERE what IS NOT NULL ORDER BY at';

/** Of the orders that go to an app. */
export const hasCheckout = (no: number) => no % 3 === 0;
export const isOutOfStock = (no: number) => no % 4 === 0;

/** An order that was placed is owed one whole checkout, in order. One that was not placed is owed none. */
export function* checkCheckouts(
  orders: Order[],
  { rows, checkouts }: Pick<Effects, 'rows' | 'checkouts'>,
): Generator<Finding> {
  const [placed, effectsOf] = [new Set(rows.map(({ no }) => no)), groupBy(checkouts, ({ no }) => no)];
  for (const { no, front } of orders) {
    const ending = isOutOfStock(no) ? ['refund', 'release'] : ['ship'];
    const owed = front === 'app' && hasCheckout(no) && placed.has(no) ? ['reserve', 'charge', ...ending] : [];
    const did = (effectsOf.get(no) ?? []).map(({ what }) => what);
    if (did.join() === owed.join()) continue;
    const type = did.length > owed.length ? 'duplicate' : did.length < owed.length ? 'lost' : 'wrong result';
    yield { type, where: 'checkout', detail: `order ${no} had "${did}", not "${owed}"` };
  }
}
