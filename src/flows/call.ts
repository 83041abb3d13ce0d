/** What a run and the calls of its flow's code say to each other. */
import type { Attempt, StoredRecord } from '../ledger/front.js';
import type { Journal } from './journal.js';
import type { StepNotes } from './notes.js';

/** What the flow's code is given. Only a sleep or a wait has `endedAt`. */
export type StepOutcome = { value: unknown; endedAt?: number } | { notApplied: string };

export type CallProgress =
  | { type: 'settled'; outcome: StepOutcome }
  /** It will never be applied, and the flow is ending, so its code is not told. */
  | { type: 'dropped' }
  /** Advance it again after `forMs`. `stuck` says what a person must do, and `events` what may end the wait sooner. */
  | { type: 'blocked'; forMs: number; stuck?: string; events?: string[] }
  /** The flow's own code is at fault. */
  | { type: 'bug'; error: unknown };

export interface CallContext {
  readonly journal: Journal;
  /** Whether the step may start an attempt, other than to settle one that is in doubt. */
  mayStart(): boolean;
  /** Whether the run has stopped, so that nothing at all may start. */
  isStopped(): boolean;
  /** Starts to record a step's result, if the code may have its value before that is durable. Returns whether it has. */
  recordAhead(step: Attempt, result: Uint8Array): boolean;
}

/** One call of `flow.step`, `transaction`, `sleep` or `waitFor`. */
export interface Call {
  /** The name that it is recorded under. */
  readonly name: string;
  readonly type: StepNotes['type'];
  /** Takes it as far as it can go now. `record` is the step's, as last read. Throws only if the run must stop. */
  advance(context: CallContext, record: StoredRecord | undefined): Promise<CallProgress>;
}

/** The record has changed under us, so it must be read again. */
export const READ_AGAIN: CallProgress = { type: 'blocked', forMs: 0 };
