/** Ways to find a secret in a text: by its value, by the name that it sits under, or by its look. */
import { unescape as percentDecoded } from 'node:querystring';
import { wordsOf } from '../document/endpoint.js';
import { isLikelyKeyName } from '../keys.js';

export type TextRange = [start: number, end: number];

const SECRET_NAME =
  /authoriz|token|secret|passw|passphrase|cookie|session|credential|signature|mnemonic|\b(?:auth|jwt|otp|pin|pan|pwd|cv[cv]2?|apikey|sig)\b|\b(?:api|access|private|signing|subscription) key|card number|(?:security|recovery|backup) code/;
/** No group repeats for each character, which would overflow the stack on a long text. Closing marks are optional, since a text may be cut off. */
const NAMED_VALUES = [
  /"(?<name>[\w .:-]{1,64})"\s*:\s*"(?<value>[^"\\]*(?:\\.[^"\\]*)*)/dg,
  /"(?<name>[\w .:-]{1,64})"\s*:\s*(?=(?<value>\d+|\[[^[\]]*\]?|\{[^{}]*\}?))/dg,
  /(?:^|[?&#;\s])(?<name>[\w%[\].-]{1,64})=(?<value>[^&\s"]*)/dg,
  /; name="(?<name>[^"]{1,64})"\r\n\r\n(?<value>[^\r]*)/dg,
  /<(?<name>[\w:.-]{1,64})>(?<value>[^<]*)/dg,
];
const PASSWORD_IN_URL = /:\\?\/\\?\/[^\s:/@"]*:(?<value>[^\s/@"]+)@/dg;
/** Transitions that are rare in words: from a letter to a digit or back, and to a capital that starts no word. */
const TRANSITION = /\d(?=[A-Za-z])|[A-Za-z](?=\d)|[a-z](?=[A-Z](?![a-z]{2}))/g;
const MIN_RANDOM = { length: 16, transitions: 3 };

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(wordsOf(percentDecoded(name))) && !isLikelyKeyName(name);
}

/** The values under a secret's name in JSON, a query, a form or XML, and the passwords in URLs. */
export function namedSecretsIn(text: string): TextRange[] {
  const named = NAMED_VALUES.flatMap((pattern) => [...text.matchAll(pattern)]).filter(
    ({ groups }) => groups?.value && isSecretName(groups.name ?? ''),
  );
  return [...named, ...text.matchAll(PASSWORD_IN_URL)].map(
    ({ indices }) => indices?.groups?.value as TextRange,
  );
}

export function looksRandom(word: string): boolean {
  return word.length >= MIN_RANDOM.length && (word.match(TRANSITION)?.length ?? 0) >= MIN_RANDOM.transitions;
}

/** The value, the token after its scheme, each cookie's value, and both halves of Basic. */
export function partsOf(value: string): string[] {
  const [, scheme, token = ''] = /^(\w+) +(\S+)$/.exec(value) ?? [];
  const pair = scheme?.toLowerCase() === 'basic' ? Buffer.from(token, 'base64').toString() : '';
  const members = value
    .split(/[;,]/)
    .map((member) => member.replace(/^[^=]*=/, '').replace(/^[ "]+|[ "]+$/g, ''));
  return [value, token, pair, ...pair.split(/:(.*)/s), ...members].flatMap((part) => [
    part,
    percentDecoded(part),
  ]);
}

/** Matches a secret in any case, in base64 or hex, and as JSON, a URL or HTML escapes it, once or twice. */
export function echoesOf(secret: string): RegExp {
  const bytes = Buffer.from(secret);
  const spellings = [secret, bytes.toString('base64'), bytes.toString('base64url'), bytes.toString('hex')];
  return new RegExp(spellings.map((text) => text.replace(/[^a-zA-Z\d]/gu, escapesOf)).join('|'), 'gi');
}

function escapesOf(character: string): string {
  const units = character.split('').map((unit) => unit.charCodeAt(0).toString(16).padStart(4, '0'));
  const forms = [
    `\\\\{0,3}${units.map((unit) => `\\u${unit}`).join('')}`,
    units.map((unit) => `\\\\{1,2}u${unit}`).join(''),
    Buffer.from(character).toString('hex').replace(/../g, '%(?:25)?$&'),
    '&#?\\w{1,8};',
    ...(character === ' ' ? ['\\+'] : []),
  ];
  return `(?:${forms.join('|')})`;
}
