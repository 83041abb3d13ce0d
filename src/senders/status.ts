import { anyText, definedIfGiven, readOptions, required } from '../base/options.js';
import type { SenderSettings } from './options.js';
import { liveOf, type Saved } from './saved.js';

export interface SendStatus<Result> {
  /**
   * - `pending`: it is being signed or sent.
   * - `seen`: it is in a block that is not final.
   * - `done`: its result is final.
   * - `unknown`: no sender follows it, or there is no proof either way.
   */
  state: 'pending' | 'seen' | 'done' | 'unknown';
  result?: Result;
  /** Why it is unknown. */
  reason?: string;
  /** What may have landed or still can, oldest first. */
  signed: { hash: string; bytes: string }[];
  notAfter?: Date;
}

export type SendName = string | { key: string; scope?: string };

const NAME = { key: required(anyText), scope: definedIfGiven(anyText) };

/** Reads the ledger alone, so it answers while the venue is out of reach. */
export async function readStatus<Result>(
  { ledger, kind }: SenderSettings,
  given: SendName,
): Promise<SendStatus<Result> | undefined> {
  const name = readOptions('status', typeof given === 'string' ? { key: given } : given, NAME);
  const record = await ledger.get({ ...name, kind });
  if (!record) return undefined;
  const saved = record.saved as Saved;
  const unfinished = saved.seen === undefined ? 'pending' : 'seen';
  return {
    state: record.state === 'running' ? unfinished : record.state,
    result: (record.state === 'done' ? record.result?.value : saved.seen) as Result | undefined,
    reason: record.state === 'unknown' ? record.error : undefined,
    signed: liveOf(saved).map(({ hash, bytes }) => ({ hash, bytes })),
    notAfter: saved.notAfter === undefined ? undefined : new Date(saved.notAfter),
  };
}
