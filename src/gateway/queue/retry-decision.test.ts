import { expect, test } from 'vitest';
import { problem } from '../../http/problems.js';
import { DEFAULT_QUEUE } from './options.js';
import { decideRetry } from './retry-decision.js';

const NOW = { nowMs: 5000, lastSuccessMs: 0, random: 0 };
const response = (status, headers = {}) => ({
  status,
  headers: Object.entries(headers),
  body: Buffer.alloc(0),
});
const failure = (status, headers) => {
  const answer = response(status, { 'Idempotency-Outcome': 'not-applied', ...headers });
  return { reply: answer, answer, wasSent: true };
};
const decide = (tried, progress = {}, now = NOW) => decideRetry(tried, progress, DEFAULT_QUEUE, now);

test.for([
  ['delivered', { reply: response(204) }],
  ['delivered', { reply: problem('result-not-kept') }],
  [
    'delivered',
    { reply: response(400, { 'Idempotent-Replayed': 'true', 'Idempotency-Outcome': 'unknown' }) },
  ],
  ['failed', failure(200)],
  ['failed', { reply: problem('in-progress') }],
  ['outage', { reply: problem('unavailable') }],
  ['outage', failure(502, { 'Proxy-Status': 'edge; error=connection_refused' })],
])('a try counts as %s (%#)', ([type, tried]) => {
  expect(decide(tried).type).toBe(type);
});

test('Retry-After lengthens the pause, up to the longest backoff', () => {
  const pauses = ['0', '90', '999999'].map(
    (seconds) => decide(failure(429, { 'Retry-After': seconds })).inMs,
  );
  expect(pauses).toEqual([500, 90_000, 1_800_000]);
});

test('an event that is unknown is watched, however long, and never parked for it', () => {
  const end = decide({ reply: problem('outcome-unknown'), wasSent: false }, { failures: 29, pauses: 5000 });
  expect(end).toEqual({
    type: 'failed',
    inMs: 30_000,
    progress: { pauses: 5001, error: expect.any(String) },
  });
});

test('by default, an event that keeps failing is parked after about seven hours', () => {
  let [progress, waitedMs] = [{}, 0];
  while (!progress.parked) {
    const end = decide(failure(500), progress, { ...NOW, random: 0.5 });
    progress = end.progress;
    waitedMs += progress.parked ? 0 : end.inMs;
  }
  expect([progress.failures, Math.round(waitedMs / 3_600_000)]).toEqual([30, 7]);
});
