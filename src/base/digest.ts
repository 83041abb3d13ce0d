import { hash } from 'node:crypto';
import { workArea } from './work-area.js';

/** 132 bits of SHA-256, as 22 characters. */
const LENGTH = 22;
const LENGTH_BYTES = 4;

export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'base64url').slice(0, LENGTH);
}

/** A digest of several parts. Each is prefixed with its length, so that no byte can move between parts. */
export function digestParts(parts: readonly (string | Uint8Array)[]): string {
  // One call on a copy costs less than setting up a streaming hash.
  let length = 0;
  for (const part of parts) length += LENGTH_BYTES + Buffer.byteLength(part);
  const whole = workArea(length).bytes;
  let at = 0;
  for (const part of parts) {
    const start = at + LENGTH_BYTES;
    if (typeof part !== 'string') whole.set(part, start);
    const written = typeof part === 'string' ? whole.write(part, start) : part.length;
    at = whole.writeUInt32BE(written, at) + written;
  }
  return digest(whole.subarray(0, length));
}
