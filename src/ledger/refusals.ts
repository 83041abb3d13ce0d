import { RetrysafeError } from '../base/errors.js';
import { decodeValue } from '../base/value-codec.js';
import type { Refusal } from './claim.js';
import type { RecordName } from './store.js';

export function describe({ kind, key }: RecordName): string {
  return `${kind} ${JSON.stringify(key)}`;
}

/** The recorded value for a call that did not win the claim, or the error that says why there is none. */
export function replayOrRefuse(name: RecordName, claim: Refusal): unknown {
  const details = { operationId: name.id };
  switch (claim.type) {
    case 'done':
      if (claim.record.result) return decodeValue(claim.record.result);
      throw new RetrysafeError(
        'RESULT_NOT_KEPT',
        `${describe(name)} was applied, but no result is kept. Do not repeat it; look the result up instead.`,
        details,
      );
    case 'running':
      throw new RetrysafeError(
        'IN_PROGRESS',
        `${describe(name)} is still running. Retry shortly with the same key, or set "wait".`,
        details,
      );
    case 'mismatch':
      throw new RetrysafeError(
        'KEY_REUSED',
        `${describe(name)} was first called with other input. Send that input again, or use a new key for a new intent.`,
        details,
      );
    case 'unknown':
      throw outcomeUnknown(name, 'an earlier attempt ended without an answer');
  }
}

export function outcomeUnknown(name: RecordName, reason: string, cause?: unknown): RetrysafeError {
  return new RetrysafeError(
    'OUTCOME_UNKNOWN',
    `${describe(name)} may or may not have been applied (${reason}). Retry with the same key, never a new one.`,
    { operationId: name.id, cause },
  );
}
