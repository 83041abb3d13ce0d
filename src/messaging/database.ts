import { TIMED_OUT, within } from '../base/clock.js';
import { invalid, RetrysafeError } from '../base/errors.js';
import { StoreUnavailableError } from '../ledger/batcher.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Dialect } from '../ledger/store-transactions.js';
import { transactionsOf } from '../ledger/transaction.js';
import type { Fragment } from '../sql/columns.js';
import { type Migrations, migrate } from '../sql/migrate.js';
import { isMissingTable } from '../sql/sql-errors.js';
import { type Tables, tablesOf } from '../sql/tables.js';
import { SYNTAX, type Syntax } from './statements.js';

/** Whatever the driver makes of each column: read numbers with `Number`, and text with `String`. */
export type Row = Record<string, string | number | bigint | Buffer | null>;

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

/** Tables of ours beside the ledger's. Each statement commits by itself, and none throws a driver's error. */
export class Database {
  readonly dialect: Dialect;
  readonly tables: Tables;
  readonly syntax: Syntax;
  readonly #ledger: Ledger;
  readonly #schema: Schema;

  constructor(options: TableOptions, schema: Schema) {
    if (typeof options?.ledger?.use !== 'function') {
      throw invalid('ledger must be what openLedger resolves to. Is an await missing?');
    }
    this.#ledger = options.ledger;
    this.#schema = schema;
    this.dialect = transactionsOf(options.ledger.engine).dialect;
    this.tables = tablesOf(this.dialect, options.table ?? schema.defaultTable);
    this.syntax = SYNTAX[this.dialect];
  }

  migrate(mayRunDdl?: boolean): Promise<void> {
    const migrations = this.#schema.migrations[this.dialect];
    return this.#ledger.use((engine) =>
      transactionsOf(engine)
        .connect((session) =>
          migrate(
            session,
            this.tables,
            migrations,
            mayRunDdl,
            `retrysafe migrate --part ${this.#schema.part}`,
          ),
        )
        .catch(unavailable),
    );
  }

  rows({ sql, values }: Fragment): Promise<Row[]> {
    return this.#ask('rows', sql, values) as Promise<Row[]>;
  }

  run({ sql, values }: Fragment): Promise<number> {
    return this.#ask('run', sql, values) as Promise<number>;
  }

  /** For a tool, which creates nothing: where there are no tables, there are no rows. */
  rowsIfAny(statement: Fragment): Promise<Row[]> {
    return this.rows(statement).catch((error: unknown) =>
      isMissingTable(error) ? [] : Promise.reject(error),
    );
  }

  #ask(method: 'rows' | 'run', sql: string, values: unknown[]): Promise<unknown> {
    return this.#ledger.use(async (engine) => {
      const timeoutMs = engine.settings.storeTimeoutMs;
      const asked = transactionsOf(engine).connect<unknown>((session) => session[method](sql, values));
      const answer = await within(engine.clock, timeoutMs, asked).catch(unavailable);
      return answer === TIMED_OUT
        ? unavailable(new Error(`it did not answer within ${timeoutMs} ms.`))
        : answer;
    });
  }
}

function unavailable(error: unknown): never {
  throw error instanceof RetrysafeError ? error : new StoreUnavailableError(error);
}
