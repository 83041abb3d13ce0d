import { backoffMs, TIMED_OUT, within } from '../../base/clock.js';
import { errorText } from '../listener.js';
import type { NewHold } from './holds.js';
import type { RelaySettings } from './relay-options.js';
import type { StoredEvent } from './rows.js';

/** The rows of one lane that a relay has in hand. */
export interface LaneBatch {
  lane: number;
  rows: StoredEvent[];
  /** They come from the lane's own queue. */
  wasHeld: boolean;
  /** How many the broker has confirmed. */
  sent: number;
  /** When the wait for the next confirmation began, while one is awaited. */
  since?: number;
  /** Set if the first unconfirmed row failed. */
  hold?: NewHold;
  /** Another relay may have the lane now. */
  isLost?: boolean;
  /** It has ended, and has yet to be written down. */
  isFinished?: boolean;
}

/** Publishes lanes side by side, and each lane's rows one after another: a row that failed must not be overtaken. */
export class InFlight {
  readonly byLane = new Map<number, LaneBatch>();
  /** When the lease ends. Nothing is published after that. */
  until = 0;
  /** Once this is set, each lane finishes the event that is under way and starts no other. */
  isStopping = false;
  readonly #settings: RelaySettings;
  readonly #onFinish: () => void;
  readonly #waiting = { fresh: [] as LaneBatch[], held: [] as LaneBatch[] };
  #activeHeld = 0;
  #active = 0;

  constructor(settings: RelaySettings, onFinish: () => void) {
    this.#settings = settings;
    this.#onFinish = onFinish;
  }

  add(lane: number, rows: StoredEvent[], wasHeld: boolean): void {
    const batch = { lane, rows, wasHeld, sent: 0 };
    this.byLane.set(lane, batch);
    this.#waiting[wasHeld ? 'held' : 'fresh'].push(batch);
    const first = this.#active < this.#slots && this.#next();
    if (first) void this.#work(first);
  }

  get #slots(): number {
    return this.#settings.publisher.concurrency ?? Number.POSITIVE_INFINITY;
  }

  /** Keys that have failed may hang again, so they get at most half of the publisher's slots. */
  #next(): LaneBatch | undefined {
    const held = this.#activeHeld < this.#slots / 2 && this.#waiting.held.shift();
    return held || this.#waiting.fresh.shift();
  }

  /** The lanes whose broker has been silent for `ms`. */
  stalled(ms: number): number[] {
    const before = this.#settings.clock.now() - ms;
    return [...this.byLane.values()].filter(({ since = before }) => since < before).map(({ lane }) => lane);
  }

  async #work(first: LaneBatch): Promise<void> {
    this.#active++;
    for (let batch: LaneBatch | undefined = first; batch; batch = this.#next()) {
      this.#activeHeld += Number(batch.wasHeld);
      await this.#publish(batch);
      this.#activeHeld -= Number(batch.wasHeld);
      batch.since = undefined;
      batch.isFinished = true;
      this.#onFinish();
    }
    this.#active--;
  }

  async #publish(batch: LaneBatch): Promise<void> {
    const { clock, publisher, timeout: timeoutMs, backoff, emit } = this.#settings;
    for (const { event } of batch.rows) {
      batch.since = clock.now();
      if (this.isStopping || batch.isLost || batch.since >= this.until) return;
      const name = { id: event.id, topic: event.topic, type: event.type, createdAt: event.createdAt };
      try {
        if ((await within(clock, timeoutMs, Promise.resolve(publisher.publish(event)))) === TIMED_OUT)
          throw new Error(`no confirmation came within ${timeoutMs} ms`);
      } catch (error) {
        const attempts = event.failures + 1;
        const retryInMs = Math.ceil(backoffMs(backoff, attempts, clock.random()));
        batch.hold = { lane: batch.lane, attempts, retryInMs, error: errorText(error) };
        return void emit({ type: 'failed', event: name, error, attempts, retryInMs });
      }
      batch.sent++;
      emit({ type: 'published', event: name });
    }
  }
}
