import { createHook } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineFlow, openFlows } from '../../src/flows/index.js';
import { idempotency } from '../../src/frameworks/node/index.js';
import { forEachFault } from '../../src/testing/index.js';
import { gate } from '../support/gate.js';

const only = (type, point) => ({ skip: (fault) => fault.type !== type || fault.point !== point });
const name = { kind: 'pay', key: 'A-1' };

test('a crash runs no catch or finally, and stops the branches beside it', async () => {
  const seen = [];
  await forEachFault(
    async (trial) => {
      const log = [];
      const [slowAnswer, ownWork] = [gate(), gate()];
      const system = {
        slow: () => slowAnswer.opened,
        fatal: async () => {},
        write: async () => log.push('write'),
      };
      const service = await trial.start(({ remote, ledger, database, signal }) => {
        const { slow, fatal, write } = remote('system', system);
        signal.addEventListener('abort', () => log.push('aborted') && [slowAnswer.open(), ownWork.open()]);
        return async () => {
          if (log.length > 0) return;
          void slow().then(() => log.push('answered'));
          void ownWork.opened.then(write);
          void ownWork.opened.then(() => ledger.run(name, () => log.push('effect')));
          ownWork.opened.then(() => database.exec('CREATE TABLE late (a)')).catch(() => {});
          await fatal().finally(() => log.push('finally'));
          slowAnswer.open();
        };
      });
      await service.call((handle) => handle());
      seen.push([
        ...log,
        ...trial.database.prepare("SELECT name FROM sqlite_master WHERE name = 'late'").all(),
      ]);
    },
    only('crash-after', 'system.fatal'),
  );
  expect(seen).toEqual([['finally', 'answered'], ['aborted']]);
});

test.for(['passes', 'fails'])('no timer, server or socket is left by a test that %s', async (ending) => {
  const timers = new Map();
  const servers = [];
  const hook = createHook({
    init(id, type, _, resource) {
      // Others, such as fetch and the test runner, keep timers of their own.
      if (type === 'Timeout' && /\/src\/(base\/system-clock|frameworks)/.test(new Error().stack))
        timers.set(id, resource);
    },
    destroy: (id) => void timers.delete(id),
  }).enable();
  const proving = forEachFault(
    async (trial) => {
      const service = await trial.start(async ({ ledger, remote, serve }) => {
        const nap = defineFlow('nap', (flow) => flow.sleep('nap', '1h'));
        const flows = await openFlows({ ledger, flows: [nap] });
        const notify = remote('notify', async () => {});
        const handler = async (_, response) => {
          await flows.start(nap, { key: 'A-1' });
          await notify();
          response.end();
        };
        servers.push(await serve(idempotency({ ledger, scope: 'shop', repeatable: true }, handler)));
        return servers.at(-1);
      });
      await service.call((url) => fetch(url, { method: 'POST', headers: { 'Idempotency-Key': 'A-1' } }));
      if (ending === 'fails' && trial.faults.length > 0) throw new Error('planted');
    },
    only('crash-after', 'notify'),
  );
  expect(
    await proving.then(
      () => 'passes',
      (error) => error.cause.message,
    ),
  ).toBe(ending === 'fails' ? 'planted' : ending);
  await setImmediate();
  await setImmediate();
  hook.disable();

  expect([...timers.values()].filter((timer) => !timer._destroyed)).toEqual([]);
  expect(servers).toHaveLength(5);
  expect(process.getActiveResourcesInfo()).not.toContain('TCPServerWrap');
});

test('a remote keeps its members, its private fields and its nested methods', async () => {
  class Counter {
    #count = 0;
    add = async (by) => this.#add(by);
    async addTwice(by) {
      return this.#add(2 * by);
    }
    #add(by) {
      return (this.#count += by);
    }
  }
  const trials = await forEachFault(
    async (trial) => {
      const sdk = Object.freeze({ region: 'eu', limits: [1], counter: new Counter() });
      const service = await trial.start(({ remote }) => ({ sdk: remote('sdk', sdk) }));
      await service.call(async ({ sdk: { region, limits, counter } }) => {
        expect([region, limits, 'add' in counter]).toEqual(['eu', [1], true]);
        expect([await counter.add.bind(counter)(1), await counter.addTwice(2)]).toEqual([1, 5]);
      });
    },
    only('crash-before', 'sdk.counter.add'),
  );
  expect(trials).toEqual(['no fault', 'a crash before sdk.counter.add']);
});

test('a hang is reported with its fault, and with what it was waiting for', async () => {
  const proving = forEachFault(
    async (trial) => {
      const lock = () => new Promise((resolve) => trial.faults.length === 0 && resolve());
      const service = await trial.start(({ remote }) => remote('lock', lock));
      await service.call((take) => take());
    },
    { timeout: '4s', ...only('crash-before', 'lock') },
  );
  await expect(proving).rejects.toThrow(/with a crash before lock.*4000 ms. It was waiting for lock/s);
});

test('a synchronous remote is refused, even if the app swallows errors', async () => {
  const proving = forEachFault(async (trial) => {
    const service = await trial.start(({ remote }) => remote('seen', new Set()));
    await service.call((seen) => seen.has('A-1')).catch(() => {});
  });
  await expect(proving).rejects.toThrow('seen.has returned no promise');
});

test('state that leaks between trials is refused, since it would hide faults', async () => {
  const rows = [];
  const proving = forEachFault(async (trial) => {
    const service = await trial.start(({ remote }) => remote('insert', async () => rows.push(1)));
    await service.call((insert) => rows.length > 0 || insert());
  });
  await expect(proving).rejects.toThrow('An earlier trial reached insert, and this one did not');
});

test('a call that the test does not await is refused', async () => {
  const proving = forEachFault(async (trial) => {
    const service = await trial.start(({ remote }) => remote('insert', async () => {}));
    void service.call((insert) => insert());
  });
  await expect(proving).rejects.toThrow('Await each');
});

test('an app that cannot start again fails the trial with its error', async () => {
  const proving = forEachFault(
    async (trial) => {
      let starts = 0;
      const service = await trial.start(({ remote }) => {
        if (++starts > 2) throw new Error('The table exists.');
        return remote('work', async () => {});
      });
      await service.call((work) => work());
    },
    only('crash-before', 'work'),
  );
  await expect(proving).rejects.toThrow(/a crash before work.*The table exists/s);
});

test.for([
  [[() => {}], 'reached no point for a fault'],
  [[{}], 'must be a function'],
  [[() => {}, { dept: 2 }], 'has no option "dept"'],
  [[() => {}, { depth: 0 }], 'depth must be a whole number'],
  [[(trial) => trial.start(() => {}), { ledger: { leese: 1 } }], 'has no option "leese"'],
  [[(trial) => trial.start(({ remote }) => remote({}))], 'The second argument of remote'],
  [[(trial) => trial.start(({ serve }) => serve({}))], 'The argument of serve'],
  [[(trial) => trial.advance('soon')], 'advance must be a positive duration'],
])('bad input is refused by its cause: %#', async ([args, message]) => {
  await expect(forEachFault(...args)).rejects.toThrow(message);
});
