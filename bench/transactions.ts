import { hash, randomUUID } from 'node:crypto';
import { insertOnce } from '../dist/sql/index.js';
import type { Comparison, Defer, Side } from './harness.js';
import { orderOf } from './payloads.js';
import { DATABASES, type Database } from './sql-databases.js';

const TABLES = [
  'CREATE TABLE orders (no VARCHAR(36) NOT NULL, cents INT NOT NULL)',
  'CREATE TABLE payments (no VARCHAR(36) PRIMARY KEY, cents INT NOT NULL)',
  'CREATE TABLE seen (id VARCHAR(36) PRIMARY KEY, fingerprint VARCHAR(64), result TEXT)',
];
const PLACE_ORDER = 'INSERT INTO orders VALUES (?, 100)';
const REPLAYED_KEYS = 1000;

type Connect = (defer: Defer) => Promise<Database>;

function on(connect: Connect, side: (db: Database) => ReturnType<Side>): Side {
  return async (defer) => {
    const db = await connect(defer);
    for (const table of TABLES) await db.session.run(table);
    return side(db);
  };
}

async function throughLedger(
  db: Database,
  { bytes = 200, shared, replays }: { bytes?: number; shared?: true; replays?: true },
): ReturnType<Side> {
  const [ledger, input] = [await db.open(), orderOf(bytes)];
  const place = async (key: string, isReplay: boolean): Promise<void> => {
    const { replayed } = await ledger.transaction({ kind: 'order', key, input, shared }, async (tx) => {
      await db.adapt(tx).run(PLACE_ORDER, [key]);
      return { no: key };
    });
    if (replayed !== isReplay) throw new Error(`A call had "replayed" ${replayed}.`);
  };
  if (!replays) return () => place(randomUUID(), false);
  const keys = Array.from({ length: REPLAYED_KEYS }, () => randomUUID());
  for (const key of keys) await place(key, false);
  let calls = 0;
  return () => place(keys[calls++ % REPLAYED_KEYS] as string, true);
}

async function byHand(db: Database, { bytes = 200 }): ReturnType<Side> {
  const input = orderOf(bytes);
  return () =>
    db.lend(async (session) => {
      const key = randomUUID();
      await session.run('BEGIN');
      await session.run('INSERT INTO seen VALUES (?, ?, NULL)', [key, hash('sha256', JSON.stringify(input))]);
      await session.run(PLACE_ORDER, [key]);
      await session.run('UPDATE seen SET result = ? WHERE id = ?', [JSON.stringify({ no: key }), key]);
      await session.run('COMMIT');
    });
}

export const transactionComparisons = Object.entries(DATABASES).flatMap(([database, connect]) => {
  const row = (
    name: string,
    options: Parameters<typeof throughLedger>[1],
    rest: Partial<Comparison> = {},
  ): Comparison => ({
    name: `${database}: ${name}`,
    ours: on(connect, (db) => throughLedger(db, options)),
    peer: on(connect, (db) => byHand(db, options)),
    peerName: 'five statements by hand',
    ...rest,
  });
  const insert: Comparison = {
    name: `${database}: insertOnce`,
    ours: on(connect, async ({ session }) => async () => {
      const row = { table: 'payments', key: { no: randomUUID() }, values: { cents: 100 } };
      if ((await insertOnce(session, row)).type !== 'inserted') throw new Error('A new key was refused.');
    }),
    peer: on(
      connect,
      async ({ session }) =>
        () =>
          session.run('INSERT INTO payments VALUES (?, ?)', [randomUUID(), 100]),
    ),
    peerName: 'a plain INSERT',
  };
  return [
    row('transaction', {}),
    row('transaction, one caller', {}, { callers: 1 }),
    row('transaction, 50 kB input', { bytes: 50_000 }),
    ...(database === 'SQLite' ? [] : [row('transaction, shared', { shared: true })]),
    row('transaction, replays', { replays: true }),
    insert,
  ];
});
