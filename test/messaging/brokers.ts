// Each broker's own client, by the scheme of a loopback URL. Free of the test runner, so that child processes can use it.
import {
  bullmqProcessor,
  kafkaSource,
  natsSource,
  rabbitSource,
  rocketSource,
  sqsSource,
} from '../../src/messaging/inbox/index.js';
import {
  bullmqPublisher,
  kafkaPublisher,
  natsPublisher,
  rabbitPublisher,
  rocketPublisher,
  sqsPublisher,
} from '../../src/messaging/outbox/index.js';

import { loadConfluent } from '../confluent/client.js';

/** How long a broker leaves a message with a silent consumer. With the heartbeats, it outlasts a stall of two seconds. */
export const HOLD_MS = 4000;

const ignore = () => {};

const CLIENTS = {
  async amqp(url, topic) {
    const { connect } = await import('amqplib');
    const connection = (await connect(url, { noDelay: true, recovery: { maxDelay: 300 } })).on(
      'error',
      ignore,
    );
    let declared = { 'x-single-active-consumer': true };
    const declare = async (more = {}) => {
      declared = { ...declared, ...more };
      const channel = await connection.createChannel();
      const queue = await channel.assertQueue(topic, { arguments: declared });
      return channel.close().then(() => queue);
    };
    return {
      connection,
      declare,
      left: async () => (await declare()).messageCount,
      publisher: async () => rabbitPublisher(connection),
      source: async (options?) => rabbitSource(connection, { queue: topic, ...options }),
      end: () => connection.close(),
    };
  },

  async nats(url, topic) {
    const { connect, headers } = await import('@nats-io/transport-node');
    const { jetstream, jetstreamManager } = await import('@nats-io/jetstream');
    const connection = await connect({
      servers: url,
      waitOnFirstConnect: true,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
    });
    const js = jetstream(connection);
    return {
      js,
      async declare(config = {}) {
        const manager = await jetstreamManager(connection);
        // The shortest memory for ids, so that the server hides no duplicate from the inbox.
        await manager.streams.add({ name: topic, subjects: [topic], duplicate_window: 1e8 });
        const own = {
          durable_name: 'balance',
          ack_policy: 'explicit',
          max_ack_pending: 1,
          ack_wait: HOLD_MS * 1e6,
        };
        await manager.consumers.add(topic, { ...own, ...config });
      },
      async left() {
        const info = await (await js.consumers.get(topic, 'balance')).info();
        return info.num_pending + info.num_ack_pending;
      },
      publisher: async () => natsPublisher(js, headers),
      source: async (options?) => natsSource(await js.consumers.get(topic, 'balance'), options),
      end: () => connection.close(),
    };
  },

  async kafka(url, topic) {
    const { Kafka, logLevel, Partitioners } = (await import('kafkajs')).default;
    const kafka = new Kafka({ brokers: [new URL(url).host], logLevel: logLevel.NOTHING });
    const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
    const timing = {
      sessionTimeout: 3000,
      rebalanceTimeout: 3000,
      heartbeatInterval: 250,
      maxWaitTimeInMs: 50,
    };
    const consumer = kafka.consumer({ groupId: topic, ...timing });
    const admin = kafka.admin();
    return {
      onJoin: (listener) => consumer.on('consumer.group_join', listener),
      producer,
      consumer,
      declare: ignore,
      async left() {
        await admin.connect();
        const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
        const total = (offsets) => offsets.reduce((sum, { offset }) => sum + Math.max(0, Number(offset)), 0);
        return total(await admin.fetchTopicOffsets(topic)) - total(partitions);
      },
      /** Commits the end of each partition for the group. The mock lacks the requests of `admin.setOffsets`. */
      async skipAll() {
        await Promise.all([admin.connect(), consumer.connect()]);
        const ends = await admin.fetchTopicOffsets(topic);
        await consumer.subscribe({ topic });
        await consumer.run({ eachMessage: ignore });
        await consumer.commitOffsets(ends.map(({ partition, offset }) => ({ topic, partition, offset })));
        await consumer.stop();
      },
      publisher: () => producer.connect().then(() => kafkaPublisher(producer)),
      source: () => consumer.connect().then(() => kafkaSource(consumer, { topics: topic })),
      end: () => Promise.all([producer, consumer, admin].map((client) => client.disconnect())),
    };
  },

  async confluent(url, topic) {
    const { Kafka, logLevel, ErrorCodes } = loadConfluent();
    const kafka = new Kafka({ kafkaJS: { brokers: [new URL(url).host], logLevel: logLevel.NOTHING } });
    // The mock lacks the requests of this client's admin.
    const { left, end } = await CLIENTS.kafka(url, topic);
    const [started, joinListeners] = [[], []];
    const start = (client) => client.connect().then(() => started.push(client) && client);
    function createConsumer(settings) {
      return kafka.consumer({
        'auto.commit.interval.ms': 100,
        'fetch.wait.max.ms': 50,
        'max.poll.interval.ms': 10_000,
        rebalance_cb({ code }) {
          if (code === ErrorCodes.ERR__ASSIGN_PARTITIONS) for (const listener of joinListeners) listener();
        },
        kafkaJS: { groupId: topic, sessionTimeout: 3000, heartbeatInterval: 250, ...settings },
      });
    }
    let consumer;
    return {
      onJoin: (listener) => joinListeners.push(listener),
      declare: ignore,
      left,
      publisher: async () => kafkaPublisher(await start(kafka.producer())),
      source: async (settings = { fromBeginning: true }) =>
        kafkaSource((consumer ??= await start(createConsumer(settings))), { topics: topic }),
      end: () => Promise.all([end(), ...started.map((client) => client.disconnect())]),
    };
  },

  async sqs(url, topic) {
    process.env.AWS_EC2_METADATA_DISABLED = 'true';
    const { SQS } = await import('@aws-sdk/client-sqs');
    const endpoint = url.replace('sqs', 'http');
    const credentials = { accessKeyId: 'test', secretAccessKey: 'test' };
    const sqs = new SQS({ endpoint, credentials, region: 'us-east-1', defaultsMode: 'standard' });
    const queueUrl = `${endpoint}/000000000000/${topic}`;
    const attributes = async () => (await sqs.getQueueAttributes({ QueueUrl: queueUrl })).Attributes;
    return {
      sqs,
      queueUrl,
      declare: (Attributes?) => sqs.createQueue({ QueueName: topic, Attributes }),
      left: async () => Number((await attributes()).ApproximateNumberOfMessages),
      publisher: async () => sqsPublisher(sqs),
      source: async () => sqsSource(sqs, { queueUrl, visibility: HOLD_MS }),
      end: () => sqs.destroy(),
    };
  },

  async 'bullmq+redis'(url, topic) {
    const { Queue, Worker } = await import('bullmq');
    const connection = { host: '127.0.0.1', port: Number(new URL(url).port), retryStrategy: () => 100 };
    const queue = new Queue(topic, { connection }).on('error', ignore);
    return {
      connection,
      queue,
      declare: () => queue.setGlobalConcurrency(1),
      left: () => queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed'),
      publisher: async () => bullmqPublisher(queue),
      async consume(inbox, handler, options?) {
        const processor = await bullmqProcessor(inbox, handler);
        const timing = { lockDuration: HOLD_MS, stalledInterval: 250, runRetryDelay: 200, drainDelay: 1 };
        const worker = new Worker(topic, processor, {
          connection,
          maxStalledCount: 20,
          ...timing,
          ...options,
        });
        worker.on('error', ignore);
        return { stop: (own?) => Promise.all([worker.close(), processor.stop(own)]) };
      },
      end: () => queue.close(),
    };
  },

  async rocketmq(url, topic) {
    const { Producer, SimpleConsumer } = await import('rocketmq-client-nodejs');
    const common = {
      endpoints: new URL(url).host,
      namespace: '',
      logger: { info: ignore, warn: ignore, error: ignore },
    };
    const started = [];
    const start = (client) => client.startup().then(() => started.push(client) && client);
    const subscriptions = new Map([[topic, '*']]);
    return {
      declare: ignore,
      publisher: async () => rocketPublisher(await start(new Producer({ ...common, topic }))),
      source: async () =>
        rocketSource(
          await start(new SimpleConsumer({ ...common, consumerGroup: 'balance', subscriptions })),
          { invisible: '10s' },
        ),
      end: () => Promise.all(started.map((client) => client.shutdown())),
    };
  },
};

export async function connectBroker(url: string, topic: string) {
  const broker = await CLIENTS[url.slice(0, url.indexOf(':'))](url, topic);
  const consume = async (inbox, handler, options?) => inbox.consume(await broker.source(options), handler);
  return { consume, ...broker };
}
