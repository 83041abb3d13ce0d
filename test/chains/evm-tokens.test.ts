import { encodeFunctionData } from 'viem';
import { expect, test } from 'vitest';
import { applied, notApplied } from '../../src/index.js';
import { deployToken } from '../support/contracts.js';
import { evmBench, FINALITY, newAddress } from '../support/evm.js';
import { passes, track } from '../support/senders.js';

const mined = { confirmations: 1 };

async function setUp(manner?: string) {
  const bench = await evmBench({ confirmations: 'submitted' });
  const token = await deployToken(bench.chain, 100n, manner);
  return { ...bench, token, pay: { key: 'payout-1', token: token.address, to: bench.to, amount: 30n } };
}

/** The token is paused just before the transfer runs. */
async function failOnChain({ chain, sender, token, pay }) {
  await sender.transfer(pay);
  await token.write('pause', true);
  await chain.mine();
  return sender.transfer({ ...pay, ...mined });
}

test.each([
  ['reverts', 30n],
  ['returns nothing', 30n],
  ['takes a fee', 27n],
])('a token that %s is paid once, and the result says what arrived', async (manner, received) => {
  const { chain, sender, token, pay, to } = await setUp(manner);
  await Promise.all([sender.transfer(pay), sender.transfer({ ...pay, amount: '30' })]);
  await chain.mine();
  const result = await sender.transfer({ ...pay, ...mined });
  expect(result).toMatchObject({
    status: 'success',
    received: String(received),
    logs: [{ address: token.address }],
  });
  // A key that was first used with the same call through `send` is the same operation.
  const data = encodeFunctionData({ abi: token.abi, functionName: 'transfer', args: [to, 30n] });
  expect(await sender.send({ key: pay.key, to: token.address, data, ...mined })).toEqual(result);
  expect(await sender.retry({ key: pay.key, ...mined })).toEqual(result);
  await expect(sender.transfer({ ...pay, amount: 31n })).rejects.toMatchObject({ code: 'KEY_REUSED' });
  await chain.mine();
  expect(await token.balance(to)).toBe(received);
});

test('a token that would return false, an address with no code and bad input are refused, and nothing is signed', async () => {
  const { chain, node, sender, token, pay } = await setUp('returns false');
  await token.write('pause', true);
  await chain.mine();
  const cases = [
    [{}, 'NOT_APPLIED', 'returning false'],
    [{ token: newAddress() }, 'NOT_APPLIED', 'not a token'],
    [{ to: token.address }, 'INVALID_ARGUMENT', 'the token itself'],
    [{ amount: 0n }, 'INVALID_ARGUMENT', 'more than 0'],
    [{ amount: '0.5' }, 'INVALID_ARGUMENT', 'amount'],
    [{ token: 'USDC' }, 'INVALID_ARGUMENT', 'token must be an address'],
  ];
  for (const [change, code, words] of cases)
    await expect(sender.transfer({ ...pay, ...change })).rejects.toMatchObject({
      code,
      message: expect.stringContaining(words),
    });
  expect([node.count('eth_sendRawTransaction'), await sender.status(pay.key)]).toEqual([0, undefined]);
});

test('of ten transfers of 30 from a balance of 100, seven are not applied, and their keys pay after a top-up', async () => {
  const { chain, sender, open, token, pay } = await setUp();
  const senders = [sender, await open()];
  const pays = Array.from({ length: 10 }, (_, n) => ({ ...pay, key: `payout-${n}`, to: newAddress() }));
  const run = () => Promise.allSettled(pays.map((one, n) => senders[n % 2].transfer(one)));
  expect((await run()).flatMap(({ reason }) => reason?.code ?? [])).toEqual(Array(7).fill('NOT_APPLIED'));
  await token.write('mint', chain.account.address, 200n);
  await chain.mine();
  expect((await run()).filter(({ reason }) => reason)).toEqual([]);
  await expect.poll(async () => (await chain.mine(), token.balance(chain.account.address))).toBe(0n);
  expect(await Promise.all(pays.map(({ to }) => token.balance(to)))).toEqual(Array(10).fill(30n));
});

test('one that reverts on the chain is made again only on request, once that is final', async () => {
  const bench = await setUp();
  const { chain, sender, open, token, pay, to, signed } = bench;
  expect(await failOnChain(bench)).toMatchObject({ status: 'reverted' });
  await token.write('pause', false);
  await chain.mine();
  expect(await sender.transfer({ ...pay, ...mined })).toMatchObject({ status: 'reverted' });

  const other = await open();
  const retries = [sender, other, sender].map((one) => track(one.retry({ key: pay.key, ...mined })));
  await passes(sender);
  expect(await signed(pay.key)).toHaveLength(1);
  await chain.mine(FINALITY);
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine();
  expect(await Promise.all(retries.map(({ promise }) => promise))).toMatchObject(
    Array(3).fill({ status: 'success', nonce: 1 }),
  );
  expect(await other.transfer({ ...pay, ...mined })).toMatchObject({ status: 'success' });
  await chain.mine();
  expect([await token.balance(to), await chain.count()]).toEqual([30n, 2]);
  await expect(sender.retry({ key: 'never-sent' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('a failure that a reorg turns into a payment is not made again', async () => {
  const bench = await setUp();
  const { chain, sender, token, pay, to } = bench;
  await failOnChain(bench);
  const retried = sender.retry({ key: pay.key, ...mined });
  await passes(sender);
  await chain.call('anvil_reorg', 1, []);
  await expect.poll(chain.pool).toHaveLength(1);
  await chain.mine(FINALITY + 1);
  expect(await retried).toMatchObject({ status: 'success', nonce: 0 });
  await chain.mine();
  expect(await token.balance(to)).toBe(30n);
});

test('tokens that left and did not reach the payee are neither a success nor a failure to retry', async () => {
  const { chain, sender, ledger, token, pay, record } = await setUp('pays another');
  await sender.transfer(pay);
  await chain.mine(FINALITY + 1);
  await expect.poll(() => sender.status(pay.key)).toMatchObject({ state: 'unknown' });
  await expect(sender.retry({ key: pay.key, timeout: 50, ...mined })).rejects.toMatchObject({
    outcome: 'unknown',
  });
  await expect(ledger.resolve((await record(pay.key)).id, notApplied())).rejects.toThrow('may have landed');
  expect([await token.balance(chain.account.address), await chain.pool()]).toEqual([70n, []]);
});

/** Retries a transfer once it is final, and mines whatever that sent. Resolves to the retry's result or error. */
async function payThenRetry(chain, sender, pay) {
  await sender.transfer(pay);
  await chain.mine(FINALITY + 1);
  await passes(sender);
  const retried = await sender.retry({ key: pay.key, timeout: 1000, ...mined }).catch((error) => error);
  await chain.mine();
  return retried;
}

test('a token that pays with an event of its own has not failed, and a retry does not pay again', async () => {
  const { chain, sender, token, pay, to } = await setUp('logs as ERC-223');
  const retried = await payThenRetry(chain, sender, pay);
  expect([await token.balance(to), retried.outcome]).toEqual([30n, 'unknown']);
});

test('a token that pays and logs nothing is unknown, and a retry does not pay again', async () => {
  const { chain, sender, ledger, token, pay, to, record } = await setUp('logs nothing');
  const retried = await payThenRetry(chain, sender, pay);
  expect([await token.balance(to), retried.outcome]).toEqual([30n, 'unknown']);
  expect((await sender.status(pay.key)).reason).toContain('logged no transfer');

  await ledger.resolve((await record(pay.key)).id, applied({ status: 'success' }));
  expect(await sender.retry({ key: pay.key })).toEqual({ status: 'success' });
  expect(await chain.count()).toBe(1);
});

test('a token that returned false is unknown, and a person can free its key only once the block is final', async () => {
  const { chain, sender, ledger, token, pay, to, record } = await setUp('returns false');
  await sender.transfer(pay);
  await token.write('pause', true);
  await chain.mine();
  await expect.poll(() => sender.status(pay.key)).toMatchObject({ state: 'unknown' });
  const { id } = await record(pay.key);
  await expect(ledger.resolve(id, notApplied())).rejects.toThrow('may have landed');

  await token.write('pause', false);
  await chain.mine(FINALITY);
  await expect.poll(() => ledger.resolve(id, notApplied()).then(() => 'freed')).toBe('freed');
  expect(await token.balance(to)).toBe(0n);
  await passes(sender);
  await sender.transfer(pay);
  await chain.mine();
  expect(await sender.transfer({ ...pay, ...mined })).toMatchObject({ status: 'success', nonce: 1 });
  expect(await token.balance(to)).toBe(30n);
});
