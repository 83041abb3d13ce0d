import { flag, readOptions, text } from '../../base/options.js';
import type { Dialect } from '../../ledger/front.js';
import { type Tables, tablesOf } from '../../sql/tables.js';

export const DEFAULT_TABLE = 'retrysafe_operations';

export interface SqlStoreOptions {
  /** Default `retrysafe_operations`. The store's other objects get this name and a suffix. */
  table?: string;
  /** With `false` the store runs no DDL, and refuses to open until `retrysafe migrate` has. */
  migrate?: boolean;
  /** Open even if the database may lose commits in a crash. An operation whose record is lost can run again. */
  allowDataLoss?: boolean;
}

export function readStoreOptions(
  dialect: Dialect,
  options: SqlStoreOptions,
): { tables: Tables; mayRunDdl: boolean; allowDataLoss: boolean } {
  const {
    table = DEFAULT_TABLE,
    migrate = true,
    allowDataLoss = false,
  } = readOptions(`${dialect}Store`, options, {
    table: text,
    migrate: flag,
    allowDataLoss: flag,
  });
  return { tables: tablesOf(dialect, table), mayRunDdl: migrate, allowDataLoss };
}
