/** The bytes that the scripts take and give. A client is slow for each argument, so a whole batch is sent as one. */
import { readUuid, writeUuid } from '../../base/bytes.js';
import type { Postponement, State, StoredRecord, Write } from '../../ledger/front.js';

/** A write's type, size, revision, state, due time, expected token and the write that it follows, and then the start of its record. */
const HEAD_BYTES = 57;
/** In place of the position of a write that is not among those for this shard. Positions count from 1. */
const ABSENT = 0xffff;
export const POSTPONEMENT_BYTES = 44;
const STATES: Record<number, State> = { 100: 'done', 114: 'running', 117: 'unknown' };

export function encodeIds(items: readonly { id: string }[], room = 0): Buffer {
  const bytes = Buffer.allocUnsafe(16 * items.length + room);
  let at = 0;
  for (const { id } of items) at = writeUuid(bytes, at, id);
  return bytes.fill(0, at);
}

export function encodePostponements(postponements: readonly Postponement[]): Buffer {
  const bytes = Buffer.alloc(POSTPONEMENT_BYTES * postponements.length);
  let at = 0;
  for (const { id, token, revision, dueInMs } of postponements) {
    at = writeUuid(bytes, writeUuid(bytes, at, id), token);
    at = bytes.writeDoubleBE(dueInMs, bytes.writeUInt32BE(revision, at));
  }
  return bytes;
}

/** The ids, and then the writes. */
export function encodeWrites(writes: readonly Write[]): Buffer {
  let room = 0;
  for (const write of writes) {
    room += HEAD_BYTES;
    if (write.type !== 'remove') room += 5 + write.notes.length + (write.result?.length ?? 0);
    if (write.type === 'insert')
      room += 5 + 3 * (write.kind.length + write.scope.length + write.key.length + write.fingerprint.length);
  }
  const bytes = encodeIds(writes, room);
  let at = 16 * writes.length;
  for (const write of writes) {
    const start = at;
    bytes[start] = write.type.charCodeAt(0);
    bytes.writeUInt32BE(write.revision, start + 5);
    if (write.type !== 'insert') writeUuid(bytes, start + 18, write.ifToken);
    if (write.follows) bytes.writeUInt16BE(writes.indexOf(write.follows) + 1 || ABSENT, start + 34);
    at = write.type === 'remove' ? start + HEAD_BYTES : writeRecord(bytes, start, write);
    bytes.writeUInt32BE(at - start, start + 1);
  }
  return bytes.subarray(0, at);
}

/** Writes a record but for its times, which the server adds. The content is the notes after their length, and any result after a 1. */
function writeRecord(bytes: Buffer, start: number, write: Exclude<Write, { type: 'remove' }>): number {
  const { notes, result } = write;
  bytes[start + 9] = write.state.charCodeAt(0);
  bytes.writeDoubleBE(write.dueInMs ?? -1, start + 10);
  let at = bytes.writeUInt32BE(write.revision, writeUuid(bytes, start + 36, write.token));
  bytes[at++] = write.state.charCodeAt(0);
  if (write.type === 'insert') {
    // No part of a name can hold a NUL.
    const length = bytes.write(`${write.kind}\0${write.scope}\0${write.key}\0${write.fingerprint}`, at + 2);
    at = bytes.writeUInt16BE(length, at) + length;
  }
  at = bytes.writeUInt32BE(notes.length, at);
  bytes.set(notes, at);
  at += notes.length + 1;
  if (!result) return at;
  bytes[at - 1] = 1;
  bytes.set(result, at);
  return at + result.length;
}

/** Records, or a zero for none, which ioredis gives as text under `stringNumbers`. */
export type Reply = Buffer | 0 | '0';

/** By id. `false` stands for one that was looked for, and is not there. */
export type Found = Map<string, StoredRecord | false>;

/** Adds the records of a reply to `records`. */
export function decodeReply(reply: Reply, records: Found = new Map()): Found {
  if (reply === 0 || reply === '0') return records;
  const readAt = reply.readUIntBE(0, 6);
  for (let at = 6; at < reply.length; ) {
    const id = readUuid(reply, at);
    const start = at + 20;
    at = start + reply.readUInt32BE(at + 16);
    records.set(id, at > start && decodeRecord(reply, start, at, id, readAt));
  }
  return records;
}

function decodeRecord(bytes: Buffer, start: number, end: number, id: string, readAt: number): StoredRecord {
  const nameEnd = start + 42 + bytes.readUInt16BE(start + 40);
  const name = bytes.toString('utf8', start + 42, nameEnd);
  const scopeAt = name.indexOf('\0') + 1;
  const keyAt = name.indexOf('\0', scopeAt) + 1;
  const fingerprintAt = name.indexOf('\0', keyAt) + 1;
  const notesEnd = nameEnd + 4 + bytes.readUInt32BE(nameEnd);
  const record: StoredRecord = {
    id,
    kind: name.slice(0, scopeAt - 1),
    scope: name.slice(scopeAt, keyAt - 1),
    key: name.slice(keyAt, fingerprintAt - 1),
    fingerprint: name.slice(fingerprintAt),
    token: readUuid(bytes, start),
    revision: bytes.readUInt32BE(start + 16),
    state: STATES[bytes[start + 20] as number] as State,
    updatedAt: bytes.readUIntBE(start + 21, 6),
    dueAt: bytes.readUInt8(start + 27) * 2 ** 48 + bytes.readUIntBE(start + 28, 6) || null,
    createdAt: bytes.readUIntBE(start + 34, 6),
    readAt,
    notes: bytes.subarray(nameEnd + 4, notesEnd),
    result: bytes[notesEnd] === 1 ? bytes.subarray(notesEnd + 1, end) : null,
  };
  if (bytes[notesEnd] === 2) record.omittedResultBytes = bytes.readUInt32BE(notesEnd + 1);
  return record;
}
