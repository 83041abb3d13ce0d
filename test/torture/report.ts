import { groupBy } from './check.js';
import type { run } from './run.js';

const EXAMPLES = 3;

export function reportOf(result: Awaited<ReturnType<typeof run>>): string {
  const { orders, calls, attempts, effects, faults, marks, findings } = result;
  const told = (outcome: string) => calls.filter((call) => call.told === outcome).length;
  const payouts = [...effects.paid.values()].filter(Boolean).length;
  const did = (step: string) => effects.checkouts.filter(({ what }) => what === step).length;
  const lines = [
    `Load     ${orders.length} orders, ${calls.length} calls, ${attempts} attempts`,
    `Told     ${told('applied')} applied, ${told('not-applied')} not applied, ${told('unknown')} unknown`,
    `Effects  ${effects.rows.length} rows, ${effects.credits.length} credits, ${payouts} payouts`,
    `Flows    ${did('ship')} shipped, ${did('refund')} refunded`,
    `Kills    ${faults.kills}, with ${faults.databaseKills} of Postgres and ${faults.brokerKills} of NATS`,
    `Store    ${faults.failovers} failovers, which lost ${faults.lostRecords} records`,
    `Faults   ${faults.stalls} stalls, ${faults.httpFaults} on HTTP, ${faults.disconnects} disconnections from Postgres, ${faults.poolDrops} emptied pools`,
    `Reached  ${marks.voided} attempts voided by a check, ${marks.republished} events published again, ${marks.redelivered} redeliveries`,
    '',
  ];
  for (const [title, group] of groupBy(findings, ({ type, where }) => `${type} (${where})`))
    lines.push(`${title}: ${group.length}`, ...group.slice(0, EXAMPLES).map(({ detail }) => `  ${detail}`));
  lines.push(
    findings.length > 0
      ? 'FAILED'
      : 'PASSED: no duplicate, lost write, false "not applied", wrong result or crash, and all is settled.',
  );
  return lines.join('\n');
}
