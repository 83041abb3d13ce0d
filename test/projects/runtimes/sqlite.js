import { openLedger } from 'retrysafe';
import { sqliteStore } from 'retrysafe/sqlite';

const ledger = await openLedger({ store: sqliteStore(process.argv[2]) });
console.log(JSON.stringify(await ledger.run({ kind: 'charge', key: 'order-1' }, () => 'charged')));
await ledger.close();
