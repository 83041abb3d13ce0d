import type { ChainNode } from '../node.js';
import type { Nodes } from '../nodes.js';
import type { SenderSettings } from '../options.js';
import { SUBMITTED } from '../pending-send.js';
import { each, type Venue } from '../send-handle.js';
import { essenceOf, isPlainTransfer } from './intent.js';
import { endOfLife, type LifetimeEnd, proveAbsent } from './proof.js';
import { type Signers, sign, signCancel } from './signing.js';
import { readStatuses, type SignatureStatus } from './statuses.js';
import { TokenFunds } from './token-funds.js';
import {
  type InContext,
  resultOf,
  type SolanaOp,
  type SolanaResult,
  type SolanaSigned,
  type SolanaTypes,
} from './types.js';

export const DEPTHS = { processed: 1, confirmed: 2 };
/** Solana has no pool: bytes that a leader missed are gone until they are sent again. */
const RESEND_POLLS = 2;

/** How a fee payer's transactions are sent to a cluster, and followed there. */
export function cluster(nodes: Nodes, signers: Signers, settings: SenderSettings): Venue<SolanaTypes> {
  const { pollMs, clock } = settings;
  const payer = signers[0].address;
  const fundsByMint = new Map<string, TokenFunds>();

  function broadcast(op: SolanaOp, { bytes }: SolanaSigned, via?: ChainNode): Promise<Error | undefined> {
    // It was simulated before it was signed. Simulating it again would fail if the bytes have landed.
    const options = { encoding: 'base64', skipPreflight: true };
    return nodes.broadcast({ method: 'sendTransaction', params: [bytes, options], operationId: op.id }, via);
  }

  /** Bytes on a blockhash need only be left to expire. Those on a durable nonce are raced with an empty transaction. */
  async function withdraw(node: ChainNode, op: SolanaOp): Promise<void> {
    op.memory.sentAt = clock.now();
    const cancel = await signCancel(node, signers, op.id, op.newest);
    if (cancel) await broadcast(op, cancel, node);
  }

  async function watch(node: ChainNode, ops: SolanaOp[]): Promise<void> {
    const recent = await nodes.verified(node, readStatuses(node, signaturesOf(ops)));
    const ends = new Map<SolanaOp, LifetimeEnd>();
    await each(ops, async (op, at) => {
      const status = recent[at]?.value;
      if (status) return landed(node, op, status);
      const end = await endOfLife(node, op.newest);
      if (end) return void ends.set(op, end);
      const due = (op.memory.sentAt ?? -Infinity) + RESEND_POLLS * pollMs <= clock.now();
      if (due && !op.sending) await (isWithdrawn(op) ? withdraw(node, op) : op.send(op.newest, node));
    });

    const ended = [...ends.keys()].filter((op) => op.mayLook());
    // A node that keeps no history refuses to search it (-32011). Its status cache may still cover the lifetime.
    const signatures = signaturesOf(ended);
    const history = await readStatuses(node, signatures, true).catch(() => readStatuses(node, signatures));
    await each(ended, async (op, at) => {
      const { value: status, context } = history[at] as InContext<SignatureStatus | null>;
      if (status) return landed(node, op, status);
      const finding = await proveAbsent(node, op, ends.get(op) as LifetimeEnd, context.slot);
      if (!finding)
        return op.leaveToPerson('Its lifetime has ended, and no endpoint has shown whether it landed.');
      if (finding !== 'absent') return op.finish(await withDetails(node, op, finding));
      if (isWithdrawn(op)) return op.finish({ signature: op.newest.hash, status: 'cancelled' });
      return op.signAnew('Its lifetime ended in a finalized block, and it is in none before that.');
    });
  }

  return {
    account: async () => `${await nodes.network()}:${payer}`,
    essenceOf,
    async sign(id, saved) {
      if ('token' in saved.intent) {
        const { mint } = saved.intent.token;
        const funds = fundsByMint.get(mint) ?? new TokenFunds(nodes, settings, payer, mint);
        fundsByMint.set(mint, funds);
        await funds.admit(id, saved.account);
      }
      return sign(nodes, signers, id, saved);
    },
    async send(op, signed, via) {
      if (isWithdrawn(op)) return;
      const error = await broadcast(op, signed, via);
      op.memory.sentAt = clock.now();
      op.tell(error ? 'send-failed' : 'sent', error?.message, signed.hash);
      if (!error) op.report({ signature: signed.hash, status: 'pending' }, SUBMITTED);
    },
    watch: (ops) => nodes.next((node) => watch(node, ops)),
    close: () => nodes.close(),
  };
}

function signaturesOf(ops: SolanaOp[]): string[] {
  return ops.map((op) => op.newest.hash);
}

function isWithdrawn(op: SolanaOp): boolean {
  return op.saved.cancelled ?? op.overdue;
}

async function landed(
  node: ChainNode,
  op: SolanaOp,
  { slot, err, confirmationStatus }: SignatureStatus,
): Promise<void> {
  const { seen } = op.saved;
  const found = resultOf(op.newest.hash, slot, err);
  let result = seen?.slot === slot && seen.status === found.status ? seen : found;
  if (confirmationStatus === 'finalized') return op.finish(await withDetails(node, op, result));
  if (confirmationStatus === 'confirmed' && !op.memory.askedForDetails) {
    op.memory.askedForDetails = true;
    result = await withDetails(node, op, result);
  }
  if (result === seen || (await op.see(result))) op.report(result, DEPTHS[confirmationStatus ?? 'processed']);
}

/** Adds the fee and the logs, if this node has them. That costs a call, which a plain transfer is spared. */
async function withDetails(node: ChainNode, op: SolanaOp, result: SolanaResult): Promise<SolanaResult> {
  if (result.fee !== undefined || isPlainTransfer(op.saved.intent)) return result;
  type Details = { meta: { fee: number; logMessages?: string[] | null } | null } | null;
  const options = { commitment: 'confirmed', encoding: 'base64', maxSupportedTransactionVersion: 0 };
  const details = await node.read<Details>('getTransaction', result.signature, options).catch(() => null);
  return details?.meta
    ? { ...result, fee: String(details.meta.fee), logs: details.meta.logMessages ?? [] }
    : result;
}
