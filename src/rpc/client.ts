import { randomUUID } from 'node:crypto';
import { chunksOf } from '../base/chunks.js';
import { invalid } from '../base/errors.js';
import { assertMembers, assertSignal } from '../base/options.js';
import { CallGroup, type CallRouting, type PendingCall } from './call-group.js';
import { encodeRequest, type RpcRequest } from './messages.js';
import { type RpcClientOptions, type RpcSettings, readRpcOptions } from './options.js';

export interface RpcCallOptions {
  /** Names a write: it is the request's id, a header, and the key where keys are honoured. By default a new UUID. */
  operationId?: string;
  signal?: AbortSignal;
}

export interface BatchRequest extends RpcRequest, Pick<RpcCallOptions, 'operationId'> {}

export interface RpcClient {
  /** Resolves to the result, or throws an `RpcError`, whose `outcome` says what became of a write. */
  call<T = unknown>(method: string, params?: RpcRequest['params'], options?: RpcCallOptions): Promise<T>;
  /** Settles each request by itself, and answers in the order given. Reads share HTTP requests; writes go singly. */
  batch<T = unknown>(
    requests: readonly BatchRequest[],
    options?: Pick<RpcCallOptions, 'signal'>,
  ): Promise<PromiseSettledResult<T>[]>;
  /** Closes the connections at once. Idle ones do not keep the process alive. */
  close(): Promise<void>;
}

/** A JSON-RPC 2.0 client over HTTP that retries what is safe to retry, and nothing else. */
export function createRpcClient(options: RpcClientOptions): RpcClient {
  const settings = readRpcOptions(options);
  let lastId = 0;

  const prepare = (request: BatchRequest, signal?: AbortSignal): PendingCall => {
    assertSignal(signal);
    const routing = routingFor(settings, request, signal);
    // A write keeps its id, so that a retry under the same key has the same bytes.
    const id = routing.operationId ?? ++lastId;
    return { id, method: request.method, params: request.params, body: encodeRequest(id, request), routing };
  };
  const run = (calls: PendingCall[]): Promise<void> =>
    new CallGroup(settings, (calls[0] as PendingCall).routing).run(calls);

  return {
    async call<T>(method: string, params?: RpcRequest['params'], own: RpcCallOptions = {}): Promise<T> {
      assertMembers('call', own, ['operationId', 'signal']);
      const call = prepare({ method, params, operationId: own.operationId }, own.signal);
      await run([call]);
      if (call.error) throw call.error;
      return call.result as T;
    },

    async batch<T>(requests: readonly BatchRequest[], own: Pick<RpcCallOptions, 'signal'> = {}) {
      assertMembers('batch', own, ['signal']);
      if (!Array.isArray(requests)) throw invalid('batch needs an array of { method, params }.');
      const calls = requests.map((request) => prepare(request ?? {}, own.signal));
      const reads = calls.filter((call) => call.routing.kind === 'read');
      const reading = chunksOf(reads, settings.batchSize).map(run);
      // Writes go in order, since one may rest on the one before it.
      for (const call of calls) if (call.routing.kind !== 'read') await run([call]);
      await Promise.all(reading);
      return calls.map(
        ({ result, error }): PromiseSettledResult<T> =>
          error ? { status: 'rejected', reason: error } : { status: 'fulfilled', value: result as T },
      );
    },

    async close() {
      await Promise.all(settings.servers.map((server) => server.endpoint.close()));
    },
  };
}

function routingFor(
  { servers, kindOf }: RpcSettings,
  request: BatchRequest,
  signal?: AbortSignal,
): CallRouting {
  const kind = kindOf(request.method);
  if (kind === 'read') return { kind, servers, signal };
  if (kind === 'local') return { kind, servers: [servers[0]], signal };
  const { operationId } = request;
  if (operationId === undefined) return { kind, servers, signal, operationId: randomUUID() };
  if (typeof operationId !== 'string' || !/^[\w.:-]{1,255}$/.test(operationId)) {
    throw invalid('operationId must be 1 to 255 letters, digits, and the signs _ . : -');
  }
  // An earlier call may have used this key, and only the endpoint that got it would know.
  const keeper = servers.find((server) => server.honoursKeys);
  return { kind, servers: keeper ? [keeper] : servers, signal, operationId };
}
