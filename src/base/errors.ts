import { isA } from './realms.js';

/** The three true answers about a write. */
export type Outcome = 'applied' | 'not-applied' | 'unknown';

/** Every code, with what it lets the caller conclude. A refusal is `unknown`: an earlier call may have run. */
const OUTCOMES = {
  IN_PROGRESS: 'unknown',
  KEY_REUSED: 'unknown',
  OUTCOME_UNKNOWN: 'unknown',
  NOT_APPLIED: 'not-applied',
  FLOW_FAILED: 'not-applied',
  RESULT_NOT_KEPT: 'applied',
  LEASE_LOST: 'unknown',
  NOT_FOUND: 'unknown',
  ALREADY_DONE: 'applied',
  LEDGER_CLOSED: 'unknown',
  STORE_UNAVAILABLE: 'unknown',
  STORE_INCOMPATIBLE: 'unknown',
  INVALID_ARGUMENT: 'unknown',
} as const satisfies Record<string, Outcome>;

export type ErrorCode = keyof typeof OUTCOMES;

export interface ErrorDetails {
  cause?: unknown;
  /** The operation that the error is about. */
  operationId?: string;
  /** What a chain or an exchange calls the signed bytes that it is about. */
  hash?: string;
}

/** Marks our errors in a way that every copy of the package shares, as there are two after a hot reload. */
export const BRAND = Symbol.for('retrysafe.error');

/** Every error that retrysafe throws. Branch on `code` or `outcome`; messages may change. */
export class RetrysafeError extends Error {
  override name = 'RetrysafeError';
  readonly code: ErrorCode;
  readonly outcome: Outcome;
  readonly operationId: string | undefined;
  /** Of the transaction or order that may have been applied, if one was signed. */
  declare hash?: string;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, 'cause' in details ? { cause: details.cause } : undefined);
    this.code = code;
    this.outcome = OUTCOMES[code];
    this.operationId = details.operationId;
    if (details.hash) this.hash = details.hash;
  }

  /** @internal Each class that users can import overrides this with its name. */
  get [BRAND](): string {
    return 'RetrysafeError';
  }

  /** Makes `instanceof` hold for another copy's errors too. A user's subclass is tested in the usual way. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    const isOurs = typeof value === 'object' && value !== null && BRAND in value;
    if (this === RetrysafeError) return isOurs;
    if (this === NotAppliedError) return isOurs && (value as RetrysafeError).code === 'NOT_APPLIED';
    if (Object.hasOwn(this.prototype, BRAND)) return isOurs && value[BRAND] === this.prototype[BRAND];
    return Function.prototype[Symbol.hasInstance].call(this, value);
  }
}

/** Throw this from an effect to say that nothing happened, and nothing still can. It frees the key. */
export class NotAppliedError extends RetrysafeError {
  override name = 'NotAppliedError';

  constructor(message = 'The effect was not applied.', details: ErrorDetails = {}) {
    super('NOT_APPLIED', message, details);
  }
}

export function invalid(message: string, details?: ErrorDetails): RetrysafeError {
  return new RetrysafeError('INVALID_ARGUMENT', message, details);
}

/** Runs `read`, and reports what it throws as an invalid argument, with `what` in front. */
export function explained<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw invalid(`${what}: ${messageOf(cause)}`, { cause });
  }
}

/** What `read` returns, or undefined if it throws. */
export function unlessThrown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export function hasCode(error: unknown, code: ErrorCode): error is RetrysafeError {
  return error instanceof RetrysafeError && error.code === code;
}

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  // A failed connection to a name with several addresses has an empty message of its own.
  if (isA(error, 'Error') && !error.message && 'errors' in error) return messageOf(Object(error.errors)[0]);
  if (isA(error, 'Error')) return error.message;
  return typeof error === 'string' ? error : `a thrown ${typeof error}, not an Error`;
}
