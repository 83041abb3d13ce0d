/** A person's decision about unknown records. */

import { chunksOf } from '../base/chunks.js';
import { explained, hasCode, invalid, messageOf, RetrysafeError } from '../base/errors.js';
import { parseExactJson } from '../base/json.js';
import { applied, notApplied, type Verdict } from '../base/verdicts.js';
import { requestOf } from '../http/request-summary.js';
import { toStored } from '../http/stored-response.js';
import type { Ledger, OperationRecord, Resolution } from '../ledger/front.js';
import { givenResponse } from './given-response.js';
import { authorOf } from './records.js';

/** This many records are read or resolved concurrently, so that they share round trips. */
const AT_ONCE = 64;
/** The errors with which the ledger says that it changed nothing. */
const REFUSALS = ['NOT_FOUND', 'IN_PROGRESS', 'ALREADY_DONE'] as const;

export interface OperatorAnswer {
  outcome: 'applied' | 'not-applied';
  /** JSON, for `ledger.run` to replay. */
  result?: string;
  /** For an HTTP request. Each header is a line, `Name: value`. */
  response?: { status: number; headers: string[]; body: string | Uint8Array };
}

/** A record, with the attempt that the operator looked into. If it has been settled or attempted again since, it is skipped. */
export interface ResolveTarget {
  id: string;
  /** Null for a record that showed no attempt in doubt. Absent for the record as it is now. */
  attemptId?: string | null;
}

export type OperatorVerdict = Verdict & { isResponse?: true };

export interface ResolveReport {
  resolved: string[];
  skipped: { id: string; reason: string }[];
}

export function verdictOf({ outcome, result, response }: OperatorAnswer): OperatorVerdict {
  if (outcome === 'not-applied') return notApplied();
  if (response) {
    const headers = response.headers.map((line) => /^([^:]*):\s*(.*)$/s.exec(line)?.slice(1) ?? [line]);
    return { ...applied(toStored(givenResponse({ ...response, headers }))), isResponse: true };
  }
  return result === undefined
    ? { outcome }
    : applied(explained('The result is not usable JSON', () => parseExactJson(result)));
}

export function consequenceOf(verdict: Verdict): string {
  if (verdict.outcome !== 'applied')
    return 'The next retry runs the effect. If it did happen, or still can, it will happen twice.';
  const answer = 'value' in verdict ? 'get the given result' : 'are told that no result is kept';
  return `The effect will not run again, and retries ${answer}. If it did not happen, it never will.`;
}

/** Throws if the verdict's result is of the wrong form for this record. Once recorded, a result cannot be corrected. */
export function assertFits(record: OperationRecord, verdict: OperatorVerdict): void {
  if (verdict.isResponse && !requestOf(record))
    throw invalid(`${record.id} is no HTTP request, so give a result, not a status.`);
  if (requestOf(record) && 'value' in verdict) {
    explained(`${record.id} is an HTTP request, so give a status and a body`, () =>
      givenResponse(verdict.value),
    );
  }
}

export function targetOf({ id, attempts }: OperationRecord): ResolveTarget {
  return { id, attemptId: attempts.at(-1)?.attemptId ?? null };
}

/** Reads the targets again, and sets aside those that are no longer as the operator saw them. */
export async function review(
  ledger: Ledger,
  targets: ResolveTarget[],
): Promise<{ records: OperationRecord[]; skipped: ResolveReport['skipped'] }> {
  const records: OperationRecord[] = [];
  const skipped: ResolveReport['skipped'] = [];
  await inChunks(targets, async (target) => {
    const record = await ledger.get(target.id);
    if (isAsSeen(record, target)) records.push(record);
    else
      skipped.push({
        id: target.id,
        reason: whatChanged(target.id, record, await ledger.history(target.id)),
      });
  });
  return { records, skipped };
}

/** `again` says that this decision was sent before and got no answer, so a record that already has it counts as resolved. */
export async function resolveAll(
  ledger: Ledger,
  targets: ResolveTarget[],
  verdict: Verdict,
  { by, note, again }: { by?: string; note?: string; again?: boolean },
): Promise<ResolveReport> {
  const report: ResolveReport = { resolved: [], skipped: [] };
  await inChunks(targets, async (target) => {
    const { id, attemptId } = target;
    try {
      // The ledger cannot be asked to expect no attempt, so that is checked here.
      if (attemptId === null && !isAsSeen(await ledger.get(id), target))
        throw new RetrysafeError('IN_PROGRESS', `Operation ${id} has changed meanwhile.`);
      await ledger.resolve(id, verdict, { by, note, attemptId: attemptId ?? undefined });
      report.resolved.push(id);
    } catch (error) {
      if (!REFUSALS.some((code) => hasCode(error, code))) throw error;
      const [record, history] = await Promise.all([ledger.get(id), ledger.history(id)]);
      const last = history.at(-1);
      const isOurs = again && last?.outcome === verdict.outcome && last.by === by && last.note === note;
      if (isAsSeen(record, target)) report.skipped.push({ id, reason: messageOf(error) });
      else if (isOurs) report.resolved.push(id);
      else report.skipped.push({ id, reason: whatChanged(id, record, history) });
    }
  });
  return report;
}

function isAsSeen(
  record: OperationRecord | undefined,
  { attemptId }: ResolveTarget,
): record is OperationRecord {
  return record?.state === 'unknown' && (attemptId === undefined || attemptId === targetOf(record).attemptId);
}

/** Says who decided what, or what else became of the record. */
function whatChanged(id: string, record: OperationRecord | undefined, history: Resolution[]): string {
  const last = history.at(-1);
  const key = record?.key ?? last?.key;
  const name = key === undefined ? `Operation ${id}` : `"${key}"`;
  if (last && (!record || record.settled?.by === 'operator'))
    return `${name} was already ${describeDecision(last)}.`;
  const earlier = last ? ` Before that, it was ${describeDecision(last)}.` : '';
  if (!record)
    return `${name} has no record. A check or a late answer may have shown that it was not applied.`;
  if (record.state === 'running')
    return `${name} has an attempt that is alive. Wait for it to end.${earlier}`;
  if (record.state === 'unknown') return `${name} has been attempted again. Look at it again.${earlier}`;
  return `${name} is already done: ${record.settled ? 'a check found it applied' : 'an attempt finished'}.${earlier}`;
}

function describeDecision(decision: Resolution): string {
  const { outcome, at, note } = decision;
  const what = outcome === 'forgotten' ? outcome : `resolved as ${outcome.replace('-', ' ')}`;
  return `${what} by ${authorOf(decision)} at ${at.toISOString()}${note ? ` (${note})` : ''}`;
}

async function inChunks<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  for (const chunk of chunksOf(items, AT_ONCE)) await Promise.all(chunk.map(work));
}
