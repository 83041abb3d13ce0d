/**
 * A webhook in the queue is one record of the ledger, so the queue works on every store. A stored format.
 *
 * The record is `running` and resumable, and its `dueAt` is when any process may take it. The request is in its result,
 * which listings leave out. It only schedules deliveries, at least once. What makes the effect happen once is the event's
 * own record, which each delivery claims. So an entry is deleted once it is delivered, with all that the request held.
 */
import { decodeValue } from '../../base/value-codec.js';
import type { HeaderList } from '../../http/messages.js';
import {
  encodeNotes,
  type Ledger,
  LONGEST_SLEEP_MS,
  notesOf,
  type RecordAccess,
  readDocument,
  rewriteDocument,
  type StoredRecord,
  type Update,
} from '../../ledger/front.js';

export interface StoredWebhook {
  method: string;
  url: string;
  headers: HeaderList;
  body: Uint8Array;
}

/** How its deliveries have gone so far. */
export interface DeliveryProgress {
  /** The failures that count towards parking it. */
  failures?: number;
  /** How many pauses it has had, including those that count as no failure. The backoff grows with this. */
  pauses?: number;
  error?: string;
  /** By the clock of the process that made the last try. */
  triedAt?: number;
  parked?: true;
}

export interface EntryNotes extends DeliveryProgress {
  /** Of its body, so that a process can tell whether it has room before it loads that. */
  bytes: number;
}

/** Each front has queues of its own, since it alone can deliver what it stored. */
export function queueKind(front: 'gateway' | 'inbox', name: string): string {
  return `webhook-queue:${front}:${name}`;
}

/** Lists the kinds of the queues that have had an entry, so that finding entries never means reading other records. */
const QUEUES = { kind: 'retrysafe:webhook-queues', key: 'kinds' };

export function registerQueue(records: RecordAccess, kind: string): Promise<unknown> {
  return rewriteDocument<string[]>(records, QUEUES, (kinds = []) =>
    kinds.includes(kind) ? kinds : [...kinds, kind],
  );
}

/** The entries of every queue, in no set order. */
export async function* listEntries(ledger: Ledger): AsyncGenerator<StoredRecord> {
  const kinds = await ledger.use(({ records }) => readDocument<string[]>(records, QUEUES));
  for (const kind of kinds ?? []) yield* ledger.engine.records.list({ done: false, kind });
}

/** The name that `queueKind` was given. */
export function queueNameOf(kind: string): string {
  return kind.replace(/^webhook-queue:\w+:/, '');
}

/** Undefined for a record that is no entry. */
export function entryNotesOf(record: StoredRecord): EntryNotes | undefined {
  return notesOf(record).front?.webhook as EntryNotes | undefined;
}

export function webhookOf({ result }: StoredRecord): StoredWebhook {
  return decodeValue(result as Uint8Array) as StoredWebhook;
}

/** A write replaces all of a record's content, so each one repeats the `request`. */
export function entryContent(
  request: Uint8Array,
  notes: EntryNotes,
  dueInMs: number,
): Pick<Update, 'state' | 'notes' | 'result' | 'dueInMs'> {
  return {
    state: 'running',
    notes: encodeNotes({ window: null, resumable: true, front: { webhook: notes } }),
    result: request,
    dueInMs: notes.parked ? LONGEST_SLEEP_MS : Math.ceil(dueInMs),
  };
}
