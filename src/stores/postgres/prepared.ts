import { hash } from 'node:crypto';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Tables } from '../../sql/tables.js';
import { loneWrites } from './migrations.js';

/** Uses of a connection between two looks at whether to prepare. One that is short-lived never pays for it. */
const LOOK_EVERY = 50;
/** On a smaller table the planner would rather scan, and its plan would outlast the table's growth. */
const MIN_TABLE_BYTES = 256 * 1024;
const ALREADY_PREPARED = '42P05';
export const NOT_PREPARED = '26000';

const DURABLY = ` AND CASE current_setting('synchronous_commit')
  WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END`;

/**
 * The lone writes as prepared statements, which cost a third less than their procedures. They are only for a busy
 * connection that goes straight to Postgres: behind a pooler, its next transaction may be on another server process.
 */
export class PreparedWrites {
  /** Made of the text, so that a statement which another store has prepared under this name is the same. */
  readonly name: string;
  readonly #table: string;
  readonly #preparing: string;
  readonly #uses = new WeakMap<object, number | 'prepared'>();

  constructor({ main }: Tables) {
    const { insert, update } = loneWrites(main, DURABLY);
    this.#table = main;
    this.name = `retrysafe_${hash('sha256', JSON.stringify([insert, update])).slice(0, 16)}`;
    this.#preparing = `PREPARE ${this.name}_insert(${insert.types}) AS ${insert.sql};
      PREPARE ${this.name}_update(${update.types}) AS ${update.sql}`;
  }

  areOn({ client }: SqlSession): boolean {
    return this.#uses.get(client as object) === 'prepared';
  }

  /** For when they have gone, as after the user's `DISCARD ALL`. */
  forget({ client }: SqlSession): void {
    this.#uses.delete(client as object);
  }

  /** Counts a use of a connection that has none, and is in no transaction. */
  async consider(session: SqlSession): Promise<void> {
    const client = session.client as { processID?: number };
    const uses = Number(this.#uses.get(client) ?? 0) + 1;
    this.#uses.set(client, uses);
    if (uses % LOOK_EVERY > 0) return;
    // A pooler tells its clients a process id of its own making.
    const fit = await session.rows(
      `SELECT 1 WHERE pg_backend_pid() = ?::bigint AND pg_relation_size('${this.#table}') >= ${MIN_TABLE_BYTES}`,
      [client.processID],
    );
    if (fit.length === 0) return;
    await session.run(this.#preparing).catch((error: unknown) => {
      if (!hasSqlCode(error, ALREADY_PREPARED)) throw error;
    });
    this.#uses.set(client, 'prepared');
  }
}
