import type { SqlSession } from '../../ledger/front.js';
import type { ServerFacts } from '../relational/pooled-connection.js';

/** When the server started, in milliseconds. It costs a statement next to nothing, and every role may ask. */
export const INSTANCE = `floor(date_part('epoch', pg_postmaster_start_time()) * 1000)::bigint`;

/** The cluster and its timeline, which a promotion changes and a restart does not. */
const TIMELINE = `SELECT system_identifier::text || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8) AS timeline
  FROM pg_control_system()`;

/** Only a role with `pg_read_all_stats` sees a standby's own position, but every role sees that of its slot. */
const LAG = `SELECT goal::text AS position
  FROM coalesce(nullif(?::text, '')::pg_lsn, pg_current_wal_flush_lsn()) AS goal
  WHERE EXISTS (
    SELECT FROM pg_stat_replication AS standby LEFT JOIN pg_replication_slots AS slot ON slot.active_pid = standby.pid
    WHERE slot.slot_type IS DISTINCT FROM 'logical' AND coalesce(standby.flush_lsn, slot.restart_lsn) < goal)`;

export async function replicaLag(session: SqlSession, position = ''): Promise<string | undefined> {
  return (await session.rows<{ position: string }>(LAG, [position]))[0]?.position;
}

/** Returns a function that asks a session about its server. */
export function serverDescriber(): (session: SqlSession) => Promise<ServerFacts> {
  let known: Pick<ServerFacts, 'instance' | 'history'> | undefined;
  return async (session) => {
    const [row] =
      await session.rows(`SELECT ${INSTANCE}::text AS instance, pg_is_in_recovery()::text AS standby,
      current_setting('transaction_read_only') AS read_only, current_setting('fsync') AS fsync`);
    const { instance, standby, read_only, fsync } = row as Record<
      'instance' | 'standby' | 'read_only' | 'fsync',
      string
    >;
    if (standby === 'true' || read_only === 'on') {
      const state = standby === 'true' ? 'is a standby, which' : 'is read-only, and';
      return {
        instance,
        history: instance,
        fault: `This Postgres ${state} may lack records. Use the primary.`,
      };
    }
    if (known?.instance !== instance) known = { instance, history: (await timelineOf(session)) ?? instance };
    const dataLoss =
      fsync === 'off' ? 'has fsync off, so a power cut loses records: set fsync to on' : undefined;
    return { ...known, losesOnRestart: fsync === 'off', dataLoss };
  };
}

/** Some hosts hide the log. There every restart counts as a failover. */
async function timelineOf(session: SqlSession): Promise<string | undefined> {
  const rows = await session.rows<{ timeline: string }>(TIMELINE).catch((error: unknown) => {
    if ((error as { severity?: unknown }).severity === undefined) throw error;
    return [];
  });
  return rows[0]?.timeline;
}
