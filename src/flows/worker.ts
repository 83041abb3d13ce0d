import { Activity } from '../base/activity.js';
import { ChurningSet } from '../base/churning-set.js';
import { hasCode, messageOf } from '../base/errors.js';
import {
  type Attempt,
  type Engine,
  finishResumable,
  Resumer,
  readMessage,
  type StoredRecord,
  suspend,
  takeOver,
} from '../ledger/front.js';
import type { FlowDefinition } from './definition.js';
import { publishFlow } from './events.js';
import { Journal } from './journal.js';
import { type FlowFailure, flowNotesOf } from './notes.js';
import type { FlowSettings } from './options.js';
import { FlowRun, type RunEnd } from './run.js';

/** After a store's failure, the flow is due again this soon, if the store takes that write. */
const PAUSE_AFTER_FAULT_MS = 500;

/** How a flow has ended. */
export interface FlowEnding {
  result: Uint8Array | null;
  failure: FlowFailure | undefined;
}

/** Runs flows in this process, and writes down how each run has ended. */
export class Worker {
  readonly #engine: Engine;
  readonly #settings: FlowSettings;
  readonly #resumer: Resumer;
  readonly #runs = new ChurningSet<FlowRun>();
  readonly #activity = new Activity();
  readonly #onEnded: (id: string) => void;
  #isStopped = false;

  constructor(settings: FlowSettings, onEnded: (id: string) => void) {
    const { ledger, definitions, concurrency, pollEveryMs } = settings;
    this.#engine = ledger.engine;
    this.#settings = settings;
    this.#onEnded = onEnded;
    this.#resumer = new Resumer(this.#engine, {
      kinds: [...definitions.keys()],
      everyMs: pollEveryMs,
      keepsAlive: true,
      concurrency,
      resume: (record) => this.resume(record),
      onError: (cause) => {
        const message = `Due flows could not be taken over, which will be tried again. ${messageOf(cause)}`;
        this.#engine.alarm({ code: 'CHORE_FAILED', message, cause });
      },
    });
  }

  /** Brings the next search forward, for a flow that is due within `inMs`. */
  expect(inMs = 0): void {
    const { pollEveryMs } = this.#settings;
    if (Number.isFinite(pollEveryMs) && inMs < pollEveryMs) this.#resumer.wake(Math.max(0, inMs));
  }

  runDue(): Promise<void> {
    return this.#resumer.runNow();
  }

  /** Runs a flow if it is due, and no other process takes it first. */
  async resume(record: StoredRecord): Promise<FlowEnding | undefined> {
    if (this.#isStopped || !flowNotesOf(record)) return undefined;
    const attempt = await this.#activity.during(() => takeOver(this.#engine, record, { repeatable: false }));
    if (!attempt) return undefined;
    publishFlow(attempt.name, 'resumed');
    return this.work(attempt);
  }

  /** Takes a flow as far as it can go now. Resolves to its ending, if this run came to one. Never throws. */
  work(attempt: Attempt): Promise<FlowEnding | undefined> {
    return this.#activity.during(async () => {
      const journal = new Journal(this.#engine, attempt);
      const run = new FlowRun(this.#settings.definitions.get(attempt.name.kind) as FlowDefinition, journal);
      this.#runs.add(run);
      const ending = run.run();
      if (this.#isStopped) run.handOver();
      const end = await ending;
      this.#runs.delete(run);
      // If this write fails, the flow is taken over when its lease runs out.
      const recorded = await this.#record(journal, end).catch(() => undefined);
      await run.drained();
      return recorded;
    });
  }

  /** Hands every flow over now. Resolves when the effects that were under way have been recorded. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    for (const run of this.#runs.values()) run.handOver();
    await this.#resumer.stop();
    await this.#activity.idle();
  }

  async #record(journal: Journal, end: RunEnd): Promise<FlowEnding | undefined> {
    const { engine, attempt } = journal;
    const { name } = attempt;
    if (end.type === 'finished') {
      const { failure } = journal.notes;
      journal.noteLater({ input: undefined, retries: undefined, trouble: undefined });
      if (!(await engine.activity.during(() => finishResumable(engine, attempt, end.result))))
        return void this.expect();
      publishFlow(name, failure ? 'failed' : 'done');
      this.#onEnded(name.id);
      return { result: end.result, failure };
    }
    if (end.type === 'halted') {
      const { cause } = end;
      if (!hasCode(cause, 'LEASE_LOST')) {
        const message = `A flow was interrupted, and will go on by itself. ${messageOf(cause)}`;
        engine.alarm({ code: 'CHORE_FAILED', message, operationId: name.id, cause });
      }
      await suspend(engine, attempt, PAUSE_AFTER_FAULT_MS);
      return undefined;
    }

    const { forMs, events, trouble, cause } = end;
    let hasEvent = false;
    const hasArrived = async (): Promise<boolean> => {
      hasEvent = (await Promise.all(events.map((event) => readMessage(engine, name.id, event)))).some(
        Boolean,
      );
      return hasEvent;
    };
    journal.noteLater({ trouble });
    if (!(await suspend(engine, attempt, forMs, events.length > 0 ? hasArrived : undefined)))
      return void this.expect();
    publishFlow(name, trouble?.state ?? 'waiting');
    if (trouble) {
      const message = `The flow "${name.kind}" is ${trouble.state}. ${trouble.message}`;
      engine.alarm({
        code: trouble.state === 'stuck' ? 'FLOW_STUCK' : 'FLOW_PAUSED',
        message,
        operationId: name.id,
        cause,
      });
    }
    this.expect(hasEvent ? 0 : forMs + 1);
    return undefined;
  }
}
