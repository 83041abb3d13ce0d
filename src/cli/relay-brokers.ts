/** The relay's own connections to brokers. Each client is optional, and is loaded only for its URLs. */
import { resolve } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { invalid, messageOf } from '../base/errors.js';
import type { Publisher } from '../messaging/outbox/publisher.js';
import { optional } from './drivers.js';
import type { Parser } from './flags.js';

const CONNECT_TIMEOUT_MS = 5000;

export interface BrokerFlags {
  exchange?: string;
  header?: Record<string, string>;
}

export interface Broker {
  publisher: Publisher | Publisher['publish'];
  disconnect?(): Promise<unknown>;
}

export interface Destination {
  /** With no password, path or query, so that it can be printed. */
  name: string;
  scheme: string;
  connect(flags: BrokerFlags): Promise<Broker>;
}

type Connect = (address: string, flags: BrokerFlags) => Promise<Broker>;

const amqp: Connect = async (address, { exchange }) => {
  const { connect } = await optional('amqplib', import('amqplib'));
  const { rabbitPublisher } = await import('../messaging/brokers/rabbitmq.js');
  // A wrong address or password fails at once. A broker that has answered is waited for.
  await (await connect(address, { timeout: CONNECT_TIMEOUT_MS })).close();
  const connection = await connect(address, { noDelay: true, recovery: { maxDelay: 2000 } });
  connection.on('error', ignore);
  return { publisher: rabbitPublisher(connection, { exchange }), disconnect: () => connection.close() };
};

const nats: Connect = async (address) => {
  const { connect, headers } = await optional('@nats-io/transport-node', import('@nats-io/transport-node'));
  const { jetstream } = await optional('@nats-io/jetstream', import('@nats-io/jetstream'));
  const { natsPublisher } = await import('../messaging/brokers/nats.js');
  const { hosts, user, password } = partsOf(address);
  const login = password === undefined ? { token: user } : { user, pass: password };
  const connection = await connect({
    servers: hosts,
    ...login,
    timeout: CONNECT_TIMEOUT_MS,
    maxReconnectAttempts: -1,
  });
  return { publisher: natsPublisher(jetstream(connection), headers), disconnect: () => connection.close() };
};

const kafka: Connect = async (address) => {
  const { default: kafkajs } = await optional('kafkajs', import('kafkajs'));
  const { kafkaPublisher } = await import('../messaging/brokers/kafka.js');
  const client = new kafkajs.Kafka({
    clientId: 'retrysafe',
    brokers: plainHostsOf(address),
    logLevel: kafkajs.logLevel.NOTHING,
    retry: { retries: 2 },
  });
  const producer = client.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  return { publisher: kafkaPublisher(producer), disconnect: () => producer.disconnect() };
};

const rocketmq: Connect = async (address) => {
  const { Producer } = await optional('rocketmq-client-nodejs', import('rocketmq-client-nodejs'));
  const { rocketPublisher } = await import('../messaging/brokers/rocketmq.js');
  // By default it logs to a file in the home folder.
  const logger = { info: ignore, warn: ignore, error: ignore };
  const producer = new Producer({ endpoints: plainHostsOf(address).join(';'), namespace: '', logger });
  await producer.startup();
  return { publisher: rocketPublisher(producer), disconnect: () => producer.shutdown() };
};

const http: Connect = async (address, { header }) => {
  const { httpPublisher } = await import('../messaging/brokers/http.js');
  return { publisher: httpPublisher(address, { headers: header }) };
};

/** A module of the user's, for TLS, SASL and all else that a URL cannot say. */
const file: Connect = async (path) => ({
  publisher: (await import(pathToFileURL(resolve(path)).href)).default,
});

const BROKERS = new Map(Object.entries({ amqp, amqps: amqp, nats, kafka, rocketmq, http, https: http }));

export const parseDestination: Parser<Destination> = (flag, text) => {
  const scheme = /^([a-z][a-z\d+.-]+):\/\//i.exec(text)?.[1]?.toLowerCase() ?? '';
  const connect = scheme === '' && /\.[cm]?[jt]s$/.test(text) ? file : BROKERS.get(scheme);
  // The text is not repeated: it may hold a password.
  if (!connect || (scheme && partsOf(text).hosts.includes('')))
    throw invalid(
      `${flag} must be an amqp://, nats://, kafka://, rocketmq:// or http(s):// URL with a host, or a .js file.`,
    );
  // What stands before a stray slash would be taken for the host, and printed.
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

function ignore(): void {}
