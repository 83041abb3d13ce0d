import { randomBytes } from 'node:crypto';
import {
  type Address,
  appendTransactionMessageInstructions,
  assertIsFullySignedTransaction,
  assertIsTransactionWithinSizeLimit,
  type Blockhash,
  compileTransaction,
  createTransactionMessage,
  getBase58Decoder,
  getBase64EncodedWireTransaction,
  getBlockhashEncoder,
  getSignatureFromTransaction,
  type Instruction,
  type Nonce,
  setTransactionMessageFeePayer,
  setTransactionMessageLifetimeUsingBlockhash,
  setTransactionMessageLifetimeUsingDurableNonce,
  type TransactionPartialSigner,
} from '@solana/kit';
import { messageOf, NotAppliedError } from '../../base/errors.js';
import { stringifyJson } from '../../rpc/json.js';
import type { Saved } from '../../sending/saved.js';
import type { ChainNode } from '../node.js';
import type { Nodes } from '../nodes.js';
import { readNonce } from './nonce-account.js';
import type { InContext, SolanaIntent, SolanaSigned, SolanaTerms } from './terms.js';

const MEMO_PROGRAM = 'MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr' as Address;
/** Stands where the blockhash will. It is random, so that no account before it in a message can have the same bytes. */
const PLACEHOLDER = randomBytes(32);
const PLACEHOLDER_HASH = getBase58Decoder().decode(PLACEHOLDER) as Blockhash;

export type Signers = [TransactionPartialSigner, ...TransactionPartialSigner[]];
type Unsigned = Parameters<TransactionPartialSigner['signTransactions']>[0][number];

type Lifetime =
  | Parameters<typeof setTransactionMessageLifetimeUsingBlockhash>[0]
  | { nonce: Nonce; nonceAccountAddress: Address; nonceAuthorityAddress: Address };
type Build = (lifetime: Lifetime) => Unsigned;
type Prepared = { unsigned: Unsigned } & Pick<SolanaSigned, 'slot' | 'lastValidBlockHeight' | 'nonce'>;

/** Simulates the operation with no signature on it, and then signs it. */
export async function sign(
  nodes: Nodes,
  signers: Signers,
  id: string,
  { intent, hints }: Saved<SolanaTerms>,
): Promise<SolanaSigned> {
  const build: Build = (lifetime) => compile(signers[0].address, id, intent, lifetime);
  const account = hints?.nonceAccount;
  const { unsigned, ...lifetime } = await nodes.first(
    (node) =>
      nodes.verified(node, account ? onNonce(node, build, account, signers) : onBlockhash(node, build)),
    (error) => error instanceof NotAppliedError,
  );
  const needed = signers.filter((signer) => signer.address in unsigned.signatures);
  const parts = await Promise.all(needed.map((signer) => signer.signTransactions([unsigned])));
  const signed = { ...unsigned, signatures: Object.assign({}, unsigned.signatures, ...parts.flat()) };
  // A node takes bytes that lack a signature, since it is told to skip its checks, and they never land.
  assertIsFullySignedTransaction(signed);
  return {
    hash: getSignatureFromTransaction(signed),
    bytes: getBase64EncodedWireTransaction(signed),
    ...lifetime,
  };
}

/** One trip: the node simulates on a blockhash of its own, while it is asked for the one to sign on. */
async function onBlockhash(node: ChainNode, build: Build): Promise<Prepared> {
  const draft = build({ blockhash: PLACEHOLDER_HASH, lastValidBlockHeight: 0n });
  type Latest = InContext<{ blockhash: Blockhash; lastValidBlockHeight: number }>;
  const [{ context, value }] = await Promise.all([
    node.share<Latest>('getLatestBlockhash', { commitment: 'confirmed' }),
    simulate(node, draft, { replaceRecentBlockhash: true }),
  ]);
  const { blockhash, lastValidBlockHeight } = value;
  // Compiling it again would cost more than all the rest.
  const messageBytes = Uint8Array.from(draft.messageBytes);
  messageBytes.set(getBlockhashEncoder().encode(blockhash), Buffer.from(messageBytes).indexOf(PLACEHOLDER));
  const lifetimeConstraint = { blockhash, lastValidBlockHeight: BigInt(lastValidBlockHeight) };
  const unsigned = { ...draft, messageBytes, lifetimeConstraint } as unknown as Unsigned;
  return { unsigned, slot: context.slot, lastValidBlockHeight };
}

async function onNonce(node: ChainNode, build: Build, account: string, signers: Signers): Promise<Prepared> {
  const { slot, authority, value } = await readNonce(node, account, 'confirmed');
  if (!authority || !value) throw new NotAppliedError(`${account} is not a nonce account.`);
  if (!signers.some((signer) => signer.address === authority)) {
    throw new NotAppliedError(`the authority of ${account} is ${authority}, which is not among the signers.`);
  }
  const unsigned = build({
    nonce: value as Nonce,
    nonceAccountAddress: account as Address,
    nonceAuthorityAddress: authority as Address,
  });
  await simulate(node, unsigned, {});
  return { unsigned, slot, nonce: { account, value } };
}

function compile(payer: Address, id: string, intent: SolanaIntent, lifetime: Lifetime): Unsigned {
  const instructions = [
    ...intent.instructions.map((item) => ({ ...item, data: Buffer.from(item.data, 'base64') })),
    // Without it, two operations that pay the same amount to the same payee would share a signature.
    { programAddress: MEMO_PROGRAM, data: Buffer.from(id) },
  ] as Instruction[];
  try {
    const empty = setTransactionMessageFeePayer(payer, createTransactionMessage({ version: 0 }));
    const message = appendTransactionMessageInstructions(instructions, empty);
    const transaction = compileTransaction(
      'nonce' in lifetime
        ? setTransactionMessageLifetimeUsingDurableNonce(lifetime, message)
        : setTransactionMessageLifetimeUsingBlockhash(lifetime, message),
    );
    assertIsTransactionWithinSizeLimit(transaction);
    return transaction;
  } catch (cause) {
    throw new NotAppliedError(`it does not make a transaction: ${messageOf(cause)}`, { cause });
  }
}

async function simulate(node: ChainNode, unsigned: Unsigned, options: object): Promise<void> {
  const { value } = await node.read<InContext<{ err: unknown; logs?: string[] | null }>>(
    'simulateTransaction',
    getBase64EncodedWireTransaction(unsigned),
    { encoding: 'base64', commitment: 'confirmed', sigVerify: false, ...options },
  );
  if (!value.err) return;
  const message =
    `its simulation failed with ${stringifyJson(value.err)}. ${value.logs?.slice(-3).join(' ') ?? ''}`.trim();
  // The nonce has just been used, or the node is behind the one that gave it.
  throw value.err === 'BlockhashNotFound' ? new Error(message) : new NotAppliedError(message);
}
