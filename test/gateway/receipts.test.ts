import { copyFileSync, renameSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startPostgres, startStandby } from '../servers/postgres.js';
import { startApi } from '../support/api.js';
import { cli, listOps, routes, startGateway } from '../support/cli.js';
import { BRIEF, expectProblem } from '../support/client.js';
import { connectForTest, describeOn } from '../support/databases.js';
import { gate } from '../support/gate.js';
import { describeWith } from '../support/programs.js';
import { startShop } from '../support/receipts.js';
import { scratch } from '../support/scratch.js';

/** A shop that has been seen to write receipts. */
async function trustedShop(db, flags) {
  const shop = await startShop(db, flags);
  expect((await shop.post('first', [shop.steps.commit()])).status).toBe(201);
  return shop;
}

const onSqlite = () => connectForTest(scratch('app.db'));

describeOn(['SQLite', 'Postgres', 'PgBouncer', 'MySQL'], (kind) => {
  test('a failure before the commit is not applied in its own answer, and one after it gets the response', async () => {
    const shop = await trustedShop(await kind.fresh());
    const { commit, crash, hangUp } = shop.steps;
    expect(await shop.post('a', [commit({}, crash)])).toMatchObject({
      status: 500,
      text: 'failed',
      outcome: 'not-applied',
    });
    expectProblem(await shop.post('a', [hangUp, crash]), 502, 'not-applied', 'not-applied');
    const response = { status: 201, headers: '{"Location":"/orders/é"}', body: '{"order":"\\"😀"}' };
    for (const next of [[commit(response), crash], [commit()]]) {
      expect(await shop.post('a', next)).toMatchObject({
        status: 201,
        text: response.body,
        replayed: true,
        headers: { 'content-type': 'application/json' },
      });
    }
    expectProblem(await shop.post('b', [commit(), hangUp]), 410, 'result-not-kept', 'applied');
    expect([await shop.ordersOf('a'), await shop.ordersOf('b'), shop.alarms()]).toEqual([1, 1, []]);
  });

  test('a plain receipt leaves the outcome unknown, and a request that arrives after its void does no work', async () => {
    const shop = await trustedShop(await kind.fresh(), ['--upstream-timeout', BRIEF]);
    const { arrive, order, crash } = shop.steps;
    for (const next of [
      [arrive, order, crash],
      [arrive, order],
    ])
      expect(await shop.post('started', next)).toMatchObject({ status: 500, outcome: 'unknown' });

    const [delay, refused] = [gate(), gate()];
    const late = (call) => arrive(call).catch((error) => (refused.open(), Promise.reject(error)));
    expectProblem(
      await shop.post('late', [() => delay.opened, late, order]),
      504,
      'not-applied',
      'not-applied',
    );
    expect((await shop.post('late', [arrive, order])).status).toBe(201);
    delay.open();
    await refused.opened;
    expect([await shop.ordersOf('started'), await shop.ordersOf('late')]).toEqual([1, 1]);
  });

  test('a transaction that is still open is waited for, and is settled with no retry once it ends', async () => {
    const shop = await trustedShop(await kind.fresh(), ['--check-every', '200ms']);
    const { commit, hangUp, crash } = shop.steps;
    for (const [key, ending, state] of [
      ['commits', () => {}, ['done']],
      ['rolls back', crash, []],
    ]) {
      const end = gate();
      const open = (call) => commit({}, () => (hangUp(call), end.opened.then(ending)))(call);
      expectProblem(await shop.post(key, [open]), 502, 'outcome-unknown', 'unknown');
      end.open();
      await expect
        .poll(async () => (await listOps(shop.gateway.store, '--key', key)).map((each) => each.state))
        .toEqual(state);
      expect(await shop.ordersOf(key)).toBe(state.length);
    }
  });

  test('the sweep keeps voids, and an attempt whose receipt it may have taken stays unknown', async () => {
    // A witness is renewed at half this age, and the other half must outlast a stall.
    const shop = await trustedShop(await kind.fresh(), ['--receipts-keep', '8s']);
    const { arrive, order, crash } = shop.steps;
    await shop.post('void', [crash]);
    await shop.post('k', [arrive, order, crash]);
    const markers = async () =>
      (await shop.db.sql.rows("SELECT marker FROM retrysafe_receipts WHERE marker <> 'witness'")).map(
        ({ marker }) => marker,
      );
    await expect.poll(markers, { timeout: 40_000, interval: 100 }).toEqual(['void']);
    expect(await shop.post('k', [arrive, order])).toMatchObject({ outcome: 'unknown' });
    expect(await shop.post('new', [crash])).toMatchObject({ outcome: 'not-applied' });
    expect([await shop.ordersOf('k'), shop.alarms()]).toEqual([1, []]);
  });

  test('migrate makes no ledger there, and prints the same table', async () => {
    const { url, sql } = await kind.fresh();
    const { stdout } = await cli('migrate', '--store', url, '--part', 'receipts');
    expect(stdout).toBe('The table retrysafe_receipts is up to date.\n');
    expect(await sql.rows('SELECT * FROM retrysafe_receipts')).toEqual([]);
    await expect(sql.rows('SELECT * FROM retrysafe_operations')).rejects.toThrow('retrysafe_operations');
    expect((await cli('migrate', '--store', url, '--part', 'receipts', '--print')).stdout).toMatch(
      /CREATE TABLE.*retrysafe_receipts\W+\(\s+attempt_id/,
    );
  });
});

test('a route is trusted only once it has been seen to write receipts, whatever the others do', async () => {
  const shop = await trustedShop(onSqlite(), routes({ path: '/notes', receipts: false }));
  const { commit, order, crash } = shop.steps;
  const outcomeOfFailure = async (path, more) =>
    (await shop.post(JSON.stringify([path, more]), [order, crash], { path, ...more })).outcome;
  await shop.post('refund', [commit()], { path: '/orders/17/refund' });
  await shop.post('note', [commit()], { path: '/notes' });
  await shop.post('version', [commit()], { path: '/api/2/pay' });
  for (const [path, more] of [
    ['/mail'],
    ['/notes'],
    ['/orders/17/ship'],
    ['/api/1/pay'],
    ['/orders', { method: 'PUT' }],
    ['/orders', { headers: { host: 'other.test' } }],
  ])
    expect([path, await outcomeOfFailure(path, more)]).toEqual([path, 'unknown']);
  expect((await shop.post('same route', [crash], { path: '/orders/18/refund' })).outcome).toBe('not-applied');
  await shop.post('no receipt is owed', [order], { path: '/notes' });
  await sleep(1500);
  expect(shop.alarms()).toEqual([]);
});

test('an app that writes no receipts gets no duplicate, and an alarm', async () => {
  const shop = await startShop(onSqlite());
  const { order, crash } = shop.steps;
  await shop.post('fine', [order]);
  await expect.poll(shop.alarms).toEqual(['RECEIPT_MISSING']);
  for (const next of [[order, crash], [order]]) expect((await shop.post('k', next)).outcome).toBe('unknown');
  expect(await shop.ordersOf('k')).toBe(1);
});

test('an app that stops is caught at its next success, for every gateway, and one more receipt does not undo that', async () => {
  const shop = await trustedShop(onSqlite());
  const { commit, order, crash } = shop.steps;
  expect((await shop.post('trusted', [crash])).outcome).toBe('not-applied');
  await shop.post('silent', [order]);
  expect((await shop.post('at once', [order, crash])).outcome).toBe('unknown');
  await expect.poll(shop.alarms).toEqual(['RECEIPT_MISSING']);
  shop.gateway = await shop.start([], { store: shop.gateway.store });
  await shop.post('again', [commit()]);
  for (const key of ['at once', 'later', 'later'])
    expect((await shop.post(key, [order, crash])).outcome).toBe('unknown');
  expect([await shop.ordersOf('at once'), await shop.ordersOf('later')]).toEqual([1, 1]);
  // A receipt that is there is still evidence.
  expect((await shop.post('applied', [commit(), crash])).outcome).toBe('applied');
});

test('a receipt that commits just after the answer is no miss', async () => {
  const shop = await startShop(onSqlite());
  const { commit, crash } = shop.steps;
  const lookedUp = gate();
  await shop.post('early', [
    ({ response }) => void response.writeHead(201).end(),
    () => lookedUp.opened,
    commit(),
    () => new Promise(() => {}),
  ]);
  // A failure has the gateway look for the receipts that it is owed.
  expect((await shop.post('meanwhile', [crash])).outcome).toBe('unknown');
  lookedUp.open();
  await expect.poll(async () => (await shop.post('k', [crash])).outcome).toBe('not-applied');
  expect(shop.alarms()).toEqual([]);
});

test('an attempt from before receipts were turned on is never voided, and trust outlives a kill', async () => {
  const shop = await trustedShop(onSqlite(), ['--lease', '300ms']);
  const { commit, order, crash } = shop.steps;
  const withReceipts = shop.gateway;
  shop.gateway = await startGateway(shop.api.url, [], { store: withReceipts.store });
  await shop.post('before', [order, crash]);

  shop.gateway = withReceipts;
  await shop.post('learnt', [crash]);
  await shop.post('killed', [() => withReceipts.kill(), crash]).catch(() => {});
  shop.gateway = await shop.start([], { store: withReceipts.store });
  await expect.poll(async () => (await shop.post('killed', [commit()])).status).toBe(201);
  expect((await shop.post('before', [commit()])).outcome).toBe('unknown');
  expect([await shop.ordersOf('before'), await shop.ordersOf('killed')]).toEqual([1, 1]);
});

test.for(['emptied', 'restored'])(
  'when the table is %s, a lost receipt is not taken for an absent one',
  async (loss) => {
    const shop = await trustedShop(onSqlite());
    const { arrive, order, crash } = shop.steps;
    const backup = scratch('backup.db');
    shop.db.pool.exec(`VACUUM INTO '${backup}'`);
    await shop.post('k', [arrive, order, crash]);
    await shop.post('seen', [arrive, order]);
    await shop.post('settled once the last is looked up', [crash]);
    if (loss === 'emptied') await shop.db.sql.run('DELETE FROM retrysafe_receipts');
    else {
      shop.db.pool.exec('PRAGMA wal_checkpoint(TRUNCATE)');
      for (const suffix of ['-wal', '-shm']) renameSync(shop.db.url + suffix, backup + suffix);
      copyFileSync(backup, `${shop.db.url}.new`);
      renameSync(`${shop.db.url}.new`, shop.db.url);
      shop.db = connectForTest(shop.db.url);
    }
    const before = shop.api.effects.length;
    expect((await shop.post('k', [arrive, order])).outcome).toBe('unknown');
    expect(shop.api.effects).toHaveLength(before);
    await expect.poll(shop.alarms).toEqual(['RECEIPTS_LOST']);
    expect((await shop.post('new', [crash])).outcome).toBe('not-applied');
  },
);

describeWith(['postgres'], 'a failover', () => {
  test('to a standby that lacks the receipt leaves the attempt unknown, even for a gateway that starts afterwards', async () => {
    const primary = await startPostgres();
    onTestFinished(() => primary.stop());
    const shop = await trustedShop(connectForTest(await primary.createDatabase()));
    const { arrive, order, crash } = shop.steps;
    await shop.post('learnt', [crash]);
    const standby = await startStandby(primary);
    onTestFinished(() => standby.stop());
    const promoted = connectForTest(shop.db.url.replace(`:${primary.port}/`, `:${standby.port}/`));
    await promoted.sql.rows('SELECT pg_promote()');
    await shop.post('k', [arrive, order, crash]);
    await shop.gateway.kill();

    shop.db = promoted;
    shop.gateway = await shop.start([], { store: shop.gateway.store });
    expect((await shop.post('k', [arrive, order])).outcome).toBe('unknown');
    expect([await shop.ordersOf('k'), (await shop.post('new', [crash])).outcome]).toEqual([0, 'not-applied']);
  });

  test('is not assumed after a restart, whose failures are settled once the database is back', async () => {
    const server = await startPostgres();
    onTestFinished(() => server.stop());
    const shop = await trustedShop(connectForTest(await server.createDatabase()));
    await server.kill();
    expect((await shop.post('k', [shop.steps.arrive])).outcome).toBe('unknown');
    await server.start();
    await expect.poll(async () => (await shop.post('k', [shop.steps.commit()])).status).toBe(201);
    expect(await shop.ordersOf('k')).toBe(1);
  });
});

test('what receipts leave unknown goes to the check endpoint, and a broken response is still applied', async () => {
  const check = await startApi((response) => response.end('{"outcome":"applied","response":{"status":200}}'));
  const shop = await trustedShop(onSqlite(), ['--check-url', `${check.url}/check`]);
  const { arrive, commit, crash } = shop.steps;
  expect((await shop.post('absent', [crash])).outcome).toBe('not-applied');
  expect([(await shop.post('started', [arrive, crash])).status, check.effects.length]).toEqual([200, 1]);
  expectProblem(
    await shop.post('broken', [commit({ status: 201, headers: '{' }), crash]),
    410,
    'result-not-kept',
    'applied',
  );
});

test.for([
  ['redis://127.0.0.1:1', 'not in Redis'],
  ['no-such-file.db', 'There is no database at'],
  [
    'postgres://shop:dummy@127.0.0.1:1/none',
    '--receipts postgres://shop@127.0.0.1:1/none: connect ECONNREFUSED',
  ],
])('--receipts %s stops the start', async ([place, cause]) => {
  await expect(startGateway('http://127.0.0.1:9', ['--receipts', place])).rejects.toThrow(cause);
});
