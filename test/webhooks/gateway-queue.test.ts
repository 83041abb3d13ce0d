import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';
import { expect, test, vi } from 'vitest';
import { startPostgres } from '../servers/postgres.js';
import { created, freePort, startApi } from '../support/api.js';
import { describeInBrowser } from '../support/browser.js';
import { cli, listOps, routes, startGateway } from '../support/cli.js';
import { BRIEF, BRIEF_MS, expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';
import { describeWith } from '../support/programs.js';
import { describeOnStores } from '../support/stores.js';
import { OTHER_SECRET, SECRET, signed } from './providers.js';

const backoff = { first: '10ms', max: '40ms' };
const hook = (more = {}) => ({
  path: '/hook',
  verify: { scheme: 'stripe', secret: SECRET },
  onUnknown: 'repeat',
  queue: { attempts: 3, backoff },
  ...more,
});
const until = (condition) => vi.waitUntil(condition, { timeout: 20_000, interval: 25 });
const idOf = ({ body }) => JSON.parse(body).id;
const idsAt = (api) => api.effects.map(idOf).sort();
const failWith = (status, headers) => (response) => response.writeHead(status, headers).end();
const origin = (port) => `http://127.0.0.1:${port}`;

async function acknowledge({ url }, id, more, scheme = 'stripe') {
  expect(await send(url, signed(scheme, id, more))).toMatchObject({ status: 200, text: '' });
}
async function ops(flags, ...args) {
  const { code, stdout, stderr } = await cli('ops', ...args, ...flags);
  if (code !== 0) throw new Error(stderr);
  return args.includes('--json') ? JSON.parse(stdout) : stdout;
}
const emptied = (store, ...more) =>
  until(async () => (await listOps(store, '--state', 'running', ...more)).length === 0);
const parkedBy = (gateway) => gateway.logs().filter(({ alarm }) => alarm === 'WEBHOOK_PARKED');

describeOnStores((kind) => {
  test('events outlast an outage and a kill, and one that keeps failing is parked until it is replayed', async () => {
    const { url: store, options } = await kind.fresh();
    const table = options ? ['--table', options.prefix] : [];
    const port = await freePort();
    const start = () =>
      startGateway(origin(port), [...routes(hook()), ...table, '--lease', BRIEF], { store });
    const first = await start();
    // Too large for a store to give with a batch of other records.
    const large = { pad: 'x'.repeat(200_000) };
    await Promise.all(
      ['a', 'b', 'a', 'bad', 'a'].map((id) => acknowledge(first, id, id === 'bad' ? large : {})),
    );
    await first.kill();

    const gateway = await start();
    const api = await startApi((response, count, request) => {
      if (idOf(request) === 'bad') response.writeHead(500).end();
      else created(response, count);
    }, port);
    await until(() => parkedBy(gateway).length > 0 && api.effects.length === 5);
    expect(idsAt(api)).toEqual(['a', 'b', 'bad', 'bad', 'bad']);
    const flags = ['--store', store, ...table];
    const [parked, ...others] = await ops(flags, 'messages', '--json', '--bodies');
    expect([parked, others]).toMatchObject([
      { box: 'webhook', name: 'http:* /hook', key: 'bad', attempts: 3, error: 'The upstream answered 500.' },
      [],
    ]);
    expect(parked.body).toEqual({ method: 'POST', path: '/hook', body: signed('stripe', 'bad', large).body });

    api.answer = created;
    await acknowledge(gateway, 'a', { tries: 2 });
    expect(await ops(flags, 'replay', parked.id)).toBe('A running gateway will try it again.\n');
    await emptied(store, ...table);
    expect(idsAt(api)).toEqual(['a', 'b', 'bad', 'bad', 'bad', 'bad']);
    expect(String(api.effects.at(-1).body)).toBe(parked.body.body);
  });
});

test('the answer does not wait for the upstream, which gets the request as it was sent, and a forgery is not stored', async () => {
  const api = await startApi();
  const { arrived, release } = api.hold();
  const gateway = await startGateway(api.url, routes(hook()));
  expectProblem(
    await send(gateway.url, signed('stripe', 'a', { secret: OTHER_SECRET })),
    401,
    'signature-invalid',
    'unknown',
  );
  expectProblem(await send(gateway.url, signed('stripe', undefined)), 400, 'key-missing', 'not-applied');
  expect(await listOps(gateway.store)).toEqual([]);

  const headers = { authorization: 'Basic dXNlcg==', host: 'shop.test', 'retrysafe-attempt-id': 'theirs' };
  await acknowledge(gateway, 'a', { path: '/hook?token=t0ken', headers });
  await arrived;
  expect(api.effects).toMatchObject([
    {
      url: '/hook?token=t0ken',
      headers: {
        ...headers,
        'x-forwarded-for': '127.0.0.1',
        'retrysafe-attempt-id': expect.stringMatching(/^.{36}$/),
      },
    },
  ]);
  // A shutdown lets the delivery finish.
  const exited = gateway.kill('SIGTERM');
  await until(() => gateway.output.stderr.includes('finishing'));
  release();
  expect((await exited).code).toBe(0);
  expect(await listOps(gateway.store)).toMatchObject([{ kind: 'http:* /hook', key: 'a', state: 'done' }]);
});

test.for([
  [
    'stripe',
    ({ body, headers }) => Stripe.webhooks.constructEvent(body, headers['stripe-signature'], OTHER_SECRET),
  ],
  ['standard', ({ body, headers }) => new Webhook(OTHER_SECRET).verify(body, headers)],
])(
  "a late delivery passes the upstream's own check of a %s signature, with another of the secrets",
  async ([scheme, verify]) => {
    const api = await startApi();
    const route = hook({ verify: { scheme, secret: [SECRET, OTHER_SECRET], tolerance: '2h' } });
    await acknowledge(
      await startGateway(api.url, routes(route)),
      'a',
      { at: Date.now() - 3_600_000 },
      scheme,
    );
    await until(() => api.effects.length > 0);
    expect(verify(api.effects[0])).toMatchObject({ id: 'a' });
  },
);

test('under hold, an unknown event is not sent again until a person says so, and then goes on by itself', async () => {
  const api = await startApi(failWith(500));
  const gateway = await startGateway(api.url, routes(hook({ onUnknown: 'hold' })));
  const flags = ['--store', gateway.store];
  for (const id of ['applied', 'not-applied']) await acknowledge(gateway, id);
  await until(() => gateway.logs().length === 2);
  await acknowledge(gateway, 'applied');
  const unknown = await listOps(gateway.store, '--state', 'unknown');
  expect([unknown.length, idsAt(api), parkedBy(gateway)]).toEqual([2, ['applied', 'not-applied'], []]);

  api.answer = created;
  for (const { id, key } of unknown) await ops(flags, 'resolve', id, `--${key}`);
  await emptied(gateway.store);
  expect(idsAt(api)).toEqual(['applied', 'not-applied', 'not-applied']);
});

test('a proxy that answers 502 to everything parks nothing, but one event that alone gets it is parked', async () => {
  const api = await startApi(failWith(502));
  const gateway = await startGateway(api.url, routes(hook()));
  await acknowledge(gateway, 'bad');
  await until(() => api.effects.length > 8);
  expect(parkedBy(gateway)).toEqual([]);

  api.answer = (response, _count, request) => response.writeHead(idOf(request) === 'bad' ? 502 : 200).end();
  let sent = 0;
  await until(() => acknowledge(gateway, `good-${sent++}`).then(() => parkedBy(gateway).length > 0));
  expect(await ops(['--store', gateway.store], 'messages', '--json')).toMatchObject([
    { key: 'bad', attempts: 3 },
  ]);
});

test('a parked event gets one more try when its provider sends it again, is counted, and can be discarded', async () => {
  const api = await startApi(failWith(422));
  const gateway = await startGateway(api.url, [...routes(hook()), '--admin-port', '0']);
  const [, admin] = await gateway.printed(/console at (\S+)\/#/);
  const flags = ['--store', gateway.store];
  for (const times of [1, 2]) {
    await acknowledge(gateway, 'a');
    await until(() => parkedBy(gateway).length === times);
    expect(api.effects).toHaveLength(2 + times);
  }
  const { text } = await send(admin, { method: 'GET', path: '/metrics' });
  expect(text).toContain('retrysafe_inbox_parked_messages 1');
  expect(text).toContain('retrysafe_webhooks_total{kind="http:* /hook",result="parked"} 2');

  const [{ id }] = await ops(flags, 'messages', '--json');
  await ops(flags, 'discard', id, '--reason', 'a test event');
  await expect(ops(flags, 'discard', id, '--reason', 'a test event')).rejects.toThrow('It was discarded by');
  expect(await listOps(gateway.store)).toEqual([]);
});

test('one id at two paths is not dropped: the second is parked', async () => {
  const port = await freePort();
  const gateway = await startGateway(origin(port), routes(hook({ path: '/hook/*' })));
  for (const path of ['/hook/eu', '/hook/us']) await acknowledge(gateway, 'a', { path });
  const api = await startApi(created, port);
  await until(() => parkedBy(gateway).length > 0 && api.effects.length === 1);
  expect(parkedBy(gateway)[0].message).toMatch('used for a different request');
});

test.for([
  ['has lost its queue', { queue: false }],
  ['has been renamed', { method: 'POST' }],
])('what was acknowledged is delivered once after its route %s', async ([, change]) => {
  const port = await freePort();
  const before = await startGateway(origin(port), routes(hook()));
  await acknowledge(before, 'a');
  await before.kill('SIGTERM');

  const api = await startApi(created, port);
  const after = await startGateway(api.url, routes(hook(change)), { store: before.store });
  await emptied(after.store);
  await send(after.url, signed('stripe', 'a'));
  await emptied(after.store);
  expect(idsAt(api)).toEqual(['a']);
});

test("gateways share a queue within its concurrency, for longer than a lease, and leave another app's alone", async () => {
  const release = gate();
  const api = await startApi((response) => release.opened.then(() => response.end()));
  const otherApi = await startApi();
  const flags = (kind) => [...routes(hook({ kind, queue: { concurrency: 2 } })), '--lease', BRIEF];
  const first = await startGateway(api.url, flags('billing'));
  const { store } = first;
  const ids = ['a', 'b', 'c', 'd', 'e', 'f'];
  for (const id of ids) await acknowledge(first, id);
  await startGateway(api.url, flags('billing'), { store });
  const refusal = await startGateway(otherApi.url, flags('shipping'), { store }).catch(
    ({ message }) => message,
  );
  await startGateway(
    otherApi.url,
    [...flags('shipping'), '--accept-key-change', /change (\w+)\./.exec(refusal)[1]],
    { store },
  );

  await until(async () => {
    const entries = await listOps(store, '--kind', 'webhook-queue:gateway:billing');
    return (
      entries.filter(({ createdAt, updatedAt }) => new Date(updatedAt) - new Date(createdAt) > 2 * BRIEF_MS)
        .length >= 4
    );
  });
  expect(api.effects).toHaveLength(4);
  release.open();
  await emptied(store);
  expect([idsAt(api), otherApi.effects]).toEqual([ids, []]);
});

describeInBrowser('the console', (browser) => {
  test('shows a parked webhook without its credentials, and replays it', async () => {
    const api = await startApi(failWith(500));
    const gateway = await startGateway(api.url, [...routes(hook()), '--admin-port', '0']);
    const headers = { authorization: 'Bearer t0ken' };
    await acknowledge(gateway, 'evt_9', { path: '/hook?token=t0ken', headers, note: '<b>paid</b>' });
    await until(() => parkedBy(gateway).length > 0);
    const page = await browser().newPage();
    await page.goto((await gateway.printed(/console at (\S+)/))[1]);
    await page.getByRole('link', { name: 'Parked messages 1' }).click();
    const row = page.getByRole('row', { name: 'evt_9' }).first();
    await row.getByRole('button', { name: 'Body' }).click();
    await page.getByText('<b>paid</b>').waitFor();
    expect(await page.textContent('body')).not.toContain('t0ken');

    api.answer = created;
    await row.getByRole('button', { name: 'Replay' }).click();
    await page.getByText('A running gateway will try it again.').waitFor();
    await emptied(gateway.store);
    expect(api.effects).toHaveLength(4);
  });
});

describeWith(['postgres'], 'with its store down', () => {
  test('the gateway acknowledges nothing', async ({ onTestFinished }) => {
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    const api = await startApi();
    const gateway = await startGateway(api.url, routes(hook()), { store: await server.createDatabase() });
    await server.stop();
    expectProblem(await send(gateway.url, signed('stripe', 'a')), 503, 'unavailable', 'unknown');
    expect(api.effects).toEqual([]);
  });
});
