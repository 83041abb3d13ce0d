import { DatabaseSync } from '@photostructure/sqlite';
import { SqliteIdempotencyStore } from 'steadykey';
import { sqliteStore } from '../dist/stores/sqlite/index.js';
import { type Defer, scratchPath } from './harness.js';
import { retrysafeOn, steadykeyOn, storeComparisons } from './library.js';

type Statement = ReturnType<InstanceType<typeof DatabaseSync>['prepare']>;

/** The peer gets our driver, our durability and cached statements. */
function peerStore(defer: Defer): SqliteIdempotencyStore {
  const database = new DatabaseSync(scratchPath(defer, 'peer.db'));
  defer(() => database.close());
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
  const statements = new Map<string, Statement>();
  const prepared = (sql: string): Statement =>
    statements.get(sql) ?? (statements.set(sql, database.prepare(sql)).get(sql) as Statement);
  return new SqliteIdempotencyStore({
    exec: (sql) => database.exec(sql),
    run: (sql, values = []) => ({ changes: Number(prepared(sql).run(...(values as unknown[])).changes) }),
    get: (sql, values = []) => prepared(sql).get(...(values as unknown[])),
  });
}

export const sqliteComparisons = storeComparisons('SQLite', {
  ours: retrysafeOn((defer) => sqliteStore(scratchPath(defer, 'ours.db'))),
  peer: steadykeyOn(peerStore),
  peerName: 'steadykey',
});
