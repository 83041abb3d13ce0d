/** A plain list of endpoints, for an API with no OpenAPI document. It is turned into one, so that there is one reader. */
import { METHODS } from 'node:http';
import { z } from 'zod';
import { invalid } from '../../base/errors.js';
import { PATH_PARAMETER } from './endpoint.js';
import { type DocumentNode, isNode } from './files.js';

const entry = z.preprocess(
  (value) => {
    if (typeof value !== 'string') return value;
    const [method, ...path] = value.trim().split(/\s+/);
    return { method, path: path.join(' ') };
  },
  z.strictObject({
    method: z.string().toUpperCase().pipe(z.enum(METHODS, 'is not an HTTP method')),
    path: z.string().regex(/^\/\S*$/, 'must start with / and hold no space'),
    key: z.string('must be header:NAME, query:NAME or body:NAME').optional(),
    body: z.unknown().optional(),
    type: z.string().default('application/json'),
    values: z.record(z.string(), z.union([z.string(), z.number()])).default({}),
    count: z.string().startsWith('/', 'must be a path that starts with /').optional(),
  }),
);

export function listAsOpenApi(file: string, endpoints: unknown): DocumentNode {
  const result = z.array(entry).safeParse(endpoints);
  if (!result.success) {
    const faults = result.error.issues.map(
      (issue) => `endpoints${z.core.toDotPath(issue.path)}: ${issue.message}`,
    );
    throw invalid(`${file}: ${faults.join('; ')}`);
  }
  const paths: Record<string, DocumentNode> = {};
  for (const { method, path: written, key, body, type, values, count } of result.data) {
    const path = withBraces(written);
    const item = (paths[path] ??= {});
    if (item[method]) throw invalid(`${file}: ${method} ${written} is listed twice.`);
    item[method] = {
      parameters: [...path.matchAll(PATH_PARAMETER)].map(([, name = '']) => ({
        in: 'path',
        name,
        example: values[name],
      })),
      requestBody:
        body === undefined ? undefined : { content: { [type]: { example: body, schema: schemaOf(body) } } },
      'x-retrysafe-key': key,
      'x-retrysafe-count': count && withBraces(count),
    };
  }
  return { openapi: '3.1.0', paths };
}

function withBraces(path: string): string {
  return path.replace(/(?<=\/):(\w+)/g, '{$1}');
}

/** Enough of a schema for a key among the example's fields to be found. */
function schemaOf(example: unknown): DocumentNode {
  if (!isNode(example)) return { type: Array.isArray(example) ? 'array' : typeof example };
  return {
    properties: Object.fromEntries(Object.entries(example).map(([name, value]) => [name, schemaOf(value)])),
  };
}
