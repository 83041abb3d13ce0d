/** A request while its handler runs: what the handler can reach, and what is seen of how it went. */
import { invalid } from '../../base/errors.js';
import type { Exchange } from '../../http/exchange.js';
import type { Conduct } from '../../http/fate.js';
import type { HttpResponse } from '../../http/messages.js';
import { problem } from '../../http/problems.js';
import { TransactionExchange } from '../../http/transaction-exchange.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Opener } from '../../ledger/opener.js';
import type { Operation } from '../../ledger/operation.js';

export interface RequestOperation extends Operation {
  /** Says that nothing happened, and nothing still can. Whatever the answer, the key is freed. */
  notApplied(): void;
  /** Says that the refusal to come, such as a declined card, is final. It is recorded, and a transaction commits. */
  keepWrites(): void;
}

interface Circumstances {
  /** What opens this route's transactions. */
  source: Ledger | Opener;
  abandonMs: number;
  isClientGone(): boolean;
  reported(response: HttpResponse): HttpResponse;
}

const HANDLING = Symbol('retrysafe');
type Subject = { [HANDLING]?: Handling };

export function handlingOf(subject: object): Handling | undefined {
  return (subject as Subject)[HANDLING];
}

/** The operation that a request or context belongs to. Undefined if it has no key. */
export function operationOf(subject: object): RequestOperation | undefined {
  return handlingOf(subject)?.operation;
}

/** The request's transaction. `source` is the ledger, or the function given as `transaction`, and sets the type. */
export function transactionOf<Client>(subject: object, source: Ledger<Client> | Opener<Client>): Client {
  const client = clientOf(subject);
  if (handlingOf(subject)?.source !== source)
    throw invalid(
      'transactionOf needs the function that the route has as "transaction", or else its ledger.',
    );
  return client as Client;
}

export function clientOf(subject: object): unknown {
  const exchange = handlingOf(subject)?.exchange;
  if (exchange instanceof TransactionExchange) return exchange.client;
  throw invalid('This request has no transaction. Give its route the option "transaction".');
}

export class Handling {
  readonly exchange: Exchange | TransactionExchange;
  readonly source: Ledger | Opener;
  readonly conduct: Conduct = { notApplied: false, keepWrites: false, threw: undefined };
  /** Set by the adapter. Gives up on an answer that has been begun, and will never be finished. */
  cutShort: (() => void) | undefined;
  readonly #circumstances: Circumstances;
  readonly #watch: NodeJS.Timeout;
  #operation: RequestOperation | undefined;

  constructor(subject: object, exchange: Exchange | TransactionExchange, circumstances: Circumstances) {
    (subject as Subject)[HANDLING] = this;
    this.exchange = exchange;
    this.source = circumstances.source;
    this.#circumstances = circumstances;
    // A handler that gives up with its client would otherwise keep its lease, or its connection, for ever.
    this.#watch = setInterval(() => {
      if (!circumstances.isClientGone()) return;
      clearInterval(this.#watch);
      void exchange.lost('The client has gone, and the handler has not answered.', 504);
      this.cutShort?.();
    }, circumstances.abandonMs).unref();
  }

  get operation(): RequestOperation {
    this.#operation ??= Object.assign(this.exchange.operation(), {
      notApplied: (): void => {
        this.conduct.notApplied = true;
      },
      keepWrites: (): void => {
        this.conduct.keepWrites = true;
      },
    });
    return this.#operation;
  }

  /** The handler threw. The framework's error handler has yet to answer. */
  threw(error: unknown): void {
    if (this.exchange.provesNotApplied(error)) this.conduct.notApplied = true;
    this.conduct.threw = isHttpError(error) ? 'refusal' : 'fault';
    this.cutShort?.();
  }

  /** Resolves to what the client may be sent. */
  async answered(response: HttpResponse, whole: boolean): Promise<HttpResponse> {
    clearInterval(this.#watch);
    return this.#circumstances.reported(await this.exchange.answered(response, whole, this.conduct));
  }

  /** There will be no answer of the handler's. */
  async failed(reason: string, cause?: unknown): Promise<HttpResponse> {
    if (this.conduct.notApplied) return this.answered(problem('not-applied', { reason, cause }), true);
    clearInterval(this.#watch);
    return this.#circumstances.reported(await this.exchange.lost(reason, 500, cause));
  }
}

/** Of http-errors (Express, Koa, Fastify), Boom, NestJS or Hono. A mere `status` may be another service's. */
function isHttpError(error: unknown): boolean {
  if (typeof error !== 'object' || error === null) return false;
  return 'expose' in error || 'isBoom' in error || 'getStatus' in error || 'getResponse' in error;
}
