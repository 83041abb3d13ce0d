import { type Duration, parseDuration } from '../../base/duration.js';
import { RetrysafeError } from '../../base/errors.js';
import { matching } from '../../base/options.js';
import type { Ledger } from '../../ledger/front.js';
import type { SqliteDatabase } from '../../sql/drivers.js';
import { Cluster, type TestLedgerOptions } from './cluster.js';
import { FastForward } from './fast-forward.js';

const PATIENCE_MS = 2000;

/** What a test ledger and a trial both have. */
export interface TestBed {
  /** A SQLite database in memory, which holds the ledger unless that has a `store`. Create your tables in it, and query them to assert. */
  database: SqliteDatabase;
  /** The ledger's time, in milliseconds since 1970. */
  now: () => number;
  /** Moves the ledger's clock ahead, and resolves when the work that came due on the way is done. */
  advance: (duration: Duration) => Promise<void>;
}

export interface TestLedger<Client = SqliteDatabase> extends TestBed {
  /** After `restart`, the new one. */
  readonly ledger: Ledger<Client>;
  /** Crashes the ledger's process, and opens another ledger on the same database. Calls under way never return. */
  restart: () => Promise<Ledger<Client>>;
  /** Stops the ledger and its flows at once, and drops the database. */
  close: () => Promise<void>;
}

/** `openLedger` checks the other members. */
export const testLedgerOptions = matching<TestLedgerOptions<unknown>>(
  'the options of openLedger',
  (value) => {
    const { store } = Object(value);
    return typeof value === 'object' && value && (store === undefined || typeof store?.write === 'function');
  },
);

/** A ledger that needs no server, with transactions and a clock that the test can move. */
export async function openTestLedger<Client = SqliteDatabase>(
  options: TestLedgerOptions<Client> = {},
): Promise<TestLedger<Client>> {
  testLedgerOptions(options, 'The argument of openTestLedger');
  const cluster = new Cluster(options);
  let [process, ledger] = await cluster.startProcess().catch(async (error: unknown) => {
    await cluster.close();
    throw error;
  });

  function assertOpen(): void {
    if (cluster.isClosed) throw new RetrysafeError('LEDGER_CLOSED', 'The test ledger is closed.');
  }

  return {
    get ledger() {
      return ledger as Ledger<Client>;
    },
    database: cluster.database,
    now: cluster.clock.now,
    async advance(duration) {
      assertOpen();
      await new FastForward(cluster, { patienceMs: PATIENCE_MS }).by(parseDuration('advance', duration));
    },
    async restart() {
      assertOpen();
      process.stop();
      [process, ledger] = await cluster.startProcess();
      return ledger as Ledger<Client>;
    },
    async close() {
      // Closing it first makes later calls fail, where those of a stopped process would hang.
      await ledger.close({ timeout: 1 });
      await cluster.close();
    },
  };
}
