import { Thread } from '../../gateway/threads/thread.js';
import type { Store } from '../../ledger/front.js';
import { type SqlStoreOptions, sqliteStore } from '../../stores/sqlite/index.js';
import { packWrites } from './packed-writes.js';
import type { SqliteMethods } from './worker.js';

/**
 * A SQLite store whose commits and checkpoints run in a worker thread, so that they do not stop the event loop.
 *
 * A transaction cannot cross threads. So a second connection stays on this one, for the console's view of an inbox or
 * outbox in the same file.
 */
export function sqliteStoreInThread(path: string, options: SqlStoreOptions): Store {
  const local = sqliteStore(path, options);
  const thread = new Thread<SqliteMethods>(new URL('worker.js', import.meta.url), [path, options]);
  return {
    async open() {
      await local.open();
      await thread.call('open', []).catch(async (error: unknown) => {
        await local.close();
        throw error;
      });
    },
    write(writes, maxResultBytes) {
      const packed = packWrites(writes);
      return thread.call('write', [packed, maxResultBytes], [packed.bytes]);
    },
    read: (ids, maxResultBytes) => thread.call('read', [ids, maxResultBytes]),
    list: (query) => thread.call('list', [query]),
    postpone: (postponements) => thread.call('postpone', [postponements]),
    sample: (limit) => thread.call('sample', [limit]),
    expired: (limit) => thread.call('expired', [limit]),
    close: () => thread.call('close', []).finally(() => local.close()),
    overlaps: true,
    archives: local.archives,
    transactions: local.transactions,
  };
}
