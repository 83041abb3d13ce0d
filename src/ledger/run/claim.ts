import { backoffMs, sleep } from '../../base/clock.js';
import { isHeard } from '../../base/events.js';
import type { Check } from '../../base/verdicts.js';
import type { Engine } from '../engine.js';
import { type CallResult, publishCall, REFUSAL_RESULTS } from '../events.js';
import type { Policy } from '../options.js';
import { decideClaim, type Matcher, type Refusal } from '../record/claim-decision.js';
import type { Notes } from '../record/notes.js';
import { settleByCheck } from '../settle/checks.js';
import { retire } from '../settle/sweep.js';
import type { RecordAccess, ReserveMemory } from '../store/records.js';
import type { RecordName, StoredRecord } from '../store/store.js';
import { Attempt } from './attempt.js';

/** Another round is needed only when the record has changed meanwhile, so a few are enough. */
const MAX_ROUNDS = 10;
export const POLLING = { firstMs: 10, maxMs: 200 };

/** `saved`, `front` and `parent` are written with the claim itself. */
export interface ClaimRequest extends Pick<Notes, 'saved' | 'front' | 'parent'> {
  name: RecordName;
  policy: Policy;
  matches?: Matcher;
  /** Called before a large recorded result is loaded. It may throw, to refuse the call instead. */
  reserveMemory?: ReserveMemory;
  /** Asked in a transaction of its own, once the claim is won. If true, the claim is given up, as if the key were running. */
  isContested?: ((transaction: RecordAccess) => Promise<boolean>) | undefined;
}

export type Claim = { type: 'claimed'; attempt: Attempt } | Refusal;

/** Wins the right to run an operation, or says what stands in the way. Throws `STORE_UNAVAILABLE`, or what `reserveMemory` does. */
export function claim(engine: Engine, request: ClaimRequest): Promise<Claim> {
  const claiming = request.policy.waitMs > 0 ? claimPatiently : claimNow;
  if (!isHeard()) return claiming(engine, request);
  const startedAt = engine.clock.now();
  const tell = (result: CallResult): void =>
    publishCall(request.name, result, engine.clock.now() - startedAt);
  const claimed = claiming(engine, request);
  // A claim that is won is published by its attempt, when that ends.
  claimed.then(
    ({ type }) => type === 'claimed' || tell(REFUSAL_RESULTS[type]),
    () => tell('unavailable'),
  );
  return claimed;
}

async function claimPatiently(engine: Engine, request: ClaimRequest): Promise<Claim> {
  const { clock } = engine;
  const giveUpAt = clock.now() + request.policy.waitMs;
  for (let polls = 1; ; polls++) {
    const result = await claimNow(engine, request);
    if (result.type !== 'running' || engine.closing || clock.now() >= giveUpAt) return result;
    await sleep(clock, Math.min(giveUpAt - clock.now(), backoffMs(POLLING, polls, clock.random())));
  }
}

async function claimNow(engine: Engine, request: ClaimRequest): Promise<Claim> {
  const { name, policy, saved, front, parent } = request;
  const { archive } = engine.settings;
  let check = engine.checks.get(name.kind);
  let previous: StoredRecord | undefined;
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const attempt = new Attempt(engine, name, { window: policy.windowMs, archive, saved, front, parent });
    const record = await attempt.claim(previous, request.reserveMemory);
    if (record === true) return { type: 'claimed', attempt };
    previous = undefined;
    if (!record) continue;

    const decision = decideClaim(record, {
      fingerprint: name.fingerprint,
      matches: request.matches,
      canCheck: check !== undefined,
      canResume: true,
      repeatable: policy.repeatable,
    });
    if (decision.type === 'retire') {
      await retire(engine.records, record, archive);
    } else if (decision.type === 'check') {
      await settleByCheck(engine, record, check as Check);
      check = undefined;
    } else if (decision.type === 'take-over') {
      previous = record;
    } else {
      return decision;
    }
  }
  return { type: 'running' };
}
