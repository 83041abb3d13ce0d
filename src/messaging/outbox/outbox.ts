import type { Duration } from '../../base/duration.js';
import { invalid } from '../../base/errors.js';
import { delay, duration, flag, type OptionValues, or, readOptions } from '../../base/options.js';
import { type Engine, startChore } from '../../ledger/front.js';
import { Database, type TableOptions } from '../database.js';
import { TABLE_OPTIONS } from '../options.js';
import { insertEvents } from './enqueue.js';
import { encodeEvent, forConnector, type NewEvent } from './event.js';
import { repairHolds } from './holds.js';
import { OutboxInspector } from './inspect.js';
import { outboxSchema } from './migrations.js';
import type { Publisher } from './publisher.js';
import { Relay } from './relay.js';
import { type RelayOptions, type RelaySettings, readRelayOptions } from './relay-options.js';
import { readHorizon, sweepRows } from './rows.js';

const SWEEP_ROWS = 1000;

export interface OutboxOptions extends TableOptions {
  /** With `false` it runs no DDL, and refuses to open until `retrysafe migrate` has. */
  migrate?: boolean;
  /** How long sent events are kept. Default 1 hour. */
  keep?: Duration;
  /** How often they are swept, or `'never'`. Default 1 minute. A process sweeps while it runs a relay, or with `cdc`. */
  sweepEvery?: Duration;
  /** Debezium or the like publishes from the database's log, in place of a relay. Rows then count as sent at once. */
  cdc?: boolean;
}

/** What one pass of a relay did. */
export interface RelayReport {
  published: number;
  /** Each holds back its key until a later pass. */
  failed: number;
  /** What is left: those, the events behind them, those of other relays, and any that came meanwhile. */
  unsent: number;
}

const OUTBOX_OPTIONS = {
  ...TABLE_OPTIONS,
  migrate: flag,
  keep: duration,
  sweepEvery: or('never', delay),
  cdc: flag,
};

/** Opens the outbox in the ledger's database, migrating it if need be. Its table is `retrysafe_outbox` by default. */
export async function openOutbox(options: OutboxOptions): Promise<Outbox> {
  const read = readOptions('openOutbox', options, OUTBOX_OPTIONS);
  const database = new Database(options, outboxSchema);
  await database.migrateOnceOpen(read.migrate);
  return new Outbox(database, options.ledger.engine, read);
}

export class Outbox extends OutboxInspector {
  readonly #database: Database;
  readonly #engine: Engine;
  readonly #options: OptionValues<typeof OUTBOX_OPTIONS>;
  readonly #relays = new Set<Relay>();
  #isSweeping = false;

  /** @internal */
  constructor(database: Database, engine: Engine, options: OptionValues<typeof OUTBOX_OPTIONS>) {
    super(database);
    this.#database = database;
    this.#engine = engine;
    this.#options = options;
  }

  /**
   * Writes events in `tx`, so that they are published if it commits, and only then. `tx` is a handler's, a connection of
   * your driver's that has begun, or an ORM's transaction in its adapter from `retrysafe/sql`. Resolves to their ids.
   */
  enqueue(tx: object, event: NewEvent): Promise<string>;
  enqueue(tx: object, events: readonly NewEvent[]): Promise<string[]>;
  // Not async: a bad event must throw inside a synchronous SQLite transaction, to roll it back.
  enqueue(tx: object, given: NewEvent | readonly NewEvent[]): Promise<string | string[]> {
    const { cdc = false } = this.#options;
    const isList = Array.isArray(given);
    const events = (isList ? (given as NewEvent[]) : [given as NewEvent]).map(encodeEvent);
    const inserting = this.#database.onceOpen(() =>
      insertEvents(this.#database, tx, cdc ? events.map(forConnector) : events, cdc),
    );
    return inserting.then(() => {
      for (const relay of this.#relays) relay.expect();
      if (cdc) this.#startSweeps();
      return isList ? events.map(({ id }) => id) : (events[0]?.id as string);
    });
  }

  /** Starts to publish events, from this process and any other. Stop it before you close the ledger. */
  relay(publisher: Publisher | Publisher['publish'], options: RelayOptions = {}): Relay {
    const settings = this.#relaySettings(publisher, options);
    const relay = new Relay(this.#database, settings, () => this.#relays.delete(relay));
    this.#relays.add(relay);
    this.#startSweeps();
    return relay;
  }

  /**
   * For a cron job: publishes the events that are waiting now, with one try at any that fails, and then sweeps. It
   * rejects if the database fails.
   */
  async relayOnce(
    publisher: Publisher | Publisher['publish'],
    options: RelayOptions = {},
  ): Promise<RelayReport> {
    const settings = this.#relaySettings(publisher, options);
    const counts = { published: 0, failed: 0 };
    const errors: unknown[] = [];
    const emit: RelaySettings['emit'] = (event) => {
      if (event.type === 'error') return errors.push(event.error);
      counts[event.type]++;
      return settings.emit(event);
    };
    const horizon = await readHorizon(this.#database);
    const ended = new Promise<Relay>((resolve) => {
      const relay: Relay = new Relay(this.#database, { ...settings, emit }, () => resolve(relay), horizon);
    });
    await (await ended).stop();
    if (errors.length > 0) throw errors[0];
    if (this.#options.sweepEvery !== 'never') await this.sweep();
    return { ...counts, unsent: (await this.status()).unsent };
  }

  /** Deletes the events that were sent over `keep` ago, a thousand at a time, and resolves to how many. */
  async sweep(): Promise<number> {
    const { keep: keepMs = 3_600_000 } = this.#options;
    await repairHolds(this.#database, SWEEP_ROWS);
    let total = 0;
    // This also stops if another process removed the whole batch first, and leaves the rest to that one.
    for (let removed = 1; removed > 0 && !this.#engine.closing; total += removed) {
      removed = await sweepRows(this.#database, keepMs, SWEEP_ROWS);
      await new Promise<void>((next) => this.#engine.clock.soon(next));
    }
    return total;
  }

  #relaySettings(publisher: Publisher | Publisher['publish'], options: RelayOptions): RelaySettings {
    if (this.#options.cdc)
      throw invalid('With cdc, events are published from the log. A relay would find none.');
    return readRelayOptions(this.#engine.clock, publisher, options);
  }

  #startSweeps(): void {
    const { sweepEvery = 60_000, cdc } = this.#options;
    if (sweepEvery === 'never' || this.#isSweeping) return;
    this.#isSweeping = true;
    startChore(this.#engine, 'sweep of the outbox', sweepEvery, async () => {
      if (!this.#engine.closing && (cdc || this.#relays.size > 0)) await this.sweep();
    });
  }
}
