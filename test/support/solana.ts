/**
 * A stand-in for a Solana node. litesvm checks signatures, runs programs and keeps balances. It has no blocks,
 * heights or commitments, so those are modelled here, by a validator's rules: 150 blocks for a blockhash, 300 slots
 * of statuses, finality after 32, and one slot in ten skipped.
 */
import {
  generateKeyPairSigner,
  getAddressEncoder,
  getCompiledTransactionMessageDecoder,
  getProgramDerivedAddress,
  getSignatureFromTransaction,
  getTransactionDecoder,
} from '@solana/kit';
import { FailedTransactionMetadata, LiteSVM } from 'litesvm';
import { createSolanaSender } from '../../src/senders/solana/index.js';
import { rpcError, startFront } from './rpc-server.js';
import { senderBench } from './senders.js';

export const SOL = 10n ** 9n;
const LIFETIME = 150;
export const FINALITY = 32;
const STATUS_CACHE = 300;
/** Blocks after which the finalized height is past a blockhash's lifetime, and the sender's margin. */
export const EXPIRY = LIFETIME + 11 + FINALITY;
export const TOKEN_PROGRAM = 'TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA';
const ASSOCIATED_TOKEN_PROGRAM = 'ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL';

export const newAddress = async () => (await generateKeyPairSigner()).address;

export async function startCluster() {
  // By default it forgets a signature after 32 transactions, and runs the same bytes again.
  const svm = new LiteSVM().withTransactionHistory(100_000n).withBlockhashCheck(false);
  const genesisHash = await newAddress();
  const blocks = [];
  const inbox = [];
  const landed = new Map();
  const details = new Map();
  const watched = new Set<string>();
  const tip = () => blocks.at(-1);
  const blockAt = (commitment) =>
    commitment === 'finalized' ? (blocks.at(-1 - FINALITY) ?? blocks[0]) : tip();
  const accountOf = (address) => {
    const account = svm.getAccount(address);
    return account.exists
      ? { owner: account.programAddress, data: [Buffer.from(account.data).toString('base64'), 'base64'] }
      : null;
  };
  const decode = (base64: string) => getTransactionDecoder().decode(Buffer.from(base64, 'base64'));
  const errorOf = (outcome) =>
    outcome instanceof FailedTransactionMetadata ? { InstructionError: String(outcome.err()) } : null;

  const messageOf = (transaction) => getCompiledTransactionMessageDecoder().decode(transaction.messageBytes);
  const usesNonce = (transaction) => messageOf(transaction).staticAccounts.some((key) => watched.has(key));

  function sourceOf(transaction) {
    const { lifetimeToken } = messageOf(transaction);
    return blocks.findLast((block) => block.blockhash === lifetimeToken);
  }

  function run(transaction, blockHeight: number) {
    const signature = getSignatureFromTransaction(transaction);
    const source = sourceOf(transaction);
    if (landed.has(signature) || (source && blockHeight > source.blockHeight + LIFETIME)) return [];
    // What is not a blockhash must be a durable nonce, which litesvm does check.
    const outcome = svm.withBlockhashCheck(!source).sendTransaction(transaction);
    svm.withBlockhashCheck(false);
    const err = errorOf(outcome);
    return err && !svm.getTransaction(signature)
      ? []
      : [{ signature, err, meta: { fee: 5000, logMessages: (err ? outcome.meta() : outcome).logs() } }];
  }

  function produce(count = 1) {
    for (let made = 0; made < count; made++) {
      const parentSlot = tip()?.slot ?? 0;
      const slot = parentSlot + (parentSlot % 10 === 8 ? 2 : 1);
      const entries = [];
      for (const transaction of inbox.splice(0)) {
        for (const entry of run(transaction, blocks.length)) {
          entries.push(entry);
          landed.set(entry.signature, { slot, err: entry.err });
          details.set(entry.signature, { meta: entry.meta });
        }
      }
      svm.expireBlockhash();
      const accounts = new Map([...watched].map((address) => [address, accountOf(address)]));
      blocks.push({
        slot,
        parentSlot,
        blockHeight: blocks.length,
        blockhash: svm.latestBlockhash(),
        entries,
        accounts,
      });
    }
  }

  function assertHistory() {
    if (!cluster.keepsHistory) throw rpcError(-32011, 'Transaction history is not available from this node');
  }

  const inContext = (value, block = tip()) => ({ context: { slot: block.slot }, value });
  const methods = {
    getGenesisHash: () => genesisHash,
    getLatestBlockhash: () =>
      inContext({ blockhash: tip().blockhash, lastValidBlockHeight: tip().blockHeight + LIFETIME }),
    getEpochInfo: ({ commitment }) => ({
      absoluteSlot: blockAt(commitment).slot,
      blockHeight: blockAt(commitment).blockHeight,
    }),
    getAccountInfo(address, { commitment }) {
      if (commitment !== 'finalized') return inContext(accountOf(address));
      return inContext(blockAt(commitment).accounts.get(address) ?? null, blockAt(commitment));
    },
    simulateTransaction(base64, { replaceRecentBlockhash }) {
      const transaction = decode(base64);
      const isKnown = replaceRecentBlockhash || sourceOf(transaction) || usesNonce(transaction);
      if (!isKnown) return inContext({ err: 'BlockhashNotFound' });
      const signatures = Object.fromEntries(
        Object.keys(transaction.signatures).map((key) => [key, new Uint8Array(64)]),
      );
      const outcome = svm.withSigverify(false).simulateTransaction({ ...transaction, signatures });
      svm.withSigverify(true);
      return inContext({ err: errorOf(outcome), logs: outcome.meta().logs() });
    },
    sendTransaction(base64) {
      inbox.push(decode(base64));
      return getSignatureFromTransaction(inbox.at(-1));
    },
    getSignatureStatuses(signatures, { searchTransactionHistory }) {
      if (signatures.length > 256) throw rpcError(-32602, 'Too many inputs provided; max 256');
      if (searchTransactionHistory) assertHistory();
      const statusOf = (signature) => {
        const status = landed.get(signature);
        const cached = status && status.slot > blockAt('finalized').slot - STATUS_CACHE;
        if (!cached && !(searchTransactionHistory && status?.slot >= cluster.firstSlot)) return null;
        return {
          ...status,
          confirmationStatus:
            status.slot <= blockAt('finalized').slot
              ? 'finalized'
              : status.slot < tip().slot
                ? 'confirmed'
                : 'processed',
        };
      };
      return inContext(signatures.map(statusOf));
    },
    getBlocksWithLimit: (from, limit) =>
      blocks
        .map(({ slot }) => slot)
        .filter((slot) => slot >= Math.max(from, cluster.firstSlot) && slot <= blockAt('finalized').slot)
        .slice(0, limit),
    getTransaction(signature) {
      assertHistory();
      return details.get(signature);
    },
    getBlock(slot, { transactionDetails }) {
      assertHistory();
      const block = blocks.find((item) => item.slot === slot);
      if (!block || slot < cluster.firstSlot)
        throw rpcError(-32001, `Block ${slot} cleaned up, does not exist on node.`);
      const { parentSlot, blockHeight, entries } = block;
      if (transactionDetails === 'signatures')
        return { parentSlot, blockHeight, signatures: entries.map((entry) => entry.signature) };
      const transactions = entries.map(({ signature, err }) => ({
        transaction: { signatures: [signature] },
        meta: { err },
      }));
      return { parentSlot, blockHeight, transactions };
    },
  };

  const cluster = {
    svm,
    genesisHash,
    inbox,
    produce,
    /** The ledger before this slot is pruned. */
    firstSlot: 0,
    keepsHistory: true,
    slot: () => tip().slot,
    balance: (address) => svm.getBalance(address) ?? 0n,
    front: (rules = {}, listen?) =>
      startFront(async (method, params) => methods[method](...(params ?? [])), rules, listen),
    /** A mint with six decimals, of which `owner` holds `amount`. */
    async mint(owner, amount: bigint, programAddress = TOKEN_PROGRAM) {
      const address = await newAddress();
      const key = (text) => getAddressEncoder().encode(text);
      const accountOf = async (wallet) => {
        const seeds = [wallet, programAddress, address].map(key);
        return (await getProgramDerivedAddress({ programAddress: ASSOCIATED_TOKEN_PROGRAM, seeds }))[0];
      };
      const store = (at, data) =>
        svm.setAccount({
          address: at,
          data,
          space: BigInt(data.length),
          lamports: SOL,
          executable: false,
          programAddress,
        });
      const setBalance = async (wallet, units: bigint) => {
        const data = Buffer.alloc(165);
        data.set([...key(address), ...key(wallet)]);
        data.writeBigUInt64LE(units, 64);
        data[108] = 1;
        store(await accountOf(wallet), data);
      };
      const state = Buffer.alloc(82);
      state.set([6, 1], 44);
      store(address, state);
      await setBalance(owner, amount);
      const balance = async (wallet) => {
        const account = svm.getAccount(await accountOf(wallet));
        return account.exists ? Buffer.from(account.data).readBigUInt64LE(64) : 0n;
      };
      return { address, accountOf, setBalance, balance };
    },
    /** An initialised nonce account, whose past states are kept. */
    async nonceAccount(authority) {
      const [address, value] = [await newAddress(), await newAddress()];
      const key = (text) => getAddressEncoder().encode(text);
      const data = Buffer.concat([
        Buffer.from([1, 0, 0, 0, 1, 0, 0, 0]),
        key(authority),
        key(value),
        Buffer.alloc(8),
      ]);
      svm.setAccount({
        address,
        data,
        space: 80n,
        lamports: SOL,
        executable: false,
        programAddress: '1'.repeat(32),
      });
      watched.add(address);
      produce();
      return address;
    },
  };
  produce(FINALITY + 1);
  return cluster;
}

export async function solanaBench(options = {}) {
  const cluster = await startCluster();
  const signer = await generateKeyPairSigner();
  cluster.svm.airdrop(signer.address, 1000n * SOL);
  const node = await cluster.front();
  const bench = await senderBench(createSolanaSender, { signer, urls: [node.url], ...options });
  const to = await newAddress();
  return {
    ...bench,
    cluster,
    signer,
    node,
    sender: await bench.open(),
    to,
    pay: { key: 'payout-1', to, lamports: SOL },
  };
}
