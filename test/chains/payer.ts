// A process that pays everyone on a list, and ends when nothing of its account's is unfinished.
import { privateKeyToAccount } from 'viem/accounts';
import { openLedger } from '../../src/index.js';
import { createEvmSender } from '../../src/senders/evm/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';

const { url, path, privateKey, payouts } = JSON.parse(process.argv[2]);
const ledger = await openLedger({ store: sqliteStore(path), lease: '2s' });
const sender = createEvmSender({
  ledger,
  account: privateKeyToAccount(privateKey),
  urls: [url],
  chainId: 31337,
  pollEvery: 50,
  onEvent: ({ type }) => type === 'signed' && console.log(type),
});

async function pay(payout) {
  for (let tries = 0; tries < 20; tries++) {
    const result = await sender.send({ ...payout, confirmations: 'submitted' }).catch((error) => {
      if (!['NOT_APPLIED', 'OUTCOME_UNKNOWN'].includes(error.code)) throw error;
    });
    if (result) return;
  }
  throw new Error(`${payout.key} was never submitted.`);
}

const queue = payouts.values();
await Promise.all(
  Array.from({ length: 16 }, async () => {
    for (const payout of queue) await pay(payout);
  }),
);
await sender.drain();
await ledger.close();
