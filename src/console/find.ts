import { RetrysafeError } from '../base/errors.js';
import type { OperationRecord, RecordFilter } from '../ledger/inspect.js';
import type { Ledger } from '../ledger/ledger.js';

export interface Filter extends RecordFilter {
  /** First claimed at least this many milliseconds ago. */
  olderThan?: number;
}

export async function* findRecords(ledger: Ledger, filter: Filter): AsyncGenerator<OperationRecord> {
  const { state, kind, scope, key, archived, olderThan } = filter;
  const before = olderThan === undefined ? Number.POSITIVE_INFINITY : Date.now() - olderThan;
  for await (const record of ledger.list({ state, kind, scope, key, archived })) {
    if (record.createdAt.getTime() <= before) yield record;
  }
}

export async function recordOf(ledger: Ledger, id: string): Promise<OperationRecord> {
  const record = await ledger.get(id);
  if (!record) throw noRecord(id);
  return record;
}

export function noRecord(id: string): RetrysafeError {
  return new RetrysafeError('NOT_FOUND', `Operation ${id} has no record.`);
}
