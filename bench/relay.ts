// The relay's figures that have no peer: node --expose-gc --import tsx bench/relay.ts [latency|backlog] [DATABASE]
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { openOutbox } from '../dist/messaging/outbox/index.js';
import type { Defer } from './harness.js';
import { eventsOf } from './messaging.js';
import { DATABASES, type Database } from './sql-databases.js';

const SAMPLES = 200;
const BACKLOG = 1_000_000;
const SEED_ROWS = 15_625;

/** From the answer to COMMIT until the publisher is called, for lone events that find the relay idle. */
async function latency(db: Database): Promise<string> {
  const ledger = await db.open();
  const outbox = await openOutbox({ ledger });
  const figures: string[] = [];
  // Another outbox hears nothing of this one's events, as in another process.
  for (const [where, relaying] of [
    ['same process', outbox],
    ['by polling', await openOutbox({ ledger })],
  ] as const) {
    let onPublish = (_at: number): void => {};
    const relay = relaying.relay(async () => onPublish(performance.now()));
    const waits: number[] = [];
    for (let sample = 0; sample < SAMPLES; sample++) {
      await sleep(15 + Math.random() * 10);
      const published = new Promise<number>((resolve) => (onPublish = resolve));
      await ledger.transaction({ kind: 'order', key: randomUUID() }, (tx) =>
        outbox.enqueue(tx as object, eventsOf(1, sample)),
      );
      const committedAt = performance.now();
      waits.push((await published) - committedAt);
    }
    await relay.stop();
    const [median, p99] = [0.5, 0.99].map((share) =>
      waits.sort((a, b) => a - b)[SAMPLES * share]?.toFixed(1),
    );
    figures.push(`${where}: median ${median} ms, 99th percentile ${p99} ms`);
  }
  return figures.join('; ');
}

/** The rate in each tenth of the drain, and the memory at its end. */
async function backlog(db: Database): Promise<string> {
  const ledger = await db.open();
  const outbox = await openOutbox({ ledger });
  await ledger.transaction(
    { kind: 'fill', key: 'fill' },
    async (tx) => void (await outbox.enqueue(tx as object, eventsOf(SEED_ROWS))),
  );
  const columns = 'queue, lane, created_at, size, id, aggregatetype, aggregateid, payload';
  for (let rows = SEED_ROWS; rows < BACKLOG; rows *= 2)
    await db.lend((session) =>
      session.run(`INSERT INTO retrysafe_outbox (${columns}) SELECT ${columns} FROM retrysafe_outbox`),
    );

  const tenths: number[][] = [];
  let [count, since] = [0, performance.now()];
  let resolve = (): void => {};
  const drained = new Promise<void>((own) => (resolve = own));
  const relay = outbox.relay(async () => {
    if (++count % (BACKLOG / 10) > 0) return;
    const rate = (BACKLOG * 100) / (performance.now() - since);
    globalThis.gc?.();
    tenths.push([rate / 1000, process.memoryUsage().heapUsed / 1e6, process.memoryUsage().rss / 1e6]);
    since = performance.now();
    if (count === BACKLOG) resolve();
  });
  await drained;
  await relay.stop();
  const { unsent } = await outbox.status();
  if (unsent > 0 || count !== BACKLOG) throw new Error(`${count} were published, and ${unsent} are left.`);
  return ['thousands a second', 'heap, MB', 'resident, MB']
    .map((name, at) => `\n  ${name}: ${tenths.map((tenth) => tenth[at]?.toFixed(0)).join(' ')}`)
    .join('');
}

const [which = '', where = ''] = process.argv.slice(2);
for (const [name, measure] of Object.entries({ latency, backlog }).filter(([name]) => name.includes(which))) {
  for (const [database, connect] of Object.entries(DATABASES).filter(([name]) =>
    new RegExp(where, 'i').test(name),
  )) {
    const cleanUps: Parameters<Defer>[0][] = [];
    try {
      console.log(
        `${database}, ${name}: ${await measure(await connect((cleanUp) => cleanUps.unshift(cleanUp)))}`,
      );
    } finally {
      for (const cleanUp of cleanUps) await cleanUp();
    }
  }
}
