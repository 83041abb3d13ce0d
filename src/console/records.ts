/** What people are shown of a record. */
import { isSavedRequest } from '../http/saved-request.js';
import type { Resolution } from '../ledger/history.js';
import type { OperationRecord } from '../ledger/inspect.js';
import type { Ledger } from '../ledger/ledger.js';
import { noRecord } from './find.js';

/** A record without its saved data and its result, which may hold secrets. */
export interface RecordView extends Omit<OperationRecord, 'saved' | 'result'> {
  /** Of an HTTP request: its method and path. */
  request?: string;
  /** Of a transfer or an order: what each signed form of it is called. */
  hashes?: string[];
}

export interface RecordDetail extends RecordView {
  /** Which of `saved` and `result` there are, to be asked for. */
  bodies: ('saved' | 'result')[];
  saved?: unknown;
  result?: unknown;
  history: Resolution[];
}

/** What is left of an operation that a person resolved, once its record has gone. */
export interface GoneRecord extends Pick<RecordDetail, 'id' | 'kind' | 'scope' | 'key' | 'history'> {
  state: 'removed';
}

export function viewOf({ saved, result: _hidden, ...record }: OperationRecord): RecordView {
  const { signed } = Object(saved) as { signed?: { hash?: unknown }[] };
  return {
    ...record,
    request: isSavedRequest(saved) ? `${saved.method} ${saved.path}` : undefined,
    hashes: Array.isArray(signed)
      ? signed.map((each) => each?.hash).filter((hash) => typeof hash === 'string')
      : undefined,
  };
}

export async function showRecord(
  ledger: Ledger,
  id: string,
  { archived, bodies }: { archived?: boolean; bodies?: boolean },
): Promise<RecordDetail | GoneRecord> {
  const [record, history] = await Promise.all([ledger.get(id, { archived }), ledger.history(id)]);
  const last = history.at(-1);
  if (!record && last)
    return { id, kind: last.kind, scope: last.scope, key: last.key, state: 'removed', history };
  if (!record) throw noRecord(id);
  const view = viewOf(record);
  const saved = view.request ? undefined : record.saved;
  return {
    ...view,
    bodies: [
      ...(saved === undefined ? [] : ['saved' as const]),
      ...(record.result ? ['result' as const] : []),
    ],
    ...(bodies && { saved, result: record.result?.value }),
    history,
  };
}
