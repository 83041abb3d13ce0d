import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { serve } from '../support/api.js';
import { all } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { seededRandom } from '../support/random.js';
import { describeOnStores } from '../support/stores.js';
import { checkoutOver, isOutOfStock, Outside } from './checkout.js';
import { flowsOn } from './support.js';

/** `CHECKOUTS=2000 npm run test:slow -- flows/kills` is the full run. */
const CHECKOUTS = Number(process.env.CHECKOUTS ?? 120);
const ORDERS = Array.from({ length: CHECKOUTS }, (_, order) => order);
const TIMEOUT_MS = 100_000 + 100 * CHECKOUTS;
const WORKERS = 3;
/** Longer than the workers' lease. */
const STALL_MS = 1500;
/** A worker is struck after about this many writes, so that a slow machine gets as many blows as a quick one. */
const WRITES_BETWEEN_BLOWS = Math.min(CHECKOUTS / 3, 150);

describeOnStores((database) => {
  test('checkouts with no callers all end right, while their workers are killed and stalled', {
    timeout: TIMEOUT_MS + 20_000,
  }, async ({ annotate }) => {
    const storage = await database.fresh();
    await storage.sql?.run('CREATE TABLE stock (order_no int, amount int)');
    const ledger = await openLedger({ store: storage.store() });
    onTestFinished(() => ledger.close());
    const [outside, random, blows] = [new Outside(), seededRandom(17), { kills: 0, stalls: 0, checks: 0 }];
    const [workers, started] = [new Map(), []];
    let untilBlow = WRITES_BETWEEN_BLOWS;

    // The blow lands on a worker whose write is under way: just before it is taken, or just after.
    async function handle(request, response) {
      const write = await json(request).catch(() => undefined);
      if (!write) return;
      const worker = write.what && --untilBlow < 0 && workers.get(request.url);
      if (!write.what) blows.checks++;
      if (worker) {
        untilBlow = WRITES_BETWEEN_BLOWS * (0.5 + random());
        void strike(request.url, worker);
        if (random() < 0.3) await sleep(STALL_MS);
      }
      response.end(JSON.stringify(outside.serve(write)));
    }
    const origin = await serve((request, response) => void handle(request, response));

    function hire() {
      const path = `/${started.length}`;
      const settings = {
        url: storage.url,
        options: storage.options,
        outside: origin + path,
      };
      started.push(launchScript('test/flows/worker.ts', [JSON.stringify(settings)]));
      workers.set(path, started.at(-1));
    }
    async function strike(path, worker) {
      if (blows.kills <= blows.stalls) {
        blows.kills++;
        workers.delete(path);
        void worker.kill();
        return hire();
      }
      blows.stalls++;
      worker.child.kill('SIGSTOP');
      await sleep(STALL_MS);
      worker.child.kill('SIGCONT');
    }

    const [checkout, flows] = [checkoutOver(undefined), await flowsOn(ledger, [])];
    await Promise.all(ORDERS.map((order) => flows.start(checkout, { key: String(order), input: order })));
    for (let count = 0; count < WORKERS; count++) hire();
    const isAnyUnfinished = async () =>
      !(await ledger.list({ kind: 'checkout', state: 'running' }).next()).done;
    await expect
      .poll(() => isAnyUnfinished().catch(() => true), { timeout: TIMEOUT_MS, interval: 250 })
      .toBe(false);
    await Promise.all(started.map((worker) => worker.kill()));

    const ended = await all(ledger.list({ kind: 'checkout', state: 'done' }));
    const failed = new Set(ended.filter(({ front }) => front.flow.failure).map(({ key }) => Number(key)));
    const expected = (order) => ['charge', failed.has(order) ? 'refund' : 'ship'];
    expect(ORDERS.map((order) => outside.done.get(order))).toEqual(ORDERS.map(expected));
    expect([ended.length, ORDERS.filter((order) => isOutOfStock(order) !== failed.has(order))]).toEqual([
      CHECKOUTS,
      [],
    ]);
    if (storage.sql) {
      const rows = await storage.sql.rows(
        'SELECT count(*) AS n, sum(amount) AS held FROM stock GROUP BY order_no ORDER BY order_no',
      );
      expect(rows.map(({ n, held }) => [Number(n), Number(held)])).toEqual(
        ORDERS.map((order) => (failed.has(order) ? [2, 0] : [1, 1])),
      );
    }
    expect(started.flatMap(({ output }) => output.stdout.match(/(FLOW_|LATE_RESULT).*/g) ?? [])).toEqual([]);
    expect(started.map(({ output }) => output.stderr).join('')).toBe('');
    expect(Math.min(...Object.values(blows))).toBeGreaterThan(0);
    await annotate(JSON.stringify(blows));
  });
});
