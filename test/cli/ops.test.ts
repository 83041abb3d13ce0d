import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { startApi } from '../support/api.js';
import { cli, listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { timeOut } from '../support/ledger.js';
import { scratch } from '../support/scratch.js';

async function storeWith(work) {
  const store = scratch('ops.db');
  const ledger = await openLedger({ store: sqliteStore(store) });
  await work(ledger);
  await ledger.close();
  return { store, ops: (...args) => cli('ops', ...args, '--store', store) };
}

test('a record whose attempt is alive cannot be resolved', async () => {
  const api = await startApi();
  const held = api.hold();
  const { url, store } = await startGateway(api.url);
  const first = send(url, { key: 'k' });
  await held.arrived;
  const [{ id }] = await listOps(store, '--state', 'running');
  expect(await cli('ops', 'resolve', id, '--store', store, '--not-applied')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('alive'),
  });
  expect((await send(url, { key: 'k' })).status).toBe(409);
  held.release();
  await first;
});

test('a person can give the response that retries get', async () => {
  const { url, store } = await startGateway(
    (await startApi((response) => response.writeHead(500).end())).url,
  );
  await send(url, { key: 'k' });
  const [{ id }] = await listOps(store);
  expect(
    await cli('ops', 'resolve', id, '--store', store, '--applied', '--result', '{"id":7}'),
  ).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('so give a status'),
  });
  const body = scratch('body.json');
  writeFileSync(body, '{"id":9007199254740993}');
  const response = ['--status', '201', '--header', 'Location: http://shop.test/1', '--body-file', body];
  await cli(
    'ops',
    'resolve',
    id,
    '--store',
    store,
    '--applied',
    ...response,
    '--note',
    'seen on the statement',
  );
  expect(await send(url, { key: 'k' })).toMatchObject({
    status: 201,
    text: '{"id":9007199254740993}',
    replayed: true,
    headers: { location: 'http://shop.test/1' },
  });
  expect((await cli('ops', 'show', id, '--store', store)).stdout).toContain('seen on the statement');
});

test('a key that is given for an id changes nothing, and the error says how to get the id', async () => {
  const { store, ops } = await storeWith((ledger) =>
    ledger.run({ kind: 'k', key: 'order-1' }, timeOut).catch(() => {}),
  );
  for (const [command, ...flags] of [['show'], ['resolve', '--not-applied'], ['forget', '--reason', 'a bug']])
    expect(await ops(command, 'order-1', ...flags)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('"ops find" gives its id'),
    });
  expect(await listOps(store)).toMatchObject([{ key: 'order-1', state: 'unknown' }]);
});

test('show keeps the result hidden until asked, and keys cannot steer the terminal', async () => {
  const { store, ops } = await storeWith((ledger) =>
    ledger.run({ kind: 'k', key: 'a\x1b[2J\nb' }, () => ({ iban: 'DE01', wei: 1n })),
  );
  const [{ id }] = await listOps(store);
  for (const args of [['list'], ['list', '--json'], ['show', id], ['show', id, '--json']]) {
    const { stdout } = await ops(...args);
    expect(stdout).toContain('a\\u001b[2J');
    expect(stdout).not.toContain('DE01');
  }
  expect(JSON.parse((await ops('show', id, '--json', '--result')).stdout).result).toEqual({
    iban: 'DE01',
    wei: '1',
  });
});

test('a filter resolves nothing without --yes, and then only its unknown matches', async () => {
  const { store, ops } = await storeWith(async (ledger) => {
    await ledger.run({ kind: 'email', key: 'sent' }, () => 1);
    for (const kind of ['email', 'charge']) {
      for (const key of ['1', '2']) {
        // The list is in order of time, and that is kept in milliseconds.
        await sleep(2);
        await ledger.run({ kind, key }, timeOut).catch(() => {});
      }
    }
  });
  const resolve = (...more) => ops('resolve', '--kind', 'email', '--not-applied', ...more);
  expect(await resolve()).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('--yes to resolve these 2'),
  });
  expect((await resolve('--yes', '--older-than', '1h')).stdout).toContain('Resolved 0 operations');
  expect(await listOps(store)).toHaveLength(5);
  expect(await resolve('--yes')).toMatchObject({ code: 0 });
  expect((await listOps(store)).map(({ kind, key }) => `${kind} ${key}`)).toEqual([
    'email sent',
    'charge 1',
    'charge 2',
  ]);

  expect((await ops('resolve', '--all', '--applied', '--status', '201', '--yes')).stderr).toContain(
    'is no HTTP request',
  );
  await ops('resolve', '--all', '--applied', '--result', '{"id":"ch_1"}', '--yes');
  const ledger = await openLedger({ store: sqliteStore(store) });
  expect((await ledger.run({ kind: 'charge', key: '1' }, timeOut)).value).toEqual({ id: 'ch_1' });
  await ledger.close();
});

test('a table says when it is cut short, and JSON is whole', async () => {
  const keys = Array.from({ length: 250 }, (_, at) => String(at));
  const { store, ops } = await storeWith((ledger) =>
    Promise.all(keys.map((key) => ledger.run({ kind: 'k', key }, () => 1))),
  );
  expect((await ops('list')).stderr).toContain('more than these 100');
  expect(await listOps(store)).toHaveLength(250);
  expect(await listOps(store, '--state', 'unknown')).toEqual([]);
});
