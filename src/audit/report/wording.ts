/** Phrases that the page and the terminal share. */
import type { OperationReport, Report } from './report.js';

export const NO_SECOND_USER = 'No second user was given. Add --second-user.';

export const HOW_TO_PROBE =
  'A document proves nothing. For a real verdict, run the API with test data and add --url ADDRESS --probe.';

export function describeRetry({ retryable, key, undeclaredKey }: OperationReport): string {
  if (retryable === 'by-default') return 'by default';
  if (key) return `with ${key.in} ${key.name}`;
  return undeclaredKey ? 'key mentioned, not declared' : 'not declared';
}

/** What to know first, if anything. */
export function describeRisk({ summary: { risky }, probed }: Report): string | undefined {
  if (risky === 0) return undefined;
  const writes = counted(risky, probed ? 'unverified write' : 'write');
  const [looks, them] = risky === 1 ? ['looks', 'it'] : ['look', 'them'];
  return `${writes} ${looks} like an insert or an increment, with no key. A retry may apply ${them} twice.`;
}

export function describeUndeclaredKey({ operations }: Report): string | undefined {
  const mention = operations.find(({ undeclaredKey }) => undeclaredKey)?.undeclaredKey;
  if (!mention) return undefined;
  return `The document speaks of a key that it does not declare: ${mention} If the API takes it, name it with --key header:NAME.`;
}

export function describeSummary({ summary, probed }: Report): string {
  const { writes, keyed, safe, unsafe, unverified } = summary;
  const total = `${counted(writes, 'write')}, ${keyed} with a key`;
  // "0 unsafe" would read as an all-clear.
  if (!probed || safe + unsafe === 0) return `${total}. None is known to be safe.`;
  return `${total}: ${unsafe} unsafe, ${unverified} unverified, ${safe} safe.`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
