import type { ClientFinding, ClientReport } from '../../audit/client-audit.js';
import { counted } from '../../audit/report/wording.js';
import { table } from '../terminal.js';

export function renderClientReport(report: ClientReport): string {
  const { requests, calls, amplification, mostAttempts, faults, acceptedTwice, unjudged } = report;
  const finding = (name: string, { count, examples }: ClientFinding, fix: string): string[][] => [
    [name, count === 0 ? '0' : `${count}. ${fix}`],
    ...examples.map((example) => ['', example]),
  ];
  const inflicted = Object.entries(faults).map(([type, count]) => `${count} ${type}`);
  return table([
    ['Faults', inflicted.join(', ') || 'none'],
    [
      'Amplification',
      `${amplification}: ${counted(requests, 'request')} for ${counted(calls, 'call')}, at most ${mostAttempts} for one`,
    ],
    ...finding('Writes resent with no key', report.resentWithoutKey, 'Send a key, or do not retry.'),
    ...finding(
      'Writes resent with a changed key',
      report.resentWithChangedKey,
      'Make the key outside the retry loop.',
    ),
    ...(acceptedTwice > 0 ? [['Of these, accepted twice', String(acceptedTwice)]] : []),
    ...finding('Retry-After ignored', report.retryAfterIgnored, 'Wait at least as long as it says.'),
    ...(unjudged > 0 ? [['Not judged', `${counted(unjudged, 'request')} beyond the limit`]] : []),
  ]);
}

export function hasMisbehaved({
  resentWithoutKey,
  resentWithChangedKey,
  retryAfterIgnored,
}: ClientReport): boolean {
  return resentWithoutKey.count + resentWithChangedKey.count + retryAfterIgnored.count > 0;
}
