import type { Dialect } from '../../ledger/front.js';
import type { Migrations } from '../../sql/migrate.js';

export const RECEIPTS_TABLE = 'retrysafe_receipts';

/**
 * An app sets `attempt_id`, and may set the next four. `marker` is empty in its rows, and names the gateway's own.
 * `created_at` is in milliseconds since 1970, on the database's clock.
 */
export const receiptsMigrations: Record<Dialect, Migrations> = {
  postgres: ({ main, index }) => [
    [
      `CREATE TABLE ${main} (
  attempt_id text COLLATE "C" PRIMARY KEY,
  applied    boolean NOT NULL DEFAULT false,
  status     integer,
  headers    text,
  body       text,
  marker     text    NOT NULL DEFAULT '',
  created_at bigint  NOT NULL DEFAULT floor(date_part('epoch', statement_timestamp()) * 1000)
)`,
      `CREATE INDEX ${index('age')} ON ${main} (marker, created_at)`,
    ],
  ],
  mysql: ({ main }) => [
    [
      `CREATE TABLE IF NOT EXISTS ${main} (
  attempt_id VARCHAR(64) PRIMARY KEY,
  applied    BOOLEAN NOT NULL DEFAULT false,
  status     INT,
  headers    TEXT,
  body       LONGTEXT,
  marker     VARCHAR(16) NOT NULL DEFAULT '',
  created_at BIGINT NOT NULL DEFAULT (TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000),
  INDEX age (marker, created_at)
) ENGINE = InnoDB CHARACTER SET utf8mb4`,
    ],
  ],
  sqlite: ({ main, index }) => [
    [
      `CREATE TABLE ${main} (
  attempt_id TEXT    NOT NULL PRIMARY KEY,
  applied    BOOLEAN NOT NULL DEFAULT 0,
  status     INTEGER,
  headers    TEXT,
  body       TEXT,
  marker     TEXT    NOT NULL DEFAULT '',
  created_at INTEGER NOT NULL DEFAULT (strftime('%s', 'now') * 1000)
)`,
      `CREATE INDEX ${index('age')} ON ${main} (marker, created_at)`,
    ],
  ],
};
