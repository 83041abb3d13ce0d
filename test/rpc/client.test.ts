import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { createRpcClient, RPC_METHODS } from '../../src/rpc/index.js';
import { freePort, serve } from '../support/api.js';
import { faultProxy } from '../support/fault-proxy.js';
import { gate } from '../support/gate.js';
import { HANG_UP, rpcError, startRpcServer } from '../support/rpc-server.js';

const answering = (result: unknown = 'ok') => startRpcServer(() => result);
const failing = (error: Error) => startRpcServer(() => Promise.reject(error));
const nobody = async () => `http://127.0.0.1:${await freePort()}`;
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

test.each(['drop-request', 'drop-response', 'cut-response', { type: 'refuse', status: 503, retryAfter: 0 }])(
  'a read is retried after %j',
  async (fault) => {
    const proxy = await faultProxy((await answering()).url);
    proxy.next(fault);
    expect(await createRpcClient({ urls: [proxy.url] }).call('eth_blockNumber')).toBe('ok');
  },
);

test('a read fails over, and the endpoint that failed then comes last', async () => {
  const [limited, good] = [await failing(rpcError(-32005, 'limit exceeded')), await answering()];
  const denied = await serve((_, response) => response.writeHead(401).end());
  const client = createRpcClient({ urls: [await nobody(), denied, limited.url, good.url] });
  for (let call = 0; call < 3; call++) expect(await client.call('getSlot')).toBe('ok');
  expect([limited.calls.length, good.calls.length]).toEqual([1, 3]);
});

test("a read's error is final, and keeps its code and data", async () => {
  const server = await failing(rpcError(3, 'execution reverted', '0x08c379a0'));
  const error = await failureOf(createRpcClient({ urls: [server.url, server.url] }).call('eth_call', [{}]));
  expect(error).toMatchObject({ outcome: 'not-applied', attempts: 1, rpc: { code: 3, data: '0x08c379a0' } });
});

test.each(['eth_sendRawTransaction', 'eth_sendTransaction', 'sendTransaction', 'bank_pay', 'constructor'])(
  '%s is a write: when its answer is lost it is not repeated, failed over or hedged',
  async (method) => {
    const first = await startRpcServer(() => sleep(20).then(() => Promise.reject(HANG_UP)));
    const second = await answering();
    const client = createRpcClient({ urls: [first.url, second.url], hedgeAfter: 1 });
    expect(await failureOf(client.call(method, []))).toMatchObject({
      code: 'OUTCOME_UNKNOWN',
      outcome: 'unknown',
    });
    expect(first.calls).toMatchObject([{ id: expect.any(String) }]);
    expect(second.calls).toEqual([]);
  },
);

test.each([
  [200, '<html>maintenance</html>'],
  [200, '{"jsonrpc":"2.0","id":7,"result":"of another call"}'],
  [204, ''],
  [302, ''],
  [408, ''],
  [502, 'Bad Gateway'],
  [502, '{"id":null,"error":{"code":-32700,"message":"bad answer from upstream"}}'],
])('a write that is answered %i %j is unknown, and sent once', async (status, body) => {
  let posts = 0;
  const url = await serve(
    (_, response) => (posts++, response.writeHead(status, { location: '/' }).end(body)),
  );
  expect(await failureOf(createRpcClient({ urls: [url, url] }).call('pay'))).toMatchObject({
    outcome: 'unknown',
    status,
  });
  expect(posts).toBe(1);
});

test('an error of any shape or depth is still an error with an outcome', async () => {
  for (const error of [
    '"text"',
    '{"message":{"a":1e999}}',
    `{"data":${'['.repeat(50_000)}${']'.repeat(50_000)}}`,
  ]) {
    const url = await serve((_, response) => response.end(`{"id":null,"error":${error}}`));
    expect(await failureOf(createRpcClient({ urls: [url] }).call('pay'))).toMatchObject({
      outcome: 'unknown',
    });
  }
});

test('a write that was never taken in is tried elsewhere or later, and is otherwise not applied', async () => {
  const server = await answering();
  const proxy = await faultProxy(server.url);
  proxy.next({ type: 'refuse', retryAfter: 0 });
  expect(await createRpcClient({ urls: [await nobody(), proxy.url], attempts: 4 }).call('pay')).toBe('ok');
  expect(server.calls).toHaveLength(1);
  const error = await failureOf(createRpcClient({ urls: [await nobody()] }).call('eth_sendRawTransaction'));
  expect(error).toMatchObject({ code: 'NOT_APPLIED', attempts: 3 });
});

test.each([
  ['pay', -32601, 'not-applied'],
  ['pay', -32602, 'not-applied'],
  ['pay', -32603, 'unknown'],
  ['pay', -32000, 'unknown'],
  ['eth_sendRawTransaction', -32602, 'unknown'],
])('%s, refused with %i, is %s', async (method, code, outcome) => {
  const server = await failing(rpcError(code, 'no'));
  expect(await failureOf(createRpcClient({ urls: [server.url] }).call(method))).toMatchObject({ outcome });
  expect(server.calls).toHaveLength(1);
});

test('where keys are honoured a write is retried, with the same bytes and at that endpoint alone', async () => {
  const [keyed, other] = [await answering(), await answering()];
  const proxy = await faultProxy(keyed.url);
  const urls = [proxy.url, other.url].map((url) => ({ url, idempotencyKeys: true }));
  proxy.next('drop-response');
  expect(await createRpcClient({ urls }).call('pay', [1])).toBe('ok');
  const [first, second] = keyed.posts;
  expect(first.headers['idempotency-key']).toBe(first.body.id);
  expect([second, other.posts]).toEqual([first, []]);

  proxy.next('drop-response', { type: 'refuse', status: 403 });
  expect(await failureOf(createRpcClient({ urls }).call('pay'))).toMatchObject({
    outcome: 'unknown',
    status: 403,
  });
});

test("a caller's own key never goes to a second endpoint, which has not heard of it", async () => {
  const other = await answering();
  const urls = [await nobody(), other.url].map((url) => ({ url, idempotencyKeys: true }));
  await failureOf(createRpcClient({ urls, attempts: 2 }).call('pay', [], { operationId: 'order-1' }));
  expect(other.posts).toEqual([]);
});

test("elsewhere a write carries its operation's id and no key, and the id is in the events and the error", async () => {
  const server = await failing(HANG_UP);
  const events = [];
  const onEvent = (event) => (events.push(event), Promise.reject(new Error('a bad listener')));
  const error = await failureOf(
    createRpcClient({ urls: [server.url], onEvent }).call('pay', [], { operationId: 'order-1' }),
  );
  expect(server.posts).toMatchObject([
    { body: { id: 'order-1' }, headers: { 'retrysafe-operation-id': 'order-1' } },
  ]);
  expect(server.posts[0].headers['idempotency-key']).toBeUndefined();
  const operationId = 'order-1';
  expect([error, ...events]).toMatchObject([
    { operationId },
    { type: 'request', operationId },
    { type: 'failure', operationId, outcome: 'unknown' },
  ]);
});

test("a slow read is hedged, but a lagging node's quick null does not win", async () => {
  const release = gate();
  const slow = await startRpcServer(() => release.opened.then(() => 'slow'));
  const quick = await startRpcServer((method) => (method === 'eth_blockNumber' ? 'quick' : null));
  const client = createRpcClient({ urls: [slow.url, quick.url], hedgeAfter: 5 });
  const receipt = client.call('eth_getTransactionReceipt', ['0x1']);
  await expect.poll(() => quick.calls).toHaveLength(1);
  expect(await client.call('eth_blockNumber')).toBe('quick');
  release.open();
  expect(await receipt).toBe('slow');
});

test.each(['eth_newFilter', 'eth_getFilterChanges'])(
  '%s is neither repeated, hedged nor failed over',
  async (method) => {
    const [first, second] = [await failing(HANG_UP), await answering()];
    const client = createRpcClient({ urls: [first.url, second.url], hedgeAfter: 1 });
    for (let call = 0; call < 2; call++) await failureOf(client.call(method));
    expect([first.calls.length, second.calls.length]).toEqual([2, 0]);
  },
);

test('the table can be extended and overridden', async () => {
  const server = await failing(HANG_UP);
  const client = createRpcClient({
    urls: [server.url],
    attempts: 2,
    methods: { bank_balance: 'read', eth_call: 'write' },
  });
  await Promise.all([failureOf(client.call('bank_balance')), failureOf(client.call('eth_call'))]);
  expect([server.count('bank_balance'), server.count('eth_call'), RPC_METHODS.eth_call]).toEqual([
    2,
    1,
    'read',
  ]);
});

test('big integers survive both ways', async () => {
  const params = [
    2n ** 64n - 1n,
    -(2n ** 70n),
    2 ** 53 - 1,
    1.5,
    '18446744073709551615',
    { a: [10n ** 30n] },
  ];
  const server = await startRpcServer((_, received) => received);
  expect(await createRpcClient({ urls: [server.url] }).call('getBalance', params)).toEqual(params);
  const url = await serve((_, response) => response.end('\uFEFF{"id":1, "result":\n 9007199254740993}'));
  expect(await createRpcClient({ urls: [url] }).call('getSlot')).toBe(9007199254740993n);
});

test('keys in a URL or a header reach the server, and no error or event', async () => {
  const secrets = ['path-secret-1', 'query/secret+2', 'login-secret-3', 'header-secret-4'];
  const server = await startRpcServer(() => {
    const { url, headers } = server.posts.at(-1);
    const quoted = `${url} ${decodeURIComponent(url)} ${headers.authorization} ${headers['x-token']}`;
    throw rpcError(-32000, `refused: ${quoted}`, { request: [quoted] });
  });
  const events = [];
  for (const origin of [server.url, await nobody()]) {
    const url = `${origin.replace('//', `//me:${secrets[2]}@`)}/v2/${secrets[0]}?key=${encodeURIComponent(secrets[1])}`;
    const urls = [{ url, headers: { 'X-Token': secrets[3] } }];
    const client = createRpcClient({ urls, attempts: 1, onEvent: (event) => events.push(event) });
    const shown = inspect([client, events, await failureOf(client.call('pay'))], {
      depth: 9,
      showHidden: true,
    });
    expect(shown).toContain(origin);
    expect(shown).not.toMatch(/secret|Basic \w/);
  }
  expect(server.posts).toMatchObject([
    {
      url: expect.stringContaining(secrets[0]),
      headers: { authorization: `Basic ${btoa(`me:${secrets[2]}`)}` },
    },
  ]);
  expect(() => createRpcClient({ urls: [`127.0.0.1/${secrets[0]}`] })).toThrow(/^(?!.*secret).*http/);
});

test('an abort or a deadline ends a call with the truth about it', async () => {
  const arrived = gate();
  const server = await startRpcServer(() => (arrived.open(), gate().opened));
  const client = createRpcClient({ urls: [server.url] });
  expect(await failureOf(client.call('pay', [], { signal: AbortSignal.abort() }))).toMatchObject({
    outcome: 'not-applied',
  });
  const controller = new AbortController();
  const call = failureOf(client.call('pay', [], { signal: controller.signal }));
  await arrived.opened;
  controller.abort();
  expect([await call, server.calls.length]).toMatchObject([{ outcome: 'unknown' }, 1]);

  const proxy = await faultProxy(server.url);
  proxy.next({ type: 'refuse', retryAfter: 3600 });
  expect(await failureOf(createRpcClient({ urls: [proxy.url] }).call('getSlot'))).toMatchObject({
    attempts: 1,
    status: 429,
  });
});

test('a write that timed out while it waited for a connection is not applied, and is never sent later', async () => {
  const release = gate();
  const server = await startRpcServer(() => release.opened);
  const client = createRpcClient({ urls: [server.url], attempts: 1, timeout: '30s' });
  const reads = Array.from({ length: 128 }, () => client.call('getSlot'));
  await expect.poll(() => server.calls).toHaveLength(128);
  const error = await failureOf(client.call('pay', [], { signal: AbortSignal.timeout(20) }));
  release.open();
  await Promise.all(reads);
  await client.call('getSlot');
  expect([error.outcome, server.count('pay')]).toEqual(['not-applied', 0]);
});

test('bad input is refused by name', async () => {
  const urls = [await nobody()];
  const circular = [];
  circular.push(circular);
  const bad = [
    [{ urls: urls[0] }, 'urls'],
    [{ urls, retries: 1 }, '"retries"'],
    [{ urls, attempts: 0 }, 'attempts'],
    [{ urls: [{ url: urls[0], idempotencyKeys: 'true' }] }, 'urls[0].idempotencyKeys'],
    [{ urls, methods: { a: 'safe' } }, 'methods.a'],
    [{ urls: [{ url: urls[0], headers: { a: 'b\r\nc: d' } }] }, 'header a'],
  ];
  for (const [options, words] of bad) expect(() => createRpcClient(options)).toThrow(words);
  const client = createRpcClient({ urls });
  await expect(client.call('')).rejects.toThrow('method');
  await expect(client.call('pay', 'text')).rejects.toThrow('params');
  await expect(client.call('pay', circular)).rejects.toThrow('JSON');
  await expect(client.call('pay', [Number.NaN])).rejects.toThrow('NaN');
  await expect(client.call('pay', [], { operationId: 'a\nb' })).rejects.toThrow('operationId');
});

test('a write whose method fails under a 4xx is unknown, and goes to no other endpoint', async () => {
  const error = { code: -32000, message: 'failed half way' };
  const first = await serve((_, response) =>
    response.writeHead(422).end(JSON.stringify({ jsonrpc: '2.0', id: null, error })),
  );
  const second = await answering();
  const failure = await failureOf(createRpcClient({ urls: [first, second.url] }).call('bank_pay', []));
  expect([failure.outcome, second.calls.length]).toEqual(['unknown', 0]);
});
