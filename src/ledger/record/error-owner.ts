/**
 * The one rule for whose error it is. A `NotAppliedError` speaks only for the operation whose own code threw it.
 *
 * One that has no `operationId` was thrown by the code that is running now. Every front sets that id as the error
 * leaves its operation. An outer operation, which may have done other work first, then takes it as any other throw.
 */
import { hasCode, messageOf, NotAppliedError, type RetrysafeError } from '../../base/errors.js';
import { stepId } from './identity.js';

/** Whether the code that a front has just called says that it had no effect. */
export function isOwnNotApplied(error: unknown): error is RetrysafeError {
  return hasCode(error, 'NOT_APPLIED') && error.operationId === undefined;
}

/**
 * Whether `error` frees an attempt's key. A step's `NotAppliedError` does so only if the operation is `repeatable`.
 * Otherwise it may have written something outside its steps.
 */
export function provesNotApplied(
  { name, notes }: { name: { id: string }; notes: { steps?: string[] } },
  { repeatable }: { repeatable: boolean },
  error: unknown,
): boolean {
  if (!hasCode(error, 'NOT_APPLIED')) return false;
  const owner = error.operationId;
  if (owner === undefined) return true;
  return repeatable && (notes.steps ?? []).some((step) => stepId(name.id, step) === owner);
}

/**
 * A front that rethrows what a handler threw must pass it through here. It stays the same object, unless it is frozen,
 * so that the caller can still tell its class.
 */
export function attributeError(operationId: string, error: unknown): unknown {
  if (!isOwnNotApplied(error) || Reflect.set(error, 'operationId', operationId)) return error;
  return new NotAppliedError(messageOf(error), { operationId, cause: error });
}
