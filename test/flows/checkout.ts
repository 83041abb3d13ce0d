// Free of the test runner, so that child processes can use it.
import { defineFlow } from '../../src/flows/index.js';
import { applied, NotAppliedError, notApplied } from '../../src/index.js';

/** A bank and a warehouse that deduplicate nothing. They take every write, unless its reference was voided first. */
export class Outside {
  /** By order: what was done, in order. */
  done = new Map<number, string[]>();
  #references = new Map<string, 'taken' | 'voided'>();

  /** Gives whether the write of this reference was taken. With no `what`, it is only looked up, and voided if absent. */
  serve({ order, what, reference }) {
    if (!this.#references.has(reference)) this.#references.set(reference, what ? 'taken' : 'voided');
    const isTaken = this.#references.get(reference) === 'taken';
    if (what && isTaken) this.done.set(order, [...(this.done.get(order) ?? []), what]);
    return isTaken;
  }
}

export const isOutOfStock = (order: number) => order % 4 === 0;

/** `call` reaches an `Outside`. With `write`, stock is reserved and released in transactions. */
export function checkoutOver(call, { write, backoff = 20 } = {}) {
  return defineFlow('checkout', async (flow, order: number) => {
    const outside = (what, options = {}) =>
      flow.step(
        what,
        async ({ attemptId: reference }) => {
          if (what === 'ship' && isOutOfStock(order)) throw new NotAppliedError('out of stock');
          if (!(await call({ order, what, reference }))) throw new NotAppliedError('voided');
        },
        {
          check: async ({ attemptId: reference }) => ((await call({ reference })) ? applied() : notApplied()),
          attempts: what === 'ship' ? 2 : 100,
          backoff,
          ...options,
        },
      );
    if (write) {
      const undo = () => flow.transaction('release', (tx) => write(tx, order, -1));
      await flow.transaction('reserve', (tx) => write(tx, order, 1), { undo });
    }
    await outside('charge', { undo: () => outside('refund') });
    const shipping = outside('ship', { undo: () => outside('recall') });
    // A replay that found another winner would come to a step that is not the recorded one, and pause.
    const winner = await Promise.race([
      shipping.then(() => 'shipping'),
      flow.waitFor('hurry', { timeout: backoff }).then((event) => (event ? 'the event' : 'the timeout')),
    ]);
    await flow.step(`after ${winner}`, () => {}, { repeatable: true, backoff });
    await shipping;
  });
}
