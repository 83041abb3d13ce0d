/** The audit's result. `--format json` prints it as it is. */
import type { KeyLocation } from '../document/endpoint.js';
import { FAULTS, type FaultName, type ProbeResult } from '../probe/results.js';
import type { WriteShape } from '../shape.js';

export type SafetyVerdict = 'safe' | 'unsafe' | 'unverified';
export type Risk = 'high' | 'medium' | 'low';

export interface Report {
  title: string;
  /** The API that was probed, if one was. */
  probed: string | null;
  /** Why the probes cannot pass as a check: the API did not answer, or no write could be tested. */
  incomplete: string | null;
  /** `risky` counts the unverified writes whose risk is high. */
  summary: Record<SafetyVerdict | 'writes' | 'keyed' | 'risky', number>;
  /** What could not be read in the document. */
  warnings: string[];
  operations: OperationReport[];
}

export interface OperationReport {
  method: string;
  path: string;
  key: KeyLocation | null;
  /** For a write with no key: where the document speaks of one all the same. */
  undeclaredKey: string | null;
  risk: Risk;
  verdict: SafetyVerdict;
  /** Why, in a sentence. */
  reason: string;
  /** What the method and the document promise. The verdict says whether the API keeps to it. */
  retryable: 'by-default' | 'with-key' | 'no';
  shape: WriteShape;
  findings: Finding[];
  questions: Question[];
  /** In the order to adopt them. */
  defences: string[];
  probes: ProbeReport[];
}

export interface Finding {
  fault: FaultName;
  title: string;
  evidence: string;
  fix: string;
  /** The probe whose exchanges show it. */
  probe: ProbeName;
}

export interface Question {
  question: string;
  answer: 'yes' | 'no' | 'partly' | 'not needed' | 'not declared' | 'not tested';
  evidence: string;
  fix?: string;
}

export type ProbeName =
  | 'repeat'
  | 'late repeat'
  | 'new key, same body'
  | 'new timestamp'
  | 'new intent'
  | 'concurrent burst'
  | 'lost response'
  | 'changed body'
  | 'second user'
  | 'last control';

export interface ProbeReport extends ProbeResult {
  name: ProbeName;
  exchanges: ExchangeReport[];
}

export type ShownMessage = { headers: Record<string, string>; body: string };

export interface ExchangeReport {
  label: string;
  request: { method: string; url: string } & ShownMessage;
  response?: { status: number } & ShownMessage;
  /** Why there is no response. */
  error?: string;
  /** How the state had changed when it was next read. */
  effect?: string;
}

/** Both `unsafe` and `safe` need counted effects. `doubt` says why the endpoint cannot be called safe even if every probe passed. */
export function judge(
  probes: ProbeReport[],
  doubt: string | undefined,
): Pick<OperationReport, 'verdict' | 'reason' | 'findings'> {
  const byFault = new Map<FaultName, Finding>();
  for (const { name, fault, detail } of probes) {
    if (fault && !byFault.has(fault))
      byFault.set(fault, { fault, ...FAULTS[fault], evidence: detail, probe: name });
  }
  const findings = [...byFault.values()];
  if (findings.length > 0)
    return { verdict: 'unsafe', reason: findings.map(({ title }) => `${title}.`).join(' '), findings };
  const reason = probes.find(({ result }) => result === 'inconclusive')?.detail ?? doubt;
  if (reason) return { verdict: 'unverified', reason, findings };
  return { verdict: 'safe', reason: 'No probe caused a second effect.', findings };
}
