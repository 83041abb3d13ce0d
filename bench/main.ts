// `npm run bench` times every row; `npm run bench -- PATTERN` times those whose name matches.
import { cpus } from 'node:os';
import { auditComparisons } from './audit.js';
import { chainComparisons } from './chains.js';
import { fetchComparisons } from './fetch.js';
import { frameworkComparisons } from './frameworks.js';
import { gatewayComparisons } from './gateway.js';
import { growthComparisons } from './growth.js';
import { type Comparison, endShared, measure } from './harness.js';
import { messagingComparisons } from './messaging.js';
import { senderComparisons } from './senders.js';
import { serverStoreComparisons } from './server-stores.js';
import { sqliteComparisons } from './sqlite.js';
import { startUpComparison } from './start-up.js';
import { dbosComparison, transactionComparisons } from './transactions.js';

const comparisons: Comparison[] = [
  ...sqliteComparisons,
  ...serverStoreComparisons,
  ...transactionComparisons,
  ...gatewayComparisons,
  ...frameworkComparisons,
  ...fetchComparisons,
  ...messagingComparisons,
  ...chainComparisons,
  ...senderComparisons,
  ...auditComparisons,
  startUpComparison,
  ...growthComparisons,
  // Last, since it leaves async hooks on, which slow every promise of the process.
  dbosComparison,
];
const pattern = new RegExp(process.argv[2] ?? '', 'i');
const rate = (perSecond: number): string => Number(perSecond.toPrecision(3)).toLocaleString('en');

console.log(
  `Node ${process.version}, ${cpus().length} cores, ${process.arch}. Rates are operations a second.\n`,
);
console.log('| Path | retrysafe | Peer | Its rate | Ratio | Floor, target |\n|---|--:|---|--:|--:|---|');
for (const comparison of comparisons.filter(({ name }) => pattern.test(name))) {
  const { peerName, goal } = comparison;
  const { ours, peer, ratio } = await measure(comparison);
  const name = comparison.remark ? `${comparison.name}, ${await comparison.remark()}` : comparison.name;
  const verdict = goal ? `${goal.join(', ')}${ratio < goal[0] ? ' (missed)' : ''}` : '';
  console.log(`| ${name} | ${rate(ours)} | ${peerName} | ${rate(peer)} | ${ratio.toFixed(2)} | ${verdict} |`);
}
await endShared();
