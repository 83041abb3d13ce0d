import { unescape as percentDecode } from 'node:querystring';
import { type Dispatcher, Pool } from 'undici';
import { invalid, messageOf } from '../base/errors.js';
import { type Answer, type AttemptEnd, classifyFailure } from '../retry/failures.js';

const CONNECTIONS = 128;
const MAX_ANSWER_BYTES = 256 * 1024 * 1024;
/** A shorter part of a URL is a word such as `v2` or `mainnet`, which must stay readable in messages. */
const MIN_SECRET_LENGTH = 8;

export interface EndpointOptions {
  url: string | URL;
  /** Sent with every request. Their values are kept out of errors and events. */
  headers?: Record<string, string>;
}

export interface HttpRequest {
  method?: 'GET' | 'POST' | 'DELETE';
  /** Added to the endpoint's own path. */
  path?: string;
  headers?: Record<string, string>;
  body?: string;
  timeoutMs: number;
  signal?: AbortSignal;
}

export interface HttpReply {
  end: AttemptEnd;
  /** The whole body, or else why there is none. */
  text: string;
}

/** One server. Its URL and headers may hold keys, so only its origin is ever shown. */
export class HttpEndpoint {
  readonly origin: string;
  readonly #pool: Pool;
  readonly #path: string;
  readonly #headers: Record<string, string> = { 'content-type': 'application/json' };
  readonly #secrets: string[];

  constructor({ url: given, headers = {} }: EndpointOptions) {
    const url = new URL(given);
    this.origin = url.origin;
    this.#path = url.pathname + url.search;
    const login = [url.username, url.password].map((part) => percentDecode(part));
    if (login.some(Boolean))
      this.#headers.authorization = `Basic ${Buffer.from(login.join(':')).toString('base64')}`;
    for (const [name, value] of Object.entries(headers)) {
      if (typeof value !== 'string' || !/^[\t -~]*$/.test(value)) {
        throw invalid(`The header ${name} must be a string of printable ASCII on one line.`);
      }
      this.#headers[name.toLowerCase()] = value;
    }
    const values = [...Object.values(headers), this.#headers.authorization ?? ''];
    const parts = [...this.#path.split(/[/?&=]/), ...login, ...values.flatMap((value) => value.split(' '))];
    this.#secrets = [...parts, ...parts.map((part) => percentDecode(part))]
      .filter((part) => part.length >= MIN_SECRET_LENGTH)
      .sort((a, b) => b.length - a.length);
    this.#pool = new Pool(url.origin, { connections: CONNECTIONS, headersTimeout: 0, bodyTimeout: 0 });
  }

  /** Servers quote the request in their errors. */
  redact(text: string): string {
    return this.#secrets.reduce((clean, secret) => clean.replaceAll(secret, '***'), text);
  }

  /** Sends a request once, and follows no redirect. Never rejects. */
  request({ method = 'POST', path, headers, body, timeoutMs, signal }: HttpRequest): Promise<HttpReply> {
    return new Promise((resolve) => {
      const chunks: Buffer[] = [];
      let bytes = 0;
      let controller: Dispatcher.DispatchController | undefined;
      let answer: Answer | undefined;
      let ended = false;
      const end = (reply: HttpReply): void => {
        ended = true;
        clearTimeout(timer);
        signal?.removeEventListener('abort', abort);
        resolve(reply);
      };
      const fail = (error: Error): void => {
        if (ended) return;
        const failure = answer
          ? { stage: 'cut-short' as const, ...answer }
          : classifyFailure(error, !!controller);
        end({ end: failure, text: this.redact(messageOf(error)) });
        controller?.abort(error);
      };
      const abort = (): void => fail(new Error('the call was aborted'));
      const timer = setTimeout(() => fail(new Error(`no answer came within ${timeoutMs} ms`)), timeoutMs);
      if (signal?.aborted) return abort();
      signal?.addEventListener('abort', abort);

      const options = {
        method,
        path: path ? this.#path.replace(/\/$/, '') + path : this.#path,
        headers: headers ? Object.assign({}, this.#headers, headers) : this.#headers,
        body,
        idempotent: false,
      };
      this.#pool.dispatch(options, {
        onRequestStart(started) {
          // It has been reported as never sent, while it waited for a connection.
          if (ended) started.abort(new Error('given up'));
          controller = started;
        },
        onResponseStart(_, status, fields) {
          if (status >= 200) answer = { status, headers: { get: (name) => fields[name]?.toString() } };
        },
        onResponseData(_, chunk) {
          bytes += chunk.length;
          if (bytes > MAX_ANSWER_BYTES) fail(new Error(`the answer is over ${MAX_ANSWER_BYTES} bytes`));
          else chunks.push(chunk);
        },
        onResponseEnd() {
          const { status, headers } = answer as Answer;
          end({ end: { stage: 'answered', status, headers }, text: utf8.decode(Buffer.concat(chunks)) });
        },
        onResponseError: (_, error) => fail(error),
      });
    });
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}

const utf8 = new TextDecoder();
