/** One try at a run of messages, in one transaction. */
import { hasCode } from '../../base/errors.js';
import { encodeValue } from '../../base/value-codec.js';
import type { Refusal } from '../../ledger/claim.js';
import type { Engine } from '../../ledger/engine.js';
import { type Opener, transactThrough } from '../../ledger/opener.js';
import { replayOrRefuse } from '../../ledger/refusals.js';
import { standingOf } from '../../ledger/states.js';
import type { Insert, Store } from '../../ledger/store.js';
import { type TransactionCall, transactionsOf } from '../../ledger/transaction.js';
import { claimOf, completionOf, escaped, isEscape } from '../../ledger/transaction-try.js';
import { isAlive, isOutage, isRefusedCommit } from './blame.js';
import type { InBulk, TransactionalHandler } from './handler.js';
import type { Fault, Item, Tried } from './tried.js';

const NO_RESULT = encodeValue(undefined);

type Work = TransactionCall<unknown>['work'];

/**
 * The first message's record is the transaction's own, so the ledger's retries and its settling of a lost commit serve
 * them all. There is no savepoint for each message, which would double the round trips: a failure undoes the run.
 */
export class Together<I extends Item> {
  readonly #engine: Engine;
  readonly #items: I[];
  readonly #first: I;
  readonly #handler: TransactionalHandler<unknown, unknown> | InBulk<unknown, unknown>;
  /** Of the new messages after the first. */
  #claims = new Map<I, Insert>();
  #ran = new Set<I>();
  #stage: 'claiming' | 'handling' | 'disconnected' | 'committing' = 'claiming';
  /** The message that the work stopped at, if it was at one. */
  #suspect: I | undefined;

  constructor(
    engine: Engine,
    items: I[],
    handler: TransactionalHandler<unknown, unknown> | InBulk<unknown, unknown>,
  ) {
    this.#engine = engine;
    this.#items = items;
    this.#first = items[0] as I;
    this.#handler = handler;
  }

  async try(open: Opener | undefined): Promise<Tried<I>> {
    const work: Work = (transaction, token) => this.#work(transaction, token);
    try {
      const ended = await transactThrough(this.#engine, open, { request: this.#first.request, work });
      return ended.type === 'committed' ? { type: 'committed', ran: this.#ran } : refused(this.#first, ended);
    } catch (error) {
      return this.#failed(error);
    }
  }

  async #work(transaction: Parameters<Work>[0], token: string): ReturnType<Work> {
    [this.#stage, this.#ran, this.#suspect] = ['claiming', new Set(), undefined];
    await this.#claimOthers(transaction, token);
    this.#stage = 'handling';
    try {
      await this.#handle(transaction.client, [this.#first, ...this.#claims.keys()]);
    } catch (error) {
      if (!(await isAlive(transaction.session))) this.#stage = 'disconnected';
      throw error;
    }
    [this.#stage, this.#suspect] = ['committing', undefined];
    // These are refused only if a handler ended the transaction, which the first's completion then shows.
    const completions = [...this.#claims].map(([{ request }, claim]) =>
      completionOf(request, claim, NO_RESULT),
    );
    if (completions.length > 0) await transaction.write(completions);
    return NO_RESULT;
  }

  /** Throws at a message that is neither new nor a duplicate. */
  async #claimOthers(transaction: Pick<Store, 'read' | 'write'>, token: string): Promise<void> {
    const claims = (this.#claims = new Map<I, Insert>());
    const fingerprints = new Map<string, string>();
    for (const item of this.#items) {
      const { id, fingerprint } = item.request.name;
      const earlier = fingerprints.get(id);
      if (earlier !== undefined && earlier !== fingerprint) this.#stopAt(item);
      if (earlier === undefined && item !== this.#first)
        claims.set(item, claimOf(this.#engine, item.request, token));
      fingerprints.set(id, fingerprint);
    }
    if (claims.size === 0) return;
    const inserts = [...claims.values()];
    const results = await transaction.write(inserts);
    const unseen = inserts.filter((_, at) => results[at] === false).map(({ id }) => id);
    const records = new Map(
      (unseen.length > 0 ? await transaction.read(unseen) : []).map((record) => [record.id, record]),
    );
    for (const [at, [item, claim]] of [...claims].entries()) {
      const result = results[at] || records.get(claim.id);
      if (result === true) continue;
      if (!result || standingOf(result, claim.fingerprint) !== 'done') this.#stopAt(item);
      claims.delete(item);
    }
  }

  #stopAt(item: I): never {
    this.#suspect = item;
    throw new Error('A message must be tried alone.');
  }

  async #handle(tx: unknown, items: I[]): Promise<void> {
    const handler = this.#handler;
    if (typeof handler !== 'function') {
      this.#ran = new Set(items);
      if (items.length === 1) this.#suspect = this.#first;
      await handler.bulk(
        tx,
        items.map(({ take }) => take()),
      );
      return;
    }
    for (const item of items) {
      this.#ran.add((this.#suspect = item));
      await handler(tx, item.take());
    }
  }

  async #failed(error: unknown): Promise<Tried<I>> {
    const [stage, suspect, isAlone] = [this.#stage, this.#suspect, this.#items.length === 1];
    const blame = (fault: Fault): Tried<I> => ({ type: 'first-failed', error, fault });
    if (hasCode(error, 'OUTCOME_UNKNOWN') && error.operationId === this.#first.request.name.id) {
      if (isEscape(error)) await this.#markEscaped();
      return blame('contention');
    }
    if (transactionsOf(this.#engine).isConflict(error))
      return isAlone ? blame('contention') : { type: 'split' };
    if (stage === 'claiming' && !suspect) {
      if (hasCode(error, 'INVALID_ARGUMENT')) throw error;
      return blame('outage');
    }
    if (stage === 'disconnected' || isOutage(error) || (stage === 'committing' && !isRefusedCommit(error)))
      return blame('outage');
    // On Postgres an error that one handler swallowed fails the next, so only the first to run is sure to be at fault.
    if (isAlone || suspect === this.#first) return blame('message');
    return { type: 'split', at: suspect && this.#items.indexOf(suspect) };
  }

  /** A handler ended the transaction. Whatever ran may have committed, and whatever did not run must stay free. */
  async #markEscaped(): Promise<void> {
    const engine = this.#engine;
    await Promise.allSettled(
      [...this.#claims].map(([item, claim]) =>
        this.#ran.has(item) ? escaped(engine, claim) : engine.records.remove(claim),
      ),
    );
  }
}

function refused<I extends Item>({ request }: I, refusal: Refusal): Tried<I> {
  try {
    if (refusal.type !== 'done') replayOrRefuse(request.name, refusal);
    return { type: 'first-duplicate' };
  } catch (error) {
    return { type: 'first-failed', error, fault: refusal.type === 'running' ? 'contention' : 'message' };
  }
}
