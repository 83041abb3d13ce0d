/** How endpoints relate: which GET shows a write's effects, and which POST makes the resource that it acts on. */
import { type Api, type ApiEndpoint, PATH_PARAMETER } from './document/endpoint.js';

/** An endpoint, with its path spelled in the parameter names of the write that it serves. */
export interface RelatedEndpoint {
  endpoint: ApiEndpoint;
  path: string;
}

/** A path with the names of its parameters left out. */
export const patternOf = (path: string): string => path.replace(PATH_PARAMETER, '{}').replace(/\/$/, '');

export class Routes {
  readonly #byPattern: Map<string, ApiEndpoint>;

  constructor({ endpoints }: Pick<Api, 'endpoints'>) {
    this.#byPattern = new Map(endpoints.map((each) => [`${each.method} ${patternOf(each.path)}`, each]));
  }

  /** The GET of the same path, and that of the resource or collection above it. */
  readersOf({ path }: ApiEndpoint): RelatedEndpoint[] {
    const own = this.#find('GET', path);
    const ancestors = [...path.matchAll(/(?<=[^/])(?:\/(?=.)|:)/g)].map(({ index }) => path.slice(0, index));
    const above = ancestors.map((ancestor) => this.#find('GET', ancestor)).findLast(Boolean);
    // The GET above a collection may be only an index page, which shows no effects.
    const showsEffects = above && (!own || path.endsWith('}') || above.path.endsWith('}'));
    return [own, showsEffects ? above : undefined].filter((reader) => reader !== undefined);
  }

  /** `GET /orders/{id}`, for `POST /orders`. */
  itemReaderOf({ method, path }: ApiEndpoint): RelatedEndpoint | undefined {
    return method === 'POST' ? this.#find('GET', `${path.replace(/\/$/, '')}/{created}`) : undefined;
  }

  /** `POST /orders`, for the `id` of `/orders/{id}/cancel`. */
  creatorOf({ path }: ApiEndpoint, parameter: string): RelatedEndpoint | undefined {
    const at = path.indexOf(`/{${parameter}}`);
    return at > 0 ? this.#find('POST', path.slice(0, at)) : undefined;
  }

  #find(method: string, path: string): RelatedEndpoint | undefined {
    const endpoint = this.#byPattern.get(`${method} ${patternOf(path)}`);
    if (!endpoint) return undefined;
    return { endpoint, path: path.replace(/\/$/, '') + (endpoint.path.endsWith('/') ? '/' : '') };
  }
}
