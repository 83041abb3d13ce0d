import { messageOf } from '../base/errors.js';
import { type HttpResponse, pathOf, type RequestHead } from '../http/messages.js';

export interface LogEntry {
  level: 'info' | 'warn' | 'error';
  message: string;
  [field: string]: unknown;
}

export type Log = (entry: LogEntry) => void;

/** One entry for a refusal of ours. It has no header's value, query, key or body, since any of them may hold a secret. */
export function logRefusal(log: Log, head: RequestHead, { status, problem }: HttpResponse): void {
  if (!problem) return;
  log({
    level: status >= 500 ? 'error' : 'warn',
    message: problem.detail,
    problem: problem.type,
    status,
    method: head.method,
    path: pathOf(head),
    operation: problem.operationId,
    changed: problem.changed,
    cause: problem.cause === undefined ? undefined : messageOf(problem.cause),
  });
}
