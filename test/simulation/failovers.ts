import { openFlows } from '../../src/flows/index.js';
import { NotAppliedError, openLedger } from '../../src/index.js';
import { readName, SharedRecords } from '../../src/ledger/front.js';
import { checkoutOver, Outside } from '../flows/checkout.js';
import { all } from '../support/ledger.js';
import { seededRandom } from '../support/random.js';
import { callOver, LEASE_MS } from './network.js';
import { ReplicatedStore } from './replicated-store.js';
import { processClock, Timeline } from './timeline.js';
import { Bank, effectOf, KINDS, setChecks } from './workloads.js';

const PROCESSES = 3;
const FAILOVERS = 3;
const ROUND_MS = 12 * LEASE_MS;
const KEYS_A_ROUND = 3;
const ENDINGS = { done: ['charge,ship'], failed: ['charge,refund'] };

/**
 * In each round, calls crowd around a failover that loses up to two leases of writes. Nothing may happen twice unless
 * an alarm has said that records were lost. In most runs the store's network is sound while processes heal, and then none may say so.
 */
export async function simulateFailovers(seed: number, tamper = (store) => store) {
  const [random, timeline, marks] = [seededRandom(seed), new Timeline(), new Set<string>()];
  const world = { timeline, random, bank: new Bank(), faulty: false, mark: (name) => !!marks.add(name) };
  const storeWorld = { ...world };
  const pick = (items) => items[Math.floor(random() * items.length)];
  const isRough = seed % 4 === 0;
  const [store, outside, calls, alarms, keys] = [new ReplicatedStore(timeline), new Outside(), [], [], []];

  async function boot() {
    const clock = processClock(timeline, random);
    const ledger = await openLedger({
      store: tamper(store.over(storeWorld, clock)),
      clock,
      lease: LEASE_MS,
      storeTimeout: 2 * LEASE_MS,
      reconcileEvery: LEASE_MS / 2,
      kinds: { repeatable: { repeatable: true }, flow: { repeatable: true } },
      onAlarm: (alarm) => world.mark(alarm.code) && alarms.push(alarm),
    });
    setChecks(world, clock, ledger);
    const checkout = checkoutOver((write) => callOver(world, clock, 'bank', () => outside.serve(write)), {
      backoff: 100,
    });
    const flows = await openFlows({ ledger, flows: [checkout], pollEvery: LEASE_MS / 2 });
    return { clock, ledger, checkout, flows, shared: new SharedRecords(ledger, () => ({})) };
  }

  async function call(process, request) {
    const record = { ...request, startedAt: timeline.now };
    calls.push(record);
    const calling =
      request.kind === 'send'
        ? send(world, process, request)
        : process.ledger.run(request, effectOf(world, process.clock, record)).then(({ value }) => value);
    record.value = await calling.catch(() => undefined);
    return record.value;
  }

  let processes;
  void Promise.all(Array.from({ length: PROCESSES }, boot)).then((booted) => (processes = booted));
  await timeline.runUntil(() => processes !== undefined);
  world.faulty = true;
  const onAny = (work) => {
    const process = pick(processes);
    process.clock.soon(() => void work(process));
  };

  for (let round = 0; round < FAILOVERS; round++) {
    const failsAt = (round + 0.5) * ROUND_MS;
    const around = (work) => timeline.after(failsAt + (random() * 4 - 2.5) * LEASE_MS, () => onAny(work));
    for (let count = 0; count < KEYS_A_ROUND; count++) {
      const key = String(keys.length);
      keys.push(key);
      for (const kind of [...KINDS, 'send']) {
        const retry = (process) => call(process, { kind, key, input: random() < 0.15 ? 'other' : 'usual' });
        for (let tries = 0; tries < 8; tries++) around(retry);
      }
      const start = ({ flows, checkout }) =>
        flows.start(checkout, { key, input: Number(key) }).catch(() => {});
      for (let tries = 0; tries < 3; tries++) around(start);
    }
    const failOver = () =>
      store.failOver(random() * 2 * LEASE_MS, random() < 0.5 ? 0 : random() * 2 * LEASE_MS);
    timeline.after(failsAt, () => failOver() > 0 && world.mark('writes lost'));
    if (random() < 0.3)
      timeline.after(failsAt + random() * LEASE_MS, () => world.mark('second failover') && failOver());
    // Short of a lease, so that the others wait for it.
    timeline.after(
      failsAt,
      () => (pick(processes).clock.pausedUntil = timeline.now + (random() * LEASE_MS) / 3),
    );
    if (!isRough) continue;
    timeline.after(failsAt - 3 * LEASE_MS, () => (storeWorld.faulty = true));
    timeline.after(failsAt + 3 * LEASE_MS, () => (storeWorld.faulty = false));
  }
  await timeline.runUntil(() => timeline.now > FAILOVERS * ROUND_MS);

  world.faulty = false;
  let ends;
  void (async () => {
    const [survivor] = processes;
    for (const kind of [...KINDS, 'send']) {
      for (const key of keys) {
        for (let tries = 0; tries < 50; tries++) {
          if (await call(survivor, { kind, key, input: tries % 2 ? 'other' : 'usual' })) break;
          await survivor.clock.sleep(LEASE_MS / 4);
        }
      }
    }
    const { ledger, flows, checkout } = survivor;
    // A flow may pause after a loss that could not be mended, so nothing waits for its end.
    await Promise.all(keys.map((key) => flows.start(checkout, { key, input: Number(key) })));
    await survivor.clock.sleep(5 * LEASE_MS);
    const states = await Promise.all(keys.map(async (key) => (await flows.status(checkout, { key })).state));
    ends = { states, unsettled: (await all(ledger.list())).filter(({ state }) => state !== 'done') };
  })();
  await timeline.runUntil(() => ends !== undefined);

  const losses = alarms.filter(({ code }) => code === 'RECORDS_LOST').map(({ message }) => message);
  const broken = judge(world.bank.payments, calls, outside, ends);
  if (losses.length === 0) return { broken, marks };
  return { broken: isRough ? [] : [...broken, ...losses], marks };
}

/** What a sender does: it stores a reference before it pays with it, and any process may follow the same record. */
async function send(world, { clock, shared }, request) {
  const claimed = await shared.claim(readName(request, request.input), null, {});
  if (claimed.type === 'done') return shared.join(claimed.record).result;
  if (claimed.type !== 'claimed' && claimed.type !== 'joined') return undefined;
  const { record } = claimed;
  if (!record.saved.reference)
    await record.change(record.saved, { saved: { reference: String(world.random()) } });
  const { saved } = record;
  if (!saved.reference) return undefined;
  const payment = { what: `send ${request.key} payment`, reference: saved.reference, input: request.input };
  const { bank } = world;
  const isDeclined = world.faulty && world.random() < 0.5;
  const taken = await callOver(world, clock, 'bank', () =>
    isDeclined ? bank.findOrVoid(saved.reference) : (bank.find(saved.reference) ?? bank.pay(payment)),
  );
  if (await record.change(saved, taken ? { result: [taken] } : { remove: true })) return taken && [taken];
  throw new NotAppliedError();
}

function judge(payments, calls, outside, { states, unsettled }) {
  const broken = [];
  const counts = new Map();
  for (const { what } of payments) counts.set(what, (counts.get(what) ?? 0) + 1);
  for (const [what, count] of counts)
    if (count > 1) broken.push(`duplicate: ${what} happened ${count} times`);
  for (const { kind, key, input, value } of calls) {
    const real = payments.filter(({ what }) => what.startsWith(`${kind} ${key} `));
    if (value && JSON.stringify(value) !== JSON.stringify(real)) broken.push(`wrong result: ${kind} ${key}`);
    if (value?.some((payment) => payment.input !== input))
      broken.push(`result of other input: ${kind} ${key}`);
    if (real.length === 0) broken.push(`never finished: ${kind} ${key}`);
  }
  for (const [order, state] of states.entries()) {
    const did = (outside.done.get(order) ?? []).join();
    if (!ENDINGS[state]?.includes(did)) broken.push(`flow ${order} is ${state} after "${did}"`);
  }
  for (const { kind, key, state } of unsettled) broken.push(`left ${state}: ${kind} ${key}`);
  return broken;
}
