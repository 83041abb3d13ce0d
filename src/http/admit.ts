/** Brings a keyed request to the ledger, for any front: it either wins the right to run, or gets its answer. */
import { hasCode } from '../base/errors.js';
import {
  type ClaimRequest,
  type Engine,
  isDue,
  type Ledger,
  policyFor,
  type Refusal,
  type StoredRecord,
} from '../ledger/front.js';
import type { KeyedRequest } from './keyed-request.js';
import type { HttpResponse } from './messages.js';
import { mayCollide } from './naming.js';
import type { NamingMemory } from './naming-memory.js';
import { problem } from './problems.js';
import { idAfter } from './redirects.js';
import { readStored } from './stored-response.js';

/** As many as browsers follow. */
const MAX_REDIRECTS = 20;

export type Admission<Exchange> =
  { type: 'answer'; response: HttpResponse } | { type: 'run'; exchange: Exchange };

/** Claims the record: by itself, or in a transaction. `withdraw` gives up a claim that others can already see. */
export type Claimer<Exchange> = (
  engine: Engine,
  request: KeyedRequest,
  claim: ClaimRequest,
) => Promise<Refusal | { type: 'run'; exchange: Exchange; withdraw?: () => Promise<unknown> }>;

export interface Admitter<Exchange> {
  ledger: Ledger;
  namings: NamingMemory;
  claimer: Claimer<Exchange>;
}

/** If there is no room to run a request, `whenFull` is the answer to any that is not finished already. */
export async function admit<Exchange>(
  { ledger, namings, claimer }: Admitter<Exchange>,
  request: KeyedRequest,
  whenFull?: HttpResponse,
): Promise<Admission<Exchange>> {
  async function claimUnder(
    engine: Engine,
    named: KeyedRequest,
    isContested?: () => Promise<boolean>,
  ): Promise<Admission<Exchange>> {
    const { name, rules, front, matches, whole } = named;
    if (whenFull && (await liveRecordOf(engine, named))?.state !== 'done')
      return { type: 'answer', response: whenFull };
    const policy = policyFor(engine.settings, name.kind, rules);
    const claimed = await claimer(engine, named, {
      name,
      policy,
      front,
      matches,
      reserveMemory: whole.reserveMemory,
    });
    if (claimed.type === 'run') {
      if (!claimed.withdraw || !(await isContested?.().catch(() => true))) return claimed;
      await claimed.withdraw();
      return { type: 'answer', response: named.replyTo({ type: 'running' }) };
    }
    const stored = claimed.type === 'running' ? undefined : readStored(claimed.record.result);
    const next =
      claimed.type !== 'running' &&
      named.redirectIn(claimed.record, stored) &&
      (await afterRedirects(engine, named, claimed.record));
    return next ? claimUnder(engine, next) : { type: 'answer', response: named.replyTo(claimed, stored) };
  }

  try {
    return await ledger.use(async (engine) => {
      const others = await namings.otherNamesOf(engine, request);
      const recorded =
        others.names.length > 0 ? await recordedAmong(engine, request, [request, ...others.names]) : [];
      const named = recorded[0] ?? request;
      // An instance with other settings may have claimed the request under another name meanwhile. If our claim was
      // slow, even its naming may be new to us.
      return claimUnder(engine, named, async () => {
        const { names } =
          engine.clock.now() < others.completeUntil ? others : await namings.otherNamesOf(engine, request);
        if (names.length === 0) return false;
        const seen = new Set([named, ...recorded].map(({ name }) => name.id));
        const rivals = [request, ...names].filter(({ name }) => !seen.has(name.id));
        return (await recordedAmong(engine, request, rivals)).length > 0;
      });
    });
  } catch (cause) {
    if (!hasCode(cause, 'STORE_UNAVAILABLE') && !hasCode(cause, 'LEDGER_CLOSED')) throw cause;
    const reason = 'The record of keys cannot be reached, so this request was not run.';
    return {
      type: 'answer',
      response: problem('unavailable', { reason, cause, operationId: request.name.id }),
    };
  }
}

/** The request under each of `names` that has a record. */
async function recordedAmong(
  engine: Engine,
  current: KeyedRequest,
  names: KeyedRequest[],
): Promise<KeyedRequest[]> {
  const records = await Promise.all(names.map((named) => liveRecordOf(engine, named)));
  return names.filter((named, at) => {
    const record = records[at];
    return record && (!mayCollide(named.rules, current.rules) || named.isSameRequest(record));
  });
}

async function liveRecordOf({ records }: Engine, { name }: KeyedRequest): Promise<StoredRecord | undefined> {
  const record = await records.peek(name.id);
  return record?.state === 'done' && isDue(record) ? undefined : record;
}

/** The operation that `request` is, if it follows the redirect in `first`, or one that came after that. */
async function afterRedirects(
  engine: Engine,
  request: KeyedRequest,
  first: StoredRecord,
): Promise<KeyedRequest | undefined> {
  let record: StoredRecord | undefined = first;
  for (let count = 0; record?.state === 'done' && count < MAX_REDIRECTS; count++) {
    const redirect = request.redirectIn(record);
    if (!redirect) break;
    const next: StoredRecord | undefined = await engine.records.read(idAfter(record.id));
    // The answer at the target may have set cookies, which only its own record knows of.
    if (!request.isCallerOf(record) && !(next && request.isCallerOf(next))) break;
    if (request.isTargetOf(redirect)) return request.after(record.id);
    // A retry of the request that was redirected gets the redirect again.
    if (request.isSameRequest(record)) break;
    record = next;
  }
  return undefined;
}
