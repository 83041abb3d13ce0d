/** Refuses the start of an application in which `@Idempotent()` stands where it would protect nothing. */
import { type CanActivate, Inject, type OnModuleInit, RequestMethod, type Type } from '@nestjs/common';
import { INTERCEPTORS_METADATA, METHOD_METADATA } from '@nestjs/common/constants.js';
import { ApplicationConfig, MetadataScanner, ModulesContainer } from '@nestjs/core';
import { invalid } from '../../base/errors.js';
import { DEFAULT_RULES, isExempt } from '../../http/rules.js';
import type { RouteOptions } from '../core/options.js';
import { IdempotencyInterceptor, ROUTE_OPTIONS } from './interceptor.js';

/** What `@MessagePattern()`, `@EventPattern()` and `@GrpcMethod()` set. */
const PATTERN_METADATA = 'microservices:pattern';
const NOT_HTTP =
  "it protects only a controller's HTTP routes. For a message, use createInbox from retrysafe/inbox. For any other call, use ledger.run or ledger.transaction";

type RouteMethod = (...args: never[]) => unknown;

interface PlacedMethod {
  owner: Type;
  handler: RouteMethod;
  isOfController: boolean;
}

/** Every method of the application's controllers and providers. */
export function* membersOf(modules: ModulesContainer): Generator<PlacedMethod> {
  const scanner = new MetadataScanner();
  for (const { controllers, providers } of modules.values()) {
    for (const wrappers of [controllers, providers]) {
      for (const { metatype: owner } of wrappers.values()) {
        if (!owner?.prototype) continue;
        for (const name of scanner.getAllMethodNames(owner.prototype))
          yield {
            owner: owner as Type,
            handler: owner.prototype[name],
            isOfController: wrappers === controllers,
          };
      }
    }
  }
}

/**
 * The decorator adds this as a guard, which lets everything through. That makes Nest create it and call its hook, even
 * in an application that has set nothing else of ours up.
 */
export class PlacementCheck implements CanActivate, OnModuleInit {
  /** Each module that uses the decorator has an instance, and one look at the application is enough. */
  static readonly #checked = new WeakSet<ModulesContainer>();
  readonly #modules: ModulesContainer;
  readonly #config: ApplicationConfig;

  constructor(modules: ModulesContainer, config: ApplicationConfig) {
    this.#modules = modules;
    this.#config = config;
  }

  canActivate(): boolean {
    return true;
  }

  onModuleInit(): void {
    if (PlacementCheck.#checked.has(this.#modules)) return;
    for (const member of membersOf(this.#modules)) {
      const fault = faultOf(member, this.#config.getGlobalInterceptors());
      if (fault)
        throw invalid(`@Idempotent() cannot protect ${member.owner.name}.${member.handler.name}: ${fault}.`);
    }
    PlacementCheck.#checked.add(this.#modules);
  }
}
[ModulesContainer, ApplicationConfig].forEach((token, at) => Inject(token)(PlacementCheck, undefined, at));

function faultOf(
  { owner, handler, isOfController }: PlacedMethod,
  globalInterceptors: unknown[],
): string | undefined {
  const own: RouteOptions | false | undefined = Reflect.getMetadata(ROUTE_OPTIONS, handler);
  if (!(own ?? Reflect.getMetadata(ROUTE_OPTIONS, owner))) return undefined;
  if (!isOfController || Reflect.hasMetadata(PATTERN_METADATA, handler)) return NOT_HTTP;

  // On a whole controller, the decorator is meant for its writes, and not for its reads or its other methods.
  const method = RequestMethod[Reflect.getMetadata(METHOD_METADATA, handler)];
  if (method === undefined) return own ? NOT_HTTP : undefined;
  if (own && !own.method && isExempt(DEFAULT_RULES, method))
    return `a ${method} is taken to change nothing. If this one does, give the decorator { method: '${method}' }`;

  const local = [handler, owner].flatMap(
    (target) => Reflect.getMetadata(INTERCEPTORS_METADATA, target) ?? [],
  );
  const isOurs = (each: unknown): boolean =>
    (Object(each).prototype ?? each) instanceof IdempotencyInterceptor;
  if ([...globalInterceptors, ...local].some(isOurs)) return undefined;
  return 'no interceptor reads its options. Import IdempotencyModule.forRoot(), or use an IdempotencyInterceptor';
}
