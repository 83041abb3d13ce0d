/** The statements that the gateway runs on the upstream's table of receipts. None needs a transaction. */
import { MAX_RESPONSE_BYTES } from '../../http/messages.js';
import type { Dialect, SqlSession } from '../../ledger/front.js';
import { MYSQL_NOW } from '../../sql/dialects/mysql.js';
import { POSTGRES_NOW } from '../../sql/dialects/postgres.js';
import { migrate } from '../../sql/migrate.js';
import { hasSqlCode } from '../../sql/sql-errors.js';
import { tablesOf } from '../../sql/tables.js';
import { RECEIPTS_TABLE, receiptsMigrations } from './migrations.js';

/** The upstream's database. */
export interface UpstreamDatabase {
  dialect: Dialect;
  /** Lends a connection that is in no transaction. */
  connect<T>(work: (session: SqlSession) => Promise<T>): Promise<T>;
}

/**
 * A `void` keeps an attempt's receipt out. A `witness` is there to be missed: see `Witnesses`. One is `retired` once the
 * database is known to have lost writes.
 */
export type Marker = '' | 'void' | 'witness' | 'retired';

export interface ReceiptRow {
  marker: Marker;
  applied: boolean;
}

/** What an app has stored of its response. */
export interface ReceiptResponse {
  status: number | null;
  headers: string | null;
  body: string | null;
}

/** Rows by their ids, and the server that gave them. */
export interface Snapshot {
  rows: Map<string, ReceiptRow>;
  /** Changes when another server, or another history of the same one, takes over. */
  server: string;
}

const BATCH_SIZE = 500;
/** A lock that was not granted in time, a deadlock, or a serialization failure. */
const CONTENDED = ['55P03', '40P01', '40001', '1205', '1213', 'SQLITE_BUSY'];

/** Each waits about a second at most for an app's open transaction, and commits durably. */
const INSERTS: Record<Dialect, (table: string) => string> = {
  postgres: (table) => `INSERT INTO ${table} (attempt_id, marker) SELECT ?, ?
    FROM set_config('lock_timeout', '1s', true) AS waiting,
      set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true) AS durable
    ON CONFLICT DO NOTHING`,
  mysql: (table) =>
    `INSERT INTO ${table} (attempt_id, marker) VALUES (?, ?) ON DUPLICATE KEY UPDATE marker = marker`,
  sqlite: (table) => `INSERT INTO ${table} (attempt_id, marker) VALUES (?, ?) ON CONFLICT DO NOTHING`,
};

/** The first that the server accepts is used. Some hosts hide Postgres's log, and there a restart counts as a failover. */
const SERVER_QUERIES: Record<Dialect, string[]> = {
  postgres: [
    'SELECT system_identifier::text, left(pg_walfile_name(pg_current_wal_lsn()), 8) FROM pg_control_system()',
    "SELECT date_part('epoch', pg_postmaster_start_time())::text",
  ],
  mysql: ['SELECT @@server_id, @@server_uuid', 'SELECT @@server_id'],
  sqlite: ['SELECT 1'],
};

const NOW: Record<Dialect, string> = {
  postgres: POSTGRES_NOW,
  mysql: MYSQL_NOW,
  sqlite: "strftime('%s', 'now') * 1000",
};

export function migrateReceipts(database: UpstreamDatabase, name = RECEIPTS_TABLE): Promise<void> {
  const { dialect } = database;
  const command = 'retrysafe migrate --part receipts';
  return database.connect((session) =>
    migrate(session, tablesOf(dialect, name), receiptsMigrations[dialect], true, command),
  );
}

export class ReceiptTable {
  readonly #database: UpstreamDatabase;
  readonly #table: string;
  readonly #serverQuery: string;

  static async open(database: UpstreamDatabase, name = RECEIPTS_TABLE): Promise<ReceiptTable> {
    await migrateReceipts(database, name);
    const [best = '', fallback = best] = SERVER_QUERIES[database.dialect];
    const serverQuery = await database.connect((session) =>
      session.rows(best).then(
        () => best,
        () => fallback,
      ),
    );
    return new ReceiptTable(database, tablesOf(database.dialect, name).main, serverQuery);
  }

  private constructor(database: UpstreamDatabase, table: string, serverQuery: string) {
    this.#database = database;
    this.#table = table;
    this.#serverQuery = serverQuery;
  }

  read(ids: string[]): Promise<Snapshot> {
    return this.#database.connect(async (session) => {
      const rows = new Map<string, ReceiptRow>();
      for (let at = 0; at < ids.length; at += BATCH_SIZE) {
        const found = await session.rows<{ attempt_id: string; marker: Marker; applied: unknown }>(
          ...whereIdIn(
            `SELECT attempt_id, marker, applied FROM ${this.#table}`,
            ids.slice(at, at + BATCH_SIZE),
          ),
        );
        for (const { attempt_id, marker, applied } of found)
          rows.set(attempt_id, { marker, applied: Number(applied) === 1 });
      }
      const [server = {}] = await session.rows(this.#serverQuery);
      return { rows, server: Object.values(server).join() };
    });
  }

  /** Undefined if its body is too large to keep. */
  async responseOf(id: string): Promise<ReceiptResponse | undefined> {
    const sql = `SELECT status, headers, body FROM ${this.#table}
      WHERE attempt_id = ? AND coalesce(length(body), 0) <= ${MAX_RESPONSE_BYTES}`;
    return (await this.#database.connect((session) => session.rows<ReceiptResponse>(sql, [id])))[0];
  }

  /** Does nothing if the id has a row, or if an open transaction has inserted one. A read then tells which. */
  insert(id: string, marker: Marker): Promise<void> {
    return this.#database.connect(async (session) => {
      await session.run(INSERTS[session.dialect](this.#table), [id, marker]).catch((error: unknown) => {
        if (!hasSqlCode(error, ...CONTENDED)) throw error;
      });
    });
  }

  async retireWitnesses(): Promise<void> {
    const sql = `UPDATE ${this.#table} SET marker = 'retired' WHERE marker = 'witness'`;
    await this.#database.connect((session) => session.run(sql));
  }

  /**
   * Deletes the rows that are older than `keepMs`, for as long as `mayGoOn`. Witnesses go before the receipts that they
   * stand for. Voids stay, since nothing says how late a request can arrive.
   */
  async sweep(keepMs: number, mayGoOn: () => boolean): Promise<void> {
    const [clock] = await this.#database.connect((session) =>
      session.rows(`SELECT ${NOW[session.dialect]} AS now_ms`),
    );
    const cutoff = Number(clock?.now_ms) - keepMs;
    for (const marker of ['witness', 'retired', '']) {
      const old = `SELECT attempt_id FROM ${this.#table} WHERE marker = '${marker}' AND created_at < ${cutoff} LIMIT ${BATCH_SIZE}`;
      for (let count = BATCH_SIZE; count === BATCH_SIZE; ) {
        if (!mayGoOn()) return;
        count = await this.#database.connect(async (session) => {
          const ids = (await session.rows<{ attempt_id: string }>(old)).map((row) => row.attempt_id);
          if (ids.length > 0) await session.run(...whereIdIn(`DELETE FROM ${this.#table}`, ids));
          return ids.length;
        });
      }
    }
  }
}

/** The list is padded to a power of two, since MySQL keeps a prepared statement for each length. */
function whereIdIn(statement: string, ids: string[]): [sql: string, values: string[]] {
  const values = Array.from({ length: 2 ** Math.ceil(Math.log2(ids.length)) }, (_, at) => ids[at] ?? '');
  return [`${statement} WHERE attempt_id IN (${values.map(() => '?').join(', ')})`, values];
}
