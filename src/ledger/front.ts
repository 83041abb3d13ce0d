/**
 * The only way into the ledger for other folders. The linter refuses an import of any other file here.
 *
 * A front names an operation, borrows the `Engine` with `ledger.use`, and runs its effect in one of three ways.
 */

export type { Engine } from './engine.js';
export type { LedgerEvent } from './events.js';
export { type Ledger, openLedger } from './ledger.js';
export { type KindOptions, type LedgerOptions, type Policy, policyFor } from './options.js';

// Naming an operation, and encoding what is kept of it.

export { deriveKey } from './record/derive-key.js';
export {
  assertName,
  faultInName,
  fingerprintOf,
  MAX_NAME_LENGTH,
  operationId,
  readName,
  readScope,
  stepId,
  validName,
} from './record/identity.js';
export { encodeNotes, notesOf } from './record/notes.js';
export { encodeResult, encodeWithin, MAX_RESULT_BYTES } from './record/results.js';

// 1. An effect outside the database. `run` does it all. After `claim`, the front ends the attempt itself.

export { Attempt } from './run/attempt.js';
export { type ClaimRequest, claim } from './run/claim.js';
export type { Operation } from './run/operation.js';
export { MAX_STEPS, operationOf, type RunResult, run } from './run/run.js';
export { StepList } from './run/step-list.js';

// 2. Effects that commit with their records, for one request or many.

export { lockName } from './transaction/claims.js';
export type { Opener } from './transaction/opener.js';
export type { TransactionHandler } from './transaction/run-transaction.js';
export { ON_STATEMENT, type StatementListener } from './transaction/session-isolation.js';
export {
  type BatchCall,
  splitBatch,
  type Transacted,
  transact,
  transactBatch,
  transactionsOf,
} from './transaction/transaction.js';

// 3. Work that outlives its caller, which any process may take over.

export { findDue, Resumer } from './resume/due.js';
export { readMessage, sendMessage } from './resume/mailbox.js';
export {
  claimResumable,
  finishResumable,
  interruptResumable,
  readLostStart,
  storeResumable,
} from './resume/resumable.js';
export { type RecordChange, type SharedRecord, SharedRecords } from './resume/shared-record.js';
export { LONGEST_SLEEP_MS, suspend, takeOver, wakeRecord } from './resume/take-over.js';

// Answering the caller. A front that lets a handler's error out must pass it through `attributeError`.

export type { Refusal } from './record/claim-decision.js';
export { attributeError, isOwnNotApplied, provesNotApplied } from './record/error-owner.js';
export { describe, outcomeUnknown, refusalError, replayOrRefuse } from './record/refusals.js';
export { StoreUnavailableError } from './store/batcher.js';

// Reading records, and keeping a front's own documents.

export { isInternalKind, listDocuments, readDocument, rewriteDocument } from './record/documents.js';
export { type OperationRecord, type RecordFilter } from './record/inspect.js';
export { doubtsOf, isDue, stateOf, unknownSince } from './record/states.js';
export { doneStep, readStepNames } from './record/step-names.js';
export type { RecordAccess, ReserveMemory } from './store/records.js';
export { insertOf, type RecordVersion, updateAfter } from './store/writes.js';

// Background work, and what the tools report.

export { startChore } from './chores.js';
export { isUnused, takeCensus } from './settle/census.js';
export { settleByCheck } from './settle/checks.js';
export { listHistories, type Resolution } from './settle/history.js';
export type { ReconcileReport } from './settle/reconcile.js';
export type { SweepReport } from './settle/sweep.js';

// Writing a store.

export {
  applyInOrder,
  assertKnownVersion,
  dataLossError,
  listByIds,
  matchesQuery,
  postponed,
  ServerChangedError,
  sampleOfLowestIds,
} from './store/building-blocks.js';
export type * from './store/store.js';
