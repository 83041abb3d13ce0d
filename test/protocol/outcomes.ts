import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseSync } from '@photostructure/sqlite';
import { expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { cli, listOps } from '../support/cli.js';
import { BRIEF, BRIEF_MS, expectProblem, send } from '../support/client.js';

export function outcomeTests(front) {
  test('killed after the write, the operation is unknown until a person resolves it', async () => {
    const api = await startApi();
    const held = api.hold();
    const first = await front.start(api, { lease: '300ms', ownProcess: true });
    const lost = ['applied', 'not applied'].map((key) => send(first.url, { key }).catch((error) => error));
    await expect.poll(() => api.effects).toHaveLength(2);
    await first.kill();
    await Promise.all(lost);
    held.release();

    const { url, store } = await front.start(api, { store: first.store });
    await expect.poll(() => listOps(store, '--state', 'unknown')).toHaveLength(2);
    for (const { id, key } of await listOps(store)) {
      expectProblem(await send(url, { key }), 500, 'outcome-unknown', 'unknown');
      expect(await cli('ops', 'resolve', id, '--store', store, `--${key.replace(' ', '-')}`)).toMatchObject({
        code: 0,
      });
    }
    expectProblem(await send(url, { key: 'applied' }), 410, 'result-not-kept', 'applied');
    expect(api.effects).toHaveLength(2);
    expect(await send(url, { key: 'not applied' })).toMatchObject({ status: 201, replayed: false });
  });

  test('a 5xx after the write is unknown: the retry gets it again, and nothing runs', async () => {
    const api = await startApi((response) =>
      response.writeHead(503, { 'idempotency-key': 'k' }).end('mailer down'),
    );
    const { url } = await front.start(api);
    for (let tries = 0; tries < 2; tries++) {
      const response = await send(url, { key: 'k' });
      expect(response).toMatchObject({
        status: 503,
        text: 'mailer down',
        outcome: 'unknown',
        replayed: false,
      });
      expect(response.headers['idempotency-key']).toBeUndefined();
      api.answer = created;
    }
    expect(api.effects).toHaveLength(1);
  });

  test('a 408 is unknown, and never shown as a 4xx', async () => {
    const api = await startApi((response) => response.writeHead(408).end());
    const { url } = await front.start(api);
    expectProblem(await send(url, { key: 'k' }), 504, 'outcome-unknown', 'unknown');
    expectProblem(await send(url, { key: 'k' }), 500, 'outcome-unknown', 'unknown');
    expect(api.effects).toHaveLength(1);
  });

  test('a handler that outlasts its lease keeps the key', async () => {
    const api = await startApi();
    const held = api.hold();
    const { url } = await front.start(api, { lease: BRIEF });
    const first = send(url, { key: 'k' });
    await held.arrived;
    // One renewal would not last this long.
    await sleep(1.5 * BRIEF_MS);
    const duplicate = await send(url, { key: 'k' });
    expectProblem(duplicate, 409, 'in-progress', 'unknown');
    expect(duplicate.headers['retry-after']).toBe('1');
    expectProblem(await send(url, { key: 'k', body: '{}' }), 422, 'key-reused', 'unknown');
    held.release();
    expect([(await first).status, api.effects.length]).toEqual([201, 1]);
  });

  test('a client that hangs up cancels nothing, and its retry gets the result', async () => {
    const api = await startApi();
    const held = api.hold();
    const { url } = await front.start(api);
    const hangUp = new AbortController();
    const first = send(url, { key: 'k', signal: hangUp.signal });
    await held.arrived;
    hangUp.abort();
    await expect(first).rejects.toThrow('aborted');
    expect((await send(url, { key: 'k' })).status).toBe(409);
    held.release();
    await expect.poll(() => send(url, { key: 'k' })).toMatchObject({ status: 201, replayed: true });
    expect(api.effects).toHaveLength(1);
  });

  test('with the store down the answer is 503, and the request does not run later', async () => {
    const api = await startApi();
    const { url, store } = await front.start(api, { storeTimeout: '1s', ownProcess: true });
    const rival = new DatabaseSync(store, { timeout: 20_000 });
    rival.exec('BEGIN IMMEDIATE');
    const refused = await send(url, { key: 'refused' });
    expectProblem(refused, 503, 'unavailable', 'unknown');
    expect(refused.headers['retry-after']).toBe('1');
    rival.close();
    await expect.poll(() => send(url, { key: 'later' })).toMatchObject({ status: 201 });
    expect(api.effects.map(({ headers }) => headers['idempotency-key'])).toEqual(['later']);
    // The refused claim may land once the lock is gone, and holds the key for the moment that it takes to withdraw it.
    await expect.poll(() => send(url, { key: 'refused' })).toMatchObject({ status: 201, replayed: false });
  });

  test('requests that race through two processes run once, and the losers get 409 or the replay', async () => {
    const api = await startApi();
    const first = await front.start(api);
    const fronts = [first, await front.start(api, { store: first.store, ownProcess: true })];
    for (let key = 1; key <= 10; key++) {
      const responses = await Promise.all(
        Array.from({ length: 16 }, (_, at) => send(fronts[at % 2].url, { key })),
      );
      const answers = responses.filter(({ status }) => status !== 409).map(({ text }) => text);
      expect(new Set(answers)).toEqual(new Set([`{"order":${key}}`]));
    }
    expect(api.effects).toHaveLength(10);
  });
}
