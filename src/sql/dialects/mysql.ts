import { bufferOf } from '../../base/bytes.js';
import type { SqlSession } from '../../ledger/front.js';
import { quoted } from '../tables.js';
import type { DialectRules, Fragment } from './rules.js';

const INCOMPLETE_ROLLBACK = 1196;

/** Milliseconds since 1970, whatever the session's time zone. The same throughout a statement. */
export const MYSQL_NOW = `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000`;

/** Hexadecimal is quicker to parse, but in it the largest result would not fit MariaDB's default packet. */
export function mysqlBytes(value: Uint8Array | null): string {
  if (value === null) return 'NULL';
  const bytes = bufferOf(value);
  return bytes.length < 1024 ? `x'${bytes.toString('hex')}'` : `FROM_BASE64('${bytes.toString('base64')}')`;
}

/** A rollback succeeds, with only this warning, if it could not undo the writes to a table such as MyISAM's. */
export async function keptWrites(session: SqlSession): Promise<boolean> {
  const warnings = await session.rows('SHOW WARNINGS').catch(() => []);
  return warnings.some(({ Code }) => Number(Code) === INCOMPLETE_ROLLBACK);
}

export const mysql: DialectRules = {
  migrationLock(name) {
    const release = `DO RELEASE_LOCK(SHA2('${name}', 256))`;
    return { take: [`DO GET_LOCK(SHA2('${name}', 256), 3600)`], commit: release, abort: release };
  },
  // At REPEATABLE READ, a plain read shows the transaction's old snapshot.
  latest: 'LOCK IN SHARE MODE',
  keptWrites,
  async sameValue(session, table) {
    const casts = await castsOf(session, table);
    return ([name, value]) => comparison(name, value, casts.get(name.toLowerCase()));
  },
  // MySQL compares text with a number as numbers, so that a key of 0 would match every word.
  bindable: (value, isKey) =>
    isKey && (typeof value === 'number' || typeof value === 'bigint') ? String(value) : value,
};

/** A condition on MySQL's catalogue. */
export function describingTable(name: string): Fragment {
  const [table, schema] = name.split('.').reverse();
  return {
    sql: `table_schema = ${schema ? '?' : 'DATABASE()'} AND table_name = ?`,
    values: [...(schema ? [schema] : []), table],
  };
}

function comparison(name: string, value: unknown, cast: string | undefined): Fragment {
  if (cast) return { sql: `${name} = CAST(? AS ${cast})`, values: [value] };
  if (typeof value !== 'string') return { sql: `${name} = ?`, values: [value] };
  const bytesOf = (text: string): string => `CAST(CONVERT(${text} USING utf8mb4) AS BINARY)`;
  const isText = `CHARSET(${name}) <> 'binary' AND COERCIBILITY(${name}) < 5`;
  return { sql: `IF(${isText}, ${bytesOf(name)} = ${bytesOf('?')}, ${name} = ?)`, values: [value, value] };
}

/** The types of the columns that round or rewrite what they are given, by quoted name in lower case. */
async function castsOf(session: SqlSession, table: string): Promise<Map<string, string>> {
  const { sql, values } = describingTable(table);
  const rows = await session.rows<{ name: string; type: string }>(
    `SELECT CAST(column_name AS CHAR) AS name, CAST(column_type AS CHAR) AS type FROM information_schema.columns WHERE ${sql}`,
    values,
  );
  return new Map(
    rows.flatMap(({ name, type }) => {
      const cast = /^(?:(?:decimal|datetime|timestamp|time)(?:\([\d,]+\))?|date|float|json)/.exec(type)?.[0];
      return cast && !/[?\\]/.test(name)
        ? [[quoted('mysql', name).toLowerCase(), cast.replace('timestamp', 'datetime')]]
        : [];
    }),
  );
}
