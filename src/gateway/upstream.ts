import type { IncomingMessage } from 'node:http';
import { buildConnector, type Dispatcher, Pool } from 'undici';
import { endToEnd, type HeaderList, type RequestHead, withoutHeaders } from '../http/messages.js';
import { flatten, headerListOf } from '../http/node-io.js';
import { rawPathOf } from '../http/paths.js';
import { dropInterimResponses } from './interim-responses.js';

export const OPERATION_HEADER = 'Retrysafe-Operation-Id';
export const ATTEMPT_HEADER = 'Retrysafe-Attempt-Id';

/** Set below, or by us alone. Node has already answered `Expect`. */
const REPLACED = new Set(
  ['Host', 'Expect', 'X-Forwarded-For', OPERATION_HEADER, ATTEMPT_HEADER].map((name) => name.toLowerCase()),
);

export interface UpstreamOptions {
  url: URL;
  timeoutMs: number;
  /** How long a keyed request is held and tried again while it reaches no app. */
  waitMs: number;
  /** Whose name goes in `Host`. By default the client's for `http:`, and the upstream's for `https:`. */
  hostHeader?: 'client' | 'upstream';
}

export type UpstreamRequest = Pick<
  Dispatcher.DispatchOptions,
  'method' | 'body' | 'upgrade' | 'headersTimeout'
> & {
  url: string;
  headers: HeaderList;
};

/** The API behind the gateway. */
export class Upstream {
  readonly timeoutMs: number;
  readonly waitMs: number;
  readonly #pool: Pool;
  readonly #url: URL;
  readonly #basePath: string;
  readonly #keepsHost: boolean;

  constructor({ url, timeoutMs, waitMs, hostHeader }: UpstreamOptions) {
    this.timeoutMs = timeoutMs;
    this.waitMs = waitMs;
    this.#url = url;
    this.#basePath = url.pathname.replace(/\/+$/, '');
    this.#keepsHost = hostHeader ? hostHeader === 'client' : url.protocol === 'http:';
    const connect = buildConnector({});
    this.#pool = new Pool(url.origin, {
      // undici would verify the certificate against `Host`, which may be the client's choice.
      connect: (options, done) =>
        connect({ ...options, servername: undefined }, (...result) => {
          if (result[1]) dropInterimResponses(result[1]);
          done(...result);
        }),
      // A write on a socket that the upstream is just closing ends as unknown, so ours must be the first to close.
      // The shortest common default is gunicorn's 2 s.
      keepAliveTimeout: 1000,
      keepAliveMaxTimeout: 4000,
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  /** Sends a request once. undici repeats only what it is told is idempotent. */
  dispatch(request: UpstreamRequest, handler: Dispatcher.DispatchHandler): void {
    const { method, url, body, upgrade, headersTimeout } = request;
    const headers = flatten(request.headers);
    const path = this.#basePath + url;
    this.#pool.dispatch({ method, path, headers, body, upgrade, headersTimeout, idempotent: false }, handler);
  }

  /** The path at which the upstream would get this request. */
  pathFor(head: RequestHead): string {
    return this.#basePath + rawPathOf(head);
  }

  headersFor(request: IncomingMessage): HeaderList {
    const headers = forwardedHeaders(request);
    headers.push(['Host', this.hostFor(request.headers.host)]);
    return headers;
  }

  hostFor(clientsHost: string | undefined): string {
    return (this.#keepsHost && clientsHost) || this.#url.host;
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}

/** The client's headers for the next hop. What a proxy before us said of host and scheme stands. */
export function forwardedHeaders(request: IncomingMessage): HeaderList {
  const headers = withoutHeaders(endToEnd(headerListOf(request.rawHeaders)), REPLACED);
  const { host, 'x-forwarded-for': chain } = request.headers;
  const client = request.socket.remoteAddress ?? 'unknown';
  headers.push(['X-Forwarded-For', chain ? `${String(chain)}, ${client}` : client]);
  if (host && !request.headers['x-forwarded-host']) headers.push(['X-Forwarded-Host', host]);
  if (!request.headers['x-forwarded-proto']) headers.push(['X-Forwarded-Proto', 'http']);
  headers.push(['Via', `${request.httpVersion} retrysafe`]);
  return headers;
}

/** The response's headers as the upstream spelled them, less those of its connection. */
export function responseHeaders(controller: Dispatcher.DispatchController): HeaderList {
  return endToEnd(headerListOf(controller.rawHeaders as Buffer[]));
}
