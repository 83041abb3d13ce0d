// The order service or the balance service, as a process to kill: party.ts ROLE DATABASE BROKER TOPIC EVENTS
import { setTimeout as sleep } from 'node:timers/promises';
import { openLedger } from '../../src/index.js';
import { createInbox } from '../../src/messaging/inbox/index.js';
import { openOutbox } from '../../src/messaging/outbox/index.js';
import { connect } from '../support/connect.js';
import { connectBroker } from './brokers.js';

const [ACCOUNTS, ORDERS_A_COMMIT] = [50, 25];
/** The orders keep pace with the balances, so that all three parties are at work to the end. */
const LEAD = 10;

const [role, databaseUrl, brokerUrl, topic, events] = process.argv.slice(2);
const ORDERS_EACH = Number(events) / ACCOUNTS;
const db = connect(databaseUrl);
const ledger = await openLedger({ store: db.store() });
setTimeout(() => process.exit(2), 600_000).unref();

async function placeOrders() {
  const outbox = await openOutbox({ ledger });
  const number = async (sql) =>
    Number((await ledger.engine.transactions.connect((session) => session.rows(sql)))[0].n);
  const place = (first, no) =>
    ledger.transaction({ kind: 'orders', key: `${first}/${no}` }, async (tx) => {
      for (let account = first; account < first + ORDERS_A_COMMIT; account++) {
        await db.adapt(tx).run('INSERT INTO orders VALUES (?, ?)', [account, no]);
        await outbox.enqueue(tx, { topic, key: `account-${account}`, payload: { account, no } });
      }
    });
  // From a little before the last order, as a caller that never heard the answers would.
  for (let no = Math.max(1, (await number('SELECT max(no) AS n FROM orders')) - 1); no <= ORDERS_EACH; no++) {
    while ((await number('SELECT min(cents) AS n FROM balances')) < no - LEAD) await sleep(20);
    await Promise.all(
      Array.from({ length: ACCOUNTS / ORDERS_A_COMMIT }, (_, at) => place(at * ORDERS_A_COMMIT, no)),
    );
  }
  process.exit(0);
}

async function keepBalances() {
  const broker = await connectBroker(brokerUrl, topic);
  broker.onJoin?.(() => console.log('joined'));
  const onEvent = ({ type, error }) => type !== 'handled' && console.log(type, error?.message ?? '');
  await broker.consume(createInbox({ ledger, consumer: 'balance', onEvent }), async (tx, { payload }) => {
    await db.adapt(tx).run('UPDATE balances SET cents = cents + 1 WHERE account = ?', [payload.account]);
    await db.adapt(tx).run('INSERT INTO credits (name) VALUES (?)', [`${payload.account}/${payload.no}`]);
  });
}

await (role === 'orders' ? placeOrders() : keepBalances());
