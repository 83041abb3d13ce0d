// What senders have stored is found and compared by these values. If one changes, change the code back.
import { createKeyPairSignerFromPrivateKeyBytes } from '@solana/kit';
import { privateKeyToAccount } from 'viem/accounts';
import { expect, test } from 'vitest';
import { hyperliquid } from '../../src/senders/exchanges/hyperliquid.js';
import { binanceSpot, createExchangeSender } from '../../src/senders/exchanges/index.js';
import { freePort } from '../support/api.js';
import { ETHER, evmBench } from '../support/evm.js';
import { senderBench } from '../support/senders.js';
import { SOL, solanaBench } from '../support/solana.js';

const account = privateKeyToAccount(`0x${'01'.repeat(32)}`);

async function stored({ store, ledger }, kind: string) {
  const [{ id, fingerprint }] = (await store.list({ kind, limit: 1 })).records;
  const { scope, key, saved } = await ledger.get(id);
  return { id, scope, key, fingerprint, saved };
}

test('an EVM record and its nonce', async () => {
  const bench = await evmBench({ account });
  await bench.chain.fund(account.address, ETHER);
  await bench.sender.send({
    key: 'payout-1',
    to: `0x${'AB'.repeat(20)}`,
    value: 5,
    confirmations: 'submitted',
  });
  expect([await stored(bench, 'evm'), await stored(bench, 'nonce')]).toMatchInlineSnapshot(`
    [
      {
        "fingerprint": "J8HCWxp9JUbyvlL4NfOubo",
        "id": "bbc1664b-4c47-85f6-84dd-b31ccecc7de2",
        "key": "payout-1",
        "saved": {
          "account": "eip155:31337:0x1a642f0e3c3af545e7acbd38b07251b3990914f1",
          "intent": {
            "data": "0x",
            "to": "0xabababababababababababababababababababab",
            "value": "5",
          },
          "signed": [
            {
              "bytes": "0x02f86c827a6980843b9aca0084b2d05e0082520894abababababababababababababababababababab0580c001a0a937ac1ab3aad15f9b3f09a44be3de2854c4050182ca8f8f4b1806bc74dd2e7fa00b6157885bbc08db697d39bf9454aca4a6c127a3969748b80b9f59235c0c92ac",
              "gas": "21000",
              "hash": "0xf3b0310a60206497c805202b125b5ca11a2a99299d66a7d40f273d7e3af3c381",
              "height": 0,
              "maxFeePerGas": "3000000000",
              "maxPriorityFeePerGas": "1000000000",
              "nonce": 0,
            },
          ],
        },
        "scope": "",
      },
      {
        "fingerprint": "wI219ob6dm5e7-A4yO9bfE",
        "id": "09273e32-1802-8065-bb64-b2906d228135",
        "key": "0",
        "saved": {
          "holder": "bbc1664b-4c47-85f6-84dd-b31ccecc7de2",
        },
        "scope": "eip155:31337:0x1a642f0e3c3af545e7acbd38b07251b3990914f1",
      },
    ]
  `);
});

test('a Solana record', async () => {
  const signer = await createKeyPairSignerFromPrivateKeyBytes(new Uint8Array(32).fill(1));
  const bench = await solanaBench({ signer });
  bench.node.rules.getGenesisHash = () => '4'.repeat(44);
  bench.cluster.svm.airdrop(signer.address, 2n * SOL);
  await bench.sender.send({ key: 'payout-1', to: signer.address, lamports: SOL, commitment: 'submitted' });
  const record = await stored(bench, 'solana');
  record.saved.signed = record.saved.signed.map(Object.keys);
  expect(record).toMatchInlineSnapshot(`
    {
      "fingerprint": "cxeghpTjK6FifodY4am7Ys",
      "id": "819c613b-f30e-86d0-b3b7-b1797ac57e75",
      "key": "payout-1",
      "saved": {
        "account": "solana:44444444444444444444444444444444:AKnL4NNf3DGWZJS6cPknBuEGnVsV4A4m5tgebLHaRSZ9",
        "intent": {
          "instructions": [
            {
              "accounts": [
                {
                  "address": "AKnL4NNf3DGWZJS6cPknBuEGnVsV4A4m5tgebLHaRSZ9",
                  "role": 3,
                },
                {
                  "address": "AKnL4NNf3DGWZJS6cPknBuEGnVsV4A4m5tgebLHaRSZ9",
                  "role": 1,
                },
              ],
              "data": "AgAAAADKmjsAAAAA",
              "programAddress": "11111111111111111111111111111111",
            },
          ],
        },
        "signed": [
          [
            "hash",
            "bytes",
            "slot",
            "lastValidBlockHeight",
          ],
        ],
      },
      "scope": "",
    }
  `);
});

test("each exchange's accounts, fingerprints and client order ids", async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const found = [];
  for (const [real, order] of [
    [
      binanceSpot({ url, apiKey: 'key', secret: 'secret' }),
      { symbol: 'BTCUSDT', side: 'BUY', type: 'MARKET', quantity: '1.50' },
    ],
    [hyperliquid({ url, wallet: account }), { asset: 0, side: 'buy', price: '100', size: '1.50' }],
  ]) {
    const bench = await senderBench(createExchangeSender, {
      venue: { ...real, send: async () => ({ outcome: 'applied' }) },
    });
    await (await bench.open()).send({ key: 'hedge-1', order });
    const { fingerprint, saved } = await stored(bench, real.name);
    found.push([saved.account, fingerprint, saved.signed[0].hash]);
  }
  expect(found).toMatchInlineSnapshot(`
    [
      [
        "binance:LHDhK3oGRvkiefQnx7OOcz",
        "QFR1NTYXHvopkaRoPk0hqD",
        "b31184c2-f444-84dc-9d8e-f42106f6e54f",
      ],
      [
        "hyperliquid:mainnet:0x1a642f0e3c3af545e7acbd38b07251b3990914f1",
        "A35f_3aQN3hv-qQXOG4UNT",
        "0x73f798547eae86d59059d5a096d21b8c",
      ],
    ]
  `);
});
