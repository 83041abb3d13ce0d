import { isUuid } from '../../base/bytes.js';
import { RetrysafeError } from '../../base/errors.js';
import { flag, readOptions } from '../../base/options.js';
import { decodeValue } from '../../base/value-codec.js';
import { validName } from '../../ledger/front.js';
import { Database, type DriverRow, type TableOptions } from '../database.js';
import { TABLE_OPTIONS } from '../options.js';
import { MAIN_TABLE, type Sql, sql, text } from '../statements.js';
import { removeFailure } from './failures.js';
import type { Delivery } from './message.js';
import { inboxSchema } from './migrations.js';

/** Small, since each row comes with its payload. */
const PAGE_SIZE = 50;

export interface ParkedMessage {
  /** What `replay` and `discard` take. */
  id: string;
  consumer: string;
  /** Absent if it had none that could be read. */
  messageId: string | undefined;
  /** As it arrived. */
  message: Delivery;
  attempts: number;
  error: string;
  failedAt: Date;
  /** A replay has been asked for, and no consumer has got to it yet. */
  replaying: boolean;
}

/** The parked messages of all consumers, or of one. It needs no handler and no broker, and creates no tables. */
export function parkedMessages(options: TableOptions & { consumer?: string }): ParkedMessages {
  const { consumer } = readOptions('parkedMessages', options, { ...TABLE_OPTIONS, consumer: validName });
  return new ParkedMessages(new Database(options, inboxSchema), consumer);
}

export class ParkedMessages {
  readonly #database: Database;
  /** A query's FROM and WHERE for the rows of our consumer, or of all. */
  readonly #ours: Sql;

  /** @internal */
  constructor(database: Database, consumer: string | undefined) {
    this.#database = database;
    this.#ours = sql`FROM ${MAIN_TABLE} WHERE ${consumer === undefined ? '1 = 1' : sql`consumer = ${text(consumer)}`}`;
  }

  /** In no set order. With `replaying`, only those whose replay is waiting for a consumer. */
  async *list(options: { replaying?: boolean } = {}): AsyncGenerator<ParkedMessage> {
    const { replaying } = readOptions('list', options, { replaying: flag });
    const state = replaying ? `state = 'replaying'` : `state <> 'failing'`;
    for (let after = ''; ; ) {
      const page = await this.#database.rowsIfAny`SELECT * ${this.#ours} AND ${state} AND id > ${text(after)}
        ORDER BY id LIMIT ${PAGE_SIZE}`;
      yield* page.map(parkedOf);
      if (page.length < PAGE_SIZE) return;
      after = String(page.at(-1)?.id);
    }
  }

  async count(): Promise<number> {
    const [row] = await this.#database
      .rowsIfAny`SELECT count(*) AS parked ${this.#ours} AND state <> 'failing'`;
    return Number(row?.parked ?? 0);
  }

  async get(id: string): Promise<ParkedMessage | undefined> {
    if (!isUuid(id)) return undefined;
    const [row] = await this.#database.rowsIfAny`SELECT * ${this.#ours}
      AND state <> 'failing' AND id = ${text(id)}`;
    return row && parkedOf(row);
  }

  /** Asks for one more try, which a running consumer makes within a second. If that fails, the message stays parked. */
  async replay(id: string): Promise<void> {
    await this.#assertParked(id);
    await this.#database.run`UPDATE ${MAIN_TABLE} SET state = 'replaying'
      WHERE id = ${text(id)} AND state = 'parked'`;
  }

  /** Deletes it, unhandled. Nothing else ever does. */
  async discard(id: string): Promise<void> {
    await this.#assertParked(id);
    await removeFailure(this.#database, id);
  }

  async #assertParked(id: string): Promise<void> {
    if (await this.get(id)) return;
    throw new RetrysafeError(
      'NOT_FOUND',
      `No parked message has the id ${JSON.stringify(id)}. It may have been replayed.`,
    );
  }
}

function parkedOf(row: DriverRow): ParkedMessage {
  return {
    id: String(row.id),
    consumer: String(row.consumer),
    messageId: row.message_id === null ? undefined : String(row.message_id),
    message: decodeValue(row.message as Uint8Array) as Delivery,
    attempts: Number(row.attempts),
    error: String(row.error),
    failedAt: new Date(Number(row.failed_at)),
    replaying: String(row.state) === 'replaying',
  };
}
