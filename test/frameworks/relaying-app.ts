// An app whose handler's effect is a request to a test's API, and whose answer is that API's.
import { hash } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { endToEnd } from '../../src/http/messages.js';
import { openLedger } from '../../src/index.js';
import { sqliteStore } from '../../src/stores/sqlite/index.js';
import { APPS, headerOf } from './apps/index.js';

export async function relayingApp({
  name,
  api,
  store,
  lease,
  storeTimeout,
  parserFirst,
  timeout,
  ...options
}) {
  const ledger = await openLedger({ store: sqliteStore(store), lease, storeTimeout });
  const scope = (subject) => hash('sha256', headerOf(subject, 'authorization') ?? 'guest');

  async function relay({ subject, method, headers }) {
    const passed = ['idempotency-key', 'x-forwarded-proto']
      .filter((name) => headers[name])
      .map((name) => [name, headers[name]]);
    const path = (subject.url ?? subject.req.url).replace(/^http:\/\/[^/]*/, '');
    const outgoing = request(api, { method, path, headers: Object.fromEntries(passed), agent: false });
    const [answer] = await once(outgoing.end(), 'response');
    return {
      status: answer.statusCode,
      headers: Object.fromEntries(endToEnd(Object.entries(answer.headers))),
      body: answer,
    };
  }

  const start = await APPS[name]();
  return {
    ledger,
    server: await start({ ledger, scope, abandonAfter: timeout, ...options }, relay, { parserFirst }),
  };
}
