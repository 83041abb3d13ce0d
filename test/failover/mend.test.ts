// Two processes hold versions of one record that the store has lost. The end must not depend on who heals first.
import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { mend } from '../../src/ledger/failover/mend.js';
import { doubtsOf, encodeNotes, notesOf, readName } from '../../src/ledger/front.js';
import { memoryStore } from '../../src/stores/memory/index.js';

const [A, B] = [randomUUID(), randomUUID()];

function version(token, at, state, revision, notes = {}, fingerprint = 'usual') {
  const name = readName({ kind: 'charge', key: '1' }, fingerprint);
  const times = { from: at, to: at + 5, createdAt: at, dueInMs: state === 'unknown' ? null : 60_000 };
  return {
    name,
    token,
    revision,
    state,
    notes: encodeNotes({ window: 60_000, ...notes }),
    result: null,
    replaced: new Set(),
    ...times,
  };
}

test.for([
  {
    name: 'done beats a later claim',
    versions: [version(A, 100, 'done', 2), version(B, 200, 'running', 5)],
    end: { state: 'done', doubts: [A] },
  },
  {
    name: 'a send that was reopened stays open',
    versions: [version(A, 100, 'done', 2), version(B, 200, 'running', 3, { reopened: true, saved: 'anew' })],
    end: { state: 'running', saved: 'anew' },
  },
  {
    name: "both attempts stay in doubt, with the later one's data, although its revision is lower",
    versions: [
      version(A, 100, 'unknown', 7, { saved: 'old' }),
      version(B, 200, 'running', 2, { saved: 'new' }),
    ],
    end: { state: 'unknown', saved: 'new', doubts: [A, B] },
  },
  {
    name: 'where the times overlap, the higher revision is the later',
    versions: [
      version(A, 102, 'running', 2, { saved: 'old' }),
      version(B, 100, 'running', 3, { saved: 'new' }),
    ],
    end: { saved: 'new' },
  },
  {
    name: 'a result is never given to other input',
    versions: [version(A, 100, 'running', 1), version(B, 200, 'done', 2, {}, 'other')],
    end: { state: 'done', fingerprint: 'other' },
  },
])('$name', async ({ versions, end }) => {
  for (const order of [versions, versions.toReversed()]) {
    const store = memoryStore();
    const read = async () => (await store.read([order[0].name.id]))[0];
    // Each heals twice, as it does after a failure.
    for (const mine of [...order, ...order])
      for (const write of mend(mine, await read(), randomUUID()))
        expect(await store.write([write])).toEqual([true]);
    const record = await read();
    const doubts = doubtsOf(record).map(({ attemptId }) => attemptId);
    expect({ ...record, saved: notesOf(record).saved, doubts }).toMatchObject(end);
  }
});
