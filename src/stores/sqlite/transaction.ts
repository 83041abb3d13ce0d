import { GuardedClient } from '../../base/guarded-client.js';
import {
  applyInOrder,
  type Ending,
  type SqlSession,
  type Store,
  type StoreTransaction,
  type Write,
} from '../../ledger/front.js';
import type { SqliteStatement } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { type PackedRecords, unpack } from '../relational/reading.js';
import type { SqliteConnection } from './connection.js';
import type { SqliteStatements, Statement } from './statements.js';

/** The records as a transaction sees them, through any client. */
export function recordsWithin(
  session: SqlSession,
  statements: SqliteStatements,
): Pick<Store, 'read' | 'write'> {
  return {
    async read(ids, maxResultBytes) {
      const [sql, values] = statements.read(ids, maxResultBytes);
      // Prisma cannot read bytes that an expression has made.
      const [row] = await session.rows<PackedRecords>(
        `SELECT heads, hex(bytes) AS bytes FROM (${sql})`,
        values,
      );
      return unpack(row as PackedRecords, maxResultBytes);
    },
    async write(writes) {
      const results: boolean[] = [];
      for (const write of writes) {
        if (write.type === 'remove' && write.archive) await session.run(...statements.archive(write));
        results.push((await session.run(...statements.write(write, Date.now()))) > 0);
      }
      return results;
    },
  };
}

/** The same writes with no pause between them, for a caller who has the handle and the write lock. */
export function applyWrites(
  connection: SqliteConnection,
  statements: SqliteStatements,
  writes: readonly Write[],
): boolean[] {
  const now = Date.now();
  const run = ([sql, values]: Statement): boolean => connection.statement(sql).run(...values).changes > 0;
  return applyInOrder(writes, (write) => {
    if (write.type === 'remove' && write.archive) run(statements.archive(write));
    return run(statements.write(write, now));
  });
}

/** Has the handle and the write lock until it ends. */
export async function beginTransaction(
  connection: SqliteConnection,
  statements: SqliteStatements,
): Promise<StoreTransaction<unknown>> {
  await connection.acquire(() => {
    connection.assertInPlace(false);
    connection.statement('BEGIN IMMEDIATE').run();
  });
  const { session } = connection;
  const { read } = recordsWithin(session, statements);
  const write: Store['write'] = async (writes) =>
    connection.allowingWrites(() => applyWrites(connection, statements, writes));
  /** Goes up as each handler ends. A statement may write only for the handler that prepared it. */
  let turn = 0;
  /** A savepoint has gone, so a handler has ended the transaction, even if it has begun another. */
  let hasEnded = false;
  const guard = new GuardedClient(connection.database, (call, method, [sql]) => {
    if (method !== 'prepare') return connection.allowingWrites(call);
    const statement = call() as SqliteStatement & { readonly?: boolean };
    const onlyReads = (statement.readonly ?? /^\s*SELECT\b/i.test(String(sql))) === true;
    const preparedIn = turn;
    return onlyReads ? statement : connection.allowWritesOf(statement, () => turn === preparedIn);
  });

  function end(ending: Ending): Ending {
    turn++;
    guard.end();
    connection.release();
    return ending;
  }

  function endSavepoint(ending: 'keep' | 'undo'): boolean {
    turn++;
    try {
      if (ending === 'undo') connection.statement('ROLLBACK TO retrysafe_shared').run();
      connection.statement('RELEASE retrysafe_shared').run();
    } catch {
      hasEnded = true;
    }
    return !hasEnded;
  }

  async function commit(writes: readonly Write[]): Promise<Ending> {
    if (!session.isTransaction()) return { type: 'escaped' };
    try {
      if ((await write(writes)).includes(false)) {
        connection.rollBack();
        return { type: 'escaped' };
      }
      connection.assertInPlace(true);
      await session.run('COMMIT');
      return { type: 'committed' };
    } catch (cause) {
      connection.rollBack();
      return { type: 'rolled-back', cause };
    }
  }

  return {
    client: guard.client,
    session,
    read,
    write,
    savepoint() {
      connection.statement('SAVEPOINT retrysafe_shared').run();
      return endSavepoint;
    },
    commit: async (writes) => end(await commit(writes)),
    isUndoneBy: (error) => hasSqlCode(error, 'SQLITE_FULL', 'SQLITE_IOERR'),
    rollBack: async () => end({ type: connection.rollBack() && !hasEnded ? 'rolled-back' : 'escaped' }),
  };
}
