import { setImmediate as nextTurn } from 'node:timers/promises';

/** Signing and its check take about a millisecond, with no I/O, and each group costs a commit. */
const PER_GROUP = 16;
/** The check takes a turn of the event loop, and the store's batch is sent once a further turn adds no write to it. */
const QUIET_TURNS = 4;

/**
 * Lets callers sign in order, a group at a time, so that one group is stored and sent before the next is signed.
 * A burst that signed all at once would stall the process, and keep the first bytes from the network until the last
 * were made.
 */
export class SigningQueue {
  readonly #waiting: (() => void)[] = [];
  #isReleasing = false;

  waitForTurn(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      if (!this.#isReleasing) void this.#releaseGroups();
    });
  }

  async #releaseGroups(): Promise<void> {
    this.#isReleasing = true;
    await nextTurn();
    while (this.#waiting.length > 0) {
      for (const resolve of this.#waiting.splice(0, PER_GROUP)) resolve();
      for (let turn = 0; turn <= QUIET_TURNS; turn++) await nextTurn();
    }
    this.#isReleasing = false;
  }
}
