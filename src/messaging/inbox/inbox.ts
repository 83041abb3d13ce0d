import { onceUnlessFailed } from '../../base/activity.js';
import { sleep } from '../../base/clock.js';
import { invalid } from '../../base/errors.js';
import { callback, readOptions, wholeNumber } from '../../base/options.js';
import { Database } from '../database.js';
import { type Batch, MAX_PER_TRANSACTION, tryBatch } from './batch.js';
import { Consumer } from './consumer.js';
import { CrashWatch } from './crashes.js';
import { Failures, removeFailure } from './failures.js';
import { functionOf, type Handler } from './handler.js';
import { type Delivery, keyOf } from './message.js';
import { inboxSchema } from './migrations.js';
import {
  type InboxOptions,
  type InboxOutcome,
  type InboxSettings,
  type OrmInboxOptions,
  readInboxOptions,
} from './options.js';
import { ParkedMessages } from './parked.js';
import type { Source } from './source.js';

/** How long `handle` waits for a copy of its message that is being handled elsewhere. */
const WAIT_FOR_COPY_MS = 5000;

export interface ConsumeOptions {
  /** The most messages in one transaction. Default 100. Handlers whose effect is elsewhere get one at a time. */
  batch?: number;
  /** Batches under way at once, never with a key in common. Default 1, or 16 if the effect is elsewhere. */
  concurrency?: number;
}

/** Handles each message once for `consumer`, however often it is delivered. */
export function createInbox<Payload = unknown, Client = unknown>(
  options: OrmInboxOptions<Client, Payload>,
): Inbox<Client, Payload>;
export function createInbox<Payload = unknown, Client = unknown>(
  options: InboxOptions<Client, Payload>,
): Inbox<Client, Payload>;
export function createInbox(options: InboxOptions): Inbox {
  return new Inbox(options);
}

export class Inbox<Client = unknown, Payload = unknown> {
  /** The messages that this consumer has parked. */
  readonly parked: ParkedMessages;
  readonly #settings: InboxSettings;
  readonly #database: Database;
  readonly #failures: Failures;
  readonly #crashes: CrashWatch;
  /** When the pause of each rescued message that has failed ends, by its parked id. */
  #pausedUntil = new Map<string, number>();
  readonly #ready = onceUnlessFailed(() => this.#database.migrate(this.#settings.migrate));
  #consuming: unknown;

  /** @internal */
  constructor(options: InboxOptions) {
    this.#settings = readInboxOptions(options);
    this.#database = new Database(options, inboxSchema);
    this.#failures = new Failures(this.#settings, this.#database);
    this.#crashes = new CrashWatch(this.#settings, this.#database);
    this.parked = new ParkedMessages(this.#database, options.consumer);
  }

  /**
   * One try at a message. Acknowledge it when this resolves. If this rejects, have it delivered again: it has already
   * waited for the backoff. The try that uses up its attempts parks it, and resolves.
   */
  async handle<Own extends Payload = Payload>(
    message: Delivery<Own>,
    handler: Handler<Client, Own>,
  ): Promise<Exclude<InboxOutcome, { type: 'failed' | 'deferred' }>> {
    const { policy, transaction, ledger } = this.#settings;
    // In an ORM's transaction, waiting would hold its connection.
    const waiting = { ...policy, waitMs: transaction ? 0 : WAIT_FOR_COPY_MS };
    const settings = { ...this.#settings, policy: waiting };
    const [outcome] = await this.#handle([message], handler, { settings, throwsIfInvalid: true });
    if (outcome?.type !== 'failed') return outcome as { type: 'handled' };
    await sleep(ledger.engine.clock, outcome.retryInMs);
    throw outcome.error;
  }

  /** One try at each message, in order and in one transaction if none fails. Resolves to an outcome for each. */
  async handleBatch<Own extends Payload = Payload>(
    messages: readonly Delivery<Own>[],
    handler: Handler<Client, Own>,
  ): Promise<InboxOutcome[]> {
    if (!Array.isArray(messages)) throw invalid('handleBatch needs an array of messages.');
    return this.#handle(messages, handler);
  }

  /** Resolves once subscribed, and from then on handles what the broker delivers. Stop it before you close the ledger. */
  async consume<Own extends Payload = Payload>(
    source: Source,
    handler: Handler<Client, Own>,
    options: ConsumeOptions = {},
  ): Promise<Consumer> {
    callback()(source?.open, 'The source\'s "open"');
    const own = functionOf(handler);
    const read = readOptions('consume', options, {
      batch: wholeNumber(1, MAX_PER_TRANSACTION),
      concurrency: wholeNumber(1, 1000),
    });
    const { consumer, emit, ledger } = this.#settings;
    const isTransactional = !('effect' in handler);
    const batch = isTransactional ? (read.batch ?? 100) : 1;
    const concurrency = read.concurrency ?? (isTransactional ? 1 : 16);
    if (own !== (this.#consuming ??= own)) {
      throw invalid(
        `${consumer} has another handler already, which could get this one's replays. Give each handler its own consumer.`,
      );
    }
    await this.#ready();
    const report = (error: unknown): void => emit({ type: 'error', consumer, error });
    return new Consumer({
      engine: ledger.engine,
      source,
      batch,
      concurrency,
      report,
      handle: (deliveries) =>
        this.#handle(deliveries, handler).catch((error: unknown) => {
          report(error);
          const outcome = this.#failures.wait(error);
          return deliveries.map(() => outcome);
        }),
      probeDatabase: () => this.#crashes.probe(),
      runReplays: () => this.runReplays(handler),
    }).start();
  }

  /** Tries the parked messages whose replay has been asked for, and resolves to the outcomes. `consume` does so by itself. */
  async runReplays<Own extends Payload = Payload>(handler: Handler<Client, Own>): Promise<InboxOutcome[]> {
    const outcomes: InboxOutcome[] = [];
    const { clock } = this.#settings.ledger.engine;
    const pausedUntil = new Map<string, number>();
    const heldKeys = new Set<string | undefined>();
    for await (const { id, message } of this.parked.list({ replaying: true })) {
      // A message that was rescued from its broker's delivery limit keeps its backoff, and the order of its key.
      const isRescued = message?.nearLimit === true;
      const key = isRescued ? keyOf(message) : undefined;
      if (key !== undefined && heldKeys.has(key)) continue;
      let until = this.#pausedUntil.get(id);
      if (until === undefined || until <= clock.now()) {
        const delivery = isRescued ? { ...message, nearLimit: false } : message;
        const outcome = (
          await this.#handle([delivery], handler, { parkedId: id, isRescued })
        )[0] as InboxOutcome;
        if (outcome.type === 'handled' || outcome.type === 'duplicate')
          await removeFailure(this.#database, id);
        outcomes.push(outcome);
        if (!isRescued || outcome.type !== 'failed') continue;
        until = clock.now() + outcome.retryInMs;
      }
      pausedUntil.set(id, until);
      heldKeys.add(key);
    }
    this.#pausedUntil = pausedUntil;
    return outcomes;
  }

  async #handle<Own>(
    deliveries: readonly Delivery[],
    handler: Handler<Client, Own>,
    options: Partial<Batch> = {},
  ): Promise<InboxOutcome[]> {
    functionOf(handler);
    await this.#ready();
    const batch = { settings: this.#settings, failures: this.#failures, deliveries, ...options };
    return this.#settings.ledger.use((engine) =>
      this.#crashes.watch(batch, (some) =>
        tryBatch(engine, { ...batch, deliveries: some }, handler as Handler<unknown, unknown>),
      ),
    );
  }
}
