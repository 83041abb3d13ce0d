import type { SqlSession } from '../../ledger/front.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { quoted } from '../../sql/tables.js';
import type { SessionDefaults } from '../relational/pooled-store.js';

/** Access to a database, a table or a column. */
const DENIED = ['1044', '1142', '1143'];

export interface MysqlDefaults extends SessionDefaults {
  database: string | undefined;
  /** The seconds after which the server closes a silent connection of this pool. */
  waitTimeout: number;
  isMariaDb: boolean;
}

export async function readDefaults(session: SqlSession): Promise<MysqlDefaults> {
  const [database, ours] = [await textOf(session, 'DATABASE()'), await rolesOf(session)];
  const waitTimeout = Number(await textOf(session, '@@wait_timeout'));
  const isMariaDb = (await textOf(session, 'VERSION()'))?.includes('MariaDB') === true;
  // This also serves in a transaction, which a denied statement leaves as it was.
  const withOwnRole: SessionDefaults['withOwnRole'] = (on, work) =>
    work().catch(async (error: unknown) => {
      const theirs = hasSqlCode(error, ...DENIED) ? await rolesOf(on) : ours;
      if (theirs === ours) throw error;
      await on.run(`SET ROLE ${ours}`);
      return work().finally(() => on.run(`SET ROLE ${theirs}`));
    });
  return { database, waitTimeout, isMariaDb, withOwnRole, schemaOf: async () => database };
}

/** As SET ROLE takes them. MySQL gives them in that form, and MariaDB gives one bare name or null. */
async function rolesOf(session: SqlSession): Promise<string> {
  const roles = (await textOf(session, 'CURRENT_ROLE()')) ?? 'NONE';
  return /^(?:NONE|`.*`@`.*`)$/.test(roles) ? roles : quoted('mysql', roles);
}

/** In hexadecimal, which the session's character set does not change. */
async function textOf(session: SqlSession, expression: string): Promise<string | undefined> {
  const [row] = await session.rows<{ hex: string | null }>(
    `SELECT HEX(CONVERT(${expression} USING utf8mb4)) AS hex LIMIT 1`,
  );
  return row?.hex ? Buffer.from(String(row.hex), 'hex').toString() : undefined;
}
