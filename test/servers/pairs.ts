// A primary with a replica, for each kind of server, behind one interface.
import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { isMariaDb, startMysql } from './mysql.js';
import { startPostgres, startStandby } from './postgres.js';
import { type RedisServer, startRedis } from './redis.js';
import type { Server } from './server.js';

export interface Pair {
  /** Of a database on the primary. */
  url: string;
  primary: Server;
  replica: Server;
  /** Resolves once the replica has all that the primary has. */
  caughtUp(): Promise<void>;
  /** The replica gets nothing more, as one does that lags. */
  fallBehind(): Promise<unknown>;
  promote(): Promise<unknown>;
  /** The primary keeps its connections, and refuses their writes. */
  demote(): Promise<unknown>;
  stop(): Promise<unknown>;
}

export async function until(what: string, isSo: () => Promise<unknown>): Promise<void> {
  for (const giveUpAt = Date.now() + 60_000; !(await isSo()); await sleep(20))
    if (Date.now() > giveUpAt) throw new Error(`It never came true that ${what}.`);
}

export async function askPostgres({ port }: Pick<Server, 'port'>, sql: string): Promise<unknown> {
  const client = new pg.Client(`postgres://postgres@127.0.0.1:${port}/postgres`).on('error', () => {});
  await client.connect();
  return Object.values((await client.query(sql).finally(() => client.end())).rows[0] ?? {})[0];
}

/** What can be done to a standby of `primary`. */
export function standbyControls(
  primary: Server,
  replica: Server,
): Pick<Pair, 'caughtUp' | 'fallBehind' | 'promote'> {
  return {
    async caughtUp() {
      const place = await askPostgres(primary, 'SELECT pg_current_wal_lsn()');
      await until('the standby caught up', () =>
        askPostgres(replica, `SELECT pg_last_wal_replay_lsn() >= '${String(place)}'`),
      );
    },
    async fallBehind() {
      await askPostgres(replica, `ALTER SYSTEM SET primary_conninfo = ''`);
      await askPostgres(replica, 'SELECT pg_reload_conf()');
      await until('the standby left', () =>
        askPostgres(replica, 'SELECT count(*) = 0 FROM pg_stat_wal_receiver'),
      );
    },
    promote: () => askPostgres(replica, 'SELECT pg_promote()'),
  };
}

export async function startPostgresPair(): Promise<Pair> {
  const primary = await startPostgres();
  const url = await primary.createDatabase();
  const replica = await startStandby(primary, 'wal_retrieve_retry_interval=50ms');
  return {
    url,
    primary,
    replica,
    ...standbyControls(primary, replica),
    async demote() {
      await askPostgres(primary, 'ALTER SYSTEM SET default_transaction_read_only = on');
      await askPostgres(primary, 'SELECT pg_reload_conf()');
      await until(
        'it is read-only',
        async () => (await askPostgres(primary, 'SHOW transaction_read_only')) === 'on',
      );
    },
    stop: () => Promise.all([primary.stop(), replica.stop()]),
  };
}

async function askMysql({ port }: Server, sql: string): Promise<Record<string, unknown>> {
  const connection = await mysql.createConnection({
    uri: `mysql://root@127.0.0.1:${port}`,
    multipleStatements: true,
  });
  const [rows] = await connection.query(sql).finally(() => connection.end());
  return (rows as Record<string, unknown>[])[0] ?? {};
}

export async function startMysqlPair(): Promise<Pair> {
  const primary = await startMysql('server-id=1', 'log-bin=log');
  const replica = await startMysql('server-id=2');
  const [follow, source, status] = isMariaDb()
    ? ['CHANGE MASTER TO', 'MASTER', 'SHOW MASTER STATUS']
    : ['CHANGE REPLICATION SOURCE TO', 'SOURCE', 'SHOW BINARY LOG STATUS'];
  const address = `${source}_HOST = '127.0.0.1', ${source}_PORT = ${primary.port}, ${source}_USER = 'root'`;
  await askMysql(replica, `${follow} ${address}; START REPLICA; SET GLOBAL read_only = 1`);
  // Root may write to a read-only server.
  const user = `'shop'@'127.0.0.1'`;
  await askMysql(primary, `CREATE DATABASE shop; CREATE USER ${user}; GRANT ALL ON shop.* TO ${user}`);
  return {
    url: `mysql://shop@127.0.0.1:${primary.port}/shop`,
    primary,
    replica,
    async caughtUp() {
      const { File, Position } = await askMysql(primary, status);
      await askMysql(replica, `SELECT ${source}_POS_WAIT('${String(File)}', ${Number(Position)}, 60)`);
    },
    fallBehind: () => askMysql(replica, 'STOP REPLICA'),
    promote: () => askMysql(replica, 'STOP REPLICA; SET GLOBAL read_only = 0'),
    demote: () => askMysql(primary, 'SET GLOBAL read_only = 1'),
    stop: () => Promise.all([primary.stop(), replica.stop()]),
  };
}

/** A replica has its first copy at once, not five seconds later. */
export const QUICK_SYNC = 'repl-diskless-sync-delay 0';

/** What can be done to a replica of `primary`, in a cluster or not. */
export function replicaControls(
  primary: RedisServer,
  replica: RedisServer,
): Pick<Pair, 'caughtUp' | 'fallBehind'> {
  const offsetOf = (info: string, pattern: RegExp): number => Number(pattern.exec(info)?.[1] ?? -1);
  return {
    async caughtUp() {
      const place = offsetOf(await primary.command('INFO', 'replication'), /master_repl_offset:(\d+)/);
      const hasIt = async (): Promise<boolean> =>
        (await primary.command('INFO', 'replication')).includes('state=online') &&
        offsetOf(await replica.command('INFO', 'replication'), /link_status:up[^]*slave_repl_offset:(\d+)/) >=
          place;
      await until('the replica caught up', hasIt);
    },
    async fallBehind() {
      await replica.command('CONFIG', 'SET', 'masteruser', 'nobody');
      await replica.command('CONFIG', 'SET', 'masterauth', 'dummy');
      await primary.command('CLIENT', 'KILL', 'TYPE', 'replica');
    },
  };
}

export async function startRedisPair(): Promise<Pair & Record<'primary' | 'replica', RedisServer>> {
  const primary = await startRedis(QUICK_SYNC);
  const replica = await startRedis(QUICK_SYNC, `replicaof 127.0.0.1 ${primary.port}`);
  const controls = replicaControls(primary, replica);
  await controls.caughtUp();
  return {
    url: primary.url,
    primary,
    replica,
    ...controls,
    promote: () => replica.command('REPLICAOF', 'NO', 'ONE'),
    demote: () => primary.command('REPLICAOF', '127.0.0.1', String(replica.port)),
    stop: () => Promise.all([primary.stop(), replica.stop()]),
  };
}
