/** What a flow and its steps keep in the `front` of their records. A stored format. */
import { notesOf, type StoredRecord } from '../ledger/front.js';

export interface FlowNotes {
  /** Encoded. It is dropped when the flow ends. */
  input?: Uint8Array;
  /** The decision to undo, which is final. */
  failure?: FlowFailure;
  /** How many steps had been named when undoing began. */
  undoFrom?: number;
  /** Of the steps that have failed and are not yet settled. */
  retries?: Retry[];
  /** Why its last run could not go on by itself. */
  trouble?: Trouble;
}

export interface FlowFailure {
  reason: string;
  cancelled?: true;
  /** Of the applied steps that had no undo. It is noted when the flow ends. */
  stillApplied?: string[];
}

export interface Retry {
  step: string;
  /** How many of its attempts threw. */
  failures: number;
  /** How many pauses it has had, which sets the length of the next. */
  pauses: number;
  /** When it is next tried or checked, on the store's clock. */
  at: number;
  /** That time is for settling an attempt in doubt. Once one is settled as not applied, the next need not wait. */
  isForDoubt: boolean;
  error?: string;
}

export interface Trouble {
  /** A `paused` flow needs a deploy. A `stuck` one needs a person to look at a step. */
  state: 'paused' | 'stuck';
  message: string;
  /** How many runs in a row have ended so. */
  runs: number;
}

export interface StepNotes {
  /** Absent for an effect or a transaction. */
  type?: 'sleep' | 'wait';
  /** When a sleep ends or a wait times out, on the store's clock. */
  until?: number;
  /** When a sleep's time or a wait's event came, on the store's clock. Without this, it is still open. */
  endedAt?: number;
  /** Why it is finally not applied. The record stands in the way of any attempt that comes late. */
  notApplied?: string;
  /** It was closed because the flow was ending, and the flow's code was not told. */
  skipped?: true;
  timedOut?: true;
}

export function flowNotesOf(record: StoredRecord): FlowNotes | undefined {
  return notesOf(record).front?.flow as FlowNotes | undefined;
}

export function stepNotesOf(record: StoredRecord): StepNotes {
  return (notesOf(record).front?.step ?? {}) as StepNotes;
}

/**
 * When the code is given an outcome while another of its calls is open, this and the step's name are added to the
 * flow's list of steps. Only the run that holds the flow can write that list, so no other can change the order.
 */
export const DELIVERED = 'retrysafe:delivered:';

/** Splits a flow's list into the names of its steps, and those of the outcomes whose order matters. */
export function splitStepList(list: Iterable<string>): { steps: string[]; delivered: string[] } {
  const [steps, delivered]: [string[], string[]] = [[], []];
  for (const entry of list) {
    if (entry.startsWith(DELIVERED)) delivered.push(entry.slice(DELIVERED.length));
    else steps.push(entry);
  }
  return { steps, delivered };
}
