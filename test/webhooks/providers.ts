// Free of the test runner, so that child processes can use it.
import { createHmac } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import Stripe from 'stripe';

export const SECRET = `whsec_${Buffer.from('the secret of these tests').toString('base64')}`;
export const OTHER_SECRET = `whsec_${Buffer.from('a secret of someone else').toString('base64')}`;

const hmac = (secret, text, encoding) => createHmac('sha256', secret).update(text).digest(encoding);
const secondsOf = (at) => Math.floor(at / 1000);

const standard =
  (name) =>
  ({ id, body, secret, at }) => ({
    [`${name}-id`]: id,
    [`${name}-timestamp`]: String(secondsOf(at)),
    [`${name}-signature`]: new Webhook(secret).sign(id, new Date(at), body),
  });

/** The first three sign with the provider's own library. Neither of those opens a connection. */
const SIGNERS = {
  stripe: ({ body, secret, at }) => ({
    'stripe-signature': Stripe.webhooks.generateTestHeaderString({
      payload: body,
      secret,
      timestamp: secondsOf(at),
    }),
  }),
  standard: standard('webhook'),
  svix: standard('svix'),
  github: ({ id, body, secret }) => ({
    'x-github-delivery': id,
    'x-hub-signature-256': `sha256=${hmac(secret, body, 'hex')}`,
  }),
  shopify: ({ id, body, secret }) => ({
    'x-shopify-webhook-id': id,
    'x-shopify-hmac-sha256': hmac(secret, body, 'base64'),
  }),
};

/** A request for `send`. Its body has spacing and characters that parsing and writing it again would change. */
export function signed(
  scheme,
  id,
  { path = '/hook', secret = SECRET, at = Date.now(), headers = {}, ...fields } = {},
) {
  const body = fields.body ?? `${JSON.stringify({ id, note: 'é😀', ...fields }, null, 2)}\n`;
  return { path, body, headers: { ...SIGNERS[scheme]({ id, body, secret, at }), ...headers } };
}
