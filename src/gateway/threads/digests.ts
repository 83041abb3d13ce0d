import type { Digester } from '../../http/identify.js';
import { MIB } from '../../http/messages.js';
import { isCompressed } from '../../http/whole-request.js';
import type { DigestMethods } from './digest-worker.js';
import { Thread } from './thread.js';

/** A smaller body takes a sixth of a millisecond at most, and the trip to the thread would save little of that. */
const MIN_BYTES = 32 * 1024;
/** The thread works on copies, which the gateway's capacity does not count. Past this, further bodies wait their turn. */
const MAX_COPIED_BYTES = 8 * MIB;

/** Fingerprints large and compressed bodies in a worker thread. One of 10 MiB would stop the event loop for 60 ms. */
export function digesterInThread(): Digester {
  const thread = new Thread<DigestMethods>(new URL('digest-worker.js', import.meta.url));
  const waiting: (() => void)[] = [];
  let copiedBytes = 0;

  function sendWaiting(): void {
    while (waiting.length > 0 && copiedBytes < MAX_COPIED_BYTES) waiting.shift()?.();
  }

  return (whole, ignore) => {
    const { head, bytes, maxBodyBytes } = whole;
    if (bytes.length < MIN_BYTES && !isCompressed(whole)) return undefined;
    return new Promise((resolve) => {
      waiting.push(() => {
        copiedBytes += bytes.length;
        const digesting = thread.call('digest', [{ head, bytes, maxBodyBytes }, ignore]);
        resolve(
          digesting.finally(() => {
            copiedBytes -= bytes.length;
            sendWaiting();
          }),
        );
      });
      sendWaiting();
    });
  };
}
