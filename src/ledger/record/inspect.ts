import { anyText, definedIfGiven, flag, oneOf } from '../../base/options.js';
import { decodeValue } from '../../base/value-codec.js';
import type { RecordAccess } from '../store/records.js';
import type { State, StoredRecord } from '../store/store.js';
import { isInternalKind } from './documents.js';
import { stepId } from './identity.js';
import { type Notes, notesOf } from './notes.js';
import { doubtsOf, stateOf } from './states.js';
import { readStepNames } from './step-names.js';

/** A record, as people and their tools see it. */
export interface OperationRecord {
  id: string;
  kind: string;
  scope: string;
  key: string;
  state: State;
  createdAt: Date;
  updatedAt: Date;
  /** Of a done record, unless it is kept forever or is a step. */
  expiresAt?: Date;
  /** Those that were, or may have been, applied. */
  attempts: { attemptId: string; startedAt: Date }[];
  /** Why the outcome is or was unknown. */
  error?: string;
  saved?: unknown;
  /** What the gateway, the middleware or another part of retrysafe keeps about it. Its form may change. */
  front?: Notes['front'];
  /** Of a step: the id of its operation. */
  parent?: string;
  steps: { name: string; id: string }[];
  /** Who settled it, if its own attempt did not. */
  settled?: Notes['settled'];
  /** Absent if none is kept. */
  result?: { value: unknown };
}

export interface RecordFilter {
  state?: State;
  kind?: string;
  scope?: string;
  key?: string;
  /** Search the archive instead. */
  archived?: boolean;
}

export const RECORD_FILTER = {
  state: oneOf<State>('running', 'unknown', 'done'),
  kind: anyText,
  scope: definedIfGiven(anyText),
  key: anyText,
  archived: flag,
};

/** `records` has the pages that name its earlier steps. */
export async function inspect(
  records: Pick<RecordAccess, 'read'>,
  record: StoredRecord,
): Promise<OperationRecord> {
  const { id, kind, scope, key, dueAt, result } = record;
  const notes = notesOf(record);
  const state = stateOf(record);
  // A resumable operation may keep entries of its own among its steps.
  const steps = (await readStepNames(records, notes)).filter(
    (name) => !(notes.resumable && isInternalKind(name)),
  );
  // An attempt that reports its own doubt gives an error, and no time.
  const hasLapsed = state === 'unknown' && dueAt !== null;
  return {
    id,
    kind,
    scope,
    key,
    state,
    createdAt: new Date(record.createdAt),
    updatedAt: new Date(record.updatedAt),
    expiresAt: state === 'done' && dueAt !== null ? new Date(dueAt) : undefined,
    attempts: doubtsOf(record, notes).map((doubt) => ({ ...doubt, startedAt: new Date(doubt.startedAt) })),
    error: notes.error ?? (hasLapsed ? 'The lease ran out: its process died or stalled.' : undefined),
    saved: notes.saved,
    front: notes.front,
    parent: notes.parent,
    steps: steps.map((name) => ({ name, id: stepId(id, name) })),
    settled: notes.settled,
    result: result ? { value: decodeValue(result) } : undefined,
  };
}
