import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { bufferOf } from '../../base/bytes.js';
import { isA } from '../../base/realms.js';
import { type HttpResponse, MAX_RESPONSE_BYTES } from '../../http/messages.js';
import { dropRestOfUpload, joined } from '../../http/node-io.js';
import { headersOn, setGiven, setHead } from './headers.js';

/** Each resolves to what the client is sent. */
export interface Keeper {
  /** If the body is over the limit, `response` has only its start, and is not `whole`. */
  answered(response: HttpResponse, whole: boolean): Promise<HttpResponse>;
  failed(reason: string, cause?: unknown): Promise<HttpResponse>;
  /** The response is no longer held. */
  released?(): void;
}

type Method = (this: ServerResponse, ...args: unknown[]) => unknown;
type Methods = Record<'writeHead' | 'flushHeaders' | 'write' | 'end' | 'destroy', Method>;
type Callback = () => void;

const TRUE = { value: true, configurable: true };

/**
 * Takes all that is written to a response, and lets no byte out until its keeper has spoken. Every way to answer ends
 * in these few methods. Layers that wrapped them earlier, such as compression, see only what is sent.
 */
export class HeldResponse {
  readonly #response: ServerResponse;
  readonly #keeper: Keeper;
  readonly #real: Methods;
  /** `dropping` takes the rest of an answer that was replaced. */
  #phase: 'holding' | 'concluding' | 'passing' | 'dropping' = 'holding';
  #head: Omit<HttpResponse, 'body'> | undefined;
  #chunks: Buffer[] = [];
  #bytes = 0;
  #ended = false;
  #broken = false;

  constructor(response: ServerResponse, keeper: Keeper) {
    this.#response = response;
    this.#keeper = keeper;
    const methods = response as unknown as Methods;
    const { writeHead, flushHeaders, write, end, destroy } = methods;
    this.#real = { writeHead, flushHeaders, write, end, destroy };
    methods.writeHead = (...args) =>
      this.#passing ? writeHead.apply(response, args) : this.#writeHead(args);
    methods.flushHeaders = () => (this.#passing ? flushHeaders.call(response) : this.#begin());
    methods.write = (...args) => (this.#passing ? write.apply(response, args) : this.#write(args));
    methods.end = (...args) => (this.#passing ? end.apply(response, args) : this.#end(args));
    methods.destroy = (cause) => (this.#passing ? destroy.call(response, cause) : this.#destroy(cause));
  }

  /** The handler has begun its answer, so an error handler can no longer give one. */
  get begun(): boolean {
    return this.#head !== undefined;
  }

  /** Gives up on the handler's answer. Returns false if it is too late for that. */
  fail(reason: string, cause?: unknown): boolean {
    if (this.#phase !== 'holding') return false;
    Object.defineProperty(this.#response, 'headersSent', TRUE);
    this.#conclude(() => this.#keeper.failed(reason, cause));
    return true;
  }

  get #passing(): boolean {
    return this.#phase === 'passing';
  }

  #writeHead([status, reason, headers]: unknown[]): ServerResponse {
    const response = this.#response;
    if (this.#head || this.#phase !== 'holding') return response;
    const code = Number(status);
    if (!(code >= 100 && code <= 999)) throw new RangeError(`Invalid status code: ${String(status)}`);
    response.statusCode = code;
    if (typeof reason === 'string') response.statusMessage = reason;
    const given = typeof reason === 'string' ? headers : (headers ?? reason);
    if (given) setGiven(response, given as OutgoingHttpHeaders);
    this.#head = { status: code, headers: headersOn(response) };
    Object.defineProperty(response, 'headersSent', TRUE);
    return response;
  }

  /** Through the response, as Node does it, since sessions and compression act when `writeHead` is called. */
  #begin(): void {
    if (!this.#head && this.#phase === 'holding') this.#response.writeHead(this.#response.statusCode);
  }

  #write([chunk, encoding, last]: unknown[]): boolean {
    const callback = typeof encoding === 'function' ? encoding : last;
    // Once called back, the writer may use its buffer again.
    this.#take(callback && isA(chunk, 'Uint8Array') ? Buffer.from(chunk) : chunk, encoding);
    if (typeof callback === 'function') process.nextTick(callback);
    if (this.#bytes > MAX_RESPONSE_BYTES) this.#answer();
    return this.#phase !== 'concluding';
  }

  #end(args: unknown[]): ServerResponse {
    const response = this.#response;
    const [chunk, encoding] = args;
    const callback = args.find((arg) => typeof arg === 'function');
    if (callback) response.once('finish', callback as Callback);
    this.#take(chunk && chunk !== callback ? chunk : '', encoding);
    this.#ended = true;
    if (this.#phase !== 'dropping') Object.defineProperty(response, 'writableEnded', TRUE);
    this.#answer();
    return response;
  }

  #destroy(cause: unknown): ServerResponse {
    this.#broken = !this.#ended;
    this.fail('The handler broke its answer off.', cause);
    return this.#response;
  }

  #take(chunk: unknown, encoding: unknown): void {
    if (this.#ended || this.#phase === 'dropping') return;
    if (typeof chunk !== 'string' && !isA(chunk, 'Uint8Array'))
      throw new TypeError('A response takes a string, a Buffer or a Uint8Array.');
    this.#begin();
    if (chunk.length === 0) return;
    const bytes =
      typeof chunk === 'string'
        ? Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8')
        : bufferOf(chunk);
    this.#chunks.push(bytes);
    this.#bytes += bytes.length;
  }

  #answer(): void {
    if (this.#phase !== 'holding' || !this.#head) return;
    const { status, headers } = this.#head;
    const body = joined(this.#chunks.splice(0));
    const whole = body.length <= MAX_RESPONSE_BYTES;
    this.#conclude(() => this.#keeper.answered({ status, headers, body }, whole), whole ? undefined : body);
  }

  /** `start` is the body so far, of an answer that is too large to hold. */
  #conclude(ask: () => Promise<HttpResponse>, start?: Buffer): void {
    this.#phase = 'concluding';
    ask()
      .then((reply) => this.#send(reply, reply.body !== start))
      .catch((error: unknown) => this.#real.destroy.call(this.#response, error));
  }

  #send(reply: HttpResponse, whole: boolean): void {
    const [response, real] = [this.#response, this.#real];
    const rest = this.#chunks.splice(0);
    this.#phase = 'passing';
    Reflect.deleteProperty(response, 'writableEnded');
    Reflect.deleteProperty(response, 'headersSent');
    this.#keeper.released?.();
    setHead(response, reply, whole);
    real.writeHead.call(response, reply.status);
    if (whole) {
      real.end.call(response, reply.body);
      dropRestOfUpload(response.req);
      if (!this.#ended) this.#phase = 'dropping';
      return;
    }
    // More than the limit is written here, so a `drain` will follow and wake the handler.
    for (const chunk of [reply.body, ...rest]) real.write.call(response, chunk);
    if (this.#broken) real.destroy.call(response);
    else if (this.#ended) real.end.call(response);
  }
}
