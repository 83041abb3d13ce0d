import { RetrysafeError } from '../../src/index.js';
import { ServerChangedError } from '../../src/ledger/front.js';
import { memoryStore } from '../../src/stores/memory/index.js';
import { callOver } from './network.js';

/** Memory stores that take over from each other. Each starts from the log of the last, without its newest writes. */
export class ReplicatedStore {
  #timeline;
  #log = [];
  #replayingAt;
  #server = this.#newServer();
  #instance = 1;
  #upAt = 0;

  constructor(timeline) {
    this.#timeline = timeline;
  }

  /** Returns how many calls were lost. */
  failOver(lagMs: number, downMs: number) {
    const { now } = this.#timeline;
    const lost = this.#log.filter(({ at }) => at > now - lagMs).length;
    this.#log.length -= lost;
    this.#server = this.#newServer();
    for (const { at, method, argument } of this.#log) {
      this.#replayingAt = at;
      void this.#server[method](argument);
    }
    this.#replayingAt = undefined;
    this.#instance++;
    this.#upAt = now + downMs;
    return lost;
  }

  /** The store as one process reaches it. */
  over(world, clock) {
    const remote =
      (method: string) =>
      async (argument, ...more) => {
        const instance = more[method === 'postpone' ? 0 : 1];
        const serve = () =>
          this.#serve(method, argument, instance).then(
            (answer) => ({ answer }),
            (error) => ({ error }),
          );
        const { answer, error } = await callOver(world, clock, 'store', serve);
        if (error) throw error;
        return answer;
      };
    const methods = ['identify', 'write', 'read', 'list', 'postpone', 'expired'];
    return { ...this.#server, ...Object.fromEntries(methods.map((method) => [method, remote(method)])) };
  }

  async #serve(method: string, argument, meantFor: string | undefined) {
    const instance = String(this.#instance);
    if (this.#timeline.now < this.#upAt) throw new RetrysafeError('STORE_UNAVAILABLE', 'connection refused');
    if (method === 'identify') return { instance, history: instance };
    if (meantFor !== undefined && meantFor !== instance) throw new ServerChangedError();
    if (method === 'write' || method === 'postpone')
      this.#log.push({ at: this.#timeline.now, method, argument });
    return this.#server[method](argument);
  }

  #newServer() {
    return memoryStore({ now: () => Math.floor(this.#replayingAt ?? this.#timeline.now) });
  }
}
