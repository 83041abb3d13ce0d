import { expect, test } from 'vitest';
import { outcomeOf } from '../../src/fetch/index.js';
import { startApi } from '../support/api.js';
import { startGateway } from '../support/cli.js';
import { faultProxy } from '../support/fault-proxy.js';
import { keyedFetch, order, status } from './scripted.js';

const ORDERS = 2000;

test.each([
  ['a third of exchanges', { 'drop-request': 1 / 6, 'drop-response': 1 / 9, 'cut-response': 1 / 18 }, 0.97],
  [
    'a third of requests and a third of the responses',
    { 'drop-request': 1 / 3, 'drop-response': 2 / 9 },
    0.85,
  ],
])(
  'through a proxy that drops %s, 2,000 orders make no duplicate and no false outcome',
  { timeout: 240_000 },
  async (_, rates, settledShare) => {
    // Every twentieth order is declined, so that "not applied" is put to the test too.
    const [arrivals, placed] = [Array(ORDERS).fill(0), Array(ORDERS).fill(0)];
    const api = await startApi((response, _number, { body }) => {
      const { id } = JSON.parse(body);
      arrivals[id]++;
      if (id % 20) placed[id]++;
      status(id % 20 ? 201 : 402, {}, body)(response);
    });
    const gateway = await startGateway(api.url);
    const proxy = await faultProxy(gateway.url, { rates });

    const fetch = keyedFetch();
    const outcomes = [];
    let next = 0;
    const caller = async () => {
      for (let id = next++; id < ORDERS; id = next++) {
        const result = await fetch(proxy.url, { ...order, body: JSON.stringify({ id }) }).catch(
          (error) => error,
        );
        outcomes[id] = outcomeOf(result);
        if (result.ok) expect(await result.json().catch(() => ({ id }))).toEqual({ id });
      }
    };
    await Promise.all(Array.from({ length: 32 }, caller));
    await proxy.idle();

    expect(Math.max(...arrivals)).toBe(1);
    const truth = placed.map((count) => (count ? 'applied' : 'not-applied'));
    expect(outcomes.filter((outcome, id) => outcome !== 'unknown' && outcome !== truth[id])).toEqual([]);
    const count = (outcome) => outcomes.filter((each) => each === outcome).length;
    expect(count('not-applied')).toBeGreaterThan(50);
    expect(1 - count('unknown') / ORDERS).toBeGreaterThan(settledShare);
    expect(proxy.exchanges.length).toBeGreaterThan(ORDERS * 1.3);
  },
);
