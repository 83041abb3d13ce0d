import { setImmediate } from 'node:timers';
import { onTestFinished } from 'vitest';
import { systemClock } from '../../src/base/system-clock.js';
import { decodeValue } from '../../src/base/value-codec.js';
import { openLedger } from '../../src/index.js';
import { ROSTER } from '../../src/ledger/failover/roster.js';
import { readName } from '../../src/ledger/front.js';
import { ReplicatedStore } from '../simulation/replicated-store.js';

/** Two ledgers on a stand-in for a replicated store. A short lease makes a recovery quick. */
export async function twoLedgers({ lease = '2s' } = {}) {
  const timeline = {
    get now() {
      return Date.now();
    },
    after: (_ms, task) => setImmediate(task),
  };
  const store = new ReplicatedStore(timeline);
  const alarms = [];
  const pauses = new Map();
  const open = async () => {
    const remote = store.over({ timeline, random: () => 0 }, systemClock);
    let paused: Promise<unknown> | undefined;
    const ledger = await openLedger({
      store: { ...remote, identify: async () => (await paused, remote.identify()) },
      lease,
      storeTimeout: '30s',
      onAlarm: (alarm) => alarms.push(alarm),
    });
    onTestFinished(() => ledger.close({ timeout: 1 }));
    pauses.set(ledger, (until) => (paused = until));
    return ledger;
  };
  const [first, second] = [await open(), await open()];
  /** Returns a function that fails over to a replica which has only what is there now. */
  async function fallBehind() {
    await tick();
    const at = Date.now();
    await tick();
    return () => store.failOver(Date.now() - at, 0);
  }
  return {
    first,
    second,
    alarms,
    loseAll: await fallBehind(),
    fallBehind,
    /** Keeps a ledger from marking its writes, and from healing, until `until` resolves. */
    pause: (ledger, until) => pauses.get(ledger)(until),
    async roster() {
      const direct = store.over({ timeline, random: () => 0 }, systemClock);
      const [record] = await direct.read([readName(ROSTER).id]);
      return record && decodeValue(record.result);
    },
    loseNothing: () => store.failOver(-1, 0),
  };
}

/** Lets the clock move on, since healing orders writes by their times. */
export const tick = () => new Promise((resolve) => setTimeout(resolve, 20));
