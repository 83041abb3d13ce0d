import { setImmediate as nextTurn } from 'node:timers/promises';

/** Signing takes about half a millisecond, with no I/O, and each group costs a commit. */
const PER_GROUP = 32;
/** A group commit gathers for as long as each turn of the event loop brings more, so some turns must bring nothing. */
const QUIET_TURNS = 3;

/**
 * Lets callers through in order, a group at a time, so that one group is stored and sent before the next is signed.
 * A burst that signed all at once would stall the process, and keep the first bytes from the network until the last
 * were made.
 */
export class Turnstile {
  readonly #waiting: (() => void)[] = [];
  #turning = false;

  pass(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      if (!this.#turning) void this.#turn();
    });
  }

  async #turn(): Promise<void> {
    this.#turning = true;
    await nextTurn();
    while (this.#waiting.length > 0) {
      for (const resolve of this.#waiting.splice(0, PER_GROUP)) resolve();
      for (let turn = 0; turn <= QUIET_TURNS; turn++) await nextTurn();
    }
    this.#turning = false;
  }
}
