import { expect, test } from 'vitest';
import { ethersProvider } from '../../src/rpc/ethers.js';
import { createRpcClient } from '../../src/rpc/index.js';
import { freePort } from '../support/api.js';
import { chargesAround } from '../support/senders.js';

test.each([
  ['a read', (client) => client.call('eth_blockNumber')],
  ['a filter', (client) => client.call('eth_newBlockFilter')],
  ['a write', (client) => client.call('pay')],
  ['signed bytes', (client) => client.call('eth_sendRawTransaction', ['0x00'])],
  ['a batch', async (client) => Promise.reject((await client.batch([{ method: 'eth_chainId' }]))[0].reason)],
  [
    'a read through ethers',
    (client) => ethersProvider(client, 1, { staticNetwork: true }).send('eth_chainId', []),
  ],
])('%s that was not applied does not free the key of the effect around it', async (_, call) => {
  const client = createRpcClient({ urls: [`http://127.0.0.1:${await freePort()}`], attempts: 1 });
  expect(await chargesAround(() => call(client))).toEqual({
    inner: 'not-applied',
    outer: 'unknown',
    charges: 1,
  });
});
