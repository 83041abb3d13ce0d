// What each library does under each fault: the statuses that callers got, and the rows that the handler really wrote.
import { startPostgres } from '../test/servers/postgres.js';
import { startRedis } from '../test/servers/redis.js';
import type { Server } from '../test/servers/server.js';
import { killAfterCharge } from './faults/flows.js';
import { CONTENDERS, type Contender, IN_TRANSACTION } from './faults/names.js';
import { SCENARIOS } from './faults/scenarios.js';
import { Shop } from './faults/shop.js';
import { FLOW_CONTENDERS, type FlowContender } from './flows/contenders.js';

const servers: Server[] = [];

async function started<S extends Server>(starting: Promise<S>): Promise<S> {
  const server = await starting;
  servers.push(server);
  return server;
}

/** Each has a store of its own, since one scenario kills it. */
async function openShop(name: Contender): Promise<Shop> {
  if (name === IN_TRANSACTION) {
    const own = await started(startPostgres());
    const url = await own.createDatabase();
    return new Shop(name, own, url, url);
  }
  const redis = await started(startRedis());
  return new Shop(name, redis, redis.url, await postgres.createDatabase());
}

async function columnOf(name: Contender): Promise<string[]> {
  const shop = await openShop(name);
  const cells: string[] = [];
  try {
    for (const [row, scenario] of Object.values(SCENARIOS).entries()) {
      await shop.begin(`key-${row}`);
      const seen = await scenario(shop);
      cells.push(`**${await shop.effects()}** (${seen})`);
    }
    return cells;
  } finally {
    shop.close();
  }
}

function resultOf<T>(run: PromiseSettledResult<T>): T {
  if (run.status === 'rejected') throw run.reason;
  return run.value;
}

const printRow = (cells: readonly string[]): void => console.log(`| ${cells.join(' | ')} |`);

const postgres = await started(startPostgres());
const flowContenders = Object.keys(FLOW_CONTENDERS) as FlowContender[];
const runs = await Promise.allSettled(CONTENDERS.map(columnOf));
const flowRuns = await Promise.allSettled(
  flowContenders.map(async (name) => killAfterCharge(name, await postgres.createDatabase())),
);
await Promise.all(servers.map((server) => server.stop()));
const [columns, flowCells] = [runs.map(resultOf), flowRuns.map(resultOf)];

printRow(['Fault: **effects** (answers)', ...CONTENDERS]);
printRow(['---', ...CONTENDERS.map(() => '---')]);
for (const [row, fault] of Object.keys(SCENARIOS).entries())
  printRow([fault, ...columns.map((cells) => cells[row] as string)]);

console.log();
printRow(['Fault in a flow: **charges**', ...flowContenders]);
printRow(['---', ...flowContenders.map(() => '---')]);
printRow(['Killed after the charge: 1', ...flowCells]);
