import type { IncomingMessage, ServerResponse } from 'node:http';
import { invalid } from '../../base/errors.js';
import { callback, openedLedger, readKnownOptions, required, wholeNumber } from '../../base/options.js';
import { BodyUnseen } from '../../frameworks/core/guard.js';
import { tapBodiesFor } from '../../frameworks/node/body-tap.js';
import { bodyOf as nodeBodyOf, type Parsed } from '../../frameworks/node/request-body.js';
import { answer, headOf as nodeHeadOf } from '../../frameworks/node/serve.js';
import { bodyOf as webBodyOf } from '../../frameworks/web/bodies.js';
import { responseOf, headOf as webHeadOf } from '../../frameworks/web/serve.js';
import type { Incoming } from '../../http/identify.js';
import type { KeySource } from '../../http/key-sources.js';
import { type HeaderList, type HttpResponse, type RequestHead, requestHeader } from '../../http/messages.js';
import { problem } from '../../http/problems.js';
import { ROUTE_OPTIONS } from '../../http/route-options.js';
import { compileRoute } from '../../http/routes.js';
import { DEFAULT_RULES, type Rules } from '../../http/rules.js';
import type { VerifyOptions } from '../../http/signatures/options.js';
import { validName } from '../../ledger/front.js';
import { decodeBody } from '../inbox/body.js';
import type { Consumer } from '../inbox/consumer.js';
import type { Handler } from '../inbox/handler.js';
import { type ConsumeOptions, createInbox, type Inbox } from '../inbox/inbox.js';
import type { Delivery } from '../inbox/message.js';
import type { InboxOptions, OrmInboxOptions } from '../inbox/options.js';
import type { ParkedMessages } from '../inbox/parked.js';
import { queueKind } from './entry.js';
import { MAX_WEBHOOK_MIB, WebhookQueue } from './queue.js';
import { sourceOf } from './source.js';

/** Credentials, which the handler has no use for, and the outbox's headers, with which a sender could change the id. */
const NOT_KEPT = /^(?::|retrysafe-|(?:proxy-)?authorization$|cookie$)/;

type EventIdSource = Exclude<KeySource, { param: string }>;

export interface IntakeOptions {
  verify: VerifyOptions;
  /** Where the event's id is, if the scheme does not say. Several are joined. */
  eventId?: EventIdSource | readonly EventIdSource[];
  /** The largest body, in mebibytes. The default, 10, is also the most. */
  maxBodyMib?: number;
  /** Hears why a request got a 5xx. By default, standard error. */
  onError?: (error: unknown) => void;
}

/** The event's id alone identifies a webhook, since providers change its body when they send it again. */
type ForWebhooks<Options> = Omit<Options, 'id' | 'comparePayloads'> & IntakeOptions;

export type WebhooksOptions<Client = unknown, Payload = unknown> = ForWebhooks<InboxOptions<Client, Payload>>;

const OWN_OPTIONS = {
  ledger: required(openedLedger),
  consumer: required(validName),
  verify: required(ROUTE_OPTIONS.verify),
  eventId: ROUTE_OPTIONS.eventId,
  maxBodyMib: wholeNumber(1, MAX_WEBHOOK_MIB),
  onError: callback<(error: unknown) => void>(),
};

/** An endpoint for one provider's webhooks, which it verifies, stores and acknowledges, and an inbox that handles them. */
export function createWebhooks<Payload = unknown, Client = unknown>(
  options: ForWebhooks<OrmInboxOptions<Client, Payload>>,
): Webhooks<Client, Payload>;
export function createWebhooks<Payload = unknown, Client = unknown>(
  options: WebhooksOptions<Client, Payload>,
): Webhooks<Client, Payload>;
export function createWebhooks(options: WebhooksOptions): Webhooks {
  return new Webhooks(options);
}

export class Webhooks<Client = unknown, Payload = unknown> {
  /** The events that the handler has failed too often. */
  readonly parked: ParkedMessages;
  readonly #inbox: Inbox<Client, Payload>;
  readonly #queue: WebhookQueue;
  readonly #rules: Rules;
  readonly #onError: (error: unknown) => void;

  /** @internal */
  constructor(options: WebhooksOptions) {
    const own = readKnownOptions('createWebhooks', Object(options), OWN_OPTIONS);
    const { verify: _verify, eventId: _eventId, maxBodyMib: _max, onError: _onError, ...forInbox } = options;
    const { consumer: kind, verify, eventId, maxBodyMib } = own;
    const route = compileRoute({ kind, verify, eventId, maxBodyMib }, DEFAULT_RULES);
    if (!route.rules.event || 'id' in forInbox || route.rules.key.some((source) => 'param' in source))
      throw invalid(
        `createWebhooks takes the event's id from "eventId", which must name a header, field or query.`,
      );

    this.#rules = { ...route.rules, anyMethod: true };
    const decode = forInbox.decode ?? (Object(options.verify).scheme === 'github' ? decodeGitHub : undefined);
    this.#inbox = createInbox({ ...forInbox, decode, comparePayloads: false }) as Inbox<Client, Payload>;
    this.#queue = new WebhookQueue(options.ledger, validName(queueKind('inbox', kind), 'consumer'));
    this.#onError = own.onError ?? warn;
    this.parked = this.#inbox.parked;
    tapBodiesFor(options.ledger, [route]);
  }

  /** For `node:http`, Express and whatever else has Node's request and response. A body parser may run before it. */
  readonly handler = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const readBody: Incoming['readBody'] = (maxBytes) => nodeBodyOf(request, request as Parsed, maxBytes);
    const reply = await this.#receive(nodeHeadOf(request), readBody, () => response.destroyed);
    // A timeout's middleware may have answered meanwhile.
    if (!response.headersSent) answer(response, reply);
  };

  /** For Hono, Next.js and whatever else has the Fetch API's. */
  readonly fetch = async (request: Request): Promise<Response> => {
    const readBody: Incoming['readBody'] = (maxBytes) => webBodyOf(request, maxBytes);
    return responseOf(await this.#receive(webHeadOf(request), readBody, () => request.signal.aborted));
  };

  /** From here on, this process handles the stored events, whichever process stored them. As `inbox.consume`. */
  consume<Own extends Payload = Payload>(
    handler: Handler<Client, Own>,
    options?: ConsumeOptions,
  ): Promise<Consumer> {
    return this.#inbox.consume(sourceOf(this.#queue), handler, options);
  }

  /** Never rejects, since `node:http` has no error handler. */
  async #receive(
    head: RequestHead,
    readBody: Incoming['readBody'],
    isSenderGone: () => boolean,
  ): Promise<HttpResponse> {
    const reply = (await this.#queue
      .receive(this.#rules, { head, readBody, headers: () => keptHeadersOf(head) })
      .catch(refusalFor)) as HttpResponse;
    const cause = reply.problem?.cause;
    if (cause !== undefined && !isSenderGone()) (async () => this.#onError(cause))().catch(() => warn(cause));
    return reply;
  }
}

/** Unless its hook is set to JSON, GitHub sends a form that has the JSON in one field. */
function decodeGitHub(body: Buffer, { headers }: Delivery): unknown {
  const isForm = headers?.['content-type']?.startsWith('application/x-www-form-urlencoded');
  const json = isForm ? new URLSearchParams(body.toString()).get('payload') : null;
  return json === null ? decodeBody(body, headers) : decodeBody(Buffer.from(json));
}

function keptHeadersOf(head: RequestHead): HeaderList {
  const names = Object.keys(head.headers).filter((name) => !NOT_KEPT.test(name));
  return names.map((name) => [name, requestHeader(head, name) ?? '']);
}

function refusalFor(cause: unknown): HttpResponse {
  const next = 'Send it again.';
  if (!(cause instanceof BodyUnseen))
    return problem('unavailable', { reason: 'The request could not be read or verified.', next, cause });
  const reason =
    'The body was read before its signature could be checked. Put the webhook ahead of whatever reads it.';
  return problem('misconfigured', { reason, next, cause: invalid(reason) });
}

function warn(error: unknown): void {
  console.error('retrysafe:', error);
}
