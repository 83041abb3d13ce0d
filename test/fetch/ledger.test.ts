import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { applied, notApplied, outcomeOf, reportOf, unknown } from '../../src/fetch/index.js';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { startApi } from '../support/api.js';
import { startGateway } from '../support/cli.js';
import { all, testLedger, timeOut } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { importReleased } from '../support/released.js';
import { scratch } from '../support/scratch.js';
import {
  cutShort,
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

const named = { ...order, idempotencyKey: 'order-1' };
const as = (token) => ({ ...named, headers: { ...order.headers, Authorization: `Bearer ${token}` } });

describe('after a SIGKILL with the request in flight', () => {
  async function crash(api, url, ...key: string[]) {
    const path = scratch('client.db');
    const held = api.hold();
    const client = launchScript('test/fetch/crashing-client.ts', [url, path, ...key]);
    await held.arrived;
    await client.kill();
    held.release();
    const ledger = await openLedger({ store: sqliteStore(path) });
    onTestFinished(() => ledger.close());
    const files = () =>
      readdirSync(dirname(path)).map((name) => readFileSync(join(dirname(path), name), 'latin1'));
    return { ledger, fetch: keyedFetch({ ledger }), stored: () => files().join() };
  }

  test('resume sends the generated key again, and no credential was ever stored', async () => {
    const api = await startApi();
    const gateway = await startGateway(api.url);
    const { ledger, fetch, stored } = await crash(api, `${gateway.url}/orders?shop=7&api_key=s3cret`);
    await expect.poll(() => all(ledger.list({ state: 'unknown' }))).toHaveLength(1);

    const [refused] = await fetch.resume();
    expect(refused).toMatchObject({
      outcome: 'unknown',
      error: { message: expect.stringContaining('authorization, api_key') },
    });
    const credentials = () => ({ headers: { Authorization: 'Bearer s3cret' }, query: { api_key: 's3cret' } });
    const [{ outcome, response, request }] = await fetch.resume({ credentials });
    expect([outcome, await response.json(), response.headers.get('idempotent-replayed')]).toEqual([
      'applied',
      { order: 1 },
      'true',
    ]);
    expect(sent(api, 'idempotency-key')).toEqual([request.key]);
    expect(await fetch.resume({ credentials })).toEqual([]);
    expect(stored()).toContain('{"sku":"A1"}');
    expect(stored()).not.toContain('s3cret');
  });

  test('the same call waits out the lease, and a 401 does not settle it', async () => {
    const api = await startApi();
    const { fetch } = await crash(api, api.url, 'order-1');
    api.answer = status(401);
    expect(await failureOf(fetch(api.url, as('expired')))).toMatchObject({
      outcome: 'unknown',
      attempts: 1,
      response: { status: 401 },
    });
    api.answer = status(201);
    expect(outcomeOf(await fetch(api.url, as('fresh')))).toBe('applied');
    expect(sent(api, 'idempotency-key')).toEqual(['order-1', 'order-1', 'order-1']);
  });
});

async function setUp(...answers) {
  const [api, { ledger, link }] = await Promise.all([scripted(...answers), testLedger()]);
  return { api, ledger, link, fetch: keyedFetch({ ledger, attempts: 1 }), records: () => all(ledger.list()) };
}

test('a finished write is answered from the ledger, decoded and without cookies', async () => {
  const headers = { 'Content-Encoding': 'gzip', 'Set-Cookie': 'a=b', Location: '/orders/1' };
  const { api, fetch } = await setUp(status(201, headers, gzipSync('made')));
  const responses = await Promise.all([fetch(api.url, named), fetch(api.url, named)]);
  const [again, first] = responses.sort((a, b) => reportOf(a).attempts - reportOf(b).attempts);
  expect([await first.text(), await again.text(), api.effects.length]).toEqual(['made', 'made', 1]);
  expect(['location', 'set-cookie', 'content-encoding'].map((name) => again.headers.get(name))).toEqual([
    '/orders/1',
    null,
    null,
  ]);
  expect(reportOf(again)).toMatchObject({ outcome: 'applied', attempts: 0, key: 'order-1' });
});

test('a key with another body, or with other credentials, gets nothing', async () => {
  const { api, fetch } = await setUp();
  await fetch(api.url, as('ann'));
  for (const init of [{ ...as('ann'), body: '{}' }, as('bob')]) {
    expect(await failureOf(fetch(api.url, init))).toMatchObject({ code: 'KEY_REUSED' });
  }
  expect(api.effects).toHaveLength(1);
});

test('scopes keep accounts apart, and let credentials change', async () => {
  const { api, fetch } = await setUp();
  const orderOf = async (scope, token) =>
    (await (await fetch(api.url, { ...as(token), scope })).json()).order;
  expect([await orderOf('ann', 'a1'), await orderOf('bob', 'b1'), await orderOf('ann', 'a2')]).toEqual([
    1, 2, 1,
  ]);
});

test.for([undefined, null, {}])('the scope %j is refused, for a client and for a call', async (scope) => {
  const { api, ledger, fetch } = await setUp();
  const refusal = { code: 'INVALID_ARGUMENT', message: expect.stringContaining('scope') };
  expect(() => keyedFetch({ ledger, scope })).toThrow(expect.objectContaining(refusal));
  expect(await failureOf(fetch(api.url, { ...named, scope }))).toMatchObject(refusal);
  expect(api.effects).toEqual([]);
});

test.for(['shop', 7, null])(
  'a write that the released client left unknown in the scope %j is resumed',
  async (scope) => {
    const [api, path] = [await scripted(reset), scratch('client.db')];
    const [core, client, sqlite] = await Promise.all(
      ['index.js', 'fetch/index.js', 'stores/sqlite/index.js'].map((name) => importReleased(name)),
    );
    const old = await core.openLedger({ store: sqlite.sqliteStore(path) });
    await failureOf(
      client.createFetch({ idempotencyKeys: true, attempts: 1, ledger: old, scope })(api.url, named),
    );
    await old.close();
    const ledger = await openLedger({ store: sqliteStore(path) });
    onTestFinished(() => ledger.close());
    expect(await keyedFetch({ ledger, scope: 'another' }).resume()).toMatchObject([{ outcome: 'applied' }]);
    expect(sent(api, 'idempotency-key')).toEqual(['order-1', 'order-1']);
  },
);

test('a refusal frees the key, and a read leaves no record', async () => {
  const { api, fetch, records } = await setUp(status(400));
  expect(outcomeOf(await fetch(api.url, named))).toBe('not-applied');
  await fetch(api.url);
  expect(await records()).toEqual([]);
});

test('a recorded refusal settles an earlier doubt for good', async () => {
  const { api, fetch, records } = await setUp(reset, status(402, { 'Idempotent-Replayed': 'true' }));
  await failureOf(fetch(api.url, named));
  for (let call = 0; call < 2; call++) expect(outcomeOf(await fetch(api.url, named))).toBe('not-applied');
  expect([api.effects.length, await records()]).toMatchObject([2, [{ state: 'done' }]]);
});

test('a response that was cut short is applied, and says so later', async () => {
  const { api, fetch } = await setUp(cutShort(201));
  expect(outcomeOf(await fetch(api.url, named))).toBe('applied');
  expect(await failureOf(fetch(api.url, named))).toMatchObject({
    code: 'RESULT_NOT_KEPT',
    outcome: 'applied',
  });
});

test('a form is resumed with its first bytes, though the new call has a new boundary', async () => {
  const { api, fetch } = await setUp(reset);
  const body = new FormData();
  body.set('sku', 'A1');
  const post = () => fetch(api.url, { method: 'POST', body, idempotencyKey: 'order-1' });
  await failureOf(post());
  await post();
  const [first, second] = api.effects.map((effect) => `${effect.headers['content-type']} ${effect.body}`);
  expect(second).toBe(first);
});

test("past the API's window a write stays unknown, and is not resent", async () => {
  const { api, fetch, records } = await setUp(reset);
  await failureOf(fetch(api.url, named));
  vi.setSystemTime(Date.now() + 24 * 3_600_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(await failureOf(fetch(api.url, named))).toMatchObject({
    outcome: 'unknown',
    reason: expect.stringContaining('window'),
  });
  expect(await fetch.resume()).toMatchObject([{ outcome: 'unknown' }]);
  expect([api.effects.length, await records()]).toMatchObject([1, [{ state: 'unknown', attempts: [{}] }]]);
});

test('a key that was sent before the API was known to honour it is no licence', async () => {
  const { api, ledger, fetch } = await setUp(reset);
  await failureOf(quickFetch({ ledger })(api.url, named));
  expect(await failureOf(fetch(api.url, named))).toMatchObject({ outcome: 'unknown', attempts: 0 });
});

test('a key that went to another origin by a redirect is no licence later either', async () => {
  const other = await scripted(reset);
  const { api, fetch } = await setUp();
  api.answer = status(307, { Location: other.url });
  await failureOf(fetch(api.url, named));
  api.answer = status(201);
  expect(await failureOf(fetch(api.url, named))).toMatchObject({ outcome: 'unknown', attempts: 0 });
});

test.each([
  [unknown(), 'unknown', 1],
  [applied({ order: 1 }), 'applied', 1],
  [notApplied(), 'applied', 2],
])(
  'a write with no key, checked as %j, is resumed as %s after %i requests',
  async (verdict, outcome, requests) => {
    const { api, ledger } = await setUp(reset);
    await failureOf(quickFetch({ ledger })(api.url, { method: 'POST', body: 'pay' }));
    expect(await quickFetch({ ledger, check: () => verdict }).resume()).toMatchObject([{ outcome }]);
    expect(sent(api, 'idempotency-key')).toEqual(Array(requests).fill(undefined));
    expect(new Set(sent(api, 'content-type')).size).toBe(1);
  },
);

test("an operator's verdict answers the next call", async () => {
  const { api, ledger, fetch } = await setUp(reset);
  const { operationId } = await failureOf(fetch(api.url, named));
  await ledger.resolve(operationId, applied({ order: 7 }));
  expect(await (await fetch(api.url, named)).json()).toEqual({ order: 7 });
});

test('resume frees a record whose request was never saved', async () => {
  const { ledger, fetch, records } = await setUp();
  await expect(ledger.run({ kind: 'fetch', key: 'k' }, timeOut)).rejects.toThrow('timed out');
  expect([await fetch.resume(), await records()]).toEqual([[], []]);
});

test.each([1, 2])('nothing is sent if write %i to the store fails', async (failing) => {
  const { api, link, fetch } = await setUp();
  const { write } = link;
  let writes = 0;
  link.write = (batch) => (++writes >= failing ? Promise.reject(new Error('down')) : write(batch));
  expect(await failureOf(fetch(api.url, named))).toMatchObject({ code: 'STORE_UNAVAILABLE' });
  expect(api.effects).toEqual([]);
});

test.each([
  ['a stream', () => streamOf('pay'), 'stream'],
  ['a long body', () => Buffer.alloc(512 * 1024 + 1), '524288 at most'],
])('%s is refused, since it cannot be saved', async (_, body, message) => {
  const { api, fetch } = await setUp();
  await expect(fetch(api.url, { ...named, body: body(), duplex: 'half' })).rejects.toThrow(message);
  expect(api.effects).toEqual([]);
});

test('what is stored keeps its form', async () => {
  const { ledger, store } = await testLedger();
  const fetch = keyedFetch({ ledger, fetch: async () => new Response('made', { status: 201 }) });
  await fetch('http://127.0.0.1:8080/orders?shop=7&token=s3cret#top', as('s3cret'));
  const [{ id }] = await all(ledger.list());
  const { scope, saved, result } = await ledger.get(id);
  const [{ fingerprint }] = await store.read([id]);
  const shown = (value) => ({ ...value, body: Buffer.from(value.body).toString() });
  expect({
    id,
    scope,
    fingerprint,
    saved: { ...shown(saved), sentAt: typeof saved.sentAt },
    result: shown(result.value),
  }).toMatchInlineSnapshot(`
    {
      "fingerprint": "7t668pHL0Uoxnb5AEwyAEN",
      "id": "58e5d3d4-be4e-8677-92de-4cea308fedea",
      "result": {
        "body": "made",
        "caller": "b4ccddc9f97f8627702ecb903963e9f8",
        "headers": [
          [
            "content-type",
            "text/plain;charset=UTF-8",
          ],
        ],
        "outcome": "applied",
        "status": 201,
      },
      "saved": {
        "body": "{"sku":"A1"}",
        "headers": [
          [
            "content-type",
            "application/json",
          ],
        ],
        "honoursKeys": true,
        "key": "order-1",
        "method": "POST",
        "sentAt": "number",
        "url": "http://127.0.0.1:8080/orders?shop=7&token=",
        "withheld": {
          "headers": [
            "authorization",
          ],
          "query": [
            "token",
          ],
        },
      },
      "scope": "http://127.0.0.1:8080",
    }
  `);
});

test.for(['assignee', 'author', 'design', 'keyword', 'passenger'])(
  'the query parameter %s is no credential, so another value is another request',
  async (name) => {
    const api = await startApi();
    const ledger = await openLedger({ store: sqliteStore(scratch('client.db')) });
    onTestFinished(() => ledger.close());
    const fetch = keyedFetch({ ledger, scope: 'shop' });
    await fetch(`${api.url}/?${name}=1&accesstoken=old`, named);
    expect(reportOf(await fetch(`${api.url}/?${name}=1&accesstoken=new`, named)).attempts).toBe(0);
    expect(await failureOf(fetch(`${api.url}/?${name}=2&accesstoken=old`, named))).toMatchObject({
      code: 'KEY_REUSED',
    });
  },
);
