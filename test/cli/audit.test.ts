import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { file, KEY, openApi, ordersDocument, write } from '../audit/harness.js';
import { recorded, shop } from '../audit/shops.js';
import { freePort, serve } from '../support/api.js';
import { cli, launchCli, startGateway } from '../support/cli.js';
import { launchScript } from '../support/processes.js';
import { scratch } from '../support/scratch.js';

const none = (place) => place;
const USERS = [
  '--user',
  'Authorization: Bearer alice-secret',
  '--second-user',
  'Authorization: Bearer bob-secret',
];
const probing = (url) => ['--url', url, '--probe', '--late', '1ms'];

test('a document alone gives a table, or JSON, and exit code 0', async () => {
  const path = file(ordersDocument());
  const table = await cli('audit', path);
  expect(table).toMatchObject({ code: 0, stderr: '' });
  expect(table.stdout).toMatch(/POST \/orders +low +unverified +with header Idempotency-Key +insert/);
  expect(table.stdout).toContain('7. What are the window');
  expect(JSON.parse((await cli('audit', path, '--format', 'json')).stdout).operations).toMatchObject([
    {
      method: 'POST',
      path: '/orders',
      key: { in: 'header', name: 'Idempotency-Key' },
      verdict: 'unverified',
    },
  ]);
});

test('without --probe on the command line, the plan is shown and nothing is sent', async () => {
  const api = await shop(none);
  const run = launchCli(['audit', file(ordersDocument()), '--url', api.url], {
    env: { RETRYSAFE_PROBE: 'true' },
  });
  expect(await run.exited).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('counted by GET /orders'),
  });
  expect(api.calls).toEqual([]);
});

test('a host that is not known to be loopback must be named', async () => {
  const api = await shop(none);
  // The guard does not know this spelling, yet it leads to the test's own listener.
  const url = api.url.replace('127.0.0.1', '[::ffff:7f00:1]');
  const path = file(ordersDocument());
  for (const flags of [probing(url), [...probing(api.url), '--count-url', `${url}/orders`]]) {
    expect(await cli('audit', path, ...flags)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('--allow-host [::ffff:7f00:1]'),
    });
  }
  expect(api.calls).toEqual([]);
  const allowed = await cli('audit', path, ...probing(url), '--allow-host', '[::ffff:7f00:1]');
  expect(allowed.stderr).toContain('Probing POST /orders');
});

test('the example shop is judged as the manual says, with exit code 1', async () => {
  const [url] = await launchScript('examples/shop-api.ts', ['0']).printed(/http:\S+/);
  const { code, stdout, stderr } = await cli('audit', 'examples/shop.yaml', ...probing(url));
  expect(code).toBe(1);
  expect(stderr).toMatch(/^Sending real writes to .*POST \/refunds +every probe.*Probing POST/s);
  const table = stdout.split('\n\n')[0];
  expect(readFileSync('docs/audit.md', 'utf8')).toContain(table);
  expect(stdout).toContain('skipped, second user');
});

test('the gateway makes an unsafe API pass every probe', async () => {
  const api = await shop(none);
  const audit = async (url) => {
    const { code, stdout } = await cli(
      'audit',
      file(ordersDocument()),
      ...probing(url),
      ...USERS,
      '--format',
      'json',
    );
    return { code, ...JSON.parse(stdout).operations[0] };
  };
  expect(await audit(api.url)).toMatchObject({ code: 1, verdict: 'unsafe' });
  const behind = await audit((await startGateway(api.url)).url);
  expect(behind).toMatchObject({ code: 0, verdict: 'safe' });
  expect(behind.probes.map(({ result }) => result)).toEqual(Array(9).fill('passed'));
});

test('a command can count the effects, and one that fails leaves the write unverified', async () => {
  const log = scratch('orders.log');
  writeFileSync(log, '');
  const api = await shop((place) => (call) => writeFileSync(log, 'order\n', { flag: 'a' }) ?? place(call));
  const path = file(openApi({ '/orders': { post: write({}, KEY) } }));
  const count = (command) => cli('audit', path, ...probing(api.url), '--count-command', command);
  expect(await count(`wc -l < ${log}`)).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('the count command rose by 1'),
  });
  const broken = await count('exit 3 # hunter2');
  expect(broken).toMatchObject({ code: 3, stdout: expect.stringContaining('it exited with 3') });
  expect(broken.stdout + broken.stderr).not.toContain('hunter2');
});

test.for([
  ['hangs up on every request', (request) => request.socket.destroy(), 'did not answer'],
  ['is down behind its proxy', (_, response) => response.writeHead(502).end(), 'No write could be tested'],
  ['refuses the credentials', (_, response) => response.writeHead(401).end(), 'No write could be tested'],
])('probing an API that %s fails, with exit code 3', async ([, listener, cause]) => {
  const { code, stdout, stderr } = await cli(
    'audit',
    file(ordersDocument()),
    ...probing(await serve(listener)),
  );
  expect([code, stderr]).toEqual([3, expect.stringContaining(cause)]);
  expect(stdout).not.toContain('0 unsafe');
});

test('probing fails when nothing listens', async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  expect(await cli('audit', file(ordersDocument()), ...probing(url))).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('ECONNREFUSED'),
  });
});

test('probing fails when the API goes away after some probes have passed', async () => {
  let writes = 0;
  const api = await shop((place) => (call) => {
    if (++writes > 3) call.response.destroy();
    return recordedOnce(place, call);
  });
  const once = new Map();
  const recordedOnce = (place, call) => once.get(call.key) ?? once.set(call.key, place(call)).get(call.key);
  const { code, stdout } = await cli('audit', file(ordersDocument()), ...probing(api.url));
  expect([code, stdout]).toEqual([3, expect.stringContaining('passed, repeat')]);
});

test('a baseline lets known risks pass, and fails on a new one or a lost key', async () => {
  const baseline = scratch('baseline.json');
  const paths = { '/carts/{id}/items': { post: {} }, '/orders': { post: write({}, KEY) } };
  const check = (changed) => cli('audit', file(openApi(changed)), '--baseline', baseline);
  expect(await check(paths)).toMatchObject({ code: 2, stderr: expect.stringContaining('Cannot read') });
  expect((await cli('audit', file(openApi(paths)), '--save-baseline', baseline)).code).toBe(0);
  const saved = readFileSync(baseline, 'utf8');
  expect(JSON.parse(saved)).toEqual({ acceptedWithoutKey: ['POST /carts/{id}/items'] });

  writeFileSync(baseline, `\ufeff${saved.replaceAll('\n', '\r\n')}`);
  const harmless = {
    '/carts/{cartId}/items': { post: {} },
    '/orders/search': { post: {} },
    '/refunds': { post: write({}, KEY) },
  };
  expect(await check(harmless)).toMatchObject({ code: 0, stderr: '' });
  const worse = await check({ ...paths, '/orders': { post: {} }, '/wallets/{id}/deposit': { post: {} } });
  expect(worse.code).toBe(1);
  expect(worse.stderr.match(/POST \S+/g)).toEqual(['POST /orders', 'POST /wallets/{id}/deposit']);
});

test('a document alone leads with the risk, folds its warnings, and says how to get a verdict', async () => {
  const parameters = ['a', 'b', 'c'].map((name) => ({ $ref: `#/${name}` }));
  const path = file(openApi({ '/search': { post: { parameters } }, '/orders': { post: {} } }));
  const { stdout, stderr } = await cli('audit', path);
  expect(stdout).toMatch(/^1 write looks like an insert.*POST \/orders +HIGH.*POST \/search +low.*--probe/s);
  expect(stdout).not.toContain('0 unsafe');
  expect(stderr).toBe('retrysafe: warning: #/a leads nowhere. --explain lists 2 more.\n');
  expect((await cli('audit', path, '--explain')).stderr).toContain('#/c leads nowhere');
});

test('no report holds a credential, even one that the API echoes', async () => {
  const echo = (place) => (call) => {
    const { authorization, cookie, 'x-shop': custom } = call.headers;
    const seen = [
      authorization,
      authorization.slice(6),
      atob(authorization.slice(6)),
      cookie.split('=')[2],
      custom,
      ...call.query.values(),
    ];
    const body = {
      id: place(call)[1].id,
      seen,
      client_secret: 'hunter2-f',
      pad: 'x'.repeat(1820),
      last: custom.repeat(20),
    };
    return [201, body, { 'set-cookie': 'sid=hunter2-g', 'x-echo': encodeURIComponent(custom) }];
  };
  const api = await shop((place) => recorded()(echo(place)));
  const [page, data] = [scratch('report.html'), scratch('report.json')];
  const [first, second] = [btoa('me:hunter2-a'), btoa('you:hunter2-b')];
  const path = file(ordersDocument({ body: { amount: 1, password: 'hunter2-h' } }));
  const headers = ['-H', 'Cookie: a=1; sid=hunter2-c', '-H', 'X-Shop: hunter2/"e'];
  const others = ['--second-user', `Authorization: Basic ${second}`, '--query', 'k=hunter2 d'];
  const flags = [...probing(api.url), ...headers, ...others, '--output', page, '--output', data];
  const env = { RETRYSAFE_USER: `Authorization: Basic ${first}` };
  const { stdout, stderr } = await launchCli(['audit', path, ...flags], { env }).exited;
  expect(JSON.parse(readFileSync(data, 'utf8')).summary.safe).toBe(1);
  expect(readFileSync(page, 'utf8')).toContain('authorization: [redacted]');
  for (const text of [stdout, stderr, readFileSync(page, 'utf8'), readFileSync(data, 'utf8')]) {
    expect(text).not.toMatch(new RegExp(`hunt|${first}|${second}`));
  }
});

test("a document's text cannot steer the terminal", async () => {
  const { stdout, stderr } = await cli(
    'audit',
    file(openApi({ '/a\u001b[2J': { post: { parameters: [{ $ref: '#/\u001b[2J' }] } } })),
  );
  expect(stdout + stderr).not.toContain('\u001b');
  expect(stdout).toContain('/a\\u001b[2J');
});

test.for(
  [
    [() => ['--probe'], '--probe needs --url'],
    [() => ['--format', 'xml'], '--format must be one of'],
    [() => ['--skip', 'POST /ordres'], 'No write in the document matches "POST /ordres"'],
    [(url) => [...probing(url), '-H', 'Bearer hunter2'], '--header must be a header'],
    [(url) => [...probing(url), '--user', 'Authorization: '], '--user must be a header with a value'],
    [
      (url) => [...probing(url), '-H', 'A: hunter2', '--second-user', 'A: hunter2'],
      "the first user's credentials",
    ],
    [(url) => [...probing(url), '--path', 'id'], 'NAME=VALUE'],
    [(url) => [...probing(url), '--output', scratch('missing/report.html')], 'Cannot write'],
    [(url, path) => [...probing(url), '--output', path], 'would overwrite the document'],
    [(_, path) => ['--save-baseline', path], 'overwrite the document'],
    [(_, path) => ['--baseline', path], 'is not a baseline'],
    [(_, path) => ['--baseline', path, '--save-baseline', scratch('new.json')], 'not both'],
  ].map(([flags, cause]) => ({ flags, cause })),
)('exit code 2, with nothing sent: $cause', async ({ flags, cause }) => {
  const [api, path] = [await shop(none), file(ordersDocument())];
  const { code, stderr } = await cli('audit', path, ...flags(api.url, path));
  expect([code, api.calls]).toEqual([2, []]);
  expect(stderr).toContain(cause);
  expect(stderr).not.toContain('hunter2');
});

test('a document that is missing, or is a URL, gives exit code 2', async () => {
  const api = await shop(none);
  for (const spec of [scratch('missing.yaml'), `${api.url}/openapi.json`])
    expect((await cli('audit', spec)).code).toBe(2);
  expect(api.calls).toEqual([]);
});
