/**
 * The checks that `reconcileEvery` runs. An unknown record's `dueAt` is its next check. Whichever process postpones a
 * due record has won the right to ask about it, so one write both backs off and shares the work.
 */
import { Activity } from '../../base/activity.js';
import { sleep } from '../../base/clock.js';
import type { Loop } from '../../base/loop.js';
import type { Check } from '../../base/verdicts.js';
import { startChore } from '../chores.js';
import type { Engine } from '../engine.js';
import { doubtsOf, isUnattended, unknownSince } from '../record/states.js';
import type { StoredRecord } from '../store/store.js';
import { settleByCheck } from './checks.js';

const CONCURRENT_CHECKS = 16;
/** The time that a check uses up: so at most 1,000 start in a second, or 250 that settle nothing. */
const COST_MS = { settled: 1, unknown: 4 };
/** Time that went unused is saved up to this much, since timers are too coarse to space single checks. */
const BURST_MS = 50;
/** A check that keeps failing is asked about this many records in a pass, to see whether it has recovered. */
const PROBES = 8;
export const MAX_POSTPONEMENT_MS = 3_600_000;
const SHORTEST_PASS_MS = 1000;

export class BackgroundChecks {
  readonly loop: Loop;
  readonly #engine: Engine;
  readonly #everyMs: number;
  readonly #underWay = new Activity();
  #nextStartAt = Number.NEGATIVE_INFINITY;
  /** What the store last threw at a check under way. It ends the pass, which reports it. */
  #failure: { cause: unknown } | undefined;

  constructor(engine: Engine, everyMs: number) {
    this.#engine = engine;
    this.#everyMs = everyMs;
    this.loop = startChore(engine, 'reconcile', everyMs, () => this.#pass());
  }

  /**
   * Starts the checks of the due records, which a store lists newest first. A backlog would keep newer records waiting,
   * so after one interval the pass gives way to the next, which lists them again.
   */
  async #pass(): Promise<void> {
    const engine = this.#engine;
    const { records, checks, checkFailures, clock } = engine;
    const probesLeft = new Map([...checks.keys()].map((kind) => [kind, PROBES]));
    let endAt: number | undefined;
    this.#throwFailure();
    listing: while (probesLeft.size > 0) {
      for await (const record of records.list({ done: false, due: true, kinds: [...probesLeft.keys()] })) {
        const { kind } = record;
        const probes = probesLeft.get(kind);
        if (probes === undefined || !isUnattended(record) || doubtsOf(record).length === 0) continue;
        endAt ??= clock.now() + Math.max(this.#everyMs, SHORTEST_PASS_MS);
        await this.#awaitTurn();
        if (engine.closing) return;
        this.#throwFailure();
        void engine.activity.during(() => this.#check(record, checks.get(kind) as Check));

        // Where nothing is postponed, the next pass would only start with the same records.
        if (!records.canPostpone) continue;
        if (clock.now() >= endAt) return this.loop.wake();
        if (checkFailures.isFailing(kind)) probesLeft.set(kind, probes - 1);
        if (probesLeft.get(kind) === 0 && probesLeft.delete(kind)) continue listing;
      }
      return;
    }
  }

  async #awaitTurn(): Promise<void> {
    const { clock } = this.#engine;
    await this.#underWay.below(CONCURRENT_CHECKS);
    const now = clock.now();
    this.#nextStartAt = Math.max(this.#nextStartAt, now - BURST_MS) + COST_MS.settled;
    if (this.#nextStartAt > now) await sleep(clock, this.#nextStartAt - now);
  }

  async #check(record: StoredRecord, check: Check): Promise<void> {
    const engine = this.#engine;
    this.#underWay.start();
    try {
      if (!(await engine.records.postpone(record, this.#backoffMs(record)))) return;
      if ((await settleByCheck(engine, record, check)) === 'unknown')
        this.#nextStartAt += COST_MS.unknown - COST_MS.settled;
    } catch (cause) {
      this.#failure = { cause };
    } finally {
      this.#underWay.end();
    }
  }

  /** Between a half and the whole of the time that it has been unknown, so the pauses grow with no count to keep. */
  #backoffMs(record: StoredRecord): number {
    const ageMs = Math.min(record.readAt - unknownSince(record), MAX_POSTPONEMENT_MS);
    // Passes may be as little as three quarters of an interval apart, and a young record is due in each.
    return Math.ceil(
      Math.max(
        Math.min(0.7 * this.#everyMs, MAX_POSTPONEMENT_MS),
        (ageMs * (1 + this.#engine.clock.random())) / 2,
      ),
    );
  }

  #throwFailure(): void {
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure.cause;
  }
}
