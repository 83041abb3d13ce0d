import { type Clock, TIMED_OUT, within } from '../../base/clock.js';
import { RetrysafeError } from '../../base/errors.js';
import { StoreUnavailableError } from './batcher.js';
import type { Store, StoreLimits } from './store.js';

/** Opens a store when it is first needed. Until then nothing connects and no timer runs. A failure is not remembered. */
export class Opening {
  isOpen = false;
  readonly #store: Store;
  /** What is still to be done before the first call may go ahead, in order. */
  readonly #steps: (() => Promise<unknown>)[];
  readonly #listeners: (() => void)[] = [];
  #underWay: Promise<void> | undefined;
  #mustClose = false;

  constructor(store: Store, limits: StoreLimits) {
    this.#store = store;
    this.#steps = [() => store.open(limits).then(() => (this.#mustClose = true))];
  }

  /** Adds a step, such as a front's migration. Call it only while the store is not open. */
  addStep(step: () => Promise<unknown>): void {
    this.#steps.push(step);
  }

  /** Calls `start` once the store is open, or now if it is. */
  whenOpen(start: () => void): void {
    if (this.isOpen) start();
    else this.#listeners.push(start);
  }

  open(): Promise<void> {
    this.#underWay ??= this.#takeSteps().finally(() => (this.#underWay = undefined));
    return this.#underWay;
  }

  /** For a call, which must be refused within seconds. The opening itself goes on. */
  async openWithin(clock: Clock, timeoutMs: number): Promise<void> {
    if ((await within(clock, timeoutMs, this.open())) !== TIMED_OUT) return;
    throw new StoreUnavailableError(new Error(`it did not open within ${timeoutMs} ms.`));
  }

  /** An opening that is under way may never end, so that one is closed afterwards, without waiting. */
  async close(): Promise<void> {
    const close = async (): Promise<void> => (this.#mustClose ? this.#store.close() : undefined);
    this.#listeners.length = 0;
    if (!this.#underWay) return close();
    this.#underWay.finally(close).catch(() => {});
  }

  async #takeSteps(): Promise<void> {
    for (; this.#steps[0]; this.#steps.shift()) {
      await this.#steps[0]().catch((cause: unknown) => {
        throw cause instanceof RetrysafeError ? cause : new StoreUnavailableError(cause);
      });
    }
    this.isOpen = true;
    for (const start of this.#listeners.splice(0)) start();
  }
}
