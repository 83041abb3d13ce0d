import { TIMED_OUT, within } from '../base/clock.js';
import { invalid, RetrysafeError } from '../base/errors.js';
import {
  type Dialect,
  type Engine,
  type Ledger,
  type SqlSession,
  StoreUnavailableError,
  transactionsOf,
} from '../ledger/front.js';
import type { Fragment } from '../sql/dialects/rules.js';
import { type Migrations, migrate } from '../sql/migrate.js';
import { isMissingTable } from '../sql/sql-errors.js';
import { qualifiedTables, type Tables, tablesOf } from '../sql/tables.js';
import { type Sql, sql, type Template } from './statements.js';

/** Whatever the driver makes of each column: read numbers with `Number`, and text with `String`. */
export type DriverRow = Record<string, string | number | bigint | Buffer | null>;

export interface Schema {
  /** What `retrysafe migrate --part` calls it. */
  part: 'inbox' | 'outbox';
  defaultTable: string;
  migrations: Record<Dialect, Migrations>;
}

export interface TableOptions {
  /** On SQLite, Postgres or MySQL. */
  ledger: Ledger;
  /** The main table, whose name also starts those of the others. */
  table?: string;
}

/**
 * Tables of ours beside the ledger's. Each statement commits by itself, and none throws a driver's error. It names the
 * tables with their schema, since a handler may have changed the connection's with `SET search_path` or `USE`.
 */
export class Database {
  readonly dialect: Dialect;
  readonly #ledger: Ledger;
  readonly #schema: Schema;
  readonly #name: string;
  #tables: Tables | undefined;

  constructor(options: TableOptions, schema: Schema) {
    this.#ledger = options.ledger;
    this.#schema = schema;
    this.dialect = transactionsOf(options.ledger.engine).dialect;
    this.#name = tablesOf(this.dialect, options.table ?? schema.defaultTable).name;
  }

  migrate(mayRunDdl?: boolean): Promise<void> {
    return this.#ledger.use((engine) => this.#migrate(engine, mayRunDdl));
  }

  /** As `migrate`, but a ledger that has yet to open does it then. */
  async migrateOnceOpen(mayRunDdl?: boolean): Promise<void> {
    const { engine } = this.#ledger;
    if (engine.opening.isOpen) await this.migrate(mayRunDdl);
    else engine.opening.addStep(() => this.#migrate(engine, mayRunDdl));
  }

  /** Calls `work` at once if the ledger is open, and otherwise opens it first. */
  onceOpen<T>(work: () => Promise<T>): Promise<T> {
    if (this.#ledger.engine.opening.isOpen) return work();
    if (this.dialect !== 'sqlite') return this.#ledger.use(work);
    throw invalid(
      'The ledger cannot open inside your SQLite transaction. Await ledger.ping() before you begin it.',
    );
  }

  /** A statement as it can be sent. Call it only after `migrate`, which has found the tables' schema. */
  render(statement: Sql): Fragment {
    return statement(this.dialect, this.#tables as Tables);
  }

  rows(...template: Template): Promise<DriverRow[]> {
    return this.#ask('rows', sql(...template)) as Promise<DriverRow[]>;
  }

  run(...template: Template): Promise<number> {
    return this.#ask('run', sql(...template)) as Promise<number>;
  }

  /** For a tool, which creates nothing: where there are no tables, there are no rows. */
  rowsIfAny(...template: Template): Promise<DriverRow[]> {
    return this.rows(...template).catch((error: unknown) =>
      isMissingTable(error) ? [] : Promise.reject(error),
    );
  }

  #migrate(engine: Engine, mayRunDdl: boolean | undefined): Promise<void> {
    const migrations = this.#schema.migrations[this.dialect];
    const command = `retrysafe migrate --part ${this.#schema.part}`;
    return this.#connect(engine, (session, tables) =>
      migrate(session, tables, migrations, mayRunDdl, command),
    ).catch(unavailable);
  }

  #ask(method: 'rows' | 'run', statement: Sql): Promise<unknown> {
    return this.#ledger.use(async (engine) => {
      const timeoutMs = engine.settings.storeTimeoutMs;
      const asked = this.#connect<unknown>(engine, (session) => {
        const { sql, values } = this.render(statement);
        return session[method](sql, values);
      });
      const answer = await within(engine.clock, timeoutMs, asked).catch(unavailable);
      return answer === TIMED_OUT
        ? unavailable(new Error(`it did not answer within ${timeoutMs} ms.`))
        : answer;
    });
  }

  async #connect<T>(engine: Engine, work: (session: SqlSession, tables: Tables) => Promise<T>): Promise<T> {
    const transactions = transactionsOf(engine);
    const tables = (this.#tables ??= await qualifiedTables(transactions, this.#name));
    return transactions.connect((session) => work(session, tables));
  }
}

function unavailable(error: unknown): never {
  throw error instanceof RetrysafeError ? error : new StoreUnavailableError(error);
}
