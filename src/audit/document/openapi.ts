/** OpenAPI 2.0, 3.0 and 3.1, read into one form. */
import { METHODS } from 'node:http';
import { invalid } from '../../base/errors.js';
import type { Api, ApiEndpoint, DeclaredResponse, KeyLocation, Parameter, RequestBody } from './endpoint.js';
import { type DocumentNode, listOf, nodeOf, type References, textOf } from './files.js';
import { JsonSchema } from './schema.js';

const PLACES = ['path', 'query', 'header', 'cookie'];
/** Of several media types, the one that is easiest to send. */
const PREFERRED = [/^application\/json/, /json/, /x-www-form-urlencoded/, /^multipart\/form-data/, /./];

export function readOpenApi(root: DocumentNode, references: References): Api {
  const endpoints: ApiEndpoint[] = [];
  for (const [path, value] of Object.entries(references.follow(root.paths))) {
    if (path.startsWith('x-') || path === '$ref') continue;
    const item = references.follow(value);
    for (const [member, declared] of Object.entries(item)) {
      const method = member.toUpperCase();
      if (!METHODS.includes(method)) continue;
      const operation = references.follow(declared);
      const parameters = declaredParameters(references, item, operation);
      const { 'x-retrysafe-key': key, 'x-retrysafe-count': count } = operation;
      endpoints.push({
        method,
        path: path.startsWith('/') ? path : `/${path}`,
        operationId: textOf(operation.operationId),
        summary: textOf(operation.summary),
        description: textOf(operation.description),
        parameters: parameters
          .filter((node) => PLACES.includes(textOf(node.in)))
          .map((node) => readParameter(references, node)),
        body: root.swagger
          ? readSwaggerBody(references, parameters, operation.consumes ?? root.consumes)
          : readBody(references, operation),
        responses: readResponses(references, operation),
        key: key ? parseKeyLocation(textOf(key)) : undefined,
        count: textOf(count) || undefined,
      });
    }
  }
  const info = references.follow(root.info);
  const base = textOf(root.basePath ?? nodeOf(listOf(root.servers)[0]).url);
  return {
    title: textOf(info.title),
    description: textOf(info.description),
    idempotencyTexts: () => idempotencyTextsOf(root),
    basePath: base.replace(/^[^/]*\/\/[^/]*/, '').replace(/\/$/, ''),
    endpoints,
    warnings: references.warnings,
  };
}

/** `header:Idempotency-Key`, `query:key` or `body:meta.key`. A bare name is a header's. */
export function parseKeyLocation(text: string): KeyLocation {
  const [, place = 'header', name] = /^(?:(header|query|body): ?)?([\w.$-]+)$/.exec(text.trim()) ?? [];
  if (name) return { in: place as KeyLocation['in'], name };
  throw invalid(`A key is given as header:NAME, query:NAME or body:NAME, not "${text}".`);
}

/** An operation's parameter overrides the path's parameter of the same name. */
function declaredParameters(references: References, ...owners: DocumentNode[]): DocumentNode[] {
  const byName = new Map<string, DocumentNode>();
  for (const each of owners.flatMap(({ parameters }) => listOf(parameters))) {
    const node = references.follow(each);
    const [place, name] = [textOf(node.in), textOf(node.name)];
    byName.set(`${place} ${name}`, node);
    if (node.name === undefined || [...PLACES, 'body', 'formData'].includes(place)) continue;
    references.warnings.add(
      `The parameter ${name} was left out: "${place}" is not one of ${PLACES.join(', ')}.`,
    );
  }
  return [...byName.values()];
}

function readBody(references: References, operation: DocumentNode): RequestBody | undefined {
  const content = nodeOf(references.follow(operation.requestBody).content);
  const mediaType = preferred(Object.keys(content));
  if (!mediaType) return undefined;
  const media = references.follow(content[mediaType]);
  return {
    mediaType,
    schema: JsonSchema.of(references, media.schema),
    example: exampleOf(references, media),
  };
}

/** In 2.0 a body is a parameter, and a form is several. */
function readSwaggerBody(
  references: References,
  parameters: DocumentNode[],
  consumes: unknown,
): RequestBody | undefined {
  const mediaTypes = listOf(consumes).map(textOf);
  const whole = parameters.find((node) => node.in === 'body');
  if (whole) {
    const schema = JsonSchema.of(references, whole.schema);
    return { mediaType: preferred(mediaTypes) ?? 'application/json', schema, example: whole['x-example'] };
  }
  const fields = parameters.filter((node) => node.in === 'formData');
  if (fields.length === 0) return undefined;
  const schema = JsonSchema.of(references, {
    properties: Object.fromEntries(fields.map((field) => [field.name, field])),
    required: fields.filter((field) => field.required).map((field) => field.name),
  });
  const form = preferred(mediaTypes.filter((type) => type.includes('form')));
  return { mediaType: form ?? 'application/x-www-form-urlencoded', schema, example: undefined };
}

function readResponses(references: References, operation: DocumentNode): DeclaredResponse[] {
  return Object.entries(nodeOf(operation.responses)).map(([status, value]) => {
    const response = references.follow(value);
    const headers = Object.entries(nodeOf(response.headers)).map(([name, header]) =>
      readParameter(references, { ...references.follow(header), in: 'header', name }),
    );
    return { status, description: textOf(response.description), headers };
  });
}

function readParameter(references: References, node: DocumentNode): Parameter {
  // In 2.0 a parameter is its own schema.
  const schema = JsonSchema.of(references, node.schema ?? node);
  return {
    in: textOf(node.in),
    name: textOf(node.name),
    description: textOf(node.description) || schema.description,
    required: node.required === true,
    deprecated: node.deprecated === true || schema.deprecated,
    schema,
    example: exampleOf(references, node) ?? schema.example,
  };
}

function idempotencyTextsOf(root: DocumentNode): string[] {
  const texts: string[] = [];
  // A set's iterator also visits what is added to it, and YAML's aliases may form a cycle.
  const nodes = new Set<object>([root]);
  for (const node of nodes) {
    const description = textOf((node as DocumentNode).description);
    if (/idempoten/i.test(description)) texts.push(description);
    for (const member of Object.values(node)) if (typeof member === 'object' && member) nodes.add(member);
  }
  return texts;
}

function exampleOf(references: References, node: DocumentNode): unknown {
  return node.example ?? references.follow(Object.values(nodeOf(node.examples))[0]).value;
}

function preferred(mediaTypes: string[]): string | undefined {
  return PREFERRED.map((pattern) => mediaTypes.find((type) => pattern.test(type))).find(Boolean);
}
