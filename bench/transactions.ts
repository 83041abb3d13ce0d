import { hash, randomUUID } from 'node:crypto';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { PostgresDataSource } from '@dbos-inc/postgres-datasource';
import pg from 'pg';
import { openLedger } from '../dist/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { postgresPool, postgresUrl } from './databases.js';
import type { Comparison, Side } from './harness.js';
import { orderOf } from './payloads.js';

const ORDERS = 'CREATE TABLE orders (id bigserial PRIMARY KEY, no text NOT NULL)';
const INSERT = 'INSERT INTO orders (no) VALUES ($1) RETURNING id';
const order = orderOf(200);

const ours: Side = async (defer) => {
  const pool = await postgresPool(defer);
  await pool.query(ORDERS);
  const ledger = await openLedger({ store: postgresStore(pool) });
  defer(() => ledger.close());
  return async () => {
    const request = { kind: 'order', key: randomUUID(), input: order };
    const { replayed } = await ledger.transaction(
      request,
      async (tx) => (await tx.query(INSERT, [request.key])).rows[0],
    );
    if (replayed) throw new Error('A new key was replayed.');
  };
};

const byHand: Side = async (defer) => {
  const pool = await postgresPool(defer);
  await pool.query(
    `${ORDERS}; CREATE TABLE keys (key text PRIMARY KEY, fingerprint text, result jsonb, at timestamptz DEFAULT now())`,
  );
  return async () => {
    const [key, client] = [randomUUID(), await pool.connect()];
    await client.query('BEGIN');
    await client.query('INSERT INTO keys VALUES ($1, $2) ON CONFLICT DO NOTHING', [
      key,
      hash('sha256', JSON.stringify(order)),
    ]);
    const { rows } = await client.query(INSERT, [key]);
    await client.query('UPDATE keys SET result = $2 WHERE key = $1', [key, rows[0]]);
    await client.query('COMMIT');
    client.release();
  };
};

const dbos: Side = async (defer) => {
  const url = new URL(await postgresUrl(defer));
  const setUp = new pg.Pool({ connectionString: url.href });
  await setUp.query(ORDERS).finally(() => setUp.end());
  const database = {
    host: url.hostname,
    port: Number(url.port),
    user: url.username,
    database: url.pathname.slice(1),
    max: 10,
    onnotice() {},
  };
  await PostgresDataSource.initializeDBOSSchema(database);
  const source = new PostgresDataSource('shop', database);
  const insert = source.registerTransaction(
    async (no: string) => (await source.client.unsafe(INSERT, [no], { prepare: true }))[0],
    { name: 'insert' },
  );
  const place = DBOS.registerWorkflow((no: string, _order: object) => insert(no), { name: 'place' });
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: url.href,
    systemDatabasePoolSize: 10,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: 'error',
  });
  await DBOS.launch();
  defer(() => DBOS.shutdown({ deregister: true }));
  return () => {
    const key = randomUUID();
    return DBOS.withNextWorkflowID(key, () => place(key, order));
  };
};

const name = 'Postgres: transaction with one INSERT';
export const dbosComparison: Comparison = { name, ours, peer: dbos, peerName: 'DBOS', goal: [5, 7] };
export const transactionComparisons: Comparison[] = [
  { name, ours, peer: byHand, peerName: 'five statements by hand', goal: [1.1, 1.3] },
  {
    name: `${name}, one caller`,
    ours,
    peer: byHand,
    peerName: 'five statements by hand',
    callers: 1,
    goal: [0.9, 1],
  },
];
