/** Tries a transaction until it has an answer: through deadlocks, lost commits, a check and a running duplicate. */
import { backoffMs, sleep } from '../../base/clock.js';
import { messageOf, NotAppliedError } from '../../base/errors.js';
import type { Check } from '../../base/verdicts.js';
import type { Engine } from '../engine.js';
import { outcomeUnknown } from '../record/refusals.js';
import { POLLING } from '../run/claim.js';
import { settleByCheck } from '../settle/checks.js';
import type { TransactionClaim } from './claims.js';
import {
  type Committed,
  failed,
  type TransactionEnd,
  type TransactionPlan,
  type Try,
  tryTransaction,
} from './one-try.js';

/** Tries in all, when deadlocks, serialization failures or lost commits keep getting in the way. */
const MAX_TRIES = 10;

/** With `once`, `plan.work` is not called a second time. */
export async function tryUntilSettled<Client>(
  engine: Engine,
  plan: TransactionPlan<Client>,
  once: boolean | undefined,
): Promise<TransactionEnd> {
  const { clock, settings } = engine;
  let waitUntil = clock.now() + plan.waitMs;
  /** A commit that got no answer. A read could say "absent" just before it lands, so only a claim settles it. */
  let lost: Extract<Try, { type: 'lost' }> | undefined;
  /** Thrown in place of the work, if a claim shows that the lost commit did not land and no try is left. */
  let notLanded: Error | undefined;

  for (let pauses = 1, tries = 1; ; pauses++) {
    const tried = await tryTransaction(engine, plan);
    if (tried.type === 'committed') {
      const lostAttempts = lost?.started.map(({ insert }) => insert.token);
      return lostAttempts ? withLanded(tried, lostAttempts) : tried;
    }
    if (tried.type === 'check') {
      const settling = settleByCheck(engine, tried.record, plan.check as Check);
      plan.check = undefined;
      const failure = await settling.then(undefined, (error: unknown) => failed('unavailable', error));
      if (typeof failure === 'object') return failure;
      continue;
    }

    const isRunning = tried.type === 'refused' && tried.refusal.type === 'running';
    if (tried.type === 'lost') {
      lost = tried;
      waitUntil = clock.now() + settings.storeTimeoutMs;
      if (once || ++tries > MAX_TRIES) {
        const details = { operationId: tried.started[0]?.insert.id, cause: tried.error };
        notLanded = new NotAppliedError(
          `The commit did not reach the database: ${messageOf(tried.error)}`,
          details,
        );
        plan.work = () => Promise.reject(notLanded);
      }
    } else if (lost && (isRunning || (tried.type === 'failed' && tried.started.length === 0))) {
      // This try's claim was neither won nor shown a record, so it says nothing of the lost commit.
      if (clock.now() >= waitUntil || engine.closing) {
        const { insert } = lost.started[0] as TransactionClaim;
        const reason = `its commit got no answer: ${messageOf(lost.error)}`;
        return failed('unknown', outcomeUnknown(insert, reason, lost.error), lost.started);
      }
    } else if (tried.type === 'failed' && tried.reason === 'conflict') {
      if (plan.joined || (once && tried.started.length > 0) || ++tries > MAX_TRIES) return tried;
    } else if (tried.type === 'failed') {
      return notLanded && tried.error === notLanded ? failed('commit', notLanded, tried.started) : tried;
    } else if (!isRunning || clock.now() >= waitUntil || engine.closing) {
      return tried;
    }
    await sleep(clock, backoffMs(POLLING, pauses, clock.random()));
  }
}

/** A record that bears the token of one of the caller's own earlier attempts is no replay: that attempt's commit landed. */
export function withLanded({ outcomes }: Committed, earlierAttempts: string[]): Committed {
  const tokens = new Set(earlierAttempts);
  return {
    type: 'committed',
    outcomes: outcomes.map((outcome) =>
      outcome.type === 'done' && tokens.has(outcome.record.token)
        ? { type: 'committed', result: outcome.record.result }
        : outcome,
    ),
  };
}
