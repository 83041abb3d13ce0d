import type { Postponement, Remove, StoreQuery, Write } from '../../ledger/front.js';
import type { Tables } from '../../sql/tables.js';
import { type Equals, filtersOf, resultWithin, whereOf } from '../relational/reading.js';
import { selectUnsettled, UNKNOWN_SINCE } from '../relational/unsettled.js';

export type Statement = [sql: string, values: unknown[]];

const SCAN_ROWS = 20_000;
/** Ids are stored as 16 bytes, which halves their index. */
const ID = `unhex(?, '-')`;
const CONDITION = `id = ${ID} AND token = ? AND revision < ?`;

const equals: Equals = (column, value) => [`${column} = ${column === 'id' ? ID : '?'}`, value];

/** The two columns of `PackedRecords`, from rows named `r`. The time is its one placeholder. */
function packing(result: 'r.result' | 'NULL', maxResultBytes?: number): string {
  return `json_group_array(json_array(lower(hex(r.id)), r.kind, r.scope, r.key, r.fingerprint, r.token, r.revision,
      r.state, r.created_at, r.updated_at, r.due_at, CAST(? AS INTEGER), length(r.notes), length(${result}))) AS heads,
    CAST(group_concat(r.notes || coalesce(${resultWithin(result, maxResultBytes)}, ''), '') AS BLOB) AS bytes`;
}

/** The SQL of one store. The processes that share a file share a clock, so the time is the process's. */
export class SqliteStatements {
  readonly #tables: Tables;
  readonly #sql: Record<Write['type'] | 'archive' | 'postpone' | 'expired', string>;
  /** By `maxResultBytes`. Finding a prepared statement by a text that was just built is slow. */
  readonly #reads = new Map<number | undefined, string>();

  constructor(tables: Tables) {
    const { main } = tables;
    this.#tables = tables;
    this.#sql = {
      insert: `INSERT INTO ${main} VALUES (${ID}, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING`,
      update: `UPDATE ${main}
        SET token = ?, revision = ?, state = ?, updated_at = ?, due_at = ?, notes = ?, result = ? WHERE ${CONDITION}`,
      remove: `DELETE FROM ${main} WHERE ${CONDITION}`,
      archive: `INSERT INTO ${tables.object('archive')} SELECT * FROM ${main} WHERE ${CONDITION}`,
      postpone: `UPDATE ${main} SET updated_at = ${UNKNOWN_SINCE}, state = 'unknown', due_at = ?
        WHERE id = ${ID} AND token = ? AND revision = ? AND state <> 'done' AND coalesce(due_at, 0) <= ?`,
      expired: `SELECT ${packing('NULL')}
        FROM (SELECT * FROM ${main} WHERE state = 'done' AND due_at <= ? ORDER BY due_at LIMIT ?) r`,
    };
  }

  /** Changes one row if the write applies. */
  write(write: Write, now: number): Statement {
    const sql = this.#sql[write.type];
    if (write.type === 'remove') return [sql, [write.id, write.ifToken, write.revision]];
    const { id, token, revision, state, notes, result } = write;
    const due = write.dueInMs === null ? null : now + write.dueInMs;
    if (write.type === 'update')
      return [sql, [token, revision, state, now, due, notes, result, id, write.ifToken, revision]];
    const { kind, scope, key, fingerprint } = write;
    return [sql, [id, kind, scope, key, fingerprint, token, revision, state, now, now, due, notes, result]];
  }

  /** Goes ahead of the removal, in its transaction. */
  archive({ id, ifToken, revision }: Remove): Statement {
    return [this.#sql.archive, [id, ifToken, revision]];
  }

  postpone({ id, token, revision, dueInMs }: Postponement, now: number): Statement {
    return [this.#sql.postpone, [now + dueInMs, id, token, revision, now]];
  }

  unsettledIds(query: StoreQuery): Statement {
    const { main, index } = this.#tables;
    const { sql, values } = selectUnsettled(
      `${main} INDEXED BY ${index('due')}`,
      query,
      ['?', Date.now()],
      equals,
    );
    return [`SELECT group_concat(hex(id), '') AS ids FROM (${sql})`, values];
  }

  read(ids: readonly string[], maxResultBytes?: number): Statement {
    const sql =
      this.#reads.get(maxResultBytes) ??
      `SELECT ${packing('r.result', maxResultBytes)}
      FROM json_each(?) ids CROSS JOIN ${this.#tables.main} r ON r.id = unhex(ids.value, '-')`;
    this.#reads.set(maxResultBytes, sql);
    return [sql, [Date.now(), JSON.stringify(ids)]];
  }

  list(query: StoreQuery): Statement {
    const { id, archived, cursor = '0', limit } = query;
    const { main, object } = this.#tables;
    const filters = filtersOf(query, equals);
    const table = archived ? object('archive') : main;
    const hint = archived ? '' : 'NOT INDEXED';
    const after = Number(cursor);
    // A statement stops the event loop, so one with no index to go by reads a stretch of the table at a time.
    const until = id ? Number.MAX_SAFE_INTEGER : after + SCAN_ROWS;
    const where = whereOf([...filters, ['rowid > ? AND rowid <= ?', after, until]]);
    return [
      `SELECT ${packing(id ? 'r.result' : 'NULL')},
        CASE WHEN count(*) = ? THEN max(position) ELSE (SELECT min(rowid) - 1 FROM ${table} WHERE rowid > ?) END AS last
      FROM (SELECT rowid AS position, * FROM ${table} ${hint} WHERE ${where.sql} ORDER BY rowid LIMIT ?) r`,
      [Date.now(), limit, until, ...where.values, limit],
    ];
  }

  sample(limit: number): Statement {
    return [
      `SELECT ${packing('NULL')} FROM (SELECT * FROM ${this.#tables.main} ORDER BY id LIMIT ?) r`,
      [Date.now(), limit],
    ];
  }

  expired(limit: number): Statement {
    const now = Date.now();
    return [this.#sql.expired, [now, now, limit]];
  }
}
