import { FetchCall } from './call.js';
import { sendDurably } from './durable.js';
import { type CallOptions, type FetchOptions, settingsOf } from './options.js';
import { conclude } from './report.js';
import { type Resumed, type ResumeOptions, resumeAll } from './resume.js';
import { makeAttempts } from './retrying.js';
import type { Wire } from './wire.js';

export interface RetryingFetch {
  (input: string | URL | Request, init?: RequestInit & CallOptions): Promise<Response>;
  /** With a ledger: takes up the writes that a crash or an outage left unknown. */
  resume(options?: ResumeOptions): Promise<Resumed[]>;
}

/** A `fetch` that retries where that is safe, and says whether a write was applied, not applied or is unknown. */
export function createFetch(options: FetchOptions = {}): RetryingFetch {
  const settings = settingsOf(options);
  const { ledger } = options;
  const replacedFetch = globalThis.fetch;

  async function retryingFetch(
    input: string | URL | Request,
    init?: RequestInit & CallOptions,
  ): Promise<Response> {
    // This client has been made the global `fetch`, and so is handed its own attempts.
    if ((init?.dispatcher as Wire | undefined)?.client === settings) return replacedFetch(input, init);
    const call = new FetchCall(settings, input, init ?? {});
    if (call.encoding) await call.encoding;
    return conclude(
      call,
      await (ledger && call.isWrite ? sendDurably(ledger, call) : makeAttempts(call, 'not-applied')),
    );
  }

  return Object.assign(retryingFetch, { resume: (own: ResumeOptions = {}) => resumeAll(settings, own) });
}
