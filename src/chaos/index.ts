export type { Fault, FaultRates, FaultScript, FaultType, ProxiedRequest } from './faults.js';
export type { ProxiedExchange } from './inflict.js';
export { type FaultProxy, type FaultProxyOptions, startFaultProxy } from './proxy.js';
