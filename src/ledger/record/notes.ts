import { decodeValue, encodeValue } from '../../base/value-codec.js';

/** An attempt that nobody has proved not applied. */
export interface Doubt {
  attemptId: string;
  startedAt: number;
}

/** One write to a record, which the store applied between the times `from` and `to`. */
export interface Version {
  token: string;
  revision: number;
  from: number;
  to: number;
  /** Other versions that healing set aside in favour of this one, although they may have been written after it. */
  rivals?: Version[] | undefined;
}

export type FrontNotes = Record<string, unknown>;

/** What the ledger writes down about an operation, besides its state and result. A stored format. */
export interface Notes {
  /** In milliseconds; null for forever. Kept here so that whoever settles the record need not know its kind. */
  window: number | null;
  /** Kept here, so that an instance which was not told to archive does not delete the record. */
  archive?: true;
  /** When the attempt that holds the token began, unless that was at the record's creation. */
  startedAt?: number;
  /** Attempts in doubt, other than the one that holds the token. */
  doubts?: Doubt[];
  /** More attempts are in doubt than `doubts` has room for. Only a person can say not applied for those. */
  moreDoubts?: true;
  /** The token is not that of an attempt in doubt: its attempt was not applied, or the record was settled. */
  vacant?: true;
  /** What the user's effect last passed to `op.save`. */
  saved?: unknown;
  /** What the front that made the record keeps about it, under a name of its own, such as `http`. */
  front?: FrontNotes;
  /** Names of the steps that were started, except for those that have moved to pages. */
  steps?: string[];
  stepPages?: { series: string; count: number };
  /** It acts only in its steps, and any process goes on with it. So it is never in doubt itself. */
  resumable?: true;
  /** Its effect has been seen, and waits only to become final. So it is not in doubt, even if nobody follows it. */
  provisional?: true;
  /**
   * Its effect has landed or still can, so nobody may call it not applied. `reason` completes "Operation X ...", and
   * says what to do instead. With `until`, in epoch milliseconds, that holds only until then.
   */
  live?: { reason: string; until?: number };
  /** A resumable operation that was stored in a transaction of the user's, and so is lost if that is. */
  joined?: true;
  /** It was done once, and has been made unfinished again. */
  reopened?: true;
  /** Of a step: the operation that it belongs to. */
  parent?: string;
  /** Why the outcome is or was unknown. */
  error?: string;
  settled?: { by: 'check' | 'operator' };
  /** The lost write that this content comes from, and the revision as which it was restored. */
  healed?: Version & { as: number };
}

/** The window of a record that names none, which saves most records 5% of their size. It must stay 30 days. */
const UNWRITTEN_WINDOW_MS = 2_592_000_000;

export function notesOf(record: { notes: Uint8Array }): Notes {
  return { window: UNWRITTEN_WINDOW_MS, ...(decodeValue(record.notes) as Partial<Notes>) };
}

export function encodeNotes(notes: Notes): Uint8Array {
  return encodeValue(notes.window === UNWRITTEN_WINDOW_MS ? { ...notes, window: undefined } : notes);
}
