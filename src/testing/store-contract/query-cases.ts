import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Insert, Store, StoredRecord, StoreQuery } from '../../ledger/front.js';
import { apply, type Cases, idsOf, insert, remove, update } from './samples.js';

export async function listAll(store: Store, query: Omit<StoreQuery, 'limit'>): Promise<string[]> {
  const page = await store.list({ ...query, limit: 7 });
  const rest = page.cursor === undefined ? [] : await listAll(store, { ...query, cursor: page.cursor });
  return [...idsOf(page.records), ...rest].sort();
}

export const queryCases: Cases = {
  async 'pages hold every match once'(store) {
    const states = ['running', 'unknown', 'done'] as const;
    const all = Array.from({ length: 63 }, (_, at) => insert({ state: states[at % 3] }));
    await apply(store, ...all);
    assert.deepEqual(await listAll(store, {}), idsOf(all));
    for (const done of [true, false]) {
      assert.deepEqual(
        await listAll(store, { done }),
        idsOf(all.filter(({ state }) => done === (state === 'done'))),
      );
    }
  },

  async 'a record leaves the unsettled ones when it is done'(store) {
    const claim = insert();
    await apply(store, claim);
    await apply(store, update(claim, { state: 'done' }));
    assert.deepEqual(await listAll(store, { done: false }), []);
    assert.deepEqual(await listAll(store, { done: true }), [claim.id]);
  },

  async 'a search for due records finds each one, as records fall asleep and wake'(store) {
    const some = (changes: Partial<Insert>): Insert[] => Array.from({ length: 10 }, () => insert(changes));
    const asleep = { dueInMs: 3_600_000 };
    const due = [...some({ dueInMs: 1 }), ...some({ state: 'unknown', dueInMs: null })];
    const [woken, doubted, finished, removed] = [some(asleep), some(asleep), some(asleep), some(asleep)];
    const dozing = some({});
    await apply(store, ...due, ...woken, ...doubted, ...finished, ...removed, ...dozing);
    await apply(
      store,
      ...woken.map((record) => update(record, { dueInMs: 0 })),
      ...doubted.map((record) => update(record, { state: 'unknown', dueInMs: null })),
      ...finished.map((record) => update(record, { state: 'done' })),
      ...removed.map((record) => remove(record)),
      ...dozing.map((record) => update(record, asleep)),
    );
    await sleep(10);
    assert.deepEqual(await listAll(store, { done: false }), idsOf([...due, ...woken, ...doubted, ...dozing]));
    // A store may give the others too.
    const soon = await listAll(store, { done: false, due: true, dueWithinMs: 3_600_000 });
    assert.deepEqual(soon, idsOf([...due, ...woken, ...doubted, ...dozing]));
    const found = await listAll(store, { done: false, due: true });
    assert.deepEqual(
      found.filter((id) => !idsOf(dozing).includes(id)),
      idsOf([...due, ...woken, ...doubted]),
    );
  },

  async 'of several who postpone a due record one wins, and its attempt can still write'(store) {
    const postpone = store.postpone?.bind(store);
    if (!postpone) return;
    const due = [
      insert({ state: 'unknown', dueInMs: null, result: Buffer.from('502') }),
      insert({ dueInMs: 1 }),
    ];
    const changed = insert({ state: 'unknown', dueInMs: null });
    const refused = [insert(), insert({ state: 'done', dueInMs: 1 }), changed];
    await apply(store, ...due, ...refused);
    await apply(store, update(changed));
    await sleep(10);
    const before = await store.read(idsOf(due));
    const all = [...due, ...refused, insert()].map(({ id, token, revision }) => ({
      id,
      token,
      revision,
      dueInMs: 3_600_000,
    }));
    const results = await Promise.all([1, 2, 3].map(() => postpone(all)));
    const wins = all.map((_, at) => results.filter((result) => result[at]).length);
    assert.deepEqual(wins, [1, 1, 0, 0, 0, 0]);

    for (const old of before) {
      const [{ dueAt, readAt, ...record }] = (await store.read([old.id])) as [StoredRecord];
      assert.ok((dueAt as number) > readAt + 3_000_000);
      const expected = { ...old, state: 'unknown', updatedAt: old.dueAt ?? old.updatedAt };
      assert.deepEqual({ ...record, dueAt: old.dueAt, readAt: old.readAt }, expected);
    }
    const unsettled = await listAll(store, { done: false });
    assert.ok(due.every(({ id }) => unsettled.includes(id)));
    await apply(store, ...due.map((record) => update(record, { state: 'unknown', dueInMs: null })));
    const found = await listAll(store, { done: false, due: true });
    assert.ok(due.every(({ id }) => found.includes(id)));
  },

  async 'filters compare exactly, whatever the case, accent or padding'(store) {
    for (const field of ['kind', 'scope', 'key'] as const) {
      const all = ['e', 'E', 'é', 'e ', '%', '_', "' OR ''='"].map((text) => insert({ [field]: text }));
      await apply(store, ...all);
      for (const record of all)
        assert.deepEqual(await listAll(store, { [field]: record[field] }), [record.id]);
    }
  },

  async 'a sample is whole while the store is small, and later tells its size roughly'(store) {
    const few = [insert(), insert({ state: 'done' })];
    await apply(store, ...few);
    const whole = await store.sample(500);
    assert.deepEqual([idsOf(whole.records), whole.total], [idsOf(few), 2]);
    for (let batch = 0; batch < 8; batch++)
      await apply(store, ...Array.from({ length: 250 }, () => insert()));
    const { records, total } = await store.sample(500);
    assert.ok(
      records.length > 400 && records.length < 600 && total > 1400 && total < 2800,
      `${records.length} of ${total}`,
    );
  },

  async 'only done records past their time are expired'(store) {
    const due = Array.from({ length: 5 }, () => insert({ state: 'done', dueInMs: 1 }));
    const extended = insert({ state: 'done', dueInMs: 1 });
    const removed = insert({ state: 'done', dueInMs: 1 });
    const others = [
      insert({ state: 'running', dueInMs: 1 }),
      insert({ state: 'unknown', dueInMs: null }),
      insert({ state: 'done', dueInMs: null }),
      insert({ state: 'done' }),
    ];
    await apply(store, ...due, ...others, extended, removed);
    await apply(store, update(extended, { dueInMs: 60_000 }), remove(removed));
    await sleep(10);
    assert.equal((await store.expired(3)).length, 3);
    const expired = await store.expired(100);
    assert.deepEqual(idsOf(expired), idsOf(due));
    for (const { id, token, revision, notes } of expired) {
      const written = due.find((record) => record.id === id);
      assert.deepEqual([token, revision, Buffer.from(notes)], [written?.token, 1, written?.notes]);
    }
  },

  async 'records with different windows expire each in its time, and once however often they were written'(
    store,
  ) {
    const [soon, later, last] = [1, 400, 60_000].map((dueInMs) =>
      Array.from({ length: 50 }, () => insert({ state: 'done', dueInMs })),
    ) as [Insert[], Insert[], Insert[]];
    const reopened = insert({ state: 'done', dueInMs: 1 });
    await apply(store, ...soon, ...later, ...last, reopened);
    const rewritten = soon.map((record) => update(record));
    await apply(store, ...rewritten, update(reopened, { state: 'running' }));
    await sleep(10);
    const first = idsOf(await store.expired(200));
    assert.deepEqual(
      first.filter((id) => !idsOf(later).includes(id)),
      idsOf(soon),
    );
    await apply(store, ...rewritten.map((record) => remove(record)));
    await sleep(400);
    assert.deepEqual(idsOf(await store.expired(200)), idsOf(later));
    assert.deepEqual(await listAll(store, { done: false }), [reopened.id]);
  },
};
