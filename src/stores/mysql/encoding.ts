/**
 * Data goes to MySQL as plain words, hexadecimal or base64, and a record comes back as one binary value. No SQL mode,
 * character set, pool or ORM converts either.
 */
import { bufferOf, readUuid } from '../../base/bytes.js';
import type { State, StoredRecord } from '../../ledger/front.js';
import { MYSQL_NOW as NOW } from '../../sql/dialects/mysql.js';
import { resultWithin } from '../relational/reading.js';

export function uuid(id: string): string {
  return `x'${id.slice(0, 8)}${id.slice(9, 13)}${id.slice(14, 18)}${id.slice(19, 23)}${id.slice(24)}'`;
}

export function text(value: string): string {
  return /^[\w.-]+$/.test(value) ? `_binary'${value}'` : `x'${Buffer.from(value).toString('hex')}'`;
}

export interface PackedRow {
  packed: Uint8Array;
}

/** The column of `PackedRow`: a line of numbers and lengths, and then the values of varying length, end to end. */
export function packing(result: 'result' | 'NULL', maxResultBytes?: number): string {
  return `CONCAT(id, token, CAST(CONCAT_WS(' ', revision, state, created_at, updated_at, IFNULL(due_at, -1), ${NOW},
    LENGTH(kind), LENGTH(scope), LENGTH(\`key\`), LENGTH(fingerprint), LENGTH(notes), IFNULL(LENGTH(${result}), -1)) AS BINARY),
    x'0a', kind, scope, \`key\`, fingerprint, notes, IFNULL(${resultWithin(result, maxResultBytes)}, x'')) AS packed`;
}

export function unpack({ packed }: PackedRow): StoredRecord {
  const row = bufferOf(packed);
  let at = row.indexOf(0x0a, 32) + 1;
  const line = row.toString('latin1', 32, at - 1).split(' ');
  const number = (field: number): number => Number(line[field]);
  const takeText = (field: number): string => row.toString('utf8', at, (at += number(field)));
  const takeBytes = (field: number): Buffer => row.subarray(at, (at += number(field)));
  const record: StoredRecord = {
    id: readUuid(row, 0),
    token: readUuid(row, 16),
    revision: number(0),
    state: line[1] as State,
    createdAt: number(2),
    updatedAt: number(3),
    dueAt: number(4) < 0 ? null : number(4),
    readAt: number(5),
    kind: takeText(6),
    scope: takeText(7),
    key: takeText(8),
    fingerprint: takeText(9),
    notes: takeBytes(10),
    result: null,
  };
  if (at + number(11) > row.length) record.omittedResultBytes = number(11);
  else if (number(11) >= 0) record.result = takeBytes(11);
  return record;
}
