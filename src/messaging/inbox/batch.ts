import { randomUUID } from 'node:crypto';
import { chunksOf } from '../../base/chunks.js';
import { hasCode } from '../../base/errors.js';
import { type Engine, fingerprintOf, operationId, splitBatch, stepId } from '../../ledger/front.js';
import type { Failures } from './failures.js';
import type { Handler } from './handler.js';
import { type Delivery, keyOf, type Message, readMessage, untouched } from './message.js';
import type { InboxOutcome, InboxSettings, TriedOutcome } from './options.js';
import { type ClaimableMessage, tryEffect, tryInTransaction } from './try-messages.js';

/** A longer transaction would hold the handlers' locks, and one for each claim, for too long. */
export const MAX_PER_TRANSACTION = 500;

export interface Batch {
  settings: InboxSettings;
  failures: Failures;
  deliveries: readonly Delivery[];
  /** For a call of `handle`, whose caller should hear of a bad message. */
  throwsIfInvalid?: boolean;
  /** For the replay of a parked message, which stays parked if it fails. */
  parkedId?: string;
  /** That message was taken off its broker untried, and so has its usual attempts. */
  isRescued?: boolean;
}

interface Entry extends ClaimableMessage {
  /** Its position among the deliveries. */
  at: number;
  message: Message;
}

/** One try at each message, in order and in as few transactions as their failures allow. */
export async function tryBatch(
  engine: Engine,
  batch: Batch,
  handler: Handler<unknown, unknown>,
): Promise<InboxOutcome[]> {
  const { settings, failures, deliveries } = batch;
  const outcomes: InboxOutcome[] = deliveries.map(() => ({ type: 'deferred' }));
  /** Where each key's first failure is. The messages behind it stay deferred. */
  const failedAt = new Map<string | undefined, number>();
  const end = (at: number, messageId: string | undefined, outcome: TriedOutcome): void => {
    outcomes[at] = outcome;
    const key = outcome.type === 'failed' ? keyOf(deliveries[at] as Delivery) : undefined;
    if (key !== undefined) failedAt.set(key, Math.min(at, failedAt.get(key) ?? at));
    settings.emit(Object.assign({ consumer: settings.consumer, messageId }, outcome));
  };

  const entries: Entry[] = [];
  for (const [at, delivery] of deliveries.entries()) {
    try {
      entries.push(entryOf(settings, at, delivery));
    } catch (error) {
      if (batch.throwsIfInvalid) throw error;
      // A message that cannot be read is parked at once, since trying again would not help.
      const failure = { id: batch.parkedId ?? randomUUID(), messageId: undefined, error };
      end(at, undefined, await failures.count(failure, delivery, true));
    }
  }

  // Each run of messages gets one transaction. What a try leaves of its run goes back to the front.
  const runs = chunksOf(entries, 'effect' in handler ? 1 : MAX_PER_TRANSACTION);
  for (let next = runs.shift(); next; next = runs.shift()) {
    const run = next.filter(
      ({ at, message }) => at < (failedAt.get(message.key) ?? Number.POSITIVE_INFINITY),
    );
    const [first] = run;
    if (!first) continue;
    const tried = await ('effect' in handler
      ? tryEffect(engine, first, handler)
      : tryInTransaction(engine, run, handler, settings.transaction));

    if (tried.type === 'done') {
      const done = run.slice(0, tried.outcomes.length);
      await failures.forget(() => done.map(failureIdOf));
      done.forEach(({ at, message }, index) => end(at, message.id, tried.outcomes[index] as TriedOutcome));
      // A transaction that had to commit early will again, so the next ones claim no more than it got through.
      runs.unshift(...chunksOf(run.slice(done.length), done.length));
    } else if (tried.type === 'split') {
      runs.unshift(...splitBatch(run, tried.at));
    } else if (tried.cause === 'outage') {
      const outcome = failures.wait(tried.error);
      for (const { at, message } of [...run, ...runs.flat()]) end(at, message.id, outcome);
      break;
    } else {
      const { cause, error } = tried;
      const outcome = cause === 'message' ? await blame(batch, first, error) : failures.wait(error);
      end(first.at, first.message.id, outcome);
      runs.unshift(run.slice(1));
    }
  }
  return outcomes;
}

function entryOf(settings: InboxSettings, at: number, delivery: Delivery): Entry {
  const message = readMessage(delivery, settings);
  const [kind, scope, key] = [settings.consumer, message.scope ?? '', message.id];
  const fingerprint = fingerprintOf(settings.comparePayloads ? message.payload : undefined);
  return {
    at,
    message,
    take: untouched(message, delivery, settings),
    request: {
      name: { id: operationId({ kind, scope, key }), kind, scope, key, fingerprint },
      policy: settings.policy,
    },
  };
}

/** Counts a failure that is the message's own. A failed replay is parked at once, and so is a reused id. */
function blame(batch: Batch, entry: Entry, error: unknown): Promise<TriedOutcome> {
  const { failures, deliveries, throwsIfInvalid, parkedId, isRescued } = batch;
  const isReused = hasCode(error, 'KEY_REUSED') && error.operationId === entry.request.name.id;
  const failure = { id: parkedId ?? failureIdOf(entry), messageId: entry.message.id, error };
  const isFinal = (parkedId !== undefined && !isRescued) || (isReused && !throwsIfInvalid);
  const delivery = deliveries[entry.at] as Delivery;
  const asArrived = 'payload' in delivery ? { ...delivery, payload: entry.take().payload } : delivery;
  return failures.count(failure, asArrived, isFinal);
}

/** It covers the fingerprint, so that two messages under one id are both kept. It is stored, and must never change. */
function failureIdOf({ request: { name } }: Entry): string {
  return stepId(name.id, name.fingerprint);
}
