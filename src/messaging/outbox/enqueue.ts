import { invalid } from '../../base/errors.js';
import { isGuarded } from '../../base/guarded-client.js';
import type { Dialect, SqlSession } from '../../ledger/front.js';
import {
  fromMysql2,
  fromPg,
  fromPostgresJs,
  fromSqlite,
  isPostgresJs,
  type SqliteDatabase,
} from '../../sql/drivers.js';
import { explainRefusal, noTransaction } from '../../sql/sql-errors.js';
import type { Database } from '../database.js';
import { byDialect, bytes, joined, MAIN_TABLE, NOW, type Sql, sql, text } from '../statements.js';
import { type EncodedEvent, MAX_EVENT_BYTES } from './event.js';
import { NEW, SENT } from './rows.js';

const MAX_ROWS_A_STATEMENT = 250;
const ADAPTERS: Record<Dialect, (client: never) => SqlSession> = {
  postgres: fromPg,
  mysql: fromMysql2,
  sqlite: fromSqlite,
};
/** A method that the driver's connection has, and its pool and the ORMs lack. */
const IS_DRIVER = { postgres: 'escapeLiteral', mysql: 'beginTransaction', sqlite: 'prepare' };

/** The last call under way on each client. Calls that overlap go one by one, which keeps their events in order. */
const lastCalls = new WeakMap<object, Promise<void>>();

/** Writes events in the user's transaction. Errors are the driver's, so that a deadlock is known for one. */
export function insertEvents(
  database: Database,
  tx: unknown,
  events: EncodedEvent[],
  asSent: boolean,
): Promise<void> {
  const session = sessionOf(database.dialect, tx);
  if (!session.isTransaction()) throw noTransaction('event');
  const inserts = Array.from(splitForStatements(events), (chunk) => database.render(insertOf(chunk, asSent)));
  // On SQLite nothing may be awaited first: a synchronous `db.transaction()` would have ended.
  const handle = session.client as Partial<SqliteDatabase>;
  if (session.dialect === 'sqlite' && handle.prepare) {
    // And a failure must be thrown, not rejected with, to roll that back.
    for (const { sql, values } of inserts) handle.prepare(sql).run(...values);
    return Promise.resolve();
  }
  if (session.dialect === 'sqlite')
    return Promise.all(inserts.map(({ sql, values }) => session.run(sql, values))).then(() => {});

  const client = session.client as object;
  const insert = async (): Promise<void> => {
    if (!isGuarded(client)) await assertOpen(database, session);
    for (const { sql, values } of inserts) await session.run(sql, values);
  };
  const call = lastCalls.get(client)?.then(insert, insert) ?? insert();
  lastCalls.set(client, call);
  return call;
}

function sessionOf(dialect: Dialect, tx: unknown): SqlSession {
  const given = Object(tx) as SqlSession;
  if (typeof given.isTransaction === 'function' && typeof given.rows === 'function') {
    if (given.dialect === dialect) return given;
    throw invalid(`The transaction is on ${given.dialect}, and the outbox on ${dialect}.`);
  }
  if (dialect === 'postgres' && isPostgresJs(tx)) return fromPostgresJs(tx);
  if (IS_DRIVER[dialect] in given) return ADAPTERS[dialect](tx as never);
  throw invalid(
    "enqueue needs a transaction first: a handler's tx, your driver's connection (not its pool), or an ORM's transaction in its adapter, such as fromKysely(trx).",
  );
}

/** A connection does not say whether it has begun. Unless it has, the database refuses these statements. */
async function assertOpen(database: Database, session: SqlSession): Promise<void> {
  try {
    if (session.dialect === 'postgres')
      await session.run(database.render(sql`LOCK TABLE ${MAIN_TABLE} IN ROW EXCLUSIVE MODE`).sql);
    else for (const verb of ['SAVEPOINT', 'RELEASE SAVEPOINT']) await session.run(`${verb} retrysafe_outbox`);
  } catch (error) {
    throw explainRefusal(error, 'event');
  }
}

function insertOf(events: EncodedEvent[], asSent: boolean): Sql {
  const state = asSent ? sql`${SENT}, ${NOW}` : `${NEW}, NULL`;
  const json = byDialect({ postgres: '::text::json' });
  const rows = events.map(
    (event) =>
      sql`(${state}, ${event.lane}, ${NOW}, ${event.size}, ${text(event.id)}, ${text(event.topic)}, ${text(event.key)},
      ${text(event.type)}, ${text(event.headers)}${json}, ${text(event.json)}${json}, ${bytes(event.bytes)})`,
  );
  return sql`INSERT INTO ${MAIN_TABLE}
    (queue, sent_at, lane, created_at, size, id, aggregatetype, aggregateid, type, headers, payload, payload_bytes)
    VALUES ${joined(rows)}`;
}

function* splitForStatements(events: EncodedEvent[]): Generator<EncodedEvent[]> {
  let [start, size] = [0, 0];
  for (const [at, event] of events.entries()) {
    size += event.size;
    if (at + 1 < events.length && at + 1 - start < MAX_ROWS_A_STATEMENT && size < MAX_EVENT_BYTES) continue;
    yield events.slice(start, at + 1);
    [start, size] = [at + 1, 0];
  }
}
