/**
 * Where the absence of a receipt may be believed. `--receipts` is the operator's word that the app writes them, and this
 * is the evidence for that word, route by route. It is kept in the store, so gateways share it and a restart keeps it.
 */
import { digest } from '../../base/digest.js';
import { hostNamesOf } from '../../http/fingerprint.js';
import type { RequestHead } from '../../http/messages.js';
import { rawPathOf, segmentsOf } from '../../http/paths.js';
import type { Route } from '../../http/routes.js';
import { type Engine, readDocument, rewriteDocument } from '../../ledger/front.js';

/** When a route's requests last did, and did not, leave a receipt. A stored format. */
interface ReceiptEvidence {
  seenAt?: number;
  missedAt?: number;
}

/** One instance among many may be the one that writes none, so the next receipt does not bring the trust back. */
const DISTRUST_MS = 3_600_000;
/** Each gateway stores a finding this often at most. */
const REPEAT_AFTER_MS = 60_000;
const MAX_REMEMBERED = 10_000;
/** A number, or a long token with a digit in it, such as a UUID or `cus_9s6XKzkNRi`. */
const LOOKS_LIKE_ID = /^\d+$|^(?=.*\d)[\w-]{12,}$/;

/** A name that is the same for the requests that one handler serves, as near as can be told. */
export function routeNameOf(head: RequestHead, { segments }: Route): string {
  const pattern = segments.includes('*')
    ? segmentsOf(rawPathOf(head)).map((segment, at, all) =>
        // A number at the start, or after `api`, is a version.
        at > 0 && all[at - 1] !== 'api' && LOOKS_LIKE_ID.test(segment) ? ':id' : segment,
      )
    : segments;
  return `${head.method} ${hostNamesOf(head)[0]}/${pattern.join('/')}`;
}

export class Trust {
  readonly #engine: Engine;
  readonly #keepMs: number;
  /** What this gateway has stored lately. */
  readonly #stored = new Map<string, ReceiptEvidence>();

  /** A miss must be kept for as long as an attempt from before it could be settled. */
  constructor(engine: Engine, keepMs: number) {
    this.#engine = engine;
    this.#keepMs = keepMs + DISTRUST_MS;
  }

  async allows(route: string, attemptStartedAt: Date): Promise<boolean> {
    const { seenAt, missedAt } =
      (await readDocument<ReceiptEvidence>(this.#engine.records, documentOf(route))) ?? {};
    if (seenAt === undefined) return false;
    return missedAt === undefined || Math.min(seenAt, attemptStartedAt.getTime()) > missedAt + DISTRUST_MS;
  }

  /** Resolves to false if this gateway has stored the same finding just before. */
  async record(route: string, finding: keyof ReceiptEvidence): Promise<boolean> {
    const now = Date.now();
    const stored = this.#stored.get(route);
    if (now < (stored?.[finding] ?? 0) + REPEAT_AFTER_MS) return false;
    await rewriteDocument<ReceiptEvidence>(
      this.#engine.records,
      documentOf(route),
      (evidence) => ({ ...evidence, [finding]: now }),
      this.#keepMs,
    );
    if (this.#stored.size >= MAX_REMEMBERED) this.#stored.clear();
    this.#stored.set(route, { ...stored, [finding]: now });
    return true;
  }
}

function documentOf(route: string): { kind: string; key: string } {
  return { kind: 'retrysafe:receipts', key: digest(route) };
}
