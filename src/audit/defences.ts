import type { DeclaredKey } from './keys.js';
import type { WriteShape } from './shape.js';

const IN_THE_DATABASE: Record<Exclude<WriteShape, 'lookup'>, string> = {
  insert:
    'Server: put a unique index on a reference that the client chooses, and answer a conflict with the row that is there.',
  increment:
    'Server: write each change as a row with a unique reference, in the transaction that moves the total. Or take the new value in place of a difference.',
  'state-change':
    'Server: make the update conditional on the state that it leaves, and run side effects only if it changed a row.',
  overwrite:
    'Server: set absolute values only, and take If-Match or a version, so that a late copy cannot undo a newer write.',
};

/** What to adopt, in order. Client retries come last: before the server is ready, they only make duplicates. */
export function defencesFor(
  shape: WriteShape,
  idempotent: boolean,
  key: DeclaredKey | undefined,
  keyIsMentioned: boolean,
): string[] {
  const retry = 'with backoff and jitter, within a budget, and no sooner than Retry-After';
  if (shape === 'lookup')
    return [`Client: once you know that it changes nothing, retry it as a read, ${retry}.`];
  const steps = [IN_THE_DATABASE[shape]];
  if (idempotent && !key && shape !== 'increment') return [...steps, `Client: then retry ${retry}.`];
  const keyless = keyIsMentioned
    ? 'Server: check that this write honours the key that the document speaks of, and declare it.'
    : 'Server: take an Idempotency-Key and replay the recorded response. The retrysafe gateway or middleware does this.';
  steps.push(
    key
      ? `Server: claim ${key.name} with a unique insert before the effect, scoped to the account, and replay the recorded response.`
      : keyless,
    'Server: let clients look a request up by its key or reference.',
    `Client: ${key && !key.required ? `always send ${key.name}, though it is optional. Make` : 'make'} one key for each intent, and store it before the first attempt.`,
    `Client: only then retry, with the same key and body, ${retry}.`,
  );
  return steps;
}
