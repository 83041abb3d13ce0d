/** Probes of what the API takes to be "the same request": the key, the body, or the user. */

import { atPlacesOf, describeChanges, isInsert, quantities, type StateChanges, where } from './changes.js';
import { createdId, reflects } from './counter.js';
import { NoEffectError, type Prober, type ProbeTrial } from './prober.js';
import { type ProbeWrite, withNewKey } from './requests.js';
import { failed, InconclusiveError, type ProbeResult, passed, skipped, warning } from './results.js';
import { restamped, withOtherValue } from './vary.js';
import { succeeded } from './wire.js';

/** Sends the first write with a new key and with `change`. `changes` holds only what the first write also moved. */
async function variant(
  prober: Prober,
  first: ProbeTrial,
  label: string,
  change?: Partial<ProbeWrite>,
): Promise<ProbeTrial> {
  const write = withNewKey({ ...first.write, ...change }, prober.key);
  const trial = await prober.attempt(label, write, await prober.counter.read(write));
  return { ...trial, changes: quantities(atPlacesOf(first.changes, trial.changes)) };
}

/** Tries changes that would get past a hash of the body, but not past a unique reference. Returns the first that did. */
async function defeatContentCheck(prober: Prober, first: ProbeTrial): Promise<string | undefined> {
  const send = (difference: string, change: Partial<ProbeWrite>): Promise<ProbeTrial> =>
    variant(prober, first, `the first request with ${difference}`, change);

  const stamped = restamped(first.write.body, prober.schema);
  const later = stamped === undefined ? undefined : await send('a new timestamp', { body: stamped });
  if (later?.changes.size) return 'a new timestamp';
  const refused = !later || later.answer.status === 400 || later.answer.status === 422;
  if (refused && (await send('other white space', { respaced: true })).changes.size > 0)
    return 'other white space';

  const body = withOtherValue(first.write.body, prober.schema, 'amount');
  if (body === undefined || prober.endpoint.method !== 'POST') return undefined;
  const { changes, after } = await send('another amount', { body });
  // An overwrite moves a number too, but only by the difference.
  const added = [...changes].some(([place, { kind, by }]) =>
    kind === 'list' ? by > 0 : by / (first.changes.get(place)?.by ?? 0) > 1 && !reflects(after, body),
  );
  return added ? 'another amount' : undefined;
}

/** For an endpoint with no key that stopped a repeat. Finds out whether it only compares bodies. */
export async function newTimestamp(prober: Prober, first: ProbeTrial): Promise<ProbeResult> {
  if (first.write.body === undefined) return skipped('The request has no body.');
  const applied = await defeatContentCheck(prober, first);
  if (applied)
    return failed('body-hash', `An exact repeat was stopped, but one with ${applied} was applied.`);
  return passed('A repeat with a new timestamp had no further effect either.');
}

export async function newKeySameBody(prober: Prober, first: ProbeTrial): Promise<ProbeResult> {
  const second = await variant(prober, first, 'the same body with a new key');
  if (second.changes.size > 0)
    return passed('The same body with a new key was applied, as a second purchase must be.');
  const dropped = `The same body with a new key was answered ${second.answer.status} and had no effect`;
  const applied = await defeatContentCheck(prober, first);
  if (applied) return failed('body-hash', `${dropped}, but one with ${applied} was applied.`);
  if (second.answer.status >= 500) return warning(`${dropped}. A conflict should be a 409.`);
  return passed(`${dropped}, whatever its timestamp: the write sets a state, or has a unique reference.`);
}

export async function changedBody(prober: Prober, unit: StateChanges): Promise<ProbeResult> {
  const first = await prober.firstWrite();
  const body = withOtherValue(first.write.body, prober.schema) ?? restamped(first.write.body, prober.schema);
  if (body === undefined) return skipped('The request has no fields to change.');
  const { answer, changes } = await prober.attempt(
    'the same key with another body',
    { ...first.write, body },
    first.after,
  );
  const again = quantities(atPlacesOf(unit, changes));
  const subject = 'The same key with another body';
  if (again.size > 0)
    return failed('key-with-other-body', `${subject} was applied: ${describeChanges(again)}.`);
  if (answer.status >= 400 && answer.status < 500)
    return passed(`${subject} was refused with ${answer.status}.`);
  return warning(
    `${subject} had no effect, but was answered ${answer.status}. A 422 would tell the client of its mistake.`,
  );
}

/** `adds` says that a second user's own request would have a visible effect. */
export async function secondUser(prober: Prober, earlier: ProbeTrial, adds: boolean): Promise<ProbeResult> {
  const first = adds ? await prober.firstWrite() : earlier;
  const theirs: ProbeWrite = { ...first.write, user: 'second' };
  const before = await prober.counter.read(first.write);
  const theirsBefore = await prober.counter.read(theirs).catch(() => undefined);
  const answer = await prober.send("the first user's key, from the second user", theirs);
  const { status } = answer;
  const subject = "A second user who sent the first one's key";
  if (status === 401) throw new InconclusiveError("The second user's credentials were refused with 401.");
  if (status >= 500) return warning(`${subject} was answered ${status}.`);
  if (!succeeded(answer)) return passed(`${subject} was refused with ${status}.`);

  const views = [await prober.observe(first.write, before)];
  if (theirsBefore) views.push(await prober.observe(theirs, theirsBefore));
  if (views.some(({ changes }) => quantities(atPlacesOf(first.changes, changes)).size > 0)) {
    return passed(`${subject} had a request of their own applied.`);
  }
  const id = createdId(answer);
  const isFirstUsersResponse =
    answer.body === first.answer.body || (id !== undefined && id === createdId(first.answer));
  const isReplay = Object.entries(answer.headers).some(
    ([name, value]) => /replay/.test(name) && value === 'true',
  );
  if (!isReplay && !adds)
    return skipped('The write sets a state, so both users rightly get the same answer.');
  try {
    // No effect proves nothing if the second user's effects are simply out of sight.
    if (!isReplay) await prober.firstWrite(first.write.values, 'second');
  } catch (error) {
    if (isFirstUsersResponse || !(error instanceof NoEffectError)) throw error;
    return passed(`${subject} got a response of their own.`);
  }
  return failed(
    'response-leak',
    `${subject} got the first one's response, and nothing was applied for them.`,
  );
}

/** Finds out whether a second intent adds to the first, as an order does, or replaces it, as an address does. */
export async function newIntent(prober: Prober, first: ProbeTrial): Promise<ProbeResult> {
  const { level } = prober;
  // If a collection shows no second item, its page is probably full. That must not pass for a write that sets a state.
  const inserted = prober.endpoint.method === 'POST' && isInsert(first.changes);
  const second = await prober.firstWrite(first.write.values).catch((error: unknown) => {
    if (error instanceof NoEffectError && !inserted) return undefined;
    throw error;
  });
  if (second) {
    const moved = quantities(second.changes);
    prober.added = where(moved, ({ kind, by }, place) => {
      const before = first.changes.get(place)?.by;
      if (before === undefined) return false;
      return kind === 'list' || (prober.level !== 'numbers' && Math.abs(by / before - 1) < 1e-6);
    });
    if (prober.added.size > 0) return tookEffect(second);
    if (inserted || (prober.key && prober.level === 'example' && moved.size > 0)) {
      throw new InconclusiveError(
        `Two writes changed the state in different ways, so effects cannot be counted: ${describeChanges(second.changes)}.`,
      );
    }
  }
  prober.level = level;
  return passed('A new intent added nothing to the first, so the write sets a state.');
}

export function tookEffect({ changes }: ProbeTrial): ProbeResult {
  return passed(`A new intent was applied and seen: ${describeChanges(changes)}.`);
}
