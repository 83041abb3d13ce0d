export {
  type BatchRequest,
  createRpcClient,
  type RpcCallOptions as CallOptions,
  type RpcClient,
} from './client.js';
export { RpcError, type RpcErrorObject } from './errors.js';
export type { RpcRequest } from './messages.js';
export { type MethodKind, RPC_METHODS } from './methods.js';
export type { RpcClientOptions, RpcEndpointOptions, RpcEvent, RpcUrl } from './options.js';
