import { invalid } from '../base/errors.js';
import { idempotenceOf, type RequestFacts } from '../retry/idempotence.js';
import { ATTEMPT_HEADER, attemptNumberOf } from './attempt-header.js';
import { type FixedBody, fixBody, redirectable, STREAM } from './body.js';
import { putKey } from './key.js';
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
    assertType('idempotencyKey', given.idempotencyKey, 'string');
    assertType('safe', given.safe, 'boolean');
    assertType('check', given.check, 'function');

    this.settings = settings;
    const { href, origin } = targetOf(request ? request.url : (input as string | URL));
    this.href = href;
    this.origin = origin;
    this.input = request ?? href;
    this.headers = new Headers(given.headers ?? request?.headers);
    this.init = copyInit(given);
    this.init.headers = this.headers;
    if (request) {
      // Any `init` at all resets these two. The default referrer is left out, since `fetch` would parse it as a URL.
      if (request.referrer !== 'about:client') this.init.referrer ??= request.referrer;
      this.init.referrerPolicy ??= request.referrerPolicy;
    }
    this.signal = (given.signal === undefined ? request?.signal : given.signal) ?? undefined;
    this.check = given.check ?? options.check;

    const honoursKeys = settings.honoursKeys(origin);
    this.facts = {
      method: (given.method ?? request?.method ?? 'GET').toUpperCase(),
      safe: given.safe,
      idempotent: given.idempotent,
      key: undefined,
      honoursKeys,
      resendable: true,
    };
    this.isWrite = idempotenceOf(this.facts) !== 'safe';
    const needsKey = this.isWrite && honoursKeys;
    this.facts.key = putKey(this.headers, settings.keyHeader, given.idempotencyKey, needsKey);

    // The number is passed on, so that the layers further down try once too.
    const served = given.serving ?? options.serving?.();
    this.firstNumber = attemptNumberOf(served, settings.attemptHeader || ATTEMPT_HEADER.toLowerCase());
    this.maxAttempts = this.firstNumber > 1 ? 1 : limits.attempts;
    this.deadlineAt = this.startedAt + limits.deadlineMs;
    // To give up early on a write that nothing can follow would only make its outcome unknown.
    const isOnlyChance = !this.check && idempotenceOf(this.facts) === 'none';
    this.timeoutMs = limits.timeoutMs ?? (isOnlyChance ? limits.deadlineMs : DEFAULT_TIMEOUT_MS);
    if (needsKey) this.endWithin(settings.keyWindowMs);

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
}

const KEY_LIKE = /^idempot\w*[-_]?key/i;

/** `fetch` also reads inherited members, as when a `Request` is given as the init. */
function copyInit<Init extends RequestInit>(given: Init): Init {
  const init = {} as Init;
  for (const name in given) {
    // An init may carry any library's members, but with this one misspelt each call would get a new key.
    if (name !== 'idempotencyKey' && KEY_LIKE.test(name))
      throw invalid(`A call has no option "${name}". Its key goes in "idempotencyKey".`);
    init[name] = given[name];
  }
  // A class's getters are not listed, and without these a write would go out as something else.
  if (given.method) init.method = given.method;
  if (given.body) init.body = given.body;
  return init;
}
