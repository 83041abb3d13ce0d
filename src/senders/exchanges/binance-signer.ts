import { createHmac, createPrivateKey, type KeyObject, sign } from 'node:crypto';
import { invalid } from '../../base/errors.js';

/** Reads the `secret` option, and gives a function that signs queries as Binance asks for that kind of secret. */
export function signerFor(secret: unknown): (query: string) => string {
  if (typeof secret === 'string' && secret && !secret.includes('-----BEGIN')) {
    return (query) => createHmac('sha256', secret).update(query).digest('hex');
  }
  const key = readPrivateKey(secret);
  const algorithm = key.asymmetricKeyType === 'rsa' ? 'sha256' : null;
  return (query) => sign(algorithm, Buffer.from(query), key).toString('base64');
}

function readPrivateKey(secret: unknown): KeyObject {
  const message = 'secret must be an HMAC secret, or an Ed25519 or RSA private key with no passphrase.';
  let key: KeyObject;
  try {
    key = typeof secret === 'string' ? createPrivateKey(secret) : (Object(secret) as KeyObject);
  } catch (cause) {
    throw invalid(message, { cause });
  }
  if (key.type === 'private' && ['ed25519', 'rsa'].includes(key.asymmetricKeyType ?? '')) return key;
  throw invalid(message);
}
