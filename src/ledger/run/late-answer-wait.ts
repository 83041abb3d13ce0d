import { randomUUID } from 'node:crypto';
import type { Engine } from '../engine.js';
import { readName } from '../record/identity.js';
import { encodeNotes } from '../record/notes.js';
import { doubtsOf, isDue } from '../record/states.js';
import type { RecordAccess } from '../store/records.js';
import type { RecordName, StoredRecord } from '../store/store.js';
import type { Leaseholder } from './leases.js';

/** Whether some process still expects the answer of one of this record's attempts, which can therefore still land. */
export async function isAnswerAwaited(records: RecordAccess, record: StoredRecord): Promise<boolean> {
  const marks = await Promise.all(
    doubtsOf(record).map(({ attemptId }) => records.read(nameOf(attemptId).id)),
  );
  return marks.some((mark) => mark && !isDue(mark));
}

/**
 * A mark in the store, which says that an attempt has been reported as unknown and its answer is still awaited.
 *
 * The mark is a record of its own, because another attempt may take the operation's record over meanwhile. It expires
 * like a lease, so a process that dies leaves nothing behind.
 */
export class LateAnswerWait implements Leaseholder {
  confirmedAt: number;
  readonly #engine: Engine;
  readonly #name: RecordName;
  readonly #token = randomUUID();
  readonly #endsAt: number;
  #revision = 0;
  /** The write that is under way, which the next one waits for. */
  #writing: Promise<unknown> = Promise.resolve();

  constructor(engine: Engine, attemptId: string, maxMs: number) {
    this.#engine = engine;
    this.#name = nameOf(attemptId);
    this.confirmedAt = engine.clock.now();
    this.#endsAt = this.confirmedAt + maxMs;
  }

  /** Never throws: a write that fails is made up for by the next renewal. */
  start(): Promise<unknown> {
    this.#engine.leases.keep(this);
    this.renew();
    return this.#writing;
  }

  renew(): void {
    const { clock, leases, records } = this.#engine;
    this.confirmedAt = clock.now();
    if (this.confirmedAt >= this.#endsAt) return void this.end();
    const notes = encodeNotes({ window: leases.durationMs });
    const token = this.#token;
    const content = { token, state: 'done', notes, result: null, dueInMs: leases.durationMs } as const;
    this.#write(async () => {
      const revision = ++this.#revision;
      const renewed = await records.put({
        type: 'update',
        id: this.#name.id,
        name: this.#name,
        ifToken: token,
        revision,
        ...content,
      });
      if (!renewed) await records.put({ type: 'insert', ...this.#name, revision, ...content });
    });
  }

  interrupt(): void {}

  end(): Promise<unknown> {
    const { leases, records } = this.#engine;
    leases.drop(this);
    this.#write(() => records.remove({ id: this.#name.id, token: this.#token, revision: this.#revision }));
    return this.#writing;
  }

  #write(write: () => Promise<unknown>): void {
    this.#writing = this.#writing.then(write).catch(() => {});
  }
}

function nameOf(attemptId: string): RecordName {
  return readName({ kind: 'retrysafe:awaited', key: attemptId });
}
