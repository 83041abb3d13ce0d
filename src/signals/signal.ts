/** Every event in one shape, for metrics, spans and logs. It has no key, scope, input, result or payload. */
import { messageOf } from '../base/errors.js';
import { type RetrysafeEvent, subscribe } from './events.js';

/** Each signal, with the name of its subject and what it counts. */
export const SIGNALS = {
  operations: ['kind', 'Calls of the ledger, through any front'],
  settlements: ['kind', 'Unknown records that were settled'],
  sweeps: [undefined, 'Records that sweeps removed'],
  alarms: [undefined, 'Alarms'],
  flows: ['kind', 'Starts, pauses and endings of flows'],
  inserts: ['table', 'Calls of insertOnce'],
  transitions: ['table', 'Calls of transition'],
  client_attempts: ['origin', 'Requests of the retrying client'],
  client_calls: ['origin', 'Calls of the retrying client'],
  rpc_attempts: ['method', 'JSON-RPC requests'],
  sender_steps: ['kind', 'Steps of transfers and orders'],
  inbox_messages: ['consumer', 'Deliveries to an inbox'],
  webhooks: ['kind', 'Arrivals and deliveries of queued webhooks'],
  relay_events: ['topic', 'Tries to publish an event of the outbox'],
} as const;

export interface Signal {
  name: keyof typeof SIGNALS;
  subject?: string;
  /** One of a small, fixed set. */
  result: string;
  /** Default 1. */
  count?: number;
  durationMs?: number;
  operationId?: string;
  detail?: string;
}

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';

const WARNING_RESULTS = new Set([
  'unknown',
  'unavailable',
  'mismatch',
  'conflict',
  'failed',
  'failure',
  'parked',
  'doubt',
  'send-failed',
  'error',
]);

export function levelOf({ name, result }: Signal): LogLevel {
  if (name === 'alarms') return 'error';
  if (WARNING_RESULTS.has(result)) return 'warn';
  return name === 'settlements' ? 'info' : 'debug';
}

/** Hears each event of this process as a signal. Returns a function that stops it. */
export function subscribeToSignals(listener: (signal: Signal) => void): () => void {
  return subscribe((event) => {
    const { durationMs, operationId } = event as Pick<Signal, 'durationMs' | 'operationId'>;
    const signal = signalOf(event);
    if (signal) listener(Object.assign(signal, { durationMs, operationId }));
  });
}

function signalOf(event: RetrysafeEvent): Signal | undefined {
  switch (event.source) {
    case 'ledger':
      return ledgerSignal(event);
    case 'flow':
      return { name: 'flows', subject: event.kind, result: event.type };
    case 'sql': {
      const name = event.type === 'transition' ? 'transitions' : 'inserts';
      return { name, subject: event.table, result: event.result };
    }
    case 'client':
      return event.type === 'attempt'
        ? { name: 'client_attempts', subject: event.origin, result: event.stage, detail: event.reason }
        : { name: 'client_calls', subject: event.origin, result: event.outcome, detail: event.reason };
    case 'rpc':
      if (event.type === 'request') return undefined;
      return { name: 'rpc_attempts', subject: event.method, result: event.type, detail: event.reason };
    case 'sender':
      return {
        name: 'sender_steps',
        subject: event.kind,
        result: event.type,
        detail: event.reason ?? event.hash,
      };
    case 'inbox':
      return { name: 'inbox_messages', subject: event.consumer, result: event.type, detail: errorOf(event) };
    case 'webhook':
      return { name: 'webhooks', subject: event.kind, result: event.type };
    case 'relay': {
      const subject = 'event' in event ? event.event.topic : '';
      return { name: 'relay_events', subject, result: event.type, detail: errorOf(event) };
    }
  }
}

function ledgerSignal(event: Extract<RetrysafeEvent, { source: 'ledger' }>): Signal {
  switch (event.type) {
    case 'call':
      return { name: 'operations', subject: event.kind, result: event.result };
    case 'settled':
      return { name: 'settlements', subject: event.kind, result: event.outcome, detail: `by ${event.by}` };
    case 'swept':
      return { name: 'sweeps', result: 'removed', count: event.removed };
    case 'alarm':
      return { name: 'alarms', result: event.code, detail: event.message };
  }
}

function errorOf(event: object): string | undefined {
  return 'error' in event ? messageOf(event.error) : undefined;
}
