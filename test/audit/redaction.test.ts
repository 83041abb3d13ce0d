import { expect, test } from 'vitest';
import { Redactor } from '../../src/audit/report/redact.js';
import { cli } from '../support/cli.js';
import { file, ID, KEY, openApi, ordersDocument, probe, serveRoutes, settingsFor, write } from './harness.js';
import { recorded, shop } from './shops.js';

const SECRET = 'hunter&two/"é x';
const redactor = (secret = SECRET) =>
  new Redactor(settingsFor('http://127.0.0.1', { users: { first: { 'x-shop': secret } } }));
const json = (text) => JSON.stringify(text).slice(1, -1);

test.for([
  ['as it is', SECRET],
  ['in capitals', SECRET.toUpperCase().replace('É', 'é')],
  ['in JSON that is in JSON', json(json(SECRET))],
  ['in JSON that is ASCII only', 'hunter\\u0026two\\/\\"\\u00e9 x'],
  ['in a URL that is in a URL', encodeURIComponent(encodeURIComponent(SECRET))],
  ['in a form, with small letters', 'hunter%26two%2f%22%c3%a9+x'],
  ['in HTML', 'hunter&amp;two&#x2F;&quot;&eacute; x'],
  ['in base64', Buffer.from(SECRET).toString('base64')],
  ['in hex', Buffer.from(SECRET).toString('hex')],
])('a given value is redacted when it is echoed %s', ([, echo]) => {
  expect(redactor().text(`Refused: ${echo}.`)).toMatch(/^Refused: \[redacted( 1)?\]\.$/);
});

test('the start of a given value is redacted, and so is one of 16 kB', () => {
  expect(redactor('Bearer correct-horse-battery').text('No such key: correct-ho…')).toBe(
    'No such key: [redacted]…',
  );
  expect(redactor('a.b'.repeat(5400)).text(`(${'a.b'.repeat(5400)})`)).toBe('([redacted]…');
});

test.for([
  ['{"credentials":{"value":"hunter"},"n":1}', '{"credentials":[redacted],"n":1}'],
  ['{"a":{"pin":1234,"recovery_codes":["a","b"]}}', '{"a":{"pin":[redacted],"recovery_codes":[redacted]}}'],
  ['<user><Password>hunter</Password></user>', '<user><Password>[redacted]</Password></user>'],
  ['/done#access_token=hunter&state=1', '/done#access_token=[redacted]&state=1'],
  ['{"dsn":"postgres://shop:hunter@db/shop"}', '{"dsn":"postgres://shop:[redacted]@db/shop"}'],
])('%s is redacted by name', ([text, shown]) => {
  expect(redactor().text(text)).toBe(shown);
});

test('ordinary words, names, times and numbers are kept', () => {
  const text = JSON.stringify({
    defaultShippingAddressLine1: '221b Baker Street',
    code: 'INSUFFICIENT_FUNDS_ERROR',
    at: '2030-01-03T14:03:50.310Z',
    url: '/v1/customers/7/orders',
    amount: '12345678901234567890',
  });
  expect(redactor().text(text)).toBe(text);
});

test('a secret that runs over the cut, in a text of 9 MB, is redacted whole', () => {
  const text = JSON.stringify({ pad: 'x'.repeat(1970), token: 'hunter '.repeat(1.3e6) });
  expect(redactor().text(text)).toMatch(/x","token":"\[redacted\]…$/);
});

test('what an API hands out under a plain name is hidden, and equal values can still be told', async () => {
  const issued = [];
  const issuing = (place) => (call) => {
    // With a letter that no random key has, so that none is taken for it.
    issued.push(`live_4z9aB7c2D1e8x${issued.length}`);
    const { password } = call.body;
    return [201, { id: place(call)[1].id, value: issued.at(-1), note: `Log in with ${password}` }];
  };
  const api = await shop((place) => recorded()(issuing(place)));
  const report = await probe(ordersDocument({ body: { amount: 1, password: 'hunter two' } }), api.url);
  expect(report.summary.safe).toBe(1);
  expect(JSON.stringify(report)).not.toMatch(/hunter|4z9a/);
  const [[first, repeat], , [second]] = report.operations[0].probes.map(({ exchanges }) => exchanges);
  const valueIn = ({ response }) => JSON.parse(response.body).value;
  expect(valueIn(first)).toMatch(/^\[redacted \d+\]$/);
  expect(valueIn(repeat)).toBe(valueIn(first));
  expect(valueIn(second)).not.toBe(valueIn(first));
  expect(first.request.headers['idempotency-key']).toBe(api.writes()[0].key);
});

test('credentials in --url, --path and --count-url reach neither the plan nor the report', async () => {
  const echo = ({ path, query }) => [403, { error: `${path} is closed to ${query.get('k')}` }];
  const api = await serveRoutes({ 'GET .*/open': () => [200, []], 'GET .*/closed': echo, 'POST .*': echo });
  const document = file(openApi({ '/hooks/{id}': { post: write({}, ID, KEY) } }));
  const flags = [
    '--url',
    `${api.url}/hunter4f9aB7c2D1e8`,
    '--path',
    'id=hunter-a',
    '--probe',
    '--format',
    'json',
  ];
  for (const count of ['/open', '/closed?k=hunter-b', `${api.url}/closed?k=hunter-c`]) {
    const { stdout, stderr } = await cli('audit', document, ...flags, '--count-url', count);
    expect(stdout).toContain('is closed to');
    expect(stdout + stderr).not.toContain('hunter');
  }
});
