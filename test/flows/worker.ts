// A process that finishes checkouts until it is killed.
import { createClient } from 'redis';
import { request } from 'undici';
import { openFlows } from '../../src/flows/index.js';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { connect } from '../support/connect.js';
import { checkoutOver } from './checkout.js';

const { url, options, outside } = JSON.parse(process.argv[2]);
const db = url.startsWith('redis:') ? undefined : connect(url);
const store = db ? db.store() : redisStore(await createClient({ url }).connect(), options);
const ledger = await openLedger({
  store,
  lease: '1s',
  onAlarm: ({ code, message }) => console.log(code, message),
});

const call = async (write) =>
  (await request(outside, { method: 'POST', body: JSON.stringify(write) })).body.json();
const write =
  db && ((tx, order, change) => db.adapt(tx).run('INSERT INTO stock VALUES (?, ?)', [order, change]));
await openFlows({ ledger, flows: [checkoutOver(call, { write })], pollEvery: 100, concurrency: 32 });
