/** The names of tables and columns, as SQL. */
import { invalid } from '../base/errors.js';
import type { Dialect, Transactions } from '../ledger/front.js';

/** The quoted names of a table and of the objects that go with it. */
export interface Tables {
  /** As the user gave it. */
  name: string;
  main: string;
  /** Another object in the same schema. */
  object: (suffix: string) => string;
  /** An index, whose name has no schema. */
  index: (suffix: string) => string;
}

/** With `schema`, the names are qualified by it, unless `name` has a schema of its own. */
export function tablesOf(dialect: Dialect, name: string, schema?: string): Tables {
  const ownSchema = dialect === 'sqlite' ? '' : '(?:[a-z_]\\w{0,62}\\.)?';
  // Postgres cuts a name at 63 bytes, and the suffixes need room.
  if (typeof name !== 'string' || !new RegExp(`^${ownSchema}[a-z_]\\w{0,44}$`, 'i').test(name)) {
    throw invalid(`The table's name must be up to 45 letters, digits and underscores, not "${name}".`);
  }
  const qualifier = schema === undefined || name.includes('.') ? '' : `${quoted(dialect, schema)}.`;
  return {
    name,
    main: qualifier + quotedTable(dialect, name),
    object: (suffix) => qualifier + quotedTable(dialect, `${name}_${suffix}`),
    index: (suffix) => quoted(dialect, `${name.replace(/^.*\./, '')}_${suffix}`),
  };
}

/**
 * Tables beside the store's, by names that resolve whatever a handler has done to its session with `SET search_path`
 * or `USE`.
 */
export async function qualifiedTables(transactions: Transactions<unknown>, name: string): Promise<Tables> {
  const { dialect } = transactions;
  return tablesOf(dialect, name, await transactions.schemaOf(tablesOf(dialect, name).main));
}

/** A column's name, or one part of a table's, as SQL. */
export function quoted(dialect: Dialect, name: string): string {
  // Some clients take a `?` for a placeholder even between quotes.
  if (typeof name !== 'string' || !/^[^?\\\p{Cc}]+$/u.test(name)) {
    throw invalid(`${JSON.stringify(name)} cannot name a table or a column.`);
  }
  // SQLite takes a name in double quotes for a string if no column has it, and knows backticks.
  const quote = dialect === 'postgres' ? '"' : '`';
  return `${quote}${name.replaceAll(quote, quote + quote)}${quote}`;
}

/** `orders` or `shop.orders`, as SQL. */
export function quotedTable(dialect: Dialect, table: string): string {
  const parts = typeof table === 'string' ? table.split('.') : [table];
  return parts.map((part) => quoted(dialect, part)).join('.');
}

/** `sql` with the placeholders that the dialect's driver takes. */
export function withPlaceholders(dialect: Dialect, sql: string): string {
  let count = 0;
  return dialect === 'postgres' ? sql.replaceAll('?', () => `$${++count}`) : sql;
}
