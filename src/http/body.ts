import { canonicalJson } from '../base/canonical-json.js';
import { splitMultipart } from './multipart.js';

/** A request body, read as far as its type allows. One that does not parse is just bytes. */
export type Body = {
  bytes: Buffer;
  /** Why its fields cannot be read, if it may have some all the same. */
  obstacle?: string | undefined;
} & (
  | { type: 'json'; canonical: Buffer }
  | { type: 'multipart'; mediaType: string; parts: Buffer[] }
  | { type: 'form' | 'bytes' }
);

export function parseBody(contentType: string | undefined, bytes: Buffer): Body {
  const mediaType = mediaTypeOf(contentType);
  if (mediaType.endsWith('/json') || mediaType.endsWith('+json')) {
    const canonical = canonicalJson(bytes);
    if (canonical) return { type: 'json', canonical, bytes };
    if (bytes.subarray(0, 4).includes(0)) return { type: 'bytes', bytes, obstacle: 'the JSON is not UTF-8' };
  } else if (mediaType.startsWith('multipart/')) {
    const parts = splitMultipart(contentType as string, bytes);
    if (parts) return { type: 'multipart', mediaType, parts, bytes };
  }
  return { type: mediaType === 'application/x-www-form-urlencoded' ? 'form' : 'bytes', bytes };
}

function mediaTypeOf(contentType = ''): string {
  const end = contentType.indexOf(';');
  return (end < 0 ? contentType : contentType.slice(0, end)).trim().toLowerCase();
}

/** Whether an ordinary parser would take it, though it may have no canonical form. */
export function isLaxJson(bytes: Uint8Array): boolean {
  try {
    JSON.parse(new TextDecoder().decode(bytes));
    return true;
  } catch {
    return false;
  }
}
