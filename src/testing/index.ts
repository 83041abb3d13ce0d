export { auditClient, type ClientReport } from '../audit/client-audit.js';
export * from '../chaos/index.js';
export { type ContractCase, storeContract } from './store-contract/index.js';
export type { TestLedgerOptions } from './trials/cluster.js';
export type { TrialFault, TrialFaultType } from './trials/faults.js';
export { type ForEachFaultOptions, forEachFault, type Service, type Trial } from './trials/for-each-fault.js';
export type { AppContext } from './trials/instance.js';
export { openTestLedger, type TestLedger } from './trials/test-ledger.js';
