/** Reads the statements that a handler sends, since postgres.js does not say what they did to the transaction. */
import { isQuery, type Query } from './connection.js';

const MAY_END = /commit|rollback|abort|end|prepare/i;
/** Comments, strings and quoted names. */
const NOT_CODE =
  /--[^\n]*|\/\*[\s\S]*?\*\/|\be'[^'\\]*(?:(?:\\[\s\S]|'')[^'\\]*)*'|'[^']*'|"[^"]*"|(?<![\w$])(\$(?:[a-z_]\w*)?\$)[\s\S]*?\1/gi;
/** A comment's end is left over from nested comments. */
const ENDS =
  /(?:^|;|\*\/)\s*(?:commit|end|abort|prepare\s+transaction|rollback(?!(?:\s+work|\s+transaction)?\s+to\b))\b/i;

/** A query's text, with its fragments and names in place, and its values. */
export function statementOf(query: Query): { text: string; values: unknown[] } {
  const values: unknown[] = [];
  const textOf = (piece: unknown): string => {
    if (isQuery(piece)) {
      const { strings, args, parts } = piece;
      if (parts) return parts.map(textOf).join(';');
      const texts = args.map(textOf);
      return strings.map((string, at) => (at === 0 ? string : texts[at - 1] + string)).join('');
    }
    const { items, value } = Object(piece) as { items?: unknown[]; value?: unknown };
    const list = items ?? piece;
    if (Array.isArray(list)) return list.map(textOf).join(' ');
    // The driver wraps a name as `{ value, then }`. A value whose type is given has a `type` too.
    if (typeof value === 'string' && 'then' in (piece as object) && !('type' in (piece as object)))
      return value;
    values.push(value ?? piece);
    return '$1';
  };
  return { text: textOf(query), values };
}

/** No routine can end the transaction that it is called in, so only a statement of its own does. */
export function endsTransaction(text: string): boolean {
  return MAY_END.test(text) && ENDS.test(text.replace(NOT_CODE, ' '));
}
