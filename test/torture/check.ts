// The judge. It sees what callers were told and what really happened, and knows nothing of the ledger.
import type { Order } from './plan.js';

/** Its number is its place in the list of calls. */
export interface Call {
  no: number;
  cents: number;
  told: 'applied' | 'not-applied' | 'unknown';
  /** The row that the answer named, if one was read. */
  id?: number | null;
}

export interface Effects {
  rows: { id: number; no: number; call: number; account: number; cents: number }[];
  /** The order of each credit. */
  credits: number[];
  /** By account. */
  balances: Map<number, number>;
  /** By payee, in wei. */
  paid: Map<string, number>;
  /** What the flows did, in order. */
  checkouts: { no: number; what: string }[];
}

export interface Finding {
  type: 'duplicate' | 'lost' | 'false not applied' | 'wrong result' | 'unsettled' | 'crash';
  where: string;
  detail: string;
}

export function* check(orders: Order[], calls: Call[], effects: Effects): Generator<Finding> {
  const rowsOf = groupBy(effects.rows, ({ no }) => no);
  yield* checkOrders(orders, rowsOf, effects);
  yield* checkCalls(orders, calls, rowsOf);
  yield* checkBalances(orders, rowsOf, effects);
}

type RowsOf = Map<number, Effects['rows']>;

function* checkOrders(orders: Order[], rowsOf: RowsOf, { credits, paid }: Effects): Generator<Finding> {
  const creditsOf = groupBy(credits, (no) => no);
  for (const { no, front, account, cents, payee } of orders) {
    const rows = rowsOf.get(no) ?? [];
    if (rows.length > 1)
      yield { type: 'duplicate', where: front, detail: `order ${no} has ${rows.length} rows` };
    if (rows.some((row) => row.account !== account || row.cents !== cents))
      yield { type: 'wrong result', where: front, detail: `order ${no} has a row that was not ordered` };
    // Each row is owed its own credit and payout, so that a layer is blamed only for what it added or lost.
    const owed = front === 'app' ? rows.length : 0;
    yield* compare('credit', `order ${no}`, creditsOf.get(no)?.length ?? 0, owed);
    if (payee) yield* compare('payout', `order ${no}`, paid.get(payee) ?? 0, owed * cents);
  }
}

function* checkCalls(orders: Order[], calls: Call[], rowsOf: RowsOf): Generator<Finding> {
  for (const [number, { no, cents, told, id }] of calls.entries()) {
    const rows = rowsOf.get(no) ?? [];
    const found = (type: Finding['type'], fact: string): Finding => ({
      type,
      where: orders[no - 1].front,
      detail: `call ${number} for order ${no} was told ${told}, but ${fact}`,
    });
    if (told === 'not-applied' && rows.some(({ call }) => call === number))
      yield found('false not applied', 'it made a row');
    if (told !== 'applied') continue;
    if (rows.length === 0) yield found('lost', 'there is no row');
    else if (!rows.some((row) => row.cents === cents && (id === undefined || id === row.id)))
      yield found('wrong result', `no row has the id ${id} and ${cents} cents`);
  }
}

function* checkBalances(orders: Order[], rowsOf: RowsOf, { balances }: Effects): Generator<Finding> {
  const rows = orders.flatMap(({ no, front }) => (front === 'app' && rowsOf.get(no)) || []);
  const rowsIn = groupBy(rows, ({ account }) => account);
  for (const account of new Set([...balances.keys(), ...rowsIn.keys()])) {
    const owed = (rowsIn.get(account) ?? []).reduce((sum, { cents }) => sum + cents, 0);
    yield* compare('balance', `account ${account}`, balances.get(account) ?? 0, owed);
  }
}

function* compare(where: string, whose: string, actual: number, owed: number): Generator<Finding> {
  if (actual === owed) return;
  yield { type: actual > owed ? 'duplicate' : 'lost', where, detail: `${whose} has ${actual}, not ${owed}` };
}

export function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
