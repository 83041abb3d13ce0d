import { openLedger } from '../../src/index.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { seededRandom } from '../support/random.js';
import { LEASE_MS, remoteStore } from './network.js';
import { processClock, Timeline } from './timeline.js';

export const FAULTY_MS = 30 * LEASE_MS;
const PROCESSES = 3;

/** A store and the processes that share it, on a simulated timeline. `seed` decides all that happens to them. */
export function createWorld(seed: number, tamper) {
  const [random, timeline, marks] = [seededRandom(seed), new Timeline(), new Set<string>()];
  const mark = (name) => !!marks.add(name);
  const pick = (items) => items[Math.floor(random() * items.length)];
  let skewMs = 0;
  const store = memoryStore({ now: () => Math.floor(timeline.now + skewMs) });

  /**
   * Starts each process with a ledger of these `options`, and has `setUp` add to it. Then schedules the faults.
   * `endings` are further ways, besides a crash, to end a process, which is then replaced.
   */
  async function start({ options, setUp, faultCount, endings = {} }) {
    async function boot() {
      const clock = processClock(timeline, random);
      const ledger = await openLedger({
        store: remoteStore(world, clock, tamper(store)),
        clock,
        lease: LEASE_MS,
        storeTimeout: 2 * LEASE_MS,
        ...options,
      });
      return { clock, ledger, ...(await setUp(clock, ledger)) };
    }

    const processes = await Promise.all(Array.from({ length: PROCESSES }, boot));
    const replacing = (end) => async () => {
      const victim = Math.floor(random() * PROCESSES);
      end(processes[victim]);
      processes[victim] = await boot();
    };
    const faults = {
      crash: replacing(({ clock }) => (clock.crashed = true)),
      ...Object.fromEntries(Object.entries(endings).map(([name, end]) => [name, replacing(end)])),
      pause: () => void (pick(processes).clock.pausedUntil = timeline.now + random() * 4 * LEASE_MS),
      'clock jump': () => void (skewMs += (random() - 0.4) * 4 * LEASE_MS),
    };
    for (let made = 0; made < faultCount; made++) {
      const fault = pick(Object.keys(faults));
      timeline.after(random() * FAULTY_MS, () => mark(fault) && faults[fault]());
    }
    return processes;
  }

  const world = { timeline, random, pick, marks, mark, start, faulty: true };
  return world;
}
