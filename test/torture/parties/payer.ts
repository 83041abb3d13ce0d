// The consumer that pays out on the chain. Both payers sign for the same account.
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { openLedger } from 'retrysafe';
import { createEvmSender } from 'retrysafe/evm';
import { elsewhere } from 'retrysafe/inbox';
import { postgresStore } from 'retrysafe/postgres';
import { privateKeyToAccount } from 'viem/accounts';
import { LEASE_MS } from '../plan.js';
import { settings } from './settings.js';
import { subscribe } from './subscribe.js';

const pool = new pg.Pool({ connectionString: settings.records, connectionTimeoutMillis: 5000 });
const sender = createEvmSender({
  ledger: await openLedger({ store: postgresStore(pool), lease: LEASE_MS }),
  account: privateKeyToAccount(settings.privateKey),
  urls: [settings.chain],
  pollEvery: '250ms',
  requestTimeout: '2s',
  timeout: '10s',
});

const pay = (key: string, { payee, cents }) =>
  sender.send({ key, to: payee, value: cents, confirmations: 'submitted' });

await subscribe('payouts', {
  handler: elsewhere((_op, { payload }) => pay(`payout-${payload.no}`, payload)),
  bare: (payload) => pay(randomUUID(), payload),
  // To the inbox, a node that is down is the message's own failure.
  inbox: { attempts: 1000 },
});
