import { hash } from 'node:crypto';
import { bufferOf } from '../../base/bytes.js';
import type { Insert, Update } from '../../ledger/store.js';
import type { SqlSession } from '../../ledger/store-transactions.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import type { Tables } from '../../sql/tables.js';
import type { Watched } from '../relational/pooled-connection.js';
import { loneWrites } from './migrations.js';
import { pipeline, type Step } from './pipeline.js';

/** Uses of a connection between two looks at whether to prepare. One that is short-lived never pays for it. */
const LOOK_EVERY = 50;
/** On a smaller table the planner would rather scan, and its plan would outlast the table's growth. */
const MIN_TABLE_BYTES = 256 * 1024;
const ALREADY_PREPARED = '42P05';
const NOT_PREPARED = '26000';

const DURABLY = ` AND CASE current_setting('synchronous_commit')
  WHEN 'off' THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END`;

/** The part of a client of `pg` that is used here. */
interface Client {
  processID?: number;
  pipeline?: boolean;
  connection: { on(event: 'commandComplete', listener: (message: { text: string }) => void): unknown };
}

const preparedNames = new WeakMap<object, Set<string>>();

/** What any store has prepared on `client`. A handler that drops it must be noticed before its commit would fail. */
function namesOn(client: Client): Set<string> {
  const known = preparedNames.get(client);
  if (known) return known;
  const names = new Set<string>();
  preparedNames.set(client, names);
  client.connection.on('commandComplete', ({ text }) => {
    if (text.startsWith('DEALLOCATE') || text === 'DISCARD ALL') names.clear();
  });
  return names;
}

/**
 * The lone writes as prepared statements, which cost a third less than their procedures. They are only for a busy
 * connection that goes straight to Postgres: behind a pooler, its next transaction may be on another server process.
 */
export class PreparedWrites {
  /** Made of the text, so that a statement which another store has prepared under this name is the same. */
  readonly #name: string;
  readonly #table: string;
  readonly #preparing: string[];
  readonly #uses = new WeakMap<object, number>();

  constructor({ main }: Tables) {
    const { insert, update } = loneWrites(main, 'text', DURABLY);
    this.#table = main;
    this.#name = `retrysafe_${hash('sha256', JSON.stringify([insert, update])).slice(0, 16)}`;
    this.#preparing = [
      `PREPARE ${this.#name}_insert(${insert.types}) AS ${insert.sql}`,
      `PREPARE ${this.#name}_update(${update.types}) AS ${update.sql}`,
    ];
  }

  #areOn({ client }: SqlSession): boolean {
    return preparedNames.get(client as object)?.has(this.#name) === true;
  }

  /**
   * Resolves to whether `write` applied, or to undefined if the connection lacks the statements, and it must go another
   * way. BEGIN goes before it, and COMMIT after.
   */
  async execute(
    connection: Watched,
    write: Insert | Update,
    along?: 'BEGIN' | 'COMMIT',
  ): Promise<boolean | undefined> {
    const { session } = connection;
    if (!this.#areOn(session)) return undefined;
    const { id, token, revision, state, dueInMs, notes, result } = write;
    const values = [
      id,
      token,
      `${revision}`,
      state,
      dueInMs === null ? null : `${dueInMs}`,
      bufferOf(notes),
      result && bufferOf(result),
    ];
    if (write.type === 'update') values.push(write.ifToken);
    else values.push(write.kind, write.scope, write.key, write.fingerprint);
    const step: Step = { statement: `${this.#name}_${write.type}`, values };
    const other = { statement: `${this.#name}_${along}` };
    const steps = along === 'BEGIN' ? [other, step] : along ? [step, other] : [step];
    try {
      const tags = await connection.watch(pipeline(session.client as object, steps));
      return tags.some((tag) => tag.endsWith(' 1'));
    } catch (error) {
      if (!hasSqlCode(error, NOT_PREPARED)) throw error;
      // They have gone unnoticed, as in a function of the user's.
      preparedNames.get(session.client as object)?.clear();
      // A commit goes on as it is: only its write can tell a failed transaction from one that the handler ended.
      if (along === 'BEGIN') await session.run('ROLLBACK');
      return undefined;
    }
  }

  /** Counts a use of a connection that is in no transaction. */
  async consider(session: SqlSession): Promise<void> {
    if (this.#areOn(session)) return;
    const client = session.client as Client;
    const uses = (this.#uses.get(client) ?? 0) + 1;
    this.#uses.set(client, uses);
    // A client in its own pipeline mode takes no query class of ours.
    if (uses % LOOK_EVERY > 0 || client.pipeline) return;
    // A pooler tells its clients a process id of its own making.
    const fit = await session.rows(
      `SELECT 1 WHERE pg_backend_pid() = ?::bigint AND pg_relation_size('${this.#table}') >= ${MIN_TABLE_BYTES}`,
      [client.processID],
    );
    if (fit.length === 0) return;
    // One by one, since any may be there without the others.
    for (const sql of this.#preparing) await session.run(sql).catch(unlessPrepared);
    // SQL's PREPARE does not take these.
    for (const text of ['BEGIN', 'COMMIT'])
      await pipeline(client, [{ name: `${this.#name}_${text}`, text }]).catch(unlessPrepared);
    namesOn(client).add(this.#name);
  }
}

function unlessPrepared(error: unknown): void {
  if (!hasSqlCode(error, ALREADY_PREPARED)) throw error;
}
