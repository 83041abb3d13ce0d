// A replica takes over under load. Two gateways live through it, and every key is retried at the other one.
import { randomUUID } from 'node:crypto';
import { Cluster } from 'ioredis';
import pg from 'pg';
import postgres from 'postgres';
import { createCluster as createLowestCluster } from 'redis-lowest';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import {
  askPostgres,
  QUICK_SYNC,
  replicaControls,
  startMysqlPair,
  startPostgresPair,
  startRedisPair,
  until,
} from '../servers/pairs.js';
import { startPgBouncerBefore } from '../servers/postgres.js';
import { startRedisCluster } from '../servers/redis.js';
import { startSwitchboard } from '../servers/switchboard.js';
import { send } from '../support/client.js';
import { connectForTest } from '../support/databases.js';
import { charge } from '../support/ledger.js';
import { describeWith, findProgram } from '../support/programs.js';
import { behindOneAddress, startFleet, stopping } from './fleet.js';

const MYSQL = findProgram('mysqld') ? [] : ['mariadbd'];

async function loseWritesUnderLoad(pair, fleet) {
  await pair.caughtUp();
  await fleet.underLoad(async () => {
    await fleet.progress(50);
    await pair.fallBehind();
    await fleet.progress(150);
    await pair.failOver();
  });
  await fleet.expectEachOnce();
  expect(fleet.codes().filter((code) => code.startsWith('RECORDS'))).toEqual([
    'RECORDS_RESTORED',
    'RECORDS_RESTORED',
  ]);
}

async function switchOverUnderLoad(pair) {
  const fleet = await startFleet(pair.url);
  const readiness = () => Promise.all(fleet.gateways.map((gateway) => gateway.readiness()));
  expect(await readiness()).toEqual([200, 200]);
  await fleet.underLoad(async () => {
    await fleet.progress(50);
    await pair.caughtUp();
    await pair.promote();
    await pair.demote();
    expect(await readiness()).toEqual([503, 503]);
    pair.board.pointTo(pair.replica.port);
    await fleet.progress(50);
  });
  await fleet.expectEachOnce();
  expect(await readiness()).toEqual([200, 200]);
}

describeWith(['postgres'], 'Postgres', () => {
  test('a standby that lags is promoted, and nothing runs twice', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    await loseWritesUnderLoad(pair, await startFleet(pair.url));
  });

  test('a switchover that leaves the old primary read-only needs no restart', async () => {
    await switchOverUnderLoad(await behindOneAddress(startPostgresPair));
  });

  test('a ledger that closes while the standby lags stays until its records are safe', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const db = connectForTest(pair.url);
    const ledger = await db.open({ lease: '2s', storeTimeout: '30s', onAlarm() {} });
    await pair.caughtUp();
    const sender = Number(await askPostgres(pair.primary, 'SELECT pid FROM pg_stat_replication'));
    process.kill(sender, 'SIGSTOP');
    await ledger.run(charge, () => 'paid');
    const closing = ledger.close({ timeout: '30s' });
    const isWaiting = `SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'SELECT goal%'`;
    let isClosed = false;
    void closing.then(() => (isClosed = true));
    await until('it waits or has closed', async () => isClosed || askPostgres(pair.primary, isWaiting));
    await pair.fallBehind();
    await pair.promote();
    pair.board.pointTo(pair.replica.port);
    pair.board.cutAll();
    process.kill(sender, 'SIGCONT');
    await closing;
    const next = await db.open({ lease: '2s', onAlarm() {} });
    expect(await next.run(charge, () => 'again')).toEqual({ value: 'paid', replayed: true });
  });

  test("a role with no privileges sees a standby's lag through its slot, on either driver", async () => {
    const { primary, replica, caughtUp } = await stopping(startPostgresPair());
    await askPostgres(primary, `SELECT pg_create_physical_replication_slot('standby')`);
    await askPostgres(replica, `ALTER SYSTEM SET primary_slot_name = 'standby'`);
    await askPostgres(replica, 'SELECT pg_reload_conf()');
    await askPostgres(primary, 'CREATE ROLE shop LOGIN');
    await askPostgres(primary, 'CREATE DATABASE shop OWNER shop');
    const senderOfSlot = () => askPostgres(primary, 'SELECT active_pid FROM pg_replication_slots');
    await until('the slot is in use', senderOfSlot);
    const sender = Number(await senderOfSlot());
    const url = `postgres://shop@127.0.0.1:${primary.port}/shop`;

    for (const pool of [new pg.Pool({ connectionString: url }), postgres(url, { onnotice() {} })]) {
      onTestFinished(() => pool.end());
      const store = postgresStore(pool);
      const ledger = await openLedger({ store });
      const { instance } = await store.identify();
      await caughtUp();
      process.kill(sender, 'SIGSTOP');
      await ledger.ping();
      const position = await store.replicaLag(instance).finally(() => process.kill(sender, 'SIGCONT'));
      expect(position).toMatch(/^\w+\/\w+$/);
      await until('the lag is over', async () => (await store.replicaLag(instance, position)) === undefined);
      await ledger.close();
    }
  });

  test('a new gateway waits for a stalled one to heal, and for a dead one only a lease, with an alarm', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const fleet = await startFleet(pair.url, ['--lease', '10s']);
    const [stalled, dead] = fleet.gateways;
    await pair.caughtUp();
    await pair.fallBehind();
    const lostAt = new Date().toISOString();
    const first = await fleet.post(0, 'kept');
    await fleet.post(1, 'lost');
    stalled.child.kill('SIGSTOP');
    await dead.kill();
    await pair.failOver();

    const starting = fleet.start(0);
    const retried = starting.then(({ url }) => send(url, { key: 'kept' }));
    const { count } = connectForTest(pair.url);
    await until('it began a recovery', () =>
      count(`retrysafe_operations WHERE position('recovery' IN result) > 0`),
    );
    // A gateway that did not wait would go ahead within this time.
    await Promise.race([retried, new Promise((resolve) => setTimeout(resolve, 4000))]);
    stalled.child.kill('SIGCONT');
    expect(await retried).toMatchObject({ replayed: true, text: first.text });

    fleet.gateways[1] = await starting;
    await until('the loss was reported', async () => fleet.codes().includes('RECORDS_LOST'));
    const { message } = fleet.alarms().find(({ alarm }) => alarm === 'RECORDS_LOST');
    const [, from, to] = /between (\S+) and (\S+) /.exec(message);
    expect([from <= lostAt, lostAt <= to, fleet.api.effects.length]).toEqual([true, true, 2]);
  });
});

describeWith(['postgres', 'pgbouncer'], 'PgBouncer', () => {
  test('a retry that is the first call on the new server does not run, although no connection has closed', async () => {
    const pair = await behindOneAddress(startPostgresPair);
    const bouncer = await stopping(startPgBouncerBefore(pair.board.port));
    const fleet = await startFleet(pair.url.replace(`:${pair.board.port}/`, `:${bouncer.port}/`));
    await pair.caughtUp();
    await pair.fallBehind();
    for (let count = 0; count < 20; count++) await fleet.post(count % 2);
    await pair.promote();
    pair.board.pointTo(pair.replica.port);
    pair.board.cutAll();
    await fleet.expectEachOnce();
  });
});

describeWith(MYSQL, 'MySQL', () => {
  test('a replica that lags is promoted, and nothing runs twice', async () => {
    const pair = await behindOneAddress(startMysqlPair);
    await loseWritesUnderLoad(pair, await startFleet(pair.url));
  });

  test('a switchover that leaves the old primary read-only needs no restart', async () => {
    await switchOverUnderLoad(await behindOneAddress(startMysqlPair));
  });
});

describeWith(['redis-server'], 'Redis', () => {
  /** Has the API hold its answers until the claims are on the replica, and the replica has fallen behind. */
  async function loseResults(fleet, { fallBehind }) {
    const { release } = fleet.api.hold();
    const before = fleet.api.effects.length;
    const answers = Array.from({ length: 60 }, (_, count) => fleet.post(count % 2));
    await until('all have arrived', async () => fleet.api.effects.length === before + answers.length);
    await fallBehind();
    release();
    expect(new Set((await Promise.all(answers)).map(({ status }) => status))).toEqual(new Set([201]));
  }

  test('while the old primary still takes writes, no key runs on both', async () => {
    const pair = await stopping(startRedisPair());
    const boards = [
      await stopping(startSwitchboard(pair.primary.port)),
      await stopping(startSwitchboard(pair.primary.port)),
    ];
    const moveOver = (board) => (board.pointTo(pair.replica.port), board.cutAll());
    const fleet = await startFleet(
      boards.map((board) => board.before(pair.url)),
      ['--lease', '5s'],
    );
    await fleet.underLoad(() => fleet.progress(50));
    await loseResults(fleet, { fallBehind: () => pair.promote() });

    // The first gateway stays on the old primary for longer than the second waits for it.
    moveOver(boards[1]);
    await until('the second is back', async () => (await fleet.post(1)).status === 201);
    const both = [await send(fleet.gateways[0].url, { key: 'both' }), await fleet.post(1, 'both')];
    expect(both.map(({ status }) => status)).toEqual([503, 201]);
    expect(await fleet.gateways[0].readiness()).toBe(503);

    await pair.demote();
    boards[0].pointTo(pair.replica.port);
    await fleet.expectEachOnce();
    expect(fleet.codes()).toContain('STORE_DEGRADED');
  });

  test('a switchover that leaves the old primary a replica needs no restart', async () => {
    await switchOverUnderLoad(await behindOneAddress(startRedisPair));
  });

  test('a primary of a cluster dies with results that its replica lacks', { timeout: 120_000 }, async () => {
    const nodes = await startRedisCluster(1, QUICK_SYNC);
    await Promise.all(nodes.map((node) => stopping(node)));
    const [primary] = nodes;
    const portOfReplica = async () =>
      /slave0:.*port=(\d+),state=online/.exec(await primary.command('INFO', 'replication'))?.[1];
    await until('it has a replica', portOfReplica);
    const port = Number(await portOfReplica());
    const replica = nodes.find((node) => node.port === port);
    const fleet = await startFleet(primary.url);
    await fleet.underLoad(() => fleet.progress(50));
    await loseResults(fleet, replicaControls(primary, replica));
    await fleet.underLoad(async () => {
      await primary.kill();
      await replica.command('CLUSTER', 'FAILOVER', 'TAKEOVER');
    });
    await fleet.expectEachOnce();
    expect(fleet.codes()).toContain('RECORDS_RESTORED');

    // One node now has no replica, so a WAIT that went to the wrong node would refuse claims on the others.
    const rootNodes = [{ url: replica.url }];
    for (const client of [
      new Cluster([replica.url]),
      await createLowestCluster({ rootNodes })
        .on('error', () => {})
        .connect(),
    ]) {
      onTestFinished(() => (client.destroy ? client.destroy() : client.disconnect()));
      const ledger = await openLedger({ store: redisStore(client, { prefix: randomUUID() }) });
      await Promise.all(
        Array.from({ length: 50 }, (_, key) => ledger.run({ kind: 'k', key: String(key) }, () => 1)),
      );
      await ledger.close();
    }
  });
});
