import { generateKeyPairSigner } from '@solana/kit';
import { expect, test } from 'vitest';
import { notApplied } from '../../src/index.js';
import { nextMonth, passes } from '../support/senders.js';
import { EXPIRY, FINALITY, newAddress, SOL, solanaBench, TOKEN_PROGRAM } from '../support/solana.js';

const submitted = { commitment: 'submitted' };
const confirmed = { commitment: 'confirmed' };

async function withToken(program?: string) {
  const bench = await solanaBench(submitted);
  const mint = await bench.cluster.mint(bench.signer.address, 100n, program);
  return { ...bench, mint, pay: { key: 'payout-1', mint: mint.address, to: bench.to, amount: 30n } };
}

/** Submits the transfer, loses it, and leaves no sender running. */
async function lose({ cluster, sender, pay }, more = {}) {
  await sender.send({ ...pay, ...submitted, ...more });
  await sender.close();
  cluster.inbox.length = 0;
}

test.each([TOKEN_PROGRAM, 'TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb'])(
  'a token of %s is paid once, into an account that is made for it, and the result has the fee and logs',
  async (program) => {
    const { cluster, sender, open, mint, pay, to } = await withToken(program);
    const other = await open();
    await Promise.all([sender.transfer(pay), other.transfer({ ...pay, amount: '30', priorityFee: 5 })]);
    cluster.produce(2);
    expect(await sender.transfer({ ...pay, ...confirmed })).toMatchObject({
      status: 'success',
      fee: '5000',
      logs: expect.arrayContaining([`Program ${program} success`]),
    });
    await expect(sender.transfer({ ...pay, amount: 31n })).rejects.toMatchObject({ code: 'KEY_REUSED' });
    cluster.produce();
    expect(await mint.balance(to)).toBe(30n);
  },
);

test("an address that is no mint, or a payee's token account in place of its wallet, is not applied", async () => {
  const { node, signer, sender, mint, pay } = await withToken();
  await expect(sender.transfer({ ...pay, mint: await newAddress() })).rejects.toThrow('not a mint');
  await expect(sender.transfer({ ...pay, to: await mint.accountOf(signer.address) })).rejects.toThrow(
    "payee's wallet",
  );
  await expect(sender.transfer({ ...pay, amount: 0 })).rejects.toThrow('more than 0');
  expect(node.count('sendTransaction')).toBe(0);
});

test('of ten transfers of 30 from a balance of 100, seven are not applied, and those that have landed count once', async () => {
  const { cluster, signer, sender, open, mint, pay, to } = await withToken();
  const senders = [sender, await open()];
  await Promise.all(senders.map((one) => one.account()));
  const run = () =>
    Promise.allSettled(
      Array.from({ length: 10 }, (_, n) => senders[n % 2].transfer({ ...pay, key: `payout-${n}` })),
    );
  for (let round = 0; round < 2; round++)
    expect((await run()).flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(7).fill('NOT_APPLIED'));
  await mint.setBalance(signer.address, 300n);
  cluster.produce();
  expect((await run()).filter(({ reason }) => reason)).toEqual([]);
  cluster.produce();
  expect(await mint.balance(to)).toBe(300n);
});

test('a transfer that has finally failed is made again on request, once', async () => {
  const { cluster, signer, sender, open, mint, pay, to } = await withToken();
  await sender.transfer(pay);
  await mint.setBalance(signer.address, 0n);
  cluster.produce(FINALITY + 1);
  await sender.drain();
  await mint.setBalance(signer.address, 100n);
  expect(await sender.transfer(pay)).toMatchObject({ status: 'failed' });
  await Promise.all([sender, await open()].map((one) => one.retry({ key: pay.key })));
  cluster.produce(2);
  expect(await sender.retry({ key: pay.key, ...confirmed })).toMatchObject({ status: 'success' });
  cluster.produce();
  expect(await mint.balance(to)).toBe(30n);
});

test('a fresh priority fee or compute limit on a retry is a hint, and another amount is not', async () => {
  const { cluster, signer, sender, pay, to } = await solanaBench(submitted);
  const budget = (...bytes) => ({
    programAddress: 'ComputeBudget111111111111111111111111111111',
    data: Uint8Array.from(bytes),
  });
  const data = Buffer.alloc(12);
  data.writeBigUInt64LE(SOL, data.writeUInt32LE(2));
  const accounts = [
    { address: signer.address, role: 3 },
    { address: to, role: 1 },
  ];
  const priced = (price) => [
    budget(3, price, 0, 0, 0, 0, 0, 0, 0),
    { programAddress: '1'.repeat(32), accounts, data },
  ];
  const { signature } = await sender.send({ key: pay.key, instructions: priced(1) });
  for (const blocks of [0, FINALITY + 1]) {
    cluster.produce(blocks);
    await passes(sender, 1);
    const retries = [
      { key: pay.key, instructions: [budget(2, 0, 0, 9, 0), ...priced(9)] },
      { ...pay, priorityFee: 7n },
    ];
    for (const retry of retries) expect(await sender.send(retry)).toMatchObject({ signature });
    await expect(sender.send({ ...pay, lamports: 1n })).rejects.toMatchObject({ code: 'KEY_REUSED' });
  }
  expect(cluster.balance(to)).toBe(SOL);

  const before = cluster.balance(signer.address);
  await sender.send({ ...pay, key: 'urgent', priorityFee: 1_000_000n });
  cluster.produce();
  expect(before - cluster.balance(signer.address) - SOL).toBeGreaterThan(100_000n);
});

test('on a node with no history, a dropped transfer is signed anew while the status cache covers it', async () => {
  const bench = await solanaBench();
  const { cluster, open, to, signed, pay } = bench;
  cluster.keepsHistory = false;
  await lose(bench);
  cluster.produce(EXPIRY);
  await open();
  await expect
    .poll(async () => (cluster.inbox.length > 0 && cluster.produce(), cluster.balance(to)))
    .toBe(SOL);
  expect(await signed(pay.key)).toMatchObject([{ dead: true }, {}]);
});

test('past that cache it is in doubt, and a person may decide, which was refused while it could land', async () => {
  const bench = await solanaBench();
  const { cluster, open, ledger, clock, to, heard, record, pay } = bench;
  cluster.keepsHistory = false;
  await lose(bench);
  clock.aheadMs = 3_600_000;
  const { id } = await record(pay.key);
  await expect(ledger.resolve(id, notApplied())).rejects.toThrow('still can');
  cluster.produce(500);
  await passes(await open());
  cluster.produce();
  expect([heard('doubt').length, cluster.balance(to)]).toEqual([1, 0n]);
  await ledger.resolve(id, notApplied());
});

test('past notAfter it is not sent again, and ends as cancelled', async () => {
  const bench = await solanaBench();
  const { cluster, open, pay, to } = bench;
  await lose(bench, { notAfter: new Date(Date.now() + 86_400_000) });
  nextMonth();
  const sender = await open();
  await passes(sender);
  cluster.produce(EXPIRY);
  expect([(await sender.send(pay)).status, cluster.balance(to)]).toEqual(['cancelled', 0n]);
});

test('a cancel uses up a durable nonce, so that the bytes can never land', async () => {
  const { cluster, signer, sender, pay, to, signed, record } = await solanaBench();
  const nonceAccount = await cluster.nonceAccount(signer.address);
  await sender.send({ ...pay, nonceAccount, ...submitted });
  const [{ bytes }] = await signed(pay.key);
  const result = sender.cancel({ key: pay.key });
  await expect.poll(async () => (await record(pay.key)).saved.cancelled).toBe(true);
  await passes(sender);
  cluster.inbox.length = 0;
  await expect.poll(async () => (cluster.produce(5), (await record(pay.key)).state)).toBe('done');
  await (await cluster.front()).handle('sendTransaction', [bytes]);
  cluster.produce();
  expect([(await result).status, cluster.balance(to)]).toEqual(['cancelled', 0n]);
});

test('a signer with another key than it claims makes it not applied, and nothing is sent', async () => {
  const { node, signer, open, pay } = await solanaBench(submitted);
  const stranger = await generateKeyPairSigner();
  const signTransactions = async ([{ messageBytes }]) => [
    {
      [signer.address]: new Uint8Array(
        await crypto.subtle.sign('Ed25519', stranger.keyPair.privateKey, messageBytes),
      ),
    },
  ];
  const sender = await open({ signer: { address: signer.address, signTransactions } });
  await expect(sender.send(pay)).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining('claims'),
  });
  expect(node.count('sendTransaction')).toBe(0);
});
