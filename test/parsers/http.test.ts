import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import express from 'express';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseBody } from '../../src/http/body.js';
import { inAcceptedCoding } from '../../src/http/content-coding.js';
import { answeringTo, readCalls } from '../../src/http/json-rpc.js';
import { multipartFields, splitMultipart } from '../../src/http/multipart.js';
import { compileRoute, findRoute } from '../../src/http/routes.js';

const SEEDED = { seed: 1, numRuns: 300 };
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units) });

test("a form that Node's FormData wrote has its fields, and the same parts under any boundary", async () => {
  const name = fc.constantFrom('a', 'b', 'ü', 'a; name=b', 'name', 'a b');
  const value = textOf('\r\n', '--', 'é', 'x', 'Content-Disposition: form-data; name="a"');
  const property = fc.asyncProperty(fc.array(fc.tuple(name, value), { minLength: 1 }), async (fields) => {
    const form = new FormData();
    for (const field of fields) form.append(...field);
    const split = async (sent) =>
      splitMultipart(sent.headers.get('content-type'), Buffer.from(await sent.arrayBuffer()));
    const parts = await split(new Response(form));
    expect(await split(new Response(form))).toEqual(parts);
    for (const [each] of fields) expect(multipartFields(parts, each)).toEqual(form.getAll(each));
  });
  await fc.assert(property, SEEDED);
});

test("a field's name is not read from within its file name", () => {
  const property = fc.property(textOf('; name=', 'b', ' ', ';'), fc.boolean(), (file, fileFirst) => {
    const parameters = ['name="a"', `filename="${file}"`];
    if (fileFirst) parameters.reverse();
    const part = Buffer.from(`Content-Disposition: form-data; ${parameters.join('; ')}\r\n\r\nvalue`);
    expect(multipartFields([part], 'a')).toEqual(['value']);
  });
  fc.assert(property, SEEDED);
});

test('a multipart body that is cut short has no parts', () => {
  const property = fc.property(fc.array(textOf('\r\n', '-', 'x')), fc.nat(), (parts, cut) => {
    const body = Buffer.from(`${parts.map((part) => `--b\r\n${part}\r\n`).join('')}--b--`);
    const split = (bytes) => splitMultipart('multipart/mixed; boundary="b"', bytes)?.map(String);
    expect(split(body)).toEqual(parts);
    expect(split(body.subarray(0, cut % body.length))).toBeUndefined();
  });
  fc.assert(property, SEEDED);
});

test('a replay stays encoded exactly when Express would say that the retry accepts it', async () => {
  const encoders = { gzip: gzipSync, deflate: deflateSync, br: brotliCompressSync };
  const weight = fc.constantFrom('', ';q=0', '; q=0.0', ' ;q=0.000', ';q=0.001', ';q=1');
  const offers = fc.uniqueArray(fc.tuple(fc.constantFrom('gzip', 'deflate', 'BR', '*', 'zstd'), weight), {
    selector: ([name]) => name,
  });
  const codings = fc.array(fc.constantFrom(...Object.keys(encoders)), { minLength: 1, maxLength: 2 });
  const property = fc.asyncProperty(fc.uint8Array(), codings, offers, async (plain, applied, offered) => {
    const accept = offered.map((offer) => offer.join('')).join(', ');
    const body = applied.reduce((bytes, coding) => encoders[coding](bytes), plain);
    const first = { status: 200, headers: [['Content-Encoding', applied.join(', ')]], body };
    const request = Object.create(express.request, { headers: { value: { 'accept-encoding': accept } } });
    expect(inAcceptedCoding(first, accept)).toEqual(
      applied.every((coding) => request.acceptsEncodings(coding))
        ? first
        : { status: 200, headers: [], body: Buffer.from(plain) },
    );
  });
  await fc.assert(property, SEEDED);
});

test("a JSON-RPC batch is one intent under any ids, and is answered under the retry's", async () => {
  const id = fc.oneof(fc.integer(), textOf('"', '\\', ',', '}', ' ', 'é', '1'));
  const calls = fc.uniqueArray(fc.tuple(id, id, fc.jsonValue()), {
    minLength: 1,
    selector: ([each]) => each,
  });
  const property = fc.asyncProperty(calls, fc.nat(2), async (batch, indent) => {
    const bytesOf = (value) => Buffer.from(JSON.stringify(value, null, indent));
    const [first, retry] = [0, 1].map((at) => {
      const sent = batch.map((call) => ({
        params: { id: call[2] },
        id: call[at],
        method: 'm',
        jsonrpc: '2.0',
      }));
      return readCalls(parseBody('application/json', bytesOf(sent)));
    });
    expect(retry.body.canonical).toEqual(first.body.canonical);
    const answers = (at) =>
      bytesOf(batch.map((call) => ({ result: { id: call[2] }, id: call[at] })).reverse());
    const { body } = answeringTo(retry.ids, { status: 200, headers: [], body: answers(0) }, first.ids);
    expect(JSON.parse(body)).toEqual(JSON.parse(answers(1)));
  });
  await fc.assert(property, SEEDED);
});

test('a route takes every target that Express would route to it, with the same captures', async () => {
  const target = fc
    .tuple(
      fc.constantFrom('', 'http://shop.example'),
      fc.mixedCase(fc.constant('/orders/')),
      textOf('a', 'B', '%2F', '%C3%A9', '+', '.', ';', '%25'),
      fc.constantFrom('/pay', '/PAY/', '/pay?a=/b', '/pay#top', '/pay/?', '/paid'),
    )
    .map((pieces) => pieces.join(''));
  const routes = [compileRoute({ path: '/orders/:id/pay' }, { kind: 'http', key: [] })];
  let routed = 0;
  const property = fc.asyncProperty(target, async (url) => {
    const params = await new Promise((resolve) => {
      const router = express.Router().post('/orders/:id/pay', (request) => resolve({ ...request.params }));
      router({ method: 'POST', url }, {}, () => resolve(undefined));
    });
    if (!params) return;
    routed++;
    const head = { method: 'POST', url, headers: {} };
    findRoute(routes, head);
    expect(head.params).toEqual(params);
  });
  await fc.assert(property, SEEDED);
  expect(routed).toBeGreaterThan(100);
});
