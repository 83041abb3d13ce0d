import { randomUUID } from 'node:crypto';
import { type Outcome, RetrysafeError } from '../../base/errors.js';
import { isHeard } from '../../base/events.js';
import type { Engine } from '../engine.js';
import { publishCall, publishSettled } from '../events.js';
import { encodeNotes, type Notes } from '../record/notes.js';
import { reportNotKept } from '../record/results.js';
import { inheritNotes } from '../record/states.js';
import { readSteps } from '../record/step-names.js';
import type { PendingWrite, ReserveMemory } from '../store/records.js';
import type { Insert, RecordName, State, StoredRecord, Update } from '../store/store.js';
import type { RecordVersion } from '../store/writes.js';
import { LateAnswerWait } from './late-answer-wait.js';
import { keepLateResult } from './late-result.js';
import type { Leaseholder } from './leases.js';

const MAX_ERROR_LENGTH = 500;
/** After this many failures to record a result, the result itself may be what the store refuses. */
const FAILURES_BEFORE_BARE_RECORD = 3;

/**
 * One execution's hold on a record. Every write is conditional on the token, so an attempt that was replaced can
 * change nothing.
 *
 * It ends in `complete`, `release` or `doubt`, none of which throws: what the store cannot take now goes to the
 * backlog. After `doubt`, either of the others may still follow with a late answer.
 */
export class Attempt implements Leaseholder {
  readonly name: RecordName;
  readonly token: string = randomUUID();
  confirmedAt = 0;
  /** `complete` has made this attempt's own result durable. */
  isRecorded = false;
  /** None of this attempt's writes applies unless that one does. For notes that rest on a result which is not yet durable. */
  follows: PendingWrite | undefined;
  readonly #engine: Engine;
  #notes: Notes;
  #noteBytes: Uint8Array;
  #revision = 0;
  #startedAt = 0;
  #phase: 'claiming' | 'running' | 'doubted' | 'ended' = 'claiming';
  #renewing = false;
  #lateAnswerWait: LateAnswerWait | undefined;
  /** Made on first use: few effects look at it, and it is costly. */
  #controller: AbortController | undefined;

  constructor(engine: Engine, name: RecordName, notes: Notes) {
    this.#engine = engine;
    this.name = name;
    this.#notes = notes;
    this.#noteBytes = encodeNotes(notes);
  }

  get notes(): Readonly<Notes> {
    return this.#notes;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  /**
   * Claims a new record, or the one given. Resolves to true if this attempt may start, or else to the record that
   * stands in its way, if one still does.
   */
  async claim(
    previous?: StoredRecord,
    reserveMemory?: ReserveMemory,
  ): Promise<true | StoredRecord | undefined> {
    const { leases, clock, activity, backlog } = this.#engine;
    if (previous) {
      this.#revision = previous.revision;
      this.noteLater({ ...inheritNotes(previous), vacant: undefined, startedAt: previous.readAt });
    }
    const sentAt = clock.now();
    this.#startedAt = sentAt;
    try {
      let result = await this.#put(
        previous ? this.#update(previous.token, 'running', null) : this.#insert(),
        reserveMemory,
      );
      this.confirmedAt = sentAt;
      // After a long pause the claim may have been settled by someone else, and the effect must not start on it.
      if (result === true && leases.isLapsing(this)) result = await this.#confirm();
      if (result !== true) return result;
    } catch (error) {
      // A claim that got no answer may have landed, or may yet. Its effect never starts, so the record must be removed.
      backlog.withdraw(() => this.#free(), error, this.confirmedAt !== 0);
      throw error;
    }
    this.#phase = 'running';
    activity.start();
    leases.keep(this);
    return true;
  }

  /** Adds to the record's notes, durably. Throws unless this attempt still holds the record. */
  async note(change: Partial<Notes>): Promise<void> {
    if (this.#phase !== 'running') throw this.#leaseLost('it has already ended');
    this.noteLater(change);
    if ((await this.#confirm()) !== true) throw this.#fenced();
  }

  /** Adds to the notes with no write of its own. The next write carries the change. */
  noteLater(change: Partial<Notes>): void {
    const notes = { ...this.#notes, ...change };
    this.#noteBytes = encodeNotes(notes);
    this.#notes = notes;
  }

  renew(): void {
    if (this.#renewing) return;
    this.#renewing = true;
    void this.#confirm()
      .then((result) => result === true || this.#fenced())
      .catch(() => {}) // The next tick tries again, and interrupts the attempt if the lease is running out.
      .finally(() => {
        this.#renewing = false;
      });
  }

  interrupt(reason: string): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(this.#leaseLost(reason));
  }

  /** The effect happened. Resolves to the result that was recorded ahead of this one, if any was. */
  complete(result: Uint8Array | null): Promise<Uint8Array | undefined> {
    return this.#complete(this.#update(this.token, 'done', result));
  }

  /** As `complete`, for a caller who goes on meanwhile, and has its own writes follow this one. */
  startCompleting(result: Uint8Array): PendingWrite {
    const write = this.#update(this.token, 'done', result);
    return { write, applied: this.#complete(write).then(() => this.isRecorded) };
  }

  /** The effect may or may not have happened. `result` is the answer for retries until that is settled. */
  async doubt(reason: string, result: Uint8Array | null = null): Promise<void> {
    if (this.#phase === 'ended') return;
    this.noteLater({ error: reason.slice(0, MAX_ERROR_LENGTH) });
    const run = async (): Promise<unknown> => this.#phase === 'doubted' && this.#write('unknown', result);
    await this.#end('unknown', () => run().catch((cause) => this.#engine.backlog.add({ run }, cause)));
  }

  /**
   * As `doubt`, for an effect that is still at work, and whose answer this process goes on waiting for. Until that is
   * reported, or for `maxMs`, nobody can resolve the record as not applied.
   */
  async doubtWhileWaiting(reason: string, maxMs: number): Promise<void> {
    if (this.#phase !== 'running') return;
    const wait = new LateAnswerWait(this.#engine, this.token, maxMs);
    this.#lateAnswerWait = wait;
    await wait.start();
    if (this.#phase === 'running') await this.doubt(reason);
    else await wait.end();
  }

  /** This attempt had no effect. Resolves to whether that holds for the operation as a whole. */
  release(): Promise<boolean> {
    return this.#end('not-applied', () =>
      this.#free().catch((cause: unknown) => {
        this.#engine.backlog.add({ run: () => this.#free() }, cause);
        return !this.#notes.doubts?.length && !this.#notes.steps;
      }),
    );
  }

  /** Ends this attempt without a write. The caller goes on from the version of the record that this returns. */
  handOver(): RecordVersion {
    if (this.#phase !== 'running') throw this.#leaseLost('it has already ended');
    this.#phase = 'ended';
    this.#engine.leases.drop(this);
    this.#engine.activity.end();
    return { id: this.name.id, name: this.name, token: this.token, revision: this.#revision };
  }

  #complete(first: Update): Promise<Uint8Array | undefined> {
    const { id: operationId, result } = first;
    const record = async (kept: Uint8Array | null, write?: Update): Promise<Uint8Array | undefined> => {
      const current = await this.#put(write ?? this.#update(this.token, 'done', kept));
      this.isRecorded = current === true && kept === result;
      return current === true ? undefined : keepLateResult(this.#engine, this, kept, current);
    };
    return this.#end('applied', () =>
      record(result, first).catch((cause: unknown) => {
        const run = async (failures: number): Promise<unknown> => {
          if (failures < FAILURES_BEFORE_BARE_RECORD || result === null) return record(result);
          return record(result).catch(async () => {
            await record(null);
            await record(result).catch((error: unknown) => reportNotKept(this.#engine, operationId, error));
          });
        };
        const message = 'The effect was applied, but the ledger closed before it could record that.';
        const onAbandoned = (): void =>
          this.#engine.alarm({ code: 'RESULT_NOT_RECORDED', message, operationId, cause });
        this.#engine.backlog.add({ run, onAbandoned }, cause);
        return undefined;
      }),
    );
  }

  async #free(): Promise<boolean> {
    const { records } = this.#engine;
    const { id } = this.name;
    // Someone may have been told that it is stored. It is taken over when its lease runs out.
    if (this.#notes.resumable) return false;
    if (this.#notes.doubts?.length || (await readSteps(records, id, this.#notes)).length > 0) {
      this.noteLater({ vacant: true });
      await this.#write('unknown');
      return false;
    }
    if (await records.remove({ id, token: this.token, revision: this.#revision++ })) return true;
    return (await records.read(id)) === undefined;
  }

  async #end<T>(outcome: Outcome, write: () => Promise<T>): Promise<T> {
    const { activity, leases, clock } = this.#engine;
    const isLate = this.#phase !== 'running';
    if (isLate) activity.start();
    this.#phase = outcome === 'unknown' ? 'doubted' : 'ended';
    leases.drop(this);
    try {
      return await write();
    } finally {
      if (isLate) await this.#lateAnswerWait?.end();
      activity.end();
      if (!isLate && isHeard()) publishCall(this.name, outcome, clock.now() - this.#startedAt);
      if (isLate && outcome !== 'unknown') publishSettled(this.name, outcome, 'late-answer');
    }
  }

  #write(state: State, result: Uint8Array | null = null): Promise<true | StoredRecord | undefined> {
    return this.#put(this.#update(this.token, state, result));
  }

  #put(write: Insert | Update, reserveMemory?: ReserveMemory): Promise<true | StoredRecord | undefined> {
    const { records } = this.#engine;
    return this.follows ? records.putAfter(this.follows, write) : records.put(write, reserveMemory);
  }

  /** Extends the lease, and resolves as `#write` does. */
  async #confirm(): Promise<true | StoredRecord | undefined> {
    const sentAt = this.#engine.clock.now();
    const current = await this.#write('running');
    if (current === true) this.confirmedAt = Math.max(this.confirmedAt, sentAt);
    return current;
  }

  // `#insert` and `#update` name each member, since spreading objects would double the cost of a claim.
  #insert(): Insert {
    const { id, kind, scope, key, fingerprint } = this.name;
    const { token, revision, state, notes, result, dueInMs } = this.#update(this.token, 'running', null);
    return {
      type: 'insert',
      id,
      kind,
      scope,
      key,
      fingerprint,
      token,
      revision,
      state,
      notes,
      result,
      dueInMs,
    };
  }

  #update(ifToken: string, state: State, result: Uint8Array | null): Update {
    const { name, token } = this;
    const dueInMs = { running: this.#engine.leases.durationMs, unknown: null, done: this.#notes.window }[
      state
    ];
    const revision = ++this.#revision;
    return {
      type: 'update',
      id: name.id,
      name,
      ifToken,
      token,
      revision,
      state,
      notes: this.#noteBytes,
      result,
      dueInMs,
    };
  }

  #fenced(): RetrysafeError {
    const reason = 'its record was settled or taken over';
    if (this.#phase === 'running') this.interrupt(reason);
    this.#engine.leases.drop(this);
    return this.#leaseLost(reason);
  }

  #leaseLost(reason: string): RetrysafeError {
    const message = `This attempt must start nothing more: ${reason}.`;
    return new RetrysafeError('LEASE_LOST', message, { operationId: this.name.id });
  }
}
