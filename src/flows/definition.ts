/** What the author of a flow writes against. */
import type { Duration } from '../base/duration.js';
import { callback } from '../base/options.js';
import type { CheckedOperation, Verdict } from '../base/verdicts.js';
import { assertName, type Operation, type TransactionHandler } from '../ledger/front.js';

/** Tells a flow that began under older code how a step relates to that code. */
export interface VersionOptions {
  /** The step is new, so it may run in a flow whose later steps already have. */
  added?: boolean;
  /** The names that it had before. A flow that recorded one of them keeps that record. */
  renamedFrom?: string | string[];
}

export interface FlowTransactionOptions<T> extends VersionOptions {
  /** Reverses the step if the flow fails. It is flow code, so its writes belong in steps. */
  undo?: (result: T) => unknown;
  /** How many times it may turn out not applied before that is final. Default 3. */
  attempts?: number;
  /** The first pause before it is tried or checked again. Each further one doubles, up to 5 minutes. Default 200 ms. */
  backoff?: Duration;
  /** The kind of its record, for `ledger.check` and metrics. By default the flow's name, a slash and the step's. */
  kind?: string;
}

export interface FlowStepOptions<T> extends FlowTransactionOptions<T> {
  /** Asks the other side about an attempt whose outcome is unknown. */
  check?: (op: CheckedOperation) => Verdict<T> | undefined | Promise<Verdict<T> | undefined>;
  /** The effect deduplicates downstream, on `op.id`, so it may run again after an unknown outcome. */
  repeatable?: boolean;
}

export interface WaitOptions extends VersionOptions {
  /** Without one, it waits for ever. */
  timeout?: Duration;
}

/** A flow's code runs again from the top each time that the flow goes on. These calls then give what they recorded. */
export interface Flow<Client = unknown> {
  readonly id: string;
  readonly scope: string;
  readonly key: string;
  /** An effect outside the ledger's database. It rejects only with a final `NotAppliedError`. */
  step<T>(
    name: string,
    effect: (op: Operation) => T | Promise<T>,
    options?: FlowStepOptions<NoInfer<T>>,
  ): Promise<T>;
  /** Writes to the ledger's database, which commit with the step's record. */
  transaction<T>(
    name: string,
    handler: TransactionHandler<Client, T>,
    options?: FlowTransactionOptions<NoInfer<T>>,
  ): Promise<T>;
  sleep(name: string, duration: Duration, options?: VersionOptions): Promise<void>;
  /** The payload of the event with this name, or undefined at the timeout. */
  waitFor<T = unknown>(name: string, options?: WaitOptions): Promise<T | undefined>;
  /** Stands where a step used to be, so that flows which recorded it go on. That step is not undone. */
  removed(name: string): void;
  /** Ends the flow as failed, and has its applied steps undone. Catching what it throws changes nothing. */
  fail(reason: string): never;
}

// oxlint-disable-next-line typescript/no-explicit-any -- A flow that does not name its client may use any.
export type AnyClient = any;

export interface FlowDefinition<Input = unknown, Result = unknown, Client = AnyClient> {
  /** The kind of its records. */
  readonly name: string;
  readonly code: (flow: Flow<Client>, input: Input) => Result | Promise<Result>;
}

export function defineFlow<Input = undefined, Result = unknown, Client = AnyClient>(
  name: string,
  code: (flow: Flow<Client>, input: Input) => Result | Promise<Result>,
): FlowDefinition<Input, Result, Client> {
  assertName("A flow's name", name);
  callback()(code, 'The second argument of defineFlow');
  return { name, code };
}
