/** A request whose handler's writes commit with its response, or not at all. */
import { hasCode, invalid, RetrysafeError } from '../base/errors.js';
import type { Engine } from '../ledger/engine.js';
import type { Ledger } from '../ledger/ledger.js';
import { type Opener, transactThrough } from '../ledger/opener.js';
import type { Operation } from '../ledger/operation.js';
import { policyFor } from '../ledger/options.js';
import { encodeWithin, MAX_RESULT_BYTES } from '../ledger/results.js';
import type { Transacted } from '../ledger/transaction.js';
import { GuardedClient } from '../sql/guarded-client.js';
import { type Conduct, commits } from './fate.js';
import { type HttpResponse, MAX_BODY_BYTES } from './messages.js';
import { problem } from './problems.js';
import { type Keyed, replyTo, storeDown } from './protect.js';

export type TransactionAdmission =
  { type: 'answer'; response: HttpResponse } | { type: 'run'; exchange: TransactionExchange };

/** Rolls the transaction back. One error serves every request, since only its arrival matters. */
const ROLL_BACK = new Error('The request is rolled back.');

/** Resolves once the transaction is open and holds the claim, or when something stands in the way. */
export function admitInTransaction(
  ledger: Ledger,
  request: Keyed,
  opener?: Opener,
): Promise<TransactionAdmission> {
  return new Promise((resolve, reject) => {
    const { name, saved, rules } = request;
    let exchange: TransactionExchange | undefined;
    const ending: Promise<Transacted> = ledger.use((engine) => {
      const call = {
        request: { name, saved, policy: policyFor(engine.settings, name.kind, rules) },
        once: true,
        work({ client }: { client: unknown }, attemptId: string): Promise<Uint8Array> {
          // A handler may go on after its answer, and Drizzle would then run its writes outside any transaction.
          // Knex's handle is a function, and refuses by itself.
          const guard =
            opener && typeof client === 'object' ? new GuardedClient(client as object) : undefined;
          exchange = new TransactionExchange(engine, request, {
            client: guard?.client ?? client,
            attemptId,
            ending: () => ending,
          });
          resolve({ type: 'run', exchange });
          return exchange.result.finally(() => guard?.end());
        },
      };
      return transactThrough(engine, opener, call);
    });
    const refuse = async (): Promise<HttpResponse> => {
      try {
        return await replyTo((await ending) as Exclude<Transacted, { type: 'committed' }>, request);
      } catch (cause) {
        if (hasCode(cause, 'INVALID_ARGUMENT')) throw cause;
        return storeDown(name, cause);
      }
    };
    const onEnd = (): void => {
      if (!exchange) refuse().then((response) => resolve({ type: 'answer', response }), reject);
    };
    ending.then(onEnd, onEnd);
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
  readonly #request: Keyed;
  readonly #transaction: OpenTransaction;
  #commit!: (result: Uint8Array) => void;
  #rollBack!: (reason: Error) => void;
  #reply: Promise<HttpResponse> | undefined;
  #rolledBack = false;
  #controller: AbortController | undefined;

  constructor(engine: Engine, request: Keyed, transaction: OpenTransaction) {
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
      saved: this.#request.saved,
      save: refuse,
      step: refuse,
    };
  }

  provesNotApplied(error: unknown): boolean {
    return hasCode(error, 'NOT_APPLIED');
  }

  answered(response: HttpResponse, whole: boolean, conduct: Conduct): Promise<HttpResponse> {
    if (this.#reply) return this.#reply;
    const { replies } = this.#request;
    if (!commits(response, conduct)) return this.#undo(replies.unrecorded(response, 'not-applied'));
    try {
      // The handler may still be writing, so there is no moment at which both to commit and to start sending.
      if (!whole)
        throw invalid(`A transactional route may answer with ${MAX_BODY_BYTES / 2 ** 20} MiB at most.`);
      this.#commit(encodeWithin(MAX_RESULT_BYTES, replies.toKeep(response)));
    } catch (cause) {
      return this.lost('The response was too large to keep.', 500, cause);
    }
    this.#reply = this.#transaction.ending().then(
      (ended) => (ended.type === 'committed' ? replies.recorded(response) : replyTo(ended, this.#request)),
      (cause: unknown) => this.#notCommitted(cause),
    );
    return this.#reply;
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
