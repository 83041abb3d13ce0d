import { invalid, type RetrysafeError } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import type { SqlSession } from '../ledger/store-transactions.js';
import { assertSession, type Columns, columnsOf, inspectRow, keyOf } from './columns.js';
import { published } from './events.js';
import { quotedTable } from './identifiers.js';
import { describingTable, holdsValues } from './same-values.js';
import { hasSqlCode, hasSqlMessage } from './sql-errors.js';

/** A round is lost only if the row in the way is deleted before we can read it. */
const MAX_ROUNDS = 5;
const POSTGRES_NO_SUCH_INDEX = '42P10';
/** On Postgres and on MySQL. */
const UNIQUE_VIOLATION = ['23505', '1062'];

export interface InsertOnce {
  table: string;
  /** The columns of a unique index, and their values. */
  key: object;
  /** The rest of the row. */
  values?: object;
  /** Columns that may differ in a duplicate, such as a fresh id, a timestamp or a status that has moved on. */
  ignore?: string[];
}

export interface Inserted<Row> {
  /** `conflict` is the same key with other content. */
  type: 'inserted' | 'duplicate' | 'conflict';
  /** The row that now has the key. */
  row: Row;
}

/** Inserts a row unless one has its key. The unique index decides, and any other violation throws. */
export async function insertOnce<Row = Columns>(
  session: SqlSession,
  insert: InsertOnce,
): Promise<Inserted<Row>> {
  assertSession('insertOnce', session);
  assertMembers('insertOnce', insert, ['table', 'key', 'values', 'ignore']);
  return published('insert-once', insert.table, () => insertOrFind<Row>(session, insert));
}

async function insertOrFind<Row>(session: SqlSession, insert: InsertOnce): Promise<Inserted<Row>> {
  const { dialect } = session;
  const table = quotedTable(dialect, insert.table);
  const key = keyOf(dialect, insert.key);
  const others = Object.entries(insert.values ?? {}).filter(([name]) => !Object.hasOwn(insert.key, name));
  const row = [...key, ...columnsOf(dialect, Object.fromEntries(others))];
  const content = columnsOf(
    dialect,
    Object.fromEntries(others.filter(([name]) => !insert.ignore?.includes(name))),
  );
  const statement = {
    sql: `INSERT INTO ${table} (${row.map(([name]) => name).join(', ')}) VALUES (${row.map(() => '?').join(', ')})`,
    values: row.map(([, value]) => value),
  };
  const findEarlier = async (): Promise<Inserted<Row> | undefined> => {
    const same = await holdsValues(session, insert.table, [...key, ...content]);
    const found = await inspectRow(session, table, key, { same });
    return found && { type: found.answers.same ? 'duplicate' : 'conflict', row: found.row as Row };
  };
  /** A racing duplicate may trip over another unique index first. With no row of our key, the violation stands. */
  const excuse = async (error: unknown): Promise<Inserted<Row>> => {
    if (
      hasSqlCode(error, POSTGRES_NO_SUCH_INDEX) ||
      hasSqlMessage(error, /ON CONFLICT clause does not match/)
    )
      throw noIndex(insert);
    return (
      (hasSqlCode(error, ...UNIQUE_VIOLATION) && (await findEarlier().catch(() => undefined))) ||
      Promise.reject(error)
    );
  };

  if (dialect === 'mysql') {
    await assertMysqlIndex(session, insert);
    // Neither INSERT IGNORE nor ON DUPLICATE KEY will do: both hide the violations of other constraints.
    return session.run(statement.sql, statement.values).then(async (): Promise<Inserted<Row>> => {
      const found = await inspectRow(session, table, key, {});
      if (!found) throw invalid(`${insert.table} did not keep the key as given. Is a column too short?`);
      return { type: 'inserted', row: found.row as Row };
    }, excuse);
  }

  const sql = `${statement.sql} ON CONFLICT (${key.map(([name]) => name).join(', ')}) DO NOTHING RETURNING *`;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const answer = await session
      .rows<Row>(sql, statement.values)
      .then(
        async ([inserted]): Promise<Inserted<Row> | undefined> =>
          inserted ? { type: 'inserted', row: inserted } : findEarlier(),
        excuse,
      );
    if (answer) return answer;
  }
  throw invalid(
    `${insert.table} neither takes the row nor shows the one in its way. Does a trigger or a policy hide it?`,
  );
}

/** Asked every time, since a table without the index would take duplicates in silence. */
async function assertMysqlIndex(session: SqlSession, insert: InsertOnce): Promise<void> {
  const table = describingTable(insert.table);
  const names = Object.keys(insert.key);
  const indexes = await session.rows(
    `SELECT 1 FROM information_schema.statistics
    WHERE ${table.sql} AND non_unique = 0 GROUP BY index_name
    HAVING COUNT(*) = ${names.length} AND COUNT(sub_part) = 0
      AND SUM(column_name IN (${names.map(() => '?').join(', ')})) = ${names.length}`,
    [...table.values, ...names],
  );
  if (indexes.length === 0) throw noIndex(insert);
}

function noIndex({ table, key }: InsertOnce): RetrysafeError {
  return invalid(
    `${table} has no unique index on exactly (${Object.keys(key).join(', ')}), so duplicates could get in. Create one.`,
  );
}
