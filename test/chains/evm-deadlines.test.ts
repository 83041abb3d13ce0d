import { expect, test } from 'vitest';
import { ETHER, evmBench, FINALITY, newAddress } from '../support/evm.js';
import { loseRequest } from '../support/rpc-server.js';
import { nextMonth, passes, track } from '../support/senders.js';

const submitted = { confirmations: 'submitted' };
const tomorrow = () => ({ notAfter: new Date(Date.now() + 86_400_000) });

async function withUnsent() {
  const bench = await evmBench();
  bench.node.rules.eth_sendRawTransaction = loseRequest;
  track(bench.sender.send({ ...bench.pay, ...tomorrow() }));
  await expect.poll(() => bench.node.count('eth_sendRawTransaction')).toBeGreaterThan(0);
  await bench.sender.close();
  bench.node.rules = {};
  return bench;
}

test('past notAfter nothing is signed, and a transfer that was mined in time is still replayed', async () => {
  const { chain, sender, pay, to } = await evmBench(submitted);
  const request = { ...pay, ...tomorrow() };
  await sender.send(request);
  await chain.mine();
  nextMonth();
  await expect(sender.send({ ...request, key: 'late' })).rejects.toMatchObject({ code: 'NOT_APPLIED' });
  await expect(sender.send({ ...request, notAfter: 'friday' })).rejects.toThrow('notAfter must be a Date');
  expect(await sender.send({ ...request, confirmations: 1 })).toMatchObject({ status: 'success' });
  expect([await chain.balance(to), await chain.pool()]).toEqual([ETHER, []]);
});

test('a transfer that is still in the pool at notAfter is cancelled', async () => {
  const { chain, sender, pay, to } = await evmBench();
  const result = sender.send({ ...pay, ...tomorrow() });
  await expect.poll(chain.pool).toHaveLength(1);
  nextMonth();
  await expect.poll(chain.pool).toMatchObject([{ value: '0x0' }]);
  await chain.mine();
  expect([(await result).status, await chain.balance(to)]).toEqual(['cancelled', 0n]);
});

test('a sender that is opened next month does not pay a forgotten payout, even while it cannot sign the cancel', async () => {
  const { chain, open, pay, to, heard } = await withUnsent();
  nextMonth();
  const locked = await open({
    account: { ...chain.account, signTransaction: () => Promise.reject(new Error('locked')) },
  });
  await passes(locked);
  await locked.close();
  expect([await chain.pool(), heard('error').length > 0]).toEqual([[], true]);

  const sender = await open();
  const next = { key: 'payout-2', to: newAddress(), value: 1n };
  await sender.send({ ...next, ...submitted });
  await expect.poll(chain.pool).toHaveLength(2);
  await chain.mine();
  expect(await sender.send({ ...pay, ...tomorrow() })).toMatchObject({ status: 'cancelled' });
  expect([await chain.balance(to), await chain.balance(next.to)]).toEqual([0n, 1n]);
});

test('one whose nonce a stranger has taken is not signed anew past notAfter', async () => {
  const { chain, open, pay, to } = await withUnsent();
  await chain.stranger({ nonce: 0 });
  await chain.mine(FINALITY + 1);
  nextMonth();
  const sender = await open();
  await sender.drain();
  await chain.mine();
  expect([await sender.status(pay.key), await chain.balance(to)]).toEqual([undefined, 0n]);
});
