import pg from 'pg';
import { createLedger } from 'retrysafe';
import { postgresStore } from 'retrysafe/postgres';
import { createApp } from './app.js';

function connect({ DATABASE_URL }) {
  const pool = new pg.Pool({ connectionString: DATABASE_URL });
  return { pool, ledger: createLedger({ store: postgresStore(pool) }) };
}

let shared;

export default {
  async fetch(request, env, context) {
    // The mistake that is refused.
    if (request.headers.has('x-share-ledger')) {
      shared ??= connect(env);
      return shared.ledger.ping().then(
        () => new Response('open'),
        (error) => new Response(error.message),
      );
    }

    const { pool, ledger } = connect(env);
    const answering = createApp(ledger, env.BANK_URL).fetch(request);
    context.waitUntil(
      Promise.allSettled([answering])
        .then(() => ledger.close())
        .then(() => pool.end()),
    );
    return answering;
  },
};
