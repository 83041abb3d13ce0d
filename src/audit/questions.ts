/** The seven questions, answered from the document and from what the probes saw. */
import { methodProperties } from '../retry/methods.js';
import { retryAfterMs } from '../retry/retry-after.js';
import { type Api, type ApiEndpoint, nameOf, type Parameter, wordsOf } from './document/endpoint.js';
import { findItemKey, isLikelyKeyName } from './keys.js';
import { isConclusive } from './probe/results.js';
import type { Evidence } from './probe/suite.js';
import type { ProbeName, ProbeReport, Question } from './report/report.js';
import type { Routes } from './routes.js';
import { shapeOf } from './shape.js';
import { keyTerms, quote, statementOn5xx } from './statements.js';

interface EndpointFacts extends Evidence {
  api: Api;
  routes: Routes;
  endpoint: ApiEndpoint;
  idempotent: boolean;
  /** The probes that reached a conclusion, and the first of them that failed. */
  seen: Partial<Record<ProbeName, ProbeReport>>;
  failure: ProbeReport | undefined;
}

type QuestionAnswer = Omit<Question, 'question'>;

const QUESTIONS: [string, (facts: EndpointFacts) => QuestionAnswer][] = [
  ['Is the method idempotent by default?', byDefault],
  ['If not, what makes it so?', defence],
  ['Can a client find out whether a request was applied?', lookup],
  ['Can "never sent" be told from "sent with no answer"?', doubt],
  ['Is a 5xx all or nothing?', atomicity],
  ['Is there a Retry-After, and in which form?', retryAfter],
  ['What are the window, the scope and the fate of failed records?', terms],
];

export function answerQuestions(
  api: Api,
  routes: Routes,
  endpoint: ApiEndpoint,
  evidence: Evidence,
): Question[] {
  const concluded = evidence.probes.filter(isConclusive);
  const seen = Object.fromEntries(concluded.map((probe) => [probe.name, probe]));
  const failure = concluded.find(({ result }) => result === 'failed');
  const { idempotent } = methodProperties(endpoint.method);
  const facts = { ...evidence, api, routes, endpoint, idempotent, seen, failure };
  return QUESTIONS.map(([question, answer]) => ({ question, ...answer(facts) }));
}

function byDefault({ endpoint: { method }, idempotent, seen: { repeat } }: EndpointFacts): QuestionAnswer {
  if (!idempotent) return { answer: 'no', evidence: `HTTP makes no such promise for ${method}.` };
  const evidence = `HTTP promises it for ${method}. ${repeat?.detail ?? 'Whether this API keeps the promise was not tested.'}`;
  if (repeat?.result !== 'failed' || repeat.fault === 'duplicate-500') return { answer: 'yes', evidence };
  return { answer: 'no', evidence, fix: 'Keep the promise, or use POST with a key.' };
}

function defence(facts: EndpointFacts): QuestionAnswer {
  const { key, undeclaredKey, endpoint, idempotent, failure } = facts;
  const { repeat } = facts.seen;
  const declared = key
    ? `The key ${key.name}, in the ${key.in}${key.required === false ? ' (optional)' : ''}.`
    : '';
  if (failure) {
    return { answer: 'no', evidence: `${declared} ${failure.detail}`.trim(), fix: 'See the findings.' };
  }
  if (key)
    return { answer: 'yes', evidence: `${declared} ${repeat?.detail ?? 'That it works was not tested.'}` };
  if (idempotent) return { answer: 'not needed', evidence: 'The method is idempotent.' };
  if (repeat) return { answer: 'yes', evidence: `The write itself, with no key. ${repeat.detail}` };
  if (undeclaredKey) {
    const evidence = `The document speaks of a key, and declares none for this write: ${undeclaredKey}`;
    return { answer: 'not declared', evidence, fix: 'If this write takes that key, declare it.' };
  }
  const fix = 'Take an Idempotency-Key, and declare it.';
  const itemKey = findItemKey(endpoint);
  if (itemKey)
    return { answer: 'partly', evidence: `Each item has a key, ${itemKey}. The request has none.`, fix };
  if (endpoint.parameters.some(({ name }) => /^if-(?:none-)?match$/i.test(name))) {
    const evidence = 'A precondition stops a second copy, but its 412 does not say whose write came first.';
    return { answer: 'partly', evidence, fix };
  }
  return { answer: 'not declared', evidence: 'The document names no key.', fix };
}

function lookup({ endpoint, routes, key, seen, failure }: EndpointFacts): QuestionAnswer {
  const readers = routes.readersOf(endpoint).map((reader) => reader.endpoint);
  const isOwnName = (name: string): boolean =>
    isLikelyKeyName(name) ||
    name === key?.name ||
    (/\b(?:ref|reference|external)\b/.test(wordsOf(name)) &&
      endpoint.body?.schema.properties.has(name) === true);
  for (const reader of readers) {
    const filter = reader.parameters.find((each) => each.in === 'query' && isOwnName(each.name));
    if (filter) return { answer: 'yes', evidence: `${nameOf(reader)} filters by ${filter.name}.` };
  }
  if (key && !failure && seen.repeat?.result === 'passed') {
    return {
      answer: 'yes',
      evidence: 'A repeat with the same key gets the result, and applies nothing again.',
    };
  }
  const fix = 'Add a lookup by the key, or by a reference that the client chose.';
  const [reader] = readers;
  if (!reader)
    return {
      answer: 'not declared',
      evidence: 'No GET finds a request by anything that the client knows.',
      fix,
    };
  if (
    !failure &&
    endpoint.method !== 'POST' &&
    shapeOf(endpoint) !== 'increment' &&
    reader.path.endsWith('}')
  ) {
    return { answer: 'yes', evidence: `${nameOf(reader)} shows the resource, whose path the client knows.` };
  }
  return {
    answer: 'partly',
    evidence: `${nameOf(reader)} shows the state, but not which request made it.`,
    fix,
  };
}

function doubt({ key, seen, failure }: EndpointFacts): QuestionAnswer {
  const lost = seen['lost response'];
  const fix = 'Have the client note whether any byte left, and treat every later failure as unknown.';
  if (lost?.result === 'passed') {
    return { answer: 'not needed', evidence: `A retry is right in both cases. ${lost.detail}` };
  }
  const harm = lost ?? failure;
  if (harm) return { answer: 'no', evidence: `Not by sending it again. ${harm.detail}`, fix };
  if (seen.repeat) return { answer: 'not needed', evidence: 'A repeat changes nothing more.' };
  const hope = key ? 'the key works' : 'the write is idempotent';
  return { answer: 'not tested', evidence: `Only the client can tell, and it need not if ${hope}.`, fix };
}

function atomicity(facts: EndpointFacts): QuestionAnswer {
  const fix =
    'Commit the effect and its record in one transaction, or say in each 5xx whether it was applied.';
  if (facts.effectAfter5xx)
    return { answer: 'no', evidence: 'A request got a 5xx, and left an effect.', fix };
  if (facts.effectAfter5xx === false) {
    return { answer: 'partly', evidence: 'The 5xx that was seen left no effect. Another may.', fix };
  }
  const header = declaredHeader(facts, /^(?:idempotency-outcome|transient-error|[\w-]+-should-retry)$/i);
  if (header) return { answer: 'partly', evidence: `${header.name} says whether to retry.` };
  const statement = statementOn5xx(facts.endpoint);
  if (statement) return { answer: 'not tested', evidence: `The document says: ${statement}` };
  const evidence = 'The document does not say, and a probe cannot cause one. Treat a 5xx as unknown.';
  return { answer: 'not declared', evidence, fix };
}

function retryAfter(facts: EndpointFacts): QuestionAnswer {
  const fix =
    'Send Retry-After, in seconds, with each 429 and 503, and with a 409 for a request still running.';
  for (const { response } of facts.probes.flatMap(({ exchanges }) => exchanges)) {
    const value = response?.headers['retry-after'];
    if (!value) continue;
    const evidence = `A ${response.status} had Retry-After: ${value}`;
    if (retryAfterMs(value, Date.now()) === undefined) {
      return { answer: 'partly', evidence: `${evidence}, which is neither seconds nor an HTTP date.`, fix };
    }
    return { answer: 'yes', evidence: `${evidence}, ${/^\d/.test(value) ? 'in seconds' : 'a date'}.` };
  }
  const header = declaredHeader(facts, /^retry-after$/i);
  if (!header) return { answer: 'not declared', evidence: 'No response declares it.', fix };
  const hints = `${header.schema.type} ${JSON.stringify(header.schema.keywords.format)} ${header.description}`;
  const forms = [/integer|number|second/i.test(hints) && 'in seconds', /\bdate/i.test(hints) && 'as a date'];
  const form = forms.filter(Boolean).join(' or ') || 'in a form that it does not state';
  return { answer: 'yes', evidence: `The document declares it on ${header.status}, ${form}.` };
}

function terms({ key, api, endpoint, idempotent, seen }: EndpointFacts): QuestionAnswer {
  if (!key && idempotent) return { answer: 'not needed', evidence: 'There is no key to keep.' };
  const fix =
    'State how long a key is kept, whose keys can collide, and whether a failed request frees its key.';
  if (!key) return { answer: 'not declared', evidence: 'No key is declared.', fix };
  const stated = keyTerms(api, endpoint, key);
  const parts = [
    ['Window', stated.window, seen['late repeat']],
    ['Scope', stated.scope, seen['second user']],
    ['Failed records', stated.failures, undefined],
  ] as const;
  const evidence = parts
    .map(([term, said, probe]) =>
      [`${term}:`, said ? quote(said) : 'not declared.', probe?.detail ?? ''].join(' ').trim(),
    )
    .join('\n');
  if (parts.every(([, said]) => said)) return { answer: 'yes', evidence };
  return {
    answer: parts.some(([, said, probe]) => said || probe) ? 'partly' : 'not declared',
    evidence,
    fix,
  };
}

function declaredHeader(
  { endpoint }: EndpointFacts,
  pattern: RegExp,
): (Parameter & { status: string }) | undefined {
  return endpoint.responses
    .flatMap(({ status, headers }) => headers.map((header) => ({ ...header, status })))
    .find(({ name }) => pattern.test(name));
}
