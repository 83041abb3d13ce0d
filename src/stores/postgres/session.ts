import type { SqlSession } from '../../ledger/front.js';
import { type Columns, ownColumn } from '../../sql/columns.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { SessionDefaults } from '../relational/pooled-store.js';

const DENIED = '42501';
const IDLE_LIMIT = 'idle_in_transaction_session_timeout';
const SETTINGS = `current_setting('role') AS role, current_setting('search_path') AS path`;

export interface Settings {
  role: string;
  path: string;
}

/** The store's functions name its tables with no schema, so qualified names are not enough: they need the search path too. */
export class PostgresDefaults implements SessionDefaults {
  /** An expression that sets our search path until the transaction ends, or outside one until the statement does. */
  readonly settingPath: string;
  /** A statement that sets our role and search path until the transaction ends. Its row has the `Settings` from before. */
  readonly entering: string;
  /** A statement that sets our role until the transaction ends. It is quicker than `entering`, and cannot be undone. */
  readonly takingRole: string;
  readonly #settings: Settings;
  /** The pool's own limit on a silent transaction. */
  readonly #idleLimitMs: number;

  static async read(session: SqlSession): Promise<PostgresDefaults> {
    const [row] = await session.rows<Settings & { idle: string }>(
      `SELECT ${SETTINGS}, setting AS idle FROM pg_settings WHERE name = '${IDLE_LIMIT}'`,
    );
    return new PostgresDefaults(row as Settings, Number(row?.idle) || Number.POSITIVE_INFINITY);
  }

  private constructor(settings: Settings, idleLimitMs: number) {
    this.#settings = settings;
    this.#idleLimitMs = idleLimitMs;
    this.settingPath = `set_config('search_path', ${literal(settings.path)}, true)`;
    this.takingRole = `SET LOCAL role TO ${literal(settings.role)}`;
    this.entering = `SELECT ${SETTINGS}, ${setting(settings)} AS ours`;
  }

  /** Statements that begin a transaction, which the server ends if it hears nothing of it for a lease. */
  beginning(leaseMs: number): string {
    return `BEGIN; SET LOCAL ${IDLE_LIMIT} = ${Math.ceil(Math.min(leaseMs, this.#idleLimitMs))}; `;
  }

  /** Undoes `entering`. Mostly the settings were ours already, and nothing is sent. */
  async leave(session: SqlSession, theirs: Settings): Promise<void> {
    if (!this.#areOurs(theirs)) await session.rows(`SELECT ${setting(theirs)} AS theirs`);
  }

  /**
   * Runs a query of ours in a transaction of the user's. One block changes the settings and changes them back, so that
   * no statement which the user sends meanwhile can run under ours. It has no result, so a setting carries the row.
   */
  async askWithin(session: SqlSession, sql: string): Promise<unknown[]> {
    await session.run(`DO $$ DECLARE theirs record; answer text; BEGIN
      ${this.entering} INTO theirs;
      SELECT to_json(one) INTO answer FROM (${sql}) one;
      PERFORM set_config('role', theirs.role, true), set_config('search_path', theirs.path, true),
        set_config('retrysafe.answer', coalesce(answer, ''), true);
    END $$`);
    const [row] = await session.rows(`SELECT current_setting('retrysafe.answer') AS answer`);
    const answer = ownColumn(row as Columns, 'answer') as string;
    return answer ? [JSON.parse(answer)] : [];
  }

  withOwnRole<T>(session: SqlSession, work: () => Promise<T>): Promise<T> {
    return work().catch(async (error: unknown) => {
      if (!hasSqlCode(error, DENIED)) throw error;
      const [theirs] = await session.rows<Settings>(`SELECT ${SETTINGS}`);
      if (this.#areOurs(theirs as Settings)) throw error;
      return this.#inTransaction(session, work);
    });
  }

  async schemaOf(session: SqlSession, table: string): Promise<string | undefined> {
    const sql = `SELECT coalesce(
      (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(?)),
      current_schema())::text AS name`;
    const [row] = await this.#inTransaction(session, () =>
      session.rows<{ name: string | null }>(sql, [table]),
    );
    return row?.name ?? undefined;
  }

  #areOurs({ role, path }: Settings): boolean {
    return role === this.#settings.role && path === this.#settings.path;
  }

  /** Only a transaction is sure to stay on one server connection behind PgBouncer. */
  async #inTransaction<T>(session: SqlSession, work: () => Promise<T>): Promise<T> {
    try {
      await session.run(`BEGIN ISOLATION LEVEL READ COMMITTED; ${this.entering}`);
      const result = await work();
      await session.run('COMMIT');
      return result;
    } catch (error) {
      await session.run('ROLLBACK').catch(() => {});
      throw error;
    }
  }
}

/** Text as SQL, with every character escaped that a setting or a client could read as something else. */
export function literal(text: string): string {
  const escaped = (character: string): string =>
    `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, '0')}`;
  return `E'${text.replace(/[^\w ",{}-]/gu, escaped)}'`;
}

function setting({ role, path }: Settings): string {
  return `set_config('role', ${literal(role)}, true) || set_config('search_path', ${literal(path)}, true)`;
}
