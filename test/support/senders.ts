import { onTestFinished, vi } from 'vitest';
import { charge, testLedger } from './ledger.js';

/** Makes senders as if in several processes: each has its own ledger on one store, and all report to `events`. */
export async function senderBench(create, defaults, ledgerOptions = {}) {
  const shared = await testLedger(ledgerOptions);
  const events = [];
  const open = async (own = {}) => {
    const ledger = own.ledger ?? (await shared.another());
    const sender = create({
      ledger,
      pollEvery: 20,
      onEvent: (event) => events.push(event),
      ...defaults,
      ...own,
    });
    onTestFinished(() => sender.close());
    return sender;
  };
  const kindOf = () => defaults.venue?.name ?? (defaults.account ? 'evm' : 'solana');
  const record = (key: string) => shared.ledger.get({ kind: kindOf(), key });
  return {
    ...shared,
    events,
    open,
    record,
    signed: async (key: string) => (await record(key))?.saved.signed ?? [],
    heard: (type: string) => events.filter((event) => event.type === type),
  };
}

/** Shows whether a promise has settled, without waiting for it. */
export function track(promise: Promise<unknown>) {
  const tracked = { value: undefined, error: undefined, promise };
  promise.then(
    (value) => (tracked.value = value),
    (error) => (tracked.error = error),
  );
  return tracked;
}

/** Moves the time of day on by a month, for the rest of the test. */
export function nextMonth() {
  const realNow = Date.now;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => realNow() + 31 * 86_400_000);
  onTestFinished(() => clock.mockRestore());
}

/** Lets a sender read its venue several times. */
export async function passes(sender, count = 3) {
  for (let pass = 0; pass < count; pass++) await sender.reconcile();
}

/** Three calls of an effect that charges a card and then makes `inner`, which fails. */
export async function chargesAround(inner: () => Promise<unknown>) {
  const { ledger } = await testLedger();
  const seen = { inner: undefined, outer: undefined, charges: 0 };
  const effect = () => {
    seen.charges++;
    return inner().catch((error) => {
      seen.inner = error.outcome;
      throw error;
    });
  };
  for (let call = 0; call < 3; call++)
    await ledger.run(charge, effect).catch((error) => (seen.outer = error.outcome));
  return seen;
}
