import type { Answer, AttemptEnd } from '../retry/failures.js';
import { idempotenceOf } from '../retry/idempotence.js';
import { mayAddHeader } from './attempt-header.js';
import type { Call } from './call.js';
import type { Fetch } from './options.js';
import { eitherSignal, pauseFor, retryAfterOf, timedOut } from './waiting.js';
import { copyBody, discard, HELD_BYTES, holdMs } from './whole-body.js';
import { type Dispatcher, Wire, type WireOwner } from './wire.js';

export interface AttemptResult {
  end: AttemptEnd;
  response?: Response;
  error?: unknown;
  /** A redirect took the request to another origin, which may not honour its key. */
  leftOrigin: boolean;
  /** `fetch` refused to send it, and would again. */
  isRefused?: boolean;
}

/** How Node's `fetch` refuses a URL before it connects. */
const REFUSED_URL = /^(?:bad port|unknown scheme)$/;

/** Sends the request once. Rejects only if `fetch` takes it for no request at all. */
export function attempt(call: Call, number: number, isInDoubt: boolean): Promise<AttemptResult> {
  return new Promise((resolve, reject) => new Attempt(call, isInDoubt, resolve, reject).start(number));
}

class Attempt implements WireOwner {
  readonly isWrite: boolean;
  readonly sendsText: boolean;
  readonly #call: Call;
  /** An earlier attempt may have been applied. */
  readonly #isInDoubt: boolean;
  readonly #wire: Wire;
  readonly #resolve: (result: AttemptResult) => void;
  readonly #reject: (error: unknown) => void;
  /** Costly on Node, where the wire can stop the request instead. */
  #controller: AbortController | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #response: Response | undefined;
  /** Undoes whatever the attempt is waiting on. */
  #release: (() => void) | undefined;
  #isOver = false;

  constructor(
    call: Call,
    isInDoubt: boolean,
    resolve: (result: AttemptResult) => void,
    reject: (error: unknown) => void,
  ) {
    this.#call = call;
    this.#isInDoubt = isInDoubt;
    this.isWrite = call.isWrite;
    // A `fetch` of the caller's may put another body in its place.
    this.sendsText =
      call.settings.transport.isGlobal && typeof call.init.body === 'string' && call.init.body !== '';
    this.#wire = new Wire(this, call.init.dispatcher as Dispatcher | undefined);
    this.#resolve = resolve;
    this.#reject = reject;
  }

  start(number: number): void {
    const call = this.#call;
    const { attemptHeader, transport } = call.settings;
    if (attemptHeader && mayAddHeader(call.origin)) call.headers.set(attemptHeader, String(number));
    const init = Object.assign({}, call.init);
    init.dispatcher = this.#wire as unknown as RequestInit['dispatcher'];
    if (!transport.isWatched) this.#controller = new AbortController();
    init.signal = this.#controller ? eitherSignal(call.signal, this.#controller.signal) : call.signal;
    this.#startTimeout();
    void this.#send(transport.send, init);
  }

  async #send(send: Fetch, init: RequestInit): Promise<void> {
    try {
      this.#hold(await send(this.#call.input, init));
    } catch (error) {
      this.#fail(error);
    }
  }

  beforeRedirect(redirect: Answer, follow: () => void): void {
    if (this.#wire.leftOrigin && this.#isInDoubt && idempotenceOf(this.#call.facts) === 'by-key') {
      return this.#fail(new Error('The redirect leads to another origin, which may not know the key.'));
    }
    const askedMs = retryAfterOf(redirect);
    if (!askedMs) return follow();
    const ms = pauseFor(this.#call, 1, askedMs);
    if (ms === undefined)
      return this.#fail(new Error('The redirect asks for a wait that would pass the deadline.'));
    this.#after(ms, () => {
      this.#startTimeout();
      try {
        follow();
      } catch (error) {
        this.#fail(error);
      }
    });
  }

  #startTimeout(): void {
    const ms = Math.min(this.#call.timeoutMs, this.#call.remainingMs);
    this.#after(ms, () => this.#fail(timedOut('The attempt', ms)));
  }

  #after(ms: number, task: () => void): void {
    clearTimeout(this.#timer);
    if (!this.#isOver) this.#timer = setTimeout(task, ms);
  }

  #hold(response: Response): void {
    if (this.#isOver) return discard(response);
    this.#response = response;
    const { hop } = this.#wire;
    const onBody = (): void => this.#answer(response, hop?.body === 'cut');
    const ms = hop?.body ? 0 : holdMs(response);
    if (ms === 0) return onBody();
    if (Number.isFinite(ms)) this.#after(Math.min(ms, this.#call.remainingMs), onBody);
    if (hop) {
      hop.onBody = onBody;
    } else {
      const copy = copyBody(response, HELD_BYTES);
      this.#release = copy.stop;
      copy.chunks.then(onBody, (error: unknown) => this.#fail(error));
    }
  }

  #answer(response: Response, isCut: boolean, error?: unknown): void {
    if (!this.#end()) return;
    const { hop, replacedBy, leftOrigin } = this.#wire;
    const { status, headers } = replacedBy ?? response;
    const redirected = this.#call.isWrite && !hop && response.redirected;
    this.#resolve({
      end: { stage: isCut ? 'cut-short' : 'answered', status, headers, redirected },
      response,
      error,
      leftOrigin,
    });
  }

  #fail(error: unknown): void {
    if (this.#isOver) return;
    const wire = this.#wire;
    if (this.#response) this.#answer(this.#response, true, error);
    this.#end();
    wire.cancel(error instanceof Error ? error : new Error('The attempt was given up.'));
    this.#controller?.abort(error);
    if (this.#response) return;

    const { hop, leftOrigin } = wire;
    // `fetch` fails on a redirect that it may not or cannot follow. It would again.
    if (hop?.redirect) {
      const { status, headers } = hop.redirect;
      this.#resolve({
        end: { stage: 'answered', status: wire.replacedBy?.status ?? status, headers },
        error,
        leftOrigin,
      });
    } else if (!hop && this.#isRefusedUrl(error)) {
      this.#resolve({ end: { stage: 'never-sent' }, error, leftOrigin, isRefused: true });
    } else if (!hop && error instanceof TypeError && !this.#isWellFormed()) {
      this.#reject(error);
    } else {
      this.#resolve({ end: wire.classify(error), error, leftOrigin });
    }
  }

  #end(): boolean {
    if (this.#isOver) return false;
    this.#isOver = true;
    clearTimeout(this.#timer);
    this.#release?.();
    this.#call.settings.transport.isWatched = this.#wire.hop !== undefined;
    return true;
  }

  #isRefusedUrl(error: unknown): boolean {
    return (
      this.#call.settings.transport.isGlobal &&
      error instanceof TypeError &&
      error.cause instanceof Error &&
      REFUSED_URL.test(error.cause.message)
    );
  }

  /** `fetch` rejects with a TypeError both for a GET with a body and for a broken network. */
  #isWellFormed(): boolean {
    const { input, init, facts } = this.#call;
    // Sending has used a stream up, so another stands in for it.
    const body =
      !facts.resendable && init.body ? new ReadableStream() : (init.body ?? (facts.resendable ? null : ''));
    try {
      return Boolean(new Request(input, { ...init, body }));
    } catch {
      return false;
    }
  }
}
