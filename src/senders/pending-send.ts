import type { Clock } from '../base/clock.js';
import { RetrysafeError } from '../base/errors.js';
import { describe, outcomeUnknown, type SharedRecord } from '../ledger/front.js';
import { liveOf, type Saved, type VenueTypes } from './saved.js';

/** The least and the greatest depth of a result. Between them, each venue counts in its own way, such as in blocks. */
export const SUBMITTED = 0;
export const FINAL = Number.POSITIVE_INFINITY;

export type SendRecord<T extends VenueTypes> = SharedRecord<Saved<T>, T['result']>;

export interface SendWait {
  /** From `SUBMITTED` to `FINAL`. */
  depth: number;
  timeoutMs: number;
  signal?: AbortSignal | null;
  /** For a result that passes this, the caller waits until it is final, whatever `depth` says. */
  needsFinality?: (result: unknown) => boolean;
}

interface WaitingCaller<R> {
  isAnsweredBy(result: R, depth: number): boolean;
  /** Ends the wait with a result, or with a rejected promise. */
  end(answer: R | Promise<never>): void;
}

/** An unfinished operation in one process, with the callers who wait for it there. */
export class PendingSend<T extends VenueTypes> {
  record: SendRecord<T>;
  memory: Partial<T['memory']> = {};
  readonly since: number;
  /** This process made the claim. */
  isOwn: boolean;
  isSigning = false;
  /** Sends that have had no answer yet. */
  sendsInFlight = 0;
  /** The backoff of costly searches of the venue. It starts again when the saved data is no longer `basis`. */
  looks: { basis: unknown; count: number; nextAt: number } | undefined;
  /** The last thing that went wrong, for a caller who gives up. */
  lastProblem: string | undefined;
  readonly #clock: Clock;
  readonly #callers = new Set<WaitingCaller<T['result']>>();
  /** The last result, and the saved data that it was about. A reorg may undo it, so it answers only for `SUBMITTED`. */
  #last: { result: T['result']; basis: unknown } | undefined;

  constructor(record: SendRecord<T>, isOwn: boolean, clock: Clock) {
    this.record = record;
    this.isOwn = isOwn;
    this.#clock = clock;
    this.since = clock.now();
  }

  get hasCaller(): boolean {
    return this.#callers.size > 0;
  }

  /** Of the newest bytes that may land. */
  get hash(): string | undefined {
    return liveOf(this.record.saved).at(-1)?.hash;
  }

  /** Giving up stops only the wait. The operation goes on. */
  wait({ depth, timeoutMs, signal, needsFinality }: SendWait): Promise<T['result']> {
    const isAnsweredBy = (result: T['result'], reached: number): boolean =>
      reached >= (needsFinality?.(result) ? FINAL : depth);
    const last = this.#last;
    if (last?.basis === this.record.saved && isAnsweredBy(last.result, SUBMITTED)) {
      return Promise.resolve(structuredClone(last.result));
    }
    return new Promise((resolve) => {
      const caller: WaitingCaller<T['result']> = {
        isAnsweredBy,
        end: (answer) => {
          this.#callers.delete(caller);
          timer.cancel();
          signal?.removeEventListener('abort', abort);
          resolve(answer);
        },
      };
      const giveUp = (reason: string, cause?: unknown): void =>
        caller.end(Promise.reject(this.unknown(reason, cause)));
      const abort = (): void => giveUp('the wait was aborted', signal?.reason);
      const timer = this.#clock.after(timeoutMs, () => {
        const problem = this.record.doubt ?? this.lastProblem;
        giveUp(`it is unfinished after ${timeoutMs} ms${problem ? `: ${problem}` : ''}`);
      });
      this.#callers.add(caller);
      if (signal?.aborted) abort();
      else signal?.addEventListener('abort', abort);
    });
  }

  /** Answers the callers who asked for no more than `depth`. */
  answer(result: T['result'], depth: number, basis?: unknown): void {
    this.#last = { result, basis };
    for (const caller of this.#callers)
      if (caller.isAnsweredBy(result, depth)) caller.end(structuredClone(result));
  }

  fail(error: unknown): void {
    for (const caller of this.#callers) caller.end(Promise.reject(error));
  }

  /** Answers every caller, if the record has ended. */
  conclude(): boolean {
    const { state, result, name } = this.record;
    if (state === 'open') return false;
    if (state === 'gone') this.fail(this.unknown('another process or a person has freed its key'));
    else if (result !== undefined) this.answer(result, FINAL);
    else {
      const message = `${describe(name)} was settled as applied, without a result.`;
      this.fail(new RetrysafeError('RESULT_NOT_KEPT', message, { operationId: name.id }));
    }
    return true;
  }

  unknown(reason: string, cause?: unknown): RetrysafeError {
    const hash = this.hash;
    const error = outcomeUnknown(
      this.record.name,
      hash ? `${reason}; last signed as ${hash}` : reason,
      cause,
    );
    return hash ? Object.assign(error, { hash }) : error;
  }
}
