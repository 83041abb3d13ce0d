/** Saves a decision, and tells the truth about it when the server goes away meanwhile. */
import { chunksOf } from '../../base/chunks.js';
import { ping, type RequestError } from './connection.js';
import { counted } from './parts.js';
import { ask, type Input, type Output } from './server.js';
import type { Notice } from './status.js';

/** Few enough for one request to end well within its timeout. */
const BATCH_SIZE = 250;
const RESEND_AFTER_MS = 2000;
const MAX_REASONS = 5;

export interface DecisionProgress extends Output<'resolve'> {
  /** How many records are in a request that has not been answered. */
  unsure: number;
  /** Why that request is being sent again. */
  problem?: string;
}

/**
 * Rejects only if nothing was saved. A request that gets no answer is sent again until `signal` aborts. That is safe,
 * since each target names the attempt that was looked into, and the server recognises a decision that it already has.
 */
export async function sendDecision(
  { targets, ...decision }: Input<'resolve'>,
  signal: AbortSignal,
  onProgress: (progress: DecisionProgress) => void,
): Promise<void> {
  // Once a request has left, a failure no longer says whether it arrived.
  const problem = await ping();
  if (problem) throw new Error(`${problem} Your decision was not sent, so nothing was saved.`);
  const report: Output<'resolve'> = { resolved: [], skipped: [] };
  for (const [at, batch] of chunksOf(targets, BATCH_SIZE).entries()) {
    for (let again = false; !signal.aborted; again = true) {
      if (!again) onProgress({ ...report, unsure: batch.length });
      try {
        const { resolved, skipped } = await ask('resolve', { ...decision, targets: batch, again });
        report.resolved.push(...resolved);
        report.skipped.push(...skipped);
        break;
      } catch (failure) {
        const { isRefusal, message } = failure as RequestError;
        if (isRefusal && at === 0 && !again) throw new Error(`${message} Nothing was saved.`);
        onProgress({ ...report, unsure: batch.length, problem: message });
        await new Promise((resolve) => setTimeout(resolve, RESEND_AFTER_MS));
      }
    }
  }
  if (!signal.aborted) onProgress({ ...report, unsure: 0 });
}

/** `total` counts the records that the decision was about, skipped ones included. */
export function noticeOf(
  { resolved, skipped, unsure }: DecisionProgress,
  total: number,
  words: string,
): Notice {
  const unsent = total - resolved.length - skipped.length - unsure;
  const reasons = skipped.slice(0, MAX_REASONS).map(({ reason }) => reason);
  const problems = [
    unsure > 0 &&
      `It is not known whether your decision was saved for ${counted(unsure, 'record')}. Look again once the server answers.`,
    unsent > 0 && `It was not sent for ${counted(unsent, 'record')}.`,
    skipped.length > 0 &&
      `${skipped.length === total ? 'Nothing was changed.' : `Skipped ${skipped.length}.`} ${reasons.join(' ')}${skipped.length > reasons.length ? ' …' : ''}`,
  ];
  return {
    done: resolved.length > 0 ? `Resolved ${counted(resolved.length, 'record')} as ${words}.` : undefined,
    problems: problems.filter((problem) => problem !== false),
  };
}
