export type { Duration } from './base/duration.js';
export { type ErrorCode, NotAppliedError, type Outcome, RetrysafeError } from './base/errors.js';
export {
  applied,
  type Check,
  type CheckedOperation,
  notApplied,
  unknown,
  type Verdict,
} from './base/verdicts.js';
export type { Alarm } from './ledger/alarms.js';
export { createLedger, type Ledger, openLedger } from './ledger/ledger.js';
export type { KindOptions, LedgerOptions } from './ledger/options.js';
export { deriveKey, type KeyPart } from './ledger/record/derive-key.js';
export type { OperationName } from './ledger/record/identity.js';
export type { OperationRecord, RecordFilter } from './ledger/record/inspect.js';
export type { RunRequest, TransactionRequest } from './ledger/requests.js';
export type { Effect, Operation, StepOptions } from './ledger/run/operation.js';
export type { RunResult } from './ledger/run/run.js';
export type { ForgetOptions } from './ledger/settle/forget.js';
export type { Resolution } from './ledger/settle/history.js';
export type { ReconcileReport } from './ledger/settle/reconcile.js';
export type { ResolveOptions } from './ledger/settle/resolve.js';
export type { SweepOptions, SweepReport } from './ledger/settle/sweep.js';
export type * from './ledger/store/store.js';
export type { TransactionHandler } from './ledger/transaction/run-transaction.js';
export { type DueWork, type DueWorkReport, runDueWork } from './scheduled.js';
