import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { type Insert, MAX_NAME_LENGTH, MAX_RESULT_BYTES } from '../../ledger/front.js';
import { apply, type Cases, idsOf, insert, readOne, remove, update } from './samples.js';

const CENTURY_MS = 100 * 365 * 86_400_000;

export const writeCases: Cases = {
  async 'a record reads back as it was written, from another connection'(store, other) {
    const everyByte = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const names = { kind: `O'Brien "\\ ? $1 %`, scope: 'Ünï 😀 \n ', key: '語'.repeat(MAX_NAME_LENGTH) };
    const written = insert({ ...names, revision: 2 ** 30, notes: everyByte, result: everyByte });
    await apply(store, written);
    const record = await readOne(other, written.id);
    for (const field of [
      'id',
      'kind',
      'scope',
      'key',
      'fingerprint',
      'token',
      'revision',
      'state',
    ] as const) {
      assert.equal(record[field], written[field]);
    }
    assert.deepEqual(Buffer.from(record.notes), everyByte);
    assert.deepEqual(Buffer.from(record.result ?? []), everyByte);
  },

  async 'a result of the largest size is kept whole'(store) {
    const [claim, result] = [insert(), randomBytes(MAX_RESULT_BYTES)];
    await apply(store, claim);
    await apply(store, update(claim, { state: 'done', result }));
    assert.ok(result.equals((await readOne(store, claim.id)).result ?? Buffer.alloc(0)));
  },

  async 'a result over the limit is given whole, or left out with its length, and its neighbours are whole'(
    store,
  ) {
    const limit = 1000;
    const results = [
      randomBytes(limit + 1),
      null,
      randomBytes(limit),
      randomBytes(50 * limit),
      randomBytes(1),
    ];
    const stored = results.map((result) => insert({ state: 'done', notes: randomBytes(2 * limit), result }));
    await apply(store, ...stored);
    for (const batch of [stored, ...stored.map((record) => [record])]) {
      const again = batch.map(({ id }) => insert({ id }));
      const [added, ...refusals] = await store.write([insert(), ...again], limit);
      const read = await store.read(idsOf(batch), limit);
      assert.deepEqual([added, refusals.includes(true), idsOf(read)], [true, false, idsOf(batch)]);
      for (const record of [...refusals, ...(await store.write(again, limit)), ...read]) {
        if (typeof record === 'boolean') continue;
        const { notes, result } = stored.find(({ id }) => id === record.id) as Insert;
        const isOmitted = record.result === null && result !== null && result.length > limit;
        assert.deepEqual(Buffer.from(record.notes), notes);
        assert.deepEqual(record.result && Buffer.from(record.result), isOmitted ? null : result);
        assert.equal(record.omittedResultBytes, isOmitted ? result.length : undefined);
      }
    }
  },

  async 'a second insert is refused and changes nothing'(store) {
    const first = insert();
    await apply(store, first);
    const [result] = await store.write([insert({ id: first.id, fingerprint: 'other' })]);
    assert.notEqual(result, true);
    const record = await readOne(store, first.id);
    assert.deepEqual([record.token, record.fingerprint], [first.token, first.fingerprint]);
    if (typeof result === 'object') assert.deepEqual({ ...result, readAt: 0 }, { ...record, readAt: 0 });
  },

  async 'of racing batches in opposite orders, one insert wins each id'(store, other) {
    for (let round = 0; round < 10; round++) {
      const ours = Array.from({ length: 100 }, () => insert());
      const theirs = ours.map(({ id }) => insert({ id })).reverse();
      const [won, lost] = await Promise.all([apply(store, ...ours), apply(other, ...theirs)]);
      assert.deepEqual(
        won,
        lost.reverse().map((applied) => !applied),
      );
    }
  },

  async 'of racing updates from one revision, one wins'(store, other) {
    const claims = Array.from({ length: 100 }, () => insert());
    await apply(store, ...claims);
    const [won = [], lost = []] = await Promise.all(
      [store, other].map((each) =>
        apply(each, ...claims.map((claim) => update(claim, { token: randomUUID() }))),
      ),
    );
    assert.deepEqual(
      won,
      lost.map((applied) => !applied),
    );
  },

  async 'a write that follows another applies only with it, if the store chains writes'(store) {
    if (!store.chainsWrites) return;
    const [held, lost, parent] = [insert(), insert(), insert()];
    await apply(store, held, lost, parent);
    const refused = update(lost, { ifToken: randomUUID(), state: 'done' });
    const [orphan, neighbour] = [insert(), insert()];
    for (const batch of [[refused], []]) {
      const followers = [orphan, update(parent)].map((write) => ({ ...write, follows: refused }));
      assert.ok(!(await apply(store, ...batch, ...followers)).includes(true));
    }
    assert.deepEqual(await apply(store, refused, { ...orphan, follows: refused }, neighbour), [
      false,
      false,
      true,
    ]);
    assert.deepEqual(await store.read([orphan.id]), []);
    assert.equal((await readOne(store, parent.id)).revision, parent.revision);

    // Ids that end alike are in one partition.
    const result = update(held, { state: 'done' });
    const next = insert({ id: randomUUID().slice(0, -2) + held.id.slice(-2) });
    assert.deepEqual(await apply(store, result, { ...next, follows: result }), [true, true]);
  },

  async 'an update replaces the content and keeps the name'(store) {
    const claim = insert({ result: Buffer.from('old') });
    const next = update(claim, {
      token: randomUUID(),
      state: 'unknown',
      notes: Buffer.from('new'),
      result: null,
    });
    await apply(store, claim);
    const before = await readOne(store, claim.id);
    assert.deepEqual(await apply(store, { ...next, revision: 7, dueInMs: null }), [true]);
    const { token, revision, state, notes, result, dueAt, key, createdAt } = await readOne(store, claim.id);
    assert.deepEqual(
      [token, revision, state, Buffer.from(notes).toString(), result, dueAt, key, createdAt],
      [next.token, 7, 'unknown', 'new', null, null, claim.key, before.createdAt],
    );
  },

  async 'a write with another token is refused'(store) {
    const claim = insert();
    await apply(store, claim);
    assert.deepEqual(await apply(store, update(claim, { ifToken: randomUUID(), state: 'done' })), [false]);
    assert.deepEqual(await apply(store, remove(claim, { ifToken: randomUUID() })), [false]);
    assert.equal((await readOne(store, claim.id)).state, 'running');
  },

  async 'a write that was overtaken is refused'(store) {
    const claim = insert();
    await apply(store, claim);
    await apply(store, update(claim, { revision: 3, state: 'done' }));
    for (const revision of [2, 3]) {
      assert.deepEqual(await apply(store, update(claim, { revision })), [false]);
      assert.deepEqual(await apply(store, remove(claim, { revision })), [false]);
    }
    assert.equal((await readOne(store, claim.id)).state, 'done');
  },

  async 'a removed record is gone, and only an insert brings one back'(store) {
    const claim = insert();
    await apply(store, claim);
    assert.deepEqual(await apply(store, remove(claim)), [true]);
    assert.deepEqual(await apply(store, remove(claim)), [false]);
    assert.deepEqual(await apply(store, update(claim)), [false]);
    assert.deepEqual(await store.read([claim.id]), []);
    assert.deepEqual((await store.list({ done: false, limit: 10 })).records, []);
    assert.deepEqual(await apply(store, insert({ id: claim.id })), [true]);
  },

  async 'a mixed batch gets its results in order'(store) {
    const [a, b, c, d, e] = [insert(), insert(), insert(), insert(), insert()] as const;
    await apply(store, a, b, c, d);
    const batch = [update(a), insert({ id: b.id }), remove(c), update(d, { ifToken: randomUUID() }), e];
    assert.deepEqual(await apply(store, ...batch), [true, false, true, false, true]);
    assert.deepEqual(idsOf(await store.read([a.id, b.id, c.id, d.id, e.id])), idsOf([a, b, d, e]));
  },

  async 'times are whole milliseconds on one clock'(store) {
    const claim = insert({ dueInMs: 1234 });
    await apply(store, claim);
    const first = await readOne(store, claim.id);
    assert.ok(Number.isInteger(first.createdAt) && Math.abs(first.createdAt - Date.now()) < 3_600_000);
    assert.ok(first.readAt >= first.createdAt);
    assert.equal(first.dueAt, first.createdAt + 1234);
    await apply(store, update(claim, { state: 'done', dueInMs: CENTURY_MS }));
    const second = await readOne(store, claim.id);
    assert.equal(second.dueAt, second.updatedAt + CENTURY_MS);
  },
};
