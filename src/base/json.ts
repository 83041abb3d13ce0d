/** JSON for people: showing what a record holds, and reading a result that was typed in. */

import { isUtf8 } from 'node:buffer';
import { canonicalJson } from './canonical-json.js';
import { invalid } from './errors.js';
import { isA } from './realms.js';

/** JSON of what a record may hold, with bytes as text where they are text. */
export function json(value: unknown, indent = 2): string {
  return JSON.stringify(
    value,
    function (this: Record<string, unknown>, name, plain: unknown) {
      const member = this[name];
      if (typeof member === 'bigint') return String(member);
      if (isA(member, 'Map') || isA(member, 'Set')) return [...member];
      if (!isA(member, 'Uint8Array')) return plain;
      return isUtf8(member)
        ? Buffer.from(member).toString()
        : { base64: Buffer.from(member).toString('base64') };
    },
    indent,
  );
}

/** `JSON.parse` for a result that will be replayed. It refuses to round an id or an amount. */
export function parseExactJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const [given, kept] = [text, JSON.stringify(value)].map((json) => canonicalJson(Buffer.from(json)));
  if (given && kept?.equals(given)) return value;
  throw invalid(
    'a number would be rounded, or a repeated name lost; put it, or the body that holds it, in a string',
  );
}
