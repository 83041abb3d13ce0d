import { Activity } from '../../base/activity.js';
import { backoffMs, type Clock, sleep } from '../../base/clock.js';
import { StoreUnavailableError } from './batcher.js';

const BACKOFF = { firstMs: 25, maxMs: 1000 };
/** In an outage every refused claim adds a task to undo it. Those tasks are optional, so their number is bounded. */
const MAX_OPTIONAL_TASKS = 10_000;

export interface Task {
  /** Throws to be tried again. */
  run(failures: number): Promise<unknown>;
  /** Called if the ledger closes first. A task without this is optional, and is dropped when there are too many. */
  onAbandoned?(cause: unknown): void;
}

/** Writes that the store could not take, tried again until it does. */
export class Backlog {
  readonly #clock: Clock;
  readonly #activity = new Activity();
  readonly #tasks = new Map<Task, unknown>();
  #abandoned = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Takes over a task whose first try ended in `cause`. */
  add(task: Task, cause: unknown): void {
    if (this.#abandoned) return task.onAbandoned?.(cause);
    if (!task.onAbandoned && this.#tasks.size >= MAX_OPTIONAL_TASKS) return;
    this.#tasks.set(task, cause);
    void this.#activity.during(() => this.#retry(task));
  }

  /** Undoes a claim that failed with `cause`, if it was sent. It may still land, so `undo` runs again when its call ends. */
  withdraw(undo: Task['run'], cause: unknown, hasLanded = false): void {
    const sent = cause instanceof StoreUnavailableError ? cause.sent : undefined;
    if (!sent && !hasLanded) return;
    const add = (): void => this.add({ run: undo }, cause);
    add();
    void sent?.then(add);
  }

  drained(): Promise<void> {
    return this.#activity.idle();
  }

  /** Gives up on what is left, and on whatever comes later. */
  abandon(): void {
    for (const [task, cause] of this.#tasks) task.onAbandoned?.(cause);
    this.#tasks.clear();
    this.#abandoned = true;
  }

  async #retry(task: Task): Promise<void> {
    for (let failures = 1; this.#tasks.has(task); failures++) {
      await sleep(this.#clock, backoffMs(BACKOFF, failures, this.#clock.random()));
      try {
        if (this.#tasks.has(task)) await task.run(failures);
        this.#tasks.delete(task);
      } catch {
        // The first cause is the one to report.
      }
    }
  }
}
