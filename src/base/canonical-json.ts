/**
 * JSON in one spelling, with nothing lost. `JSON.parse` will not do: it merges integers beyond 2^53, and hides a
 * repeated member name, whose meaning differs from parser to parser.
 *
 * Every keyed request passes through here, so it works from bytes to bytes and builds no tree.
 */
import { isUtf8 } from 'node:buffer';
import { canonicalNumber } from './canonical-number.js';

export const MAX_JSON_DEPTH = 64;

const QUOTE = 0x22;
const COMMA = 0x2c;
const DOT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const MINUS = 0x2d;
const LITERALS = ['true', 'false', 'null'];
const WORD_BYTES = 4;
/** Below these sizes a loop beats a call into the runtime. */
const SHORT_COPY_BYTES = 160;
const FEW_MEMBERS = 12;
const MAX_KEPT_AREA_BYTES = 1024 * 1024;

/** Members sorted, no white space. Undefined if `bytes` are not JSON in UTF-8, repeat a name or nest too deep. */
export function canonicalJson(bytes: Buffer): Buffer | undefined {
  try {
    return isUtf8(bytes) ? new Rewriter(bytes).document() : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Uninitialised memory, with a view that reads and writes it four bytes at a time. */
interface WorkArea {
  bytes: Buffer;
  words: DataView;
}

/** Calls never overlap, so they share one area. Allocating it would take as long as rewriting a small body. */
let keptArea: WorkArea | undefined;

function workArea(size: number): WorkArea {
  if (keptArea && keptArea.bytes.length >= size) return keptArea;
  const bytes = Buffer.allocUnsafeSlow(size);
  const area = { bytes, words: new DataView(bytes.buffer, bytes.byteOffset, size) };
  if (size <= MAX_KEPT_AREA_BYTES) keptArea = area;
  return area;
}

/**
 * Works in one buffer of three parts: the input, followed by a zero byte that stops every scan; the output; and space
 * in which to reorder an object's members. Bytes are copied four at a time, so a spare word follows each part.
 *
 * Each method takes the position in the input where a value starts, and returns the position where it ends.
 */
class Rewriter {
  #bytes: Buffer;
  #words: DataView;
  readonly #inputEnd: number;
  #written: number;

  constructor(input: Buffer) {
    const { bytes, words } = workArea(3 * (input.length + 2 * WORD_BYTES));
    bytes.set(input);
    bytes[input.length] = 0;
    this.#bytes = bytes;
    this.#words = words;
    this.#inputEnd = input.length;
    this.#written = input.length + WORD_BYTES;
  }

  document(): Buffer {
    const start = this.#written;
    const hasMark = this.#bytes[0] === 0xef && this.#bytes[1] === 0xbb && this.#bytes[2] === 0xbf;
    if (this.#value(hasMark ? 3 : 0, 0) !== this.#inputEnd) throw new SyntaxError();
    const output = Buffer.allocUnsafe(this.#written - start);
    this.#bytes.copy(output, 0, start, this.#written);
    return output;
  }

  /** Also skips the white space around the value. */
  #value(from: number, depth: number): number {
    const start = pastSpace(this.#bytes, from);
    const first = this.#bytes[start] as number;
    let end: number;
    if (first === QUOTE) end = this.#string(start);
    else if (first === MINUS || isDigit(first)) end = this.#number(start);
    else if (first === OPEN_OBJECT && depth < MAX_JSON_DEPTH) end = this.#object(start, depth + 1);
    else if (first === OPEN_ARRAY && depth < MAX_JSON_DEPTH) end = this.#array(start, depth + 1);
    else end = this.#literal(start);
    return pastSpace(this.#bytes, end);
  }

  #array(start: number, depth: number): number {
    let at = pastSpace(this.#bytes, this.#pass(start, OPEN_ARRAY));
    if (this.#bytes[at] !== CLOSE_ARRAY) {
      at = this.#value(at, depth);
      while (this.#bytes[at] === COMMA) at = this.#value(this.#pass(at, COMMA), depth);
    }
    return this.#pass(at, CLOSE_ARRAY);
  }

  #object(start: number, depth: number): number {
    let at = pastSpace(this.#bytes, this.#pass(start, OPEN_OBJECT));
    if (this.#bytes[at] === CLOSE_OBJECT) return this.#pass(at, CLOSE_OBJECT);
    const members: JsonMember[] = [];
    for (;;) {
      const memberStart = this.#written;
      at = pastSpace(this.#bytes, this.#string(at));
      const nameEnd = this.#written;
      at = this.#value(this.#pass(at, COLON), depth);
      members.push({ start: memberStart, nameEnd, end: this.#written });
      if (this.#bytes[at] !== COMMA) break;
      at = pastSpace(this.#bytes, this.#pass(at, COMMA));
    }
    this.#reorder(members);
    return this.#pass(at, CLOSE_OBJECT);
  }

  #reorder(members: JsonMember[]): void {
    const { start } = members[0] as JsonMember;
    if (!sortByName(this.#bytes, members)) return;
    const shift = this.#written + WORD_BYTES - start;
    this.#copy(start + shift, start, this.#written);
    let to = start;
    for (const member of members) {
      to = this.#copy(to, member.start + shift, member.end + shift);
      this.#bytes[to++] = COMMA;
    }
  }

  #string(start: number): number {
    const words = this.#words;
    const shift = this.#written - start;
    for (let at = this.#pass(start, QUOTE); ; at += WORD_BYTES) {
      const word = words.getInt32(at, true);
      words.setInt32(at + shift, word, true);
      const plain = plainBytesIn(word);
      if (plain === WORD_BYTES) continue;
      const end = at + plain;
      if (this.#bytes[end] !== QUOTE) return this.#escapedString(start, end);
      this.#written = end + 1 + shift;
      return end + 1;
    }
  }

  #escapedString(start: number, firstEscape: number): number {
    const bytes = this.#bytes;
    let end = firstEscape;
    while (end < this.#inputEnd && bytes[end] !== QUOTE) end += bytes[end] === BACKSLASH ? 2 : 1;
    if (end >= this.#inputEnd) throw new SyntaxError();
    const text = JSON.stringify(JSON.parse(bytes.toString('utf8', start, end + 1)));
    // The opening quote has been written.
    this.#written--;
    return this.#replace(end + 1, text);
  }

  /** Most numbers are canonical as they stand: `0`, `-12`, `0.5`. */
  #number(start: number): number {
    const bytes = this.#bytes;
    const whole = bytes[start] === MINUS ? start + 1 : start;
    const point = pastDigits(bytes, whole);
    let end = bytes[point] === DOT ? pastDigits(bytes, point + 1) : point;
    const wholeIsPlain = point > whole && (bytes[whole] !== ZERO || point === whole + 1);
    const restIsPlain = end === point ? bytes[whole] !== ZERO || whole === start : isNonZero(bytes[end - 1]);
    if (wholeIsPlain && restIsPlain && end - start <= 20 && !isInNumber(bytes[end])) {
      this.#written = this.#copy(this.#written, start, end);
      return end;
    }
    while (isInNumber(bytes[end])) end++;
    return this.#replace(end, canonicalNumber(bytes.toString('latin1', start, end)));
  }

  #literal(start: number): number {
    const literal = LITERALS.find((each) => each.charCodeAt(0) === this.#bytes[start]);
    if (!literal) throw new SyntaxError();
    for (let at = 0; at < literal.length; at++) this.#pass(start + at, literal.charCodeAt(at));
    return start + literal.length;
  }

  /** Writes `text` in place of the input up to `end`. The buffer may have to grow, since `1e3` becomes `1000`. */
  #replace(end: number, text: string): number {
    const needed = 2 * (this.#written + Buffer.byteLength(text) + WORD_BYTES - end) + this.#inputEnd;
    if (needed > this.#bytes.length) {
      const { bytes, words } = workArea(2 * needed);
      bytes.set(this.#bytes);
      this.#bytes = bytes;
      this.#words = words;
    }
    this.#written += this.#bytes.write(text, this.#written);
    return end;
  }

  /** Copies the input's byte at `at` to the output. Throws unless it is `byte`. */
  #pass(at: number, byte: number): number {
    if (this.#bytes[at] !== byte) throw new SyntaxError();
    this.#bytes[this.#written++] = byte;
    return at + 1;
  }

  /** Returns where the copy ends. */
  #copy(to: number, start: number, end: number): number {
    const words = this.#words;
    const shift = to - start;
    if (end - start > SHORT_COPY_BYTES) this.#bytes.copyWithin(to, start, end);
    else
      for (let at = start; at < end; at += WORD_BYTES)
        words.setInt32(at + shift, words.getInt32(at, true), true);
    return end + shift;
  }
}

/**
 * How many of a word's bytes, lowest first, come before a quote, a backslash or a control character. The first
 * exclusive or maps quotes and control characters below 0x21, and the second maps a backslash to 0. Each subtraction
 * then sets the top bit of those bytes.
 */
function plainBytesIn(word: number): number {
  const small = ((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101);
  const marks = small & ~word & 0x80808080;
  return marks === 0 ? WORD_BYTES : (31 - Math.clz32(marks & -marks)) >> 3;
}

function pastSpace(bytes: Buffer, from: number): number {
  for (let at = from; ; at++) {
    const byte = bytes[at] as number;
    if (byte > 0x20 || (byte !== 0x20 && byte !== 0x0a && byte !== 0x0d && byte !== 0x09)) return at;
  }
}

function pastDigits(bytes: Buffer, from: number): number {
  let at = from;
  while (isDigit(bytes[at] as number)) at++;
  return at;
}

/** Where a member of an object stands in the output. */
interface JsonMember {
  start: number;
  nameEnd: number;
  end: number;
}

/** Returns whether the order may have changed. A sort has to compare equal names, so `compareNames` finds any repeat. */
function sortByName(output: Buffer, members: JsonMember[]): boolean {
  if (members.length > FEW_MEMBERS) return members.sort((a, b) => compareNames(output, a, b)).length > 0;
  let moved = false;
  for (let next = 1; next < members.length; next++) {
    const member = members[next] as JsonMember;
    let at = next;
    for (; at > 0 && compareNames(output, members[at - 1] as JsonMember, member) > 0; at--) {
      members[at] = members[at - 1] as JsonMember;
      moved = true;
    }
    members[at] = member;
  }
  return moved;
}

/** The closing quote is compared too, so no name is the start of another. */
function compareNames(output: Buffer, a: JsonMember, b: JsonMember): number {
  for (let offset = 1; a.start + offset < a.nameEnd; offset++) {
    const difference = (output[a.start + offset] as number) - (output[b.start + offset] as number);
    if (difference !== 0) return difference;
  }
  throw new SyntaxError();
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= ZERO + 9;
}

function isNonZero(byte = 0): boolean {
  return byte !== ZERO && isDigit(byte);
}

function isInNumber(byte = 0): boolean {
  return isDigit(byte) || byte === DOT || byte === MINUS || byte === 0x2b || (byte | 0x20) === 0x65;
}
