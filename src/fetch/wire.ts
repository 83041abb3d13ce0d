/**
 * A dispatcher for one attempt, which watches what Node's `fetch` puts on the wire, redirects included. A browser
 * ignores it, and then nothing is proved.
 */
import { type Answer, classifyFailure, type Failure } from '../retry/failures.js';
import { type StreamWatcher, watchStream } from './goaway.js';
import { HELD_BYTES } from './whole-body.js';
import {
  type Abort,
  type CallbackHandler,
  CallbackTap,
  type ControllerHandler,
  ControllerTap,
  headersOf,
  type ResponseHeaders,
  type WireListener,
} from './wire-handlers.js';

type Handler = CallbackHandler | ControllerHandler;

interface Hop {
  origin: string;
  method: string;
  body?: unknown;
}

export interface Dispatcher {
  dispatch(hop: Hop, handler: Handler): boolean;
  isMockActive?: boolean;
}

export interface WireOwner {
  readonly isWrite: boolean;
  /** `fetch` was given the body as text. */
  readonly sendsText: boolean;
  /** `fetch` is about to follow `redirect`. Calls `follow`, now or later, or cancels the wire. */
  beforeRedirect(redirect: Answer, follow: () => void): void;
}

const GLOBAL_DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const GLOBAL_CONTROLLER_DISPATCHER = Symbol.for('undici.globalDispatcher.2');
const globals = globalThis as unknown as Record<symbol, Dispatcher | undefined>;

export class Wire implements Dispatcher {
  /** The latest request: `fetch` makes another for each redirect, and after a 421. */
  hop: WatchedHop | undefined;
  /** The redirect that turned the request into a GET. It is the last word on the request itself. */
  replacedBy: Answer | undefined;
  /** A redirect took the request, with its method and body, to another origin. */
  leftOrigin = false;
  cancelled: Error | undefined;
  readonly owner: WireOwner;
  readonly #dispatcher: Dispatcher | undefined;
  #wasDelivered = false;

  constructor(owner: WireOwner, dispatcher: Dispatcher | undefined) {
    this.owner = owner;
    this.#dispatcher = dispatcher;
  }

  /**
   * While this is true, `fetch` hands over the body as it was given, and does not read it back through two web
   * streams. undici's MockAgent needs that to match on it, and for text it saves more time than the client costs.
   */
  get isMockActive(): boolean | undefined {
    return this.owner.sendsText || (this.#dispatcher ?? globals[GLOBAL_DISPATCHER])?.isMockActive;
  }

  dispatch(request: Hop, handler: Handler): boolean {
    const previous = this.hop;
    if (previous?.started && previous.status !== 421) this.#wasDelivered = true;
    if (!previous?.redirect) return this.#send(request, handler);

    if (request.method !== previous.request.method) this.replacedBy ??= previous.redirect;
    else if (!this.replacedBy && request.origin !== previous.request.origin) this.leftOrigin = true;
    this.owner.beforeRedirect(previous.redirect, () => this.#send(request, handler));
    return true;
  }

  /** Stops the request. One that is still waiting for a connection would otherwise be delivered late. */
  cancel(reason: Error): void {
    this.cancelled ??= reason;
    if (this.hop && !this.hop.ended) this.hop.abort?.(reason);
  }

  /** What `error` proves. Cancel first, so that it stays true. */
  classify(error: unknown): Failure {
    const { hop } = this;
    if (!hop || this.#wasDelivered) return classifyFailure(error, undefined);
    return classifyFailure(error, hop.started && !hop.isAboveGoaway?.());
  }

  #send(request: Hop, handler: Handler): boolean {
    const hop = new WatchedHop(this, request);
    this.hop = hop;
    const usesController = 'onRequestStart' in handler;
    const shared = globals[usesController ? GLOBAL_CONTROLLER_DISPATCHER : GLOBAL_DISPATCHER] as Dispatcher;
    const tap = usesController ? new ControllerTap(handler, hop) : new CallbackTap(handler, hop);
    const dispatcher = this.#dispatcher ?? shared;
    if (typeof request.body === 'string' && !dispatcher.isMockActive) request.body = readOnce(request.body);
    return dispatcher.dispatch(request, tap);
  }
}

/** The form in which `fetch` gives any other body. A retrying dispatcher would send text again, but cannot send this. */
async function* readOnce(text: string): AsyncGenerator<Uint8Array> {
  yield Buffer.from(text);
}

/** One request and its response. */
export class WatchedHop implements WireListener, StreamWatcher {
  readonly request: Hop;
  started = false;
  status: number | undefined;
  redirect: Answer | undefined;
  /** How the body ended, or that it has outgrown what is held. */
  body: 'whole' | 'cut' | 'long' | undefined;
  onBody: (() => void) | undefined;
  ended = false;
  abort: Abort | undefined;
  isAboveGoaway: (() => boolean) | undefined;
  readonly #wire: Wire;
  #bytes = 0;

  constructor(wire: Wire, request: Hop) {
    this.#wire = wire;
    this.request = request;
  }

  onStart(abort: Abort): boolean {
    const isRepeat = this.started && this.#wire.owner.isWrite;
    const refusal =
      this.#wire.cancelled ?? (isRepeat && new Error('The dispatcher tried to repeat a write by itself.'));
    if (refusal) {
      abort(refusal);
      return false;
    }
    this.started = true;
    this.abort = abort;
    if (this.request.origin.startsWith('https:')) watchStream(this);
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
