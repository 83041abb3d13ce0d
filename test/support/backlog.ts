// Free of the test runner, so that the benchmark can use it.
import { randomUUID } from 'node:crypto';
import { encodeNotes, fingerprintOf, readName } from '../../src/ledger/front.js';

/** Writes `count` unknown records straight to an open store, as a failed `run` leaves them. */
export async function fillUnknown(
  store,
  count: number,
  { kind = 'charge', prefix = 'old', dueInMs = null } = {},
) {
  const notes = encodeNotes({ window: 60_000, error: 'timed out' });
  const content = { type: 'insert', revision: 2, state: 'unknown', notes, result: null, dueInMs };
  for (let from = 0; from < count; from += 250) {
    await store.write(
      Array.from({ length: Math.min(250, count - from) }, (_, at) => ({
        ...readName({ kind, key: `${prefix}-${from + at}` }, fingerprintOf(undefined)),
        ...content,
        token: randomUUID(),
      })),
    );
  }
}

/** The rows of the store's table that the server has read so far. `db` must have a pool of one connection. */
export async function rowsRead({ sql }): Promise<number> {
  if (sql.dialect === 'mysql') {
    const counters = await sql.rows(
      "SHOW SESSION STATUS WHERE variable_name IN ('Handler_read_key', 'Handler_read_next')",
    );
    return counters.reduce((sum, { Value }) => sum + Number(Value), 0);
  }
  await sql.rows('SELECT pg_stat_force_next_flush()');
  const [{ n }] = await sql.rows('SELECT sum(seq_tup_read + idx_tup_fetch) AS n FROM pg_stat_user_tables');
  return Number(n);
}
