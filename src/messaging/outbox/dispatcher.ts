import { randomUUID } from 'node:crypto';
import type { Clock } from '../../base/clock.js';
import type { Database } from '../database.js';
import { clearedHold, dueHolds, liftHolds, setHolds } from './holds.js';
import type { InFlight } from './in-flight.js';
import { readClaims } from './lane-claims.js';
import type { RelaySettings } from './relay-options.js';
import {
  type Horizon,
  heldHeads,
  holdRows,
  markSent,
  NEW,
  newHeads,
  type RowHead,
  readRows,
  type StoredEvent,
} from './rows.js';

const BATCHES_IN_HAND = 4;
const BATCH_BYTES = 4_000_000;
/** A scan for new rows passes the dead index entries of every row sent since the last vacuum, so one scan serves many batches. */
const BATCHES_A_SCAN = 20;
/** The pause after a scan, as a multiple of the time that it took. */
const SCAN_REST = 3;
const HOLDS_EVERY_MS = 50;
const HOLDS_A_PASS = 100;
/** A lane that is this slow is left out of scans, which its rows could otherwise fill. */
const STALLED_MS = 1000;
/** The pause after a batch in which every new row failed, so that an outage of the broker does not put every row on hold. */
const OUTAGE_PAUSE_MS = 100;
const MAX_CLAIM_TRIES = 20;

/** How much more a relay may take in hand. */
interface Room {
  rows: number;
  bytes: number;
}

/** New rows, and lanes whose held rows are due. */
interface Work {
  heads: RowHead[];
  due: number[];
}

/**
 * Decides what a relay publishes next, and records what it has published. Events stay in order because a lane belongs
 * to one relay at a time, which reads the lane's rows again after claiming it. A relay that outlives its lease can only
 * repeat events, each after the one before it.
 */
export class LaneDispatcher {
  readonly #settings: RelaySettings;
  readonly #clock: Clock;
  readonly #inFlight: InFlight;
  readonly #database: Database;
  readonly #horizon: Horizon | undefined;
  readonly #relayId = randomUUID();
  /**
   * The oldest new rows by position, as one scan saw them. They keep each lane's order however old the scan is, since
   * any row that it lacks comes later, or committed later. So a row is removed only once it has been sent or held.
   */
  #newRows = new Map<number, RowHead>();
  /** The earliest time for each kind of query. */
  readonly #next = { scan: 0, holds: 0, newRows: 0, renewal: 0 };
  /** The claim in the database may name lanes that are no longer in hand. */
  #hasUnusedClaims = false;
  /** The last batch was full, so the next one is taken from the last scan's rows without another scan. */
  #wasFull = false;

  constructor(database: Database, settings: RelaySettings, inFlight: InFlight, horizon?: Horizon) {
    this.#horizon = horizon;
    this.#settings = settings;
    this.#clock = settings.clock;
    this.#inFlight = inFlight;
    this.#database = database;
  }

  /** Records the lanes that have finished, and starts more if `wantsMore`. Resolves to whether it found any. */
  async dispatch(wantsMore: boolean): Promise<boolean> {
    await this.#settle();
    const room = this.#room();
    const hasRoom = wantsMore && room.rows > 0 && room.bytes > 0;
    const wanted = hasRoom ? await this.#findWork(room) : { heads: [], due: [] };
    const mustRenew = this.#inFlight.byLane.size > 0 && this.#clock.now() >= this.#next.renewal;
    if (wanted.heads.length + wanted.due.length === 0 && !mustRenew && !this.#hasUnusedClaims) return false;
    return this.#launch(await this.#claim(wanted.heads.length > 0 ? room : undefined, wanted.due), room);
  }

  /** Has the next dispatch ask the database for work, however recently it did. */
  lookAgain(): void {
    Object.assign(this.#next, { scan: 0, holds: 0, newRows: 0 });
    this.#wasFull = false;
  }

  /** How long to leave the database alone, if scans are slow. */
  get restMs(): number {
    return this.#next.scan - this.#clock.now();
  }

  /** A hold is written before its row is moved, so that no crash leaves a held row without a hold. */
  async #settle(): Promise<void> {
    const finished = [...this.#inFlight.byLane.values()].filter(({ isFinished }) => isFinished);
    if (finished.length === 0) return;
    const confirmed = finished.flatMap(({ rows, sent }) => positionsOf(rows.slice(0, sent)));
    await markSent(this.#database, confirmed);

    const ours = this.#clock.now() < this.#inFlight.until ? finished.filter(({ isLost }) => !isLost) : [];
    const failed = ours.filter(({ hold }) => hold);
    const recovered = ours
      .filter(({ wasHeld, hold, sent }) => wasHeld && !hold && sent > 0)
      .map(({ lane }) => lane);
    const toHold = failed.flatMap(({ rows, sent, wasHeld }) =>
      wasHeld ? [] : positionsOf(rows.slice(sent)),
    );
    await setHolds(this.#database, [
      ...failed.flatMap(({ hold }) => hold ?? []),
      ...recovered.map(clearedHold),
    ]);
    await holdRows(this.#database, toHold);
    await liftHolds(this.#database, recovered);

    for (const position of confirmed) this.#newRows.delete(position);
    for (const { rows } of failed) for (const { position } of rows) this.#newRows.delete(position);
    if (recovered.length > 0) this.#next.holds = 0;
    const fresh = finished.filter(({ wasHeld }) => !wasHeld);
    if (fresh.length > 1 && fresh.every(({ hold, sent }) => hold && sent === 0))
      this.#next.newRows = this.#clock.now() + OUTAGE_PAUSE_MS;
    for (const { lane } of finished) this.#inFlight.byLane.delete(lane);
    this.#hasUnusedClaims = true;
  }

  #room(): Room {
    const { batch } = this.#settings;
    const rows = [...this.#inFlight.byLane.values()].flatMap(({ rows }) => rows);
    const bytes = rows.reduce((sum, { size }) => sum + size, 0);
    return {
      rows: Math.min(batch, batch * BATCHES_IN_HAND - rows.length),
      bytes: Math.min(BATCH_BYTES, BATCH_BYTES * BATCHES_IN_HAND - bytes),
    };
  }

  /** Finds new rows and due holds. Another relay may have their lanes, so they must be claimed and then read again. */
  async #findWork(room: Room): Promise<Work> {
    const { byLane } = this.#inFlight;
    const { batch } = this.#settings;
    let due: number[] = [];
    // Retries that hang must leave room for new rows.
    const held = [...byLane.values()].flatMap(({ rows, wasHeld }) => (wasHeld ? rows : []));
    if (this.#clock.now() >= this.#next.holds && held.length < batch) {
      const others = { except: [...byLane.keys()] };
      const holds = await dueHolds(
        this.#database,
        Math.min(HOLDS_A_PASS, batch),
        others,
        this.#horizon?.time,
      );
      due = holds.map(({ lane }) => lane);
      this.#next.holds = due.length === HOLDS_A_PASS ? 0 : this.#clock.now() + HOLDS_EVERY_MS;
    }
    const start = this.#clock.now();
    if (start < this.#next.newRows) return { heads: [], due };
    if (this.#newRows.size === 0 || (!this.#wasFull && start >= this.#next.scan)) {
      const heads = await newHeads(
        this.#database,
        batch * BATCHES_A_SCAN,
        this.#inFlight.stalled(STALLED_MS),
      );
      const last = this.#horizon?.position ?? Number.POSITIVE_INFINITY;
      this.#newRows = new Map(
        heads.filter(({ position }) => position <= last).map((head) => [head.position, head]),
      );
      this.#next.scan = this.#clock.now() + SCAN_REST * (this.#clock.now() - start);
    }
    this.#wasFull = false;
    return { heads: fitting(this.#newRows.values(), room, (lane) => byLane.has(lane)), due };
  }

  /** One write lets go of the lanes that have finished, renews those in flight, and takes new ones. */
  async #claim(room: Room | undefined, wanted: number[]): Promise<Work> {
    const { byLane } = this.#inFlight;
    const { lease: leaseMs } = this.#settings;
    for (let tries = 0; tries < MAX_CLAIM_TRIES; tries++) {
      const start = this.#clock.now();
      const { taken, kept, replace } = await readClaims(this.#database, this.#relayId, leaseMs);
      for (const batch of byLane.values()) batch.isLost ||= !kept.has(batch.lane);
      const due = new Set(wanted.filter((lane) => !taken.has(lane)));
      const isBusy = (lane: number): boolean => taken.has(lane) || byLane.has(lane) || due.has(lane);
      const heads = room ? fitting(this.#newRows.values(), room, isBusy) : [];
      const active = [...byLane.keys()].filter((lane) => kept.has(lane));
      const lanes = new Set([...active, ...due, ...heads.map(({ lane }) => lane)]);
      const isSame = lanes.size === active.length && lanes.size === kept.size;
      this.#hasUnusedClaims = !isSame;
      if (isSame && (lanes.size === 0 || start < this.#next.renewal)) break;
      if (!(await replace([...lanes]))) continue;
      this.#inFlight.until = start + leaseMs;
      this.#next.renewal = start + leaseMs / 3;
      // The new lanes count as unused until their rows are in flight.
      this.#hasUnusedClaims = lanes.size > active.length;
      return { heads, due: [...due] };
    }
    return { heads: [], due: [] };
  }

  /** Reads what was claimed, now that nobody else may touch it, and starts to publish. False if there was nothing. */
  async #launch({ heads, due }: Work, room: Room): Promise<boolean> {
    if (heads.length + due.length === 0) return false;
    const { held, attempts } = await this.#heldRows(due, room);
    const stored = await readRows(this.#database, positionsOf([...held, ...heads]));
    const lanes = new Map<number, StoredEvent[]>();
    const behind: number[] = [];
    for (const row of stored) {
      if (row.queue !== (attempts.has(row.lane) ? row.lane : NEW)) continue;
      if (row.queue === NEW && row.isBehind) behind.push(row.position);
      else if (!lanes.get(row.lane)?.push(row)) lanes.set(row.lane, [row]);
    }
    await holdRows(this.#database, behind);

    const active = new Set([...lanes.values()].flatMap(positionsOf));
    for (const { position } of heads) if (!active.has(position)) this.#newRows.delete(position);
    for (const [lane, rows] of lanes) {
      (rows[0] as StoredEvent).event.failures = attempts.get(lane) ?? 0;
      this.#inFlight.add(lane, rows, attempts.has(lane));
    }
    this.#wasFull = active.size + behind.length >= room.rows;
    this.#hasUnusedClaims =
      due.some((lane) => !lanes.has(lane)) || heads.some(({ lane }) => !lanes.has(lane));
    return true;
  }

  /** A lane that has been failing gets one row to try. Once that is through, it gets its share of a batch. */
  async #heldRows(lanes: number[], room: Room): Promise<{ held: RowHead[]; attempts: Map<number, number> }> {
    const holds = lanes.length > 0 ? await dueHolds(this.#database, lanes.length, { only: lanes }) : [];
    const share = Math.ceil(room.rows / holds.length);
    const limits = holds.map(({ lane, attempts }) => ({ lane, limit: attempts > 0 ? 1 : share }));
    const heads = await heldHeads(this.#database, limits);
    const found = new Set(heads.map(({ lane }) => lane));
    const emptied = holds.map(({ lane }) => lane).filter((lane) => !found.has(lane));
    await liftHolds(this.#database, emptied);
    return {
      held: fitting(heads, room),
      attempts: new Map(holds.map(({ lane, attempts }) => [lane, attempts])),
    };
  }
}

function positionsOf(rows: RowHead[]): number[] {
  return rows.map(({ position }) => position);
}

/** The first rows of free lanes, up to the one that fills `room`. */
function fitting(heads: Iterable<RowHead>, room: Room, isBusy?: (lane: number) => boolean): RowHead[] {
  const picked: RowHead[] = [];
  let bytes = 0;
  for (const head of heads) {
    if (picked.length >= room.rows || bytes >= room.bytes) break;
    if (isBusy?.(head.lane)) continue;
    picked.push(head);
    bytes += head.size;
  }
  return picked;
}
