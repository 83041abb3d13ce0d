/**
 * The newest writes that the store has confirmed to this process. They are copied into a few large buffers, so that
 * keeping them costs the garbage collector nothing, and their size is known exactly.
 */
import type { RecordName, State, Write, WrittenContent } from '../store/store.js';

const MIB = 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;
/** A larger result is kept apart and given up first, so that a few large ones cannot push many keys out. */
const MAX_INLINE_RESULT_BYTES = 4096;
const STATES: State[] = ['running', 'unknown', 'done'];
const TYPES = ['insert', 'update', 'remove', 'transaction'] as const;
const NO_BYTES = new Uint8Array();
const UUID_LENGTH = 36;

/** Where each number is in an entry. Its text, its notes and its result follow. */
const AT = {
  sentAt: 0,
  confirmedAt: 8,
  dueInMs: 16,
  mark: 24,
  revision: 28,
  text: 32,
  notes: 36,
  result: 40,
  type: 44,
  state: 45,
  archive: 46,
};
const HEAD_BYTES = 47;
/** In place of a result's length. Any number below this is the key of a result that is kept apart. */
const NO_RESULT = -1;

export interface TailEntry extends WrittenContent {
  /** A `transaction` is a step that committed with its effect. Its content is what should stand in its place if it is lost. */
  type: (typeof TYPES)[number];
  id: string;
  /** Of a removal. Its `state` is `done` if that of its record was. */
  archive: boolean;
  /** Absent for a removal, and for an update that did not give it. */
  name: RecordName | undefined;
  /** The token that the write replaced or removed, or else its own. */
  ifToken: string;
  /** On this process's clock. The store applied the write between the two. */
  sentAt: number;
  confirmedAt: number;
  /** The last mark that had been sent when this was confirmed. A store that has a later mark has this write too. */
  mark: number;
}

interface Chunk extends Pick<TailEntry, 'mark' | 'confirmedAt'> {
  bytes: Buffer;
  view: DataView;
  length: number;
}

export class Tail {
  /** The number of the last mark that was sent. */
  mark = 0;
  /** Of the newest entry that is no longer kept. */
  dropped: Pick<TailEntry, 'mark' | 'confirmedAt'> | undefined;
  readonly #maxBytes: number;
  readonly #chunks: Chunk[] = [];
  readonly #largeResults = new Map<number, { result: Uint8Array; confirmedAt: number }>();
  #chunkBytes = 0;
  #largeBytes = 0;
  #lastKey = NO_RESULT;

  /** It holds `maxBytes` of entries, and as much again of large results. */
  constructor(maxBytes = 32 * MIB) {
    this.#maxBytes = maxBytes;
  }

  get isEmpty(): boolean {
    return this.#chunks.length === 0;
  }

  /** Whether anything has been added since the last mark was sent. */
  get isUnmarked(): boolean {
    return this.#chunks.at(-1)?.mark === this.mark;
  }

  add(write: Write, sentAt: number, confirmedAt: number, type: TailEntry['type'] = write.type): void {
    const content = write.type === 'remove' ? undefined : write;
    const name = write.type === 'update' ? write.name : (content as RecordName | undefined);
    const ifToken = write.type === 'insert' ? write.token : write.ifToken;
    const names = name ? `${name.kind}\0${name.scope}\0${name.key}\0${name.fingerprint}` : '';
    const text = `${write.id}${ifToken}${content?.token ?? ifToken}${names}`;
    const notes = content?.notes ?? NO_BYTES;
    const result = content?.result;
    // Our own bookkeeping would be wrong without its result.
    const isApart = result && result.length > MAX_INLINE_RESULT_BYTES && !name?.kind.startsWith('retrysafe:');
    const inline = result && !isApart ? result : NO_BYTES;

    const chunk = this.#chunkWithRoom(HEAD_BYTES + 3 * text.length + notes.length + inline.length);
    const { bytes, view, length: start } = chunk;
    const textBytes = bytes.write(text, start + HEAD_BYTES);
    const notesAt = start + HEAD_BYTES + textBytes;
    bytes.set(notes, notesAt);
    if (inline.length > 0) bytes.set(inline, notesAt + notes.length);
    view.setFloat64(start + AT.sentAt, sentAt);
    view.setFloat64(start + AT.confirmedAt, confirmedAt);
    view.setFloat64(start + AT.dueInMs, content?.dueInMs ?? Number.NaN);
    view.setInt32(start + AT.mark, this.mark);
    view.setInt32(start + AT.revision, write.revision);
    view.setInt32(start + AT.text, textBytes);
    view.setInt32(start + AT.notes, notes.length);
    view.setInt32(
      start + AT.result,
      isApart ? this.#keepApart(result, confirmedAt) : (result?.length ?? NO_RESULT),
    );
    bytes[start + AT.type] = TYPES.indexOf(type);
    const removal = write.type === 'remove' ? write : undefined;
    bytes[start + AT.state] = STATES.indexOf(content?.state ?? (removal?.wasDone ? 'done' : 'running'));
    bytes[start + AT.archive] = removal?.archive ? 1 : 0;
    chunk.length = notesAt + notes.length + inline.length;
    chunk.mark = this.mark;
    chunk.confirmedAt = confirmedAt;
  }

  /** Gives up what was confirmed before `time`, a chunk at a time. */
  dropBefore(time: number): void {
    while (this.#chunks[0] && this.#chunks[0].confirmedAt < time) this.#dropChunk();
    this.#dropLargeResults((confirmedAt) => confirmedAt < time);
  }

  /** The entries that no mark up to `mark` covers, or that were confirmed from `time` on. They come oldest first, in groups that are quick to read. */
  *since(mark: number, time = Number.POSITIVE_INFINITY): Generator<TailEntry[]> {
    const isWanted = (each: Chunk | TailEntry): boolean => each.mark >= mark || each.confirmedAt >= time;
    for (const chunk of this.#chunks.filter(isWanted)) yield [...this.#entriesOf(chunk)].filter(isWanted);
  }

  *#entriesOf({ bytes, view, length }: Chunk): Generator<TailEntry> {
    for (let at = 0; at < length; ) {
      const start = at;
      const integer = (field: number): number => view.getInt32(start + field);
      const take = (count: number): Buffer => bytes.subarray(at, (at += count));
      at += HEAD_BYTES;
      const text = take(integer(AT.text)).toString();
      const uuid = (place: number): string => text.slice(place * UUID_LENGTH, (place + 1) * UUID_LENGTH);
      const [kind, scope = '', key = '', fingerprint = ''] = text.slice(3 * UUID_LENGTH).split('\0');
      const dueInMs = view.getFloat64(start + AT.dueInMs);
      const resultLength = integer(AT.result);
      yield {
        type: TYPES[bytes[start + AT.type] as number] as TailEntry['type'],
        id: uuid(0),
        archive: bytes[start + AT.archive] === 1,
        name: kind ? { id: uuid(0), kind, scope, key, fingerprint } : undefined,
        ifToken: uuid(1),
        token: uuid(2),
        revision: integer(AT.revision),
        state: STATES[bytes[start + AT.state] as number] as State,
        notes: take(integer(AT.notes)),
        result:
          resultLength >= 0 ? take(resultLength) : (this.#largeResults.get(resultLength)?.result ?? null),
        dueInMs: Number.isNaN(dueInMs) ? null : dueInMs,
        sentAt: view.getFloat64(start + AT.sentAt),
        confirmedAt: view.getFloat64(start + AT.confirmedAt),
        mark: integer(AT.mark),
      };
    }
  }

  #chunkWithRoom(room: number): Chunk {
    const last = this.#chunks[this.#chunks.length - 1];
    if (last && last.length + room <= last.bytes.length) return last;
    const size = Math.max(room, CHUNK_BYTES);
    while (this.#chunks.length > 0 && this.#chunkBytes + size > this.#maxBytes) this.#dropChunk();
    const bytes = Buffer.allocUnsafeSlow(size);
    const chunk = { bytes, view: new DataView(bytes.buffer), length: 0, mark: 0, confirmedAt: 0 };
    this.#chunks.push(chunk);
    this.#chunkBytes += size;
    return chunk;
  }

  #dropChunk(): void {
    const { bytes, mark, confirmedAt } = this.#chunks.shift() as Chunk;
    this.#chunkBytes -= bytes.length;
    this.dropped = { mark, confirmedAt };
  }

  #keepApart(result: Uint8Array, confirmedAt: number): number {
    this.#lastKey = this.#lastKey > -(2 ** 31) ? this.#lastKey - 1 : NO_RESULT - 1;
    this.#largeResults.set(this.#lastKey, { result, confirmedAt });
    this.#largeBytes += result.buffer.byteLength;
    this.#dropLargeResults(() => this.#largeBytes > this.#maxBytes);
    return this.#lastKey;
  }

  #dropLargeResults(shouldGo: (confirmedAt: number) => boolean): void {
    for (const [key, { result, confirmedAt }] of this.#largeResults) {
      if (!shouldGo(confirmedAt)) return;
      this.#largeResults.delete(key);
      this.#largeBytes -= result.buffer.byteLength;
    }
  }
}
