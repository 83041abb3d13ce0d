import { invalid } from '../base/errors.js';
import { checkHeaderKey } from '../base/key-rules.js';
import { uuidFromHex } from '../base/uuid.js';
import { idempotenceOf, type RequestFacts } from '../retry/idempotence.js';
import { ATTEMPT_HEADER, attemptNumberOf } from './attempt-header.js';
import { type FixedBody, fixBody, redirectable, STREAM } from './body.js';
import { assertType, type CallOptions, type RequestCheck, refineLimits, type Settings } from './options.js';
import { targetOf } from './target.js';

const DEFAULT_TIMEOUT_MS = 30_000;

/** One call of the client: the request as every attempt will send it, and its limits. */
export class Call {
  readonly settings: Settings;
  readonly href: string;
  readonly origin: string;
  /** What `fetch` is given. A `Request` stays, for its credentials, redirect mode and the like. */
  readonly input: string | Request;
  readonly init: RequestInit & CallOptions;
  readonly headers: Headers;
  readonly facts: RequestFacts;
  readonly isWrite: boolean;
  readonly check: RequestCheck | undefined;
  readonly maxAttempts: number;
  /** The number in the first attempt's header. */
  readonly firstNumber: number;
  readonly timeoutMs: number;
  readonly startedAt = performance.now();
  /** Set while the body is being encoded. */
  readonly encoding: Promise<void> | undefined;
  deadlineAt: number;
  signal: AbortSignal | undefined;
  body: FixedBody;
  /** Of its record in the ledger. */
  operationId: string | undefined;

  constructor(settings: Settings, input: string | URL | Request, given: RequestInit & CallOptions) {
    const { options } = settings;
    const request = typeof input === 'object' && 'method' in input ? input : undefined;
    const limits = refineLimits(settings.limits, given);
    assertType('idempotent', given.idempotent, 'boolean');
    assertType('safe', given.safe, 'boolean');
    assertType('check', given.check, 'function');

    this.settings = settings;
    const { href, origin } = targetOf(request ? request.url : (input as string | URL));
    this.href = href;
    this.origin = origin;
    this.input = request ?? href;
    this.headers = new Headers(given.headers ?? request?.headers);
    this.init = Object.assign({}, given);
    this.init.headers = this.headers;
    if (request) {
      // Any `init` at all resets these two. The default referrer is left out, since `fetch` would parse it as a URL.
      if (request.referrer !== 'about:client') this.init.referrer ??= request.referrer;
      this.init.referrerPolicy ??= request.referrerPolicy;
    }
    this.signal = (given.signal === undefined ? request?.signal : given.signal) ?? undefined;
    this.check = given.check ?? options.check;

    this.facts = {
      method: (given.method ?? request?.method ?? 'GET').toUpperCase(),
      safe: given.safe,
      idempotent: given.idempotent,
      key: undefined,
      honoursKeys: settings.honoursKeys(this.origin),
      resendable: true,
    };
    this.isWrite = idempotenceOf(this.facts) !== 'safe';
    this.facts.key = this.#key(given.idempotencyKey);

    // The number is passed on, so that the layers further down try once too.
    const served = given.serving ?? options.serving?.();
    this.firstNumber = attemptNumberOf(served, settings.attemptHeader || ATTEMPT_HEADER.toLowerCase());
    this.maxAttempts = this.firstNumber > 1 ? 1 : limits.attempts;
    this.deadlineAt = this.startedAt + limits.deadlineMs;
    // To give up early on a write that nothing can follow would only make its outcome unknown.
    const isOnlyChance = !this.check && idempotenceOf(this.facts) === 'none';
    this.timeoutMs = limits.timeoutMs ?? (isOnlyChance ? limits.deadlineMs : DEFAULT_TIMEOUT_MS);
    if (this.isWrite && this.facts.honoursKeys) this.endWithin(settings.keyWindowMs);

    const body = fixBody(given.body, request, this.headers);
    if (body === STREAM) this.facts.resendable = false;
    else if (body instanceof Promise) this.encoding = body.then((bytes) => this.setBody(bytes));
    else this.setBody(body);
  }

  get remainingMs(): number {
    return this.deadlineAt - performance.now();
  }

  endWithin(ms: number): void {
    this.deadlineAt = Math.min(this.deadlineAt, performance.now() + ms);
  }

  setBody(body: FixedBody): void {
    this.body = body;
    this.init.body = body instanceof Uint8Array ? redirectable(body, this.headers) : body;
  }

  #key(given: string | undefined): string | undefined {
    const { keyHeader } = this.settings;
    assertType('idempotencyKey', given, 'string');
    const inHeader = this.headers.get(keyHeader) ?? undefined;
    const key = given ?? inHeader;
    if (key === undefined) {
      if (!this.isWrite || !this.facts.honoursKeys) return undefined;
      const made = randomKey();
      this.headers.set(keyHeader, made);
      return made;
    }
    if (inHeader !== undefined && inHeader !== key) {
      throw invalid(`idempotencyKey and the ${keyHeader} header differ. Give one of them.`);
    }
    // A header loses the spaces around its value, which would make two keys one.
    const reading = key === key.trim() ? checkHeaderKey(key) : { fault: 'begins or ends with a space' };
    if ('fault' in reading) throw invalid(`The idempotency key ${reading.fault}.`);
    this.headers.set(keyHeader, key);
    return key;
  }
}

export function randomKey(): string {
  // A page served over plain HTTP has no `randomUUID`.
  return crypto.randomUUID?.() ?? uuidFromHex(hexOf(crypto.getRandomValues(new Uint8Array(16))));
}

export function hexOf(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
