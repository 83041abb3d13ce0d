import { randomBytes } from 'node:crypto';
import { Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { openLedger } from '../../src/index.js';
import { idsOf, insert } from '../../src/testing/store-contract/samples.js';
import { describeOnStores } from '../support/stores.js';

const [LIMIT, LARGE] = [1000, 500_000];

/** Gives the bytes that have come in on the sockets that were opened since. */
function countReceived() {
  const connect = vi.spyOn(Socket.prototype, 'connect');
  onTestFinished(() => connect.mockRestore());
  return () => connect.mock.contexts.reduce((sum, socket) => sum + socket.bytesRead, 0);
}

describeOnStores((kind) => {
  test.for([1, 40])('%i large results are left out, and never sent to the process', async (length) => {
    const received = countReceived();
    const store = (await kind.fresh()).store();
    await store.open();
    const stored = Array.from({ length }, () => insert({ state: 'done', result: randomBytes(LARGE) }));
    for (const record of stored) await store.write([record]);
    const before = received();
    expect(before > 0).toBe(kind.dialect !== 'sqlite');

    const refusals = await store.write(
      stored.map(({ id }) => insert({ id })),
      LIMIT,
    );
    const read = await store.read(idsOf(stored), LIMIT);
    expect(read).toHaveLength(length);
    for (const record of [...refusals.filter(Boolean), ...read])
      expect(record).toMatchObject({ state: 'done', result: null, omittedResultBytes: LARGE });
    expect(received() - before).toBeLessThan(LARGE / 4);
  });

  test('large and small results replay whole in one batch, beside new keys', async () => {
    const ledger = await openLedger({ store: (await kind.fresh()).store() });
    onTestFinished(() => ledger.close());
    const values = [LARGE, 10, LARGE, 10, LARGE].map((size) => randomBytes(size).toString('hex'));
    let effects = 0;
    const run = (value, at) => ledger.run({ kind: 'k', key: String(at) }, () => (++effects, value));
    await Promise.all(values.slice(0, 3).map(run));
    const results = await Promise.all(values.map(run));
    expect([results.every(({ value }, at) => value === values[at]), effects]).toEqual([true, 5]);
  });
});
