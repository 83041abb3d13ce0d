/** What a node's answer to `eth_sendRawTransaction` suggests doing next. None of them settles the outcome. */
export type BroadcastResult =
  | 'accepted'
  /** It has these bytes already. */
  | 'known'
  /** The nonce was used: by these bytes, by a replacement of ours, or by a stranger's transaction. */
  | 'nonce-used'
  /** Too cheap for the pool, or to replace another on the nonce, which may be our own. */
  | 'underpriced'
  | 'no-funds'
  /** The limit is below what it costs to start. On Arbitrum that includes the fee for L1, which moves. */
  | 'gas-too-low'
  /** The endpoint caps the gas limit times the fee, as geth does at one ether. */
  | 'too-costly'
  /** This node will not take them now. */
  | 'refused'
  | 'lost';

/** Codes vary between nodes, so the text decides. The first match wins. */
const TEXTS: [BroadcastResult, RegExp][] = [
  ['known', /already ?known|already imported|\bknown transaction/i],
  ['nonce-used', /nonce too low|OldNonce|invalid transaction nonce/i],
  ['underpriced', /could not replace existing|ReplacementNotAllowed/i],
  ['no-funds', /insufficient ?funds|upfront cost exceeds|enough funds/i],
  [
    'gas-too-low',
    /gas (?:limit )?(?:is )?too low|intrinsic gas|floor data gas|gas floor|requires at least \d+ gas/i,
  ],
  ['too-costly', /exceeds the configured cap|fee cap exceeded/i],
  ['underpriced', /underpriced|FeeTooLow|less than block base fee|price (?:too low|below)|below minimum/i],
];

export function broadcastResultOf(message: string): BroadcastResult {
  return TEXTS.find(([, text]) => text.test(message))?.[0] ?? 'refused';
}

export function isHeld(result: BroadcastResult | undefined): boolean {
  return result === 'accepted' || result === 'known';
}

/** Whether another endpoint would most likely say the same. */
export function isVerdict(message: string): boolean {
  return !['refused', 'too-costly'].includes(broadcastResultOf(message));
}

/** The cap that a `too-costly` answer names, in wei. geth rounds it to hundredths of an ether, perhaps upwards. */
export function costCapIn(message = ''): bigint | undefined {
  const hundredths = BigInt(/cap \((\d+\.\d\d) /.exec(message)?.[1]?.replace('.', '') ?? 0);
  return hundredths > 0n ? (10n * hundredths - 5n) * 10n ** 15n : undefined;
}
