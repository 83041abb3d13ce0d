import { secp256k1 } from '@noble/curves/secp256k1';
import { keccak_256 } from '@noble/hashes/sha3';
import { privateKeyToAddress } from 'viem/accounts';
import { expect, onTestFinished, test, vi } from 'vitest';
import { AccountKey } from './account-key.js';

const [OURS, OTHER] = ['11'.repeat(32), '22'.repeat(32)];

function sign(number, secret = OURS) {
  const digest = keccak_256(Uint8Array.of(number));
  return { digest, signature: secp256k1.sign(digest, secret) };
}

function changed({ digest, signature }, change) {
  const { r, s, recovery } = { ...signature, ...change };
  return { digest, signature: new secp256k1.Signature(r, s, recovery) };
}

async function knownKey() {
  const key = new AccountKey(privateKeyToAddress(`0x${OURS}`).toLowerCase());
  await key.assertSigned(sign(255));
  return key;
}

test.for([1, 2, 16])('%i good signatures pass with no recovery', async (length) => {
  const key = await knownKey();
  const recover = vi.spyOn(secp256k1.Signature.prototype, 'recoverPublicKey');
  onTestFinished(() => recover.mockRestore());
  await Promise.all(Array.from({ length }, (_, number) => key.assertSigned(sign(number))));
  expect(recover).not.toHaveBeenCalled();
});

const flipped = (signed) => changed(signed, { recovery: 1 - signed.signature.recovery });

test.for([
  ['another key', sign(9, OTHER)],
  ['the other parity', flipped(sign(9))],
  ['another digest', { ...sign(9), digest: sign(8).digest }],
  ['another s', changed(sign(9), { s: 7n })],
  ['an r that is not on the curve', changed(sign(9), { r: 5n })],
])('a signature with %s is refused wherever it is, and its neighbours pass', async ([, wrong]) => {
  const key = await knownKey();
  await expect(key.assertSigned(wrong)).rejects.toThrow();
  for (const at of [0, 1, 2]) {
    const burst = [sign(1), sign(2)].toSpliced(at, 0, wrong);
    const results = await Promise.allSettled(burst.map((signed) => key.assertSigned(signed)));
    expect(results.map(({ status }) => status === 'rejected')).toEqual(burst.map((each) => each === wrong));
  }
});

test('two wrong signatures whose errors cancel out are both refused', async () => {
  const key = await knownKey();
  const good = sign(1);
  const shifted = (by) => {
    const digest = BigInt(`0x${Buffer.from(good.digest).toString('hex')}`) + by;
    return { ...good, digest: Buffer.from(digest.toString(16).padStart(64, '0'), 'hex') };
  };
  const results = await Promise.allSettled([1n, -1n].map((by) => key.assertSigned(shifted(by))));
  expect(results.map(({ status }) => status)).toEqual(['rejected', 'rejected']);
});
