/** A person's decision about unknown records. */
import { invalid, messageOf, RetrysafeError } from '../base/errors.js';
import { parseExactJson } from '../base/exact-json.js';
import { isSavedRequest } from '../http/saved-request.js';
import { toResponse, toStored } from '../http/stored-response.js';
import type { OperationRecord } from '../ledger/inspect.js';
import type { Ledger } from '../ledger/ledger.js';
import { applied, notApplied, type Verdict } from '../ledger/verdicts.js';

/** So many share a commit. */
const AT_ONCE = 64;

export interface Answer {
  outcome: 'applied' | 'not-applied';
  /** JSON, for `ledger.run` to replay. */
  result?: string;
  /** For an HTTP request. Each header is a line, `Name: value`. */
  response?: { status: number; headers: string[]; body: string | Uint8Array };
}

/** A record as it was looked into. If it has been attempted again since, the decision is not about it. */
export interface Target {
  id: string;
  attemptId?: string;
}

export type Decision = Verdict & { isResponse?: true };

export interface Resolved {
  resolved: string[];
  skipped: { id: string; reason: string }[];
}

export function verdictOf({ outcome, result, response }: Answer): Decision {
  if (outcome === 'not-applied') return notApplied();
  if (response) {
    const headers = response.headers.map((line) => /^([^:]*):\s*(.*)$/s.exec(line)?.slice(1) ?? [line]);
    return { ...applied(toStored(toResponse({ ...response, headers }))), isResponse: true };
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

/** Throws unless retries of the record could be given the verdict's result, which can never be replaced. */
export function targetOf(record: OperationRecord, verdict: Decision): Target {
  if (verdict.isResponse && !isSavedRequest(record.saved))
    throw invalid(`${record.id} is no HTTP request, so give a result, not a status.`);
  if (isSavedRequest(record.saved) && 'value' in verdict) {
    explained(`${record.id} is an HTTP request, so give a status and a body`, () =>
      toResponse(verdict.value),
    );
  }
  return { id: record.id, attemptId: record.attempts.at(-1)?.attemptId };
}

export async function resolveAll(
  ledger: Ledger,
  targets: Target[],
  verdict: Verdict,
  author: { by?: string; note?: string },
): Promise<Resolved> {
  const report: Resolved = { resolved: [], skipped: [] };
  const resolve = async ({ id, attemptId }: Target): Promise<void> => {
    try {
      await ledger.resolve(id, verdict, { ...author, attemptId });
      report.resolved.push(id);
    } catch (error) {
      if (!(error instanceof RetrysafeError) || error.operationId !== id) throw error;
      report.skipped.push({ id, reason: error.message });
    }
  };
  for (let at = 0; at < targets.length; at += AT_ONCE)
    await Promise.all(targets.slice(at, at + AT_ONCE).map(resolve));
  return report;
}

export function explained<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw invalid(`${what}: ${messageOf(cause)}`, { cause });
  }
}
