import type { DynamicModule, FactoryProvider } from '@nestjs/common';
import { APP_INTERCEPTOR, ModulesContainer } from '@nestjs/core';
import type { IdempotencyOptions } from '../core/options.js';
import { IdempotencyInterceptor } from './interceptor.js';
import { membersOf } from './placement.js';

export * from '../core/index.js';
export { CurrentOperation, CurrentTransaction, Idempotent } from './decorators.js';
export { IdempotencyInterceptor };

export interface AsyncOptions<Request>
  extends Pick<DynamicModule, 'imports'>,
    Pick<FactoryProvider, 'inject'> {
  useFactory: (...injected: never[]) => IdempotencyOptions<Request> | Promise<IdempotencyOptions<Request>>;
}

const OPTIONS = Symbol('retrysafe.options');

/** Protects every controller of the application. */
export class IdempotencyModule {
  static forRoot<Request extends object>(options: IdempotencyOptions<Request>): DynamicModule {
    return IdempotencyModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<Request extends object>({
    imports,
    inject,
    useFactory,
  }: AsyncOptions<Request>): DynamicModule {
    return {
      module: IdempotencyModule,
      imports: imports ?? [],
      providers: [
        { provide: OPTIONS, inject, useFactory: useFactory as FactoryProvider['useFactory'] },
        { provide: APP_INTERCEPTOR, inject: [OPTIONS, ModulesContainer], useFactory: interceptorFor },
      ],
    };
  }
}

/** Reads each handler's options now, so that a mistake stops the start, and checks are set before any request. */
function interceptorFor(
  options: IdempotencyOptions<object>,
  modules: ModulesContainer,
): IdempotencyInterceptor {
  const interceptor = new IdempotencyInterceptor(options);
  for (const { owner, handler, isOfController } of membersOf(modules))
    if (isOfController) interceptor.routeOf(owner, handler);
  return interceptor;
}
