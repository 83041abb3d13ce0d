import { decodeValue } from '../../base/value-codec.js';
import type { KindOptions } from '../options.js';
import { encodeWithin } from '../record/results.js';
import type { Attempt } from './attempt.js';

const MAX_SAVED_BYTES = 1024 * 1024;

/** What an effect knows about, and can do with, the attempt that it runs in. */
export interface Operation {
  /** The same on every attempt. Give it to a service that deduplicates. */
  readonly id: string;
  /** New on every attempt. Give it to a service whose check voids the reference. */
  readonly attemptId: string;
  readonly kind: string;
  readonly scope: string;
  readonly key: string;
  /** Aborts when this attempt has lost its lease, and should start nothing more. */
  readonly signal: AbortSignal;
  /** What this attempt or an earlier one last saved. */
  readonly saved: unknown;
  /** Keeps `data` durably, for checks and later attempts. Act only after it resolves. */
  save(data: unknown): Promise<void>;
  /** Runs `effect` as a nested operation, at most once however often this one is attempted. */
  step<T>(name: string, effect: Effect<T>, options?: StepOptions): Promise<T>;
}

export type Effect<T> = (op: Operation) => T | Promise<T>;

export interface StepOptions extends Pick<KindOptions, 'repeatable' | 'wait'> {
  /** Selects the step's check and options. By default the parent's kind, a slash and the step's name. */
  kind?: string;
}

export class RunningOperation implements Operation {
  readonly id: string;
  readonly attemptId: string;
  readonly kind: string;
  readonly scope: string;
  readonly key: string;
  readonly step: Operation['step'];
  readonly #attempt: Attempt;

  constructor(attempt: Attempt, step: Operation['step']) {
    ({ id: this.id, kind: this.kind, scope: this.scope, key: this.key } = attempt.name);
    this.attemptId = attempt.token;
    this.step = step;
    this.#attempt = attempt;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get saved(): unknown {
    return this.#attempt.notes.saved;
  }

  readonly save = async (data: unknown): Promise<void> => {
    // A copy as it will be read back, which later changes to `data` do not reach.
    await this.#attempt.note({ saved: decodeValue(encodeWithin(MAX_SAVED_BYTES, data)) });
  };
}
