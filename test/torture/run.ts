// One run: orders under blows, then peace until all is settled, then the verdict.
import { setTimeout as sleep } from 'node:timers/promises';
import { Striker } from './blows.js';
import { Callers } from './callers.js';
import { check, type Finding } from './check.js';
import { checkCheckouts } from './checkouts.js';
import { readBacklog, readEffects, readMarks } from './evidence.js';
import { type Blow, type Order, planBlows, planOrders } from './plan.js';
import type { Sabotage } from './sabotage.js';
import type { Servers } from './servers.js';
import { buildStage } from './stage.js';
import { type System, startSystem } from './system.js';

const CALLERS = 64;

export interface RunOptions {
  seed: number;
  orders: number;
  rounds: number;
  /** Of the orders that go to an app. */
  payoutShare: number;
  cutRate: number;
  /** After this, no order is begun and no blow falls. */
  durationMs: number;
  /** How long the backlog may stand still before it counts as unsettled. */
  patienceMs: number;
  unprotected: boolean;
  sabotage?: Sabotage;
  say: (line: string) => void;
}

export async function run(servers: Servers, options: RunOptions) {
  const { seed, say } = options;
  const planned = planOrders(seed, options.orders, options.payoutShare);
  const system = await startSystem(servers, await buildStage(options.sabotage), options);
  const callers = new Callers(seed, system.fronts);
  const striker = new Striker(servers, system);

  say('Every process is up.');
  const begun = await storm(planned, planBlows(seed, options.rounds), callers, striker, options);
  const orders = planned.slice(0, begun);
  if (begun < planned.length) say(`Time is up, after ${begun} of ${planned.length} orders.`);
  await striker.recovered();
  await system.heal();
  callers.healed = true;
  say(`The faults have stopped, with ${callers.waiting.size} callers still waiting.`);
  // A lost record shows only when its key comes back.
  for (const order of orders) {
    if (order.front === 'gateway' && servers.records.wasBehindAt(callers.calledAt[order.no]))
      callers.waiting.add({ ...order, habit: 'persists' });
  }
  const backlog = await settle(servers, system, callers, options.patienceMs);

  const effects = await readEffects(servers, orders);
  const findings: Finding[] = [...check(orders, callers.calls, effects), ...checkCheckouts(orders, effects)];
  for (const [where, left] of Object.entries(backlog))
    findings.push({ type: 'unsettled', where, detail: `${left} left` });
  // With nothing applied there would be nothing to find.
  if (!callers.calls.some(({ told }) => told === 'applied'))
    findings.push({ type: 'unsettled', where: 'callers', detail: 'no call was told applied' });
  for (const [where, party] of system.parties) {
    for (const detail of party.crashes) findings.push({ type: 'crash', where, detail });
    party.stop();
  }
  const { calls, attempts } = callers;
  const faults = { ...striker.tally, ...system.tally, ...servers.records.tally };
  return { orders, calls, attempts, effects, findings, faults, marks: await readMarks(servers) };
}

/** Blows fall by the count of orders, so they are as dense on any machine. Resolves to how many orders were begun. */
async function storm(
  orders: Order[],
  blows: Blow[],
  callers: Callers,
  striker: Striker,
  options: RunOptions,
) {
  const { say, durationMs } = options;
  const endAt = performance.now() + durationMs;
  const spacing = orders.length / (blows.length + 1);
  let [next, struck] = [0, 0];
  let striking = Promise.resolve();
  await inParallel(async () => {
    while (next < orders.length && performance.now() < endAt) {
      const order = orders[next++];
      while (struck < blows.length && order.no >= (struck + 1) * spacing) {
        const blow = blows[struck++];
        striking = striking.then(() => striker.strike(blow));
      }
      if (order.no % 10_000 === 0) say(`${order.no} orders, ${striker.tally.kills} kills`);
      await striking;
      await callers.place(order);
    }
  });
  return next;
}

/** Resolves to what is left once there is nothing, or once it has stopped shrinking. */
async function settle(servers: Servers, system: System, callers: Callers, patienceMs: number) {
  let [least, shrankAt] = [Number.POSITIVE_INFINITY, performance.now()];
  // Twice in a row, in case a request that a process had only just read was about to begin.
  for (let clear = 0; clear < 2; await sleep(500)) {
    const waiting = [...callers.waiting];
    await inParallel(async () => {
      while (waiting.length > 0) await callers.place(waiting.pop());
    });
    await system.idle();
    const backlog = await readBacklog(servers);
    if (callers.waiting.size > 0) backlog.callers = callers.waiting.size;
    const left = Object.values(backlog).reduce((sum, count) => sum + count, 0);
    clear = left === 0 ? clear + 1 : 0;
    if (left < least) [least, shrankAt] = [left, performance.now()];
    if (performance.now() - shrankAt > patienceMs) return backlog;
  }
  return {};
}

const inParallel = (work: () => Promise<void>) => Promise.all(Array.from({ length: CALLERS }, work));
