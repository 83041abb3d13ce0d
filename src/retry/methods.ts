/** Three separate properties of a method (RFC 9110, section 9.2). */
export interface MethodProperties {
  /** It asks for no change. */
  readonly safe: boolean;
  /** Sending it twice has the effect of sending it once. The answers may differ: 204, then 404. */
  readonly idempotent: boolean;
  /** `explicit`: only a response that states its freshness and a matching `Content-Location`. */
  readonly cacheable: boolean | 'explicit';
}

const row = (safe: boolean, idempotent: boolean, cacheable: boolean | 'explicit'): MethodProperties =>
  Object.freeze({ safe, idempotent, cacheable });

const NONE = row(false, false, false);

/** HTTP's own methods, PATCH, QUERY and those of WebDAV (RFC 4918). */
export const METHODS: Readonly<Record<string, MethodProperties>> = Object.freeze({
  GET: row(true, true, true),
  HEAD: row(true, true, true),
  QUERY: row(true, true, true),
  OPTIONS: row(true, true, false),
  TRACE: row(true, true, false),
  PROPFIND: row(true, true, false),
  PUT: row(false, true, false),
  DELETE: row(false, true, false),
  PROPPATCH: row(false, true, false),
  MKCOL: row(false, true, false),
  COPY: row(false, true, false),
  MOVE: row(false, true, false),
  UNLOCK: row(false, true, false),
  POST: row(false, false, 'explicit'),
  PATCH: row(false, false, 'explicit'),
  LOCK: NONE,
  CONNECT: NONE,
});

/** A method that is not in the table has none of the three properties. */
export function methodProperties(method: string): MethodProperties {
  return METHODS[method.toUpperCase()] ?? NONE;
}

/** Whether a method replaces or removes what is at its URL, so that the order of two such requests matters. */
export function overwrites(method: string): boolean {
  const { safe, idempotent } = methodProperties(method);
  return (idempotent && !safe) || method.toUpperCase() === 'PATCH';
}
