import { invalid } from '../base/errors.js';
import { type LogLevel, levelOf, SIGNALS, subscribeToSignals } from './signal.js';

/** A logger in pino's style. Levels that it has no method for are skipped. */
export type Logger = Partial<Record<LogLevel, (fields: object, message: string) => unknown>>;

/**
 * Logs each event: alarms as errors, doubts and failures as warnings, settlements as info, the rest as debug. Returns a
 * function that stops the logging.
 */
export function logTo(logger: Logger): () => void {
  if (typeof (logger?.error ?? logger?.warn ?? logger?.info) !== 'function')
    throw invalid('logTo needs a logger, such as pino() or console.');
  return subscribeToSignals((signal) => {
    const { name, subject, result, operationId, durationMs, detail } = signal;
    const [label] = SIGNALS[name];
    logger[levelOf(signal)]?.(
      { signal: name, ...(label && { [label]: subject }), result, operation: operationId, durationMs },
      `retrysafe ${name}: ${result}${detail ? ` (${detail})` : ''}`,
    );
  });
}
