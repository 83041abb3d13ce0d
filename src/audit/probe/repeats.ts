/** Probes that send one request again, after its answer has come. */
import { setTimeout as sleep } from 'node:timers/promises';
import { wordsOf } from '../document/endpoint.js';
import { atPlacesOf, describeChanges, quantities } from './changes.js';
import { createdId } from './counter.js';
import type { Prober, ProbeTrial } from './prober.js';
import { type FaultName, failed, InconclusiveError, type ProbeResult, passed, warning } from './results.js';
import { pauseAsked } from './session.js';
import { type ProbeAnswer, succeeded } from './wire.js';

/** These turn a request away before anything looks at whether it is a duplicate. */
const TURNED_AWAY = new Set([401, 408, 421, 425]);
/** A shorter id could be in a message by chance. */
const MIN_QUOTED_ID_LENGTH = 8;
const BY_METHOD: Record<string, FaultName> = {
  PUT: 'put-appends',
  PATCH: 'patch-increments',
  DELETE: 'delete-repeats',
};

export function repeat(prober: Prober, first: ProbeTrial): Promise<ProbeResult> {
  const fault = prober.key ? 'key-ignored' : (BY_METHOD[prober.endpoint.method] ?? 'no-defence');
  return sendAgain(prober, first, 'The repeat', fault);
}

/** If the first repeat was refused instead of replayed, a lock may have stopped it, so this waits longer for it to expire. */
export async function lateRepeat(prober: Prober, first: ProbeTrial, replays: boolean): Promise<ProbeResult> {
  const lateMs = prober.session.settings.lateMs * (replays ? 1 : 3);
  await sleep(lateMs);
  return sendAgain(prober, first, `A repeat after ${lateMs / 1000} s`, 'lock-without-record');
}

/**
 * Says why a lock, and not a record, may be what stopped the late repeat. A lock can outlast any wait, but only a record
 * can give back the first result. There is no such doubt if the write only sets a state, since the state then stops it.
 * `adds` says that each new intent has an effect.
 */
export function lockDoubt(late: ProbeResult, { changes }: ProbeTrial, adds: boolean): string | undefined {
  const movedOn = [...changes.keys()].some((place) => /\b(?:status|state)$/.test(wordsOf(place)));
  const onlySets = !adds && (movedOn || quantities(changes).size === 0);
  if (late.result !== 'warning' || onlySets) return undefined;
  return `${late.detail} A lock that has yet to expire would do the same. Answer a repeat with the first result or its id, or raise --late to outlast a lock.`;
}

/** A `warning` means that the repeat was stopped, and not told the first result. */
async function sendAgain(
  prober: Prober,
  first: ProbeTrial,
  subject: string,
  fault: FaultName,
): Promise<ProbeResult> {
  const { answer, changes } = await prober.attempt('the same request again', first.write, first.after);
  const again = atPlacesOf(first.changes, changes);
  if (quantities(again).size > 0) {
    return failed(fault, `${subject} was applied again: ${describeChanges(quantities(again))}.`);
  }
  // With no quantity to go by, this could be a second effect, or just a status that moved on.
  if (
    again.size > 0 &&
    ![...first.changes.values()].some(({ kind }) => kind === 'list' || kind === 'number')
  ) {
    throw new InconclusiveError(
      `${subject} may have been applied: ${describeChanges(again)}. Count with a number or a list.`,
    );
  }
  if (prober.endpoint.method === 'POST' && namesAnother(first, answer)) {
    throw new InconclusiveError(
      `${subject} was answered with another id, and no list shows whether that is a second effect. Add --count-url or --count-command.`,
    );
  }
  const { status } = answer;
  if (isServerFault(answer)) {
    return failed(
      'duplicate-500',
      `${subject} had no effect, but was answered ${status}, though the first succeeded.`,
    );
  }
  if (TURNED_AWAY.has(status) || status >= 500)
    throw new InconclusiveError(`${subject} was turned away with ${status}.`);
  const alreadyGone = prober.endpoint.method === 'DELETE' && (status === 404 || status === 410);
  if (tellsFirstResult(first, answer) || alreadyGone)
    return passed(`${subject} had no further effect, and was answered ${status}.`);
  return warning(
    `${subject} had no further effect, but its ${status} does not give the client the first result.`,
  );
}

/** Whether `answer` holds the first answer's id. An id that the client sent does not count in a message, which may only echo it. */
function tellsFirstResult({ answer: first, write }: ProbeTrial, answer: ProbeAnswer): boolean {
  const id = createdId(first);
  if (id === undefined) return succeeded(answer);
  if (createdId(answer) === id) return true;
  return id.length >= MIN_QUOTED_ID_LENGTH && answer.body.includes(id) && !JSON.stringify(write).includes(id);
}

/** Whether the repeat was answered with a new id, and so may have made something that the count cannot see. */
function namesAnother(first: ProbeTrial, answer: ProbeAnswer): boolean {
  if (!succeeded(answer) || [...first.changes.values()].some(({ kind }) => kind === 'list')) return false;
  const [firstId, id] = [createdId(first.answer), createdId(answer)];
  return firstId !== undefined && id !== undefined && id !== firstId;
}

/** Any 5xx but a 503 with `Retry-After`, which rightly asks the client to come back later. */
export function isServerFault(answer: ProbeAnswer): boolean {
  return answer.status >= 500 && !(answer.status === 503 && pauseAsked(answer) !== undefined);
}
