import { systemClock, TIMED_OUT, within } from '../../base/clock.js';
import { NotAppliedError } from '../../base/errors.js';
import type { SenderSettings } from '../../sending/options.js';
import type { Saved } from '../../sending/saved.js';
import { MAX_SIGNED } from '../../sending/steps.js';
import { Turnstile } from '../../sending/turnstile.js';
import { SUBMITTED } from '../../sending/venue.js';
import { type ChainNode, isAnswer } from '../node.js';
import type { Nodes } from '../nodes.js';
import { type Delivery, deliveryOf, isHeld } from './delivery.js';
import { bumpedFees, capOf, feesOf, firstFees, leastReplacement, type Market } from './fees.js';
import type { Hex } from './hex.js';
import { Nonces } from './nonces.js';
import { Quotes } from './quote.js';
import { type EthersSigner, signTransaction, type Unsigned, type ViemAccount } from './signer.js';
import type { EvmIntent, EvmOp, EvmSigned, EvmTerms } from './terms.js';

/** A signer, which may be a remote service or a device, gets this many times as long as a node. */
const SIGNER_PATIENCE = 6;

export interface EvmSettings extends SenderSettings {
  signer: ViemAccount | EthersSigner;
  nodes: Nodes;
  maxFeePerGas: bigint | undefined;
  bumpAfter: number;
  finalityDepth: number | undefined;
}

/** One address on one chain: what it signs and sends. */
export class Account {
  readonly name: string;
  readonly address: Hex;
  readonly nonces: Nonces;
  readonly settings: EvmSettings;
  readonly #chainId: number;
  readonly #turnstile = new Turnstile();
  readonly #quotes: Quotes;

  constructor(settings: EvmSettings, network: string, address: Hex) {
    this.name = `${network}:${address}`;
    this.address = address;
    this.nonces = new Nonces(settings.ledger, this.name);
    this.settings = settings;
    this.#quotes = new Quotes(settings.nodes, address);
    this.#chainId = Number(network.split(':')[1]);
  }

  /** Signs on a new nonce. All that can be refused comes before the nonce is taken. */
  async sign(id: string, { intent, hints, signed }: Saved<EvmTerms>): Promise<EvmSigned> {
    const { gas, market, height, balance, pendingCount } = await this.#quotes.of(intent, hints?.gas);
    const fees = firstFees(market, this.settings.maxFeePerGas);
    const cost = BigInt(intent.value) + gas * fees.maxFee;
    if (cost > balance) {
      throw new NotAppliedError(
        `insufficient funds: it may cost ${cost} wei, and ${this.address} has ${balance}.`,
      );
    }
    const floor = Math.max(pendingCount, ...signed.map((dead) => dead.nonce + 1));
    const nonce = await this.nonces.allot(id, floor);
    return this.#sign({ intent, nonce, gas, fees, height });
  }

  async send(op: EvmOp, signed: EvmSigned): Promise<void> {
    this.nonces.markUsed(signed.nonce);
    const { delivery, reason } = await this.#broadcast(signed, op.id, op.memory.via);
    op.memory.sent = { hash: signed.hash, delivery, reason, at: performance.now() };
    op.tell(isHeld(delivery) ? 'sent' : 'send-failed', reason, signed.hash);
    const pending = { hash: signed.hash as Hex, status: 'pending', nonce: signed.nonce } as const;
    if (isHeld(delivery)) op.report(pending, SUBMITTED);
  }

  /** Replaces the newest bytes with the same transaction at higher fees, if the cap allows. */
  async bump(op: EvmOp, market: Market, height: number): Promise<void> {
    const last = op.newest;
    const fees = bumpedFees(feesOf(last), market, this.#capOf(op));
    // The last place is kept for a cancel.
    if (!fees || op.saved.signed.length >= MAX_SIGNED - 1)
      return op.doubt('Its fees can be raised no further.');
    const intent = last.cancel ? this.#nothing() : op.saved.intent;
    const signed = await this.#sign({ intent, nonce: last.nonce, gas: BigInt(last.gas), fees, height });
    await op.replace({ ...signed, cancel: last.cancel });
  }

  /** Races the operation with an empty transaction on its nonce. False if the record has changed meanwhile. */
  async cancel(op: EvmOp): Promise<boolean> {
    if (op.saved.cancelled || op.saved.seen) return true;
    if (op.live.length === 0) return op.note({ cancelled: true });
    const intent = this.#nothing();
    const { gas, market, height } = await this.#quotes.of(intent);
    const last = feesOf(op.newest);
    // One step past the cap if need be, or a transaction at the cap could never be withdrawn.
    const fees = bumpedFees(last, market, this.#capOf(op)) ?? leastReplacement(last);
    const signed = await this.#sign({ intent, nonce: op.newest.nonce, gas, fees, height });
    return op.replace({ ...signed, cancel: true }, { cancelled: true });
  }

  /** Uses up a nonce that no operation has. It moves nothing, so it needs no record and may be repeated. */
  async fill(nonce: number, to: ChainNode): Promise<boolean> {
    const intent = this.#nothing();
    const { gas, market, height } = await this.#quotes.of(intent);
    const fees = firstFees(market, this.settings.maxFeePerGas);
    const signed = await this.#sign({ intent, nonce, gas, fees, height });
    const { delivery } = await this.#broadcast(signed, undefined, to);
    const reason = `Nonce ${nonce} had no operation, and held up those after it.`;
    if (delivery === 'accepted') this.settings.emit({ type: 'gap-filled', hash: signed.hash, reason });
    return delivery === 'accepted';
  }

  #nothing(): EvmIntent {
    return { to: this.address, value: '0', data: '0x' };
  }

  #capOf(op: EvmOp): bigint {
    return capOf(this.settings.maxFeePerGas, feesOf(op.live[0] as EvmSigned));
  }

  async #sign(unsigned: Unsigned): Promise<EvmSigned> {
    await this.#turnstile.pass();
    // Its nonce is promised, and every later transfer waits behind it.
    const { signer, requestTimeoutMs } = this.settings;
    const signed = await within(
      systemClock,
      SIGNER_PATIENCE * requestTimeoutMs,
      signTransaction(signer, this.#chainId, unsigned),
    );
    if (signed === TIMED_OUT) throw new Error('the signer did not answer.');
    return signed;
  }

  async #broadcast(
    signed: EvmSigned,
    id?: string,
    to?: ChainNode,
  ): Promise<{ delivery: Delivery; reason?: string }> {
    const error = await this.settings.nodes.broadcast(to, id, 'eth_sendRawTransaction', signed.bytes);
    if (!error) return { delivery: 'accepted' };
    if (!isAnswer(error)) return { delivery: 'lost', reason: error.message };
    return { delivery: deliveryOf(error.rpc.message), reason: error.rpc.message };
  }
}
