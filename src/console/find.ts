import { invalid } from '../base/errors.js';
import { match, segmentsOf } from '../http/paths.js';
import { requestOf, statusOf } from '../http/request-summary.js';
import type { Ledger, OperationRecord, RecordFilter } from '../ledger/front.js';
import { causeOf, routeOf } from './groups.js';

export interface SearchFilter extends RecordFilter {
  /** First claimed at least, or less than, this many milliseconds ago. */
  olderThan?: number;
  newerThan?: number;
  /** Text that the record's error holds, in any case. */
  error?: string;
  method?: string;
  /** A path, or a pattern as in a route. */
  path?: string;
  /** Statuses or classes, with commas between: `500,502` or `5xx`. */
  status?: string;
  /** Those of one group, exactly as `routeOf` and `causeOf` spell them. */
  route?: string;
  cause?: string;
}

export async function* findRecords(ledger: Ledger, filter: SearchFilter): AsyncGenerator<OperationRecord> {
  const { state, kind, scope, key, archived } = filter;
  yield* matching(
    ledger,
    ledger.list({ state, kind, key, archived, ...(scope !== undefined && { scope }) }),
    filter,
  );
}

/** Applies the filters that a store cannot. */
export async function* matching(
  ledger: Ledger,
  records: AsyncIterable<OperationRecord> | OperationRecord[],
  filter: SearchFilter,
): AsyncGenerator<OperationRecord> {
  const matches = matcherOf(filter);
  const statuses = filter.status === undefined ? undefined : statusPattern(filter.status);
  for await (const listed of records) {
    if (!matches(listed)) continue;
    const record = statuses ? await withStatus(ledger, listed, filter.archived) : listed;
    if (!statuses || statuses.test(String(statusOf(record)))) yield record;
  }
}

/** For all but the status, which may need a read. */
function matcherOf(filter: SearchFilter): (record: OperationRecord) => boolean {
  const { olderThan, newerThan, error, method, path, route, cause } = filter;
  if (path !== undefined && !/^\/[^?]*$/.test(path))
    throw invalid(`A path starts with "/" and has no query, as in /orders/:id or /orders/*, not "${path}".`);
  // Empty text is in every error, and usually comes from an unset shell variable.
  if (error === '') throw invalid('The text to look for in errors must not be empty.');
  const now = Date.now();
  return (record) => {
    const ageMs = now - record.createdAt.getTime();
    const request = requestOf(record);
    return Boolean(
      (olderThan === undefined || ageMs >= olderThan) &&
        (newerThan === undefined || ageMs < newerThan) &&
        (error === undefined || record.error?.toLowerCase().includes(error.toLowerCase())) &&
        (route === undefined || routeOf(record) === route) &&
        (cause === undefined || causeOf(record) === cause) &&
        (method === undefined || request?.method === method.toUpperCase()) &&
        (path === undefined || (request && match(segmentsOf(path), segmentsOf(request.path)))),
    );
  };
}

function statusPattern(statuses: string): RegExp {
  const each = statuses.toLowerCase().split(/\s*,\s*/);
  if (!each.every((status) => /^[2-5](?:\d\d|xx)$/.test(status)))
    throw invalid(`A status to filter on is such as 502, 500,502 or 5xx, not "${statuses}".`);
  return new RegExp(`^(?:${each.join('|').replaceAll('x', '\\d')})$`);
}

/** Loads the result of a done request whose status is only there: one of format 1, of a transaction, or settled later. */
async function withStatus(
  ledger: Ledger,
  record: OperationRecord,
  archived?: boolean,
): Promise<OperationRecord> {
  if (record.state !== 'done' || !requestOf(record) || statusOf(record) !== undefined) return record;
  const whole = await ledger.get(record.id, { archived });
  // A key that was used again has another record under the same id.
  return whole?.createdAt.getTime() === record.createdAt.getTime() ? whole : record;
}
