/** A response that a person gives for retries to get. It cannot be corrected later, so one that would break a client is refused. */
import { explained, invalid } from '../base/errors.js';
import { codingsOf, decode } from '../http/content-coding.js';
import { type HttpResponse, headerValue } from '../http/messages.js';
import { toResponse } from '../http/stored-response.js';
import { MAX_DECODED_BYTES } from './readable.js';

const WITHOUT_BODY = new Set([204, 205, 304]);
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const UTF8 = new TextDecoder('utf-8', { fatal: true });
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

export function givenResponse(value: unknown): HttpResponse {
  const response = toResponse(value);
  const { status, headers, body } = response;
  if (REDIRECTS.has(status) && !headerValue(headers, 'location'))
    throw invalid(`A ${status} needs a Location header.`);
  if (WITHOUT_BODY.has(status)) {
    if (body.length > 0) throw invalid(`A ${status} has no body. Remove the body, or give another status.`);
    return response;
  }

  const codings = codingsOf(headerValue(headers, 'content-encoding'));
  const decoded = decode(body, codings, MAX_DECODED_BYTES);
  if (typeof decoded === 'string')
    throw invalid(
      `The body cannot be read as ${codings.join(', ')}. Give it plain, with no Content-Encoding.`,
    );
  const type = headerValue(headers, 'content-type');
  const isJson = type ? /^[^;]*[/+]json\s*(?:;|$)/i.test(type) : /^\s*[[{]/.test(decoded.toString());
  if (!isJson) return response;
  if (decoded.length === 0)
    throw invalid('An empty body is not JSON. Give a body, or remove the Content-Type.');
  explained('The body is not valid JSON', (): unknown => JSON.parse(UTF8.decode(decoded)));
  // Editors add this mark to a file, and many JSON parsers refuse it.
  const hasMark = BYTE_ORDER_MARK.equals(body.subarray(0, BYTE_ORDER_MARK.length));
  return hasMark ? { ...response, body: body.subarray(BYTE_ORDER_MARK.length) } : response;
}
