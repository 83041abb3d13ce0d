/**
 * A process's marks: one record in each partition of the store, whose revision rises while the process lives. A failover
 * loses the newest writes, so the revision that survives says how much of the tail has survived too. A stored format.
 */
import { randomUUID } from 'node:crypto';
import { readName } from '../record/identity.js';
import { encodeNotes } from '../record/notes.js';
import type { Records } from '../store/records.js';
import type { RecordName, StoredRecord } from '../store/store.js';

export const MARK_KIND = 'retrysafe:process';
/** The marks of a process that has died are swept after this long. */
export const MARK_KEPT_MS = 86_400_000;

/** The first partition's mark also shows that its process is alive. */
export function markName(process: string, partition = 0): RecordName {
  const name = readName({ kind: MARK_KIND, key: process });
  return { ...name, id: name.id.slice(0, -2) + partition.toString(16).padStart(2, '0') };
}

export class Marks {
  readonly process: string = randomUUID();
  /** The last revision that the store has confirmed, by partition. */
  readonly #confirmed: number[] = [];

  /** Those of the first `partitions`. */
  read(records: Records, partitions: number): Promise<(StoredRecord | undefined)[]> {
    return Promise.all(this.#names(partitions).map(({ id }) => records.read(id)));
  }

  /** Whether the store has gone back, given what `read` has found. */
  showLoss(stored: (StoredRecord | undefined)[]): boolean {
    return stored.some((mark, partition) => (mark?.revision ?? 0) < (this.#confirmed[partition] ?? 0));
  }

  /** `stored` is what `read` has just found, and says how many to write. */
  async write(records: Records, stored: (StoredRecord | undefined)[], revision: number): Promise<void> {
    const token = this.process;
    const notes = encodeNotes({ window: MARK_KEPT_MS });
    const content = { token, revision, state: 'done', notes, result: null, dueInMs: MARK_KEPT_MS } as const;
    const writing = this.#names(stored.length).map(async (name, partition) => {
      const written = await records.put(
        stored[partition]
          ? { type: 'update', id: name.id, ifToken: token, ...content }
          : { type: 'insert', ...name, ...content },
      );
      if (written === true) this.#confirmed[partition] = revision;
    });
    await Promise.all(writing);
  }

  async remove(records: Records, revision: number): Promise<void> {
    const names = this.#names(this.#confirmed.length);
    await Promise.all(names.map(({ id }) => records.remove({ id, token: this.process, revision })));
  }

  #names(length: number): RecordName[] {
    return Array.from({ length }, (_, partition) => markName(this.process, partition));
  }
}
