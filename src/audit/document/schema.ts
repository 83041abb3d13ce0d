import { type DocumentNode, isNode, listOf, nodeOf, type References, textOf } from './files.js';

/** Flattened schemas, by the target of their reference. Endpoints share most schemas, so this makes a large audit five times as fast. */
const flattened = new WeakMap<DocumentNode, JsonSchema>();
const NONE: ReadonlyMap<string, JsonSchema> = new Map();

/** A JSON Schema as one flat set of keywords: `$ref` and `allOf` merged, and the first of `oneOf` or `anyOf` chosen. */
export class JsonSchema {
  readonly keywords: Readonly<DocumentNode>;
  readonly #references: References;
  /** What it is merged from. A later part overrides an earlier one. */
  readonly #parts: DocumentNode[] = [];
  #properties: ReadonlyMap<string, JsonSchema> | undefined;
  #required: Set<string> | undefined;

  static of(references: References, node: unknown): JsonSchema {
    const isReference = isNode(node) && '$ref' in node && Object.keys(node).length === 1;
    const target = isReference && references.target(node);
    if (!isNode(target)) return new JsonSchema(references, [node]);
    if (!flattened.has(target)) flattened.set(target, new JsonSchema(references, [target]));
    return flattened.get(target) as JsonSchema;
  }

  private constructor(references: References, nodes: unknown[]) {
    this.#references = references;
    const seen: DocumentNode[] = [];
    for (const node of nodes) this.#merge(node, seen);
    this.keywords = this.#parts.length === 1 ? nodeOf(this.#parts[0]) : Object.assign({}, ...this.#parts);
  }

  /** The properties that a request may hold, which leaves out the read-only ones. */
  get properties(): ReadonlyMap<string, JsonSchema> {
    return (this.#properties ??= this.keywords.properties === undefined ? NONE : this.#readProperties());
  }

  get required(): ReadonlySet<string> {
    return (this.#required ??= new Set(this.#parts.flatMap((part) => listOf(part.required).map(String))));
  }

  /** The schema of an array's items, or of a map's values. */
  get items(): JsonSchema {
    return JsonSchema.of(this.#references, this.keywords.items ?? this.keywords.additionalProperties);
  }

  get type(): string {
    const declared = [this.keywords.type].flat().find((type) => type !== 'null');
    if (typeof declared === 'string') return declared;
    if (this.#parts.some((part) => Object.keys(nodeOf(part.properties)).length > 0)) return 'object';
    return this.keywords.items ? 'array' : '';
  }

  get description(): string {
    return textOf(this.keywords.description);
  }

  get deprecated(): boolean {
    return this.keywords.deprecated === true;
  }

  /** A value that the document itself offers. */
  get example(): unknown {
    const { keywords } = this;
    return (
      keywords.const ??
      keywords.example ??
      keywords['x-example'] ??
      listOf(keywords.examples)[0] ??
      keywords.default ??
      listOf(keywords.enum)[0]
    );
  }

  number(keyword: string): number | undefined {
    const value = this.keywords[keyword];
    return typeof value === 'number' ? value : undefined;
  }

  #readProperties(): Map<string, JsonSchema> {
    const properties = new Map<string, JsonSchema>();
    for (const part of this.#parts) {
      for (const [name, node] of Object.entries(nodeOf(part.properties))) {
        const earlier = properties.get(name);
        const references = this.#references;
        properties.set(
          name,
          earlier ? new JsonSchema(references, [...earlier.#parts, node]) : JsonSchema.of(references, node),
        );
      }
    }
    for (const [name, { keywords }] of properties) if (keywords.readOnly === true) properties.delete(name);
    return properties;
  }

  #merge(node: unknown, seen: DocumentNode[]): void {
    if (!isNode(node) || seen.includes(node)) return;
    seen.push(node);
    this.#merge(this.#references.target(node), seen);
    for (const base of listOf(node.allOf)) this.#merge(base, seen);
    this.#merge(
      listOf(node.oneOf ?? node.anyOf).find((each) => nodeOf(each).type !== 'null'),
      seen,
    );
    this.#parts.push(node);
  }
}
