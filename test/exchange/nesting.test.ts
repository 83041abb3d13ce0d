import { expect, test } from 'vitest';
import { NotAppliedError } from '../../src/index.js';
import { createExchangeSender } from '../../src/senders/exchanges/index.js';
import { chargesAround, senderBench } from '../support/senders.js';

const venue = {
  name: 'venue',
  account: () => 'main',
  clientOrderId: (id) => id,
  sign: () => 'bytes',
  send: async () => ({ outcome: 'unknown' }),
  find: async () => undefined,
};
const buy = { key: 'hedge-1', order: { size: 1 } };
const ONE_CHARGE = { inner: 'not-applied', outer: 'unknown', charges: 1 };

function refuse(): never {
  throw new NotAppliedError('The venue says no.');
}

test.each([
  ['the venue refuses', { send: async () => ({ outcome: 'not-applied' }) }],
  ['the signer refuses', { sign: refuse }],
  ['`normalize` refuses', { normalize: refuse }],
])('an order that %s does not free the key of the effect around it', async (_, own) => {
  const sender = await (await senderBench(createExchangeSender, { venue: { ...venue, ...own } })).open();
  expect(await chargesAround(() => sender.send(buy))).toEqual(ONE_CHARGE);
});

test("nor does a venue's refusal in `reconcile`", async () => {
  const { open } = await senderBench(createExchangeSender, { venue });
  await (await open()).send({ ...buy, timeout: 20 }).catch(() => {});
  const sender = await open({ venue: { ...venue, account: refuse } });
  expect(await chargesAround(() => sender.reconcile())).toEqual(ONE_CHARGE);
});
