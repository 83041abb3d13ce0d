import { describe, expect, test } from 'vitest';
import { findRecords } from '../../src/console/find.js';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { created, startApi } from '../support/api.js';
import { cli, listOps, startGateway } from '../support/cli.js';
import { send } from '../support/client.js';
import { all } from '../support/ledger.js';
import { releasedCommand } from '../support/released.js';

const REQUESTS = {
  ok: { path: '/orders/1?answer=201' },
  refused: { path: '/orders/2?answer=422', method: 'PATCH' },
  bug: { path: '/orders/3?answer=500' },
  proxy: { path: '/refunds?answer=502' },
  impatient: { path: '/refunds?answer=408' },
  cut: { path: '/orders?answer=cut' },
  slow: { path: '/orders?answer=never' },
};

/** A gateway's store with a record for each of the requests, under its name. */
async function afterFailures(options = {}) {
  const api = await startApi((response, _order, { url }) => {
    const answer = url.split('=')[1];
    if (answer === 'cut') response.destroy();
    else if (answer !== 'never') response.writeHead(Number(answer)).end();
  });
  const { url, store } = await startGateway(api.url, [], options);
  // Only the request that is never answered has a short timeout, so that no stall of the machine can fail another.
  const hasty = await startGateway(api.url, ['--upstream-timeout', '1s'], { ...options, store });
  await Promise.all(
    Object.entries(REQUESTS).map(([key, request]) =>
      send(key === 'slow' ? hasty.url : url, { key, ...request }),
    ),
  );
  api.answer = created;
  return {
    api,
    store,
    retry: (key) => send(url, { key, ...REQUESTS[key] }),
    ops: (...args) => cli('ops', ...args, '--store', store),
    keys: async (...filter) => (await listOps(store, ...filter)).map(({ key }) => key).sort(),
  };
}

describe.for(['this', 'the released'])('records of %s gateway', (version) => {
  test('are found by path, method, status, error and age', async () => {
    const { keys } = await afterFailures(version === 'this' ? {} : { command: releasedCommand() });
    for (const [filter, expected] of [
      ['--path /orders', 'cut slow'],
      ['--path /orders/:id --method post', 'bug ok'],
      ['--path /orders/* --status 4xx,201', 'ok refused'],
      ['--status 502', 'cut proxy'],
      ['--status 504,408 --newer-than 1h', 'impatient slow'],
      ['--error BROKE', 'cut'],
      ['--newer-than 1ms', ''],
    ])
      expect((await keys(...filter.split(' '))).join(' '), filter).toBe(expected);
  });
});

test('statuses are listed, and filtered on, without loading a result', async () => {
  const { store, ops } = await afterFailures();
  expect((await ops('list')).stdout).toMatch(/refused +PATCH \/orders\/2 +422\n/);
  const ledger = await openLedger({ store: { ...sqliteStore(store), read: () => Promise.reject() } });
  expect(await all(findRecords(ledger, { status: '2xx,500' }))).toHaveLength(2);
  await ledger.close();
});

test('--status filters with --not-applied, and is the response with --applied', async () => {
  const { ops, keys, retry } = await afterFailures();
  await ops(
    'resolve',
    '--not-applied',
    '--status',
    '502',
    '--path',
    '/refunds',
    '--newer-than',
    '1h',
    '--yes',
  );
  expect(await keys('--state', 'unknown')).toEqual(['bug', 'cut', 'impatient', 'slow']);
  expect(await retry('proxy')).toMatchObject({ status: 201, replayed: false });

  const both = ['resolve', '--applied', '--status', '202', '--where-status', '500'];
  expect((await ops(...both)).stderr).toContain('these 1 as applied, with a response of 202');
  await ops(...both, '--yes');
  expect(await retry('bug')).toMatchObject({ status: 202, replayed: true });
  expect([await keys('--status', '202'), await keys('--status', '500')]).toEqual([['bug'], []]);

  for (const [args, message] of [
    ['--applied --status 502', '--where-status filters'],
    ['--not-applied --status 502 --where-status 500', 'Give one'],
    ['--not-applied --status 50', 'such as 502'],
    ['--not-applied --path orders', 'starts with "/"'],
    ['--not-applied --error ', 'must not be empty'],
  ]) {
    const refused = await ops('resolve', '--yes', ...args.split(' '));
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  }
  expect(await keys('--state', 'unknown')).toEqual(['cut', 'impatient', 'slow']);
});

test('forget frees a done key, and the history says who did and why', async () => {
  const { api, store, ops, retry } = await afterFailures();
  const [[{ id }], [unknown]] = [
    await listOps(store, '--key', 'refused'),
    await listOps(store, '--key', 'bug'),
  ];
  expect(await ops('forget', id)).toMatchObject({ code: 2, stderr: expect.stringContaining('--reason') });
  expect(await ops('forget', unknown.id, '--note', 'why not')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not done'),
  });
  expect(await retry('refused')).toMatchObject({ status: 422, replayed: true });

  expect(await ops('forget', id, '--reason', 'validation was wrong', '--by', 'on call')).toMatchObject({
    code: 0,
  });
  expect((await ops('show', id)).stdout).toMatch(
    /removed\n[^]*history +\S+ forgotten by on call: validation was wrong/,
  );
  const before = api.effects.length;
  expect(await retry('refused')).toMatchObject({ status: 201, replayed: false });
  expect(await retry('refused')).toMatchObject({ status: 201, replayed: true });
  expect(api.effects).toHaveLength(before + 1);
});
