import fc from 'fast-check';
import { Agent, buildConnector, MockAgent, RetryAgent } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { applied, createFetch, notApplied, outcomeOf, reportOf, unknown } from '../../src/fetch/index.js';
import { created, freePort, startApi } from '../support/api.js';
import { BRIEF, bearerToken } from '../support/client.js';
import { gate } from '../support/gate.js';
import { charge, testLedger } from '../support/ledger.js';
import {
  cutShort,
  failureOf,
  hang,
  keyedFetch,
  order,
  quickFetch,
  reset,
  scripted,
  sent,
  status,
} from './scripted.js';

const nowhere = async () => `http://127.0.0.1:${await freePort()}`;

describe('a bare refusal, which may have followed the write', () => {
  test.for([401, 403, 429])(
    '%i is unknown, and a POST is not sent again, with a key or without',
    async (code) => {
      for (const fetch of [quickFetch(), keyedFetch()]) {
        const api = await scripted(status(code));
        const response = await fetch(api.url, order);
        expect([response.status, outcomeOf(response), api.effects.length]).toEqual([code, 'unknown', 1]);
      }
    },
  );

  test('a replayed 401 is unknown, although the token has expired since', async () => {
    const api = await scripted(status(401, { 'Idempotent-Replayed': 'true' }));
    expect(
      outcomeOf(await keyedFetch()(api.url, { ...order, headers: { authorization: bearerToken(-1) } })),
    ).toBe('unknown');
  });

  test('a 429 that the caller lists under notApplied is sent again', async () => {
    const api = await scripted(status(429));
    expect((await quickFetch({ notApplied: [429] })(api.url, order)).status).toBe(201);
  });

  test.for(['GET', 'PUT'])('429 is still retried for a %s, which is safe to repeat', async (method) => {
    const api = await scripted(status(429));
    expect((await quickFetch()(api.url, { method })).status).toBe(201);
  });

  test.for([
    [-60, 'not-applied'],
    [60, 'unknown'],
  ])('401 to a token that had %i seconds left is %s', async ([seconds, outcome]) => {
    const api = await scripted(status(401));
    const headers = { authorization: bearerToken(seconds) };
    expect(outcomeOf(await quickFetch()(api.url, { ...order, headers }))).toBe(outcome);
  });
});

describe('a request that never left', () => {
  test('is not applied', async () => {
    const error = await failureOf(quickFetch()(`${await nowhere()}/hook/s3cret?token=s3cret`, order));
    expect(error).toMatchObject({ code: 'NOT_APPLIED', outcome: 'not-applied', attempts: 5 });
    expect(error.message).toMatch(/was not applied.*ECONNREFUSED/);
    expect(error.message).not.toContain('s3cret');
  });

  test('is retried whatever its method', async () => {
    const port = await freePort();
    let starting: ReturnType<typeof startApi>;
    const onEvent = () => (starting ??= startApi(created, port));
    const response = await createFetch({ onEvent, attempts: 10 })(`http://127.0.0.1:${port}`, order);
    expect(reportOf(response).attempts).toBeGreaterThan(1);
    expect((await starting).effects).toHaveLength(1);
  });

  test('is not delivered late once it has been reported not applied', async () => {
    const api = await startApi();
    const [connect, connecting] = [buildConnector({}), gate()];
    const dispatcher = new Agent({
      connections: 1,
      connect: (options, done) => void connecting.opened.then(() => connect(options, done)),
    });
    onTestFinished(() => dispatcher.destroy());
    const fetch = quickFetch();
    await fetch(api.url);
    const error = await failureOf(fetch(api.url, { ...order, dispatcher, timeout: 20, attempts: 2 }));
    expect(error).toMatchObject({ outcome: 'not-applied', attempts: 2 });
    connecting.open();
    await fetch(api.url, { dispatcher });
    expect(api.effects.map(({ method }) => method)).toEqual(['GET', 'GET']);
  });

  test('is told from one that did, on a pool of one connection', async () => {
    const api = await startApi(hang);
    const dispatcher = new Agent({ connections: 1 });
    onTestFinished(() => dispatcher.destroy());
    const abort = new AbortController();
    const calls = Array.from({ length: 8 }, (_, n) =>
      failureOf(quickFetch()(`${api.url}/${n}`, { ...order, dispatcher, signal: abort.signal })),
    );
    await expect.poll(() => api.effects.length).toBe(1);
    abort.abort();
    expect((await Promise.all(calls)).map(outcomeOf)).toEqual(['unknown', ...Array(7).fill('not-applied')]);
    api.answer = created;
    await fetch(`${api.url}/last`, { dispatcher });
    expect(api.effects.map(({ url }) => url)).toEqual(['/0', '/last']);
  });

  test('cannot be proved through a fetch that hides the wire', async () => {
    const blind = quickFetch({ fetch: (url, init) => fetch(url, { ...init, dispatcher: undefined }) });
    expect(await failureOf(blind(await nowhere(), order))).toMatchObject({ outcome: 'unknown', attempts: 1 });
  });

  test('does not free the key of a ledger effect that had done other work', async () => {
    const [{ ledger }, api, down] = await Promise.all([testLedger(), startApi(), nowhere()]);
    const fetch = quickFetch();
    const effect = () => fetch(api.url, order).then(() => fetch(down, order));
    for (let run = 0; run < 2; run++)
      await expect(ledger.run(charge, effect)).rejects.toMatchObject({ outcome: 'unknown' });
    expect(api.effects).toHaveLength(1);
  });
});

describe('a POST that was delivered', () => {
  test.each([
    ['with no key', quickFetch(), {}, 1],
    ['with a key that nobody vouches for', quickFetch(), { idempotencyKey: 'k' }, 1],
    ['with a key', keyedFetch(), {}, 5],
  ])('is unknown when the server then goes away, %s', async (_, fetch, init, attempts) => {
    const api = await scripted((response) => reset(response, api.server.close()));
    const error = await failureOf(fetch(api.url, { ...order, ...init }));
    expect(error).toMatchObject({
      code: 'OUTCOME_UNKNOWN',
      outcome: 'unknown',
      attempts,
      key: sent(api, 'idempotency-key')[0],
    });
    expect(api.effects).toHaveLength(1);
  });

  test.each([
    [401, {}],
    [404, {}],
    [429, {}],
    [502, { 'Idempotency-Outcome': 'not-applied' }],
  ])('and reset is unknown when the retry gets %i', async (code, headers) => {
    const api = await scripted(reset, status(code, headers, 'no'));
    const error = await failureOf(keyedFetch({ attempts: 2 })(api.url, order));
    expect(error).toMatchObject({ outcome: 'unknown', attempts: 2, response: { status: code } });
    expect([await error.response.text(), outcomeOf(error.response)]).toEqual(['no', 'unknown']);
  });

  test('and reset is settled by a recorded refusal', async () => {
    const api = await scripted(reset, status(402, { 'Idempotent-Replayed': 'true' }));
    const response = await keyedFetch()(api.url, order);
    expect([response.status, outcomeOf(response)]).toEqual([402, 'not-applied']);
  });

  test('and answered 500 comes back as it is, marked unknown', async () => {
    const api = await scripted(status(500));
    const response = await quickFetch()(api.url, order);
    expect([response.status, outcomeOf(response), api.effects.length]).toEqual([500, 'unknown', 1]);
  });

  test('is not repeated by a retrying dispatcher underneath', async () => {
    const api = await scripted(reset);
    const dispatcher = new RetryAgent(new Agent(), { methods: ['POST'], minTimeout: 1 });
    onTestFinished(() => dispatcher.destroy());
    expect(await failureOf(quickFetch()(api.url, { method: 'POST', dispatcher }))).toMatchObject({
      outcome: 'unknown',
    });
    expect(api.effects).toHaveLength(1);
  });

  test("is not repeated by a dispatcher that retries unseen, as undici 6's does with text", async () => {
    const api = await scripted(reset);
    const agent = new RetryAgent(new Agent(), { methods: ['POST'], minTimeout: 1 });
    onTestFinished(() => agent.destroy());
    // The stand-in: it hides every start but the first.
    const dispatch = (request, handler) => {
      const name = 'onConnect' in handler ? 'onConnect' : 'onRequestStart';
      const onStart = handler[name].bind(handler);
      handler[name] = (...given) => {
        handler[name] = () => {};
        onStart(...given);
      };
      return agent.dispatch(request, handler);
    };
    const outcome = await quickFetch()(api.url, { ...order, dispatcher: { dispatch } }).then(
      outcomeOf,
      outcomeOf,
    );
    expect([api.effects.length, outcome]).toEqual([1, 'unknown']);
  });
});

test('a DELETE whose retry gets 404 is unknown, while a GET just gets its 404', async () => {
  const api = await scripted(reset, status(404), reset, status(404));
  expect(await failureOf(quickFetch()(api.url, { method: 'DELETE' }))).toMatchObject({ outcome: 'unknown' });
  expect((await quickFetch()(api.url)).status).toBe(404);
});

test("the wire is watched through undici's newer handler interface too", async () => {
  // Stands in for the fetch of undici 8, which needs a later Node.
  const send = (url, { method, body, dispatcher }) =>
    new Promise((resolve, reject) =>
      dispatcher.dispatch(
        { origin: new URL(url).origin, path: '/', method, body },
        {
          onRequestStart: () => {},
          onResponseStart: (_, code) => resolve(new Response('', { status: code })),
          onResponseData: (controller) => controller.pause(),
          onResponseEnd: () => {},
          onResponseError: (_, error) => reject(error),
        },
      ),
    );
  const api = await scripted(
    reset,
    cutShort(201),
    status(201, { 'Content-Length': 500_000 }, Buffer.alloc(500_000)),
  );
  const fetch = quickFetch({ fetch: send });
  expect(await failureOf(fetch(await nowhere(), order))).toMatchObject({ outcome: 'not-applied' });
  expect(await failureOf(fetch(api.url, order))).toMatchObject({ outcome: 'unknown', attempts: 1 });
  expect(reportOf(await fetch(api.url, { ...order, idempotent: true }))).toMatchObject({
    outcome: 'applied',
    attempts: 2,
  });
});

test('a 421 is sent again, on a write too', async () => {
  const api = await scripted(status(421), status(421), status(421));
  expect(outcomeOf(await quickFetch()(api.url, order))).toBe('applied');
});

test("undici's MockAgent can stand in for the network, and match on the body", async () => {
  const [dispatcher, url] = [new MockAgent(), await nowhere()];
  dispatcher.disableNetConnect();
  const orders = () => dispatcher.get(url).intercept({ path: '/', method: 'POST', body: order.body });
  orders().reply(425, '');
  orders().reply(201, 'made');
  expect(await (await quickFetch()(url, { ...order, dispatcher })).text()).toBe('made');
});

describe('an answer that is cut short', () => {
  test.each([{ 'Content-Length': 100 }, {}])('is fetched again with a key, given %j', async (headers) => {
    const api = await scripted(cutShort(201, headers));
    expect(await (await keyedFetch()(api.url, order)).json()).toEqual({ order: 2 });
  });

  test('is applied, and not repeated, without one', async () => {
    const api = await scripted(cutShort(201));
    const response = await quickFetch()(api.url, order);
    expect([response.status, outcomeOf(response), api.effects.length]).toEqual([201, 'applied', 1]);
    await expect(response.text()).rejects.toThrow('terminated');
  });

  test('stays applied whatever the retries get', async () => {
    const api = await scripted(cutShort(201), reset, status(401));
    const response = await keyedFetch()(api.url, order);
    expect([response.status, reportOf(response)]).toMatchObject([201, { outcome: 'applied', attempts: 3 }]);
  });

  test('by a stall is retried after the timeout', async () => {
    const api = await scripted((response) => response.writeHead(200, { 'Content-Length': 100 }).write('{'));
    expect(await (await quickFetch({ timeout: 300 })(api.url)).json()).toHaveProperty('order');
  });
});

describe('a redirected POST', () => {
  test.each([302, 303, 307])(
    'is unknown, and not repeated, when its %i leads to a closed port',
    async (code) => {
      const api = await scripted(status(code, { Location: await nowhere() }));
      const error = await failureOf(quickFetch()(api.url, order));
      expect([error.outcome, error.cause.cause.code, api.effects.length]).toEqual([
        'unknown',
        'ECONNREFUSED',
        1,
      ]);
    },
  );

  test.each([
    [303, 404, 'applied'],
    [303, 429, 'applied'],
    [302, 200, 'unknown'],
    [302, 429, 'unknown'],
    [307, 201, 'applied'],
    [308, 400, 'unknown'],
    [307, 425, 'unknown'],
  ])('by %i to a %i is %s', async (code, last, outcome) => {
    const api = await scripted(status(code, { Location: '/next' }), status(last));
    const response = await quickFetch()(api.url, order);
    expect(response).toMatchObject({ status: last, redirected: true, url: `${api.url}/next` });
    expect([outcomeOf(response), api.effects.length]).toEqual([outcome, 2]);
  });

  test('loses the licence of its key at another origin', async () => {
    const other = await scripted(reset);
    const api = await startApi(status(307, { Location: other.url }));
    expect(await failureOf(keyedFetch()(api.url, order))).toMatchObject({ outcome: 'unknown' });
    expect(other.effects).toHaveLength(1);
  });

  test('is not taken to another origin while an earlier attempt is in doubt', async () => {
    const other = await startApi();
    const api = await scripted(reset, status(307, { Location: other.url }));
    expect(await failureOf(keyedFetch()(api.url, order))).toMatchObject({ outcome: 'unknown', attempts: 2 });
    expect(other.effects).toEqual([]);
  });

  test("takes a Request's body along", async () => {
    const api = await scripted(status(307, { Location: '/next' }));
    await keyedFetch()(new Request(api.url, order));
    expect(api.effects.map(({ body }) => String(body))).toEqual([order.body, order.body]);
  });

  test('keeps its redirect mode', async () => {
    const api = await startApi(status(307, { Location: '/next' }));
    expect((await keyedFetch()(api.url, { ...order, redirect: 'manual' })).status).toBe(307);
    expect(
      await failureOf(keyedFetch()(new Request(api.url, { ...order, redirect: 'error' }))),
    ).toMatchObject({ attempts: 1 });
  });
});

describe('a check', () => {
  test('that finds the write gives its value, and nothing is resent', async () => {
    const api = await scripted(reset);
    const response = await quickFetch()(api.url, {
      ...order,
      check: ({ body }) => applied(JSON.parse(body)),
    });
    expect([await response.json(), outcomeOf(response), api.effects.length]).toEqual([
      { sku: 'A1' },
      'applied',
      1,
    ]);
  });

  test('that proves it not applied lets it be resent, and clears the doubt', async () => {
    const api = await scripted(reset, status(500), status(400));
    const response = await quickFetch({ check: notApplied })(api.url, order);
    expect([response.status, outcomeOf(response)]).toEqual([400, 'not-applied']);
  });

  test.each([
    ['cannot tell', unknown],
    ['throws', () => JSON.parse('{')],
    ['answers false', () => false],
    ['hangs', () => new Promise(() => {})],
  ])('that %s leaves it unknown', async (_, check) => {
    const api = await scripted(reset);
    const error = await failureOf(quickFetch({ check, timeout: BRIEF })(api.url, order));
    expect([error.outcome, error.reason, api.effects.length]).toEqual([
      'unknown',
      expect.stringContaining('check'),
      1,
    ]);
  });
});

test('on real sockets, a write with no licence runs once at most, and its outcome is true', async () => {
  const runs = [
    reset,
    created,
    cutShort(201),
    status(408),
    status(500, { 'X-Should-Retry': 'true' }),
    status(503, { 'Retry-After': 0 }),
    status(303, { Location: '/seen' }),
  ];
  const refuses = [
    reset,
    status(400),
    status(421),
    status(425),
    status(429),
    status(503),
    status(503, { 'Idempotency-Outcome': 'not-applied' }),
  ];
  const step = fc.oneof(
    fc.tuple(fc.constant(1), fc.constantFrom(...runs)),
    fc.tuple(fc.constant(0), fc.constantFrom(...refuses)),
  );
  const api = await startApi();
  await fc.assert(
    fc.asyncProperty(
      fc.array(step, { maxLength: 5 }),
      fc.boolean(),
      fc.boolean(),
      async (steps, hasKey, hasCheck) => {
        let [effects, turn] = [0, 0];
        api.answer = (response, number, { method }) => {
          if (method === 'GET') return status(429)(response);
          const [effect, answer] = steps[turn++] ?? [1, created];
          effects += effect;
          return answer(response, number);
        };
        const check = hasCheck ? () => (effects ? applied() : notApplied()) : undefined;
        const outcome = await quickFetch({ check })(api.url, {
          ...order,
          idempotencyKey: hasKey ? 'k' : undefined,
        }).then(outcomeOf, outcomeOf);
        expect(effects).toBeLessThanOrEqual(1);
        expect(['unknown', effects ? 'applied' : 'not-applied']).toContain(outcome);
      },
    ),
    { seed: 5, numRuns: 300 },
  );
});

test('a write that is said not to be idempotent is not repeated, though the client has keys', async () => {
  const api = await scripted(reset);
  const error = await failureOf(keyedFetch()(api.url, { ...order, idempotent: false }));
  expect(error).toMatchObject({ outcome: 'unknown', attempts: 1 });
  expect(error.message).toMatch(/declared not idempotent.*Look it up/);
  expect(api.effects).toHaveLength(1);
});
