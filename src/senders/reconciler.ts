import { Activity, onceUnlessFailed } from '../base/activity.js';
import { messageOf, RetrysafeError } from '../base/errors.js';
import { Loop } from '../base/loop.js';
import { notesOf, Resumer, SharedRecords, type StoredRecord } from '../ledger/front.js';
import type { SenderSettings } from './options.js';
import { PendingSend, type SendRecord } from './pending-send.js';
import { assess, isOverdue, liveOf, type Saved, type VenueTypes } from './saved.js';
import { SendHandle, type Venue } from './send-handle.js';

/** How long a caller leaves the signing to whoever made the claim. If both then sign, only one can store its bytes. */
const TAKE_OVER_AFTER_MS = 1000;

/** Drives one account's unfinished operations to their ends, with or without a caller. */
export class Reconciler<T extends VenueTypes> {
  readonly pending = new Map<string, PendingSend<T>>();
  readonly records: SharedRecords<Saved<T>, T['result']>;
  /** Claims and sends under way, which `close` waits for. */
  readonly activity = new Activity();
  readonly account = onceUnlessFailed(() => this.#venue.account());
  readonly #settings: SenderSettings;
  readonly #venue: Venue<T>;
  readonly #watching: Loop;
  readonly #resumer: Resumer;
  #hasAdoptedAll = false;
  #closed: Promise<void> | undefined;

  constructor(settings: SenderSettings, venue: Venue<T>) {
    const { ledger, clock, kind, pollMs } = settings;
    this.#settings = settings;
    this.#venue = venue;
    this.records = new SharedRecords<Saved<T>, T['result']>(ledger, (saved) => assess(saved, venue.expiryOf));
    const onError = (error: unknown): void => {
      if (this.closed) return;
      for (const op of this.pending.values()) op.lastProblem = messageOf(error);
      settings.emit({ type: 'error', reason: messageOf(error) });
    };
    const pass = (): Promise<void> => this.#watch();
    this.#watching = new Loop({ clock, pass, pauseMs: () => pollMs, minPauseMs: pollMs / 10, onError });
    this.#resumer = new Resumer(ledger.engine, {
      kinds: [kind],
      everyMs: ledger.engine.settings.leaseMs / 2,
      concurrency: 1,
      resume: (stored) => this.#adopt(stored),
      onError,
    });
  }

  get closed(): boolean {
    return this.#closed !== undefined || this.#settings.ledger.engine.closing;
  }

  /** Whether a record with this saved data is of our account. */
  async owns(saved: Saved<T> | undefined): Promise<boolean> {
    return !!saved?.account && saved.account === (await this.account()) && this.isOnOurNetwork(saved);
  }

  /** A record that names no network is taken to be on ours. */
  isOnOurNetwork({ network = this.#venue.network }: Saved<T>): boolean {
    return network === this.#venue.network;
  }

  /** Follows a record, unless this process already does. `isOwn` says that this process has just claimed it. */
  add(record: SendRecord<T>, isOwn: boolean): PendingSend<T> {
    const { id, fingerprint } = record.name;
    const known = this.pending.get(id);
    const isSame = known?.record.state === 'open' && known.record.name.fingerprint === fingerprint;
    if (isSame && !isOwn) return known;
    known?.record.unfollow();
    if (known && !isSame && !known.conclude())
      known.fail(known.unknown('its key has been freed and used again'));
    // If the key was freed and claimed again with the same input, its callers go on waiting, for the new record.
    const op = isSame
      ? Object.assign(known, { record, isOwn, memory: {} })
      : new PendingSend(record, isOwn, this.#settings.clock);
    this.pending.set(id, op);
    if (this.closed) return op;
    record.follow({
      isAttending: () => op.isSigning || record.saved.signed.length > 0,
      onRenewalError: (error) => this.#report(op, error),
    });
    return op;
  }

  handleOf(op: PendingSend<T>): SendHandle<T> {
    return new SendHandle(op, this.#venue, this.#settings, this.activity);
  }

  /** Runs `action` on one operation. A failure is reported as an event, and the next pass tries again. */
  async advance(op: PendingSend<T>, action: (handle: SendHandle<T>) => Promise<unknown>): Promise<void> {
    await this.activity.during(() => action(this.handleOf(op))).catch((error) => this.#report(op, error));
    this.#dropIfEnded(op);
  }

  wake(): void {
    this.#watching.wake();
  }

  /** Takes up every unfinished record of the account, and makes one pass. Resolves to how many are left. */
  async reconcile(): Promise<number> {
    await this.#adoptAll();
    await this.#watching.runNow();
    return this.pending.size;
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    const stopped = Promise.all([this.#watching.stop(), this.#resumer.stop()]);
    await this.activity.idle();
    for (const op of this.pending.values()) {
      const message = 'The sender was closed before the operation ended. Retry with the same key.';
      op.record.unfollow();
      op.fail(
        new RetrysafeError('LEDGER_CLOSED', message, { operationId: op.record.name.id, hash: op.hash }),
      );
    }
    await this.#venue.close();
    await stopped;
  }

  async #watch(): Promise<void> {
    if (this.closed) return void this.close();
    if (!this.#hasAdoptedAll) await this.#adoptAll();
    const ops = [...this.pending.values()];
    // Another process or a person may have changed these, so they are read again before anything is decided.
    const shared = ops.filter(
      ({ isOwn, hasCaller, record }) =>
        record.doubt || (!isOwn && (hasCaller || record.saved.signed.length === 0)),
    );
    await Promise.all(shared.map((op) => this.advance(op, (handle) => handle.refresh())));

    const watched: SendHandle<T>[] = [];
    for (const op of ops) {
      if (this.#dropIfEnded(op) || op.isSigning) continue;
      if (liveOf(op.record.saved).length > 0) watched.push(this.handleOf(op));
      else void this.advance(op, (handle) => this.#signOrFree(op, handle));
    }
    if (watched.length === 0) return;
    try {
      await this.#venue.watch(watched, (id) => this.#adoptById(id));
    } finally {
      for (const op of ops) this.#dropIfEnded(op);
    }
  }

  /**
   * For an operation with no live bytes. One that was never signed is signed only for a caller who is waiting: the
   * caller who claimed it may have been refused, and a refused effect must not start later.
   */
  async #signOrFree(op: PendingSend<T>, handle: SendHandle<T>): Promise<unknown> {
    const { saved, isUnattended } = op.record;
    if (saved.signed.length > 0)
      return (op.hasCaller || saved.cancelled || isOverdue(saved) || handle.mayLook()) && handle.sign();
    const isOurs = op.isOwn || isUnattended;
    if (!op.hasCaller) return isOurs && handle.free('its caller left before it was signed.');
    return (isOurs || this.#settings.clock.now() - op.since > TAKE_OVER_AFTER_MS) && handle.sign();
  }

  /** Follows every unfinished record of the account, even a leased one, so that a restart need not wait for its old leases. */
  async #adoptAll(): Promise<void> {
    const { ledger, kind } = this.#settings;
    const found: StoredRecord[] = [];
    await ledger.use(async ({ records }) => {
      for await (const stored of records.list({ done: false, kind })) {
        if (!this.pending.has(stored.id)) found.push(stored);
      }
    });
    for (const stored of found) await this.#adopt(stored);
    this.#hasAdoptedAll = true;
  }

  async #adoptById(id: string): Promise<void> {
    if (this.pending.has(id)) return;
    const stored = await this.#settings.ledger.use(({ records }) => records.read(id));
    if (stored?.kind === this.#settings.kind && stored.state !== 'done') await this.#adopt(stored);
  }

  async #adopt(stored: StoredRecord): Promise<void> {
    if (this.pending.has(stored.id)) return;
    const saved = notesOf(stored).saved as Saved<T> | undefined;
    if ((await this.owns(saved)) && !this.pending.has(stored.id)) this.add(this.records.join(stored), false);
  }

  #report(op: PendingSend<T>, error: unknown): void {
    if (!this.closed) this.handleOf(op).tell('error', messageOf(error));
  }

  #dropIfEnded(op: PendingSend<T>): boolean {
    if (!op.conclude()) return false;
    op.record.unfollow();
    if (this.pending.get(op.record.name.id) === op) this.pending.delete(op.record.name.id);
    return true;
  }
}
