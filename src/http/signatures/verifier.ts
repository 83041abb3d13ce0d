import { createHmac, timingSafeEqual } from 'node:crypto';
import type { KeySource } from '../key-sources.js';
import { type HeaderList, type RequestHead, requestHeader } from '../messages.js';
import type { WholeRequest } from '../whole-request.js';
import type { Scheme } from './schemes.js';

/** A time with this many digits is in milliseconds. In seconds it would be after the year 30,000. */
const MILLISECOND_DIGITS = 13;

/** Tells a provider's requests from forgeries. */
export interface Verifier {
  /** In lower case. A request that lacks it is refused without its body being read. */
  readonly header?: string;
  /** Where the provider puts its event's id. */
  readonly eventId?: KeySource[] | undefined;
  /** Why the request is not genuine, if it is not. */
  faultIn(request: WholeRequest): string | undefined | Promise<string | undefined>;
  /** The headers that sign a stored request anew, as of `nowMs`. */
  signAgain?(head: RequestHead, body: Uint8Array, nowMs: number): HeaderList;
}

export class HmacVerifier implements Verifier {
  readonly header: string;
  readonly eventId: KeySource[] | undefined;
  readonly #scheme: Scheme;
  readonly #keys: Buffer[];
  readonly #toleranceMs: number;
  /** The signed text in pieces. Those at odd positions are the names that stood in braces. */
  readonly #template: string[];

  constructor(scheme: Scheme, keys: Buffer[], toleranceMs: number) {
    this.header = scheme.header.toLowerCase();
    this.eventId = scheme.eventId;
    this.#scheme = scheme;
    this.#keys = keys;
    this.#toleranceMs = toleranceMs;
    this.#template = (scheme.signs ?? '{body}').split(/\{([^{}]+)\}/);
  }

  faultIn({ head, bytes, arrivedAtMs }: WholeRequest): string | undefined {
    const timestamp = this.#timestampOf(head);
    if (timestamp !== undefined && !/^\d{1,15}$/.test(timestamp))
      return 'Its time of signing is missing, or is not a Unix time.';
    if (!this.#keyThatSigned(head, bytes)) return 'Its signature matches no secret of this endpoint.';
    if (timestamp === undefined) return undefined;
    const ageMs = arrivedAtMs - Number(timestamp) * unitMsOf(timestamp);
    if (Math.abs(ageMs) <= this.#toleranceMs) return undefined;
    const when = `${Math.round(Math.abs(ageMs) / 1000)} s ${ageMs > 0 ? 'ago' : 'from now'}`;
    return `It is dated ${when}, and the tolerance is ${this.#toleranceMs / 1000} s.`;
  }

  /** The receiver may know only some of our secrets, so a header that can hold several signatures gets one for each. */
  signAgain(head: RequestHead, body: Uint8Array, nowMs: number): HeaderList {
    const { header, prefix = '', separator, timestampHeader, timestampPrefix } = this.#scheme;
    const timestamp = String(Math.floor(nowMs / unitMsOf(this.#timestampOf(head) ?? '')));
    const keys = separator ? this.#keys : [this.#keyThatSigned(head, body) ?? (this.#keys[0] as Buffer)];
    const items = keys.map((key) => prefix + this.#sign(key, head, body, timestamp));
    if (timestampPrefix) items.unshift(timestampPrefix + timestamp);
    const headers: HeaderList = [[header, items.join(separator)]];
    if (timestampHeader) headers.push([timestampHeader, timestamp]);
    return headers;
  }

  #keyThatSigned(head: RequestHead, body: Uint8Array): Buffer | undefined {
    const { prefix = '', encoding } = this.#scheme;
    const given = this.#itemsAfter(prefix, head).map((signature) =>
      Buffer.from(encoding === 'base64' ? signature : signature.toLowerCase()),
    );
    const timestamp = this.#timestampOf(head) ?? '';
    return this.#keys.find((key) => {
      const expected = Buffer.from(this.#sign(key, head, body, timestamp));
      return given.some((each) => each.length === expected.length && timingSafeEqual(each, expected));
    });
  }

  #sign(key: Buffer, head: RequestHead, body: Uint8Array, timestamp: string): string {
    const { algorithm = 'sha256', encoding = 'hex' } = this.#scheme;
    const hmac = createHmac(algorithm, key);
    for (const [at, piece] of this.#template.entries()) {
      if (at % 2 === 0) hmac.update(piece);
      else if (piece === 'body') hmac.update(body);
      else if (piece === 'timestamp') hmac.update(timestamp);
      // Node reads a header's bytes as Latin-1.
      else hmac.update(requestHeader(head, piece.toLowerCase()) ?? '', 'latin1');
    }
    return hmac.digest(encoding);
  }

  /** Undefined if the scheme has none, and empty if the request has none. */
  #timestampOf(head: RequestHead): string | undefined {
    const { timestampHeader, timestampPrefix } = this.#scheme;
    if (timestampHeader) return requestHeader(head, timestampHeader.toLowerCase()) ?? '';
    return timestampPrefix && (this.#itemsAfter(timestampPrefix, head)[0] ?? '');
  }

  /** The items of the signature's header that start with `prefix`, without it. */
  #itemsAfter(prefix: string, head: RequestHead): string[] {
    const { separator } = this.#scheme;
    const value = requestHeader(head, this.header) ?? '';
    return (separator ? value.split(separator) : [value])
      .map((item) => item.trim())
      .filter((item) => item.startsWith(prefix))
      .map((item) => item.slice(prefix.length));
  }
}

function unitMsOf(timestamp: string): number {
  return timestamp.length >= MILLISECOND_DIGITS ? 1 : 1000;
}
