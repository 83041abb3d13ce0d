import type { Outcome } from '../base/errors.js';
import type { ReserveMemory } from '../ledger/front.js';
import { inAcceptedCoding } from './content-coding.js';
import { answeringTo, type CallIds } from './json-rpc.js';
import {
  type HttpResponse,
  KEY_HEADER,
  OUTCOME_HEADER,
  REPLAYED_HEADER,
  withoutHeaders,
} from './messages.js';
import { problem } from './problems.js';
import { type StoredResponse, toResponse } from './stored-response.js';

/** Clients act on these, so a handler's own must not contradict ours. */
const OURS = new Set([KEY_HEADER, OUTCOME_HEADER, REPLAYED_HEADER].map((name) => name.toLowerCase()));

type Redaction = (response: HttpResponse) => HttpResponse;

export interface Recipient {
  operationId: string;
  /** The key as the request's header spelled it, if a header carried it. */
  echo: string | undefined;
  acceptEncoding: string | undefined;
  callIds: CallIds | undefined;
  reserveMemory: ReserveMemory | undefined;
}

/** The answers to one keyed request, marked so that its client can tell what they mean. */
export class Replies {
  readonly #recipient: Recipient;

  constructor(recipient: Recipient) {
    this.#recipient = recipient;
  }

  /** The answer that has been recorded. The echoed key tells the client that it is final. */
  recorded({ status, headers: own, body, problem }: HttpResponse, outcome?: Outcome): HttpResponse {
    const { echo } = this.#recipient;
    const headers = withoutHeaders(own, OURS);
    if (echo !== undefined) headers.push([KEY_HEADER, echo]);
    if (outcome || status >= 500 || problem) headers.push([OUTCOME_HEADER, outcome ?? 'applied']);
    return { status, headers, body, problem };
  }

  /** `redact` takes out what this recipient must not see. */
  replayed(stored: StoredResponse | undefined, redact?: Redaction): HttpResponse {
    const first = this.#revive(stored, redact);
    if (!first)
      return this.recorded(problem('result-not-kept', { operationId: this.#recipient.operationId }));
    const response = this.recorded(first, stored?.outcome);
    response.headers.push([REPLAYED_HEADER, 'true']);
    return response;
  }

  /** The handler's own answer, which is not final. */
  unrecorded(response: HttpResponse, outcome: 'not-applied' | 'unknown'): HttpResponse {
    return { ...response, headers: [...withoutHeaders(response.headers, OURS), [OUTCOME_HEADER, outcome]] };
  }

  /** For a retry of an unknown operation: the handler's 5xx again, if it gave one. */
  stillUnknown(stored: StoredResponse | undefined): HttpResponse {
    const first = this.#revive(stored);
    return first
      ? this.unrecorded(first, 'unknown')
      : this.unknown('An earlier request ended without an answer that settles it.');
  }

  unknown(reason: string, status = 500, cause?: unknown): HttpResponse {
    return problem('outcome-unknown', { reason, status, cause, operationId: this.#recipient.operationId });
  }

  /** A stored response, in the form that this request needs. */
  #revive(stored: StoredResponse | undefined, redact?: Redaction): HttpResponse | undefined {
    const { acceptEncoding, callIds, reserveMemory } = this.#recipient;
    let first: HttpResponse;
    try {
      if (!stored) return undefined;
      first = toResponse(stored);
    } catch {
      // Someone settled the record with a value that is no response.
      return undefined;
    }
    const decoded = inAcceptedCoding(redact?.(first) ?? first, acceptEncoding, reserveMemory);
    return callIds ? answeringTo(callIds, decoded, stored.callIds, reserveMemory) : decoded;
  }
}
