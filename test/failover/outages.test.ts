// A store that goes silent, or is no longer fit to keep records.
import { copyFileSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { openDatabase } from '../../src/stores/sqlite/database.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { startMysql } from '../servers/mysql.js';
import { startRedisPair, until } from '../servers/pairs.js';
import { startPostgres } from '../servers/postgres.js';
import { startRedis } from '../servers/redis.js';
import { startSwitchboard } from '../servers/switchboard.js';
import { cli, startGateway } from '../support/cli.js';
import { connectForTest } from '../support/databases.js';
import { charge } from '../support/ledger.js';
import { describeWith, findProgram } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { behindOneAddress, startFleet, stopping } from './fleet.js';

const MYSQL = findProgram('mysqld') ? [] : ['mariadbd'];

describeWith(['postgres', 'redis-server', ...MYSQL], 'Servers', () => {
  // All three at once, since most of the time goes on waiting for timeouts.
  test('after connections have gone silent, gateways come back by themselves, and SIGTERM ends one meanwhile', {
    timeout: 120_000,
  }, async () => {
    async function goSilent(starting) {
      const server = await stopping(starting);
      const board = await stopping(startSwitchboard(server.port));
      const fleet = await startFleet(board.before(server.url ?? (await server.createDatabase())));
      const leaving = await fleet.start(0);
      await fleet.underLoad(async () => {
        await fleet.progress(50);
        board.fallSilent();
        const ended = leaving.kill('SIGTERM');
        expect(await fleet.gateways[0].readiness()).toBe(503);
        expect((await ended).code).toBe(0);
        await until('both have tried to connect again', async () => board.swallowed() >= 2);
        board.comeBack();
        await fleet.progress(50);
      });
      await fleet.expectEachOnce();
    }
    await Promise.all([startPostgres(), startMysql(), startRedis()].map(goSilent));
  });

  test.for([
    ['Postgres', () => startPostgres('fsync=off'), 'set fsync to on'],
    [
      'MySQL',
      () => startMysql('innodb-flush-log-at-trx-commit=0'),
      'set innodb_flush_log_at_trx_commit to 1',
    ],
  ])(
    '%s that can lose a commit is refused with the fix, unless the loss is accepted',
    async ([, start, fix]) => {
      const url = await (await stopping(start())).createDatabase();
      const { code, stderr } = await cli('migrate', '--store', url);
      expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining(fix) });
      expect((await cli('migrate', '--store', url, '--allow-data-loss')).code).toBe(0);
    },
  );

  test('a Redis that is replaced by one that evicts is refused, and once that is mended it gets the records back', async () => {
    const [first, second] = await Promise.all([
      stopping(startRedis()),
      stopping(startRedis('appendonly no', 'maxmemory 100mb', 'maxmemory-policy allkeys-lru')),
    ]);
    const board = await stopping(startSwitchboard(first.port));
    const fleet = await startFleet(board.before(first.url));
    await fleet.underLoad(() => fleet.progress(200));
    board.pointTo(second.port);
    await first.kill();

    const effects = fleet.api.effects.length;
    await until(
      'both have noticed',
      async () => fleet.codes().filter((code) => code === 'STORE_UNFIT').length === 2,
    );
    expect([(await fleet.post(0)).status, await fleet.gateways[1].readiness()]).toEqual([503, 503]);
    expect([fleet.api.effects.length, (await second.command('DBSIZE')).trim()]).toEqual([effects, '0']);
    expect(fleet.alarms().at(-1).message).toContain('set maxmemory-policy to noeviction');

    await second.command('CONFIG', 'SET', 'maxmemory-policy', 'noeviction');
    await second.command('CONFIG', 'SET', 'appendonly', 'yes');
    await fleet.expectEachOnce();
  });

  test('a Redis with no append-only file can be allowed, and must still not evict', async () => {
    const server = await stopping(startRedis('appendonly no', 'maxmemory 100mb'));
    expect((await cli('migrate', '--store', server.url)).stderr).toContain('--allow-no-aof');
    expect((await cli('migrate', '--store', server.url, '--allow-no-aof')).code).toBe(0);
    await server.command('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
    expect((await cli('migrate', '--store', server.url, '--allow-no-aof')).stderr).toContain('can evict');
  });

  test("an app's own ioredis client follows a switchover and outlasts a silence, on the database that it had selected", async () => {
    const pair = await behindOneAddress(startRedisPair);
    const client = new Redis(pair.url).on('error', () => {});
    onTestFinished(() => client.disconnect());
    await client.select(3);
    const ledger = await openLedger({
      store: redisStore(client),
      storeTimeout: '1s',
      lease: '1s',
      onAlarm() {},
    });
    onTestFinished(() => ledger.close({ timeout: 100 }));
    let effects = 0;
    const comesBack = () => until('it replays', () => ledger.run(charge, () => ++effects).catch(() => false));
    await comesBack();
    await pair.caughtUp();
    await pair.promote();
    await pair.demote();
    pair.board.pointTo(pair.replica.port);
    await comesBack();
    pair.board.fallSilent();
    pair.board.comeBack();
    await comesBack();
    expect([effects, await pair.replica.command('INFO', 'keyspace')]).toEqual([
      1,
      expect.not.stringContaining('db0'),
    ]);
  });
});

test.for([
  ['deleted', (path) => rmSync(path)],
  ['robbed of its log', (path) => rmSync(`${path}-wal`)],
  ['replaced by a backup', (path) => (copyFileSync(path, `${path}.old`), renameSync(`${path}.old`, path))],
])('gateways stop with an alarm when their SQLite file is %s', async ([, harm]) => {
  const path = scratch('ops.db');
  const fleet = await startFleet(path);
  expect((await fleet.post(0)).status).toBe(201);
  harm(path);
  await until('it is not ready', async () => (await fleet.gateways[0].readiness()) === 503);
  for (const at of [0, 1, 0]) expect((await fleet.post(at)).status).toBe(503);
  await expect.poll(fleet.codes).toEqual(['STORE_UNFIT', 'STORE_UNFIT']);
  expect([fleet.api.effects.length, await fleet.gateways[0].readiness()]).toEqual([1, 503]);
});

test.for(['a copy', 'a backup', 'a VACUUM'])('a SQLite file that shrinks through %s', async (cause) => {
  const [path, copy, alarms] = [scratch('ops.db'), scratch('copy.db'), []];
  const ledger = await openLedger({ store: sqliteStore(path), onAlarm: ({ code }) => alarms.push(code) });
  const other = openDatabase(path);
  onTestFinished(() => ledger.close({ timeout: 1 }).then(() => other.close()));
  const checkpoint = () => other.exec('PRAGMA wal_checkpoint(TRUNCATE)');
  const run = (key) => ledger.run({ kind: 'charge', key }, () => 'x'.repeat(100_000));
  checkpoint();
  if (cause === 'a backup') other.exec(`VACUUM INTO '${copy}'`);
  else copyFileSync(path, copy);
  await run('first');
  await run('second');
  checkpoint();
  await run('first');
  await ledger.ping();
  const { size } = statSync(path);

  if (cause === 'a VACUUM') {
    await ledger.forget({ kind: 'charge', key: 'first' }, { reason: 'a test' });
    other.exec('VACUUM');
    checkpoint();
  } else writeFileSync(path, readFileSync(copy));
  expect(statSync(path).size).toBeLessThan(size);
  const outcome = await run('third').then(
    () => 'runs',
    () => 'is refused',
  );
  expect([outcome, alarms]).toEqual(cause === 'a VACUUM' ? ['runs', []] : ['is refused', ['STORE_UNFIT']]);
});

test('a transaction does not commit to a SQLite file that was deleted while it ran', async () => {
  const path = scratch('app.db');
  const ledger = await connectForTest(path).open();
  await expect(ledger.transaction(charge, () => rmSync(path))).rejects.toMatchObject({ code: 'NOT_APPLIED' });
});

test('a SQLite handle with no journal on disk is refused, unless the loss is accepted', async () => {
  const db = connectForTest(scratch('app.db'));
  db.pool.exec('PRAGMA journal_mode = MEMORY');
  await expect(db.open()).rejects.toThrow('set journal_mode to WAL');
  await db.open({}, { allowDataLoss: true });
});

test('a gateway names its store in full, and says whether it is new', async () => {
  const fleet = await startFleet(scratch('ops.db'));
  const { store, output } = fleet.gateways[0];
  expect(output.stdout).toContain(`\nStore: ${store} (new`);
  await fleet.post(0);
  const again = await startGateway(fleet.api.url, [], { store });
  expect(again.output.stdout).toContain(`\nStore: ${store}\n`);
});
