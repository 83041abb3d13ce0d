import { invalid, type Outcome } from '../base/errors.js';
import { abortSignal, callback, readOptions } from '../base/options.js';
import { notApplied } from '../base/verdicts.js';
import type { Ledger, OperationRecord } from '../ledger/front.js';
import { overwrites } from '../retry/methods.js';
import { FetchCall } from './call.js';
import { kindOf, sendDurably } from './durable.js';
import type { FetchSettings } from './options.js';
import { conclude, outcomeOf } from './report.js';
import { mapQuery, type SavedRequest } from './saved-request.js';

/** What was withheld from a saved request. */
export interface Credentials extends Pick<RequestInit, Extract<keyof RequestInit, 'headers' | 'dispatcher'>> {
  query?: Record<string, string>;
}

export interface ResumeOptions {
  /** Gives each request its credentials back. It is asked per request, so that none goes to the wrong origin. */
  credentials?: (request: SavedRequest) => Credentials | undefined | Promise<Credentials | undefined>;
  /**
   * Your word that nothing has been written to this resource since. Without it, or an `If-Match`, a PUT, PATCH or
   * DELETE is not sent again.
   */
  isLatest?: (request: SavedRequest) => boolean | Promise<boolean>;
  signal?: AbortSignal;
}

export interface Resumed {
  operationId: string;
  request: SavedRequest;
  outcome: Outcome;
  response?: Response;
  error?: unknown;
}

/** Takes up, one at a time and oldest first, each write whose outcome the ledger holds as unknown. */
export async function resumeAll(settings: FetchSettings, options: ResumeOptions): Promise<Resumed[]> {
  const { ledger } = settings.options;
  if (!ledger) throw invalid('resume needs a client that was made with a ledger.');
  readOptions('resume', options, { credentials: callback(), isLatest: callback(), signal: abortSignal });
  const records: OperationRecord[] = [];
  for await (const record of ledger.list({ kind: kindOf(settings), state: 'unknown' })) records.push(record);
  records.sort((a, b) => a.createdAt.getTime() - b.createdAt.getTime());

  const results: Resumed[] = [];
  for (const record of records) {
    if (options.signal?.aborted) break;
    const request = record.saved as SavedRequest | undefined;
    if (request) {
      const result = await resumeOne(settings, ledger, record.key, request, options);
      results.push({ operationId: record.id, request, ...result });
    } else {
      // Its process died before it saved the request. If freeing it fails, it is left for the next pass.
      const note = 'The request was never saved, so it was never sent.';
      const attemptId = record.attempts.at(-1)?.attemptId;
      await ledger.resolve(record.id, notApplied(), { attemptId, note }).catch(() => {});
    }
  }
  return results;
}

async function resumeOne(
  settings: FetchSettings,
  ledger: Ledger,
  key: string,
  request: SavedRequest,
  options: ResumeOptions,
): Promise<Omit<Resumed, 'operationId' | 'request'>> {
  let isPrepared = false;
  try {
    const mayUndo = couldUndo(request) && (await options.isLatest?.(request)) !== true;
    const call = await callFor(settings, request, options);
    isPrepared = true;
    const response = conclude(call, await sendDurably(ledger, call, { key, mayUndo }));
    return { outcome: outcomeOf(response), response };
  } catch (error) {
    // What the caller's functions throw may carry the outcome of another request, such as one for a token.
    return { outcome: isPrepared ? outcomeOf(error) : 'unknown', error };
  }
}

/**
 * Whether sending the request now could undo a later write.
 *
 * Idempotence holds only while nothing else is written in between. A key is no help, since the API may never have
 * seen it, and the ledger cannot know of other writers. `If-Match` with an entity tag lets the API refuse a stale
 * write; `If-Match: *` does not.
 */
function couldUndo({ method, headers }: SavedRequest): boolean {
  return overwrites(method) && !headers.some(([name, value]) => name === 'if-match' && value.includes('"'));
}

async function callFor(
  settings: FetchSettings,
  saved: SavedRequest,
  { credentials, signal }: ResumeOptions,
): Promise<FetchCall> {
  const { headers: given, query = {}, dispatcher } = (await credentials?.(saved)) ?? {};
  const headers = new Headers(saved.headers);
  for (const [name, value] of new Headers(given)) headers.set(name, value);
  // Without a header such as the account's, the same key could run again as someone else's request.
  const missing = [
    ...saved.withheld.headers.filter((name) => !headers.has(name)),
    ...saved.withheld.query.filter((name) => query[name] === undefined),
  ];
  if (missing.length > 0)
    throw invalid(`To resume this request, "credentials" must give its ${missing.join(', ')}.`);
  const url = mapQuery(saved.url, (name) => (saved.withheld.query.includes(name) ? query[name] : undefined));
  const { method, body, key: idempotencyKey, idempotent, redirect } = saved;
  // Always given, so that the client's own scope cannot replace it. A stored one may be a number.
  const scope = String(saved.scope || '');
  const init = { method, headers, body, redirect, signal, dispatcher };
  return new FetchCall(settings, url, { ...init, idempotencyKey, idempotent, safe: false, scope });
}
