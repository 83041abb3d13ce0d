/** The shared store as one process reaches it: each write is a point for faults, and a crash ends its transactions. */
import { invalid } from '../../base/errors.js';
import type { Ending, SqlSession, Store, StoreTransaction, Transactions, Write } from '../../ledger/front.js';
import type { SqliteDatabase } from '../../sql/drivers.js';
import type { ClockedStore } from './clocked-store.js';
import { never, type Process } from './process.js';

export function storeFor<Client>(process: Process, store: ClockedStore<Client>): Store<Client> {
  const { inner } = store;
  return {
    archives: inner.archives,
    simulatesTime: true,
    // The store outlives its processes.
    open: async () => {},
    close: async () => {},
    read: (ids, maxBytes) => process.whileAlive(() => store.read(inner, ids, maxBytes)),
    list: (query) => process.whileAlive(() => store.list(query)),
    sample: (limit) => process.whileAlive(() => store.sample(limit)),
    expired: (limit) => process.whileAlive(() => store.expired(limit)),
    write: (writes, maxResultBytes) =>
      process.send({
        points: writes.map((write) => `ledger.${verbOf(write)}(${store.kindOf(write)})`),
        isToStore: true,
        perform: () => store.write(inner, writes, maxResultBytes),
      }),
    hold() {
      process.leases++;
      return () => process.leases--;
    },
    transactions: inner.transactions && transactionsFor(process, store, inner.transactions),
  };
}

/** SQLite's calls are synchronous and cannot be left hanging, so the handle and its statements throw once `signal` aborts. */
export function sqliteUntil<Database extends SqliteDatabase>(
  signal: AbortSignal,
  database: Database,
): Database {
  const guarded = (target: object, name: string | symbol): unknown => {
    const member: unknown = Reflect.get(target, name);
    if (typeof member !== 'function' || name === 'constructor') return member;
    return (...args: unknown[]) => {
      if (signal.aborted) throw invalid('The process that had this database has crashed or ended.');
      const result = member.apply(target, args);
      return name === 'prepare' ? guard(result) : result;
    };
  };
  // A proxy may not replace the fixed members that a statement has, so it is made on a blank object.
  const guard = <T extends object>(target: T): T =>
    new Proxy(Object.create(target), { get: (_, name) => guarded(target, name) });
  return guard(database);
}

function transactionsFor<Client>(
  process: Process,
  store: ClockedStore<Client>,
  transactions: Transactions<Client>,
): Transactions<Client> {
  const { signal } = process;
  const isSqlite = transactions.dialect === 'sqlite';

  async function begin(): Promise<StoreTransaction<Client>> {
    const transaction = await watch(process, store, transactions.begin());
    if (!isSqlite) return transaction;
    return { ...transaction, client: sqliteUntil(signal, transaction.client as Client & SqliteDatabase) };
  }

  function join<Theirs>(session: SqlSession<Theirs>): Promise<StoreTransaction<Theirs>> {
    if (isSqlite) return watch(process, store, transactions.join(session));
    throw invalid(
      "A test cannot crash a transaction that you or your ORM opened on a server, since it cannot close that connection. Use the ledger's own transaction, or the test's SQLite database.",
    );
  }

  function connect<T>(work: (session: SqlSession) => Promise<T>): Promise<T> {
    return transactions.connect(async (session) => {
      signal.throwIfAborted();
      let giveBack!: () => void;
      const crashed = new Promise<never>((_, reject) => (giveBack = () => reject(signal.reason)));
      const own: SqlSession = {
        ...session,
        rows: (sql, values) => process.whileAlive(() => session.rows(sql, values)),
        run: (sql, values) => process.whileAlive(() => session.run(sql, values)),
      };
      process.connections.add(giveBack);
      return Promise.race([work(own), crashed]).finally(() => process.connections.delete(giveBack));
    });
  }

  return {
    ...transactions,
    begin: () => process.whileAlive(begin),
    join: (session) => process.whileAlive(async () => join(session)),
    connect: (work) => process.whileAlive(() => store.track(connect(work))),
  };
}

/** Makes the commit a point for faults, and rolls back at a crash, as a server does when a connection drops. */
async function watch<Client>(
  process: Process,
  store: ClockedStore<unknown>,
  opening: Promise<StoreTransaction<Client>>,
): Promise<StoreTransaction<Client>> {
  const transaction = await store.track(opening);
  const giveBack = (): void => void rollBack();
  const rollBack = async (): Promise<Ending> =>
    process.connections.delete(giveBack) ? store.track(transaction.rollBack()) : { type: 'rolled-back' };
  process.connections.add(giveBack);
  if (process.signal.aborted) return rollBack().then(never);

  function commit(writes: readonly Write[]): Promise<Ending> {
    const perform = (): Promise<Ending> => {
      process.connections.delete(giveBack);
      store.note(writes);
      return store.track(transaction.commit(writes));
    };
    const points = writes.map((write) => `ledger.commit(${store.kindOf(write)})`);
    return process
      .send({ points, isToStore: true, perform })
      .catch((cause: unknown) => process.whileAlive(rollBack).then(() => ({ type: 'lost', cause })));
  }

  return {
    ...transaction,
    read: (ids, maxBytes) => process.whileAlive(() => store.read(transaction, ids, maxBytes)),
    write: (writes, maxBytes) => process.whileAlive(() => store.write(transaction, writes, maxBytes)),
    rollBack: () => process.whileAlive(rollBack),
    commit,
  };
}

function verbOf(write: Write): string {
  if (write.type === 'remove') return 'remove';
  if (write.state === 'done') return 'complete';
  return write.type === 'insert' ? 'claim' : 'update';
}
