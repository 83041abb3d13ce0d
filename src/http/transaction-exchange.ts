/** A request whose handler's writes commit with its response, or not at all. */
import { hasCode, invalid, RetrysafeError } from '../base/errors.js';
import { GuardedClient } from '../base/guarded-client.js';
import {
  type Engine,
  encodeWithin,
  MAX_RESULT_BYTES,
  type Opener,
  type Operation,
  type Refusal,
  StoreUnavailableError,
  type Transacted,
  transact,
} from '../ledger/front.js';
import { isPostgresJs } from '../sql/drivers.js';
import type { Claimer } from './admit.js';
import { type Conduct, fateInTransaction } from './fate.js';
import type { KeyedRequest } from './keyed-request.js';
import { type HttpResponse, MAX_RESPONSE_BYTES, MIB } from './messages.js';
import { problem } from './problems.js';
import { readStored } from './stored-response.js';

/** Rolls the transaction back. One error serves every request, since only its arrival matters. */
const ROLL_BACK = new Error('The request is rolled back.');

/** Its claims resolve once the transaction is open and holds the record, or when something stands in the way. */
export function claimerInTransaction(opener?: Opener): Claimer<TransactionExchange> {
  return (engine, request, claim) =>
    new Promise((resolve, reject) => {
      const work = ({ client }: { client: unknown }, attemptId: string): Promise<Uint8Array> => {
        // A handler may go on after its answer, and Drizzle or postgres.js would then run its writes outside any transaction.
        // Knex's handle is a function, and refuses by itself.
        const needsGuard = opener && (typeof client === 'object' || isPostgresJs(client));
        const guard = needsGuard ? new GuardedClient(client as object) : undefined;
        const exchange = new TransactionExchange(engine, request, {
          client: guard?.client ?? client,
          attemptId,
          ending: () => ending,
        });
        resolve({ type: 'run', exchange });
        return exchange.result.finally(() => guard?.end());
      };
      const ending = engine.activity.during(() =>
        transact(engine, { request: claim, opener, once: true, work }),
      );
      // These change nothing once the handler has been let in: the exchange then reports the ending.
      ending.then(
        (refusal) => resolve(refusal as Refusal),
        (cause: unknown) =>
          reject(
            hasCode(cause, 'INVALID_ARGUMENT') || hasCode(cause, 'STORE_UNAVAILABLE')
              ? cause
              : new StoreUnavailableError(cause),
          ),
      );
    });
}

interface OpenTransaction {
  client: unknown;
  attemptId: string;
  ending(): Promise<Transacted>;
}

/** As `Exchange`, but the first report ends the transaction, and any later one gets the same reply. */
export class TransactionExchange {
  /** The driver's connection, or the ORM's transaction. */
  readonly client: unknown;
  /** What to commit. It rejects to roll back. */
  readonly result: Promise<Uint8Array>;
  readonly #engine: Engine;
  readonly #request: KeyedRequest;
  readonly #transaction: OpenTransaction;
  #commit!: (result: Uint8Array) => void;
  #rollBack!: (reason: Error) => void;
  #reply: Promise<HttpResponse> | undefined;
  #rolledBack = false;
  #controller: AbortController | undefined;

  constructor(engine: Engine, request: KeyedRequest, transaction: OpenTransaction) {
    this.client = transaction.client;
    this.#engine = engine;
    this.#request = request;
    this.#transaction = transaction;
    this.result = new Promise((resolve, reject) => {
      this.#commit = resolve;
      this.#rollBack = reject;
    });
  }

  operation(): Operation {
    const { id, kind, scope, key } = this.#request.name;
    const refuse = (): Promise<never> =>
      Promise.reject(
        invalid('A transactional route has no steps or saved data. Write through its transaction.'),
      );
    this.#controller = new AbortController();
    if (this.#rolledBack) this.#abort();
    const { signal } = this.#controller;
    const { attemptId } = this.#transaction;
    return {
      id,
      attemptId,
      kind,
      scope,
      key,
      signal,
      saved: undefined,
      save: refuse,
      step: refuse,
    };
  }

  provesNotApplied(error: unknown): boolean {
    return hasCode(error, 'NOT_APPLIED');
  }

  answered(response: HttpResponse, whole: boolean, conduct: Conduct): Promise<HttpResponse> {
    if (this.#reply) return this.#reply;
    const request = this.#request;
    const { replies } = request;
    const { type, outcome } = fateInTransaction(response, request.factsWith(conduct));
    if (type === 'free') return this.#undo(replies.unrecorded(response, 'not-applied'));
    try {
      // The handler may still be writing, so there is no moment at which both to commit and to start sending.
      if (!whole)
        throw invalid(`A transactional route may answer with ${MAX_RESPONSE_BYTES / MIB} MiB at most.`);
      this.#commit(encodeWithin(MAX_RESULT_BYTES, request.toKeep(response, outcome)));
    } catch (cause) {
      return this.lost('The response was too large to keep.', 500, cause);
    }
    this.#reply = this.#transaction.ending().then(
      (ended) =>
        ended.type === 'committed'
          ? replies.recorded(response, outcome)
          : request.replyTo(ended, 'record' in ended ? readStored(ended.record.result) : undefined),
      (cause: unknown) => this.#notCommitted(cause),
    );
    return this.#reply;
  }

  timedOut(reason: string): Promise<HttpResponse> {
    return this.lost(reason, 504);
  }

  lost(reason: string, status: number, cause?: unknown): Promise<HttpResponse> {
    const operationId = this.#request.name.id;
    return this.#reply ?? this.#undo(problem('not-applied', { reason, status, cause, operationId }));
  }

  #undo(reply: HttpResponse): Promise<HttpResponse> {
    this.#rolledBack = true;
    this.#rollBack(ROLL_BACK);
    this.#abort();
    this.#reply = this.#transaction.ending().then(
      () => reply,
      (cause: unknown) => (hasCode(cause, 'OUTCOME_UNKNOWN') ? this.#notCommitted(cause) : reply),
    );
    return this.#reply;
  }

  #notCommitted(cause: unknown): HttpResponse {
    const { name, replies } = this.#request;
    const conflict = this.#engine.transactions?.isConflict(cause);
    if (!conflict && !hasCode(cause, 'NOT_APPLIED'))
      return replies.unknown('The end of its transaction was not confirmed.', 500, cause);
    const reason = 'Its transaction could not commit.';
    return problem('not-applied', { reason, status: conflict ? 503 : 500, cause, operationId: name.id });
  }

  #abort(): void {
    const message = 'This attempt must start nothing more: its transaction was rolled back.';
    this.#controller?.abort(
      new RetrysafeError('LEASE_LOST', message, { operationId: this.#request.name.id }),
    );
  }
}
