import { RetrysafeError } from '../../base/errors.js';
import { decodeValue } from '../../base/value-codec.js';
import type { RecordName } from '../store/store.js';
import type { Refusal } from './claim-decision.js';

const REFUSALS = {
  done: [
    'RESULT_NOT_KEPT',
    'was applied, but no result is kept. Do not repeat it; look the result up instead.',
  ],
  running: ['IN_PROGRESS', 'is still running. Retry shortly with the same key, or set "wait".'],
  mismatch: [
    'KEY_REUSED',
    'was first called with other input. Send that input again, or use a new key for a new intent.',
  ],
} as const;

export function describe({ kind, key }: RecordName): string {
  return `${kind} ${JSON.stringify(key)}`;
}

/** The recorded value for a call that did not win the claim, or the error that says why there is none. */
export function replayOrRefuse(name: RecordName, refusal: Refusal): unknown {
  if (refusal.type === 'done' && refusal.record.result) return decodeValue(refusal.record.result);
  throw refusalError(name, refusal);
}

export function refusalError(name: RecordName, { type }: Refusal): RetrysafeError {
  if (type === 'unknown') return outcomeUnknown(name, 'an earlier attempt ended without an answer');
  const [code, explanation] = REFUSALS[type];
  return new RetrysafeError(code, `${describe(name)} ${explanation}`, { operationId: name.id });
}

export function outcomeUnknown(name: RecordName, reason: string, cause?: unknown): RetrysafeError {
  return new RetrysafeError(
    'OUTCOME_UNKNOWN',
    `${describe(name)} may or may not have been applied (${reason}). Retry with the same key, never a new one.`,
    { operationId: name.id, cause },
  );
}
