import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { createFetch, outcomeOf } from '../../src/fetch/index.js';
import { answerWithFlow, defineFlow } from '../../src/flows/index.js';
import { serve } from '../support/api.js';
import { gate } from '../support/gate.js';
import { timeOut } from '../support/ledger.js';
import { testFlow } from './support.js';

async function startShop(options = {}) {
  const [charges, bank] = [[], { answered: Promise.resolve() }];
  const checkout = defineFlow('checkout', async (flow, { cents }) => {
    if (cents > 5000) await flow.step('fee', () => charges.push(1));
    if (cents > 1000) flow.fail('Over the limit.');
    return flow.step('charge', () => bank.answered.then(() => ({ charge: BigInt(charges.push(cents)) })));
  });
  const world = await testFlow(checkout);
  const handle = async (request, response) => {
    const { status, headers, body } = await answerWithFlow(world.flows, checkout, {
      key: request.headers['idempotency-key'],
      scope: request.headers['x-user'],
      input: await json(request),
      ...options,
    });
    response.writeHead(status, headers).end(body);
  };
  const url = await serve((request, response) => void handle(request, response));
  const post = async (headers, cents = 100) => {
    const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ cents }) });
    return { status: response.status, ...Object.fromEntries(response.headers), body: await response.json() };
  };
  return { ...world, checkout, url, post, charges, bank };
}

const CALLER = { 'x-user': 'first', 'idempotency-key': 'k' };

test("a retry gets its flow's result, in either spelling of the key, and another user has a flow of their own", async () => {
  const { post, charges } = await startShop();
  const first = await post(CALLER);
  expect(first).toMatchObject({ status: 200, 'idempotency-key': 'k', body: { charge: '1' } });
  expect(first).not.toHaveProperty('idempotent-replayed');
  const retry = await post({ ...CALLER, 'idempotency-key': '"k"' });
  expect(retry).toMatchObject({ 'idempotent-replayed': 'true', body: first.body });
  expect([(await post({ ...CALLER, 'x-user': 'second' })).body, charges.length]).toEqual([
    { charge: '2' },
    2,
  ]);
});

test.for([
  ['key-missing', 400, { 'x-user': 'first' }],
  ['key-invalid', 400, { ...CALLER, 'idempotency-key': 'a, b' }],
  ['scope-missing', 403, { 'idempotency-key': 'other' }],
  ['scope-missing', 403, { 'idempotency-key': 'other', 'x-user': '' }],
  ['key-reused', 422, CALLER],
])('%s is refused with %i, and charges nothing', async ([type, status, headers]) => {
  const { post, charges } = await startShop();
  await post(CALLER);
  expect(await post(headers, 200)).toMatchObject({
    status,
    body: { type: `urn:retrysafe:problems/${type}` },
  });
  expect(charges).toEqual([100]);
});

test.for([
  ['over 1 MiB', 'x'.repeat(1024 * 1024)],
  ['too deep', JSON.parse(`${'['.repeat(200)}${']'.repeat(200)}`)],
])('input that is %s is refused with 413, and leaves the key free', async ([, cents]) => {
  const { post, charges } = await startShop();
  expect(await post(CALLER, cents)).toMatchObject({
    status: 413,
    body: { type: 'urn:retrysafe:problems/body-too-large', outcome: 'not-applied' },
  });
  expect([(await post(CALLER)).status, charges]).toEqual([200, [100]]);
});

test('a slow flow gets a 202, which the client does not take for applied, and a retry gets the result', async () => {
  const { url, bank, charges, flows, checkout } = await startShop({ wait: 200 });
  const answer = gate();
  bank.answered = answer.opened;
  const request = { method: 'POST', headers: CALLER, body: '{"cents":100}' };
  const first = await createFetch()(url, request);
  expect([first.status, outcomeOf(first)]).toEqual([202, 'unknown']);
  answer.open();
  await expect
    .poll(() => flows.status(checkout, { scope: 'first', key: 'k' }))
    .toMatchObject({ state: 'done' });
  await expect.poll(async () => (await fetch(url, request)).json()).toEqual({ charge: '1' });
  expect(charges).toEqual([100]);
});

test.for([false, true])('a failed flow is a final 422, whose reason is shown: %s', async (showReason) => {
  const { post } = await startShop({ showReason });
  const answer = await post(CALLER, 2000);
  expect(answer).toMatchObject({ status: 422, 'idempotency-key': 'k', 'idempotency-outcome': 'not-applied' });
  expect(answer.body.detail.includes('Over the limit.')).toBe(showReason);
});

test('a failed flow that leaves a step applied does not tell the client to use a new key', async () => {
  const { url, charges } = await startShop();
  const response = await createFetch()(url, { method: 'POST', headers: CALLER, body: '{"cents":9000}' });
  expect([response.status, outcomeOf(response), charges]).toEqual([422, 'unknown', [1]]);
  expect((await response.json()).detail).toContain('a new key would repeat that');
});

test('with the store down, the answer is a 503 that promises nothing', async () => {
  const { post, link } = await startShop();
  link.write = timeOut;
  expect(await post(CALLER)).toMatchObject({ status: 503, 'idempotency-outcome': 'unknown' });
});

test('a handler that names no scope is told so', async () => {
  const { flows, checkout } = await startShop();
  await expect(answerWithFlow(flows, checkout, { key: 'k', input: {} })).rejects.toThrow('needs "scope"');
});
