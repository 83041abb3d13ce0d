import { assertMembers } from '../../base/members.js';
import type { Dialect } from '../../ledger/store-transactions.js';
import { type Tables, tablesOf } from '../../sql/tables.js';

export const DEFAULT_TABLE = 'retrysafe_operations';

export interface SqlStoreOptions {
  /** Default `retrysafe_operations`. The store's other objects get this name and a suffix. */
  table?: string;
  /** With `false` the store runs no DDL, and refuses to open until `retrysafe migrate` has. */
  migrate?: boolean;
}

/** A misspelt `table` would open an empty one, in which every key is new. */
export function tablesFor(dialect: Dialect, options: SqlStoreOptions): Tables {
  assertMembers(`${dialect}Store`, options, ['table', 'migrate']);
  return tablesOf(dialect, options.table ?? DEFAULT_TABLE);
}
