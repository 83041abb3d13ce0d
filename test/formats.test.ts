// What users have stored is found and compared by these values. If one changes, old operations run again or are
// refused: change the code back, not the test.
import { expect, test } from 'vitest';
import { decodeValue, encodeValue } from '../src/base/value-codec.js';
import { parseBody } from '../src/http/body.js';
import { formerCallerFingerprint } from '../src/http/caller-format-1.js';
import { eventFingerprint, requestFingerprint } from '../src/http/fingerprint.js';
import { readCalls } from '../src/http/json-rpc.js';
import { KeyedRequest } from '../src/http/keyed-request.js';
import { DEFAULT_RULES } from '../src/http/rules.js';
import { deriveKey } from '../src/index.js';
import { fingerprintOf, operationId, stepId } from '../src/ledger/record/identity.js';
import { encodeNotes, notesOf } from '../src/ledger/record/notes.js';

const ID = 'e28daf85-c0ea-86cb-8055-a83731b03911';

function keyed(headers, body = '', url = '/orders') {
  const bytes = Buffer.from(body);
  const whole = { head: { method: 'POST', url, headers }, bytes };
  return new KeyedRequest(whole, { rules: DEFAULT_RULES, scope: '', key: 'k' });
}

test('ids and derived keys', () => {
  expect(operationId({ kind: 'charge', scope: 'café', key: 'order-1' })).toBe(ID);
  expect(operationId({ kind: 'http', key: 'k' })).toBe('759a6b72-e26c-8ead-9552-b077cdcd85e6');
  expect(stepId(ID, 'ship')).toBe('60b77864-7717-8211-92ce-e6eca07ea857');
  expect(deriveKey('refund', 42, 'a:b', true, new Date(0))).toBe(
    'refund:42:a%3Ab:true:1970-01-01T00%3A00%3A00.000Z',
  );
  expect(deriveKey('x'.repeat(256))).toBe(
    'sha256=85e62acd750c4eb56b7b6a1d66dca5bfaac5f062608a1a893410d0288936c09a',
  );
});

test('fingerprints of input', () => {
  expect(fingerprintOf(undefined)).toBe('wI219ob6dm5e7-A4yO9bfE');
  const input = { b: [1.5, 2n, null], a: new Date(0), $c: Buffer.from('x'), d: new Set(['y', 'x']) };
  expect(fingerprintOf(input)).toBe('-aQjqI1DjQPuRmgSHhLETe');
});

test('fingerprints of requests', () => {
  const headers = { host: 'Shop.test:8080', authorization: 'Bearer t', cookie: 'sid=1; _ga=2' };
  const head = { method: 'POST', url: '/orders?a=1', headers };
  const of = (type, body) => requestFingerprint(head, parseBody(type, Buffer.from(body)));
  expect(of('application/json', '{"b":1.50,"a":"é"}')).toBe('7rlws3f7EaWTs_bzw2QqKG');
  expect(of('text/plain', 'x')).toBe('O1kOfCf0aoGPmzH_MgzlmI');
  expect(of('multipart/form-data; boundary=b', '--b\r\nA: 1\r\n\r\nx\r\n--b--')).toBe(
    'TuVNJHHEdcJp5OD7sR1txG',
  );
  expect(eventFingerprint(head)).toBe('AXDcuYh6sdRcNLVdQrWI9J');
  expect(formerCallerFingerprint(head, DEFAULT_RULES, ID)).toBe('MQ0N-zt-fZlHVIWM11On30');
});

test('what is fingerprinted of JSON-RPC calls, and the ids that are kept with their answer', () => {
  const batch = '[{"method":"a", "id": 1.0, "jsonrpc":"2.0"}, {"jsonrpc":"2.0","method":"b"}]';
  const { body } = readCalls(parseBody('application/json', Buffer.from(batch)));
  expect(String(body.canonical)).toBe(
    '[{"id":0,"jsonrpc":"2.0","method":"a"},{"jsonrpc":"2.0","method":"b"}]',
  );
  const kept = keyed({ 'content-type': 'application/json' }, batch).toKeep({
    status: 200,
    headers: [['A', '1']],
    body: Buffer.from('x'),
  });
  expect(String(encodeValue(kept))).toBe(
    '{"status":200,"headers":[["A","1"]],"body":{"$buffer":[0,1]},"callIds":["1.0"]}\0x',
  );
});

test('stored values', () => {
  const value = [
    undefined,
    Number.NaN,
    1n,
    new Date(0),
    new Map([[1, new Set([2])]]),
    { $a: Buffer.from('x') },
    Uint8Array.of(121),
  ];
  const stored = Buffer.from(
    '[{"$undefined":true},{"$number":"NaN"},{"$bigint":"1"},{"$date":"1970-01-01T00:00:00.000Z"},' +
      '{"$map":[[1,{"$set":[2]}]]},{"$$a":{"$buffer":[0,1]}},{"$bytes":[1,1]}]\0xy',
  );
  expect(encodeValue(value)).toEqual(stored);
  expect(decodeValue(stored)).toStrictEqual(value);
});

test.for([
  ['{}', { window: 30 * 86_400_000 }],
  ['{"window":null,"archive":true}', { window: null, archive: true }],
  ['{"window":1000,"steps":["a"]}', { window: 1000, steps: ['a'] }],
])('the notes %s', ([stored, notes]) => {
  expect([String(encodeNotes(notes)), notesOf({ notes: Buffer.from(stored) })]).toEqual([stored, notes]);
});

test('the caller and the request of a keyed request, and what its response keeps for retries', () => {
  const request = keyed(
    { host: 'shop.test', 'x-merchant-id': '7', cookie: 'sid=1; _ga=2' },
    'x',
    '/orders?b=2&a=1',
  );
  const headers = [
    ['Location', '/orders/'],
    ['Set-Cookie', 'sid=2; Path=/'],
  ];
  const { cookies, redirect } = request.toKeep({ status: 307, headers, body: Buffer.alloc(0) });
  expect([
    request.name.fingerprint,
    JSON.parse(JSON.stringify(request.front)),
    cookies,
    redirect,
    request.after(ID).name.id,
  ]).toMatchInlineSnapshot(`
    [
      "aGcahosJ8DBpdqkUk_hSjN.sM-E74xsMFiG6EHBJjdb41",
      {
        "http": {
          "caller": {
            "cookie sid": "Nn5ruVKnnnI",
            "x-merchant-id": "9JBMr9Dadl2",
          },
          "method": "POST",
          "path": "/orders",
        },
      },
      {
        "cookie sid": "0vh9OZP2Uym",
      },
      {
        "fingerprint": "yPNsrNPgi-pCxUSzhGtRW1",
        "host": "shop.test",
      },
      "923fa803-ffa2-8c44-a56c-8b0340be7112",
    ]
  `);
});
