import { invalid } from '../base/errors.js';
import { levelOf, SIGNALS, subscribeToSignals } from './signal.js';

/** `SpanStatusCode.ERROR`. */
const ERROR = 2;

/** The `trace` that `@opentelemetry/api` exports. */
export interface TraceApi {
  getTracer(name: string): {
    startSpan(
      name: string,
      options: { startTime: number; attributes: Record<string, string | undefined> },
    ): { setStatus(status: { code: number; message?: string }): unknown; end(at: number): void };
  };
}

/** Makes a span of each event, under the span that is active where the call was made. Returns a function that stops it. */
export function traceTo(trace: TraceApi): () => void {
  if (typeof trace?.getTracer !== 'function')
    throw invalid('traceTo needs the `trace` of @opentelemetry/api.');
  const tracer = trace.getTracer('retrysafe');
  return subscribeToSignals((signal) => {
    const { name, subject, result, operationId, durationMs = 0, detail } = signal;
    const [label] = SIGNALS[name];
    const now = Date.now();
    const attributes = {
      'retrysafe.result': result,
      'retrysafe.operation_id': operationId,
      ...(label && { [`retrysafe.${label}`]: subject }),
    };
    const span = tracer.startSpan(`retrysafe.${name}`, { startTime: now - durationMs, attributes });
    if (['warn', 'error'].includes(levelOf(signal)))
      span.setStatus({ code: ERROR, message: detail ?? result });
    span.end(now);
  });
}
