/** The thread that reads and writes the gateway's SQLite file. */
import { workerData } from 'node:worker_threads';
import { offer } from '../../gateway/threads/thread.js';
import type { Store } from '../../ledger/front.js';
import { sqliteStore } from '../../stores/sqlite/index.js';
import { type PackedWrites, unpackWrites } from './packed-writes.js';

/** Every keyed request waits while a checkpoint runs, so the gateway has short ones, and more of them. */
const CHECKPOINT_PAGES = 2000;

const store = sqliteStore(...(workerData as Parameters<typeof sqliteStore>)) as Required<Store>;
const { read, list, postpone, sample, expired, close } = store;

const methods = {
  async open(): Promise<void> {
    await store.open();
    await store.transactions.connect((session) =>
      session.rows(`PRAGMA wal_autocheckpoint = ${CHECKPOINT_PAGES}`),
    );
  },
  write: (writes: PackedWrites, maxResultBytes?: number) => store.write(unpackWrites(writes), maxResultBytes),
  read,
  list,
  postpone,
  sample,
  expired,
  close,
};

export type SqliteMethods = typeof methods;

offer(methods);
