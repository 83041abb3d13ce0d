/** Who discarded a held message, and why. It is a document in the ledger, kept forever, with no body. A stored format. */
import { randomUUID } from 'node:crypto';
import { hasCode } from '../base/errors.js';
import { faultInName, type Ledger, listDocuments, readDocument, rewriteDocument } from '../ledger/front.js';

const KIND = 'retrysafe:discards';

export interface Discard {
  /** The message's id, box, name and key, as they were listed. */
  id: string;
  box: string;
  name: string;
  key: string | undefined;
  by: string;
  reason: string;
  at: Date;
}

/** A message that is delivered again may be parked and discarded again, so each has a list. */
type DiscardEntry = Discard & { entryId: string };

/** The discard is written down before `remove` runs, so that no crash leaves a loss without its author. */
export async function withDiscard(
  ledger: Ledger,
  discard: Discard,
  remove: () => Promise<void>,
): Promise<void> {
  const entryId = randomUUID();
  const rewrite = (change: (entries?: DiscardEntry[]) => DiscardEntry[]): Promise<DiscardEntry[]> =>
    ledger.use(({ records }) => rewriteDocument(records, { kind: KIND, key: discard.id }, change));
  await rewrite((entries = []) => [...entries, { ...discard, entryId }]);
  try {
    await remove();
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND'))
      await rewrite((entries = []) => entries.filter((each) => each.entryId !== entryId));
    throw error;
  }
}

export async function lastDiscardOf(ledger: Ledger, id: string): Promise<Discard | undefined> {
  if (faultInName(id)) return undefined;
  return (
    await ledger.use(({ records }) => readDocument<DiscardEntry[]>(records, { kind: KIND, key: id }))
  )?.at(-1);
}

/** Newest first. It reads the whole store. */
export async function listDiscards(ledger: Ledger): Promise<Discard[]> {
  const documents = await ledger.use(({ records }) => listDocuments<DiscardEntry[]>(records, KIND));
  const discards = [...documents.values()].flat().map(({ entryId: _entryId, ...discard }) => discard);
  return discards.sort((a, b) => b.at.getTime() - a.at.getTime());
}
