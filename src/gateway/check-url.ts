import { parseExactJson } from '../base/exact-json.js';
import type { SavedRequest } from '../http/saved-request.js';
import { toResponse, toStored } from '../http/stored-response.js';
import { applied, type Check, notApplied, unknown, type Verdict } from '../ledger/verdicts.js';
import { ask } from './side-request.js';

interface CheckAnswer {
  outcome?: unknown;
  /** The upstream has made sure that this attempt can no longer land. */
  voided?: unknown;
  response?: unknown;
}

/** A check that asks the upstream's own endpoint about an attempt. */
export function checkAt(url: URL): Check {
  return async ({ id, attemptId, kind, scope, key, startedAt, saved, signal }) => {
    const question = { operationId: id, attemptId, kind, scope, key, startedAt, ...(saved as SavedRequest) };
    const answer = await ask(url, {
      method: 'POST',
      headers: [['Content-Type', 'application/json']],
      body: JSON.stringify(question),
      signal,
    });
    // "Not found" is no proof: the request may be on its way, or in a transaction that has yet to commit.
    if (answer.status === 404) return unknown();
    if (answer.status !== 200) throw new Error(`the check endpoint answered ${answer.status}`);
    return verdictOf(new TextDecoder().decode(answer.body));
  };
}

function verdictOf(text: string): Verdict {
  const { outcome, voided, response } = parseExactJson(text) as CheckAnswer;
  if (outcome === 'unknown') return unknown();
  if (outcome === 'applied') return response == null ? { outcome } : applied(toStored(toResponse(response)));
  if (outcome !== 'not-applied') throw new Error('its "outcome" must be applied, not-applied or unknown');
  if (voided !== true) throw new Error('"not-applied" counts only with "voided": true');
  return notApplied();
}
