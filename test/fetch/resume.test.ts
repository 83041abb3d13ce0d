import { describe, expect, test } from 'vitest';
import { applied, notApplied, outcomeOf } from '../../src/fetch/index.js';
import { freePort, startApi } from '../support/api.js';
import { all, testLedger } from '../support/ledger.js';
import { failureOf, keyedFetch, order, quickFetch, reset, scripted, status } from './scripted.js';

/** One document, at an API that obeys `If-Match`. `lose` drops the next request, or the next answer. */
async function startDocument() {
  const document = { url: '', writes: [], lose: undefined };
  const api = await startApi((response, _, { method, headers, body }) => {
    const { lose, writes } = document;
    document.lose = undefined;
    if (lose === 'request') return reset(response);
    if (![undefined, '*', `"${writes.length}"`].includes(headers['if-match'])) return status(412)(response);
    writes.push(`${method} ${body}`.trim());
    return lose === 'answer' ? reset(response) : status(204)(response);
  });
  document.url = api.url;
  return document;
}

async function leaveUnknown(client, init, lose, options = {}) {
  const [document, { ledger, link }] = await Promise.all([startDocument(), testLedger()]);
  document.lose = lose;
  await failureOf(client({ ledger, attempts: 1 })(document.url, init));
  const states = async () => (await all(ledger.list({ kind: 'fetch' }))).map(({ state }) => state);
  return { document, link, states, fetch: client({ ledger, ...options }) };
}

const put = { method: 'PUT', body: 'old' };
const writeAnew = (document) => fetch(document.url, { method: 'PUT', body: 'new' });

describe("another writer's later write", () => {
  test.each([
    ['a PUT', quickFetch, put, 'answer', ['PUT old']],
    ['a DELETE', quickFetch, { method: 'DELETE' }, 'answer', ['DELETE']],
    ['a PUT that is declared idempotent', quickFetch, { ...put, idempotent: true }, 'answer', ['PUT old']],
    ['a PUT with If-Match: *', quickFetch, { ...put, headers: { 'If-Match': '*' } }, 'answer', ['PUT old']],
    ['a PUT with an entity tag', quickFetch, { ...put, headers: { 'If-Match': '"0"' } }, 'request', []],
    ['a PUT whose key the API never saw', keyedFetch, put, 'request', []],
    ['a PATCH whose key the API never saw', keyedFetch, { ...put, method: 'PATCH' }, 'request', []],
  ])('is not undone by resuming %s', async (_, client, init, lose, earlier) => {
    const { document, fetch, states } = await leaveUnknown(client, init, lose);
    await writeAnew(document);
    const resumed = await fetch.resume();
    expect(document.writes).toEqual([...earlier, 'PUT new']);
    expect([resumed, await states()]).toMatchObject([[{ outcome: 'unknown' }], ['unknown']]);
  });

  test.each([
    [applied(), 'answer', ['PUT old'], ['done']],
    [notApplied(), 'request', [], []],
  ])('stands when a check says %j, which settles the record', async (verdict, lose, earlier, left) => {
    const { document, fetch, states } = await leaveUnknown(quickFetch, put, lose, { check: () => verdict });
    await writeAnew(document);
    const resumed = await fetch.resume();
    expect(document.writes).toEqual([...earlier, 'PUT new']);
    expect([resumed, await states()]).toMatchObject([[{ outcome: verdict.outcome }], left]);
  });
});

describe('a PUT that never arrived is sent', () => {
  test('by resume if it has an entity tag', async () => {
    const init = { ...put, headers: { 'If-Match': '"0"' } };
    const { document, fetch } = await leaveUnknown(quickFetch, init, 'request');
    expect([await fetch.resume(), document.writes]).toMatchObject([[{ outcome: 'applied' }], ['PUT old']]);
  });

  test('by resume only once isLatest says true', async () => {
    const { document, fetch } = await leaveUnknown(quickFetch, put, 'request');
    for (const answer of [false, undefined, 'false']) await fetch.resume({ isLatest: async () => answer });
    expect(document.writes).toEqual([]);
    await fetch.resume({ isLatest: async ({ url }) => url.startsWith(document.url) });
    expect(document.writes).toEqual(['PUT old']);
  });

  test("by the caller's own call with the same key", async () => {
    const init = { ...put, idempotencyKey: 'edit-1' };
    const { document, fetch } = await leaveUnknown(quickFetch, init, 'request');
    await fetch(document.url, init);
    expect(document.writes).toEqual(['PUT old']);
  });
});

test('writes are resumed oldest first', async () => {
  const [document, { ledger }] = await Promise.all([startDocument(), testLedger()]);
  const fetch = keyedFetch({ ledger, attempts: 1 });
  const bodies = [...'abcdef'];
  for (const body of bodies) {
    document.lose = 'request';
    const { operationId } = await failureOf(fetch(document.url, { method: 'POST', body }));
    const { createdAt } = await ledger.get(operationId);
    await expect.poll(() => Date.now()).toBeGreaterThan(createdAt.getTime() + 1);
  }
  await fetch.resume();
  expect(document.writes).toEqual(bodies.map((body) => `POST ${body}`));
});

test('a write that resume has called not applied is not sent by the next resume', async () => {
  const [api, { ledger }] = await Promise.all([scripted(reset, status(429)), testLedger()]);
  await failureOf(quickFetch({ ledger })(api.url, order));
  const fetch = quickFetch({ ledger, attempts: 1, check: () => notApplied() });
  expect(await fetch.resume()).toMatchObject([{ outcome: 'not-applied' }]);
  await fetch.resume();
  expect(api.effects).toHaveLength(2);
});

test('a write whose record cannot be freed stays unknown, whatever its check proved', async () => {
  const check = () => {
    link.write = () => Promise.reject(new Error('down'));
    return notApplied();
  };
  const { fetch, link } = await leaveUnknown(quickFetch, put, 'request', { check });
  const { write } = link;
  expect(await fetch.resume()).toMatchObject([{ outcome: 'unknown' }]);
  link.write = write;
});

describe('a first call that the API refuses', () => {
  const named = { ...order, idempotencyKey: 'order-1' };
  const outcomeOfCall = (call) => call.then(outcomeOf, outcomeOf);

  test('is unknown if its lease ran out and another process has sent the write', async () => {
    const { ledger, another, clock } = await testLedger();
    const other = keyedFetch({ ledger: await another() });
    const api = await scripted(async (response) => {
      clock.aheadMs = 60_000;
      await other.resume();
      status(400)(response);
    });
    const outcome = await outcomeOfCall(keyedFetch({ ledger })(api.url, named));
    expect([outcome, api.effects.length]).toEqual(['unknown', 2]);
  });

  test('is unknown if the store cannot free its record, which resume then sends', async () => {
    const { ledger, another, clock, link } = await testLedger();
    const api = await scripted((response) => {
      link.write = () => Promise.reject(new Error('down'));
      status(400)(response);
    });
    const outcome = await outcomeOfCall(keyedFetch({ ledger })(api.url, named));
    clock.aheadMs = 60_000;
    await keyedFetch({ ledger: await another() }).resume();
    expect([outcome, api.effects.length]).toEqual(['unknown', 2]);
  });

  test('leaves nothing to resume, though an earlier one died before it had saved the request', async () => {
    const [api, { ledger, link, another, clock }] = await Promise.all([scripted(status(400)), testLedger()]);
    const { write } = link;
    link.write = (claim) => {
      link.write = () => Promise.reject(new Error('down'));
      return write(claim);
    };
    await failureOf(keyedFetch({ ledger })(api.url, named));
    clock.aheadMs = 60_000;
    const fetch = keyedFetch({ ledger: await another() });
    const outcome = await outcomeOfCall(fetch(api.url, named));
    await fetch.resume();
    expect([outcome, api.effects.length]).toEqual(['not-applied', 1]);
  });

  test('is not applied though the ledger has begun to close', async () => {
    const { ledger } = await testLedger();
    const api = await scripted((response) => {
      void ledger.close();
      status(400)(response);
    });
    expect(await outcomeOfCall(keyedFetch({ ledger })(api.url, named))).toBe('not-applied');
  });
});

test('a request for a token that is not applied says nothing of the write', async () => {
  const { fetch } = await leaveUnknown(keyedFetch, order, 'answer');
  const credentials = async () => quickFetch()(`http://127.0.0.1:${await freePort()}/token`, order);
  expect(await fetch.resume({ credentials })).toMatchObject([
    { outcome: 'unknown', error: { code: 'NOT_APPLIED' } },
  ]);
});
