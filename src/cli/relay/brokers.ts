/** The relay's own connections to brokers. Each client is optional, and is loaded only for its URLs. */

import { resolve } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { invalid, messageOf } from '../../base/errors.js';
import * as outbox from '../../messaging/outbox/index.js';
import { ignore, optional } from '../drivers.js';
import type { FlagParser } from '../flags.js';

const CONNECT_TIMEOUT_MS = 5000;
/** A constant, since the package needs compiling and so is not there for the type checker. */
const CONFLUENT = '@confluentinc/kafka-javascript';
export const SCHEMES = 'amqp://, nats://, kafka://, rocketmq://, sqs://, bullmq+redis:// or http(s)://';

interface BrokerFlags {
  exchange?: string;
  header?: Record<string, string>;
}

export interface Broker {
  publisher: outbox.Publisher | outbox.Publisher['publish'];
  disconnect?(): Promise<unknown>;
}

export interface Destination {
  /** With no password, path or query, so that it can be printed. */
  name: string;
  scheme: string;
  connect(flags: BrokerFlags): Promise<Broker>;
}

type ConnectBroker = (address: string, flags: BrokerFlags) => Promise<Broker>;

const amqp: ConnectBroker = async (address, { exchange }) => {
  const { connect } = await optional('amqplib', import('amqplib'));
  // A first connection without recovery makes a wrong address or password fail at once.
  await (await connect(address, { timeout: CONNECT_TIMEOUT_MS })).close();
  const connection = await connect(address, { noDelay: true, recovery: { maxDelay: 2000 } });
  connection.on('error', ignore);
  return {
    publisher: outbox.rabbitPublisher(connection, { exchange }),
    disconnect: () => connection.close(),
  };
};

const nats: ConnectBroker = async (address) => {
  const { connect, headers } = await optional('@nats-io/transport-node', import('@nats-io/transport-node'));
  const { jetstream } = await optional('@nats-io/jetstream', import('@nats-io/jetstream'));
  const { hosts, user, password } = partsOf(address);
  const login = password === undefined ? { token: user } : { user, pass: password };
  const connection = await connect({
    servers: hosts,
    ...login,
    timeout: CONNECT_TIMEOUT_MS,
    maxReconnectAttempts: -1,
  });
  return {
    publisher: outbox.natsPublisher(jetstream(connection), headers),
    disconnect: () => connection.close(),
  };
};

/** Through kafkajs, or where that is not installed through Confluent's client. */
const kafka: ConnectBroker = async (address) => {
  const brokers = plainHostsOf(address);
  const producer = await kafkajsProducer(brokers).catch((error: NodeJS.ErrnoException) =>
    error.code === 'ERR_MODULE_NOT_FOUND' ? confluentProducer(brokers) : Promise.reject(error),
  );
  await producer.connect();
  return { publisher: outbox.kafkaPublisher(producer), disconnect: () => producer.disconnect() };
};

type ConnectableProducer = outbox.KafkaProducer & Record<'connect' | 'disconnect', () => Promise<void>>;

async function kafkajsProducer(brokers: string[]): Promise<ConnectableProducer> {
  const { default: kafkajs } = await import('kafkajs');
  const client = new kafkajs.Kafka({
    clientId: 'retrysafe',
    brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { retries: 2 },
  });
  return client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
}

async function confluentProducer(brokers: string[]): Promise<ConnectableProducer> {
  const { Kafka, logLevel } = (await optional(CONFLUENT, import(CONFLUENT))).default.KafkaJS;
  const client = new Kafka({ kafkaJS: { clientId: 'retrysafe', brokers, logLevel: logLevel.NOTHING } });
  return client.producer();
}

/** The host is the region. The SDK finds its credentials, and any other endpoint, as it always does. */
const sqs: ConnectBroker = async (address) => {
  const { SQS } = await optional('@aws-sdk/client-sqs', import('@aws-sdk/client-sqs'));
  const client = new SQS({ region: plainHostsOf(address).join() });
  await client.config.credentials();
  return { publisher: outbox.sqsPublisher(client), disconnect: async () => client.destroy() };
};

const bullmq: ConnectBroker = async (address) => {
  const { Queue } = await optional('bullmq', import('bullmq'));
  const { Redis } = await optional('ioredis', import('ioredis'));
  const url = address.slice('bullmq+'.length);
  // The first connection is not retried, so that a wrong address fails at once. Later ones are.
  let [isFirst, cause]: [boolean, unknown] = [true, undefined];
  const connection = new Redis(url, { lazyConnect: true, retryStrategy: () => (isFirst ? null : 200) });
  connection.on('error', (error) => (cause ??= error));
  await connection.connect().catch((error: unknown) => Promise.reject(cause ?? error));
  isFirst = false;
  const queues = new Map<string, outbox.BullQueue>();
  const queueOf = (name: string): outbox.BullQueue => {
    // The app's own queue has settings that this one must not overwrite.
    const queue =
      queues.get(name) ?? new Queue(name, { connection, skipMetasUpdate: true }).on('error', ignore);
    queues.set(name, queue);
    return queue;
  };
  return { publisher: outbox.bullmqPublisher(queueOf), disconnect: async () => connection.disconnect() };
};

const rocketmq: ConnectBroker = async (address) => {
  const { Producer } = await optional('rocketmq-client-nodejs', import('rocketmq-client-nodejs'));
  // By default it logs to a file in the home folder.
  const logger = { info: ignore, warn: ignore, error: ignore };
  const producer = new Producer({ endpoints: plainHostsOf(address).join(';'), namespace: '', logger });
  await producer.startup();
  return { publisher: outbox.rocketPublisher(producer), disconnect: () => producer.shutdown() };
};

const http: ConnectBroker = async (address, { header }) => ({
  publisher: outbox.httpPublisher(address, { headers: header }),
});

/** A module of the user's, for TLS, SASL and all else that a URL cannot say. */
const file: ConnectBroker = async (path) => ({
  publisher: (await import(pathToFileURL(resolve(path)).href)).default,
});

const BROKERS = new Map(
  Object.entries({
    amqp,
    amqps: amqp,
    nats,
    kafka,
    rocketmq,
    sqs,
    'bullmq+redis': bullmq,
    'bullmq+rediss': bullmq,
    http,
    https: http,
  }),
);

export const parseDestination: FlagParser<Destination> = (flag, text) => {
  const scheme = /^([a-z][a-z\d+.-]+):\/\//i.exec(text)?.[1]?.toLowerCase() ?? '';
  const connect = scheme === '' && /\.[cm]?[jt]s$/.test(text) ? file : BROKERS.get(scheme);
  // The text is not repeated: it may hold a password.
  if (!connect || (scheme && partsOf(text).hosts.includes('')))
    throw invalid(`${flag} must be an ${SCHEMES} URL with a host, or a .js file.`);
  // With a bare slash in the password, the text before it would be taken for the host, and printed.
  if (connect !== http && /\/\/[^@]*[/?#].*@/.test(text))
    throw invalid(`${flag} has a "/", "?" or "#" in its password: percent-encode that.`);
  if (connect === http && partsOf(text).user)
    throw invalid(`${flag} must not hold a password. Use --header.`);
  const name = scheme ? `${scheme}://${partsOf(text).hosts.join()}` : text;
  return {
    name,
    scheme,
    connect: (flags) =>
      connect(text, flags).catch((cause: unknown) => {
        throw new Error(`Cannot use ${name}: ${messageOf(cause)}`, { cause });
      }),
  };
};

/** `URL` would refuse a list of hosts. */
function partsOf(address: string): { hosts: string[]; user?: string; password?: string } {
  const [, login, hosts = ''] =
    /^[^/]*\/\/(?:(.*)@)?([^/?#]*)/.exec(address.replace(/(\/\/[^/]*)\/.*/, '$1')) ?? [];
  const [user, password] = login?.split(/:(.*)/, 2).map((part) => percentDecoded(part)) ?? [];
  return { hosts: hosts.split(','), user, password };
}

function plainHostsOf(address: string): string[] {
  const { hosts, user } = partsOf(address);
  if (user !== undefined) throw invalid('a login needs a module of your own, as in --to ./publisher.js.');
  return hosts;
}
