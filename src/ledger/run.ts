import { hasCode, invalid, messageOf, NotAppliedError } from '../base/errors.js';
import { plainCopy } from '../base/plain-copy.js';
import { decodeValue } from '../base/value-codec.js';
import type { Attempt } from './attempt.js';
import { type ClaimRequest, claim } from './claim.js';
import type { Engine } from './engine.js';
import { assertName, stepId } from './identity.js';
import { type Effect, type Operation, RunningOperation, type StepOptions } from './operation.js';
import { type Policy, policyFor } from './options.js';
import { outcomeUnknown, replayOrRefuse } from './refusals.js';
import { encodeResult } from './results.js';

/** Their names are kept in the parent's record, which each step rewrites. */
const MAX_STEPS = 1000;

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
  return new RunningOperation(attempt, async (name, effect, options = {}) => {
    assertName('A step name', name);
    taken ??= new Set();
    // In a loop, a repeated name would get the first step's result and silently skip its own effect.
    if (taken.has(name)) throw invalid(`The step name "${name}" is used twice. Give each step its own.`);
    if (taken.size >= MAX_STEPS) throw invalid(`An operation may have ${MAX_STEPS} steps at most.`);
    taken.add(name);
    try {
      return await runStep(engine, attempt, name, effect, options);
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
  const copy = plainCopy(value);
  const own = encodeResult(engine, attempt.name.id, copy ?? value);
  const earlier = await attempt.complete(own);
  if (earlier) return { value: decodeValue(earlier) as T, replayed: true };
  return { value: own ? ((copy ?? decodeValue(own)) as T) : value, replayed: false };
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

/**
 * The verdict on some other operation, passing through this effect, says nothing about this effect. A step's does
 * if the flow is repeatable, since only then are all its writes known to be in steps.
 */
export function provesNotApplied({ name, notes }: Attempt, { repeatable }: Policy, error: unknown): boolean {
  if (!hasCode(error, 'NOT_APPLIED')) return false;
  const about = error.operationId;
  if (about === undefined) return true;
  return repeatable && (notes.steps ?? []).some((step) => stepId(name.id, step) === about);
}

async function runStep<T>(
  engine: Engine,
  parent: Attempt,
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
  const steps = parent.notes.steps ?? [];
  const named = steps.includes(step);
  try {
    if (!named || claimed.type === 'claimed') await parent.note({ steps: named ? steps : [...steps, step] });
  } catch (error) {
    if (claimed.type === 'claimed') await claimed.attempt.release();
    throw error;
  }
  if (claimed.type !== 'claimed') return replayOrRefuse(name, claimed) as T;
  return (await execute(engine, claimed.attempt, effect, policy)).value;
}
