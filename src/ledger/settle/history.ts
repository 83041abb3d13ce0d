/**
 * What people have decided about an operation. It is a record of its own, kept forever, so that it outlives a
 * record that was freed or swept. A stored format.
 */
import { randomUUID } from 'node:crypto';
import { matching } from '../../base/options.js';
import { listDocuments, readDocument, rewriteDocument } from '../record/documents.js';
import type { RecordAccess, Records } from '../store/records.js';
import type { StoredRecord } from '../store/store.js';

const KIND = 'retrysafe:history';
const MAX_NOTE_LENGTH = 2000;

/** Reads a person's name or reason. */
export const remark = matching<string>(
  `text of up to ${MAX_NOTE_LENGTH} characters`,
  (value) => typeof value === 'string' && value.length <= MAX_NOTE_LENGTH,
);

export interface Resolution {
  /** Of this decision. */
  id: string;
  kind: string;
  scope: string;
  key: string;
  /** What an unknown record was resolved as, or `forgotten` for a done one whose key was freed. */
  outcome: 'applied' | 'not-applied' | 'forgotten';
  /** On the store's clock. */
  at: Date;
  by?: string;
  note?: string;
}

/** Oldest first. */
export async function readHistory(records: RecordAccess, operation: string): Promise<Resolution[]> {
  return (await readDocument<Resolution[]>(records, { kind: KIND, key: operation })) ?? [];
}

/** Every history, by the id of its operation. */
export function listHistories(records: Records): Promise<Map<string, Resolution[]>> {
  return listDocuments(records, KIND);
}

/** The decision is written down before it takes effect, so that no crash leaves a change without its author. */
export async function withHistory(
  records: RecordAccess,
  record: StoredRecord,
  decision: Pick<Resolution, 'outcome' | 'by' | 'note'>,
  settle: () => Promise<boolean>,
): Promise<boolean> {
  const { kind, scope, key, readAt } = record;
  const entry: Resolution = { id: randomUUID(), kind, scope, key, at: new Date(readAt), ...decision };
  const history = { kind: KIND, key: record.id };
  await rewriteDocument<Resolution[]>(records, history, (entries = []) => [...entries, entry]);
  if (await settle()) return true;
  await rewriteDocument<Resolution[]>(records, history, (entries = []) =>
    entries.filter(({ id }) => id !== entry.id),
  );
  return false;
}
