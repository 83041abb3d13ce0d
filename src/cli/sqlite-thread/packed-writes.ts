import type { State, Write } from '../../ledger/front.js';

/**
 * Writes in a form that is quick to send. A message copies each member's name, and the whole pool behind each small
 * Buffer. So the rows are lists, and their bytes are end to end in one buffer, which changes hands without a copy.
 */
export interface PackedWrites {
  rows: PackedWrite[];
  bytes: ArrayBuffer;
}

type PackedContent = [
  token: string,
  state: State,
  dueInMs: number | null,
  notesBytes: number,
  resultBytes: number | null,
];

type PackedWrite =
  | [
      type: 'insert',
      id: string,
      revision: number,
      PackedContent,
      kind: string,
      scope: string,
      key: string,
      fingerprint: string,
    ]
  | [type: 'update', id: string, revision: number, PackedContent, ifToken: string]
  | [type: 'remove', id: string, revision: number, archive: boolean | undefined, ifToken: string];

export function packWrites(writes: readonly Write[]): PackedWrites {
  let size = 0;
  for (const write of writes)
    if (write.type !== 'remove') size += write.notes.length + (write.result?.length ?? 0);
  const bytes = Buffer.allocUnsafeSlow(size);
  let at = 0;
  const put = (part: Uint8Array): number => {
    bytes.set(part, at);
    at += part.length;
    return part.length;
  };
  const rows = writes.map((write): PackedWrite => {
    const { type, id, revision } = write;
    if (type === 'remove') return [type, id, revision, write.archive, write.ifToken];
    const { token, state, dueInMs, notes, result } = write;
    const content: PackedContent = [token, state, dueInMs, put(notes), result && put(result)];
    if (type === 'update') return [type, id, revision, content, write.ifToken];
    return [type, id, revision, content, write.kind, write.scope, write.key, write.fingerprint];
  });
  return { rows, bytes: bytes.buffer };
}

export function unpackWrites({ rows, bytes }: PackedWrites): Write[] {
  let at = 0;
  const take = (length: number): Uint8Array => {
    at += length;
    return new Uint8Array(bytes, at - length, length);
  };
  return rows.map((row): Write => {
    const [, id, revision] = row;
    if (row[0] === 'remove') return { type: 'remove', id, revision, archive: row[3], ifToken: row[4] };
    const [token, state, dueInMs, notesBytes, resultBytes] = row[3];
    const notes = take(notesBytes);
    const result = resultBytes === null ? null : take(resultBytes);
    if (row[0] === 'update')
      return { type: 'update', id, revision, token, state, dueInMs, notes, result, ifToken: row[4] };
    const [, , , , kind, scope, key, fingerprint] = row;
    return {
      type: 'insert',
      id,
      revision,
      token,
      state,
      dueInMs,
      notes,
      result,
      kind,
      scope,
      key,
      fingerprint,
    };
  });
}
