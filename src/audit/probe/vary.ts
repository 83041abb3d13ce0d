/** Changes to a body: to make it a new intent, another request, or the same one sent later. */
import { randomInt } from 'node:crypto';
import { type ApiEndpoint, isSentAt, wordsOf } from '../document/endpoint.js';
import { isNode } from '../document/files.js';
import type { JsonSchema } from '../document/schema.js';
import { uniqueText } from './unique.js';

/** How far a body departs from the example. Each level is tried only if the one before had no effect. */
export const LEVELS = ['example', 'references', 'prose', 'strings', 'numbers'] as const;
export type VariationLevel = (typeof LEVELS)[number];

const REFERENCE =
  /\b(?:ref|reference|external|email|username|slug)\b|^(?:order|invoice|receipt) (?:no|number)$|^out trade no$/;
const PROSE = /\b(?:name|title|description|note|notes|memo|comment|text|message|label|content)$/;
const FIXED = /\b(?:currency|country|locale|type|status|state|method|url|op|path)\b/;
const AMOUNT = /\b(?:amount|quantity|qty|total|price|cents)\b/;
const DECIMAL = /^\d+\.\d+$/;

type Leaf = string | number | boolean;
type Edit = (value: Leaf, words: string, schema: JsonSchema | undefined) => Leaf;

/** `step` is added to quantities. It is a small count, so that they differ on each call but stay near the example's. */
export function varied(body: unknown, endpoint: ApiEndpoint, level: VariationLevel, step: number): unknown {
  const ownIds = ownIdsOf(endpoint);
  const reaches = (other: VariationLevel): boolean => LEVELS.indexOf(level) >= LEVELS.indexOf(other);
  return edited(body, endpoint.body?.schema, '', (value, words, own) => {
    const isReference = reaches('references') && (REFERENCE.test(words) || ownIds.includes(words));
    if (typeof value === 'boolean') return reaches('numbers') && step % 2 === 1 ? !value : value;
    if (typeof value === 'number') {
      if (isReference) return randomInt(1e8, 1e9);
      return reaches('numbers') && isQuantity(words) ? raised(value, step, own) : value;
    }
    if (!isReference && (DECIMAL.test(value) || (/^\d+$/.test(value) && AMOUNT.test(words)))) {
      return reaches('numbers') ? raised(value, step, own) : value;
    }
    // At the last level other strings are the example's again, since the API may have refused new ones.
    const free = (reaches('prose') && PROSE.test(words)) || (level === 'strings' && !FIXED.test(words));
    return isReference || free ? uniqueText(value, own) : value;
  });
}

/** The body with one business field changed and its references kept, if it has such a field. */
export function withOtherValue(body: unknown, schema: JsonSchema | undefined, only?: 'amount'): unknown {
  const choices: Edit[] = [
    (value, words, own) => (AMOUNT.test(words) && typeof value !== 'boolean' ? raised(value, 1, own) : value),
    (value, words, own) =>
      (typeof value === 'number' || (typeof value === 'string' && DECIMAL.test(value))) && isQuantity(words)
        ? raised(value, 1, own)
        : value,
    (value, words, own) => (typeof value === 'string' && PROSE.test(words) ? uniqueText(value, own) : value),
  ];
  for (const choice of only ? choices.slice(0, 1) : choices) {
    let changed = false;
    const result = edited(body, schema, '', (value, words, own) => {
      if (changed || REFERENCE.test(words)) return value;
      const other = choice(value, words, own);
      changed = other !== value;
      return other;
    });
    if (changed) return result;
  }
  return undefined;
}

/** The body as a client would build it again a moment later. */
export function restamped(body: unknown, schema: JsonSchema | undefined): unknown {
  if (!isNode(body)) return undefined;
  const name = [...Object.keys(body), ...(schema?.properties.keys() ?? [])].find(isSentAt) ?? 'timestamp';
  const old = body[name];
  if (typeof old === 'number' || /integer|number/.test(schema?.properties.get(name)?.type ?? '')) {
    return { ...body, [name]: typeof old === 'number' ? old + 1 : Math.floor(Date.now() / 1000) };
  }
  return { ...body, [name]: new Date().toISOString() };
}

/** The names under which a client may choose a new resource's id: `id` and `order id`, for `POST /orders`. */
function ownIdsOf({ method, path }: ApiEndpoint): string[] {
  const noun = /\/([\w-]+)s\/?$/.exec(path)?.[1];
  return method === 'POST' && noun ? ['id', `${wordsOf(noun)} id`] : [];
}

/** Whether a number may be changed. An id may not, since it would then name somebody else's record. */
function isQuantity(words: string): boolean {
  return !/\b(?:ids?|no|number|account|from|to|user|customer|version)\b/.test(words) && !isSentAt(words);
}

function raised(value: string | number, step: number, schema: JsonSchema | undefined): string | number {
  if (typeof value === 'string')
    return value.replace(/^\d+(?=$|\.\d+$)/, (whole) => String(Number(whole) + step));
  const change = step * (schema?.number('multipleOf') ?? 1);
  return value + change > (schema?.number('maximum') ?? Infinity) ? value - change : value + change;
}

function edited(value: unknown, schema: JsonSchema | undefined, name: string, edit: Edit): unknown {
  if (Array.isArray(value)) return value.map((item) => edited(item, schema?.items, name, edit));
  if (isNode(value)) {
    const members = Object.entries(value).map(([member, each]) => [
      member,
      // The `id` of a nested object is that object's, not the request's.
      edited(each, schema?.properties.get(member), member === 'id' ? `${name} id` : member, edit),
    ]);
    return Object.fromEntries(members);
  }
  if (value === null || value === undefined || schema?.keywords.enum || schema?.keywords.const) return value;
  return edit(value as Leaf, wordsOf(name), schema);
}
