import { invalid } from './errors.js';
import { isA } from './realms.js';

const ASYNCHRONOUS = new Set<unknown>(['query', 'execute']);
/** Functions that send nothing. Those of postgres.js have members of their own. */
const UNGUARDED = new Set<unknown>(['constructor', 'types', 'typed']);

/** Makes a call of the handler's, and may act before and after it. */
export type Interceptor = (call: () => unknown, method: string | symbol, args: unknown[]) => unknown;

/** The connection as a handler gets it, for the length of one transaction. */
export interface ClientGuard<Client> {
  readonly client: Client;
  /** The first error that doomed the transaction, whether or not the handler let it through. */
  failure: unknown;
  end(): void;
}

/** For a client whose methods send their statements at once. */
export class GuardedClient<Client extends object> implements ClientGuard<Client> {
  readonly client: Client;
  /** The interceptor sets it. */
  failure: unknown;
  #ended = false;

  constructor(connection: Client, intercept: Interceptor = (call) => call()) {
    this.client = new Proxy(connection, {
      apply: (target, self, args: unknown[]) => {
        if (this.#ended) throw refusalAfterEnd(this.failure);
        return Reflect.apply(target as () => unknown, self, args) as unknown;
      },
      get: (target, name) => {
        if (name === 'release') return refuseRelease;
        const member: unknown = Reflect.get(target, name);
        if (typeof member !== 'function' || UNGUARDED.has(name)) return member;
        return (...args: unknown[]) => {
          // Back in the pool, the connection may be in someone else's transaction.
          if (!this.#ended) return intercept(() => member.apply(connection, args), name, args);
          if (ASYNCHRONOUS.has(name)) return Promise.reject(refusalAfterEnd(this.failure));
          throw refusalAfterEnd(this.failure);
        };
      },
    });
  }

  end(): void {
    this.#ended = true;
  }
}

export function refusalAfterEnd(failure: unknown): unknown {
  return failure ?? invalid('This transaction has ended. Await every statement before the handler returns.');
}

/** An interceptor that hears how each asynchronous statement ends, ahead of the handler. */
export function observing(
  onError: (error: unknown) => void,
  onResult?: (result: unknown) => void,
): Interceptor {
  return (call) => {
    const result = call();
    if (isA(result, 'Promise')) result.then(onResult, onError);
    return result;
  };
}

/** Whether this is a handler's `tx`, which works only while its transaction is open. */
export function isGuarded(client: object): boolean {
  return Reflect.get(client, 'release') === refuseRelease;
}

export function refuseRelease(): never {
  throw invalid('Do not release this connection: the ledger does, once the transaction has ended.');
}
