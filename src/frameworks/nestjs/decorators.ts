import {
  applyDecorators,
  createParamDecorator,
  type ExecutionContext,
  SetMetadata,
  UseGuards,
} from '@nestjs/common';
import { clientOf, operationOf } from '../core/handling.js';
import type { RouteOptions } from '../core/options.js';
import { ROUTE_OPTIONS } from './interceptor.js';
import { PlacementCheck } from './placement.js';

/** Options for a handler or a whole controller, or `false` to leave it unprotected. */
export function Idempotent(options: RouteOptions | false = {}): MethodDecorator & ClassDecorator {
  return applyDecorators(SetMetadata(ROUTE_OPTIONS, options), UseGuards(PlacementCheck));
}

/** Gives a parameter the request's `RequestOperation`, or undefined if it has no key. */
export const CurrentOperation: () => ParameterDecorator = createParamDecorator(
  (_data: unknown, context: ExecutionContext) => operationOf(context.switchToHttp().getRequest()),
);

/** Gives a parameter the transaction of a transactional route. */
export const CurrentTransaction: () => ParameterDecorator = createParamDecorator(
  (_data: unknown, context: ExecutionContext) => clientOf(context.switchToHttp().getRequest()),
);
