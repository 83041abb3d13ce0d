/** When to try again each lane whose rows are held. */
import type { Database } from '../database.js';
import { joined, MAIN_TABLE, NOW, orUpdate, overwrite, sideTable, sql, text } from '../statements.js';
import { firstOf } from './rows.js';

export const HOLDS = sideTable('holds');

export interface Hold {
  lane: number;
  /** The failures of its first row. */
  attempts: number;
}

export interface NewHold extends Hold {
  retryInMs: number;
  error: string | null;
}

/** For a lane whose first held row has not failed, and may be tried at once. */
export function clearedHold(lane: number): NewHold {
  return { lane, attempts: 0, retryInMs: 0, error: null };
}

/** The longest overdue first. With `dueBy`, a lane that has failed counts only if it was due at that time. */
export async function dueHolds(
  database: Database,
  limit: number,
  which: { only: number[] } | { except: number[] },
  dueBy?: number,
): Promise<Hold[]> {
  const lanes = 'only' in which ? sql`IN ${which.only}` : sql`NOT IN ${[0, ...which.except]}`;
  const inTime = dueBy === undefined ? '' : sql`AND (attempts = 0 OR retry_at <= ${dueBy})`;
  const rows = await database.rows`SELECT lane, attempts FROM ${HOLDS}
    WHERE retry_at <= ${NOW} AND lane ${lanes} ${inTime} ORDER BY retry_at LIMIT ${limit}`;
  return rows.map(({ lane, attempts }) => ({ lane: Number(lane), attempts: Number(attempts) }));
}

export async function setHolds(database: Database, holds: NewHold[]): Promise<void> {
  if (holds.length === 0) return;
  const rows = holds.map(
    ({ lane, retryInMs, attempts, error }) =>
      sql`(${lane}, ${NOW} + ${retryInMs}, ${attempts}, ${text(error)})`,
  );
  await database.run`INSERT INTO ${HOLDS} VALUES ${joined(rows)}
    ${orUpdate('lane')} ${overwrite('retry_at')}, ${overwrite('attempts')}, ${overwrite('error')}`;
}

/** Of these lanes, frees those that have no held rows left. */
export async function liftHolds(database: Database, lanes: number[]): Promise<void> {
  if (lanes.length === 0) return;
  const empty = await database.rows`SELECT lane FROM ${HOLDS} h
    WHERE lane IN ${lanes} AND (SELECT 1 ${firstOf('h.lane', 1)}) IS NULL`;
  if (empty.length === 0) return;
  await database.run`DELETE FROM ${HOLDS} WHERE lane IN ${empty.map(({ lane }) => Number(lane))}`;
}

/**
 * Gives a hold to each lane that has held rows and none. That happens if a relay was paused past its lease, and held a
 * row just as another lifted the hold. No relay would look at that row again.
 */
export async function repairHolds(database: Database, limit: number): Promise<void> {
  const stranded =
    await database.rows`SELECT queue FROM (SELECT DISTINCT queue FROM ${MAIN_TABLE} WHERE queue > 0) q
    WHERE NOT EXISTS (SELECT 1 FROM ${HOLDS} h WHERE h.lane = q.queue) LIMIT ${limit}`;
  const holds = stranded.map(({ queue }) => clearedHold(Number(queue)));
  await setHolds(database, holds);
}
