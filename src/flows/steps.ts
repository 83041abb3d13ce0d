/** Steps that have an effect, outside the database or in a transaction: trying them, and settling them. */
import { backoffMs } from '../base/clock.js';
import { hasCode, messageOf } from '../base/errors.js';
import { isA } from '../base/realms.js';
import { decodeValue } from '../base/value-codec.js';
import type { Check } from '../base/verdicts.js';
import {
  Attempt,
  doubtsOf,
  encodeResult,
  encodeWithin,
  isOwnNotApplied,
  MAX_RESULT_BYTES,
  notesOf,
  type Operation,
  operationOf,
  type RecordName,
  type StoredRecord,
  settleByCheck,
  stateOf,
  type TransactionHandler,
  takeOver,
  transact,
} from '../ledger/front.js';
import { isAlive, isOutage, isRefusedCommit } from '../sql/failure-cause.js';
import { type Call, type CallContext, type CallProgress, READ_AGAIN, type StepOutcome } from './call.js';
import type { Journal } from './journal.js';
import { stepNotesOf } from './notes.js';

export const MAX_BACKOFF_MS = 300_000;
/** An unknown step counts as stuck once its check or its repeats have failed this many times. */
const PAUSES_BEFORE_STUCK = 10;
/** For looking again at a step that another process is running. */
const WATCHING = { firstMs: 50, maxMs: 5000 };
const MAX_ERROR_LENGTH = 500;

export type StepWork =
  { effect: (op: Operation) => unknown } | { handler: TransactionHandler<unknown, unknown> };

export interface StepSettings {
  kind?: string;
  attempts?: number;
  backoff?: number;
  check?: Check;
  repeatable?: boolean;
}

/** What a done record gives the flow's code. Undefined for an open wait, or if the step's result could not be stored. */
export function outcomeOf(record: StoredRecord): StepOutcome | undefined {
  const { notApplied, endedAt } = stepNotesOf(record);
  const value = record.result ? decodeValue(record.result) : undefined;
  if (endedAt !== undefined) return { value, endedAt };
  if (notApplied !== undefined) return { notApplied };
  return record.result || notesOf(record).settled ? { value } : undefined;
}

/** What a typo throws. `fetch` also throws a `TypeError` when the network fails, but that one has a cause. */
function isMistake(error: unknown): boolean {
  return isA(error, 'Error') && ['TypeError', 'ReferenceError'].includes(error.name) && !error.cause;
}

export class StepCall implements Call {
  readonly name: string;
  readonly type = undefined;
  readonly #journal: Journal;
  readonly #recordName: RecordName;
  readonly #work: StepWork;
  readonly #settings: StepSettings;
  /** Whether the flow's record may name this step, so that an attempt of it may have started. */
  #isNamed: boolean;

  constructor(journal: Journal, name: string, work: StepWork, settings: StepSettings) {
    this.name = name;
    this.#journal = journal;
    this.#recordName = journal.nameOf(name, settings.kind);
    this.#work = work;
    this.#settings = settings;
    this.#isNamed = journal.earlier.has(name);
  }

  advance(context: CallContext, record: StoredRecord | undefined): Promise<CallProgress> {
    if (!record) return this.#begin(context);
    if (record.state === 'done') return this.#adopt(context, record);
    if (stateOf(record) === 'unknown') return this.#settle(context, record);
    const forMs = Math.min(Math.max(record.readAt - record.createdAt, WATCHING.firstMs), WATCHING.maxMs);
    return Promise.resolve({
      type: 'blocked',
      forMs: Math.min(forMs, (record.dueAt as number) - record.readAt),
    });
  }

  /** The step has no record, so none of its attempts was applied. */
  async #begin(context: CallContext): Promise<CallProgress> {
    const journal = this.#journal;
    if (!context.mayStart()) {
      if (this.#isNamed) return (await journal.skip(this.#recordName)) ? { type: 'dropped' } : this.#watch();
      await this.#removeIfUnnamed(await journal.read(this.name));
      return { type: 'dropped' };
    }
    const retry = journal.retryOf(this.name);
    if (retry && retry.failures >= (this.#settings.attempts ?? 3)) {
      const notApplied = retry.error ?? '';
      const isFinal = await journal.insert(this.#recordName, { notApplied });
      return isFinal ? { type: 'settled', outcome: { notApplied } } : this.#watch();
    }
    const leftMs = retry && !retry.isForDoubt ? retry.at - (await journal.storeNow()) : 0;
    if (leftMs > 0) return { type: 'blocked', forMs: leftMs };
    return 'effect' in this.#work ? this.#claim(context) : this.#transact(context, this.#work.handler);
  }

  /**
   * The step is claimed and named at the same time, and starts only when both are durable. So a later run finds it
   * named, and then either finds its record or can close it with one of its own.
   */
  async #claim(context: CallContext): Promise<CallProgress> {
    const { engine, attempt: flow } = this.#journal;
    const attempt = new Attempt(engine, this.#recordName, { window: null, parent: flow.name.id });
    // Like the name, the claim must not be stored without the result that led the code here.
    attempt.follows = flow.follows;
    const [claimed, named] = await Promise.allSettled([attempt.claim(), this.#journal.commit(this.name)]);
    attempt.follows = undefined;
    if (claimed.status === 'rejected') throw claimed.reason;
    if (named.status === 'rejected') {
      if (claimed.value === true) await attempt.release();
      throw named.reason;
    }
    if (claimed.value !== true) await this.#removeIfUnnamed(claimed.value);
    this.#isNamed = true;
    if (claimed.value !== true) return claimed.value ? READ_AGAIN : this.#watch();
    if (context.mayStart() && !engine.leases.isLapsing(attempt)) return this.#execute(context, attempt);
    await attempt.release();
    return READ_AGAIN;
  }

  /** A claim that an earlier run left, without having named the step, never started. */
  async #removeIfUnnamed(record: StoredRecord | undefined): Promise<void> {
    if (this.#isNamed || !record || record.state === 'done') return;
    // If this run has been replaced, the claim may be that of its successor.
    await this.#journal.attempt.note({});
    await this.#journal.engine.records.remove(record);
  }

  async #execute(context: CallContext, attempt: Attempt): Promise<CallProgress> {
    const { engine } = this.#journal;
    const { effect } = this.#work as Extract<StepWork, { effect: unknown }>;
    let value: unknown;
    try {
      value = await effect(operationOf(engine, attempt));
    } catch (error) {
      if (isOwnNotApplied(error)) await attempt.release();
      else await attempt.doubt(messageOf(error));
      // If it counted, a check that finds nothing would use up the attempts, and a typo would refund everybody.
      return isMistake(error) ? { type: 'bug', error } : this.#countFailure(error);
    }
    const result = encodeResult(engine, attempt.name.id, value);
    if (!result || !context.recordAhead(attempt, result)) {
      await attempt.complete(result);
      // The flow acts only on what is durable, since a replay must take the same path.
      if (!result || !attempt.isRecorded) return READ_AGAIN;
    }
    return { type: 'settled', outcome: { value: decodeValue(result) } };
  }

  async #transact(
    context: CallContext,
    handler: TransactionHandler<unknown, unknown>,
  ): Promise<CallProgress> {
    const { engine, attempt: flow } = this.#journal;
    await this.#journal.commit(this.name);
    this.#isNamed = true;
    if (!context.mayStart()) return READ_AGAIN;

    const { id, kind, scope, key } = this.#recordName;
    const policy = { windowMs: null, repeatable: false, waitMs: 0 };
    let declined: unknown;
    let isDisconnected = false;
    try {
      const ended = await transact(engine, {
        request: { name: this.#recordName, policy, parent: flow.name.id },
        work: async ({ client, session }, attemptId) => {
          try {
            return encodeWithin(MAX_RESULT_BYTES, await handler(client, { id, attemptId, kind, scope, key }));
          } catch (error) {
            declined = isOwnNotApplied(error) ? error : undefined;
            isDisconnected = !declined && !(await isAlive(session));
            throw error;
          }
        },
      });
      if (ended.type !== 'committed') return this.#watch();
      return { type: 'settled', outcome: { value: decodeValue(ended.result as Uint8Array) } };
    } catch (error) {
      if (hasCode(error, 'OUTCOME_UNKNOWN') && error.operationId === id) return this.#watch();
      if (declined) return this.#countFailure(declined);
      // A database that is down, or that ended a stalled transaction, is no bug in the flow's code.
      const isRolledBack = hasCode(error, 'NOT_APPLIED') && error.operationId === id;
      if (isDisconnected || isOutage(error) || (isRolledBack && !isRefusedCommit(error))) throw error;
      // The flow is ending, perhaps because the handler has just called `flow.fail`.
      return context.mayStart() ? { type: 'bug', error } : READ_AGAIN;
    }
  }

  /** The record was finished by a check, a person or another run. */
  async #adopt(context: CallContext, record: StoredRecord): Promise<CallProgress> {
    if (stepNotesOf(record).skipped && !context.mayStart()) return { type: 'dropped' };
    const outcome = outcomeOf(record);
    if (outcome) return { type: 'settled', outcome };
    return this.#pause(
      `was applied, but its result could not be stored. Resolve ${record.id} with a result.`,
    );
  }

  async #settle(context: CallContext, record: StoredRecord): Promise<CallProgress> {
    const { engine } = this.#journal;
    const retry = this.#journal.retryOf(this.name);
    const check = this.#settings.check ?? engine.checks.get(record.kind);
    const repeatable =
      this.#settings.repeatable ?? engine.settings.policies.get(record.kind)?.repeatable ?? false;
    const isInDoubt = doubtsOf(record).length > 0;
    const mayRepeat = 'effect' in this.#work && (repeatable || !isInDoubt);
    const needsPerson = `may or may not have been applied. Find out, and resolve ${record.id}.`;
    if (!check && !mayRepeat) return this.#pause(needsPerson);

    const stuck = (retry?.pauses ?? 0) >= PAUSES_BEFORE_STUCK ? needsPerson : undefined;
    if (retry && retry.at > record.readAt) return this.#blocked(retry.at - record.readAt, stuck);
    if (check && isInDoubt && (await settleByCheck(engine, record, check)) !== 'unknown') return READ_AGAIN;
    if (!mayRepeat || context.isStopped()) return this.#pause(stuck);

    const current = await this.#journal.read(this.name);
    const attempt = current && (await takeOver(engine, current, { repeatable }));
    return attempt ? this.#execute(context, attempt) : this.#watch();
  }

  /** An attempt that a crash cut off is not counted, so that no number of crashes can fail a flow. */
  async #countFailure(error: unknown): Promise<CallProgress> {
    await this.#noteRetry(messageOf(error).slice(0, MAX_ERROR_LENGTH));
    return READ_AGAIN;
  }

  async #pause(stuck: string | undefined): Promise<CallProgress> {
    return this.#blocked(await this.#noteRetry(), stuck);
  }

  /** Resolves to the pause before the next try. */
  async #noteRetry(error?: string): Promise<number> {
    const journal = this.#journal;
    const now = await journal.storeNow();
    const last = journal.retryOf(this.name) ?? { failures: 0, pauses: 0, error };
    const { backoff: firstMs = 200 } = this.#settings;
    const backoff = { firstMs, maxMs: Math.max(firstMs, MAX_BACKOFF_MS) };
    const pauseMs = Math.ceil(backoffMs(backoff, last.pauses + 1, journal.engine.clock.random()));
    journal.setRetry(this.name, {
      step: this.name,
      failures: last.failures + (error === undefined ? 0 : 1),
      pauses: last.pauses + 1,
      at: now + pauseMs,
      isForDoubt: error === undefined,
      error: error ?? last.error,
    });
    return pauseMs;
  }

  #blocked(forMs: number, stuck: string | undefined): CallProgress {
    return { type: 'blocked', forMs, stuck: stuck && `The step "${this.name}" ${stuck}` };
  }

  /** Someone else has the step, perhaps in a transaction that is still open. */
  #watch(): CallProgress {
    return { type: 'blocked', forMs: WATCHING.firstMs };
  }
}
