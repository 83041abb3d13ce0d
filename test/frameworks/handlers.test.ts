// What a handler in the same process can do that an upstream cannot: throw, break off, and reach its operation.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { describe, expect, test } from 'vitest';
import { operationOf } from '../../src/frameworks/core/index.js';
import { NotAppliedError } from '../../src/index.js';
import { hangUpDuring, startApp } from '../support/apps.js';
import { expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';
import { all, testLedger } from '../support/ledger.js';
import { APPS, headerOf } from './apps/index.js';

const WRAPPERS = new Set(['node:http', 'a Fetch handler']);

function throwing(error) {
  return () => {
    throw error;
  };
}

describe.for(Object.keys(APPS))('%s', (name) => {
  test('a throw after the write is unknown, and nothing runs again', async () => {
    const app = await startApp(name);
    app.handle = throwing(new Error('mailer down'));
    for (let tries = 0; tries < 2; tries++)
      expect(await send(app.url, { key: 'k' })).toMatchObject({ status: 500, outcome: 'unknown' });
    expect(app.effects).toHaveLength(1);
    if (WRAPPERS.has(name)) expect(app.errors).toMatchObject([{ message: 'mailer down' }]);
  });

  if (!WRAPPERS.has(name))
    test("a thrown refusal frees the key only if it cannot be another service's", async () => {
      const app = await startApp(name, { notApplied: 422 });
      const runsAndOutcome = async (answerWith, error) => {
        const key = randomUUID();
        app.effects.length = 0;
        app.handle = throwing(Object.assign(new Error('refused'), { answerWith }, error));
        const [first, retry] = [await send(app.url, { key }), await send(app.url, { key })];
        expect([first.status, retry.status, retry.outcome]).toEqual([answerWith, answerWith, first.outcome]);
        return [app.effects.length, first.outcome];
      };
      expect(await runsAndOutcome(425, { status: 425 })).toEqual([1, 'unknown']);
      expect(await runsAndOutcome(425, { expose: true })).toEqual([2, 'not-applied']);
      expect(await runsAndOutcome(425, { expose: true, response: {} })).toEqual([1, 'unknown']);
      expect(await runsAndOutcome(404, { statusCode: 404 })).toEqual([1, 'unknown']);
      expect(await runsAndOutcome(422, {})).toEqual([2, 'not-applied']);
      expect(await runsAndOutcome(422, { response: { status: 422 } })).toEqual([1, 'unknown']);
    });

  test('a handler frees its key by throwing NotAppliedError, or by saying so', async () => {
    const app = await startApp(name);
    const usual = app.handle;
    const saying = ({ subject }) => {
      operationOf(subject).notApplied();
      return { status: 503 };
    };
    for (const [key, handle] of [throwing(new NotAppliedError()), saying].entries()) {
      app.handle = handle;
      expect(await send(app.url, { key })).toMatchObject({ outcome: 'not-applied' });
      app.handle = usual;
      expect(await send(app.url, { key })).toMatchObject({ status: 201, replayed: false });
    }
  });

  test('a step that is done is not repeated, and stops "not applied" from being said', async () => {
    const app = await startApp(name, { repeatable: true });
    const [ids, charges] = [[], []];
    app.handle = async ({ subject }) => {
      const op = operationOf(subject);
      ids.push(op.id);
      const charge = await op.step('charge', () => charges.push('charge'));
      if (ids.length === 1) throw new NotAppliedError();
      return { status: 201, body: `${charge} ${op.key} ${op.scope} ${op.signal.aborted}` };
    };
    expect(await send(app.url, { key: 'k' })).toMatchObject({ status: 500, outcome: 'unknown' });
    expect(await send(app.url, { key: 'k' })).toMatchObject({ status: 201, text: '1 k shop false' });
    expect([charges.length, new Set(ids).size]).toEqual([1, 1]);
  });

  test('an answer that breaks off is unknown, and no part of it is sent', async () => {
    const app = await startApp(name);
    async function* chunks() {
      yield Buffer.from('half');
      await new Promise(setImmediate);
      throw new Error('disk failed');
    }
    app.handle = () => ({ status: 200, body: Readable.from(chunks()) });
    for (let tries = 0; tries < 2; tries++)
      expectProblem(await send(app.url, { key: 'k' }), 500, 'outcome-unknown', 'unknown');
    expect(app.effects).toHaveLength(1);
  });

  test('no byte goes out before the response is recorded', async () => {
    const { ledger, link, store } = await testLedger();
    const app = await startApp(name, { ledger });
    const [recording, recorded] = [gate(), gate()];
    link.write = async (writes) => {
      if (writes[0].state === 'done') await (recording.open(), recorded.opened);
      return store.write(writes);
    };
    app.handle = () => ({ status: 201, body: Readable.from([Buffer.from('a'), Buffer.from('b')]) });
    const connected = once(app.server, 'connection');
    const response = send(app.url, { key: 'k' });
    const [[socket]] = await Promise.all([connected, recording.opened]);
    await send(app.url, { method: 'GET' });
    expect(socket.bytesWritten).toBe(0);
    recorded.open();
    expect((await response).text).toBe('ab');
  });

  test('a stream that starts after its client has gone is recorded whole', async () => {
    const app = await startApp(name);
    const chunks = Array.from({ length: 8 }, () => Buffer.alloc(100_000, 'x'));
    await hangUpDuring(app, () => ({ status: 200, body: Readable.from(chunks) }));
    await expect.poll(async () => (await send(app.url, { key: 'k' })).bytes.length).toBe(800_000);
    expect(app.effects).toHaveLength(1);
  });

  test('a handler that is silent after its client has gone becomes unknown, until its late answer', async () => {
    const app = await startApp(name, { abandonAfter: 20 });
    const late = gate();
    await hangUpDuring(app, () => late.opened);
    await expect.poll(() => send(app.url, { key: 'k' })).toMatchObject({ status: 500, outcome: 'unknown' });
    late.open({ status: 201, body: 'late' });
    await expect.poll(() => send(app.url, { key: 'k' })).toMatchObject({ text: 'late', replayed: true });
    expect(app.effects).toHaveLength(1);
  });

  test('an endless stream whose client has gone is closed, and no part of it is recorded', async () => {
    const app = await startApp(name, { abandonAfter: 300 });
    const body = new Readable({ read() {} });
    body.push('data: 1\n\n');
    await hangUpDuring(app, () => ({ status: 200, body }));
    await expect.poll(() => body.destroyed).toBe(true);
    await expect.poll(() => send(app.url, { key: 'k' })).toMatchObject({ status: 500, outcome: 'unknown' });
  });

  test('a scope that gives nothing refuses the request, and one that throws runs nothing', async () => {
    const scopes = [undefined, null, '', 'undefined', {}, Number.NaN, false, 0, 1n, '2'];
    const scope = async (subject) => {
      const at = headerOf(subject, 'x-user');
      return at === 'throw' ? Promise.reject(undefined) : scopes[at];
    };
    const app = await startApp(name, { scope });
    const as = (user) => send(app.url, { key: 'k', headers: { 'x-user': user } });
    for (let at = 0; at < 7; at++) expectProblem(await as(at), 403, 'scope-missing', 'unknown');
    expect((await as('throw')).status).toBeGreaterThanOrEqual(500);
    expect(app.effects).toHaveLength(0);
    for (let at = 7; at < 10; at++) await as(at);
    expect((await all(app.ledger.list())).map((record) => record.scope).sort((a, b) => a - b)).toEqual([
      '0',
      '1',
      '2',
    ]);
  });

  test.for([false, true])(
    'the handler gets the body as it was sent (parser first: %s)',
    async (parserFirst) => {
      const app = await startApp(name, {}, { parserFirst });
      const order = { note: 'é'.repeat(200_000) };
      const binary = { 'content-type': 'application/octet-stream' };
      const requests = [
        { body: JSON.stringify(order) },
        { body: JSON.stringify(order), chunked: true },
        { body: 'x'.repeat(300_000), headers: binary },
        { body: '', headers: binary, chunked: true },
        { body: undefined },
      ];
      for (const [key, request] of requests.entries())
        for (const replayed of [false, true])
          expect(await send(app.url, { key, ...request })).toMatchObject({ status: 201, replayed });
      const [whole, chunked, bytes] = app.effects.map(({ body }) => body);
      for (const body of [whole, chunked])
        expect(Buffer.isBuffer(body) ? JSON.parse(body) : body).toEqual(order);
      expect(bytes).toHaveLength(300_000);

      await send(app.url, { key: 'big', body: '[9007199254740992]' });
      expectProblem(
        await send(app.url, { key: 'big', body: '[9007199254740993]' }),
        422,
        'key-reused',
        'unknown',
      );
    },
  );

  test("an outer layer's header is this request's own, on a replay and on a refusal", async () => {
    const app = await startApp(name);
    const responses = [];
    for (const body of ['{}', '{}', '[]']) responses.push(await send(app.url, { key: 'k', body }));
    expect(responses.map(({ status }) => status)).toEqual([201, 201, 422]);
    const ids = responses.map(({ headers }) => headers['x-request-id']);
    expect(new Set(ids.filter((id) => id?.length === 36)).size).toBe(3);
  });
});
