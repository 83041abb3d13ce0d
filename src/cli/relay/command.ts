import type { Command } from 'commander';
import { parseDelay, parseDuration } from '../../base/duration.js';
import { invalid, messageOf } from '../../base/errors.js';
import type { Ledger } from '../../ledger/front.js';
import { openOutbox } from '../../messaging/outbox/outbox.js';
import type { RelayEvent } from '../../messaging/outbox/relay-options.js';
import { addFlags, type FlagValues, flag, headerLines, toggle, wholeNumber } from '../flags.js';
import { STORE_FLAGS, withLedger } from '../open-store.js';
import { log, stopSignal } from '../terminal.js';
import { type Destination, parseDestination, SCHEMES } from './brokers.js';

/** Bounds the log, since in an outage every key fails over and over. */
const MAX_LINES_A_SECOND = 10;
const EXIT_AFTER_MS = 200;

const FLAGS = {
  ...STORE_FLAGS,
  to: flag('<url-or-file>', `an ${SCHEMES} URL, or a module that exports a publisher`, parseDestination),
  exchange: flag('<name>', 'for RabbitMQ (by default, topics name queues)'),
  header: flag('<line>', 'for HTTP, such as "Authorization: Bearer …"', headerLines),
  outboxTable: flag('<name>', "the outbox's table, if not retrysafe_outbox"),
  batch: flag('<count>', 'the most events to read at once (500)', wholeNumber(1, 2000)),
  poll: flag('<duration>', 'how often to look for events (10ms, slowing to 500ms when idle)', parseDelay),
  relayLease: flag('<duration>', "how long a dead relay's keys wait (10s)", parseDelay),
  confirmTimeout: flag('<duration>', 'how long the broker may take (30s)', parseDelay),
  once: toggle('publish what is waiting and exit, with 1 if an event failed'),
  keep: flag('<duration>', 'how long to keep sent events (1h)', parseDuration),
};

type RelayFlags = FlagValues<typeof FLAGS>;

export function define(command: Command): void {
  addFlags(command, FLAGS).action(start);
}

async function start(flags: RelayFlags): Promise<void> {
  const { to } = flags;
  if (!to) throw invalid('--to is required: where to publish, such as amqp://127.0.0.1:5672.');
  if (flags.exchange && !to.scheme.startsWith('amqp')) throw invalid('--exchange needs an amqp:// URL.');
  if (flags.header && !to.scheme.startsWith('http')) throw invalid('--header needs an http(s):// URL.');
  await withLedger(flags, (ledger) => relay(ledger, to, flags), {
    onAlarm: ({ code, message }) => log({ level: 'error', message, alarm: code }),
  });
  // A module of the user's, or a confirmation that never came, may be holding the process open.
  setTimeout(() => process.exit(), EXIT_AFTER_MS).unref();
}

async function relay(ledger: Ledger, to: Destination, flags: RelayFlags): Promise<void> {
  // A mistyped table must not pass for an empty outbox.
  const outbox = await openOutbox({ ledger, table: flags.outboxTable, keep: flags.keep, migrate: false });
  const broker = await to.connect(flags);
  try {
    const { batch, poll, relayLease: lease, confirmTimeout: timeout } = flags;
    const options = { batch, poll, lease, timeout, onEvent: failureLog() };
    if (flags.once) {
      const { published, failed, unsent } = await outbox.relayOnce(broker.publisher, options);
      console.log(`${published} published to ${to.name}, ${failed} failed, ${unsent} unsent`);
      if (failed > 0) process.exitCode = 1;
      return;
    }
    const running = outbox.relay(broker.publisher, options);
    const stopping = stopSignal();
    console.log(`retrysafe relay publishing to ${to.name}`);
    log({ level: 'info', message: `${await stopping}: waiting for the last confirmations.` });
    await running.stop();
  } finally {
    await broker.disconnect?.().catch(() => {});
  }
}

/** No payload, header or key is logged, since any of them may hold a secret. */
function failureLog(): (event: RelayEvent) => void {
  let [second, lines] = [0, 0];
  return (happened) => {
    if (happened.type === 'published') return;
    const now = Math.floor(performance.now() / 1000);
    [second, lines] = [now, now === second ? lines + 1 : 1];
    if (lines > MAX_LINES_A_SECOND) return;
    const about =
      happened.type === 'failed'
        ? { event: happened.event.id, topic: happened.event.topic, attempts: happened.attempts }
        : {};
    log({ level: 'error', message: messageOf(happened.error), ...about });
  };
}
