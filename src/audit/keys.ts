/** Finds an endpoint's idempotency key, under its many names. */
import { type ApiEndpoint, type KeyLocation, wordsOf } from './document/endpoint.js';
import type { JsonSchema } from './document/schema.js';
import { deniesOneEffect, hintsAtRetries, promisesOneEffect, saysUnused, sentencesOf } from './prose.js';

export interface DeclaredKey extends KeyLocation {
  description?: string;
  required?: boolean;
  deprecated?: boolean;
  schema?: JsonSchema;
}

/** A quick test that every name below passes, and most fields do not. */
const ENDS_LIKE_A_KEY =
  /(?:id|key|token|nonce|ref|reference|identifier|no|number|name|idempoten(?:cy|ce|t))\W*$/i;
/** This and the next two are matched with spaces removed. */
const KEY_NAME =
  /idempoten(?:cy|ce|t)(?:key|token|id|uuid|guid|nonce|ref|reference|identifier)?$|^paypalrequestid$|^repeatabilityrequestid$|dedup(?:e|lication)?(?:key|id|token)$/;
/** Keys by convention, unless their description says that they are something else. */
const USUAL_NAME =
  /^(?:(?:xamzn?)?client(?:request)?token|callerreference|(?:new)?clientorderid|clordid|(?:webhook|svix)id)$/;
/** Names of the request itself. Most are for tracing, so they are keys only if the document speaks of retrying with them. */
const REQUEST_NAME = /(?:request|caller|retry|operation)(?:id|token|reference)$|clienttoken$/;
/** Keys only if their description promises one effect. */
const POSSIBLE_NAME = /(?:^| )(?:id|key|token|nonce|ref|reference|uuid|guid|identifier|no|seqno|number)$/;

const POINTS_ELSEWHERE = /\b(?:see|use|send) (?:the |an )?\W?[\w-]*idempotency[-_]?(?:key|token)/i;
const SOMETHING_ELSE =
  /\btrac(?:e|es|ing)\b|correlat|\blog(?:s|ging)\b|debug|authenticat|authoriz|initiali[sz]|\becho|\bverif/i;
const MAX_DEPTH = 2;
/** Wide schemas that refer to each other have millions of paths. */
const MAX_FIELDS = 1000;

/**
 * Of several candidates, it prefers one that is not deprecated, then one whose name says it is a key, then a header, then
 * the outermost field.
 */
export function findDeclaredKey(endpoint: ApiEndpoint): DeclaredKey | undefined {
  const parameters = (place: 'header' | 'query'): Required<DeclaredKey>[] =>
    endpoint.parameters.filter((each) => each.in === place).map((each) => ({ ...each, in: place }));
  const { key: given, body } = endpoint;
  const declared = [...parameters('header'), ...parameters('query')];
  if (given) {
    const field = given.in === 'body' && body ? fieldAt(body.schema, given.name) : undefined;
    return declared.find((each) => each.in === given.in && each.name === given.name) ?? field ?? given;
  }
  const keys = [
    ...declared.filter(({ name, schema }) => mayBeKey(name, schema)),
    ...(body ? possibleFieldsOf(body.schema) : []),
  ].filter((each) => isKey(each, endpoint));
  const current = keys.filter((each) => !isDeprecated(each));
  return current.find(({ name }) => isKeyName(name)) ?? current[0] ?? keys[0];
}

/** A bulk write may have a key in each item. That protects the item, and is no key of the request. */
export function findItemKey({ body }: ApiEndpoint): string | undefined {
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

function isKey({ in: place, name, description = '' }: DeclaredKey, endpoint: ApiEndpoint): boolean {
  const plain = squashed(name);
  if (KEY_NAME.test(plain)) return !saysUnused(description);
  // In a body, `webhook_id` names a subscription.
  const usual = USUAL_NAME.test(plain) && (place === 'header' || plain !== 'webhookid');
  const namesRequest = REQUEST_NAME.test(plain);
  // Any other id inside an object belongs to that object, and not to the request.
  const isOwn = !name.includes('.');
  const isId = POSSIBLE_NAME.test(wordsOf(name)) || (plain === 'name' && hintsAtRetries(description));
  const possible = namesRequest || (isOwn && isId);
  const promised =
    (possible && promisesOneEffect(description)) || (namesRequest && isPromisedBy(endpoint, name));
  const likely = usual || (namesRequest && hintsAtRetries(description));
  if (!promised && (!likely || SOMETHING_ELSE.test(description))) return false;
  return !deniesOneEffect(description) && !POINTS_ELSEWHERE.test(description);
}

/** Whether the operation's own description names the field as what stops a duplicate. */
function isPromisedBy({ description }: ApiEndpoint, name: string): boolean {
  return sentencesOf(description).some(
    (each) => each.includes(name) && promisesOneEffect(each) && !deniesOneEffect(each),
  );
}

function isDeprecated({ deprecated, description = '' }: DeclaredKey): boolean {
  return deprecated === true || /^\W*(?:this \w+ is )?deprecated\b/i.test(description);
}

function squashed(name: string): string {
  return wordsOf(name.slice(name.lastIndexOf('.') + 1)).replaceAll(' ', '');
}

function mayBeKey(name: string, schema: JsonSchema): boolean {
  return ENDS_LIKE_A_KEY.test(name) && !/boolean|object|array/.test(schema.type) && !schema.keywords.enum;
}

/** Breadth first, through objects only. */
function possibleFieldsOf(root: JsonSchema): DeclaredKey[] {
  const fields: DeclaredKey[] = [];
  const queue = [{ parent: root, prefix: '', depth: 0 }];
  let count = 0;
  for (const { parent, prefix, depth } of queue) {
    if (count > MAX_FIELDS) break;
    count += parent.properties.size;
    for (const [name, schema] of parent.properties) {
      if (mayBeKey(name, schema)) fields.push({ ...fieldOf(parent, name, schema), name: prefix + name });
      if (schema.keywords.properties && depth < MAX_DEPTH)
        queue.push({ parent: schema, prefix: `${prefix}${name}.`, depth: depth + 1 });
    }
  }
  return fields;
}

function fieldAt(root: JsonSchema, path: string): DeclaredKey | undefined {
  const [name = '', ...rest] = path.split('.');
  const schema = root.properties.get(name);
  const field = schema && (rest.length > 0 ? fieldAt(schema, rest.join('.')) : fieldOf(root, name, schema));
  return field && { ...field, name: path };
}

function fieldOf(parent: JsonSchema, name: string, schema: JsonSchema): DeclaredKey {
  const { description, deprecated } = schema;
  return { in: 'body', name, description, deprecated, required: parent.required.has(name), schema };
}
