import { randomUUID } from 'node:crypto';
import { Queue, Worker } from 'bullmq';
import pg from 'pg';
import peer from 'pg-transactional-outbox';
import { bullmqProcessor, createInbox, inBulk, type Message } from '../dist/messaging/inbox/index.js';
import { type NewEvent, openOutbox } from '../dist/messaging/outbox/index.js';
import { startPostgres } from '../test/servers/postgres.js';
import { redisUrl } from './databases.js';
import type { Comparison, Defer, Side } from './harness.js';
import { orderOf } from './payloads.js';
import { DATABASES, type Database } from './sql-databases.js';

const CREDITS = 'CREATE TABLE credits (message VARCHAR(36) NOT NULL, cents INT NOT NULL)';
const CREDIT = 'INSERT INTO credits VALUES (?, 100)';
const KEYS = 1000;
const EVENTS_A_CALL = 250;

/** Each caller is a message that the broker has delivered, and that waits for its acknowledgement. */
function inboxOn(
  connect: (defer: Defer) => Promise<Database>,
  via: 'bulk' | 'each' | 'handle',
  bytes = 200,
): Side {
  return async (defer) => {
    const db = await connect(defer);
    await db.lend((session) => session.run(CREDITS));
    const inbox = createInbox({ ledger: await db.open(), consumer: 'balance' });
    const body = Buffer.from(JSON.stringify(orderOf(bytes)));
    const credit = (tx: unknown, { id }: Message): Promise<number> => db.adapt(tx).run(CREDIT, [id]);
    const creditAll = (tx: unknown, messages: Message[]): Promise<number> =>
      db.adapt(tx).run(
        CREDIT + ', (?, 100)'.repeat(messages.length - 1),
        messages.map(({ id }) => id),
      );
    if (via === 'handle') return () => inbox.handle({ id: randomUUID(), body }, credit);
    let deliver: (delivery: object) => Promise<boolean>;
    const consumer = await inbox.consume(
      {
        async open(sink) {
          deliver = (delivery) => sink.deliver(delivery);
          return { close: async () => {} };
        },
      },
      via === 'each' ? credit : inBulk(creditAll),
    );
    defer(() => consumer.stop());
    return async () => {
      if (!(await deliver({ id: randomUUID(), body }))) throw new Error('A message was given back.');
    };
  };
}

function byHandOn(connect: (defer: Defer) => Promise<Database>, bytes = 200): Side {
  return async (defer) => {
    const db = await connect(defer);
    const seen = 'CREATE TABLE seen (consumer VARCHAR(50), id VARCHAR(36), PRIMARY KEY (consumer, id))';
    await db.lend((session) => session.run(CREDITS).then(() => session.run(seen)));
    const body = Buffer.from(JSON.stringify(orderOf(bytes)));
    return () =>
      db.lend(async (session) => {
        const id = randomUUID();
        JSON.parse(body.toString());
        await session.run('BEGIN');
        await session.run("INSERT INTO seen VALUES ('balance', ?)", [id]);
        await session.run(CREDIT, [id]);
        await session.run('COMMIT');
      });
  };
}

/** A call adds a job, and waits until a worker has completed it. `protect` makes the worker's processor. */
function throughBullmq(protect: (defer: Defer) => Promise<(job: never) => Promise<unknown>>): Side {
  return async (defer) => {
    const connection = { host: '127.0.0.1', port: Number(new URL(await redisUrl(defer)).port) };
    const queue = new Queue(randomUUID(), { connection, defaultJobOptions: { removeOnComplete: true } });
    defer(() => queue.close());
    const worker = new Worker(queue.name, (await protect(defer)) as never, { connection, concurrency: 100 });
    defer(() => worker.close());
    const count = tally();
    worker.on('completed', () => count.published());
    const order = orderOf(200);
    return () => Promise.all([count.more(1), queue.add('order', order)]);
  };
}

async function ourProcessor(defer: Defer): Promise<(job: never) => Promise<unknown>> {
  const db = await DATABASES.Postgres(defer);
  await db.lend((session) => session.run(CREDITS));
  const inbox = createInbox({ ledger: await db.open(), consumer: 'balance' });
  const processor = await bullmqProcessor(inbox, (tx) => db.adapt(tx).run(CREDIT, [randomUUID()]));
  defer(() => processor.stop());
  return processor;
}

/** Resolves each wait once that many more events have been published. */
function tally(): { published(): void; more(count: number): Promise<void> } {
  let [done, wanted] = [0, 0];
  const waits = new Map<number, () => void>();
  return {
    published() {
      waits.get(++done)?.();
      waits.delete(done);
    },
    more: (count) => new Promise((resolve) => waits.set((wanted += count), resolve)),
  };
}

export function eventsOf(count: number, from = 0, payload = orderOf(200)): NewEvent[] {
  return Array.from({ length: count }, (_, at) => ({
    topic: 'orders',
    key: `account-${(from + at) % KEYS}`,
    payload,
  }));
}

/** A call commits events in one statement, and waits until as many have been published, to nowhere. */
const ourRelay: Side = async (defer) => {
  const db = await DATABASES.Postgres(defer);
  const ledger = await db.open();
  const outbox = await openOutbox({ ledger });
  const count = tally();
  const relay = outbox.relay(async () => count.published());
  defer(() => relay.stop());
  let calls = 0;
  return async () => {
    const events = eventsOf(EVENTS_A_CALL, EVENTS_A_CALL * calls++);
    const published = count.more(EVENTS_A_CALL);
    await ledger.transaction(
      { kind: 'order', key: randomUUID() },
      async (tx) => void (await outbox.enqueue(tx as object, events)),
    );
    await published;
  };
};

/** Its replication listener, the faster of its two here, with its protections off and order kept only for each key. */
const peerRelay: Side = async (defer) => {
  const server = await startPostgres('wal_level=logical');
  defer(() => server.stop());
  const connectionString = await server.createDatabase();
  const pool = new pg.Pool({ connectionString }).on('error', () => {});
  defer(() => pool.end());
  const names = { schema: 'public', table: 'outbox', publication: 'outbox', replicationSlot: 'outbox' };
  const { dropAndCreateTable, setupReplicationCore, setupReplicationSlot } = peer.DatabaseSetup;
  for (const step of [dropAndCreateTable, setupReplicationCore, setupReplicationSlot])
    await pool.query(step({ ...names, outboxOrInbox: 'outbox', database: '', listenerRole: 'postgres' }));

  const count = tally();
  const settings = {
    dbSchema: names.schema,
    dbTable: names.table,
    dbPublication: names.publication,
    dbReplicationSlot: names.replicationSlot,
    enableMaxAttemptsProtection: false,
    enablePoisonousMessageProtection: false,
  };
  const [stop] = peer.initializeReplicationMessageListener(
    { outboxOrInbox: 'outbox', dbListenerConfig: { connectionString }, settings },
    { handle: async () => count.published() },
    peer.getDisabledLogger(),
    { concurrencyStrategy: peer.createReplicationSegmentMutexConcurrencyController() },
  );
  defer(stop);
  let calls = 0;
  return async () => {
    const published = count.more(EVENTS_A_CALL);
    await pool.query(
      `INSERT INTO outbox (id, aggregate_type, aggregate_id, message_type, segment, payload)
      SELECT gen_random_uuid(), e ->> 'topic', e ->> 'key', 'placed', e ->> 'key', e -> 'payload' FROM json_array_elements($1) e`,
      [JSON.stringify(eventsOf(EVENTS_A_CALL, EVENTS_A_CALL * calls++))],
    );
    await published;
  };
};

const BY_HAND = 'a transaction a message, by hand';

export const messagingComparisons: Comparison[] = [
  ...Object.entries(DATABASES).flatMap(([name, connect]): Comparison[] => {
    const peer = { peer: byHandOn(connect), peerName: BY_HAND };
    return [
      { name: `Inbox, ${name}: batches, in bulk`, ours: inboxOn(connect, 'bulk'), ...peer },
      { name: `Inbox, ${name}: batches, a statement a message`, ours: inboxOn(connect, 'each'), ...peer },
    ];
  }),
  {
    name: 'Inbox, Postgres: 50 kB messages',
    ours: inboxOn(DATABASES.Postgres, 'bulk', 50_000),
    peer: byHandOn(DATABASES.Postgres, 50_000),
    peerName: BY_HAND,
  },
  {
    name: 'Inbox, Postgres: handle, one caller',
    ours: inboxOn(DATABASES.Postgres, 'handle'),
    peer: byHandOn(DATABASES.Postgres),
    peerName: BY_HAND,
    callers: 1,
  },
  {
    name: 'Inbox, Postgres: BullMQ jobs, added and processed',
    ours: throughBullmq(ourProcessor),
    peer: throughBullmq(byHandOn(DATABASES.Postgres)),
    peerName: BY_HAND,
  },
  {
    name: 'Outbox, Postgres: enqueue and relay',
    ours: ourRelay,
    peer: peerRelay,
    peerName: 'pg-transactional-outbox',
    callers: 2,
    operations: EVENTS_A_CALL,
  },
];
