import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { overviewOf } from '../dist/console/overview.js';
import { search } from '../dist/console/search.js';
import { openLedger, type Store } from '../dist/index.js';
import { Messages } from '../dist/messaging/held-messages.js';
import { FILLS, type Filled } from './filled-stores.js';
import { type Comparison, median, rateOf, type Side, shared } from './harness.js';
import { firstTimes, retrysafeOn } from './library.js';

const [FEW, MANY] = [10_000, 10_000_000];

/** Sweeps without a break, but only during its own side's rounds. */
function sweepingOn(filled: () => Promise<Filled>): Side {
  return async (defer) => {
    const { store } = await filled();
    let [calledAt, ended] = [0, false];
    const expired: Store['expired'] = async (limit) => {
      while (!ended && performance.now() - calledAt > 20) await sleep(5);
      const found = await store.expired(limit);
      if (found.length < limit) throw new Error('The sweep has run out of records.');
      return found;
    };
    const call = await firstTimes(200)(retrysafeOn(() => ({ ...store, expired }), { sweepEvery: 1 }))(defer);
    defer(() => (ended = true));
    return () => ((calledAt = performance.now()), call());
  };
}

/** A first look at the overview, the unknown queue and one key. */
async function consoleMs({ store }: Filled): Promise<number> {
  const ledger = await openLedger({ store, sweepEvery: 'never' });
  await ledger.run({ kind: 'order', key: 'wanted' }, () => 1);
  const start = performance.now();
  await overviewOf(ledger, new Messages(ledger, {}));
  for (const filter of [{ state: 'unknown' }, { key: 'wanted' }] as const) await search(ledger, filter);
  const elapsedMs = performance.now() - start;
  await ledger.close();
  return Math.round(elapsedMs);
}

/** The longest that the event loop stops under 64 callers. It is the median of several looks, as the machine stalls too. */
async function longestPauseMs({ store }: Filled): Promise<number> {
  const cleanUps: (() => unknown)[] = [];
  const connect = retrysafeOn(() => store, { sweepEvery: 'never' });
  const call = await firstTimes(200)(connect)((cleanUp) => cleanUps.push(cleanUp));
  const pauses: number[] = [];
  for (let look = 0; look < 7; look++) {
    const delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
    await rateOf(call, 64);
    delays.disable();
    pauses.push(delays.max / 1e6);
  }
  for (const cleanUp of cleanUps) await cleanUp();
  return Math.round(median(pauses));
}

export const growthComparisons = Object.entries(FILLS).flatMap(([store, fill]): Comparison[] => {
  const many = shared((defer) => fill(defer, MANY));
  const quiet = (connect: Parameters<typeof retrysafeOn>[0]): Side =>
    firstTimes(200)(retrysafeOn(connect, { sweepEvery: 'never' }));
  const row = {
    name: `Growth, ${store}: ten million records`,
    ours: quiet(async () => (await many()).store),
    peer: quiet(async (defer) => (await fill(defer, FEW)).store),
    peerName: 'ten thousand',
  };
  return [
    {
      ...row,
      async remark() {
        const filled = await many();
        const size = `${Math.round(filled.bytes / MANY)} bytes each`;
        return `${size}, pauses of ${await longestPauseMs(filled)} ms, console in ${await consoleMs(filled)} ms`;
      },
    },
    { ...row, name: `${row.name}, one caller`, callers: 1 },
    { ...row, name: `${row.name}, while a sweep runs`, ours: sweepingOn(many) },
  ];
});
