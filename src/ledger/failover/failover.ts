/**
 * Notices that the store has gone back, and sees the ledger through it.
 *
 * About once a second it asks the store which server it is on, and reads the roster and its own marks. When a recovery is
 * due or under way, it closes the gate, writes again what the store lacks of its tail, and says so in the roster. The gate
 * opens once every other member has done the same, or has had a lease in which to do it.
 */
import { backoffMs, type Clock, sleep, TIMED_OUT, within } from '../../base/clock.js';
import { hasCode, messageOf } from '../../base/errors.js';
import { Loop } from '../../base/loop.js';
import { decodeValue } from '../../base/value-codec.js';
import type { AlarmListener } from '../alarms.js';
import type { LedgerSettings } from '../options.js';
import { readDocument, rewriteDocument } from '../record/documents.js';
import { readName } from '../record/identity.js';
import { ServerChangedError } from '../store/building-blocks.js';
import type { Gate } from '../store/gate.js';
import { Records } from '../store/records.js';
import type { ServerIdentity, Store, StoredRecord } from '../store/store.js';
import type { Healer } from './healer.js';
import { MARK_KEPT_MS, Marks, markName } from './marks.js';
import {
  type Member,
  needsRecovery,
  ROSTER,
  type Roster,
  type ServerFinding,
  withMember,
  without,
  withoutRecovery,
  withRecovery,
} from './roster.js';
import { type Offset, offsetAfter } from './store-time.js';

const MAX_PAUSE_MS = 1000;
const MARKS_PER_LEASE = 4;
/** While calls are waiting. */
const QUICK_PAUSE_MS = 200;
/** A recovery lasts for at least this many pauses, so that every process has had a look. */
const MIN_RECOVERY_PAUSES = 1.5;
/** A member that had been silent for this long is not waited for. No failover takes as long. */
const GONE_AFTER_MS = 3_600_000;
const LEAVING_TIMEOUT_MS = 1000;
const REPLICA_POLLING = { firstMs: 2, maxMs: QUICK_PAUSE_MS };
const ROSTER_ID = readName(ROSTER).id;
const HEALING = 'it has failed over, and the processes that use it are restoring their records.';

export interface FailoverParts {
  store: Store;
  settings: LedgerSettings;
  clock: Clock;
  alarm: AlarmListener;
  gate: Gate;
  healer: Healer;
}

/** What one pass has read, and its way to the same server. */
interface View {
  server: ServerIdentity;
  records: Records;
  roster: Roster | undefined;
  marks: (StoredRecord | undefined)[];
  /** On the store's clock. */
  now: number;
}

export class Failover {
  readonly #parts: FailoverParts;
  readonly #marks = new Marks();
  readonly #self: Member;
  readonly #pauseMs: number;
  #loop: Loop | undefined;
  #isClosed = false;
  /** The server that has all that this process has written. */
  #server: ServerIdentity | undefined;
  #offset: Offset | undefined;
  #known: Member[] = [];
  #warning: string | undefined;
  /** When, on this process's clock, it last wrote its first mark, wrote all of them, and looked for dead members. */
  readonly #last = {
    mark: Number.NEGATIVE_INFINITY,
    allMarks: Number.NEGATIVE_INFINITY,
    pruning: Number.NEGATIVE_INFINITY,
  };

  constructor(parts: FailoverParts) {
    const { leaseMs, storeTimeoutMs } = parts.settings;
    this.#parts = parts;
    // A process takes a whole timeout to notice that its server has gone silent, so nobody may give up on it sooner.
    this.#self = { id: this.#marks.process, leaseMs: Math.max(leaseMs, storeTimeoutMs) };
    this.#pauseMs = Math.min(MAX_PAUSE_MS, leaseMs / MARKS_PER_LEASE);
  }

  /** Waits for any recovery that is under way. If a pass fails, as for a user who may only read, later ones try again. */
  async start(): Promise<void> {
    const { clock, gate } = this.#parts;
    if (this.#isClosed) return;
    const backoff = { firstMs: Math.min(QUICK_PAUSE_MS, this.#pauseMs), maxMs: this.#pauseMs };
    const loop = new Loop({
      clock,
      pass: () => this.#pass().catch((error: unknown) => this.#onError(error)),
      pauseMs: (failures) => (gate.isOpen ? this.#pauseMs : backoffMs(backoff, failures + 1, clock.random())),
      firstPauseMs: this.#pauseMs,
      minPauseMs: backoff.firstMs / 2,
      onError: () => {},
    });
    this.#loop = loop;
    gate.hold('it has not said which server it is on.');
    gate.onClosed = () => loop.wake();
    const isWaiting = (): Promise<boolean> =>
      loop.runNow().then(
        () => !gate.isOpen && !this.#isClosed,
        () => false,
      );
    while (await isWaiting()) await sleep(clock, backoff.firstMs);
  }

  /** Leaves the roster, so that no recovery waits for this process. One that has yet to heal stays, and is missed. */
  async close(timeoutMs: number): Promise<void> {
    const { clock, gate, healer, settings } = this.#parts;
    const waitMs = Math.min(timeoutMs, settings.storeTimeoutMs);
    if (waitMs > 0 && !healer.tail.isEmpty) await within(clock, waitMs, this.#untilReplicated());
    this.#isClosed = true;
    const leave = async (): Promise<void> => {
      await this.#loop?.stop();
      if (!gate.isOpen || !this.#server) return;
      const { instance, history } = this.#server;
      const records = this.#recordsOn(instance);
      await this.#rewrite(records, (roster = { history, members: [] }) => without(roster, [this.#self.id]));
      await this.#marks.remove(records, healer.tail.mark);
    };
    await within(clock, LEAVING_TIMEOUT_MS, leave()).catch(() => {});
  }

  /** Nobody can restore this process's writes once it has gone. So it waits for the replicas, and heals if one takes over meanwhile. */
  async #untilReplicated(): Promise<void> {
    const { store, clock, gate } = this.#parts;
    let lag: { instance: string; position: string } | undefined;
    let mustLook = !gate.isOpen;
    for (let tries = 1; !this.#isClosed && this.#server; tries++) {
      try {
        if (mustLook) await this.#loop?.runNow();
        const { instance } = this.#server;
        const position = await store.replicaLag?.(
          instance,
          lag?.instance === instance ? lag.position : undefined,
        );
        if (position === undefined) return;
        lag = { instance, position };
        mustLook = false;
      } catch (error) {
        // With no sign that a write is in danger, a store that is down must not hold up the shutdown.
        if (!lag && !(error instanceof ServerChangedError)) return;
        mustLook = true;
      }
      await sleep(clock, backoffMs(REPLICA_POLLING, tries, clock.random()));
    }
  }

  async #pass(): Promise<void> {
    const { gate } = this.#parts;
    const view = await this.#look();
    const { server, records } = view;
    const last = this.#server ?? server;
    const finding: ServerFinding = {
      self: this.#self,
      history: server.history,
      hasMoved:
        server.history !== last.history || (server.instance !== last.instance && !!server.losesOnRestart),
      hasLost: this.#marks.showLoss(view.marks),
      known: this.#known,
    };
    const mustHeal = finding.hasMoved || finding.hasLost;
    if (mustHeal || view.roster?.recovery || needsRecovery(view.roster, finding)) {
      gate.hold(HEALING);
      if (needsRecovery(view.roster, finding))
        view.roster = await this.#rewrite(records, (roster) => withRecovery(roster, finding, view.now));
      if (mustHeal || view.roster?.recovery?.awaited.includes(this.#self.id)) await this.#heal(view);
      await this.#join(view);
      await this.#endRecovery(view);
    }
    this.#server = server;
    this.#known = view.roster?.members ?? [];
    if (view.roster?.recovery) return;
    gate.open(server.instance);
    await this.#showLife(view);
  }

  #onError(error: unknown): never {
    const { gate } = this.#parts;
    if (hasCode(error, 'STORE_INCOMPATIBLE')) gate.refuse(error);
    else if (!gate.isOpen)
      gate.hold(messageOf(hasCode(error, 'STORE_UNAVAILABLE') ? (error.cause ?? error) : error));
    throw error;
  }

  async #look(): Promise<View> {
    const { store, settings, clock, gate, healer, alarm } = this.#parts;
    const server = await within(
      clock,
      settings.storeTimeoutMs,
      store.identify?.() as Promise<ServerIdentity>,
    );
    if (server === TIMED_OUT) throw new Error(`it did not answer within ${settings.storeTimeoutMs} ms.`);
    if (server.instance !== gate.instance) gate.hold(HEALING);
    if (server.warning && server.warning !== this.#warning)
      alarm({ code: 'STORE_DEGRADED', message: server.warning });
    this.#warning = server.warning;

    const records = this.#recordsOn(server.instance);
    const sentAt = clock.now();
    // An idle process leaves the other partitions alone.
    const needsAll =
      !gate.isOpen || healer.tail.isUnmarked || sentAt - this.#last.allMarks > MARK_KEPT_MS / 2;
    const [stored, marks] = await Promise.all([
      records.read(ROSTER_ID),
      this.#marks.read(records, needsAll ? (server.partitions ?? 1) : 1),
    ]);
    const readAt = (stored ?? marks[0])?.readAt;
    // The times of the tail's writes go by the clock of the server that took them.
    if (readAt !== undefined && (gate.isOpen || !this.#offset))
      this.#offset = offsetAfter(this.#offset, readAt, sentAt, clock.now());
    const roster = stored?.result ? (decodeValue(stored.result) as Roster) : undefined;
    return { server, records, roster, marks, now: readAt ?? clock.now() + this.#knownOffset().least };
  }

  async #heal(view: View): Promise<void> {
    const { records, server } = view;
    view.marks = await this.#marks.read(records, server.partitions ?? 1);
    const { healer } = this.#parts;
    const offset = this.#knownOffset();
    const period = await healer.heal(records, view.marks, offset, this.#self.leaseMs);
    // The others may have stopped waiting, or never have known of this process.
    if (period && !(await readDocument<Roster>(records, ROSTER))?.recovery)
      healer.reportLoss('This process restored its records only after others had gone on', ...period);
    await this.#mark(view);
    this.#server = server;
  }

  async #join(view: View): Promise<void> {
    const joined = (roster: Roster | undefined): Roster =>
      withMember(roster, this.#self, view.server.history);
    if (joined(view.roster) === view.roster) return;
    // A member with no mark would be taken for dead.
    if (!view.marks[0]) await this.#mark(view);
    view.roster = await this.#rewrite(view.records, joined);
  }

  async #endRecovery(view: View): Promise<void> {
    const { records, now } = view;
    const since = view.roster?.recovery?.since;
    const awaited = view.roster?.recovery?.awaited ?? [];
    const marks = await Promise.all(awaited.map((id) => records.read(markName(id).id)));
    const gone = awaited.filter((_, at) => now - (marks[at]?.updatedAt ?? now) > GONE_AFTER_MS);
    const ended = (roster: Roster): Roster =>
      roster.recovery?.since === since
        ? withoutRecovery(roster, now, MIN_RECOVERY_PAUSES * this.#pauseMs, gone)
        : roster;
    if (!view.roster || ended(view.roster) === view.roster) return;

    let missed: string[] = [];
    view.roster = await this.#rewrite(records, (roster = view.roster as Roster) => {
      const after = ended(roster);
      missed = after === roster ? [] : (roster.recovery?.awaited ?? []);
      return after;
    });
    for (const id of missed) {
      const cause = 'A process that used the store did not restore its records after a failover';
      this.#parts.healer.reportLoss(cause, marks[awaited.indexOf(id)]?.updatedAt, since as number);
    }
  }

  /** Marks the tail, renews the lease of this process, and takes those whose lease has lapsed off the roster. */
  async #showLife(view: View): Promise<void> {
    const { clock, healer } = this.#parts;
    const { leaseMs } = this.#self;
    const isDue = clock.now() - this.#last.mark >= leaseMs / MARKS_PER_LEASE;
    if (isDue || healer.tail.isUnmarked) await this.#mark(view);
    await this.#join(view);
    this.#known = view.roster?.members ?? [];
    healer.forgetOld();
    if (clock.now() - this.#last.pruning < leaseMs) return;

    this.#last.pruning = clock.now();
    const others = this.#known.filter(({ id }) => id !== this.#self.id);
    const marks = await Promise.all(others.map(({ id }) => view.records.read(markName(id).id)));
    const lapsed = others
      .filter((member, at) => !marks[at] || marks[at].readAt - marks[at].updatedAt > member.leaseMs)
      .map(({ id }) => id);
    if (lapsed.length > 0)
      await this.#rewrite(view.records, (roster = view.roster as Roster) =>
        roster.recovery ? roster : without(roster, lapsed),
      );
  }

  async #mark(view: View): Promise<void> {
    const { clock, healer } = this.#parts;
    const { records, server } = view;
    const partitions = server.partitions ?? 1;
    // A write since the look may be in any partition, and the next pass reads them all.
    if (view.marks.length < partitions && healer.tail.isUnmarked) return;
    await this.#marks.write(records, view.marks, ++healer.tail.mark);
    this.#last.mark = clock.now();
    if (view.marks.length === partitions) this.#last.allMarks = clock.now();
    if (!view.marks.includes(undefined)) return;
    const sentAt = clock.now();
    view.marks = await this.#marks.read(records, view.marks.length);
    if (view.marks[0]) this.#offset ??= offsetAfter(undefined, view.marks[0].readAt, sentAt, clock.now());
  }

  /** Until the store's clock has been read, this machine's stands in for it. */
  #knownOffset(): Offset {
    const guess = Date.now() - this.#parts.clock.now();
    return this.#offset ?? { least: guess, most: guess };
  }

  #rewrite(records: Records, change: (roster: Roster | undefined) => Roster): Promise<Roster> {
    return rewriteDocument(records, ROSTER, change);
  }

  /** These go past the gate, and into no tail. */
  #recordsOn(instance: string): Records {
    const { store, clock, settings } = this.#parts;
    return new Records(store, clock, settings.storeTimeoutMs, { gate: { pass: (call) => call(instance) } });
  }
}
