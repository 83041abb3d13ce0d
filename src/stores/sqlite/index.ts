import { invalid, messageOf, RetrysafeError } from '../../base/errors.js';
import {
  listByIds,
  type Store,
  sampleOfLowestIds,
  type Transactions,
  type Write,
} from '../../ledger/front.js';
import { isInTransaction, type SqliteDatabase } from '../../sql/drivers.js';
import { migrate } from '../../sql/migrate.js';
import { readStoreOptions, type SqlStoreOptions } from '../relational/options.js';
import { type PackedRecords, readingFirst, unpack } from '../relational/reading.js';
import { joinTransaction } from '../relational/savepoint.js';
import { isUnsettledQuery } from '../relational/unsettled.js';
import { isLocked, SqliteConnection } from './connection.js';
import { closeDatabase, configure, openDatabase, watchFiles } from './database.js';
import { sqliteMigrations } from './migrations.js';
import { SqliteStatements, type Statement } from './statements.js';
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
  const { tables, mayRunDdl, allowDataLoss } = readStoreOptions('sqlite', options);
  const statements = new SqliteStatements(tables);
  let connection: SqliteConnection;
  let connected: Promise<void> | undefined;
  let users = 0;

  const transactions: Transactions<unknown> = {
    dialect: 'sqlite',
    begin: () => beginTransaction(connection, statements),
    async join(session) {
      connection.assertInPlace(true);
      return joinTransaction(transactions, session, recordsWithin(session, statements));
    },
    schemaOf: async () => undefined,
    isConflict: isLocked,
    async connect(work) {
      // `work` starts in the same tick in which the handle is found free, before the user can begin a transaction.
      const [working] = await connection.acquire(() => [work(connection.session)] as const);
      return working.finally(() => connection.release());
    },
  };

  async function connect(): Promise<void> {
    const database = own ? openDatabase(source) : source;
    connection = SqliteConnection.of(database, own);
    try {
      await connection.alone(() => configure(database, own, allowDataLoss));
      await transactions.connect((session) => migrate(session, tables, sqliteMigrations, mayRunDdl));
      connection.assertInPlace = await connection.alone(() => watchFiles(database, own));
    } catch (error) {
      if (own) database.close();
      throw error;
    }
  }

  const select = <Row>([sql, values]: Statement): Row => connection.statement(sql).get(...values) as Row;
  const read: Store['read'] = (ids, maxResultBytes) =>
    connection.alone(() =>
      unpack(select<PackedRecords>(statements.read(ids, maxResultBytes)), maxResultBytes),
    );

  function write(writes: readonly Write[]): Promise<boolean[]> {
    const apply = (): boolean[] => applyWrites(connection, statements, writes);
    const oneStatement = writes.length === 1 && writes[0]?.type !== 'remove';
    if (!oneStatement) return connection.transact(apply);
    return connection.alone(() => {
      connection.assertInPlace(writes[0]?.type === 'insert');
      return apply();
    });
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
    write: (writes, maxResultBytes) =>
      writes.every(({ type }) => type === 'insert')
        ? readingFirst(writes, (ids) => read(ids, maxResultBytes), write)
        : write(writes),
    read,
    list(query) {
      if (isUnsettledQuery(query)) {
        const findIds = (): string =>
          select<{ ids: string | null }>(statements.unsettledIds(query)).ids ?? '';
        return listByIds(query, read, () => connection.alone(findIds));
      }
      return connection.alone(() => {
        const page = select<PackedRecords & { last: number | bigint | null }>(statements.list(query));
        return { records: unpack(page), cursor: page.last?.toString() };
      });
    },
    postpone: (postponements) =>
      connection.transact(() =>
        postponements.map((postponement) => {
          const [sql, values] = statements.postpone(postponement, Date.now());
          return connection.statement(sql).run(...values).changes > 0;
        }),
      ),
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
    chainsWrites: true,
    archives: true,
    transactions: transactions as Transactions<Database>,
  };
}
