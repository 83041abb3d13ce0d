import { openFlows } from '../../src/flows/index.js';
import { checkoutOver, isOutOfStock, Outside } from '../flows/checkout.js';
import { callOver, LEASE_MS } from './network.js';
import { createWorld, FAULTY_MS } from './world.js';

const ORDERS = 24;
const ENDINGS = { done: ['charge,ship'], failed: ['', 'charge,refund', 'charge,ship,recall,refund'] };

/** Starts and cancels flows under the faults that `seed` picks. No caller comes back once the world has healed. */
export async function simulateFlows(seed: number, tamper = (store) => store) {
  const world = createWorld(seed, tamper);
  const { timeline, random, pick, marks } = world;
  const [outside, broken] = [new Outside(), []];
  /** By order: what its callers were told. */
  const told = Array.from({ length: ORDERS }, () => new Set<string>());

  const processes = await world.start({
    options: {
      onAlarm: ({ code, message }) => ['LATE_RESULT', 'FLOW_PAUSED'].includes(code) && broken.push(message),
    },
    async setUp(clock, ledger) {
      const checkout = checkoutOver((write) => callOver(world, clock, 'bank', () => outside.serve(write)), {
        backoff: 100,
      });
      return { checkout, flows: await openFlows({ ledger, flows: [checkout], pollEvery: LEASE_MS / 2 }) };
    },
    faultCount: 40,
    endings: { deploy: ({ clock, flows }) => clock.soon(() => void flows.close()) },
  });

  const calls = {
    start: ({ flows, checkout }, request) => flows.start(checkout, request).then(() => 'stored'),
    run: ({ flows, checkout }, request) => flows.run(checkout, request).then(() => 'done'),
    send: ({ flows, checkout }, request) => flows.send(checkout, request, 'hurry').then(() => 'stored'),
    cancel: async ({ flows, checkout }, request) =>
      (await flows.cancel(checkout, request)) ? 'failed' : 'done',
  };
  for (let order = 0; order < ORDERS; order++) {
    const startsAt = random() * (FAULTY_MS - LEASE_MS);
    for (const call of [pick(['start', 'run']), 'run', 'send', pick(['start', 'cancel'])]) {
      timeline.after(startsAt + random() * 300, () => {
        const caller = pick(processes);
        caller.clock.soon(async () => {
          const answer = await calls[call](caller, { key: String(order), input: order }).catch(
            ({ code }) => code === 'FLOW_FAILED' && 'failed',
          );
          if (answer) told[order].add(answer);
        });
      });
    }
  }
  await timeline.runUntil(() => timeline.now > FAULTY_MS);
  world.faulty = false;
  await timeline.runUntil(() => timeline.now > 3 * FAULTY_MS);

  let statuses;
  const [{ flows, checkout }] = processes;
  void Promise.all(told.map((_, order) => flows.status(checkout, { key: String(order) }))).then(
    (all) => (statuses = all),
  );
  await timeline.runUntil(() => statuses !== undefined);

  for (const [order, status] of statuses.entries()) {
    const did = (outside.done.get(order) ?? []).join();
    const answers = [...told[order]];
    if (!status && !did && answers.length === 0) continue;
    marks.add(`${status?.state}: ${did}`);
    for (const { name } of status?.steps ?? []) marks.add(name);
    if (!ENDINGS[status?.state]?.includes(did))
      broken.push(`order ${order} is ${status?.state} after "${did}"`);
    if (answers.some((answer) => answer !== 'stored' && answer !== status?.state))
      broken.push(`order ${order} is ${status?.state}, and its callers were told ${answers}`);
    if (status?.state === 'done' && isOutOfStock(order)) broken.push(`order ${order} had no stock`);
  }
  return { broken, marks };
}
