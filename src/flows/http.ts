/** Starts a flow under a request's key, and says what to answer. It suits any framework, since it writes nothing itself. */
import type { Duration } from '../base/duration.js';
import { invalid, RetrysafeError } from '../base/errors.js';
import { json } from '../base/json.js';
import { assertMembers, flag } from '../base/options.js';
import { ValueLimitError } from '../base/value-codec.js';
import { parseKeyHeader } from '../http/key-sources.js';
import {
  type HeaderList,
  type HttpResponse,
  KEY_HEADER,
  OUTCOME_HEADER,
  REPLAYED_HEADER,
} from '../http/messages.js';
import { problem } from '../http/problems.js';
import { faultInName } from '../ledger/front.js';
import type { FlowDefinition } from './definition.js';
import { FlowFailedError, type FlowRequest, type Flows } from './flows.js';

const PARTLY_APPLIED = {
  outcome: 'unknown',
  next: 'That is final for this key. Some of its work was not undone, and a new key would repeat that.',
} as const;

export type FlowHttpRequest<Input> = Pick<FlowRequest<Input>, 'window'> & {
  /** The request's `Idempotency-Key` header, as it came. */
  key: string | string[] | null | undefined;
  /** Whose request it is. If that is undefined, it is refused. */
  scope: string | undefined;
  input: Input;
  /** How long to wait for the result before answering 202. Default 5 s. */
  wait?: Duration;
  /** Tells the client why the flow failed. The reason may quote a step's error, so the default is false. */
  showReason?: boolean;
};

/** Fits both `response.writeHead(status, headers).end(body)` and `new Response(body, answer)`. */
export interface FlowAnswer {
  status: number;
  headers: Record<string, string>;
  body: string;
}

export async function answerWithFlow<Input>(
  flows: Flows,
  flow: FlowDefinition<Input>,
  request: FlowHttpRequest<NoInfer<Input>>,
): Promise<FlowAnswer> {
  assertMembers('answerWithFlow', request, ['key', 'scope', 'input', 'window', 'wait', 'showReason']);
  if (!('scope' in request))
    throw invalid('answerWithFlow needs "scope", or one client could get the result of another\'s key.');
  const { status, headers, body } = await respond(flows, flow, request);
  return { status, headers: Object.fromEntries(headers), body: Buffer.from(body).toString() };
}

async function respond<Input>(
  flows: Flows,
  flow: FlowDefinition<Input>,
  { key: given, scope, input, window, wait = '5s', showReason = false }: FlowHttpRequest<Input>,
): Promise<HttpResponse> {
  flag(showReason, 'showReason');
  if (given === undefined || given === null) return problem('key-missing');
  const header = [given].flat().join(', ');
  const reading = parseKeyHeader(header);
  if ('fault' in reading)
    return problem('key-invalid', { reason: `The ${KEY_HEADER} header ${reading.fault}.` });
  if (scope === undefined || faultInName(scope)) return problem('scope-missing');

  const name = { scope, key: reading.key };
  // The echoed key tells a client that an answer is the recorded one, and final.
  const echo: HeaderList[number] = [KEY_HEADER, header];
  try {
    const { value, replayed } = await flows.run(flow, { ...name, input, window, wait });
    return jsonResponse(200, value ?? null, replayed ? [echo, [REPLAYED_HEADER, 'true']] : [echo]);
  } catch (error) {
    if (!(error instanceof RetrysafeError)) throw error;
    const { code, operationId } = error;
    if (error instanceof FlowFailedError) {
      const reason = showReason ? error.reason : undefined;
      const failed = problem('flow-failed', {
        operationId,
        reason,
        ...(error.outcome === 'unknown' && PARTLY_APPLIED),
      });
      return { ...failed, headers: [...failed.headers, echo] };
    }
    if (error.cause instanceof ValueLimitError)
      return problem('body-too-large', {
        reason: `The input was refused: ${error.cause.message}.`,
        next: 'Send less.',
      });
    if (code === 'KEY_REUSED') return problem('key-reused', { operationId });
    if (code === 'STORE_UNAVAILABLE' || code === 'LEDGER_CLOSED')
      return problem('unavailable', { operationId });
    if (code !== 'IN_PROGRESS') throw error;
    // A 202 promises that the flow will finish, which a start in a transaction that is still open does not.
    const status = await flows.status(flow, name).catch(() => undefined);
    if (!status) return problem('in-progress', { operationId });
    return jsonResponse(202, { operationId }, [
      [OUTCOME_HEADER, 'unknown'],
      ['Retry-After', '1'],
    ]);
  }
}

function jsonResponse(status: number, value: unknown, headers: HeaderList): HttpResponse {
  return {
    status,
    headers: [['Content-Type', 'application/json'], ['Cache-Control', 'no-store'], ...headers],
    body: Buffer.from(json(value, 0)),
  };
}
