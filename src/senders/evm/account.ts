import { TIMED_OUT, within } from '../../base/clock.js';
import { type ChainNode, isAnswer } from '../node.js';
import type { Nodes } from '../nodes.js';
import type { SenderSettings } from '../options.js';
import { SUBMITTED } from '../pending-send.js';
import type { Saved } from '../saved.js';
import { type BroadcastResult, broadcastResultOf, isHeld, isVerdict } from './broadcast-result.js';
import { tokenTransferOf } from './erc20.js';
import { bumpedFees, capOf, feesOf, firstFees, highestFees, leastReplacement } from './fees.js';
import type { Hex } from './hex.js';
import { Nonces } from './nonces.js';
import { quote, quoteEmpty } from './quote.js';
import { SignatureCheck } from './signature-check.js';
import { type EthersSigner, signTransaction, type ViemAccount } from './signer.js';
import { SigningQueue } from './signing-queue.js';
import type { EvmOp, EvmSigned, EvmTypes, UnsignedTransfer } from './types.js';

/** A signer, which may be a remote service or a device, gets this many times as long as a node. */
const SIGNER_TIMEOUT_FACTOR = 6;

export interface EvmSettings extends SenderSettings {
  signer: ViemAccount | EthersSigner;
  nodes: Nodes;
  maxFeePerGas: bigint | undefined;
  bumpAfter: number;
  finalityDepth: number | undefined;
}

/** One address on one chain: what it signs and sends. */
export class EvmAccount {
  readonly name: string;
  readonly address: Hex;
  readonly nonces: Nonces;
  readonly settings: EvmSettings;
  readonly #chainId: number;
  readonly #signatureCheck: SignatureCheck;
  readonly #signingQueue = new SigningQueue();

  constructor(settings: EvmSettings, network: string, address: Hex) {
    this.name = `${network}:${address}`;
    this.address = address;
    this.nonces = new Nonces(settings.ledger, this.name);
    this.settings = settings;
    this.#chainId = Number(network.split(':')[1]);
    this.#signatureCheck = new SignatureCheck(address, this.#chainId);
  }

  /** Signs on a new nonce. Every check comes before the nonce is taken, so that a refusal leaves no gap. */
  async sign(id: string, saved: Saved<EvmTypes>): Promise<EvmSigned> {
    const { intent, hints, signed } = saved;
    const transfer = tokenTransferOf(saved);
    const quoted = await quote(this.settings.nodes, this.address, intent, hints?.gas, transfer);
    const { gas, market, height, mined, balances } = quoted;
    const fees = firstFees(market, this.settings.maxFeePerGas);
    const wei = BigInt(intent.value) + gas * fees.maxFee + quoted.extraFees;
    const spend = { wei, ...(transfer && { [transfer.token]: transfer.amount }) };
    const floor = Math.max(quoted.pendingCount, ...signed.map((dead) => dead.nonce + 1));
    const nonce = await this.nonces.allot({ id, floor, mined, balances, spend });
    return this.signExactly({ intent, nonce, gas, fees, height });
  }

  async send(op: EvmOp, signed: EvmSigned, via?: ChainNode): Promise<void> {
    if (op.overdue && !signed.cancel) return;
    this.nonces.markUsed(signed.nonce);
    const { result, reason } = await this.#broadcast(signed, op.id, via);
    op.memory.sent = { hash: signed.hash, result, reason, at: this.settings.clock.now() };
    op.tell(isHeld(result) ? 'sent' : 'send-failed', reason, signed.hash);
    const pending = { hash: signed.hash as Hex, status: 'pending', nonce: signed.nonce } as const;
    if (isHeld(result)) op.report(pending, SUBMITTED);
  }

  /** Races the operation with an empty transaction on its nonce. False if the record has changed meanwhile. */
  async cancel(op: EvmOp): Promise<boolean> {
    if (op.saved.cancelled || op.saved.seen) return true;
    if (op.live.length === 0 || op.newest.ended) return op.note({ cancelled: true });
    const { market, ...empty } = await quoteEmpty(this.settings.nodes, this.address);
    const last = highestFees(op.live);
    // A cancel may exceed the cap by one raise. Otherwise a transaction at the cap could never be replaced.
    const fees = bumpedFees(last, market, this.capOf(op)) ?? leastReplacement(last);
    const signed = await this.signExactly({ ...empty, nonce: op.newest.nonce, fees });
    return op.replace({ ...signed, cancel: true }, { cancelled: true });
  }

  /** Uses up a nonce that no operation has. It moves nothing, so it needs no record and may be repeated. */
  async fill(nonce: number, to: ChainNode): Promise<boolean> {
    const { market, ...empty } = await quoteEmpty(this.settings.nodes, this.address);
    const signed = await this.signExactly({
      ...empty,
      nonce,
      fees: firstFees(market, this.settings.maxFeePerGas),
    });
    const { result } = await this.#broadcast(signed, undefined, to);
    const reason = `Nonce ${nonce} had no operation, and held up those after it.`;
    if (result === 'accepted') this.settings.emit({ type: 'gap-filled', hash: signed.hash, reason });
    return result === 'accepted';
  }

  /** The most that the operation may offer for a unit of gas. */
  capOf(op: EvmOp): bigint {
    return capOf(this.settings.maxFeePerGas, feesOf(op.live[0] as EvmSigned));
  }

  /** Has the signer sign this, and checks that it did. */
  async signExactly(unsigned: UnsignedTransfer): Promise<EvmSigned> {
    await this.#signingQueue.waitForTurn();
    // The signer gets a time limit, because every later transfer waits for this one's nonce.
    const { signer, requestTimeoutMs, clock } = this.settings;
    const signed = await within(
      clock,
      SIGNER_TIMEOUT_FACTOR * requestTimeoutMs,
      signTransaction(signer, this.#chainId, unsigned),
    );
    if (signed === TIMED_OUT) throw new Error('the signer did not answer.');
    await this.#signatureCheck.assertIs(signed.bytes as Hex, unsigned);
    return signed;
  }

  async #broadcast(
    signed: EvmSigned,
    id?: string,
    to?: ChainNode,
  ): Promise<{ result: BroadcastResult; reason?: string }> {
    const error = await this.settings.nodes.broadcast(
      { method: 'eth_sendRawTransaction', params: [signed.bytes], operationId: id },
      to,
      isVerdict,
    );
    if (!error) return { result: 'accepted' };
    if (!isAnswer(error)) return { result: 'lost', reason: error.message };
    return { result: broadcastResultOf(error.rpc.message), reason: error.rpc.message };
  }
}
