/** Learns which endpoints refuse batches, or large ones. They word that refusal in many ways, and some give no reason. */
import type { AttemptReply } from './attempt.js';
import { isRevert } from './judge.js';
import type { RpcServer } from './options.js';

const LIMIT_KEPT_MS = 60_000;

export function batchLimitOf({ batchLimit }: RpcServer): number {
  return batchLimit && performance.now() < batchLimit.until ? batchLimit.size : Number.POSITIVE_INFINITY;
}

export function limitBatches(server: RpcServer, size: number): void {
  const until = performance.now() + LIMIT_KEPT_MS;
  server.batchLimit = { size: Math.min(batchLimitOf(server), size), until };
}

/** Whether the reply says that the batch was at fault. geth does so in one error, under the id of its first call. */
export function refusesBatch({ reply: { end }, responses }: AttemptReply): boolean {
  if (end.stage === 'answered' && end.status === 413) return true;
  return [...responses.values()].some(
    ({ error }) => error && !isRevert(error) && /batch/i.test(error.message),
  );
}
