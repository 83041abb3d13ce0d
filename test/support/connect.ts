// Free of the test runner, so that child processes can use it.
import { DatabaseSync } from '@photostructure/sqlite';
import mysql from 'mysql2/promise';
import pg from 'pg';
import postgres from 'postgres';
import postgres3 from 'postgres3';
import { fromMysql2, fromPg, fromPostgresJs, fromSqlite } from '../../src/sql/index.js';
import { mysqlStore } from '../../src/stores/mysql/index.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const POSTGRES_JS = { 'postgres.js': postgres, 'postgres.js-3': postgres3 };

/**
 * The driver's pool for a URL, or its handle for a path. `adapt` wraps any client of that driver, such as a handler's,
 * so that one test can serve every dialect. `take` lends a client that is the test's alone. A Postgres URL
 * is for `pg`, unless its `application_name` names postgres.js.
 */
export function connect(url: string, { size = 10, ...more } = {}) {
  const postgresJs = POSTGRES_JS[/application_name=([^&]+)/.exec(url)?.[1]];
  if (postgresJs) {
    // Apps often have columns renamed, which must not reach ours.
    const pool = postgresJs(url, { max: size, transform: postgresJs.camel, onnotice() {}, ...more });
    return {
      pool,
      adapt: fromPostgresJs,
      sql: fromPostgresJs(pool),
      store: (options) => postgresStore(pool, options),
      take: () => pool.reserve(),
      end: () => pool.end({ timeout: 1 }),
    };
  }
  if (url.startsWith('postgres:')) {
    const pool = new pg.Pool({ connectionString: url, max: size, ...more }).on('error', () => {});
    const take = async () => (await pool.connect()).on('error', () => {});
    return {
      pool,
      adapt: fromPg,
      sql: fromPg(pool),
      store: (options) => postgresStore(pool, options),
      take,
      end: () => pool.end(),
    };
  }
  if (url.startsWith('mysql:')) {
    const pool = mysql.createPool({ uri: url, connectionLimit: size, ...more });
    const [take, end] = [() => pool.getConnection(), () => pool.end().catch(() => {})];
    return {
      pool,
      adapt: fromMysql2,
      sql: fromMysql2(pool),
      store: (options) => mysqlStore(pool, options),
      take,
      end,
    };
  }
  const pool = new DatabaseSync(url);
  pool.exec('PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL');
  const take = async () => Object.assign(pool, { release() {} });
  return {
    pool,
    adapt: fromSqlite,
    sql: fromSqlite(pool),
    store: (options) => sqliteStore(pool, options),
    take,
    end: async () => pool.close(),
  };
}
