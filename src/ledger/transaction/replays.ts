import { decideClaim, type Matcher } from '../record/claim-decision.js';
import type { Records } from '../store/records.js';
import type { RecordName, StoredRecord } from '../store/store.js';

/** A read costs about a quarter of a transaction, so it pays for as long as one call in four is a replay. */
const READS_AFTER_A_REPLAY = 4;

/**
 * Answers a replay with a read, which concurrent calls share and which takes no lock. For a new key that read is
 * wasted, so calls begin with one only while replays keep coming.
 */
export class TransactionReplays {
  readonly #records: Records;
  #readsLeft = 0;

  constructor(records: Records) {
    this.#records = records;
  }

  get areLikely(): boolean {
    return this.#readsLeft > 0;
  }

  note(wasReplay: boolean): void {
    this.#readsLeft = wasReplay ? READS_AFTER_A_REPLAY : this.#readsLeft - 1;
  }

  /** Anything but a finished record of this request, a failed read included, is left for the claim to decide. */
  async find(
    { id, fingerprint }: RecordName,
    matches: Matcher | undefined,
  ): Promise<StoredRecord | undefined> {
    const record = await this.#records.read(id).catch(() => void (this.#readsLeft = 0));
    return record && decideClaim(record, { fingerprint, matches }).type === 'done' ? record : undefined;
  }
}
