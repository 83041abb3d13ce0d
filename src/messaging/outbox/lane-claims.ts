/**
 * Which relay has which lanes: one row, changed by compare-and-set. No lock or connection is held while a broker is
 * waited for, so it works alike on each database and through a pooler, and a frozen relay blocks only its own keys.
 */
import type { Database } from '../database.js';
import { NOW, orUpdate, sideTable, text, textOf } from '../statements.js';

const CLAIMS = sideTable('claims');

type Relays = Record<string, { until: number; lanes: number[] }>;

/** What the row of claims said. */
export interface LaneOwnership {
  /** The lanes of other relays whose leases are running. */
  taken: Set<number>;
  /** This relay's own, which are gone if another relay found its lease over. */
  kept: Set<number>;
  /** Makes `lanes` this relay's for one lease. False if any relay has written since the reading. */
  replace: (lanes: number[]) => Promise<boolean>;
}

export async function readClaims(
  database: Database,
  relayId: string,
  leaseMs: number,
): Promise<LaneOwnership> {
  const [row] = await database.rows`SELECT version, ${textOf('relays')} AS relays, ${NOW} AS read_at
    FROM ${CLAIMS} WHERE id = 1`;
  // Many apps' test suites start by emptying every table, so the row is put back.
  if (!row) {
    await database.run`INSERT INTO ${CLAIMS} VALUES (1, 0, '{}') ${orUpdate('id')} id = 1`;
    return { taken: new Set(), kept: new Set(), replace: async () => false };
  }
  const readAt = Number(row.read_at);
  const relays = JSON.parse(String(row.relays)) as Relays;
  const others = Object.entries(relays).filter(([id, { until }]) => id !== relayId && until > readAt);
  return {
    taken: new Set(others.flatMap(([, { lanes }]) => lanes)),
    kept: new Set(relays[relayId]?.lanes),
    replace: async (lanes) => {
      const next: Relays = Object.fromEntries(others);
      if (lanes.length > 0) next[relayId] = { until: readAt + leaseMs, lanes };
      const changed =
        await database.run`UPDATE ${CLAIMS} SET version = version + 1, relays = ${text(JSON.stringify(next))}
        WHERE id = 1 AND version = ${Number(row.version)}`;
      return changed > 0;
    },
  };
}
