/** Keeps credentials out of reports: those that the audit was given, and those that the API hands out. */
import { isLikelyKeyName } from '../keys.js';
import type { ProbeSettings } from '../probe/settings.js';
import type { SendResult, WireRequest } from '../probe/wire.js';
import type { ExchangeReport, ShownMessage } from './report.js';
import { echoesOf, isSecretName, looksRandom, namedSecretsIn, partsOf, type TextRange } from './secrets.js';

const REDACTED = '[redacted]';
const MAX_SHOWN_LENGTH = 2000;
/** More is searched than is shown, or half a credential could survive at the cut. */
const MAX_SEARCHED_LENGTH = 20_000;
/** A shorter value would blank out ordinary text. In its own header or parameter it is still redacted. */
const MIN_GIVEN_LENGTH = 4;
/** The same, for a value that was only seen under a secret's name, such as the `Bearer` of `token_type`. */
const MIN_SEEN_LENGTH = 7;
/** A regular expression cannot be of any size, so a long secret is looked for in pieces. */
const PIECE = /.{1,200}/gsu;
const WORD = /[\w+-]{8,}/g;
const HARMLESS_HEADER = /^(?:accept(?:-\w+)?|content-type|user-agent|prefer|host)$/;

export class Redactor {
  readonly #givenHeaders: Set<string>;
  readonly #givenQuery: Set<string>;
  readonly #given: string[];
  readonly #echoes = new Map<string, RegExp>();
  /** Equal values get one number, so that a report still shows whether a repeat got the first one's id. */
  readonly #numbers = new Map<string, number>();

  constructor({ users, query, pathValues, countUrl = '' }: ProbeSettings) {
    // Whatever was given by hand may be a credential, under any name.
    const headers = [...Object.entries(users.first), ...Object.entries(users.second ?? {})].filter(
      ([name]) => !HARMLESS_HEADER.test(name),
    );
    this.#givenHeaders = new Set(headers.map(([name]) => name));
    this.#givenQuery = new Set(Object.keys(query));
    const countQuery = new URLSearchParams(String(countUrl).replace(/^[^?]*|#.*/g, ''));
    const given = [...headers, ...Object.entries(query), ...Object.entries(pathValues), ...countQuery];
    this.#given = given.flatMap(([, value]) => partsOf(value));
    this.#remember(this.#given, MIN_GIVEN_LENGTH);
  }

  /** The start of the text, with its secrets taken out. */
  text(whole: string): string {
    const text = whole.slice(0, MAX_SEARCHED_LENGTH);
    let [shown, at] = ['', 0];
    for (const [start, end] of merged(this.#secretsIn(text))) {
      if (start >= MAX_SHOWN_LENGTH) break;
      shown += text.slice(at, start) + this.#standInFor(text.slice(start, end));
      at = end;
    }
    const isCut = whole.length > Math.max(at, MAX_SHOWN_LENGTH);
    return `${shown}${text.slice(at, MAX_SHOWN_LENGTH)}${isCut ? '…' : ''}`;
  }

  exchange(label: string, request: WireRequest, reply: SendResult): ExchangeReport {
    const sent = { headers: request.headers, body: String(request.body) };
    this.#learn(sent, request.url);
    if ('status' in reply) this.#learn(reply);
    const url = request.url.replace(/(?<=[?&])([^=&]+)=[^&]*/g, (field, name: string) =>
      this.#givenQuery.has(name) ? `${name}=${REDACTED}` : field,
    );
    const shown = { label, request: { method: request.method, url: this.text(url), ...this.#message(sent) } };
    if ('error' in reply) return { ...shown, error: this.text(reply.error) };
    return { ...shown, response: { status: reply.status, ...this.#message(reply) } };
  }

  #message({ headers, body }: ShownMessage): ShownMessage {
    const shown = (name: string, value: string): string => {
      if (this.#givenHeaders.has(name) || isSecretName(name)) return REDACTED;
      // The key is the audit's own, and finds the request in the API's logs.
      return isLikelyKeyName(name) && !this.#isGiven(value) ? value : this.text(value);
    };
    const fields = Object.entries(headers).map(([name, value]) => [this.text(name), shown(name, value)]);
    return { headers: Object.fromEntries(fields), body: this.text(body) };
  }

  /** Remembers the values found under names such as `token`, so that they are also redacted under any other name. */
  #learn({ headers, body }: ShownMessage, url = ''): void {
    const inHeaders = Object.entries(headers).flatMap(([name, value]) =>
      // What follows a cookie's value is its attributes.
      isSecretName(name) ? partsOf(name === 'set-cookie' ? value.replace(/;[^,]*/g, '') : value) : [],
    );
    const inFields = [url, body.slice(0, MAX_SEARCHED_LENGTH)].flatMap((text) =>
      namedSecretsIn(text).flatMap((span) => partsOf(text.slice(...span))),
    );
    // Values that look random are redacted anyway, so they need not be remembered. An API may make thousands.
    const plain = [...inHeaders, ...inFields].filter((secret) => !secret.match(WORD)?.some(looksRandom));
    this.#remember(plain, MIN_SEEN_LENGTH);
  }

  #remember(secrets: string[], minLength: number): void {
    for (const piece of secrets.flatMap((secret) => secret.match(PIECE) ?? [])) {
      if (piece.length >= minLength && !this.#echoes.has(piece)) this.#echoes.set(piece, echoesOf(piece));
    }
  }

  #secretsIn(text: string): TextRange[] {
    const echoes = [...this.#echoes.values()].flatMap((pattern) => [...text.matchAll(pattern)]);
    // An error often quotes only the start of what it refuses.
    const words = [...text.matchAll(WORD)].filter(([word]) => looksRandom(word) || this.#isGiven(word));
    const found = [...echoes, ...words].map(({ index, 0: { length } }): TextRange => [index, index + length]);
    return [...found, ...namedSecretsIn(text)];
  }

  #isGiven(text: string): boolean {
    return this.#given.some((secret) => secret.includes(text));
  }

  #standInFor(secret: string): string {
    if (!looksRandom(secret) || this.#isGiven(secret)) return REDACTED;
    if (!this.#numbers.has(secret)) this.#numbers.set(secret, this.#numbers.size + 1);
    return `[redacted ${this.#numbers.get(secret)}]`;
  }
}

/** In order, with those that overlap or touch made one. */
function merged(spans: TextRange[]): TextRange[] {
  const result: TextRange[] = [];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    const last = result.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}
