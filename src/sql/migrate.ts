import { messageOf, RetrysafeError } from '../base/errors.js';
import { assertKnownVersion, type SqlSession } from '../ledger/front.js';
import { DIALECTS } from './dialects/index.js';
import { isMissingTable } from './sql-errors.js';
import type { Tables } from './tables.js';

/**
 * A schema's steps, in order, each a list of statements. One that has been released is never edited. MySQL cannot
 * roll DDL back, so there each statement must be safe to run again.
 */
export type Migrations = (tables: Tables) => string[][];

/** The statements that bring a schema up from version `current`. Throws if that is newer than we know. */
export function upgradeFrom(current: number, tables: Tables, migrations: Migrations): string[] {
  const steps = migrations(tables);
  assertKnownVersion(tables.name, current, steps.length);
  const recorded = steps.map((sql, at) => [
    ...sql,
    `INSERT INTO ${tables.object('migrations')} VALUES (${at + 1})`,
  ]);
  return [...(current === 0 ? [createVersions(tables)] : []), ...recorded.slice(current).flat()];
}

/**
 * Brings a schema up to date, on a connection that is in no transaction. One that is up to date is only read, so an
 * app that may not run DDL can open it.
 */
export async function migrate(
  session: SqlSession,
  tables: Tables,
  migrations: Migrations,
  mayRunDdl = true,
  command = 'retrysafe migrate',
): Promise<void> {
  const current = await versionOf(session, tables).catch((error: unknown) => {
    if (isMissingTable(error)) return 0;
    throw error;
  });
  if (upgradeFrom(current, tables, migrations).length === 0) return;
  const advice = `Run "${command}" as a user who may, or apply what "${command} --print" gives.`;
  if (!mayRunDdl) {
    const fault =
      current === 0
        ? 'has not been set up in this database'
        : `is at version ${current}, and needs migrating`;
    throw new RetrysafeError('STORE_INCOMPATIBLE', `${tables.name} ${fault}. ${advice}`);
  }
  await upgrade(session, tables, migrations).catch((cause: unknown) => {
    if (cause instanceof RetrysafeError) throw cause;
    const message = `${tables.name} could not be migrated (${messageOf(cause)}). ${advice}`;
    throw new RetrysafeError('STORE_INCOMPATIBLE', message, { cause });
  });
}

async function upgrade(session: SqlSession, tables: Tables, migrations: Migrations): Promise<void> {
  // Without the schema, so that two spellings of one table take one lock.
  const lock = DIALECTS[session.dialect].migrationLock(tables.name.replace(/^.*\./, ''));
  try {
    for (const sql of [...lock.take, createVersions(tables)]) await session.run(sql);
    // Another process may have done the work while we waited for the lock.
    for (const sql of upgradeFrom(await versionOf(session, tables), tables, migrations))
      await session.run(sql);
    await session.run(lock.commit);
  } catch (error) {
    await session.run(lock.abort).catch(() => {});
    throw error;
  }
}

function createVersions(tables: Tables): string {
  return `CREATE TABLE IF NOT EXISTS ${tables.object('migrations')} (version INTEGER PRIMARY KEY)`;
}

async function versionOf(session: SqlSession, tables: Tables): Promise<number> {
  const [row] = await session.rows(`SELECT max(version) AS version FROM ${tables.object('migrations')}`);
  return Number(row?.version);
}
