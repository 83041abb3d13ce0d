import { sql } from 'drizzle-orm';
import { pgTable, serial, text } from 'drizzle-orm/pg-core';
import { drizzle } from 'drizzle-orm/postgres-js';
import postgres from 'postgres';
import { createLedger } from 'retrysafe';
import { defineFlow, openFlows } from 'retrysafe/flows';
import { openOutbox } from 'retrysafe/outbox';
import { postgresStore } from 'retrysafe/postgres';
import { fromDrizzle } from 'retrysafe/sql';
import type { Opener } from 'retrysafe/web';

export const orders = pgTable('orders', { id: serial().primaryKey(), item: text().notNull() });

const client = postgres(process.env.DATABASE_URL as string);
const db = drizzle(client);
export const ledger = createLedger({ store: postgresStore(client) });
export const outbox = await openOutbox({ ledger });

type Transaction = Parameters<Parameters<typeof db.transaction>[0]>[0];
export const transaction: Opener<Transaction> = (work) => db.transaction((tx) => work(fromDrizzle(tx, sql)));

export const ship = defineFlow('ship', (flow, item: string) =>
  flow.transaction('announce', (tx: object) => outbox.enqueue(tx, { topic: 'shipped', payload: item })),
);
export const flows = await openFlows({ ledger, flows: [ship], pollEvery: 'never' });
