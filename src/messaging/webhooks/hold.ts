import type { Engine, RecordVersion } from '../../ledger/front.js';
import { type DeliveryProgress, type EntryNotes, entryContent } from './entry.js';

/**
 * One process's lease on an entry, which keeps the others from delivering it meanwhile. That only saves work, so a
 * delivery that loses its lease goes on, and its last write is refused.
 */
export class WebhookHold {
  confirmedAt: number;
  readonly #engine: Engine;
  readonly #version: RecordVersion;
  readonly #request: Uint8Array;
  readonly #notes: EntryNotes;
  #isRenewing = false;

  /** `version` is that of the write which took the lease, and which was sent at `sentAt`. */
  constructor(
    engine: Engine,
    version: RecordVersion,
    request: Uint8Array,
    notes: EntryNotes,
    sentAt: number,
  ) {
    this.#engine = engine;
    this.#version = { id: version.id, token: version.token, revision: version.revision };
    this.#request = request;
    this.#notes = notes;
    this.confirmedAt = sentAt;
    engine.leases.keep(this);
  }

  renew(): void {
    if (this.#isRenewing) return;
    this.#isRenewing = true;
    const { clock, leases } = this.#engine;
    const sentAt = clock.now();
    void this.#write(this.#notes, leases.durationMs)
      .then((isHeld) => (isHeld ? (this.confirmedAt = sentAt) : leases.drop(this)))
      .catch(() => {}) // The next tick tries again.
      .finally(() => (this.#isRenewing = false));
  }

  interrupt(): void {}

  /** If a failover brings the entry back, the event's own record says whether it still has to be handled. */
  remove(): Promise<boolean> {
    this.#engine.leases.drop(this);
    return this.#engine.records.removeRevocably(this.#version);
  }

  giveBack(progress: DeliveryProgress | undefined, dueInMs: number): Promise<boolean> {
    this.#engine.leases.drop(this);
    return this.#write({ ...this.#notes, ...progress }, dueInMs);
  }

  async #write(notes: EntryNotes, dueInMs: number): Promise<boolean> {
    this.#version.revision++;
    const condition = { ...this.#version, ifToken: this.#version.token };
    const content = entryContent(this.#request, notes, dueInMs);
    return (await this.#engine.records.put({ type: 'update', ...condition, ...content })) === true;
  }
}
