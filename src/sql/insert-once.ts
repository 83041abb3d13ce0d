import { invalid } from '../base/errors.js';
import { listOf, readOptions, required, text } from '../base/options.js';
import type { SqlSession } from '../ledger/front.js';
import { assertSession, type Columns, columnsOf, columnValues, inspectRow, keyOf } from './columns.js';
import { DIALECTS } from './dialects/index.js';
import { published } from './events.js';
import { insertIfIndexed } from './mysql-insert.js';
import { hasSqlCode } from './sql-errors.js';
import { quotedTable } from './tables.js';

/** Another round is needed only if the conflicting row is deleted before we can read it. */
const MAX_ROUNDS = 5;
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

const OPTIONS = {
  table: required(text),
  key: required(columnValues),
  values: columnValues,
  ignore: listOf(text),
};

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
  readOptions('insertOnce', insert, OPTIONS);
  return published('insert-once', insert.table, () => insertOrFind<Row>(session, insert));
}

async function insertOrFind<Row>(session: SqlSession, insert: InsertOnce): Promise<Inserted<Row>> {
  const { dialect } = session;
  const rules = DIALECTS[dialect];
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
    const sameValue = await rules.sameValue(session, insert.table);
    const tests = [...key, ...content].map(([name, value]) =>
      value === null ? { sql: `${name} IS NULL`, values: [] } : sameValue([name, value]),
    );
    const same = {
      sql: tests.map(({ sql }) => sql).join(' AND '),
      values: tests.flatMap(({ values }) => values),
    };
    const found = await inspectRow(session, table, key, { same });
    return found && { type: found.answers.same ? 'duplicate' : 'conflict', row: found.row as Row };
  };
  /** A racing duplicate may trip over another unique index first. With no row of our key, the violation stands. */
  const findDespite = async (error: unknown): Promise<Inserted<Row>> => {
    if (await rules.lacksIndex?.(session, insert.table, Object.keys(insert.key), error))
      throw noIndex(insert);
    return (
      (hasSqlCode(error, ...UNIQUE_VIOLATION) && (await findEarlier().catch(() => undefined))) ||
      Promise.reject(error)
    );
  };

  if (dialect === 'mysql') {
    const plain = { table: insert.table, columns: Object.keys(insert.key), key, statement };
    return insertIfIndexed(session, plain).then((inserted): Inserted<Row> => {
      if (inserted === 'no-index') throw noIndex(insert);
      if (!inserted) throw invalid(`${insert.table} did not keep the key as given. Is a column too short?`);
      return { type: 'inserted', row: inserted as Row };
    }, findDespite);
  }

  const sql = `${statement.sql} ON CONFLICT (${key.map(([name]) => name).join(', ')}) DO NOTHING RETURNING *`;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const answer = await session
      .rows<Row>(sql, statement.values)
      .then(
        async ([inserted]): Promise<Inserted<Row> | undefined> =>
          inserted ? { type: 'inserted', row: inserted } : findEarlier(),
        findDespite,
      );
    if (answer) return answer;
  }
  throw invalid(
    `${insert.table} neither takes the row nor shows the one in its way. Does a trigger or a policy hide it?`,
  );
}

function noIndex({ table, key }: InsertOnce): Error {
  return invalid(
    `${table} has no unique index on exactly (${Object.keys(key).join(', ')}), so duplicates could get in. Create one.`,
  );
}
