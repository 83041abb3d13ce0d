/** The three SQL databases behind one interface, for rows that run on each. */
import { type Ledger, openLedger } from '../dist/index.js';
import { fromMysql2, fromPg, fromSqlite, type SqlSession } from '../dist/sql/index.js';
import { mysqlStore } from '../dist/stores/mysql/index.js';
import { postgresStore } from '../dist/stores/postgres/index.js';
import { configure, openDatabase } from '../dist/stores/sqlite/database.js';
import { sqliteStore } from '../dist/stores/sqlite/index.js';
import { mysqlPool, postgresPool } from './databases.js';
import { type Defer, scratchPath } from './harness.js';

export interface Database {
  open(): Promise<Ledger>;
  adapt(client: unknown): SqlSession;
  /** The pool, or SQLite's one connection. */
  session: SqlSession;
  /** Lends a connection. */
  lend(work: (session: SqlSession) => Promise<unknown>): Promise<unknown>;
}

export const DATABASES = {
  Postgres: async (defer: Defer): Promise<Database> => {
    const pool = await postgresPool(defer);
    return {
      open: () => closing(defer, openLedger({ store: postgresStore(pool) })),
      adapt: (client) => fromPg(client as never),
      session: fromPg(pool),
      lend: (work) => pool.connect().then((client) => work(fromPg(client)).finally(() => client.release())),
    };
  },
  MySQL: async (defer: Defer): Promise<Database> => {
    const pool = await mysqlPool(defer);
    return {
      open: () => closing(defer, openLedger({ store: mysqlStore(pool) })),
      adapt: (client) => fromMysql2(client as never),
      session: fromMysql2(pool),
      lend: (work) =>
        pool.getConnection().then((client) => work(fromMysql2(client)).finally(() => client.release())),
    };
  },
  SQLite: async (defer: Defer): Promise<Database> => {
    const path = scratchPath(defer, 'app.db');
    // The peer gets the store's driver and settings.
    const database = openDatabase(path);
    defer(() => database.close());
    configure(database, true, false);
    const session = fromSqlite(database);
    let turn: Promise<unknown> = Promise.resolve();
    return {
      open: () => closing(defer, openLedger({ store: sqliteStore(path) })),
      adapt: (client) => fromSqlite(client as never),
      session,
      lend: (work) => (turn = turn.then(() => work(session))),
    };
  },
};

async function closing(defer: Defer, opening: Promise<Ledger>): Promise<Ledger> {
  const ledger = await opening;
  defer(() => ledger.close());
  return ledger;
}
