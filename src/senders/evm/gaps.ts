import type { Adopt } from '../send-handle.js';
import type { EvmAccount } from './account.js';
import type { ChainView } from './chain-view.js';
import type { EvmOp } from './types.js';

/** A gap is filled with an empty transaction only after this many polls, since a new operation may use it for free. */
const POLLS_BEFORE_FILLING = 5;
const MAX_PER_PASS = 256;

/** Clears the way for operations that wait behind a nonce which this process has nothing on. */
export class Gaps {
  /** When each nonce was first found to be in the way. */
  #since = new Map<number, number>();

  /** `ops` have unused nonces, and are in that order. `next` is the nonce that the chain wants next. */
  async close(account: EvmAccount, view: ChainView, ops: EvmOp[], next: number, adopt: Adopt): Promise<void> {
    const own = new Set(ops.map((op) => op.newest.nonce));
    const last = ops.at(-1)?.newest.nonce ?? -1;
    const hasGap = last - next + 1 > own.size;
    if (!hasGap) return this.#since.clear();
    const pendingCount = await view.pendingCount();
    // A nonce that is in the pool may be another program's, so it is left alone. The exception is the next to be
    // mined, which may be our own empty transaction, with fees that are now too low.
    const nonces = next < Math.min(pendingCount, last) && !own.has(next) ? [next] : [];
    for (let nonce = Math.max(next, pendingCount); nonce < last && nonces.length < MAX_PER_PASS; nonce++) {
      if (!own.has(nonce)) nonces.push(nonce);
    }
    const now = account.settings.clock.now();
    this.#since = new Map(nonces.map((nonce) => [nonce, this.#since.get(nonce) ?? now]));
    const due = nonces.filter(
      (nonce) => now - (this.#since.get(nonce) ?? now) >= POLLS_BEFORE_FILLING * account.settings.pollMs,
    );

    let firstMissing = pendingCount;
    for (const nonce of due) {
      const { type, slot } = await account.nonces.statusOf(nonce);
      if (slot?.holder && (type === 'promised' || type === 'signed')) {
        await adopt(slot.holder);
      } else if (nonce < pendingCount) {
        if (slot?.holder === null) await account.fill(nonce, view.node);
        this.#since.delete(nonce);
      } else if (nonce === firstMissing && (await account.nonces.slots.take(nonce, null, slot))) {
        await account.fill(nonce, view.node);
        firstMissing = await view.pendingCount();
      }
    }
  }
}
