/** What the outbox adds to each message, and the inbox reads. A wire format. */
export const ID_HEADER = 'retrysafe-id';
/** Percent-encoded, since not every broker's headers can hold any text. */
export const KEY_HEADER = 'retrysafe-key';
export const TYPE_HEADER = 'retrysafe-type';
/** Other headers as one JSON object, where they cannot travel one by one. */
export const PACKED_HEADER = 'retrysafe-headers';
/** With the value `base64`, the body was encoded for a broker that would refuse it. */
export const BODY_HEADER = 'retrysafe-body';
export const CONTENT_TYPE = 'content-type';
export const CONTENT_ENCODING = 'content-encoding';
export const JSON_TYPE = 'application/json';
export const BYTES_TYPE = 'application/octet-stream';

export type MessageHeaders = Record<string, string>;

/** A broker's headers as text, with names in lower case. Of several values the last counts, and nested ones are left out. */
export function headersOf(entries: Iterable<readonly [string, unknown]>): MessageHeaders {
  const texts: [string, string][] = [];
  for (const [name, values] of entries) {
    const value: unknown = Array.isArray(values) ? values.at(-1) : values;
    if (Buffer.isBuffer(value) || (value !== undefined && typeof value !== 'object'))
      texts.push([name.toLowerCase(), String(value as Buffer | string)]);
  }
  return Object.fromEntries(texts);
}
