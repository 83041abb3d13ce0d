// The store of the gateways and the senders: a Postgres whose standby falls behind, and then takes over. The shop's own
// rows are elsewhere, since a failover that lost them would be no fault of the ledger's.
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { standbyControls, until } from '../servers/pairs.js';
import { startPostgres, startStandby } from '../servers/postgres.js';
import { startSwitchboard } from '../servers/switchboard.js';

const LAG_MS = 1500;
/** A failover may lose for good what one of these wrote just before it died, so no other blow falls on them meanwhile. */
export const USERS_OF_RECORDS = ['gateway-1', 'gateway-2', 'payer-1', 'payer-2'];

export async function startRecords() {
  const first = await startPostgres();
  const board = await startSwitchboard(first.port);
  const url = board.before(await first.createDatabase());
  const follow = (server) => startStandby(server, 'wal_retrieve_retry_interval=50ms');
  let primary = first;
  let standby = await follow(primary);
  /** When the standby was behind. */
  const lags: { from: number; to: number }[] = [];
  const tally = { failovers: 0, lostRecords: 0 };

  async function count(where: string): Promise<number> {
    const client = new pg.Client(url).on('error', () => {});
    await client.connect();
    const sql = `SELECT count(*) FROM retrysafe_operations WHERE ${where}`;
    return Number((await client.query(sql).finally(() => client.end())).rows[0].count);
  }

  return {
    url,
    port: board.port,
    tally,
    wasBehindAt: (time: number) => lags.some(({ from, to }) => from <= time && time <= to),
    count,
    stop: () => Promise.all([primary.stop(), standby.stop()]).then(() => board.stop()),

    /** Resolves when the processes have recovered, and there is a standby again. */
    async failOver() {
      const { caughtUp, fallBehind, promote } = standbyControls(primary, standby);
      await caughtUp();
      const from = performance.now();
      await fallBehind();
      await sleep(LAG_MS);
      const before = await count('true');
      await primary.stop();
      lags.push({ from, to: performance.now() });
      await promote();
      primary = standby;
      board.pointTo(primary.port);
      tally.failovers++;
      tally.lostRecords += Math.max(0, before - (await count('true')));

      const timeline = `'%/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) || '%'`;
      const roster = `convert_from(result, 'UTF8')`;
      const isOver = `CASE kind WHEN 'retrysafe:roster' THEN ${roster} LIKE ${timeline} AND ${roster} NOT LIKE '%awaited%' END`;
      await until('the recovery ended', () => count(isOver));
      standby = await follow(primary);
    },
  };
}
