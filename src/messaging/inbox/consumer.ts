import { backoffMs, TIMED_OUT, within } from '../../base/clock.js';
import type { Duration } from '../../base/duration.js';
import { Loop } from '../../base/loop.js';
import { readStopTimeout } from '../options.js';
import { Queue, type QueueSettings } from './queue.js';
import type { Source, Subscription } from './source.js';

const REOPENING = { firstMs: 100, maxMs: 5000 };
const REPLAYS_EVERY_MS = 1000;

export interface ConsumerParts extends QueueSettings {
  source: Source;
  runReplays: () => Promise<unknown>;
  probeDatabase: () => Promise<unknown>;
}

/** Feeds an inbox from a broker until it is stopped, and subscribes again whenever the subscription breaks. */
export class Consumer {
  readonly #parts: ConsumerParts;
  #queue: Queue | undefined;
  #subscription: Subscription | undefined;
  /** Subscriptions in a row that failed to open, or broke soon after. */
  #failures = 0;
  #isStopping = false;
  #loop!: Loop;
  #ended!: Promise<void>;

  /** @internal */
  constructor(parts: ConsumerParts) {
    this.#parts = parts;
  }

  /** @internal */
  async start(): Promise<this> {
    await this.#subscribe();
    this.#loop = new Loop({
      clock: this.#parts.engine.clock,
      pass: () => this.#pass(),
      pauseMs: () => this.#pauseMs(),
      onError: this.#parts.report,
      keepsAlive: true,
    });
    this.#ended = this.#loop.ended.then(() => this.#unsubscribe());
    return this;
  }

  /**
   * Takes no more messages, and waits up to `timeout` (default 10 s) for those in hand and their acknowledgements.
   * The broker delivers the rest again.
   */
  async stop(options: { timeout?: Duration } = {}): Promise<void> {
    const timeoutMs = readStopTimeout(options);
    this.#isStopping = true;
    void this.#queue?.drain();
    void this.#loop.stop();
    if ((await within(this.#parts.engine.clock, timeoutMs, this.#ended)) === TIMED_OUT)
      void this.#queue?.close();
  }

  #pass(): unknown {
    if (this.#parts.engine.closing) return void this.#loop.stop();
    // The broker counts a delivery for each message that a subscription gets, so none is opened while the database is down.
    if (!this.#subscription) return this.#parts.probeDatabase().then(() => this.#subscribe());
    if (!this.#queue?.isOpen) return this.#unsubscribe();
    this.#failures = 0;
    return this.#parts.runReplays();
  }

  #pauseMs(): number {
    if (!this.#subscription) return backoffMs(REOPENING, ++this.#failures, this.#parts.engine.clock.random());
    return this.#queue?.isOpen ? REPLAYS_EVERY_MS : 0;
  }

  /** Each subscription has a queue of its own, which is empty before the next begins: redeliveries must not be overtaken. */
  async #subscribe(): Promise<void> {
    if (this.#isStopping) return;
    const { source, report } = this.#parts;
    const queue = new Queue(this.#parts);
    this.#queue = queue;
    try {
      this.#subscription = await source.open({
        deliver: (delivery, signal) => queue.add(delivery, signal),
        warn: report,
        broke: (error) => {
          if (!queue.isOpen) return;
          void queue.close();
          report(error);
          if (this.#subscription) this.#loop?.wake();
        },
        get isClosing() {
          return !queue.isOpen;
        },
      });
    } catch (error) {
      await queue.close();
      throw error;
    }
  }

  async #unsubscribe(): Promise<void> {
    await this.#queue?.drain();
    // Lets the source act on the last answers.
    await new Promise<void>((next) => this.#parts.engine.clock.soon(next));
    await this.#subscription?.close().catch(this.#parts.report);
    this.#subscription = undefined;
  }
}
