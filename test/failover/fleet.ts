import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished } from 'vitest';
import { until } from '../servers/pairs.js';
import { startSwitchboard } from '../servers/switchboard.js';
import { startApi } from '../support/api.js';
import { startGateway } from '../support/cli.js';
import { send } from '../support/client.js';

const CALLERS = 8;
const MAX_KEYS = 5000;

export async function stopping(starting) {
  const started = await starting;
  onTestFinished(() => started.stop());
  return started;
}

/** A pair of servers, and the one address that leads to its primary. */
export async function behindOneAddress(start) {
  const pair = await stopping(start());
  const board = await stopping(startSwitchboard(pair.primary.port));
  async function failOver() {
    await pair.primary.kill();
    await pair.promote();
    board.pointTo(pair.replica.port);
  }
  return { ...pair, board, url: board.before(pair.url), failOver };
}

/** Two gateways on one store, before an API that counts its effects. */
export async function startFleet(store: string | string[], flags: string[] = []) {
  const api = await startApi();
  const start = async (at: number) => {
    const own = [store].flat()[at] ?? [store].flat()[0];
    const gateway = await startGateway(api.url, ['--admin-port', '0', ...flags], { store: own });
    const [, admin] = await gateway.printed(/\n.*?(http:\/\/127\.0\.0\.1:\d+)\/#/);
    return { ...gateway, readiness: async () => (await fetch(`${admin}/readyz`)).status };
  };
  const gateways = [await start(0), await start(1)];
  /** Each key that was sent: to which gateway, and the answer if that was a success. */
  const sent = new Map<string, { at: number; text?: string }>();

  async function post(at: number, key = `key-${sent.size}`) {
    const entry = { at, text: undefined };
    sent.set(key, entry);
    const response = await send(gateways[at].url, { key });
    if (response.status === 201) entry.text = response.text;
    return response;
  }

  const fleet = {
    api,
    gateways,
    start,
    post,
    acknowledged: () => [...sent.values()].filter(({ text }) => text).length,
    alarms: () => gateways.flatMap(({ logs }) => logs().filter(({ alarm }) => alarm)),
    codes: () => fleet.alarms().map(({ alarm }) => alarm),

    /** Resolves once this many more keys have been acknowledged. */
    async progress(count: number) {
      const goal = fleet.acknowledged() + count;
      await until(`${count} more keys were acknowledged`, async () => fleet.acknowledged() >= goal);
    },

    /** Sends new keys to both gateways for the length of `work`. */
    async underLoad(work: () => Promise<unknown>) {
      let isOver = false;
      const callers = Array.from({ length: CALLERS }, async (_, caller) => {
        while (!isOver && sent.size < MAX_KEYS)
          await sleep((await post(caller % 2)).status === 201 ? 20 : 100);
      });
      await work().finally(() => (isOver = true));
      await Promise.all(callers);
    },

    /** Retries every key at the gateway that did not have it, until it succeeds. None may run twice, or change its answer. */
    async expectEachOnce() {
      const left = [...sent];
      const changed = [];
      const retry = async () => {
        for (let next = left.pop(); next; next = left.pop()) {
          const [key, { at, text }] = next;
          let response;
          const retried = async () => (response = await send(gateways[1 - at].url, { key })).status === 201;
          await until(`${key} succeeded`, retried).catch((cause) => {
            throw new Error(
              `${store}: ${key} still gets ${response.text}. ${JSON.stringify(fleet.alarms())}`,
              { cause },
            );
          });
          if (text && text !== response.text) changed.push(key);
        }
      };
      await Promise.all(Array.from({ length: 16 }, retry));
      expect({ effects: api.effects.length, changed }).toEqual({ effects: sent.size, changed: [] });
    },
  };
  return fleet;
}
