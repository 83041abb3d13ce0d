/**
 * Finds a message that ends its process. Such a try leaves no error to count, so it is counted before it starts, in a
 * mark, and uncounted when it ends. A message that arrives with a mark is a suspect, and runs alone. If its marks reach
 * a limit, it is parked without another try.
 */

import { createHash } from 'node:crypto';
import { uuidFromHex } from '../../base/bytes.js';
import { chunksOf } from '../../base/chunks.js';
import { type Clock, sleep, within } from '../../base/clock.js';
import { isA } from '../../base/realms.js';
import type { Database } from '../database.js';
import { ID_HEADER } from '../headers.js';
import { joined, MAIN_TABLE, NOW, orUpdate, overwrite, type Sql, sql, text } from '../statements.js';
import type { Batch } from './batch.js';
import { copyOf, type Delivery, keyOf } from './message.js';
import type { InboxOutcome, InboxSettings } from './options.js';

/** Fewer than the usual attempts, since each crash also costs every other message in hand one of its deliveries. */
const MAX_LONE_CRASHES = 3;
/** A restarted process meets the culprit among its first new messages, so it marks every try until it has handled these. */
const FIRST_MESSAGES = 200;
/** Marks double the cost of a try. After its first messages, a busy inbox marks only redeliveries and a try this often. */
const MARK_EVERY_MS = 1000;
/** A mark that changed this recently may belong to a copy that is under way in another process. */
const SETTLED_MS = 1000;
const LOOK_AGAIN_MS = 50;
/** A suspect that hangs, or that calls an inbox itself, holds up the others for no longer than this. */
const MAX_TURN_MS = 30_000;
const MARKS_A_STATEMENT = 500;
/** RabbitMQ changes these from one delivery to the next. */
const CHANGING_HEADER = /^x-(?:delivery-count|acquired-count|.*death)/;
const UNFINISHED = 'A try has started and not ended.';

/** A crash ends every inbox of the process, so only one suspect runs at a time across all of them. */
let lastTurn: Promise<unknown> = Promise.resolve();

interface Mark {
  /** The tries that started and never ended. */
  count: number;
  ageMs: number;
  /** Parking a message reuses the row of its mark. */
  isParked: boolean;
}

type TryDeliveries = (deliveries: readonly Delivery[]) => Promise<InboxOutcome[]>;

export class CrashWatch {
  readonly #settings: InboxSettings;
  readonly #clock: Clock;
  readonly #database: Database;
  /** Marks that could not be removed during an outage. They are removed before the next read, or they would count as crashes. */
  readonly #stale = new Set<string>();
  #handled = 0;
  #nextAt = 0;

  constructor(settings: InboxSettings, database: Database) {
    this.#settings = settings;
    this.#clock = settings.ledger.engine.clock;
    this.#database = database;
  }

  /** Gives the batch to `tryThem`: whole, or a message at a time if it has suspects. */
  async watch(batch: Batch, tryThem: TryDeliveries): Promise<InboxOutcome[]> {
    const { deliveries, parkedId, failures } = batch;
    if (!this.#isDue(batch)) return tryThem(deliveries);
    this.#nextAt = this.#clock.now() + MARK_EVERY_MS;
    const ids = deliveries.map((delivery) => markIdOf(this.#settings, delivery, parkedId));
    const marks = await this.#read(ids);
    if (marks.size === 0 && !deliveries.some((delivery) => delivery?.nearLimit))
      return this.#marked(ids, 0, () => tryThem(deliveries));

    const outcomes: InboxOutcome[] = [];
    const failedKeys = new Set<string | undefined>();
    for (const [at, delivery] of deliveries.entries()) {
      const key = keyOf(delivery);
      let outcome: InboxOutcome = { type: 'deferred' };
      if (key === undefined || !failedKeys.has(key)) {
        const id = ids[at] as string;
        outcome = await (delivery?.nearLimit && !marks.get(id)?.isParked
          ? failures.rescue(delivery)
          : this.#inTurn(() => this.#trySuspect(batch, id, delivery, tryThem)));
      }
      if (outcome.type === 'failed') failedKeys.add(key);
      outcomes.push(outcome);
    }
    return outcomes;
  }

  /** Rejects unless the database takes a write. */
  async probe(): Promise<void> {
    const ids = [markIdOf(this.#settings, {})];
    await this.#write(ids, 1);
    await this.#remove(ids);
  }

  #isDue({ deliveries, parkedId }: Batch): boolean {
    if (this.#handled < FIRST_MESSAGES || parkedId || this.#clock.now() >= this.#nextAt) return true;
    return deliveries.some((delivery) => delivery?.redelivered || delivery?.nearLimit);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const before = lastTurn;
    const result = before.then(work);
    lastTurn = before.then(() => within(this.#clock, MAX_TURN_MS, result)).catch(() => {});
    return result;
  }

  async #trySuspect(
    batch: Batch,
    id: string,
    delivery: Delivery,
    tryThem: TryDeliveries,
  ): Promise<InboxOutcome> {
    const { parkedId, failures } = batch;
    // One crash is added, since another message of the batch may have caused the first. A replay has one attempt.
    const limit = 1 + Math.min(parkedId ? 1 : this.#settings.attempts, MAX_LONE_CRASHES);
    const error = new Error(`its process ended ${limit} times while it was being handled.`);
    for (;;) {
      const { count = 0, ageMs = 0, isParked } = (await this.#read([id])).get(id) ?? {};
      if (isParked) return { type: 'parked', error, parkedId: id };
      if (count < limit)
        return (await this.#marked([id], count, () => tryThem([delivery])))[0] as InboxOutcome;
      if (Math.abs(ageMs) >= SETTLED_MS) break;
      await sleep(this.#clock, LOOK_AGAIN_MS);
    }
    const outcome = await failures.keep({ id: parkedId ?? id, error, attempts: limit }, delivery, 'parked');
    if (parkedId && outcome.type === 'parked') await this.#remove([id]).catch(this.#report);
    return outcome;
  }

  /** Marks the messages with `crashes + 1` while `work` runs. If the marks cannot be written, `work` still runs. */
  async #marked(
    ids: string[],
    crashes: number,
    work: () => Promise<InboxOutcome[]>,
  ): Promise<InboxOutcome[]> {
    await this.#write(ids, crashes + 1).catch(this.#report);
    let outcomes: InboxOutcome[] = [];
    try {
      outcomes = await work();
      this.#handled += outcomes.filter(({ type }) => type === 'handled').length;
      return outcomes;
    } finally {
      const isStillSuspect = crashes > 0 && outcomes[0]?.type === 'failed';
      await (isStillSuspect ? this.#write(ids, crashes) : this.#remove(ids)).catch(() => {
        for (const id of ids) this.#stale.add(id);
      });
    }
  }

  /** The marks of these messages, by id. If the database is down it gives none, since the try that follows will fail anyway. */
  async #read(ids: string[]): Promise<Map<string, Mark>> {
    const marks = new Map<string, Mark>();
    try {
      await this.#remove([...this.#stale]);
      for (const some of statementsFor(ids)) {
        const rows = await this.#database.rows`SELECT id, state, attempts, ${NOW} - failed_at AS age_ms
          FROM ${MAIN_TABLE} WHERE id IN (${joined(some)})`;
        for (const { id, state, attempts, age_ms } of rows)
          marks.set(String(id), {
            count: Number(attempts),
            ageMs: Number(age_ms),
            isParked: String(state) !== 'failing',
          });
      }
    } catch (error) {
      this.#report(error);
    }
    return marks;
  }

  /** Sets the count instead of adding to it, so that copies of a message that start at the same time count as one try. */
  async #write(ids: string[], count: number): Promise<void> {
    const rest = sql`${text(this.#settings.consumer)}, 'failing', ${count}, ${NOW}, ${text(UNFINISHED)}, NULL, NULL`;
    for (const some of statementsFor(ids)) {
      await this.#database
        .run`INSERT INTO ${MAIN_TABLE} VALUES ${joined(some.map((id) => sql`(${id}, ${rest})`))}
        ${orUpdate('id')} ${overwrite('attempts')}, ${overwrite('failed_at')}`;
    }
  }

  async #remove(ids: string[]): Promise<void> {
    for (const some of statementsFor(ids))
      await this.#database.run`DELETE FROM ${MAIN_TABLE} WHERE id IN (${joined(some)}) AND state = 'failing'`;
    for (const id of ids) this.#stale.delete(id);
  }

  readonly #report = (error: unknown): void =>
    this.#settings.emit({ type: 'error', consumer: this.#settings.consumer, error });
}

/** Sorted, so that overlapping batches lock their rows in one order. */
function statementsFor(ids: string[]): Sql[][] {
  return chunksOf([...new Set(ids)].sort().map(text), MARKS_A_STATEMENT);
}

/** The id is a hash of the undecoded message, since decoding may be what crashes the process. */
function markIdOf(settings: InboxSettings, delivery: Delivery, parkedId?: string): string {
  const { id, scope, key, topic, type, body, payload, headers } = delivery ?? {};
  // An `id` function may read any part of it. Two messages that shared a mark would be parked as one.
  const labels = settings.id && { key, topic, type };
  const naming = Object.entries(headers ?? {})
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .filter(([name]) => (settings.id ? !CHANGING_HEADER.test(name) : name === ID_HEADER));
  const digest = createHash('sha256')
    .update(copyOf([settings.consumer, parkedId, id, scope, labels, Object.fromEntries(naming)]) ?? '')
    .update(isA(body, 'Uint8Array') ? body : (copyOf(payload) ?? ''));
  return uuidFromHex(digest.digest('hex'));
}
