/** The first layer of the decision: may this request be repeated when it might have been applied? */
import { methodProperties } from './methods.js';

export interface RequestFacts {
  method: string;
  /** The caller's word that it changes nothing, whatever its method: a search or an RPC read sent as a POST. */
  safe?: boolean;
  /** The caller's word on this request. It overrides the method either way, and `false` overrides a key. */
  idempotent?: boolean;
  /** The idempotency key that it carries. Alone, that is no evidence: most servers ignore the header. */
  key?: string;
  /** The API is known to run each key once. */
  honoursKeys?: boolean;
  /** False if the same bytes cannot be sent again, as with a stream. */
  resendable?: boolean;
  /** Statuses that the API is known to give only before any work. */
  notApplied?: readonly number[] | undefined;
  /** Its `Authorization` header, and when it was sent. A 401 to a token that had expired by then proves that no work was done. */
  credentials?: { authorization: string | null | undefined; atMs: number };
}

export type Idempotence = 'safe' | 'by-method' | 'declared' | 'by-key' | 'none';

export function idempotenceOf(request: RequestFacts): Idempotence {
  const method = methodProperties(request.method);
  if (request.idempotent === false) return 'none';
  if (request.safe ?? method.safe) return 'safe';
  if (request.key !== undefined && request.honoursKeys) return 'by-key';
  if (request.idempotent) return 'declared';
  return method.idempotent && !method.safe ? 'by-method' : 'none';
}

/** The first layer's finding, in words. */
export function describeIdempotence(request: RequestFacts, idempotence: Idempotence): string {
  switch (idempotence) {
    case 'safe':
      return 'the request changes nothing';
    case 'by-method':
      return `${request.method} is idempotent`;
    case 'declared':
      return 'the request is declared idempotent';
    case 'by-key':
      return 'the API honours its key';
    case 'none':
      if (request.idempotent === false) return 'the request is declared not idempotent';
      return request.key === undefined
        ? `this ${request.method} is not known to be idempotent`
        : 'the API is not known to honour its key';
  }
}
