import type { FastifyPluginAsync, FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify';
import type { RequestHead } from '../../http/messages.js';
import { Guard } from '../core/guard.js';
import { handlingOf } from '../core/handling.js';
import type { IdempotencyOptions, RouteOptions } from '../core/options.js';
import type { GuardedRoute } from '../core/routes.js';
import { listOf } from '../node/headers.js';
import { bodyOf, hiddenMember, isUnread, peek } from '../node/request-body.js';
import { answerInstead, headOf, open } from '../node/serve.js';

export * from '../core/index.js';

declare module 'fastify' {
  interface FastifyContextConfig {
    /** This route's options, or `false` to leave it unprotected. */
    idempotency?: RouteOptions | false;
  }
}

const BODY = Symbol('retrysafe.body');
type RequestWithBody = FastifyRequest & { [BODY]?: { bytes: Buffer | undefined } };

/** A plugin for Fastify 5. It protects the routes of the context that registers it. */
export function idempotency(options: IdempotencyOptions<FastifyRequest>): FastifyPluginAsync {
  const guard = new Guard(options);
  const routes = new WeakMap<RouteOptions, GuardedRoute>();
  const HOOKED = Symbol('retrysafe.hooked');

  function routeOf(own: RouteOptions | undefined, url: string | undefined): GuardedRoute | undefined {
    if (own && !routes.has(own)) routes.set(own, guard.route(own, `The route ${url}`));
    return own && routes.get(own);
  }

  function protect(request: RequestWithBody, reply: FastifyReply, done: HookHandlerDoneFunction): void {
    const { config } = request.routeOptions;
    if (config.idempotency === false || request.is404) return done();
    const seen = request[BODY];
    open(guard, {
      subject: request,
      head: headFor(request),
      route: routeOf(config.idempotency, config.url),
      readBody: async (maxBytes) => (seen ? seen.bytes : bodyOf(request.raw, request, maxBytes)),
      request: request.raw,
      response: reply.raw,
      outerHeaders: () => listOf(reply.getHeaders()),
    }).then((opening) => {
      if (opening.type !== 'answer') return done();
      answerInstead(reply.raw, opening.response);
      void reply.code(opening.response.status).send();
    }, done);
  }

  const plugin: FastifyPluginAsync = async (app) => {
    app.addHook('preParsing', (request: RequestWithBody, _reply, payload, done) => {
      const { config } = request.routeOptions;
      const exempt = config.idempotency === false || request.is404 || !isUnread(payload);
      const maxBytes =
        !exempt && guard.bodyLimitFor(headFor(request), routeOf(config.idempotency || undefined, config.url));
      if (!maxBytes) return done();
      peek(payload, maxBytes).then((bytes) => {
        request[BODY] = { bytes };
        done();
      }, done);
    });
    // Last of all, so that a route's own hooks have authenticated the caller before anything is replayed.
    app.addHook('onRoute', (route) => {
      routeOf(route.config?.idempotency || undefined, route.url);
      route.config = Object.assign({ [HOOKED]: true }, route.config);
      route.preHandler = [route.preHandler ?? [], protect].flat();
    });
    // For routes that were declared before the plugin had loaded.
    app.addHook('preHandler', (request, reply, done) => {
      if (HOOKED in request.routeOptions.config) return done();
      const hooks = preHandlersOf(request);
      if (!hooks) return protect(request, reply, done);
      if (!hooks.includes(protect)) hooks.push(protect);
      done();
    });
    app.addHook('onError', (request, _reply, error, done) => {
      handlingOf(request)?.threw(error);
      done();
    });
  };
  return Object.assign(plugin, {
    [Symbol.for('skip-override')]: true,
    [Symbol.for('plugin-meta')]: { name: 'retrysafe', fastify: '>=5' },
  });
}

function headFor(request: FastifyRequest): RequestHead {
  return headOf(request.raw, request.originalUrl, request.params);
}

/** The list that Fastify is running through. It has no public way to add to a route that is already declared. */
function preHandlersOf(request: FastifyRequest): unknown[] | undefined {
  return (hiddenMember(request, 'fastify.context') as { preHandler?: unknown[] } | undefined)?.preHandler;
}
