import { RetrysafeError } from '../base/errors.js';
import { matching, readOptions, required } from '../base/options.js';
import type { Ledger } from '../ledger/front.js';
import { lastDiscardOf, withDiscard } from './discards.js';
import { parkedMessages } from './inbox/parked.js';
import { inspectOutbox, type OutboxStatus } from './outbox/inspect.js';
import { entryNotesOf, listEntries, queueNameOf } from './webhooks/entry.js';
import { ParkedWebhooks, type QueueStatus, queueStatusOf } from './webhooks/parked.js';

export interface MessageTables {
  inboxTable?: string;
  outboxTable?: string;
}

export interface MessageStatus extends OutboxStatus {
  /** By inboxes and by gateways. */
  parked: number;
  webhooks: QueueStatus;
}

/** A message that an inbox or a gateway has parked, or an event that holds back its key in the outbox. */
export interface HeldMessage {
  box: 'inbox' | 'outbox' | 'webhook';
  id: string;
  /** The consumer, the topic, or the route's kind. */
  name: string;
  /** The message's own id, or the event's key. */
  key: string | undefined;
  attempts: number;
  error: string;
  /** When it last failed, or was enqueued. */
  since: Date;
  /** A replay has been asked for. */
  replaying?: boolean;
  /** Later events of its key. */
  behind?: number;
  body?: unknown;
}

export interface HeldFilter {
  /** Messages and webhooks are parked, and an outbox's events are stuck. */
  state?: 'parked' | 'stuck';
  /** Text in the id, the name, the key or the error, in any case. */
  search?: string;
}

const remark = matching<string>(
  'text of up to 2000 characters that is not blank',
  (value) => typeof value === 'string' && value.trim() && value.length <= 2000,
);

/** For each box, what tries a held message again. */
const RUNNERS = { inbox: 'consumer', outbox: 'relay', webhook: 'gateway' };

/** The inbox, the outbox and the queues of webhooks, for a person. */
export class Messages {
  readonly #ledger: Ledger;
  readonly #inbox: () => ReturnType<typeof parkedMessages>;
  readonly #outbox: () => ReturnType<typeof inspectOutbox>;
  readonly #webhooks: ParkedWebhooks;

  constructor(ledger: Ledger, { inboxTable, outboxTable }: MessageTables) {
    this.#ledger = ledger;
    this.#inbox = () => parkedMessages({ ledger, table: inboxTable });
    this.#outbox = () => inspectOutbox({ ledger, table: outboxTable });
    this.#webhooks = new ParkedWebhooks(ledger);
  }

  async status(): Promise<MessageStatus | undefined> {
    const webhooks = await queueStatusOf(this.#ledger);
    const { queued, parked } = webhooks;
    if (!this.#ledger.engine.transactions)
      return queued + parked > 0 ? { unsent: 0, stuck: 0, lagMs: 0, parked, webhooks } : undefined;
    return { ...(await this.#outbox().status()), parked: parked + (await this.#inbox().count()), webhooks };
  }

  /** In no set order, but in the same one each time. Bodies are left out unless `withBody` says so. */
  async *held(
    { state, search = '' }: HeldFilter = {},
    withBody: (id: string) => boolean = () => false,
  ): AsyncGenerator<HeldMessage> {
    const wanted = search.trim().toLowerCase();
    const parked = state === 'stuck' ? [] : [this.#parkedWebhooks(withBody), this.#parkedMessages(withBody)];
    for (const source of state === 'parked' ? parked : [...parked, this.#stuckEvents(withBody)]) {
      for await (const message of source) {
        const { id, name, key = '', error } = message;
        if ([id, name, key, error].some((text) => text.toLowerCase().includes(wanted))) yield message;
      }
    }
  }

  /** Resolves to its box, and to a sentence that says what will make the try. */
  async replay(id: string): Promise<{ box: HeldMessage['box']; said: string }> {
    const { box } = await this.#find(id);
    if (box === 'outbox') await this.#outbox().retry(id);
    else await (box === 'inbox' ? this.#inbox() : this.#webhooks).replay(id);
    return { box, said: `A running ${RUNNERS[box]} will try it again.` };
  }

  /** Deletes a held message, unhandled, and keeps who did so and why. */
  async discard(id: string, options: { by: string; reason: string }): Promise<void> {
    const { by, reason } = readOptions('discard', options, {
      by: required(remark),
      reason: required(remark),
    });
    const { box, name, key } = await this.#find(id);
    const holder = box === 'webhook' ? this.#webhooks : box === 'inbox' ? this.#inbox() : this.#outbox();
    await withDiscard(this.#ledger, { id, box, name, key, by, reason, at: new Date() }, () =>
      holder.discard(id),
    );
  }

  async #find(id: string): Promise<Pick<HeldMessage, 'box' | 'name' | 'key'>> {
    const parked = this.#ledger.engine.transactions && (await this.#inbox().get(id));
    if (parked) return { box: 'inbox', name: parked.consumer, key: parked.messageId };
    for (const source of [this.#parkedWebhooks(), this.#stuckEvents()])
      for await (const message of source) if (message.id === id) return message;
    const discard = await lastDiscardOf(this.#ledger, id);
    const fate = discard
      ? `It was discarded by ${discard.by} at ${discard.at.toISOString()} (${discard.reason}).`
      : 'It may have gone through meanwhile.';
    throw new RetrysafeError('NOT_FOUND', `No parked message or stuck event has the id ${id}. ${fate}`);
  }

  async *#parkedWebhooks(withBody?: (id: string) => boolean): AsyncGenerator<HeldMessage> {
    for await (const record of listEntries(this.#ledger)) {
      const { parked, failures: attempts = 0, error = '' } = entryNotesOf(record) ?? {};
      if (!parked) continue;
      const { id, kind, key, updatedAt } = record;
      const body = withBody?.(id) ? await this.#webhooks.requestOf(id) : undefined;
      yield {
        box: 'webhook',
        id,
        name: queueNameOf(kind),
        key,
        attempts,
        error,
        since: new Date(updatedAt),
        body,
      };
    }
  }

  async *#parkedMessages(withBody: (id: string) => boolean): AsyncGenerator<HeldMessage> {
    if (!this.#ledger.engine.transactions) return;
    for await (const parked of this.#inbox().list()) {
      const { id, consumer: name, messageId: key, attempts, error, failedAt: since, replaying } = parked;
      const body = withBody(id) ? parked.message : undefined;
      yield { box: 'inbox', id, name, key, attempts, error, since, replaying, body };
    }
  }

  async *#stuckEvents(withBody?: (id: string) => boolean): AsyncGenerator<HeldMessage> {
    if (!this.#ledger.engine.transactions) return;
    for await (const event of this.#outbox().stuck()) {
      const { id, topic: name, key, attempts, error, createdAt: since, behind } = event;
      const body = withBody?.(id) ? event.body : undefined;
      yield { box: 'outbox', id, name, key, attempts, error, since, behind, body };
    }
  }
}
