import { bufferOf } from '../../base/bytes.js';
import { isA } from '../../base/realms.js';
import { hasSqlCode } from '../sql-errors.js';
import { quotedTable } from '../tables.js';
import type { DialectRules } from './rules.js';

/** Milliseconds since 1970. The same throughout a statement. */
export const POSTGRES_NOW = "floor(date_part('epoch', statement_timestamp()) * 1000)::bigint";

/** A value as the text from which Postgres reads it, whatever the column's type. */
export function postgresText(value: unknown): string | null {
  if (value === null) return null;
  if (isA(value, 'Date')) return value.toISOString();
  return isA(value, 'Uint8Array') ? `\\x${bufferOf(value).toString('hex')}` : String(value as string);
}

const NO_SUCH_INDEX = '42P10';

export const postgres: DialectRules = {
  migrationLock: (name) => ({
    take: [
      'BEGIN ISOLATION LEVEL READ COMMITTED',
      // postgres.js prints notices, such as that a table exists already.
      'SET LOCAL client_min_messages = warning',
      `SELECT 1 FROM pg_advisory_xact_lock(hashtextextended('${name}', 0))`,
    ],
    commit: 'COMMIT',
    abort: 'ROLLBACK',
  }),
  latest: '',
  lacksIndex: async (_session, _table, _columns, error) => hasSqlCode(error, NO_SUCH_INDEX),
  sameValue:
    async (_session, table) =>
    ([name, value]) => {
      // CASE gives the value the column's type, and the record its length or precision. As jsonb, any type can be compared.
      const given = `json_build_object(?::text, CASE WHEN false THEN ${name} ELSE ? END)`;
      const stored = `(json_populate_record(${quotedTable('postgres', table)}.*, ${given})).${name}`;
      return {
        sql: `to_jsonb(${name}) = to_jsonb(${stored})`,
        values: [name.slice(1, -1).replaceAll('""', '"'), value],
      };
    },
  bindable: (value) => value,
};
