/** What a document's prose says about retries. It is quoted, never interpreted. */
import type { Api, ApiEndpoint } from './document/endpoint.js';
import type { DeclaredKey } from './keys.js';
import { deniesOneEffect, promisesOneEffect, sentencesOf } from './prose.js';

const MAX_QUOTE_LENGTH = 240;
const DURATION =
  /\b(?:\d+ ?[hd]|(?:\d+|an?|one|two|three|five|seven|ten|fifteen|thirty)[ -](?:second(?! (?:time|request|call|attempt))|minute|hour|day|week|month|year)s?|for ?ever|indefinitely|never expires?)\b/i;
/** A duration is the window only in a sentence about keeping something, and not in one about waiting to retry. */
const KEEPING =
  /\b(?:valid|active|expir|kept|keep|stor|sav|cach|retain|remember|remain|last|honou?r|guarantee|prun|purg|delet|remov|reus|ignor|within|window|interval|ttl|times? out|new request)/i;
const WAITING = /\b(?:wait|delay|backoff)/i;
const SCOPE =
  /\bscoped?\b|\b(?:per|each|within (?:an?|the|your)) (?:\w+ )?(?:account|user|merchant|tenant|organi[sz]ation|company|project|api key)\b|among (?:all )?your/i;
const FAILURES =
  /\b(?:fail\w*|errors?|[45](?:xx|\d\d))\b.{0,120}\b(?:stored|saved|cached|replayed|reused?|recorded|free[ds]|release[ds])\b|\b(?:stor|sav|cach|replay|record)\w*.{0,120}\b(?:fail\w*|errors?)\b/i;
const ATOMICITY =
  /atomic|rolled back|all or nothing|no changes? (?:was|were|is|are) made|not (?:been )?(?:applied|processed)|may (?:still )?have|partial(?:ly)? (?:appl|succe|fail)/i;

export function keyTerms(
  api: Api,
  endpoint: ApiEndpoint,
  key: DeclaredKey,
): Record<'window' | 'scope' | 'failures', string | undefined> {
  const around = [
    endpoint.description,
    ...endpoint.responses.map((each) => each.description),
    api.description,
  ];
  const aboutKeys = (sentence: string): boolean => /idempoten/i.test(sentence) || sentence.includes(key.name);
  const sentences = [
    ...sentencesOf(key.description ?? ''),
    ...around.filter(aboutKeys).flatMap(sentencesOf).filter(aboutKeys),
  ];
  const on = (topic: RegExp): string | undefined => sentences.find((sentence) => topic.test(sentence));
  const window = sentences.find((each) => DURATION.test(each) && KEEPING.test(each) && !WAITING.test(each));
  return { window, scope: on(SCOPE), failures: on(FAILURES) };
}

/**
 * Returns a function that quotes, for a write with no key, where the document speaks of one all the same. `keys` are
 * those that its writes do declare: a general remark is then about them, unless it names a header and none of them is one.
 */
export function undeclaredKeyFinder(
  api: Api,
  keys: DeclaredKey[],
): (endpoint: ApiEndpoint) => string | undefined {
  const texts = keys.length === 0 ? [api.description, ...api.idempotencyTexts()] : [api.description];
  const general = keys.some((key) => key.in === 'header') ? undefined : mentionIn(texts, keys.length > 0);
  return ({ description, responses }) =>
    mentionIn([description, ...responses.map((each) => each.description)], keys.length > 0) ?? general;
}

function mentionIn(texts: string[], headersOnly: boolean): string | undefined {
  const sentences = texts.filter(promisesOneEffect).flatMap(sentencesOf);
  // A webhook's header is one that the API sends.
  const promises = sentences.filter(
    (each) => promisesOneEffect(each) && !deniesOneEffect(each) && !/webhook/i.test(each),
  );
  const mention =
    promises.find((each) => /\bheader\b|idempotency-key/i.test(each)) ??
    promises.find((each) => !headersOnly && /idempoten\w+[ _](?:key|token)/i.test(each));
  return mention && quote(mention);
}

export function statementOn5xx({ responses, description }: ApiEndpoint): string | undefined {
  const errors = responses.filter(({ status }) => status.startsWith('5')).map((each) => each.description);
  const sentence =
    errors.flatMap(sentencesOf).find((each) => ATOMICITY.test(each)) ??
    sentencesOf(description).find((each) => /atomic|all or nothing/i.test(each));
  return sentence && quote(sentence);
}

export function quote(sentence: string): string {
  return `"${sentence.length > MAX_QUOTE_LENGTH ? `${sentence.slice(0, MAX_QUOTE_LENGTH)}…` : sentence}"`;
}
