// `npm run bench` times every row; `npm run bench -- PATTERN` times those whose name matches.
// With `--callers N`, the rows that have 64 callers have N.
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { auditComparisons } from './audit.js';
import { chainComparisons } from './chains.js';
import { fetchComparisons } from './fetch.js';
import { flowComparisons } from './flows.js';
import { frameworkComparisons } from './frameworks.js';
import { gatewayComparisons } from './gateway.js';
import { growthComparisons } from './growth.js';
import { type Comparison, endShared, measure } from './harness.js';
import { messagingComparisons } from './messaging.js';
import { postgresJsComparisons } from './postgres-js.js';
import { senderComparisons } from './senders.js';
import { serverStoreComparisons } from './server-stores.js';
import { sqliteComparisons } from './sqlite.js';
import { startUpComparison } from './start-up.js';
import { transactionComparisons } from './transactions.js';
import { webhookComparisons } from './webhooks.js';

const comparisons: Comparison[] = [
  ...sqliteComparisons,
  ...serverStoreComparisons,
  ...transactionComparisons,
  ...postgresJsComparisons,
  ...flowComparisons,
  ...gatewayComparisons,
  ...frameworkComparisons,
  ...fetchComparisons,
  ...messagingComparisons,
  ...webhookComparisons,
  ...chainComparisons,
  ...senderComparisons,
  ...auditComparisons,
  startUpComparison,
  ...growthComparisons,
];
const { values, positionals } = parseArgs({
  options: { callers: { type: 'string', default: '64' } },
  allowPositionals: true,
});
const pattern = new RegExp(positionals[0] ?? '', 'i');
const rate = (perSecond: number): string => Number(perSecond.toPrecision(3)).toLocaleString('en');

console.log(
  `Node ${process.version}, ${cpus().length} cores, ${process.arch}. Rates are operations a second.\n`,
);
console.log('| Path | retrysafe | Peer | Its rate | Ratio |\n|---|--:|---|--:|--:|');
for (const comparison of comparisons.filter(({ name }) => pattern.test(name))) {
  const { peerName } = comparison;
  const { ours, peer, ratio } = await measure({ callers: Number(values.callers), ...comparison });
  const name = comparison.remark ? `${comparison.name}, ${await comparison.remark()}` : comparison.name;
  console.log(`| ${name} | ${rate(ours)} | ${peerName} | ${rate(peer)} | ${ratio.toFixed(2)} |`);
}
await endShared();
