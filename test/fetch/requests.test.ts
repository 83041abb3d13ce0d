import { AsyncLocalStorage } from 'node:async_hooks';
import { Readable } from 'node:stream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createFetch, outcomeOf, reportOf } from '../../src/fetch/index.js';
import { BLOCKED_PORTS } from '../../src/fetch/url.js';
import { startApi } from '../support/api.js';
import {
  failureOf,
  keyedFetch,
  order,
  quickFetch,
  reset,
  scripted,
  sent,
  status,
  streamOf,
} from './scripted.js';

function form() {
  const data = new FormData();
  data.set('note', 'pay é');
  data.set('file', new Blob([new Uint8Array([0, 255, 13, 10])]), 'a.bin');
  return data;
}

const bytes = (text) => new TextEncoder().encode(text);

describe.each([
  ['in init', (url, body) => [url, { method: 'POST', body }]],
  ['in a Request', (url, body) => [new Request(url, { method: 'POST', body })]],
])('a body %s', (_, argumentsFor) => {
  test.each([
    ['text', () => 'pay é'],
    ['empty text', () => ''],
    ['text with half a surrogate pair', () => 'pay \ud83d'],
    ['a view of bytes', () => bytes('..pay..').subarray(2, 5)],
    ['a Buffer', () => Buffer.from('pay')],
    ['an ArrayBuffer', () => bytes('pay').buffer],
    ['a Blob with a byte order mark', () => new Blob(['\ufeffpay'], { type: 'text/csv' })],
    ['a Blob', () => new Blob(['pay'], { type: 'text/csv' })],
    ['URLSearchParams', () => new URLSearchParams({ note: 'pay é' })],
    ['FormData', form],
  ])('that is %s goes out as fetch would send it, the same on every attempt', async (_, make) => {
    const api = await scripted(reset, status(503));
    const body = make();
    const call = keyedFetch()(...argumentsFor(api.url, body));
    body.fill?.(0);
    body.append?.('late', 'change');
    const { key } = reportOf(await call);
    await fetch(...argumentsFor(api.url, make()));

    const wire = api.effects.map(
      (effect) => `${effect.headers['content-type']}\n${effect.body.toString('latin1')}`,
    );
    expect(wire.slice(1, 3)).toEqual([wire[0], wire[0]]);
    const anyBoundary = (text) => text.replaceAll(/formdata-undici-\d+/g, '');
    expect(anyBoundary(wire[0])).toBe(anyBoundary(wire[3]));
    expect(sent(api, 'idempotency-key')).toEqual([key, key, key, undefined]);
    expect(sent(api, 'retrysafe-attempt')).toEqual(['1', '2', '3', undefined]);
  });
});

test.each([
  ['a web stream', (url) => [url, { method: 'PUT', body: streamOf('pay'), duplex: 'half' }]],
  [
    'a Node stream',
    (url) => [url, { method: 'PUT', body: Readable.from([Buffer.from('pay')]), duplex: 'half' }],
  ],
  [
    "a Request's stream",
    (url) => [new Request(url, { method: 'PUT', body: streamOf('pay'), duplex: 'half' })],
  ],
])('%s is sent whole, once', async (_, argumentsFor) => {
  const api = await scripted(reset);
  const error = await failureOf(keyedFetch()(...argumentsFor(api.url)));
  expect(error).toMatchObject({
    outcome: 'unknown',
    reason: expect.stringContaining('cannot be sent again'),
  });
  expect(api.effects.map(({ body }) => String(body))).toEqual(['pay']);
});

test('what a wrapper of the global fetch makes of the body is what is sent', async () => {
  const api = await startApi();
  const send = globalThis.fetch;
  vi.stubGlobal('fetch', (url, init) => send(url, { ...init, body: `${init.body} signed` }));
  onTestFinished(() => void vi.unstubAllGlobals());
  await quickFetch()(api.url, { method: 'POST', body: 'pay' });
  expect(api.effects.map(({ body }) => String(body))).toEqual(['pay signed']);
});

test.each([
  ['a Request', (url) => new Request(url, { method: 'DELETE' }), 'DELETE '],
  ['a Request with a body', (url) => new Request(url, order), `POST ${order.body}`],
  [
    'an object with getters',
    () =>
      new (class {
        get method() {
          return 'DELETE';
        }
      })(),
    'DELETE ',
  ],
])('%s as the init is sent as it says, and not as a GET', async (_, initFor, request) => {
  const api = await startApi();
  await quickFetch()(api.url, initFor(api.url));
  expect(api.effects.map(({ method, body }) => `${method} ${body}`)).toEqual([request]);
});

describe('keys', () => {
  test("are new for each write, absent on reads, and the caller's where given", async () => {
    const api = await startApi();
    const fetch = keyedFetch();
    const init = Object.freeze({ method: 'POST', headers: new Headers() });
    for (const own of [
      init,
      init,
      {},
      { ...init, safe: true },
      { ...init, idempotencyKey: 'a' },
      { ...init, headers: { 'idempotency-KEY': 'b' } },
    ]) {
      await fetch(api.url, own);
    }
    const [first, second, ...rest] = sent(api, 'idempotency-key');
    expect(first).not.toBe(second);
    expect(rest).toEqual([undefined, undefined, 'a', 'b']);
  });

  test('go in the header that is named, to the origins that are named', async () => {
    const [api, other] = [await scripted(reset), await scripted(reset)];
    const fetch = quickFetch({
      idempotencyKeys: { header: 'PayPal-Request-Id', origins: [`${api.url}/v1`] },
    });
    const { key } = reportOf(await fetch(api.url, order));
    expect(sent(api, 'paypal-request-id')).toEqual([key, key]);
    await failureOf(fetch(other.url, order));
    expect(sent(other, 'paypal-request-id')).toEqual([undefined]);
  });

  test("are not trusted past the API's window within one call", async () => {
    const api = await scripted(status(503, { 'Retry-After': 3 }));
    expect((await quickFetch({ idempotencyKeys: { window: '2s' } })(api.url, order)).status).toBe(503);
  });
});

test.each([
  [{ idempotencyKey: '' }, 'is empty'],
  [{ idempotencyKey: 42 }, 'must be text'],
  [{ idempotency_key: 'a' }, 'goes in "idempotencyKey"'],
  [{ idempotencykey: 'a' }, 'goes in "idempotencyKey"'],
  [{ idempotencyKey: 'a ' }, 'space'],
  [{ idempotencyKey: 'a\r\nX: y' }, 'printable ASCII'],
  [{ headers: { 'Idempotency-Key': undefined } }, 'unset variable'],
  [{ idempotencyKey: 'a', headers: { 'Idempotency-Key': 'b' } }, 'differ'],
  [{ idempotent: 'false' }, 'must be true or false'],
  [{ headers: { 'X-Note': 'a\r\nX: y' } }, 'invalid header value'],
  [{ attempts: 0 }, 'attempts must be'],
  [{ method: 'GET' }, 'cannot have body'],
  [{ redirect: 'sideways' }, 'sideways'],
])('a call with %j is refused, and nothing is sent', async (init, message) => {
  const api = await startApi();
  const events = [];
  await expect(
    keyedFetch({ onEvent: (event) => events.push(event) })(api.url, { ...order, ...init }),
  ).rejects.toThrow(message);
  expect([api.effects, events]).toEqual([[], []]);
});

test.each([
  [{ idempotencyKeys: 'false' }, 'must be true or false'],
  [{ idempotencyKeys: { header: 'a b' } }, 'name of a header'],
  [{ idempotencyKeys: { origins: ['localhost:80'] } }, 'must be a URL'],
  [{ idempotencyKeys: { origin: ['http://127.0.0.1'] } }, 'no option "origin"'],
  [{ idempotencyKeys: { origins: 'http://127.0.0.1' } }, 'must be a list'],
  [{ saveHeaders: 'X-Shop' }, 'must be a list'],
  [{ idempotencyKey: 'order-1' }, 'no option "idempotencyKey"'],
  [{ deadline: '1 minute' }, 'deadline must be'],
  [{ budget: { ratio: -1 } }, 'budget.ratio'],
  [{ ledger: Promise.resolve() }, 'await'],
])('a client with %j is refused', (options, message) => {
  expect(() => createFetch(options)).toThrow(message);
});

test('a stream with no duplex, and a Request that was read, are refused as fetch refuses them', async () => {
  const api = await startApi();
  await expect(quickFetch()(api.url, { method: 'POST', body: streamOf('pay') })).rejects.toThrow(TypeError);
  const request = new Request(api.url, order);
  await request.text();
  await expect(quickFetch()(request)).rejects.toThrow(TypeError);
  expect(api.effects).toEqual([]);
});

test('a URL with credentials is refused without showing them', async () => {
  const api = await startApi();
  const fetch = quickFetch();
  await fetch(api.url);
  const error = await failureOf(fetch(api.url.replace(/\/\/(.*)/, '//$1@$1'), order));
  expect([error.name, error.message, api.effects.length]).toEqual([
    'TypeError',
    expect.not.stringContaining('127'),
    1,
  ]);
});

test.for(['http://127.0.0.1:1', 'localhost:3000/orders'])(
  '%s, which fetch will not use, is not applied, at once',
  async (url) => {
    expect(await failureOf(quickFetch()(url, order))).toMatchObject({ outcome: 'not-applied', attempts: 1 });
  },
);

test('fetch dispatches nothing to any port that the client takes as blocked', async () => {
  const dispatch = vi.fn(() => {
    throw new Error('No network.');
  });
  const post = (port) => failureOf(fetch(`http://127.0.0.1:${port}`, { ...order, dispatcher: { dispatch } }));
  for (const port of [...BLOCKED_PORTS, 8080]) await post(port);
  expect(dispatch.mock.calls).toMatchObject([[{ origin: 'http://127.0.0.1:8080' }, {}]]);
});

test('a write that was redirected to a blocked port is unknown, where a patched fetch hides the wire', async () => {
  const api = await startApi(status(303, { Location: 'http://127.0.0.1:1' }));
  const original = fetch;
  vi.stubGlobal('fetch', (input, init) => original(input, { ...init, dispatcher: undefined }));
  onTestFinished(() => void vi.unstubAllGlobals());
  expect([outcomeOf(await failureOf(quickFetch()(api.url, order))), api.effects.length]).toEqual([
    'unknown',
    1,
  ]);
});

test('three stacked layers of 3 attempts reach the bottom 7 times, not 27', async () => {
  const bottom = await startApi(status(503));
  const served = new AsyncLocalStorage();
  const layer = (next) => {
    const fetch = quickFetch({ attempts: 3, serving: () => served.getStore() });
    return startApi((response, _, { headers }) =>
      served.run(headers, async () => status((await fetch(next.url)).status)(response)),
    );
  };
  const top = await layer(await layer(bottom));
  await quickFetch({ attempts: 3 })(top.url);
  expect(bottom.effects).toHaveLength(7);
});

test('a listener hears each attempt and the outcome, and harms nothing if it fails', async () => {
  const api = await scripted(reset, status(429, { 'Retry-After': 0 }));
  const events = [];
  const onEvent = (event) => {
    if (events.push(event) % 2) throw new Error('broken');
    return Promise.reject(new Error('broken'));
  };
  expect(outcomeOf(await keyedFetch({ onEvent })(`${api.url}/s3cret?token=s3cret`, order))).toBe('applied');
  expect(events).toMatchObject([
    { type: 'attempt', attempt: 1, stage: 'no-answer', outcome: 'unknown', retryInMs: expect.any(Number) },
    { type: 'attempt', attempt: 2, status: 429, outcome: 'unknown' },
    { type: 'attempt', attempt: 3, status: 201, retryInMs: undefined },
    { type: 'outcome', attempts: 3, outcome: 'applied', method: 'POST', origin: api.url },
  ]);
  expect(JSON.stringify(events)).not.toContain('s3cret');
});

test('a client may be made the global fetch, and then be wrapped', async () => {
  const api = await startApi();
  const client = createFetch({ idempotencyKeys: true });
  onTestFinished(() => vi.unstubAllGlobals());
  for (const installed of [client, async (input, init) => client(input, { ...init })]) {
    vi.stubGlobal('fetch', installed);
    expect(outcomeOf(await fetch(api.url, { method: 'POST' }))).toBe('applied');
  }
  expect(api.effects).toHaveLength(2);
});
