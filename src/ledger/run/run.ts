import { invalid, messageOf, NotAppliedError } from '../../base/errors.js';
import { assertMembers, callback } from '../../base/options.js';
import { decodeValue } from '../../base/value-codec.js';
import type { Engine } from '../engine.js';
import { type Policy, policyFor } from '../options.js';
import { provesNotApplied } from '../record/error-owner.js';
import { assertName, stepId } from '../record/identity.js';
import { outcomeUnknown, replayOrRefuse } from '../record/refusals.js';
import { encodeResult } from '../record/results.js';
import type { Attempt } from './attempt.js';
import { type ClaimRequest, claim } from './claim.js';
import { type Effect, type Operation, RunningOperation, type StepOptions } from './operation.js';
import { StepList } from './step-list.js';

/** An operation that goes on after a crash reads all its steps again, and so does a sweep. */
export const MAX_STEPS = 10_000;

export interface RunResult<T> {
  /** As it reads back from the store, on the first run too. */
  value: T;
  /** The value comes from the record, not from this call's effect. */
  replayed: boolean;
}

export async function run<T>(
  engine: Engine,
  request: ClaimRequest,
  effect: Effect<T>,
): Promise<RunResult<T>> {
  const claimed = await claim(engine, request);
  if (claimed.type === 'claimed') return await execute(engine, claimed.attempt, effect, request.policy);
  return { value: replayOrRefuse(request.name, claimed) as T, replayed: true };
}

/** The handle that an effect gets. */
export function operationOf(engine: Engine, attempt: Attempt): Operation {
  let taken: Set<string> | undefined;
  let list: StepList | undefined;
  return new RunningOperation(attempt, async (name, effect, options = {}) => {
    assertName('A step name', name);
    callback()(effect, 'The second argument of step');
    assertMembers('step', options, ['kind', 'repeatable', 'wait']);
    taken ??= new Set();
    list ??= new StepList(engine.records, attempt);
    // In a loop, a repeated name would get the first step's result and silently skip its own effect.
    if (taken.has(name)) throw invalid(`The step name "${name}" is used twice. Give each step its own.`);
    if (taken.size >= MAX_STEPS) throw invalid(`An operation may have ${MAX_STEPS} steps at most.`);
    taken.add(name);
    try {
      return await runStep(engine, attempt, list, name, effect, options);
    } catch (error) {
      taken.delete(name);
      throw error;
    }
  });
}

async function execute<T>(
  engine: Engine,
  attempt: Attempt,
  effect: Effect<T>,
  policy: Policy,
): Promise<RunResult<T>> {
  let value: T;
  try {
    value = await effect(operationOf(engine, attempt));
  } catch (error) {
    throw await fail(attempt, policy, error);
  }
  const own = encodeResult(engine, attempt.name.id, value);
  const earlier = await attempt.complete(own);
  if (earlier) return { value: decodeValue(earlier) as T, replayed: true };
  return { value: own ? (decodeValue(own) as T) : value, replayed: false };
}

/** Records what a throw means, and gives the error for the caller. */
async function fail(attempt: Attempt, policy: Policy, error: unknown): Promise<Error> {
  const { name } = attempt;
  if (!provesNotApplied(attempt, policy, error)) {
    await attempt.doubt(messageOf(error));
    return outcomeUnknown(name, messageOf(error), error);
  }
  if (await attempt.release()) {
    return new NotAppliedError(messageOf(error), { operationId: name.id, cause: error });
  }
  return outcomeUnknown(name, 'this attempt was not, but another attempt or a step may have been', error);
}

async function runStep<T>(
  engine: Engine,
  parent: Attempt,
  list: StepList,
  step: string,
  effect: Effect<T>,
  options: StepOptions,
): Promise<T> {
  const kind = options.kind ?? `${parent.name.kind}/${step}`;
  assertName("A step's kind", kind);
  const name = { ...parent.name, id: stepId(parent.name.id, step), kind };
  // A step has no window of its own: it goes when its parent does.
  const policy = { ...policyFor(engine.settings, kind, options), windowMs: null };
  const claimed = await claim(engine, { name, policy, parent: parent.name.id });

  // The step is claimed before the parent's record names it, and runs only after. So whoever frees the parent
  // either sees the step, or has shut this attempt out before the step could start.
  try {
    if (claimed.type === 'claimed' || !(await list.names()).has(step)) await list.confirm(step);
  } catch (error) {
    if (claimed.type === 'claimed') await claimed.attempt.release();
    throw error;
  }
  if (claimed.type !== 'claimed') return replayOrRefuse(name, claimed) as T;
  return (await execute(engine, claimed.attempt, effect, policy)).value;
}
