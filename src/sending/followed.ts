import { systemClock } from '../base/clock.js';
import { RetrysafeError } from '../base/errors.js';
import { describe, outcomeUnknown } from '../ledger/refusals.js';
import type { SendingRecord } from './record.js';
import type { Terms } from './saved.js';
import { FINAL, SUBMITTED } from './venue.js';

export interface Wait {
  /** From `SUBMITTED` to `FINAL`. */
  depth: number;
  timeoutMs: number;
  signal?: AbortSignal;
}

interface Caller<R> {
  depth: number;
  resolve(result: R): void;
  reject(error: unknown): void;
}

/** An unfinished operation in one process, with the callers who wait for it there. */
export class Followed<T extends Terms> {
  record: SendingRecord<T>;
  memory: Partial<T['memory']> = {};
  readonly since = performance.now();
  /** This process made the claim. */
  own: boolean;
  signing = false;
  /** Sends that have had no answer yet. */
  sends = 0;
  /** Costly looks that have been made since the saved data was `basis`, and when the next is due. */
  looks: { basis: unknown; count: number; nextAt: number } | undefined;
  /** The last thing that went wrong, for a caller who gives up. */
  trouble: string | undefined;
  readonly #callers = new Set<Caller<T['result']>>();
  /** The last result, and the saved data that it was about. Only a new reading can vouch for more than `SUBMITTED`. */
  #last: { result: T['result']; basis: unknown } | undefined;

  constructor(record: SendingRecord<T>, own: boolean) {
    this.record = record;
    this.own = own;
  }

  get hasCaller(): boolean {
    return this.#callers.size > 0;
  }

  /** Giving up stops only the wait. The operation goes on. */
  wait({ depth, timeoutMs, signal }: Wait): Promise<T['result']> {
    const last = this.#last;
    if (depth === SUBMITTED && last && last.basis === this.record.saved) {
      return Promise.resolve(structuredClone(last.result));
    }
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#callers.delete(caller);
        timer.cancel();
        signal?.removeEventListener('abort', abort);
      };
      const caller: Caller<T['result']> = {
        depth,
        resolve(result) {
          leave();
          resolve(result);
        },
        reject(error) {
          leave();
          reject(error);
        },
      };
      const abort = (): void => caller.reject(this.unknown('the wait was aborted', signal?.reason));
      const timer = systemClock.after(timeoutMs, () => {
        const trouble = this.record.doubt ?? this.trouble;
        caller.reject(this.unknown(`it is unfinished after ${timeoutMs} ms${trouble ? `: ${trouble}` : ''}`));
      });
      this.#callers.add(caller);
      if (signal?.aborted) abort();
      else signal?.addEventListener('abort', abort);
    });
  }

  /** Answers the callers who asked for no more than `depth`. */
  answer(result: T['result'], depth: number, basis?: unknown): void {
    this.#last = { result, basis };
    for (const caller of this.#callers) if (caller.depth <= depth) caller.resolve(structuredClone(result));
  }

  fail(error: unknown): void {
    for (const caller of this.#callers) caller.reject(error);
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
    return outcomeUnknown(this.record.name, reason, cause);
  }
}
