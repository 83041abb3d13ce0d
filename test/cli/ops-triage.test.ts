import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { givenResponse } from '../../src/console/given-response.js';
import { causeOf, routeOf } from '../../src/console/groups.js';
import { readable } from '../../src/console/readable.js';
import { gatewayAfter } from '../console/harness.js';
import { cli } from '../support/cli.js';
import { send } from '../support/client.js';
import { scratch } from '../support/scratch.js';

async function opsAfter(requests) {
  const incident = await gatewayAfter(requests);
  const ops = (...args) => cli('ops', ...args, '--store', incident.gateway.store);
  const ids = Object.fromEntries((await incident.unknown()).map(({ key, id }) => [key, id]));
  return { ...incident, ops, ids };
}

test('a group is counted, and resolved by its route and cause; records also by several ids', async () => {
  const refund = (at, status) => ({ key: `refund-${at}`, path: `/orders/${at}/refunds`, status });
  const { ops, ids, unknown } = await opsAfter([
    { key: 'a' },
    { key: 'b' },
    refund(1),
    refund(2),
    refund(3),
    refund(4, 500),
  ]);
  const groups = JSON.parse((await ops('groups', '--json')).stdout);
  expect(groups.map(({ count, route }) => `${count} ${route}`)).toEqual([
    '3 POST /orders/:id/refunds',
    '2 POST /orders',
    '1 POST /orders/:id/refunds',
  ]);
  await ops('resolve', '--not-applied', '--route', groups[0].route, '--cause', groups[0].cause, '--yes');
  await ops('resolve', ids.a, ids.b, '--applied');
  expect(await unknown()).toMatchObject([{ key: 'refund-4' }]);
});

test('a second person is told who decided, and adds a result only on purpose', async () => {
  const { ops, ids, gateway } = await opsAfter([{ key: 'freed' }, { key: 'done' }]);
  await ops('resolve', ids.freed, '--not-applied', '--by', 'the day shift');
  await ops('resolve', ids.done, '--applied', '--by', 'the day shift');
  const second = (id, ...more) => ops('resolve', id, '--applied', '--status', '202', ...more);
  expect(await second(ids.freed)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('as not applied by the day shift'),
  });
  expect(await second(ids.done)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/as applied by the day shift.*--add-result/),
  });
  expect((await send(gateway.url, { key: 'done' })).status).toBe(410);
  expect((await ops('show', ids.done)).stdout).toMatch(/settledBy +the day shift\nretriesGet +410/);
  await second(ids.done, '--add-result');
  expect((await send(gateway.url, { key: 'done' })).status).toBe(202);
});

test('broken JSON is refused from a file and inside --result, and a byte order mark is dropped', async () => {
  const { ops, ids, gateway } = await opsAfter([{ key: 'k' }]);
  const file = scratch('body.json');
  const fromFile = ['--status', '201', '--header', 'Content-Type: application/json', '--body-file', file];
  writeFileSync(file, '{"id": 55,');
  for (const given of [fromFile, ['--result', JSON.stringify({ status: 201, body: '{"id": 55,' })]])
    expect(await ops('resolve', ids.k, '--applied', ...given)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('not valid JSON'),
    });
  writeFileSync(file, '\ufeff{"id": 55}\r\n');
  await ops('resolve', ids.k, '--applied', ...fromFile);
  expect((await send(gateway.url, { key: 'k' })).text).toBe('{"id": 55}\r\n');
});

const JSON_TYPE = { 'content-type': 'application/problem+json; charset=utf-8' };
const GZIP = { ...JSON_TYPE, 'content-encoding': 'gzip' };

test.for([
  [{ status: 201, headers: JSON_TYPE }, 'empty body'],
  [{ status: 201, headers: JSON_TYPE, body: Buffer.from('{}', 'utf16le') }, 'not valid JSON'],
  [{ status: 201, headers: GZIP, body: gzipSync('{') }, 'not valid JSON'],
  [{ status: 201, headers: { 'content-encoding': 'br' }, body: 'plain' }, 'cannot be read as br'],
  [{ status: 204, body: 'text' }, 'has no body'],
  [{ status: 303 }, 'Location'],
])('a given response is refused: %#', ([response, cause]) => {
  expect(() => givenResponse(response)).toThrow(cause);
});

test.for([
  { status: 204, headers: JSON_TYPE },
  { status: 201, headers: GZIP, body: gzipSync('{}') },
  { status: 200, headers: { 'content-type': 'text/plain' }, body: '{ is a brace' },
])('a given response is taken: %#', (response) => {
  expect(givenResponse(response).status).toBe(response.status);
});

test.for([
  [
    { headers: [['Content-Type', 'text/plain; charset=latin1']], body: Buffer.from('café', 'latin1') },
    /\n\ncafé$/,
  ],
  [{ body: Buffer.from([0xff, 0]) }, /^2 bytes that are not text/],
  [{ headers: GZIP, body: Buffer.from('plain') }, /5 bytes that are not text/],
  [{ wei: 1n }, /"wei": "1"/],
  ['x'.repeat(200_001), /… and 1 more/],
])('a stored value is readable: %#', ([value, text]) => {
  expect(readable(value)).toMatch(text);
});

test('ids and addresses do not split a group, and versions and statuses do', () => {
  const record = (path, error) => ({
    key: 'mine',
    state: 'unknown',
    error,
    front: { http: { method: 'POST', path } },
  });
  expect(routeOf(record('/v2/oauth2/cus_9xKq1/users/a@b.test/7'))).toBe('POST /v2/oauth2/:id/users/:id/:id');
  expect(causeOf(record('/', 'mine got 503 from 10.0.0.7:8080 after 3001ms'))).toBe(
    '… got 503 from … after …',
  );
});
