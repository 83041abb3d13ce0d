/** Brings a keyed request to the ledger, for any front: it either wins the right to run, or gets its answer. */
import { hasCode } from '../base/errors.js';
import {
  type ClaimRequest,
  type Engine,
  type Ledger,
  policyFor,
  type Refusal,
  type StoredRecord,
} from '../ledger/front.js';
import type { KeyedRequest } from './keyed-request.js';
import type { HttpResponse } from './messages.js';
import type { NamingMemory } from './naming-memory.js';
import { problem } from './problems.js';
import { idAfter } from './redirects.js';
import { type ChosenName, chooseName, isLive } from './rivals.js';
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
    isContested?: ChosenName['isContested'],
  ): Promise<Admission<Exchange>> {
    const { name, rules, front, matches, whole } = named;
    if (whenFull && !(await isFinished(engine, named))) return { type: 'answer', response: whenFull };
    const policy = policyFor(engine.settings, name.kind, rules);
    const claimed = await claimer(engine, named, {
      name,
      policy,
      front,
      matches,
      isContested,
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
      const { named, isContested } = await chooseName(engine, namings, request);
      return claimUnder(engine, named, isContested);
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

async function isFinished({ records }: Engine, { name }: KeyedRequest): Promise<boolean> {
  const record = await records.peek(name.id);
  return isLive(record) && record.state === 'done';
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
