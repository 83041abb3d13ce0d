/** Finds an endpoint's idempotency key, under its many names. */
import type { Endpoint, KeyLocation } from './document/endpoint.js';
import { wordsOf } from './document/names.js';
import type { Schema } from './document/schema.js';

export interface DeclaredKey extends KeyLocation {
  description?: string;
  required?: boolean;
  schema?: Schema;
}

/** A quick test that every name below passes, and most fields do not. */
const ENDS_LIKE_A_KEY = /(?:id|key|token|nonce|ref|reference|identifier|idempoten(?:cy|ce|t))\W*$/i;
/** Matched with spaces removed. */
const KEY_NAME =
  /idempoten(?:cy|ce|t)(?:key|token|id|uuid|nonce|ref|reference|identifier)?$|^paypalrequestid$|^repeatabilityrequestid$|dedup(?:e|lication)?(?:key|id|token)$/;
/** Keys by convention, unless their description says that they are something else. */
const USUAL_NAME = /^(?:client(?:request)?token|(?:new)?clientorderid|clordid|(?:webhook|svix)id)$/;
/** Keys only if their description says so. Most are for tracing. */
const POSSIBLE_NAME = /(?:^| )(?:id|key|token|nonce|ref|reference|uuid|guid|identifier)$/;

const DEDUPLICATES =
  /idempoten|de-?dup|safe(?:ly)? (?:to )?retr|retr\w+ safely|(?:prevent|avoid|detect|ignor|reject)\w* [^.]{0,40}duplicat|(?:processed|executed|applied) (?:only|at most) once|already been (?:completed|processed)/i;
const DENIES =
  /\b(?:not|never|no|nor|unlike|instead)\b[^.;]{0,40}(?:idempoten|de-?dup|duplicat)|n't [^.;]{0,40}(?:idempoten|dup)/i;
const POINTS_ELSEWHERE = /\b(?:see|use|send) (?:the |an )?\W?[\w-]*idempotency[-_]key/i;
const SOMETHING_ELSE = /\btrac(?:e|es|ing)\b|correlat|\blog(?:s|ging)\b|debug|authenticat|authoriz|\bsdk\b/i;
const MAX_DEPTH = 2;
/** Wide schemas that refer to each other have millions of paths. */
const MAX_FIELDS = 1000;

/** Of several, one that is named as a key comes first, then a header, then the outermost field. */
export function findDeclaredKey(endpoint: Endpoint): DeclaredKey | undefined {
  const parameters = (place: 'header' | 'query'): Required<DeclaredKey>[] =>
    endpoint.parameters.filter((each) => each.in === place).map((each) => ({ ...each, in: place }));
  const { key: given, body } = endpoint;
  const declared = [...parameters('header'), ...parameters('query')];
  if (given) {
    const field = given.in === 'body' && body ? fieldAt(body.schema, given.name) : undefined;
    return declared.find((each) => each.in === given.in && each.name === given.name) ?? field ?? given;
  }
  const possible = [
    ...declared.filter(({ name, schema }) => mayBeKey(name, schema)),
    ...(body ? possibleFieldsOf(body.schema) : []),
  ];
  return possible.find(({ name }) => isKeyName(name)) ?? possible.find(isKeyByDescription);
}

/** A bulk write may have a key in each item. That protects the item, and is no key of the request. */
export function findItemKey({ body }: Endpoint): string | undefined {
  if (!body) return undefined;
  for (const [name, schema] of [['', body.schema] as const, ...body.schema.properties]) {
    const field = [...schema.items.properties.keys()].find(isKeyName);
    if (field) return `${name}[].${field}`;
  }
  return undefined;
}

function isKeyName(name: string): boolean {
  return KEY_NAME.test(squashed(name));
}

/** For a name seen on the wire, with no description to go by. */
export function isLikelyKeyName(name: string): boolean {
  return isKeyName(name) || USUAL_NAME.test(squashed(name));
}

function isKeyByDescription({ in: place, name, description = '' }: DeclaredKey): boolean {
  if (DENIES.test(description) || POINTS_ELSEWHERE.test(description)) return false;
  if (DEDUPLICATES.test(description)) return POSSIBLE_NAME.test(wordsOf(name)) && !name.includes('.');
  // In a body, `webhook_id` names a subscription.
  const usual = USUAL_NAME.test(squashed(name)) && (place === 'header' || !/webhook/i.test(name));
  return usual && !SOMETHING_ELSE.test(description);
}

function squashed(name: string): string {
  return wordsOf(name.slice(name.lastIndexOf('.') + 1)).replaceAll(' ', '');
}

function mayBeKey(name: string, schema: Schema): boolean {
  return ENDS_LIKE_A_KEY.test(name) && !/boolean|object|array/.test(schema.type) && !schema.keywords.enum;
}

/** Breadth first, through objects only. */
function possibleFieldsOf(root: Schema): DeclaredKey[] {
  const fields: DeclaredKey[] = [];
  const queue = [{ parent: root, prefix: '', depth: 0 }];
  let count = 0;
  for (const { parent, prefix, depth } of queue) {
    if (count > MAX_FIELDS) break;
    count += parent.properties.size;
    const { keys, objects } = sift(parent);
    for (const key of keys) fields.push({ ...key, name: prefix + key.name });
    if (depth === MAX_DEPTH) continue;
    for (const [name, schema] of objects)
      queue.push({ parent: schema, prefix: `${prefix}${name}.`, depth: depth + 1 });
  }
  return fields;
}

interface Sifted {
  keys: DeclaredKey[];
  objects: [string, Schema][];
}

/** A schema is reached by many paths, and its members are looked at once. */
const sifted = new WeakMap<Schema, Sifted>();

function sift(parent: Schema): Sifted {
  let found = sifted.get(parent);
  if (found) return found;
  sifted.set(parent, (found = { keys: [], objects: [] }));
  for (const [name, schema] of parent.properties) {
    if (mayBeKey(name, schema)) found.keys.push(fieldOf(parent, name, schema));
    if (schema.keywords.properties) found.objects.push([name, schema]);
  }
  return found;
}

function fieldAt(root: Schema, path: string): DeclaredKey | undefined {
  const [name = '', ...rest] = path.split('.');
  const schema = root.properties.get(name);
  const field = schema && (rest.length > 0 ? fieldAt(schema, rest.join('.')) : fieldOf(root, name, schema));
  return field && { ...field, name: path };
}

function fieldOf(parent: Schema, name: string, schema: Schema): DeclaredKey {
  return { in: 'body', name, description: schema.description, required: parent.required.has(name), schema };
}
