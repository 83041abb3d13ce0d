/** The second layer of the decision: how far did an attempt get? */
import { messageOf } from '../base/errors.js';

export interface Answer {
  status: number;
  /** A `Headers`, or anything else that finds a header by its lower-case name. */
  headers?: { get(name: string): string | null | undefined };
  /** Redirects were followed unseen, so this may answer a GET that took the request's place. */
  redirected?: boolean;
}

export type Failure = { stage: 'never-sent' } | { stage: 'no-answer' };

/** `cut-short` has a status and headers, but lost part of its body. */
export type AttemptEnd = Failure | ({ stage: 'cut-short' | 'answered' } & Answer);

/** Errors nest a few deep. The bound is for one that is its own cause. */
const MAX_CAUSES = 8;

/**
 * What an error proves. `started` is the transport's word on whether it began to write the request, and undefined
 * where it cannot say, as in a browser, or where a redirect may have been followed.
 *
 * Error codes are no proof: `ECONNREFUSED` also follows a request that was delivered and then redirected.
 */
export function classifyFailure(error: unknown, started: boolean | undefined): Failure {
  return { stage: started === false || (started && isRefusedStream(error)) ? 'never-sent' : 'no-answer' };
}

/**
 * HTTP/2's promise that a stream was not processed (RFC 9113, section 8.7). This has to read the message: Node gives
 * every reset the same `code`, and undici hides the stream that holds the reason. The text matched is the name of
 * nghttp2's constant. If Node stopped giving it, the attempt would only become unknown.
 */
function isRefusedStream(error: unknown): boolean {
  return causesOf(error).some(
    (each) =>
      'code' in each &&
      each.code === 'ERR_HTTP2_STREAM_ERROR' &&
      messageOf(each).endsWith('NGHTTP2_REFUSED_STREAM'),
  );
}

/** An error, its cause, and so on. Stripe's SDK calls the cause `detail`. */
export function causesOf(error: unknown): object[] {
  const chain: object[] = [];
  for (
    let each = error;
    each && typeof each === 'object' && chain.length < MAX_CAUSES;
    each = (each as Error).cause ?? (each as { detail?: unknown }).detail
  ) {
    chain.push(each);
  }
  return chain;
}
