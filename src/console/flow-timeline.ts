/** What people are shown of a flow. It holds no input, result or payload, which may be secret. */
import type { FlowNotes, StepNotes } from '../flows/notes.js';
import {
  type FlowStatus,
  readFlowStatus,
  type StepEnding,
  type StepStatus,
  stepEndingOf,
} from '../flows/status.js';
import type { Ledger, OperationRecord } from '../ledger/front.js';

export interface FlowTimeline extends Pick<FlowStatus, 'state' | 'failure' | 'error' | 'steps'> {
  /** What keeps it from ending, as phrases that follow "waits for". Empty once it has ended. */
  waitsFor: string[];
}

/** Undefined unless the record is that of a flow. */
export async function timelineOf(
  ledger: Ledger,
  record: OperationRecord,
  archived = false,
): Promise<FlowTimeline | undefined> {
  if (!record.front?.flow) return undefined;
  const status = await ledger.use(({ records }) =>
    readFlowStatus(archived ? records.archive : records, record.id),
  );
  if (!status) return undefined;
  const { state, failure, error, steps } = status;
  return { state, failure, error, steps, waitsFor: waitsOf(status) };
}

export type Ending = 'failed' | StepEnding;

/** How a flow or a step ended, if its record is `done` although it did not succeed. */
export function endingOf({ state, front }: OperationRecord): Ending | undefined {
  if (state !== 'done') return undefined;
  const { flow, step = {} } = (front ?? {}) as { flow?: FlowNotes; step?: StepNotes };
  return flow?.failure ? 'failed' : stepEndingOf(step);
}

/** What retries get from those done records of a flow that stand for no applied effect. Undefined for any other. */
export function answerOfFlowPart(record: OperationRecord): string | undefined {
  const wait = (record.front?.step as StepNotes | undefined)?.type;
  if (wait) return `The same ${wait}, when its flow is replayed.`;
  const ending = endingOf(record);
  if (ending === 'failed') return 'FLOW_FAILED. To try again, use a new key.';
  return ending && 'No run: the step was not applied, and that is final.';
}

export function waitsOf({ name, state, steps }: FlowStatus): string[] {
  if (state === 'done' || state === 'failed') return [];
  if (state === 'due') return [`a process that has opened the flow "${name}"`];
  if (state === 'paused') return ['a deploy that fixes its code'];
  const waits = steps.flatMap((step) => waitOf(step) ?? []);
  return state === 'stuck' ? ['a person', ...waits] : waits;
}

function waitOf({ name, type, state, until }: StepStatus): string | undefined {
  const at = until?.toISOString();
  if (state === 'running') return `the step "${name}" to end`;
  if (state === 'unknown') return `the outcome of the step "${name}"`;
  if (state === 'pending') return at && `another attempt of the step "${name}", at ${at}`;
  if (state !== 'waiting') return undefined;
  if (type === 'sleep') return `the end of the sleep "${name}", at ${at}`;
  return `the event "${name}"${at ? `, until ${at}` : ''}`;
}
