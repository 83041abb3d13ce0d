// Everything that a seed decides before the run starts: the orders, and the blows that fall among them.
import { seededRandom } from '../support/random.js';

export const ACCOUNTS = 500;
export const LEASE_MS = 1000;
/** Past a lease, and past every timeout of a caller, a gateway or the broker. */
export const STALL_MS = 2500;

export type Front = 'gateway' | 'app';

export interface Order {
  no: number;
  front: Front;
  account: number;
  cents: number;
  /** The address that is paid `cents` in wei. No two orders share one. */
  payee?: string;
  /**
   * `persists` calls until it hears "applied", and `leaves` after one call, whatever it heard. The rest persist, and
   * also send two calls at once, call again after "applied", or then reuse the key for another amount.
   */
  habit: 'persists' | 'leaves' | 'doubles' | 'repeats' | 'reuses';
}

export interface Blow {
  type: 'kill' | 'stall' | 'disconnect' | 'drop-pool' | 'fail-over';
  target: string;
}

const PAIRS = ['gateway', 'app', 'relay', 'balances', 'payer', 'flows'];

/** Draws one of the names, each with its share, or with what is left of the shares, nothing. */
export function draw<Name extends string>(shares: Partial<Record<Name, number>>, at: number) {
  let sum = 0;
  return (Object.keys(shares) as Name[]).find((name) => at < (sum += shares[name]));
}

export function planOrders(seed: number, count: number, payoutShare: number): Order[] {
  const random = seededRandom(seed);
  return Array.from({ length: count }, (_, at) => {
    const no = at + 1;
    const front = random() < 0.6 ? 'gateway' : 'app';
    const pays = front === 'app' && random() < payoutShare;
    return {
      no,
      front,
      account: Math.floor(random() * ACCOUNTS),
      cents: 1 + Math.floor(random() * 10_000),
      payee: pays ? `0xfee${no.toString(16).padStart(37, '0')}` : undefined,
      habit: draw({ leaves: 0.1, doubles: 0.04, repeats: 0.02, reuses: 0.01 }, random()) ?? 'persists',
    };
  });
}

/** A round holds every kind of blow, so even one round spares no layer. */
export function planBlows(seed: number, rounds: number): Blow[] {
  const random = seededRandom(-seed - 1);
  const pick = (names: string[]) => names[Math.floor(random() * names.length)];
  const either = (role: string) => `${role}-${pick(['1', '2'])}`;
  const round = (): Blow[] => [
    ...['gateway-1', 'gateway-2', 'app-1', 'app-2', 'api', 'postgres', 'nats']
      .concat([...PAIRS, 'relay', 'balances'].map(either))
      .map((target) => ({ type: 'kill' as const, target })),
    ...PAIRS.map((role) => ({ type: 'stall' as const, target: either(role) })),
    { type: 'disconnect', target: 'postgres' },
    { type: 'drop-pool', target: 'anvil' },
    { type: 'fail-over', target: 'records' },
  ];
  return Array.from({ length: rounds }, round).flatMap((blows) =>
    blows
      .map((blow) => ({ blow, place: random() }))
      .sort((a, b) => a.place - b.place)
      .map(({ blow }) => blow),
  );
}
