// Reads the servers themselves, with none of the product's code.
import type { Effects } from './check.js';
import { CHECKOUT_EFFECTS } from './checkouts.js';
import type { Order } from './plan.js';
import { type Servers, TOPICS } from './servers.js';

export async function readEffects({ sql, rpc }: Servers, orders: Order[]): Promise<Effects> {
  const paid = new Map<string, number>();
  for (const { payee } of orders)
    if (payee) paid.set(payee, Number(await rpc('eth_getBalance', payee, 'latest')));
  return {
    rows: await sql('SELECT * FROM orders'),
    credits: (await sql('SELECT no FROM credits')).map(({ no }) => no),
    balances: new Map((await sql('SELECT * FROM balances')).map(({ account, cents }) => [account, cents])),
    paid,
    checkouts: await sql(CHECKOUT_EFFECTS),
  };
}

/** What is unfinished, by place. They are read in the order in which work flows, so that none slips between two. */
export async function readBacklog({ sql, rpc, manage, records }: Servers): Promise<Record<string, number>> {
  const count = async (from: string) => Number((await sql(`SELECT count(*) FROM ${from}`))[0].count);
  const backlog = {
    transactions: await count("pg_locks l JOIN pg_class c ON c.oid = l.relation WHERE relname = 'orders'"),
    outbox: await count('retrysafe_outbox WHERE sent_at IS NULL'),
    broker: await manage(async ({ consumers }) => {
      const infos = await Promise.all(TOPICS.map((topic) => consumers.info('shop', topic)));
      return infos.reduce((sum, info) => sum + info.num_pending + info.num_ack_pending, 0);
    }),
    ledger: await count("retrysafe_operations WHERE state <> 'done'"),
    records: await records.count("state <> 'done'"),
    pool: Object.values(await rpc('txpool_status')).reduce((sum, n) => sum + Number(n), 0),
  };
  return Object.fromEntries(Object.entries(backlog).filter(([, left]) => left > 0));
}

/** How often the faults led to the cases that matter. They are reported, and no part of the verdict. */
export async function readMarks({ sql, manage }: Servers) {
  const [{ voided }] = await sql('SELECT count(*)::int AS voided FROM attempts WHERE order_id IS NULL');
  const [{ events }] = await sql('SELECT count(*)::int AS events FROM retrysafe_outbox');
  return manage(async ({ streams, consumers }) => {
    const { messages } = (await streams.info('shop')).state;
    const infos = await Promise.all(TOPICS.map((topic) => consumers.info('shop', topic)));
    const deliveries = infos.reduce((sum, { delivered }) => sum + delivered.consumer_seq, 0);
    return { voided, republished: messages - events, redelivered: deliveries - messages };
  });
}
