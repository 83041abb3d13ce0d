import { type Timer, within } from '../base/clock.js';
import { type Duration, parseDelay } from '../base/duration.js';
import { invalid, RetrysafeError } from '../base/errors.js';
import { assertMembers } from '../base/members.js';
import { isUuid } from '../base/uuid.js';
import { StoreUnavailableError } from './batcher.js';
import { repeat } from './chores.js';
import { createEngine, type Engine } from './engine.js';
import { HISTORY_KIND, type Resolution, readHistory } from './history.js';
import { assertName, type OperationName, readName } from './identity.js';
import { inspect, type OperationRecord, type RecordFilter } from './inspect.js';
import type { Effect } from './operation.js';
import type { LedgerOptions } from './options.js';
import { type ReconcileReport, reconcile } from './reconcile.js';
import { type RunRequest, readRequest, type TransactionRequest } from './requests.js';
import { type ResolveOptions, resolve } from './resolve.js';
import { type RunResult, run } from './run.js';
import { runTransaction, type TransactionHandler } from './run-transaction.js';
import { stateOf } from './states.js';
import type { Store } from './store.js';
import type { SqlSession } from './store-transactions.js';
import { type SweepOptions, type SweepReport, sweep } from './sweep.js';
import type { Check, Verdict } from './verdicts.js';

/** Opens the store, migrating it if need be. */
export async function openLedger<Client>(options: LedgerOptions<Client>): Promise<Ledger<Client>> {
  const engine = createEngine(options);
  await options.store.open().catch((cause: unknown) => {
    throw cause instanceof RetrysafeError ? cause : new StoreUnavailableError(cause);
  });
  return new Ledger(engine, options.store);
}

/** `Client` is what the handler of a transaction gets. */
export class Ledger<Client = unknown> {
  readonly #engine: Engine;
  readonly #store: Store;
  readonly #chores: Timer[] = [];
  #closed: Promise<void> | undefined;

  /** @internal */
  constructor(engine: Engine, store: Store) {
    this.#engine = engine;
    this.#store = store;
    const { sweepEveryMs, reconcileEveryMs } = engine.settings;
    if (sweepEveryMs) this.#chores.push(repeat(engine, 'sweep', sweepEveryMs, () => sweep(engine)));
    if (reconcileEveryMs)
      this.#chores.push(repeat(engine, 'reconcile', reconcileEveryMs, () => reconcile(engine)));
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
      return runTransaction(engine, claim, handler, request.within);
    });
  }

  /** Sets the check that settles unknown records of `kind`, on a retry and in `reconcile`. */
  check(kind: string, check: Check): void {
    assertName('kind', kind);
    if (typeof check !== 'function') throw invalid('check needs a function as its second argument.');
    this.#engine.checks.set(kind, check);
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
    { archived }: Pick<RecordFilter, 'archived'> = {},
  ): Promise<OperationRecord | undefined> {
    return this.use(async ({ records }) => {
      if (!operation && operation !== '') throw invalid('get needs an id, or { kind, scope, key }.');
      const id = typeof operation === 'string' ? operation : readName(operation).id;
      if (!isUuid(id)) return undefined;
      let record = archived ? undefined : await records.read(id);
      if (archived && this.#store.archives) for await (record of records.list({ archived, id }));
      return record && inspect(record);
    });
  }

  /** The matching records, in no set order and without their results. */
  async *list(filter: RecordFilter = {}): AsyncGenerator<OperationRecord> {
    assertMembers('list', filter, ['state', 'kind', 'scope', 'key', 'archived']);
    const { state, kind, scope, key, archived } = filter;
    this.#assertOpen();
    if (archived && !this.#store.archives) return;
    const query = { kind, scope, key, archived, done: state && state === 'done' };
    for await (const record of this.#engine.records.list(query)) {
      if (record.kind === HISTORY_KIND) continue;
      if (!state || stateOf(record) === state) yield inspect(record);
    }
  }

  /** Settles an unknown record on a person's word. Refused while its attempt is alive. */
  resolve(id: string, verdict: Verdict, options: ResolveOptions = {}): Promise<void> {
    return this.use((engine) => resolve(engine, id, verdict, options));
  }

  /** Resolves if the store answers, and else throws `STORE_UNAVAILABLE` within its timeout. */
  async ping(): Promise<void> {
    await this.get({ kind: 'retrysafe:ping', key: 'ping' });
  }

  /** What people have decided about an operation, oldest first. It outlives the record. */
  history(id: string): Promise<Resolution[]> {
    return this.use(({ records }) => readHistory(records, id));
  }

  /**
   * Refuses new calls, waits up to `timeout` (default 10 s) for running effects and unrecorded results, and closes
   * the store. Effects that are still running then have their signals aborted, and become unknown.
   */
  async close({ timeout = '10s' }: { timeout?: Duration } = {}): Promise<void> {
    this.#closed ??= this.#close(parseDelay('timeout', timeout));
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
    this.#assertOpen();
    this.#engine.activity.start();
    try {
      return await work(this.#engine);
    } finally {
      this.#engine.activity.end();
    }
  }

  async #close(timeoutMs: number): Promise<void> {
    const { clock, activity, backlog, leases } = this.#engine;
    this.#engine.closing = true;
    for (const chore of this.#chores) chore.cancel();
    const drained = activity.idle().then(() => backlog.drained());
    await within(clock, timeoutMs, drained);
    backlog.abandon();
    leases.abandon('the ledger was closed');
    await this.#store.close();
  }

  #assertOpen(): void {
    if (this.#engine.closing) throw new RetrysafeError('LEDGER_CLOSED', 'The ledger is closed.');
  }
}
