/**
 * The insert of `insertOnce` on MySQL. It is a plain one, since INSERT IGNORE and ON DUPLICATE KEY hide the violations of
 * other constraints. A table with no unique index would take duplicates in silence, so each call looks for the index first.
 */
import type { SqlSession } from '../ledger/front.js';
import { askAboutRow, type Columns, equalities, inspectRow, ownColumn } from './columns.js';
import { describingTable } from './dialects/mysql.js';
import type { Column, Fragment } from './dialects/rules.js';
import { quotedTable } from './tables.js';

interface PlainInsert {
  table: string;
  /** The names of the key's columns, as the user gave them. */
  columns: string[];
  key: Column[];
  statement: Fragment;
}

/** Undefined if the table lacks the index. Only MariaDB's INSERT can return its row. */
type IndexSearch = Promise<{ hasReturning: boolean } | undefined>;

interface SharedSearch {
  found: IndexSearch;
  isSent: boolean;
}

/** By client, and then by table and columns: the latest search, while it is waiting or out. */
const searches = new WeakMap<object, Map<string, SharedSearch>>();

/** Resolves to the new row, or to undefined if that does not have the key as given. */
export async function insertIfIndexed(
  session: SqlSession,
  insert: PlainInsert,
): Promise<Columns | 'no-index' | undefined> {
  const { table, key, statement } = insert;
  const index = await findIndexWithOthers(session, insert);
  if (!index) return 'no-index';
  if (!index.hasReturning) {
    await session.run(statement.sql, statement.values);
    return (await inspectRow(session, quotedTable('mysql', table), key, {}))?.row;
  }
  const inserted = await askAboutRow(session, { hasKey: equalities(key, ' AND ') }, (columns) => ({
    sql: `${statement.sql} RETURNING ${columns.sql}`,
    values: [...statement.values, ...columns.values],
  }));
  return inserted?.answers.hasKey ? inserted.row : undefined;
}

/** The calls that arrive while one search is out share the next. So no call relies on an answer that is older than itself. */
function findIndexWithOthers(session: SqlSession, insert: PlainInsert): IndexSearch {
  const client = session.client as object;
  const ofClient = searches.get(client) ?? new Map<string, SharedSearch>();
  const name = JSON.stringify([insert.table, insert.columns]);
  const latest = ofClient.get(name);
  if (latest && !latest.isSent) return latest.found;

  const send = async (): IndexSearch => {
    search.isSent = true;
    return findIndex(session, insert).finally(() => ofClient.get(name) === search && ofClient.delete(name));
  };
  const search: SharedSearch = { found: Promise.resolve(latest?.found).then(send, send), isSent: false };
  searches.set(client, ofClient.set(name, search));
  return search.found;
}

async function findIndex(session: SqlSession, { table, columns }: PlainInsert): IndexSearch {
  const { sql, values } = describingTable(table);
  const [row] = await session.rows(
    `SELECT VERSION() AS version FROM information_schema.statistics
    WHERE ${sql} AND non_unique = 0 GROUP BY index_name
    HAVING COUNT(*) = ${columns.length} AND COUNT(sub_part) = 0
      AND SUM(column_name IN (${columns.map(() => '?').join(', ')})) = ${columns.length}`,
    [...values, ...columns],
  );
  return row && { hasReturning: String(ownColumn(row, 'version')).includes('MariaDB') };
}
