/** A record comes back from MySQL as one binary value, which no setting of a pool or an ORM converts. */
import { bufferOf } from '../../base/bytes.js';
import { readUuid } from '../../base/uuid.js';
import type { State, StoredRecord } from '../../ledger/store.js';
import { MYSQL_NOW as NOW } from '../../sql/literals.js';

export interface PackedRow {
  packed: Uint8Array;
}

/** The column of `PackedRow`: a line of numbers and lengths, and then the values of varying length, end to end. */
export function packing(result: 'result' | 'NULL'): string {
  return `CONCAT(id, token, CAST(CONCAT_WS(' ', revision, state, created_at, updated_at, IFNULL(due_at, -1), ${NOW},
    LENGTH(kind), LENGTH(scope), LENGTH(\`key\`), LENGTH(fingerprint), LENGTH(notes), IFNULL(LENGTH(${result}), -1)) AS BINARY),
    x'0a', kind, scope, \`key\`, fingerprint, notes, IFNULL(${result}, x'')) AS packed`;
}

export function unpack({ packed }: PackedRow): StoredRecord {
  const row = bufferOf(packed);
  let at = row.indexOf(0x0a, 32) + 1;
  const line = row.toString('latin1', 32, at - 1).split(' ');
  const number = (field: number): number => Number(line[field]);
  const takeText = (field: number): string => row.toString('utf8', at, (at += number(field)));
  const takeBytes = (field: number): Buffer => row.subarray(at, (at += number(field)));
  return {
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
    result: number(11) < 0 ? null : takeBytes(11),
  };
}
