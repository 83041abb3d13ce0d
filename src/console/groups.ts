/** Unknown records that went the same way and failed for the same reason usually get the same decision. */
import { requestOf, statusOf } from '../http/request-summary.js';
import type { OperationRecord } from '../ledger/front.js';

export interface RecordGroup {
  route: string;
  cause: string;
  count: number;
  /** The earliest first claim. */
  since: Date;
}

const MAX_CAUSE_LENGTH = 200;
/** Words with a digit that name a route, such as `v2`, `v1beta1`, `oauth2` or `3ds`. */
const NAME_WITH_DIGIT = /^(?:v\d[\w.]{0,7}|[a-z]+\d|\d[a-z]{1,3})$/i;

/** The method and the path, with `:id` for each segment that looks like one. For other operations, the kind. */
export function routeOf(record: OperationRecord): string {
  const request = requestOf(record);
  if (!request) return record.kind;
  const path = request.path.replace(/[^/]+/g, (segment) =>
    /[\d@]/.test(segment) && !NAME_WITH_DIGIT.test(segment) ? ':id' : segment,
  );
  return `${request.method} ${path}`;
}

/** The status and the error, with `…` for the key and for each id, address or number in it that is no error status. */
export function causeOf(record: OperationRecord): string {
  const { error = 'No error was recorded.', key } = record;
  const status = statusOf(record);
  const general = error
    .slice(0, MAX_CAUSE_LENGTH)
    .replace(/\w+(?:[.:@-]\w+)*/g, (word) =>
      word === key || (/\d/.test(word) && !/^[345]\d\d$/.test(word)) ? '…' : word,
    )
    .replace(/\s+/g, ' ')
    .trim();
  return status === undefined || general.includes(String(status)) ? general : `${status}: ${general}`;
}

/** The largest first. */
export function groupsOf(records: OperationRecord[]): RecordGroup[] {
  const groups = new Map<string, RecordGroup>();
  for (const record of records) {
    const [route, cause] = [routeOf(record), causeOf(record)];
    const name = JSON.stringify([route, cause]);
    const group = groups.get(name) ?? { route, cause, count: 0, since: record.createdAt };
    group.count++;
    if (record.createdAt < group.since) group.since = record.createdAt;
    groups.set(name, group);
  }
  return [...groups.values()].sort((a, b) => b.count - a.count || a.since.getTime() - b.since.getTime());
}
