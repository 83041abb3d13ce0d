/**
 * Express shows a throw only to error handlers, and the first of those may answer it with anything: a 200, or the status
 * and headers of another service. It has no hook ahead of them, so we wrap each one in the app's list of layers.
 */
import type { IncomingMessage } from 'node:http';
import { handlingOf } from '../core/handling.js';

type ErrorHandler = (
  error: unknown,
  request: object,
  response: unknown,
  next: (error: unknown) => void,
) => unknown;

/** A router or a route. */
interface Layers {
  stack?: { handle: ErrorHandler & Layers; route?: Layers }[];
}

interface App {
  use(handler: ErrorHandler): App;
  parent?: App;
  /** Express 4 has the first, and throws if asked for the second. */
  _router?: Layers;
  router?: Layers;
}

const watched = new WeakSet<App | Layers>();

/** Has the request's handling hear of any error that Express catches from now on. */
export function watchForThrows(request: IncomingMessage & { route?: Layers; app?: App }): void {
  let { route } = request;
  // Entering a route is the only sign that the request has reached a mounted app, or a route that was added late.
  const watch = (): void => {
    watchApp(request.app);
    wrapErrorHandlers(route);
  };
  watch();
  Object.defineProperty(request, 'route', {
    configurable: true,
    enumerable: true,
    get: () => route,
    set(entered: Layers) {
      route = entered;
      watch();
    },
  });
}

function watchApp(app: App | undefined): void {
  if (!app || watched.has(app)) return;
  watched.add(app);
  // For the errors that no handler takes. Express's last resort answers with their own status and headers.
  app.use((error, _request, _response, next) => next(error));
  wrapErrorHandlers(app._router ?? app.router);
  watchApp(app.parent);
}

function wrapErrorHandlers(layers: Layers | undefined): void {
  if (!layers?.stack || watched.has(layers)) return;
  watched.add(layers);
  for (const layer of layers.stack) {
    const { handle } = layer;
    wrapErrorHandlers(layer.route ?? handle);
    // Express tells an error handler by its four parameters.
    if (handle.length !== 4) continue;
    layer.handle = (error, request, response, next) => {
      handlingOf(request)?.threw(error);
      return handle(error, request, response, next);
    };
  }
}
