/** Guesses from an endpoint's names what its write does, since that decides which defence fits. */
import { type Endpoint, PATH_PARAMETER } from './document/endpoint.js';
import { wordsOf } from './document/names.js';

/** A `lookup` is a read that is sent as a POST. */
export type Shape = 'insert' | 'increment' | 'state-change' | 'overwrite' | 'lookup';

const anyOf = (words: string): RegExp => new RegExp(`\\b(?:${words.split(' ').join('|')})\\b`);

const LOOKUP = anyOf('search query retrieve lookup find get list calculate validate preview estimate');
const INCREMENT = anyOf(
  'increment decrement incr decr increase decrease accumulate adjust append deposit withdraw topup credit debit toggle',
);
const INCREMENT_FIELD = anyOf('delta increment decrement inc incr adjustment append push');
const STATE_CHANGE = anyOf(
  'cancels? void captures? renew swap approve reject accept decline confirm complete close reopen publish unpublish pause resume activate deactivate enable disable archive restore revoke submit pay ship redeem start stop link unlink lock unlock delete remove',
);
const OVERWRITE = anyOf('update upsert replace set rename');

export function shapeOf(endpoint: Endpoint): Shape {
  const { method, path, operationId, summary, body } = endpoint;
  if (method === 'DELETE') return 'state-change';
  // The last fixed segment, and the verb that leads the operation's name: "create" in `createSavedSearch`.
  const segment = wordsOf(path.replace(PATH_PARAMETER, '').split('/').findLast(Boolean) ?? '');
  const verbs = [operationId, summary]
    .map((name) => wordsOf(name).split(' ', 1)[0]?.replace(/s$/, ''))
    .join(' ');
  const isAction = !path.endsWith('}') && !/\bcreate\b/.test(verbs) && !/ \w+[^s]s$/.test(segment);
  const words = isAction ? `${segment} ${verbs}` : verbs;

  const fields = [...(body?.schema.properties.keys() ?? [])].join(' ');
  if (method === 'POST' && (LOOKUP.test(words) || /\b(?:search|retrieve)\b/.test(segment))) return 'lookup';
  if (INCREMENT.test(words) || (method !== 'POST' && INCREMENT_FIELD.test(wordsOf(fields))))
    return 'increment';
  // A JSON Patch may add to an array.
  if (body?.mediaType.includes('json-patch')) return 'increment';
  // To "start" or "submit" one of many payments is to add one.
  if (
    STATE_CHANGE.test(segment.endsWith('s') && isAction ? segment : words) ||
    /^[\W_]*(?:status|state)[\W_]*$/i.test(fields)
  )
    return 'state-change';
  return method !== 'POST' || OVERWRITE.test(words) ? 'overwrite' : 'insert';
}
