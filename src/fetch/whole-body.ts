/** A response that was handed over cannot be retried, so a short one is held until its body has arrived. */

export const HELD_BYTES = 1024 * 1024;
/** A body of unstated length may be a feed that never ends. */
const UNSTATED_LENGTH_MS = 500;
const STREAMING_TYPE = /event-?stream|ndjson|jsonl|json-seq|stream\+json|x-mixed-replace|grpc/i;

export function isFeed(response: Response): boolean {
  return STREAMING_TYPE.test(response.headers.get('content-type') ?? '');
}

/** How long to wait for the body: not at all, briefly, or for as long as the attempt may last. */
export function holdMs(response: Response): number {
  if (!response.body || isFeed(response)) return 0;
  const length = response.headers.get('content-length');
  if (length === null) return UNSTATED_LENGTH_MS;
  return Number(length) <= HELD_BYTES ? Number.POSITIVE_INFINITY : 0;
}

export interface BodyCopy {
  /** Undefined if the body is over the limit, or was stopped. Rejects if it was cut short. */
  chunks: Promise<Uint8Array[] | undefined>;
  stop: () => void;
}

/** Some releases of Node cancel a response's body when its clone is collected, so each clone is kept alive with it. */
const clones = new WeakMap<ReadableStream, Response>();

/** Reads a copy of the body, and leaves the response unread. */
export function copyBody(response: Response, maxBytes: number): BodyCopy {
  const clone = response.clone();
  if (response.body) clones.set(response.body, clone);
  const reader = (clone.body as ReadableStream<Uint8Array> | null)?.getReader();
  let isStopped = false;
  const stop = (): void => {
    isStopped = true;
    reader?.cancel().catch(() => {});
  };
  const read = async (): Promise<Uint8Array[] | undefined> => {
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) {
      chunks.push(next.value);
      bytes += next.value.length;
      if (bytes > maxBytes) stop();
    }
    return isStopped ? undefined : chunks;
  };
  return { chunks: read(), stop };
}

/** Frees the socket of a response that nobody will read. */
export function discard(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {});
}
