import { invalid } from '../../base/errors.js';
import { callback } from '../../base/options.js';
import type { Operation } from '../../ledger/front.js';
import type { Message } from './message.js';

/** Writes through `tx`, and does nothing else: if its transaction is rolled back, it is called again. */
export type TransactionalHandler<Client, Payload> = (tx: Client, message: Message<Payload>) => unknown;

export interface Elsewhere<Payload> {
  effect: (op: Operation, message: Message<Payload>) => unknown;
}

export interface InBulk<Client, Payload> {
  bulk: (tx: Client, messages: Message<Payload>[]) => unknown;
}

export type Handler<Client, Payload> =
  TransactionalHandler<Client, Payload> | InBulk<Client, Payload> | Elsewhere<Payload>;

/**
 * A handler that gets all of a transaction's new messages at once, in order, so that one statement can serve them.
 * If it fails, they are halved until the one at fault is alone.
 */
export function inBulk<Client = unknown, Payload = unknown>(
  bulk: InBulk<Client, Payload>['bulk'],
): InBulk<Client, Payload> {
  callback()(bulk, "inBulk's argument");
  return { bulk };
}

/**
 * A handler whose effect is not in this database, such as a call to a bank. It runs as in `ledger.run`: at most once,
 * and after a throw or a crash only if the consumer's check, or an operator, says that it was not applied.
 */
export function elsewhere<Payload = unknown>(effect: Elsewhere<Payload>['effect']): Elsewhere<Payload> {
  callback()(effect, "elsewhere's argument");
  return { effect };
}

/** The user's own function. */
export function functionOf<Client, Payload>(handler: Handler<Client, Payload>): unknown {
  const own = typeof handler === 'function' ? handler : (Object(handler).bulk ?? Object(handler).effect);
  if (typeof own === 'function') return own;
  throw invalid('The handler must be a function of (tx, message), or come from inBulk or elsewhere.');
}
