/** The final `NotAppliedError`s that one run has given its flow's code. */
import { messageOf } from '../base/errors.js';
import type { CallPromise } from './call-promise.js';

interface UncaughtError {
  step: string;
  promise: CallPromise<unknown>;
}

export class Refusals {
  readonly #byError = new Map<unknown, UncaughtError>();

  add(error: Error, refusal: UncaughtError): void {
    this.#byError.set(error, refusal);
  }

  /** The step that was not applied, and why, if that is all that `thrown` says. `Promise.any` throws several at once. */
  behind(thrown: unknown): { step: string; message: string } | undefined {
    const errors: unknown[] = thrown instanceof AggregateError ? thrown.errors : [thrown];
    const last = errors.at(-1);
    const refusal = errors.every((error) => this.#byError.has(error)) && this.#byError.get(last);
    return refusal ? { step: refusal.step, message: messageOf(last) } : undefined;
  }

  /** The first error of a step that the code has never awaited, and so has not caught. */
  ignored(): unknown {
    return [...this.#byError].find(([, { promise }]) => !promise.isAwaited)?.[0];
  }
}
