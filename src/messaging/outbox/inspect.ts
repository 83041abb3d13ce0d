import { RetrysafeError } from '../../base/errors.js';
import { readOptions } from '../../base/options.js';
import { Database, type DriverRow, type TableOptions } from '../database.js';
import { TABLE_OPTIONS } from '../options.js';
import { MAIN_TABLE, NOW, type Sql, sql, text, textOf } from '../statements.js';
import { clearedHold, HOLDS, setHolds } from './holds.js';
import { outboxSchema } from './migrations.js';
import { firstOf, NEW, readRows, removeRows } from './rows.js';

const PAGE_SIZE = 100;

export interface OutboxStatus {
  /** Events that are not yet published, held ones included. */
  unsent: number;
  /** Keys that wait for an event that has failed. */
  stuck: number;
  /** The age of the oldest unsent event, or 0. */
  lagMs: number;
}

/** An event that has failed, and holds back its key. */
export interface StuckEvent {
  id: string;
  topic: string;
  key: string | undefined;
  type: string | undefined;
  body: Buffer;
  createdAt: Date;
  attempts: number;
  error: string;
  retryAt: Date;
  /** Later events of its key, as far as a relay has seen them. */
  behind: number;
}

/** An outbox as an operator sees it. It needs no broker, and creates no tables. */
export function inspectOutbox(options: TableOptions): OutboxInspector {
  readOptions('inspectOutbox', options, TABLE_OPTIONS);
  return new OutboxInspector(new Database(options, outboxSchema));
}

export class OutboxInspector {
  readonly #database: Database;

  /** @internal */
  constructor(database: Database) {
    this.#database = database;
  }

  async status(): Promise<OutboxStatus> {
    const [row] = await this.#database.rowsIfAny`SELECT unsent,
        (SELECT count(*) FROM ${HOLDS} WHERE attempts > 0) AS stuck,
        ${NOW} - (SELECT created_at FROM ${MAIN_TABLE} WHERE position = oldest) AS lag_ms
      FROM (SELECT count(*) AS unsent, min(position + 0) AS oldest FROM ${MAIN_TABLE} WHERE queue >= ${NEW}) u`;
    const { unsent = 0, stuck = 0, lag_ms: lagMs = 0 } = row ?? {};
    return { unsent: Number(unsent), stuck: Number(stuck), lagMs: Math.max(0, Number(lagMs)) };
  }

  /** The first event of each key that is held back, in no set order. */
  async *stuck(): AsyncGenerator<StuckEvent> {
    for (let after = 0; ; ) {
      const holds = await this.#failing(sql`lane > ${after} ORDER BY lane LIMIT ${PAGE_SIZE}`);
      const heads = holds.map(({ head }) => Number(head));
      const rows = await readRows(this.#database, heads);
      const events = new Map(rows.map(({ lane, event }) => [lane, event]));
      for (const hold of holds) {
        after = Number(hold.lane);
        const event = events.get(after);
        if (!event) continue;
        const { id, topic, key, type, body, createdAt } = event;
        const failure = { attempts: Number(hold.attempts), error: String(hold.error) };
        const times = { createdAt: new Date(createdAt), retryAt: new Date(Number(hold.retry_at)) };
        yield { id, topic, key, type, body, ...failure, ...times, behind: Number(hold.held) - 1 };
      }
      if (holds.length < PAGE_SIZE) return;
    }
  }

  /** Has a relay try a stuck event now, rather than after its pause. With no id, all of them. */
  async retry(id?: string): Promise<void> {
    const which = id === undefined ? '' : sql`WHERE lane = ${Number((await this.#find(id)).lane)}`;
    await this.#database.run`UPDATE ${HOLDS} SET retry_at = ${NOW} ${which}`;
  }

  /** Deletes a stuck event, so that its key moves on. Nothing else ever drops one. A try under way may still deliver it. */
  async discard(id: string): Promise<void> {
    const { lane, head } = await this.#find(id);
    await removeRows(this.#database, [Number(head)]);
    await setHolds(this.#database, [clearedHold(Number(lane))]);
  }

  async #find(id: string): Promise<DriverRow> {
    const firstId = sql`(SELECT ${textOf('q.id')} ${firstOf('h.lane', 1)})`;
    const [hold] = await this.#failing(sql`${firstId} = ${text(String(id).replaceAll('\0', ''))} LIMIT 1`);
    if (hold) return hold;
    throw new RetrysafeError(
      'NOT_FOUND',
      `No stuck event has the id ${JSON.stringify(id)}. It may have been published.`,
    );
  }

  #failing(rest: Sql): Promise<DriverRow[]> {
    return this.#database.rowsIfAny`SELECT lane, attempts, retry_at, ${textOf('error')} AS error,
        (SELECT q.position ${firstOf('h.lane', 1)}) AS head,
        (SELECT count(*) FROM ${MAIN_TABLE} WHERE queue = h.lane) AS held
      FROM ${HOLDS} h WHERE attempts > 0 AND ${rest}`;
  }
}
