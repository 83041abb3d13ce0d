/** The ledger on postgres.js, beside a transaction written by hand on the same version of it. */
import { hash, randomUUID } from 'node:crypto';
import postgres3 from 'postgres3';
import postgres, { type Sql } from 'postgres4';
import { openLedger } from '../dist/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { postgresUrl } from './databases.js';
import type { Comparison, Defer, Side } from './harness.js';
import { orderOf } from './payloads.js';

const ORDERS = 'CREATE TABLE orders (id bigserial PRIMARY KEY, no text NOT NULL)';
const KEYS =
  'CREATE TABLE keys (key text PRIMARY KEY, fingerprint text, result jsonb, at timestamptz DEFAULT now())';
const VERSIONS = { 'postgres.js 4': postgres, 'postgres.js 3': postgres3 as unknown as typeof postgres };
const order = orderOf(200);

async function connect(driver: typeof postgres, defer: Defer): Promise<Sql> {
  const sql = driver(await postgresUrl(defer), { max: 10 });
  defer(() => sql.end());
  await sql.unsafe(`${ORDERS}; ${KEYS}`);
  return sql;
}

function ours(driver: typeof postgres): Side {
  return async (defer) => {
    const ledger = await openLedger({ store: postgresStore(await connect(driver, defer)) });
    defer(() => ledger.close());
    return async () => {
      const { replayed } = await ledger.transaction(
        { kind: 'order', key: randomUUID(), input: order },
        async (tx, { key }) => (await tx`INSERT INTO orders (no) VALUES (${key}) RETURNING id`)[0],
      );
      if (replayed) throw new Error('A new key was replayed.');
    };
  };
}

function byHand(driver: typeof postgres): Side {
  return async (defer) => {
    const sql = await connect(driver, defer);
    return () =>
      sql.begin(async (tx) => {
        const key = randomUUID();
        await tx`INSERT INTO keys VALUES (${key}, ${hash('sha256', JSON.stringify(order))}) ON CONFLICT DO NOTHING`;
        const [row] = await tx`INSERT INTO orders (no) VALUES (${key}) RETURNING id`;
        await tx`UPDATE keys SET result = ${tx.json(row as never)} WHERE key = ${key}`;
      });
  };
}

export const postgresJsComparisons: Comparison[] = Object.entries(VERSIONS).flatMap(([version, driver]) => {
  const name = `${version}: transaction with one INSERT`;
  const sides = { ours: ours(driver), peer: byHand(driver), peerName: 'five statements by hand' };
  return [
    { name, ...sides },
    { name: `${name}, one caller`, ...sides, callers: 1 },
  ];
});
