// Runs one stand-in in a process of its own, for benchmarks, and prints its URL. Arguments: its name, and the trader's.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { startBinance, startHyperliquid } from './exchanges.js';
import { FINALITY, SOL, startCluster } from './solana.js';

const TICK_MS = 100;
const [name, trader, secret] = process.argv.slice(2);

async function listen(listener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** What was sent is final within a tick. */
async function startSolana() {
  const cluster = await startCluster();
  cluster.svm.airdrop(trader, 100_000n * SOL);
  setInterval(() => cluster.produce(FINALITY + 1), TICK_MS);
  return cluster.front({}, listen);
}

const venue = await {
  binance: () => startBinance(trader, secret, listen),
  hyperliquid: () => startHyperliquid(trader, trader, listen),
  solana: startSolana,
}[name]();
// A stand-in keeps and searches all that it has heard, which would slow each round more than the last.
setInterval(() => [venue.orders, venue.posts, venue.calls].forEach((heard) => heard?.splice(0)), TICK_MS);
console.log(venue.url);
