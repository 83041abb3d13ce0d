import type { Duration } from '../base/duration.js';
import type { Outcome } from '../base/errors.js';
import type { Listener } from '../base/events.js';
import {
  anObject,
  callback,
  delay,
  flag,
  httpUrl,
  listOf,
  matching,
  members,
  oneOf,
  readOptions,
  required,
  wholeNumber,
} from '../base/options.js';
import { RetryBudget } from '../retry/budget.js';
import { type EndpointOptions, HttpEndpoint } from './endpoint.js';
import { type MethodKind, RPC_METHODS } from './methods.js';

export interface RpcEndpointOptions extends EndpointOptions {
  /** It runs each `Idempotency-Key` once, so a write to it may be retried. */
  idempotencyKeys?: boolean;
}

export type RpcUrl = string | URL | RpcEndpointOptions;

export interface RpcClientOptions {
  /** In order of preference. */
  urls: readonly RpcUrl[];
  /** Adds to the table of methods, or overrides it. */
  methods?: Record<string, MethodKind>;
  /** For each call. Default 3, or one for each endpoint if that is more. */
  attempts?: number;
  /** For each attempt. Default 10 s. */
  timeout?: Duration;
  /** For a call with all of its attempts. Default 30 s, or three times `timeout`. */
  deadline?: Duration;
  /** A read that has no answer after this long also goes to the next endpoint. By default none does. */
  hedgeAfter?: Duration;
  /** The most reads in one HTTP request. Default 100. */
  batchSize?: number;
  onEvent?: Listener<RpcEvent>;
}

export interface RpcEvent {
  source: 'rpc';
  /** `request` comes before each attempt, and one of the others after it. */
  type: 'request' | 'result' | 'retry' | 'failure';
  method: string;
  /** The endpoint's origin. */
  endpoint: string;
  attempt: number;
  /** Only a write has one. */
  operationId?: string;
  outcome?: Outcome;
  reason?: string;
}

export interface RpcServer {
  endpoint: HttpEndpoint;
  honoursKeys: boolean;
  /** It failed lately, and comes last until then. */
  avoidUntil: number;
  /** Set when it refuses a batch. It is forgotten in time, since the refusal may have been a passing fault. */
  batchLimit?: { size: number; until: number };
}

export interface RpcSettings {
  servers: [RpcServer, ...RpcServer[]];
  kindOf: (method: string) => MethodKind;
  attempts: number;
  timeoutMs: number;
  deadlineMs: number;
  hedgeAfterMs: number | undefined;
  batchSize: number;
  budget: RetryBudget;
  onEvent: Listener<RpcEvent> | undefined;
}

const count = wholeNumber(1, Number.MAX_SAFE_INTEGER);
const endpointOptions = members({ url: required(httpUrl), headers: anObject, idempotencyKeys: flag });

export const rpcUrls = matching<readonly RpcUrl[]>(
  'an array of one or more URLs',
  (value) => Array.isArray(value) && value.length,
);

const RPC_OPTIONS = {
  urls: required((value, name) => listOf(serverOf)(rpcUrls(value, name), name) as RpcSettings['servers']),
  methods: methodKinds,
  attempts: count,
  timeout: delay,
  deadline: delay,
  hedgeAfter: delay,
  batchSize: count,
  onEvent: callback<Listener<RpcEvent>>(),
};

export function readRpcOptions(given: RpcClientOptions): RpcSettings {
  const options = readOptions('createRpcClient', given, RPC_OPTIONS);
  const { urls: servers, timeout: timeoutMs = 10_000 } = options;
  const kinds = new Map(Object.entries({ ...RPC_METHODS, ...options.methods }));
  return {
    servers,
    kindOf: (method) => kinds.get(method) ?? 'write',
    attempts: options.attempts ?? Math.max(3, servers.length),
    timeoutMs,
    deadlineMs: options.deadline ?? Math.max(30_000, 3 * timeoutMs),
    hedgeAfterMs: options.hedgeAfter,
    batchSize: options.batchSize ?? 100,
    budget: new RetryBudget(),
    onEvent: options.onEvent,
  };
}

function serverOf(given: unknown, name: string): RpcServer {
  const isBare = typeof given === 'string' || given instanceof URL;
  const options = (
    isBare ? { url: httpUrl(given, name) } : endpointOptions(given, name)
  ) as RpcEndpointOptions;
  return {
    endpoint: new HttpEndpoint(options),
    honoursKeys: options.idempotencyKeys === true,
    avoidUntil: 0,
  };
}

function methodKinds(value: unknown, name: string): Record<string, MethodKind> {
  const kind = oneOf('read', 'write', 'signed', 'local');
  const entries = Object.entries(anObject(value, name));
  return Object.fromEntries(entries.map(([method, given]) => [method, kind(given, `${name}.${method}`)]));
}
