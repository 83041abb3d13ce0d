/** Builds the requests of probes from an endpoint's description. */
import { type ApiEndpoint, type KeyLocation, PATH_PARAMETER } from '../document/endpoint.js';
import { nodeOf } from '../document/files.js';
import type { DeclaredKey } from '../keys.js';
import { asText, encodeBody, fieldsOf } from './encode.js';
import { sample } from './sample.js';
import type { ProbeSettings, User } from './settings.js';
import { uniqueValue } from './unique.js';
import type { WireRequest } from './wire.js';

/** Headers that are never taken from a document's parameters, since they would change how the request is sent or judged. */
const NOT_FROM_DOCUMENT =
  /^(?:host|connection|transfer-encoding|content-\w+|expect|upgrade|authorization|if-[\w-]+)$/i;
const PAGE_SIZE = /^(?:limit|per_?page|page[_[]?size\]?|max_?results)$/i;
const NO_BODY = Buffer.alloc(0);

export type PathValues = Record<string, string>;

/** One intent. Sending it again is a retry. */
export interface ProbeWrite {
  values: PathValues;
  body: unknown;
  key?: KeyLocation & { value: string | number };
  user: User;
  firstSentAt: Date;
  /** Sends the same JSON in other bytes. */
  respaced?: boolean;
}

/** The same write under a key that no earlier request has used, if the endpoint takes one. */
export function withNewKey(write: ProbeWrite, key: DeclaredKey | undefined): ProbeWrite {
  return { ...write, key: key && { in: key.in, name: key.name, value: uniqueValue(key.schema) } };
}

export class Requests {
  readonly #settings: ProbeSettings;
  /** A sampled date or UUID must not change between a request and its repeat. */
  readonly #samples = new Map<object, unknown>();

  constructor(settings: ProbeSettings) {
    this.#settings = settings;
  }

  write(endpoint: ApiEndpoint, path: string, write: ProbeWrite): WireRequest {
    const { key } = write;
    const { headers, query } = this.#parameters(endpoint, write.user);
    if (key?.in === 'query') query.set(key.name, String(key.value));
    if (key?.in === 'header') headers[key.name.toLowerCase()] = String(key.value);
    // OASIS Repeatable Requests refuses an id that comes without this.
    if (headers['repeatability-request-id'])
      headers['repeatability-first-sent'] = write.firstSentAt.toUTCString();
    const body = key?.in === 'body' ? withMember(write.body, key.name, key.value) : write.body;
    const encoded = body === undefined ? undefined : encodeBody(body, endpoint.body);
    if (encoded) headers['content-type'] ??= encoded.type;
    const text = write.respaced && encoded?.type.includes('json') ? `${encoded.text} ` : encoded?.text;
    const target = this.#target(path, write.values, query);
    return { ...target, method: endpoint.method, headers, body: Buffer.from(text ?? '') };
  }

  read(endpoint: ApiEndpoint | undefined, path: string, values: PathValues, user: User): WireRequest {
    const { headers, query } = this.#parameters(endpoint, user);
    // Ask for the largest page, since effects cannot be counted once the page is full.
    const size = endpoint?.parameters.find((each) => each.in === 'query' && PAGE_SIZE.test(each.name));
    if (size && !Object.hasOwn(this.#settings.query, size.name)) {
      query.set(size.name, String(size.schema.number('maximum') ?? 100));
    }
    headers['cache-control'] = 'no-cache';
    return { ...this.#target(path, values, query), method: 'GET', headers, body: NO_BODY };
  }

  /** Credentials go to the API's own origin only. */
  readUrl({ origin, pathname, search }: URL, user: User): WireRequest {
    const headers = origin === this.#settings.url.origin ? this.#parameters(undefined, user).headers : {};
    return { origin, url: pathname + search, method: 'GET', headers, body: NO_BODY };
  }

  #parameters(
    endpoint: ApiEndpoint | undefined,
    user: User,
  ): { headers: Record<string, string>; query: URLSearchParams } {
    const headers: Record<string, string> = {
      accept: 'application/json, */*;q=0.5',
      'user-agent': 'retrysafe-audit',
    };
    const query = new URLSearchParams();
    for (const parameter of endpoint?.parameters.filter(({ required }) => required) ?? []) {
      const { name, example, schema } = parameter;
      if (!this.#samples.has(parameter)) this.#samples.set(parameter, example ?? sample(schema, name));
      const value = this.#samples.get(parameter);
      if (parameter.in === 'query') for (const field of fieldsOf(value, name)) query.append(...field);
      if (parameter.in === 'header' && !NOT_FROM_DOCUMENT.test(name))
        headers[name.toLowerCase()] = asText(value);
    }
    for (const field of Object.entries(this.#settings.query)) query.set(...field);
    return { headers: { ...headers, ...this.#settings.users[user] }, query };
  }

  #target(template: string, values: PathValues, query: URLSearchParams): Pick<WireRequest, 'origin' | 'url'> {
    const { origin, pathname } = this.#settings.url;
    const path = template
      .replace(/#.*/s, '')
      .replace(PATH_PARAMETER, (whole, name: string) => encodeURIComponent(values[name] ?? whole))
      .replace(/[^!-~]+/g, encodeURIComponent);
    const search = query.size === 0 ? '' : `${path.includes('?') ? '&' : '?'}${String(query)}`;
    return { origin, url: pathname.replace(/\/+$/, '') + path + search };
  }
}

function withMember(body: unknown, dottedPath: string, value: unknown): unknown {
  const [name = '', ...rest] = dottedPath.split('.');
  const node = nodeOf(body);
  return { ...node, [name]: rest.length === 0 ? value : withMember(node[name], rest.join('.'), value) };
}
