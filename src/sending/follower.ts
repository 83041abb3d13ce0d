import { Activity } from '../base/activity.js';
import { messageOf, RetrysafeError } from '../base/errors.js';
import type { Engine } from '../ledger/engine.js';
import { notesOf } from '../ledger/notes.js';
import { stateOf } from '../ledger/states.js';
import type { StoredRecord } from '../ledger/store.js';
import { Followed } from './followed.js';
import type { SenderSettings } from './options.js';
import { SendingRecord } from './record.js';
import { liveOf, type Saved, type Terms } from './saved.js';
import { Steps } from './steps.js';
import { Ticker } from './ticker.js';
import type { Venue } from './venue.js';

/** How long a caller leaves the signing to whoever made the claim. Both may then sign, and the record picks one. */
const TAKE_OVER_AFTER_MS = 1000;

/** The reconcile loop: it drives one account's unfinished operations to their ends, with or without a caller. */
export class Follower<T extends Terms> {
  readonly ops = new Map<string, Followed<T>>();
  /** Claims and steps under way, which `close` waits for. */
  readonly activity = new Activity();
  readonly #settings: SenderSettings;
  readonly #venue: Venue<T>;
  readonly #watching: Ticker;
  readonly #tending: Promise<Ticker | undefined>;
  #engine: Engine | undefined;
  #account: Promise<string> | undefined;
  #searchedAt: number | undefined;
  #closed: Promise<void> | undefined;

  constructor(settings: SenderSettings, venue: Venue<T>) {
    this.#settings = settings;
    this.#venue = venue;
    const onError = (error: unknown): void => {
      if (this.closed) return;
      for (const op of this.ops.values()) op.trouble = messageOf(error);
      settings.emit({ type: 'error', reason: messageOf(error) });
    };
    this.#watching = new Ticker(settings.pollMs, () => this.#watch(), onError);
    // On its own timer, so that a slow venue does not cost the leases.
    const tending = settings.ledger.use(async (engine) => {
      this.#engine = engine;
      return new Ticker(engine.settings.leaseMs / 6, () => this.#tend(engine), onError);
    });
    this.#tending = tending.catch(() => void this.#watching.stop());
  }

  get closed(): boolean {
    return this.#closed !== undefined || this.#engine?.closing === true;
  }

  account(): Promise<string> {
    this.#account ??= this.#venue.account().catch((error: unknown) => {
      this.#account = undefined;
      throw error;
    });
    return this.#account;
  }

  /** Follows a record, unless this process already does. */
  add(record: SendingRecord<T>, own: boolean): Followed<T> {
    const { id, fingerprint } = record.name;
    const known = this.ops.get(id);
    if (known?.record.state === 'open' && known.record.name.fingerprint === fingerprint) {
      return own ? Object.assign(known, { record, own, memory: {} }) : known;
    }
    if (known && !known.conclude()) known.fail(known.unknown('its key has been freed and used again'));
    const op = new Followed(record, own);
    this.ops.set(id, op);
    return op;
  }

  stepsOf(op: Followed<T>): Steps<T> {
    return new Steps(op, this.#venue, this.#settings);
  }

  /** Runs a step whose failure is the operation's own affair. The next pass tries again. */
  async guard(op: Followed<T>, step: (steps: Steps<T>) => Promise<unknown>): Promise<void> {
    const steps = this.stepsOf(op);
    try {
      await this.activity.during(() => step(steps));
    } catch (error) {
      if (!this.closed) steps.tell('error', messageOf(error));
    }
    this.#dropIfEnded(op);
  }

  wake(): void {
    this.#watching.wake();
  }

  /** Takes up every unfinished record of the account, and makes one pass. Resolves to how many are left. */
  async reconcile(): Promise<number> {
    await this.#search(true);
    await this.#watching.runNow();
    return this.ops.size;
  }

  close(): Promise<void> {
    this.#closed ??= this.#close();
    return this.#closed;
  }

  async #close(): Promise<void> {
    const stopped = Promise.all([this.#watching.stop(), this.#tending.then((ticker) => ticker?.stop())]);
    await this.activity.idle();
    for (const op of this.ops.values()) {
      const message = 'The sender was closed before the operation ended. Retry with the same key.';
      op.fail(new RetrysafeError('LEDGER_CLOSED', message, { operationId: op.record.name.id }));
    }
    await this.#venue.close();
    await stopped;
  }

  async #watch(): Promise<void> {
    if (this.closed) return void this.close();
    if (this.#searchedAt === undefined) await this.#search(true);
    const ops = [...this.ops.values()];
    // What another process or a person has done shows in the record first.
    const shared = ops.filter(
      ({ own, hasCaller, record }) =>
        record.doubt || (!own && (hasCaller || record.saved.signed.length === 0)),
    );
    await Promise.all(shared.map((op) => this.guard(op, (steps) => steps.refresh())));

    const watched: Steps<T>[] = [];
    for (const op of ops) {
      if (this.#dropIfEnded(op) || op.signing) continue;
      if (liveOf(op.record.saved).length > 0) watched.push(this.stepsOf(op));
      else void this.guard(op, (steps) => this.#resume(op, steps));
    }
    if (watched.length === 0) return;
    try {
      await this.#venue.watch(watched, (id) => this.#follow(id));
    } finally {
      for (const op of ops) this.#dropIfEnded(op);
    }
  }

  /**
   * The next step for an operation with nothing live. One that was never signed needs a caller: the one who claimed
   * it may have been refused, and a refused effect must not start later.
   */
  async #resume(op: Followed<T>, steps: Steps<T>): Promise<unknown> {
    const { saved, unattended } = op.record;
    if (saved.signed.length > 0) return (op.hasCaller || saved.cancelled || steps.mayLook()) && steps.sign();
    if (!op.hasCaller) return (op.own || unattended) && steps.free('its caller left before it was signed.');
    return (op.own || unattended || performance.now() - op.since > TAKE_OVER_AFTER_MS) && steps.sign();
  }

  /** Renews the leases, and looks for records whose followers have died. */
  async #tend({ settings: { leaseMs } }: Engine): Promise<void> {
    if (this.closed) return void this.close();
    const stale = [...this.ops.values()].filter(
      (op) => performance.now() - op.record.touchedAt > leaseMs / 4,
    );
    await Promise.all(
      stale.map((op) => {
        const { record } = op;
        const renews = !record.doubt && (op.signing || record.saved.signed.length > 0);
        return this.guard(op, () => (renews ? record.change(record.saved, {}) : record.refresh()));
      }),
    );
    if (this.#searchedAt !== undefined && performance.now() - this.#searchedAt > leaseMs / 2) {
      this.#searchedAt = performance.now();
      await this.#search(false);
    }
  }

  async #search(all: boolean): Promise<void> {
    const { ledger, kind } = this.#settings;
    const found: StoredRecord[] = [];
    await ledger.use(async ({ records }) => {
      for await (const stored of records.list({ done: false, kind })) {
        if (!this.ops.has(stored.id) && (all || stateOf(stored) === 'unknown')) found.push(stored);
      }
    });
    for (const stored of found) await this.#adopt(stored);
    this.#searchedAt = performance.now();
  }

  async #follow(id: string): Promise<void> {
    if (this.ops.has(id)) return;
    const stored = await this.#settings.ledger.use(({ records }) => records.read(id));
    if (stored?.kind === this.#settings.kind && stored.state !== 'done') await this.#adopt(stored);
  }

  async #adopt(stored: StoredRecord): Promise<void> {
    const saved = notesOf(stored).saved as Saved<T> | undefined;
    if (!saved?.account || saved.account !== (await this.account()) || this.ops.has(stored.id)) return;
    this.add(SendingRecord.of(this.#settings.ledger, stored), false);
  }

  #dropIfEnded(op: Followed<T>): boolean {
    if (!op.conclude()) return false;
    if (this.ops.get(op.record.name.id) === op) this.ops.delete(op.record.name.id);
    return true;
  }
}
