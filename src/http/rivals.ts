/** Keeps a request to one record, although instances with other settings give it other names. */
import { type Engine, isDue, lockName, type RecordAccess, type StoredRecord } from '../ledger/front.js';
import type { KeyedRequest } from './keyed-request.js';
import { mayCollide } from './naming.js';
import type { NamingMemory } from './naming-memory.js';

export interface ChosenName {
  /** The request under the first of its names that has a record, or else under its own. */
  named: KeyedRequest;
  /**
   * Whether another instance has claimed the request under another name meanwhile. Ask once our claim is won, and pass
   * the transaction if the claim is in one.
   */
  isContested: (transaction?: RecordAccess) => Promise<boolean>;
}

export async function chooseName(
  engine: Engine,
  namings: NamingMemory,
  request: KeyedRequest,
): Promise<ChosenName> {
  const isRequestIn = (record: StoredRecord | undefined, named: KeyedRequest): boolean =>
    isLive(record) && (!mayCollide(named.rules, request.rules) || named.isSameRequest(record));
  const recordedAmong = async (names: KeyedRequest[]): Promise<KeyedRequest[]> => {
    const records = await Promise.all(names.map(({ name }) => engine.records.peek(name.id)));
    return names.filter((named, at) => isRequestIn(records[at], named));
  };

  const others = await namings.otherNamesOf(engine, request);
  const recorded = others.names.length > 0 ? await recordedAmong([request, ...others.names]) : [];
  const named = recorded[0] ?? request;

  async function isContested(transaction?: RecordAccess): Promise<boolean> {
    let { names } = others;
    // If our claim was slow, even the other instance's naming may be new to us.
    if (engine.clock.now() >= others.completeUntil)
      names = transaction
        ? await namings.otherNamesWithin(transaction, request)
        : (await namings.otherNamesOf(engine, request)).names;
    if (names.length === 0) return false;
    const seen = new Set([named, ...recorded].map(({ name }) => name.id));
    const rivals = [request, ...names].filter(({ name }) => !seen.has(name.id));
    if (!transaction) return (await recordedAmong(rivals)).length > 0;
    // A claim in a transaction is hidden until it commits, so a read is not enough for either side.
    for (const rival of rivals) {
      const found = await lockName(transaction, rival.name);
      if (found === undefined || (found !== true && isRequestIn(found, rival))) return true;
    }
    return false;
  }

  return { named, isContested };
}

export function isLive(record: StoredRecord | undefined): record is StoredRecord {
  return record !== undefined && !(record.state === 'done' && isDue(record));
}
