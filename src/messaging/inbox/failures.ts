import { randomUUID } from 'node:crypto';
import { uuidFromHex } from '../../base/bytes.js';
import { backoffMs, type Clock } from '../../base/clock.js';
import { encodeValue } from '../../base/value-codec.js';
import type { Database } from '../database.js';
import { errorText } from '../listener.js';
import { bytes, joined, MAIN_TABLE, NOW, orUpdate, overwrite, type Sql, text } from '../statements.js';
import { type Delivery, idWithoutDecoding } from './message.js';
import type { InboxSettings, TriedOutcome } from './options.js';

const MAX_REMEMBERED = 10_000;
/** The longest pause after a failure that is not the message's, so that the end of an outage is soon noticed. */
const MAX_WAIT_MS = 2000;
const TIDY_EVERY_MS = 3_600_000;
/** A count this old belongs to a message that another process handled, or that never came back. */
const COUNT_KEPT_MS = 7 * 86_400_000;

interface MessageFailure {
  id: string;
  messageId: string | undefined;
  error: unknown;
}

/** What follows a failure: a count that all processes share, a pause, and in the end parking. */
export class Failures {
  readonly #settings: InboxSettings;
  readonly #clock: Clock;
  readonly #database: Database;
  /** The failures that this process has counted, whose rows it removes when the message gets through. */
  readonly #counted = new Set<string>();
  #waits = 0;
  #tidyAt = 0;
  #lastRescue = 0;

  constructor(settings: InboxSettings, database: Database) {
    this.#settings = settings;
    this.#clock = settings.ledger.engine.clock;
    this.#database = database;
  }

  /** Counts a failure of the message's own. One that `isFinal` is parked at once. */
  async count(failure: MessageFailure, delivery: Delivery, isFinal: boolean): Promise<TriedOutcome> {
    const { id, messageId, error } = failure;
    const { consumer, backoff, emit } = this.#settings;
    try {
      await this.#database.run`INSERT INTO ${MAIN_TABLE}
        VALUES (${text(id)}, ${text(consumer)}, 'failing', 1, ${NOW}, ${text(errorText(error))}, ${text(messageId ?? null)}, NULL)
        ${orUpdate('id')} attempts = ${MAIN_TABLE}.attempts + 1, ${overwrite('failed_at')}, ${overwrite('error')}`;
      const [row] = await this.#database.rows`SELECT attempts FROM ${MAIN_TABLE} WHERE id = ${text(id)}`;
      const attempts = Number(row?.attempts ?? 0);
      await this.#tidy();
      if ((isFinal || attempts >= this.#settings.attempts) && (await this.#park(id, delivery)))
        return { type: 'parked', error, parkedId: id };
      if (this.#counted.size >= MAX_REMEMBERED) this.#counted.clear();
      this.#counted.add(id);
      return {
        type: 'failed',
        error,
        attempts,
        retryInMs: backoffMs(backoff, attempts, this.#clock.random()),
      };
    } catch (cause) {
      emit({ type: 'error', consumer, error: cause });
      return this.wait(error);
    }
  }

  /** Parks a message that was not tried. Its row may be there already, as a mark or from an earlier parking. */
  async keep(
    { id, error, attempts }: { id: string; error: Error; attempts: number },
    delivery: Delivery,
    state: 'parked' | 'replaying',
  ): Promise<TriedOutcome> {
    const { consumer, emit } = this.#settings;
    const messageId = idWithoutDecoding(delivery, this.#settings);
    let outcome: TriedOutcome = { type: 'parked', error, parkedId: id };
    try {
      await this.#database
        .run`INSERT INTO ${MAIN_TABLE} VALUES (${text(id)}, ${text(consumer)}, ${text(state)},
        ${attempts}, ${NOW}, ${text(error.message)}, ${text(messageId ?? null)}, ${stored(delivery, state === 'replaying')})
        ${orUpdate('id')} ${joined(['state', 'failed_at', 'error', 'message_id', 'message'].map(overwrite))}`;
    } catch (cause) {
      outcome = this.wait(cause);
    }
    emit({ consumer, messageId, ...outcome });
    return outcome;
  }

  /** Takes a message off a broker that is about to drop it, and asks for its replay. */
  rescue(delivery: Delivery): Promise<TriedOutcome> {
    // Replays go by id, so these ids rise in the order of arrival.
    this.#lastRescue = Math.max(this.#lastRescue + 1, Date.now() * 1000);
    const id = uuidFromHex(
      this.#lastRescue.toString(16).padStart(14, '0') + randomUUID().replaceAll('-', ''),
    );
    const error = new Error('its broker was about to stop delivering it, so it will be tried from here.');
    return this.keep({ id, error, attempts: 0 }, delivery, 'replaying');
  }

  /** The outcome of a failure that is not the message's fault, such as an outage. It uses up no attempt. */
  wait(error: unknown): TriedOutcome {
    const { firstMs, maxMs } = this.#settings.backoff;
    const backoff = { firstMs, maxMs: Math.min(maxMs, MAX_WAIT_MS) };
    return { type: 'failed', error, retryInMs: backoffMs(backoff, ++this.#waits, this.#clock.random()) };
  }

  /** Resets the backoff and removes the counts of handled messages. `ids` is lazy, since each id costs a hash. */
  async forget(ids: () => string[]): Promise<void> {
    this.#waits = 0;
    for (const id of this.#counted.size > 0 ? ids() : []) {
      // A count that stays does no harm, and is tidied away.
      if (this.#counted.delete(id)) await removeFailure(this.#database, id).catch(() => {});
    }
  }

  /** False if its count is gone, since another process has handled it. */
  async #park(id: string, delivery: Delivery): Promise<boolean> {
    this.#counted.delete(id);
    const database = this.#database;
    await database.run`UPDATE ${MAIN_TABLE} SET state = 'parked', message = ${stored(delivery)} WHERE id = ${text(id)}`;
    // This takes a read, since MySQL may not count a row that an update left as it was.
    const parked =
      await database.rows`SELECT 1 FROM ${MAIN_TABLE} WHERE id = ${text(id)} AND state <> 'failing'`;
    return parked.length > 0;
  }

  /** Removes old counts and marks, once in a while. */
  async #tidy(): Promise<void> {
    if (this.#clock.now() < this.#tidyAt) return;
    this.#tidyAt = this.#clock.now() + TIDY_EVERY_MS;
    await this.#database
      .run`DELETE FROM ${MAIN_TABLE} WHERE state = 'failing' AND failed_at < ${NOW} - ${COUNT_KEPT_MS}`;
  }
}

/** A rescued message is stored with `nearLimit`, so that its replay can be told from one that a person asked for. */
function stored(delivery: Delivery, isRescued = false): Sql {
  if (typeof delivery !== 'object' || !delivery) return bytes(encodeValue(delivery));
  const { redelivered: _redelivered, nearLimit: _nearLimit, ...rest } = delivery;
  const kept = isRescued ? { ...rest, nearLimit: true } : rest;
  // A member that is undefined is not stored, and a replay would then run the message with no scope.
  return bytes(encodeValue('scope' in kept ? { ...kept, scope: kept.scope ?? null } : kept));
}

export async function removeFailure(database: Database, id: string): Promise<void> {
  await database.run`DELETE FROM ${MAIN_TABLE} WHERE id = ${text(id)}`;
}
