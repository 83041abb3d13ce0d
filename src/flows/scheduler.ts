/**
 * The calls that a flow's code has made in one run, and the order in which it gets their outcomes.
 *
 * Outcomes are handed over one in each turn of the event loop. Those whose order an earlier run noted come first, in
 * that order, so code that races two calls takes the same path every time.
 */
import type { Timer } from '../base/clock.js';
import type { Attempt, StoredRecord } from '../ledger/front.js';
import type { Call, CallContext, CallProgress, StepOutcome } from './call.js';
import type { Journal } from './journal.js';

/** While other calls keep the run alive, a blocked one is looked at this often at least, in case its event has come. */
const LOOK_EVERY_MS = 1000;

export interface FlowTask {
  readonly call: Call;
  /** Whether it may start an attempt. */
  mayStart(): boolean;
  /** Whether it is the only open call, and whatever the code does next must begin with a write to the flow's record. */
  isLast(): boolean;
  deliver(outcome: StepOutcome): void;
}

/** Its times are on this process's clock. */
type Blocked = Extract<CallProgress, { type: 'blocked' }> & { dueAt: number; lookAt: number };

/** An outcome that the code has yet to get. The lowest `rank` goes first, and then the lowest `endedAt`. */
interface PendingOutcome {
  task: FlowTask;
  outcome: StepOutcome;
  rank: number;
  endedAt: number;
}

const LAST = Number.MAX_SAFE_INTEGER;

export interface SchedulerEvents {
  /** Nothing is waiting to be delivered, and the flow's code has had its turn. */
  onDrained(): void;
  onBug(error: unknown, step: string): void;
  /** The store has failed, or the run has lost the flow. */
  onError(error: unknown): void;
}

export class Scheduler {
  readonly blocked = new Map<FlowTask, Blocked>();
  readonly #journal: Journal;
  readonly #events: SchedulerEvents;
  readonly #deliveries: PendingOutcome[] = [];
  readonly #working = new Set<Promise<void>>();
  /** How many of the calls at work are sleeps or waits. */
  #workingWaits = 0;
  #timer: Timer | undefined;
  #isTurnDue = false;
  #isStopped = false;

  constructor(journal: Journal, events: SchedulerEvents) {
    this.#journal = journal;
    this.#events = events;
  }

  get isDelivering(): boolean {
    return this.#deliveries.length > 0;
  }

  get isWorking(): boolean {
    return this.#working.size > 0;
  }

  /** Delivers an outcome that an earlier run recorded. */
  replay(task: FlowTask, outcome: StepOutcome): void {
    this.#enqueue(task, outcome);
    this.takeTurnSoon();
  }

  /** Advances a call until it is settled or blocked. With `isNew`, it is taken to have no record. */
  start(task: FlowTask, isNew: boolean): void {
    this.blocked.delete(task);
    if (task.call.type) this.#workingWaits++;
    const working: Promise<void> = this.#advance(task, isNew)
      .catch((error: unknown) => this.#events.onError(error))
      .then(() => {
        this.#working.delete(working);
        if (task.call.type) this.#workingWaits--;
        // With no other call under way there is no order to keep, and so no need to wait for a turn.
        if (this.#working.size === 0 && this.#deliveries.length === 1) this.#takeTurn();
        else this.takeTurnSoon();
      });
    this.#working.add(working);
  }

  /** Has the blocked calls advanced at their time, for as long as the run stays alive. */
  watchBlocked(): void {
    const { clock } = this.#journal.engine;
    this.#timer?.cancel();
    if (this.blocked.size === 0) return;
    let nextAt = Number.POSITIVE_INFINITY;
    for (const { lookAt } of this.blocked.values()) nextAt = Math.min(nextAt, lookAt);
    this.#timer = clock.after(Math.min(Math.max(0, nextAt - clock.now()), LOOK_EVERY_MS), () => {
      for (const [task, blocked] of this.blocked) if (blocked.lookAt <= clock.now()) this.start(task, false);
      this.takeTurnSoon();
    });
  }

  takeTurnSoon(): void {
    if (this.#isTurnDue) return;
    this.#isTurnDue = true;
    this.#journal.engine.clock.soon(() => {
      this.#isTurnDue = false;
      this.#takeTurn();
    });
  }

  /** Starts and delivers nothing more. Resolves when the effects that are under way have been recorded. */
  stop(): Promise<unknown> {
    this.#isStopped = true;
    this.#timer?.cancel();
    return Promise.all(this.#working);
  }

  #takeTurn(): void {
    if (this.#isStopped) return;
    const [first] = this.#deliveries;
    if (!first) return this.#events.onDrained();
    // A worker that looks late may find several waits over, and the one that ended first must win their race.
    if (first.endedAt < LAST && this.#workingWaits > 0) return;
    this.#deliveries.shift();
    first.task.deliver(first.outcome);
    this.takeTurnSoon();
  }

  #enqueue(task: FlowTask, outcome: StepOutcome): void {
    const rank = this.#journal.rankOf(task.call.name) ?? LAST;
    const endedAt = ('endedAt' in outcome ? outcome.endedAt : undefined) ?? LAST;
    const before = this.#deliveries.findLastIndex(
      (each) => (each.rank - rank || each.endedAt - endedAt) <= 0,
    );
    this.#deliveries.splice(before + 1, 0, { task, outcome, rank, endedAt });
  }

  async #advance(task: FlowTask, isNew: boolean): Promise<void> {
    const journal = this.#journal;
    const context: CallContext = {
      journal,
      isStopped: () => this.#isStopped,
      mayStart: () => !this.#isStopped && task.mayStart(),
      recordAhead: (step, result) => this.#recordAhead(task, step, result),
    };
    let record: StoredRecord | undefined = isNew ? undefined : await journal.read(task.call.name);
    while (!this.#isStopped) {
      const progress = await task.call.advance(context, record);
      if (progress.type === 'settled') {
        journal.noteSettled(task.call.name, 'value' in progress.outcome);
        return this.#enqueue(task, progress.outcome);
      }
      if (progress.type === 'dropped') return journal.noteSettled(task.call.name, false);
      if (progress.type === 'bug') return this.#events.onBug(progress.error, task.call.name);
      if (progress.forMs > 0) return this.#block(task, progress);
      record = await journal.read(task.call.name);
    }
  }

  /**
   * Lets a result share its commit with the next step's claim, or with the flow's end. The flow's writes follow the
   * result from here on, so nothing that the code does with the value is stored or started unless the result is durable.
   */
  #recordAhead(task: FlowTask, step: Attempt, result: Uint8Array): boolean {
    const { engine, attempt } = this.#journal;
    if (this.#isStopped || !task.isLast() || engine.leases.isLapsing(step)) return false;
    // A flow ends in a turn. Asked for now, that turn comes before the result's batch leaves.
    this.takeTurnSoon();
    attempt.follows = step.startCompleting(result);
    return true;
  }

  #block(task: FlowTask, progress: Extract<CallProgress, { type: 'blocked' }>): void {
    const now = this.#journal.engine.clock.now();
    const dueAt = now + progress.forMs;
    const lookAt = progress.events?.length ? Math.min(dueAt, now + LOOK_EVERY_MS) : dueAt;
    this.blocked.set(task, { ...progress, dueAt, lookAt });
  }
}
