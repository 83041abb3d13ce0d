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
const TRIES_PER_STRETCH = 10;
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
  const isMatch = (text: string): boolean => text.length >= minLength && fits(text, schema);
  if (style === 'plain') {
    const plain = stretches.map((stretch) => build(group, stretch, () => 0)).find(isMatch);
    if (plain) return plain;
  }
  for (const stretch of stretches.reverse()) {
    for (let tries = 0; tries < TRIES_PER_STRETCH; tries++) {
      // A pattern with no anchor at its end may be shorter than `minLength`.
      const text = build(group, stretch, (count) => randomInt(count)).padEnd(
        pattern.endsWith('$') ? 0 : minLength,
        'x',
      );
      if (isMatch(text)) return text;
    }
  }
  return undefined;
}

/** Each quantifier repeats about `stretch` times more than it must. `pick` chooses an index below `count`. */
function build(root: PatternGroup, stretch: number, pick: (count: number) => number): string {
  let text = '';
  let steps = 0;
  const append = (group: PatternGroup): void => {
    for (const term of group[pick(group.length)] ?? []) {
      const times = Math.min(term.max, term.min + Math.max(0, stretch - pick(2)));
      for (let done = 0; done < times && steps++ < MAX_STEPS; done++) {
        if ('group' in term) append(term.group);
        else text += term.characters[pick(term.characters.length || 1)] ?? '';
      }
    }
  };
  append(root);
  return text.slice(0, MAX_TEXT_LENGTH);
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
