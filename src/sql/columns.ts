import { invalid } from '../base/errors.js';
import { matching } from '../base/options.js';
import { isA } from '../base/realms.js';
import type { Dialect, SqlSession } from '../ledger/front.js';
import { DIALECTS } from './dialects/index.js';
import type { Column, Fragment } from './dialects/rules.js';
import { quoted } from './tables.js';

/** Values by the names of their columns. */
export type Columns = Record<string, unknown>;

export const columnValues = matching<object>(
  'an object of values by column',
  (value) => typeof value === 'object' && value && !Array.isArray(value),
);

/** The quoted names and the values. An array or a plain object is sent as JSON: clients would expand it into SQL. */
export function columnsOf(dialect: Dialect, columns: Columns): Column[] {
  return Object.entries(columns)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => [quoted(dialect, name), bindable(dialect, value, false)]);
}

/** The columns that name one row. */
export function keyOf(dialect: Dialect, key: object): Column[] {
  const entries = Object.entries(key);
  if (entries.length === 0) throw invalid('key must name at least one column.');
  return entries.map(([name, value]) => {
    // A unique index lets any number of nulls through.
    if (value === null || value === undefined) throw invalid(`The key column "${name}" is ${value}.`);
    return [quoted(dialect, name), bindable(dialect, value, true)];
  });
}

export function equalities(columns: Column[], separator: string): Fragment {
  return {
    sql: columns.map(([name]) => `${name} = ?`).join(separator),
    values: columns.map(([, value]) => value),
  };
}

/** A row, with the answer to each question about it. */
interface InspectedRow<Question extends string> {
  row: Columns;
  answers: Record<Question, boolean>;
}

/** The latest version of the row that has `key`. */
export function inspectRow<Question extends string>(
  session: SqlSession,
  table: string,
  key: Column[],
  questions: Record<Question, Fragment>,
): Promise<InspectedRow<Question> | undefined> {
  const where = equalities(key, ' AND ');
  return askAboutRow(session, questions, (columns) => ({
    sql: `SELECT ${columns.sql} FROM ${table} WHERE ${where.sql} ${DIALECTS[session.dialect].latest}`,
    values: [...columns.values, ...where.values],
  }));
}

/** Runs the statement that `statementOf` makes around the columns to give. */
export async function askAboutRow<Question extends string>(
  session: SqlSession,
  questions: Record<Question, Fragment>,
  statementOf: (columns: Fragment) => Fragment,
): Promise<InspectedRow<Question> | undefined> {
  const asked = Object.entries<Fragment>(questions);
  const columns = asked.map(([, { sql }], at) => `CASE WHEN ${sql} THEN 1 ELSE 0 END AS retrysafe${at}`);
  const { sql, values } = statementOf({
    sql: ['*', ...columns].join(', '),
    values: asked.flatMap(([, question]) => question.values),
  });
  const [row] = await session.rows(sql, values);
  if (!row) return undefined;
  const answers = Object.fromEntries(
    asked.map(([name], at) => [name, Number(ownColumn(row, `retrysafe${at}`)) === 1]),
  );
  return {
    row: Object.fromEntries(Object.entries(row).filter(([name]) => !/^retrysafe\d$/i.test(name))),
    answers: answers as Record<Question, boolean>,
  };
}

/** A column that we named, in a row from the user's client, which may be set to change the case of names. */
export function ownColumn(row: Columns, name: string): unknown {
  const found = name in row ? name : Object.keys(row).find((each) => each.toLowerCase() === name);
  if (found === undefined)
    throw invalid(`This client has renamed the column "${name}". Use one that keeps the names.`);
  return row[found];
}

export function assertSession(caller: string, session: SqlSession): void {
  if (typeof session?.isTransaction === 'function') return;
  throw invalid(`${caller} needs your client in its adapter, such as fromPg(pool), as its first argument.`);
}

function bindable(dialect: Dialect, given: unknown, isKey: boolean): unknown {
  const value = DIALECTS[dialect].bindable(given, isKey);
  if (typeof value !== 'object' || value === null || isA(value, 'Date') || isA(value, 'Uint8Array'))
    return value;
  // A decimal's `toJSON` gives its digits.
  const plain: unknown = 'toJSON' in value && typeof value.toJSON === 'function' ? value.toJSON() : value;
  return typeof plain === 'object' ? JSON.stringify(plain) : plain;
}
