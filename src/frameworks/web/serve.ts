/** The protocol on the Fetch API's requests and responses. */
import { type HeaderList, type HttpResponse, type RequestHead, withoutHeaders } from '../../http/messages.js';
import type { Handling } from '../core/handling.js';
import { concludeWithin, withOuterHeaders } from '../core/outer-headers.js';
import { type BodyStart, readAnswer, rejoined } from './bodies.js';

const BODILESS = new Set([204, 205, 304]);
/** The server frames the body anew. */
const FRAMING = new Set(['content-length', 'transfer-encoding']);

export function headOf({ method, url, headers }: Request, params?: RequestHead['params']): RequestHead {
  const { protocol, host, pathname, search } = new URL(url);
  const fields: RequestHead['headers'] = { host };
  for (const [name, value] of headers) fields[name] = value;
  return { method, url: pathname + search, headers: fields, params, secure: protocol === 'https:' };
}

/** A replay or a refusal, under the headers that outer layers have set. */
export function responseOf(reply: HttpResponse, outer: HeaderList = []): Response {
  const { status, headers, body } = withOuterHeaders(outer, reply);
  return new Response(BODILESS.has(status) ? null : body, {
    status,
    headers: withoutHeaders(headers, FRAMING),
  });
}

/** Sees the handler's answer recorded, and gives the response to send. */
export async function conclude(
  handling: Handling,
  answer: Response,
  outer: HeaderList = [],
): Promise<Response> {
  let reading: BodyStart;
  try {
    reading = await readAnswer(answer, handling);
  } catch (cause) {
    return responseOf(await handling.failed('The handler broke its answer off.', cause), outer);
  }
  const { bytes: body, rest } = reading;
  const response = { status: answer.status, headers: [...answer.headers], body };
  const reply = await concludeWithin(outer, response, (own) => handling.answered(own, !rest));
  if (rest && reply.body === body)
    return new Response(rejoined(body, rest), { status: reply.status, headers: reply.headers });
  rest?.cancel().catch(() => {});
  return responseOf(reply);
}
