import { Loop } from '../../base/loop.js';
import type { Engine } from '../../ledger/front.js';
import { type Delivery, keyOf } from './message.js';
import type { InboxOutcome } from './options.js';

/** A batch is decoded all at once, so it closes when its bodies reach this size. */
const BATCH_BYTES = 4_000_000;

interface Waiting {
  delivery: Delivery;
  key: string | undefined;
  signal: AbortSignal | undefined;
  answer(acknowledge: boolean): void;
  /** When its pause ends. */
  notBefore: number;
  isRunning: boolean;
}

export interface QueueSettings {
  engine: Engine;
  report: (error: unknown) => void;
  batch: number;
  concurrency: number;
  /** Never rejects. */
  handle(deliveries: Delivery[]): Promise<InboxOutcome[]>;
}

/**
 * The messages that a subscription has in hand. Whatever has arrived goes into the next batch, and none waits for
 * others to arrive. A message that fails pauses here, unacknowledged, and holds back only its own key.
 */
export class Queue {
  readonly #settings: QueueSettings;
  readonly #waiting = new Set<Waiting>();
  readonly #loop: Loop;
  #running = 0;
  #state: 'open' | 'draining' | 'closed' = 'open';

  constructor(settings: QueueSettings) {
    this.#settings = settings;
    this.#loop = new Loop({
      clock: settings.engine.clock,
      pass: () => this.#start(),
      pauseMs: () => Number.POSITIVE_INFINITY,
      onError: settings.report,
      keepsAlive: true,
    });
  }

  get isOpen(): boolean {
    return this.#state === 'open';
  }

  add(delivery: Delivery, signal?: AbortSignal): Promise<boolean> {
    if (!this.isOpen) return Promise.resolve(false);
    this.#loop.wake();
    return new Promise((answer) => {
      this.#waiting.add({ delivery, key: keyOf(delivery), signal, answer, notBefore: 0, isRunning: false });
    });
  }

  /** Takes no more, and handles what it has, except those that are pausing and those behind them. */
  drain(): Promise<void> {
    if (this.isOpen) this.#state = 'draining';
    this.#loop.wake();
    return this.#loop.ended;
  }

  /** Starts no more. */
  close(): Promise<void> {
    this.#state = 'closed';
    return this.drain();
  }

  #start(): void {
    while (this.#state !== 'closed' && this.#running < this.#settings.concurrency) {
      const batch = this.#pick();
      if (batch.length === 0) break;
      void this.#run(batch);
    }
    if (this.isOpen || this.#running > 0) return;
    for (const waiting of this.#waiting) this.#answer(waiting, false);
    void this.#loop.stop();
  }

  #pick(): Waiting[] {
    const now = this.#settings.engine.clock.now();
    const batch: Waiting[] = [];
    const blocked = new Set<string | undefined>();
    let wakeAt = Number.POSITIVE_INFINITY;
    let bytes = 0;
    for (const waiting of this.#waiting) {
      if (batch.length === this.#settings.batch || bytes >= BATCH_BYTES) break;
      if (!waiting.isRunning && waiting.signal?.aborted) this.#answer(waiting, false);
      else if (waiting.isRunning || waiting.notBefore > now) {
        if (waiting.key !== undefined) blocked.add(waiting.key);
        if (!waiting.isRunning) wakeAt = Math.min(wakeAt, waiting.notBefore);
      } else if (!blocked.has(waiting.key)) {
        batch.push(waiting);
        bytes += waiting.delivery?.body?.length ?? 0;
      }
    }
    this.#loop.wake(wakeAt - now);
    return batch;
  }

  async #run(batch: Waiting[]): Promise<void> {
    this.#running++;
    for (const waiting of batch) waiting.isRunning = true;
    const outcomes = await this.#settings.handle(batch.map(({ delivery }) => delivery));
    for (const [at, waiting] of batch.entries()) {
      const outcome = outcomes[at] as InboxOutcome;
      waiting.isRunning = false;
      if (outcome.type === 'failed')
        waiting.notBefore = this.#settings.engine.clock.now() + outcome.retryInMs;
      else if (outcome.type !== 'deferred') this.#answer(waiting, true);
    }
    this.#running--;
    this.#loop.wake();
  }

  #answer(waiting: Waiting, acknowledge: boolean): void {
    this.#waiting.delete(waiting);
    waiting.answer(acknowledge);
  }
}
