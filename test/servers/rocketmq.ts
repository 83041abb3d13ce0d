import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

// The client ships the protocol, and brings the gRPC that goes with it.
const require = createRequire(createRequire(import.meta.url).resolve('rocketmq-client-nodejs'));
const grpc = require('@grpc/grpc-js');
const { Duration } = require('google-protobuf/google/protobuf/duration_pb');
const types = require('../proto/apache/rocketmq/v2/definition_pb');
const calls = require('../proto/apache/rocketmq/v2/service_pb');
const { MessagingServiceService } = require('../proto/apache/rocketmq/v2/service_grpc_pb');

const LONG_POLL_MS = 200;
const status = (code = types.Code.OK) => new types.Status().setCode(code);
const msOf = (duration) => duration.getSeconds() * 1000 + duration.getNanos() / 1e6;

const MAX_DELIVERIES = 17;
const QUEUES = 4;
const CONTROL = /\p{Cc}/u;

const typeOf = (topic) => (topic.startsWith('normal') ? types.MessageType.NORMAL : types.MessageType.FIFO);

/** The code with which a proxy refuses the message under its default settings, if it does. */
function refusalOf(message) {
  const system = message.getSystemProperties();
  const [group, tag] = [system.getMessageGroup(), system.getTag()];
  const properties = message.getUserPropertiesMap().toArray();
  const { Code } = types;
  if (system.getMessageType() !== typeOf(message.getTopic().getName()))
    return Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE;
  if (message.getBody_asU8().length === 0) return Code.MESSAGE_BODY_EMPTY;
  if (group && (Buffer.byteLength(group) >= 64 || !group.trim() || CONTROL.test(group)))
    return Code.ILLEGAL_MESSAGE_GROUP;
  if (tag.includes('|') || CONTROL.test(tag)) return Code.ILLEGAL_MESSAGE_TAG;
  if (properties.length > 128 || Buffer.byteLength(properties.flat().join('')) > 16_384)
    return Code.MESSAGE_PROPERTIES_TOO_LARGE;
}

/**
 * Not RocketMQ, but a stand-in for its proxy, for the real client. It has one consumer group, and its topics are FIFO
 * unless their names start with "normal". A received message is hidden until it is acknowledged or its time is up, and
 * meanwhile its whole queue of a FIFO topic gives no more.
 */
export async function startRocketStandIn() {
  const stored = new Set<{ message; hiddenUntil: number; deliveries: number; receipt?: string }>();
  const topicOf = ({ message }) => message.getTopic().getName();
  const config = { clientChecksType: true };
  const byReceipt = (receipt) => [...stored].find((each) => each.receipt === receipt);
  const hide = (entry, duration) =>
    Object.assign(entry, { hiddenUntil: Date.now() + msOf(duration), receipt: randomUUID() }).receipt;
  const answering = (Response, act?) => (call, reply) => {
    const response = new Response().setStatus(status());
    act?.(call.request, response);
    reply(null, response);
  };

  function visible(topic, count) {
    const entries = [...stored].filter((entry) => topicOf(entry) === topic);
    const queueOf = (entry) =>
      typeOf(topic) === types.MessageType.FIFO ? entry.message.getSystemProperties().getQueueId() : entry;
    const blocked = new Set(entries.filter(({ hiddenUntil }) => hiddenUntil > Date.now()).map(queueOf));
    const found = [];
    for (const entry of entries) {
      if (found.length === count) break;
      if (blocked.has(queueOf(entry))) continue;
      // It goes to the dead-letter queue.
      if (entry.deliveries >= MAX_DELIVERIES) stored.delete(entry);
      else found.push(entry);
    }
    return found;
  }

  const server = new grpc.Server();
  server.addService(MessagingServiceService, {
    heartbeat: answering(calls.HeartbeatResponse),
    notifyClientTermination: answering(calls.NotifyClientTerminationResponse),
    queryRoute: answering(calls.QueryRouteResponse, (request, response) => {
      const broker = new types.Broker().setName('stand-in').setEndpoints(request.getEndpoints());
      for (let id = 0; id < QUEUES; id++) {
        const queue = response.addMessageQueues().setId(id).setTopic(request.getTopic()).setBroker(broker);
        queue
          .setPermission(types.Permission.READ_WRITE)
          .setAcceptMessageTypesList([typeOf(request.getTopic().getName())]);
      }
    }),
    // The protocol's name for the stream on which a client gets its settings.
    telemetry(call) {
      call.on('error', () => {}).on('end', () => call.end());
      call.on('data', (command) => {
        const settings = command.getSettings();
        if (!settings) return;
        const pause = new Duration().setSeconds(1);
        const backoff = new types.ExponentialBackoff().setInitial(pause).setMax(pause).setMultiplier(1);
        settings.setBackoffPolicy(new types.RetryPolicy().setMaxAttempts(3).setExponentialBackoff(backoff));
        settings
          .getPublishing()
          ?.setMaxBodySize(4 * 1024 * 1024)
          .setValidateMessageType(config.clientChecksType);
        call.write(new calls.TelemetryCommand().setStatus(status()).setSettings(settings));
      });
    },
    sendMessage: answering(calls.SendMessageResponse, (request, response) => {
      for (const message of request.getMessagesList()) {
        const refusal = refusalOf(message);
        if (refusal) return response.setStatus(status(refusal));
        stored.add({ message, hiddenUntil: 0, deliveries: 0 });
        response.addEntries().setStatus(status()).setMessageId(message.getSystemProperties().getMessageId());
      }
    }),
    async receiveMessage(call) {
      const { request } = call;
      if (msOf(request.getInvisibleDuration()) < 10_000) {
        call.write(new calls.ReceiveMessageResponse().setStatus(status(types.Code.ILLEGAL_INVISIBLE_TIME)));
        return call.end();
      }
      const look = () => visible(request.getMessageQueue().getTopic().getName(), request.getBatchSize());
      for (const until = Date.now() + LONG_POLL_MS; look().length === 0 && Date.now() < until; )
        await sleep(5);
      call.write(new calls.ReceiveMessageResponse().setStatus(status()));
      for (const entry of call.cancelled ? [] : look()) {
        const receipt = hide(entry, request.getInvisibleDuration());
        entry.message
          .getSystemProperties()
          .setReceiptHandle(receipt)
          .setDeliveryAttempt(++entry.deliveries)
          .setBodyDigest(new types.Digest());
        call.write(new calls.ReceiveMessageResponse().setMessage(entry.message.clone()));
      }
      call.end();
    },
    ackMessage: answering(calls.AckMessageResponse, (request, response) => {
      for (const entry of request.getEntriesList())
        if (!stored.delete(byReceipt(entry.getReceiptHandle())))
          response.setStatus(status(types.Code.INVALID_RECEIPT_HANDLE));
    }),
    changeInvisibleDuration: answering(calls.ChangeInvisibleDurationResponse, (request, response) => {
      const entry = byReceipt(request.getReceiptHandle());
      if (entry) response.setReceiptHandle(hide(entry, request.getInvisibleDuration()));
      else response.setStatus(status(types.Code.INVALID_RECEIPT_HANDLE));
    }),
  });
  const port = await promisify(server.bindAsync.bind(server))(
    '127.0.0.1:0',
    grpc.ServerCredentials.createInsecure(),
  );
  return {
    url: `rocketmq://127.0.0.1:${port}`,
    config,
    stored,
    storedIn: (topic) => [...stored].filter((entry) => topicOf(entry) === topic).length,
    /** Saves a test the wait for the messages of a consumer that it has killed. */
    endHiding: () => stored.forEach((entry) => (entry.hiddenUntil = 0)),
    // A client that is shutting down throws if its last stream is cut, so that may end first.
    stop: promisify(server.tryShutdown.bind(server)),
  };
}
