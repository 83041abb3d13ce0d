/** A request's body, fixed so that every attempt sends the same bytes. */

export type FixedBody = string | Uint8Array | Blob | undefined;

export const STREAM = Symbol('stream');

const EXACT_UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });
const FORM_TYPE = 'application/x-www-form-urlencoded;charset=UTF-8';

/** Copies the body, so that later changes by the caller are not sent. Sets `Content-Type` where `fetch` would have. */
export function fixBody(
  body: RequestInit['body'],
  request: Request | undefined,
  headers: Headers,
): FixedBody | typeof STREAM | Promise<FixedBody> {
  if (body == null) return request && request.body !== null ? fixBodyOf(request) : undefined;
  if (typeof body === 'string' || body instanceof Blob) return body;
  if (ArrayBuffer.isView(body)) return new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice();
  if (body instanceof URLSearchParams) {
    if (!headers.has('content-type')) headers.set('content-type', FORM_TYPE);
    return body.toString();
  }
  if (typeof body === 'object' && ('getReader' in body || Symbol.asyncIterator in body)) return STREAM;
  // FormData would get a new boundary on each attempt, so it is encoded once, here.
  const encoded = new Response(body);
  const type = encoded.headers.get('content-type');
  if (type && !headers.has('content-type')) headers.set('content-type', type);
  return bytesOf(encoded);
}

function fixBodyOf(request: Request): typeof STREAM | Promise<FixedBody> {
  if (request.bodyUsed) throw new TypeError('The body of this Request has already been read.');
  try {
    // A `Request` does not show whether its body is a stream, but `no-cors` refuses just those, and leaves them unread.
    return bytesOf(new Request(request, { method: 'POST', mode: 'no-cors', signal: null }));
  } catch {
    return STREAM;
  }
}

/** The bytes as text or a Blob. Node 20's `fetch` detaches a byte array's buffer, and then fails on a 307. */
export function redirectable(bytes: Uint8Array, headers: Headers): string | Blob {
  try {
    // Text is sent faster than a Blob, but `fetch` would add a `Content-Type` to it if there is none.
    return headers.has('content-type') ? EXACT_UTF8.decode(bytes) : new Blob([bytes]);
  } catch {
    return new Blob([bytes]);
  }
}

export async function bytesOf(source: Pick<Blob, 'arrayBuffer'>): Promise<Uint8Array> {
  return new Uint8Array(await source.arrayBuffer());
}
