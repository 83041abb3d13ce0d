// The changes of settings that a gateway cannot follow by itself. The protocol suite has those that it can.
import { expect, test } from 'vitest';
import { created, startApi } from '../support/api.js';
import { routes, startGateway } from '../support/cli.js';
import { expectProblem, send } from '../support/client.js';

const SCOPED = ['--scope-header', 'X-Account'];
const as = (url, account, key) => send(url, { key, headers: { 'x-account': account } });

/** The refusal to start with these flags, and the flags that accept the change. */
async function refusalOf(api, flags, store) {
  const { message } = await startGateway(api.url, flags, { store }).catch((error) => error);
  return {
    message,
    accepted: [...flags, ...(/--accept-key-change \w+/.exec(message)?.[0].split(' ') ?? [])],
  };
}

test('turning a scope on is refused, and once it is accepted the keys from before are still replayed', async () => {
  const api = await startApi();
  const before = await startGateway(api.url);
  await as(before.url, 'a', 'k');
  const { message, accepted } = await refusalOf(api, SCOPED, before.store);
  expect(message).toMatch(
    /named with no scope, and this gateway has --scope-header x-account.*--accept-key-change/,
  );
  expect((await as(before.url, 'a', 'k')).replayed).toBe(true);

  const { url } = await startGateway(api.url, accepted, { store: before.store });
  expect(await as(url, 'a', 'k')).toMatchObject({ text: '{"order":1}', replayed: true });
  expectProblem(await as(url, 'b', 'k'), 422, 'caller-changed', 'unknown');
  await as(url, 'a', 'new');
  expectProblem(await as(before.url, 'a', 'new'), 503, 'unavailable', 'unknown');
  expect(api.effects).toHaveLength(2);

  await startGateway(api.url, SCOPED, { store: before.store });
  const stale = accepted.slice(SCOPED.length);
  for (const flags of [stale, ['--scope-header', 'X-Other', ...stale]])
    expect((await refusalOf(api, flags, before.store)).message).toContain(
      'named with --scope-header x-account',
    );
});

test('a gateway that would no longer protect a route is refused, and one with further routes is not', async () => {
  const api = await startApi();
  const pay = { path: '/pay', key: { field: 'ref' } };
  const { store } = await startGateway(api.url, routes(pay));
  const { message, accepted } = await refusalOf(api, [], store);
  expect(message).toContain('The route /pay had a key of its own');
  await startGateway(api.url, routes({ path: '/notes', repeatable: true }, pay), { store });
  for (const change of [
    { method: 'PUT' },
    { key: { header: 'X-Pay-Key' } },
    { key: { field: 'no' }, requireKey: false },
  ])
    expect((await refusalOf(api, routes({ ...pay, ...change }), store)).message).toBe(message);
  await startGateway(api.url, accepted, { store });
  await startGateway(api.url, [], { store });
});

test('a gateway starts again with the same routes, even where one hides another', async () => {
  const flags = routes({ path: '/pay/:id', window: '1d' }, { path: '/pay/*', key: { field: 'ref' } });
  const { store } = await startGateway('http://127.0.0.1:9', flags);
  expect((await startGateway('http://127.0.0.1:9', flags, { store })).url).toContain('127.0.0.1');
});

test('an unknown record is still checked after its route is renamed', async () => {
  const api = await startApi((response) => response.writeHead(500).end());
  const check = await startApi((response) => response.end('{"outcome":"not-applied","voided":true}'));
  const named = (param) => routes({ path: `/orders/:${param}`, key: { param } });
  const { url: before, store } = await startGateway(api.url, named('id'));
  await send(before, { path: '/orders/1' });
  api.answer = created;
  const { url } = await startGateway(api.url, [...named('no'), '--check-url', `${check.url}/check`], {
    store,
  });
  for (const replayed of [false, true])
    expect(await send(url, { path: '/orders/1' })).toMatchObject({ status: 201, replayed });
  expect([api.effects.length, check.effects.length]).toEqual([2, 1]);
});
