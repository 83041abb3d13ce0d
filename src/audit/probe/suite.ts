/** The order of one endpoint's probes. Each stops as soon as the verdict is clear, to keep real writes few. */
import { KEY_HEADER } from '../../http/messages.js';
import type { DeclaredKey } from '../keys.js';
import type { Redactor } from '../report/redact.js';
import type { ProbeReport } from '../report/report.js';
import { NO_SECOND_USER } from '../report/wording.js';
import { quantities } from './changes.js';
import { changedBody, newIntent, newKeySameBody, newTimestamp, secondUser, tookEffect } from './identity.js';
import type { ProbePlan } from './plan.js';
import { Prober, type ProbeTrial } from './prober.js';
import { burst, checkForLock, lostResponse } from './races.js';
import { lateRepeat, lockDoubt, repeat } from './repeats.js';
import { inconclusive, type ProbeResult, warning } from './results.js';
import { ProbeSession } from './session.js';
import type { ProbeSettings } from './settings.js';

export interface Evidence {
  key: DeclaredKey | undefined;
  /** Where the document speaks of a key that it does not declare. */
  undeclaredKey?: string;
  probes: ProbeReport[];
  /** Set if a new write got a 5xx: whether it left an effect. */
  effectAfter5xx?: boolean;
  /** Why the endpoint cannot be called safe, even if every probe passed. */
  doubt?: string;
}

export async function probeEndpoint(
  plan: ProbePlan,
  settings: ProbeSettings,
  redactor: Redactor,
): Promise<Evidence> {
  if (plan.obstacle) return { key: plan.key, probes: [], doubt: plan.obstacle };
  const session = new ProbeSession(plan, settings, redactor);
  const prober = new Prober(session);
  const suiteDoubt = await runProbes(prober);
  const doubt = prober.counter.doubt ?? suiteDoubt;
  const { key, effectAfter5xx } = prober;
  return { key, effectAfter5xx, probes: session.probes, doubt: doubt && redactor.text(doubt) };
}

/** Returns a doubt if a lock, and not a record, could be what stops a repeat. */
async function runProbes(prober: Prober): Promise<string | undefined> {
  const { session } = prober;
  let first!: ProbeTrial;
  const repeated = await session.probe('repeat', () =>
    tryingUndeclaredKey(prober, async () => repeat(prober, (first = await prober.firstWrite()))),
  );
  if (session.plan.twiceOnly || repeated.result === 'inconclusive') return undefined;
  if (repeated.fault === 'key-ignored')
    await session.probe('concurrent burst', () => checkForLock(prober, first, repeated));
  if (isDuplicate(repeated)) return undefined;

  const replays = (repeated.exchanges.at(-1)?.response?.status ?? 0) < 400;
  const late = await session.probe('late repeat', () => lateRepeat(prober, first, replays));
  if (isDuplicate(late)) return undefined;
  const identity = prober.key
    ? await session.probe('new key, same body', () => newKeySameBody(prober, first))
    : await session.probe('new timestamp', () => newTimestamp(prober, first));
  if (isDuplicate(identity)) return undefined;
  const intent = await session.probe('new intent', () => newIntent(prober, first));
  if (intent.result === 'inconclusive') return undefined;

  const adds = prober.added.size > 0;
  const countable = prober.resources.renewable && prober.level !== 'numbers';
  const unit = adds || !countable ? prober.added : quantities(first.changes);
  const setsState =
    unit.size === 0 && 'The write sets a state, and there is no new resource with a quantity to race on.';
  const raced = await session.probe('concurrent burst', () => burst(prober, unit), setsState);
  const racesFail = isDuplicate(raced) && 'The retry would race, and races already fail.';
  await session.probe(
    'lost response',
    () => lostResponse(prober, unit, first, replays),
    setsState || racesFail,
  );

  const noKey = !prober.key && 'There is no key.';
  const onlySets = !adds && 'The write only sets a state.';
  await session.probe('changed body', () => changedBody(prober, unit), noKey || onlySets);
  const noSecondUser = !session.settings.users.second && NO_SECOND_USER;
  await session.probe('second user', () => secondUser(prober, first, adds), noKey || noSecondUser);
  // A list whose page filled up during the probes would have hidden duplicates. So check that a new write still shows.
  if (adds)
    await session.probe('last control', async () => tookEffect(await prober.firstWrite(first.write.values)));
  return lockDoubt(late, first, adds);
}

/** A gateway in front of the API may honour a key that the document knows nothing of. */
async function tryingUndeclaredKey(prober: Prober, probe: () => Promise<ProbeResult>): Promise<ProbeResult> {
  const result = await probe();
  if (prober.key || prober.session.plan.twiceOnly || !isDuplicate(result)) return result;
  prober.key = { in: 'header', name: KEY_HEADER, required: false };
  if ((await probe().catch(inconclusive)).result === 'passed')
    return warning(`A repeat is applied again unless it has ${KEY_HEADER}, which works but is not declared.`);
  prober.key = undefined;
  return result;
}

function isDuplicate({ fault }: ProbeResult): boolean {
  return fault !== undefined && fault !== 'duplicate-500';
}
