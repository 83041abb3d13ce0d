import type { Command } from 'commander';
import { parseDelay, parseDuration } from '../base/duration.js';
import { invalid, messageOf } from '../base/errors.js';
import type { Ledger } from '../ledger/ledger.js';
import { openOutbox } from '../messaging/outbox/outbox.js';
import type { RelayEvent } from '../messaging/outbox/relay-options.js';
import { addFlag, type Parser, token, wholeNumber } from './flags.js';
import { addStoreFlags, type StoreFlags, withLedger } from './open-store.js';
import { log } from './output.js';
import { type BrokerFlags, type Destination, parseDestination } from './relay-brokers.js';
import { stopSignal } from './stop-signal.js';

/** In an outage every key fails, over and over. */
const MAX_LINES_A_SECOND = 10;
const EXIT_AFTER_MS = 200;

interface Flags extends StoreFlags, BrokerFlags {
  to?: Destination;
  outboxTable?: string;
  batch?: number;
  poll?: number;
  relayLease?: number;
  confirmTimeout?: number;
  keep?: number;
}

const headerLine: Parser<Record<string, string>> = (flag, text, earlier) => {
  const [, name, value] = /^([^:]+):\s*([ -~]+)$/.exec(text.trim()) ?? [];
  if (!name || !value) throw invalid(`${flag} must be "Name: value".`);
  return { ...earlier, [token(flag, name)]: value };
};

export function define(command: Command): void {
  addStoreFlags(command);
  const where =
    'an amqp://, nats://, kafka://, rocketmq:// or http(s):// URL, or a module that exports a publisher';
  addFlag(command, '--to <url-or-file>', where, { parse: parseDestination });
  addFlag(command, '--exchange <name>', 'for RabbitMQ (by default, topics name queues)');
  addFlag(command, '--header <line>', 'for HTTP, such as "Authorization: Bearer …"', { parse: headerLine });
  addFlag(command, '--outbox-table <name>', "the outbox's table, if not retrysafe_outbox");
  addFlag(command, '--batch <count>', 'the most events to read at once (500)', {
    parse: wholeNumber(1, 2000),
  });
  addFlag(command, '--poll <duration>', 'how often to look for events when idle (10ms)', {
    parse: parseDelay,
  });
  addFlag(command, '--relay-lease <duration>', "how long a dead relay's keys wait (10s)", {
    parse: parseDelay,
  });
  addFlag(command, '--confirm-timeout <duration>', 'how long the broker may take (30s)', {
    parse: parseDelay,
  });
  addFlag(command, '--keep <duration>', 'how long to keep sent events (1h)', { parse: parseDuration });
  command.action(() => start(command.opts<Flags>()));
}

async function start(flags: Flags): Promise<void> {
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

async function relay(ledger: Ledger, to: Destination, flags: Flags): Promise<void> {
  // A mistyped table must not pass for an empty outbox.
  const outbox = await openOutbox({ ledger, table: flags.outboxTable, keep: flags.keep, migrate: false });
  const broker = await to.connect(flags);
  try {
    const { batch, poll, relayLease: lease, confirmTimeout: timeout } = flags;
    const running = outbox.relay(broker.publisher, { batch, poll, lease, timeout, onEvent: failureLog() });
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
