import { describe, expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { listOps, routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';

const FORM = { 'content-type': 'application/x-www-form-urlencoded' };

describe('a key from elsewhere', () => {
  test.for([
    ['a header', { header: 'PayPal-Request-Id' }, (id) => ({ headers: { 'paypal-request-id': id } })],
    ['the query', { query: 'ref' }, (id) => ({ path: `/orders?ref=${id}` })],
    ['a JSON number', { field: 'order.refs.0' }, (id) => ({ body: `{"order":{"refs":[${id}]}}` })],
    ['mislabelled JSON', { field: 'ref' }, (id) => ({ headers: FORM, body: `\ufeff{"ref":"${id}"}` })],
    ['a form', { field: 'order[ref]' }, (id) => ({ headers: FORM, body: `a=1&order%5Bref%5D=${id}` })],
    [
      'a multipart form',
      { field: 'ref' },
      (id) => ({
        headers: { 'content-type': 'multipart/form-data; boundary="b b"' },
        body: `--b b\r\nContent-Disposition: form-data; name="ref"\r\n\r\n${id}\r\n--b b--`,
      }),
    ],
  ])('can come from %s', async ([, key, requestWith]) => {
    const api = await startApi();
    const { url, store } = await startGateway(api.url, routes({ path: '/orders', key }));
    const ids = ['9007199254740992', '9007199254740993'];
    for (const id of [...ids, ...ids]) await send(url, requestWith(id));
    expect(api.effects).toHaveLength(2);
    expect((await listOps(store)).map((record) => record.key)).toEqual(ids);
  });

  test('names one operation, whatever its volatile parts say', async () => {
    const api = await startApi();
    const route = { path: '/orders', key: { field: 'ref' }, ignore: [{ field: 'sentAt' }, { query: 'sig' }] };
    const { url } = await startGateway(api.url, routes(route));
    const post = (at, amount) =>
      send(url, { path: `/orders?sig=${at}`, body: JSON.stringify({ ref: 7, sentAt: at, amount }) });
    for (const at of [1, 2]) expect(await post(at, 100)).toMatchObject({ status: 201, replayed: at === 2 });
    expectProblem(await post(1, 101), 422, 'key-reused', 'unknown');
    expect(api.effects.map(({ body }) => JSON.parse(body).sentAt)).toEqual([1]);
  });

  test('is required, unless the route says otherwise', async () => {
    const api = await startApi();
    const key = { field: 'ref' };
    const { url } = await startGateway(
      api.url,
      routes({ path: '/orders', key }, { path: '/notes', key, requireKey: false }),
    );
    expectProblem(await send(url), 400, 'key-missing', 'not-applied');
    for (const body of ['{"ref":{}}', '{"ref":""}', '{"ref":"a\\u0000"}']) {
      expectProblem(await send(url, { body }), 400, 'key-invalid', 'not-applied');
    }
    expectProblem(await send(url, { headers: FORM, body: 'ref=%D6%D0' }), 400, 'key-invalid', 'not-applied');
    await send(url, { path: '/notes' });
    expect(api.effects.map(({ body }) => String(body))).toEqual(['{"amount":100}']);
  });

  test('gives way to the usual header where a request lacks it, and is never read from ambiguous JSON', async () => {
    const api = await startApi();
    const { url } = await startGateway(
      api.url,
      routes({ path: '/orders', key: { field: 'ref' }, requireKey: false }),
    );
    for (const method of ['POST', 'POST', 'DELETE', 'DELETE']) await send(url, { method, key: method });
    expectProblem(await send(url, { body: '{"ref":"1","a":1,"a":2}' }), 400, 'key-invalid', 'not-applied');
    expect(api.effects.map(({ method }) => method)).toEqual(['POST', 'DELETE']);
  });

  test('belongs to its route, so one order can be paid and refunded, each once', async () => {
    const api = await startApi();
    const key = { param: 'id' };
    const flags = routes(
      { path: '/orders/:id/pay', key, window: 'forever' },
      { path: '/orders/:id/refund', key },
    );
    const { url, store } = await startGateway(api.url, flags);
    for (const action of ['pay', 'refund', 'pay', 'refund']) await send(url, { path: `/orders/7/${action}` });
    expectProblem(await send(url, { path: '/Orders//%37/pay/' }), 422, 'key-reused', 'unknown');
    expect(api.effects).toHaveLength(2);
    expect((await listOps(store)).map(({ expiresAt }) => expiresAt)).toEqual([undefined, expect.any(String)]);
  });
});

describe('an event', () => {
  const hook = (onUnknown) => ({
    path: '/hooks/*',
    eventId: [{ field: 'id' }, { field: 'type' }],
    onUnknown,
    notApplied: 401,
  });
  let delivery = 0;
  const deliver = (url, event = {}) =>
    send(url, {
      path: `/hooks/pay?at=${++delivery}`,
      headers: {
        host: `h${delivery}.test`,
        'x-signature': `s${delivery}`,
        authorization: `Bearer ${delivery}`,
      },
      body: JSON.stringify({ id: 'evt_1', type: 'paid', sentAt: delivery, ...event }),
    });

  test('delivered three times with new timestamps and signatures is handled once', async () => {
    const api = await startApi((response) => response.end('success'));
    const { url } = await startGateway(api.url, [...routes(hook('hold')), '--scope-header', 'x-account']);
    for (let count = 0; count < 3; count++)
      expect(await deliver(url)).toMatchObject({ status: 200, text: 'success' });
    expect(api.effects).toHaveLength(1);
    await deliver(url, { type: 'refunded' });
    expect(api.effects).toHaveLength(2);
  });

  test.for([
    ['repeat', 201, 0],
    ['check', 201, 1],
    ['hold', 500, 0],
  ])('after an unknown outcome, follows onUnknown: %s', async ([onUnknown, status, questions]) => {
    const api = await startApi((response) => response.writeHead(500).end());
    const check = await startApi((response) => response.end('{"outcome":"not-applied","voided":true}'));
    const { url } = await startGateway(api.url, [...routes(hook(onUnknown)), '--check-url', check.url]);
    await deliver(url);
    api.answer = created;
    expect([(await deliver(url)).status, check.effects.length]).toEqual([status, questions]);
  });

  test('is refused at start-up on a route that would mix senders or policies', async () => {
    const start = (...list) =>
      startGateway('http://127.0.0.1:9', [...routes(...list), '--check-url', 'http://127.0.0.1:9/check']);
    await expect(start({ ...hook('hold'), path: '/hooks/:shop' })).rejects.toThrow('needs { param: shop }');
    await expect(start({ ...hook('hold'), kind: 'http' })).rejects.toThrow('is checked on one route');
  });

  test('may arrive as a GET, where the route names that method', async () => {
    const api = await startApi();
    const route = {
      path: '/notify',
      method: 'get',
      eventId: { query: 'trade_no' },
      onUnknown: 'hold',
      notApplied: 401,
    };
    const { url } = await startGateway(api.url, routes(route));
    for (const at of [1, 2]) await send(url, { method: 'GET', path: `/notify?trade_no=7&at=${at}` });
    expect(api.effects).toHaveLength(1);
  });
});
