import { expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { listOps, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';

/** A gateway with one unknown operation, key `k`. */
async function start(flags = []) {
  const api = await startApi((response) => response.destroy());
  const check = await startApi((response) => response.writeHead(404).end());
  const gateway = await startGateway(api.url, ['--check-url', `${check.url}/check`, ...flags]);
  await send(gateway.url, { key: 'k' });
  api.answer = created;
  const say = (body, status = 200) => {
    check.answer = (response) =>
      response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  };
  return { ...gateway, api, check, say };
}

test('the question names the attempt that the upstream saw, and its response is replayed', async () => {
  const { url, api, check, say } = await start();
  say({
    outcome: 'applied',
    response: { status: 201, headers: { Location: '/orders/1' }, body: { order: 1 } },
  });
  expect(await send(url, { key: 'k' })).toMatchObject({
    status: 201,
    text: '{"order":1}',
    replayed: true,
    headers: { location: '/orders/1', 'content-type': 'application/json' },
  });
  const [{ headers }] = api.effects;
  expect(JSON.parse(check.effects[0].body)).toMatchObject({
    operationId: headers['retrysafe-operation-id'],
    attemptId: headers['retrysafe-attempt-id'],
    key: 'k',
    method: 'POST',
    path: '/orders',
  });
  expect(api.effects).toHaveLength(1);
});

test('applied with no response gives 410', async () => {
  const { url, say } = await start();
  say({ outcome: 'applied' });
  expectProblem(await send(url, { key: 'k' }), 410, 'result-not-kept', 'applied');
});

test('only an answer that the attempt can no longer land frees the key', async () => {
  const { url, api, say } = await start();
  const voided = { outcome: 'not-applied', voided: true };
  const noProof = [
    [voided, 404],
    [voided, 500],
    [{ outcome: 'not-applied' }],
    [{ outcome: 'unknown' }],
    ['<html>'],
    ['null'],
    [{ outcome: 'applied', response: { status: 201, headers: { a: 'b\r\nc: d' } } }],
    ['{"outcome":"applied","response":{"status":201,"body":{"id":9007199254740993}}}'],
  ];
  for (const answer of noProof) {
    say(...answer);
    expectProblem(await send(url, { key: 'k' }), 500, 'outcome-unknown', 'unknown');
  }
  expect(api.effects).toHaveLength(1);
  say(voided);
  await Promise.all([1, 2, 3, 4].map(() => send(url, { key: 'k' })));
  expect(api.effects).toHaveLength(2);
});

test('unknown records are checked with no client present', async () => {
  const { store, say } = await start(['--check-every', '50ms']);
  say({ outcome: 'applied' });
  await expect.poll(() => listOps(store)).toMatchObject([{ state: 'done', settled: { by: 'check' } }]);
});

test('clients cannot reach the check endpoint through the gateway, however they spell its path', async () => {
  const api = await startApi();
  const { url } = await startGateway(`${api.url}/api`, ['--check-url', `${api.url}/api/void.json`]);
  const paths = [
    '/void',
    '/VOID/',
    '//void?a',
    '/./void',
    '/x/../void',
    '/../api/void',
    '/%76oid',
    '/void;a',
    '/void.json',
    '/void/x',
    '/x%2F..%2Fvoid',
  ];
  for (const path of paths)
    for (const method of ['POST', 'GET'])
      expectProblem(await send(url, { path, method }), 403, 'path-reserved', 'not-applied');
  await send(url, { path: '/voids' });
  expect(api.effects.map((effect) => effect.url)).toEqual(['/api/voids']);
  await expect(startGateway(api.url, ['--check-url', api.url])).rejects.toThrow('needs a path of its own');
});
