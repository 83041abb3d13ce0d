/**
 * Records that several processes follow at once, as the senders' are.
 *
 * No process owns such a record. Every write replaces the token, so it applies only to the record as its writer last
 * saw it, and of two processes that decide on the same data only one goes ahead. The lease excludes nobody. It only
 * shows that some process is still following.
 */
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import type { Ledger } from '../ledger.js';
import { decideClaim, type Matcher, type Refusal } from '../record/claim-decision.js';
import { encodeNotes, type Notes, notesOf } from '../record/notes.js';
import { stateOf } from '../record/states.js';
import { Attempt } from '../run/attempt.js';
import { type Leaseholder, Leases } from '../run/leases.js';
import { retire } from '../settle/sweep.js';
import type { RecordName, StoredRecord } from '../store/store.js';
import { type RecordVersion, updateAfter } from '../store/writes.js';
import { nameOf } from './take-over.js';

/** A round is lost only when someone else changed the record, so a few are enough. */
const MAX_ROUNDS = 10;

export interface RecordChange<Saved, Result> {
  saved?: Saved;
  /** Makes the record unknown, for this reason. Null makes it running again. */
  doubt?: string | null;
  result?: Result;
  remove?: true;
}

export interface RecordFollower {
  /** Whether this process is working on the record, and so should renew its lease. */
  isAttending(): boolean;
  onRenewalError(error: unknown): void;
}

/** What the ledger should know about an unfinished record, given its saved data. */
type Assess<Saved> = (saved: Saved) => Pick<Notes, 'provisional' | 'live'>;

type SharedClaim<Saved, Result> =
  | { type: 'claimed'; record: SharedRecord<Saved, Result> }
  | { type: 'joined'; record: SharedRecord<Saved, Result> }
  | Refusal;

/** Makes one follower's copies of shared records, and renews their leases. */
export class SharedRecords<Saved, Result> {
  readonly #ledger: Ledger;
  readonly #leases: Leases;
  readonly #assess: Assess<Saved>;

  constructor(ledger: Ledger, assess: Assess<Saved>) {
    const { clock, settings } = ledger.engine;
    this.#ledger = ledger;
    this.#assess = assess;
    // The ledger's own leases set a pooled connection aside. These may last for hours, and must not keep a process alive.
    this.#leases = new Leases(clock, settings.leaseMs, {});
  }

  /** Inserts a record, joins the unfinished one that has its name, or says why neither is possible. */
  claim(
    name: RecordName,
    window: number | null,
    saved: Saved,
    matches?: Matcher,
  ): Promise<SharedClaim<Saved, Result>> {
    return this.#ledger.use(async (engine) => {
      const { archive } = engine.settings;
      for (let round = 0; round < MAX_ROUNDS; round++) {
        const attempt = new Attempt(engine, name, { window, archive, saved, ...this.#assess(saved) });
        const found = await attempt.claim();
        if (found === true) {
          const record = this.#copy(name, attempt.notes, attempt.handOver());
          record.confirmedAt = attempt.confirmedAt;
          return { type: 'claimed', record };
        }
        if (!found) continue;
        const decision = decideClaim(found, { fingerprint: name.fingerprint, matches });
        if (decision.type === 'done' || decision.type === 'mismatch') return decision;
        if (decision.type !== 'retire') return { type: 'joined', record: this.join(found) };
        await retire(engine.records, found, archive);
      }
      return { type: 'running' };
    });
  }

  /** Makes a done record unfinished again, with other saved data. Undefined if it has changed since it was read. */
  reopen(stored: StoredRecord, saved: Saved): Promise<SharedRecord<Saved, Result> | undefined> {
    return this.#ledger.use(async ({ records, settings, clock }) => {
      const { window, archive } = notesOf(stored);
      const notes = { window, archive, saved, reopened: true as const, ...this.#assess(saved) };
      const content = {
        state: 'running',
        notes: encodeNotes(notes),
        result: null,
        dueInMs: settings.leaseMs,
      } as const;
      const write = updateAfter(stored, content);
      const confirmedAt = clock.now();
      if ((await records.put(write)) !== true) return undefined;
      return Object.assign(this.#copy(nameOf(stored), notes, write), { confirmedAt });
    });
  }

  join(stored: StoredRecord): SharedRecord<Saved, Result> {
    const record = this.#copy(nameOf(stored), notesOf(stored), stored);
    record.observe(stored);
    return record;
  }

  #copy(name: RecordName, notes: Notes, version: RecordVersion): SharedRecord<Saved, Result> {
    return new SharedRecord(this.#ledger, this.#leases, this.#assess, name, notes, version);
  }
}

/** One process's copy of a shared record. */
export class SharedRecord<Saved, Result> implements Leaseholder {
  readonly name: RecordName;
  state: 'open' | 'done' | 'gone' = 'open';
  /** Undefined in a done record that keeps none. */
  result: Result | undefined;
  /** Its lease had run out, or it was in doubt, when it was last read. */
  isUnattended = false;
  confirmedAt = 0;
  readonly #ledger: Ledger;
  readonly #leases: Leases;
  readonly #assess: Assess<Saved>;
  #notes: Notes;
  #version: RecordVersion;
  #follower: RecordFollower | undefined;
  #isRenewing = false;
  /** The last read or write. Each waits for the one before it. */
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    ledger: Ledger,
    leases: Leases,
    assess: Assess<Saved>,
    name: RecordName,
    notes: Notes,
    version: RecordVersion,
  ) {
    this.#ledger = ledger;
    this.#leases = leases;
    this.#assess = assess;
    this.name = name;
    this.#notes = notes;
    this.#version = version;
  }

  /** The same object for as long as its content is the same. */
  get saved(): Saved {
    return this.#notes.saved as Saved;
  }

  get doubt(): string | undefined {
    return this.#notes.error;
  }

  /** Applies `change` durably, unless the saved data is no longer `basis`, on which it was decided. */
  change(basis: Saved, change: RecordChange<Saved, Result>): Promise<boolean> {
    return this.#enqueue(async () => {
      for (let round = 0; round < MAX_ROUNDS && this.state === 'open' && this.saved === basis; round++) {
        if (await (change.remove ? this.#remove() : this.#update(change))) return true;
      }
      return false;
    });
  }

  refresh(): Promise<void> {
    return this.#enqueue(async () => {
      if (this.state === 'open') await this.#read();
    });
  }

  /** Has the lease renewed until `unfollow`. A record in doubt has no lease. */
  follow(follower: RecordFollower): void {
    this.#follower = follower;
    this.#leases.keep(this);
    // Release 0.1.0 did not note this.
    if (!this.#notes.live && this.#assess(this.saved).live)
      this.change(this.saved, {}).catch((error: unknown) => follower.onRenewalError(error));
  }

  unfollow(): void {
    this.#leases.drop(this);
  }

  renew(): void {
    if (this.#isRenewing || this.doubt || !this.#follower?.isAttending()) return;
    this.#isRenewing = true;
    void this.change(this.saved, {})
      .catch((error: unknown) => this.#follower?.onRenewalError(error))
      .finally(() => (this.#isRenewing = false));
  }

  /** Nothing has to stop when the lease runs out, since each write is conditional. */
  interrupt(): void {}

  /** Brings this copy up to date with what the store has shown. */
  observe(stored: StoredRecord | undefined): void {
    if (stored?.fingerprint !== this.name.fingerprint) {
      this.state = 'gone';
      return;
    }
    if (stored.token !== this.#version.token) {
      const notes = notesOf(stored);
      // Another follower's renewal must not void a decision that was made on the same data.
      if (encodeValue(notes.saved).equals(encodeValue(this.saved))) notes.saved = this.saved;
      this.#notes = notes;
    }
    this.#advanceTo(stored, this.#ledger.engine.clock.now() - (stored.readAt - stored.updatedAt));
    this.isUnattended = stateOf(stored) === 'unknown';
  }

  #enqueue<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work, work);
    this.#queue = result;
    return result;
  }

  async #read(): Promise<void> {
    this.observe(await this.#ledger.use(({ records }) => records.read(this.name.id)));
  }

  async #remove(): Promise<boolean> {
    const isRemoved = await this.#ledger.use(({ records }) => records.remove(this.#version));
    if (isRemoved) this.state = 'gone';
    else await this.#read();
    return isRemoved;
  }

  #update({ saved = this.saved, doubt, result }: RecordChange<Saved, Result>): Promise<boolean> {
    return this.#ledger.use(async ({ records, settings, clock }) => {
      const error = doubt === undefined && result === undefined ? this.doubt : (doubt ?? undefined);
      const { window, archive, reopened } = this.#notes;
      const notes = {
        window,
        archive,
        reopened,
        saved,
        error,
        ...(result === undefined && this.#assess(saved)),
      };
      const state = result !== undefined ? 'done' : error ? 'unknown' : 'running';
      const write = updateAfter(this.#version, {
        state,
        notes: encodeNotes(notes),
        result: result === undefined ? null : encodeValue(result),
        dueInMs: { running: settings.leaseMs, unknown: null, done: notes.window }[state],
      });
      const sentAt = clock.now();
      const found = await records.put(write);
      if (found === true) {
        this.#notes = notes;
        this.#advanceTo(write, sentAt);
        this.isUnattended = false;
      } else this.observe(found);
      return found === true;
    });
  }

  #advanceTo(written: RecordVersion & Pick<StoredRecord, 'state' | 'result'>, writtenAt: number): void {
    const { id, token, revision, state, result } = written;
    this.#version = { id, name: this.name, token, revision };
    this.confirmedAt = writtenAt;
    if (state !== 'done') return;
    this.state = 'done';
    this.result = result ? (decodeValue(result) as Result) : undefined;
  }
}
