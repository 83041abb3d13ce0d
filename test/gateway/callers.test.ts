import { describe, expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { listOps, routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';

describe('with no scope', () => {
  test('any other credential is refused: no replay, and no second run after a token refresh', async () => {
    const api = await startApi();
    const { url } = await startGateway(api.url, ['--credential-header', 'User-Agent']);
    const names =
      'authorization x-api-key x-access-token x-client-secret x-session cookie x-user-id x-tenant stripe-account x-jwt x-amzn-oidc-data x-client-cert x-forwarded-email x-ms-client-principal x-client-id x-shop x-till x-merchant-id ssl-client-subject-dn x-org x-forwarded-user cf-access-client-id cloudfront-viewer-cert-subject x-goog-iap-sub x-consumer-custom-id x-stainless-shop sec-ch-shop x-request-id-owner origin from x_forwarded_for user-agent';
    for (const name of names.split(' ')) {
      await send(url, { key: name, headers: { [name]: 'id=1' } });
      for (const other of [{ headers: { [name]: 'id=2' } }, {}, { body: '{}' }]) {
        expectProblem(await send(url, { key: name, ...other }), 422, 'caller-changed', 'unknown');
      }
      expect(await send(url, { key: name, headers: { [name]: 'id=1' } })).toMatchObject({ replayed: true });
    }
    expect(api.effects).toHaveLength(names.split(' ').length);
  });

  test('what changes between retries without changing the caller does not count', async () => {
    const { url } = await startGateway((await startApi()).url);
    const noise = (n) => ({ 'user-agent': `v${n}`, 'x-csrf-token': n, 'x-xsrf-token': n, 'x-request-id': n });
    await send(url, {
      key: 'k',
      headers: { ...noise(1), cookie: 'sid=1; lang=en; _ga=1; _ga_AB=1; csrftoken=1' },
    });
    const retry = await send(url, {
      key: 'k',
      headers: { ...noise(2), cookie: '_gid=2; lang=en; sid=1; _ga=2' },
    });
    expect(retry.replayed).toBe(true);
  });

  test('a cookie counts unless its whole name is a known one', async () => {
    const api = await startApi();
    const { url } = await startGateway(api.url);
    const names = [
      'shop',
      'csrf_session',
      '_ga_session',
      '_pk_user',
      'mp_login_mixpanel',
      '__utm_',
      'AWSALBAuth',
    ];
    for (const key of names) {
      await send(url, { key, headers: { cookie: `${key}=1` } });
      expectProblem(
        await send(url, { key, headers: { cookie: `${key}=2` } }),
        422,
        'caller-changed',
        'unknown',
      );
    }
    expect(api.effects).toHaveLength(names.length);
  });

  test('a credential counts in an ignored query parameter and in tracing data, where the rest does not', async () => {
    const api = await startApi();
    const { url } = await startGateway(
      api.url,
      routes({ path: '/*', ignore: [{ query: 'api_key' }, { query: 'ts' }] }),
    );
    const post = (apiKey, tenant, n) =>
      send(url, {
        key: 'k',
        path: `/orders?api_key=${apiKey}&ts=${n}`,
        headers: { baggage: `sentry-public_key=${n},tenant=${tenant}` },
      });
    await post('a', 'a', 1);
    expect((await post('a', 'a', 2)).replayed).toBe(true);
    for (const other of [await post('b', 'a', 1), await post('a', 'b', 1)])
      expectProblem(other, 422, 'caller-changed', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('the log names what changed, and ignoring that lets the same retry through', async () => {
    const api = await startApi();
    const first = await startGateway(api.url);
    const post = (url, n, shop = 'a') =>
      send(url, {
        key: 'k',
        headers: { 'x-shop': shop, 'x-edge-node': `node${n}`, cookie: `sid=1; seen=${n}` },
      });
    await post(first.url, 1);
    expect((await post(first.url, 2)).text).not.toContain('x-edge-node');
    await expect
      .poll(first.logs)
      .toMatchObject([{ problem: 'caller-changed', changed: ['x-edge-node', 'cookie seen'] }]);
    expect(first.output.stderr).not.toContain('node2');

    const flags = ['--ignore-header', 'X-Edge-*', '--ignore-cookie', 'seen'];
    const { url } = await startGateway(api.url, flags, { store: first.store });
    expect((await post(url, 2)).replayed).toBe(true);
    expectProblem(await post(url, 2, 'b'), 422, 'caller-changed', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('a retry may carry the cookies that the first response set, with those values only', async () => {
    const set = [
      'messages=paid; Path=/',
      'sid=rolled; HttpOnly',
      'cart=; Max-Age=0',
      'guest=deleted; Expires=Thu, 01 Jan 1970 00:00:01 GMT',
    ];
    const api = await startApi((response) => response.writeHead(303, { 'set-cookie': set }).end());
    const { url } = await startGateway(api.url);
    const post = (cookie) => send(url, { key: 'k', headers: { cookie } });
    await post('sid=first; cart=1; guest=1');
    for (const same of ['sid=first', 'sid=rolled', 'messages=paid; sid=first', 'messages=paid; sid=rolled'])
      expect([same, (await post(`${same}; cart=1; guest=1`)).replayed]).toEqual([same, true]);
    for (const other of [
      'sid=stranger; cart=1; guest=1',
      'messages=paid; cart=1; guest=1',
      'messages=other; sid=first; cart=1; guest=1',
      'sid=stranger; sid=rolled; cart=1; guest=1',
      'sid=rolled; guest=1',
      'sid=rolled; cart=1; guest=deleted',
    ])
      expectProblem(await post(other), 422, 'caller-changed', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('a refreshed token after a recorded 401 is told of the setting that would have freed the key', async () => {
    const api = await startApi((response) => response.writeHead(401).end());
    const { url, logs } = await startGateway(api.url);
    await send(url, { key: 'k', headers: { authorization: 'old' } });
    const refused = await send(url, { key: 'k', headers: { authorization: 'new' } });
    expectProblem(refused, 422, 'caller-changed', 'unknown');
    expect(refused.text).toContain('--not-applied');
    await expect.poll(logs).toMatchObject([{ message: expect.stringContaining('--not-applied') }]);
  });

  test('--credential-cookie names the only cookies that count', async () => {
    const { url } = await startGateway((await startApi()).url, ['--credential-cookie', 'sid']);
    const withCookie = (cookie) => send(url, { key: 'k', headers: { cookie } });
    await withCookie('sid=1; cart=1');
    expect((await withCookie('cart=2; sid=1')).replayed).toBe(true);
    expectProblem(await withCookie('sid=2; cart=1'), 422, 'caller-changed', 'unknown');
  });

  test('a misspelt --credential-cookie does not make all callers one', async () => {
    const { url } = await startGateway((await startApi()).url, ['--credential-cookie', 'SID']);
    await send(url, { key: 'k', headers: { cookie: 'sid=1' } });
    expectProblem(
      await send(url, { key: 'k', headers: { cookie: 'sid=2' } }),
      422,
      'caller-changed',
      'unknown',
    );
  });
});

test('--scope-header gives each account its own keys, and refuses a request with none or two', async () => {
  const api = await startApi();
  const { url } = await startGateway(api.url, ['--scope-header', 'X-Account']);
  const as = (account, authorization = 'old') =>
    send(url, { key: 'k', headers: { 'x-account': account, authorization } });
  expect([(await as('a')).text, (await as('b')).text]).toEqual(['{"order":1}', '{"order":2}']);
  expect(await as('a', 'refreshed')).toMatchObject({ text: '{"order":1}', replayed: true });
  for (const account of [[], '', ['a', 'b']])
    expectProblem(await as(account), 403, 'scope-missing', 'unknown');
  expect(api.effects).toHaveLength(2);
});

describe('--auth-url', () => {
  async function start() {
    const accounts = new Map([
      ['a-old', 'a'],
      ['a-new', 'a'],
      ['b', 'b'],
    ]);
    const auth = await startApi((response, _count, { headers }) => {
      const account = accounts.get(headers.authorization);
      if (account) response.writeHead(200, { 'idempotency-scope': account }).end();
      else response.writeHead(401, { 'www-authenticate': 'Bearer' }).end('who?');
    });
    const api = await startApi();
    const gateway = await startGateway(api.url, ['--auth-url', `${auth.url}/whoami`]);
    const as = (authorization, more = {}) =>
      send(gateway.url, { key: 'k', headers: { authorization, ...more } });
    return { accounts, auth, api, as, store: gateway.store };
  }

  test('scopes keys by account, across a token refresh', async () => {
    const { auth, api, as, store } = await start();
    await as('a-old');
    expect(await as('a-new')).toMatchObject({ text: '{"order":1}', replayed: true });
    expect(await as('b', { 'idempotency-scope': 'a' })).toMatchObject({
      text: '{"order":2}',
      replayed: false,
    });
    expect(api.effects).toHaveLength(2);
    expect(await listOps(store)).toMatchObject([{ scope: 'a' }, { scope: 'b' }]);
    expect(auth.effects[2]).toMatchObject({
      method: 'GET',
      url: '/whoami',
      headers: { 'x-forwarded-method': 'POST', 'x-forwarded-uri': '/orders' },
    });
    expect(auth.effects[2].headers['idempotency-scope']).toBeUndefined();
  });

  test('is asked on replays too, so a revoked token gets nothing', async () => {
    const { accounts, as } = await start();
    await as('a-old');
    accounts.delete('a-old');
    expect(await as('a-old')).toMatchObject({
      status: 401,
      text: 'who?',
      headers: { 'www-authenticate': 'Bearer' },
    });
  });

  test('runs nothing when it fails or names no account', async () => {
    const { auth, api, as } = await start();
    auth.answer = (response) => response.end();
    expectProblem(await as('b'), 403, 'scope-missing', 'unknown');
    for (const answer of [(response) => response.writeHead(500).end(), (response) => response.destroy()]) {
      auth.answer = answer;
      expectProblem(await as('b'), 503, 'unavailable', 'unknown');
    }
    expect(api.effects).toHaveLength(0);
  });
});
