/** Finding a part of canonical JSON without parsing it, which would round its numbers. */

export interface Span {
  start: number;
  end: number;
}

/** A value within an object or an array. */
export interface JsonEntry extends Span {
  /** The member's name, or the item's index. */
  name: string;
}

const [QUOTE, COMMA, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('",\\[]{}');

/** Finds the value at a path of member names and array indexes. */
export function spanAt(json: Buffer, path: readonly string[]): Span | undefined {
  let span: Span | undefined = { start: 0, end: json.length };
  for (const name of path) span &&= entriesOf(json, span).find((entry) => entry.name === name);
  return span;
}

/** The values directly within the one at `span`. A scalar has none. */
export function entriesOf(json: Buffer, { start, end }: Span): JsonEntry[] {
  const named = json[start] === OPEN_OBJECT;
  const entries: JsonEntry[] = [];
  if (!named && json[start] !== OPEN_ARRAY) return entries;
  for (let at = start + 1; at < end - 1; ) {
    const valueStart = named ? endOfString(json, at) + 1 : at;
    const name = named ? JSON.parse(json.toString('utf8', at, valueStart - 1)) : String(entries.length);
    const valueEnd = endOfValue(json, valueStart);
    entries.push({ name, start: valueStart, end: valueEnd });
    at = valueEnd + 1;
  }
  return entries;
}

function endOfValue(json: Buffer, start: number): number {
  for (let [at, depth] = [start, 0]; ; at = json[at] === QUOTE ? endOfString(json, at) : at + 1) {
    const byte = json[at];
    if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    if (depth < 0 || (depth === 0 && byte === COMMA)) return at;
  }
}

function endOfString(json: Buffer, start: number): number {
  let at = start + 1;
  while (json[at] !== QUOTE) at += json[at] === BACKSLASH ? 2 : 1;
  return at + 1;
}
