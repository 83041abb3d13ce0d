import { USERS_OF_RECORDS } from './failovers.js';
import { type Blow, STALL_MS } from './plan.js';
import type { Servers } from './servers.js';
import type { System } from './system.js';

const DISCONNECT = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`;

/** Strikes blows. Those on one target take turns, and the rest overlap. */
export class Striker {
  readonly tally = { kills: 0, databaseKills: 0, brokerKills: 0, stalls: 0, disconnects: 0, poolDrops: 0 };
  readonly #servers: Servers;
  readonly #system: System;
  readonly #recoveries = new Map<string, Promise<unknown>>();

  constructor(servers: Servers, system: System) {
    this.#servers = servers;
    this.#system = system;
  }

  /** Waits until the target is at work again, so that each blow counts. It does not wait for the recovery. */
  async strike(blow: Blow): Promise<void> {
    const targets = blow.type === 'fail-over' ? USERS_OF_RECORDS : [blow.target];
    for (const target of targets) {
      await this.#recoveries.get(target);
      await this.#system.parties.get(target)?.ready();
    }
    const recovery = this.#inflict(blow);
    for (const target of targets) this.#recoveries.set(target, recovery);
  }

  recovered(): Promise<unknown> {
    return Promise.all(this.#recoveries.values());
  }

  async #inflict({ type, target }: Blow): Promise<unknown> {
    const { tally } = this;
    const party = this.#system.parties.get(target);
    switch (type) {
      case 'stall':
        tally.stalls++;
        return party.stall(STALL_MS);
      case 'disconnect':
        tally.disconnects++;
        return this.#servers.sql(DISCONNECT);
      case 'fail-over':
        return this.#servers.records.failOver();
      case 'drop-pool':
        tally.poolDrops++;
        return this.#servers.rpc('anvil_dropAllTransactions');
      case 'kill':
        tally.kills++;
        if (party) return party.kill();
        tally[target === 'postgres' ? 'databaseKills' : 'brokerKills']++;
        await this.#servers[target].kill();
        return this.#servers[target].start();
    }
  }
}
