/** Writing one statement for three databases. */
import type { Dialect } from '../ledger/front.js';
import { MYSQL_NOW, mysqlBytes } from '../sql/dialects/mysql.js';
import { POSTGRES_NOW } from '../sql/dialects/postgres.js';
import type { Fragment } from '../sql/dialects/rules.js';
import type { Tables } from '../sql/tables.js';

/** A statement, or a part of one. It becomes text and values only when it is sent. */
export type Sql = (dialect: Dialect, tables: Tables) => Fragment;

/** A string is SQL of ours. A whole number, or a list of them, is a value. Other values need `text` or `bytes`. */
type Piece = string | number | readonly number[] | Sql;

export type Template = [parts: TemplateStringsArray, ...pieces: Piece[]];

const plain = (sql: string): Fragment => ({ sql, values: [] });
const bound = (value: unknown): Fragment => ({ sql: '?', values: [value] });

export const MAIN_TABLE: Sql = (_dialect, tables) => plain(tables.main);

/** Milliseconds since 1970, on the database's clock. */
export const NOW = byDialect({
  postgres: POSTGRES_NOW,
  mysql: `(${MYSQL_NOW})`,
  sqlite: `CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)`,
});

export function sql(...[parts, ...pieces]: Template): Sql {
  return (dialect, tables) => {
    const whole = plain(parts[0] as string);
    pieces.forEach((piece, at) => {
      const fragment = fragmentOf(piece, dialect, tables);
      whole.sql += fragment.sql + parts[at + 1];
      whole.values.push(...fragment.values);
    });
    return whole;
  };
}

export function joined(pieces: readonly Sql[], separator = ', '): Sql {
  return (dialect, tables) => {
    const fragments = pieces.map((piece) => piece(dialect, tables));
    return {
      sql: fragments.map(({ sql }) => sql).join(separator),
      values: fragments.flatMap(({ values }) => values),
    };
  };
}

/** A dialect that is left out gets `others`, which is empty by default. */
export function byDialect(pieces: Partial<Record<Dialect | 'others', Piece>>): Sql {
  return (dialect, tables) => fragmentOf(pieces[dialect] ?? pieces.others ?? '', dialect, tables);
}

/** The table whose name is the main table's with this suffix. */
export function sideTable(suffix: string): Sql {
  return (_dialect, tables) => plain(tables.object(suffix));
}

export function text(value: string | null): Sql {
  return (dialect) =>
    dialect === 'mysql'
      ? plain(`CONVERT(${mysqlBytes(value === null ? null : Buffer.from(value))} USING utf8mb4)`)
      : bound(value);
}

export function bytes(value: Uint8Array | null): Sql {
  return (dialect) => (dialect === 'mysql' ? plain(mysqlBytes(value)) : bound(value));
}

/** A column of text or JSON, as something that `String` reads, whatever the connection's settings. */
export function textOf(column: string): Sql {
  return byDialect({ postgres: `${column}::text`, mysql: `CAST(${column} AS BINARY)`, sqlite: column });
}

/** Ends an INSERT, and starts the changes to make instead if a row has that `key` already. */
export function orUpdate(key: string): Sql {
  return byDialect({ mysql: 'ON DUPLICATE KEY UPDATE', others: `ON CONFLICT (${key}) DO UPDATE SET` });
}

/** One of those changes: the column gets the value that was to be inserted. */
export function overwrite(column: string): Sql {
  return byDialect({ mysql: `${column} = VALUES(${column})`, others: `${column} = excluded.${column}` });
}

function fragmentOf(piece: Piece, dialect: Dialect, tables: Tables): Fragment {
  if (typeof piece === 'string') return plain(piece);
  if (typeof piece === 'function') return piece(dialect, tables);
  if (dialect !== 'sqlite') return plain(typeof piece === 'number' ? String(piece) : `(${piece.join(',')})`);
  // On SQLite numbers are bound, so that the statement's text stays the same and is prepared once.
  if (typeof piece === 'number') return bound(piece);
  return { sql: '(SELECT value FROM json_each(?))', values: [JSON.stringify(piece)] };
}
