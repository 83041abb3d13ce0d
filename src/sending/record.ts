import { randomUUID } from 'node:crypto';
import { decodeValue, encodeValue } from '../base/value-codec.js';
import type { Ledger } from '../ledger/ledger.js';
import { encodeNotes, type Notes, notesOf } from '../ledger/notes.js';
import { stateOf } from '../ledger/states.js';
import type { RecordName, StoredRecord, WrittenContent } from '../ledger/store.js';
import { retire } from '../ledger/sweep.js';
import type { Saved, Terms } from './saved.js';

/** A write is lost only when someone else wrote, so a few rounds are enough. */
const MAX_ROUNDS = 10;

export interface Change<T extends Terms> {
  saved?: Saved<T>;
  /** Null clears it. */
  doubt?: string | null;
  result?: T['result'];
  remove?: true;
}

/**
 * One process's copy of a record, which several may follow at once.
 *
 * Nobody owns it. Every write replaces the token, and so applies only to the record as its writer last saw it. That
 * is what keeps two signers apart; the lease only shows that somebody is still following.
 */
export class SendingRecord<T extends Terms> {
  readonly name: RecordName;
  state: 'open' | 'done' | 'gone' = 'open';
  /** Undefined in a done record that keeps none. */
  result: T['result'] | undefined;
  /** Its lease had run out, or it was in doubt, when it was last read. */
  unattended = false;
  /** When it was last read or written, on this process's clock. */
  touchedAt = performance.now();
  readonly #ledger: Ledger;
  #notes: Notes;
  #token = '';
  #revision = 0;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(ledger: Ledger, name: RecordName, notes: Notes) {
    this.#ledger = ledger;
    this.name = name;
    this.#notes = notes;
  }

  static of<T extends Terms>(ledger: Ledger, stored: StoredRecord): SendingRecord<T> {
    const { id, kind, scope, key, fingerprint } = stored;
    const record = new SendingRecord<T>(ledger, { id, kind, scope, key, fingerprint }, notesOf(stored));
    record.#take(stored);
    return record;
  }

  /** Inserts a record, or gives the one that is in its way. */
  static claim<T extends Terms>(
    ledger: Ledger,
    name: RecordName,
    window: number | null,
    saved: Saved<T>,
  ): Promise<SendingRecord<T> | StoredRecord | undefined> {
    return ledger.use(async ({ records, settings, backlog }) => {
      const notes = { window, archive: settings.archive, saved };
      const record = new SendingRecord<T>(ledger, name, notes);
      const content = record.#content(notes, undefined, settings.leaseMs);
      const found = await records.put({ type: 'insert', ...name, ...content }).catch((error: unknown) => {
        // If it lands all the same, its bytes are never sent, which no follower could tell.
        if (saved.signed.length > 0)
          backlog.withdraw(() => records.remove({ id: name.id, ...content }), error);
        throw error;
      });
      if (found === true) return record.#wrote(notes, content);
      if (found?.state !== 'done' || found.dueAt === null || found.dueAt > found.readAt) return found;
      await retire(records, found, settings.archive);
      return undefined;
    });
  }

  /** The same object for as long as its content is the same. */
  get saved(): Saved<T> {
    return this.#notes.saved as Saved<T>;
  }

  get doubt(): string | undefined {
    return this.#notes.error;
  }

  /** Applies `change` durably, unless the saved data is no longer `basis`, on which it was decided. */
  change(basis: Saved<T>, change: Change<T>): Promise<boolean> {
    return this.#inTurn(async () => {
      for (let round = 0; round < MAX_ROUNDS && this.state === 'open' && this.saved === basis; round++) {
        if (await (change.remove ? this.#remove() : this.#update(change))) return true;
      }
      return false;
    });
  }

  refresh(): Promise<void> {
    return this.#inTurn(async () => {
      if (this.state === 'open') await this.#read();
    });
  }

  #inTurn<R>(work: () => Promise<R>): Promise<R> {
    const result = this.#turn.then(work, work);
    this.#turn = result;
    return result;
  }

  async #read(): Promise<void> {
    this.#take(await this.#ledger.use(({ records }) => records.read(this.name.id)));
  }

  async #remove(): Promise<boolean> {
    const target = { id: this.name.id, token: this.#token, revision: this.#revision };
    if (await this.#ledger.use(({ records }) => records.remove(target))) {
      this.state = 'gone';
      return true;
    }
    await this.#read();
    return false;
  }

  #update({ saved = this.saved, doubt, result }: Change<T>): Promise<boolean> {
    return this.#ledger.use(async ({ records, settings }) => {
      const error = doubt === undefined && result === undefined ? this.doubt : (doubt ?? undefined);
      const notes = { window: this.#notes.window, archive: this.#notes.archive, saved, error };
      const content = this.#content(notes, result, settings.leaseMs);
      const found = await records.put({ type: 'update', id: this.name.id, ifToken: this.#token, ...content });
      if (found === true) this.#wrote(notes, content);
      else this.#take(found);
      return found === true;
    });
  }

  #content(notes: Notes, result: T['result'] | undefined, leaseMs: number): WrittenContent {
    const state = result !== undefined ? 'done' : notes.error ? 'unknown' : 'running';
    return {
      token: randomUUID(),
      revision: this.#revision + 1,
      state,
      notes: encodeNotes(notes),
      result: result === undefined ? null : encodeValue(result),
      dueInMs: { running: leaseMs, unknown: null, done: notes.window }[state],
    };
  }

  #wrote(notes: Notes, content: Omit<WrittenContent, 'dueInMs'>): this {
    this.#notes = notes;
    this.#token = content.token;
    this.#revision = content.revision;
    this.touchedAt = performance.now();
    this.unattended = false;
    if (content.state !== 'done') return this;
    this.state = 'done';
    this.result = content.result ? decodeValue(content.result) : undefined;
    return this;
  }

  #take(stored: StoredRecord | undefined): void {
    if (stored?.fingerprint !== this.name.fingerprint) {
      this.state = 'gone';
      return;
    }
    if (stored.token !== this.#token) {
      const notes = notesOf(stored);
      // Another follower's renewal must not void a decision that was made on the same data.
      if (this.#token && encodeValue(notes.saved).equals(encodeValue(this.saved))) notes.saved = this.saved;
      this.#wrote(notes, stored);
    }
    this.touchedAt = performance.now();
    this.unattended = stateOf(stored) === 'unknown';
  }
}
