import { createHmac, createPrivateKey, type KeyObject, sign } from 'node:crypto';
import { invalid } from '../base/errors.js';

/** Signs queries in the way that Binance asks for this kind of secret. */
export function signerFor(secret: string | KeyObject): (query: string) => string {
  if (!secret) throw invalid('binanceSpot needs a secret.');
  if (typeof secret === 'string' && !secret.includes('-----BEGIN')) {
    return (query) => createHmac('sha256', secret).update(query).digest('hex');
  }
  const key = readPrivateKey(secret);
  const algorithm = key.asymmetricKeyType === 'rsa' ? 'sha256' : null;
  return (query) => sign(algorithm, Buffer.from(query), key).toString('base64');
}

function readPrivateKey(secret: string | KeyObject): KeyObject {
  const message = 'secret must be an HMAC secret, or an Ed25519 or RSA private key with no passphrase.';
  let key: KeyObject;
  try {
    key = typeof secret === 'string' ? createPrivateKey(secret) : secret;
  } catch (cause) {
    throw invalid(message, { cause });
  }
  if (key.type === 'private' && ['ed25519', 'rsa'].includes(key.asymmetricKeyType ?? '')) return key;
  throw invalid(message);
}
