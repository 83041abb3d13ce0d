// For Bun and Deno.
import process from 'node:process';
import pg from 'pg';
import { openLedger } from 'retrysafe';
import { postgresStore } from 'retrysafe/postgres';
import { createApp } from './app.js';

const { DATABASE_URL, BANK_URL, PORT } = process.env;
const ledger = await openLedger({ store: postgresStore(new pg.Pool({ connectionString: DATABASE_URL })) });
const { fetch } = createApp(ledger, BANK_URL);
const address = { hostname: '127.0.0.1', port: Number(PORT) };

if (globalThis.Bun) globalThis.Bun.serve({ ...address, fetch });
else globalThis.Deno.serve(address, fetch);
