import type { SqlSession } from '../../ledger/front.js';
import type { ServerFacts } from '../relational/pooled-connection.js';

/** UUID_SHORT counts from the time at which the server started, which it keeps above its lowest 24 bits. */
const FACTS = `SELECT CONCAT_WS(' ', @@server_id, CRC32(CONCAT(@@hostname, ':', @@port)), UUID_SHORT() >> 24,
  CONCAT(@@read_only) NOT IN ('0', 'OFF'), @@innodb_flush_log_at_trx_commit) AS facts LIMIT 1`;

export async function describeServer(session: SqlSession): Promise<ServerFacts> {
  const [row] = await session.rows<{ facts: unknown }>(FACTS);
  const [id, address, startedAt, readOnly, flush] = String(row?.facts).split(' ');
  // A replica has a server id of its own, but two servers that are not linked may both have the default.
  const history = `${id}/${address}`;
  return {
    instance: `${history}/${startedAt}`,
    history,
    losesOnRestart: flush !== '1',
    fault: readOnly === '1' ? 'This MySQL is read-only, and may lack records. Use the primary.' : undefined,
    dataLoss:
      flush === '0'
        ? 'writes its log only once a second, so a crash loses records: set innodb_flush_log_at_trx_commit to 1'
        : undefined,
  };
}
