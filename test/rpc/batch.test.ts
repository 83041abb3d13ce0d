import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { createRpcClient } from '../../src/rpc/index.js';
import { serve } from '../support/api.js';
import { HANG_UP, rpcError, startRpcServer } from '../support/rpc-server.js';

const read = (n: number) => ({ method: 'eth_getBalance', params: [n] });
const reads = (count: number) => Array.from({ length: count }, (_, n) => read(n));
const fulfilled = (value: unknown) => ({ status: 'fulfilled', value });
const methodsIn = ({ body }) => (Array.isArray(body) ? body.map((call) => call.method) : body.method);

test('reads share a request; writes leave it and go singly, in order', async () => {
  const server = await startRpcServer((method, [n]) => (method === 'lost' ? Promise.reject(HANG_UP) : n));
  const requests = [read(0), { method: 'lost', params: [1] }, read(2), { method: 'pay', params: [3] }];
  expect(await createRpcClient({ urls: [server.url] }).batch(requests)).toMatchObject([
    fulfilled(0),
    { status: 'rejected', reason: { outcome: 'unknown' } },
    fulfilled(2),
    fulfilled(3),
  ]);
  const posts = server.posts.map(methodsIn);
  expect(posts.filter(Array.isArray)).toEqual([['eth_getBalance', 'eth_getBalance']]);
  expect(posts.filter((post) => !Array.isArray(post))).toEqual(['lost', 'pay']);
});

test('answers in any order, missing or failed are settled one by one, and only those worth it are asked again', async () => {
  const server = await startRpcServer((_, [n]) => {
    if (n === 1) throw rpcError(3, 'execution reverted');
    if (n === 2 && server.posts.length === 1) throw rpcError(-32005, 'limit exceeded');
    return n;
  });
  server.reshape = (answers) => (server.posts.length === 1 ? answers.slice(0, -1) : answers).toReversed();
  expect(await createRpcClient({ urls: [server.url] }).batch(reads(5))).toMatchObject([
    fulfilled(0),
    { status: 'rejected', reason: { rpc: { code: 3 } } },
    ...[2, 3, 4].map(fulfilled),
  ]);
  expect(server.posts[1].body.map((call) => call.params[0])).toEqual([2, 4]);
});

test.each([
  [
    'takes no batches',
    1,
    () => ({ jsonrpc: '2.0', id: null, error: { code: -32600, message: 'invalid request' } }),
  ],
  [
    'has a limit',
    4,
    ([{ id }]) => [{ jsonrpc: '2.0', id, error: { code: -32600, message: 'batch too large' } }],
  ],
])('an endpoint that %s still answers every read', async (_, limit, refusal) => {
  const server = await startRpcServer((_method, [n]) => n);
  server.reshape = (answers) => (answers.length > limit ? refusal(answers) : answers);
  const client = createRpcClient({ urls: [server.url] });
  expect(await client.batch(reads(10))).toEqual(reads(10).map((_read, n) => fulfilled(n)));
  server.posts.length = 0;
  await client.batch(reads(10));
  expect(server.posts.filter(({ body }) => body.length > limit)).toEqual([]);
});

const failure = (id, code: number, message: string) => ({ jsonrpc: '2.0', id, error: { code, message } });
const answer = ({ id, params }) => ({ jsonrpc: '2.0', id, result: params[0] });

test.each([
  ['a 403 and -32403', () => [403, failure(null, -32403, 'This needs a paid plan.')]],
  ['a 405 and a page', () => [405, '<html>']],
  [
    'a 500 and an error for each call',
    (calls) => [500, calls.map(({ id }) => failure(id, 31, 'Not on the free tier'))],
  ],
  [
    'a 200 and an error for each call',
    (calls) => [200, calls.map(({ id }) => failure(id, -32000, 'Not allowed'))],
  ],
  ['a 429, whatever the rate', () => [429, failure(null, -32005, 'Too many requests')]],
  ['an answer to the first call alone', (calls) => [200, answer(calls[0])]],
  [
    'errors past the third call',
    (calls) => [
      200,
      calls.map((call, at) => (at < 3 ? answer(call) : failure(call.id, -32003, 'Too large'))),
    ],
  ],
  ['an empty list', () => [200, []]],
  ['no answer', () => []],
])('an endpoint that meets a batch with %s still answers every read', async (_, refusal) => {
  const respond = async (request, response) => {
    const body = JSON.parse(await text(request));
    const [status, reply] = Array.isArray(body) ? refusal(body) : [200, answer(body)];
    return status ? response.writeHead(status).end(JSON.stringify(reply)) : response.destroy();
  };
  const url = await serve((request, response) => void respond(request, response));
  expect(await createRpcClient({ urls: [url] }).batch(reads(20))).toEqual(
    reads(20).map((_read, n) => fulfilled(n)),
  );
});

test('a key that the endpoint refuses costs one request more, and reverts none', async () => {
  const server = await startRpcServer(() => Promise.reject(rpcError(3, 'execution reverted: bad batch')));
  const client = createRpcClient({ urls: [server.url] });
  await client.batch(reads(16));
  expect(server.posts).toHaveLength(1);
  server.reshape = () => failure(null, -32001, 'Unknown API key');
  expect(await client.batch(reads(16))).toMatchObject(Array(16).fill({ reason: { rpc: { code: -32001 } } }));
  expect(server.posts).toHaveLength(3);
});

test('a rate limit on a whole batch does not multiply its requests', async () => {
  const server = await startRpcServer(() => 1);
  server.reshape = () => ({
    jsonrpc: '2.0',
    id: null,
    error: { code: -32005, message: 'rate limit exceeded' },
  });
  const results = await createRpcClient({ urls: [server.url], attempts: 2 }).batch(reads(16));
  expect([results[0].reason.rpc.code, server.posts.length]).toEqual([-32005, 2]);
});

test('a large batch goes in parts, an empty one goes nowhere, and a bad item stops all before any is sent', async () => {
  const server = await startRpcServer((_, [n]) => n);
  const client = createRpcClient({ urls: [server.url] });
  expect(await client.batch([])).toEqual([]);
  await expect(client.batch([{ method: 'pay' }, { params: [] }])).rejects.toThrow('method');
  expect(await client.batch(reads(250))).toEqual(reads(250).map((_read, n) => fulfilled(n)));
  expect(server.posts).toHaveLength(3);
});
