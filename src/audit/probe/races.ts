/** Probes in which a copy arrives while the first request is still running. `unit` is what one write does. */
import { setTimeout as sleep } from 'node:timers/promises';
import { counted } from '../report/wording.js';
import { atPlacesOf, describeChanges, effectsIn, quantities, type StateChanges } from './changes.js';
import { BURST_ROUNDS } from './plan.js';
import type { Prober, ProbeTrial } from './prober.js';
import { isServerFault } from './repeats.js';
import { failed, InconclusiveError, NoAnswerError, type ProbeResult, passed, warning } from './results.js';
import { pauseAsked } from './session.js';
import { type ProbeAnswer, succeeded } from './wire.js';

const IN_PROGRESS = new Set([409, 423, 425, 503]);
/** The client hangs up after half the first write's time. This caps that, since a cold start may have made it slow. */
const MAX_HANG_UP_MS = 100;
const MAX_RETRIES = 6;
const MAX_PAUSE_MS = 2000;

async function race(
  prober: Prober,
  unit: StateChanges,
): Promise<{ effects: number; changes: StateChanges; answers: ProbeAnswer[] }> {
  const write = prober.newWrite(await prober.resources.next());
  const before = await prober.counter.read(write);
  const answers = await prober.session.sendTogether(prober.requestFor(write));
  for (const answer of answers) prober.counter.notice(answer);
  const changes = atPlacesOf(unit, (await prober.observe(write, before)).changes);
  return { effects: effectsIn(changes, unit), changes, answers };
}

/** After a repeat was applied despite its key. If copies that overlap are stopped, the fault is a lock with no record. */
export async function checkForLock(
  prober: Prober,
  first: ProbeTrial,
  repeated: ProbeResult,
): Promise<ProbeResult> {
  const { effects, answers } = await race(prober, quantities(first.changes));
  const detail = `${prober.session.settings.burst} copies sent together had ${counted(effects, 'effect')}.`;
  const refused = answers.some(({ status }) => status === 409 || status === 423);
  if (effects === 1 || refused) repeated.fault = 'lock-without-record';
  return effects > 1 ? failed(repeated.fault ?? 'key-ignored', detail) : passed(detail);
}

export async function burst(prober: Prober, unit: StateChanges): Promise<ProbeResult> {
  const copies = prober.session.settings.burst;
  // A faulty endpoint can survive one race by luck, so there are several.
  for (let round = 0; round < BURST_ROUNDS; round++) {
    const { effects, changes, answers } = await race(prober, unit);
    if (effects > 1) {
      return failed(
        'check-then-insert',
        `${copies} copies sent together had ${effects} effects: ${describeChanges(changes)}.`,
      );
    }
    if (effects === 0)
      throw new InconclusiveError(`${copies} copies sent together had no effect that could be seen.`);
    const errors = answers.filter(isServerFault);
    if (errors[0]) {
      return failed(
        'duplicate-500',
        `${copies} copies had one effect, but ${errors.length} were answered ${errors[0].status}.`,
      );
    }
    if (answers.length < copies)
      throw new NoAnswerError(`${copies - answers.length} of ${copies} copies got no answer.`);
    if (answers.filter(({ status }) => status !== 429).length < 2)
      throw new InconclusiveError('A rate limit let no copies race.');
  }
  return passed(`In each of ${BURST_ROUNDS} rounds, ${copies} copies sent together had one effect.`);
}

export async function lostResponse(
  prober: Prober,
  unit: StateChanges,
  usual: ProbeTrial,
  replays: boolean,
): Promise<ProbeResult> {
  const write = prober.newWrite(await prober.resources.next());
  const before = await prober.counter.read(write);
  await prober.session.sendAndLeave(prober.requestFor(write), Math.min(usual.answer.ms / 2, MAX_HANG_UP_MS));
  let answer = await prober.send('the retry', write);
  // An API that refuses every duplicate will not change its answer.
  for (let retries = 0; replays && IN_PROGRESS.has(answer.status) && retries < MAX_RETRIES; retries++) {
    await sleep(Math.min(pauseAsked(answer) ?? usual.answer.ms * 2 ** retries, MAX_PAUSE_MS));
    answer = await prober.send('the retry', write);
  }
  // The first request may still be running.
  await sleep(usual.answer.ms);
  const changes = atPlacesOf(unit, (await prober.observe(write, before)).changes);
  const effects = effectsIn(changes, unit);
  const subject = 'A request whose client hung up, and its retry,';
  if (effects > 1)
    return failed('freed-on-hang-up', `${subject} had ${effects} effects: ${describeChanges(changes)}.`);
  if (effects === 0)
    throw new InconclusiveError(`${subject} had no effect. The retry was answered ${answer.status}.`);
  if (succeeded(answer)) return passed(`${subject} had one effect, and the retry got the result.`);
  const detail = `${subject} had one effect, but the retry was answered ${answer.status}.`;
  const admitsDoubt = answer.headers['idempotency-outcome'] === 'unknown';
  return isServerFault(answer) && !admitsDoubt ? failed('duplicate-500', detail) : warning(detail);
}
