import { invalid, messageOf } from '../../base/errors.js';
import { encodeValue, ValueLimitError } from '../../base/value-codec.js';
import type { Engine } from '../engine.js';

/** Room for a 10 MiB HTTP body and its headers, and within every store's default packet size. */
export const MAX_RESULT_BYTES = 11 * 1024 * 1024;

/** The bytes to store for `value`. Throws if there are none, or too many. */
export function encodeWithin(maxBytes: number, value: unknown): Uint8Array {
  try {
    const bytes = encodeValue(value);
    if (bytes.length > maxBytes)
      throw new ValueLimitError(`it takes ${bytes.length} bytes, and the limit is ${maxBytes}`);
    return bytes;
  } catch (cause) {
    throw invalid(`The value cannot be stored: ${messageOf(cause)}.`, { cause });
  }
}

/** The bytes of a result, or null with an alarm. The effect has happened, so this must not throw. */
export function encodeResult(engine: Engine, operationId: string, value: unknown): Uint8Array | null {
  try {
    return encodeWithin(MAX_RESULT_BYTES, value);
  } catch (cause) {
    reportNotKept(engine, operationId, cause);
    return null;
  }
}

export function reportNotKept(engine: Engine, operationId: string, cause: unknown): void {
  const message = `The operation is recorded as applied, but without its result. ${messageOf(cause)}`;
  engine.alarm({ code: 'RESULT_NOT_KEPT', message, operationId, cause });
}
