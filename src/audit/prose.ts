/** Reads what a description says about duplicates, one sentence at a time. */

const PROMISES =
  /idempoten|de-?dup|safe(?:ly)? (?:to )?retr|retr\w+ safely|(?:prevent|avoid|detect|ignor|reject|check)\w* [^.]{0,40}duplicat|(?:processed|executed|applied) (?:only|at most) once|already been (?:completed|processed)/i;
/** Enough for a field that names the request itself. Of any other, such as the id of a job to retry, it says nothing. */
const HINTS =
  /\bretr(?:y|ying|ies|ied)\b|be replayed|resubmit|second request|existing request id|same id is used again/i;
const DENIES =
  /(?:\b(?:not|never|no|nor|unlike|instead of)|n['’]t) (?:[\w-]+ ){0,4}\W?(?:idempoten|de-?dup|(?:prevent|detect|stop)\w* duplicat)|idempoten[\w -]{1,20}(?: not|n['’]t) (?:\w+ )?(?:supported|implemented|guaranteed)/i;
/** Makes a denial a caveat: "after ten minutes it may not be idempotent". */
const CONDITION = /\b(?:if|after|unless|when|without|otherwise|once|beyond|across|may|might|reuse)\b/i;
const UNUSED =
  /^(?:(?:this \w+|it) )?(?:is )?(?:currently )?(?:not used|unused|ignored|has no effect|reserved for future use)\W*$/i;

const BLOCK_TAG = /<\/?(?:p|li|ul|ol|br|note|important|div|h\d)\b[^<>]*>/gi;
const INLINE_TAG = /<\/?(?:a|b|i|em|strong|code)\b[^<>]*>/gi;

/** Descriptions are Markdown, and may hold HTML. */
export function sentencesOf(text: string): string[] {
  return text
    .replace(BLOCK_TAG, '\n\n')
    .replace(INLINE_TAG, '')
    .split(/(?<=[.!?])\s+|\r?\n\r?\n/)
    .map((sentence) => sentence.replace(/\s+/g, ' ').trim());
}

export function promisesOneEffect(text: string): boolean {
  return PROMISES.test(text);
}

export function hintsAtRetries(text: string): boolean {
  return HINTS.test(text);
}

/** Whether it says, with no condition, that duplicates are not stopped. */
export function deniesOneEffect(text: string): boolean {
  return sentencesOf(text).some((each) => UNUSED.test(each) || (DENIES.test(each) && !CONDITION.test(each)));
}

/** The stricter test, for a field that is named as a key. Its "no idempotency without it" is no denial. */
export function saysUnused(text: string): boolean {
  return sentencesOf(text).some((each) => UNUSED.test(each));
}
