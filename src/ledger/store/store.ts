/** What a store must offer. Types only. */

export type State = 'running' | 'unknown' | 'done';

/** The part of a record that is fixed by its claim. */
export interface RecordName {
  /** A UUID in lower case. */
  id: string;
  kind: string;
  scope: string;
  key: string;
  fingerprint: string;
}

/** The part of a record that each write replaces. */
export interface RecordContent {
  /** A UUID in lower case, which later writes must present. */
  token: string;
  /** Rises with every write, so that one that was delayed cannot undo a later one. */
  revision: number;
  state: State;
  /** The ledger's own bookkeeping. A store keeps these bytes and never looks inside. */
  notes: Uint8Array;
  result: Uint8Array | null;
}

/** Times are milliseconds since 1970, all on the store's clock. */
export interface StoredRecord extends RecordName, RecordContent {
  createdAt: number;
  updatedAt: number;
  /**
   * When the lease of a running record ends, or the window of a done one. Null for never. Of an unknown record, when its
   * next check is due, and null until `postpone` has set that.
   */
  dueAt: number | null;
  /** The store's time when it read this record. */
  readAt: number;
  /** Set, with `result` null, if the result was left out for being over `maxResultBytes`: its length. */
  omittedResultBytes?: number;
}

export interface WrittenContent extends RecordContent {
  /** Sets `dueAt` to the store's time plus this. */
  dueInMs: number | null;
}

/** Applies if no record has this id. */
export interface Insert extends RecordName, WrittenContent {
  type: 'insert';
}

/** A write applies if the record has the token `ifToken` and a revision below `revision`. */
export interface Condition {
  id: string;
  ifToken: string;
  revision: number;
}

export interface Update extends Condition, WrittenContent {
  type: 'update';
  /** Not for the store. With it, the ledger can insert the record again after a failover. */
  name?: RecordName | undefined;
}

export interface Remove extends Condition {
  type: 'remove';
  /** Moves the record to the archive, in the same commit. */
  archive?: boolean;
  /** Not for the store. With it, the ledger can remove a done record again after a failover. */
  wasDone?: boolean;
  /** Not for the store. After a failover, the ledger brings the record back. */
  isRevocable?: boolean;
}

export type Write = (Insert | Update | Remove) & {
  /** Only for a store with `chainsWrites`. This write is refused unless that one is earlier in the same call, and applies. */
  follows?: Update;
};

/** `true` if it applied. If not, the record in its way where the store has that at hand, else `false`. */
export type WriteResult = boolean | StoredRecord;

/** Applies to a record that has exactly this token and revision, is not done, and has no `dueAt` still to come. */
export interface Postponement extends Pick<StoredRecord, 'id' | 'token' | 'revision'> {
  dueInMs: number;
}

export interface StoreQuery {
  /** Absent for both. Unsettled records are few, and finding them must not mean reading the done ones. */
  done?: boolean;
  /**
   * Comes with `done: false`, and leaves out the records whose `dueAt` is still to come. There may be very many of those,
   * asleep or waiting for their next check. A store may ignore this: the ledger then reads and skips them itself.
   */
  due?: true;
  /** Comes with `due`, and takes in the records that will be due within this time. */
  dueWithinMs?: number;
  /** Comes with `due`, and is never empty. It leaves out all other kinds, and a store may ignore it too. */
  kinds?: readonly string[];
  kind?: string;
  scope?: string;
  key?: string;
  /** Search the archive instead, oldest first. */
  archived?: boolean;
  /** Only in the archive, where a key that was used again has several records. They come with their results. */
  id?: string;
  /** From the previous page. */
  cursor?: string;
  limit: number;
}

export interface StorePage {
  /** With `result` null, since a page of results could take gigabytes. */
  records: StoredRecord[];
  /** Absent on the last page. A page with a cursor may be short, or empty. */
  cursor?: string;
}

export interface StoreSample {
  /** With `result` null. All that there are, if fewer than were asked for. */
  records: StoredRecord[];
  /** How many the store holds, as near as it can quickly tell. */
  total: number;
}

/** Enough of an expired record to remove it. */
export type ExpiredRecord = Pick<StoredRecord, 'id' | 'token' | 'revision' | 'notes'>;

/** How long the ledger waits for the store, and how long an attempt may be silent. */
export interface StoreLimits {
  timeoutMs: number;
  leaseMs: number;
}

/** Which server a store is on now. Both names are only ever compared. */
export interface ServerIdentity {
  /** Changes when another server takes over, and when the same one starts again. */
  instance: string;
  /** Changes when a server takes over that may lack acknowledged writes. */
  history: string;
  /** Whether the same server may lack its last writes when it starts again. */
  losesOnRestart?: boolean;
  /**
   * How many parts of the store fail over by themselves, if not one. The last byte of an id, modulo this, is its part.
   * A failover loses only the newest writes of a part.
   */
  partitions?: number;
  /** Something about the server that a person should hear. */
  warning?: string | undefined;
}

/**
 * Where records live. A store holds no policy: it applies conditional writes and keeps the time.
 *
 * When it knows that it is unreachable it throws `STORE_UNAVAILABLE`, and when its server is unfit to keep records,
 * `STORE_INCOMPATIBLE`. After any other error the ledger sends the writes again in smaller batches, to find the one at fault.
 */
export interface Store<Client = unknown> {
  /** Connects and migrates. Several processes may do so at once. */
  open(limits?: StoreLimits): Promise<void>;
  /**
   * For a store that can fail over. The ledger asks this about once a second, and mends what a new server lacks. It
   * passes the `instance` that it knows to `write`, `read`, `postpone` and `begin`. On any other they do nothing, and throw `ServerChangedError`.
   */
  identify?(): Promise<ServerIdentity>;
  /**
   * A ledger that is closing asks this until it resolves to undefined: no connected replica lacks what was written up to
   * `position`, or up to now. Otherwise it resolves to that position in the server's log.
   */
  replicaLag?(instance: string, position?: string): Promise<string | undefined>;
  /**
   * Applies writes to distinct ids, and resolves once they are durable, with one result each. A write to a record that
   * someone has locked should be refused rather than wait: the ledger sends it again.
   */
  write(writes: readonly Write[], maxResultBytes?: number, instance?: string): Promise<WriteResult[]>;
  /**
   * The records that exist, in any order. Never from a replica. Here and in `write`, a result over `maxResultBytes`
   * should be left out, so that one batch of answers cannot fill the memory.
   */
  read(ids: readonly string[], maxResultBytes?: number, instance?: string): Promise<StoredRecord[]>;
  /** A page of the matching records, in an order of the store's choice. For `due`, newest first is best. */
  list(query: StoreQuery): Promise<StorePage>;
  /**
   * Puts off the next check of unknown records, and says for each whether it applied. The state becomes `unknown`. If it
   * was `running`, `updatedAt` becomes the lease's end. All else stays, so a write that would have applied still does.
   * Without this, every process asks about every unknown record in each pass.
   */
  postpone?(postponements: readonly Postponement[], instance?: string): Promise<boolean[]>;
  /** About `limit` records, chosen with no regard to their content or age. */
  sample(limit: number): Promise<StoreSample>;
  /** Up to `limit` done records whose `dueAt` has come. */
  expired(limit: number): Promise<ExpiredRecord[]>;
  /** Releases what the store itself opened. A connection that the user handed in stays open. */
  close(): Promise<void>;
  /** Called while leases are running, for a store that must then keep a connection free. Returns a function that ends the hold. */
  hold?(): () => void;
  /** Whether `write` may be called while a call for other ids is out. It is faster so. */
  readonly overlaps?: boolean;
  /** Whether `write` heeds `follows`. A flow then needs fewer commits. */
  readonly chainsWrites?: boolean;
  /** Whether a test moves its clock, so that the ledger must believe every jump. */
  readonly simulatesTime?: boolean;
  /** Whether it has an archive. */
  readonly archives?: boolean;
  /** If the user's own writes can commit with its records. `Client` is what their handler gets. */
  readonly transactions?: Transactions<Client>;
}

export type Dialect = 'postgres' | 'mysql' | 'sqlite';

/** A database client of the user's, behind one small interface. `retrysafe/sql` has an adapter for each. */
export interface SqlSession<Client = unknown> {
  readonly client: Client;
  readonly dialect: Dialect;
  /** False if the client is known to be no open transaction. The database has the last word. */
  isTransaction(): boolean;
  /** `sql` has a `?` for each value, and no other. */
  rows<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
  /** Resolves to the number of rows changed. */
  run(sql: string, values?: unknown[]): Promise<number>;
}

/** What a store offers if the user's own writes can commit with its records. Errors are the driver's. */
export interface Transactions<Client> {
  readonly dialect: Dialect;
  /** Lends a connection of the store's that is in no transaction, and must be left in none. */
  connect<T>(work: (session: SqlSession) => Promise<T>): Promise<T>;
  /** Opens a transaction on a connection of the store's. */
  begin(instance?: string): Promise<StoreTransaction<Client>>;
  /** Opens a savepoint in a transaction of the user's. Its `commit` leaves the real one to them. */
  join<Theirs>(session: SqlSession<Theirs>): Promise<StoreTransaction<Theirs>>;
  /** The schema that holds `table`, a quoted name, or that would get it. It goes by the session that the store first saw. */
  schemaOf(table: string): Promise<string | undefined>;
  /** A deadlock or a serialization failure, which another try may well avoid. */
  isConflict(error: unknown): boolean;
}

/** Ends in one call of `commit` or `rollBack`, neither of which throws. */
export interface StoreTransaction<Client> extends Pick<Store, 'read'> {
  readonly client: Client;
  /** For further statements of ours. The transaction is sure to be open only after the first `write`. */
  readonly session: SqlSession;
  /** As a store's. An insert does not wait for another transaction's claim: it is refused. */
  write: Store['write'];
  /** Applies `writes`, and commits if they all apply. */
  commit(writes: readonly Write[]): Promise<Ending>;
  rollBack(): Promise<Ending>;
  /**
   * Sets a savepoint, in a store where that takes no round trip. Returns a function that keeps or undoes the writes
   * since then, and gives false if the transaction has ended meanwhile.
   */
  savepoint?: () => (ending: 'keep' | 'undo') => boolean;
  /** Whether the database rolls back by itself on this error, so that an ended transaction is no escape. */
  isUndoneBy?(error: unknown): boolean;
}

export type Ending =
  | { type: 'committed' }
  /** `cause` is the reason, if a commit was refused. */
  | { type: 'rolled-back'; cause?: unknown }
  /** The commit was sent, and no answer came. */
  | { type: 'lost'; cause: unknown }
  /** Some writes may have stayed: the transaction had already ended, or the database could not roll it all back. */
  | { type: 'escaped' };
