import { decodeValue, encodeValue } from '../base/value-codec.js';
import type { StoredRecord } from './store.js';

/** An attempt that nobody has proved not applied. */
export interface Doubt {
  attemptId: string;
  startedAt: number;
}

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
  /** The token belongs to no attempt that could have been applied. */
  vacant?: true;
  saved?: unknown;
  /** Names of the steps that were started. */
  steps?: string[];
  /** Of a step: the operation that it belongs to. */
  parent?: string;
  /** Why the outcome is or was unknown. */
  error?: string;
  settled?: { by: 'check' | 'operator' };
}

const MAX_DOUBTS = 32;
/** Most records have this one, and are a twentieth smaller for leaving it out. It stays 30 days, whatever the default. */
const UNWRITTEN_WINDOW_MS = 2_592_000_000;

export function notesOf(record: { notes: Uint8Array }): Notes {
  return { window: UNWRITTEN_WINDOW_MS, ...(decodeValue(record.notes) as Partial<Notes>) };
}

export function encodeNotes(notes: Notes): Uint8Array {
  return encodeValue(notes.window === UNWRITTEN_WINDOW_MS ? { ...notes, window: undefined } : notes);
}

let lastPlain: { notes: Notes; bytes: Uint8Array } | undefined;

/** The same for the notes of a new claim, most of which are just like the last one's. */
export function encodeFirstNotes(notes: Pick<Notes, 'window' | 'archive' | 'saved' | 'parent'>): Uint8Array {
  if (notes.saved !== undefined || notes.parent !== undefined) return encodeNotes(notes);
  if (lastPlain?.notes.window !== notes.window || lastPlain.notes.archive !== notes.archive) {
    lastPlain = { notes, bytes: encodeNotes(notes) };
  }
  return lastPlain.bytes;
}

/** Every attempt that may have been applied, oldest first. */
export function doubtsOf(record: StoredRecord, notes: Notes = notesOf(record)): Doubt[] {
  const earlier = notes.doubts ?? [];
  if (notes.vacant) return earlier;
  return [...earlier, { attemptId: record.token, startedAt: notes.startedAt ?? record.createdAt }];
}

/** The notes for whoever replaces the token of `record`: its attempt joins the earlier ones. */
export function inheritNotes(record: StoredRecord): Notes {
  const notes = notesOf(record);
  const doubts = doubtsOf(record, notes);
  return {
    ...notes,
    doubts: doubts.slice(-MAX_DOUBTS),
    moreDoubts: doubts.length > MAX_DOUBTS ? true : notes.moreDoubts,
    startedAt: undefined,
    vacant: true,
  };
}
