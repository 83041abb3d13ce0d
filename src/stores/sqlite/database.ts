import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { RetrysafeError } from '../../base/errors.js';
import type { SqliteDatabase } from '../../sql/drivers.js';

interface Driver {
  DatabaseSync: new (path: string) => SqliteDatabase;
}

const PORT = '@photostructure/sqlite';
/** Earlier versions can corrupt a WAL database that two processes write to. */
const OLDEST_SAFE_SQLITE = '3.51.3';

/** It covers another process's commit. Longer waits are polled. */
export const SHORT_WAIT = 'PRAGMA busy_timeout = 5';

/** For a file that we open. A larger cache slows every commit. */
const OWN_SETTINGS = `
  ${SHORT_WAIT};
  PRAGMA journal_mode = WAL;
  PRAGMA wal_autocheckpoint = 10000;
  PRAGMA cache_size = -8000;`;

export function configure(database: SqliteDatabase, own: boolean): void {
  // WAL defaults to NORMAL, at which a power cut can undo a commit.
  database.exec(`${own ? OWN_SETTINGS : ''} PRAGMA synchronous = FULL;`);
  const { encoding } = database.prepare('PRAGMA encoding').get() as { encoding: string };
  if (encoding !== 'UTF-8')
    throw new RetrysafeError('STORE_INCOMPATIBLE', `it is in ${encoding}, not UTF-8.`);
}

/** Opens `path`, creating it for its owner only: it holds responses. The journal files copy its mode. */
export function openDatabase(path: string): SqliteDatabase {
  try {
    // Only a file that does not exist is touched. Closing one that does would drop this process's locks on it.
    if (path !== ':memory:') writeFileSync(path, '', { flag: 'wx', mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  }
  return new (loadDriver().DatabaseSync)(path);
}

/** The port closes a file only once its statements are collected. An exit before that would leave the records in the log. */
export function closeDatabase(database: SqliteDatabase): void {
  try {
    database.exec('PRAGMA wal_checkpoint(TRUNCATE)');
  } catch {
    // As on a full disk. The log is durable, and the next process reads it.
  }
  database.close();
}

function loadDriver(): Driver {
  const require = createRequire(import.meta.url);
  if (ordinalOf(process.versions.sqlite ?? '0') >= ordinalOf(OLDEST_SAFE_SQLITE))
    return require('node:sqlite');
  try {
    return require(PORT);
  } catch (cause) {
    const message = `This Node has no SQLite ${OLDEST_SAFE_SQLITE} or later. Upgrade it, or run: npm install ${PORT}`;
    throw new RetrysafeError('STORE_INCOMPATIBLE', message, { cause });
  }
}

/** As SQLite's own `sqlite3_libversion_number`. */
function ordinalOf(version: string): number {
  return version.split('.').reduce((sum, part) => 1000 * sum + Number(part), 0);
}
