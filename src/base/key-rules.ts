/** The rules for a valid idempotency key, shared by the client and the server. */

export type KeyReading = { key: string } | { fault: string };

/** The longest key that most APIs, and our gateway, take in a header. */
export const MAX_HEADER_KEY_LENGTH = 255;

/** What a client sends when its key variable was never set. Taken as a key, it would merge separate purchases. */
export const UNSET_VARIABLE = /^(?:undefined|null|None|\[object Object\])$/;

/** The rules for a key from any source. */
export function checkKey(key: string): KeyReading {
  if (key === '') return { fault: 'is empty' };
  if (key.length > MAX_HEADER_KEY_LENGTH)
    return { fault: `is over ${MAX_HEADER_KEY_LENGTH} characters long` };
  return UNSET_VARIABLE.test(key) ? { fault: `is "${key}", which looks like an unset variable` } : { key };
}

export function checkHeaderKey(key: string): KeyReading {
  return /^[ -~]*$/.test(key) ? checkKey(key) : { fault: 'holds a character that is not printable ASCII' };
}
