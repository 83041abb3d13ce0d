// An app may load both builds at once: one through `import`, and one through a loader that needs CommonJS.
import { createRequire } from 'node:module';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test } from 'vitest';
import { createFetch, FetchError, outcomeOf, reportOf } from '../src/fetch/index.js';
import { defineFlow, FlowFailedError, openFlows } from '../src/flows/index.js';
import { idempotency } from '../src/frameworks/web/index.js';
import { NotAppliedError, RetrysafeError } from '../src/index.js';
import { RpcError } from '../src/rpc/index.js';
import { subscribe } from '../src/signals/index.js';
import { charge, testLedger } from './support/ledger.js';

const require = createRequire(import.meta.url);
const other = (path: string) => require(`../cjs/${path}index.js`);

async function otherLedger() {
  const ledger = await other('').openLedger({ store: other('stores/sqlite/').sqliteStore(':memory:') });
  onTestFinished(() => ledger.close());
  return ledger;
}

test("a subscriber hears the other copy's events", async () => {
  const events = [];
  onTestFinished(subscribe((event) => events.push(event)));
  await (await otherLedger()).run(charge, () => 1);
  expect(events).toMatchObject([{ type: 'call', result: 'applied' }]);
});

test("the other copy's errors are known by class and by report", async () => {
  const refuse = () => Promise.reject(new Error('reset'));
  const init = { method: 'POST', idempotencyKey: 'k' };
  const error = await other('fetch/')
    .createFetch({ fetch: refuse })('http://127.0.0.1/', init)
    .catch((e) => e);
  const classes = [RetrysafeError, FetchError, RpcError, FlowFailedError, NotAppliedError];
  expect(classes.map((type) => error instanceof type)).toEqual([true, true, false, false, false]);
  expect([outcomeOf(error), reportOf(error).key]).toEqual(['unknown', 'k']);
  expect(await createFetch({ fetch: refuse })('http://127.0.0.1/', init).catch((e) => e)).toBeInstanceOf(
    other('fetch/').FetchError,
  );
});

test("a route and a flow run on the other copy's ledger", async () => {
  const ledger = await otherLedger();
  let orders = 0;
  const route = idempotency({ ledger, scope: 'shop', transaction: true }, (request) => {
    other('frameworks/web/').transactionOf(request, ledger).exec('SELECT 1');
    return Response.json(++orders);
  });
  const post = () =>
    route(new Request('http://shop/', { method: 'POST', headers: { 'Idempotency-Key': 'k' } }));
  expect([await (await post()).json(), await (await post()).json()]).toEqual([1, 1]);

  const declined = () => Promise.reject(new (other('').NotAppliedError)('declined'));
  const checkout = defineFlow('checkout', (flow) => flow.step('charge', declined, { attempts: 1 }));
  const flows = await openFlows({ ledger, flows: [checkout] });
  onTestFinished(() => flows.close());
  await expect(flows.run(checkout, { key: 'k' })).rejects.toBeInstanceOf(other('flows/').FlowFailedError);
});

test('values from another realm are the same input and the same result', async () => {
  const source =
    '({ at: new Date(5), none: {}, tags: new Set([1]), map: new Map([[1, 2]]), bytes: Uint8Array.of(7) })';
  const own = {
    at: new Date(5),
    none: {},
    tags: new Set([1]),
    map: new Map([[1, 2]]),
    bytes: Uint8Array.of(7),
  };
  const { ledger } = await testLedger();
  await ledger.run({ ...charge, input: runInNewContext(source) }, () => runInNewContext(source));
  expect(await ledger.run({ ...charge, input: own }, () => 'again')).toStrictEqual({
    value: own,
    replayed: true,
  });
  const failing = ledger.run({ ...charge, key: 'other' }, () =>
    runInNewContext('throw new Error("no route")'),
  );
  await expect(failing).rejects.toThrow('no route');
});
