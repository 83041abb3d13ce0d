import { isA } from '../base/realms.js';
import type { Answer, AttemptEnd } from '../retry/failures.js';
import { idempotenceOf } from '../retry/idempotence.js';
import type { FetchCall } from './call.js';
import { mayAddHeader } from './headers.js';
import { isBlockedUrl } from './url.js';
import { eitherSignal, pauseFor, retryAfterOf, timedOut } from './waiting.js';
import { copyBody, discard, HELD_BYTES, holdMs } from './whole-body.js';
import { type Dispatcher, Wire } from './wire.js';

export interface AttemptResult {
  end: AttemptEnd;
  response?: Response;
  error?: unknown;
  /** A redirect took the request to another origin, which may not honour its key. */
  leftOrigin: boolean;
  /** The answer is from the target of a 307 or 308, whose sender may have written first. */
  mayHaveWritten?: boolean;
  /** `fetch` refused to send it, and would again. */
  isRefused?: boolean;
}

/** Sends the request once. Rejects only if `fetch` finds the request malformed, such as a GET with a body. */
export async function attempt(call: FetchCall, number: number, isInDoubt: boolean): Promise<AttemptResult> {
  const { settings } = call;
  const { attemptHeader } = settings;
  const send = settings.options.fetch ?? globalThis.fetch;
  if (attemptHeader && mayAddHeader(call.origin)) call.headers.set(attemptHeader, String(number));

  // Each wait below races with this, since neither a queued request nor a user's `fetch` need heed an abort.
  let giveUp: (error: unknown) => void;
  const givenUp = new Promise<never>((_resolve, reject) => (giveUp = reject));
  let timer: ReturnType<typeof setTimeout> | undefined;
  const setTimer = (ms: number, task: () => void): void => {
    clearTimeout(timer);
    if (!wire.cancelled) timer = setTimeout(task, ms);
  };
  const startTimeout = (): void => {
    const ms = Math.min(call.timeoutMs, call.remainingMs);
    setTimer(ms, () => giveUp(timedOut('The attempt', ms)));
  };

  const followRedirect = async (redirect: Answer, follow: () => void): Promise<void> => {
    if (wire.leftOrigin && isInDoubt && idempotenceOf(call.facts) === 'by-key')
      throw new Error('The redirect leads to another origin, which may not know the key.');
    const askedMs = retryAfterOf(redirect);
    if (askedMs) {
      const ms = pauseFor(call, 1, askedMs);
      if (ms === undefined) throw new Error('The redirect asks for a wait that would pass the deadline.');
      await new Promise<void>((resolve) => setTimer(ms, resolve));
      startTimeout();
    }
    follow();
  };

  /** Keeps the response back until its body has arrived, so that one cut short can be retried. */
  const hold = async (response: Response, ms: number): Promise<void> => {
    const { hop } = wire;
    const copy = hop ? undefined : copyBody(response, HELD_BYTES);
    await new Promise<void>((resolve, reject) => {
      if (Number.isFinite(ms)) setTimer(Math.min(ms, call.remainingMs), resolve);
      if (hop) hop.onBody = resolve;
      copy?.chunks.then(() => resolve(), reject);
      givenUp.catch(reject);
    }).finally(copy?.stop);
  };

  const wire = new Wire(
    settings,
    call.isWrite,
    call.init.dispatcher as Dispatcher | undefined,
    (redirect, follow) => {
      followRedirect(redirect, follow).catch(giveUp);
    },
  );
  // Once the wire is known to be in use, it stops the request, at less cost than a signal.
  const controller = send === settings.watchedFetch ? undefined : new AbortController();
  const init = Object.assign({}, call.init);
  init.dispatcher = wire as unknown as RequestInit['dispatcher'];
  init.signal = controller ? eitherSignal(call.signal, controller.signal) : call.signal;

  let sending: Promise<Response> | undefined;
  let response: Response | undefined;
  try {
    startTimeout();
    sending = Promise.resolve(send(call.input, init));
    response = await Promise.race([sending, givenUp]);
    const ms = wire.hop?.body ? 0 : holdMs(response);
    if (ms > 0) await hold(response, ms);
    return answered(call, wire, response, wire.hop?.body === 'cut');
  } catch (error) {
    wire.cancel(isA(error, 'Error') ? error : new Error('The attempt was given up.'));
    controller?.abort(error);
    if (response) return { ...answered(call, wire, response, true), error };
    sending?.then(discard, () => {});
    return unanswered(call, wire, error);
  } finally {
    clearTimeout(timer);
    settings.watchedFetch = wire.hop && send;
  }
}

function answered(call: FetchCall, wire: Wire, response: Response, isCut: boolean): AttemptResult {
  const { hop, replacedBy, leftOrigin, mayHaveWritten } = wire;
  const { status, headers } = replacedBy ?? response;
  const redirected = call.isWrite && !hop && response.redirected;
  const stage = isCut ? 'cut-short' : 'answered';
  return { end: { stage, status, headers, redirected }, response, leftOrigin, mayHaveWritten };
}

function unanswered(call: FetchCall, wire: Wire, error: unknown): AttemptResult {
  const { hop, replacedBy, leftOrigin } = wire;
  // `fetch` rejects on a redirect that it may not or cannot follow. That redirect is still the server's answer.
  if (hop?.redirect) {
    const { status } = replacedBy ?? hop.redirect;
    return { end: { stage: 'answered', status, headers: hop.redirect.headers }, error, leftOrigin };
  }
  // `fetch` rejects with a TypeError for a blocked URL, a malformed request and a broken network alike.
  if (!hop && isA(error, 'Error') && error.name === 'TypeError') {
    if (!call.settings.options.fetch && isBlockedUrl(call.href))
      return { end: { stage: 'never-sent' }, error, leftOrigin, isRefused: true };
    if (!isWellFormed(call)) throw error;
  }
  return { end: wire.classify(error), error, leftOrigin };
}

function isWellFormed({ input, init, facts }: FetchCall): boolean {
  // Sending has used a stream up, so another stands in for it.
  const body =
    !facts.resendable && init.body ? new ReadableStream() : (init.body ?? (facts.resendable ? null : ''));
  try {
    return Boolean(new Request(input, { ...init, body }));
  } catch {
    return false;
  }
}
