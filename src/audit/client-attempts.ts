/** What is kept of each request that crossed the fault proxy: enough to recognise its retry, and no content. */
import { digest } from '../base/digest.js';
import type { ProxiedExchange, ProxiedRequest } from '../chaos/index.js';
import { parseBody } from '../http/body.js';
import { readAnswer } from '../retry/answers.js';
import { retryAfterMs } from '../retry/retry-after.js';
import { isSentAt } from './document/endpoint.js';
import { isLikelyKeyName } from './keys.js';

export interface ClientAttempt {
  number: number;
  method: string;
  /** With no query, which may hold credentials. */
  path: string;
  /** A digest of the request, less its key and timestamps. */
  intent: string;
  /** A digest of the key. */
  key: string | undefined;
  arrivedAt: number;
  endedAt: number;
  /** Whether, from what the client saw, the request may have been applied. */
  mayBeApplied: boolean;
  /** Whether what the client saw gives it cause to send the request again. */
  failed: boolean;
  /** The earliest time that `Retry-After` allows. */
  notBefore: number | undefined;
  /** Whether the upstream accepted it. */
  accepted: boolean;
}

export function attemptOf(exchange: ProxiedExchange): ClientAttempt {
  const { request, answer, arrivedAt, endedAt = arrivedAt } = exchange;
  const [path = '', ...query] = request.url.split('?');
  const keys = Object.entries(request.headers).flatMap(([name, value]) =>
    isLikelyKeyName(name) ? [String(value)] : [],
  );
  // Collects the keys, and drops them and the timestamps from what identifies the intent.
  const keepField = (name: string, value: unknown): unknown => {
    if (isLikelyKeyName(name)) keys.push(JSON.stringify(value));
    return isLikelyKeyName(name) || isSentAt(name) ? undefined : value;
  };
  const intent = digest(
    [request.method, path, filteredForm(query.join('?'), keepField), filteredBody(request, keepField)].join(
      '\n',
    ),
  );
  const waitMs =
    answer &&
    retryAfterMs(
      answer.headers['retry-after'],
      Date.now() - (performance.now() - answer.at),
      answer.headers.date,
    );
  const key = keys.length > 0 ? digest(keys.join('\n')) : undefined;
  const headers = { get: (name: string) => answer?.headers[name]?.toString() };
  const reading =
    answer && readAnswer({ method: request.method, key }, { status: answer.status, headers }, false);
  return {
    number: request.number,
    method: request.method,
    path,
    intent,
    key,
    arrivedAt,
    endedAt,
    mayBeApplied: reading?.outcome !== 'not-applied',
    failed: !reading || !exchange.answered || reading.invitesRetry || answer.status >= 500,
    notBefore: answer && waitMs !== undefined ? answer.at + waitMs : undefined,
    accepted: exchange.upstreamStatuses.some((status) => status < 400),
  };
}

type FieldFilter = (name: string, value: unknown) => unknown;

function filteredForm(text: string, keepField: FieldFilter): string {
  return JSON.stringify(
    [...new URLSearchParams(text)].filter(([name, value]) => keepField(name, value) !== undefined),
  );
}

function filteredBody({ headers, body: bytes }: ProxiedRequest, keepField: FieldFilter): string {
  const body = parseBody(headers['content-type'], bytes);
  if (body.type === 'form') return filteredForm(String(bytes), keepField);
  if (body.type === 'multipart') return digest(Buffer.concat(body.parts));
  return body.type === 'json' ? JSON.stringify(JSON.parse(String(body.canonical)), keepField) : digest(bytes);
}
