/** What people are shown of a record. */

import { RetrysafeError } from '../base/errors.js';
import { requestOf, statusOf } from '../http/request-summary.js';
import type { Ledger, OperationRecord, Resolution } from '../ledger/front.js';
import { answerOfFlowPart, type Ending, endingOf, type FlowTimeline, timelineOf } from './flow-timeline.js';
import { readable } from './readable.js';

/** A record without its saved data and its result, which may hold secrets. */
export interface RecordView extends Omit<OperationRecord, 'saved' | 'front' | 'result'> {
  /** Of an HTTP request: its method and path. */
  request?: string;
  /** The status that it replays, or that it failed with. */
  status?: number;
  /** Of a transfer or an order: the hash of each signed version of it. */
  hashes?: string[];
  /** Of a flow or a step that is `done` and did not succeed. Lists show it in place of the state. */
  ending?: Ending;
  archived?: true;
}

export interface RecordDetail extends RecordView {
  /** Which of `saved` and `result` the record has. Their values are sent only on request. */
  bodies: ('saved' | 'result')[];
  saved?: unknown;
  result?: unknown;
  /** The same two, decoded and laid out. */
  texts?: { saved?: string; result?: string };
  /** A person's name, or what else settled it, if its own attempt did not. */
  settledBy?: string;
  /** What a call with its key gets now, as a sentence. */
  retriesGet: string;
  history: Resolution[];
  flow?: FlowTimeline;
}

/** What is left of an operation that a person resolved or forgot, once its record has gone. */
export interface GoneRecord
  extends Pick<RecordDetail, 'id' | 'kind' | 'scope' | 'key' | 'history' | 'settledBy' | 'retriesGet'> {
  state: 'removed';
}

const RUNS_AGAIN = 'A new run of the effect';

export function viewOf(whole: OperationRecord): RecordView {
  const { saved, front, result: _hidden, ...record } = whole;
  const request = requestOf({ front, saved });
  const { signed } = Object(saved) as { signed?: { hash?: unknown }[] };
  return {
    ...record,
    request: request && `${request.method} ${request.path}`,
    status: statusOf(whole),
    ending: endingOf(whole),
    hashes: Array.isArray(signed)
      ? signed.map((each) => each?.hash).filter((hash) => typeof hash === 'string')
      : undefined,
  };
}

/** Undefined if no person has decided anything about the operation. */
export function goneRecordOf(id: string, history: Resolution[]): GoneRecord | undefined {
  const last = history.at(-1);
  if (!last) return undefined;
  const { kind, scope, key, outcome } = last;
  const retriesGet = `${RUNS_AGAIN}, since ${outcome === 'applied' ? 'its window has ended' : 'the key is free'}.`;
  return { id, kind, scope, key, state: 'removed', settledBy: authorOf(last), retriesGet, history };
}

export function authorOf(decision: Resolution | undefined): string {
  return decision?.by ?? 'an unnamed operator';
}

/** With no live record, it shows the archive's, so that a link to a record outlives its window. */
export async function showRecord(
  ledger: Ledger,
  id: string,
  options: { archived?: boolean; bodies?: boolean },
): Promise<RecordDetail | GoneRecord> {
  const [live, history] = await Promise.all([
    options.archived ? undefined : ledger.get(id),
    ledger.history(id),
  ]);
  const record = live ?? (await ledger.get(id, { archived: true }));
  const last = history.at(-1);
  // The key may have been used again, and freed, since the archive's record ended.
  const isFreedSince =
    !live && !options.archived && record && last && last.outcome !== 'applied' && last.at >= record.updatedAt;
  if (!record || isFreedSince) {
    const gone = goneRecordOf(id, history);
    if (gone) return gone;
    throw new RetrysafeError('NOT_FOUND', `Operation ${id} has no record.`);
  }

  const view = viewOf(record);
  const saved = view.request && !record.front ? undefined : record.saved;
  const { result, settled } = record;
  const texts = (): RecordDetail['texts'] => ({
    saved: saved === undefined ? undefined : readable(saved),
    result: result && readable(view.request ? responseIn(result.value) : result.value),
  });
  return {
    ...view,
    archived: live ? undefined : true,
    bodies: [...(saved === undefined ? [] : ['saved' as const]), ...(result ? ['result' as const] : [])],
    ...(options.bodies && { saved, result: result?.value, texts: texts() }),
    settledBy: settled && (settled.by === 'check' ? 'a check' : deciderOf(record, history)),
    retriesGet: live ? answerToRetries(record, view) : 'Nothing from this record: it is in the archive.',
    history,
    flow: await timelineOf(ledger, record, !live),
  };
}

/** The history also covers later uses of the key, which an archived record knows nothing of. */
function deciderOf({ updatedAt }: OperationRecord, history: Resolution[]): string {
  return authorOf(history.findLast(({ at }) => at <= updatedAt));
}

/** Leaves out what is kept beside a response for our own use. */
function responseIn(stored: unknown): unknown {
  const { status, headers, body } = Object(stored) as Record<string, unknown>;
  return status === undefined ? stored : { status, headers, body };
}

function answerToRetries(record: OperationRecord, { request, status }: RecordView): string {
  const { state, attempts, result, expiresAt } = record;
  if (state === 'running')
    return request ? '409, until the attempt ends.' : 'No second run while this one goes on.';
  if (state === 'unknown') {
    if (attempts.length === 0) return 'A run that goes on from the finished steps.';
    return 'An unknown outcome. The effect runs again only if a check allows it, or it is declared repeatable.';
  }
  if (expiresAt && expiresAt.getTime() <= Date.now()) return `${RUNS_AGAIN}, since its window has ended.`;
  const ofFlow = answerOfFlowPart(record);
  if (ofFlow) return ofFlow;
  if (result) return request ? `The stored response, a ${status}.` : 'The stored result.';
  return `${request ? '410 result-not-kept' : 'RESULT_NOT_KEPT'}: it was applied, and no result is kept.`;
}
