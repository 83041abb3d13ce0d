import { Contract, ContractFactory, JsonRpcProvider, Wallet } from 'ethers';
import { createPublicClient, createWalletClient, getContract, http, publicActions } from 'viem';
import { foundry, mainnet } from 'viem/chains';
import { expect, onTestFinished, test } from 'vitest';
import { withKeys as withEthersKeys } from '../../src/senders/evm/ethers.js';
import { withKeys } from '../../src/senders/evm/viem.js';
import { contract, deployToken } from '../support/contracts.js';
import { evmBench, FINALITY, newAddress } from '../support/evm.js';
import { loseAnswer } from '../support/rpc-server.js';
import { passes } from '../support/senders.js';

async function setUp(manner?: string) {
  const bench = await evmBench();
  const { chain, sender } = bench;
  const token = await deployToken(chain, 100n, manner);
  const transport = http(chain.url);
  const provider = new JsonRpcProvider(chain.url, 31337, { staticNetwork: true });
  onTestFinished(() => provider.destroy());
  return {
    ...bench,
    token,
    reader: createPublicClient({ transport }),
    wallet: withKeys(createWalletClient({ account: chain.account, chain: foundry, transport }), sender),
    signer: withEthersKeys(new Wallet(chain.privateKey, provider), sender),
    call: { address: token.address, abi: token.abi, functionName: 'transfer', args: [bench.to, 30n] },
    async mining(pending) {
      await expect.poll(chain.pool).not.toHaveLength(0);
      await chain.mine();
      return pending;
    },
  };
}

test("viem's writeContract with a key pays once through a lost answer and a retry, and the error has the hash", async () => {
  const { chain, node, token, reader, wallet, call, to, mining } = await setUp();
  const { request } = await reader.simulateContract({ ...call, account: chain.account });
  node.rules.eth_sendRawTransaction = loseAnswer;
  const controller = new AbortController();
  const first = wallet.writeContract({ ...request, key: 'payout-1', signal: controller.signal });
  await expect.poll(chain.pool).toHaveLength(1);
  controller.abort();
  const error = await first.catch((thrown) => thrown);

  const hash = await mining(wallet.extend(publicActions).writeContract({ ...request, key: 'payout-1' }));
  expect(error).toMatchObject({ outcome: 'unknown', hash });
  expect(await getContract({ ...call, client: wallet }).write.transfer([to, 30n], { key: 'payout-1' })).toBe(
    hash,
  );
  expect(await reader.waitForTransactionReceipt({ hash })).toMatchObject({ status: 'success' });
  await chain.mine();
  expect(await token.balance(to)).toBe(30n);
});

test('viem sends ether and deploys, and a call that the sender could not honour is refused', async () => {
  const { chain, reader, wallet, call, to, mining } = await setUp();
  const cases = [
    [{}, 'key'],
    [{ key: 'k', nonce: 3, maxFeePerGas: 1n }, 'Leave out nonce, maxFeePerGas'],
    [{ key: 'k', account: newAddress() }, 'and the sender is'],
    [{ key: 'k', chain: mainnet }, 'on chain 1,'],
    [{ key: 'k', scope: undefined }, 'scope is undefined'],
    [{ key: 'k', accessList: [] }, 'accessList'],
    [{ key: 'k', confirmations: 'submitted' }, 'confirmations'],
  ];
  for (const [more, words] of cases)
    await expect(wallet.writeContract({ ...call, ...more })).rejects.toThrow(words);
  await expect(wallet.writeContractSync({ ...call, key: 'k' })).rejects.toThrow('Use sendTransaction');
  expect(await chain.pool()).toEqual([]);

  await mining(wallet.sendTransaction({ key: 'ether', to, value: 5n }));
  const { abi, bytecode, code } = await contract('Oracle');
  const hash = await mining(wallet.deployContract({ key: 'deploy', abi, bytecode }));
  const { contractAddress: address } = await reader.getTransactionReceipt({ hash });
  expect([await chain.balance(to), await reader.getCode({ address })]).toEqual([5n, code]);
});

test("viem's own token actions cannot go round the sender, and their call can be made with a key", async () => {
  const { chain, token, wallet, to, mining } = await setUp();
  const transfer = { token: token.address, to, amount: 30n };
  const errors = [];
  for (const _ of [1, 2]) errors.push(await wallet.token.transfer({ ...transfer, key: 'k' }).catch(String));
  await chain.mine();
  expect(await token.balance(to)).toBe(0n);
  for (const action of [wallet.token.approve, wallet.token.transferSync, wallet.sendCalls])
    errors.push(await action({ key: 'k' }).catch(String));
  expect(errors).toEqual(Array(5).fill(expect.stringContaining('Use sendTransaction or writeContract')));

  await mining(wallet.writeContract({ key: 'k', ...wallet.token.transfer.call(transfer) }));
  expect(await token.balance(to)).toBe(30n);
});

test('a cancel, or a token that returns false, gives an error and not the hash of a successful receipt', async () => {
  const { chain, sender, token, wallet, call, to } = await setUp('returns false');
  const waiting = new AbortController();
  const outcomes = [{ key: 'cancelled' }, { key: 'refused' }, { key: 'tagged', dataSuffix: '0x1234' }].map(
    (own) => wallet.writeContract({ ...call, ...own, signal: waiting.signal }).catch((error) => error),
  );
  await expect.poll(chain.pool).toHaveLength(3);
  expect((await chain.pool()).filter(({ input }) => input.endsWith('1234'))).toHaveLength(1);
  await sender.cancel({ key: 'cancelled', confirmations: 'submitted' });
  await token.write('pause', true);
  await chain.mine(FINALITY + 1);
  expect(await outcomes[0]).toMatchObject({ code: 'NOT_APPLIED' });
  await expect.poll(() => sender.status('tagged')).toMatchObject({ state: 'unknown' });
  waiting.abort();
  expect(await Promise.all(outcomes.slice(1))).toMatchObject(Array(2).fill({ code: 'OUTCOME_UNKNOWN' }));
  expect(await token.balance(to)).toBe(0n);
});

test('a failure that a reorg turns into a payment was never called not applied', async () => {
  const { chain, sender, token, wallet, call, to, heard } = await setUp('returns false');
  const outcome = wallet.writeContract({ ...call, key: 'payout-1' }).catch((error) => error);
  await expect.poll(chain.pool).toHaveLength(1);
  await token.write('pause', true);
  await chain.mine();
  await expect.poll(() => heard('doubt')).toHaveLength(1);
  await passes(sender);
  await chain.call('anvil_reorg', 1, []);
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(FINALITY + 1);
  expect([await token.balance(to), await outcome]).toEqual([30n, heard('seen')[0].hash]);
});

test('an ethers contract call with a key pays once, and its response works as any other', async () => {
  const { chain, node, token, signer, to, mining } = await setUp();
  const erc20 = new Contract(token.address, token.abi, signer);
  await expect(erc20.transfer(to, 30n)).rejects.toThrow('customData');
  node.rules.eth_sendRawTransaction = loseAnswer;
  const pay = () => erc20.transfer(to, 30n, { customData: { key: 'payout-1' } });
  const [first, second] = await mining(Promise.all([pay(), pay()]));
  expect(second).toMatchObject({ hash: first.hash, from: chain.account.address, nonce: 0 });
  expect((await first.wait()).logs).toMatchObject([{ eventName: 'Transfer' }]);

  const { abi, bytecode } = await contract('Token');
  const deployed = await mining(
    new ContractFactory(abi, bytecode, signer).deploy({ customData: { key: 'deploy' } }),
  );
  await mining(signer.sendTransaction({ to, value: 5n, customData: { key: 'ether' } }));
  expect([await deployed.decimals(), await token.balance(to), await chain.balance(to)]).toEqual([
    6n,
    30n,
    5n,
  ]);
});
