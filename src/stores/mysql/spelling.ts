import { bufferOf } from '../../base/bytes.js';
import { writeUuid } from '../../base/uuid.js';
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
  uuid: (id) => `x'${id.slice(0, 8)}${id.slice(9, 13)}${id.slice(14, 18)}${id.slice(19, 23)}${id.slice(24)}'`,
  text: (value) =>
    /^[\w.-]+$/.test(value) ? `_binary'${value}'` : `x'${Buffer.from(value).toString('hex')}'`,
  bytes: mysqlBytes,
  number: String,
};

/** For one row, whose statement is then always the same, and is parsed once. All text goes as bytes. */
export function binding(): Spelling {
  const values: unknown[] = [];
  const bind = (value: unknown): string => {
    values.push(value);
    return '?';
  };
  return {
    uuid(id) {
      const bytes = Buffer.allocUnsafe(16);
      writeUuid(bytes, 0, id);
      return bind(bytes);
    },
    text: (value) => bind(Buffer.from(value)),
    bytes: (value) => bind(value && bufferOf(value)),
    number: bind,
    values,
  };
}
