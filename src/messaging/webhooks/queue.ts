import { onceUnlessFailed } from '../../base/activity.js';
import { hasCode } from '../../base/errors.js';
import { encodeValue } from '../../base/value-codec.js';
import { type Incoming, identify } from '../../http/identify.js';
import type { KeyedRequest } from '../../http/keyed-request.js';
import type { HeaderList, HttpResponse } from '../../http/messages.js';
import { problem } from '../../http/problems.js';
import type { Rules } from '../../http/rules.js';
import {
  type Engine,
  insertOf,
  type Ledger,
  operationId,
  StoreUnavailableError,
} from '../../ledger/front.js';
import { type DispatcherOptions, type QueueEntry, WebhookDispatcher } from './dispatcher.js';
import { entryContent, entryNotesOf, registerQueue } from './entry.js';
import { publishWebhook } from './events.js';
import { unpark } from './parked.js';

/** An entry holds the whole request, and must fit in one record. */
export const MAX_WEBHOOK_MIB = 10;
/** Another round is needed only when the entry in the way has just been removed. */
const MAX_ROUNDS = 10;

export interface Arrival extends Incoming {
  /** The headers to keep with it. */
  headers: () => HeaderList;
  /** Requests with one event's id that differ in this are both kept. */
  variantOf?: (request: KeyedRequest) => string;
}

/** Verifies webhooks, stores them and acknowledges them. Any process that dispatches the same queue delivers them. */
export class WebhookQueue {
  readonly #ledger: Ledger;
  readonly #kind: string;
  #dispatcher: WebhookDispatcher | undefined;
  readonly #register = onceUnlessFailed(() =>
    registerQueue(this.#ledger.engine.records, this.#kind).catch((cause: unknown) => {
      throw hasCode(cause, 'STORE_UNAVAILABLE') ? cause : new StoreUnavailableError(cause);
    }),
  );

  /** `kind` comes from `queueKind`. */
  constructor(ledger: Ledger, kind: string) {
    this.#ledger = ledger;
    this.#kind = kind;
  }

  /** The answer for the sender, which is a 200 only once the webhook is durable. Undefined if the rules exempt it. */
  async receive(rules: Rules, arrival: Arrival): Promise<HttpResponse | undefined> {
    const identified = await identify(rules, arrival);
    if (identified.type === 'keyed') return this.#store(identified.request, arrival);
    if (identified.type === 'pass') return undefined;
    publishWebhook({ kind: this.#kind }, 'refused');
    return identified.response;
  }

  /** Delivers this queue's webhooks from this process, until it is stopped. */
  dispatch(options: DispatcherOptions): Pick<WebhookDispatcher, 'stop'> {
    this.#dispatcher = new WebhookDispatcher(this.#ledger.engine, this.#kind, options);
    return this.#dispatcher;
  }

  async #store(request: KeyedRequest, { headers, variantOf }: Arrival): Promise<HttpResponse> {
    const { head, bytes: body } = request.whole;
    const name = { kind: this.#kind, scope: variantOf?.(request) ?? '', key: request.name.key };
    const entry: QueueEntry = {
      name: { ...name, id: operationId(name), fingerprint: '' },
      webhook: { method: head.method, url: head.url, headers: headers(), body },
      notes: { bytes: body.length },
    };
    try {
      publishWebhook(entry.name, await this.#ledger.use((engine) => this.#insert(engine, entry)));
      // Some providers take no other status for a success.
      return { status: 200, headers: [], body: Buffer.alloc(0) };
    } catch (cause) {
      if (!hasCode(cause, 'STORE_UNAVAILABLE') && !hasCode(cause, 'LEDGER_CLOSED')) throw cause;
      return problem('unavailable', {
        reason: 'The event could not be stored.',
        next: 'Send it again.',
        cause,
      });
    }
  }

  async #insert({ records }: Engine, entry: QueueEntry): Promise<'queued' | 'duplicate'> {
    await this.#register();
    const content = entryContent(encodeValue(entry.webhook), entry.notes, 0);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const write = insertOf(entry.name, content);
      const found = await (this.#dispatcher?.insert(entry, write) ?? records.put(write));
      if (found === true) return 'queued';
      if (!found) continue;
      // A person who has the provider resend a parked event wants it tried again.
      if (entryNotesOf(found)?.parked && (await unpark(records, found))) this.#dispatcher?.wake();
      return 'duplicate';
    }
    throw new StoreUnavailableError(new Error('it refused the entry, and has none in its way.'));
  }
}
