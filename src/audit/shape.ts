/** Guesses from an endpoint's names what its write does. That decides its risk, and which defence fits. */
import { type ApiEndpoint, PATH_PARAMETER, wordsOf } from './document/endpoint.js';

/** A `lookup` is a read that is sent as a POST. */
export type WriteShape = 'insert' | 'increment' | 'state-change' | 'overwrite' | 'lookup';

/** Riskiest first. Where a write's names disagree, the riskier reading is taken. */
const VERBS: [WriteShape, string][] = [
  [
    'increment',
    'increment decrement incr decr increase decrease accumulate adjust append deposit withdraw topup credit debit toggle renew extend',
  ],
  [
    'insert',
    'create add insert send resend refund charge transfer purchase buy issue place import upload copy clone',
  ],
  [
    'state-change',
    'cancel void capture swap approve reject accept decline confirm verify complete close reopen publish unpublish pause resume suspend unsuspend activate deactivate enable disable archive restore revoke submit pay ship redeem start stop terminate reset link unlink lock unlock attach detach associate disassociate assign unassign deregister tag untag mark delete undelete remove destroy purge',
  ],
  ['overwrite', 'update upsert replace set rename modify edit change patch'],
  [
    'lookup',
    'search query retrieve lookup find get fetch describe list count calculate validate preview estimate',
  ],
];
const SHAPES = new Map(
  VERBS.flatMap(([shape, verbs]) => verbs.split(' ').map((verb) => [verb, shape] as const)),
);
/** These change the state of a resource that the path names. With none named, they make a new job, message or payment. */
const MAY_CREATE = /^(?:start|submit|publish|pay|ship|redeem|capture)$/;
/** Nouns as often as verbs: `/credit-notes`, `createPaymentLink`, `generateShoppingList`. */
const ALSO_NOUN =
  /^(?:credit|debit|deposit|link|lock|transfer|refund|charge|issue|list|query|count|estimate|tag|change|set)$/;
const INCREMENT_FIELD = /\b(?:delta|increment|decrement|inc|incr|adjustment|append|push)\b/;
const AMOUNT_FIELD = /\b(?:amount|quantity)\b/;

export function shapeOf(endpoint: ApiEndpoint): WriteShape {
  const { method, path, body } = endpoint;
  if (method === 'DELETE') return 'state-change';
  const fields = wordsOf([...(body?.schema.properties.keys() ?? [])].join(' '));
  // A JSON Patch may add to an array.
  if (body?.mediaType.includes('json-patch') || (method !== 'POST' && INCREMENT_FIELD.test(fields)))
    return 'increment';

  const segment = wordsOf(path.replace(PATH_PARAMETER, '').split(/[/:=]/).findLast(Boolean) ?? '');
  if (method === 'POST' && /^(?:(?:batch|bulk) )?(?:search|retrieve)\b/.test(segment)) return 'lookup';
  const verbs = verbsOf(endpoint, segment);
  const shapes = new Set(verbs.map((verb) => SHAPES.get(verb)));
  if (shapes.has('increment')) return 'increment';
  const setsState = shapes.has('state-change') || /^(?:status|state)$/.test(fields);
  if (method !== 'POST') return setsState ? 'state-change' : 'overwrite';

  if (shapes.has('insert')) return 'insert';
  if (!setsState) return shapes.has('overwrite') ? 'overwrite' : shapes.has('lookup') ? 'lookup' : 'insert';
  // With an amount it is partial, as a capture may be, and a repeat takes another part.
  if (AMOUNT_FIELD.test(fields)) return 'insert';
  const namesResource = path.includes('{') && !isPlural(segment);
  return !namesResource && verbs.some((verb) => MAY_CREATE.test(verb)) ? 'insert' : 'state-change';
}

/** The verb of the path's last segment, of the operation's id, and of its summary. Each may have none. */
function verbsOf({ path, operationId, summary }: ApiEndpoint, segment: string): string[] {
  // In `captures.refund` and `Disks_Detach`, the first part names the resource.
  const id = wordsOf(operationId.split(/[./]|_(?=[A-Z])/).at(-1) ?? '');
  const [lead = ''] = wordsOf(summary).split(' ', 1);
  // Generated ids end in "create" for every POST, so that word counts only on a collection.
  const creates =
    /\bor create\b/.test(`${id} ${wordsOf(summary)}`) || (isPlural(segment) && id.endsWith(' create'));
  return [
    path.endsWith('}') || /^\w+s$/.test(segment) ? '' : leadingVerbOf(segment),
    creates ? 'create' : verbOf(id),
    SHAPES.has(lead) ? lead : lead.replace(/s$/, ''),
  ];
}

function leadingVerbOf(segment: string): string {
  const [first = '', second] = segment.replace(/^(?:batch|bulk) /, '').split(' ');
  return second && ALSO_NOUN.test(first) ? '' : first;
}

/** The first word that can only be a verb, or else the leading one. */
function verbOf(id: string): string {
  const words = id.replace(/^(?:batch|bulk) /, '').split(' ');
  const [first = ''] = words;
  if (/^(?:list|query|count|set|change)$/.test(first)) return first;
  const verb = words.find((word) => SHAPES.has(word) && !ALSO_NOUN.test(word)) ?? first;
  // Taking a write for a lookup hides its risk, so the "search" of `applySearchCriteria` does not count.
  return SHAPES.get(verb) === 'lookup' && verb !== words.at(-1) ? first : verb;
}

function isPlural(segment: string): boolean {
  return /[^su]s$/.test(segment);
}
