import { createClient } from 'redis';
import { expect, onTestFinished, test } from 'vitest';
import { openLedger } from '../../src/index.js';
import { redisStore } from '../../src/stores/redis/index.js';
import { startRedis } from '../servers/redis.js';
import { describeOn } from '../support/databases.js';
import { evmBench, FINALITY, newAddress } from '../support/evm.js';
import { describeWith } from '../support/programs.js';

const NAME =
  'three senders that share an account and race for the same keys use each nonce once, and retry once';

async function shareAnAccount(openOne) {
  const { chain, open } = await evmBench({ confirmations: 'submitted' });
  const senders = [];
  for (let count = 0; count < 3; count++) senders.push(await open({ ledger: await openOne() }));
  const pays = Array.from({ length: 45 }, (_, n) => ({ key: `payout-${n}`, to: newAddress(), value: 1n }));
  const results = await Promise.all(
    pays.flatMap((pay, n) => [n, n + 1].map((at) => senders[at % 3].send(pay))),
  );
  expect(new Set(results.map(({ nonce }) => nonce)).size).toBe(45);
  await expect.poll(async () => (await chain.mine(), chain.count())).toBeGreaterThanOrEqual(45);
  const drained = Promise.all(senders.map((sender) => sender.drain()));
  await expect
    .poll(async () => (await chain.mine(FINALITY), senders[0].reconcile()))
    .toEqual({ unfinished: 0 });
  await drained;
  expect(await Promise.all(pays.map(({ to }) => chain.balance(to)))).toEqual(Array(45).fill(1n));

  // A retry makes a done record unfinished again, and a sender that opens later must find it.
  const failing = { key: 'failing', to: newAddress(), value: 1n, gas: 50_000 };
  await chain.call('anvil_setCode', failing.to, '0x60006000fd');
  await senders[0].send(failing);
  await chain.mine(FINALITY + 1);
  await senders[0].drain();
  await chain.call('anvil_setCode', failing.to, '0x');
  await Promise.all(senders.map((sender) => sender.retry({ key: failing.key })));
  await Promise.all(senders.map((sender) => sender.close()));
  const later = await open({ ledger: await openOne() });
  expect(await later.reconcile()).toEqual({ unfinished: 1 });
  await expect.poll(async () => (await chain.mine(FINALITY), later.reconcile())).toEqual({ unfinished: 0 });
  expect([await chain.balance(failing.to), (await later.status(failing.key)).state]).toEqual([1n, 'done']);
}

describeOn(['SQLite', 'Postgres', 'MySQL'], (kind) => {
  test(NAME, async () => shareAnAccount((await kind.fresh()).open));
});

describeWith(['redis-server'], 'Redis', () => {
  test(NAME, async () => {
    const server = await startRedis();
    onTestFinished(() => server.stop());
    await shareAnAccount(async () => {
      const client = await createClient({ url: server.url }).connect();
      const ledger = await openLedger({ store: redisStore(client) });
      onTestFinished(() => ledger.close().then(() => client.destroy()));
      return ledger;
    });
  });
});

describeOn(['Postgres'], (kind) => {
  test('a sender that follows a transfer keeps no connection out of the pool', async () => {
    const { open, pay } = await evmBench({ confirmations: 'submitted' });
    const db = await kind.fresh();
    await (await open({ ledger: await db.open() })).send(pay);
    await expect.poll(() => db.pool.totalCount - db.pool.idleCount).toBe(0);
  });
});
