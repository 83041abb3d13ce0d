import type { Store, Write } from '../../ledger/store.js';
import type { Ending, SqlSession, StoreTransaction } from '../../ledger/store-transactions.js';
import { GuardedClient } from '../../sql/guarded-client.js';
import { hasSqlMessage } from '../../sql/sql-errors.js';
import { unpack } from '../relational/packed-records.js';
import type { Connection } from './connection.js';
import type { Statement, Statements } from './statements.js';

/** The records as a transaction sees them, through any client. */
export function recordsWithin(session: SqlSession, statements: Statements): Pick<Store, 'read' | 'write'> {
  return {
    async read(ids) {
      const [sql, values] = statements.read(ids);
      // Prisma cannot read bytes that an expression has made.
      const [row] = await session.rows<{ heads: string; hex: string }>(
        `SELECT heads, hex(bytes) AS hex FROM (${sql})`,
        values,
      );
      return row ? unpack({ heads: row.heads, bytes: Buffer.from(row.hex, 'hex') }) : [];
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

/** The same writes on a handle whose turn and write lock the caller has, with no pause between them. */
export function applyWrites(
  connection: Connection,
  statements: Statements,
  writes: readonly Write[],
): boolean[] {
  const now = Date.now();
  const run = ([sql, values]: Statement): boolean => connection.statement(sql).run(...values).changes > 0;
  return writes.map((write) => {
    if (write.type === 'remove' && write.archive) run(statements.archive(write));
    return run(statements.write(write, now));
  });
}

/** Has the handle's turn and the write lock until it ends. */
export async function beginTransaction(
  connection: Connection,
  statements: Statements,
): Promise<StoreTransaction<unknown>> {
  await connection.takeTurn(() => connection.statement('BEGIN IMMEDIATE').run());
  const { session } = connection;
  const { read } = recordsWithin(session, statements);
  const write: Store['write'] = async (writes) => applyWrites(connection, statements, writes);
  const guard = new GuardedClient(connection.database);

  function end(ending: Ending): Ending {
    guard.end();
    connection.pass();
    return ending;
  }

  async function commit(writes: readonly Write[]): Promise<Ending> {
    if (!session.isTransaction()) return { type: 'escaped' };
    try {
      if ((await write(writes)).includes(false)) {
        connection.rollBack();
        return { type: 'escaped' };
      }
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
    commit: async (writes) => end(await commit(writes)),
    isUndoneBy: (error) => hasSqlMessage(error, /^(?:database or disk is full|disk I\/O error)/),
    rollBack: async () => end({ type: connection.rollBack() ? 'rolled-back' : 'escaped' }),
  };
}
