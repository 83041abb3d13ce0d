/**
 * Builds a text that matches a schema's `pattern`. Anchors, lookarounds and backreferences are not understood, so each
 * candidate is tested against the real expression, and another is built if it fails.
 */

import { randomInt } from 'node:crypto';
import { unlessThrown } from '../../base/errors.js';
import { textOf } from '../document/files.js';
import type { JsonSchema } from '../document/schema.js';

export const MAX_TEXT_LENGTH = 1000;
/** Bounds the work that a pattern such as `(a{9999}){9999}` can cause, for each candidate. */
const MAX_STEPS = 5000;
const SHAPES_PER_STRETCH = 10;
/** Bounds the random characters that are drawn for one shape, over all its tries. */
const CHARACTERS_PER_SHAPE = 1000;
/** Twenty random letters or digits do not repeat by chance. */
const USUAL_STRETCH = 20;

/** An escape, a character class, the opening of a group, a quantifier, or any one character. */
const TOKEN =
  /\\(?:[pPu]\{[^}]*\}|u[\da-fA-F]{4}|x[\da-fA-F]{2}|k<\w+>|.)|\[(?:\\.|[^\]\\])*\]|\(\?(?::|<?[=!]|<\w+>)|(?:[*+?]|\{\d+(?:,\d*)?\})\??|./gsu;
/** In order of preference. With 1 first, the plainest match of an amount is 1. */
const PLAIN_CHARACTERS = '123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0'.split('');
const PUNCTUATION = '-_.:/@+!#$%&*=?,;~^|()[]{}<>\'"`\\ '.split('');

/** A group holds alternatives, each of which is a sequence of terms. */
type PatternGroup = PatternTerm[][];
type PatternTerm = { min: number; max: number } & ({ characters: string[] } | { group: PatternGroup });
/** For each place in a text, the characters that may stand there. */
type TextShape = string[][];
/** Chooses an index below `count`. */
type PickIndex = (count: number) => number;

const pickFirst: PickIndex = () => 0;

/** Whether a text has the schema's length and pattern. A pattern that JavaScript cannot compile is ignored. */
export function fits(text: string, schema: JsonSchema): boolean {
  const { length } = text;
  if (length < (schema.number('minLength') ?? 0) || length > (schema.number('maxLength') ?? length))
    return false;
  return compile(textOf(schema.keywords.pattern))?.test(text) ?? true;
}

/**
 * A `plain` match is the same short text each time, where the pattern allows. A `random` one has as much randomness as the
 * pattern and the length allow. Undefined if there is no pattern, or no match.
 */
export function findMatch(schema: JsonSchema, style: 'plain' | 'random'): string | undefined {
  const pattern = textOf(schema.keywords.pattern);
  if (!pattern || pattern.length > MAX_STEPS || !compile(pattern)) return undefined;
  const group = parseGroup(pattern.match(TOKEN) ?? []);
  const minLength = Math.min(schema.number('minLength') || 1, MAX_TEXT_LENGTH);
  const stretches = Array.from({ length: minLength + USUAL_STRETCH }, (_, stretch) => stretch);
  const maxLength = schema.number('maxLength') ?? MAX_TEXT_LENGTH;
  const hasLength = ({ length }: string): boolean => length >= minLength && length <= maxLength;
  // A pattern with no anchor at its end may be shorter than `minLength`.
  const paddedLength = pattern.endsWith('$') ? 0 : minLength;

  if (style === 'plain') {
    for (const shape of shapesOf(group, stretches, pickFirst)) {
      const text = fill(shape, pickFirst);
      if (hasLength(text) && fits(text, schema)) return text;
    }
  }
  for (const shape of shapesOf(group, stretches.reverse(), randomInt)) {
    // Other characters may satisfy a lookaround, but they cannot mend the length.
    for (let spent = 0; spent < CHARACTERS_PER_SHAPE; spent += shape.length || CHARACTERS_PER_SHAPE) {
      const text = fill(shape, randomInt).padEnd(paddedLength, 'x');
      if (!hasLength(text)) break;
      if (fits(text, schema)) return text;
    }
  }
  return undefined;
}

/** Between one stretch and the next, the quantifiers are shortened one by one, so that no length is left to chance. */
function* shapesOf(root: PatternGroup, stretches: number[], pick: PickIndex): Generator<TextShape> {
  for (const stretch of stretches)
    for (let shortened = 0; shortened < SHAPES_PER_STRETCH; shortened++)
      yield shapeOf(root, stretch, shortened, pick);
}

/** Each quantifier repeats `stretch` times more than it must, and the first `shortened` of them once less. */
function shapeOf(root: PatternGroup, stretch: number, shortened: number, pick: PickIndex): TextShape {
  const shape: TextShape = [];
  let steps = 0;
  let toShorten = shortened;
  const append = (group: PatternGroup): void => {
    for (const term of group[pick(group.length)] ?? []) {
      let times = Math.min(term.max, term.min + stretch);
      if (stretch > 0 && times === term.min + stretch && toShorten-- > 0) times--;
      for (let done = 0; done < times && steps++ < MAX_STEPS; done++) {
        if ('group' in term) append(term.group);
        else shape.push(term.characters);
      }
    }
  };
  append(root);
  return shape.slice(0, MAX_TEXT_LENGTH);
}

function fill(shape: TextShape, pick: PickIndex): string {
  return shape.map((characters) => characters[pick(characters.length || 1)] ?? '').join('');
}

/** Takes tokens off the list, up to and including the parenthesis that closes the group. */
function parseGroup(tokens: string[]): PatternGroup {
  let sequence: PatternTerm[] = [];
  const group = [sequence];
  for (let token = tokens.shift(); token !== undefined && token !== ')'; token = tokens.shift()) {
    const repeats = repeatsOf(token);
    if (repeats) {
      Object.assign(sequence.at(-1) ?? {}, repeats);
    } else if (token === '|') {
      group.push((sequence = []));
    } else if (token.startsWith('(')) {
      const times = /[=!]$/.test(token) ? 0 : 1; // A lookaround adds no text.
      sequence.push({ min: times, max: times, group: parseGroup(tokens) });
    } else if (!/^(?:\^|\$|\\[bB])$/.test(token)) {
      sequence.push({ min: 1, max: 1, characters: charactersOf(token) });
    }
  }
  return group;
}

function repeatsOf(token: string): { min: number; max: number } | undefined {
  const braces = { '*': '{0,}', '+': '{1,}', '?': '{0,1}' }[token.charAt(0)] ?? token;
  const [, min, max = min] = /^\{(\d+)(?:,(\d*))?\}/.exec(braces) ?? [];
  return min === undefined ? undefined : { min: Number(min), max: max ? Number(max) : Infinity };
}

/** Asks the regular expression engine which characters a class, an escape or a literal matches. */
function charactersOf(token: string): string[] {
  const atom = compile(`^${token}$`);
  const isMatch = (character: string): boolean => atom?.test(character) ?? false;
  const plain = PLAIN_CHARACTERS.filter(isMatch);
  if (plain.length > 0) return plain;
  const punctuation = PUNCTUATION.filter(isMatch);
  if (punctuation.length > 0) return punctuation;
  // A class of other letters names some of them, as themselves or as escapes.
  const unescaped = token.replace(/\\u([\da-f]{4})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return Array.from(unescaped).filter(isMatch);
}

/** JSON Schema asks for Unicode mode, but many documents use escapes that only the older mode allows. */
function compile(pattern: string): RegExp | undefined {
  return unlessThrown(() => new RegExp(pattern, 'u')) ?? unlessThrown(() => new RegExp(pattern));
}
