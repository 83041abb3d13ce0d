import { createHmac } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { verifyOption } from '../../src/http/signatures/options.js';
import { startApi } from '../support/api.js';
import { startApp } from '../support/apps.js';
import { launchCli, listOps, routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';
import { scratch } from '../support/scratch.js';
import { OTHER_SECRET, SECRET, signed } from './providers.js';

const SCHEMES = ['stripe', 'standard', 'svix', 'github', 'shopify'];
const MINUTE = 60_000;
const verifierOf = (options) => verifyOption()(options, 'verify');
const faultIn = (options, { headers, body }) =>
  verifierOf(options).faultIn({ head: { headers }, bytes: Buffer.from(body), arrivedAtMs: Date.now() });
const hook = (scheme, more = {}) => ({
  path: `/${scheme}`,
  verify: { scheme, secret: SECRET },
  onUnknown: 'hold',
  ...more,
});

test('the gateway lets each provider in once an event, and refuses altered, stale and forged requests with no record', async () => {
  const api = await startApi();
  const { url, store, output } = await startGateway(
    api.url,
    routes(...SCHEMES.map((scheme) => hook(scheme))),
  );
  const refuseAll = async (scheme) => {
    const path = `/${scheme}`;
    const genuine = signed(scheme, 'evt_1', { path });
    const isTimed = !['github', 'shopify'].includes(scheme);
    for (const request of [
      { ...genuine, body: genuine.body.replace('é', 'e') },
      { ...genuine, body: JSON.stringify(JSON.parse(genuine.body)) },
      { ...genuine, headers: {} },
      { ...genuine, path: `${path.toUpperCase()}/`, method: 'PUT', headers: {} },
      signed(scheme, 'evt_1', { path, secret: OTHER_SECRET }),
      ...(isTimed ? [-6, 6] : []).map((off) =>
        signed(scheme, 'evt_1', { path, at: Date.now() + off * MINUTE }),
      ),
    ])
      expectProblem(await send(url, request), 401, 'signature-invalid', 'unknown');
  };
  for (const scheme of SCHEMES) await refuseAll(scheme);
  expect([api.effects, await listOps(store)]).toEqual([[], []]);

  for (const scheme of SCHEMES) {
    const path = `/${scheme}`;
    const first = signed(scheme, 'evt_1', { path, at: Date.now() - 4 * MINUTE });
    expect(await send(url, first)).toMatchObject({ status: 201, replayed: false });
    expect(String(api.effects.at(-1).body)).toBe(first.body);
    expect(await send(url, signed(scheme, 'evt_1', { path, tries: 2 }))).toMatchObject({ replayed: true });
    // Nor does a forger get the recorded response.
    await refuseAll(scheme);
  }
  expect((await listOps(store)).map(({ key }) => key)).toEqual(SCHEMES.map(() => 'evt_1'));
  expect(api.effects).toHaveLength(SCHEMES.length);
  expect(output.stderr).not.toContain(SECRET.slice(6));
});

test('a body reaches a signed path by no other method, while a handshake passes', async () => {
  const api = await startApi();
  const list = [hook('stripe', { method: 'POST' }), hook('github'), { path: '/*', repeatable: true }];
  const { url } = await startGateway(api.url, routes(...list));
  for (const path of ['/stripe', '/github', '/x/../stripe'])
    for (const request of [{ method: 'GET' }, { method: 'GET', chunked: true }, { method: 'DELETE' }])
      expect((await send(url, { path, body: '{"id":"1"}', ...request })).status).toBeOneOf([400, 401]);
  expect(api.effects).toEqual([]);
  for (const request of [
    { method: 'GET', path: '/github?challenge=1' },
    { method: 'PUT', path: '/orders' },
  ])
    expect((await send(url, request)).status).toBe(201);
});

test('secrets come from the environment, and any of several will do', async () => {
  const api = await startApi();
  const config = scratch('routes.yaml');
  const secrets = '[{ env: HOOK_SECRET }, { env: OLD_HOOK_SECRET }]';
  writeFileSync(
    config,
    `routes:\n  - path: /hook\n    verify: { scheme: stripe, secret: ${secrets}, tolerance: 1h }\n    onUnknown: hold\n`,
  );
  const env = { HOOK_SECRET: `${SECRET}\r\n`, OLD_HOOK_SECRET: OTHER_SECRET };
  const { url } = await startGateway(api.url, ['--config', config], { env });
  const statuses = [];
  for (const secret of [SECRET, OTHER_SECRET, 'whsec_third'])
    statuses.push(
      (await send(url, signed('stripe', secret, { secret, at: Date.now() - 50 * MINUTE }))).status,
    );
  expect(statuses).toEqual([201, 201, 401]);
});

test.for([
  ['Give it "verify", or list the status', { path: '/a', eventId: { field: 'id' }, onUnknown: 'hold' }],
  [
    'from NO_SUCH_SECRET, must be text',
    hook('stripe', { verify: { scheme: 'stripe', secret: { env: 'NO_SUCH_SECRET' } } }),
  ],
  ['needs "onUnknown"', hook('stripe', { onUnknown: undefined })],
  ['would not verify them', { path: '/*' }, hook('stripe')],
  [
    'needs "verify" for its queue',
    { path: '/a', eventId: { field: 'id' }, onUnknown: 'repeat', queue: true },
  ],
  ['takes bodies of up to 10 MiB', hook('github', { queue: true, maxBodyMib: 25 })],
])('the gateway does not start, and says: %s', async ([cause, ...list]) => {
  const flags = ['--upstream', 'http://127.0.0.1:9', '--port', '0', ...routes(...list)];
  const { code, stderr } = await launchCli(['gateway', ...flags], { cwd: scratch() }).exited;
  expect([code > 0, stderr]).toEqual([true, expect.stringContaining(cause)]);
});

test.for(['Express 5', 'Fastify', 'Hono'])(
  'the %s middleware verifies too, behind a body parser',
  async (name) => {
    const options = { verify: { scheme: 'stripe', secret: SECRET }, kind: 'hook', onUnknown: 'hold' };
    const app = await startApp(
      name,
      { ...options, routes: [{ path: '/b', onUnknown: 'hold' }] },
      { parserFirst: true },
    );
    for (const path of ['/a', '/b']) {
      for (const request of [signed('stripe', 'evt_1', { path, secret: OTHER_SECRET }), { path, key: 'k' }])
        expectProblem(await send(app.url, request), 401, 'signature-invalid', 'unknown');
      for (const replayed of [false, true])
        expect(await send(app.url, signed('stripe', 'evt_1', { path }))).toMatchObject({
          status: 201,
          replayed,
        });
    }
  },
);

describe('a signature', () => {
  const mac = (text, algorithm = 'sha256', encoding = 'hex') =>
    createHmac(algorithm, SECRET).update(text).digest(encoding);
  const body = '{"id":"1"}';

  test('may be one of several in its header, and those of other versions count for nothing', () => {
    const { headers, ...request } = signed('standard', 'a');
    const [, good] = headers['webhook-signature'].split(',');
    const faultWith = (more) =>
      faultIn({ scheme: 'standard', secret: SECRET }, { ...request, headers: { ...headers, ...more } });
    expect(faultWith({ 'webhook-signature': `v1,AAAA v2a,${good} v1,${good}` })).toBeUndefined();
    for (const signature of [`v2,${good}`, good, 'v1,', `v1,${good}x`, `v1,${good.slice(0, 20)}`, 'v1,é'])
      expect(faultWith({ 'webhook-signature': signature })).toMatch('matches no secret');
    expect(faultWith({ 'webhook-id': 'b' })).toMatch('matches no secret');
    expect(faultWith({ 'webhook-timestamp': String(Number(headers['webhook-timestamp']) + 1) })).toMatch(
      'matches no',
    );
    for (const time of [undefined, '', 'NaN', '1e9', '-1'])
      expect(faultWith({ 'webhook-timestamp': time })).toMatch('not a Unix time');
  });

  test("of Stripe's cannot be made fresh by a second time beside the first", () => {
    const old = signed('stripe', 'a', { at: Date.now() - 60 * MINUTE });
    const [value, now] = [old.headers['stripe-signature'], `t=${Math.floor(Date.now() / 1000)}`];
    for (const header of [`${now},${value}`, `${value},${now}`, value.replace(/t=\d+,/, '')])
      expect(
        faultIn({ scheme: 'stripe', secret: SECRET }, { ...old, headers: { 'stripe-signature': header } }),
      ).toBeDefined();
  });

  test.for([
    [{}, () => ({ sig: mac(body).toUpperCase() })],
    [{ algorithm: 'sha512', encoding: 'base64' }, () => ({ sig: mac(body, 'sha512', 'base64') })],
    [
      { prefix: 'v0=', timestampHeader: 'At', signs: 'v0:{timestamp}:{body}' },
      (at) => ({ at: String(at), sig: `v0=${mac(`v0:${at}:${body}`)}` }),
    ],
    [
      { prefix: 'h1=', separator: ';', timestampPrefix: 'ts=', signs: '{timestamp}:{Topic}:{body}' },
      (at) => ({ topic: 'paid', sig: `ts=${at}000; h1=${mac(`${at}000:paid:${body}`)}` }),
    ],
  ])('of a general HMAC, %j, is checked, and can be made again later', ([format, headersAt]) => {
    const options = { scheme: 'hmac', header: 'Sig', secret: [OTHER_SECRET, SECRET], ...format };
    const now = Math.floor(Date.now() / 1000);
    expect(faultIn(options, { headers: headersAt(now), body })).toBeUndefined();
    expect(faultIn(options, { headers: headersAt(now), body: `${body} ` })).toBeDefined();

    const old = headersAt(now - 3600);
    expect(faultIn(options, { headers: old, body }) !== undefined).toBe('signs' in format);
    const fresh = verifierOf(options).signAgain({ headers: old }, Buffer.from(body), Date.now());
    const headers = {
      ...old,
      ...Object.fromEntries(fresh.map(([name, value]) => [name.toLowerCase(), value])),
    };
    expect(faultIn({ ...options, secret: SECRET }, { headers, body })).toBeUndefined();
  });
});

test.for([
  [{ scheme: 'stripe', secret: undefined }, 'Is its environment variable set?'],
  [{ scheme: 'stripe', secret: [SECRET, ' \n'] }, 'verify.secret[1] must be text'],
  [{ scheme: 'strype', secret: SECRET }, 'one of standard, svix, stripe, github, shopify, hmac'],
  [{ scheme: 'standard', secret: 'whpk_AAAA' }, 'whsec_ and then base64'],
  [{ scheme: 'standard', secret: 'whsec_' }, 'whsec_ and then base64'],
  [{ scheme: 'github', secret: SECRET, tolerance: '1m' }, 'signs no time'],
  [{ scheme: 'github', secret: SECRET, header: 'Sig' }, 'no option "header"'],
  [{ scheme: 'hmac', secret: SECRET }, 'verify.header must be'],
  [{ scheme: 'hmac', secret: SECRET, header: 'Sig', signs: '{timestamp}' }, 'with {body} in it'],
  [{ scheme: 'hmac', secret: SECRET, header: 'Sig', timestampHeader: 'At' }, 'a time that is not signed'],
])('%j is refused', ([options, cause]) => {
  expect(() => verifierOf(options)).toThrow(cause);
});
