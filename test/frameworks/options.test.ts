import { describe, expect, test } from 'vitest';
import { idempotency } from '../../src/frameworks/express/index.js';
import { idempotency as wrap } from '../../src/frameworks/web/index.js';
import { applied, notApplied } from '../../src/index.js';
import { startApp, testOptions } from '../support/apps.js';
import { expectProblem, send } from '../support/client.js';
import { gate } from '../support/gate.js';
import { all, testLedger } from '../support/ledger.js';
import { APPS } from './apps/index.js';

describe('at start-up', () => {
  test.for(Object.keys(APPS))('%s needs a scope', async (name) => {
    await expect(startApp(name, { scope: undefined })).rejects.toThrow('scope must be a function');
  });

  const check = () => notApplied();
  test.for([
    [{ scope: '' }, 'scope must be a function'],
    [{ ledger: Promise.resolve() }, 'is an await missing?'],
    [{ requiredKey: true }, 'has no option "requiredKey"'],
    [{ window: 'a while' }, 'window must be a positive duration'],
    [{ notApplied: [200] }, 'notApplied[0] must be a whole number from 300 to 599'],
    [{ notApplied: 409, applied: [409] }, 'lists 409 under both'],
    [{ maxBodyMib: '20' }, 'maxBodyMib must be a whole number'],
    [{ key: 'orderNo' }, 'must be one of { header: NAME }'],
    [{ key: { field: 'orderNo' } }, 'needs a "kind"'],
    [{ check }, 'needs a "kind", so that its check'],
    [{ kind: 'hook', eventId: { field: 'id' } }, 'needs "onUnknown"'],
    [{ kind: 'hook', eventId: { field: 'id' }, onUnknown: 'check' }, 'and a "check"'],
    [{ transaction: true }, 'needs a SQLite, Postgres or MySQL store'],
    [{ transaction: true, requireKey: false }, 'always requires a key'],
    [{ routes: [{ path: '/orders', key: { param: 'id' } }] }, 'The route /orders has no :id in its path'],
    [{ kind: 'a', check, routes: [{ path: '/b', kind: 'a', check: () => applied() }] }, 'has two checks'],
  ])('%o is refused', async ([own, message]) => {
    const { options } = await testOptions();
    expect(() => idempotency({ ...options, ...own })).toThrow(message);
  });

  test('no options, or no handler, is refused', async () => {
    const { options } = await testOptions();
    expect(() => idempotency()).toThrow('needs an object');
    expect(() => wrap(options)).toThrow('and then a handler');
  });
});

test.for(Object.keys(APPS))('%s takes keys from fields and paths, and ids from events', async (name) => {
  const routes = [
    { path: '/orders/:id/refunds', key: [{ param: 'id' }, { field: 'ref' }], ignore: { field: 'at' } },
    { path: '/hooks', eventId: { field: 'id' }, onUnknown: 'hold' },
  ];
  const app = await startApp(name, { routes }, { parserFirst: true });
  for (const at of [1, 2]) {
    for (const id of ['9007199254740992', '9007199254740993']) {
      const responses = [
        await send(app.url, { path: '/orders/7/refunds', body: `{"ref":${id},"at":${at}}` }),
        await send(app.url, { path: '/hooks', body: `{"id":${id},"try":${at}}` }),
      ];
      for (const response of responses) expect(response).toMatchObject({ status: 201, replayed: at === 2 });
    }
  }
  expectProblem(await send(app.url, { path: '/hooks' }), 400, 'key-missing', 'not-applied');
  expect(app.effects).toHaveLength(4);
});

test('a duplicate waits for the first answer, and a window ends', async () => {
  const { ledger, clock, batches } = await testLedger();
  const app = await startApp('Express 5', {
    ledger,
    wait: '30s',
    routes: [{ path: '/orders', window: '1h' }],
  });
  const answer = gate();
  app.handle = () => answer.opened;
  const both = Promise.all([send(app.url, { key: 'k' }), send(app.url, { key: 'k' })]);
  await expect.poll(() => batches.length).toBeGreaterThan(2);
  answer.open({ status: 201 });
  expect((await both).map(({ status }) => status)).toEqual([201, 201]);
  expect(app.effects).toHaveLength(1);
  clock.aheadMs = 3_601_000;
  expect(await send(app.url, { key: 'k' })).toMatchObject({ status: 201, replayed: false });
});

test("a route's check settles its own unknown operations, and no other route's", async () => {
  const verdicts = { found: applied({ status: 201, body: { id: 7 } }), bare: applied(), void: notApplied() };
  const check = ({ key }) => verdicts[key];
  const app = await startApp('Express 5', { routes: [{ path: '/orders', kind: 'order', check }] });
  const usual = app.handle;
  app.handle = () => ({ status: 500 });
  for (const key in verdicts) await send(app.url, { key });
  await send(app.url, { key: 'void', path: '/other' });
  app.handle = usual;
  expect(await send(app.url, { key: 'found' })).toMatchObject({ text: '{"id":7}', replayed: true });
  expectProblem(await send(app.url, { key: 'bare' }), 410, 'result-not-kept', 'applied');
  expect(await send(app.url, { key: 'void' })).toMatchObject({ status: 201, replayed: false });
  expect(await send(app.url, { key: 'void', path: '/other' })).toMatchObject({ outcome: 'unknown' });
});

test('only the methods that are named are protected, a GET among them', async () => {
  const app = await startApp('Express 5', { method: 'GET', kind: 'callback', key: { query: 'ref' } });
  for (const method of ['GET', 'GET', 'POST', 'POST']) await send(app.url, { method, path: '/paid?ref=1' });
  expect(app.effects.map(({ method }) => method)).toEqual(['GET', 'POST', 'POST']);
  expect(await all(app.ledger.list())).toMatchObject([{ kind: 'callback', key: '1' }]);
});
