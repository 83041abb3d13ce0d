/** OpenAPI 2.0, 3.0 and 3.1, read into one form. */
import { METHODS } from 'node:http';
import { invalid } from '../../base/errors.js';
import type { Api, DeclaredResponse, Endpoint, KeyLocation, Parameter, RequestBody } from './endpoint.js';
import { listOf, type Node, nodeOf, type References, textOf } from './files.js';
import { Schema } from './schema.js';

const PLACES = ['path', 'query', 'header', 'cookie'];
/** Of several media types, the one that is easiest to send. */
const PREFERRED = [/^application\/json/, /json/, /x-www-form-urlencoded/, /^multipart\/form-data/, /./];

export function readOpenApi(root: Node, references: References): Api {
  const endpoints: Endpoint[] = [];
  for (const [path, value] of Object.entries(references.follow(root.paths))) {
    if (path.startsWith('x-') || path === '$ref') continue;
    const item = references.follow(value);
    for (const [member, declared] of Object.entries(item)) {
      const method = member.toUpperCase();
      if (!METHODS.includes(method)) continue;
      const operation = references.follow(declared);
      const reader = new OperationReader(references, operation, item);
      endpoints.push({
        method,
        path: path.startsWith('/') ? path : `/${path}`,
        operationId: textOf(operation.operationId),
        summary: textOf(operation.summary),
        description: textOf(operation.description),
        parameters: reader.parameters(),
        body: root.swagger ? reader.swaggerBody(root) : reader.requestBody(),
        responses: reader.responses(),
        key: operation['x-retrysafe-key']
          ? parseKeyLocation(textOf(operation['x-retrysafe-key']))
          : undefined,
        count: textOf(operation['x-retrysafe-count']) || undefined,
      });
    }
  }
  const info = references.follow(root.info);
  const base = textOf(root.basePath ?? nodeOf(listOf(root.servers)[0]).url);
  return {
    title: textOf(info.title),
    description: textOf(info.description),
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

class OperationReader {
  readonly #references: References;
  readonly #operation: Node;
  readonly #declared: Node[];

  constructor(references: References, operation: Node, pathItem: Node) {
    this.#references = references;
    this.#operation = operation;
    const all = [...listOf(pathItem.parameters), ...listOf(operation.parameters)].map((parameter) =>
      references.follow(parameter),
    );
    for (const { in: place, name } of all) {
      if (name === undefined || [...PLACES, 'body', 'formData'].includes(textOf(place))) continue;
      references.warnings.add(
        `The parameter ${textOf(name)} was left out: "${textOf(place)}" is not one of ${PLACES.join(', ')}.`,
      );
    }
    // The operation's own replaces its path's of the same name.
    this.#declared = [
      ...new Map(all.map((each) => [`${textOf(each.in)} ${textOf(each.name)}`, each])).values(),
    ];
  }

  parameters(): Parameter[] {
    return this.#declared
      .filter((node) => PLACES.includes(textOf(node.in)))
      .map((node) => this.#parameter(node));
  }

  requestBody(): RequestBody | undefined {
    const content = nodeOf(this.#references.follow(this.#operation.requestBody).content);
    const mediaType = preferred(Object.keys(content));
    if (!mediaType) return undefined;
    const media = this.#references.follow(content[mediaType]);
    return { mediaType, schema: Schema.of(this.#references, media.schema), example: this.#example(media) };
  }

  /** In 2.0 a body is a parameter, and a form is several. */
  swaggerBody(root: Node): RequestBody | undefined {
    const consumes = listOf(this.#operation.consumes ?? root.consumes).map(textOf);
    const whole = this.#declared.find((node) => node.in === 'body');
    if (whole) {
      const schema = Schema.of(this.#references, whole.schema);
      return { mediaType: preferred(consumes) ?? 'application/json', schema, example: whole['x-example'] };
    }
    const fields = this.#declared.filter((node) => node.in === 'formData');
    if (fields.length === 0) return undefined;
    const schema = Schema.of(this.#references, {
      properties: Object.fromEntries(fields.map((field) => [field.name, field])),
      required: fields.filter((field) => field.required).map((field) => field.name),
    });
    const form = preferred(consumes.filter((type) => type.includes('form')));
    return { mediaType: form ?? 'application/x-www-form-urlencoded', schema, example: undefined };
  }

  responses(): DeclaredResponse[] {
    return Object.entries(nodeOf(this.#operation.responses)).map(([status, value]) => {
      const response = this.#references.follow(value);
      const headers = Object.entries(nodeOf(response.headers)).map(([name, header]) =>
        this.#parameter({ ...this.#references.follow(header), in: 'header', name }),
      );
      return { status, description: textOf(response.description), headers };
    });
  }

  #parameter(node: Node): Parameter {
    // In 2.0 a parameter is its own schema.
    const schema = Schema.of(this.#references, node.schema ?? node);
    return {
      in: textOf(node.in),
      name: textOf(node.name),
      description: textOf(node.description) || schema.description,
      required: node.required === true,
      schema,
      example: this.#example(node) ?? schema.example,
    };
  }

  #example(node: Node): unknown {
    return node.example ?? this.#references.follow(Object.values(nodeOf(node.examples))[0]).value;
  }
}

function preferred(mediaTypes: string[]): string | undefined {
  return PREFERRED.map((pattern) => mediaTypes.find((type) => pattern.test(type))).find(Boolean);
}
