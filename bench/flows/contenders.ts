/** A checkout of three steps in each library, on Postgres with a pool of ten. */
import { randomUUID } from 'node:crypto';
import pg from 'pg';
import { orderOf } from '../payloads.js';

/** What the steps do. `reference` names an attempt, where the library has such a name. */
export interface Outside {
  act(step: string, reference?: string): Promise<object>;
  /** Whether the attempt was applied. After this it no longer can be. */
  findOrVoid(reference: string): Promise<boolean>;
}

/** Runs `count` new checkouts to their end, from so many concurrent callers. */
export type RunCheckouts = (count: number, callers: number) => Promise<void>;

const STEPS = ['reserve', 'charge', 'ship'];
const order = orderOf(200);

function eachBy(checkOut: (key: string) => Promise<unknown>): RunCheckouts {
  return async (count, callers) => {
    let left = count;
    const caller = async (): Promise<void> => {
      while (left-- > 0) await checkOut(randomUUID());
    };
    await Promise.all(Array.from({ length: callers }, caller));
  };
}

async function retrysafe(url: string, outside: Outside, hasCheck: boolean): Promise<RunCheckouts> {
  const { applied, notApplied, openLedger } = await import('../../dist/index.js');
  const { defineFlow, openFlows } = await import('../../dist/flows/index.js');
  const { postgresStore } = await import('../../dist/stores/postgres/index.js');
  const check = async ({ attemptId }: { attemptId: string }): Promise<ReturnType<typeof applied<object>>> =>
    (await outside.findOrVoid(attemptId)) ? applied({}) : notApplied();
  const checkout = defineFlow('checkout', async (flow, _order: object) => {
    for (const step of STEPS)
      await flow.step(step, (op) => outside.act(step, op.attemptId), hasCheck ? { check } : {});
  });
  const store = postgresStore(new pg.Pool({ connectionString: url, max: 10 }));
  const flows = await openFlows({ ledger: await openLedger({ store, onAlarm() {} }), flows: [checkout] });
  return eachBy(async (key) => {
    if ((await flows.run(checkout, { key, input: order })).replayed)
      throw new Error('A new key was replayed.');
  });
}

async function dbos(url: string, outside: Outside): Promise<RunCheckouts> {
  const { DBOS } = await import('@dbos-inc/dbos-sdk');
  const checkout = DBOS.registerWorkflow(
    async (_order: object) => {
      for (const name of STEPS) await DBOS.runStep(() => outside.act(name), { name });
    },
    { name: 'checkout' },
  );
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: url,
    systemDatabasePoolSize: 10,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: 'error',
  });
  await DBOS.launch();
  return eachBy((key) => DBOS.withNextWorkflowID(key, () => checkout(order)));
}

/** Its callers would poll for a result once a second. So they only enqueue, and a run counts when its last step has. */
async function openWorkflow(url: string, outside: Outside): Promise<RunCheckouts> {
  const { OpenWorkflow } = await import('openworkflow');
  const { BackendPostgres } = await import('openworkflow/postgres');
  const client = new OpenWorkflow({ backend: await BackendPostgres.connect(url) });
  let onEnded = (): void => {};
  const checkout = client.defineWorkflow({ name: 'checkout' }, async ({ step }) => {
    for (const name of STEPS) await step.run({ name }, () => outside.act(name));
    onEnded();
  });
  await client.newWorker({ concurrency: 64 }).start();
  const enqueue = eachBy((idempotencyKey) => checkout.run(order, { idempotencyKey }));
  return async (count, callers) => {
    let left = count;
    const ended = new Promise<void>((resolve) => (onEnded = () => void (--left === 0 && resolve())));
    await Promise.all([enqueue(count, callers), ended]);
  };
}

/** Each opens its library, which then also goes on with the checkouts that an earlier process left. */
export const FLOW_CONTENDERS = {
  retrysafe: (url: string, outside: Outside) => retrysafe(url, outside, true),
  'retrysafe, with no check': (url: string, outside: Outside) => retrysafe(url, outside, false),
  DBOS: dbos,
  OpenWorkflow: openWorkflow,
};

export type FlowContender = keyof typeof FLOW_CONTENDERS;
