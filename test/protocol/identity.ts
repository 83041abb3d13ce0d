import { expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { expectProblem, send } from '../support/client.js';

function multipart(boundary: string, content: string) {
  const part = `Content-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n${content}`;
  return {
    headers: { 'content-type': `multipart/form-data; boundary=${boundary}` },
    body: `--${boundary}\r\n${part}\r\n--${boundary}--\r\n`,
  };
}

export function identityTests(front) {
  async function start(settings = {}) {
    const api = await startApi();
    return { api, ...(await front.start(api, settings)) };
  }

  test('a retry is replayed, quoted or bare, and a new key with the same body is a second purchase', async () => {
    const { api, url } = await start();
    const first = await send(url, { key: '1-a' });
    expect(first).toMatchObject({ status: 201, replayed: false, headers: { 'idempotency-key': '1-a' } });
    for (const key of ['1-a', '"1-a"']) {
      const retry = await send(url, { key });
      expect(retry).toMatchObject({
        status: 201,
        text: first.text,
        replayed: true,
        headers: { 'idempotency-key': key },
      });
    }
    expect(api.effects).toHaveLength(1);
    expect(await send(url, { key: '1-A' })).toMatchObject({ text: '{"order":2}', replayed: false });
  });

  test('every write with a key is protected; a read, or a write with none, is not', async () => {
    const { api, url } = await start();
    const effectsOfTwo = async (options) => {
      const before = api.effects.length;
      await send(url, options);
      await send(url, options);
      return api.effects.length - before;
    };
    for (const method of ['POST', 'PATCH', 'PUT', 'DELETE'])
      expect(await effectsOfTwo({ method, key: method })).toBe(1);
    expect(await effectsOfTwo({ method: 'GET', key: 'GET' })).toBe(2);
    expect(await effectsOfTwo({ method: 'POST' })).toBe(2);
  });

  test('a malformed key is refused', async () => {
    const { api, url } = await start();
    for (const key of ['', '""', '"open', 'k'.repeat(256), 'caf\xe9', ['a', 'b'], 'undefined']) {
      expectProblem(await send(url, { key }), 400, 'key-invalid', 'not-applied');
    }
    expect(api.effects).toHaveLength(0);
  });

  test('a required key is asked of POST and PATCH only', async () => {
    const { api, url } = await start({ requireKey: true });
    for (const method of ['POST', 'PATCH'])
      expectProblem(await send(url, { method }), 400, 'key-missing', 'not-applied');
    for (const method of ['GET', 'PUT', 'DELETE']) await send(url, { method });
    expect(api.effects.map(({ method }) => method)).toEqual(['GET', 'PUT', 'DELETE']);
  });

  test('the same key on another method, host, path, query or body is refused, and the record stands', async () => {
    const { api, url } = await start();
    await send(url, { key: 'k' });
    const changes = [
      { method: 'PATCH' },
      { headers: { host: 'other.test' } },
      { path: '/refunds' },
      { path: '/orders?express=1' },
      { body: '{"amount":101}' },
    ];
    for (const change of changes)
      expectProblem(await send(url, { key: 'k', ...change }), 422, 'key-reused', 'unknown');
    expect(await send(url, { key: 'k', headers: { host: '127.0.0.1:1' } })).toMatchObject({ replayed: true });
    expect(api.effects).toHaveLength(1);
  });

  test('JSON with reordered members is replayed, and integers that differ beyond 2^53 are refused', async () => {
    const { api, url } = await start();
    await send(url, { key: 'k', body: '{"to":9007199254740992,"note":{"a":"é","b":[1.50]}}' });
    const reordered = ' { "note": { "b": [1.5], "a": "\\u00e9" },\r\n "to": 9007199254740992 }';
    expect(await send(url, { key: 'k', body: reordered })).toMatchObject({ replayed: true });
    const other = await send(url, { key: 'k', body: '{"to":9007199254740993,"note":{"a":"é","b":[1.50]}}' });
    expectProblem(other, 422, 'key-reused', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('a query in another order is replayed, unless that reorders a list', async () => {
    const { api, url } = await start();
    const post = (query) => send(url, { key: 'k', path: `/orders?${query}` });
    await post('a=1&b=2&b=3&c[][x]=4&c[][y]=5');
    expect(await post('c[][x]=4&b=2&c[][y]=5&a=1&b=3')).toMatchObject({ status: 201, replayed: true });
    for (const query of ['a=1&b=3&b=2&c[][x]=4&c[][y]=5', 'a=1&b=2&b=3&c[][y]=5&c[][x]=4'])
      expectProblem(await post(query), 422, 'key-reused', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('multipart with a new boundary is replayed, and with other content is refused', async () => {
    const { api, url } = await start();
    await send(url, { key: 'k', ...multipart('first', 'content') });
    expect(await send(url, { key: 'k', ...multipart('second-one', 'content') })).toMatchObject({
      replayed: true,
    });
    expectProblem(
      await send(url, { key: 'k', ...multipart('first', 'Content') }),
      422,
      'key-reused',
      'unknown',
    );
    expect(api.effects).toHaveLength(1);
  });

  test("two users with one key and body never get each other's response", async () => {
    const { api, url } = await start();
    const as = (token) => send(url, { key: 'k', headers: { authorization: `Bearer ${token}` } });
    const first = await as('first');
    const second = await as('second');
    expect(second.replayed).toBe(false);
    expect(second.text).not.toBe(first.text);
    expect(await as('first')).toMatchObject({ text: first.text, replayed: true });
    expect(api.effects).toHaveLength(front.scoped ? 2 : 1);
  });

  test('maxBodyMib raises the limit for all, and a route has its own', async () => {
    const { api, url } = await start({ maxBodyMib: 12, routes: [{ path: '/notes', maxBodyMib: 1 }] });
    const headers = { 'content-type': 'application/octet-stream', connection: 'keep-alive' };
    const post = (path, bytes) => send(url, { key: path, path, headers, body: Buffer.alloc(bytes) });
    for (const replayed of [false, true])
      expect(await post('/orders', 11 * 2 ** 20)).toMatchObject({ status: 201, replayed });
    const refused = await post('/notes', 2 ** 20 + 1);
    expectProblem(refused, 413, 'body-too-large', 'not-applied');
    expect(refused.text).toContain('The limit is 1 MiB');
    expect(api.effects).toHaveLength(1);
  });

  test('a keyed body over 10 MiB is refused, declared or not, and one of exactly 10 MiB runs', async () => {
    const { api, url } = await start();
    const headers = { 'content-type': 'application/octet-stream', connection: 'keep-alive' };
    const body = Buffer.alloc(10 * 2 ** 20 + 1);
    for (const chunked of [false, true]) {
      expectProblem(
        await send(url, { key: 'k', headers, body, chunked }),
        413,
        'body-too-large',
        'not-applied',
      );
    }
    expect(api.effects).toHaveLength(0);
    expect(await send(url, { key: 'k', headers, body: body.subarray(1) })).toMatchObject({ status: 201 });
  });
}
