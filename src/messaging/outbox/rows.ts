/** The outbox's rows. See the migrations for what the columns mean. */
import type { Database, DriverRow } from '../database.js';
import { BYTES_TYPE, CONTENT_TYPE, ID_HEADER, JSON_TYPE, KEY_HEADER, TYPE_HEADER } from '../headers.js';
import { byDialect, joined, MAIN_TABLE, NOW, type Sql, sql, textOf } from '../statements.js';
import type { OutgoingEvent } from './publisher.js';

export const NEW = 0;
export const SENT = -1;

/** The table, for a write by position. On a small table MySQL would rather scan, and so lock every row. */
const BY_POSITION = sql`${MAIN_TABLE} ${byDialect({ mysql: 'FORCE INDEX (PRIMARY)' })}`;
const TEXT_COLUMNS = ['id', 'aggregatetype', 'aggregateid', 'type', 'headers', 'payload'];

/** Enough of a row to decide whether to take it. */
export interface RowHead {
  position: number;
  lane: number;
  size: number;
}

/** The outbox at one moment: its last position, and the database's time. */
export interface Horizon {
  position: number;
  time: number;
}

export interface StoredEvent extends RowHead {
  queue: number;
  /** Its lane has rows that are held. */
  isBehind: boolean;
  event: OutgoingEvent;
}

/**
 * A query's FROM, WHERE and LIMIT for the first rows of a queue, as `q`. It forces the index, since statistics taken
 * while all rows were sent mislead the planner in a backlog. Postgres may walk the primary key if `queue` is a
 * constant, and may sort the whole queue if it knows the limit.
 */
export function firstOf(queue: number | string, limit: number, condition: Sql | string = ''): Sql {
  // A subquery hides the limit from Postgres's planner. That is not done for a lane's queue: one statement reads many of
  // those, and the overestimated cost would start the JIT compiler.
  const hiddenLimit = queue === NEW || queue === SENT ? sql`(SELECT ${limit})` : limit;
  return byDialect({
    postgres: sql`FROM ${MAIN_TABLE} q WHERE q.queue BETWEEN ${queue} AND ${queue} ${condition}
      ORDER BY q.queue, q.position LIMIT ${hiddenLimit}`,
    others: sql`FROM ${MAIN_TABLE} q ${byDialect({ mysql: 'FORCE INDEX (queue)' })} WHERE q.queue = ${queue} ${condition}
      ORDER BY q.position LIMIT ${limit}`,
  });
}

export async function readHorizon(database: Database): Promise<Horizon> {
  const [row] =
    await database.rows`SELECT max(position) AS last_position, ${NOW} AS read_at FROM ${MAIN_TABLE}`;
  return { position: Number(row?.last_position), time: Number(row?.read_at) };
}

/** The oldest new rows, in order, leaving out some lanes. It goes by state, since a lower position may commit later. */
export async function newHeads(database: Database, limit: number, except: number[]): Promise<RowHead[]> {
  const first = firstOf(NEW, limit, except.length > 0 ? sql`AND q.lane NOT IN ${except}` : '');
  return (await database.rows`SELECT position, lane, size ${first}`).map(headOf);
}

/** The first rows that each of these lanes has held, in order. */
export async function heldHeads(
  database: Database,
  lanes: { lane: number; limit: number }[],
): Promise<RowHead[]> {
  if (lanes.length === 0) return [];
  const each = lanes.map(
    ({ lane, limit }) => sql`SELECT * FROM (SELECT position, lane, size ${firstOf(lane, limit)}) h`,
  );
  return (await database.rows`${joined(each, ' UNION ALL ')}`).map(headOf).sort(byPosition);
}

/** Those that still exist, in order. */
export async function readRows(database: Database, positions: number[]): Promise<StoredEvent[]> {
  if (positions.length === 0) return [];
  const texts = joined(TEXT_COLUMNS.map((name) => sql`${textOf(name)} AS ${name}`));
  const rows = await database.rows`SELECT position, lane, size, queue, created_at, ${texts}, payload_bytes,
      (SELECT 1 ${firstOf('o.lane', 1)}) AS behind
    FROM ${MAIN_TABLE} o WHERE position IN ${positions}`;
  return rows.map(storedEventOf).sort(byPosition);
}

export async function markSent(database: Database, positions: number[]): Promise<void> {
  if (positions.length === 0) return;
  await database.run`UPDATE ${BY_POSITION} SET queue = ${SENT}, sent_at = ${NOW} WHERE position IN ${positions}`;
}

/** Moves new rows to their lanes' own queues. */
export async function holdRows(database: Database, positions: number[]): Promise<void> {
  if (positions.length === 0) return;
  await database.run`UPDATE ${BY_POSITION} SET queue = lane WHERE position IN ${positions} AND sent_at IS NULL`;
}

/** Deletes up to `limit` rows that were sent over `keepMs` ago, and resolves to how many. */
export async function sweepRows(database: Database, keepMs: number, limit: number): Promise<number> {
  const old = await database.rows`SELECT position FROM (SELECT position, sent_at ${firstOf(SENT, limit)}) s
    WHERE sent_at <= ${NOW} - ${keepMs}`;
  const positions = old.map(({ position }) => Number(position));
  return removeRows(database, positions);
}

export async function removeRows(database: Database, positions: number[]): Promise<number> {
  if (positions.length === 0) return 0;
  // On MySQL, only a DELETE that names its table twice takes an index hint.
  return database.run`DELETE ${byDialect({ mysql: MAIN_TABLE })} FROM ${BY_POSITION} WHERE position IN ${positions}`;
}

function byPosition(a: RowHead, b: RowHead): number {
  return a.position - b.position;
}

function headOf({ position, lane, size }: DriverRow): RowHead {
  return { position: Number(position), lane: Number(lane), size: Number(size) };
}

function storedEventOf(row: DriverRow): StoredEvent {
  const id = String(row.id);
  const key = row.aggregateid === null ? undefined : String(row.aggregateid);
  const type = row.type === null ? undefined : String(row.type);
  const headers = row.headers === null ? {} : JSON.parse(String(row.headers));
  headers[CONTENT_TYPE] ??= row.payload === null ? BYTES_TYPE : JSON_TYPE;
  headers[ID_HEADER] = id;
  if (key !== undefined) headers[KEY_HEADER] = encodeURIComponent(key);
  if (type !== undefined) headers[TYPE_HEADER] = type;
  const body = Buffer.from((row.payload ?? row.payload_bytes ?? '') as string);
  const createdAt = Number(row.created_at);
  return {
    ...headOf(row),
    queue: Number(row.queue),
    isBehind: row.behind !== null,
    event: { id, topic: String(row.aggregatetype), key, type, headers, body, createdAt, failures: 0 },
  };
}
