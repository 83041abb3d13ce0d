import { randomUUID } from 'node:crypto';
import { IdempotencyManager, type IdempotencyStore } from 'steadykey';
import { type LedgerOptions, openLedger, type Store } from '../dist/index.js';
import type { Comparison, Defer, Side } from './harness.js';
import { orderOf } from './payloads.js';

const REPLAYED_KEYS = 5000;

/** Runs `effect` under `key`, and resolves to whether the answer was a replay. */
export type Protect = (key: string, input: object, effect: () => Promise<object>) => Promise<boolean>;
export type Library = (defer: Defer) => Promise<Protect>;

export function retrysafeOn(
  connect: (defer: Defer) => Store | Promise<Store>,
  options?: Omit<LedgerOptions, 'store'>,
): Library {
  return async (defer) => {
    const ledger = await openLedger({ store: await connect(defer), ...options });
    defer(() => ledger.close());
    return async (key, input, effect) => (await ledger.run({ kind: 'order', key, input }, effect)).replayed;
  };
}

export function steadykeyOn(
  connect: (defer: Defer) => IdempotencyStore | Promise<IdempotencyStore>,
): Library {
  return async (defer) => {
    const manager = new IdempotencyManager(await connect(defer), { defaultTtlSeconds: 30 * 86_400 });
    return async (key, input, effect) => (await manager.execute({ key, input }, effect)).fromCache;
  };
}

/** The rows that every store gets. */
export function storeComparisons(
  store: string,
  { ours, peer, peerName }: { ours: Library; peer: Library; peerName: string },
): Comparison[] {
  const row = (name: string, side: (library: Library) => Side, rest: Partial<Comparison>): Comparison => ({
    name: `${store}: ${name}`,
    ours: side(ours),
    peer: side(peer),
    peerName,
    ...rest,
  });
  return [
    row('run', firstTimes(200), {}),
    row('run, 50 kB input and result', firstTimes(50_000), {}),
    row('run, one caller', firstTimes(200), { callers: 1 }),
    row('replays', replays, {}),
    row('replays, one caller', replays, { callers: 1 }),
  ];
}

export function firstTimes(bytes: number): (library: Library) => Side {
  const order = orderOf(bytes);
  return (library) => async (defer) => {
    const protect = await library(defer);
    return async () => {
      if (await protect(randomUUID(), order, async () => order)) throw new Error('A new key was replayed.');
    };
  };
}

function replays(library: Library): Side {
  const order = orderOf(200);
  return async (defer) => {
    const protect = await library(defer);
    const keys = Array.from({ length: REPLAYED_KEYS }, () => randomUUID());
    for (let at = 0; at < keys.length; at += 50) {
      await Promise.all(keys.slice(at, at + 50).map((key) => protect(key, order, async () => order)));
    }
    let next = 0;
    return async () => {
      const key = keys[next++ % keys.length] as string;
      if (!(await protect(key, order, async () => order))) throw new Error('A known key ran again.');
    };
  };
}
