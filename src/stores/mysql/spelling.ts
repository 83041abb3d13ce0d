import { bufferOf } from '../../base/bytes.js';
import { mysqlBytes } from '../../sql/literals.js';

/** How data stands in a statement. */
export interface Spelling {
  uuid: (id: string) => string;
  text: (value: string) => string;
  bytes: (value: Uint8Array | null) => string;
  number: (value: number | null) => string;
  /** To bind, in the order in which they were spelled. */
  values?: unknown[];
}

/** As plain words, hexadecimal or base64, which no SQL mode or character set can turn into anything else. */
export const INLINE: Spelling = {
  uuid: (id) => `x'${hexOf(id)}'`,
  text: (value) =>
    /^[\w.-]+$/.test(value) ? `_binary'${value}'` : `x'${Buffer.from(value).toString('hex')}'`,
  bytes: mysqlBytes,
  number: String,
};

/**
 * For one row, whose statement is then always the same, and is parsed once. No Buffer is bound: older releases of
 * mysql2 send one as text, which the server may convert to another character set.
 */
export function binding(): Spelling {
  const values: unknown[] = [];
  const bind = (value: unknown): string => {
    values.push(value);
    return '?';
  };
  return {
    uuid: (id) => `UNHEX(${bind(hexOf(id))})`,
    text: (value) => `UNHEX(${bind(Buffer.from(value).toString('hex'))})`,
    bytes: (value) => `FROM_BASE64(${bind(value && bufferOf(value).toString('base64'))})`,
    number: bind,
    values,
  };
}

function hexOf(id: string): string {
  return id.slice(0, 8) + id.slice(9, 13) + id.slice(14, 18) + id.slice(19, 23) + id.slice(24);
}
