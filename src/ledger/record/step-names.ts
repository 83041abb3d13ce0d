/**
 * The names of an operation's steps, in the order in which they were started. A stored format.
 *
 * The newest are in the operation's own notes, which every write repeats. The others move to pages, which are written
 * once, so a step costs the same however many came before it. The list only grows, and a page is made only of names
 * that are already durable. So all attempts agree on what a page holds, and it does not matter which one writes it.
 */
import { randomUUID } from 'node:crypto';
import { RetrysafeError } from '../../base/errors.js';
import { decodeValue, encodeValue } from '../../base/value-codec.js';
import type { RecordAccess } from '../store/records.js';
import type { Insert, RecordName, StoredRecord } from '../store/store.js';
import { insertOf } from '../store/writes.js';
import { readName, stepId } from './identity.js';
import { encodeNotes, type Notes } from './notes.js';

const PAGE_SIZE = 32;
/** The step of a resumable operation under which others leave messages for it. */
export const MAILBOX = 'retrysafe:mailbox';

/** The step of a `joined` operation that exists while its transaction is lost. It must not go on meanwhile. */
export const LOST_START = 'retrysafe:lost-start';

export type StepNames = Pick<Notes, 'steps' | 'stepPages'>;

export async function readStepNames(records: Pick<RecordAccess, 'read'>, list: StepNames): Promise<string[]> {
  return namesIn(list, await readPages(records, list));
}

/** The records of an operation's steps, and after them the pages that name them. A step that was not applied has none. */
export async function readSteps(records: RecordAccess, id: string, notes: Notes): Promise<StoredRecord[]> {
  const pages = await readPages(records, notes);
  const names = new Set(namesIn(notes, pages));
  if (notes.resumable) names.add(MAILBOX);
  if (notes.joined) names.add(LOST_START);
  const steps = await Promise.all(Array.from(names, (name) => records.read(stepId(id, name))));
  return [...steps, ...pages].filter((record) => record !== undefined);
}

/** The list with `added` at its end, for the caller to write in the notes of the operation `id`. `list` must be durable. */
export async function appendSteps(
  records: RecordAccess,
  id: string,
  list: StepNames,
  added: readonly string[],
): Promise<StepNames> {
  let { steps = [], stepPages } = list;
  if (stepPages && added.length > 0 && steps.length >= PAGE_SIZE) {
    const { series, count } = stepPages;
    const full = Math.floor(steps.length / PAGE_SIZE);
    const pages = Array.from({ length: full }, (_, at) => steps.slice(at * PAGE_SIZE, (at + 1) * PAGE_SIZE));
    await Promise.all(pages.map((names, at) => writePage(records, pageName(series, count + at), id, names)));
    steps = steps.slice(full * PAGE_SIZE);
    stepPages = { series, count: count + full };
  }
  steps = [...steps, ...added];
  // The series is random, so that an operation which uses the same key later has pages of its own.
  if (steps.length >= PAGE_SIZE) stepPages ??= { series: randomUUID(), count: 0 };
  return { steps, stepPages };
}

/** These include any that were written just before a crash, and that the notes do not count yet. */
function readPages(
  records: Pick<RecordAccess, 'read'>,
  { steps = [], stepPages }: StepNames,
): Promise<(StoredRecord | undefined)[]> {
  if (!stepPages) return Promise.resolve([]);
  const length = stepPages.count + Math.floor(steps.length / PAGE_SIZE);
  return Promise.all(Array.from({ length }, (_, at) => records.read(pageName(stepPages.series, at).id)));
}

/** A page is missing only if a sweep has already removed its steps. */
function namesIn({ steps = [], stepPages }: StepNames, pages: (StoredRecord | undefined)[]): string[] {
  const counted = pages.slice(0, stepPages?.count);
  return [
    ...counted.flatMap((page) => (page?.result ? (decodeValue(page.result) as string[]) : [])),
    ...steps,
  ];
}

/** Inserts a step that is done from the start. It has no window of its own, and goes when its parent does. */
export function doneStep(name: RecordName, notes: Omit<Notes, 'window'>, result: Uint8Array | null): Insert {
  return insertOf(name, {
    state: 'done',
    notes: encodeNotes({ window: null, ...notes }),
    result,
    dueInMs: null,
  });
}

async function writePage(
  records: RecordAccess,
  name: RecordName,
  parent: string,
  names: string[],
): Promise<void> {
  if (await records.put(doneStep(name, { parent }, encodeValue(names)))) return;
  throw new RetrysafeError('IN_PROGRESS', 'Another attempt is writing its steps.', { operationId: parent });
}

function pageName(series: string, position: number): RecordName {
  return readName({ kind: 'retrysafe:steps', scope: series, key: String(position) });
}
