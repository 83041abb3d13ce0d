/** Conversions between bytes, hexadecimal and UUIDs. */

const UUID_BYTES = 16;
/** Where the two digits of each byte start, in the usual spelling. */
const UUID_DIGITS = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];

/** The same memory, with a Buffer's methods. */
export function bufferOf(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Works in a browser too, where there is no Buffer. */
export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/** The usual spelling of a UUID, from its first 32 hexadecimal digits. */
export function uuidFromHex(hex: string): string {
  return [hex.slice(0, 8), hex.slice(8, 12), hex.slice(12, 16), hex.slice(16, 20), hex.slice(20, 32)].join(
    '-',
  );
}

export function readUuid(bytes: Uint8Array, at: number): string {
  return uuidFromHex(bufferOf(bytes).toString('hex', at, at + UUID_BYTES));
}

/** Returns the position after it. */
export function writeUuid(bytes: Uint8Array, at: number, uuid: string): number {
  // For so few bytes, this loop is three times as fast as `Buffer.write`.
  for (let index = 0; index < UUID_BYTES; index++) {
    const digit = UUID_DIGITS[index] as number;
    bytes[at + index] = (hexValue(uuid.charCodeAt(digit)) << 4) | hexValue(uuid.charCodeAt(digit + 1));
  }
  return at + UUID_BYTES;
}

/** The value of the hexadecimal digit with this character code. Only the letters have codes above 63. */
function hexValue(code: number): number {
  return (code & 15) + 9 * (code >> 6);
}

export function isUuid(text: string): boolean {
  return /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/.test(text);
}
