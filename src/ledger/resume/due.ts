/** Finding the unfinished records that no process is working on. */
import { Activity } from '../../base/activity.js';
import { Loop } from '../../base/loop.js';
import type { Engine } from '../engine.js';
import { isDue } from '../record/states.js';
import type { StoredRecord } from '../store/store.js';

/**
 * The records that are in doubt, whose lease has run out, or whose sleep is over, in no set order. The store leaves
 * out the others, so this costs the same however many records are asleep. If the kind has a check, a record in doubt is
 * also left out until its next check is due.
 */
export async function* findDue({ records }: Engine, kind: string): AsyncGenerator<StoredRecord> {
  for await (const record of records.list({ done: false, due: true, kind })) {
    if (record.state === 'unknown' || isDue(record)) yield record;
  }
}

export interface ResumerOptions {
  kinds: readonly string[];
  /** The pause between searches. With `Infinity`, it searches only when it is asked to. */
  everyMs: number;
  /** Whether waiting for the next search keeps the process alive. */
  keepsAlive?: boolean;
  /** The most calls of `resume` under way at once. */
  concurrency: number;
  /** Other processes find the same record, so this must win it, as with `takeOver`, before it starts an effect. */
  resume: (record: StoredRecord) => Promise<unknown>;
  /** Hears what a search or `resume` throws. A record that is still due is offered again by the next search. */
  onError: (error: unknown) => void;
}

/** Keeps searching for due records and handing them to `resume`, until it is stopped or its ledger closes. */
export class Resumer {
  readonly #engine: Engine;
  readonly #options: ResumerOptions;
  readonly #loop: Loop;
  readonly #activity = new Activity();
  /** The ids of the records that `resume` is working on. */
  readonly #inProgress = new Set<string>();
  #isStopped = false;

  constructor(engine: Engine, options: ResumerOptions) {
    const { everyMs, onError, keepsAlive } = options;
    this.#engine = engine;
    this.#options = options;
    this.#loop = new Loop({
      clock: engine.clock,
      pass: () => this.#search(),
      pauseMs: () => everyMs,
      firstPauseMs: Number.POSITIVE_INFINITY,
      keepsAlive,
      onError,
    });
    if (Number.isFinite(everyMs)) engine.opening.whenOpen(() => this.wake());
  }

  /** Brings the next search forward, for a record that is known to be due within `inMs`. */
  wake(inMs?: number): void {
    this.#loop.wake(inMs);
  }

  /** Searches once, and waits until no call of `resume` is under way. */
  async runNow(): Promise<void> {
    await this.#loop.runNow();
    await this.#activity.idle();
  }

  /** Starts nothing more, and waits for the calls of `resume` that are under way. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#loop.stop();
    await this.#activity.idle();
  }

  async #search(): Promise<void> {
    const { kinds, concurrency } = this.#options;
    if (this.#engine.closing) return void this.stop();
    for (const kind of kinds) {
      for await (const record of findDue(this.#engine, kind)) {
        if (this.#inProgress.has(record.id)) continue;
        await this.#activity.below(concurrency);
        if (this.#isStopped || this.#engine.closing) return;
        void this.#activity.during(() => this.#resume(record));
      }
    }
  }

  async #resume(record: StoredRecord): Promise<void> {
    this.#inProgress.add(record.id);
    try {
      await this.#options.resume(record);
    } catch (error) {
      this.#options.onError(error);
    } finally {
      this.#inProgress.delete(record.id);
    }
  }
}
