import { each } from '../../sending/steps.js';
import { SUBMITTED } from '../../sending/venue.js';
import type { ChainNode } from '../node.js';
import type { Nodes } from '../nodes.js';
import { type End, endOfLife, proveAbsent } from './proof.js';
import { readStatuses, type Status } from './statuses.js';
import { resultOf, type SolanaOp, type SolanaSigned } from './terms.js';

export const DEPTHS = { processed: 1, confirmed: 2 };
/** Solana has no pool: bytes that a leader missed are gone until they are sent again. */
const RESEND_POLLS = 2;

export async function send(nodes: Nodes, op: SolanaOp, { hash, bytes }: SolanaSigned): Promise<void> {
  // It was simulated before it was signed, and a second try would fail for bytes that have landed.
  const options = { encoding: 'base64', skipPreflight: true };
  const error = await nodes.broadcast(op.memory.via, op.id, 'sendTransaction', bytes, options);
  op.memory.sentAt = performance.now();
  op.tell(error ? 'send-failed' : 'sent', error?.message, hash);
  if (!error) op.report({ signature: hash, status: 'pending' }, SUBMITTED);
}

export async function watch(nodes: Nodes, node: ChainNode, ops: SolanaOp[], pollMs: number): Promise<void> {
  const recent = await nodes.verified(node, readStatuses(node, ops, false));
  const ends = new Map<SolanaOp, End>();
  await each(ops, async (op) => {
    const status = recent.get(op)?.status;
    if (status) return landed(op, status);
    const end = await endOfLife(node, op.newest);
    if (end) return void ends.set(op, end);
    const due = (op.memory.sentAt ?? -Infinity) + RESEND_POLLS * pollMs <= performance.now();
    if (!due || op.sending) return;
    op.memory.via = node;
    await op.send();
  });

  const ended = [...ends.keys()].filter((op) => op.mayLook());
  const history = await readStatuses(node, ended, true);
  await each(ended, async (op) => {
    const { status, nodeSlot = -1 } = history.get(op) ?? {};
    if (status) return landed(op, status);
    const finding = await proveAbsent(node, op, ends.get(op) as End, nodeSlot);
    if (finding === 'absent')
      return op.signAnew('Its lifetime ended in a finalized block, and it is in none before that.');
    if (finding) return op.finish(finding);
    return op.doubt('Its lifetime has ended, and no endpoint has shown whether it landed.');
  });
}

async function landed(op: SolanaOp, { slot, err, confirmationStatus }: Status): Promise<void> {
  const result = resultOf(op.newest.hash, slot, err);
  if (confirmationStatus === 'finalized') return op.finish(result);
  const { seen } = op.saved;
  if (seen?.slot !== slot || seen.status !== result.status) {
    if (!(await op.note({ seen: result }))) return;
    op.tell('seen');
  }
  op.report(result, DEPTHS[confirmationStatus ?? 'processed']);
}
