// Pays a CSV of payees in an ERC-20 token. Kill it at any time, and run it again: each reference is paid once.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { openLedger, RetrysafeError } from 'retrysafe';
import { createEvmSender, type EvmResult } from 'retrysafe/evm';
import { sqliteStore } from 'retrysafe/sqlite';
import { type Address, createPublicClient, erc20Abi, formatEther, formatUnits, type Hex, http } from 'viem';
import { privateKeyToAccount } from 'viem/accounts';
import { type Payee, readPayees } from './payees.js';

const USAGE = `Usage: PRIVATE_KEY=0x... pay.ts FILE --url URL --chain-id N --token ADDRESS --ledger FILE
  --check             Read the file, list the payouts, and pay nothing
  --retry             Also make again those that have reverted
  --decimal-mark .|,  For a file whose amounts do not show it`;
/** geth's pool queues 64 transactions for an account. */
const CONCURRENT_PAYOUTS = 64;
/** A payout that is still unpaid by then is cancelled, so that a run next month does not pay it. */
const DEADLINE_MS = 24 * 3_600_000;

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

const text = { type: 'string' } as const;
const flag = { type: 'boolean' } as const;
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    url: text,
    'chain-id': text,
    token: text,
    ledger: text,
    'decimal-mark': text,
    check: flag,
    retry: flag,
  },
});
const [file] = positionals;
const { url, token, ledger: path, 'chain-id': chainId, 'decimal-mark': mark } = options;
const privateKey = process.env.PRIVATE_KEY as Hex | undefined;
if (!file || !url || !chainId || !token || !path || !privateKey) refuse(USAGE);
if (mark !== undefined && mark !== '.' && mark !== ',') refuse(USAGE);

const decimals = await createPublicClient({ transport: http(url) })
  .readContract({ address: token as Address, abi: erc20Abi, functionName: 'decimals' })
  .catch((error: { shortMessage: string }) =>
    refuse(`Cannot read the token's decimals: ${error.shortMessage}`),
  );
const total = (some: Payee[]): string =>
  formatUnits(
    some.reduce((sum, { amount }) => sum + amount, 0n),
    decimals,
  );
let payees: Payee[];
try {
  payees = readPayees(readFileSync(file), decimals, mark);
} catch (error) {
  refuse(`This run pays nothing from ${file}.\n${(error as Error).message}`);
}
if (options.check) for (const payee of payees) console.log(payee.reference, payee.address, total([payee]));
console.log(`${payees.length} payouts, ${total(payees)} in all`);
if (options.check) process.exit(0);

const ledger = await openLedger({ store: sqliteStore(path) });
const sender = createEvmSender({
  ledger,
  account: privateKeyToAccount(privateKey),
  urls: [url],
  chainId: Number(chainId),
  onEvent: ({ type, reason }) => type === 'doubt' && console.log(`A payout is waiting: ${reason}`),
});
const notAfter = new Date(Date.now() + DEADLINE_MS);

async function pay({ reference: key, address: to, amount }: Payee): Promise<EvmResult | RetrysafeError> {
  try {
    const result = await sender.transfer({ key, token: token as string, to, amount, notAfter });
    return options.retry && result.status !== 'success' ? await sender.retry({ key, notAfter }) : result;
  } catch (error) {
    if (error instanceof RetrysafeError) return error;
    throw error;
  }
}

const outcomes = new Map<Payee, EvmResult | RetrysafeError>();
const describe = (outcome: EvmResult | RetrysafeError): string =>
  outcome instanceof RetrysafeError
    ? `${outcome.code}: ${outcome.message}`
    : `${outcome.status} ${outcome.hash}`;
const queue = payees.values();
await Promise.all(
  Array.from({ length: CONCURRENT_PAYOUTS }, async () => {
    for (const payee of queue) {
      const outcome = await pay(payee);
      outcomes.set(payee, outcome);
      console.log(`[${outcomes.size}/${payees.length}] ${payee.reference} ${describe(outcome)}`);
    }
  }),
);
await ledger.close();

const isPaid = (payee: Payee): boolean => (outcomes.get(payee) as EvmResult).status === 'success';
const [paid, others] = [payees.filter(isPaid), payees.filter((payee) => !isPaid(payee))];
const fees = [...outcomes.values()].reduce(
  (sum, outcome) => sum + BigInt((outcome as EvmResult).fee ?? 0),
  0n,
);
console.log(`\nPaid ${paid.length} of ${payees.length}, ${total(paid)} in all. Fees: ${formatEther(fees)}.`);
for (const payee of others)
  console.log(`Line ${payee.line}, ${payee.reference}: ${describe(outcomes.get(payee) as EvmResult)}`);
console.log('Run it again once the blocks are final, to confirm these and to finish any that are open.');
process.exitCode = others.length > 0 ? 1 : 0;
