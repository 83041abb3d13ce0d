// Requests that do not come from Node's HTTP/1 server, as on serverless hosts.
import { IncomingMessage } from 'node:http';
import { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { BodyUnseen } from '../../src/frameworks/core/guard.js';
import { bodyOf as bodyWithin } from '../../src/frameworks/node/request-body.js';
import { idempotency } from '../../src/frameworks/web/index.js';
import { testOptions } from '../support/apps.js';

const bodyOf = (request, parsed) => bodyWithin(request, parsed, 10 * 2 ** 20);

function madeUp(body: string, type = 'application/json', streamed = body) {
  const request = new IncomingMessage(new Socket());
  request.headers = { 'content-type': type, 'content-length': String(body.length) };
  request.complete = true;
  request._read = () => void (request.push(streamed), request.push(null));
  return request;
}

async function consumed(body: string, type?: string) {
  const request = madeUp(body, type);
  await text(request);
  return request;
}

test('a stream that has yet to be read is read, and left to be read again', async () => {
  const request = madeUp('{"a":1}');
  expect([String(await bodyOf(request, {})), await text(request)]).toEqual(['{"a":1}', '{"a":1}']);
});

test('what a host or a parser has left is used, if nothing of the body is lost in it', async () => {
  const body = '{"a":1}';
  for (const parsed of [
    { rawBody: Buffer.from(body), body: {} },
    { rawBody: body },
    { body },
    { body: { a: 1 } },
  ]) {
    expect(String(await bodyOf(await consumed(body), parsed))).toBe(body);
    expect(String(await bodyOf(madeUp(body, undefined, ''), parsed))).toBe(body);
  }
});

test.for([
  ['nothing', '{"a":1}', undefined, {}],
  ["a parser's empty object", '{"a":1}', undefined, { body: {} }],
  ['a rounded number', '[9007199254740993]', undefined, { body: [2 ** 53] }],
  ['fields without their files', '--b', 'multipart/form-data; boundary=b', { body: { note: 'x' } }],
])('a body of which %s is left is an error, never an empty fingerprint', async ([, body, type, parsed]) => {
  await expect(bodyOf(await consumed(body, type), parsed)).rejects.toThrow(BodyUnseen);
});

test('a Fetch handler gets its own request and arguments, and may throw a response', async () => {
  const { options, errors } = await testOptions({ kind: 'refund', key: { param: 'id' } });
  const calls = [];
  const handler = idempotency(options, (...args) => {
    calls.push(args);
    throw new Response('no such order', { status: 404 });
  });
  const post = () => new Request('http://127.0.0.1/orders/7', { method: 'POST', body: 'x' });
  const [first, read, context] = [post(), post(), { params: Promise.resolve({ id: '7' }) }];
  for (const request of [first, post()])
    expect(await (await handler(request, context)).text()).toBe('no such order');
  expect([calls.length, calls[0][0] === first, calls[0][1] === context]).toEqual([1, true, true]);

  await read.text();
  expect(await (await handler(read, context)).json()).toMatchObject({
    detail: expect.stringContaining('was read before'),
  });
  expect(errors).toHaveLength(1);
});

test('a thrown response counts as an answer, so a thrown challenge frees the key', async () => {
  let status = 401;
  const handler = idempotency((await testOptions({ scope: 'shop' })).options, () => {
    throw new Response(null, { status, headers: { 'www-authenticate': 'Bearer' } });
  });
  const call = () =>
    handler(new Request('http://127.0.0.1/orders', { method: 'POST', headers: { 'idempotency-key': 'k' } }));
  await call();
  status = 303;
  expect((await call()).status).toBe(303);
});
