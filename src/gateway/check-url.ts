import { invalid } from '../base/errors.js';
import { parseExactJson } from '../base/json.js';
import { applied, type Check, notApplied, unknown, type Verdict } from '../base/verdicts.js';
import { segmentsOf } from '../http/paths.js';
import { requestOf } from '../http/request-summary.js';
import { toResponse, toStored } from '../http/stored-response.js';
import { ask } from './side-request.js';

interface CheckAnswer {
  outcome?: unknown;
  /** The upstream has made sure that this attempt can no longer land. */
  voided?: unknown;
  response?: unknown;
}

/** A check that asks the upstream's own endpoint about an attempt. */
export function checkAt(url: URL): Check {
  return async ({ id, attemptId, kind, scope, key, startedAt, saved, front, signal }) => {
    const { method, path } = requestOf({ front, saved }) ?? {};
    const question = { operationId: id, attemptId, kind, scope, key, startedAt, method, path };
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

/**
 * The path at which clients could reach the check endpoint through the gateway, and void attempts. Another origin may
 * be another name for the upstream, or a server behind it, so the path is reserved all the same.
 */
export function reservedPathOf(checkUrl: URL, upstreamUrl: URL): string | undefined {
  if (segmentsOf(checkUrl.pathname).length > 0) return checkUrl.pathname;
  if (checkUrl.origin !== upstreamUrl.origin) return undefined;
  throw invalid('--check-url needs a path of its own, which the gateway keeps clients away from.');
}
