import type { Store } from '../../ledger/front.js';
import { archiveCases } from './archive-cases.js';
import { ledgerCases } from './ledger-cases.js';
import { queryCases } from './query-cases.js';
import { writeCases } from './write-cases.js';

export interface ContractCase {
  name: string;
  /** Rejects if the store breaks the contract. Each call of `connect` gives a store on the same, empty, storage. */
  run(connect: () => Store): Promise<void>;
}

/** What every store must do. Works with any test runner. */
export const storeContract: ContractCase[] = Object.entries({
  ...writeCases,
  ...queryCases,
  ...archiveCases,
  ...ledgerCases,
}).map(([name, check]) => ({
  name,
  async run(connect) {
    // Two, opened at once, as by processes that start together.
    const stores = [connect(), connect()] as const;
    try {
      await Promise.all(stores.map((store) => store.open()));
      await check(...stores);
    } finally {
      await Promise.all(stores.map((store) => store.close()));
    }
  },
}));
