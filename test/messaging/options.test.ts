import { expect, test } from 'vitest';
import { natsSource, parkedMessages } from '../../src/messaging/inbox/index.js';
import { inspectOutbox } from '../../src/messaging/outbox/index.js';
import { describeOn } from '../support/databases.js';
import { all } from '../support/ledger.js';
import { Money } from '../support/money.js';
import { event, openShop, stopAtEnd } from './shop.js';

const source = { open: async () => ({ close: async () => {} }) };

describeOn(['SQLite'], (kind) => {
  test.for(
    Object.entries({
      'no option "frist"': ({ inbox }) => inbox({ backoff: { frist: 1 } }),
      'migrate must be true or false': ({ inbox }) => inbox({ migrate: 'false' }),
      'openOutbox: migrate must be': ({ outbox }) => outbox({ migrate: 'false' }),
      'is an await missing': ({ inbox, ledger }) => inbox({ ledger: Promise.resolve(ledger) }),
      'no option "consumers"': ({ ledger }) => parkedMessages({ ledger, consumers: 'mail' }),
      'no option "replay"': ({ ledger }) => all(parkedMessages({ ledger }).list({ replay: true })),
      'no option "tabel"': ({ ledger }) => inspectOutbox({ ledger, tabel: 'events' }),
      'no option "timeOut"': async ({ inbox, credit }) =>
        stopAtEnd(await inbox().consume(source, credit)).stop({ timeOut: 1 }),
      'no option "wait"': async ({ outbox }) => (await outbox()).relay(async () => {}).stop({ wait: 1 }),
      'ordered must be true or false': () => natsSource({ consume() {} }, { ordered: 'false' }),
      'instance of Money': async ({ outbox }) =>
        (await outbox()).add({ ...event('a1'), payload: [new Money(5)] }),
    }),
  )('a mistake is refused with: %s', async ([words, use]) => {
    await expect(openShop(kind).then(use)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(words),
    });
  });
});
