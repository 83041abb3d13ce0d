import type { SqlSession } from '../../ledger/front.js';

/** A piece of SQL, and the values of its placeholders. */
export interface Fragment {
  sql: string;
  values: unknown[];
}

/** A column's quoted name, and a value for it. */
export type Column = [name: string, value: unknown];

/** What differs between the databases. Each has a file beside this one. */
export interface DialectRules {
  /** Keeps other processes from migrating. `name` is letters, digits and underscores, so it can stand in the text. */
  migrationLock(name: string): { take: string[]; commit: string; abort: string };
  /** Ends a SELECT that must see the latest version of a row, whatever the transaction has read before. */
  latest: string;
  /** Asked right after a rollback: whether it left writes behind. Absent where every table can roll back. */
  keptWrites?(session: SqlSession): Promise<boolean>;
  /**
   * Whether `error` is the refusal of an ON CONFLICT on `columns`, because no unique index of `table` fits them. Absent
   * for MySQL, which has no such clause.
   */
  lacksIndex?(session: SqlSession, table: string, columns: string[], error: unknown): Promise<boolean>;
  /** A test for each column. The database compares a value as it would have stored it, and never by a collation. */
  sameValue(session: SqlSession, table: string): Promise<(column: Column) => Fragment>;
  /** A value as the drivers can bind it. `isKey` if a row is to be found by it. */
  bindable(value: unknown, isKey: boolean): unknown;
}
