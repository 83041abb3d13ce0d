export type { VerifyOptions } from '../../http/signatures/options.js';
export type { HmacFormat } from '../../http/signatures/schemes.js';
export type { WebhookEvent } from './events.js';
export { createWebhooks, type IntakeOptions, type Webhooks, type WebhooksOptions } from './webhooks.js';
