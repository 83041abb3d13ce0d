// What could hold up an account's later payouts. Providers and rollups are played by a front on the node.
import { text } from 'node:stream/consumers';
import { parseTransaction, toHex } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { expect, test } from 'vitest';
import { serve } from '../support/api.js';
import { contract } from '../support/contracts.js';
import { ETHER, evmBench, GWEI, newAddress } from '../support/evm.js';
import { gate } from '../support/gate.js';
import { rpcError } from '../support/rpc-server.js';
import { passes } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const refuse = (message: string, code = -32000) => Promise.reject(rpcError(code, message));
const payouts = (count: number, value = 1n) =>
  Array.from({ length: count }, (_, n) => ({ key: `payout-${n}`, to: newAddress(), value }));
const paid = (chain, pays) => Promise.all(pays.map(({ to }) => chain.balance(to)));

test('an endpoint that answers every batch with a 403 and -32403 still pays', async () => {
  const { chain, open } = await evmBench(submitted);
  const respond = async (request, response) => {
    const body = await text(request);
    const error = { code: -32403, message: 'This needs a paid plan.' };
    if (body.startsWith('['))
      return response.writeHead(403).end(JSON.stringify({ jsonrpc: '2.0', id: null, error }));
    const answer = await fetch(chain.url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body,
    });
    return response.end(await answer.text());
  };
  const url = await serve((request, response) => void respond(request, response));
  const sender = await open({ urls: [url] });
  const pays = payouts(10);
  await Promise.all(pays.map((pay) => sender.send(pay)));
  await chain.mine();
  await Promise.all(pays.map((pay) => sender.send({ ...pay, confirmations: 1 })));
  expect(await paid(chain, pays)).toEqual(Array(10).fill(1n));
});

test.each(['eth_estimateGas', 'eth_sendRawTransaction', 'eth_getBalance'])(
  "a provider's own error on %s leads to the next endpoint",
  async (method) => {
    const { chain, node, sender, open, pay, to, heard } = await evmBench({ ...submitted, pollEvery: '1m' });
    await sender.close();
    const limited = await chain.front({ [method]: () => refuse('The monthly quota is used up.', -32001) });
    await (await open({ urls: [limited.url, node.url] })).send({ ...pay, timeout: '10s' });
    await chain.mine();
    expect([await chain.balance(to), heard('send-failed')]).toEqual([ETHER, []]);
  },
);

test('when the gas that a rollup needs rises by half, each payout is estimated again on its nonce', async () => {
  const { chain, node, sender, signed } = await evmBench(submitted);
  let needed = 100_000n;
  node.rules.eth_estimateGas = () => toHex(needed);
  node.rules.eth_sendRawTransaction = ([bytes], real) => {
    needed = 150_000n;
    return parseTransaction(bytes).gas < needed ? refuse('intrinsic gas too low') : real();
  };
  const pays = payouts(3);
  await Promise.all(pays.map((pay, n) => sender.send({ ...pay, gas: n === 2 ? 110_000 : undefined })));
  await chain.mine();
  expect([await paid(chain, pays), await chain.count()]).toEqual([[1n, 1n, 1n], 3]);
  const [first, ...later] = await signed(pays[0].key);
  expect(later).toMatchObject([{ nonce: first.nonce, gas: '180000' }]);
});

test("a fee that a spike took past geth's cap is signed lower, on the same nonce", async () => {
  const { chain, node, sender, pay, to, signed } = await evmBench(submitted);
  node.rules.eth_sendRawTransaction = ([bytes], real) => {
    const { gas, maxFeePerGas } = parseTransaction(bytes);
    const cost = (Number(gas * maxFeePerGas) / 1e18).toFixed(2);
    return gas * maxFeePerGas > ETHER
      ? refuse(`tx fee (${cost} ether) exceeds the configured cap (1.00 ether)`)
      : real();
  };
  await chain.call('anvil_setNextBlockBaseFeePerGas', toHex(700n * GWEI));
  await chain.mine();
  const [behind] = payouts(1);
  await Promise.all([sender.send({ ...pay, gas: 1_000_000 }), sender.send(behind)]);
  await chain.mine();
  expect([await chain.balance(to), await chain.balance(behind.to), await chain.count()]).toEqual([
    ETHER,
    1n,
    2,
  ]);
  expect(await signed(pay.key)).toHaveLength(2);
});

test("a gas limit under EIP-7623's floor or over EIP-7825's cap is refused before it is signed", async () => {
  const { chain, node, sender, pay, to } = await evmBench(submitted);
  const withData = { ...pay, data: `0x${'ff'.repeat(100)}` };
  await expect(sender.send({ ...withData, gas: 24_999 })).rejects.toThrow('gas must be 25000');
  await expect(sender.send({ ...pay, gas: 2 ** 24 + 1 })).rejects.toThrow('EIP-7825');
  expect(node.count('eth_sendRawTransaction')).toBe(0);
  await sender.send({ ...withData, gas: 25_000 });
  await chain.mine();
  expect(await chain.balance(to)).toBe(ETHER);
});

test('an account whose EIP-7702 delegate takes no ether can cancel, and fills its gaps', async () => {
  const { chain, sender, open, pay, to, heard } = await evmBench(submitted);
  const [delegate, sponsor] = [newAddress(), privateKeyToAccount(generatePrivateKey())];
  await chain.call('anvil_setCode', delegate, (await contract('Oracle')).code);
  await chain.fund(sponsor.address, ETHER);
  const authorization = await chain.account.signAuthorization({
    address: delegate,
    chainId: 31337,
    nonce: 0,
  });
  await chain.stranger({ nonce: 0, authorizationList: [authorization] }, sponsor);
  await chain.mine();

  await sender.send(pay);
  await sender.cancel({ key: pay.key });
  await chain.mine();
  expect([(await sender.send({ ...pay, confirmations: 1 })).status, await chain.balance(to)]).toEqual([
    'cancelled',
    0n,
  ]);

  const [entered, fail] = [gate(), gate()];
  const signTransaction = () => (entered.open(), fail.opened.then(() => Promise.reject(new Error('down'))));
  const broken = await open({ account: { ...chain.account, signTransaction } });
  const stalled = broken.send({ key: 'stalled', to }).catch(() => broken.close());
  await entered.opened;
  const [behind] = payouts(1);
  await sender.send(behind);
  fail.open();
  await stalled;
  await expect.poll(() => heard('gap-filled')).toHaveLength(1);
  await chain.mine();
  expect(await chain.balance(behind.to)).toBe(1n);
});

test.each([
  [
    'at once, from two processes',
    (senders, pays) => Promise.allSettled(pays.map((pay, n) => senders[n % 2].send(pay))),
  ],
  [
    'one by one, from two processes',
    async (senders, pays) => {
      const results = [];
      for (const [n, pay] of pays.entries())
        results.push(...(await Promise.allSettled([senders[n % 2].send(pay)])));
      return results;
    },
  ],
])(
  'a run that would overdraw, sent %s, does not block a payout that the account can afford',
  async (_, run) => {
    const { chain, sender, open } = await evmBench(submitted);
    await chain.fund(chain.account.address, 10n * ETHER);
    const pays = payouts(10, 3n * ETHER);
    const results = await run([sender, await open()], pays);
    expect(results.flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(7).fill('NOT_APPLIED'));
    const small = { key: 'small', to: newAddress(), value: ETHER / 2n };
    await sender.send(small);
    await expect.poll(async () => (await chain.mine(), chain.balance(small.to))).toBe(small.value);
    expect(await paid(chain, pays)).toEqual(results.map(({ value }) => (value ? 3n * ETHER : 0n)));
  },
);

test('a transfer that is mined while the next is quoted is counted once', async () => {
  const { chain, node, sender } = await evmBench({ ...submitted, pollEvery: '1m' });
  await chain.fund(chain.account.address, 7n * ETHER);
  const pays = payouts(3, 3n * ETHER);
  await sender.send(pays[0]);
  await passes(sender, 1);
  node.rules.eth_getBalance = async (_, real) => (await chain.mine(), real());
  await sender.send(pays[1]);
  node.rules = {
    eth_getTransactionCount: async ([, tag], real) => (tag === 'pending' || (await chain.mine()), real()),
  };
  await expect(sender.send(pays[2])).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  expect(await paid(chain, pays)).toEqual([3n * ETHER, 3n * ETHER, 0n]);
});

test("on an OP Stack chain the balance must cover the L1 and operator fees, and the result's fee has them", async () => {
  const { chain, node, sender } = await evmBench(submitted);
  await chain.call(
    'anvil_setCode',
    '0x420000000000000000000000000000000000000F',
    (await contract('Oracle')).code,
  );
  await chain.fund(chain.account.address, (235n * ETHER) / 100n);
  const pays = payouts(2, ETHER);
  await sender.send(pays[0]);
  await expect(sender.send(pays[1])).rejects.toThrow('insufficient funds');
  const extras = {
    effectiveGasPrice: '0x1',
    l1Fee: toHex(500),
    operatorFeeScalar: toHex(2e6),
    operatorFeeConstant: '0x7',
  };
  node.rules.eth_getTransactionReceipt = async (_, real) => ({ ...(await real()), ...extras });
  await chain.mine();
  expect(await sender.send({ ...pays[0], confirmations: 1 })).toMatchObject({
    fee: String(21_000 + 500 + 42_000 + 7),
  });
  expect(await paid(chain, pays)).toEqual([ETHER, 0n]);
});
