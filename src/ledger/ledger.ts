import { randomUUID } from 'node:crypto';
import { isUuid } from '../base/bytes.js';
import { within } from '../base/clock.js';
import type { Duration } from '../base/duration.js';
import { invalid, RetrysafeError } from '../base/errors.js';
import type { Loop } from '../base/loop.js';
import { callback, delay, flag, readOptions } from '../base/options.js';
import type { Check, Verdict } from '../base/verdicts.js';
import { startChore } from './chores.js';
import { createEngine, type Engine } from './engine.js';
import { confineToOneRequest } from './one-request.js';
import type { LedgerOptions } from './options.js';
import { isInternalKind } from './record/documents.js';
import { assertName, type OperationName, readName } from './record/identity.js';
import { inspect, type OperationRecord, RECORD_FILTER, type RecordFilter } from './record/inspect.js';
import { encodeNotes } from './record/notes.js';
import { stateOf } from './record/states.js';
import { type RunRequest, readOperationId, readRequest, type TransactionRequest } from './requests.js';
import type { Effect } from './run/operation.js';
import { type RunResult, run } from './run/run.js';
import { BackgroundChecks } from './settle/background-checks.js';
import { type ForgetOptions, forget } from './settle/forget.js';
import { type Resolution, readHistory } from './settle/history.js';
import { type ReconcileReport, reconcile } from './settle/reconcile.js';
import { type ResolveOptions, resolve } from './settle/resolve.js';
import { type SweepOptions, type SweepReport, sweep } from './settle/sweep.js';
import type { SqlSession, Store } from './store/store.js';
import { insertOf } from './store/writes.js';
import { runTransaction, type TransactionHandler } from './transaction/run-transaction.js';
import { SharedCommits } from './transaction/shared-commits.js';

/** Opens the store, migrating it if need be. */
export async function openLedger<Client>(options: LedgerOptions<Client>): Promise<Ledger<Client>> {
  const ledger = new Ledger<Client>(createEngine(options), options.store);
  await ledger.engine.opening.open();
  return ledger;
}

/** As `openLedger`, but it opens on first use. For a module that is also loaded where there is no database, as in a build. */
export function createLedger<Client>(options: LedgerOptions<Client>): Ledger<Client> {
  return new Ledger(createEngine(options, 'createLedger'), options.store);
}

/** `Client` is what the handler of a transaction gets. */
export class Ledger<Client = unknown> {
  readonly #engine: Engine;
  readonly #store: Store;
  readonly #sharedCommits: SharedCommits;
  readonly #chores: Loop[] = [];
  readonly #assertSameRequest = confineToOneRequest();
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(engine: Engine, store: Store) {
    this.#engine = engine;
    this.#store = store;
    this.#sharedCommits = new SharedCommits(engine);
    const { sweepEveryMs, reconcileEveryMs } = engine.settings;
    if (sweepEveryMs) this.#chores.push(startChore(engine, 'sweep', sweepEveryMs, () => sweep(engine)));
    if (reconcileEveryMs) this.#chores.push(new BackgroundChecks(engine, reconcileEveryMs).loop);
  }

  /** Runs `effect` at most once for this kind, scope and key. Later calls get its result. */
  run<T>(request: RunRequest, effect: Effect<T>): Promise<RunResult<T>> {
    return this.use((engine) => run(engine, readRequest(engine.settings, 'run', request, effect), effect));
  }

  /** As `run`, but the record commits with the handler's writes, or neither does. With `within`, in your transaction. */
  transaction<T, Theirs = Client>(
    request: TransactionRequest & { within?: SqlSession<Theirs> },
    handler: TransactionHandler<NoInfer<Theirs>, T>,
  ): Promise<RunResult<T>> {
    return this.use((engine) => {
      const claim = readRequest(engine.settings, 'transaction', request, handler);
      if ('within' in request && !request.within)
        throw invalid('"within" is given, but holds no transaction.');
      const { within, shared } = request;
      if (shared !== undefined && flag(shared, 'shared') && within)
        throw invalid('"shared" cannot go with "within": your own transaction has its own commit.');
      const sharing = within ? undefined : this.#sharedCommits.sharingFor(shared, claim.name.kind, handler);
      return runTransaction(engine, claim, handler, { within, sharing });
    });
  }

  /** Sets the check that settles unknown records of `kind`, on a retry and in `reconcile`. */
  check(kind: string, check: Check): void {
    assertName('kind', kind);
    this.#engine.checks.set(kind, callback<Check>()(check, 'The second argument of check'));
  }

  /** Runs the checks over the unknown records, once. */
  reconcile(): Promise<ReconcileReport> {
    return this.use(reconcile);
  }

  /** Removes the done records whose window has ended. The ledger also does this by itself. */
  sweep(options?: SweepOptions): Promise<SweepReport> {
    return this.use((engine) => sweep(engine, options));
  }

  /** One record, by its id or its name. Of several in the archive, the last. */
  get(
    operation: string | OperationName,
    options: Pick<RecordFilter, 'archived'> = {},
  ): Promise<OperationRecord | undefined> {
    return this.use(async ({ records }) => {
      const id = readOperationId(operation);
      const { archived } = readOptions('get', options, { archived: flag });
      if (!isUuid(id)) return undefined;
      if (archived && !this.#store.archives) return undefined;
      const source = archived ? records.archive : records;
      const record = await source.read(id);
      return record && inspect(source, record);
    });
  }

  /** The matching records, in no set order and without their results. */
  async *list(filter: RecordFilter = {}): AsyncGenerator<OperationRecord> {
    const { state, kind, scope, key, archived } = readOptions('list', filter, RECORD_FILTER);
    const records = await this.use(async (engine) => engine.records);
    if (archived && !this.#store.archives) return;
    const query = { kind, scope, key, archived, done: state && state === 'done' };
    for await (const record of records.list(query)) {
      if (isInternalKind(record.kind)) continue;
      if (!state || stateOf(record) === state)
        yield await inspect(archived ? records.archive : records, record);
    }
  }

  /** Settles an unknown record as a person has decided. Refused while its attempt is alive. */
  resolve(id: string, verdict: Verdict, options: ResolveOptions = {}): Promise<void> {
    return this.use((engine) => resolve(engine, id, verdict, options));
  }

  /** Frees the key of a done record, with its steps, so that the next call runs the effect again. */
  forget(operation: string | OperationName, options: ForgetOptions): Promise<void> {
    return this.use((engine) => forget(engine, readOperationId(operation), options));
  }

  /** Resolves if the store takes a write, and else throws `STORE_UNAVAILABLE` within its timeout. */
  ping(): Promise<void> {
    return this.use(async ({ records }) => {
      const name = readName({ kind: 'retrysafe:ping', key: randomUUID() });
      // If the removal fails, the next sweep takes it.
      const write = insertOf(name, {
        state: 'done',
        notes: encodeNotes({ window: 0 }),
        result: null,
        dueInMs: 0,
      });
      await records.put(write);
      await records.remove(write);
    });
  }

  /** What people have decided about an operation, oldest first. It outlives the record. */
  history(id: string): Promise<Resolution[]> {
    return this.use(({ records }) => (isUuid(id) ? readHistory(records, id) : Promise.resolve([])));
  }

  /**
   * Refuses new calls, waits up to `timeout` (default 10 s) for running effects and unrecorded results, and closes
   * the store. Effects that are still running then have their signals aborted, and become unknown.
   */
  async close(options: { timeout?: Duration } = {}): Promise<void> {
    const { timeout = 10_000 } = readOptions('close', options, { timeout: delay });
    this.#closed ??= this.#close(timeout);
    return this.#closed;
  }

  /** @internal */
  get engine(): Engine {
    return this.#engine;
  }

  /**
   * Lends the engine to a call, which `close` will wait for.
   * @internal
   */
  async use<T>(work: (engine: Engine) => Promise<T>): Promise<T> {
    const engine = this.#engine;
    if (engine.closing) throw new RetrysafeError('LEDGER_CLOSED', 'The ledger is closed.');
    this.#assertSameRequest?.();
    engine.activity.start();
    try {
      if (!engine.opening.isOpen)
        await engine.opening.openWithin(engine.clock, engine.settings.storeTimeoutMs);
      return await work(engine);
    } finally {
      engine.activity.end();
    }
  }

  async #close(timeoutMs: number): Promise<void> {
    const { clock, activity, backlog, leases, opening } = this.#engine;
    this.#engine.closing = true;
    for (const chore of this.#chores) void chore.stop();
    const drained = activity.idle().then(() => backlog.drained());
    const giveUpAt = clock.now() + timeoutMs;
    await within(clock, timeoutMs, drained);
    backlog.abandon();
    leases.abandon('the ledger was closed');
    await this.#engine.failover?.close(giveUpAt - clock.now());
    await opening.close();
  }
}
