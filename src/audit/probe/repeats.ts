/** Probes that send one request again, after its answer has come. */
import { sleep, systemClock } from '../../base/clock.js';
import { wordsOf } from '../document/names.js';
import type { ProbeResult } from '../report/report.js';
import { atPlacesOf, describeChanges, quantities } from './changes.js';
import { createdId } from './counter.js';
import { type FaultName, failed, Obstacle, passed, warning } from './faults.js';
import type { Lab, Trial } from './lab.js';
import { pauseAsked } from './session.js';
import { type Answer, succeeded } from './wire.js';

/** These turn a request away before anything looks at whether it is a duplicate. */
const TURNED_AWAY = new Set([401, 408, 421, 425]);
/** A shorter id could be in a message by chance. */
const MIN_QUOTED_ID_LENGTH = 8;
const BY_METHOD: Record<string, FaultName> = {
  PUT: 'put-appends',
  PATCH: 'patch-increments',
  DELETE: 'delete-repeats',
};

export function repeat(lab: Lab, first: Trial): Promise<ProbeResult> {
  const fault = lab.key ? 'key-ignored' : (BY_METHOD[lab.plan.endpoint.method] ?? 'no-defence');
  return sendAgain(lab, first, 'The repeat', fault);
}

/** A repeat that was refused, not replayed, is what a lock does. It is given longer to expire. */
export async function lateRepeat(lab: Lab, first: Trial, replays: boolean): Promise<ProbeResult> {
  const lateMs = lab.session.settings.lateMs * (replays ? 1 : 3);
  await sleep(systemClock, lateMs);
  return sendAgain(lab, first, `A repeat after ${lateMs / 1000} s`, 'lock-without-record');
}

/**
 * A lock may outlast any wait, but it knows nothing of the first result. So a late repeat that was stopped without that
 * result shows no record, unless the resource's own state accounts for it. `adds` says that each new intent has an effect.
 */
export function lockDoubt(late: ProbeResult, { changes }: Trial, adds: boolean): string | undefined {
  const movedOn = [...changes.keys()].some((place) => /\b(?:status|state)$/.test(wordsOf(place)));
  const onlySets = !adds && (movedOn || quantities(changes).size === 0);
  if (late.result !== 'warning' || onlySets) return undefined;
  return `${late.detail} A lock that has yet to expire would do the same. Answer a repeat with the first result or its id, or raise --late to outlast a lock.`;
}

/** A `warning` means that the repeat was stopped, and not told the first result. */
async function sendAgain(lab: Lab, first: Trial, subject: string, fault: FaultName): Promise<ProbeResult> {
  const { answer, changes } = await lab.attempt('the same request again', first.write, first.after);
  const again = atPlacesOf(first.changes, changes);
  if (quantities(again).size > 0) {
    return failed(fault, `${subject} was applied again: ${describeChanges(quantities(again))}.`);
  }
  // With no quantity to go by, this could be a second effect, or just a status that moved on.
  if (
    again.size > 0 &&
    ![...first.changes.values()].some(({ kind }) => kind === 'list' || kind === 'number')
  ) {
    throw new Obstacle(
      `${subject} may have been applied: ${describeChanges(again)}. Count with a number or a list.`,
    );
  }
  if (lab.plan.endpoint.method === 'POST' && namesAnother(first, answer)) {
    throw new Obstacle(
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
    throw new Obstacle(`${subject} was turned away with ${status}.`);
  const alreadyGone = lab.plan.endpoint.method === 'DELETE' && (status === 404 || status === 410);
  if (tellsFirstResult(first, answer) || alreadyGone)
    return passed(`${subject} had no further effect, and was answered ${status}.`);
  return warning(
    `${subject} had no further effect, but its ${status} does not give the client the first result.`,
  );
}

/** By the first answer's id, if it had one. In a message, an id that the client chose could be a mere echo. */
function tellsFirstResult({ answer: first, write }: Trial, answer: Answer): boolean {
  const id = createdId(first);
  if (id === undefined) return succeeded(answer);
  if (createdId(answer) === id) return true;
  return id.length >= MIN_QUOTED_ID_LENGTH && answer.body.includes(id) && !JSON.stringify(write).includes(id);
}

/** Whether the repeat seems to have made something of its own, out of the count's sight. */
function namesAnother(first: Trial, answer: Answer): boolean {
  if (!succeeded(answer) || [...first.changes.values()].some(({ kind }) => kind === 'list')) return false;
  const [firstId, id] = [createdId(first.answer), createdId(answer)];
  return firstId !== undefined && id !== undefined && id !== firstId;
}

/** A 5xx that is not an honest "come back later". */
export function isServerFault(answer: Answer): boolean {
  return answer.status >= 500 && !(answer.status === 503 && pauseAsked(answer) !== undefined);
}
