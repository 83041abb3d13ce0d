import { keccak_256 } from '@noble/hashes/sha3';

/**
 * - `read` changes nothing. It is retried, fails over, and may be hedged.
 * - `write` is repeated only when it is proved not applied, or under a key that the endpoint honours.
 * - `signed` is a write of signed bytes. Whoever has seen them can still submit them, so no refusal is final.
 * - `local` makes or consumes state on one node, as a filter does. It goes once, to the first endpoint.
 */
export type MethodKind = 'read' | 'write' | 'signed' | 'local';

const ETHEREUM_READS = `
  eth_accounts eth_baseFee eth_blobBaseFee eth_blockNumber eth_call eth_chainId eth_coinbase eth_config
  eth_createAccessList eth_estimateGas eth_feeHistory eth_fillTransaction eth_gasPrice eth_getBalance
  eth_getBlockByHash eth_getBlockByNumber eth_getBlockReceipts eth_getBlockTransactionCountByHash
  eth_getBlockTransactionCountByNumber eth_getCode eth_getLogs eth_getProof eth_getRawTransactionByHash
  eth_getStorageAt eth_getTransactionByBlockHashAndIndex eth_getTransactionByBlockNumberAndIndex
  eth_getTransactionByHash eth_getTransactionCount eth_getTransactionReceipt eth_getUncleByBlockHashAndIndex
  eth_getUncleByBlockNumberAndIndex eth_getUncleCountByBlockHash eth_getUncleCountByBlockNumber
  eth_maxPriorityFeePerGas eth_protocolVersion eth_simulateV1 eth_syncing
  net_listening net_peerCount net_version web3_clientVersion web3_sha3
  txpool_content txpool_contentFrom txpool_inspect txpool_status
  debug_traceBlockByHash debug_traceBlockByNumber debug_traceCall debug_traceTransaction
  trace_block trace_call trace_filter trace_transaction`;

const ETHEREUM_FILTERS = `
  eth_getFilterChanges eth_getFilterLogs eth_newBlockFilter eth_newFilter eth_newPendingTransactionFilter
  eth_uninstallFilter`;

const SOLANA_READS = `
  getAccountInfo getBalance getBlock getBlockCommitment getBlockHeight getBlockProduction getBlockTime getBlocks
  getBlocksWithLimit getClusterNodes getEpochInfo getEpochSchedule getFeeForMessage getFirstAvailableBlock
  getGenesisHash getHealth getHighestSnapshotSlot getIdentity getInflationGovernor getInflationRate
  getInflationReward getLargestAccounts getLatestBlockhash getLeaderSchedule getMaxRetransmitSlot
  getMaxShredInsertSlot getMinimumBalanceForRentExemption getMultipleAccounts getProgramAccounts
  getRecentPerformanceSamples getRecentPrioritizationFees getSignatureStatuses getSignaturesForAddress getSlot
  getSlotLeader getSlotLeaders getStakeMinimumDelegation getSupply getTokenAccountBalance
  getTokenAccountsByDelegate getTokenAccountsByOwner getTokenLargestAccounts getTokenSupply getTransaction
  getTransactionCount getVersion getVoteAccounts isBlockhashValid minimumLedgerSlot simulateTransaction`;

const NAMES: Record<MethodKind, string> = {
  read: `${ETHEREUM_READS} ${SOLANA_READS}`,
  local: ETHEREUM_FILTERS,
  signed: 'eth_sendRawTransaction eth_sendRawTransactionSync sendTransaction',
  write: 'eth_sendTransaction requestAirdrop',
};

/** Ethereum's and Solana's methods. One that is not here is a write. */
export const RPC_METHODS: Readonly<Record<string, MethodKind>> = Object.freeze(
  Object.fromEntries(
    Object.entries(NAMES).flatMap(([kind, names]) =>
      names
        .trim()
        .split(/\s+/)
        .map((name) => [name, kind as MethodKind]),
    ),
  ),
);

/** Of the Ethereum transaction that a call sends. One with blobs (type 3) is sent in a wrapper, which its hash leaves out. */
export function transactionHashOf(method: string, params: unknown): string | undefined {
  const bytes: unknown = method.startsWith('eth_sendRawTransaction') && Array.isArray(params) && params[0];
  if (typeof bytes !== 'string' || !/^0x(?!03)[\da-f]+$/i.test(bytes)) return undefined;
  return `0x${Buffer.from(keccak_256(Buffer.from(bytes.slice(2), 'hex'))).toString('hex')}`;
}
