import { invalid } from '../../base/errors.js';
import { applied, type Check } from '../../base/verdicts.js';
import { compileRoute, type Route } from '../../http/routes.js';
import type { Rules } from '../../http/rules.js';
import { toResponse, toStored } from '../../http/stored-response.js';
import type { Ledger, Opener } from '../../ledger/front.js';
import { type CheckedRoute, faultsOf } from './options.js';

export interface GuardedRoute extends Route {
  transaction: boolean | Opener;
}

/** Each ledger's checks, by kind, as routes gave them. */
const checks = new WeakMap<Ledger, Map<string, Check>>();

/** Throws, naming `source`, unless the options go together. */
export function guardRoute(
  ledger: Ledger,
  options: CheckedRoute,
  defaults: Rules,
  source: string,
): GuardedRoute {
  const { transaction = false, check } = options;
  const faults = [...faultsOf(options)];
  if (transaction && !ledger.engine.transactions)
    faults.push('is transactional, which needs a SQLite, Postgres or MySQL store');
  if (faults.length > 0) throw invalid(`${source} ${faults.join('; ')}.`);

  const route = compileRoute(options, defaults);
  route.rules.transactional = Boolean(transaction);
  if (check) setCheck(ledger, route.rules.kind, check);
  return { ...route, transaction };
}

function setCheck(ledger: Ledger, kind: string, check: Check): void {
  const known = checks.get(ledger) ?? new Map<string, Check>();
  if ((known.get(kind) ?? check) !== check)
    throw invalid(`The kind "${kind}" has two checks. Give each route its own kind.`);
  checks.set(ledger, known.set(kind, check));
  ledger.check(kind, async (op) => {
    const verdict = await check(op);
    if (verdict?.outcome !== 'applied') return verdict;
    return verdict.value === undefined
      ? { outcome: 'applied' }
      : applied(toStored(toResponse(verdict.value)));
  });
}
