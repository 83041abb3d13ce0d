import { randomUUID } from 'node:crypto';
import { defineFlow, openFlows } from '../dist/flows/index.js';
import { type Ledger, openLedger } from '../dist/index.js';
import { redisStore } from '../dist/stores/redis/index.js';
import { postgresUrl, redisClient } from './databases.js';
import type { FlowContender } from './flows/contenders.js';
import { startWorker } from './flows/start-worker.js';
import type { Comparison, Defer, Side } from './harness.js';
import { orderOf } from './payloads.js';
import { DATABASES } from './sql-databases.js';

/** Each side has a process, and its callers are in there. One call from here has it run `operations` flows. */
function row(peerName: FlowContender, callers: number, operations: number): Comparison {
  const side =
    (name: FlowContender): Side =>
    async (defer) => {
      const worker = await startWorker(name, await postgresUrl(defer), 'idle');
      defer(() => worker.kill());
      return () => worker.run(operations, callers);
    };
  const name = `Postgres: flow of three steps${callers === 1 ? ', one caller' : ''}`;
  return { name, ours: side('retrysafe'), peer: side(peerName), peerName, callers: 1, operations };
}

const STEPS = ['reserve', 'charge', 'ship'];

const LEDGERS: Record<string, (defer: Defer) => Promise<Ledger>> = {
  SQLite: async (defer) => (await DATABASES.SQLite(defer)).open(),
  MySQL: async (defer) => (await DATABASES.MySQL(defer)).open(),
  async Redis(defer) {
    const ledger = await openLedger({ store: redisStore(await redisClient(defer)) });
    defer(() => ledger.close());
    return ledger;
  },
};

/** The peers run on Postgres alone. Elsewhere a flow is set against its steps as separate operations. */
function againstRun([store, open]: [string, (typeof LEDGERS)[string]]): Comparison {
  const input = orderOf(200);
  return {
    name: `${store}: flow of three steps`,
    peerName: 'three calls of run',
    async ours(defer) {
      const checkout = defineFlow('checkout', async (flow, order: object) => {
        for (const step of STEPS) await flow.step(step, () => order);
      });
      const flows = await openFlows({ ledger: await open(defer), flows: [checkout] });
      defer(() => flows.close());
      return () => flows.run(checkout, { key: randomUUID(), input });
    },
    async peer(defer) {
      const ledger = await open(defer);
      return async () => {
        for (const kind of STEPS) await ledger.run({ kind, key: randomUUID(), input }, () => input);
      };
    },
  };
}

export const flowComparisons = [
  row('DBOS', 64, 512),
  row('DBOS', 1, 32),
  row('OpenWorkflow', 64, 512),
  ...Object.entries(LEDGERS).map(againstRun),
];
