/** Kafka, through kafkajs or the `KafkaJS` interface of `@confluentinc/kafka-javascript`. */
import { invalid } from '../../base/errors.js';
import { matching, oneOrMore, readOptions, required } from '../../base/options.js';
import { isA } from '../../base/realms.js';
import { expectClient } from '../../sql/drivers.js';
import { layersOf } from '../../sql/sql-errors.js';
import { headersOf, type MessageHeaders } from '../headers.js';
import { type Sink, type Source, type Subscription, withHeartbeat } from '../inbox/source.js';
import type { OutgoingEvent, Publisher } from '../outbox/publisher.js';
import { roomFor, sharedRequests } from './shared-requests.js';

const CLIENTS = 'kafkajs or @confluentinc/kafka-javascript';
/** The client sends a heartbeat only when its own interval is over. */
const HEARTBEAT_MS = 250;
const RUN_OPTIONS = { eachBatchAutoResolve: false, partitionsConsumedConcurrently: 8 };
/** A broker refuses a batch of over 1 MiB by default. */
const REQUEST = { items: Number.POSITIVE_INFINITY, bytes: 900_000 };
const ALL_REPLICAS = -1;

interface KafkaMessage {
  offset: string;
  key: Buffer | null;
  value: Buffer | null;
  headers?: Record<string, unknown>;
}

interface KafkaBatch {
  batch: { topic: string; partition: number; messages: KafkaMessage[] };
  resolveOffset(offset: string): void;
  commitOffsetsIfNecessary(): Promise<void>;
  heartbeat(): Promise<void>;
  /** Pauses the partition, and returns a function that resumes it. */
  pause(): () => void;
  isRunning(): boolean;
  isStale(): boolean;
}

type Topic = string | RegExp;

export interface KafkaSourceOptions {
  /** What the source subscribes to. */
  topics: Topic | Topic[];
}

export interface KafkaConsumer {
  subscribe(subscription: { topics: Topic[]; fromBeginning?: boolean; replace?: boolean }): Promise<void>;
  run(config: typeof RUN_OPTIONS & { eachBatch: (batch: KafkaBatch) => Promise<void> }): Promise<void>;
  commitOffsets(offsets?: { topic: string; partition: number; offset: string }[]): Promise<void>;
  stop?(): Promise<void>;
  on?(
    event: 'consumer.crash',
    listener: (event: { payload: { error: Error; restart: boolean } }) => void,
  ): () => void;
}

export interface KafkaProducer {
  send(record: {
    topic: string;
    acks?: number;
    messages: { key?: string; value: Buffer; headers: MessageHeaders }[];
  }): Promise<unknown>;
}

/** Handles a batch for one subscription. */
type BatchReader = (batch: KafkaBatch) => Promise<void>;

/** Confluent's consumers that are running. One can be started only once, so each subscription takes over the same run. */
const runs = new WeakMap<KafkaConsumer, { read?: BatchReader; topics?: string; resumes: (() => void)[] }>();

const SOURCE_OPTIONS = {
  topics: required(
    oneOrMore(
      matching<Topic>(
        "a topic's name or a RegExp",
        (value) => (typeof value === 'string' && value !== '') || isA(value, 'RegExp'),
      ),
    ),
  ),
};

/**
 * For a consumer that has connected. Kafka has no message id: an offset would miss a producer's resend.
 *
 * A partition for which the group has no offset is read from its beginning. Both clients would start at its end, and do
 * so again after each restart or rebalance until its first message is committed. That skips all that came in between.
 */
export function kafkaSource(consumer: KafkaConsumer, options: KafkaSourceOptions): Source {
  expectClient('kafkaSource', `a consumer of ${CLIENTS}`, consumer, 'run');
  if (options === undefined)
    throw invalid(
      'kafkaSource needs { topics }, and subscribes to them itself. It reads a partition from its beginning if the group has no offset for it. To skip older messages, commit offsets for the group first.',
    );
  const { topics } = readOptions('kafkaSource', options, SOURCE_OPTIONS);
  if (isConfluent(consumer)) return { open: (sink) => openConfluent(consumer, topics, sink) };
  let isSubscribed = false;
  return {
    async open(sink) {
      if (!isSubscribed) await consumer.subscribe({ topics, fromBeginning: true });
      isSubscribed = true;
      return openKafkajs(consumer, sink);
    },
  };
}

function isConfluent(client: object): boolean {
  return 'dependentAdmin' in client;
}

async function openKafkajs(consumer: KafkaConsumer, sink: Sink): Promise<Subscription> {
  const unlisten = consumer.on?.('consumer.crash', ({ payload: { error, restart } }) =>
    restart ? sink.warn(explained(error)) : sink.broke(explained(error)),
  );
  await consumer.run({ ...RUN_OPTIONS, eachBatch: batchReader(sink) });
  return { close: async () => consumer.stop?.().finally(unlisten) };
}

function explained(error: Error): Error {
  const missing = layersOf(error).find((layer) => (layer as Error).name === 'KafkaJSNotImplemented');
  if (!missing) return error;
  return new Error(
    `kafkajs cannot read this topic (${(missing as Error).message}), and nothing behind that batch is handled. It knows only gzip: add the codec to its CompressionCodecs, or use @confluentinc/kafka-javascript.`,
    { cause: error },
  );
}

/** This client has `on` and `stop` only to throw. With no subscription, it pauses each partition that has a batch. */
async function openConfluent(consumer: KafkaConsumer, topics: Topic[], sink: Sink): Promise<Subscription> {
  assertStartsAtBeginning(consumer);
  const run = runs.get(consumer) ?? { resumes: [] };
  if (run.read) throw invalid('This Kafka consumer feeds an inbox already.');
  // Subscribing again would rebalance the group.
  if (run.topics !== topics.join()) await consumer.subscribe({ topics, replace: true });
  run.topics = topics.join();
  if (!runs.has(consumer)) {
    const eachBatch: BatchReader = async (batch) => {
      if (run.read) await run.read(batch);
      else run.resumes.push(batch.pause());
    };
    await consumer.run({ ...RUN_OPTIONS, eachBatch });
    runs.set(consumer, run);
  }
  run.read = batchReader(sink);
  for (const resume of run.resumes.splice(0)) resume();
  return {
    close() {
      run.read = undefined;
      return consumer.commitOffsets();
    },
  };
}

/** This client takes the setting only when it is created, and shows it only through its private librdkafka client. */
function assertStartsAtBeginning(consumer: KafkaConsumer): void {
  const internals = consumer as { _getInternalClient?(): { globalConfig?: Record<string, string> } | null };
  const client = internals._getInternalClient?.();
  if (client === null) throw invalid('kafkaSource needs a consumer that has connected.');
  if (['earliest', 'smallest', 'beginning'].includes(client?.globalConfig?.['auto.offset.reset'] ?? ''))
    return;
  throw invalid(
    'Create this Kafka consumer with kafkaJS: { fromBeginning: true }, or it skips messages in a partition for which its group has no offset. To skip older messages, commit offsets for the group first.',
  );
}

function batchReader(sink: Sink): BatchReader {
  /** By topic and partition, the offset after the last batch. */
  const expected = new Map<string, bigint>();
  return async (kafka) => {
    const { topic, partition, messages } = kafka.batch;
    const [name, offset] = [`${topic} ${partition}`, (messages[0] as KafkaMessage).offset];
    // Kafka does not say what it has delivered before. That is likeliest in a partition's first batch, or after a step back.
    const redelivered = BigInt(offset) < (expected.get(name) ?? Number.POSITIVE_INFINITY);
    expected.set(name, BigInt((messages.at(-1) as KafkaMessage).offset) + 1n);
    await deliverBatch(sink, kafka, redelivered);
    await kafka.commitOffsetsIfNecessary();
  };
}

/** An offset covers all before it, so it moves only over an unbroken run of messages that are done. */
async function deliverBatch(sink: Sink, kafka: KafkaBatch, redelivered: boolean): Promise<void> {
  const { topic, messages } = kafka.batch;
  const revoked = new AbortController();
  const answers = messages.map(({ key, value, headers }) =>
    sink.deliver(
      {
        topic,
        key: key?.toString(),
        body: value,
        headers: headersOf(Object.entries(headers ?? {})),
        redelivered,
      },
      revoked.signal,
    ),
  );
  const resolveInOrder = async (): Promise<void> => {
    for (const [at, { offset }] of messages.entries()) {
      if (!(await answers[at]) || revoked.signal.aborted) return;
      kafka.resolveOffset(offset);
    }
  };
  try {
    await withHeartbeat(resolveInOrder(), HEARTBEAT_MS, () => {
      if (kafka.isStale() || !kafka.isRunning()) revoked.abort();
      // In a rebalance this throws, which has the client join the group again.
      return kafka.heartbeat();
    });
  } finally {
    revoked.abort();
  }
}

/** For a producer that has connected. The events of one turn of the event loop share a request, which all replicas confirm. */
export function kafkaPublisher(producer: KafkaProducer): Publisher {
  expectClient('kafkaPublisher', `a producer of ${CLIENTS}`, producer, 'send');
  // Confluent's client takes `acks` only in its configuration, where all replicas are the default.
  const acks = isConfluent(producer) ? {} : { acks: ALL_REPLICAS };
  const add = sharedRequests(REQUEST, (topic, events: OutgoingEvent[]) =>
    producer.send({
      topic,
      ...acks,
      messages: events.map(({ key, body, headers }) => ({ key, value: body, headers })),
    }),
  );
  return { publish: (event) => add(event.topic, event, roomFor(event, event.body)) };
}
