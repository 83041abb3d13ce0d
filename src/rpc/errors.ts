import { randomUUID } from 'node:crypto';
import { BRAND, type Outcome, RetrysafeError } from '../base/errors.js';

/** The `error` member of a JSON-RPC response. */
export interface RpcErrorObject {
  code: number;
  message: string;
  data?: unknown;
}

type RpcErrorDetails = Pick<RpcError, 'method' | 'endpoint' | 'attempts'> &
  Partial<Pick<RpcError, 'status' | 'rpc' | 'operationId' | 'hash'>>;

const CODES = {
  applied: 'RESULT_NOT_KEPT',
  'not-applied': 'NOT_APPLIED',
  unknown: 'OUTCOME_UNKNOWN',
} as const;

/** A call that gave no result. `outcome` covers all of its attempts. */
export class RpcError extends RetrysafeError {
  override name = 'RpcError';
  readonly method: string;
  /** The origin of the last endpoint that was tried. */
  readonly endpoint: string;
  readonly attempts: number;
  /** The status of the last HTTP response, if there was one. */
  readonly status: number | undefined;
  /** What the server said, if it answered with an error. */
  readonly rpc: RpcErrorObject | undefined;

  constructor(outcome: Outcome, message: string, details: RpcErrorDetails) {
    // A read gets an id too. Without one, an effect that let this error through would be taken as not applied itself.
    super(CODES[outcome], message, { operationId: details.operationId ?? randomUUID(), hash: details.hash });
    this.method = details.method;
    this.endpoint = details.endpoint;
    this.attempts = details.attempts;
    this.status = details.status;
    this.rpc = details.rpc;
  }

  /** @internal */
  override get [BRAND](): string {
    return 'RpcError';
  }
}
