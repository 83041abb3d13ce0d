/** How each provider signs its webhooks. Every preset is an HMAC, described in the terms that users have for their own. */
import type { KeySource } from '../key-sources.js';

export interface HmacFormat {
  /** The header that holds the signature. */
  header: string;
  /** Default `sha256`. */
  algorithm?: 'sha1' | 'sha256' | 'sha512';
  /** Of the signature. Default `hex`. */
  encoding?: 'hex' | 'base64';
  /** What stands before a signature, such as `sha256=`. */
  prefix?: string;
  /** What stands between the header's items, if it may have several. */
  separator?: string;
  /** The header that holds the time of signing. */
  timestampHeader?: string;
  /** What stands before that time, if it is an item of the signature's header instead. */
  timestampPrefix?: string;
  /** The text that is signed, with `{body}`, `{timestamp}` or `{Any-Header}` in it. Default `{body}`. */
  signs?: string;
}

export interface Scheme extends HmacFormat {
  eventId?: KeySource[];
  /** The secret is `whsec_` and then the key in base64. Other schemes take the secret's own bytes. */
  hasEncodedSecret?: boolean;
}

/** Svix, which the standard comes from, sends the same headers under its own name. */
function standardWebhooks(name: string): Scheme {
  return {
    header: `${name}-signature`,
    encoding: 'base64',
    prefix: 'v1,',
    separator: ' ',
    timestampHeader: `${name}-timestamp`,
    signs: `{${name}-id}.{timestamp}.{body}`,
    eventId: [{ header: `${name}-id` }],
    hasEncodedSecret: true,
  };
}

export const PRESETS = {
  standard: standardWebhooks('webhook'),
  svix: standardWebhooks('svix'),
  stripe: {
    header: 'Stripe-Signature',
    prefix: 'v1=',
    separator: ',',
    timestampPrefix: 't=',
    signs: '{timestamp}.{body}',
    eventId: [{ field: 'id' }],
  },
  github: { header: 'X-Hub-Signature-256', prefix: 'sha256=', eventId: [{ header: 'X-GitHub-Delivery' }] },
  // Shopify's event id is shared by the webhooks of several subscriptions, each of which is to be handled.
  shopify: {
    header: 'X-Shopify-Hmac-Sha256',
    encoding: 'base64',
    eventId: [{ header: 'X-Shopify-Webhook-Id' }],
  },
} satisfies Record<string, Scheme>;
