import type { Dispatcher } from 'undici';
import { decodableOnly } from '../http/content-coding.js';
import type { Exchange } from '../http/exchange.js';
import { type HeaderList, type HttpResponse, MAX_BODY_BYTES } from '../http/messages.js';
import { joined } from '../http/node-io.js';
import type { Call } from './call.js';
import { Relay } from './relay.js';
import { ATTEMPT_HEADER, OPERATION_HEADER, responseHeaders, type Upstream } from './upstream.js';

/** How long after the timeout an answer is still waited for, to be recorded. */
const LATE_ANSWER_MS = 600_000;

/** Sends a protected request, once, and sees its outcome recorded, whether or not the client is still there. */
export function forward(upstream: Upstream, call: Call, exchange: Exchange, body: Buffer): Promise<void> {
  const headers = upstream.headersFor(call.request);
  for (const header of headers) {
    if (header[0].toLowerCase() === 'accept-encoding') header[1] = decodableOnly(header[1]);
  }
  headers.push([OPERATION_HEADER, exchange.attempt.name.id], [ATTEMPT_HEADER, exchange.attempt.token]);
  return new Promise((resolve, reject) => {
    const handler = new Forwarding(call, exchange, upstream.timeoutMs, { resolve, reject });
    // The upstream may have closed an idle connection during a long fingerprint or commit, and a write to it would end
    // as unknown. undici waits for an immediate too, but only the second of two is sure to follow a look at the sockets.
    setImmediate(() =>
      upstream.dispatch({ method: call.head.method, url: call.head.url, headers, body }, handler),
    );
  });
}

interface Completion {
  resolve: () => void;
  reject: (error: unknown) => void;
}

class Forwarding implements Dispatcher.DispatchHandler {
  readonly #call: Call;
  readonly #exchange: Exchange;
  readonly #completion: Completion;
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
  #relay: Relay | undefined;
  #ending: 'end' | 'fail' | undefined;

  constructor(call: Call, exchange: Exchange, timeoutMs: number, completion: Completion) {
    this.#call = call;
    this.#exchange = exchange;
    this.#completion = completion;
    this.#timer = setTimeout(() => this.#onTimeout(), timeoutMs);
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
    if (this.#bytes <= MAX_BODY_BYTES || this.#reported) return;
    controller.pause();
    this.#relayLarge(controller).catch(this.#completion.reject);
  }

  onResponseEnd(): void {
    if (this.#reported) this.#finishLarge('end');
    else this.#conclude(this.#exchange.answered(this.#takeResponse()));
  }

  onResponseError(_controller: unknown, error: Error): void {
    if (this.#reported) return this.#finishLarge('fail');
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

  #onTimeout(): void {
    const controller = this.#controller;
    if (!controller)
      return this.#conclude(this.#exchange.neverSent('The upstream could not be reached in time.'));
    this.#timer = setTimeout(() => controller.abort(new Error('No late answer came.')), LATE_ANSWER_MS);
    this.#reply(
      this.#exchange.lost('The upstream did not answer in time, and may still be at work.', 504),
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
    const response = await answer;
    if (first) this.#call.reply(response);
  }

  /** Records the outcome without the body, and only then lets the response flow to the client. */
  async #relayLarge(controller: Dispatcher.DispatchController): Promise<void> {
    this.#reported = true;
    clearTimeout(this.#timer);
    const start = this.#takeResponse();
    const answer = await this.#exchange.answered(start, false);
    if (this.#replied || answer.body !== start.body) {
      controller.abort(new Error('Nobody is waiting for the rest.'));
      await this.#reply(Promise.resolve(answer));
      return this.#completion.resolve();
    }
    const relay = new Relay(controller, this.#call.response, answer.status, answer.headers);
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
