/** An API's endpoints, in the one form that every kind of document is read into, and how their names are read. */
import type { JsonSchema } from './schema.js';

export interface Api {
  title: string;
  /** Includes the reads, which the probes use to count effects. */
  endpoints: ApiEndpoint[];
  /** The path that the document puts before each endpoint's, or ''. */
  basePath: string;
  /** Its general description, which may state the window or the scope. */
  description: string;
  /** Every description in its main file that speaks of idempotency, wherever it stands. */
  idempotencyTexts: () => string[];
  /** What had to be left out. It grows as schemas are read. */
  warnings: ReadonlySet<string>;
}

export interface ApiEndpoint {
  method: string;
  /** With `{name}` for each path parameter. */
  path: string;
  operationId: string;
  summary: string;
  description: string;
  parameters: Parameter[];
  body: RequestBody | undefined;
  responses: DeclaredResponse[];
  /** From `x-retrysafe-key`. */
  key: KeyLocation | undefined;
  /** From `x-retrysafe-count`: the path of a GET that shows the effects. */
  count: string | undefined;
}

export interface Parameter {
  in: string;
  name: string;
  description: string;
  required: boolean;
  deprecated: boolean;
  schema: JsonSchema;
  example: unknown;
}

export interface RequestBody {
  mediaType: string;
  schema: JsonSchema;
  example: unknown;
}

export interface DeclaredResponse {
  status: string;
  description: string;
  headers: Parameter[];
}

export interface KeyLocation {
  in: 'header' | 'query' | 'body';
  /** In a body, a dotted path. */
  name: string;
}

export const PATH_PARAMETER = /\{([^{}]+)\}/g;

export function nameOf({ method, path }: Pick<ApiEndpoint, 'method' | 'path'>): string {
  return `${method} ${path}`;
}

/** `PayPal-Request-Id`, `clientToken` and `/gift-cards` as lower-case words with single spaces between. */
export function wordsOf(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, '$1 $2')
    .replace(/[^a-z\d]+/gi, ' ')
    .trim()
    .toLowerCase();
}

const SENT_AT =
  /^(?:timestamp|ts|(?:sent|requested|submitted|created|issued) at|(?:client|request) time(?:stamp)?)$/;

/** Whether a field says when the request was built. It differs between two sendings of one intent. */
export function isSentAt(name: string): boolean {
  return SENT_AT.test(wordsOf(name));
}
