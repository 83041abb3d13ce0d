import { invalid, messageOf, RetrysafeError } from '../../base/errors.js';
import { sampleOfLowestIds } from '../../ledger/sample.js';
import type { Store, Write } from '../../ledger/store.js';
import type { Transactions } from '../../ledger/store-transactions.js';
import { isInTransaction, type SqliteDatabase } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { type SqlStoreOptions, tablesFor } from '../relational/options.js';
import { type PackedRecords, unpack } from '../relational/packed-records.js';
import { type PackedPage, pageOf } from '../relational/pages.js';
import { readingFirst } from '../relational/reading-first.js';
import { joinTransaction } from '../relational/savepoint.js';
import { Connection, isLocked } from './connection.js';
import { closeDatabase, configure, openDatabase } from './database.js';
import { sqliteMigrations } from './migrations.js';
import { type Statement, Statements } from './statements.js';
import { applyWrites, beginTransaction, recordsWithin } from './transaction.js';

export type { SqliteDatabase } from '../../sql/drivers.js';
export type { SqlStoreOptions } from '../relational/options.js';

/**
 * Records in a SQLite database: a path, or an open better-sqlite3 or `node:sqlite` handle. Processes on one machine
 * can share the file. A handle stays open after `close`, and is set to `synchronous = FULL`.
 */
export function sqliteStore<Database extends SqliteDatabase = SqliteDatabase>(
  source: string | Database,
  options: SqlStoreOptions = {},
): Store<Database> {
  const own = typeof source === 'string';
  if (own ? source === '' : !source || isInTransaction(source) === undefined) {
    throw invalid(
      'sqliteStore needs a path or an open database of better-sqlite3 or node:sqlite (Node 22.16 or later).',
    );
  }
  // The error of a failed open names the path, which here could hold a password.
  if (own && /^[a-z]{2,}:\/\//.test(source))
    throw invalid('sqliteStore needs a path, not a URL. Postgres, MySQL and Redis have stores of their own.');
  const tables = tablesFor('sqlite', options);
  const statements = new Statements(tables);
  let connection: Connection;
  let connected: Promise<void> | undefined;
  let users = 0;

  const transactions: Transactions<unknown> = {
    dialect: 'sqlite',
    begin: () => beginTransaction(connection, statements),
    join: (session) => joinTransaction('sqlite', session, recordsWithin(session, statements)),
    isConflict: isLocked,
    async connect(work) {
      // It starts in the instant in which the handle is seen to be free, before the user can begin a transaction.
      const [working] = await connection.takeTurn(() => [work(connection.session)] as const);
      return working.finally(() => connection.pass());
    },
  };

  async function connect(): Promise<void> {
    const database = own ? openDatabase(source) : source;
    connection = Connection.of(database, own);
    try {
      await connection.alone(() => configure(database, own));
      await transactions.connect((session) => migrate(session, tables, sqliteMigrations, options.migrate));
    } catch (error) {
      if (own) database.close();
      throw error;
    }
  }

  const select = <Row>([sql, values]: Statement): Row => connection.statement(sql).get(...values) as Row;
  const read: Store['read'] = (ids) =>
    connection.alone(() => unpack(select<PackedRecords>(statements.read(ids))));

  function write(writes: readonly Write[]): Promise<boolean[]> {
    const apply = (): boolean[] => applyWrites(connection, statements, writes);
    const oneStatement = writes.length === 1 && writes[0]?.type !== 'remove';
    return oneStatement ? connection.alone(apply) : connection.transact(apply);
  }

  return {
    async open() {
      try {
        await (connected ??= connect());
        users++;
      } catch (cause) {
        connected = undefined;
        const code = cause instanceof RetrysafeError ? cause.code : 'STORE_UNAVAILABLE';
        const place = own ? source : 'the SQLite database';
        throw new RetrysafeError(code, `Cannot open ${place}: ${messageOf(cause)}`, { cause });
      }
    },
    // With anything but inserts, the batch takes the write lock whatever a read would find.
    write: (writes) =>
      writes.every(({ type }) => type === 'insert') ? readingFirst(writes, read, write) : write(writes),
    read,
    list: (query) => connection.alone(() => pageOf(select<PackedPage>(statements.list(query)))),
    sample: (limit) =>
      connection.alone(() =>
        sampleOfLowestIds(unpack(select<PackedRecords>(statements.sample(limit))), limit),
      ),
    expired: (limit) => connection.alone(() => unpack(select<PackedRecords>(statements.expired(limit)))),
    async close() {
      if (users === 0 || --users > 0) return;
      connected = undefined;
      if (own) closeDatabase(connection.database);
    },
    archives: true,
    transactions: transactions as Transactions<Database>,
  };
}
