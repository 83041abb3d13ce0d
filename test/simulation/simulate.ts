import { operationId } from '../../src/ledger/record/identity.js';
import { all } from '../support/ledger.js';
import { LEASE_MS } from './network.js';
import { Bank, effectOf, KINDS, STEPS, setChecks } from './workloads.js';
import { createWorld, FAULTY_MS } from './world.js';

const KEYS = 6;
const CALLS = 200;

/** Runs calls under the faults that `seed` picks, heals the world, and lists the rules that were broken. */
export async function simulate(seed: number, tamper = (store) => store) {
  const world = Object.assign(createWorld(seed, tamper), { bank: new Bank() });
  const { timeline, random, pick, marks } = world;
  const calls = [];
  const alarms = [];

  async function call({ clock, ledger }, request) {
    const record = { ...request, startedAt: timeline.now };
    calls.push(record);
    const effect = effectOf(world, clock, record);
    try {
      const { value, replayed } = await ledger.run(request, (op) => {
        record.ranAt = timeline.now;
        return effect(op).finally(() => op.signal.aborted && world.mark('lease lost'));
      });
      world.mark(replayed ? (record.ranAt ? 'late result replaced' : 'replay') : 'first run');
      record.value = value;
    } catch (error) {
      world.mark(error.code);
      record.code = error.code;
    }
    return record;
  }

  const processes = await world.start({
    options: {
      reconcileEvery: 2 * LEASE_MS,
      sweepEvery: 10 * LEASE_MS,
      kinds: { repeatable: { repeatable: true }, flow: { repeatable: true } },
      onAlarm: (alarm) => alarms.push(alarm),
    },
    setUp: (clock, ledger) => void setChecks(world, clock, ledger),
    faultCount: 30,
  });
  for (let count = 0; count < CALLS; count++) {
    // The calls of a key come close together, as retries do.
    const key = Math.floor(random() * KEYS);
    const request = { kind: pick(KINDS), key: String(key), input: random() < 0.1 ? 'other' : 'usual' };
    timeline.after(((key + random()) / KEYS) * FAULTY_MS, () => {
      const caller = pick(processes);
      caller.clock.soon(() => void call(caller, request));
    });
  }
  await timeline.runUntil(() => timeline.now > FAULTY_MS);

  world.faulty = false;
  let unsettled;
  void (async () => {
    const [survivor] = processes;
    await survivor.clock.sleep(10 * LEASE_MS);
    for (const kind of KINDS) {
      for (let key = 0; key < KEYS; key++) {
        for (let tries = 0; tries < 100; tries++) {
          const input = tries % 2 ? 'other' : 'usual';
          if ((await call(survivor, { kind, key: String(key), input })).value) break;
          await survivor.clock.sleep(LEASE_MS / 4);
        }
      }
    }
    unsettled = (await all(survivor.ledger.list())).filter(({ state }) => state !== 'done');
  })();
  await timeline.runUntil(() => unsettled !== undefined);

  const trace = calls.map(({ kind, key, code, startedAt }) => `${startedAt} ${kind} ${key} ${code}`);
  return { broken: judge(world.bank.payments, calls, alarms, unsettled), marks, trace };
}

/** Compares what callers were told with what the bank did. */
function judge(payments, calls, alarms, unsettled) {
  const broken = [];
  const counts = new Map();
  for (const { what } of payments) counts.set(what, (counts.get(what) ?? 0) + 1);
  for (const [what, count] of counts)
    if (count > 1) broken.push(`duplicate: ${what} happened ${count} times`);
  if (counts.size !== KEYS * (KINDS.length - 1 + STEPS.length)) broken.push('an operation never finished');

  for (const call of calls) {
    const name = `${call.kind} ${call.key} `;
    const real = payments.filter(({ what }) => what.startsWith(name));
    if (call.value && JSON.stringify(call.value) !== JSON.stringify(real))
      broken.push(`wrong result: ${name}`);
    if (call.value?.some(({ input }) => input !== call.input)) broken.push(`result of other input: ${name}`);
    if (
      call.code === 'NOT_APPLIED' &&
      real.some(({ since }) => since <= call.startedAt || since === call.ranAt)
    ) {
      broken.push(`false "not applied": ${name}`);
    }
    if (call.ranAt && ['STORE_UNAVAILABLE', 'IN_PROGRESS', 'KEY_REUSED'].includes(call.code)) {
      broken.push(`ran although refused: ${name}`);
    }
  }
  for (const { kind, key, state } of unsettled) broken.push(`left ${state}: ${kind} ${key}`);
  // Only the check of a flow clears attempts that may yet finish, so only a flow can have a result come late.
  const flows = calls.filter(({ kind }) => kind === 'flow').map(operationId);
  for (const alarm of alarms) {
    if (alarm.code === 'LATE_RESULT' && !flows.includes(alarm.operationId)) broken.push(alarm.message);
  }
  return broken;
}
