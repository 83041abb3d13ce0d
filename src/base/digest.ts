import { createHash, hash } from 'node:crypto';

/** 132 bits of SHA-256, as 22 characters. */
const LENGTH = 22;
const LENGTH_BYTES = 4;
/** Parts that fit in here are hashed in one call, which is several times faster to start than a stream. */
const smallParts = Buffer.allocUnsafeSlow(16 * 1024);

export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'base64url').slice(0, LENGTH);
}

/** A digest of several parts. Each is prefixed with its length, so that no byte can move between parts. */
export function digestParts(parts: readonly (string | Uint8Array)[]): string {
  let end = 0;
  for (const part of parts) {
    const start = end + LENGTH_BYTES;
    const length = Buffer.byteLength(part);
    end = start + length;
    if (end > smallParts.length) return digestAsStream(parts);
    smallParts.writeUInt32BE(length, start - LENGTH_BYTES);
    if (typeof part === 'string') smallParts.write(part, start);
    else smallParts.set(part, start);
  }
  return digest(smallParts.subarray(0, end));
}

function digestAsStream(parts: readonly (string | Uint8Array)[]): string {
  const stream = createHash('sha256');
  const length = Buffer.allocUnsafe(LENGTH_BYTES);
  for (const part of parts) {
    length.writeUInt32BE(Buffer.byteLength(part));
    stream.update(length).update(part);
  }
  return stream.digest('base64url').slice(0, LENGTH);
}
