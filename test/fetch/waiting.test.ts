import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { createFetch, outcomeOf, reportOf } from '../../src/fetch/index.js';
import { created, startApi } from '../support/api.js';
import { BRIEF_MS } from '../support/client.js';
import { failureOf, hang, keyedFetch, order, quickFetch, scripted, status } from './scripted.js';

describe('Retry-After', () => {
  test.each(['3600', '99999999999', 'Fri, 01 Jan 2100 00:00:00 GMT'])(
    'of %s, beyond the deadline, ends the call and is shown',
    async (value) => {
      const api = await scripted(status(429, { 'Retry-After': value }));
      const response = await createFetch()(api.url, order);
      expect(reportOf(response)).toMatchObject({
        outcome: 'not-applied',
        attempts: 1,
        reason: expect.stringContaining('Retry-After asks for'),
      });
      expect(reportOf(response).retryAfterMs).toBeGreaterThanOrEqual(3_600_000);
    },
  );

  test('given to many callers spreads them out, with none early', async () => {
    const refusedAt = new Map();
    const waits = [];
    const api = await startApi((response, number, { url }) => {
      if (refusedAt.has(url)) return created(response, waits.push(performance.now() - refusedAt.get(url)));
      refusedAt.set(url, performance.now());
      return status(429, { 'Retry-After': 1 })(response, number);
    });
    const planned = [];
    const fetch = createFetch({ onEvent: ({ retryInMs }) => retryInMs && planned.push(retryInMs) });
    await Promise.all(Array.from({ length: 50 }, (_, n) => fetch(`${api.url}/${n}`, order)));
    expect(waits).toHaveLength(50);
    expect(Math.min(...waits)).toBeGreaterThanOrEqual(1000);
    expect(Math.max(...planned) - Math.min(...planned)).toBeGreaterThan(250);
  });

  test("on a redirect is waited out, apart from the attempt's timeout", async () => {
    const times = [];
    const api = await startApi((response, number) =>
      times.push(performance.now()) === 1
        ? status(307, { Location: '/next', 'Retry-After': BRIEF_MS / 1000 })(response)
        : created(response, number),
    );
    expect(outcomeOf(await createFetch({ timeout: BRIEF_MS - 50 })(api.url, order))).toBe('applied');
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(BRIEF_MS);
  });

  test('on a redirect, beyond the deadline, ends the call', async () => {
    const api = await scripted(status(307, { Location: '/next', 'Retry-After': 3600 }));
    expect(await failureOf(createFetch()(api.url, order))).toMatchObject({
      retryAfterMs: 3_600_000,
      attempts: 1,
    });
    expect(api.effects).toHaveLength(1);
  });
});

test('an attempt that times out is hung up on, and retried only with a licence', async () => {
  const closed = [];
  const api = await startApi((response, number, { headers }) =>
    Number(headers['retrysafe-attempt']) > 1
      ? created(response, number)
      : closed.push(once(response, 'close')),
  );
  const error = await failureOf(quickFetch({ timeout: BRIEF_MS })(api.url, order));
  expect(error).toMatchObject({ outcome: 'unknown', attempts: 1, cause: { name: 'TimeoutError' } });
  const fetch = keyedFetch({ timeout: BRIEF_MS });
  for (let call = 0; call < 2; call++) expect(outcomeOf(await fetch(api.url, order))).toBe('applied');
  expect(await Promise.all(closed)).toHaveLength(3);
});

test('the deadline cuts an attempt short', async () => {
  const api = await startApi(hang);
  const error = await failureOf(keyedFetch({ deadline: BRIEF_MS, timeout: '1h' })(api.url, order));
  expect(error).toMatchObject({
    outcome: 'unknown',
    attempts: 1,
    reason: expect.stringContaining('deadline'),
  });
});

describe('an abort', () => {
  const patient = { deadline: '1h' };

  test('before the call sends nothing', async () => {
    const api = await startApi();
    const error = await failureOf(createFetch()(api.url, { ...order, signal: AbortSignal.abort('enough') }));
    expect(error).toMatchObject({ name: 'AbortError', outcome: 'not-applied', attempts: 0, cause: 'enough' });
    expect(api.effects).toEqual([]);
  });

  test.each([
    [429, 'not-applied'],
    [503, 'unknown'],
  ])('ends the wait after a %i at once, as %s', async (code, outcome) => {
    const api = await scripted(status(code, { 'Retry-After': 600 }));
    const abort = new AbortController();
    const fetch = keyedFetch({ ...patient, onEvent: () => setImmediate(() => abort.abort()) });
    const error = await failureOf(fetch(new Request(api.url, { ...order, signal: abort.signal })));
    expect(error).toMatchObject({ name: 'AbortError', outcome, attempts: 1 });
  });

  test('in flight is unknown, and is not retried', async () => {
    const abort = new AbortController();
    const api = await scripted(() => abort.abort(new DOMException('Too slow', 'TimeoutError')));
    const error = await failureOf(keyedFetch(patient)(api.url, { ...order, signal: abort.signal }));
    expect(error).toMatchObject({ name: 'TimeoutError', outcome: 'unknown', attempts: 1 });
  });

  test('still reaches a body that is being read', async () => {
    const api = await startApi((response) =>
      response.writeHead(200, { 'Content-Type': 'text/event-stream' }).write('data: 1\n\n'),
    );
    const fetch = createFetch(patient);
    for (let call = 0; call < 2; call++) {
      const abort = new AbortController();
      const reader = (await fetch(api.url, { signal: abort.signal })).body.getReader();
      expect(Buffer.from((await reader.read()).value).toString()).toBe('data: 1\n\n');
      abort.abort();
      await expect(reader.read()).rejects.toMatchObject({ name: 'AbortError' });
    }
  });
});

test.each([
  ['of unstated length', {}, 10],
  ['that is long', { 'Content-Length': 2 ** 30 }, 10],
  ['that outgrows what is held', {}, 2 ** 21],
])('an unfinished body %s is handed over as a stream', async (_, headers, bytes) => {
  const api = await startApi((response) => response.writeHead(200, headers).write(Buffer.alloc(bytes)));
  const reader = (
    await createFetch({ attempts: 1, deadline: '1h', timeout: '1h' })(api.url)
  ).body.getReader();
  expect((await reader.read()).done).toBe(false);
  await reader.cancel();
});

test('a held body that is longer than the buffers arrives whole', async () => {
  const api = await startApi(status(200, { 'Content-Length': 900_000 }, Buffer.alloc(900_000)));
  expect((await (await createFetch()(api.url)).arrayBuffer()).byteLength).toBe(900_000);
});

test('a discarded response frees its socket', async () => {
  const closed = [];
  const endless = (response) => {
    closed.push(once(response, 'close'));
    response.writeHead(503, { 'Content-Length': 2 ** 30 }).write('busy');
  };
  const api = await scripted(endless, endless);
  // Held here, or the garbage collector would free them in the end.
  const responses = [];
  const keeping = async (...given) => responses[responses.push(await fetch(...given)) - 1];
  expect((await quickFetch({ fetch: keeping })(api.url)).status).toBe(201);
  expect(await Promise.all(closed)).toHaveLength(2);
});

describe('against a server that always answers 503', () => {
  test.each([
    [1, keyedFetch],
    [50, () => createFetch({ idempotencyKeys: true })],
  ])('1,000 calls from %i callers make under 1,300 requests', async (callers, client) => {
    const [api, healthy] = [await startApi(status(503)), await scripted(status(503))];
    const fetch = client();
    let calls = 0;
    const caller = async () => {
      while (calls++ < 1000) expect((await fetch(api.url, order)).status).toBe(503);
    };
    await Promise.all(Array.from({ length: callers }, caller));
    expect(api.effects.length).toBeGreaterThan(1100);
    expect(api.effects.length).toBeLessThan(1300);
    expect((await fetch(healthy.url, order)).status).toBe(201);
  });
});
