import { invalid } from '../base/errors.js';
import { readKnownOptions } from '../base/options.js';
import { isA } from '../base/realms.js';
import { idempotenceOf, type RequestFacts } from '../retry/idempotence.js';
import { type FixedBody, fixBody, redirectable, STREAM } from './body.js';
import { ATTEMPT_HEADER, attemptNumberOf, putKey } from './headers.js';
import { CALL_OPTIONS, type CallOptions, type FetchSettings, type RequestCheck } from './options.js';
import { urlOf } from './url.js';

const DEFAULT_ATTEMPTS = 5;
const DEFAULT_TIMEOUT_MS = 30_000;
const DEFAULT_DEADLINE_MS = 60_000;

/** One call of the client: the request as every attempt will send it, and its limits. */
export class FetchCall {
  readonly settings: FetchSettings;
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
  /** The id of its record, if the client has a ledger. */
  operationId: string | undefined;

  constructor(settings: FetchSettings, input: string | URL | Request, given: RequestInit & CallOptions) {
    const { options } = settings;
    const request = typeof input === 'object' && 'method' in input ? input : undefined;
    const { limits } = settings;
    const {
      attempts = limits.attempts ?? DEFAULT_ATTEMPTS,
      timeout = limits.timeout,
      deadline = limits.deadline ?? DEFAULT_DEADLINE_MS,
    } = readKnownOptions('fetch', given, CALL_OPTIONS);

    this.settings = settings;
    const { href, origin } = urlOf(request ? request.url : (input as string | URL));
    this.href = href;
    this.origin = origin;
    this.input = request ?? href;
    this.headers = new Headers(given.headers ?? request?.headers);
    this.init = copyInit(given);
    this.init.headers = this.headers;
    if (request) {
      // Given any `init`, `fetch` resets a Request's referrer and its policy, so they are copied.
      // The default referrer is left out, since `fetch` would parse it as a URL.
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
      notApplied: settings.notApplied,
    };
    this.isWrite = idempotenceOf(this.facts) !== 'safe';
    const needsKey = this.isWrite && honoursKeys;
    this.facts.key = putKey(this.headers, settings.keyHeader, given.idempotencyKey, needsKey);

    // While the request being served is a retry, this call is tried once. Its number is passed on, so that the
    // services further down do the same.
    const served = given.serving ?? options.serving?.();
    this.firstNumber = attemptNumberOf(served, settings.attemptHeader || ATTEMPT_HEADER.toLowerCase());
    this.maxAttempts = this.firstNumber > 1 ? 1 : attempts;
    this.deadlineAt = this.startedAt + deadline;
    // A write that can be neither repeated nor checked gets the whole deadline: an early timeout would only make
    // its outcome unknown.
    const isOnlyChance = !this.check && idempotenceOf(this.facts) === 'none';
    this.timeoutMs = timeout ?? (isOnlyChance ? deadline : DEFAULT_TIMEOUT_MS);
    if (needsKey) this.endWithin(settings.keyWindowMs);

    const body = fixBody(given.body, request, this.headers);
    if (body === STREAM) this.facts.resendable = false;
    else if (isA(body, 'Promise')) this.encoding = body.then((bytes) => this.setBody(bytes));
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
    this.init.body = isA(body, 'Uint8Array') ? redirectable(body, this.headers) : body;
  }
}

const KEY_LIKE = /^idempot\w*[-_]?key/i;

/** `fetch` also reads inherited members, as when a `Request` is given as the init. */
function copyInit<Init extends RequestInit>(given: Init): Init {
  const init = {} as Init;
  for (const name in given) {
    // Unknown members are allowed, since other libraries add their own. A misspelt key is not, since each call
    // would then get a new one.
    if (name !== 'idempotencyKey' && KEY_LIKE.test(name))
      throw invalid(`A call has no option "${name}". Its key goes in "idempotencyKey".`);
    init[name] = given[name];
  }
  // A class's getters are not listed, and without these a write would go out as something else.
  if (given.method) init.method = given.method;
  if (given.body) init.body = given.body;
  return init;
}
