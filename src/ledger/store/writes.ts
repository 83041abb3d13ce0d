/** The three writes, for anyone who holds no attempt on the record. */
import { randomUUID } from 'node:crypto';
import type { Insert, RecordName, Remove, StoredRecord, Update, WrittenContent } from './store.js';

export type RecordVersion = Pick<StoredRecord, 'id' | 'token' | 'revision'> & Pick<Update, 'name'>;
export type NewContent = Omit<WrittenContent, 'token' | 'revision'>;

export function insertOf(name: RecordName, content: NewContent): Insert {
  return { type: 'insert', ...name, token: randomUUID(), revision: 1, ...content };
}

/** A write that applies only if the record is still at `version`. Its new token refuses every earlier writer. */
export function updateAfter(version: RecordVersion | StoredRecord, content: NewContent): Update {
  const { id, token, revision } = version;
  const name = 'kind' in version ? version : version.name;
  return {
    type: 'update',
    id,
    name,
    ifToken: token,
    token: randomUUID(),
    revision: revision + 1,
    ...content,
  };
}

export function removalOf(version: RecordVersion | StoredRecord, archive?: boolean): Remove {
  const { id, token, revision } = version;
  const wasDone = 'state' in version && version.state === 'done';
  return { type: 'remove', id, ifToken: token, revision: revision + 1, archive, wasDone };
}
