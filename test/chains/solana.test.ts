import { AccountRole, generateKeyPairSigner, getCompiledTransactionMessageDecoder } from '@solana/kit';
import { expect, test } from 'vitest';
import { all } from '../support/ledger.js';
import { loseAnswer, rpcError, startRpcServer } from '../support/rpc-server.js';
import { passes, track } from '../support/senders.js';
import { EXPIRY, FINALITY, newAddress, SOL, solanaBench, startCluster } from '../support/solana.js';

const submitted = { commitment: 'submitted' };
const finalized = { commitment: 'finalized' };
const swallow = () => 'a signature';
const noStatuses =
  (slotOf = (slot) => slot) =>
  async ([signatures], real) => ({
    context: { slot: slotOf((await real()).context.slot) },
    value: signatures.map(() => null),
  });

/** Submits the transfer, lets it land or loses it, and leaves no sender running. */
async function afterCrash(bench, fate: 'landed' | 'lost', more = {}) {
  const { signature } = await bench.sender.send({ ...bench.pay, ...submitted, ...more });
  await bench.sender.close();
  if (fate === 'lost') bench.cluster.inbox.length = 0;
  bench.cluster.produce();
  return signature;
}

/** Lets a new sender do what it will, and produces a block for whatever it sent. */
async function restart(bench, options = {}) {
  const sender = await bench.open(options);
  await passes(sender);
  bench.cluster.produce(2);
  await passes(sender);
  return sender;
}

test('a caller waits for each commitment, and lost answers and resends pay once', async () => {
  const { cluster, node, sender, open, pay, to, record } = await solanaBench();
  node.rules.sendTransaction = loseAnswer;
  const other = await open();
  const [processed, confirmed, final] = ['processed', 'confirmed', 'finalized'].map((commitment, n) =>
    track([sender, other][n % 2].send({ ...pay, commitment })),
  );
  await expect.poll(() => cluster.inbox.length).toBeGreaterThan(3);
  cluster.produce();
  const result = await processed.promise;
  await passes(other);
  expect(confirmed.value).toBeUndefined();
  cluster.produce(FINALITY - 1);
  await confirmed.promise;
  await passes(sender);
  expect(final.value).toBeUndefined();
  cluster.produce();
  expect(await final.promise).toEqual(result);
  expect(await record(pay.key)).toMatchObject({
    state: 'done',
    saved: { signed: [{ hash: result.signature }] },
  });
  await expect(sender.send({ ...pay, lamports: 2n * SOL })).rejects.toMatchObject({ code: 'KEY_REUSED' });
  expect(cluster.balance(to)).toBe(SOL);
});

test('300 equal transfers on one blockhash are 300 payments, watched in a few calls', async () => {
  const { cluster, node, sender, pay, to } = await solanaBench({ ...submitted, pollEvery: '1m' });
  await Promise.all(Array.from({ length: 300 }, (_, n) => sender.send({ ...pay, key: `payout-${n}` })));
  cluster.produce(FINALITY + 1);
  const before = node.calls.length;
  expect(await sender.reconcile()).toEqual({ unfinished: 0 });
  expect([cluster.balance(to), node.calls.length - before]).toEqual([300n * SOL, 3]);
});

test('step 1: it is signed anew only when the finalized height is past its lifetime', async () => {
  const bench = await solanaBench();
  const { cluster, node, pay, to, signed } = bench;
  await afterCrash(bench, 'lost');
  cluster.produce(EXPIRY - 2);
  node.rules.sendTransaction = swallow;
  const sender = await bench.open();
  await passes(sender);
  expect(await signed(pay.key)).toHaveLength(1);
  node.rules = {};
  cluster.produce();
  await expect.poll(() => signed(pay.key)).toMatchObject([{ dead: true }, {}]);
  await sender.send({ ...pay, ...submitted });
  cluster.produce(2);
  expect(await sender.send(pay)).toMatchObject({ status: 'success' });
  expect(cluster.balance(to)).toBe(SOL);
});

test('step 2: a transfer that landed long ago is found in the history, though its blockhash has expired', async () => {
  const bench = await solanaBench();
  const signature = await afterCrash(bench, 'landed');
  bench.cluster.produce(500);
  const sender = await restart(bench);
  expect(await sender.send({ ...bench.pay, ...finalized })).toMatchObject({ signature, status: 'success' });
  expect([bench.cluster.balance(bench.to), bench.node.count('getBlock')]).toEqual([SOL, 0]);
});

test('step 2: null from a node that has not reached the end of the lifetime is no proof', async () => {
  const bench = await solanaBench();
  const signedAt = bench.cluster.slot();
  await afterCrash(bench, 'landed');
  bench.cluster.produce(EXPIRY);
  bench.node.rules.getSignatureStatuses = noStatuses(() => signedAt);
  await restart(bench);
  expect(bench.cluster.balance(bench.to)).toBe(SOL);
  expect(await bench.record(bench.pay.key)).toMatchObject({ state: 'unknown' });
});

test('step 3: null from a pruned ledger is no proof', async () => {
  const bench = await solanaBench();
  await afterCrash(bench, 'landed');
  bench.cluster.firstSlot = bench.cluster.slot() + 1;
  bench.cluster.produce(500);
  await restart(bench);
  expect(bench.cluster.balance(bench.to)).toBe(SOL);
  expect(await bench.record(bench.pay.key)).toMatchObject({ state: 'unknown' });
});

test.each(['landed', 'lost'] as const)(
  'step 3: where the history fails, the blocks show that it was %s',
  async (fate) => {
    const bench = await solanaBench();
    const { cluster, node, pay, to, record } = bench;
    const signature = await afterCrash(bench, fate);
    const slot = cluster.slot();
    cluster.produce(500);
    node.rules.getSignatureStatuses = (params, real) =>
      params[0][0] === signature ? noStatuses()(params, real) : real();
    node.rules.getBlock = ([asked], real) =>
      asked === slot ? Promise.reject(rpcError(-32019, 'storage')) : real();
    const sender = await restart(bench);
    expect(await record(pay.key)).toMatchObject({ state: 'unknown', saved: { signed: [{}] } });

    delete node.rules.getBlock;
    await sender.send({ ...pay, ...submitted });
    await expect.poll(async () => (cluster.produce(5), (await record(pay.key)).state)).toBe('done');
    expect((await sender.send(pay)).signature === signature).toBe(fate === 'landed');
    expect(cluster.balance(to)).toBe(SOL);
  },
);

test('a durable nonce outlives any blockhash: the same bytes are sent until they land', async () => {
  const bench = await solanaBench();
  const { cluster, signer, pay, to } = bench;
  const signature = await afterCrash(bench, 'lost', {
    nonceAccount: await cluster.nonceAccount(signer.address),
  });
  cluster.produce(500);
  const sender = await restart(bench);
  expect(await sender.send(pay)).toMatchObject({ signature, status: 'success' });
  expect(cluster.balance(to)).toBe(SOL);
});

test('of two operations on one durable nonce, the loser is signed anew once the winner is final', async () => {
  const { cluster, signer, sender, pay, to, heard } = await solanaBench(submitted);
  const nonceAccount = await cluster.nonceAccount(signer.address);
  for (const key of ['first', 'second']) await sender.send({ ...pay, key, nonceAccount });
  cluster.produce(FINALITY);
  await passes(sender);
  expect([cluster.balance(to), heard('dead')]).toEqual([SOL, []]);
  await expect.poll(async () => (cluster.produce(), cluster.balance(to))).toBe(2n * SOL);
  cluster.produce(FINALITY);
  await sender.drain();
  expect([cluster.balance(to), heard('dead').length]).toEqual([2n * SOL, 1]);
});

test("a finalized block's older value of a durable nonce does not end a newer transaction", async () => {
  const { cluster, signer, sender, pay, heard } = await solanaBench(submitted);
  const nonceAccount = await cluster.nonceAccount(signer.address);
  cluster.produce(FINALITY);
  await sender.send({ ...pay, key: 'first', nonceAccount });
  cluster.produce();
  await sender.send({ ...pay, key: 'second', nonceAccount });
  await passes(sender);
  expect(heard('dead')).toEqual([]);
});

test('a durable transaction that fails is final, though litesvm leaves its nonce as it was', async () => {
  const { cluster, node, signer, sender, pay, to } = await solanaBench(submitted);
  const large = { ...pay, lamports: 600n * SOL };
  const durable = { ...large, key: 'second', nonceAccount: await cluster.nonceAccount(signer.address) };
  for (const request of [large, durable]) await sender.send(request);
  cluster.produce(FINALITY + 1);
  await sender.drain();
  const sends = node.count('sendTransaction');
  expect(await sender.send(durable)).toMatchObject({ status: 'failed' });
  expect([cluster.balance(to), node.count('sendTransaction')]).toEqual([600n * SOL, sends]);
});

test('a durable nonce that has moved on is no proof by itself: our own transfer may have moved it', async () => {
  const bench = await solanaBench();
  const { cluster, signer, to } = bench;
  await afterCrash(bench, 'landed', { nonceAccount: await cluster.nonceAccount(signer.address) });
  cluster.firstSlot = cluster.slot() + 1;
  cluster.produce(500);
  await restart(bench);
  expect(cluster.balance(to)).toBe(SOL);
});

test('a transaction that fails on chain is final, and one that fails its simulation is never signed', async () => {
  const { cluster, node, signer, sender, pay, to, ledger } = await solanaBench();
  await expect(sender.send({ ...pay, lamports: 5000n * SOL })).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining('insufficient lamports'),
  });
  const simulated = node.calls.find((call) => call.method === 'simulateTransaction').params[0];
  expect(Buffer.from(simulated, 'base64').subarray(1, 65)).toEqual(Buffer.alloc(64));
  expect(await all(ledger.list())).toEqual([]);

  const large = { ...pay, lamports: 600n * SOL };
  for (const key of ['first', 'second']) await sender.send({ ...large, key, ...submitted });
  cluster.produce(FINALITY + 1);
  cluster.svm.airdrop(signer.address, 1000n * SOL);
  await sender.drain();
  expect(await sender.send({ ...large, key: 'second' })).toMatchObject({
    status: 'failed',
    error: expect.anything(),
  });
  cluster.produce();
  expect(cluster.balance(to)).toBe(600n * SOL);
});

test('instructions may need other signers, which the sender must have and never stores', async () => {
  const { cluster, sender, open, to, record } = await solanaBench(submitted);
  const source = await generateKeyPairSigner();
  cluster.svm.airdrop(source.address, 5n * SOL);
  const data = Buffer.alloc(12);
  data.writeBigUInt64LE(SOL, data.writeUInt32LE(2));
  const accounts = [
    { address: source.address, role: AccountRole.WRITABLE_SIGNER, signer: source },
    { address: to, role: AccountRole.WRITABLE },
  ];
  const request = { key: 'sweep', instructions: [{ programAddress: '1'.repeat(32), accounts, data }] };
  await expect(sender.send(request)).rejects.toThrow("among the sender's signers");
  await (await open({ signers: [source] })).send(request);
  cluster.produce();
  expect(cluster.balance(to)).toBe(SOL);
  expect((await record('sweep')).saved.intent.instructions[0].accounts[0]).toEqual({
    address: source.address,
    role: 3,
  });
});

test('bad input, a bad nonce account, too large a transaction and another cluster are refused', async () => {
  const { cluster, node, sender, open, pay } = await solanaBench();
  const memo = {
    programAddress: 'MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr',
    data: Buffer.alloc(2000, 'a'),
  };
  const cases = [
    [{ ...pay, to: '0xabc' }, 'to must be'],
    [{ ...pay, scope: undefined }, 'scope is undefined'],
    [{ ...pay, lamports: 0.5 }, 'lamports'],
    [{ ...pay, lamports: 2n ** 64n }, 'lamports'],
    [{ ...pay, instructions: [memo] }, 'not both'],
    [{ ...pay, commitment: 'max' }, 'commitment'],
    [{ key: 'k', instructions: [memo] }, 'does not make a transaction'],
    [{ key: 'k', instructions: [{ ...memo, accounts: {} }] }, 'accounts must be an array'],
    [{ key: 'k', instructions: [{ ...memo, accounts: [null] }] }, 'account must be an address'],
    [{ ...pay, nonceAccount: await newAddress() }, 'not a nonce account'],
    [{ ...pay, nonceAccount: await cluster.nonceAccount(await newAddress()) }, 'not among the signers'],
  ];
  for (const [request, words] of cases) await expect(sender.send(request)).rejects.toThrow(words);
  const elsewhere = await (await startCluster()).front();
  await expect((await open({ urls: [node.url, elsewhere.url] })).send(pay)).rejects.toThrow('disagree');
  expect(node.count('sendTransaction')).toBe(0);
});

test('bytes are resent through the endpoint that works, when the first answers only with errors', async () => {
  const { cluster, node, sender, open, pay } = await solanaBench();
  await sender.close();
  const broken = await startRpcServer(() => Promise.reject(rpcError(-32603, 'Internal error')));
  const { genesisHash } = cluster;
  await (await open({ urls: [broken.url, node.url], genesisHash })).send({ ...pay, ...submitted });
  expect(cluster.inbox.length).toBeGreaterThan(0);
});

test('one request gives the blockhash and the simulation, and what is signed differs only in that blockhash', async () => {
  const { cluster, node, sender, pay, to } = await solanaBench({ pollEvery: '1m' });
  await sender.send({ ...pay, ...submitted });
  const requests = node.posts.map(({ body }) => [body].flat().map((call) => call.method));
  expect(requests).toContainEqual(expect.arrayContaining(['getLatestBlockhash', 'simulateTransaction']));
  const [simulated, sent] = ['simulateTransaction', 'sendTransaction'].map((method) => {
    const bytes = Buffer.from(node.calls.find((call) => call.method === method).params[0], 'base64');
    return getCompiledTransactionMessageDecoder().decode(bytes.subarray(65));
  });
  expect(sent).toEqual({ ...simulated, lifetimeToken: cluster.svm.latestBlockhash() });
  cluster.produce();
  expect(cluster.balance(to)).toBe(SOL);
});

test('a signer that gives no signature makes it not applied, and nothing is sent', async () => {
  const silent = { address: await newAddress(), signTransactions: async () => [{}] };
  const { node, sender } = await solanaBench({ signers: [silent] });
  const accounts = [{ address: silent.address, role: AccountRole.READONLY_SIGNER }];
  const instructions = [{ programAddress: 'MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr', accounts }];
  await expect(sender.send({ key: 'note-1', instructions, ...submitted })).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining(silent.address),
  });
  expect(node.count('sendTransaction')).toBe(0);
});
