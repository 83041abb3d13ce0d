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
  getPublicKeyFromAddress,
  getSignatureFromTransaction,
  type Instruction,
  type Nonce,
  type SignatureBytes,
  setTransactionMessageFeePayer,
  setTransactionMessageLifetimeUsingBlockhash,
  setTransactionMessageLifetimeUsingDurableNonce,
  type TransactionPartialSigner,
  verifySignature,
} from '@solana/kit';
import { messageOf, NotAppliedError } from '../../base/errors.js';
import { isOwnNotApplied } from '../../ledger/front.js';
import { stringifyJson } from '../../rpc/json.js';
import type { ChainNode } from '../node.js';
import type { Nodes } from '../nodes.js';
import type { Saved } from '../saved.js';
import { readNonce } from './accounts.js';
import { priorityFeeInstruction } from './intent.js';
import { transferInstructions } from './spl.js';
import type { InContext, SolanaSigned, SolanaTypes, StoredInstruction } from './types.js';

const MEMO_PROGRAM = 'MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr' as Address;
/** A stand-in for the blockhash, replaced after compiling. It is random, so that no account in the message has the same bytes. */
const PLACEHOLDER = randomBytes(32);
const PLACEHOLDER_HASH = getBase58Decoder().decode(PLACEHOLDER) as Blockhash;

export type Signers = [TransactionPartialSigner, ...TransactionPartialSigner[]];
type UnsignedTransaction = Parameters<TransactionPartialSigner['signTransactions']>[0][number];

type Lifetime =
  | Parameters<typeof setTransactionMessageLifetimeUsingBlockhash>[0]
  | { nonce: Nonce; nonceAccountAddress: Address; nonceAuthorityAddress: Address };
type Build = (lifetime: Lifetime) => UnsignedTransaction;
type ReadyToSign = { unsigned: UnsignedTransaction } & Pick<
  SolanaSigned,
  'slot' | 'lastValidBlockHeight' | 'nonce'
>;

/** Simulates the operation with no signature on it, and then signs it. */
export async function sign(
  nodes: Nodes,
  signers: Signers,
  id: string,
  { intent, hints }: Saved<SolanaTypes>,
): Promise<SolanaSigned> {
  const payer = signers[0].address;
  const fee = hints?.priorityFee ? [priorityFeeInstruction(BigInt(hints.priorityFee))] : [];
  const account = hints?.nonceAccount;
  const prepare = async (node: ChainNode): Promise<ReadyToSign> => {
    const own =
      'token' in intent ? await transferInstructions(node, payer, intent.token) : intent.instructions;
    const build: Build = (lifetime) => compile(payer, id, [...fee, ...own], lifetime);
    return account ? onNonce(node, build, account, signers) : onBlockhash(node, build);
  };
  return signWith(signers, await nodes.first((node) => nodes.verified(node, prepare(node)), isOwnNotApplied));
}

/** A transaction that only uses up the durable nonce of `signed`. Undefined if that has been used already. */
export async function signCancel(
  node: ChainNode,
  signers: Signers,
  id: string,
  { nonce }: SolanaSigned,
): Promise<SolanaSigned | undefined> {
  if (!nonce) return undefined;
  const ready = await onNonce(
    node,
    (lifetime) => compile(signers[0].address, id, [], lifetime),
    nonce.account,
    signers,
  );
  return ready.nonce?.value === nonce.value ? signWith(signers, ready) : undefined;
}

async function signWith(signers: Signers, { unsigned, ...lifetime }: ReadyToSign): Promise<SolanaSigned> {
  const needed = signers.filter((signer) => signer.address in unsigned.signatures);
  const parts = await Promise.all(needed.map((signer) => signer.signTransactions([unsigned])));
  const signed = { ...unsigned, signatures: Object.assign({}, unsigned.signatures, ...parts.flat()) };
  // A node takes bytes that lack a signature, since it is told to skip its checks, and they never land.
  assertIsFullySignedTransaction(signed);
  await Promise.all(
    needed.map(({ address }) => assertSignedBy(address, signed.signatures[address], unsigned)),
  );
  return {
    hash: getSignatureFromTransaction(signed),
    bytes: getBase64EncodedWireTransaction(signed),
    ...lifetime,
  };
}

/** A remote signer may have another key than it claims. */
async function assertSignedBy(
  address: Address,
  signature: SignatureBytes,
  { messageBytes }: UnsignedTransaction,
): Promise<void> {
  if (!(await verifySignature(await getPublicKeyFromAddress(address), signature, messageBytes)))
    throw new Error(`the signer claims ${address}, and its signature is not that key's.`);
}

/** One trip: the node simulates on a blockhash of its own, while it is asked for the one to sign on. */
async function onBlockhash(node: ChainNode, build: Build): Promise<ReadyToSign> {
  const draft = build({ blockhash: PLACEHOLDER_HASH, lastValidBlockHeight: 0n });
  type Latest = InContext<{ blockhash: Blockhash; lastValidBlockHeight: number }>;
  const [{ context, value }] = await Promise.all([
    node.read<Latest>('getLatestBlockhash', { commitment: 'confirmed' }),
    simulate(node, draft, { replaceRecentBlockhash: true }),
  ]);
  const { blockhash, lastValidBlockHeight } = value;
  // Compiling it again would cost more than all the rest.
  const messageBytes = Uint8Array.from(draft.messageBytes);
  messageBytes.set(getBlockhashEncoder().encode(blockhash), Buffer.from(messageBytes).indexOf(PLACEHOLDER));
  const lifetimeConstraint = { blockhash, lastValidBlockHeight: BigInt(lastValidBlockHeight) };
  const unsigned = { ...draft, messageBytes, lifetimeConstraint } as unknown as UnsignedTransaction;
  return { unsigned, slot: context.slot, lastValidBlockHeight };
}

async function onNonce(
  node: ChainNode,
  build: Build,
  account: string,
  signers: Signers,
): Promise<ReadyToSign> {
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

function compile(
  payer: Address,
  id: string,
  stored: StoredInstruction[],
  lifetime: Lifetime,
): UnsignedTransaction {
  const instructions = [
    ...stored.map((item) => ({ ...item, data: Buffer.from(item.data, 'base64') })),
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

async function simulate(node: ChainNode, unsigned: UnsignedTransaction, options: object): Promise<void> {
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
