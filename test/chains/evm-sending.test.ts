import { Wallet } from 'ethers';
import { getAddress, keccak256 } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, test } from 'vitest';
import { applied, notApplied } from '../../src/index.js';
import { ETHER, evmBench, FINALITY, newAddress } from '../support/evm.js';
import { gate } from '../support/gate.js';
import { all } from '../support/ledger.js';
import { loseAnswer, loseRequest, rpcError } from '../support/rpc-server.js';
import { passes, track } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const REVERTS = '0x60006000fd';

test('a caller waits for submitted, a depth or finality, and the record is watched until final', async () => {
  const { chain, sender, pay, to, record } = await evmBench();
  const first = await sender.send({ ...pay, ...submitted });
  expect(first).toEqual({ hash: expect.stringMatching(/^0x[\da-f]{64}$/), status: 'pending', nonce: 0 });
  const [one, three, final] = [1, 3, 'finalized'].map((confirmations) =>
    track(sender.send({ ...pay, confirmations })),
  );
  await passes(sender);
  expect(one.value).toBeUndefined();

  await chain.mine();
  expect(await one.promise).toMatchObject({ hash: first.hash, status: 'success', blockNumber: 1 });
  await chain.mine();
  await passes(sender);
  expect(three.value).toBeUndefined();
  await chain.mine();
  await three.promise;
  await chain.mine(FINALITY - 3);
  await passes(sender);
  expect([final.value, (await record(pay.key)).state]).toEqual([undefined, 'running']);

  await chain.mine();
  expect(await final.promise).toEqual(one.value);
  expect(await record(pay.key)).toMatchObject({ state: 'done', expiresAt: undefined });
  expect(await sender.send(pay)).toEqual(one.value);
  expect([await chain.balance(to), await chain.count()]).toEqual([ETHER, 1]);
});

test('a lost response and retries from two processes, all while it is pending, pay once', async () => {
  const { chain, node, sender, open, pay, to } = await evmBench();
  node.rules.eth_sendRawTransaction = loseAnswer;
  const timedOut = await sender.send({ ...pay, timeout: 200 }).catch((error) => error);
  expect(timedOut).toMatchObject({ code: 'OUTCOME_UNKNOWN', outcome: 'unknown' });
  const retries = [sender.send(pay), (await open()).send(pay)];
  await expect.poll(() => node.count('eth_sendRawTransaction')).toBeGreaterThan(2);
  await chain.mine();
  const [first, second] = await Promise.all(retries);
  expect(second).toEqual(first);
  const sends = node.calls.filter((call) => call.method === 'eth_sendRawTransaction');
  expect(new Set(sends.map((call) => call.params[0])).size).toBe(1);
  await chain.mine(2);
  expect([await chain.balance(to), await chain.count()]).toEqual([ETHER, 1]);
});

test('the bytes and their hash are in the store before a node sees them, and the private key never is', async () => {
  const { chain, node, sender, pay, signed, store } = await evmBench();
  let stored;
  node.rules.eth_sendRawTransaction = async (_, real) => {
    stored ??= await signed(pay.key);
    return real();
  };
  const { hash } = await sender.send({ ...pay, ...submitted });
  expect(stored).toMatchObject([{ hash, nonce: 0 }]);
  expect(await chain.pool()).toMatchObject([{ hash: keccak256(stored[0].bytes) }]);
  const { records } = await store.list({ limit: 10 });
  expect(records.map(({ notes }) => Buffer.from(notes).toString()).join()).not.toContain(
    chain.privateKey.slice(2),
  );
});

test('bytes that the store did not take are never sent', async () => {
  const { node, open, ledger, link, store, pay, record } = await evmBench();
  link.write = (writes) =>
    writes[0].type === 'update' ? Promise.reject(new Error('disk full')) : store.write(writes);
  const sender = await open({ ledger });
  await expect(sender.send(pay)).rejects.toMatchObject({ outcome: 'unknown' });
  await expect.poll(() => record(pay.key)).toBeUndefined();
  expect(node.count('eth_sendRawTransaction')).toBe(0);
});

test('a claim that lands though its caller was refused is freed, and never sent', async () => {
  const { node, open, ledger, link, store, pay, record, heard, clock } = await evmBench();
  link.write = async (writes) => {
    await store.write(writes);
    throw new Error('the reply was lost');
  };
  await expect((await open({ ledger })).send(pay)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  // Its process cannot take the claim back, so another sender finds it.
  link.write = () => Promise.reject(new Error('the store is out of reach'));
  clock.aheadMs = 3_600_000;
  await open();
  await expect.poll(() => heard('not-applied').length + heard('signed').length).toBeGreaterThan(0);
  expect([await record(pay.key), node.count('eth_sendRawTransaction')]).toEqual([undefined, 0]);
});

test('such a claim is taken back as soon as the store answers, without a wait for its lease', async () => {
  const { node, open, ledger, link, store, pay, record } = await evmBench({}, { ledger: { lease: '1h' } });
  link.write = (writes) => store.write(writes).then(() => Promise.reject(new Error('the reply was lost')));
  await expect((await open({ ledger })).send(pay)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  link.write = store.write;
  await expect.poll(() => record(pay.key)).toBeUndefined();
  expect(node.count('eth_sendRawTransaction')).toBe(0);
});

test('after a lost answer, a second endpoint says that the nonce is too low, and the transfer is a success', async () => {
  // A pass that had read the chain just before that block would send the bytes once more.
  const { chain, node, open, pay, to, heard } = await evmBench({ pollEvery: '1m' });
  node.rules.eth_sendRawTransaction = (params, real) =>
    loseAnswer(params, () => real().then(() => chain.mine()));
  const second = await chain.front();
  const sender = await open({ urls: [node.url, second.url] });
  const result = track(sender.send(pay));
  await expect
    .poll(() => heard('send-failed'))
    .toMatchObject([{ reason: expect.stringMatching(/nonce too low/i) }]);
  await passes(sender, 1);
  expect(await result.promise).toMatchObject({ status: 'success' });
  expect([await chain.balance(to), await chain.pool()]).toEqual([ETHER, []]);
});

test('two processes that sign for one key at once send only the bytes that the record took', async () => {
  const { chain, sender, open, pay, to, signed } = await evmBench();
  const [entered, release] = [gate(), gate()];
  const signTransaction = async (transaction) => {
    entered.open();
    await release.opened;
    return chain.account.signTransaction({ ...transaction, nonce: 1 });
  };
  const slow = (await open({ account: { ...chain.account, signTransaction } })).send({
    ...pay,
    ...submitted,
  });
  await entered.opened;
  const quick = await sender.send({ ...pay, ...submitted });
  release.open();
  expect(await slow).toEqual(quick);
  await chain.mine();
  expect([await chain.balance(to), await signed(pay.key)]).toMatchObject([ETHER, [{ nonce: 0 }]]);
});

test('the same key with another payee, amount, data or account is refused; another spelling is a retry', async () => {
  const { chain, sender, open, pay, to } = await evmBench(submitted);
  const first = await sender.send(pay);
  const other = await open({ account: privateKeyToAccount(generatePrivateKey()) });
  for (const stage of ['pending', 'final']) {
    for (const change of [{ to: newAddress() }, { value: 2n * ETHER }, { data: '0x01' }]) {
      await expect(sender.send({ ...pay, ...change }), stage).rejects.toMatchObject({ code: 'KEY_REUSED' });
    }
    await expect(other.send(pay)).rejects.toMatchObject({ code: 'KEY_REUSED' });
    const respelt = { ...pay, to: getAddress(to), value: String(ETHER), data: '0x', gas: 30_000 };
    expect(await sender.send(respelt)).toMatchObject({ hash: first.hash });
    await chain.mine(FINALITY + 1);
    await sender.drain();
  }
  await sender.send({ ...pay, scope: 'another tenant' });
  await chain.mine();
  expect(await chain.balance(to)).toBe(2n * ETHER);
});

test('a restart with no caller sends what was stored, and drives it to its end', async () => {
  const { chain, node, sender, open, pay, to, record } = await evmBench();
  node.rules.eth_sendRawTransaction = loseRequest;
  const waiting = track(sender.send(pay));
  await expect.poll(() => node.count('eth_sendRawTransaction')).toBeGreaterThan(0);
  await sender.close();
  expect(waiting.error).toMatchObject({ code: 'LEDGER_CLOSED', outcome: 'unknown' });

  node.rules = {};
  await open();
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(FINALITY + 1);
  await expect
    .poll(() => record(pay.key))
    .toMatchObject({ state: 'done', result: { value: { status: 'success' } } });
  expect(await chain.balance(to)).toBe(ETHER);
});

test('close waits for a resend that is under way, so that no bytes arrive after it', async () => {
  const { chain, node, sender, pay, heard } = await evmBench();
  const [arrived, goOn] = [gate(), gate()];
  node.rules.eth_sendRawTransaction = (_, real) =>
    node.count('eth_sendRawTransaction') === 1
      ? loseRequest()
      : (arrived.open(), goOn.opened.then(() => real()));
  track(sender.send(pay));
  await arrived.opened;
  const closed = sender.close();
  expect(await chain.pool()).toEqual([]);
  goOn.open();
  await closed;
  expect([heard('sent').length, (await chain.pool()).length]).toEqual([1, 1]);
});

test('a lease is renewed while its record is followed, and a process that is already up takes it over afterwards', async () => {
  const { chain, sender, open, pay, record } = await evmBench(submitted, { ledger: { lease: '2s' } });
  await (await open()).reconcile();
  await sender.send(pay);
  const { createdAt } = await record(pay.key);
  await expect.poll(async () => (await record(pay.key)).updatedAt - createdAt).toBeGreaterThan(2000);
  await sender.close();
  await chain.mine(FINALITY + 1);
  await expect.poll(() => record(pay.key)).toMatchObject({ state: 'done' });
});

test('bytes that were refused for lack of funds are still live, and are mined once the account is funded', async () => {
  const { chain, node, sender, pay, to, record, signed } = await evmBench();
  node.rules.eth_sendRawTransaction = async (_, real) => {
    node.rules = {};
    await chain.fund(chain.account.address, 0n);
    return real();
  };
  const error = await sender.send({ ...pay, timeout: 200 }).catch((thrown) => thrown);
  expect(error.outcome).toBe('unknown');
  await expect
    .poll(() => record(pay.key))
    .toMatchObject({ state: 'unknown', error: expect.stringContaining('cannot pay') });

  await chain.fund(chain.account.address, 10n * ETHER);
  await sender.send({ ...pay, ...submitted });
  await chain.mine();
  expect(await sender.send(pay)).toMatchObject({ status: 'success' });
  expect([await chain.balance(to), (await signed(pay.key)).length]).toEqual([ETHER, 1]);
});

test.each([
  'already known',
  'nonce too low',
  'replacement transaction underpriced',
  'insufficient funds for gas * price + value',
  'txpool is full',
  'transaction indexing is in progress',
])('the answer "%s" settles nothing, whether or not the node took the bytes', async (message) => {
  const { chain, node, sender, pay, to } = await evmBench();
  let took = false;
  node.rules.eth_sendRawTransaction = async (_, real) => {
    if (node.count('eth_sendRawTransaction') === 2) took = await real();
    throw rpcError(-32000, message);
  };
  const result = track(sender.send(pay));
  await expect.poll(() => took).toBeTruthy();
  expect(result).toMatchObject({ value: undefined, error: undefined });
  await chain.mine();
  expect(await result.promise).toMatchObject({ status: 'success' });
  expect([await chain.balance(to), await chain.count()]).toEqual([ETHER, 1]);
});

test('a revert is final: it is recorded, and a retry does not send it again', async () => {
  const { chain, sender, pay, to } = await evmBench();
  await chain.call('anvil_setCode', to, REVERTS);
  await sender.send({ ...pay, gas: 50_000, ...submitted });
  await chain.mine(FINALITY + 1);
  const result = await sender.send({ ...pay, confirmations: 'finalized' });
  expect(result.status).toBe('reverted');
  await chain.call('anvil_setCode', to, '0x');
  expect(await sender.send(pay)).toEqual(result);
  expect([await chain.pool(), await chain.count()]).toEqual([[], 1]);
});

test('a failed estimate or too small a balance is not applied, signs nothing and frees the key', async () => {
  const { chain, sender, pay, to, ledger } = await evmBench(submitted);
  await chain.call('anvil_setCode', to, REVERTS);
  await expect(sender.send(pay)).rejects.toMatchObject({
    code: 'NOT_APPLIED',
    message: expect.stringContaining('revert'),
  });
  const everything = { ...pay, to: newAddress(), value: 1000n * ETHER };
  await expect(sender.send(everything)).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  await expect(sender.send({ ...pay, gas: 10 ** 9 })).rejects.toThrow('a block has room');
  expect(await all(ledger.list())).toEqual([]);
  expect(await sender.send({ ...pay, to: newAddress() })).toMatchObject({ nonce: 0 });
});

test('an ethers signer sends, and creates a contract', async () => {
  const { chain, open, pay, to } = await evmBench(submitted);
  const sender = await open({ account: new Wallet(chain.privateKey) });
  const create = { key: 'deploy', to: null, data: '0x60016000f3' };
  await Promise.all([sender.send(pay), sender.send(create)]);
  await chain.mine();
  const { contractAddress } = await sender.send({ ...create, confirmations: 1 });
  expect([await chain.call('eth_getCode', contractAddress, 'latest'), await chain.balance(to)]).toEqual([
    '0x00',
    ETHER,
  ]);
});

test.each(['viem', 'ethers'])(
  'a chain with no base fee and no finalized block works with %s',
  async (library) => {
    const { chain, node, open, pay } = await evmBench(
      { finalityDepth: 2 },
      { flags: ['--hardfork', 'berlin'] },
    );
    node.rules.eth_getBlockByNumber = ([tag], real) => (tag === 'finalized' ? null : real());
    const sender = await open(library === 'ethers' ? { account: new Wallet(chain.privateKey) } : {});
    await sender.send({ ...pay, ...submitted });
    expect(await chain.pool()).toMatchObject([{ type: '0x0' }]);
    await chain.mine(3);
    expect(await sender.send({ ...pay, confirmations: 'finalized' })).toMatchObject({ status: 'success' });
  },
);

test('an abort ends the wait and not the operation; a listener that throws harms nothing', async () => {
  const heard = [];
  const onEvent = (event) => {
    heard.push(event.type);
    throw new Error('a bad listener');
  };
  const { chain, sender, pay, record } = await evmBench({ onEvent });
  const controller = new AbortController();
  const waiting = sender.send({ ...pay, signal: controller.signal });
  await expect.poll(chain.pool).toHaveLength(1);
  controller.abort();
  await expect(waiting).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  await chain.mine(FINALITY + 1);
  await expect.poll(() => record(pay.key)).toMatchObject({ state: 'done' });
  expect([...new Set(heard)]).toEqual(['signed', 'sent', 'seen', 'done']);
});

test("a person's verdict reaches the sender, and nothing more is sent", async () => {
  const { chain, node, sender, open, ledger, pay, record } = await evmBench();
  node.rules.eth_sendRawTransaction = () => Promise.reject(rpcError(-32000, 'insufficient funds'));
  const waiting = track(sender.send(pay));
  await expect.poll(() => record(pay.key)).toMatchObject({ state: 'unknown' });
  await ledger.resolve((await record(pay.key)).id, applied({ status: 'paid by hand' }));
  expect(await (await open()).send(pay)).toEqual({ status: 'paid by hand' });
  await passes(sender);
  expect(waiting.value).toEqual({ status: 'paid by hand' });
  node.rules = {};
  await passes(sender);
  expect(await chain.pool()).toEqual([]);
  await expect(ledger.resolve((await record(pay.key)).id, notApplied())).rejects.toMatchObject({
    code: 'ALREADY_DONE',
  });
});

test('bad input is refused by name, and leaves no record', async () => {
  const { sender, open, pay, ledger } = await evmBench();
  const checksummed = '0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed';
  const cases = [
    [{ key: '' }, 'key'],
    [{ scope: undefined }, 'scope is undefined'],
    [{ to: undefined }, 'to must be an address'],
    [{ to: checksummed.replace('aA', 'Aa') }, 'checksum'],
    [{ to: null }, 'no code'],
    [{ value: 1e18 }, 'value'],
    [{ value: -1n }, 'value'],
    [{ value: '0.5' }, 'value'],
    [{ data: '0x1' }, 'data'],
    [{ data: `0x${'00'.repeat(200_000)}` }, 'data may have'],
    [{ amount: 1n }, '"amount"'],
    [{ nonce: 1 }, '"nonce"'],
    [{ gas: 21_000, data: '0x01' }, 'gas must be 21040'],
    [{ confirmations: 'safe' }, 'confirmations'],
  ];
  for (const [change, words] of cases) {
    const refusal = { code: 'INVALID_ARGUMENT', message: expect.stringContaining(words) };
    await expect(sender.send({ ...pay, ...change })).rejects.toMatchObject(refusal);
  }
  await expect(sender.cancel({ key: pay.key, scope: undefined })).rejects.toThrow('scope is undefined');
  await expect(open({ onEvent: 'log' })).rejects.toThrow('onEvent');
  await expect(open({ urls: [] })).rejects.toThrow('urls');
  await expect(open({ account: { address: checksummed } })).rejects.toThrow('account');
  expect(await all(ledger.list())).toEqual([]);
  await sender.send({ ...pay, to: checksummed, ...submitted });
});
