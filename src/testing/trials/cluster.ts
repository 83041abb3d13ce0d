import { sleep } from '../../base/clock.js';
import { systemClock } from '../../base/system-clock.js';
import { type Ledger, type LedgerOptions, openLedger } from '../../ledger/front.js';
import { isInTransaction, type SqliteDatabase } from '../../sql/drivers.js';
import { openDatabase } from '../../stores/sqlite/database.js';
import { sqliteStore } from '../../stores/sqlite/index.js';
import { ClockedStore } from './clocked-store.js';
import { FaultPlan, type TrialFault } from './faults.js';
import { MovableClock } from './movable-clock.js';
import { Process, type Surroundings } from './process.js';
import { storeFor } from './process-store.js';

/** As for `openLedger`. With no `store`, the ledger is in the test's SQLite database. */
export type TestLedgerOptions<Client = SqliteDatabase> = Partial<LedgerOptions<Client>>;

/** Simulated processes, with the database, the store and the clock that they share. */
export class Cluster implements Surroundings {
  readonly clock = new MovableClock();
  readonly database: SqliteDatabase = openDatabase(':memory:');
  readonly store: ClockedStore<unknown>;
  readonly script: FaultPlan;
  readonly lateRequests: Surroundings['lateRequests'] = [];
  overtake: Surroundings['overtake'];
  /** The live processes that have opened their ledger. */
  readonly ledgers = new Map<Process, Ledger>();
  readonly #options: TestLedgerOptions<unknown>;
  readonly #processes = new Set<Process>();
  #opened: Promise<void> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: TestLedgerOptions<unknown>, faults: readonly TrialFault[] = []) {
    this.#options = options;
    this.store = new ClockedStore(options.store ?? sqliteStore(this.database), this.clock);
    this.script = new FaultPlan(faults);
  }

  get isClosed(): boolean {
    return this.#closed !== undefined;
  }

  get hasOpenTransaction(): boolean {
    return [...this.#processes].some(({ connections }) => connections.size > 0);
  }

  async startProcess(): Promise<[Process, Ledger]> {
    const process = new Process(this);
    this.#processes.add(process);
    process.signal.addEventListener('abort', () => this.#forget(process));
    if (this.isClosed) process.stop();
    const ledger = await process.whileAlive(async () => {
      await (this.#opened ??= this.store.open());
      const clock = this.clock.forProcess(process.signal);
      return openLedger({ ...this.#options, store: storeFor(process, this.store), clock });
    });
    this.ledgers.set(process, ledger);
    return [process, ledger];
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    for (const process of this.#processes) process.stop();
    // Servers and sockets need a turn of the event loop to close.
    await sleep(systemClock, 0);
    await this.#opened?.then(
      () => this.store.close(),
      () => {},
    );
    this.database.close();
  }

  #forget(process: Process): void {
    this.#processes.delete(process);
    this.ledgers.delete(process);
    // The app may have begun a transaction by itself, which must not outlive its process.
    if (!this.isClosed && !this.hasOpenTransaction && isInTransaction(this.database))
      this.database.exec('ROLLBACK');
  }
}
