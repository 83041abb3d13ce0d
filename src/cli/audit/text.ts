import { nameOf } from '../../audit/document/endpoint.js';
import type { OperationReport, Report } from '../../audit/report/report.js';
import {
  describeRetry,
  describeRisk,
  describeSummary,
  describeUndeclaredKey,
  HOW_TO_PROBE,
  NO_SECOND_USER,
} from '../../audit/report/wording.js';
import { worstFirst } from '../../audit/risk.js';
import { printable, table } from '../terminal.js';

/** The report for a terminal. A single write is always explained in full. */
export function renderText(report: Report, explain: boolean): string {
  const operations = worstFirst(report.operations);
  const rows = operations.map((each) => [
    nameOf(each),
    each.risk === 'high' ? 'HIGH' : each.risk,
    each.verdict,
    describeRetry(each),
    each.shape.replace('-', ' '),
  ]);
  const full = explain || operations.length === 1;
  const details = operations.map((operation) => {
    const lines = [
      ...(report.probed ? outcomeLines(operation, full) : []),
      ...(full ? checklist(operation) : []),
    ];
    return lines.length === 0
      ? ''
      : [nameOf(operation), ...lines.map((line) => `  ${line}`)].map(printable).join('\n');
  });
  const closing = [
    describeSummary(report),
    describeUndeclaredKey(report),
    !report.probed && HOW_TO_PROBE,
    !full && '--explain answers the seven questions for each.',
  ];
  return [
    describeRisk(report),
    table([['WRITE', 'RISK', 'VERDICT', 'RETRYABLE', 'LOOKS LIKE'], ...rows]),
    ...details,
    closing.flatMap((line) => (line ? printable(line) : [])).join('\n'),
  ]
    .filter(Boolean)
    .join('\n\n');
}

function outcomeLines({ verdict, reason, findings, probes }: OperationReport, full: boolean): string[] {
  const notable = probes.filter(
    ({ result, detail }) => full || result === 'warning' || detail === NO_SECOND_USER,
  );
  return [
    ...findings.flatMap(({ title, evidence, fix }) => [
      `unsafe: ${title}.`,
      `  ${evidence}`,
      `  Fix: ${fix}`,
    ]),
    ...(verdict === 'unverified' ? [`unverified: ${reason}`] : []),
    ...notable.map(({ name, result, detail }) => `${result}, ${name}: ${detail}`),
  ];
}

function checklist({ questions, defences, verdict }: OperationReport): string[] {
  const answers = questions.flatMap(({ question, answer, evidence, fix }, at) => [
    `${at + 1}. ${question} ${answer.toUpperCase()}`,
    ...[...evidence.split('\n'), ...(fix ? [`Fix: ${fix}`] : [])].map((line) => `   ${line}`),
  ]);
  return verdict === 'safe'
    ? answers
    : [...answers, 'Adopt, in order:', ...defences.map((step) => ` - ${step}`)];
}
