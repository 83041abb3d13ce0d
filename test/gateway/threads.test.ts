// A worker thread loads built files, so the store comes from dist.
import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { sqliteStoreInThread } from '../../dist/cli/sqlite-thread/store.js';
import { storeContract } from '../../src/testing/index.js';
import { startApi } from '../support/api.js';
import { routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import { scratch } from '../support/scratch.js';

describe('the SQLite store in a thread', () => {
  test.for(storeContract)('$name', (contract) => {
    const path = scratch('ops.db');
    return contract.run(() => sqliteStoreInThread(path, {}));
  });

  test('keeps the code of its errors, by which the ledger knows that a deleted file is unfit', async () => {
    const path = scratch('ops.db');
    const store = sqliteStoreInThread(path, {});
    await store.open();
    onTestFinished(() => store.close());
    rmSync(path);
    const write = store.write([{ type: 'remove', id: randomUUID(), ifToken: randomUUID(), revision: 2 }]);
    await expect(write).rejects.toMatchObject({
      code: 'STORE_INCOMPATIBLE',
      message: expect.stringContaining('was deleted'),
    });
  });
});

describe('a body that is fingerprinted in a thread', () => {
  // White space makes a body large, and leaves its fingerprint as it is on the main thread.
  const large = (json) => json + ' '.repeat(1_000_000);

  test('has the fingerprint of the same request in a small body', async () => {
    const api = await startApi();
    const { url } = await startGateway(api.url, routes({ path: '/orders', ignore: { field: 'at' } }));
    const post = (body, more) => send(url, { key: 'k', path: '/orders?b=1&a=2', body, ...more });
    await post('{"amount":1,"to":"é","at":1}');

    expect(await post(large('{"to":"\\u00e9","amount":1.0,"at":2}'))).toMatchObject({ replayed: true });
    const gzip = { headers: { 'content-encoding': 'gzip' } };
    expect(await post(gzipSync('{"amount":1,"to":"é"}'), gzip)).toMatchObject({ replayed: true });
    expectProblem(await post(large('{"amount":2,"to":"é"}')), 422, 'key-reused', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('gets its own fingerprint and JSON-RPC id, among more bodies than the thread takes at once', async () => {
    const api = await startApi((response) => response.end('{"jsonrpc":"2.0","id":1,"result":"paid"}'));
    const { url } = await startGateway(api.url);
    const keys = Array.from({ length: 30 }, (_, at) => `k${at}`);
    const call = (key, id) => JSON.stringify({ jsonrpc: '2.0', id, method: 'pay', params: [key] });
    for (const key of keys) await send(url, { key, body: call(key, 1) });

    const retries = await Promise.all(keys.map((key) => send(url, { key, body: large(call(key, key)) })));
    expect(retries.map(({ text }) => JSON.parse(text).id)).toEqual(keys);
    expect(api.effects).toHaveLength(keys.length);
  });
});
