import { clearInterval, setInterval } from 'node:timers';
import type { StoreTransaction } from '../../ledger/front.js';
import type { Emitter, PooledConnection } from './pooled-connection.js';

const PINGS_PER_LEASE = 4;

/**
 * Keeps a transaction of the store's alive for as long as its handler takes. The server ends one that is silent for a
 * whole lease, since the claim of an app that it can no longer hear would otherwise hold its key for hours.
 */
export function leased<Client extends Emitter>(
  transaction: StoreTransaction<Client>,
  connection: PooledConnection<Client>,
): StoreTransaction<Client> {
  let isPinging = false;
  const pings = setInterval(() => {
    if (isPinging || connection.broken || connection.isBusy) return;
    isPinging = true;
    // It fails in a transaction that has failed, and still counts as a sign of life.
    const answered = (): boolean => (isPinging = false);
    connection.session.run('SELECT 1').then(answered, answered);
  }, connection.leaseMs / PINGS_PER_LEASE).unref();

  const end = (): void => {
    clearInterval(pings);
    // A ping that is still out is queued behind a statement of the handler's, which may take any time.
    connection.isPrompt = !isPinging;
  };
  return {
    client: transaction.client,
    session: transaction.session,
    read: (ids, maxResultBytes) => transaction.read(ids, maxResultBytes),
    async write(writes, maxResultBytes) {
      const results = await transaction.write(writes, maxResultBytes);
      connection.isPrompt = false;
      return results;
    },
    commit(writes) {
      end();
      return transaction.commit(writes);
    },
    rollBack() {
      end();
      return transaction.rollBack();
    },
  };
}
