import { callback, readOptions } from '../../base/options.js';
import {
  applyInOrder,
  listByIds,
  matchesQuery,
  postponed,
  type Store,
  type StoredRecord,
  unknownSince,
  type Write,
  type WriteResult,
} from '../../ledger/front.js';

export interface MemoryStoreOptions {
  /** The store's clock, for tests that move time. */
  now?: () => number;
}

type Row = Omit<StoredRecord, 'readAt'>;

/** Records in this process's memory, for tests. They are lost with it, and so is the protection. */
export function memoryStore(options: MemoryStoreOptions = {}): Store {
  const { now = Date.now } = readOptions('memoryStore', options, { now: callback<() => number>() });
  const rows = new Map<string, Row>();
  const view = (row: Row): StoredRecord => ({ ...row, readAt: now() });
  const read: Store['read'] = async (ids) => ids.flatMap((id) => rows.get(id) ?? []).map(view);

  function apply(write: Write): WriteResult {
    const row = rows.get(write.id);
    const allowed =
      write.type === 'insert' ? !row : row?.token === write.ifToken && row.revision < write.revision;
    if (!allowed) return row ? view(row) : false;
    if (write.type === 'remove') return rows.delete(write.id);

    const time = now();
    const { id, kind, scope, key, fingerprint } = write.type === 'insert' ? write : (row as Row);
    const { token, revision, state, notes, result, dueInMs } = write;
    rows.set(id, {
      id,
      kind,
      scope,
      key,
      fingerprint,
      token,
      revision,
      state,
      notes,
      result,
      createdAt: row?.createdAt ?? time,
      updatedAt: time,
      dueAt: dueInMs === null ? null : time + dueInMs,
    });
    return true;
  }

  return {
    open: async () => {},
    close: async () => {},
    simulatesTime: options.now !== undefined,
    chainsWrites: true,
    write: async (writes) => applyInOrder(writes, apply),
    read,

    list: (query) =>
      listByIds(query, read, async () =>
        [...rows.values()]
          .map(view)
          .filter((record) => matchesQuery(record, query))
          .sort((a, b) => unknownSince(b) - unknownSince(a))
          .map(({ id }) => id.replaceAll('-', ''))
          .join(''),
      ),

    postpone: async (postponements) =>
      postponements.map((postponement) => {
        const row = rows.get(postponement.id);
        const changed = postponed(row && view(row), postponement);
        if (changed) rows.set(changed.id, changed);
        return changed !== undefined;
      }),

    async sample(limit) {
      const lowest = [...rows.keys()].sort().slice(0, limit);
      return {
        records: lowest.map((id) => view({ ...(rows.get(id) as Row), result: null })),
        total: rows.size,
      };
    },

    async expired(limit) {
      const time = now();
      const expired: Row[] = [];
      for (const row of rows.values()) {
        if (expired.length === limit) break;
        if (row.state === 'done' && row.dueAt !== null && row.dueAt <= time) expired.push(row);
      }
      return expired;
    },
  };
}
