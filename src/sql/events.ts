import { publish } from '../base/events.js';

export type SqlEvent = { source: 'sql'; table: string; durationMs: number } & (
  | { type: 'insert-once'; result: 'inserted' | 'duplicate' | 'conflict' }
  | {
      type: 'transition';
      result: 'advanced' | 'already-done' | 'illegal-state' | 'stale-version' | 'not-found';
    }
);

/** Runs `work`, and publishes an event with its answer. */
export async function published<Answer extends { type: SqlEvent['result'] }>(
  type: SqlEvent['type'],
  table: string,
  work: () => Promise<Answer>,
): Promise<Answer> {
  const startedAt = performance.now();
  const answer = await work();
  publish({ source: 'sql', type, table, result: answer.type, durationMs: performance.now() - startedAt });
  return answer;
}
