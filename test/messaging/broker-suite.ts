import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { launchCli } from '../support/cli.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { launchScript } from '../support/processes.js';
import { seededRandom } from '../support/random.js';
import { connectBroker } from './brokers.js';
import { event, numbered, ofKey, openShop, stopAtEnd } from './shop.js';

const ACCOUNTS = 50;
const CRASH_TEST_MS = 300_000;
const SEED = Number(process.env.SEED ?? 1);

/** A process that is started again whenever it dies, as under a supervisor. */
export function supervised(start) {
  const lives = [];
  let isOver = false;
  let living;
  const live = async () => {
    while (!isOver && lives.length < 200) {
      lives.push((living = start()));
      const { code } = await living.exited;
      living = undefined;
      if (code === 0) return;
      await sleep(100);
    }
  };
  void live();
  return {
    kill: () => lives.at(-1).kill(),
    outputs: () => lives.map(({ output }) => output.stdout),
    /** Empty between a death and the next start. */
    livingOutput: () => living?.output.stdout ?? '',
    end() {
      isOver = true;
      return lives.at(-1).kill();
    },
  };
}

/** What each broker must pass, on a database of `kind`. Gives a way to write tests of that broker alone. */
export function brokerSuite(kind, startServer, options = {}) {
  const { consumerKills = 3, slowMs = 0, rebalances = false, suffix = '' } = options;
  const EVENTS = Number(process.env.EVENTS ?? options.events ?? 5000);
  let server;
  let topics = 0;
  beforeAll(async () => void (server = await startServer()));
  afterAll(() => server?.stop());

  async function start(topic = `topic${++topics}${suffix}`, config?) {
    const shop = await openShop(kind);
    const broker = await connectBroker(server.url, topic);
    onTestFinished(() => broker.end());
    await broker.declare(config);
    const left = broker.left ?? (() => server.storedIn(topic));
    return { ...shop, ...(await shop.outbox()), broker, topic, left, url: server.url, server };
  }

  test('events arrive whole and in order, a bad one is parked, and a slow one is not taken away', async () => {
    const { broker, topic, add, relay, inbox, credit, credits, events, left } = await start();
    const rich = {
      id: 'c1',
      topic,
      key: 'Zoë 😀',
      type: 'order.placed',
      payload: { note: '😀' },
      headers: { trace: 't' },
    };
    await add(...[...numbered('a', 20), ...numbered('b', 20)].map((id) => event(id, topic)), rich);
    relay(await broker.publisher());
    const [own, seen, last] = [inbox({ attempts: 3 }), new Map(), gate()];
    const consumer = await broker.consume(own, async (tx, each) => {
      if (each.id === 'a2') throw new Error('no account');
      if (each.id === 'b3' && !seen.has('b3')) await sleep(slowMs);
      if (seen.set(each.id, each).size === 40) last.open();
      await credit(tx, each);
    });
    await last.opened.then(() => stopAtEnd(consumer).stop());

    const written = await credits();
    expect([ofKey(written, 'a'), ofKey(written, 'b')]).toEqual([
      numbered('a', 20).toSpliced(1, 1),
      numbered('b', 20),
    ]);
    expect(seen.get('c1')).toMatchObject(rich);
    expect(await all(own.parked.list())).toMatchObject([{ messageId: 'a2', attempts: 3 }]);
    expect(events.filter(({ type }) => /duplicate|error/.test(type))).toEqual([]);
    expect(await left()).toBe(0);
  });

  test('whatever an outbox takes arrives as it was given', async () => {
    const { broker, topic, add, relay, inbox } = await start();
    const many = Object.fromEntries(numbered('h', 130).map((name) => [name, 'v']));
    const given = [
      { payload: 'no key' },
      { key: 'k'.repeat(64), type: 'a|b', payload: 1 },
      { key: ' \t', payload: '\uffff' },
      { key: 'a', payload: Buffer.of(0, 255) },
      { key: 'a', payload: Buffer.alloc(0) },
      { key: 'a', payload: 2, headers: many },
      { key: 'a', payload: 3, headers: { 'aws.trace': 't', 'b..c': 'd' } },
    ].map((each, at) => ({ id: `id ${at}:x`, topic, key: undefined, ...each }));
    await add(...given);
    relay(await broker.publisher());
    const seen = [];
    stopAtEnd(await broker.consume(inbox(), (_, each) => (seen[Number(each.id[3])] = each)));
    await expect.poll(() => seen).toMatchObject(given);
  });

  test('what has not committed is not acknowledged', async () => {
    const { broker, topic, add, relay, inbox, credit, credits, events } = await start();
    await add(...numbered('a', 3).map((id) => event(id, topic)));
    relay(await broker.publisher());
    const failing = (tx, each) =>
      each.id === 'a2' ? Promise.reject(new Error('not now')) : credit(tx, each);
    const first = stopAtEnd(await broker.consume(inbox({ backoff: { first: '1h', max: '1h' } }), failing));
    await expect.poll(() => events.some(({ type }) => type === 'failed')).toBe(true);
    await first.stop();
    stopAtEnd(await broker.consume(inbox(), credit));
    await expect.poll(credits).toEqual(numbered('a', 3));
  });

  test(
    `with every party killed at random, ${EVENTS} events change the balances ${EVENTS} times, in order`,
    async () => {
      const { db, credits, unsent, inbox, left, topic } = await start(`orders${suffix}`);
      await db.sql.run('CREATE TABLE orders (account INT, no INT)');
      await db.sql.run('CREATE TABLE balances (account INT PRIMARY KEY, cents INT)');
      await db.sql.run(
        `INSERT INTO balances VALUES ${Array.from({ length: ACCOUNTS }, (_, at) => `(${at}, 0)`).join()}`,
      );
      const party = (role) =>
        supervised(() =>
          launchScript('test/messaging/party.ts', [role, db.url, server.url, topic, String(EVENTS)]),
        );
      const { to = server.url, ...launching } = server.relay ?? {};
      const flags = ['--store', db.url, '--to', to, '--relay-lease', '1s', '--confirm-timeout', '2s'];
      const relay = () => supervised(() => launchCli(['relay', ...flags], launching));
      const [orders, relays, consumers] = [
        party('orders'),
        [relay(), relay()],
        Array.from({ length: rebalances ? 1 : 2 }, () => party('balance')),
      ];
      const endAll = () => Promise.all([orders, ...relays, ...consumers].map((each) => each.end()));

      const patiently = { timeout: CRASH_TEST_MS / 3, interval: 50 };
      // The mock refuses a member that syncs after its leader, so two that stayed would rebalance over and over.
      const visit = async () => {
        await expect.poll(consumers[0].livingOutput, patiently).toContain('joined');
        const joins = () => consumers[0].outputs().join('').split('joined').length - 1;
        const [before, visitor] = [joins(), party('balance')];
        consumers.push(visitor);
        await expect.poll(joins, patiently).toBeGreaterThan(before);
        await visitor.end();
      };

      const random = seededRandom(SEED);
      const times = (count, fault) => Array.from({ length: count }, (_, at) => () => fault(at));
      const faults = [
        ...times(3, () => orders.kill()),
        ...times(4, (at) => relays[at % 2].kill()),
        ...times(consumerKills, (at) => consumers[rebalances ? 0 : at % 2].kill().then(server.endHiding)),
        ...times(rebalances ? 1 : 0, visit),
        ...times(server.kill ? 1 : 0, () => server.kill().then(() => server.start())),
      ].map((fault) => ({ fault, at: 100 + random() * EVENTS * 0.85 }));
      try {
        for (const { fault, at } of faults.sort((a, b) => a.at - b.at)) {
          await expect.poll(() => db.count('credits'), patiently).toBeGreaterThan(at);
          await fault();
        }
        await expect.poll(() => db.count('credits'), patiently).toBeGreaterThanOrEqual(EVENTS);
        await expect.poll(unsent, patiently).toBe(0);
        await expect.poll(left, patiently).toBe(0);
      } finally {
        await endAll();
      }

      const written = await credits();
      for (let account = 0; account < ACCOUNTS; account++)
        expect(written.filter((name) => name.startsWith(`${account}/`))).toEqual(
          numbered(`${account}/`, EVENTS / ACCOUNTS),
        );
      expect(Number((await db.sql.rows('SELECT sum(cents) AS cents FROM balances'))[0].cents)).toBe(EVENTS);
      expect([await db.count('orders'), await inbox().parked.count()]).toEqual([EVENTS, 0]);
      const outputs = consumers.flatMap((consumer) => consumer.outputs());
      console.log(`${outputs.join('').match(/^duplicate/gm)?.length ?? 0} duplicates were turned away.`);
    },
    CRASH_TEST_MS,
  );

  return start;
}
