import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decideRetry, METHODS } from '../../src/fetch/index.js';
import { classifyFailure } from '../../src/retry/failures.js';
import { methodProperties } from '../../src/retry/methods.js';

const post = { method: 'POST' };
const keyed = { method: 'POST', key: 'k', honoursKeys: true };
const noAnswer = { stage: 'no-answer' } as const;
const answered = (status, headers = {}) => ({
  stage: 'answered' as const,
  status,
  headers: new Headers(headers),
});

test('safe, idempotent and cacheable are separate properties', () => {
  const having = (property) => Object.keys(METHODS).filter((method) => METHODS[method][property] === true);
  expect(having('safe')).toEqual(['GET', 'HEAD', 'QUERY', 'OPTIONS', 'TRACE', 'PROPFIND']);
  expect(having('idempotent')).toEqual(expect.arrayContaining([...having('safe'), 'PUT', 'DELETE']));
  expect(having('cacheable')).toEqual(['GET', 'HEAD', 'QUERY']);
  for (const method of ['POST', 'PATCH', 'LOCK', 'CONNECT', 'PURGE', 'constructor', '__proto__']) {
    expect(methodProperties(method)).toMatchObject({ safe: false, idempotent: false });
  }
});

test.each([
  [{ method: 'GET' }, true, 'changes nothing'],
  [{ method: 'PUT' }, true, 'PUT is idempotent'],
  [{ method: 'PUT', idempotent: false }, false, 'declared not idempotent'],
  [{ method: 'GET', idempotent: false }, false, 'declared not idempotent'],
  [{ method: 'GET', safe: false }, false, 'not known to be idempotent'],
  [post, false, 'not known to be idempotent'],
  [{ ...post, idempotent: true }, true, 'declared idempotent'],
  [{ ...post, safe: true }, true, 'changes nothing'],
  [{ ...post, key: 'k' }, false, 'not known to honour its key'],
  [{ ...post, honoursKeys: true }, false, 'not known to be idempotent'],
  [keyed, true, 'honours its key'],
  [{ ...keyed, resendable: false }, false, 'cannot be sent again'],
])('with no answer to %j, retry is %s', (request, retry, words) => {
  expect(decideRetry(request, noAnswer)).toMatchObject({
    retry,
    outcome: 'unknown',
    reason: expect.stringContaining(words),
  });
});

test.each([
  [201, {}, 'applied', false, false],
  [303, {}, 'applied', false, false],
  [302, {}, 'unknown', false, false],
  [400, {}, 'not-applied', false, false],
  [307, {}, 'unknown', false, false],
  [401, {}, 'unknown', false, false],
  [401, { 'WWW-Authenticate': 'Bearer' }, 'not-applied', false, false],
  [403, {}, 'unknown', false, false],
  [403, { 'Idempotent-Replayed': 'true' }, 'unknown', false, false],
  [408, {}, 'unknown', false, true],
  [421, {}, 'not-applied', true, true],
  [425, {}, 'not-applied', true, true],
  [429, {}, 'unknown', false, false],
  [429, { 'Retry-After': '1' }, 'not-applied', true, true],
  [499, {}, 'unknown', false, true],
  [502, { 'Proxy-Status': 'lb; error=connection_refused, cdn' }, 'not-applied', true, true],
  [502, { 'Proxy-Status': 'lb, cdn; error=connection_refused' }, 'unknown', false, true],
  [502, { 'Proxy-Status': 'lb; error=connection_terminated' }, 'unknown', false, true],
  [502, { 'Proxy-Status': 'lb; details="error=dns_error"' }, 'unknown', false, true],
  [502, { 'Proxy-Status': '; error=dns_error' }, 'unknown', false, true],
  [500, {}, 'unknown', false, true],
  [501, {}, 'unknown', false, false],
  [503, { 'Retry-After': '1' }, 'unknown', false, true],
  [503, { 'Idempotency-Outcome': 'not-applied' }, 'not-applied', true, true],
  [503, { 'Idempotency-Outcome': 'not-applied, unknown' }, 'unknown', false, true],
  [500, { 'Idempotency-Outcome': 'applied' }, 'applied', false, false],
  [422, { 'Idempotency-Outcome': 'unknown' }, 'unknown', false, false],
  [429, { 'Idempotency-Outcome': 'unknown' }, 'unknown', false, true],
  [500, { 'Idempotent-Replayed': 'true' }, 'unknown', false, false],
  [500, { 'Stripe-Should-Retry': 'false' }, 'unknown', false, false],
  [500, { 'X-Should-Retry': 'true' }, 'unknown', false, true],
  [400, { 'X-Should-Retry': 'true' }, 'not-applied', true, true],
])('%i %j is %s; retried without a key: %s, with one: %s', (status, headers, outcome, bare, withKey) => {
  expect(decideRetry(post, answered(status, headers))).toMatchObject({ outcome, retry: bare });
  expect(decideRetry(keyed, answered(status, headers))).toMatchObject({ outcome, retry: withKey });
});

test('a 409 means "in progress" only for a request with a key, and not once it is recorded', () => {
  expect(decideRetry(post, answered(409))).toMatchObject({ retry: false, outcome: 'not-applied' });
  expect(decideRetry({ ...post, key: 'k' }, answered(409))).toMatchObject({
    retry: false,
    outcome: 'unknown',
  });
  expect(decideRetry(keyed, answered(409))).toMatchObject({ retry: true, outcome: 'unknown' });
  expect(decideRetry(keyed, answered(409, { 'Idempotency-Key': 'k' }))).toMatchObject({
    retry: false,
    outcome: 'not-applied',
  });
});

describe('after an unknown attempt', () => {
  test.each([
    [201, {}, 'applied', false],
    [402, { 'Idempotent-Replayed': 'true' }, 'not-applied', false],
    [402, { 'Idempotency-Key': 'k' }, 'not-applied', false],
    [410, { 'Idempotency-Outcome': 'applied' }, 'applied', false],
    [500, {}, 'unknown', false],
    [402, {}, 'unknown', true],
    [402, { 'Idempotency-Key': 'another' }, 'unknown', true],
    [401, { 'Idempotency-Key': 'k' }, 'unknown', true],
    [409, { 'Idempotency-Key': 'k' }, 'unknown', true],
    [502, { 'Idempotency-Outcome': 'not-applied' }, 'unknown', true],
  ])('%i %j leaves the call %s', (status, headers, outcome, misleading) => {
    expect(decideRetry(keyed, answered(status, headers), 'unknown')).toMatchObject({ outcome, misleading });
  });

  test('a read has nothing to be in doubt about', () => {
    expect(decideRetry({ method: 'GET' }, answered(404), 'unknown')).toMatchObject({ misleading: false });
  });
});

test('an error code alone proves nothing', () => {
  const refused = Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED' });
  refused.cause = refused;
  expect([false, true, undefined].map((started) => classifyFailure(refused, started).stage)).toEqual([
    'never-sent',
    'no-answer',
    'no-answer',
  ]);
});

test('a write that may have been applied is never resent without a licence, and no outcome is false', () => {
  const maybe = fc.constantFrom(undefined, true, false);
  const request = fc.record({
    method: fc.constantFrom('POST', 'PATCH', 'PUT', 'DELETE', 'LOCK', 'PURGE'),
    idempotent: maybe,
    key: fc.constantFrom(undefined, 'k'),
    honoursKeys: maybe,
    resendable: maybe,
  });
  const advice = fc.record(
    { 'X-Should-Retry': fc.constantFrom('true', 'false'), 'Retry-After': fc.constant('1') },
    { requiredKeys: [] },
  );
  // What an honest server may let a client see when it has done the work, and when it has not.
  const seen = (statuses, outcomes) =>
    fc
      .tuple(
        fc.constantFrom('answered', 'cut-short'),
        fc.constantFrom(...statuses),
        advice,
        fc.constantFrom('', ...outcomes),
      )
      .map(([stage, status, headers, outcome]) => ({
        ...answered(status, { ...headers, 'Idempotency-Outcome': outcome }),
        stage,
      }));
  const vague = [302, 408, 500, 502, 503, 504];
  const ran = fc.oneof(fc.constant(noAnswer), seen([200, 201, 303, ...vague], ['applied', 'unknown']));
  const didNotRun = fc.oneof(
    fc.constantFrom(noAnswer, { stage: 'never-sent' }),
    seen([400, 401, 404, 409, 421, 422, 425, 429, ...vague], ['not-applied', 'unknown']),
  );
  const step = fc.oneof(fc.tuple(fc.constant(true), ran), fc.tuple(fc.constant(false), didNotRun));
  const resent = { licensed: 0, proved: 0 };

  fc.assert(
    fc.property(request, fc.array(step, { minLength: 1, maxLength: 6 }), (facts, steps) => {
      const licensed =
        facts.idempotent ?? ((facts.key && facts.honoursKeys) || ['PUT', 'DELETE'].includes(facts.method));
      let effects = 0;
      let earlier;
      for (const [didRun, end] of steps) {
        effects += Number(didRun);
        const { retry, outcome } = decideRetry(facts, end, earlier);
        if (outcome !== 'unknown') expect(outcome).toBe(effects > 0 ? 'applied' : 'not-applied');
        if (!retry) break;
        expect(facts.resendable).not.toBe(false);
        if (!licensed) expect([effects, outcome]).toEqual([0, 'not-applied']);
        resent[licensed ? 'licensed' : 'proved']++;
        earlier = outcome;
      }
    }),
    { seed: 5, numRuns: 10_000 },
  );
  expect(Math.min(resent.licensed, resent.proved)).toBeGreaterThan(200);
});
