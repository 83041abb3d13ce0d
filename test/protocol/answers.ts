import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { cli, listOps } from '../support/cli.js';
import { bearerToken, expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';

const answering =
  (status, headers = {}) =>
  (response) =>
    response.writeHead(status, headers).end();

export function answerTests(front) {
  async function start(settings = {}) {
    const api = await startApi();
    const started = await front.start(api, settings);
    /** Sends one request that gets `answer`, and then its retry, which would succeed. */
    async function twice(answer, request) {
      const before = api.effects.length;
      api.answer = answer;
      const first = await send(started.url, request);
      api.answer = created;
      const retry = await send(started.url, request);
      return { first, retry, runs: api.effects.length - before };
    }
    return { api, twice, ...started };
  }

  test('an answer that says that no work was done frees the key', async () => {
    const { twice } = await start();
    const cases = [
      [401, { 'www-authenticate': 'Bearer' }],
      [401, {}, { authorization: bearerToken(-60) }],
      [429, { 'retry-after': '1' }],
      [421],
      [425],
      [502, { 'proxy-status': 'edge; error=connection_refused' }],
      [400, { 'idempotency-outcome': 'not-applied' }],
      [500, { 'idempotency-outcome': 'not-applied' }],
    ];
    for (const [key, [status, marks, headers]] of cases.entries()) {
      expect(await twice(answering(status, marks), { key, headers })).toMatchObject({
        first: { status, outcome: 'not-applied' },
        retry: { status: 201, replayed: false },
      });
    }
  });

  test("a bare 401, 403 or 429 may be another service's, from after the write, so it is recorded", async () => {
    const { twice } = await start();
    for (const status of [401, 403, 429]) {
      expect(
        await twice(answering(status), { key: status, headers: { authorization: bearerToken(60) } }),
      ).toMatchObject({
        first: { status, outcome: undefined },
        retry: { status, replayed: true },
        runs: 1,
      });
    }
  });

  test('a 499, and a proxy that lost its connection, are unknown', async () => {
    const { twice } = await start();
    const lost = answering(502, { 'proxy-status': 'edge; error=connection_terminated' });
    for (const [key, answer] of [answering(499), lost].entries())
      expect(await twice(answer, { key })).toMatchObject({
        first: { status: 502, outcome: 'unknown' },
        runs: 1,
      });
  });

  test("an owner's lists say what its statuses mean, and a route's come before the general one", async () => {
    const routes = [{ path: '/refunds', applied: [422, 500] }];
    const { twice } = await start({ notApplied: [422, 503], routes });
    for (const status of [422, 503])
      expect(await twice(answering(status), { key: status })).toMatchObject({
        first: { outcome: 'not-applied' },
        retry: { status: 201 },
      });
    for (const status of [422, 500]) {
      expect(await twice(answering(status), { key: `refund ${status}`, path: '/refunds' })).toMatchObject({
        first: { status, outcome: 'applied' },
        retry: { status, outcome: 'applied', replayed: true },
        runs: 1,
      });
    }
  });

  test('a corrected request that meets a recorded refusal is told of the setting', async () => {
    const { api, url } = await start();
    await send(url, { key: 'paid' });
    api.answer = answering(422);
    await send(url, { key: 'refused' });
    const [paid, refused] = await Promise.all(
      ['paid', 'refused'].map((key) => send(url, { key, body: '{}' })),
    );
    expectProblem(refused, 422, 'key-reused', 'unknown');
    expect(JSON.parse(refused.text).detail).toMatch(/refused with 422.*"notApplied" \(--not-applied\)/);
    expect([paid.text.includes('notApplied'), api.effects.length]).toEqual([false, 2]);
  });

  /** The request with the key `k` has timed out at the API, which gives `late` once `finish` is called. */
  async function timedOut(settings, late = created) {
    const started = await start({ timeout: front.briefTimeout, ...settings });
    const [hangUp, finished] = [new AbortController(), gate()];
    started.api.answer = async (...args) => {
      hangUp.abort();
      await finished.opened;
      late(...args);
    };
    await send(started.url, { key: 'k', signal: hangUp.signal }).catch(() => {});
    await expect.poll(() => listOps(started.store, '--state', 'unknown')).toHaveLength(1);
    const [{ id }] = await listOps(started.store);
    const resolve = () => cli('ops', 'resolve', id, '--not-applied', '--store', started.store);
    return { ...started, resolve, finish: finished.open };
  }
  const REPEATABLE = { routes: [{ path: '/orders', repeatable: true }] };

  test("a retry that meets the API's own 409 stays unknown, and later ones get the first attempt's 201", async () => {
    const { api, url, finish, resolve } = await timedOut(REPEATABLE);
    api.answer = answering(409);
    expectProblem(await send(url, { key: 'k' }), 500, 'outcome-unknown', 'unknown');
    expect(await resolve()).toMatchObject({ code: 1, stderr: expect.stringContaining('still awaited') });
    finish();
    await expect
      .poll(() => send(url, { key: 'k' }))
      .toMatchObject({ status: 201, text: '{"order":1}', replayed: true });
  });

  test('a late 409 says nothing about the retry that overtook it', async () => {
    const refused = gate();
    const { api, url, finish, resolve } = await timedOut(REPEATABLE, (response) =>
      response.writeHead(409).end(refused.open),
    );
    api.answer = answering(500);
    await send(url, { key: 'k' });
    finish();
    await refused.opened;
    // A record that was done would refuse this.
    await expect.poll(resolve).toMatchObject({ code: 0 });
  });

  test('a refusal that the API marks as a replay settles an attempt that is in doubt', async () => {
    const { api, url, twice } = await start(REPEATABLE);
    api.answer = answering(500);
    await send(url, { key: 'k' });
    expect(await twice(answering(402, { 'idempotent-replayed': 'true' }), { key: 'k' })).toMatchObject({
      retry: { status: 402, replayed: true },
      runs: 1,
    });
  });

  test('"not applied" is refused while the late answer is awaited, so no retry runs beside it', async () => {
    const { api, url, finish, resolve } = await timedOut();
    expect(await resolve()).toMatchObject({ code: 1, stderr: expect.stringContaining('still awaited') });
    expect((await send(url, { key: 'k' })).outcome).toBe('unknown');
    finish();
    await expect.poll(() => send(url, { key: 'k' })).toMatchObject({ status: 201, replayed: true });
    expect(api.effects).toHaveLength(1);
  });

  const hook = (onUnknown, more) => ({
    routes: [{ path: '/hook', eventId: { field: 'id' }, onUnknown, ...more }],
  });
  const event = (id, path = '/hook') => ({ path, body: JSON.stringify({ id }) });

  test('an event that is held does not run again after a refusal, unless the route lists that status', async () => {
    const { twice } = await start(hook('hold', { notApplied: 403 }));
    for (const status of [301, 400, 401, 404])
      expect(await twice(answering(status), event(status))).toMatchObject({
        first: { outcome: 'unknown' },
        retry: { status: 500, outcome: 'unknown' },
        runs: 1,
      });
    expect(await twice(answering(403), event(403))).toMatchObject({ retry: { status: 201 }, runs: 2 });
  });

  const signed = (id, signature = 'good') => ({ ...event(id), headers: { 'x-signature': signature } });
  const sending =
    (body, status = 200, headers = {}) =>
    (response) =>
      response.writeHead(status, { 'content-type': 'text/plain', 'x-voucher': 'V-81', ...headers }).end(body);

  test("an unverified event's response goes only to the very same delivery, and others get its status", async () => {
    const { api, url } = await start(hook('hold', { notApplied: 403 }));
    for (const [id, status] of [
      ['done', 200],
      ['failed', 500],
    ]) {
      api.answer = sending('voucher V-81', status);
      await send(url, signed(id));
      const others = [
        event(id),
        signed(id, 'forged'),
        { ...signed(id), body: JSON.stringify({ id, sign: 'forged' }) },
        { ...signed(id), path: '/hook?sign=forged' },
      ];
      for (const other of others) {
        const reply = await send(url, other);
        expect([reply.status, reply.replayed]).toEqual([status, status === 200]);
        expect(reply.text + reply.rawHeaders).not.toContain('V-81');
      }
      expect(await send(url, signed(id))).toMatchObject({
        status,
        text: 'voucher V-81',
        headers: { 'x-voucher': 'V-81' },
      });
    }
    expect(api.effects).toHaveLength(2);
  });

  test('a redelivery that is signed anew still gets the acknowledgement that its provider waits for', async () => {
    const { api, url } = await start(hook('repeat'));
    const redeliver = async (id, answer) => {
      api.answer = answer;
      await send(url, signed(id));
      return send(url, signed(id, 'newer'));
    };
    const acknowledgements = [
      'success',
      '[accepted]',
      '{"notificationResponse":"[accepted]"}',
      '{"code":"SUCCESS","message":"成功"}',
      '<xml><return_code><![CDATA[SUCCESS]]></return_code><return_msg><![CDATA[OK]]></return_msg></xml>',
      '<?xml version="1.0" encoding="UTF-8"?><Response/>',
      '{"received":true,"event":"evt_6"}',
    ];
    for (const [at, text] of acknowledgements.entries()) {
      const reply = await redeliver(`evt_${at}`, sending(text));
      expect(reply).toMatchObject({ text, replayed: true, headers: { 'content-type': 'text/plain' } });
      expect(reply.headers['x-voucher']).toBeUndefined();
    }
    const compressed = sending(gzipSync('success'), 200, { 'content-encoding': 'gzip' });
    expect((await redeliver('zipped', compressed)).text).toBe('success');
    for (const [at, text] of ['{"ok":true,"code":4821}', 'success 张三', Buffer.of(200, 201)].entries())
      expect(await redeliver(`secret${at}`, sending(text))).toMatchObject({
        text: '',
        headers: { 'retrysafe-body-withheld': 'true' },
      });
  });

  test('a route can say that its responses are public', async () => {
    const { url } = await start(hook('repeat', { publicResponse: true }));
    await send(url, signed(1));
    expect(await send(url, event(1))).toMatchObject({ text: '{"order":1}', replayed: true });
  });

  test('a response that a person gave an unverified event is kept from others too', async () => {
    const { api, url, store } = await start(hook('hold', { notApplied: 403 }));
    api.answer = answering(500);
    await send(url, signed(1));
    const [{ id }] = await listOps(store);
    const result = JSON.stringify({ status: 200, body: { voucher: 81 } });
    expect((await cli('ops', 'resolve', id, '--store', store, '--applied', '--result', result)).code).toBe(0);
    expect(await send(url, event(1))).toMatchObject({ status: 200, text: '' });
    expect(await send(url, signed(1))).toMatchObject({ status: 200, text: '{"voucher":81}' });
  });

  test('an event that was sent to the wrong spelling of its path is handled at the right one, once', async () => {
    const { api, url } = await start(hook('repeat'));
    api.answer = (response, order, request) =>
      request.url === '/hook' ? answering(301, { location: '/hook/' })(response) : created(response, order);
    expect(await send(url, event(1))).toMatchObject({ status: 301, outcome: 'unknown' });
    for (const path of ['/hook/', '/hook/', '/hook'])
      expect((await send(url, event(1, path))).text).toBe('{"order":2}');
    expect(api.effects).toHaveLength(2);
  });
}
