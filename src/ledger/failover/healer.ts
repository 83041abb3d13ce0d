/** Keeps what this process has written, and writes it again when the store has lost it. */
import type { Clock } from '../../base/clock.js';
import type { AlarmListener } from '../alarms.js';
import { encodeNotes, notesOf } from '../record/notes.js';
import type { Records } from '../store/records.js';
import type { RecordName, StoredRecord, Write } from '../store/store.js';
import { insertOf } from '../store/writes.js';
import { type EffectProbe, Healing } from './healing.js';
import type { Offset } from './store-time.js';
import { Tail } from './tail.js';

/** Writes are kept this long, if there is room. */
const KEPT_MS = 600_000;
const TRANSACTION_LOST = 'A failover lost this transaction after it had committed.';

export class Healer {
  readonly tail = new Tail();
  readonly probes = new Set<EffectProbe>();
  readonly #clock: Clock;
  readonly #alarm: AlarmListener;
  readonly #startedAt: number;
  /** When the running attempts began whose records were inserted again, by token. */
  readonly #starts = new Map<string, number | undefined>();
  #restored = 0;

  constructor(clock: Clock, alarm: AlarmListener) {
    this.#clock = clock;
    this.#alarm = alarm;
    this.#startedAt = clock.now();
  }

  /** For a write that the store has just confirmed. */
  keep(write: Write, sentAt: number): void {
    if (write.type === 'remove' && write.isRevocable) return;
    this.tail.add(write, sentAt, this.#clock.now());
    if (this.#starts.size === 0 || write.type === 'insert') return;
    if (write.type === 'remove' || write.state === 'done') this.#starts.delete(write.ifToken);
  }

  /** For a step of `parent` that has just committed with its effect. */
  keepTransaction(name: RecordName, parent: string, sentAt: number): void {
    const notes = encodeNotes({ window: null, parent, error: TRANSACTION_LOST });
    const standIn = insertOf(name, { state: 'unknown', notes, result: null, dueInMs: null });
    this.tail.add(standIn, sentAt, this.#clock.now(), 'transaction');
  }

  /** An attempt takes its record's creation for its start, and does not know that the record has been made again. */
  amend(writes: Write[]): Write[] {
    if (this.#starts.size === 0) return writes;
    return writes.map((write) => {
      if (write.type !== 'update' || !this.#starts.has(write.token)) return write;
      return {
        ...write,
        notes: encodeNotes({ ...notesOf(write), startedAt: this.#starts.get(write.token) }),
      };
    });
  }

  /** Called only while the store is well, so that no outage outlasts the tail. */
  forgetOld(): void {
    this.tail.dropBefore(this.#clock.now() - KEPT_MS);
  }

  /** `marks` are this process's, by partition, as the store has them now. Resolves to the period of the writes that it looked at, if any. */
  async heal(
    records: Records,
    marks: (StoredRecord | undefined)[],
    offset: Offset,
    leaseMs: number,
  ): Promise<[from: number, to: number] | undefined> {
    const survived = marks.map((mark) => mark?.revision ?? 0);
    const oldest = Math.min(...survived);
    const { probes } = this;
    const onWritten = (write: Write): void => this.#onRestored(write);
    const healing = new Healing({
      records,
      now: this.#clock.now(),
      offset,
      alarm: this.#alarm,
      probes,
      onWritten,
    });
    let period: [from: number, to: number] | undefined;
    // Another process may take a lease to mark a write. Until then it would restore a record that this one has since freed.
    const freedSince = marks.map((mark) => (mark?.updatedAt ?? 0) - offset.most - leaseMs);
    for (const entries of this.tail.since(oldest, Math.min(...freedSince))) {
      for (const entry of entries) {
        const partition = Number.parseInt(entry.id.slice(-2), 16) % survived.length;
        if (entry.mark < (survived[partition] as number)) {
          const hasFreed = entry.type === 'remove' && entry.state !== 'done';
          if (hasFreed && entry.confirmedAt >= (freedSince[partition] as number)) healing.addRemoval(entry);
          continue;
        }
        healing.add(entry);
        period = [period?.[0] ?? entry.sentAt + offset.least, entry.confirmedAt + offset.most];
      }
      await new Promise<void>((next) => this.#clock.soon(next));
    }
    await healing.run();

    if (this.#restored > 0) {
      const since = period
        ? ` Any of your own rows that it wrote to that database since ${new Date(period[0]).toISOString()} may be lost.`
        : '';
      const message = `The store had gone back, as in a failover. This process has restored ${this.#restored} of its records.${since}`;
      this.#alarm({ code: 'RECORDS_RESTORED', message });
      this.#restored = 0;
    }
    const { dropped } = this.tail;
    const from = marks[survived.indexOf(oldest)]?.updatedAt;
    if (dropped && dropped.mark >= oldest)
      this.reportLoss(
        'The store has gone back further than this process remembers',
        from,
        dropped.confirmedAt + offset.most,
      );
    else if (from === undefined && this.tail.mark > 1)
      this.reportLoss(
        'The store has gone back to before this process started',
        from,
        this.#startedAt + offset.most,
      );
    return period;
  }

  /** The times are on the store's clock. */
  reportLoss(cause: string, from: number | undefined, to: number): void {
    const [start, end] = [from, to].map((time) => time !== undefined && new Date(time).toISOString());
    const period = start && (from as number) <= to ? `between ${start} and ${end}` : `before ${end}`;
    const message = `${cause}. Records written ${period} may be lost, and their retries would run again.`;
    this.#alarm({ code: 'RECORDS_LOST', message });
  }

  #onRestored(write: Write): void {
    if (write.type === 'remove') return;
    this.#restored++;
    if (write.type === 'insert' && write.state === 'running' && !notesOf(write).vacant)
      this.#starts.set(write.token, notesOf(write).startedAt);
  }
}
