import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { openLedger } from '../../src/index.js';
import { startMysql } from '../servers/mysql.js';
import { startPgBouncer, startPostgres } from '../servers/postgres.js';
import { connect } from './connect.js';
import { describeWith, findProgram } from './programs.js';
import { scratch } from './scratch.js';

/** A server whose URLs choose a driver. */
const through =
  (driver: string, start, settings = '') =>
  async () => {
    const server = await start();
    return {
      ...server,
      createDatabase: async () => `${await server.createDatabase()}?application_name=${driver}${settings}`,
    };
  };

const KINDS = {
  SQLite: {
    dialect: 'sqlite',
    programs: [],
    start: () => ({ createDatabase: () => scratch('app.db'), stop() {} }),
  },
  Postgres: { dialect: 'postgres', programs: ['postgres'], start: startPostgres },
  PgBouncer: { dialect: 'postgres', programs: ['postgres', 'pgbouncer'], start: startPgBouncer },
  'postgres.js': {
    dialect: 'postgres',
    programs: ['postgres'],
    start: through('postgres.js', startPostgres),
  },
  'postgres.js 3': {
    dialect: 'postgres',
    programs: ['postgres'],
    start: through('postgres.js-3', startPostgres),
  },
  'postgres.js on PgBouncer': {
    dialect: 'postgres',
    programs: ['postgres', 'pgbouncer'],
    start: through('postgres.js', startPgBouncer, '&prepare=false'),
  },
  'postgres.js 3 on PgBouncer': {
    dialect: 'postgres',
    programs: ['postgres', 'pgbouncer'],
    start: through('postgres.js-3', startPgBouncer, '&prepare=false'),
  },
  MySQL: { dialect: 'mysql', programs: findProgram('mysqld') ? [] : ['mariadbd'], start: startMysql },
};

/** A pool on `url` until the test ends, and a way to open ledgers on it. */
export function connectForTest(url: string, options = {}) {
  const db = { ...connect(url, options), url };
  onTestFinished(() => db.end());
  const open = async (ledgerOptions = {}, storeOptions = {}) => {
    const ledger = await openLedger({ store: db.store(storeOptions), ...ledgerOptions });
    onTestFinished(() => ledger.close({ timeout: 1000 }));
    return ledger;
  };
  const count = async (table: string) =>
    Number((await db.sql.rows(`SELECT count(*) AS n FROM ${table}`))[0].n);
  return { ...db, open, count };
}

/** A suite for each kind of database, on one server each. `fresh` gives a test a new database of its own. */
export function describeOn(names: (keyof typeof KINDS)[], body: (kind) => void) {
  for (const name of names) {
    const { dialect, programs, start } = KINDS[name];
    describeWith(programs, name, () => {
      const kind = {
        name,
        dialect,
        server: undefined,
        fresh: async (options) => connectForTest(await kind.server.createDatabase(), options),
      };
      beforeAll(async () => void (kind.server = await start()));
      afterAll(() => kind.server?.stop());
      body(kind);
    });
  }
}
