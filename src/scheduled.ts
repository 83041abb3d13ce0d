/** For a host that freezes between requests, where no background work runs. */

import { invalid } from './base/errors.js';
import { having, listOf, matching, oneOrMore, openedLedger, readOptions, required } from './base/options.js';
import type { Ledger, ReconcileReport, SweepReport } from './ledger/front.js';

export interface DueWork<Publisher> {
  ledger: Ledger;
  /** What `openFlows` resolves to, or several such. */
  flows?: HasDueWork | HasDueWork[];
  /** Its waiting events go to `publisher`. */
  outbox?: { relayOnce(publisher: Publisher): Promise<unknown> };
  publisher?: NoInfer<Publisher>;
  senders?: { reconcile(): Promise<unknown> }[];
}

interface HasDueWork {
  runDue(): Promise<unknown>;
}

export interface DueWorkReport {
  checks: ReconcileReport;
  sweep: SweepReport;
}

const DUE_WORK = {
  ledger: required(openedLedger),
  flows: oneOrMore(having<HasDueWork>('runDue', 'what openFlows resolves to')),
  outbox: having('relayOnce', 'what openOutbox resolves to'),
  publisher: matching('a publisher', Boolean),
  senders: listOf(having('reconcile', 'a sender')),
};

/**
 * Does once all that would otherwise run in the background: checks, flows, senders, the relay and the sweep. A part that
 * fails does not stop the others, and its error is thrown when they have ended.
 */
export async function runDueWork<Publisher>(work: DueWork<Publisher>): Promise<DueWorkReport> {
  const { flows = [] } = readOptions('runDueWork', work, DUE_WORK);
  const { ledger, outbox, publisher, senders = [] } = work;
  if (!outbox !== !publisher) throw invalid('runDueWork needs both "outbox" and "publisher", or neither.');

  const [checks, sweep] = [ledger.reconcile(), ledger.sweep()];
  const advancing = [...flows.map((each) => each.runDue()), ...senders.map((sender) => sender.reconcile())];
  // After the flows, so that the events which they enqueue do not wait for the next call.
  const relaying = Promise.allSettled(advancing).then(() => outbox?.relayOnce(publisher as Publisher));
  const parts = [checks, sweep, ...advancing, relaying];
  await Promise.allSettled(parts);
  await Promise.all(parts);
  return { checks: await checks, sweep: await sweep };
}
