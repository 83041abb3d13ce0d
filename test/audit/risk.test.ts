import { describe, expect, test } from 'vitest';
import { worstFirst } from '../../src/audit/risk.js';
import { KEY, openApi, read } from './harness.js';

const body = (properties) => ({
  requestBody: { content: { 'application/json': { schema: { properties } } } },
});
const text = (description, rest = {}) => ({ type: 'string', description, ...rest });
const readOne = async (operation, rest = {}, path = '/orders') =>
  (await read(openApi({ [path]: { post: operation } }, rest))).operations[0];
const keyOf = async (properties, rest = {}) => (await readOne({ ...body(properties), ...rest })).key?.name;

test('writes that add and have no key come first, and lookups last, with every verdict unverified', async () => {
  const { operations, summary } = await read(
    openApi({
      '/orders/search': { post: {} },
      '/payments': { post: { parameters: [KEY] } },
      '/orders/{id}': { put: {} },
      '/orders/{id}/cancel': { post: {} },
      '/orders': { post: {} },
      '/wallets/{id}/deposit': { post: {} },
    }),
  );
  expect(worstFirst(operations).map(({ risk, path }) => `${risk} ${path}`)).toEqual([
    'high /orders',
    'high /wallets/{id}/deposit',
    'medium /orders/{id}/cancel',
    'low /payments',
    'low /orders/{id}',
    'low /orders/search',
  ]);
  expect(summary).toMatchObject({ risky: 2, unverified: 6, unsafe: 0 });
});

test.for([
  ['/captures/{id}/refund', { operationId: 'captures.refund', summary: 'Refund a capture' }, 'insert'],
  ['/holds/{id}/capture', body({ amount: {} }), 'insert'],
  ['/holds/{id}/capture', {}, 'state-change'],
  ['/holds/{id}/void', { operationId: 'holds.void' }, 'state-change'],
  ['/#Action=StartJob', { operationId: 'StartJob' }, 'insert'],
  ['/machines/{id}/start', {}, 'state-change'],
  ['/#Action=DescribeStartTimes', { operationId: 'DescribeStartTimes' }, 'lookup'],
  ['/#Action=ListImportJobs', { operationId: 'ListImportJobs' }, 'lookup'],
  ['/shopping-list', { operationId: 'generateShoppingList' }, 'insert'],
  ['/saved-searches', { operationId: 'createSavedSearch' }, 'insert'],
  ['/filters', { operationId: 'applySearchCriteria' }, 'insert'],
  ['/carts', { operationId: 'getOrCreateCart' }, 'insert'],
  ['/credit-notes', { operationId: 'creditNotesAdd' }, 'insert'],
  ['/plans/{id}/renew', {}, 'increment'],
])('POST %s %j looks like: %s', async ([path, operation, shape]) => {
  expect((await readOne(operation, {}, path)).shape).toBe(shape);
});

describe('a key', () => {
  test.for([
    ['ticket_id', 'Makes the call idempotent. After ten minutes a repeat may not be idempotent.'],
    ['ClientToken', "Ensures idempotency. Don't reuse it if a new idempotent request is needed."],
    ['creatorRequestId', "Leave it out if you don't need idempotency."],
    ['requestId', 'If you must retry, send it again. A retry does not result in duplicate rows.'],
    ['requestId', 'Of two requests with one id, the second request is dropped.'],
    ['UniqueRequestToken', '<p>Lets you retry the call without paying twice.</p>'],
    ['CallerReference', 'Any unique text.'],
    ['seqno', 'Makes each request idempotent.'],
    ['name', 'Prevents duplicate grants when retrying.'],
  ])('is found in %s: %s', async ([name, description]) => {
    expect(await keyOf({ [name]: text(description) })).toBe(name);
  });

  test.for([
    ['ClientToken', 'Not used.'],
    ['idempotency_key', 'Deprecated. This field has no effect.'],
    ['ClientToken', "Needed for idempotency. Idempotency isn't yet supported."],
    ['clientToken', 'Echoed in the response.'],
    ['clientToken', 'Verifies that the worker may see the job.'],
    ['request_id', 'Keep it when you retry, so that we can trace the call.'],
    ['request_id', 'It is safe to retry with it. It is not an idempotency key.'],
    ['jobId', 'The job to retry.'],
    ['name', 'The setting to change, such as Deduplication.'],
  ])('is not found in %s: %s', async ([name, description]) => {
    expect(await keyOf({ [name]: text(description) })).toBeUndefined();
  });

  test("inside an object counts only if it names the request, and not the object's own id", async () => {
    const inside = (name) => keyOf({ config: { properties: { [name]: text('Ensures idempotency.') } } });
    expect([await inside('ClientToken'), await inside('id')]).toEqual(['config.ClientToken', undefined]);
  });

  test("may be named in the operation's description", async () => {
    const fields = { request_token: text('Correlates a request with its response.') };
    expect(await keyOf(fields)).toBeUndefined();
    const description = 'Calls are idempotent for each request_token.';
    expect(await keyOf(fields, { description })).toBe('request_token');
  });

  test.for([text('A random key.', { deprecated: true }), text('Deprecated. A random key.')])(
    'that is deprecated is taken only if there is no other: %j',
    async (idempotency_key) => {
      const approval_id = text('Also serves as the idempotency identifier.');
      expect(await keyOf({ idempotency_key, approval_id })).toBe('approval_id');
      expect(await keyOf({ idempotency_key })).toBe('idempotency_key');
    },
  );
});

describe('a key that the document speaks of and does not declare', () => {
  const description = 'Send an Idempotency-Key header with each POST.';
  test.for([
    ['in the introduction', {}, { info: { description } }],
    ['in the operation', { description }, {}],
    ['in a response', { responses: { 409: { description } } }, {}],
    ['in a schema', {}, { components: { schemas: { Error: { description } } } }],
  ])('%s is quoted, and adding one is not advised', async ([, operation, rest]) => {
    const write = await readOne(operation, rest);
    expect(write).toMatchObject({ key: null, risk: 'high', undeclaredKey: `"${description}"` });
    expect(write.questions[1].evidence).toContain(description);
    expect(JSON.stringify(write)).not.toMatch(/take an Idempotency-Key/i);
  });

  test.for([
    'This API does not support the Idempotency-Key header.',
    'Each webhook that we send has an Idempotency-Key header.',
    'PUT is idempotent.',
  ])('is not read into: %s', async (description) => {
    const write = await readOne({}, { info: { description } });
    expect(write.undeclaredKey).toBeNull();
    expect(write.questions[1].fix).toMatch(/take an Idempotency-Key/i);
  });

  test('is not assumed for a write whose neighbours declare the header', async () => {
    const paths = { '/orders': { post: {} }, '/payments': { post: { parameters: [KEY] } } };
    expect((await read(openApi(paths, { info: { description } }))).operations[0].undeclaredKey).toBeNull();
  });
});

test.for([
  ['It must be unique for every request.', undefined],
  ['It must be unique and is case sensitive.', undefined],
  ['It keeps the work from being done a second time.', undefined],
  ['Wait one minute, and then reuse it.', undefined],
  ['<p>Unique.</p><p>A <code>key</code> is valid for ten minutes.</p>', 'A key is valid for ten minutes.'],
  ['Keys are kept for ever.', 'Keys are kept for ever.'],
  ['Expires after 24h.', 'Expires after 24h.'],
])('the window in "%s" is %s', async ([description, window]) => {
  const { questions } = await readOne({ parameters: [{ ...KEY, description }] });
  expect(questions[6].evidence.split('\n')[0]).toBe(`Window: ${window ? `"${window}"` : 'not declared.'}`);
});
