import { bufferOf } from '../../base/bytes.js';
import { MAX_RESPONSE_BYTES } from '../../http/messages.js';
import { joined } from '../../http/node-io.js';
import { BodyUnseen } from '../core/guard.js';
import type { Handling } from '../core/handling.js';
import { unstreamedBody, untouchedBody } from './node-server.js';

type Reader = ReadableStreamDefaultReader<Uint8Array>;

/** A whole body; or its start, which is over the limit, and a reader of the `rest`. */
export interface BodyStart {
  bytes: Buffer;
  rest?: Reader;
}

/** Some releases of Node cancel a request's body when its clone is collected, so the clone lives as long. */
const clones = new WeakMap<Request, Request>();

/** The bytes of a request that can still be read afterwards, or undefined if they are over the limit. */
export async function bodyOf(request: Request, maxBytes: number): Promise<Buffer | undefined> {
  if (Number(request.headers.get('content-length')) > maxBytes) return undefined;
  if (request.bodyUsed) throw new BodyUnseen();
  const untouched = untouchedBody(request, maxBytes);
  if (untouched) return untouched;
  if (request.body?.locked) throw new BodyUnseen();
  const clone = request.clone();
  clones.set(request, clone);
  const { bytes, rest } = await readWithinLimit(clone.body?.getReader(), maxBytes);
  return rest ? undefined : bytes;
}

/** Rejects if the handler breaks its answer off, or if `handling` gives up on it. */
export function readAnswer(answer: Response, handling: Handling): Promise<BodyStart> | BodyStart {
  const bytes = unstreamedBody(answer);
  if (bytes && bytes.length <= MAX_RESPONSE_BYTES) return { bytes };
  const reader = answer.body?.getReader();
  return new Promise((resolve, reject) => {
    readWithinLimit(reader, MAX_RESPONSE_BYTES).then(resolve, reject);
    handling.cutShort = () => {
      reject(new Error('The answer did not end, and its client has gone.'));
      reader?.cancel().catch(() => {});
    };
  });
}

async function readWithinLimit(reader: Reader | undefined, maxBytes: number): Promise<BodyStart> {
  const chunks: Buffer[] = [];
  for (let length = 0; length <= maxBytes; ) {
    const chunk = (await reader?.read())?.value;
    if (chunk === undefined) return { bytes: joined(chunks) };
    // Node's servers take strings too.
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : bufferOf(chunk);
    chunks.push(bytes);
    length += bytes.length;
  }
  return { bytes: joined(chunks), rest: reader };
}

export function rejoined(start: Uint8Array, rest: Reader): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start: (controller) => controller.enqueue(start),
    async pull(controller) {
      const { done, value } = await rest.read();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => rest.cancel(reason),
  });
}
