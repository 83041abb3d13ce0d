/** Stores that already hold many done records. One is written by the ledger, and the database copies it. */
import { randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { DatabaseSync } from '@photostructure/sqlite';
import { openLedger, type Store } from '../dist/index.js';
import { mysqlStore } from '../dist/stores/mysql/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { redisStore } from '../dist/stores/redis/index.js';
import { sqliteStore } from '../dist/stores/sqlite/index.js';
import { mysqlPool, postgresPool, redisClient } from './databases.js';
import { type Defer, scratchPath } from './harness.js';
import { orderOf } from './payloads.js';

/** The oldest of every so many records is past its window. */
const EXPIRED_SHARE = 0.1;
const TABLE = 'retrysafe_operations';
/** The table also holds records that the ledger keeps for itself. */
const SEED = `SELECT * FROM ${TABLE} WHERE kind = 'order'`;

export interface Filled {
  store: Store;
  /** With its indexes. */
  bytes: number;
}

export type Fill = (defer: Defer, count: number) => Promise<Filled>;

async function seeded(store: Store, defer: Defer): Promise<string> {
  const ledger = await openLedger({ store, sweepEvery: 'never' });
  defer(() => ledger.close());
  const order = orderOf(200);
  let id = '';
  await ledger.run({ kind: 'order', key: randomUUID(), input: order }, (op) => ((id = op.id), order));
  return id;
}

/** Of the record numbered `n`. */
const dueAt = (count: number): string =>
  `CASE WHEN n < ${count * EXPIRED_SHARE} THEN n ELSE due_at - ${count} + n END`;

export const FILLS: Record<string, Fill> = {
  async SQLite(defer, count) {
    const path = scratchPath(defer, 'ours.db');
    const store = sqliteStore(path);
    await seeded(store, defer);
    const database = new DatabaseSync(path);
    database.exec(`PRAGMA cache_size = -1000000;
      WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT ${count})
      INSERT INTO ${TABLE} SELECT randomblob(16), kind, scope, key, fingerprint, token, revision, state, created_at,
        updated_at, ${dueAt(count)}, notes, result FROM numbers, (${SEED} LIMIT 1);
      PRAGMA wal_checkpoint(TRUNCATE)`);
    database.close();
    return { store, bytes: statSync(path).size };
  },

  async Postgres(defer, count) {
    const pool = await postgresPool(defer);
    const store = postgresStore(pool);
    await seeded(store, defer);
    await pool.query(`INSERT INTO ${TABLE} SELECT created_at, updated_at, ${dueAt(count)}, gen_random_uuid(), token, revision,
      state, kind, scope, key, fingerprint, notes, result FROM (${SEED}) seed, generate_series(1, ${count}) n`);
    for (const sql of ['VACUUM ANALYZE', 'CHECKPOINT']) await pool.query(sql);
    return {
      store,
      bytes: Number((await pool.query(`SELECT pg_total_relation_size('${TABLE}') AS n`)).rows[0].n),
    };
  },

  async MySQL(defer, count) {
    const pool = await mysqlPool(defer, 'innodb-buffer-pool-size=8G');
    const store = mysqlStore(pool);
    await seeded(store, defer);
    await pool.query(`CREATE TABLE seed AS ${SEED}`);
    await pool.query(`INSERT INTO ${TABLE} SELECT UNHEX(MD5(n)), token, revision, state, created_at, updated_at, ${dueAt(count)},
      kind, scope, \`key\`, fingerprint, notes, result FROM seed, (SELECT seq AS n FROM seq_1_to_${count}) numbers`);
    await pool.query(`ANALYZE TABLE ${TABLE}`);
    const [rows] = await pool.query(
      `SELECT data_length + index_length AS n FROM information_schema.tables WHERE table_name = '${TABLE}'`,
    );
    return { store, bytes: Number((rows as { n: number }[])[0]?.n) };
  },

  async Redis(defer, count) {
    const client = await redisClient(defer);
    const store = redisStore(client);
    const usedMemory = async (): Promise<number> =>
      Number(/used_memory:(\d+)/.exec(await client.info('memory'))?.[1]);
    const [seed] = await store.read([await seeded(store, defer)]);
    const before = await usedMemory();
    for (let n = 0; seed && n < count; n += 1000) {
      const dueInMs = n < count * EXPIRED_SHARE ? 1 : 86_400_000;
      await store.write(
        Array.from({ length: 1000 }, () => ({ ...seed, type: 'insert', id: randomUUID(), dueInMs })),
      );
    }
    // A rewrite of the append-only file would run beside one side's rounds and not the other's.
    while ((await client.info('persistence')).includes('aof_rewrite_in_progress:1'))
      await new Promise((done) => setTimeout(done, 200));
    return { store, bytes: (await usedMemory()) - before };
  },
};
