/** The webhooks that a gateway has given up on. Those of a Node app are parked by its inbox. */
import { bufferOf, isUuid } from '../../base/bytes.js';
import { RetrysafeError } from '../../base/errors.js';
import { pathOf } from '../../http/messages.js';
import { type Ledger, type RecordAccess, type StoredRecord, updateAfter } from '../../ledger/front.js';
import { type EntryNotes, entryContent, entryNotesOf, listEntries, webhookOf } from './entry.js';

export interface QueueStatus {
  /** Those that have yet to be delivered, in the queues of gateways and of apps, and are not parked. */
  queued: number;
  /** The age of the oldest of those, or 0. */
  lagMs: number;
  parked: number;
}

export async function queueStatusOf(ledger: Ledger): Promise<QueueStatus> {
  const status = { queued: 0, lagMs: 0, parked: 0 };
  for await (const record of listEntries(ledger)) {
    const notes = entryNotesOf(record);
    if (!notes) continue;
    status[notes.parked ? 'parked' : 'queued']++;
    if (!notes.parked) status.lagMs = Math.max(status.lagMs, record.readAt - record.createdAt);
  }
  return status;
}

export class ParkedWebhooks {
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** Without its query and headers, which may hold credentials. Undefined if it is no longer parked. */
  async requestOf(id: string): Promise<{ method: string; path: string; body: string } | undefined> {
    const record = await this.#read(id);
    if (!record) return undefined;
    const { method, url, body } = webhookOf(record);
    return { method, path: pathOf({ method, url, headers: {} }), body: bufferOf(body).toString() };
  }

  /** Asks for one more try, which a running gateway makes within a second. If that fails, it is parked again. */
  replay(id: string): Promise<void> {
    return this.#change(id, unpark);
  }

  /** Deletes it, undelivered. Nothing else ever does. */
  discard(id: string): Promise<void> {
    return this.#change(id, (records, record) => records.remove(record));
  }

  async #change(id: string, change: typeof unpark): Promise<void> {
    const record = await this.#read(id);
    if (record && (await this.#ledger.use(({ records }) => change(records, record)))) return;
    const message = `No parked message has the id ${JSON.stringify(id)}. It may have been replayed.`;
    throw new RetrysafeError('NOT_FOUND', message);
  }

  async #read(id: string): Promise<StoredRecord | undefined> {
    const record = isUuid(id) ? await this.#ledger.use(({ records }) => records.read(id)) : undefined;
    return record && entryNotesOf(record)?.parked ? record : undefined;
  }
}

/** Makes a parked entry due. Resolves to false if it has changed since it was read. */
export async function unpark(records: RecordAccess, record: StoredRecord): Promise<boolean> {
  const notes = { ...(entryNotesOf(record) as EntryNotes), parked: undefined };
  return (
    (await records.put(updateAfter(record, entryContent(record.result as Uint8Array, notes, 0)))) === true
  );
}
