/**
 * A dispatcher for one attempt, which watches what Node's `fetch` puts on the wire, redirects included. A browser
 * ignores it, and then nothing is proved.
 */
import { type Answer, classifyFailure, type Failure } from '../retry/failures.js';
import { meaningOf } from '../retry/meaning.js';
import { HELD_BYTES } from './whole-body.js';
import {
  type Abort,
  type DispatchHandler,
  headersOf,
  type ResponseHeaders,
  tapCallbacks,
  tapController,
  type WireListener,
} from './wire-handlers.js';

interface Hop {
  origin: string;
  method: string;
}

export interface Dispatcher {
  dispatch(hop: Hop, handler: DispatchHandler): boolean;
  isMockActive?: boolean;
}

/** `fetch` is about to follow `redirect`. The hook calls `follow`, now or later, or else cancels the wire. */
type RedirectHook = (redirect: Answer, follow: () => void) => void;

const GLOBAL_DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const GLOBAL_CONTROLLER_DISPATCHER = Symbol.for('undici.globalDispatcher.2');
let globals: Record<symbol, Dispatcher | undefined> | undefined;

/** `fetch` keeps it in Node's main realm. Under Jest, that is not the one that this code runs in. */
function globalDispatcher(name: symbol): Dispatcher | undefined {
  globals ??= globalThis.process?.getBuiltinModule?.('node:vm').runInThisContext('globalThis') ?? globalThis;
  return globals?.[name];
}

export class Wire implements Dispatcher {
  /** The latest request: `fetch` makes another for each redirect, and after a 421. */
  hop: WatchedHop | undefined;
  /** The redirect that turned the request into a GET. It is the answer to the request itself; what follows answers the GET. */
  replacedBy: Answer | undefined;
  /** A redirect took the request, with its method and body, to another origin. */
  leftOrigin = false;
  /** A 307 or 308 was followed, and the handler that sent it may have written first. */
  mayHaveWritten = false;
  cancelled: Error | undefined;
  /** The settings of the client whose attempt this is. */
  readonly client: object;
  readonly isWrite: boolean;
  readonly #beforeRedirect: RedirectHook;
  readonly #dispatcher: Dispatcher | undefined;
  #wasDelivered = false;

  constructor(
    client: object,
    isWrite: boolean,
    dispatcher: Dispatcher | undefined,
    beforeRedirect: RedirectHook,
  ) {
    this.client = client;
    this.isWrite = isWrite;
    this.#beforeRedirect = beforeRedirect;
    this.#dispatcher = dispatcher;
  }

  /** `fetch` reads this of its dispatcher. It is passed on so that undici's MockAgent can match on the body. */
  get isMockActive(): boolean | undefined {
    return (this.#dispatcher ?? globalDispatcher(GLOBAL_DISPATCHER))?.isMockActive;
  }

  dispatch(request: Hop, handler: DispatchHandler): boolean {
    const previous = this.hop;
    if (previous?.started && previous.status !== 421) this.#wasDelivered = true;
    if (!previous?.redirect) return this.#send(request, handler);

    if (request.method !== previous.request.method) this.replacedBy ??= previous.redirect;
    else if (!this.replacedBy && request.origin !== previous.request.origin) this.leftOrigin = true;
    this.mayHaveWritten ||= !this.replacedBy && meaningOf(previous.redirect) !== 'not-applied';
    this.#beforeRedirect(previous.redirect, () => this.#send(request, handler));
    return true;
  }

  /** Stops the request. One that is still waiting for a connection would otherwise be delivered late. */
  cancel(reason: Error): void {
    this.cancelled ??= reason;
    if (this.hop && !this.hop.ended) this.hop.abort?.(reason);
  }

  /** Says whether the request can have been sent. Call `cancel` first, or one that is still queued could go out later. */
  classify(error: unknown): Failure {
    return classifyFailure(error, this.#wasDelivered ? undefined : this.hop?.started);
  }

  #send(request: Hop, handler: DispatchHandler): boolean {
    const hop = new WatchedHop(this, request);
    this.hop = hop;
    const usesController = 'onRequestStart' in handler;
    const shared = globalDispatcher(
      usesController ? GLOBAL_CONTROLLER_DISPATCHER : GLOBAL_DISPATCHER,
    ) as Dispatcher;
    const tap = usesController ? tapController(handler, hop) : tapCallbacks(handler, hop);
    return (this.#dispatcher ?? shared).dispatch(request, tap);
  }
}

/** One request and its response. */
export class WatchedHop implements WireListener {
  readonly request: Hop;
  started = false;
  status: number | undefined;
  redirect: Answer | undefined;
  /** How the response's body ended, or `long` once it is too long to hold. */
  body: 'whole' | 'cut' | 'long' | undefined;
  onBody: (() => void) | undefined;
  ended = false;
  abort: Abort | undefined;
  readonly #wire: Wire;
  #bytes = 0;

  constructor(wire: Wire, request: Hop) {
    this.#wire = wire;
    this.request = request;
  }

  onStart(abort: Abort): boolean {
    const isRepeat = this.started && this.#wire.isWrite;
    const refusal =
      this.#wire.cancelled ?? (isRepeat && new Error('The dispatcher tried to repeat a write by itself.'));
    if (refusal) {
      abort(refusal);
      return false;
    }
    this.started = true;
    this.abort = abort;
    return true;
  }

  onHead(status: number, headers: ResponseHeaders | Uint8Array[]): void {
    this.started = true;
    if (status < 200) return;
    this.status = status;
    if (status >= 300 && status < 400) this.redirect = { status, headers: headersOf(headers) };
  }

  onBytes(count: number): boolean {
    this.#bytes += count;
    if (this.#bytes > HELD_BYTES) this.#settle('long');
    return this.body === undefined;
  }

  onEnd(error?: Error): void {
    this.ended = true;
    this.#settle(error ? 'cut' : 'whole');
  }

  #settle(body: 'whole' | 'cut' | 'long'): void {
    if (this.body) return;
    this.body = body;
    this.onBody?.();
  }
}
