import { type Stats, statSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { RetrysafeError } from '../../base/errors.js';
import { systemClock } from '../../base/system-clock.js';
import { dataLossError } from '../../ledger/front.js';
import { isInTransaction, type SqliteDatabase } from '../../sql/drivers.js';
import { hasSqlCode } from '../../sql/sql-errors.js';

interface SqliteModule {
  DatabaseSync: new (path: string) => SqliteDatabase;
}

const PORT = '@photostructure/sqlite';
/** Earlier versions can corrupt a WAL database that two processes write to. */
const OLDEST_SAFE_SQLITE = '3.51.3';

const LOOK_EVERY_MS = 2;

const SIZE_FACTS = `SELECT page_count * page_size AS bytes, schema_version AS version,
    journal_mode = 'wal' AND auto_vacuum = 0 AS onlyGrows
  FROM pragma_page_count, pragma_page_size, pragma_schema_version, pragma_journal_mode, pragma_auto_vacuum`;

/** Long enough for another process's commit. This wait stops the event loop, so we poll for longer ones. */
export const SHORT_WAIT = 'PRAGMA busy_timeout = 5';

/** For a file that we open. A larger cache slows every commit. */
const OWN_SETTINGS = `
  ${SHORT_WAIT};
  PRAGMA journal_mode = WAL;
  PRAGMA wal_autocheckpoint = 10000;
  PRAGMA cache_size = -8000;`;

/**
 * In a large file each claim changes an index page of its own, which a checkpoint must write while the event loop
 * waits. So such a file takes short checkpoints. A small one is faster with long ones, which write each page once.
 */
const LARGE_FILE = { bytes: 64 * 1024 * 1024, setting: 'PRAGMA wal_autocheckpoint = 1200' };

export function configure(database: SqliteDatabase, own: boolean, allowDataLoss: boolean): void {
  // WAL defaults to NORMAL, at which a power cut can undo a commit.
  database.exec(`${own ? OWN_SETTINGS : ''} PRAGMA synchronous = FULL;`);
  const { encoding } = database.prepare('PRAGMA encoding').get() as { encoding: string };
  if (encoding !== 'UTF-8')
    throw new RetrysafeError('STORE_INCOMPATIBLE', `it is in ${encoding}, not UTF-8.`);
  const { journal_mode: journal } = database.prepare('PRAGMA journal_mode').get() as { journal_mode: string };
  if (['off', 'memory'].includes(journal) && pathOf(database) && !allowDataLoss)
    throw dataLossError(
      'SQLite database',
      'keeps no journal on disk, so a crash can destroy it: set journal_mode to WAL',
    );
}

/**
 * Returns a function that throws once the database's file has been deleted, replaced or overwritten. SQLite would go
 * on writing where no later process can read. A handle of the user's may drop its log, so only ours is watched.
 *
 * A look costs a lone call a twentieth of its time. So the main file gets one before each new record, and all else once in a while.
 */
export function watchFiles(database: SqliteDatabase, own: boolean): (addsRecord: boolean) => void {
  const path = pathOf(database);
  const statOf = (file: string): Stats | undefined => statSync(file, { throwIfNoEntry: false });
  const paths = path === '' ? [] : own ? [path, `${path}-wal`] : [path];
  const files = paths.map((file) => ({ file, inode: statOf(file)?.ino }));
  const onSize = own ? shortenCheckpointsOnceLarge(database) : () => {};
  const wasOverwritten = watchSize(database, statOf(path)?.size ?? 0);
  const isGone = ({ file, inode }: (typeof files)[number]): boolean => {
    const stats = statOf(file);
    if (stats?.ino !== inode) return true;
    if (file !== path) return false;
    onSize(stats?.size ?? 0);
    return wasOverwritten(stats?.size ?? 0);
  };
  let nextLookAt = 0;
  return (addsRecord) => {
    const isDue = systemClock.now() >= nextLookAt;
    const moved = files.slice(0, isDue ? undefined : Number(addsRecord)).find(isGone);
    if (isDue || moved) nextLookAt = moved ? 0 : systemClock.now() + LOOK_EVERY_MS;
    if (!moved) return;
    throw new RetrysafeError(
      'STORE_INCOMPATIBLE',
      `${moved.file} was deleted, replaced or overwritten while in use, so new records would be lost. Put it back, and restart if it was overwritten. If you start again on another file, the keys that it lacks will run again.`,
    );
  };
}

/**
 * Returns a function that says, given the main file's size, whether a smaller file has been copied over it. In WAL mode
 * SQLite shrinks the file only under auto-vacuum, or after a VACUUM, which raises the schema's version.
 *
 * We cannot compare the content: to read the file and close it would drop this process's locks on it.
 */
function watchSize(database: SqliteDatabase, firstSize: number): (size: number) => boolean {
  const look = (size: number): { size: number; leastSize: number; version: number } => {
    const facts = database.prepare(SIZE_FACTS).get() as Record<'bytes' | 'version' | 'onlyGrows', unknown>;
    // A VACUUM that is still in the log shrinks the file at a later checkpoint.
    const leastSize = Number(facts.onlyGrows) ? Math.min(size, Number(facts.bytes)) : 0;
    return { size, leastSize, version: Number(facts.version) };
  };
  let last = look(firstSize);
  let isOverwritten = false;
  return (size) => {
    if (isOverwritten || size === last.size) return isOverwritten;
    const hasShrunk = size < last.leastSize;
    // A read would fix the snapshot of a user's transaction, whose first write could then fail.
    if (!hasShrunk && isInTransaction(database)) return false;
    try {
      const next = look(size);
      isOverwritten = hasShrunk && next.version <= last.version;
      last = next;
    } catch (error) {
      if (!hasShrunk || hasSqlCode(error, 'SQLITE_BUSY')) throw error;
      isOverwritten = true;
    }
    return isOverwritten;
  };
}

/** Returns a function to call with the main file's size. */
function shortenCheckpointsOnceLarge(database: SqliteDatabase): (size: number) => void {
  let isLarge = false;
  return (size) => {
    if (isLarge || size < LARGE_FILE.bytes) return;
    database.exec(LARGE_FILE.setting);
    isLarge = true;
  };
}

/** Empty for a database in memory. */
function pathOf(database: SqliteDatabase): string {
  return (database.prepare('PRAGMA database_list').get() as { file: string }).file;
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
    // It can fail, as on a full disk. The log is durable, and the next process reads it.
  }
  database.close();
}

function loadDriver(): SqliteModule {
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
