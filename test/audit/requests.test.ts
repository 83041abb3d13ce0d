import { expect, test } from 'vitest';
import { ProbeSession } from '../../src/audit/probe/session.js';
import { checkTargets } from '../../src/audit/probe/settings.js';
import { Redactor } from '../../src/audit/report/redact.js';
import { startApi } from '../support/api.js';
import {
  ID,
  KEY,
  openApi,
  ordersDocument,
  probe,
  probeOne,
  serveRoutes,
  settingsFor,
  write,
} from './harness.js';
import { shop } from './shops.js';

/** The first write that the audit sends for this operation. */
async function firstWrite(operation, settings = {}, rest = {}) {
  const api = await serveRoutes({ 'GET .*': () => [200, []], 'POST .*': () => [403, {}] });
  await probe(
    openApi({ '/shops/{id}/orders': { parameters: [ID], get: {}, post: operation } }, rest),
    `${api.url}/v1/`,
    settings,
  );
  return api.writes()[0];
}

const body = (schema, type = 'application/json') => ({ requestBody: { content: { [type]: { schema } } } });

test('a body is built from the schema, within its bounds', async () => {
  const properties = {
    id: { type: 'string', readOnly: true },
    amount: { type: 'integer', minimum: 50, multipleOf: 20 },
    rate: { type: 'number', exclusiveMinimum: 0, exclusiveMaximum: 1 },
    state: { enum: ['new', 'old'] },
    code: { type: 'string', pattern: '^[A-Z]{3}-\\d{2}$' },
    contact: { type: ['string', 'null'], format: 'email' },
    short: { type: 'string', maxLength: 2 },
    lines: { type: 'array', minItems: 2, items: { properties: { sku: { example: 'A1' } } } },
  };
  const schema = {
    required: Object.keys(properties),
    properties: { ...properties, optional: { type: 'string' } },
  };
  expect((await firstWrite(body(schema))).body).toEqual({
    amount: 60,
    rate: 0.5,
    state: 'new',
    code: expect.stringMatching(/^[A-Z]{3}-\d\d$/),
    contact: 'audit@example.com',
    short: 'au',
    lines: [{ sku: 'A1' }, { sku: 'A1' }],
  });
});

test('an example that is JSON in a string is sent as JSON', async () => {
  expect((await firstWrite(write('{ "name": "a" }'))).body).toEqual({ name: 'a' });
});

test('a schema that requires itself gives a body of bounded size', async () => {
  const tree = { $ref: '#/tree' };
  const rest = {
    tree: { required: ['a', 'b'], properties: { a: tree, b: { type: 'array', minItems: 1e9, items: tree } } },
  };
  expect((await firstWrite(body(tree), {}, rest)).raw.length).toBeLessThan(100_000);
});

test("a key is new, never the document's example, and fits its schema", async () => {
  const parameters = [
    { in: 'query', name: 'idempotency_key', required: true, example: 'used', schema: { maxLength: 20 } },
  ];
  expect((await firstWrite({ parameters })).query.getAll('idempotency_key')).toEqual([
    expect.stringMatching(/^[\da-f]{20}$/),
  ]);
  const nested = { properties: { meta: { properties: { idempotencyKey: { example: 'used' } } } } };
  expect((await firstWrite(body(nested))).body.meta.idempotencyKey).toHaveLength(36);
  const { headers } = await firstWrite({ parameters: [{ in: 'header', name: 'Repeatability-Request-ID' }] });
  expect(headers['repeatability-first-sent']).toMatch(/GMT$/);
});

test.for(['application/x-www-form-urlencoded', 'multipart/form-data'])('a body may be %s', async (type) => {
  const schema = { properties: { note: { example: 'a&b=c "d"' }, idempotency_key: { type: 'string' } } };
  const { raw, headers } = await firstWrite(body(schema, type));
  const form = await new Response(raw, { headers: { 'content-type': headers['content-type'] } }).formData();
  expect(Object.fromEntries(form)).toEqual({
    note: 'a&b=c "d"',
    idempotency_key: expect.stringMatching(/^[\w-]{36}$/),
  });
});

test("given values stay values, and a document cannot set the request's Host", async () => {
  const parameters = ['Host', 'X-Version'].map((name) => ({
    in: 'header',
    name,
    required: true,
    example: 'two',
  }));
  const sent = await firstWrite({ parameters }, { pathValues: { id: 'a/b?é' }, query: { tenant: 'x&y' } });
  expect(sent).toMatchObject({
    path: '/v1/shops/a%2Fb%3F%C3%A9/orders',
    headers: {
      host: expect.stringMatching(/^127/),
      'x-version': 'two',
      authorization: 'Bearer alice-secret',
    },
  });
  expect([...sent.query]).toEqual([['tenant', 'x&y']]);
});

test('a header that cannot be sent leaves the write unverified', async () => {
  const api = await shop((place) => place);
  const broken = { in: 'header', name: 'X-Note', required: true, example: 'a\r\nb: c' };
  expect(
    (await probeOne(openApi({ '/orders': { get: {}, post: write({}, broken) } }), api.url)).verdict,
  ).toBe('unverified');
  expect(api.writes()).toEqual([]);
});

test('neither a redirect nor a path leads a probe to another server', async () => {
  const other = await startApi();
  const api = await serveRoutes({
    'GET .*': () => [200, []],
    'POST .*': () => [307, {}, { location: other.url }],
  });
  const paths = [`//${new URL(other.url).host}/a`, `${other.url}/b`].map((path) => [
    path,
    { get: {}, post: write({}, KEY) },
  ]);
  await probe(openApi(Object.fromEntries(paths)), api.url);
  expect(api.writes()).toHaveLength(2);
  expect(other.effects).toEqual([]);
});

test("a count URL on another origin is not sent the API's credentials", async () => {
  const api = await shop((place) => place);
  const counter = await serveRoutes({ 'GET /count': () => [200, api.orders.length] });
  const { verdict } = await probeOne(ordersDocument(), api.url, {
    countUrl: new URL(`${counter.url}/count`),
  });
  expect(verdict).toBe('unsafe');
  expect(counter.calls.filter(({ user }) => user)).toEqual([]);
});

test("no more is written than the plan's limit", async () => {
  const api = await startApi();
  const settings = settingsFor(api.url);
  const session = new ProbeSession({ maxWrites: 9 }, settings, new Redactor(settings));
  const request = { origin: api.url, method: 'POST', url: '/orders', headers: {}, body: Buffer.from('{}') };
  await session.sendTogether(request);
  await session.send('the ninth', request);
  await expect(session.send('the tenth', request)).rejects.toThrow('limit of writes');
  expect(api.effects).toHaveLength(9);
});

// The decision alone: nothing here can send.
test.for([
  ['http://localhost:3000', [], true],
  ['http://127.8.0.1', [], true],
  ['http://[::1]', [], true],
  ['http://0x7f.1', [], true],
  ['http://127.0.0.1.example.com', [], false],
  ['http://localhost.example.com', [], false],
  ['http://192.0.2.1', [], false],
  ['https://api.example.com', ['example.com', '*'], false],
  ['https://api.example.com', ['API.example.com'], true],
  ['https://api.example.com', ['api.example.com:443'], true],
  ['https://api.example.com', ['api.example.com:8443'], false],
])('%s with --allow-host %j may be probed: %s', ([url, allowed, may]) => {
  const check = () => checkTargets({ url: new URL(url), allowedHosts: allowed });
  if (may) expect(check).not.toThrow();
  else expect(check).toThrow('--allow-host');
});
