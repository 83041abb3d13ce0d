import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { Dispatcher } from 'undici';
import { backoffMs } from '../base/clock.js';
import { decodableOnly } from '../http/content-coding.js';
import { type Exchange, LATE_ANSWER_MS } from '../http/exchange.js';
import { answerOf } from '../http/fate.js';
import { type HeaderList, type HttpResponse, hasName, MAX_RESPONSE_BYTES } from '../http/messages.js';
import { joined } from '../http/node-io.js';
import { wasNeverForwarded } from '../retry/meaning.js';
import type { Reservation } from './capacity.js';
import { ResponseRelay } from './relay.js';
import type { ClientCall } from './server.js';
import { ATTEMPT_HEADER, OPERATION_HEADER, responseHeaders, type Upstream } from './upstream.js';

/** The pauses before a request that reached no app is sent again. */
const BACKOFF = { firstMs: 25, maxMs: 400 };

/** Whom a request is forwarded for: a client, or a queue, which has no `response` and tries again by itself. */
export interface Requester extends Pick<ClientCall, 'reply'>, Partial<Pick<ClientCall, 'response'>> {
  /** Hears the upstream's own answer, which the reply may stand in for. */
  onAnswer?: (response: HttpResponse) => void;
}

export interface Sending {
  requester: Requester;
  /** Makes the headers for the upstream. It is called only if the request is to be sent. */
  headers: () => HeaderList;
  room?: Reservation | undefined;
}

export interface Forwardable extends Sending {
  upstream: Upstream;
  exchange: Exchange;
  /** If the handler writes a receipt: hears its answer. The outcome is then checked before the client is told unknown. */
  verifyReceipt?: ((response: HttpResponse) => void) | undefined;
}

/** Delivers a protected request, once, and sees its outcome recorded, whether or not the client is still there. */
export function forward(request: Forwardable): Promise<void> {
  return new Promise((resolve, reject) => {
    const forwarding = new Forwarding(request, { resolve, reject });
    // The upstream may have closed an idle connection during a long fingerprint or commit, and a write to it would end
    // as unknown. undici waits for an immediate too, but only the second of two is sure to follow a look at the sockets.
    setImmediate(() => forwarding.send());
  });
}

interface Completion {
  resolve: () => void;
  reject: (error: unknown) => void;
}

class Forwarding implements Dispatcher.DispatchHandler {
  readonly #upstream: Upstream;
  readonly #requester: Requester;
  readonly #makeHeaders: () => HeaderList;
  readonly #exchange: Exchange;
  readonly #room: Reservation | undefined;
  readonly #verifyReceipt: Forwardable['verifyReceipt'];
  readonly #completion: Completion;
  readonly #startedAt = performance.now();
  #sends = 0;
  #timer: NodeJS.Timeout;
  /** Set once bytes may have left. */
  #controller: Dispatcher.DispatchController | undefined;
  /** The client has its answer, or is about to. */
  #replied = false;
  /** The exchange has been told all that it will be. */
  #reported = false;
  #status = 0;
  #headers: HeaderList = [];
  #chunks: Buffer[] = [];
  #bytes = 0;
  /** For a response that is too large to keep. */
  #relay: ResponseRelay | undefined;
  #ending: 'end' | 'fail' | undefined;

  constructor(
    { upstream, requester, headers, exchange, room, verifyReceipt }: Forwardable,
    completion: Completion,
  ) {
    this.#upstream = upstream;
    this.#requester = requester;
    this.#makeHeaders = headers;
    this.#exchange = exchange;
    this.#room = room;
    this.#verifyReceipt = verifyReceipt;
    this.#completion = completion;
    this.#timer = setTimeout(() => this.#onTimeout(), upstream.timeoutMs);
  }

  send(): void {
    if (this.#reported) return;
    // After a long pause someone may have settled the record, and the request must not start on it.
    if (this.#sends > 0 && this.#exchange.attempt.signal.aborted)
      return this.#conclude(this.#exchange.neverSent('The upstream could not be reached in time.'));
    const { attempt, request } = this.#exchange;
    const { head, bytes: body } = request.whole;
    const headers = this.#makeHeaders();
    for (const header of headers) {
      if (hasName(header, 'accept-encoding')) header[1] = decodableOnly(header[1]);
    }
    headers.push([OPERATION_HEADER, attempt.name.id], [ATTEMPT_HEADER, attempt.token]);
    this.#sends++;
    this.#upstream.dispatch({ method: head.method, url: head.url, headers, body }, this);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    // The client has been told "not applied", and that must stay true.
    if (this.#reported) controller.abort(new Error('The connection opened too late.'));
    else this.#controller = controller;
  }

  onResponseStart(controller: Dispatcher.DispatchController, status: number): void {
    this.#status = status;
    this.#headers = responseHeaders(controller);
  }

  onResponseData(controller: Dispatcher.DispatchController, chunk: Buffer): void {
    if (this.#relay) return this.#relay.write(chunk);
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    this.#room?.count(chunk.length);
    if (this.#bytes <= MAX_RESPONSE_BYTES || this.#reported) return;
    controller.pause();
    this.#relayLarge(controller).catch(this.#completion.reject);
  }

  onResponseEnd(): void {
    if (this.#reported) return this.#finishLarge('end');
    const response = this.#takeResponse();
    if (response.status >= 500 && wasNeverForwarded(answerOf(response)) && this.#sendAgain()) return;
    this.#conclude(this.#answered(response, true));
  }

  onResponseError(_controller: unknown, error: Error): void {
    if (this.#reported) return this.#finishLarge('fail');
    if (!this.#controller && this.#sendAgain()) return;
    this.#conclude(
      this.#controller
        ? this.#exchange.lost(
            'The connection to the upstream broke before its answer was complete.',
            502,
            error,
          )
        : this.#exchange.neverSent('The upstream could not be reached.', error),
    );
  }

  /** For a request that reached no app, which may be restarting. Returns false once the wait for it is over. */
  #sendAgain(): boolean {
    const leftMs = this.#startedAt + this.#upstream.waitMs - performance.now();
    if (leftMs <= 0 || this.#replied || this.#requester.response?.destroyed !== false) return false;
    this.#controller = undefined;
    this.#bytes = 0;
    setTimeout(() => this.send(), Math.min(leftMs, backoffMs(BACKOFF, this.#sends, Math.random())));
    return true;
  }

  #answered(response: HttpResponse, whole: boolean): Promise<HttpResponse> {
    this.#verifyReceipt?.(response);
    this.#requester.onAnswer?.(response);
    return this.#exchange.answered(response, whole);
  }

  #onTimeout(): void {
    const controller = this.#controller;
    if (!controller)
      return this.#conclude(this.#exchange.neverSent('The upstream could not be reached in time.'));
    this.#timer = setTimeout(() => controller.abort(new Error('No late answer came.')), LATE_ANSWER_MS);
    this.#reply(
      this.#exchange.timedOut('The upstream did not answer in time, and may still be at work.'),
    ).catch(this.#completion.reject);
  }

  #conclude(answer: Promise<HttpResponse>): void {
    this.#reported = true;
    clearTimeout(this.#timer);
    this.#reply(answer).then(this.#completion.resolve, this.#completion.reject);
  }

  async #reply(answer: Promise<HttpResponse>): Promise<void> {
    const first = !this.#replied;
    this.#replied = true;
    const response = await (this.#verifyReceipt
      ? answer.then((reply) => this.#exchange.checked(reply))
      : answer);
    if (first) this.#requester.reply(response);
  }

  /** Records the outcome without the body, and only then lets the response flow to the client. */
  async #relayLarge(controller: Dispatcher.DispatchController): Promise<void> {
    this.#reported = true;
    clearTimeout(this.#timer);
    const start = this.#takeResponse();
    const answer = await this.#answered(start, false);
    const { response } = this.#requester;
    if (!response || this.#replied || answer.body !== start.body) {
      controller.abort(new Error('Nobody is waiting for the rest.'));
      await this.#reply(Promise.resolve(answer));
      return this.#completion.resolve();
    }
    const relay = new ResponseRelay(controller, response, answer.status, answer.headers);
    this.#relay = relay;
    // More than the limit is written here, so the client's `drain` will resume the upstream.
    for (const chunk of [start.body, ...this.#chunks.splice(0)]) relay.write(chunk);
    if (this.#ending) this.#finishLarge(this.#ending);
  }

  #finishLarge(ending: 'end' | 'fail'): void {
    this.#ending = ending;
    if (!this.#relay) return;
    this.#relay[ending]();
    this.#completion.resolve();
  }

  #takeResponse(): HttpResponse {
    return { status: this.#status, headers: this.#headers, body: joined(this.#chunks.splice(0)) };
  }
}
