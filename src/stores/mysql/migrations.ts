import type { Migrations } from '../../sql/migrate.js';

/** All binary: every text collation takes some different keys for one. */
const COLUMNS = `
  id          BINARY(16)      NOT NULL,
  token       BINARY(16)      NOT NULL,
  revision    INT             NOT NULL,
  state       VARBINARY(7)    NOT NULL,
  created_at  BIGINT          NOT NULL DEFAULT (TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000),
  updated_at  BIGINT          NOT NULL,
  due_at      BIGINT,
  kind        VARBINARY(4096) NOT NULL,
  scope       VARBINARY(4096) NOT NULL,
  \`key\`       VARBINARY(4096) NOT NULL,
  fingerprint VARBINARY(255)  NOT NULL,
  notes       LONGBLOB        NOT NULL,
  result      LONGBLOB`;

/** Without the index on the time, a sweep would lock its way through the table and block new claims. */
export const mysqlMigrations: Migrations = ({ main, object }) => [
  [
    `CREATE TABLE IF NOT EXISTS ${main} (${COLUMNS},
  PRIMARY KEY (id),
  INDEX due (state, due_at),
  CHECK (state IN ('running', 'unknown', 'done')),
  CHECK (state <> 'running' OR due_at IS NOT NULL)
) ENGINE = InnoDB`,
    `CREATE TABLE IF NOT EXISTS ${object('archive')} (${COLUMNS},
  position    BIGINT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
  INDEX id (id)
) ENGINE = InnoDB`,
  ],
];
