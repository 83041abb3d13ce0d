/** A flow and its steps, as people and their tools see them. */
import { decodeValue } from '../base/value-codec.js';
import {
  type Engine,
  isDue,
  notesOf,
  type RecordAccess,
  readStepNames,
  type StoredRecord,
  stateOf,
  stepId,
} from '../ledger/front.js';
import {
  type FlowNotes,
  flowNotesOf,
  type Retry,
  type StepNotes,
  splitStepList,
  stepNotesOf,
} from './notes.js';

export const UNFINISHED_STATES = ['running', 'due', 'waiting', 'paused', 'stuck'] as const;

/** A `due` flow waits for a process to take it over. A `paused` one needs a deploy, and a `stuck` one a person. */
export type FlowState = (typeof UNFINISHED_STATES)[number] | 'done' | 'failed';

export interface FlowStatus<Result = unknown> {
  id: string;
  name: string;
  scope: string;
  key: string;
  state: FlowState;
  startedAt: Date;
  updatedAt: Date;
  /** Set from the decision to undo. The state is `failed` once the undoing has ended. */
  failure?: { reason: string; cancelled: boolean };
  /** Why it is paused or stuck. */
  error?: string;
  /** Of a done flow. */
  result?: { value: Result };
  /** In the order in which they started. */
  steps: StepStatus[];
}

export type StepEnding = 'not-applied' | 'timed-out' | 'skipped';

export interface StepStatus {
  name: string;
  /** What `ledger.resolve` takes. */
  id: string;
  type: 'step' | 'sleep' | 'wait';
  /** A `pending` step has no attempt that was or may have been applied. A `skipped` one was dropped as the flow ended. */
  state: 'pending' | 'running' | 'unknown' | 'waiting' | 'done' | StepEnding;
  isUndo: boolean;
  startedAt?: Date;
  endedAt?: Date;
  /** When a sleep ends, a wait times out, or a step is next tried or checked. */
  until?: Date;
  error?: string;
}

/** Undefined unless the record is that of a flow. */
export async function readFlowStatus(
  records: Pick<RecordAccess, 'read'>,
  id: string,
): Promise<FlowStatus | undefined> {
  const record = await records.read(id);
  const notes = record && flowNotesOf(record);
  return notes && statusOf(records, record, notes);
}

export interface FlowFilter {
  /** The name of its definition. */
  name?: string | undefined;
  state?: (typeof UNFINISHED_STATES)[number] | undefined;
}

/** The flows that have not ended, in no set order. */
export async function* listFlows(
  { records }: Engine,
  { name, state }: FlowFilter,
): AsyncGenerator<FlowStatus> {
  for await (const record of records.list({ done: false, kind: name })) {
    const notes = flowNotesOf(record);
    if (notes && (!state || flowStateOf(record, notes) === state)) yield statusOf(records, record, notes);
  }
}

async function statusOf(
  records: Pick<RecordAccess, 'read'>,
  record: StoredRecord,
  notes: FlowNotes,
): Promise<FlowStatus> {
  const { id } = record;
  const { failure, trouble, undoFrom = Number.POSITIVE_INFINITY, retries = [] } = notes;
  const isEnding = failure !== undefined || record.state === 'done';
  const names = splitStepList(await readStepNames(records, notesOf(record))).steps;
  const steps = names.map(async (name, at): Promise<StepStatus> => {
    const [step, isUndo] = [stepId(id, name), at >= undoFrom];
    const retry = retries.find((each) => each.step === name);
    const status = stepStatusOf(await records.read(step), retry);
    const isDropped = status.state === 'waiting' && (isUndo ? record.state === 'done' : isEnding);
    return { name, id: step, isUndo, ...status, ...(isDropped && { state: 'skipped', until: undefined }) };
  });
  return {
    id,
    name: record.kind,
    scope: record.scope,
    key: record.key,
    state: flowStateOf(record, notes),
    startedAt: new Date(record.createdAt),
    updatedAt: new Date(record.updatedAt),
    failure: failure && { reason: failure.reason, cancelled: failure.cancelled === true },
    error: trouble?.message,
    result: record.result ? { value: decodeValue(record.result) } : undefined,
    steps: await Promise.all(steps),
  };
}

function flowStateOf(record: StoredRecord, { failure, trouble }: FlowNotes): FlowState {
  if (record.state === 'done') return failure ? 'failed' : 'done';
  if (trouble) return trouble.state;
  if (isDue(record)) return 'due';
  return notesOf(record).vacant ? 'waiting' : 'running';
}

function stepStatusOf(
  record: StoredRecord | undefined,
  retry: Retry | undefined,
): Omit<StepStatus, 'name' | 'id' | 'isUndo'> {
  const next = retry && new Date(retry.at);
  if (!record) return { type: 'step', state: 'pending', until: next, error: retry?.error };
  const notes = stepNotesOf(record);
  const { type = 'step', until, endedAt, notApplied } = notes;
  const startedAt = new Date(record.createdAt);
  const state = stateOf(record);
  if (state === 'running') return { type, state, startedAt };
  if (state === 'unknown') return { type, state, startedAt, until: next, error: notesOf(record).error };
  if (type !== 'step' && endedAt === undefined)
    return { type, state: 'waiting', startedAt, until: until === undefined ? undefined : new Date(until) };
  const ending = stepEndingOf(notes) ?? 'done';
  const ended = { type, state: ending, startedAt, endedAt: new Date(record.updatedAt) } as const;
  return ending === 'not-applied' ? { ...ended, error: notApplied } : ended;
}

/** How a step ended, if it did not succeed. Its record is `done` either way. */
export function stepEndingOf({ skipped, notApplied, timedOut }: StepNotes): StepEnding | undefined {
  if (skipped) return 'skipped';
  if (notApplied !== undefined) return 'not-applied';
  return timedOut && 'timed-out';
}
