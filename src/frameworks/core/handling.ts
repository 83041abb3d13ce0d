/** A request while its handler runs: what the handler can reach, and what is seen of how it went. */
import type { Clock, Timer } from '../../base/clock.js';
import { invalid } from '../../base/errors.js';
import type { Exchange } from '../../http/exchange.js';
import type { Conduct } from '../../http/fate.js';
import type { HttpResponse } from '../../http/messages.js';
import { problem } from '../../http/problems.js';
import type { TransactionExchange } from '../../http/transaction-exchange.js';
import { attributeError, type Ledger, type Opener, type Operation } from '../../ledger/front.js';

export interface RequestOperation extends Operation {
  /** Says that nothing happened, and nothing still can. Whatever the answer, the key is freed. */
  notApplied(): void;
  /** Says that the refusal to come, such as a declined card, is final. It is recorded, and a transaction commits. */
  keepWrites(): void;
}

interface HandlingContext {
  /** What opens this route's transactions. */
  source: Ledger | Opener;
  clock: Clock;
  abandonMs: number;
  isClientGone(): boolean;
  reported(response: HttpResponse): HttpResponse;
}

const HANDLING = Symbol.for('retrysafe.handling');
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
  if (exchange && 'client' in exchange) return exchange.client;
  throw invalid('This request has no transaction. Give its route the option "transaction".');
}

export class Handling {
  readonly exchange: Exchange | TransactionExchange;
  readonly source: Ledger | Opener;
  readonly conduct: Conduct = { notApplied: false, keepWrites: false, threw: undefined };
  /** Set by the adapter. Gives up on an answer that has been begun, and will never be finished. */
  cutShort: (() => void) | undefined;
  readonly #context: HandlingContext;
  #watch: Timer;
  #operation: RequestOperation | undefined;

  constructor(subject: object, exchange: Exchange | TransactionExchange, context: HandlingContext) {
    (subject as Subject)[HANDLING] = this;
    this.exchange = exchange;
    this.source = context.source;
    this.#context = context;
    this.#watch = this.#watchClient();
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
    // The framework passes the error on to outer layers, which may be in an operation of their own.
    attributeError(this.operation.id, error);
    this.conduct.threw ??= kindOfThrow(error);
    this.cutShort?.();
  }

  /** Resolves to what the client may be sent. */
  async answered(response: HttpResponse, whole: boolean): Promise<HttpResponse> {
    this.#watch.cancel();
    return this.#context.reported(await this.exchange.answered(response, whole, this.conduct));
  }

  /** There will be no answer of the handler's. */
  async failed(reason: string, cause?: unknown): Promise<HttpResponse> {
    if (this.conduct.notApplied) return this.answered(problem('not-applied', { reason, cause }), true);
    this.#watch.cancel();
    return this.#context.reported(await this.exchange.lost(reason, 500, cause));
  }

  /** A handler that gives up with its client would otherwise keep its lease, or its connection, for ever. */
  #watchClient(): Timer {
    const look = (): void => {
      if (!this.#context.isClientGone()) return void (this.#watch = this.#watchClient());
      void this.exchange.timedOut('The client has gone, and the handler has not answered.');
      this.cutShort?.();
    };
    return this.#context.clock.after(this.#context.abandonMs, look, 'background');
  }
}

function kindOfThrow(error: unknown): Conduct['threw'] {
  const has = (member: string): boolean => member in Object(error);
  // NestJS's and Hono's own errors.
  if (has('getStatus') || has('getResponse')) return 'refusal';
  // Those of axios, got and ky, also once http-errors or Boom has marked them.
  if (has('response')) return 'relayed';
  // http-errors, which Express, Koa and Fastify use, or Boom. A mere `status` may be another service's.
  if (has('expose') || has('isBoom')) return 'refusal';
  // Those of undici, and of SDKs such as Stripe's.
  return has('headers') ? 'relayed' : 'fault';
}
