/** Which writes to look at first. Without probes this is a guess from names, and never a verdict. */
import type { OperationReport, Risk } from './report/report.js';

type Assessed = Pick<OperationReport, 'verdict' | 'shape' | 'key' | 'retryable'>;

export function riskOf(write: Assessed): Risk {
  if (write.verdict !== 'unverified') return write.verdict === 'unsafe' ? 'high' : 'low';
  if (addsWithoutKey(write)) return 'high';
  return write.retryable === 'no' && write.shape !== 'lookup' ? 'medium' : 'low';
}

/** Whether it looks like an insert or an increment, and has no key. */
export function addsWithoutKey({ shape, key }: Assessed): boolean {
  return !key && (shape === 'insert' || shape === 'increment');
}

const VERDICTS = ['unsafe', 'unverified', 'safe'];
const RISKS = ['high', 'medium', 'low'];

/** By verdict, then by risk, with lookups last. */
export function worstFirst(operations: OperationReport[]): OperationReport[] {
  return operations.toSorted(
    (a, b) =>
      VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) ||
      RISKS.indexOf(a.risk) - RISKS.indexOf(b.risk) ||
      Number(a.shape === 'lookup') - Number(b.shape === 'lookup'),
  );
}
