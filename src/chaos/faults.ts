/** What can go wrong with one exchange, and how a seed picks it. */
import { hash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Duration } from '../base/duration.js';
import { invalid } from '../base/errors.js';
import { matching, members, type OptionReader } from '../base/options.js';

export const FAULT_TYPES = [
  'drop-request',
  'drop-response',
  'cut-request',
  'cut-response',
  'delay-request',
  'delay-response',
  'duplicate',
  'refuse',
] as const;

export type FaultType = (typeof FAULT_TYPES)[number];

export interface Fault {
  type: FaultType;
  /** For a delay: how long. By default the proxy's `delay`. */
  delay?: Duration;
  /** For a delay: wait for this instead of a time. */
  until?: Promise<unknown>;
  /** For a drop or a cut: leave the client waiting, where by default its connection is closed. */
  hang?: boolean;
  /** For `refuse`. By default 429. */
  status?: number;
  /** For `refuse`: the `Retry-After` to send. By default 1. */
  retryAfter?: number | string;
}

export interface ProxiedRequest {
  /** Counts from 1, in the order in which requests arrived whole. */
  number: number;
  method: string;
  /** Path and query. */
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** Picks a request's fault. `'none'` spares it, and `undefined` leaves it to the rates. */
export type FaultScript = (request: ProxiedRequest) => Fault | FaultType | 'none' | undefined;

/** The share of requests, from 0 to 1, that get each fault. A request gets one at most. */
export type FaultRates = Partial<Record<FaultType, number>>;

export function faultOf(choice: Fault | FaultType): Fault {
  const fault = typeof choice === 'string' ? { type: choice } : choice;
  if (FAULT_TYPES.includes(fault.type)) return fault;
  throw invalid(`"${fault.type}" is not a fault. Choose from ${FAULT_TYPES.join(', ')}.`);
}

const share = matching<number>(
  'from 0 to 1',
  (value) => typeof value === 'number' && value >= 0 && value <= 1,
);

export const faultRates: OptionReader<FaultRates> = (value, name) => {
  const rates = members(Object.fromEntries(FAULT_TYPES.map((type) => [type, share])))(value, name);
  const total = FAULT_TYPES.reduce((sum, type) => sum + (rates[type] ?? 0), 0);
  if (total > 1 + 1e-9)
    throw invalid('The rates add up to more than 1, and a request gets one fault at most.');
  return rates;
};

/** Depends on the seed and the request's number alone, so a scripted fault does not shift those after it. */
export function drawFault(rates: FaultRates, seed: number | string, number: number): Fault | undefined {
  let draw = hash('sha256', `${seed}:${number}`, 'buffer').readUInt32BE() / 2 ** 32;
  for (const type of FAULT_TYPES) {
    draw -= rates[type] ?? 0;
    if (draw < 0) return { type };
  }
  return undefined;
}
