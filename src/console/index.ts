import { hash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { explained, hasCode, invalid, messageOf, RetrysafeError } from '../base/errors.js';
import { json } from '../base/json.js';
import { callback, flag, matching, openedLedger, readOptions, required, text } from '../base/options.js';
import { type HttpResponse, MAX_RESPONSE_BYTES } from '../http/messages.js';
import { readBody, send } from '../http/node-io.js';
import type { Ledger } from '../ledger/front.js';
import { Messages, type MessageTables } from '../messaging/held-messages.js';
import { perform } from './actions.js';
import { pageResponse } from './document.js';
import { watchDuplicates } from './live.js';

const CONSOLE_OPTIONS = {
  ledger: required(openedLedger),
  token: matching<string>(
    'at least 16 printable ASCII characters, with no spaces',
    (value) => typeof value === 'string' && /^[!-~]{16,}$/.test(value),
  ),
  operator: callback(),
  live: flag,
  inboxTable: text,
  outboxTable: text,
};

export interface ConsoleOptions<Request extends IncomingMessage = IncomingMessage> extends MessageTables {
  ledger: Ledger;
  /** At least 16 characters. By default a random one, which lasts as long as the process. */
  token?: string;
  /** The name of the person who sent a request, for the history. Without it, they type one. */
  operator?: (request: Request) => string | undefined;
  /** Plot this process's replays, conflicts and mismatches. Default true. */
  live?: boolean;
}

export interface Console<Request extends IncomingMessage = IncomingMessage> {
  /** Serves the page on GET and its requests on POST, at whatever path you give it. */
  handler: (request: Request, response: ServerResponse) => void;
  /** The page's URL, with the token. */
  link(url: string): string;
  /** Stops counting for the live plot. */
  close(): void;
}

/**
 * Makes the operators' console, to mount in an HTTP server.
 *
 * The token travels in a header that the page sets, and never in a cookie, so no other site can send it. In the link it
 * is a fragment, which reaches no server's log.
 */
export function createConsole<Request extends IncomingMessage>(
  options: ConsoleOptions<Request>,
): Console<Request> {
  const { token = randomBytes(24).toString('base64url') } = readOptions(
    'createConsole',
    options,
    CONSOLE_OPTIONS,
  );
  const { ledger } = options;
  const digestOf = (secret: unknown): Buffer => hash('sha256', String(secret), 'buffer');
  const page = pageResponse();
  const messages = new Messages(ledger, options);
  const live = options.live === false ? undefined : watchDuplicates();

  async function answer(request: Request): Promise<HttpResponse> {
    if (request.method === 'GET' || request.method === 'HEAD') return page;
    if (request.method !== 'POST') return reply(405, { error: 'Only GET and POST are served.' });
    // The token has a header of its own, since a proxy in front may use `Authorization`.
    if (!timingSafeEqual(digestOf(request.headers['retrysafe-token']), digestOf(token))) {
      return reply(401, { error: 'The token is missing or wrong.' });
    }
    if (request.readableEnded)
      throw invalid('Another layer has read the body. Mount the console ahead of it.');
    const body = await readBody(request, MAX_RESPONSE_BYTES);
    const asked = explained('The request is not JSON of up to 10 MiB', (): unknown =>
      JSON.parse(String(body)),
    );
    return reply(200, {
      output: await perform({ ledger, messages, live, operator: options.operator?.(request) }, asked),
    });
  }

  return {
    handler: (request, response) =>
      void answer(request)
        .catch((error: unknown) => reply(statusOf(error), { error: messageOf(error) }))
        .then(({ status, headers, body }) => {
          const always: HttpResponse['headers'] = [
            ['Cache-Control', 'no-store'],
            ['X-Content-Type-Options', 'nosniff'],
          ];
          if (!response.headersSent) send(response, { status, headers: [...headers, ...always], body });
        }),
    link: (url) => `${url}#token=${encodeURIComponent(token)}`,
    close: () => live?.stop(),
  };
}

function reply(status: number, body: object): HttpResponse {
  return { status, headers: [['Content-Type', 'application/json']], body: Buffer.from(json(body, 0)) };
}

function statusOf(error: unknown): number {
  if (hasCode(error, 'NOT_FOUND')) return 404;
  if (hasCode(error, 'INVALID_ARGUMENT')) return 400;
  return error instanceof RetrysafeError ? 503 : 500;
}
