/** Values that retrysafe keeps for itself, each in a done record. A stored format. */
import { chunksOf } from '../../base/chunks.js';
import { RetrysafeError } from '../../base/errors.js';
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import type { RecordAccess, Records } from '../store/records.js';
import type { StoredRecord } from '../store/store.js';
import { insertOf, updateAfter } from '../store/writes.js';
import { type OperationName, readName } from './identity.js';
import { encodeNotes } from './notes.js';

/** Another round is needed only when someone else has changed the same document. */
const MAX_ROUNDS = 10;
const READS_AT_ONCE = 64;

/** Records of these kinds are our own bookkeeping, so they are not listed or counted as operations. */
export function isInternalKind(kind: string): boolean {
  return kind.startsWith('retrysafe:');
}

export async function readDocument<T>(records: RecordAccess, name: OperationName): Promise<T | undefined> {
  return contentOf(await records.read(readName(name).id));
}

/** Every document of a kind, in no set order. It reads the whole store, so it is for a person's search only. */
export async function listDocuments<T>(records: Records, kind: string): Promise<Map<string, T>> {
  const ids: string[] = [];
  for await (const { id } of records.list({ kind })) ids.push(id);
  const documents = new Map<string, T>();
  for (const chunk of chunksOf(ids, READS_AT_ONCE)) {
    for (const record of await Promise.all(chunk.map((id) => records.read(id))))
      if (record) documents.set(record.key, contentOf(record) as T);
  }
  return documents;
}

/**
 * Replaces a document with what `change` makes of it, and resolves to that. `change` is called again if someone else
 * wrote first. If it returns its argument, nothing is written. With `keepMs`, it is swept that long after its last change.
 */
export async function rewriteDocument<T>(
  records: RecordAccess,
  document: OperationName,
  change: (content: T | undefined) => T,
  keepMs: number | null = null,
): Promise<T> {
  const name = readName(document);
  const notes = encodeNotes({ window: keepMs });
  let current = await records.read(name.id);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const before = contentOf<T>(current);
    const after = change(before);
    if (after === before) return after;
    const content = { state: 'done', notes, result: encodeValue(after), dueInMs: keepMs } as const;
    const written = await records.put(current ? updateAfter(current, content) : insertOf(name, content));
    if (written === true) return after;
    current = written;
  }
  throw new RetrysafeError('IN_PROGRESS', `Others keep changing ${name.kind} ${name.key}. Try again.`);
}

function contentOf<T>(record: StoredRecord | undefined): T | undefined {
  return record?.result ? (decodeValue(record.result) as T) : undefined;
}
