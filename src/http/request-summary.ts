import type { OperationRecord } from '../ledger/front.js';
import type { CallerDigests } from './caller.js';

/** What the ledger keeps of a request, for checks and people. No query: it may hold credentials. A stored format. */
export interface RequestSummary {
  method: string;
  path: string;
  caller?: CallerDigests | undefined;
  /** The digest of an unverified event's delivery. */
  delivery?: string | undefined;
  /** Of the response that was recorded. */
  status?: number;
  /** Of the last failure that left it unknown: the handler's, or ours where the handler gave none. */
  failedWith?: number;
}

/** Format 1 kept no status, but its errors give it away. */
const STATUSES_OF_ERRORS: [start: RegExp, status: number][] = [
  [/^The connection to the upstream broke/, 502],
  [/^The (?:upstream did not answer|client has gone)/, 504],
  [/^The handler /, 500],
];

/** The request behind a record, if it has one. Format 1 kept it in `saved`. */
export function requestOf({
  front,
  saved,
}: {
  front?: Record<string, unknown>;
  saved?: unknown;
}): RequestSummary | undefined {
  const request = front?.http ?? (Object.keys(saved ?? {}).join() === 'method,path' ? saved : undefined);
  return request as RequestSummary | undefined;
}

/** The status that a done request replays, or that an unknown one failed with. There is none if its process died. */
export function statusOf(record: OperationRecord): number | undefined {
  const { state, error = '', result } = record;
  const request = requestOf(record);
  if (!request || state === 'running') return undefined;
  if (state === 'done') return request.status ?? (Object(result?.value) as { status?: number }).status;
  const answered = Number(/^The answer was (\d+)/.exec(error)?.[1]);
  return request.failedWith ?? (answered || STATUSES_OF_ERRORS.find(([start]) => start.test(error))?.[1]);
}
