import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const WARM_UP_ROUNDS = 4;
const ROUNDS = 11;
const ROUND_MS = 600;
const MAX_CALLS_PER_ROUND = 200_000;

/** One call. It throws unless it did what the row says, so that a refusal cannot pass for speed. */
export type Call = () => Promise<unknown>;

/** Sets a side up. Whatever it opens, it hands to `defer`. */
export type Side = (defer: Defer) => Promise<Call>;
export type Defer = (cleanUp: () => unknown) => void;

export interface Comparison {
  name: string;
  ours: Side;
  peer: Side;
  peerName: string;
  /** Concurrent callers. Default 64. */
  callers?: number;
  /** Operations that one call performs. Default 1. */
  operations?: number;
  /** A further figure, for after the name. */
  remark?(): Promise<string>;
}

export interface Measurement {
  ours: number;
  peer: number;
  ratio: number;
}

/** Alternates the sides in short rounds, so that both meet the same noise, and takes medians. */
export async function measure({
  ours,
  peer,
  callers = 64,
  operations = 1,
}: Comparison): Promise<Measurement> {
  const cleanUps: (() => unknown)[] = [];
  const defer: Defer = (cleanUp) => cleanUps.unshift(cleanUp);
  try {
    const calls = { ours: await ours(defer), peer: await peer(defer) };
    const rounds: Measurement[] = [];
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
      const rates = { ours: 0, peer: 0 };
      for (const side of round % 2 ? (['ours', 'peer'] as const) : (['peer', 'ours'] as const)) {
        rates[side] = operations * (await rateOf(calls[side], callers));
      }
      if (round >= 0) rounds.push({ ...rates, ratio: rates.ours / rates.peer });
    }
    const middle = (of: keyof Measurement): number => median(rounds.map((round) => round[of]));
    return { ours: middle('ours'), peer: middle('peer'), ratio: middle('ratio') };
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] as number;
}

/** Calls a second, in one round. */
export async function rateOf(call: Call, callers: number): Promise<number> {
  const start = performance.now();
  let calls = 0;
  const caller = async (): Promise<void> => {
    while (performance.now() - start < ROUND_MS && calls < MAX_CALLS_PER_ROUND) {
      await call();
      calls++;
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return (calls * 1000) / (performance.now() - start);
}

export function scratchPath(defer: Defer, name: string): string {
  const folder = mkdtempSync(join(tmpdir(), 'retrysafe-bench-'));
  defer(() => rmSync(folder, { recursive: true, force: true }));
  return join(folder, name);
}

const sharedCleanUps: (() => unknown)[] = [];

/** Something slow to set up, which neighbouring rows use. It lasts until the next such thing, or `endShared`. */
export function shared<T>(setUp: (defer: Defer) => Promise<T>): () => Promise<T> {
  let made: Promise<T> | undefined;
  return () => (made ??= endShared().then(() => setUp((cleanUp) => sharedCleanUps.unshift(cleanUp))));
}

export async function endShared(): Promise<void> {
  for (const cleanUp of sharedCleanUps.splice(0)) await cleanUp();
}
