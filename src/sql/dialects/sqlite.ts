import { isA } from '../../base/realms.js';
import { hasSqlCode } from '../sql-errors.js';
import { quoted, quotedTable } from '../tables.js';
import type { DialectRules } from './rules.js';

export const sqlite: DialectRules = {
  migrationLock: () => ({ take: ['BEGIN IMMEDIATE'], commit: 'COMMIT', abort: 'ROLLBACK' }),
  latest: '',
  // The refusal has no code of its own. It is known by an insert that compiles only without the clause.
  async lacksIndex(session, table, columns, error) {
    const names = columns.map((name) => quoted('sqlite', name)).join();
    const insert = `EXPLAIN INSERT INTO ${quotedTable('sqlite', table)} (${names}) VALUES (${columns.map(() => 'NULL').join()})`;
    const compiles = (sql: string): Promise<boolean> => session.rows(sql).then(Boolean, () => false);
    if (!hasSqlCode(error, 'SQLITE_ERROR') || !(await compiles(insert))) return false;
    return !(await compiles(`${insert} ON CONFLICT (${names}) DO NOTHING`));
  },
  sameValue:
    async () =>
    ([name, value]) => ({ sql: `${name} = ? COLLATE BINARY`, values: [value] }),
  bindable(value) {
    if (typeof value === 'boolean') return Number(value);
    return isA(value, 'Date') ? value.toISOString() : value;
  },
};
