import { sleep } from '../../base/clock.js';
import { publish } from '../../base/events.js';
import { callback, readOptions } from '../../base/options.js';
import type { Engine } from '../engine.js';
import { notesOf } from '../record/notes.js';
import { readSteps } from '../record/step-names.js';
import type { RecordAccess } from '../store/records.js';
import type { ExpiredRecord, StoredRecord } from '../store/store.js';
import { settleApplied } from './settle.js';

/** Small, since claims share each commit with these removals. */
const BATCH_SIZE = 64;
/** After each batch the sweep pauses for this multiple of the batch's time, so that it yields to claims on a busy store. */
const REST_FACTOR = 2;

export interface SweepReport {
  /** Operations deleted or archived, not counting their steps. */
  removed: number;
}

export interface SweepOptions {
  /** Called after each batch, with the count so far. */
  onProgress?: (report: SweepReport) => void;
}

/** Removes the done records whose window has ended. */
export async function sweep(engine: Engine, options: SweepOptions = {}): Promise<SweepReport> {
  const { onProgress } = readOptions('sweep', options, {
    onProgress: callback<SweepOptions['onProgress']>(),
  });
  const { records, settings, clock } = engine;
  let removed = 0;
  while (!engine.closing) {
    const startedAt = clock.now();
    const expired = await records.expired(BATCH_SIZE);
    const fates = await Promise.all(expired.map((record) => retire(records, record, settings.archive)));
    removed += fates.filter((fate) => fate === 'removed').length;
    onProgress?.({ removed });
    // If another instance removed this whole batch first, it is sweeping too, and we leave the rest to it.
    if (expired.length < BATCH_SIZE || fates.every((fate) => fate === 'lost')) break;
    await sleep(clock, REST_FACTOR * (clock.now() - startedAt));
  }
  if (removed > 0) publish({ source: 'ledger', type: 'swept', removed });
  return { removed };
}

/** Removes an expired record with its steps. While a step is unsettled, it starts the window again instead. */
export async function retire(
  records: RecordAccess,
  record: ExpiredRecord,
  archiveAll?: boolean,
): Promise<'removed' | 'kept' | 'lost'> {
  const archive = archiveAll ?? notesOf(record).archive;
  const steps = await readDescendants(records, record);
  if (steps.length > 0) {
    // If the record was removed and its key used again meanwhile, these steps belong to the new operation.
    const current = await records.read(record.id);
    if (current?.token !== record.token) return 'lost';
    if (steps.some((step) => step.state !== 'done')) {
      return (await settleApplied(records, current, current.result)) ? 'kept' : 'lost';
    }
    // Deepest first, so that a crash leaves no step that its parent cannot find.
    for (const step of steps) await records.remove(step, archive);
  }
  return (await records.remove(record, archive)) ? 'removed' : 'lost';
}

/** The records of its steps, and of theirs, deepest first. */
export async function readDescendants(records: RecordAccess, record: ExpiredRecord): Promise<StoredRecord[]> {
  const notes = notesOf(record);
  if (!notes.steps) return [];
  const steps = await readSteps(records, record.id, notes);
  const nested = await Promise.all(steps.map((step) => readDescendants(records, step)));
  return [...nested.flat(), ...steps];
}
