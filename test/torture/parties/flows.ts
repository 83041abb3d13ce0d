// A worker that finishes the checkouts. Nobody ever waits for one.
import { openFlows } from 'retrysafe/flows';
import { checkout } from './checkout.js';
import { ledger } from './ledger.js';
import { ready } from './settings.js';

await openFlows({ ledger, flows: [checkout], pollEvery: '250ms' });
ready();
