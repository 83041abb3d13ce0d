/**
 * A lost receipt must not pass for an absent one. So the gateway keeps a witness in the table: a row that is older than
 * each attempt which it then forwards, and whose id names the server. Whatever can lose an attempt's receipt, such as a
 * sweep, a restore or a failover, also loses its witness, changes the server, or is noticed here.
 */
import { randomBytes } from 'node:crypto';
import type { Clock } from '../../base/clock.js';
import { digest } from '../../base/digest.js';
import type { ReceiptTable, Snapshot } from './table.js';

/** A restore that no gateway lives through is noticed only if it goes back past a witness. */
const RENEW_EVERY_MS = 60_000;
/** A loss takes the newest rows, so a few are enough. */
const WATCHED_RECEIPTS = 15;

export class Witnesses {
  /** For the attempts that start now. */
  current = '';
  readonly #table: ReceiptTable;
  readonly #clock: Clock;
  readonly #renewEveryMs: number;
  /** The last receipts that this gateway has seen since the current witness. */
  #receipts: string[] = [];
  #renewAt = 0;

  /** `keepMs` is the age at which the sweep deletes a row. */
  constructor(table: ReceiptTable, clock: Clock, keepMs: number) {
    this.#renewEveryMs = Math.min(RENEW_EVERY_MS, keepMs / 2);
    this.#table = table;
    this.#clock = clock;
  }

  /** The rows that `review` needs in its snapshot. */
  get watched(): string[] {
    return [this.current, ...this.#receipts];
  }

  saw(receipt: string): void {
    if (this.#receipts.push(receipt) > WATCHED_RECEIPTS) this.#receipts.shift();
  }

  /** Keeps the current witness valid. `watched` is as it was when the snapshot was read. Resolves to whether the database may have lost writes since the last call. */
  async review(snapshot: Snapshot, watched: string[] = []): Promise<boolean> {
    const hasLost =
      this.current !== '' &&
      (!isOf(snapshot.server, this.current) || watched.some((id) => !snapshot.rows.has(id)));
    if (hasLost) await this.#table.retireWitnesses();
    if (hasLost || !vouches(snapshot, this.current) || this.#clock.now() >= this.#renewAt) {
      const id = prefixOf(snapshot.server) + randomBytes(9).toString('hex');
      await this.#table.insert(id, 'witness');
      // The insert gives way to a lock, and a witness that is not there would look like a loss.
      if (!(await this.#table.read([id])).rows.has(id)) throw new Error('the table is locked');
      this.current = id;
      this.#receipts = [];
      this.#renewAt = this.#clock.now() + this.#renewEveryMs;
    }
    return hasLost;
  }
}

/** Whether the table still has every row that was committed after this witness. */
export function vouches({ rows, server }: Snapshot, witness: string): boolean {
  return rows.get(witness)?.marker === 'witness' && isOf(server, witness);
}

function isOf(server: string, witness: string): boolean {
  return witness.startsWith(prefixOf(server));
}

function prefixOf(server: string): string {
  return `${digest(server).slice(0, 8)}.`;
}
