export const MIB = 1024 * 1024;
/** The largest response that is kept. */
export const MAX_RESPONSE_BYTES = 10 * MIB;

export const KEY_HEADER = 'Idempotency-Key';
export const OUTCOME_HEADER = 'Idempotency-Outcome';
export const REPLAYED_HEADER = 'Idempotent-Replayed';
export const DIGEST_HEADERS = ['content-md5', 'content-digest', 'repr-digest', 'digest'];

export interface RequestHead {
  method: string;
  /** Path and query, as sent. */
  url: string;
  /** By lower-case name, repeats joined, as Node gives them. */
  headers: Record<string, string | string[] | undefined>;
  /** It came over TLS to this very server. */
  secure?: boolean | undefined;
  /** What the route's pattern captured. */
  params?: Record<string, string | undefined>;
}

/** In order, with repeats, and names as they were spelled. */
export type HeaderList = [name: string, value: string][];

export interface HttpResponse {
  status: number;
  headers: HeaderList;
  body: Uint8Array;
  /** Set when the response is a refusal of ours, not the handler's. */
  problem?: { type: string; detail: string; operationId?: string; cause?: unknown; changed?: string[] };
}

export function requestHeader(head: RequestHead, lowerCaseName: string): string | undefined {
  const value = head.headers[lowerCaseName];
  return Array.isArray(value) ? value.join(', ') : value;
}

/** Whether its head announces one. */
export function hasBody({ headers }: RequestHead): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
}

export function hasName(header: HeaderList[number], lowerCaseName: string): boolean {
  return header[0].length === lowerCaseName.length && header[0].toLowerCase() === lowerCaseName;
}

export function headerValue(headers: HeaderList, lowerCaseName: string): string | undefined {
  let joined: string | undefined;
  for (const header of headers)
    if (hasName(header, lowerCaseName)) joined = joined === undefined ? header[1] : `${joined}, ${header[1]}`;
  return joined;
}

export function withoutHeaders(headers: HeaderList, lowerCaseNames: ReadonlySet<string>): HeaderList {
  return headers.filter((header) => !lowerCaseNames.has(header[0].toLowerCase()));
}

/** The lower-case items of a header such as `Connection` or `Content-Encoding`. */
export function listItems(value: string | undefined): string[] {
  return value ? value.split(',').map((item) => item.trim().toLowerCase()) : [];
}

export function pathOf({ url }: RequestHead): string {
  const query = url.indexOf('?');
  return query < 0 ? url : url.slice(0, query);
}

export function queryOf(head: RequestHead): URLSearchParams {
  return new URLSearchParams(head.url.slice(pathOf(head).length));
}

/** RFC 9110, section 7.6.1, and the older ones that proxies still meet. */
const HOP_BY_HOP = new Set([
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

/** The headers that belong to the message, without those that belong to one connection. */
export function endToEnd(headers: HeaderList): HeaderList {
  const connection = headerValue(headers, 'connection');
  if (connection === 'keep-alive') return withoutHeaders(headers, HOP_BY_HOP);
  const named = listItems(connection);
  return withoutHeaders(headers, named.length === 0 ? HOP_BY_HOP : new Set([...HOP_BY_HOP, ...named]));
}
