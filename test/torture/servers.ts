// Postgres, NATS and anvil, set up for the shop, and a way to each that no fault is put on.
import { jetstreamManager } from '@nats-io/jetstream';
import { connect } from '@nats-io/transport-node';
import pg from 'pg';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { startAnvil } from '../../examples/anvil.js';
import { startNats } from '../servers/nats.js';
import { startPostgres } from '../servers/postgres.js';
import { CHECKOUT_SCHEMA } from './checkouts.js';
import { startRecords } from './failovers.js';
import { ACCOUNTS, LEASE_MS } from './plan.js';

export const TOPICS = ['credits', 'payouts'];

/** No index is unique on an order's number, since that would hide a duplicate. */
const SCHEMA = `
  CREATE TABLE orders (id serial PRIMARY KEY, no int, call int, account int, cents int);
  CREATE TABLE attempts (id uuid PRIMARY KEY, order_id int);
  CREATE TABLE credits (no int);
  CREATE TABLE balances (account int PRIMARY KEY, cents int);
  INSERT INTO balances SELECT generate_series(0, ${ACCOUNTS - 1}), 0`;

export type Servers = Awaited<ReturnType<typeof startServers>>;

export async function startServers() {
  const [postgres, records, nats, anvil] = await Promise.all([
    startPostgres('max_connections=300'),
    startRecords(),
    startNats(),
    startAnvil(['--block-time', '0.5', '--slots-in-an-epoch', '1']),
  ]);
  const database = await postgres.createDatabase();

  async function sql(text: string) {
    const client = new pg.Client(database).on('error', () => {});
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  async function rpc(method: string, ...params) {
    const response = await fetch(anvil.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    });
    const { result, error } = await response.json();
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async function manage(work) {
    const connection = await connect({ servers: nats.url });
    return jetstreamManager(connection, { timeout: 60_000 })
      .then(work)
      .finally(() => connection.close());
  }

  const privateKey = generatePrivateKey();
  await rpc('anvil_setBalance', privateKeyToAccount(privateKey).address, `0x${(10n ** 24n).toString(16)}`);
  await sql(SCHEMA);
  await sql(CHECKOUT_SCHEMA);
  await manage(async ({ streams, consumers }) => {
    // The shortest memory for ids, so that the broker hides no duplicate from the inbox.
    await streams.add({ name: 'shop', subjects: TOPICS, duplicate_window: 1e8 });
    const config = { ack_policy: 'explicit', ack_wait: 2 * LEASE_MS * 1e6, max_ack_pending: 500 };
    for (const topic of TOPICS)
      await consumers.add('shop', { ...config, durable_name: topic, filter_subject: topic });
  });

  const stop = () => Promise.all([postgres.stop(), records.stop(), nats.stop(), anvil.stop()]);
  return { postgres, records, nats, anvil, database, privateKey, sql, rpc, manage, stop };
}
