/** What a check or a person says about an operation. `applied` with no `value` member keeps no result. */
export type Verdict<T = unknown> =
  { outcome: 'applied'; value?: T } | { outcome: 'not-applied' } | { outcome: 'unknown' };

/** The attempt that a check is asked about. */
export interface CheckedOperation {
  id: string;
  kind: string;
  scope: string;
  key: string;
  attemptId: string;
  /** When the attempt was claimed, on the store's clock. */
  startedAt: Date;
  /** What an attempt last passed to `op.save`. */
  saved: unknown;
  /** @internal */
  front?: Record<string, unknown> | undefined;
  /** Aborts when the check has run out of time. */
  signal: AbortSignal;
}

/** Looks at the outside world. A throw, or no verdict, counts as unknown. */
export type Check = (op: CheckedOperation) => Verdict | undefined | Promise<Verdict | undefined>;

/** The effect happened. Retries will get `value`. */
export function applied<T>(value?: T): Verdict<T> {
  return { outcome: 'applied', value };
}

/** The attempt had no effect and can no longer have one. "Not found yet" is not enough: that is `unknown()`. */
export function notApplied(): Verdict<never> {
  return { outcome: 'not-applied' };
}

/** There is no proof either way. */
export function unknown(): Verdict<never> {
  return { outcome: 'unknown' };
}
