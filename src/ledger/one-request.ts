import { invalid } from '../base/errors.js';

/**
 * On Cloudflare Workers, sockets and timers belong to the request that made them, and die with it. A ledger that the
 * next request used would hang. There, this returns a function that throws in any request but the first to call it.
 */
export function confineToOneRequest(): (() => void) | undefined {
  const { navigator } = globalThis as { navigator?: { userAgent?: string } };
  if (navigator?.userAgent !== 'Cloudflare-Workers') return undefined;
  let firstRequestsBody: Response | undefined;
  return () => {
    try {
      // A body belongs to its request too, and the runtime says so at once.
      firstRequestsBody = (firstRequestsBody ?? new Response('.')).clone();
    } catch (cause) {
      throw invalid(
        'This ledger belongs to an earlier request. Cloudflare Workers share no sockets or timers between requests, so make the pool and the ledger inside the handler.',
        { cause },
      );
    }
  };
}
