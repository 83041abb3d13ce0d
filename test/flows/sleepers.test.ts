import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { defineFlow } from '../../src/flows/index.js';
import { openLedger } from '../../src/index.js';
import { takeCensus } from '../../src/ledger/front.js';
import { describeOnStores } from '../support/stores.js';
import { flowsOn } from './support.js';

/** `SLEEPERS=100000 npm test -- flows/sleepers` is the full run. */
const SLEEPERS = Number(process.env.SLEEPERS ?? 1000);
const PASSES = 20;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const napping = defineFlow('napping', (flow, no: number) =>
  no % 2 ? flow.sleep('nap', '30d') : flow.waitFor('alarm'),
);

/** A store that counts its calls, and the records that they return. */
function counting(store, counts) {
  const counted =
    (method) =>
    async (...args) => {
      const answer = await store[method](...args);
      counts.calls++;
      counts.records += (answer.records ?? answer).length;
      return answer;
    };
  const methods = Object.fromEntries(
    ['write', 'read', 'list', 'expired'].map((name) => [name, counted(name)]),
  );
  // With `identify`, the ledger's watch for failovers would add calls once a second, whatever the worker does.
  return { ...store, ...methods, identify: undefined };
}

describeOnStores((database) => {
  test('many sleeping flows cost an idle worker no more than ten', {
    timeout: 60_000 + 10 * SLEEPERS,
  }, async ({ annotate }) => {
    const counts = { calls: 0, records: 0 };
    const ledger = await openLedger({ store: counting((await database.fresh()).store(), counts) });
    onTestFinished(() => ledger.close());
    const flows = await flowsOn(ledger, [napping], { concurrency: 500 });

    // This very worker puts them to sleep, so whatever it kept of each would show.
    let asleep = 0;
    async function idleCostWith(sleepers) {
      while (asleep < sleepers) {
        const batch = Array.from({ length: Math.min(2000, sleepers - asleep) }, () => asleep++);
        await Promise.all(batch.map((no) => flows.start(napping, { key: String(no), input: no })));
        await flows.runDue();
      }
      expect(await flows.status(napping, { key: String(asleep - 1) })).toMatchObject({ state: 'waiting' });
      Object.assign(counts, { calls: 0, records: 0 });
      const start = performance.now();
      for (let pass = 0; pass < PASSES; pass++) await flows.runDue();
      const passMs = (performance.now() - start) / PASSES;
      await ledger.sweep();
      expect(await ledger.use(takeCensus)).toMatchObject({ running: [], unknown: [] });
      collectGarbage();
      return { ...counts, passMs, heapBytes: process.memoryUsage().heapUsed };
    }

    const [few, many] = [await idleCostWith(10), await idleCostWith(SLEEPERS)];
    await annotate(JSON.stringify({ few, many }));
    expect([many.calls, many.records]).toEqual([few.calls, 0]);
    // Compiled code and the drivers' buffers take up to about 2 MB. A run that was kept would take 5 kB.
    expect(many.heapBytes - few.heapBytes).toBeLessThan(3_000_000);
  });
});
