import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { RESPONSE_PASSTHROUGH_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { type Observable, of, tap } from 'rxjs';
import { Guard } from '../core/guard.js';
import type { IdempotencyOptions, RouteOptions } from '../core/options.js';
import type { GuardedRoute } from '../core/routes.js';
import { tapBodiesFor } from '../node/body-tap.js';
import { listOf } from '../node/headers.js';
import { bodyOf, type Parsed } from '../node/request-body.js';
import { answerInstead, headOf, open } from '../node/serve.js';

/** The metadata that `@Idempotent()` sets. */
export const ROUTE_OPTIONS = 'retrysafe:route';

/** Express extends Node's objects, and Fastify holds them as `raw`. */
type PlatformRequest = IncomingMessage &
  Parsed & { raw?: IncomingMessage; originalUrl: string; params: unknown };
type PlatformResponse = ServerResponse & { raw?: ServerResponse; send(): void };

/** How Nest names the parameters that `@Res()` and `@Next()` fill. */
const RESPONSE_PARAMETER = /^[12]:/;

/** Runs after the guards, on either platform. `IdempotencyModule` sets one up for the whole application. */
export class IdempotencyInterceptor<Request extends object = object> implements NestInterceptor {
  readonly #guard: Guard<Request>;
  readonly #routes = new WeakMap<RouteOptions, GuardedRoute>();

  constructor(options: IdempotencyOptions<Request>) {
    this.#guard = new Guard(options);
    tapBodiesFor(this.#guard.ledger, this.#guard.routes);
  }

  /**
   * The options that decorate a handler or its controller. Throws if they are not valid.
   * @internal
   */
  routeOf(controller: { name: string }, handler: { name: string }): GuardedRoute | false | undefined {
    const own: RouteOptions | false | undefined =
      Reflect.getMetadata(ROUTE_OPTIONS, handler) ?? Reflect.getMetadata(ROUTE_OPTIONS, controller);
    if (own && !this.#routes.has(own)) {
      const route = this.#guard.route(own, `${controller.name}.${handler.name}`);
      this.#routes.set(own, route);
      tapBodiesFor(this.#guard.ledger, [route]);
    }
    return own && this.#routes.get(own);
  }

  async intercept(context: ExecutionContext, next: CallHandler): Promise<Observable<unknown>> {
    const route = context.getType() === 'http' && this.routeOf(context.getClass(), context.getHandler());
    if (route === false) return next.handle();
    const [subject, reply] = context.getArgs<[PlatformRequest & Request, PlatformResponse]>();
    const [request, response] = [subject.raw ?? subject, reply.raw ?? reply];
    const opening = await open(this.#guard, {
      subject,
      head: headOf(request, subject.originalUrl, subject.params),
      route,
      readBody: (maxBytes) => bodyOf(request, subject, maxBytes),
      request,
      response,
      outerHeaders: () => listOf(reply.getHeaders() as OutgoingHttpHeaders),
    });
    if (opening.type === 'pass') return next.handle();
    if (opening.type === 'run')
      return next.handle().pipe(tap({ error: (error) => opening.handling.threw(error) }));
    answerInstead(response, opening.response);
    if (answersByItself(context)) reply.send();
    return of(undefined);
  }
}

/** Nest sends nothing for a handler that takes the response, unless it says `passthrough`. */
function answersByItself(context: ExecutionContext): boolean {
  const metadata = (key: string): unknown =>
    Reflect.getMetadata(key, context.getClass(), context.getHandler().name);
  const parameters = Object.keys(metadata(ROUTE_ARGS_METADATA) ?? {});
  return parameters.some((name) => RESPONSE_PARAMETER.test(name)) && !metadata(RESPONSE_PASSTHROUGH_METADATA);
}
